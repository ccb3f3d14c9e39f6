"""What a follow-up does to a trade, and whether it must wait for the owner. All pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from engine.errors import Refusal
from engine.money import fraction, short, simulated_quantity
from engine.risk.checks import is_unchecked
from engine.risk.size import loss_at_stop, refuse_near_liquidation, stop_of
from engine.trading.costs import Costs
from engine.trading.entries import all_entries, approach_of, waiting_entries
from engine.trading.executors import Executor, PostedLevels, Revision
from engine.trading.levels import MAX_TARGETS, fit_to_market, in_market_units
from engine.trading.plan import stop_after_targets, targets_hit

_ROUNDING = Decimal("1e-9")
_REVISED = ("posted", "approach", "stop_loss", "targets", "trimmed", "targets_done")


@dataclass(frozen=True, slots=True)
class Ruling:
    after: Executor
    changes: dict[str, Any]  # the fields to store
    withdraws: bool  # the entries that still wait
    is_riskier: bool
    refused: Refusal | None  # of its levels, where the rest of it is done all the same


def rule_on(
    trade: Executor,
    asked: Revision,
    others: Sequence[Executor],
    price: Decimal,
    costs: Costs,
    now: datetime,
    *,
    approved: bool,
) -> Ruling:
    """A post's partial close or cancel is done at once, also where its levels wait or are refused."""
    without_levels = replace(asked, stop=None, targets=(), entries=())
    takes_risk_off, is_riskier, refused = asks_anything(without_levels), False, None
    held_back: tuple[Revision, ...] = ()
    try:
        after = revised(trade, asked, price)
        is_riskier = raises_risk(trade, after, others, price, costs)
    except Refusal as refusal:
        if approved or not takes_risk_off:
            raise
        refused = refusal
    else:
        if not approved and (is_riskier or is_unchecked(trade, asked.source) or undoes_owner(trade, after)):
            held_back = (replace(asked, close_percent=None, cancel_entries=False, state="waiting", at=now),)
    if refused or held_back:
        asked, after, is_riskier = without_levels, revised(trade, without_levels, price), False
    changes = {
        name: getattr(after, name) for name in _REVISED if getattr(after, name) != getattr(trade, name)
    }
    withdraws = takes_risk_off and bool(trade.waiting_for or trade.status != "open")
    obeyed = replace(asked, state="obeyed", at=now, stop_before=trade.stop_loss)
    done = (obeyed,) if changes or withdraws else ()
    if not (done or held_back):
        raise refused or Refusal("The trade already stands that way", "unchanged")
    # A later word on the levels takes the place of one that still waits.
    kept = without_proposal(trade) if held_back or asked.stop or asked.entries else trade.revisions
    return Ruling(after, {"revisions": (*kept, *done, *held_back), **changes}, withdraws, is_riskier, refused)


def without_proposal(trade: Executor) -> tuple[Revision, ...]:
    return tuple(replace(one, state="dropped") if one.state == "waiting" else one for one in trade.revisions)


def unheard(trade: Executor, asked: Revision) -> Revision:
    """A post is obeyed once. Of its edit, only what is new counts, and never a second partial close."""
    key, version = (asked.source.key, asked.source.version_id) if asked.source else (None, None)
    earlier = [one for one in trade.revisions if one.source and one.source.key == key]
    for one in earlier:
        asked = replace(
            asked,
            stop=None if asked.stop == one.stop else asked.stop,
            targets=() if asked.targets == one.targets else asked.targets,
            entries=() if asked.entries == one.entries else asked.entries,
            close_percent=None if one.close_percent else asked.close_percent,
        )
    is_repeat = any(one.source and one.source.version_id == version for one in earlier)
    if is_repeat or (earlier and not asks_anything(asked)):
        raise Refusal("This post has been obeyed already", "obeyed")
    return asked


def asks_anything(asked: Revision) -> bool:
    return bool(asked.stop or asked.targets or asked.entries or asked.close_percent or asked.cancel_entries)


def revised(trade: Executor, asked: Revision, price: Decimal) -> Executor:
    """The trade with its new levels. Raises a Refusal for those that cannot be meant for it."""
    if trade.status != "open":
        return _waiting(trade, asked, price)
    after = _with_entries(trade, asked.entries, price) if asked.entries else trade
    stops = filter(None, (trade.stop_loss, stop_after_targets(trade)))
    after = replace(after, stop_loss=max(stops, key=lambda level: trade.direction * level))
    if asked.stop:
        stop = (
            trade.entry_price
            if asked.stop == "entry"
            else in_market_units(asked.stop, "stop", price, trade.symbol)
        )
        assert stop and after.stop_loss
        if asked.stop != "entry" or trade.beyond(stop, after.stop_loss):  # "to entry" gives no gain back
            if trade.beyond(stop, price):
                raise Refusal(
                    f"The stop {short(stop)} is on the wrong side of {short(price)} for a {trade.side}",
                    "levels",
                )
            after = replace(after, stop_loss=stop)
    hit, sold = targets_hit(trade), trade.sold + trade.to_trim
    if asked.targets:
        ahead = {in_market_units(level, "target", price, trade.symbol) for level in asked.targets} - set(
            trade.targets[:hit]
        )
        targets = sorted(
            (one for one in ahead if not trade.beyond(price, one)), reverse=trade.side == "short"
        )
        if not targets:
            raise Refusal(f"The price is already past the new targets, at {short(price)}", "levels")
        after = replace(after, targets=(*trade.targets[:hit], *targets[:MAX_TARGETS]))
    if asked.close_percent:
        sold += simulated_quantity((trade.held - trade.to_trim) * fraction(asked.close_percent))
    if asked.close_percent or after.targets != trade.targets or _is_wider(trade, after.stop_loss):
        after = replace(after, trimmed=sold, targets_done=min(hit, len(after.targets) - 1))
    return after


def raises_risk(
    trade: Executor, after: Executor, others: Sequence[Executor], price: Decimal, costs: Costs
) -> bool:
    """Raises a Refusal where even the owner's Approve must not allow it."""
    before = replace(trade, stop_loss=stop_of(trade, price, costs))
    is_wider = _is_wider(before, stop_of(after, price, costs))
    is_added = len(all_entries(after)) > len(all_entries(trade))
    if is_wider or after.posted != trade.posted:
        refuse_near_liquidation(after, others, price, costs)
    loss = loss_at_stop(after, price, costs) - loss_at_stop(trade, price, costs)
    return is_wider or is_added or loss > trade.size * _ROUNDING


def undoes_owner(trade: Executor, after: Executor) -> bool:
    """Whether it changes a level that the owner set. A stop that the owner tightened may tighten further."""
    own = [one for one in trade.revisions if one.source and one.source.by_owner]
    was, becomes = (one.posted or PostedLevels(None, None, ()) for one in (trade, after))
    moved = next((one for one in reversed(own) if one.stop), None)
    before = moved.stop_before if moved else None
    is_tightened = before and trade.stop_loss and trade.beyond(trade.stop_loss, before)
    return (
        (bool(moved) and not is_tightened and (trade.stop_loss, was.stop) != (after.stop_loss, becomes.stop))
        or (
            any(one.targets for one in own)
            and (trade.targets, was.targets) != (after.targets, becomes.targets)
        )
        or (any(one.entries for one in own) and (was.zone, was.entries) != (becomes.zone, becomes.entries))
    )


def _is_wider(trade: Executor, stop: Decimal | None) -> bool:
    return bool(stop and trade.stop_loss and not trade.beyond(stop, trade.stop_loss))


def _waiting(trade: Executor, asked: Revision, price: Decimal) -> Executor:
    """With nothing held, the call's own levels change."""
    if not (asked.stop or asked.targets or asked.entries):
        return trade
    if asked.stop == "entry":
        raise Refusal("Nothing has filled, so there is no entry to move the stop to", "unfilled")
    posted = trade.posted or PostedLevels(None, None, ())
    if asked.entries and not posted.zone:
        raise Refusal("The entry is at market, and is on its way", "filled")
    entries = asked.entries or posted.entries or posted.zone or ()
    # Entries that were accepted once are not judged again by how far the price has since gone.
    near = entries[0] if entries and not asked.entries else price
    fitted = fit_to_market(
        trade.side, entries, asked.stop or posted.stop, asked.targets or posted.targets, near, trade.symbol
    )
    if not asked.entries:
        return replace(trade, posted=replace(posted, stop=fitted.stop, targets=fitted.targets))
    return replace(trade, posted=replace(fitted, then=price, breakout=posted.breakout), approach=None)


def _with_entries(trade: Executor, entries: Sequence[Decimal], price: Decimal) -> Executor:
    """Only what the trade has not spent of its size can go to other prices."""
    if not (trade.posted and waiting_entries(trade)):
        raise Refusal("No entry of this trade still waits, and a post cannot add to its size", "filled")
    fitted = fit_to_market(trade.side, _with_filled(trade, entries, price), None, (), price, trade.symbol)
    posted = replace(trade.posted, zone=fitted.zone, entries=fitted.entries)
    # An entry that the price is already past fills at the price of this moment, not the post's.
    posted = posted if posted == trade.posted else replace(posted, then=price)
    return replace(trade, posted=posted, approach=approach_of(trade))


def _with_filled(trade: Executor, entries: Sequence[Decimal], price: Decimal) -> list[Decimal]:
    """Entries are told apart by their places, so prices for only those that wait keep the others ahead."""
    asked = {in_market_units(one, "entry", price, trade.symbol) for one in entries}
    waiting = waiting_entries(trade)
    filled = [one.price for one in all_entries(trade)[: waiting[0].index]]
    way = -1 if approach_of(trade) == "above" else 1
    are_later = all(way * (one - earlier) > 0 for one in asked for earlier in filled)
    return [*filled, *asked] if are_later and len(asked) <= len(waiting) else list(entries)
