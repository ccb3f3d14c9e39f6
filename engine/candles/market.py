"""Candle series as a market. Only candles that have closed by the clock's time can be seen."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from engine.candles.series import CandleSeries
from engine.clock import DAY_MS, HOUR_MS, Clock, from_millis, to_millis
from engine.prices import INTERVALS, Candle, Quote


class CandleMarket:
    def __init__(self, series: Mapping[str, CandleSeries], clock: Clock) -> None:
        self.series = series
        self._clock = clock
        self._quotes: dict[str, tuple[int, Quote]] = {}  # with the number of candles closed by then

    def listed(self) -> Collection[str]:
        return frozenset(self.series)

    def quote(self, symbol: str) -> Quote | None:
        series = self.series.get(symbol)
        closed = series.closed_by(to_millis(self._clock.now())) if series else 0
        if series is None or not closed:
            return None
        if self._quotes.get(symbol, (0, None))[0] != closed:
            self._quotes[symbol] = closed, _quote(series, closed)
        return self._quotes[symbol][1]

    def stale(self, symbol: str) -> bool:
        """True when no candle opens within one interval from now."""
        series, now = self.series.get(symbol), to_millis(self._clock.now())
        if series is None:
            return True
        index = series.first_opening_from(now)
        return index == len(series) or int(series.times[index]) - now > series.interval_ms

    async def price_at(self, symbol: str, moment: datetime) -> Decimal | None:
        series = self.series[symbol]
        closed = series.closed_by(to_millis(min(moment, self._clock.now())))
        return series.candle(closed - 1).close if closed else None

    async def candles(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        """Joins the series' candles to make a longer interval. A shorter one cannot be made."""
        series, now = self.series[symbol], self._clock.now()
        span = max(INTERVALS[interval], timedelta(milliseconds=series.interval_ms))
        span_ms = span // timedelta(milliseconds=1)
        last = min(series.closed_by(to_millis(now)), series.first_opening_from(to_millis(end + span)))
        joined = series.joined(series.first_opening_from(to_millis(start)), last, span_ms)
        return [one for one in joined.candles() if start <= one.opens_at < end and one.closes_at <= now]


def _quote(series: CandleSeries, closed: int) -> Quote:
    at, price = series.closes_at(closed - 1), float(series.close[closed - 1])

    def change(span_ms: int) -> Decimal | None:
        earlier = series.closed_by(at - span_ms)
        if not earlier or series.closes_at(earlier - 1) != at - span_ms:
            return None
        return Decimal(f"{100 * (price / float(series.close[earlier - 1]) - 1):.2f}")

    day_change, first = change(DAY_MS), series.closed_by(at - DAY_MS)
    volume = (
        None
        if day_change is None
        else Decimal(round(float(series.volume[first:closed] @ series.close[first:closed])))
    )
    return Quote(series.symbol, Decimal(repr(price)), from_millis(at), volume, day_change, change(HOUR_MS))
