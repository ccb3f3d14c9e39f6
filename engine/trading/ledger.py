"""The only writer of executors, orders and fills. Each change and its event are one transaction."""

import secrets
from collections import defaultdict
from dataclasses import fields, replace
from datetime import datetime
from decimal import Decimal
from itertools import takewhile
from typing import Any

from engine.money import ZERO
from engine.storage import Database
from engine.symbols import QUOTE
from engine.trading.entries import waiting_entries
from engine.trading.executors import TRANSITIONS, CloseReason, Executor, IllegalTransition, Status
from engine.trading.ledger_rows import load_executor
from engine.trading.orders import ORDER_TRANSITIONS, Fill, Order, OrderSide, OrderStatus
from engine.trading.terms import Mode

# A new best or worst mark is written once the price has gone this much further.
MARK_STEP = Decimal("0.005")
_ENDED_KEPT = 500


class Ledger:
    """Executors are immutable snapshots: after an `await`, get a fresh one."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._cache: dict[str, Executor] | None = None
        self._index: dict[tuple[str | None, str | None], list[str]] | None = None  # by agent and symbol
        self._ended: dict[str, Executor] = {}  # those that statuses and journals keep showing
        db.on_rollback(self._forget)

    def get(self, executor_id: str) -> Executor:
        found = self.find(executor_id)
        if found is None:
            raise KeyError(executor_id)
        return found

    def find(self, executor_id: str) -> Executor | None:
        known = self._active.get(executor_id) or self._ended.get(executor_id)
        return known or next(iter(self._select("id = ?", executor_id)), None)

    def active(self, agent: str | None = None, symbol: str | None = None) -> list[Executor]:
        """Queued, waiting and open executors, oldest first."""
        found = self._active
        if agent is None and symbol is None:
            return list(found.values())
        if self._index is None:
            self._index = defaultdict(list)
            for one in found.values():
                for key in ((one.agent, None), (None, one.symbol), (one.agent, one.symbol)):
                    self._index[key].append(one.id)
        return [found[executor_id] for executor_id in self._index.get((agent, symbol), ())]

    def everything(self, agent: str | None = None) -> list[Executor]:
        return self._select("?1 IS NULL OR agent = ?1 ORDER BY seq", agent)

    def ended(self, agent: str, *, since: datetime | None = None, limit: int = -1) -> list[Executor]:
        """Closed, cancelled and failed executors, newest first."""
        where = "agent = ? AND closed_at >= ? ORDER BY closed_at DESC, seq DESC LIMIT ?"
        return self._select(where, agent, since or "", limit)

    def backed_by(self, agent: str, source_key: str) -> list[Executor]:
        return self._select("agent = ? AND source_key = ?", agent, source_key)

    def rename_agent(self, old: str, new: str) -> None:
        self.db.execute("UPDATE executors SET agent = ? WHERE agent = ?", new, old)
        self._forget()

    def realised(self, agent: str, mode: Mode) -> Decimal:
        return Decimal(self.db.recall(f"realised:{agent}:{mode}", ZERO))

    def behind_a_close(self, executor: Executor) -> bool:
        """True while an older executor on the symbol must end first."""
        older = takewhile(lambda one: one.id != executor.id, self.active(executor.agent, executor.symbol))
        return any(one.closing for one in older)

    def new_id(self, mode: Mode) -> str:
        """A real order's id is random, so that no other home or restored backup can repeat it."""
        if mode == "paper":
            return f"T{self.db.value('SELECT coalesce(max(seq), 0) + 1 FROM executors')}"
        return f"sd{secrets.token_hex(6)}"

    def create(self, executor: Executor, checks: list[str]) -> Executor:
        columns = {field.name: getattr(executor, field.name) for field in fields(executor)}
        del columns["orders"], columns["funding"]
        columns["terms"] = executor.terms.model_dump_json()
        with self.db.transaction():
            self.db.insert("executors", **columns, source_key=executor.source and executor.source.key)
            self._keep(executor)
            self._record_trade("trade_queued", executor, checks=checks, waiting_for=executor.waiting_for)
        return executor

    def amend(self, executor_id: str, event: str, **changes: Any) -> Executor:
        """Changes fields, a legal change of status among them, and records `event`."""
        with self.db.transaction():
            executor = self._change(executor_id, **changes)
            self.db.record(event, executor.agent, trade_id=executor_id, symbol=executor.symbol, **changes)
        return executor

    def open(self, executor_id: str, at: datetime, stop: Decimal, targets: tuple[Decimal, ...]) -> Executor:
        with self.db.transaction():
            levels = {"stop_loss": stop, "initial_stop": stop, "targets": targets, "detail": None}
            self._change(executor_id, status="open", opened_at=at, **levels)
            return self.entered(executor_id, "trade_opened")

    def entered(self, executor_id: str, event: str = "trade_added") -> Executor:
        """Announces that an entry has filled. With the last one, the wait ends."""
        executor = self.get(executor_id)
        with self.db.transaction():
            if executor.waiting_for and not waiting_entries(executor):
                executor = self._change(executor_id, waiting_for=None)
            self._record_trade(event, executor)
        return executor

    def withdraw(self, executor_id: str, why: str) -> Executor:
        """Ends the wait of its entries. What has filled stays, and so does what fills meanwhile."""
        executor = self.get(executor_id)
        if not executor.active or (executor.status != "queued" and not executor.waiting_for):
            return executor
        if executor.status == "open":
            return self.amend(executor_id, "entry_withdrawn", waiting_for=None)
        # A real order may rest on the exchange even where a restored record has none.
        if executor.orders or (executor.mode != "paper" and executor.waiting_for == "zone"):
            ended = {"waiting_for": None, "expires_at": self.db.clock.now(), "detail": why}
            return self.amend(executor_id, "entry_withdrawn", **ended)
        return self.abandon(executor_id, "cancelled", why)

    def reduced(self, executor_id: str) -> None:
        """Announces that a part has been taken off and the rest stays open."""
        executor = self.get(executor_id)
        self._record_trade("trade_reduced", executor, held=executor.held)

    def grid_traded(self, executor_id: str, side: OrderSide, price: Decimal, quantity: Decimal) -> None:
        """Announces that one of a grid's orders has filled."""
        self._record_trade("grid_traded", self.get(executor_id), side=side, price=price, quantity=quantity)

    def close(
        self, executor_id: str, reason: CloseReason, at: datetime, detail: str | None = None
    ) -> Executor:
        with self.db.transaction():
            executor = self._change(
                executor_id,
                status="closed",
                close_reason=reason,
                closed_at=at,
                detail=detail,
                waiting_for=None,
            )
            self._realise(executor, executor.pnl())
            self._record_trade("trade_closed", executor)
        return executor

    def abandon(self, executor_id: str, status: Status, why: str) -> Executor:
        """Ends an entry that never filled, as `cancelled` or `failed`."""
        if self.get(executor_id).quantity:
            raise IllegalTransition(f"{executor_id} has fills, so it cannot be {status}")
        with self.db.transaction():
            executor = self._change(executor_id, status=status, closed_at=self.db.clock.now(), detail=why)
            self._record_trade(f"trade_{status}", executor)
        return executor

    def move_stop(self, executor_id: str, stop: Decimal) -> Executor:
        """Only ever tightens."""
        executor = self.get(executor_id)
        if executor.stop_loss is not None and executor.beyond(executor.stop_loss, stop):
            return executor
        return self.amend(executor_id, "stop_moved", stop_loss=stop)

    def mark(self, executor: Executor, price: Decimal) -> None:
        worst, best = next_marks(executor)
        if executor.beyond(price, best):
            event, column = "highest_profit", "best_mark"
        elif executor.beyond(worst, price):
            event, column = "max_drawdown", "worst_mark"
        else:
            return
        with self.db.transaction():
            self._change(executor.id, **{column: price})
            facts = {"trade_id": executor.id, "mode": executor.mode, "symbol": executor.symbol}
            self.db.record(
                event, executor.agent, **facts, side=executor.side, price=price, pnl=executor.pnl(price)
            )

    def add_order(self, executor_id: str, order: Order) -> Executor:
        """Stores the intent, which must happen before anything is sent."""
        columns = {field.name: getattr(order, field.name) for field in fields(order) if field.name != "fills"}
        with self.db.transaction():
            executor = self.get(executor_id)
            self.db.insert("orders", executor_id=executor_id, **columns)
            self.db.record(
                "order", executor.agent, trade_id=executor_id, symbol=executor.symbol, order=columns
            )
            return self._keep(replace(executor, orders=(*executor.orders, replace(order, fills=()))))

    def update_order(
        self,
        executor_id: str,
        order_id: str,
        status: OrderStatus,
        *,
        venue_id: str | None = None,
        detail: str | None = None,
    ) -> Executor:
        executor = self.get(executor_id)
        order = _order(executor, order_id)
        updated = replace(
            order, status=status, venue_id=venue_id or order.venue_id, detail=detail or order.detail
        )
        if updated == order:
            return executor
        if status != order.status and status not in ORDER_TRANSITIONS[order.status]:
            raise IllegalTransition(f"order {order_id} cannot go from {order.status} to {status}")
        changes = {"status": status, "venue_id": updated.venue_id, "detail": updated.detail}
        with self.db.transaction():
            self.db.update("orders", order_id, **changes)
            self.db.record(
                "order_updated", executor.agent, trade_id=executor_id, order_id=order_id, **changes
            )
            return self._keep(_with_order(executor, updated))

    def add_fill(self, executor_id: str, order_id: str, fill: Fill) -> Executor:
        executor = self.get(executor_id)
        order = _order(executor, order_id)
        if any(known.id == fill.id for known in order.fills):
            return executor
        columns = {field.name: getattr(fill, field.name) for field in fields(fill)}
        facts = {"trade_id": executor_id, "order_id": order_id, "symbol": executor.symbol, "side": order.side}
        with self.db.transaction():
            self.db.insert("fills", order_id=order_id, **columns)
            self.db.record("fill", executor.agent, **facts, fill=columns)
            return self._rebook(executor, _with_order(executor, replace(order, fills=(*order.fills, fill))))

    def add_funding(self, executor_id: str, payment_id: str, amount: Decimal, at: datetime) -> Executor:
        """`amount` is positive when received. Booking a payment twice changes nothing."""
        executor = self.get(executor_id)
        if self.db.row("SELECT 1 FROM funding WHERE executor_id = ? AND id = ?", executor_id, payment_id):
            return executor
        with self.db.transaction():
            self.db.insert("funding", executor_id=executor_id, id=payment_id, at=at, amount=amount)
            self.db.record(
                "funding", executor.agent, trade_id=executor_id, payment_id=payment_id, amount=amount
            )
            return self._rebook(executor, replace(executor, funding=executor.funding + amount))

    @property
    def _active(self) -> dict[str, Executor]:
        if self._cache is None:
            found = self._select("status IN ('queued', 'waiting', 'open') ORDER BY seq")
            self._cache = {executor.id: executor for executor in found}
        return self._cache

    def _forget(self) -> None:
        self._cache, self._index, self._ended = None, None, {}

    def _select(self, where: str, *values: object) -> list[Executor]:
        found = []
        for row in self.db.rows(f"SELECT * FROM executors WHERE {where}", *values):
            found.append(executor := self._ended.get(row["id"]) or load_executor(self.db, row))
            if not executor.active:
                self._keep_ended(executor)
        return found

    def _keep(self, executor: Executor) -> Executor:
        if executor.active != (executor.id in self._active):
            self._index = None
        if executor.active:
            self._active[executor.id] = executor
        else:
            self._active.pop(executor.id, None)
            self._keep_ended(executor)
        return executor

    def _keep_ended(self, executor: Executor) -> None:
        self._ended.pop(executor.id, None)
        self._ended[executor.id] = executor
        if len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]

    def _change(self, executor_id: str, **changes: Any) -> Executor:
        executor = self.get(executor_id)
        if "status" in changes and changes["status"] not in TRANSITIONS[executor.status]:
            raise IllegalTransition(f"{executor_id} cannot go from {executor.status} to {changes['status']}")
        self.db.update("executors", executor_id, **changes)
        return self._keep(replace(executor, **changes))

    def _rebook(self, before: Executor, after: Executor) -> Executor:
        """A fill or payment can be learnt of after the close."""
        if not after.active:
            self._realise(after, after.pnl() - before.pnl())
        return self._keep(after)

    def _realise(self, executor: Executor, amount: Decimal) -> None:
        if executor.status == "closed":
            self.db.update("executors", executor.id, pnl=executor.pnl())
        quotes = sorted({*realised_quotes(self.db, executor.agent, executor.mode), executor.quote})
        if quotes != [QUOTE]:
            self.db.remember(f"realised_in:{executor.agent}:{executor.mode}", quotes)
        total = self.realised(executor.agent, executor.mode) + amount
        self.db.remember(f"realised:{executor.agent}:{executor.mode}", total)

    def _record_trade(self, event: str, executor: Executor, **more: object) -> None:
        self.db.record(event, executor.agent, trade_id=executor.id, trade=executor.as_trade(), **more)


def realised_quotes(db: Database, agent: str, mode: Mode) -> list[str]:
    """The currencies in what an agent has realised. There can be two, once it has changed its exchange."""
    unnamed = [] if db.recall(f"realised:{agent}:{mode}") is None else [QUOTE]
    found: list[str] = db.recall(f"realised_in:{agent}:{mode}", unnamed)
    return found


def next_marks(executor: Executor) -> tuple[Decimal, Decimal]:
    """The prices at which the next worst and the next best mark are due."""
    entry = executor.entry_price or ZERO
    step = executor.direction * MARK_STEP * entry
    return (executor.worst_mark or entry) - step, (executor.best_mark or entry) + step


def _order(executor: Executor, order_id: str) -> Order:
    return next(order for order in executor.orders if order.id == order_id)


def _with_order(executor: Executor, changed: Order) -> Executor:
    return replace(
        executor, orders=tuple(changed if order.id == changed.id else order for order in executor.orders)
    )
