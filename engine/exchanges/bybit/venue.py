"""Bybit's USDT perpetuals. A conditional order keeps its id when it fires."""

import hashlib
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from engine.clock import from_millis, to_millis
from engine.exchanges.bybit.client import BybitClient
from engine.exchanges.common.client import Listing
from engine.exchanges.common.perpetuals import NewOrder, Perpetuals, Position, acknowledged
from engine.exchanges.common.wire import Channel, number
from engine.exchanges.venue import (
    AccountFacts,
    FoundOrder,
    FundingPayment,
    OrderRef,
    OrderStatus,
    PositionSide,
    Rejected,
    VenueFill,
    VenueOrder,
)
from engine.money import ZERO
from engine.trading.order_ids import attached_id, carrier_id
from engine.trading.orders import OrderType

_STATUSES: dict[str, OrderStatus] = {
    **dict.fromkeys(("Created", "New", "PartiallyFilled", "Untriggered", "Triggered"), "open"),
    **dict.fromkeys(("Cancelled", "PartiallyFilledCanceled", "Deactivated"), "cancelled"),
    "Filled": "filled",
    "Rejected": "rejected",
}
_POSITIONS: dict[int, PositionSide] = {1: "long", 2: "short"}  # one-way mode says 0
_RISES, _FALLS = 1, 2
_LEVERAGE_UNCHANGED = 110043
_CLASSIC_ACCOUNT = 1
_WINDOW = timedelta(days=7)  # the longest span of one query, and what one without times covers
_NOT_ISOLATED = (
    "The Bybit account is not on isolated margin. That setting covers the whole account, so the desk "
    "leaves it to you: in Bybit, set Margin Mode to Isolated Margin, on a subaccount if you prefer."
)
_NOT_UNIFIED = "The Bybit account is a classic one. In Bybit, upgrade it to a Unified Trading Account."
_MAY_NOT_TRADE = (
    "The API key may not trade. In Bybit's API settings, choose Read-Write, Orders and Positions."
)


class BybitVenue(Perpetuals):
    client_type = BybitClient
    client: BybitClient
    most_triggers = 10

    async def free_brackets(self, symbol: str) -> int:
        with self.client.readable():
            listing = await self.client.listing(symbol)
            rows = await self._open_rows(listing)
            # An attached stop gives way to a bracket.
            legs = sum(row["orderStatus"] == "Untriggered" and not carrier_id(_name(row)) for row in rows)
        return listing.rules.max_brackets - (legs + 1) // 2

    async def _compose(self, listing: Listing, order: NewOrder) -> Any:
        hedged = await self._in_hedge_mode(listing)
        body = {
            **_about(listing),
            "orderLinkId": order.ref.client_id,
            "side": order.side.title(),
            "orderType": "Market" if order.price is None else "Limit",
            "qty": order.quantity,
            "price": order.price,
            "timeInForce": "IOC" if order.immediate or order.price is None else "GTC",
            "positionIdx": (1 if order.position == "long" else 2) if hedged else 0,
            "reduceOnly": order.reduce_only,
        }
        if order.stop:  # the default mode would close the whole position, whoever holds it
            body |= {"stopLoss": order.stop, "tpslMode": "Partial"}
            body |= {"slOrderType": "Market", "slTriggerBy": "LastPrice"}
        if order.trigger is None:
            return body
        direction = _FALLS if (order.side == "sell") == (order.ref.role == "stop") else _RISES
        return body | {"triggerPrice": order.trigger, "triggerDirection": direction, "triggerBy": "LastPrice"}

    async def _submit(self, order: NewOrder, body: Any) -> VenueOrder:
        return acknowledged(order.ref, (await self.client.post("v5/order/create", body))["orderId"])

    async def _find(self, listing: Listing, ref: OrderRef) -> VenueOrder | None:
        if (row := await self._row(listing, _key(ref))) is None:
            return None
        filled, state = number(row["cumExecQty"] or 0), row["orderStatus"]
        # One that fired and found no buyer looks like one that was cancelled, and is treated so.
        fired = ref.role != "order" and bool(filled or state in ("Triggered", "New"))
        order_id = row["orderId"] if fired or ref.role == "order" else None
        return VenueOrder(replace(ref, venue_id=row["orderId"]), _STATUSES[state], filled, order_id, fired)

    async def _attached(
        self, listing: Listing, entry: OrderRef, filled: Decimal, since: datetime
    ) -> list[FoundOrder]:
        """They cannot be asked for by their entry, so lists are read until the fill is accounted for."""
        found: dict[str, FoundOrder] = {}

        async def latest_ended() -> Any:  # the history lags
            page = await self.client.get("v5/order/realtime", **_about(listing), limit=50, openOnly=1)
            return page["list"]

        history = partial(self._rows_since, "v5/order/history", listing, since, limit=50)
        for read in (partial(self._open_rows, listing), latest_ended, history):
            rows = (row for row in await read() if carrier_id(_name(row)) == entry.client_id)
            found |= {row["orderId"]: _found(listing, row) for row in rows}
            if sum(one.quantity for one in found.values()) >= filled:
                break
        return list(found.values())

    async def _cancel(self, listing: Listing, ref: OrderRef) -> None:
        await self.client.post("v5/order/cancel", _about(listing) | _key(ref))

    async def _fills(self, listing: Listing, order: VenueOrder) -> list[VenueFill]:
        key = {"orderId": order.order_id}
        fills = await self._as_fills(listing, await self._executions(listing, **key))
        if sum(fill.quantity for fill in fills) < order.filled and (row := await self._row(listing, key)):
            placed_at = from_millis(int(row["createdTime"]))
            if self.now() - placed_at > _WINDOW / 2:
                return await self._as_fills(listing, await self._executions_since(listing, placed_at, **key))
        return fills

    async def _trades(self, listing: Listing, since: datetime) -> list[VenueFill]:
        return await self._as_fills(listing, await self._executions_since(listing, since))

    async def _funding(self, listing: Listing, since: datetime) -> list[FundingPayment]:
        """A payment is a fee, on the side of its position."""
        rows = await self._executions_since(listing, since, execType="Funding")
        hedged = rows and await self._in_hedge_mode(listing)
        return [
            FundingPayment(
                row["execId"],
                -number(row["execFee"]),
                from_millis(int(row["execTime"])),
                ("long" if row["side"] == "Buy" else "short") if hedged else None,
            )
            for row in rows
        ]

    async def _positions(self, listing: Listing | None) -> list[Position]:
        return [
            Position(
                row["symbol"], size if row["side"] == "Buy" else -size, number(row["liqPrice"] or 0) or None
            )
            for row in await self._position_rows(listing)
            if (size := number(row["size"] or 0))
        ]

    async def _read_mode(self, listing: Listing) -> bool:
        await self._position_rows(listing)
        return self._hedged[listing.rules.symbol]

    async def _prepare(self, listing: Listing, leverage: int) -> None:
        if problem := await self._account_problem():
            raise Rejected(problem, "other")
        if any(number(row["leverage"] or 0) != leverage for row in await self._position_rows(listing)):
            both = dict.fromkeys(("buyLeverage", "sellLeverage"), str(leverage))
            try:
                await self.client.post("v5/position/set-leverage", _about(listing) | both)
            except Rejected as refusal:
                if refusal.code != _LEVERAGE_UNCHANGED:
                    raise

    async def _account(self) -> AccountFacts:
        facts = AccountFacts(True, None, None, False, ZERO)
        if not self.client.demo:  # which has no such route
            key = await self.client.get("v5/user/query-api")
            rights = {right for granted in key["permissions"].values() for right in granted or ()}
            can_trade = not int(key["readOnly"]) and (
                {"Order", "Position"} <= rights or "DerivativesTrade" in rights
            )
            facts = AccountFacts(can_trade, "Withdraw" in rights, key["ips"] not in ([], ["*"]), False, ZERO)
        if problem := await self._account_problem() if facts.can_trade else _MAY_NOT_TRADE:
            facts = replace(facts, problem=problem)
        if problem in (_MAY_NOT_TRADE, _NOT_UNIFIED):
            return facts
        # The mode is each symbol's own. Every entry reads its symbol's.
        hedged = await self._read_mode(await self.client.listing(f"BTC{self.client.exchange.quote}"))
        return replace(facts, hedge_mode=hedged, cash=(await self._cash())[1])

    async def _cash(self) -> tuple[Decimal, Decimal]:
        quote = self.client.exchange.quote
        [account] = (await self.client.get("v5/account/wallet-balance", accountType="UNIFIED", coin=quote))[
            "list"
        ]
        row: dict[str, Any] = next((row for row in account["coin"] if row["coin"] == quote), {})
        total = number(row.get("walletBalance") or 0)
        used = sum(
            number(row.get(key) or 0) for key in ("totalPositionIM", "totalOrderIM", "locked", "bonus")
        )
        return total, total - used

    async def _open_orders(self, listing: Listing | None) -> list[FoundOrder]:
        rows = await self._open_rows(listing)
        return [_found(ours, row) for row in rows if (ours := self._listed(row["symbol"], listing))]

    async def _order(self, listing: Listing, fill: VenueFill) -> FoundOrder | None:
        until = min(fill.at + timedelta(hours=1), self.now())
        period = (
            {"startTime": until - _WINDOW, "endTime": until} if self.now() - fill.at > _WINDOW / 2 else {}
        )
        row = await self._row(listing, {"orderId": fill.order_id}, **period)
        return _found(listing, row) if row else None

    async def _open_stream(self) -> Channel:
        def receive(message: dict[str, Any]) -> None:
            if message.get("success") is False:
                self.stream.end("Bybit refused it")
            elif message.get("op") == "auth":
                socket.post({"op": "subscribe", "args": ["order"]})
            elif "topic" in message:
                self._heard(row.get("symbol") for row in message.get("data", ()))

        client = self.client
        await client.may_sign()
        (key, secret), expires = client.keys, to_millis(self.now()) + 10_000
        signature = client.ccxt.hmac(f"GET/realtime{expires}".encode(), secret.encode(), hashlib.sha256)
        socket = client.open_socket(client.ccxt.urls["api"]["ws"]["private"]["contract"], receive)
        socket.post({"op": "auth", "args": [key, expires, signature]})
        return socket

    async def _account_problem(self) -> str | None:
        account = await self.client.get("v5/account/info")
        if int(account["unifiedMarginStatus"]) == _CLASSIC_ACCOUNT:
            return _NOT_UNIFIED
        return None if account["marginMode"] == "ISOLATED_MARGIN" else _NOT_ISOLATED

    async def _row(self, listing: Listing, key: dict[str, Any], **period: datetime) -> Any:
        """The first route forgets closed orders when Bybit restarts, and the second lags."""
        [(field, wanted)] = key.items()
        for path, more in (("v5/order/realtime", {}), ("v5/order/history", period)):
            for row in (await self.client.get(path, **_about(listing), **key, **more))["list"]:
                if row[field] == wanted:
                    return row
        return None

    async def _rows(self, path: str, listing: Listing | None, **params: Any) -> list[Any]:
        scope = {"symbol": listing.name} if listing else {"settleCoin": self.client.exchange.quote}
        return await self.client.pages(self.client.get, path, **scope, **params)

    async def _open_rows(self, listing: Listing | None) -> list[Any]:
        return await self._rows("v5/order/realtime", listing, limit=50)

    async def _position_rows(self, listing: Listing | None) -> list[Any]:
        """Asked by symbol, it has a row for each side of the mode, held or not."""
        rows = await self._rows("v5/position/list", listing, limit=200)
        if listing and rows:
            self._hedged[listing.rules.symbol] = any(int(row["positionIdx"]) for row in rows)
        return rows

    async def _executions(self, listing: Listing, **params: Any) -> list[Any]:
        return await self._rows("v5/execution/list", listing, limit=100, **params)

    async def _executions_since(self, listing: Listing, since: datetime, **params: Any) -> list[Any]:
        return await self._rows_since("v5/execution/list", listing, since, limit=100, **params)

    async def _rows_since(self, path: str, listing: Listing, since: datetime, **params: Any) -> list[Any]:
        rows = []
        while (end := since + _WINDOW) < self.now():
            rows += await self._rows(path, listing, startTime=since, endTime=end, **params)
            since = end
        return rows + await self._rows(path, listing, startTime=since, **params)

    async def _as_fills(self, listing: Listing, rows: list[Any]) -> list[VenueFill]:
        trades = [row for row in rows if row["execType"] != "Funding"]
        hedged = bool(trades) and await self._in_hedge_mode(listing)
        return [_fill(row, listing.rules.quote, hedged=hedged) for row in reversed(trades)]


def _about(listing: Listing) -> dict[str, Any]:
    return {"category": "linear", "symbol": listing.name}


def _key(ref: OrderRef) -> dict[str, Any]:
    return {"orderId": ref.venue_id} if ref.venue_id else {"orderLinkId": ref.client_id}


def _name(row: Any) -> str:
    """An attached stop takes no id of ours, and an entry may get one for each fill."""
    if row.get("stopOrderType") == "PartialStopLoss" and row.get("parentOrderLinkId"):
        return attached_id(row["parentOrderLinkId"], row["orderId"].replace("-", ""))
    return str(row["orderLinkId"])


def _fill(row: Any, quote: str, *, hedged: bool) -> VenueFill:
    bought, closed = row["side"] == "Buy", bool(number(row.get("closedSize") or 0))
    return VenueFill(
        trade_id=row["execId"],
        order_id=row["orderId"],
        side="buy" if bought else "sell",
        price=number(row["execPrice"]),
        quantity=number(row["execQty"]),
        fee=number(row["execFee"]),
        fee_asset=row.get("feeCurrency") or quote,
        at=from_millis(int(row["execTime"])),
        position=("long" if bought != closed else "short") if hedged else None,
        sequence=int(row.get("seq") or 0),
    )


def _found(listing: Listing, row: Any) -> FoundOrder:
    trigger, sells = number(row["triggerPrice"] or 0), row["side"] == "Sell"
    kind: OrderType = "market" if row["orderType"] == "Market" or row["timeInForce"] == "IOC" else "limit"
    if trigger:
        kind = "stop" if sells == (int(row["triggerDirection"]) == _FALLS) else "limit"
    return FoundOrder(
        symbol=listing.rules.symbol,
        client_id=_name(row),
        venue_id=row["orderId"],
        side="sell" if sells else "buy",
        type=kind,
        quantity=number(row["qty"]),
        price=trigger or (number(row["price"]) if row["orderType"] == "Limit" else None),
        position=_POSITIONS.get(int(row["positionIdx"])),
    )
