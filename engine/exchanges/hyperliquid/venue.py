"""Hyperliquid's USDC perpetuals. An API wallet signs, and the account is read by its address."""

import re
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.clock import from_millis, to_millis
from engine.exchanges.common.client import Listing
from engine.exchanges.common.perpetuals import NewOrder, Perpetuals, Position, acknowledged
from engine.exchanges.common.wire import Channel, number
from engine.exchanges.hyperliquid.client import HyperliquidClient
from engine.exchanges.hyperliquid.ids import from_cloid, to_cloid
from engine.exchanges.venue import (
    AccountFacts,
    FoundOrder,
    FundingPayment,
    OrderRef,
    OrderStatus,
    Rejected,
    VenueFill,
    VenueOrder,
)
from engine.money import ZERO, exact
from engine.trading.order_ids import attached_id
from engine.trading.orders import OrderSide, OrderType

# A market order is a limit this far through the price, as in Hyperliquid's own app.
_MARKET_REACH, _TRIGGER_REACH = Decimal("0.05"), Decimal("0.1")
_EXPIRES_AFTER_MILLIS = 8000
_FILLS_SHOW_WITHIN = timedelta(seconds=10)
_PAGES = {"userFillsByTime": 2000, "userFunding": 500}
_ONE_BALANCE = ("unifiedAccount", "portfolioMargin")  # there, the perpetuals draw on the spot balance
_API_WALLET = "On Hyperliquid's API page, make an API wallet, and put its private key in {1}."
_OWN_KEY = f"{{1}} is an account's own key, which can withdraw. The desk does not use it. {_API_WALLET}"
_NOT_ITS_WALLET = f"{{1}} is not an API wallet of the account in {{0}}, or it has expired. {_API_WALLET}"


class HyperliquidVenue(Perpetuals):
    client_type = HyperliquidClient
    client: HyperliquidClient
    _nonce = 0
    _signer: str | None = None  # the API wallet's address
    _signer_checked = False
    _cancelled: tuple[str, ...] = ()  # the latest, since a new stop can wait for their end to show

    async def _compose(self, listing: Listing, order: NewOrder) -> Any:
        self._check_key()
        buys, price = order.side == "buy", order.price
        kind: dict[str, Any] = {"limit": {"tif": "Ioc" if order.immediate or price is None else "Gtc"}}
        if order.trigger is not None:
            leg = "sl" if order.ref.role == "stop" else "tp"
            kind = {"trigger": {"isMarket": True, "triggerPx": exact(order.trigger), "tpsl": leg}}
        if price is None:
            start = order.trigger or (await self.client.ticker(listing)).last
            reach = _TRIGGER_REACH if order.trigger else _MARKET_REACH
            price = listing.rules.round_price(start * (1 + reach if buys else 1 - reach), up=not buys)
        # The signature covers the order of these fields.
        terms = {"a": listing.index, "b": buys, "p": exact(price), "s": exact(order.quantity)}
        orders = [terms | {"r": order.reduce_only, "t": kind, "c": to_cloid(order.ref.client_id)}]
        if order.stop:
            ref = OrderRef(order.ref.symbol, attached_id(order.ref.client_id), "stop")
            side: OrderSide = "sell" if buys else "buy"
            orders += await self._compose(listing, NewOrder(ref, side, order.quantity, trigger=order.stop))
        return orders

    async def _submit(self, order: NewOrder, body: Any) -> VenueOrder:
        grouping = "normalTpsl" if order.stop else "na"
        status, *attached = await self._act({"type": "order", "orders": body, "grouping": grouping})
        if "resting" in status:
            refused = any("error" in one for one in attached)
            return replace(acknowledged(order.ref, int(status["resting"]["oid"])), stop_refused=refused)
        # A trigger order may be answered with a bare word. That fails here, and it is then found by its id.
        order_id, filled = str(int(status["filled"]["oid"])), number(status["filled"]["totalSz"])
        rests = body[0]["t"] == {"limit": {"tif": "Gtc"}}
        state: OrderStatus = "filled" if filled == order.quantity else "open" if rests else "expired"
        return VenueOrder(
            replace(order.ref, venue_id=order_id), state, filled, order_id, order.trigger is not None
        )

    async def _find(self, listing: Listing, ref: OrderRef) -> VenueOrder | None:
        # A leg that the exchange has taken works whether or not it is read.
        routine = ref.role != "order" and bool(ref.venue_id) and ref.client_id not in self._cancelled
        name = int(ref.venue_id or 0) or to_cloid(ref.client_id)
        if (seen := await self._status(name, routine=routine)) is None:
            return None
        row, word = seen["order"], seen["status"]
        order_id, filled, status = str(row["oid"]), number(row["origSz"]) - number(row["sz"]), _status(word)
        fired = ref.role != "order" and (word in ("triggered", "filled") or not row["isTrigger"])
        if ref.role != "order" and not fired:
            return VenueOrder(replace(ref, venue_id=order_id), status, ZERO, None)
        is_settled = self.now() - from_millis(int(seen["statusTimestamp"])) > _FILLS_SHOW_WITHIN
        if (
            word == "triggered"
            or (word == "filled" and not filled)
            or (filled and status != "open" and is_settled)
        ):
            # The sizes do not tell a fill from a cut, as when a reduce-only order outgrows its position.
            traded = sum(
                one.quantity for one in await self._fills_of(listing, row) if one.order_id == order_id
            )
            if not traded and word in ("triggered", "filled"):
                return VenueOrder(
                    replace(ref, venue_id=order_id), "open", ZERO, None if fired else order_id, fired
                )
            filled = traded or filled
            status = (
                "filled"
                if word == "triggered" and (is_settled or filled >= number(row["origSz"]))
                else status
            )
        return VenueOrder(replace(ref, venue_id=order_id), status, filled, order_id, fired)

    async def _attached(
        self, listing: Listing, entry: OrderRef, filled: Decimal, since: datetime
    ) -> list[FoundOrder]:
        name = attached_id(entry.client_id)
        seen = await self._status(to_cloid(name))
        return [replace(_found(listing, seen["order"]), client_id=name)] if seen else []

    async def _cancel(self, listing: Listing, ref: OrderRef) -> None:
        self._cancelled = (*self._cancelled[-20:], ref.client_id)
        if ref.venue_id:
            await self._act({"type": "cancel", "cancels": [{"a": listing.index, "o": int(ref.venue_id)}]})
        else:
            cancels = [{"asset": listing.index, "cloid": to_cloid(ref.client_id)}]
            await self._act({"type": "cancelByCloid", "cancels": cancels})

    async def _fills(self, listing: Listing, order: VenueOrder) -> list[VenueFill]:
        seen = await self._status(int(order.order_id or 0))
        return await self._fills_of(listing, seen["order"] if seen else {"timestamp": to_millis(self.now())})

    async def _trades(self, listing: Listing, since: datetime) -> list[VenueFill]:
        rows = {row["tid"] or row["oid"]: row for row in await self._history("userFillsByTime", since)}
        fills, in_its_millisecond = [], Counter[int]()
        for trade_id, row in rows.items():
            in_its_millisecond[row["time"]] += 1
            if row["coin"] == listing.name:
                side, at = "buy" if row["side"] == "B" else "sell", from_millis(int(row["time"]))
                amounts = (number(row["px"]), number(row["sz"]), number(row["fee"]))
                fill = VenueFill(str(trade_id), str(row["oid"]), side, *amounts, row["feeToken"], at)  # type: ignore[arg-type]
                fills.append(replace(fill, sequence=in_its_millisecond[row["time"]]))
        return fills

    async def _funding(self, listing: Listing, since: datetime) -> list[FundingPayment]:
        """After some days, a day's payments come back as one sum, which must not be booked a second time."""
        return [
            FundingPayment(
                f"{listing.name}{row['time']}", number(paid["usdc"]), from_millis(int(row["time"]))
            )
            for row in await self._history("userFunding", since)
            if (paid := row["delta"])["coin"] == listing.name and not paid.get("nSamples")
        ]

    async def _positions(self, listing: Listing | None) -> list[Position]:
        rows = (one["position"] for one in (await self._mine("clearinghouseState"))["assetPositions"])
        return [
            Position(row["coin"], number(row["szi"]), number(row["liquidationPx"] or 0) or None)
            for row in rows
            if number(row["szi"])
        ]

    async def _prepare(self, listing: Listing, leverage: int) -> None:
        # Another account's API wallet would trade there, where the desk does not look.
        if not self._signer_checked and (problem := await self._signer_problem()):
            raise Rejected(problem, "key")
        now = (await self._mine("activeAssetData", coin=listing.name))["leverage"]
        if (now["type"], int(now["value"])) != ("isolated", leverage):
            await self._act(
                {"type": "updateLeverage", "asset": listing.index, "isCross": False, "leverage": leverage}
            )

    async def _account(self) -> AccountFacts:
        if problem := await self._signer_problem():
            raise Rejected(problem.rstrip("."), "key")
        return AccountFacts(True, False, None, False, (await self._cash())[1])

    async def _cash(self) -> tuple[Decimal, Decimal]:
        state = await self._mine("clearinghouseState")
        open_result = sum(number(one["position"]["unrealizedPnl"]) for one in state["assetPositions"])
        if await self._mine("userAbstraction") not in _ONE_BALANCE:
            return number(state["marginSummary"]["accountValue"]) - open_result, number(state["withdrawable"])
        for row in (await self._mine("spotClearinghouseState"))["balances"]:
            if row["coin"] == self.client.exchange.quote:
                return number(row["total"]) - open_result, number(row["total"]) - number(row["hold"])
        return ZERO, ZERO

    async def _open_orders(self, listing: Listing | None) -> list[FoundOrder]:
        rows = await self._mine("frontendOpenOrders")
        return [_found(ours, row) for row in rows if (ours := self._listed(row["coin"], listing))]

    async def _order(self, listing: Listing, fill: VenueFill) -> FoundOrder | None:
        seen = await self._status(int(fill.order_id))
        return _found(listing, seen["order"]) if seen else None

    async def _open_stream(self) -> Channel:
        def receive(message: dict[str, Any]) -> None:
            if message.get("channel") == "error":
                self.stream.end("Hyperliquid refused it")
            elif message.get("channel") == "orderUpdates":
                self._heard(row.get("order", {}).get("coin") for row in message.get("data", ()))
            elif message.get("channel") == "userFills":  # a partial fill changes no order's status
                self._heard(row.get("coin") for row in message.get("data", {}).get("fills", ()))

        user, socket = self._address(), self.client.price_socket(receive)
        for kind in ("orderUpdates", "userFills"):
            socket.post({"method": "subscribe", "subscription": {"type": kind, "user": user}})
        return socket

    def _address(self) -> str:
        self.client.check_keys()
        if not re.fullmatch(r"0x[0-9a-f]{40}", address := self.client.keys[0].lower()):
            raise Rejected(self._about_keys("{0} is not an address: 0x and 40 hex digits"), "key")
        return address

    def _check_key(self) -> None:
        address, key = self._address(), self.client.keys[1]
        if not re.fullmatch(r"(0x)?(?!0{64}|[fF]{31})[0-9a-fA-F]{64}", key):
            raise Rejected(self._about_keys(f"{{1}} is not a private key. {_API_WALLET}"), "key")
        self._signer = self._signer or self.client.ccxt.eth_get_address_from_private_key(key)
        if self._signer == address:
            raise Rejected(self._about_keys(_OWN_KEY), "key")

    async def _signer_problem(self) -> str | None:
        self._check_key()
        role = await self.client.info("userRole", user=self._signer)
        self._signer_checked = role["role"] == "agent" and role["data"]["user"].lower() == self._address()
        if self._signer_checked:
            return None
        return self._about_keys(_OWN_KEY if role["role"] == "user" else _NOT_ITS_WALLET)

    def _about_keys(self, text: str) -> str:
        return text.format(*self.client.exchange.key_names(demo=self.client.demo))

    async def _act(self, action: dict[str, Any]) -> Any:
        self._check_key()
        await self.client.may_sign()
        now = to_millis(self.now())
        nonce = self._nonce = max(now, self._nonce + 1)
        expires = now + _EXPIRES_AFTER_MILLIS  # or else it would stay valid for two days
        signature = self.client.ccxt.sign_l1_action(action, nonce, None, expires)
        body = {"action": action, "nonce": nonce, "signature": signature, "expiresAfter": expires}
        return await self.client.post("exchange", body)

    async def _mine(self, kind: str, **params: Any) -> Any:
        user = self._address()
        await self.client.may_sign()  # its answers are judged by its clock
        return await self.client.info(kind, user=user, **params)

    async def _status(self, order: int | str, *, routine: bool = False) -> Any:
        reply = await self._mine("orderStatus", routine=routine, oid=order)
        return None if reply["status"] == "unknownOid" else reply["order"]

    async def _fills_of(self, listing: Listing, row: Any) -> list[VenueFill]:
        return await self._trades(listing, from_millis(int(row["timestamp"])) - timedelta(minutes=1))

    async def _history(self, kind: str, since: datetime) -> list[Any]:
        """Of every coin. A page can end within a millisecond, so the next one repeats it."""
        rows, start = [], to_millis(since)
        while True:
            rows += (page := await self._mine(kind, startTime=start))
            if len(page) < _PAGES[kind]:
                return rows
            start = max(start + 1, *(int(row["time"]) for row in page))


def _status(word: str) -> OrderStatus:
    """There are some thirty words, named for their causes."""
    if word in ("open", "triggered"):
        return "open"
    endings: dict[str, OrderStatus] = {"filled": "filled", "jected": "rejected", "nceled": "cancelled"}
    return "cancelled" if word == "scheduledCancel" else endings[word[-6:]]


def _found(listing: Listing, row: Any) -> FoundOrder:
    name = row["orderType"]
    kind: OrderType = "market" if name == "Market" or row.get("tif") in ("Ioc", "FrontendMarket") else "limit"
    price = number(row["limitPx"])
    if name.startswith(("Stop", "Take")):
        kind = "stop" if name.startswith("Stop") else "limit"
        price = number(row["triggerPx"])  # it is wiped when the order fires
    return FoundOrder(
        symbol=listing.rules.symbol,
        client_id=from_cloid(row.get("cloid") or ""),
        venue_id=str(row["oid"]),
        side="buy" if row["side"] == "B" else "sell",
        type=kind,
        quantity=number(row["origSz"]),
        price=price or None,
    )
