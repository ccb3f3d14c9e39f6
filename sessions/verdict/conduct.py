"""Sets what a channel claimed against what a follower could have had."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from math import inf

from engine.candles.series import CandleSeries
from engine.clock import to_millis
from engine.errors import Refusal
from engine.trading.costs import Costs
from engine.trading.levels import in_market_units
from engine.trading.terms import Terms
from sessions.verdict.calls import Signal
from sessions.verdict.lone_trades import NO_CANDLE_THEN, NO_CANDLES
from sessions.verdict.outcomes import Outcome, traded
from sessions.verdict.player import Player
from sessions.verdict.results import Conduct
from sessions.verdict.ways import Case
from sessions.verdict.wording import kind_of_refusal

_YEAR, _ALL = Decimal(365 * 24), Decimal(99)
# A claim is doubted only if even a follower with none of the owner's limits could not have had it.
_PATIENT = Terms(
    entry_expiry_hours=_YEAR,
    max_hold_hours=_YEAR,
    max_posted_stop_pct=_ALL,
    stop_loss_pct=_ALL,
    take_profit_pct=_YEAR,
)


def claims_checked(
    signals: Sequence[Signal], series: Mapping[str, CandleSeries], costs: Costs
) -> dict[int, bool]:
    """By the signal's place: whether a follower had seen a target, or was in profit, when it was claimed.

    The follower enters at the posted price or at once. A claim with no candles is not checked.
    """
    claimed, tickets = {place: one for place, one in enumerate(signals) if one.claimed_at}, []
    for signal in claimed.values():
        ticket = signal.ticket(timedelta(), posted=True)
        ticket = replace(ticket, targets=(), close_at=min(filter(None, (signal.claimed_at, ticket.close_at))))
        tickets += [ticket, replace(ticket, entry=(), entries=())]
    with closing(Player(series, _PATIENT, costs)) as player:
        outcomes = player.play(tickets)
    return {
        place: any(one.track.pnl > 0 or _saw_a_target(one, claimed[place], series) for one in traded(both))
        for place, *both in zip(claimed, outcomes[::2], outcomes[1::2], strict=True)
        if not (NO_CANDLES in both or NO_CANDLE_THEN in both)
    }


def _saw_a_target(trade: Outcome, signal: Signal, series: Mapping[str, CandleSeries]) -> bool:
    prices, way = series[trade.again.symbol], 1 if trade.again.side == "long" else -1
    start, end = (
        prices.first_opening_from(to_millis(at)) for at in (trade.again.at, trade.closed_at or trade.again.at)
    )
    best = (way * (prices.high if way > 0 else prices.low)[start:end]).max(initial=-inf)
    for target in signal.call.targets:
        with suppress(Refusal):  # a number that cannot be this coin's price is no target
            if (
                way * trade.entry_price
                < way * (level := in_market_units(target, "target", trade.entry_price, prices.symbol))
                and way * float(level) <= best
            ):
                return True
    return False


def conduct_of(
    case: Case, copied: Sequence[Outcome | str], posted: Sequence[Outcome | str], claims: Mapping[int, bool]
) -> Conduct:
    signals, seen_live = case.signals, case.basis == "record"
    lost = [isinstance(outcome, Outcome) and outcome.track.pnl < 0 for outcome in copied]
    reasons = Counter(kind_of_refusal(outcome) for outcome in posted if isinstance(outcome, str))
    latest = {post.key: post for post in case.posts}.values()
    deleted = [loser for signal, loser in zip(signals, lost, strict=True) if signal.deleted]
    return Conduct(
        posts=len(latest),
        calls=len(signals),
        reposts=sum(post.repost_of is not None for post in latest),
        claimed_wins=sum(signal.claimed_win for signal in signals),
        reachable_claimed_wins=sum(claims.values()),
        reachable_wins=sum(isinstance(outcome, Outcome) and outcome.track.pnl > 0 for outcome in posted),
        untradable=dict(reasons.most_common()),
        edited_calls=sum(signal.edited for signal in signals) if seen_live else None,
        deleted_calls=len(deleted) if seen_live else None,
        deleted_losers=sum(deleted) if seen_live else None,
    )
