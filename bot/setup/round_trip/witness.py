"""Asks the exchange itself what a round trip holds there, and ends whatever the broker could not."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from decimal import Decimal

from bot.setup.findings import Status
from engine.errors import UserError
from engine.exchanges.venue import FoundOrder, OrderHistory, OrderRef, Role, Venue, VenueError
from engine.money import ZERO, short
from engine.secrets import describe
from engine.storage import Database
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.order_ids import OrderId, bracket_id

_ASK_EVERY_SECONDS = 2.0  # the broker needs most of the rate limit
_CLAIM = "round_trip"


async def settled(problem: Callable[[], Awaitable[str | None]], seconds: float) -> None:
    """Asks until there is no problem, since an exchange's reads lag. Raises the last one as a UserError."""
    deadline, pause = time.monotonic() + seconds, 0.1
    while True:
        try:
            found = await problem()
        except VenueError as error:
            found = describe(error)
        if found is None:
            return
        if time.monotonic() >= deadline:
            raise UserError(found)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _ASK_EVERY_SECONDS)


class Witness:
    """It has a connection of its own, so that nothing that the broker remembers can pass for an answer."""

    def __init__(self, venue: Venue, db: Database) -> None:
        self.venue, self._db = venue, db
        symbol, before = db.recall(_CLAIM, ("", ZERO))
        self.symbol: str = symbol
        self._before = Decimal(before)  # the owner's own coins, on spot
        self._is_fresh = False

    async def claim(self, symbol: str) -> bool:
        """False if the account has an order or a futures position in it, which a round trip would disturb."""
        holding = await self.venue.holding(symbol)
        has_position = self.venue.market == "futures" and (
            holding.of("long").total or holding.of("short").total
        )
        if has_position or await self._open_orders(symbol):
            return False
        self.symbol, self._before, self._is_fresh = symbol, holding.total, True
        self._db.remember(_CLAIM, (symbol, holding.total))
        return True

    async def held(self) -> Decimal:
        return (await self.venue.holding(self.symbol)).of("long").total - self._before

    async def orders(self, trade: Executor) -> list[FoundOrder]:
        found = await self._open_orders(self.symbol)
        return [one for one in found if (ours := OrderId.parse(one.client_id)) and ours.trade == trade.id]

    async def left_open(self, trade: Executor) -> str | None:
        if quantity := await self._sellable(trade):
            return f"the exchange still shows {short(quantity)} held"
        orders = await self.orders(trade)
        return f"the exchange still shows {len(orders)} of its orders" if orders else None

    async def sweep(self, seconds: float) -> tuple[Status, str]:
        """For when the broker has stopped. Raises a UserError if something may be left."""
        trade = next(iter(Ledger(self._db).everything()), None)
        if trade is None or not trade.orders:
            return "ok", "No order was sent."
        if any(order.status == "pending" for order in trade.orders):
            await asyncio.sleep(min(self.venue.settles_within.total_seconds(), seconds))  # it may yet arrive
        found: list[str] = []

        async def end_it() -> str | None:
            if problem := await self.left_open(trade):
                found.append(problem)
                await self._end(trade)
            return problem

        await settled(end_it, seconds)
        if found:
            return "warn", f"After the broker had stopped, {found[0]}. That was ended directly."
        return "ok", f"The exchange shows no position and no order of it in {self.symbol}."

    async def _end(self, trade: Executor) -> None:
        """A futures stop guards the position until that is gone. On spot it locks the coins."""
        orders, quantity = await self.orders(trade), await self._sellable(trade)
        is_futures = self.venue.market == "futures"
        going = [one for one in orders if not (is_futures and quantity and one.side == trade.exit_side)]
        if going:
            await self.venue.cancel(_ref(going[0]))
        elif quantity:
            ref = OrderRef(self.symbol, str(OrderId(trade.id, "e", 999, f"r{secrets.token_hex(2)}")))
            if not is_futures:  # a second sale would be of the owner's own coins
                if self._db.recall("sold"):
                    return
                self._db.remember("sold", True)
            await self.venue.place(ref, trade.exit_side, quantity, reduce_only=is_futures)

    async def _sellable(self, trade: Executor) -> Decimal:
        """Never more than the trade may hold: the rest is someone else's. Spot leaves dust.

        Its booked sales are believed only in a later run, since by then the owner may have traded.
        """
        unsettled = (
            one for one in trade.orders if one.role == "entry" and (one.working or one.status == "lost")
        )
        most = (trade.quantity if self._is_fresh else trade.held) + sum(
            (one.quantity - one.filled for one in unsettled), ZERO
        )
        rules = await self.venue.rules(self.symbol)
        quantity = rules.round_quantity(max(min(await self.held(), most), ZERO))
        is_dust = self.venue.market == "spot" and not rules.tradable(quantity, trade.orders[0].price or ZERO)
        return ZERO if is_dust else quantity

    async def _open_orders(self, symbol: str) -> list[FoundOrder]:
        if not isinstance(self.venue, OrderHistory):
            raise UserError("This exchange does not list its open orders, so no step could be checked")
        return await self.venue.open_orders(symbol)


def _ref(order: FoundOrder) -> OrderRef:
    ours = OrderId.parse(order.client_id)
    assert ours is not None
    roles: dict[str, Role] = {"s": "stop", "t": "target"}
    if ours.letter not in roles:
        return OrderRef(order.symbol, order.client_id, venue_id=order.venue_id)
    stop = OrderId(ours.trade, "s", ours.number - (ours.letter == "t"), ours.run)
    return OrderRef(order.symbol, order.client_id, roles[ours.letter], bracket_id(str(stop)), order.venue_id)
