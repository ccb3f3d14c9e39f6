"""Sets what a channel claimed against what a follower could have had."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.candles.series import CandleSeries
from engine.symbols import resolve
from engine.trading.costs import Costs
from engine.trading.terms import Terms
from sessions.verdict.calls import Signal
from sessions.verdict.lone_trades import NO_CANDLE_THEN
from sessions.verdict.outcomes import Outcome
from sessions.verdict.player import Player
from sessions.verdict.results import Conduct
from sessions.verdict.ways import Case
from sessions.verdict.wording import kind_of_refusal

_YEAR = Decimal(365 * 24)
# A claim is doubted only if even a follower with none of the owner's limits could not have had it.
_PATIENT = Terms(
    entry_expiry_hours=_YEAR, max_hold_hours=_YEAR, max_posted_stop_pct=Decimal(99), stop_loss_pct=Decimal(99)
)


def claims_checked(
    signals: Sequence[Signal], series: Mapping[str, CandleSeries], costs: Costs
) -> dict[int, bool]:
    """By the signal's place: whether a follower had reached a target, or was in profit, when it was claimed.

    The follower enters at the posted price or at once. A claim with no candles is not checked.
    """
    found = {}
    with closing(Player(series, _PATIENT, costs)) as player:
        places, tickets = [], []
        for place, signal in enumerate(signals):
            if signal.claimed_at and resolve(signal.call.symbol, series):
                ticket = signal.ticket(timedelta(), posted=True)
                ticket = replace(
                    ticket, close_at=min(signal.claimed_at, ticket.close_at or signal.claimed_at)
                )
                places.append(place)
                tickets += [ticket, replace(ticket, entry=(), entries=())]
        outcomes = player.play(tickets)
    for place, *both in zip(places, outcomes[::2], outcomes[1::2], strict=True):
        if NO_CANDLE_THEN not in both:
            found[place] = any(
                isinstance(one, Outcome) and (one.hit_target or one.track.pnl > 0) for one in both
            )
    return found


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
