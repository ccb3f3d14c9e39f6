"""Learns from the venue what became of each order, and books its fills. It decides nothing.

An order stops being `working` only once every one of its fills is booked. So the fills say what
an executor holds, and its working orders say what may still change. The one exception is a futures
order that sold more than its executor held: the rest is left for `outside` to book on another.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

from engine.clock import Stopwatches, steady
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import (
    AttachesStops,
    OrderHistory,
    Rejected,
    Unknown,
    Venue,
    VenueError,
    VenueFill,
    VenueOrder,
)
from engine.live.fees import Fees
from engine.live.order_details import (
    CANCEL_ASKED,
    ENDED_OUTSIDE,
    MARKET_GONE,
    NEVER_ARRIVED,
    SURFACED,
    TRIGGERED,
    UNSEEN,
    VANISHED,
    is_leg,
    legs_of,
    ref_of,
    unseen,
)
from engine.money import ZERO, short
from engine.storage import kinds
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.order_ids import carrier_id
from engine.trading.orders import Fill, Order, OrderStatus

_FINAL: dict[str, OrderStatus] = {
    "filled": "filled",
    "cancelled": "cancelled",
    "expired": "cancelled",
    "rejected": "rejected",
}
# How long an order that was taken for lost is still looked for.
SOUGHT_FOR = timedelta(minutes=5)
# An order that ended with no fills is dropped from the venue's records, unless it says otherwise after days.
_ARCHIVED_AFTER = timedelta(days=1)


class OrderTracker:
    def __init__(self, ledger: Ledger, venue: Venue) -> None:
        self._ledger = ledger
        self._clock = ledger.db.clock
        self._venue = venue
        self._archived_after: timedelta = getattr(venue, "forgets_after", _ARCHIVED_AFTER)
        self.fees = Fees(ledger, venue)
        self._stopwatches: dict[str, Stopwatches] = defaultdict(lambda: Stopwatches(self._clock))
        # Losing these in a restart only lengthens a wait.
        self._doubted_at: dict[str, datetime] = {}
        self._missed: set[str] = set()
        self._released: set[str] = set()
        # An entry as it stood: when its attached stop was first looked for.
        self._stop_sought: dict[str, dict[Order, datetime]] = defaultdict(dict)
        # Once that is over: whether a last look is owed when nothing is held, since it may show late.
        self._last_look: dict[str, dict[Order, bool]] = defaultdict(dict)

    def overdue(self, executor: Executor) -> bool:
        """Whether the venue owes an answer about one of its orders."""
        return self.awaits_stops(executor) or any(order.id in self._doubted_at for order in executor.orders)

    def awaits_stops(self, executor: Executor) -> bool:
        """Whether a fill may have an attached stop, standing or fired, that the record lacks."""
        return any(self._lacks_stop(executor, order) for order in executor.orders)

    def since(self, executor_id: str, name: str, moment: datetime) -> timedelta:
        return self._stopwatches[executor_id].since(name, moment)

    def age(self, executor_id: str, order: Order) -> timedelta:
        return self.since(executor_id, order.id, order.created_at)

    def release(self, executor_id: str) -> None:
        self._stopwatches.pop(executor_id, None)
        self._stop_sought.pop(executor_id, None)
        self._last_look.pop(executor_id, None)

    async def refresh(self, executor_id: str) -> None:
        """Asks about every working or unseen order. One that cannot be read does not hold up the others."""
        failure = None
        for stored in self._ledger.get(executor_id).orders:
            try:
                if stored.working:
                    await self._ask(executor_id, stored.id)
                elif unseen(stored):
                    await self._seek(executor_id, stored.id)
                elif stored.detail == VANISHED:
                    await self._withdraw_vanished(executor_id, stored.id)
            except VenueError as error:
                failure = failure or error
        for stored in self._ledger.get(executor_id).orders:
            try:
                if self._lacks_stop(self._ledger.get(executor_id), stored):
                    await self._seek_stops(executor_id, stored)
            except VenueError as error:
                failure = failure or error
        if failure:
            raise failure
        # With nothing left to guard there may be no later turn, and it could sell another trade's quantity.
        executor = self._ledger.get(executor_id)
        for order in () if executor.held else executor.orders:
            if order.detail == VANISHED:
                await self._withdraw_vanished(executor_id, order.id)

    async def cancel(self, executor_id: str, order_id: str) -> None:
        """Books whatever filled first. An order in doubt is left until `refresh` has settled it."""
        executor, order = self._find(executor_id, order_id)
        if order.status == "open":
            self._ledger.update_order(executor_id, order_id, "open", detail=order.detail or CANCEL_ASKED)
            await self._book(executor_id, await self._venue.cancel(ref_of(executor, order)))

    async def trades(self, executor: Executor, since: datetime) -> list[VenueFill]:
        trades = await self._venue.trades(executor.symbol, since)
        return [trade for trade in trades if trade.position in (None, executor.side)]

    def unbooked(self, executor: Executor, trade: VenueFill) -> Decimal:
        """The part of one of the account's trades that no executor has in its record."""
        rows = self._ledger.db.rows(
            "SELECT fills.quantity FROM fills JOIN orders ON orders.id = order_id "
            "JOIN executors ON executors.id = executor_id "
            "WHERE fills.id = ? AND symbol = ? AND mode = ? AND market = ? AND exchange = ?",
            *(trade.trade_id, executor.symbol, *executor.place),
        )
        return trade.quantity - sum(Decimal(row[0]) for row in rows)

    async def valued(self, symbol: str, fill: VenueFill) -> Fill:
        return await self.fees.valued(symbol, fill)

    async def _ask(self, executor_id: str, order_id: str) -> None:
        executor, order = self._find(executor_id, order_id)
        if not order.working:
            return
        asked_at = steady(self._clock)
        try:
            seen = await self._venue.find(ref_of(executor, order))
        except Rejected as refusal:
            if refusal.reason != "market_closed":
                raise
            self._end(executor_id, order_id, "cancelled", MARKET_GONE)
            return
        if seen is None and order_id in self._missed:
            seen = await self._find_renamed(executor, order)
        if seen and not (seen.triggered and seen.order_id is None):
            await self._book(executor_id, seen)
            return
        age = self.age(executor_id, order)
        if seen:
            self._ledger.update_order(
                executor_id, order_id, "open", venue_id=seen.ref.venue_id, detail=TRIGGERED
            )
        elif order.status == "open" and not is_leg(order) and age < self._archived_after:
            return  # the venue accepted it, so its reads lag
        if order_id not in self._missed:
            # From when we first asked, since an age from before a restart is only as good as the clock.
            if asked_at >= self._doubted_at.setdefault(order_id, asked_at) + self._venue.settles_within:
                self._missed.add(order_id)
        elif order.status == "pending" and not seen:
            self._end(executor_id, order_id, "lost", UNSEEN)
        elif is_leg(order):
            await self._settle_by_trades(executor_id, order_id)
        else:
            self._end(executor_id, order_id, "cancelled", ENDED_OUTSIDE)

    def _lacks_stop(self, executor: Executor, entry: Order) -> bool:
        if entry.stop is None or not entry.fills or not executor.active:
            return False
        if entry.working and EXCHANGES[executor.exchange].attached_stop == "at the end":
            return False
        found = sum(one.quantity for one in executor.orders if carrier_id(one.id) == entry.id)
        owed = self._last_look[executor.id].get(entry)
        return found < entry.filled and (owed is None or (owed and not executor.held))

    async def _seek_stops(self, executor_id: str, entry: Order) -> None:
        """Puts in the record the stops that the exchange has placed for an entry's fills."""
        assert isinstance(self._venue, AttachesStops)
        executor, asked_at = self._ledger.get(executor_id), steady(self._clock)
        since = min(entry.created_at, entry.fills[0].at) - SOUGHT_FOR
        first = self._stop_sought[executor_id].setdefault(entry, asked_at)
        try:
            stops = await self._venue.attached_stops(ref_of(executor, entry), entry.filled, since)
        except VenueError as error:
            stops = []
            if not (isinstance(error, Rejected) and error.reason == "market_closed"):
                if asked_at < first + SOUGHT_FOR or (isinstance(error, Rejected) and error.passing):
                    raise
                await self._venue.holding(executor.symbol)  # an outage fails here too, and is waited out
                self._alert(
                    executor,
                    "the stop that was attached to its entry cannot be read. If it still stands when the "
                    f"trade has ended, cancel it in the exchange's app. {error}",
                )
                self._last_look[executor_id][entry] = False
                return
        for found in stops:
            if all(one.id != found.client_id for one in self._ledger.get(executor_id).orders):
                name, price = found.client_id, found.price or entry.stop
                terms = (found.quantity, self._clock.now(), price)
                stop = Order(name, "stop", found.side, "stop", *terms, "open", name, found.venue_id)
                self._ledger.add_order(executor_id, stop)
                await self._ask(executor_id, name)
        if asked_at >= first + self._venue.settles_within:
            self._last_look[executor_id][entry] = bool(executor.held)

    async def _settle_by_trades(self, executor_id: str, order_id: str) -> None:
        """For a leg that the venue took and no longer shows, or that fired and names no order."""
        executor, order = self._find(executor_id, order_id)
        # On spot it may stand all the same, and another sale would then take the owner's coins.
        is_gone = executor.market == "futures" or order_id in self._released
        if executor.market == "spot":
            with suppress(Unknown):
                await self.cancel(executor_id, order_id)
            if not self._find(executor_id, order_id)[1].working:
                return
            locked = await self._still_locks(executor, order)
            is_gone = is_gone and not locked
            self._forget(order_id)
            if not locked:
                self._released.add(order_id)  # if it has just fired, its trades get time to show
        since = min((fill.at for fill in executor.entry_fills), default=order.created_at)
        by_order: dict[str, list[VenueFill]] = defaultdict(list)
        for trade in await self.trades(executor, since):
            by_order[trade.order_id].append(trade)
        executor, order = self._find(executor_id, order_id)
        own = by_order.get(order.venue_id or "", [])
        if executor.market == "futures" and not own and not order.fills:
            own = await self._unclaimed(executor, order, by_order.values())
        if await self._add_fills(executor, order, own) >= order.quantity:
            self._end(executor_id, order_id, "filled", TRIGGERED if order.role == "stop" else None)
        elif is_gone:
            self._end(executor_id, order_id, "cancelled", None if order.detail == TRIGGERED else VANISHED)

    async def _unclaimed(
        self, executor: Executor, leg: Order, sales: Iterable[list[VenueFill]]
    ) -> list[VenueFill]:
        """The first order of the leg's side and size that nothing in the record accounts for."""
        others = [order for other in self._sharers(executor) for order in other.orders]
        fired = any(o.working and o.detail == TRIGGERED and o.quantity == leg.quantity for o in others)
        if fired and leg.detail != TRIGGERED:
            return []
        others += executor.orders
        ours = {order.venue_id for order in others}
        for fills in sales:
            first, size = fills[0], sum(fill.quantity for fill in fills)
            if first.order_id in ours or (first.side, size) != (leg.side, leg.quantity):
                continue
            if any(self.unbooked(executor, fill) < fill.quantity for fill in fills):
                continue
            if isinstance(self._venue, OrderHistory):
                name = (await self._venue.order_behind(executor.symbol, first)).client_id
                if name != leg.id and any(order.id == name for order in others):
                    continue
            return fills
        return []

    async def _still_locks(self, executor: Executor, leg: Order) -> bool:
        """Whether the coins that the leg has to sell are locked, beyond what other orders explain."""
        listed = (
            await self._venue.open_orders(executor.symbol) if isinstance(self._venue, OrderHistory) else []
        )
        own = {one.id for one in legs_of(executor, leg)}
        others = (
            one for one in listed if (one.side, one.type) == ("sell", "limit") and one.client_id not in own
        )
        locked = (await self._venue.holding(executor.symbol)).locked
        return locked - sum(one.quantity for one in others) >= leg.quantity - leg.filled

    async def _withdraw_vanished(self, executor_id: str, order_id: str) -> None:
        """Another has taken its place, and it may stand all the same."""
        executor, order = self._find(executor_id, order_id)
        with suppress(Unknown):  # what the venue answers for as long as it does not show it
            seen = await self._venue.cancel(ref_of(executor, order))
            if await self._add_fills(executor, order, await self._venue.fills(seen)) >= seen.filled:
                self._end(executor_id, order_id, "filled" if seen.filled else "cancelled", SURFACED)

    async def _seek(self, executor_id: str, order_id: str) -> None:
        executor, order = self._find(executor_id, order_id)
        is_last_look = self.age(executor_id, order) >= SOUGHT_FOR
        try:
            seen = await self._venue.find(ref_of(executor, order))
        except Rejected as refusal:
            if refusal.reason != "market_closed":
                raise
            self._end(executor_id, order_id, "lost", NEVER_ARRIVED)
            return
        if seen is None and is_last_look:
            seen = await self._find_renamed(executor, order)
        if seen:
            self._ledger.update_order(executor_id, order_id, "open", detail=SURFACED)
            await self._book(executor_id, seen)
        elif is_last_look:
            self._ledger.update_order(executor_id, order_id, "lost", detail=NEVER_ARRIVED)

    async def _find_renamed(self, executor: Executor, order: Order) -> VenueOrder | None:
        """A limit can fill in part and be cancelled by hand before we have learnt its id at the venue."""
        if order.venue_id or order.price is None or order.type == "market" or is_leg(order):
            return None
        sent_at = self._clock.now() - self.age(executor.id, order)
        terms = (order.side, order.quantity, order.price, sent_at)
        alike = await self._venue.find_alike(ref_of(executor, order), *terms)
        # Any agent's trade may have had an order on the same terms, and may have ended since.
        is_known = (
            "SELECT 1 FROM executors JOIN orders ON executors.id = executor_id "
            "WHERE venue_id = ? AND symbol = ? AND mode = ? AND market = ? AND exchange = ?"
        )
        place, db = (executor.symbol, *executor.place), self._ledger.db
        return next((seen for seen in alike if not db.row(is_known, seen.ref.venue_id, *place)), None)

    async def _book(self, executor_id: str, seen: VenueOrder) -> None:
        executor, order = self._find(executor_id, seen.ref.client_id)
        if not order.working:
            return
        self._forget(order.id)
        detail = TRIGGERED if seen.triggered else order.detail
        self._ledger.update_order(executor_id, order.id, "open", venue_id=seen.ref.venue_id, detail=detail)
        if executor.market == "spot" and (seen.filled or seen.triggered or seen.withdrawn):
            self._end_other_leg(executor, order)
        shown = order.filled
        if seen.filled > shown:
            fills = await self._venue.fills(seen)
            if _reduces_futures(executor, order) and seen.filled - shown > executor.held:
                # What it sold may have been bought by an entry that has yet to be read.
                for entry in (one for one in executor.orders if one.role == "entry"):
                    await self._ask(executor_id, entry.id)
            await self._book_earlier(executor, order, fills)
            shown = await self._add_fills(executor, order, fills)
        if seen.status != "open" and shown >= seen.filled:
            unfilled = "The market could not fill it" if order.type == "market" else ENDED_OUTSIDE
            detail = detail or (None if seen.status == "filled" else unfilled)
            with self._ledger.db.transaction():
                self._ledger.update_order(executor_id, order.id, _FINAL[seen.status], detail=detail)
                self._announce_excess(*self._find(executor_id, order.id), shown)

    async def _book_earlier(self, executor: Executor, order: Order, fills: list[VenueFill]) -> None:
        """Where its orders can sell another trade's quantity too, the first sales are its own."""
        if not (fills and _reduces_futures(executor, order) and self._sharers(executor)):
            return
        earlier: list[tuple[Order, VenueFill]] = []
        for other in executor.orders:
            if other.status == "open" and other.id != order.id:
                with suppress(VenueError):  # `refresh` asks about it too, and reports
                    seen = await self._venue.find(ref_of(executor, other))
                    if seen and seen.filled > other.filled:
                        earlier += ((other, fill) for fill in await self._venue.fills(seen))
        for other, fill in sorted(earlier, key=lambda pair: _sequence(pair[1])):
            if _sequence(fill) < _sequence(fills[0]):
                await self._add_fills(executor, other, [fill])

    async def _add_fills(self, executor: Executor, order: Order, fills: list[VenueFill]) -> Decimal:
        """Returns how much of the order has shown by now, booked on this executor or not."""
        for fill in fills:
            executor, order = self._find(executor.id, order.id)
            taken = fill.quantity
            if _reduces_futures(executor, order):
                taken = min(executor.held, self.unbooked(executor, fill))
            if taken > 0 and all(booked.id != fill.trade_id for booked in order.fills):
                valued = await self.valued(executor.symbol, fill.part(taken))
                self._ledger.add_fill(executor.id, order.id, valued)
        return max(self._find(executor.id, order.id)[1].filled, sum((fill.quantity for fill in fills), ZERO))

    def _announce_excess(self, executor: Executor, order: Order, traded: Decimal) -> None:
        if traded > order.filled:
            self._alert(
                executor,
                f"its leftover {order.role} closed {short(traded - order.filled)} more than the trade held. "
                "That came out of another trade in this coin, or out of a position of your own.",
            )

    def _alert(self, executor: Executor, text: str) -> None:
        reason = f"{executor.symbol} ({executor.mode}): {text}"
        trouble = kinds.Trouble("alert", reason, trade_id=executor.id, symbol=executor.symbol)
        self._ledger.db.announce(trouble, executor.agent)

    def _sharers(self, executor: Executor) -> list[Executor]:
        """The other trades in its position."""
        position = (executor.place, executor.side)
        near = self._ledger.active(symbol=executor.symbol)
        return [one for one in near if one.id != executor.id and (one.place, one.side) == position]

    def _end(self, executor_id: str, order_id: str, status: OrderStatus, detail: str | None) -> None:
        self._ledger.update_order(executor_id, order_id, status, detail=detail)
        self._forget(order_id)

    def _end_other_leg(self, executor: Executor, leg: Order) -> None:
        """A spot leg that traded, or was still there to cancel, proves that its partner never traded."""
        for other in legs_of(executor, leg):
            if other.id != leg.id and other.working:
                self._end(executor.id, other.id, "cancelled", "Its other leg ended")

    def _forget(self, order_id: str) -> None:
        self._doubted_at.pop(order_id, None)
        self._missed.discard(order_id)
        self._released.discard(order_id)

    def _find(self, executor_id: str, order_id: str) -> tuple[Executor, Order]:
        executor = self._ledger.get(executor_id)
        return executor, next(order for order in executor.orders if order.id == order_id)


def _reduces_futures(executor: Executor, order: Order) -> bool:
    return executor.market == "futures" and order.side == executor.exit_side


def _sequence(fill: VenueFill) -> tuple[datetime, int, int, str]:
    """Within one millisecond, a venue numbers its trades or their ids count up."""
    return fill.at, fill.sequence, len(fill.trade_id), fill.trade_id
