"""The simulated fill rules, shared by paper trading and replay.

A candle is two moments: its open, where market orders fill, and its range, known once it has closed.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from engine.money import fraction, simulated_quantity
from engine.prices import Candle
from engine.risk.size import within_risk
from engine.simulated.grid import GridSimulation
from engine.simulated.lots import NO_LOTS, Lots
from engine.trading.costs import Costs
from engine.trading.entries import Entry, is_breakout, rests, waiting_entries
from engine.trading.executors import CloseReason, Executor
from engine.trading.ledger import Ledger, next_marks
from engine.trading.levels import (
    bracket,
    ending_levels,
    expiry_reason,
    in_market_units,
    next_stop_move,
    passed_level,
)
from engine.trading.orders import Fill, Order, OrderRole, OrderType
from engine.trading.plan import after_entry, extremes, open_targets, step, stop_after_targets

_ORDER_TYPES: dict[OrderRole, OrderType] = {"stop": "stop", "target": "limit"}


@dataclass(frozen=True, slots=True)
class Triggers:
    """Nothing happens to an executor before `due`, while prices stay strictly between `low` and `high`."""

    due: datetime | None
    low: Decimal | None = None
    high: Decimal | None = None


class Simulation:
    def __init__(self, ledger: Ledger, costs: Costs, *, marks: bool = True, lots: Lots = NO_LOTS) -> None:
        self._lots = lots
        self._ledger = ledger
        self._costs = costs
        self._marks = marks
        self._grids = GridSimulation(ledger, costs.fee_pct)

    def at_open(self, executor: Executor, price: Decimal, at: datetime) -> Executor:
        is_waiting = executor.status != "open" or executor.waiting_for
        if is_waiting and executor.expires_at and at >= executor.expires_at:
            executor = self._ledger.withdraw(executor.id, expiry_reason(executor))
        if executor.status == "open":
            if executor.closing:
                return self.exit_at(executor, price, at, executor.closing)
            if executor.deadline and at >= executor.deadline:
                return self.exit_at(executor, price, at, "time_limit")
            if executor.to_trim:
                return self._trim(executor, price, at)
        elif executor.status == "queued" and not self._ledger.behind_a_close(executor):
            if executor.type == "grid":
                return self._grids.start(executor, price, at)
            if executor.posted and (passed := passed_level(executor.side, executor.posted, price, price)):
                return self._ledger.abandon(executor.id, "cancelled", passed)
            return self._enter(executor, None, price, at)
        elif executor.status == "waiting" and executor.waiting_for == "zone":
            return self._wait_for_zone(executor, Candle.flat(price, at))
        return executor

    def over_range(self, executor: Executor, candle: Candle) -> Executor:
        if executor.status == "waiting" and executor.waiting_for == "zone":
            return self._wait_for_zone(executor, candle)
        if executor.status != "open":
            return executor
        return self._guard(executor, candle, _as_at_open(executor, candle))

    def triggers(self, executor: Executor) -> Triggers:
        if executor.type == "grid" and executor.status == "open":
            due = executor.created_at if executor.closing else executor.deadline
            return Triggers(due, *self._grids.nearest_levels(executor))
        if executor.waiting_for == "approval":
            return Triggers(executor.expires_at)
        dues = [executor.expires_at if executor.waiting_for else None, executor.deadline]
        if executor.status == "open":
            dues += [executor.created_at] if executor.closing or executor.to_trim else []
            against = [executor.stop_loss]
            in_favour = [executor.targets[open_targets(executor)[0]], next_stop_move(executor)]
            if self._marks:
                worst, best = next_marks(executor)
                against, in_favour = [*against, worst], [*in_favour, best]
        elif executor.status == "queued" or executor.approach is None or executor.posted is None:
            return Triggers(executor.created_at)
        else:
            stop, target = ending_levels(executor.side, executor.posted)
            against, in_favour = [stop], [target]
        for entry in waiting_entries(executor):
            (in_favour if is_breakout(executor) else against).append(entry.price)
        below, above = (against, in_favour) if executor.side == "long" else (in_favour, against)
        low, high = max(filter(None, below), default=None), min(filter(None, above), default=None)
        return Triggers(min(filter(None, dues), default=None), low, high)

    def exit_at(self, executor: Executor, price: Decimal, at: datetime, reason: CloseReason) -> Executor:
        """Sells, or buys back, all that is held at market."""
        role: OrderRole = "stop" if reason == "stop_loss" else "exit"
        with self._ledger.db.transaction():
            executor = (
                self._grids.withdraw(executor) if executor.type == "grid" else self._mark(executor, price)
            )
            if executor.held:
                self.fill(executor, role, self._costs.slipped(price, executor.exit_side), executor.held, at)
            return self._ledger.close(executor.id, reason, at)

    def fill(
        self,
        executor: Executor,
        role: OrderRole,
        price: Decimal,
        quantity: Decimal,
        at: datetime,
        entry: Entry | None = None,
    ) -> Executor:
        side = executor.entry_side if role == "entry" else executor.exit_side
        order_id = executor.next_order_id(role)
        order_type = "limit" if entry and rests(executor, entry) else _ORDER_TYPES.get(role, "market")
        level = {"stop": executor.stop_loss, "limit": entry.price if entry else price}.get(order_type)
        order = Order(
            order_id, role, side, order_type, quantity, at, level, "filled", entry.name if entry else None
        )
        self._ledger.add_order(executor.id, order)
        fee = price * quantity * fraction(self._costs.of(executor, resting=order_type == "limit").fee_pct)
        return self._ledger.add_fill(executor.id, order_id, Fill(order_id, at, price, quantity, fee))

    def _enter(self, executor: Executor, entry: Entry | None, price: Decimal, at: datetime) -> Executor:
        costs = self._costs.of(executor, resting=entry is not None and rests(executor, entry))
        price = costs.slipped(price, executor.entry_side)
        quantity = self._lots.to_enter(executor, within_risk(executor, entry, price, self._costs), price)
        if not quantity:
            return self._ledger.withdraw(executor.id, self._lots.too_little(executor))
        with self._ledger.db.transaction():
            filled = self.fill(executor, "entry", price, quantity, at, entry)
            if executor.status == "open":
                return self._ledger.entered(executor.id)
            stop, targets = bracket(executor, price)
            return self._ledger.open(executor.id, at, stop, self._lots.targets(filled, stop, targets))

    def _wait_for_zone(self, executor: Executor, candle: Candle) -> Executor:
        if self._ledger.behind_a_close(executor):
            return executor
        earlier = _as_at_open(executor, candle)
        wanted, posted = step(earlier, candle), executor.posted
        if wanted.dropped:
            return self._ledger.abandon(executor.id, "cancelled", wanted.dropped)
        if posted and executor.approach is None:
            if problem := self._lots.problem(executor, candle.open):
                return self._ledger.abandon(executor.id, "cancelled", problem)
            posted = replace(posted, then=posted.then or candle.open)
            executor = self._ledger.amend(
                executor.id, "zone_awaited", approach=wanted.approach, posted=posted
            )
        if not wanted.entries:
            return executor
        entry, price = wanted.entries[0]
        executor = self._enter(executor, entry, price, candle.closes_at)
        if not executor.active:
            return executor
        earlier = replace(
            _as_at_open(executor, candle), stop_loss=bracket(earlier, executor.entry_fills[0].price)[0]
        )
        return self._guard(executor, after_entry(earlier, candle, price), earlier)

    def _guard(self, executor: Executor, candle: Candle, earlier: Executor) -> Executor:
        """`earlier` has the levels that count in this candle."""
        wanted, (worst, best) = step(earlier, candle), extremes(executor, candle)
        for entry, price in wanted.entries:
            executor = self._enter(executor, entry, price, candle.closes_at)
        if executor.type == "grid":
            executor = self._grids.match(executor, candle, sells=wanted.stopped_at is None)
        if wanted.stopped_at is not None:
            return self.exit_at(executor, wanted.stopped_at, candle.closes_at, "stop_loss")
        if executor.type == "grid":
            return self._grids.replenish(executor, candle.close, candle.closes_at)
        if wanted.dropped:
            executor = self._ledger.withdraw(executor.id, wanted.dropped)
        if worst != best:
            executor = self._mark(executor, worst)
        if wanted.targets:
            executor = self._take_profits(executor, wanted.targets, candle.closes_at)
        if not executor.active:
            return executor
        executor = self._mark(executor, best)
        return self._ledger.move_stop(executor.id, wanted.stop_to) if wanted.stop_to else executor

    def _take_profits(self, executor: Executor, reached: tuple[int, ...], at: datetime) -> Executor:
        parts, sold = self._lots.target_parts(executor), executor.sold
        trim = executor.to_trim / executor.held
        with self._ledger.db.transaction():
            for index in reached:
                price, part = executor.targets[index], parts[index]
                is_last = index == len(executor.targets) - 1 or part >= executor.held
                if not (part or is_last):
                    continue
                self._mark(executor, price)
                executor = self.fill(executor, "target", price, executor.held if is_last else part, at)
                if is_last:
                    return self._ledger.close(executor.id, "take_profit", at)
                self._ledger.reduced(executor.id)
            if executor.sold > sold and (stop := stop_after_targets(executor)):
                executor = self._ledger.move_stop(executor.id, stop)
            if trim:
                # As in "TP1 hit, close half", posted during this candle: it is half of what the target left.
                trimmed = executor.sold + simulated_quantity(executor.held * trim)
                done = reached[-1] + 1
                executor = self._ledger.amend(
                    executor.id, "targets_fitted", trimmed=trimmed, targets_done=done
                )
        return executor

    def _trim(self, executor: Executor, price: Decimal, at: datetime) -> Executor:
        if executor.to_trim == executor.held:
            return self.exit_at(executor, price, at, "closed")
        with self._ledger.db.transaction():
            if part := self._lots.to_trim(executor):
                executor = self.fill(
                    executor, "exit", self._costs.slipped(price, executor.exit_side), part, at
                )
                self._ledger.reduced(executor.id)
            if executor.to_trim:
                executor = self._ledger.amend(executor.id, "trim_ended", trimmed=executor.sold)
        return executor

    def _mark(self, executor: Executor, price: Decimal) -> Executor:
        if self._marks:
            self._ledger.mark(executor, price)
        return self._ledger.get(executor.id)


def _as_at_open(executor: Executor, candle: Candle) -> Executor:
    """Levels that a follow-up moved during a candle count from the next one."""
    obeyed = [one for one in executor.revisions if one.state == "obeyed"]
    while obeyed and (one := obeyed.pop()).at and one.at > candle.opens_at:
        posted = executor.posted
        if posted and executor.status != "open":
            stops = (earlier.stop for earlier in reversed(obeyed) if isinstance(earlier.stop, Decimal))
            if one.stop and (stop := next(stops, executor.initial_stop)):
                posted = replace(posted, stop=in_market_units(stop, "stop", candle.open, executor.symbol))
            posted = replace(posted, targets=() if one.targets else posted.targets)
        executor = replace(
            executor,
            posted=posted,
            stop_loss=one.stop_before or executor.stop_loss,
            targets=executor.targets[: executor.targets_done] if one.targets else executor.targets,
            waiting_for=None if one.entries else executor.waiting_for,
        )
    return executor
