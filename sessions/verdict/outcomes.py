"""A trade as the verdict needs it, whether the engine or the fast path played it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import partial

from engine.trading.entries import all_entries
from engine.trading.executors import Executor
from engine.trading.orders import value_of
from sessions.verdict.lone_trades import Ticket
from sessions.verdict.results import CallFill
from sessions.verdict.tracks import Track


@dataclass(frozen=True, slots=True)
class Outcome:
    again: Ticket  # the same trade, at market from the moment that it opened
    ending: str  # a close reason, or "open"
    closed_at: datetime | None
    entry_price: Decimal
    exit_price: Decimal | None
    size: float  # as planned, of which a ladder may fill a part
    costs: float  # fees, slippage and funding
    hit_target: bool
    track: Track
    # Worked out on request: most trades that are played are only controls.
    fills: Callable[[], list[CallFill]] = field(default=list, compare=False, repr=False)


def traded(outcomes: Iterable[Outcome | str]) -> list[Outcome]:
    return [one for one in outcomes if isinstance(one, Outcome)]


def outcome_of(trade: Executor, track: Track, slippage_pct: Decimal = Decimal(0)) -> Outcome:
    assert trade.entry_price is not None
    is_flat = trade.terms.costs == "flat"
    slipped = [
        fill
        for order in trade.orders
        if trade.type != "grid" and (order.type != "limit" or (is_flat and order.role == "entry"))
        for fill in order.fills
    ]
    return Outcome(
        again=again(trade),
        ending=trade.close_reason or "open",
        closed_at=trade.closed_at,
        entry_price=trade.entry_price,
        exit_price=trade.exit_price,
        size=float(trade.size),
        costs=float(trade.fees - trade.funding + value_of(slipped) * slippage_pct / 100),
        hit_target=any(order.role == "target" and order.fills for order in trade.orders),
        track=track,
        fills=partial(_fills_of, trade),
    )


def _fills_of(trade: Executor) -> list[CallFill]:
    fills = (
        CallFill(fill.at, order.role, fill.price, fill.quantity, fill.fee)
        for order in trade.orders
        for fill in order.fills
    )
    return sorted(fills, key=lambda fill: (fill.at, fill.role != "entry"))


def again(trade: Executor) -> Ticket:
    close_at = trade.closed_at if trade.close_reason == "closed" else None
    ticket = Ticket(trade.symbol, trade.side, trade.opened_at or trade.created_at, close_at)
    if trade.type == "grid" or trade.entry_price is None:
        return ticket
    while_open = tuple(one for one in trade.revisions if one.state == "obeyed" and one.stop_before)
    # A ladder that filled in part is repeated with that part.
    ticket = replace(ticket, size=round(value_of(trade.entry_fills), 2), follow_ups=while_open)
    if (posted := trade.posted) is None:
        return ticket
    stop = trade.initial_stop if len(all_entries(trade)) > 1 else posted.stop
    targets = trade.targets if posted.targets else ()
    if any(one.targets for one in while_open):
        targets = tuple(level for level in posted.targets if not trade.beyond(trade.entry_price, level))
    return replace(ticket, stop=stop, targets=targets)
