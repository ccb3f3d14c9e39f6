"""P&L as it accrued, hour by hour.

Overlapping trades share the market's moves, so their results are not independent. What a book gains in
one hour says nothing about the next, though, unless it has an edge. So hours are the evidence, not trades.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from engine.candles.batch import Played, has_traded
from engine.candles.series import CandleSeries
from engine.clock import HOUR_MS, to_millis
from engine.trading.executors import Executor

Gains = NDArray[np.float64]


def hour_of(moment: datetime) -> int:
    """Hours are numbered from 1970, and each includes its end."""
    return (to_millis(moment) - 1) // HOUR_MS


@dataclass(frozen=True, slots=True, eq=False)
class Track:
    first_hour: int
    gains: Gains  # one for each hour; they add up to `pnl`
    pnl: Decimal


def payment(at: datetime, amount: Decimal) -> Track:
    return Track(hour_of(at), np.array([float(amount)]), amount)


def track_of(trade: Executor, series: CandleSeries | None, now: datetime) -> Track:
    """Values the trade at the last close of each hour. One that is still open is valued up to `now`."""
    assert trade.entry_price is not None
    began = min(fill.at for fill in trade.entry_fills)
    first = hour_of(began)
    ends = HOUR_MS * np.arange(first + 1, max(first, hour_of(trade.closed_at or now)) + 2)
    prices = np.full(len(ends), float(trade.entry_price))
    if series is not None:
        last = series.last_closed(ends)
        known = (last >= 0) & (series.times[last] + series.interval_ms > to_millis(began))
        prices[known] = series.close[last[known]]
    values = np.zeros(len(ends))
    for sign, fills in ((trade.direction, trade.entry_fills), (-trade.direction, trade.exit_fills)):
        for fill in fills:
            since = hour_of(fill.at) - first
            moved = prices[since:] - float(fill.price)
            values[since:] += sign * float(fill.quantity) * moved - float(fill.fee)
    pnl = trade.pnl(Decimal(str(prices[-1])))
    values[-1] = float(pnl)  # funding and dust are the ledger's to know
    return Track(first, np.diff(values, prepend=0.0), pnl)


def tracks_played(
    played: Played, sizes: Gains, series: CandleSeries, way: int, fee: float
) -> dict[int, Track]:
    """What `track_of` gives, for each trade of a batch. Their hours lie end to end in one array."""
    rows = np.flatnonzero(has_traded(played.ending))
    first, last = (played.opened_at - 1) // HOUR_MS, (played.ended_at - 1) // HOUR_MS
    lengths = np.where(has_traded(played.ending), np.maximum(last - first, 0) + 1, 0)
    ends = lengths.cumsum()
    starts, owner = ends - lengths, np.repeat(np.arange(len(sizes)), lengths)
    closed = series.last_closed(HOUR_MS * (np.arange(len(owner)) + (first - starts)[owner] + 1))
    is_known = (closed >= 0) & (series.times[closed] + series.interval_ms > played.opened_at[owner])
    marks = np.where(is_known, series.close[closed] / played.entry_price[owner], 1)
    sold, cash = np.zeros((2, len(owner)))
    for some, at, price, share in played.exits:
        place = starts[some] + (at - 1) // HOUR_MS - first[some]
        sold[place] += share
        cash[place] += share * price / played.entry_price[some]

    def so_far(amounts: Gains) -> Gains:
        sums: Gains = np.concatenate(([0.0], amounts.cumsum()))
        before: Gains = np.repeat(sums[starts], lengths)
        return sums[1:] - before

    values = sizes[owner] * (way * ((1 - so_far(sold)) * marks - 1) + (way - fee) * so_far(cash) - fee)
    values[ends[rows] - 1] = pnl = (played.pnl * sizes)[rows]
    gains = np.diff(values, prepend=0.0)
    gains[starts[rows]] = values[starts[rows]]
    return {
        row: Track(int(first[row]), gains[starts[row] : ends[row]], Decimal(f"{amount:z.8f}"))
        for row, amount in zip(rows.tolist(), pnl.tolist(), strict=True)
    }


def hours_of(tracks: Sequence[Track]) -> range:
    """From the start of a UTC day, so that days and weeks do not shift as the record grows."""
    first = min(track.first_hour for track in tracks)
    return range(first - first % 24, max(track.first_hour + len(track.gains) for track in tracks))


def hourly_gains(weighted: Iterable[tuple[Track, float]], hours: range) -> Gains:
    """The sum of the tracks. What accrues after these hours is left out."""
    total = np.zeros(len(hours))
    for track, weight in weighted:
        start = track.first_hour - hours.start
        part = track.gains[: max(0, len(hours) - start)]
        total[start : start + len(part)] += weight * part
    return total
