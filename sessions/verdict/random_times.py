"""The same trade at random times, which shows what the market alone would have given."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal

from engine.candles.series import CandleSeries
from engine.trading.executors import Executor, Revision
from sessions.verdict.evidence import Matched
from sessions.verdict.lone_trades import LoneTrades, Ticket, Traded, last_close
from sessions.verdict.outcomes import Outcome, again, traded
from sessions.verdict.player import Player
from sessions.verdict.tracks import Track

REPEATS = 4
# Only later: before the call, a repeat would profit or lose from the very move that prompted it.
EARLIEST = timedelta(days=1)
LATEST = timedelta(days=17)
FINEST_STEP = timedelta(minutes=1)


def with_repeats(
    outcomes: Sequence[Outcome],
    player: Player,
    step: timedelta = FINEST_STEP,
    progress: Callable[[float], None] = lambda share: None,
) -> list[Matched]:
    """Each has the trade's symbol, side, size and distances to its levels, and its follow-ups and exit."""
    tickets = [each for one in outcomes for each in _repeats(one.again, one.entry_price, player.series, step)]
    repeats = player.play(tickets, progress)
    return [
        Matched(one.track, [each.track for each in traded(repeats[start : start + REPEATS])], one.costs)
        for one, start in zip(outcomes, range(0, len(repeats), REPEATS), strict=True)
    ]


def repeats_of(trade: Executor, bench: LoneTrades, step: timedelta = FINEST_STEP) -> list[Track]:
    """Those of one trade, by the engine alone."""
    found = map(bench.run, _repeats(again(trade), trade.entry_price or Decimal(1), bench.series, step))
    return [one.track for one in found if isinstance(one, Traded)]


def _repeats(
    ticket: Ticket, entry_price: Decimal, series: Mapping[str, CandleSeries], step: timedelta
) -> Iterator[Ticket]:
    """One from each equal part of the span. The trade alone seeds them, so asking again redraws nothing."""
    chance = random.Random(f"{ticket.symbol} {ticket.side} {ticket.at}")
    steps, prices = (LATEST - EARLIEST) // step // REPEATS, series.get(ticket.symbol)
    for part in range(REPEATS):
        lag = EARLIEST + step * (part * steps + int(chance.random() * steps))
        price = last_close(prices, ticket.at + lag) if ticket.has_levels or ticket.follow_ups else None
        scale = (price or entry_price) / entry_price
        yield Ticket(
            *(ticket.symbol, ticket.side, ticket.at + lag, ticket.close_at and ticket.close_at + lag),
            stop=ticket.stop and ticket.stop * scale,
            targets=tuple(level * scale for level in ticket.targets),
            follow_ups=tuple(_moved(one, lag, scale) for one in ticket.follow_ups),
            size=ticket.size,
        )


def _moved(asked: Revision, lag: timedelta, scale: Decimal) -> Revision:
    return Revision(
        asked.stop * scale if isinstance(asked.stop, Decimal) else asked.stop,
        tuple(level * scale for level in asked.targets),
        close_percent=asked.close_percent,
        at=asked.at and asked.at + lag,
    )
