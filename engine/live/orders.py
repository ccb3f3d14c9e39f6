"""Stores each new order and then sends it, for any type of executor. It decides nothing."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from engine.clock import steady
from engine.exchanges.venue import AttachesStops, BracketRequest, Rejected, Unknown, Venue
from engine.live.order_details import ref_of
from engine.live.tracking import OrderTracker
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.order_ids import OrderId, bracket_id
from engine.trading.orders import STOP_REFUSED, Order, OrderRole, OrderSide, OrderStatus, OrderType


class Orders(OrderTracker):
    """A refusal or an unknown outcome of a new order is stored on it. Every other failure is raised."""

    def __init__(self, ledger: Ledger, venue: Venue) -> None:
        super().__init__(ledger, venue)
        self._inherited = {executor.id for executor in ledger.active()}
        self._run = f"r{secrets.token_hex(2)}"
        self._sending: set[str] = set()

    def in_doubt(self, executor: Executor) -> list[Order]:
        """The orders that may or may not have reached the venue."""
        return [one for one in executor.orders if one.status == "pending" and one.id not in self._sending]

    def store(
        self,
        executor_id: str,
        role: OrderRole,
        side: OrderSide,
        type: OrderType,
        quantity: Decimal,
        price: Decimal | None = None,
        tranche: str | None = None,
        stop: Decimal | None = None,
    ) -> Order:
        run = self._run if executor_id in self._inherited else ""
        order_id = str(OrderId(executor_id, role[0], len(self._ledger.get(executor_id).orders), run))
        order = Order(
            order_id, role, side, type, quantity, self._clock.now(), price, tranche=tranche, stop=stop
        )
        self._ledger.add_order(executor_id, order)
        self.age(executor_id, order)  # starts its stopwatch
        return order

    async def place(
        self,
        executor_id: str,
        role: OrderRole,
        side: OrderSide,
        quantity: Decimal,
        price: Decimal | None = None,
        *,
        tranche: str | None = None,
        immediate: bool = False,
        stop: Decimal | None = None,
    ) -> None:
        """A limit that rests at `price`, or a market order, which if `immediate` goes no further than that.

        A limit can carry a `stop`. Nothing is awaited before it is stored.
        """
        executor = self._ledger.get(executor_id)
        kind: OrderType = "market" if price is None or immediate else "limit"
        order = self.store(executor_id, role, side, kind, quantity, price, tranche, stop)
        seen = None
        with self._send(executor_id, order):
            ref, reduces = ref_of(executor, order), side == executor.exit_side
            if stop and price and isinstance(self._venue, AttachesStops):
                seen = await self._venue.place_with_stop(ref, side, quantity, price, stop)
            else:
                seen = await self._venue.place(
                    ref, side, quantity, price, reduce_only=reduces, immediate=immediate
                )
        if seen and seen.stop_refused:
            self._ledger.update_order(executor_id, order.id, "open", detail=STOP_REFUSED)
        if seen:
            await self._book(executor_id, seen)

    async def protect(
        self, executor_id: str, tranche: str, quantity: Decimal, stop: Decimal, target: Decimal | None
    ) -> None:
        executor = self._ledger.get(executor_id)
        side = executor.exit_side
        with self._ledger.db.transaction():
            legs = [self.store(executor_id, "stop", side, "stop", quantity, stop, tranche)]
            if target is not None:
                legs.append(self.store(executor_id, "target", side, "limit", quantity, target, tranche))
        target_id = None if target is None else legs[1].id
        request = BracketRequest(
            executor.symbol, side, quantity, bracket_id(legs[0].id), legs[0].id, stop, target_id, target
        )
        placed = None
        with self._send(executor_id, *legs):
            placed = await self._venue.protect(request)
        if placed:
            for seen in filter(None, (placed.stop, placed.target)):
                await self._book(executor_id, seen)
            if placed.target_error:
                self._failed(executor_id, placed.target_error, legs[1])

    @contextmanager
    def _send(self, executor_id: str, *orders: Order) -> Iterator[None]:
        ids = {order.id for order in orders}
        self._sending |= ids
        try:
            yield
        except (Rejected, Unknown) as error:
            self._failed(executor_id, error, *orders)
        finally:
            self._sending -= ids

    def _failed(self, executor_id: str, error: Rejected | Unknown, *orders: Order) -> None:
        if isinstance(error, Unknown) or error.reason == "duplicate":
            self._doubted_at |= {order.id: steady(self._clock) for order in orders}
            return
        with self._ledger.db.transaction():
            for order in orders:
                status: OrderStatus = "lost" if error.passing else "rejected"
                self._ledger.update_order(executor_id, order.id, status, detail=str(error))
        if error.passing:
            raise error
