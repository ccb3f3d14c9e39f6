"""OKX's USDT swaps. Sizes are contracts, and an algo order that fires becomes a new order."""

import hashlib
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.clock import from_millis, to_millis
from engine.exchanges.common.client import Listing
from engine.exchanges.common.perpetuals import NewOrder, Perpetuals, Position, acknowledged
from engine.exchanges.common.wire import Channel, number
from engine.exchanges.okx.client import PAGE, OkxClient
from engine.exchanges.venue import (
    AccountFacts,
    FoundOrder,
    FundingPayment,
    OrderRef,
    OrderStatus,
    PositionSide,
    Rejected,
    Unknown,
    VenueFill,
    VenueOrder,
)
from engine.money import ZERO, exact
from engine.trading.order_ids import attached_id
from engine.trading.orders import OrderType

_STATUSES: dict[str, OrderStatus] = {
    **dict.fromkeys(("live", "pause", "partially_filled", "effective", "partially_effective"), "open"),
    **dict.fromkeys(("canceled", "mmp_canceled"), "cancelled"),
    **dict.fromkeys(("order_failed", "partially_failed"), "rejected"),
    "filled": "filled",
}
_POSITIONS: dict[str, PositionSide] = {"long": "long", "short": "short"}  # one-way mode says net
_FUNDING_BILL = 8
_RECENT = timedelta(days=2)  # the faster routes hold three days of fills, and seven of bills
_PAID_WITHIN = timedelta(minutes=30)  # of its funding time; those are an hour apart or more
_WRONG_MODE = "The OKX account is in {} mode. In OKX's trading settings, set Account mode to Futures."
_MODES = {"1": "Spot", "4": "Portfolio margin"}
_MANUAL_MARGIN = (
    "The OKX account moves isolated margin by hand. In OKX's trading settings, choose Auto transfers."
)
_MAY_NOT_TRADE = "The API key may not trade. In OKX's API settings, give it the Trade permission."


class OkxVenue(Perpetuals):
    client_type = OkxClient
    forgets_after = timedelta(hours=2)

    async def _compose(self, listing: Listing, order: NewOrder) -> Any:
        hedged = await self._in_hedge_mode(listing)
        body = {
            "instId": listing.name,
            "tdMode": "isolated",
            "clOrdId": order.ref.client_id,  # without one, ccxt adds its own and its broker's tag
            "side": order.side,
            "posSide": order.position if hedged else "net",
            "sz": order.quantity / listing.coins,
        }
        if order.stop:
            stop = {"slTriggerPx": exact(order.stop), "slTriggerPxType": "last", "slOrdPx": "-1"}
            body["attachAlgoOrds"] = [{"attachAlgoClOrdId": attached_id(order.ref.client_id), **stop}]
        if order.trigger is None:
            kind = "market" if order.price is None else "ioc" if order.immediate else "limit"
            return body | {
                "ordType": kind,
                "px": order.price,
                "reduceOnly": None if hedged else order.reduce_only,
            }
        leg = "sl" if order.ref.role == "stop" else "tp"
        return body | {
            "ordType": "conditional",
            "algoClOrdId": order.ref.client_id,
            f"{leg}TriggerPx": order.trigger,
            f"{leg}TriggerPxType": "last",
            f"{leg}OrdPx": "-1",  # at market
            "reduceOnly": True,
            "cxlOnClosePos": True,
        }

    async def _submit(self, order: NewOrder, body: Any) -> VenueOrder:
        path, field = ("trade/order", "ordId") if order.trigger is None else ("trade/order-algo", "algoId")
        return acknowledged(order.ref, (await self.client.post(path, body))[0][field])

    async def _find(self, listing: Listing, ref: OrderRef) -> VenueOrder | None:
        if ref.role == "order":
            row = await self._row("trade/order", instId=listing.name, **_key(ref))
            return _order(listing, replace(ref, venue_id=row["ordId"]), row) if row else None
        if (algo := await self._row("trade/order-algo", **_key(ref))) is None:
            return None
        ref, status = replace(ref, venue_id=algo["algoId"]), _STATUSES[algo["state"]]
        order_id = next(
            (one for one in (*(algo.get("ordIdList") or ()), algo.get("ordId")) if int(one or 0)), None
        )
        # Only the real order says what a fired leg traded. Until it shows, the leg counts as open.
        if order_id and (row := await self._row("trade/order", instId=listing.name, ordId=order_id)):
            return replace(_order(listing, ref, row), triggered=True)
        fired = bool(order_id) or "effective" in algo["state"]
        return VenueOrder(ref, "open" if fired else status, ZERO, order_id, fired)

    async def _attached(
        self, listing: Listing, entry: OrderRef, filled: Decimal, since: datetime
    ) -> list[FoundOrder]:
        row = await self._row("trade/order-algo", algoClOrdId=attached_id(entry.client_id))
        return [_found(listing, row)] if row else []

    async def _cancel(self, listing: Listing, ref: OrderRef) -> VenueOrder | None:
        if ref.role == "order":
            await self.client.post("trade/cancel-order", {"instId": listing.name, **_key(ref)})
        else:
            await self.client.post("trade/cancel-algos", [{"instId": listing.name, **_key(ref)}])
        return None

    async def _fills(self, listing: Listing, order: VenueOrder) -> list[VenueFill]:
        for path in ("trade/fills", "trade/fills-history"):
            fills = [
                _fill(listing, row) for row in await self._rows(path, "billId", listing, ordId=order.order_id)
            ]
            if sum(fill.quantity for fill in fills) >= order.filled:
                break
        return fills

    async def _trades(self, listing: Listing, since: datetime) -> list[VenueFill]:
        paths = ("trade/fills", "trade/fills-history")
        return [_fill(listing, row) for row in await self._since(paths, listing, since)]

    async def _funding(self, listing: Listing, since: datetime) -> list[FundingPayment]:
        paths = ("account/bills", "account/bills-archive")
        payments = [
            FundingPayment(row["billId"], number(row["pnl"]), from_millis(int(row["ts"])))
            for row in await self._since(paths, listing, since, type=_FUNDING_BILL, mgnMode="isolated")
        ]
        if not (payments and await self._in_hedge_mode(listing)):
            return payments
        times = [one.at for one in payments]
        rates = await self.client.funding_rates(listing, min(times) - _PAID_WITHIN, max(times) + _PAID_WITHIN)
        return [self._sided(payment, rates) for payment in payments]

    async def _positions(self, listing: Listing | None) -> list[Position]:
        """A position on cross margin is a separate one, which no order of ours can touch."""
        rows = await self.client.get("account/positions", instType="SWAP", instId=listing and listing.name)
        held = [row for row in rows if row["mgnMode"] == "isolated" and number(row["pos"] or 0)]
        if listing and held:
            self._hedged[listing.rules.symbol] = held[0]["posSide"] != "net"
        return [
            Position(
                row["instId"],
                -abs(number(row["pos"])) if row["posSide"] == "short" else number(row["pos"]),
                number(row["liqPx"] or 0) or None,
            )
            for row in held
        ]

    async def _read_mode(self, listing: Listing) -> bool:
        return _is_hedged((await self.client.get("account/config"))[0])

    async def _prepare(self, listing: Listing, leverage: int) -> None:
        [config] = await self.client.get("account/config")
        if problem := _problem(config):
            raise Rejected(problem, "other")
        hedged = self._hedged[listing.rules.symbol] = _is_hedged(config)
        about = {"instId": listing.name, "mgnMode": "isolated"}
        now = {
            row["posSide"]: number(row["lever"])
            for row in await self.client.get("account/leverage-info", **about)
        }
        for side in ("long", "short") if hedged else ("net",):
            if now.get(side) != leverage:
                wanted = {"lever": str(leverage), "posSide": side if hedged else None}
                [row] = await self.client.post("account/set-leverage", about | wanted)
                if number(row["lever"]) != leverage:
                    left = f"OKX left {listing.rules.symbol} at {row['lever']}x, not {leverage}x"
                    raise Rejected(f"{left}. Change `leverage` in agent.md.", "other")

    async def _account(self) -> AccountFacts:
        [config] = await self.client.get("account/config")
        rights, cash = config["perm"].split(","), (await self._cash())[1]
        facts = ("trade" in rights, "withdraw" in rights, bool(config["ip"]), _is_hedged(config))
        return AccountFacts(*facts, cash, _problem(config))

    async def _cash(self) -> tuple[Decimal, Decimal]:
        quote = self.client.exchange.quote
        [account] = await self.client.get("account/balance", ccy=quote)
        row: dict[str, Any] = next((row for row in account["details"] if row["ccy"] == quote), {})
        equity, open_result, free = (number(row.get(key) or 0) for key in ("eq", "upl", "availBal"))
        return equity - open_result, free

    async def _open_orders(self, listing: Listing | None) -> list[FoundOrder]:
        rows = await self._rows("trade/orders-algo-pending", "algoId", listing, ordType="conditional,oco")
        rows += await self._rows("trade/orders-pending", "ordId", listing)
        return [_found(ours, row) for row in rows if (ours := self._listed(row["instId"], listing))]

    async def _order(self, listing: Listing, fill: VenueFill) -> FoundOrder | None:
        row = await self._row("trade/order", instId=listing.name, ordId=fill.order_id)
        if row and row.get("algoId"):
            row = await self._row("trade/order-algo", algoId=row["algoId"]) or row
        return _found(listing, row) if row else None

    async def _open_stream(self) -> Channel:
        def receive(message: dict[str, Any]) -> None:
            if message.get("event") == "error":
                self.stream.end("OKX refused it")
            elif message.get("event") == "login":
                socket.post({"op": "subscribe", "args": [{"channel": "orders", "instType": "SWAP"}]})
            elif "data" in message:
                self._heard(row.get("instId") for row in message["data"])

        client = self.client
        await client.may_sign()
        (key, secret, passphrase), stamp = client.keys, str(to_millis(self.now()) // 1000)
        sign = client.ccxt.hmac(
            f"{stamp}GET/users/self/verify".encode(), secret.encode(), hashlib.sha256, "base64"
        )
        socket = client.open_socket(client.ccxt.get_url("orders", "private"), receive)
        login = {"apiKey": key, "passphrase": passphrase, "timestamp": stamp, "sign": sign}
        socket.post({"op": "login", "args": [login]})
        return socket

    def _sided(self, payment: FundingPayment, rates: dict[int, Decimal]) -> FundingPayment:
        """A payment does not name its position. The rate does: when it is positive, the long pays."""
        at = min(rates, key=lambda moment: abs(from_millis(moment) - payment.at), default=None)
        if at and abs(from_millis(at) - payment.at) < _PAID_WITHIN:
            return replace(payment, position="long" if rates[at] * payment.amount < 0 else "short")
        if self.now() - payment.at < _PAID_WITHIN:
            raise Unknown("OKX shows a funding payment, but not yet its rate")
        return payment

    async def _row(self, path: str, **params: Any) -> Any:
        try:
            return next(iter(await self.client.get(path, **params)), None)
        except Rejected as refusal:
            if refusal.reason != "not_found":
                raise
            return None

    async def _rows(self, path: str, paged_by: str, listing: Listing | None, **params: Any) -> list[Any]:
        rows: list[Any] = []
        while True:
            scope = {"instId": listing and listing.name, "after": rows[-1][paged_by] if rows else None}
            rows += (page := await self.client.get(path, instType="SWAP", limit=PAGE, **scope, **params))
            if len(page) < PAGE:
                return rows

    async def _since(
        self, paths: tuple[str, str], listing: Listing, since: datetime, **params: Any
    ) -> list[Any]:
        """From the route for recent days, and if need be from the archive, which lags."""
        rows = []
        for path in paths if self.now() - since > _RECENT else paths[:1]:
            rows += await self._rows(path, "billId", listing, begin=to_millis(since) - 1, **params)
        return [row for row in rows if int(row["ts"]) >= to_millis(since)]


def _is_hedged(config: Any) -> bool:
    return bool(config["posMode"] == "long_short_mode")


def _problem(config: Any) -> str | None:
    if "trade" not in config["perm"].split(","):
        return _MAY_NOT_TRADE
    if config["acctLv"] in _MODES:
        return _WRONG_MODE.format(_MODES[config["acctLv"]])
    return _MANUAL_MARGIN if config.get("ctIsoMode") == "autonomy" else None


def _key(ref: OrderRef) -> dict[str, str]:
    theirs, ours = ("ordId", "clOrdId") if ref.role == "order" else ("algoId", "algoClOrdId")
    return {theirs: ref.venue_id} if ref.venue_id else {ours: ref.client_id}


def _order(listing: Listing, ref: OrderRef, row: Any) -> VenueOrder:
    return VenueOrder(
        ref, _STATUSES[row["state"]], number(row["accFillSz"] or 0) * listing.coins, row["ordId"]
    )


def _fill(listing: Listing, row: Any) -> VenueFill:
    return VenueFill(
        trade_id=row["billId"],  # a liquidation has no trade id of its own
        order_id=row["ordId"],
        side="buy" if row["side"] == "buy" else "sell",
        price=number(row["fillPx"]),
        quantity=number(row["fillSz"]) * listing.coins,
        fee=-number(row["fee"] or 0),
        fee_asset=row["feeCcy"] or listing.rules.quote,
        at=from_millis(int(row.get("fillTime") or row["ts"])),
        position=_POSITIONS.get(row["posSide"]),
        sequence=int(row["billId"]),
    )


def _found(listing: Listing, row: Any) -> FoundOrder:
    kind: OrderType = "market" if row["ordType"] in ("market", "ioc", "fok") else "limit"
    venue_id, price = row.get("ordId"), row.get("px")
    if row["ordType"] in ("conditional", "oco"):
        kind = "stop" if row["slTriggerPx"] else "limit"
        venue_id, price = row["algoId"], row["slTriggerPx"] or row["tpTriggerPx"]
    return FoundOrder(
        symbol=listing.rules.symbol,
        client_id=row.get("algoClOrdId") or row.get("clOrdId") or "",
        venue_id=venue_id,
        side="buy" if row["side"] == "buy" else "sell",
        type=kind,
        quantity=number(row["sz"] or 0) * listing.coins,
        price=number(price or 0) or None,
        position=_POSITIONS.get(row["posSide"]),
    )
