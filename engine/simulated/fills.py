"""The simulated fill rules, shared by paper trading and replay.

A candle is two moments: its open, where market orders fill, and its range, known once it has closed.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from engine.money import fraction, simulated_quantity
from engine.prices import Candle
from engine.simulated.grid import GridSimulation
from engine.trading.executors import CloseReason, Executor
from engine.trading.ledger import Ledger, next_marks
from engine.trading.levels import (
    bracket,
    expiry_reason,
    next_stop_move,
    passed_level,
)
from engine.trading.orders import Fill, Order, OrderRole, OrderSide, OrderType
from engine.trading.plan import Level, Plan, extremes, open_targets, step

_ORDER_TYPES: dict[OrderRole, OrderType] = {"stop": "stop", "target": "limit"}


@dataclass(frozen=True, slots=True)
class Costs:
    fee_pct: Decimal = Decimal("0.1")
    slippage_pct: Decimal = Decimal("0.1")

    def slipped(self, price: Decimal, side: OrderSide) -> Decimal:
        return price * (1 + (1 if side == "buy" else -1) * fraction(self.slippage_pct))


DEFAULT_COSTS = Costs()


@dataclass(frozen=True, slots=True)
class Triggers:
    """Nothing happens to an executor before `due`, while prices stay strictly between `low` and `high`."""

    due: datetime | None
    low: Decimal | None = None
    high: Decimal | None = None


class Simulation:
    def __init__(self, ledger: Ledger, costs: Costs, *, marks: bool = True) -> None:
        self._ledger = ledger
        self._costs = costs
        self._marks = marks
        self._grids = GridSimulation(ledger, costs.fee_pct)

    def at_open(self, executor: Executor, price: Decimal, at: datetime) -> Executor:
        if executor.status == "open":
            if executor.closing:
                return self.exit_at(executor, price, at, executor.closing)
            if executor.deadline and at >= executor.deadline:
                return self.exit_at(executor, price, at, "time_limit")
        elif executor.expires_at and at >= executor.expires_at:
            return self._ledger.abandon(executor.id, "cancelled", expiry_reason(executor))
        elif executor.status == "queued" and not self._ledger.behind_a_close(executor):
            if executor.type == "grid":
                return self._grids.start(executor, price, at)
            if executor.posted and (passed := passed_level(executor.side, executor.posted, price, price)):
                return self._ledger.abandon(executor.id, "cancelled", passed)
            return self._enter(executor, price, at)
        elif executor.waiting_for == "zone":
            return self._wait_for_zone(executor, Candle.flat(price, at))
        return executor

    def over_range(self, executor: Executor, candle: Candle) -> Executor:
        if executor.status == "waiting" and executor.waiting_for == "zone":
            executor = self._wait_for_zone(executor, candle)
            if executor.status != "open":
                return executor
            # The candle's best price may have come before the entry, so only its worst counts.
            entry = executor.entry_price or candle.open
            worst, _ = extremes(executor, candle)
            candle = replace(candle, open=entry, low=min(entry, worst), high=max(entry, worst))
        return self._guard(executor, candle) if executor.status == "open" else executor

    def triggers(self, executor: Executor) -> Triggers:
        if executor.status == "open":
            due = executor.created_at if executor.closing else executor.deadline
            is_grid = executor.type == "grid"
            return Triggers(due, *(self._grids.nearest_levels if is_grid else self._nearest_levels)(executor))
        posted = executor.posted
        if executor.waiting_for == "approval":
            return Triggers(executor.expires_at)
        if executor.status == "queued" or executor.approach is None or posted is None or posted.zone is None:
            return Triggers(executor.created_at)
        ends = [level for level in (posted.stop, *posted.targets[:1]) if level is not None]
        low, high = posted.zone
        if executor.approach == "above":
            return Triggers(executor.expires_at, high, max(ends, default=None))
        return Triggers(executor.expires_at, min(ends, default=None), low)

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
        self, executor: Executor, role: OrderRole, price: Decimal, quantity: Decimal, at: datetime
    ) -> Executor:
        side = executor.entry_side if role == "entry" else executor.exit_side
        order_id = executor.next_order_id(role)
        order_type = _ORDER_TYPES.get(role, "market")
        level = {"stop": executor.stop_loss, "limit": price}.get(order_type)
        self._ledger.add_order(
            executor.id, Order(order_id, role, side, order_type, quantity, at, level, "filled")
        )
        fee = price * quantity * fraction(self._costs.fee_pct)
        return self._ledger.add_fill(executor.id, order_id, Fill(order_id, at, price, quantity, fee))

    def _enter(self, executor: Executor, price: Decimal, at: datetime) -> Executor:
        price = self._costs.slipped(price, executor.entry_side)
        with self._ledger.db.transaction():
            self.fill(executor, "entry", price, simulated_quantity(executor.size / price), at)
            return self._ledger.open(executor.id, at, *bracket(executor, price))

    def _wait_for_zone(self, executor: Executor, candle: Candle) -> Executor:
        if self._ledger.behind_a_close(executor):
            return executor
        outcome = step(executor, candle)
        if outcome.dropped:
            return self._ledger.abandon(executor.id, "cancelled", outcome.dropped)
        if outcome.enter_at is not None:
            return self._enter(executor, outcome.enter_at, candle.closes_at)
        if outcome.approach != executor.approach:
            return self._ledger.amend(executor.id, "zone_awaited", approach=outcome.approach)
        return executor

    def _guard(self, executor: Executor, candle: Candle) -> Executor:
        wanted, (worst, best) = step(executor, candle), extremes(executor, candle)
        if executor.type == "grid":
            executor = self._grids.match(executor, candle, sells=wanted.stopped_at is None)
        if wanted.stopped_at is not None:
            return self.exit_at(executor, wanted.stopped_at, candle.closes_at, "stop_loss")
        if executor.type == "grid":
            return self._grids.replenish(executor, candle.close, candle.closes_at)
        if worst != best:
            executor = self._mark(executor, worst)
        for target in wanted.targets:
            executor = self._take_profit(executor, target, candle.closes_at)
        if not executor.active:
            return executor
        executor = self._mark(executor, best)
        return executor if wanted.stop_to is None else self._ledger.move_stop(executor.id, wanted.stop_to)

    def _take_profit(self, executor: Executor, target: Level, at: datetime) -> Executor:
        is_last = len(open_targets(executor)) == 1
        part = simulated_quantity(Plan.of(executor).part(executor.quantity, target))
        with self._ledger.db.transaction():
            self._mark(executor, target.price)
            executor = self.fill(executor, "target", target.price, executor.held if is_last else part, at)
            if is_last:
                return self._ledger.close(executor.id, "take_profit", at)
            self._ledger.reduced(executor.id)
        return executor

    def _mark(self, executor: Executor, price: Decimal) -> Executor:
        if self._marks:
            self._ledger.mark(executor, price)
        return self._ledger.get(executor.id)

    def _nearest_levels(self, executor: Executor) -> tuple[Decimal | None, Decimal | None]:
        against = [executor.stop_loss]
        in_favour = [open_targets(executor)[0].price, next_stop_move(executor)]
        if self._marks:
            worst, best = next_marks(executor)
            against.append(worst)
            in_favour.append(best)
        below, above = (against, in_favour) if executor.side == "long" else (in_favour, against)
        return max(filter(None, below), default=None), min(filter(None, above), default=None)
