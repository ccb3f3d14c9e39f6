"""A trade's plan, and the one pure step from a price or a candle to what the plan then wants done.

Paper, replay and live all call `step`. They differ only in how they carry it out.
"""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal

from engine.money import ZERO
from engine.prices import Candle
from engine.trading.entries import Entry, approach_of, is_breakout, waiting_entries, weights, worst_fill
from engine.trading.executors import Executor
from engine.trading.levels import managed_stop, passed_level

FIRST_TARGET_CAME = "The first target was reached"


@dataclass(frozen=True, slots=True)
class Step:
    """With nothing set, the trade goes on as it is. The entries come first."""

    approach: Literal["above", "below"] | None = None  # where the price waits, outside the entries
    enter_at: Decimal | None = None  # the first of `entries`
    dropped: str | None = None  # why the entries that still wait are withdrawn
    stopped_at: Decimal | None = None
    targets: tuple[int, ...] = ()  # the places of those reached, nearest first
    stop_to: Decimal | None = None
    # Those reached, each with the price that it gets.
    entries: tuple[tuple[Entry, Decimal], ...] = field(default=(), compare=False)


def step(trade: Executor, candle: Candle) -> Step:
    """A single price is a flat candle. The stop wins a candle that also touches a target."""
    if trade.status != "open":
        return zone_outcome(trade, candle)
    worst, best = extremes(trade, candle)
    entries = _entries_reached(trade, candle)
    if (stop := trade.stop_loss) is not None and trade.beyond(stop, worst):
        if trade.beyond(stop, candle.open):
            # On its way through the stop, a gap passes the orders that rest.
            return Step(stopped_at=candle.open, entries=() if entries and is_breakout(trade) else entries)
        return Step(stopped_at=stop, entries=entries)
    reached = tuple(index for index in open_targets(trade) if trade.beyond(best, trade.targets[index]))
    if reached and entries and is_breakout(trade):
        # On its way to the further entries, the price meets the target, which withdraws them.
        entries = tuple(one for one in entries if not trade.beyond(one[1], trade.targets[reached[0]]))
    elif reached:
        # Which came first is unknown, and to buy low and then sell high would flatter the result.
        entries = tuple(one for one in entries if one[1] == candle.open)
    dropped = FIRST_TARGET_CAME if reached and trade.waiting_for else None
    return Step(dropped=dropped, targets=reached, stop_to=managed_stop(trade, best), entries=entries)


def zone_outcome(executor: Executor, candle: Candle) -> Step:
    """The step of a trade that holds nothing yet."""
    posted = executor.posted
    assert posted is not None and posted.zone is not None
    if executor.approach is None:
        posted = replace(posted, then=posted.then or candle.open)
    executor = replace(executor, posted=posted, waiting_for="zone")
    approach = approach_of(executor)
    if dropped := passed_level(executor.side, posted, candle.open, candle.open):
        return Step(approach, dropped=dropped)
    if entries := _entries_reached(executor, candle):
        has_waited = executor.approach or entries[0][1] != candle.open
        return Step(approach if has_waited else None, enter_at=entries[0][1], entries=entries)
    return Step(approach, dropped=passed_level(executor.side, posted, candle.low, candle.high))


def after_entry(trade: Executor, candle: Candle, price: Decimal) -> Candle:
    """What counts of the candle in which a trade opened at this price."""
    if price == candle.open:
        return candle
    worst, best = extremes(trade, candle)
    if not (is_breakout(trade) and trade.beyond(price, candle.open)):
        best = price  # its best price may have come before the entry
    elif trade.stop_loss and trade.beyond(trade.stop_loss, candle.open):
        worst = candle.close  # it began past the stop, so its worst says nothing of the time after the entry
    return replace(candle, open=price, low=min(price, worst, best), high=max(price, worst, best))


def extremes(trade: Executor, candle: Candle) -> tuple[Decimal, Decimal]:
    """The candle's worst price for this trade, and its best."""
    return (candle.low, candle.high) if trade.side == "long" else (candle.high, candle.low)


def targets_hit(trade: Executor) -> int:
    """How many of its targets have filled, if only in part."""
    filled = [order for order in trade.orders if order.role == "target" and order.fills]
    hit = (
        index + 1
        for index, target in enumerate(trade.targets)
        if any(order.price == target or (order.tranche or "").endswith(f"t{index}") for order in filled)
    )
    return max((trade.targets_done, *hit))


def open_targets(trade: Executor) -> range:
    return range(targets_hit(trade), len(trade.targets))


def target_parts(trade: Executor, bought: Decimal) -> list[Decimal]:
    """What each target takes. After a follow-up, those that were still open divide what it left."""
    shares = weights(trade.terms.target_shares, len(trade.targets))[trade.targets_done :]
    pool = bought - min(trade.trimmed, trade.sold)
    return [ZERO] * trade.targets_done + [pool * share / sum(shares) for share in shares]


def stop_after_targets(trade: Executor) -> Decimal | None:
    """Where `stop_after_target` wants the stop, once a target has filled."""
    rule, hit = trade.terms.stop_after_target, targets_hit(trade)
    if rule == "off" or hit == trade.targets_done or (rule == "entry" and trade.targets_done):
        return None
    return trade.targets[hit - 2] if rule == "previous_target" and hit > 1 else trade.entry_price


def _entries_reached(trade: Executor, candle: Candle) -> tuple[tuple[Entry, Decimal], ...]:
    (worst, best), reached = extremes(trade, candle), []
    for entry in waiting_entries(trade):
        if not is_breakout(trade):
            if trade.beyond(entry.price, worst):
                reached.append(
                    (entry, candle.open if trade.beyond(entry.price, candle.open) else entry.price)
                )
            continue
        furthest = worst_fill(trade, entry)
        if trade.beyond(best, entry.price) and trade.beyond(furthest, worst):
            reached.append((entry, sorted((entry.price, candle.open, furthest))[1]))
    return tuple(reached)
