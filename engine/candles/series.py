"""One symbol's candles in arrays, so that replay can skip to the next one that matters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from engine.clock import from_millis
from engine.exchanges.venue import SymbolRules
from engine.prices import Candle, FundingRate
from engine.symbols import unbundle

_DIGITS = 12


@dataclass(frozen=True, slots=True, eq=False)
class CandleSeries:
    """Sorted by time, with no time twice. It may have gaps."""

    symbol: str
    interval_ms: int
    times: NDArray[np.int64]  # each candle's open, in ms
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]
    volume: NDArray[np.float64]
    # What `costs: exchange` needs. Candle files have neither.
    rules: SymbolRules | None = None
    funding: Sequence[FundingRate] = ()  # oldest first
    borrowed_from: str | None = None  # another exchange, whose candles stand in for the market's own

    def __len__(self) -> int:
        return len(self.times)

    def candle(self, index: int) -> Candle:
        columns = (self.open, self.high, self.low, self.close, self.volume)
        # A float prints back as the digits that the file held.
        values = [Decimal(repr(float(column[index]))) for column in columns]
        return Candle(from_millis(int(self.times[index])), from_millis(self.closes_at(index)), *values)

    def candles(self) -> list[Candle]:
        columns = (self.open, self.high, self.low, self.close, self.volume)
        values = (map(Decimal, map(repr, column.astype(float).tolist())) for column in columns)
        opens, length = [*map(from_millis, self.times.tolist())], timedelta(milliseconds=self.interval_ms)
        return [*map(Candle, opens, (at + length for at in opens), *values)]

    def joined(self, start: int, end: int, interval_ms: int) -> "CandleSeries":
        """The candles between two indices, joined into ones of an interval that is no shorter."""
        part = slice(start, max(start, end))
        slots, firsts, counts = np.unique(
            self.times[part] // interval_ms, return_index=True, return_counts=True
        )
        return CandleSeries(
            self.symbol,
            interval_ms,
            slots * interval_ms,
            self.open[part][firsts],
            np.maximum.reduceat(self.high[part], firsts),
            np.minimum.reduceat(self.low[part], firsts),
            self.close[part][firsts + counts - 1],
            np.add.reduceat(self.volume[part], firsts).round(8),
        )

    def named(self, symbol: str) -> "CandleSeries":
        """Under another market's name for the coin, and in that one's bundles."""
        factor = float(unbundle(symbol)[1] / unbundle(self.symbol)[1])
        if factor == 1:
            return replace(self, symbol=symbol)
        # A product of floats gains digits that no price had.
        decimals = _DIGITS - int(np.log10(self.high.max() * factor))
        prices = (self.open, self.high, self.low, self.close)
        open, high, low, close = ((column * factor).round(decimals) for column in prices)
        volume = self.volume / factor
        return replace(
            self, symbol=symbol, open=open, high=high, low=low, close=close, volume=volume, rules=None
        )

    def closes_at(self, index: int) -> int:
        return int(self.times[index]) + self.interval_ms

    def first_opening_from(self, millis: int) -> int:
        """The index of the first candle that opens at or after this time; the length if none does."""
        return int(self.times.searchsorted(millis))

    def closed_by(self, millis: int) -> int:
        """How many candles have closed by this time."""
        return int(self.times.searchsorted(millis - self.interval_ms, side="right"))

    def last_closed(self, moments: NDArray[np.int64]) -> NDArray[np.intp]:
        """For each time, the index of the last candle that has closed by then; -1 if none has."""
        return self.times.searchsorted(moments - self.interval_ms, side="right") - 1


def lenders(series: Mapping[str, CandleSeries]) -> list[str]:
    return sorted({one.borrowed_from for one in series.values() if one.borrowed_from})


def borrowed_note(series: Mapping[str, CandleSeries]) -> str | None:
    whose = " and ".join(f"{title}'s" for title in lenders(series))
    return (
        f"The candles are {whose}, not the exchange's own, whose wicks may have differed." if whose else None
    )
