"""What Binance's spot and futures venues have in common."""

from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar

import aiohttp

from engine.clock import Clock, from_millis, steady, to_millis
from engine.exchanges.binance.client import RECV_WINDOW, BinanceClient, number, readable, rows
from engine.exchanges.binance.failures import NoSuchRoute, RateGate
from engine.exchanges.binance.listings import load_rules
from engine.exchanges.binance.user_stream import UserStream
from engine.exchanges.venue import (
    FoundOrder,
    OrderRef,
    OrderStatus,
    PositionSide,
    Rejected,
    SymbolRules,
    Ticker,
    Unknown,
    VenueError,
    VenueFill,
    VenueOrder,
)
from engine.prices import Market
from engine.trading.orders import OrderSide, OrderType

PAGE = 1000
STATUSES: dict[str, OrderStatus] = {
    "NEW": "open",
    "PENDING_NEW": "open",
    "PENDING_CANCEL": "open",
    "PARTIALLY_FILLED": "open",
    "FILLED": "filled",
    "CANCELED": "cancelled",
    "EXPIRED": "expired",
    "EXPIRED_IN_MATCH": "expired",
    "REJECTED": "rejected",
}
POSITIONS: dict[str | None, PositionSide] = {"LONG": "long", "SHORT": "short"}  # one-way mode says BOTH
_RULES_LAST = timedelta(minutes=5)
_READS_CATCH_UP = timedelta(seconds=10)


class BinanceVenue(ABC):
    market: Market
    settles_within = RECV_WINDOW + _READS_CATCH_UP
    _trades_path: ClassVar[str]
    _trades_window: ClassVar[timedelta]  # the longest span that one query may cover

    def __init__(
        self,
        key: str,
        secret: str,
        clock: Clock,
        *,
        exchange_url: str | None = None,
        demo: bool = False,
        gate: RateGate | None = None,
        session: aiohttp.ClientSession | None = None,
    ) -> None:
        self._clock = clock
        self._demo = demo
        self._client = BinanceClient(
            self.market,
            clock,
            key=key,
            secret=secret,
            exchange_url=exchange_url,
            demo=demo,
            gate=gate,
            session=session,
        )
        self.stream = UserStream(self._client, self.market)
        self._rules: dict[str, tuple[datetime, SymbolRules]] = {}

    async def rules(self, symbol: str, *, fresh: bool = False) -> SymbolRules:
        now = steady(self._clock)
        if fresh or symbol not in self._rules or now - self._rules[symbol][0] > _RULES_LAST:
            loaded = await load_rules(self._client, self.market, symbol)
            if symbol not in loaded:
                self._rules.pop(symbol, None)
                raise Rejected(f"Binance {self.market} does not list {symbol}", "market_closed")
            self._rules |= {name: (now, rules) for name, rules in loaded.items()}
        return self._rules[symbol][1]

    async def ticker(self, symbol: str) -> Ticker:
        with readable():
            reference = await self._reference_price(symbol)
            last = (await self._client.last_prices(symbol=symbol))[symbol]
            best = rows(await self._client.public("ticker/bookTicker", symbol=symbol))[0]
            # An empty side of the book is quoted as zero.
            return Ticker(number(best["bidPrice"]) or last, number(best["askPrice"]) or last, last, reference)

    async def place(
        self,
        ref: OrderRef,
        side: OrderSide,
        quantity: Decimal,
        price: Decimal | None = None,
        *,
        reduce_only: bool = False,
        immediate: bool = False,
    ) -> VenueOrder:
        limit = {"type": "LIMIT", "price": price, "timeInForce": "IOC" if immediate else "GTC"}
        reply = await self._submit(
            "order",
            ref.symbol,
            side,
            quantity,
            reduce_only=reduce_only,
            newClientOrderId=ref.client_id,
            newOrderRespType="RESULT",
            **({"type": "MARKET"} if price is None else limit),
        )
        return parse_order(ref, reply)

    async def cancel(self, ref: OrderRef) -> VenueOrder:
        try:
            return replace(await self._cancel(ref), withdrawn=True)
        except Rejected as refusal:
            if refusal.reason != "not_found":
                raise
        # The refusal says only "not open": the order filled, ended earlier, or has yet to arrive.
        try:
            order = await self.find(ref)
        except VenueError as error:
            raise Unknown(
                f"The order is not open, and could not be read. {error}", retry_at=error.retry_at
            ) from error
        if order is None or order.status == "open":
            raise Unknown("The order is not open, and Binance does not show how it ended yet")
        return order

    async def fills(self, order: VenueOrder) -> list[VenueFill]:
        if not order.filled:
            return []
        fills = await self._trade_page(order.ref.symbol, orderId=order.order_id)
        if len(fills) == PAGE:
            # With no starting id, a full page is the newest trades and not the first.
            fills = await self._trades_from(order.ref.symbol, 0, orderId=order.order_id)
        return [fill for fill in fills if fill.order_id == order.order_id]

    async def trades(self, symbol: str, since: datetime) -> list[VenueFill]:
        while True:
            start, since = since, since + self._trades_window
            page = await self._trade_page(symbol, startTime=to_millis(start), endTime=to_millis(since) - 1)
            is_last = since > self._client.now()
            if is_last and len(page) < PAGE:
                return page
            if page:
                return page + await self._trades_from(symbol, int(page[-1].trade_id) + 1)

    def now(self) -> datetime:
        return self._client.now()

    async def open_orders(self, symbol: str | None = None) -> list[FoundOrder]:
        reply = await self._client.signed("GET", "openOrders", symbol=symbol)
        return [await self._found(row) for row in rows(reply)]

    async def order_behind(self, symbol: str, fill: VenueFill) -> FoundOrder:
        row = await self._lookup("order", symbol=symbol, orderId=fill.order_id)
        if row is None:
            raise Unknown("Binance shows a trade, but not yet its order")
        return await self._found(row)

    async def wait(self, seconds: float) -> set[str]:
        return await self.stream.wait(seconds)

    async def close(self) -> None:
        await self.stream.close()
        await self._client.close()

    @abstractmethod
    async def find(self, ref: OrderRef) -> VenueOrder | None: ...

    @abstractmethod
    async def _cancel(self, ref: OrderRef) -> VenueOrder: ...

    @abstractmethod
    async def _reference_price(self, symbol: str) -> Decimal: ...

    async def _placed_as(self, row: Any) -> str:
        return str(row["clientOrderId"])

    async def _found(self, row: Any) -> FoundOrder:
        with readable():
            kind: OrderType = "limit"
            if row["type"].startswith("STOP"):
                kind = "stop"
            elif row["type"] == "MARKET" or row.get("timeInForce") == "IOC":
                kind = "market"
            return FoundOrder(
                symbol=row["symbol"],
                client_id=await self._placed_as(row),
                venue_id=str(row["orderId"]),
                side="buy" if row["side"] == "BUY" else "sell",
                type=kind,
                quantity=number(row["origQty"]),
                price=number(row["stopPrice" if kind == "stop" else "price"]) or None,
                position=POSITIONS.get(row.get("positionSide")),
            )

    async def _submit(
        self,
        path: str,
        symbol: str,
        side: OrderSide,
        quantity: Decimal,
        *,
        reduce_only: bool = False,
        **params: Any,
    ) -> Any:
        """Only futures has a use for `reduce_only`."""
        heard = self.stream.heard
        try:
            reply = await self._client.signed(
                "POST", path, symbol=symbol, side=side.upper(), quantity=quantity, **params
            )
        except Rejected as refusal:
            if refusal.reason in ("filter", "market_closed"):
                self._rules.pop(symbol, None)
            raise
        self.stream.expect_echo(symbol, heard)
        return reply

    async def _offered(self, path: str, **params: Any) -> list[Any]:
        """The rows of a route that only adds to what we know. Empty where a proxy does not forward it."""
        try:
            return rows(await self._client.signed("GET", path, **params))
        except NoSuchRoute:
            return []

    async def _lookup(self, path: str, **params: Any) -> Any:
        """None if Binance knows no such order."""
        try:
            return await self._client.signed("GET", path, **params)
        except Rejected as refusal:
            if refusal.reason == "not_found":
                return None
            if refusal.reason == "market_closed":
                self._rules.pop(params.get("symbol", ""), None)
            raise

    async def _key_rights(self) -> dict[str, bool]:
        """Empty where the route is missing, as on a demo account."""
        if self._demo:
            return {}
        try:
            reply = await self._client.signed("GET", "account/apiRestrictions", api="sapi")
        except NoSuchRoute:
            return {}
        with readable():
            return {name: right for name, right in reply.items() if isinstance(right, bool)}

    async def _trades_from(self, symbol: str, first_id: int, **params: Any) -> list[VenueFill]:
        found: list[VenueFill] = []
        while True:
            found += (page := await self._trade_page(symbol, fromId=first_id, **params))
            if len(page) < PAGE:
                return found
            first_id = int(page[-1].trade_id) + 1

    async def _trade_page(self, symbol: str, **params: Any) -> list[VenueFill]:
        reply = await self._client.signed("GET", self._trades_path, symbol=symbol, limit=PAGE, **params)
        with readable():
            return sorted(map(_parse_fill, rows(reply)), key=lambda fill: int(fill.trade_id))


def order_key(ref: OrderRef) -> dict[str, Any]:
    return {"orderId": ref.venue_id} if ref.venue_id else {"origClientOrderId": ref.client_id}


def parse_order(ref: OrderRef, row: Any) -> VenueOrder:
    with readable():
        order_id, filled = str(int(row["orderId"])), number(row["executedQty"])
        status = STATUSES[row["status"]]
        # A stop that ended unfilled may show `isWorking` without ever having fired.
        triggered = ref.role == "stop" and bool(filled or (status == "open" and row.get("isWorking")))
        return VenueOrder(replace(ref, venue_id=order_id), status, filled, order_id, triggered)


def _parse_fill(row: dict[str, Any]) -> VenueFill:
    bought = row["side"] == "BUY" if "side" in row else row["isBuyer"]
    return VenueFill(
        trade_id=str(row["id"]),
        order_id=str(row["orderId"]),
        side="buy" if bought else "sell",
        price=number(row["price"]),
        quantity=number(row["qty"]),
        fee=number(row["commission"]),
        fee_asset=row["commissionAsset"],
        at=from_millis(int(row["time"])),
        position=POSITIONS.get(row.get("positionSide")),
    )
