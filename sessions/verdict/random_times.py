"""The same trade at random times, which shows what the market alone would have given."""

import random
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal

from engine.trading.executors import Executor
from sessions.verdict.lone_trades import LoneTrades, Ticket, tracks_of
from sessions.verdict.tracks import Track

REPEATS = 4
# Only later: before the call, a repeat would profit or lose from the very move that prompted it.
EARLIEST = timedelta(days=1)
LATEST = timedelta(days=17)
FINEST_STEP = timedelta(minutes=1)


def repeats_of(trade: Executor, bench: LoneTrades, step: timedelta = FINEST_STEP) -> list[Track]:
    """Each has the trade's symbol, side and distances to its levels, and any exit's timing."""
    return tracks_of(bench.run(_repeat(trade, bench, lag)) for lag in _lags(trade, step))


def _lags(trade: Executor, step: timedelta) -> Iterator[timedelta]:
    """One from each equal part of the span. The trade alone seeds them, so asking again redraws nothing."""
    chance = random.Random(f"{trade.symbol} {trade.side} {trade.opened_at}")
    steps = (LATEST - EARLIEST) // step // REPEATS
    return (EARLIEST + step * (part * steps + int(chance.random() * steps)) for part in range(REPEATS))


def _repeat(trade: Executor, alone: LoneTrades, lag: timedelta) -> Ticket:
    at = (trade.opened_at or trade.created_at) + lag
    close_at = trade.closed_at + lag if trade.closed_at and trade.close_reason == "closed" else None
    posted, price = trade.posted, alone.last_close(trade.symbol, at) if trade.posted else None
    if posted is None or price is None or trade.entry_price is None:
        return Ticket(trade.symbol, trade.side, at, close_at)
    scale: Decimal = price / trade.entry_price
    targets = tuple(level * scale for level in trade.targets) if posted.targets else ()
    return Ticket(trade.symbol, trade.side, at, close_at, (), posted.stop and posted.stop * scale, targets)
