"""The same trade at random times, which shows what the market alone would have given."""

import random
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.trading.entries import all_entries
from engine.trading.executors import Executor, Revision
from engine.trading.orders import value_of
from sessions.verdict.lone_trades import LoneTrades, Ticket, tracks_of
from sessions.verdict.tracks import Track

REPEATS = 4
# Only later: before the call, a repeat would profit or lose from the very move that prompted it.
EARLIEST = timedelta(days=1)
LATEST = timedelta(days=17)
FINEST_STEP = timedelta(minutes=1)


def repeats_of(trade: Executor, bench: LoneTrades, step: timedelta = FINEST_STEP) -> list[Track]:
    """Each has the trade's symbol, side, size and distances to its levels, and its follow-ups and exit."""
    return tracks_of(bench.run(_repeat(trade, bench, lag)) for lag in _lags(trade, step))


def _lags(trade: Executor, step: timedelta) -> Iterator[timedelta]:
    """One from each equal part of the span. The trade alone seeds them, so asking again redraws nothing."""
    chance = random.Random(f"{trade.symbol} {trade.side} {trade.opened_at}")
    steps = (LATEST - EARLIEST) // step // REPEATS
    return (EARLIEST + step * (part * steps + int(chance.random() * steps)) for part in range(REPEATS))


def _repeat(trade: Executor, alone: LoneTrades, lag: timedelta) -> Ticket:
    at = (trade.opened_at or trade.created_at) + lag
    close_at = trade.closed_at + lag if trade.closed_at and trade.close_reason == "closed" else None
    ticket = Ticket(trade.symbol, trade.side, at, close_at)
    if trade.type == "grid" or trade.entry_price is None:
        return ticket
    # A ladder that filled in part is repeated with that part.
    ticket = replace(ticket, size=round(value_of(trade.entry_fills), 2))
    if (price := alone.last_close(trade.symbol, at)) is None:
        return ticket
    scale = price / trade.entry_price
    while_open = [one for one in trade.revisions if one.state == "obeyed" and one.stop_before]
    ticket = replace(ticket, follow_ups=tuple(_moved(one, lag, scale) for one in while_open))
    if (posted := trade.posted) is None:
        return ticket
    stop = trade.initial_stop if len(all_entries(trade)) > 1 else posted.stop
    targets = trade.targets if posted.targets else ()
    if any(one.targets for one in while_open):
        targets = tuple(level for level in posted.targets if not trade.beyond(trade.entry_price, level))
    return replace(ticket, stop=stop and stop * scale, targets=tuple(level * scale for level in targets))


def _moved(asked: Revision, lag: timedelta, scale: Decimal) -> Revision:
    return Revision(
        asked.stop * scale if isinstance(asked.stop, Decimal) else asked.stop,
        tuple(level * scale for level in asked.targets),
        close_percent=asked.close_percent,
        at=asked.at and asked.at + lag,
    )
