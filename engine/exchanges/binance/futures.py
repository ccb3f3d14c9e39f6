"""Binance USD-M futures, in one-way or hedge mode. Stops and targets are separate algo orders."""

from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.clock import from_millis, to_millis
from engine.exchanges.binance.base import PAGE, POSITIONS, STATUSES, BinanceVenue, order_key, parse_order
from engine.exchanges.binance.client import number, readable, rows
from engine.exchanges.binance.failures import CREDITS, MULTI_ASSETS
from engine.exchanges.venue import (
    AccountFacts,
    Bracket,
    BracketRequest,
    FoundOrder,
    FundingPayment,
    Holding,
    OrderRef,
    Rejected,
    Unknown,
    VenueOrder,
    Wallet,
)
from engine.money import ZERO
from engine.prices import Market
from engine.symbols import QUOTE
from engine.trading.orders import OrderSide

_ALREADY_ISOLATED = -4046
_WRONG_POSITION_MODE = -4061
_NOT_REQUIRED = -1106
_ALGO_ORDERS_AN_ACCOUNT = 200
_PAID_WITHIN = timedelta(minutes=30)  # of its funding time; those are an hour apart or more
_FIRED = ("TRIGGERING", "TRIGGERED", "FINISHED")


class BinanceFutures(BinanceVenue):
    market: Market = "futures"
    _trades_path = "userTrades"
    _trades_window = timedelta(days=7)
    _hedged: bool | None = None  # the account's position mode, as last seen

    async def protect(self, request: BracketRequest) -> Bracket:
        stop = await self._place_leg(request, request.stop_ref, "STOP_MARKET", request.stop)
        if request.target_ref is None or request.target is None:
            return Bracket(stop)
        try:
            return Bracket(
                stop, await self._place_leg(request, request.target_ref, "TAKE_PROFIT_MARKET", request.target)
            )
        except (Rejected, Unknown) as error:
            return Bracket(stop, target_error=error)

    async def free_brackets(self, symbol: str) -> int:
        legs = await self._open_legs()
        here = sum(leg.symbol == symbol for leg in legs)
        in_all = (_ALGO_ORDERS_AN_ACCOUNT - len(legs)) // 2
        return min(in_all, (await self.rules(symbol)).max_brackets - (here + 1) // 2)

    async def open_orders(self, symbol: str | None = None) -> list[FoundOrder]:
        return await super().open_orders(symbol) + await self._open_legs(symbol)

    async def find(self, ref: OrderRef) -> VenueOrder | None:
        if ref.role == "order":
            row = await self._lookup("order", symbol=ref.symbol, **order_key(ref))
            return None if row is None else parse_order(ref, row)
        row = await self._lookup("algoOrder", symbol=ref.symbol, **_algo_key(ref)) or await self._listed(ref)
        if row is None:
            return None
        leg = _parse_leg(ref, row)
        # Only the real order says what a fired leg traded. Until it shows, the leg counts as open.
        key = {"orderId": leg.order_id} if leg.order_id else {"origClientOrderId": ref.client_id}
        if leg.triggered and (real := await self._lookup("order", symbol=ref.symbol, **key)):
            return replace(parse_order(ref, real), ref=leg.ref, triggered=True)
        return leg

    async def find_alike(
        self, ref: OrderRef, side: OrderSide, quantity: Decimal, price: Decimal, since: datetime
    ) -> list[VenueOrder]:
        """A futures order keeps its client id."""
        return []

    async def holding(self, symbol: str) -> Holding:
        reply = await self._client.signed("GET", "positionRisk", api="fapiPrivateV3", symbol=symbol)
        with readable():
            held = {
                row.get("positionSide", "BOTH"): Holding(
                    number(row["positionAmt"]), liquidation=number(row.get("liquidationPrice") or 0) or None
                )
                for row in rows(reply)
                if row["symbol"] == symbol and number(row["positionAmt"])
            }
        if held:
            self._hedged = "BOTH" not in held
        flat = Holding(ZERO)
        if await self._in_hedge_mode():
            return Holding.both(held.get("LONG", flat), held.get("SHORT", flat).of("short"))
        return held.get("BOTH", flat)

    async def funding(self, symbol: str, since: datetime) -> list[FundingPayment]:
        found: list[FundingPayment] = []
        start = to_millis(since)
        while True:
            page = await self._client.signed(
                "GET", "income", symbol=symbol, incomeType="FUNDING_FEE", startTime=start, limit=PAGE
            )
            with readable():
                found += (
                    FundingPayment(str(row["tranId"]), number(row["income"]), from_millis(int(row["time"])))
                    for row in rows(page)
                )
            if len(page) < PAGE:
                return await self._by_side(symbol, found) if found and await self._in_hedge_mode() else found
            start = to_millis(found[-1].at) + 1

    async def prepare(self, symbol: str, leverage: int = 1) -> None:
        # With any order open, Binance can refuse even a write that changes nothing.
        listed = await self._offered("symbolConfig", symbol=symbol)
        with readable():
            now: dict[str, Any] = next((row for row in listed if row["symbol"] == symbol), {})
            isolated, current = now.get("marginType", "").upper() == "ISOLATED", int(now.get("leverage", 0))
        try:
            if not isolated:
                await self._client.signed("POST", "marginType", symbol=symbol, marginType="ISOLATED")
        except Rejected as refusal:
            if refusal.code != _ALREADY_ISOLATED:
                raise
        if current != leverage:
            reply = await self._client.signed("POST", "leverage", symbol=symbol, leverage=leverage)
            with readable():
                if int(reply["leverage"]) != leverage:
                    left = f"Binance left {symbol} at {reply['leverage']}x, not {leverage}x"
                    raise Rejected(f"{left}. Change `leverage` in agent.md.", "other")

    async def account(self) -> AccountFacts:
        rights = await self._key_rights()
        facts = AccountFacts(
            can_trade=rights.get("enableFutures", True),
            can_withdraw=rights.get("enableWithdrawals"),
            ip_restricted=rights.get("ipRestrict"),
            hedge_mode=False,
            cash=ZERO,
        )
        if not facts.can_trade:
            return facts
        mode = await self._client.signed("GET", "positionSide/dual")
        asset_mode = await self._offered("multiAssetsMargin")
        account = await self._client.signed("GET", "account", api="fapiPrivateV3")
        with readable():
            if any(row["asset"] == "BNFCR" and _funded(row) for row in account["assets"]):
                facts = replace(facts, problem=CREDITS)
            elif any(row["multiAssetsMargin"] for row in asset_mode):
                facts = replace(facts, problem=MULTI_ASSETS)
            cash = sum(
                (number(row["availableBalance"]) for row in account["assets"] if row["asset"] == QUOTE), ZERO
            )
            self._hedged = bool(mode["dualSidePosition"])
            return replace(facts, hedge_mode=self._hedged, cash=cash)

    async def _in_hedge_mode(self) -> bool:
        if self._hedged is None:
            modes = await self._offered("positionSide/dual")
            with readable():
                self._hedged = any(row["dualSidePosition"] for row in modes)
        return self._hedged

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
        """No order waits for a read of the mode. Binance refuses one in the wrong form, which tells it."""
        one_way = {"reduceOnly": "true" if reduce_only else None}
        hedge = {"positionSide": "LONG" if (side == "buy") != reduce_only else "SHORT"}
        hedged = bool(self._hedged)
        try:
            return await super()._submit(
                path, symbol, side, quantity, **params, **(hedge if hedged else one_way)
            )
        except Rejected as refusal:
            about_reducing = refusal.code == _NOT_REQUIRED and "reduceonly" in str(refusal).lower()
            if refusal.code != _WRONG_POSITION_MODE and not about_reducing:
                raise
        self._hedged = not hedged
        return await super()._submit(path, symbol, side, quantity, **params, **(one_way if hedged else hedge))

    async def _by_side(self, symbol: str, payments: list[FundingPayment]) -> list[FundingPayment]:
        """A payment does not name its position. The rate does: when it is positive, the long pays."""
        rates: dict[datetime, Decimal] = {}
        sided = []
        for payment in payments:
            start = payment.at - _PAID_WITHIN
            if not any(at >= start for at in rates):
                reply = await self._client.public(
                    "fundingRate", symbol=symbol, startTime=to_millis(start), limit=PAGE
                )
                with readable():
                    rates = {
                        from_millis(int(row["fundingTime"])): number(row["fundingRate"])
                        for row in rows(reply)
                    }
            at = min(rates, key=lambda moment: abs(moment - payment.at), default=None)
            if at and abs(at - payment.at) < _PAID_WITHIN:
                payment = replace(payment, position="long" if rates[at] * payment.amount < 0 else "short")
            elif self.now() - payment.at < _PAID_WITHIN:
                raise Unknown("Binance shows a funding payment, but not yet its rate")
            sided.append(payment)
        return sided

    async def wallet(self) -> Wallet:
        account = await self._client.signed("GET", "account", api="fapiPrivateV3")
        positions = await self._client.signed("GET", "positionRisk", api="fapiPrivateV3")
        with readable():
            cash = [row for row in account["assets"] if row["asset"] == QUOTE]
            total, free = (
                sum((number(row[key]) for row in cash), ZERO) for key in ("walletBalance", "availableBalance")
            )
            held = [(row["symbol"], number(row["positionAmt"])) for row in rows(positions)]
        return Wallet(
            total, free, {(name, "long" if size > 0 else "short"): abs(size) for name, size in held if size}
        )

    async def _listed(self, ref: OrderRef) -> Any:
        """An accepted leg can be missing from the single lookup and still show in a list."""
        for path in ("openAlgoOrders", "allAlgoOrders") if ref.venue_id else ():
            listed = await self._offered(path, symbol=ref.symbol)
            with readable():
                if row := next((row for row in listed if str(row["algoId"]) == ref.venue_id), None):
                    return row
        return None

    async def _open_legs(self, symbol: str | None = None) -> list[FoundOrder]:
        reply = await self._client.signed("GET", "openAlgoOrders", symbol=symbol)
        with readable():
            return [
                FoundOrder(
                    symbol=row["symbol"],
                    client_id=row["clientAlgoId"],
                    venue_id=str(row["algoId"]),
                    side="buy" if row["side"] == "BUY" else "sell",
                    type="stop" if row["orderType"].startswith("STOP") else "limit",
                    quantity=number(row.get("quantity") or 0),
                    price=number(row.get("triggerPrice") or 0),
                    position=POSITIONS.get(row.get("positionSide")),
                )
                for row in rows(reply)
            ]

    async def _place_leg(
        self, request: BracketRequest, ref: OrderRef, kind: str, trigger: Decimal
    ) -> VenueOrder:
        reply = await self._submit(
            "algoOrder",
            request.symbol,
            request.side,
            request.quantity,
            algoType="CONDITIONAL",
            type=kind,
            triggerPrice=trigger,
            # The last price, which is what the engine's own stop, paper and replay go by.
            workingType="CONTRACT_PRICE",
            reduce_only=True,
            clientAlgoId=ref.client_id,
        )
        return _parse_leg(ref, reply)

    async def _cancel(self, ref: OrderRef) -> VenueOrder:
        if ref.role == "order":
            return parse_order(
                ref, await self._client.signed("DELETE", "order", symbol=ref.symbol, **order_key(ref))
            )
        reply = await self._client.signed("DELETE", "algoOrder", symbol=ref.symbol, **_algo_key(ref))
        with readable():
            return _parse_leg(ref, {"algoId": reply["algoId"], "algoStatus": "CANCELED"})

    async def _reference_price(self, symbol: str) -> Decimal:
        return number(rows(await self._client.public("premiumIndex", symbol=symbol))[0]["markPrice"])


def _funded(asset: Any) -> bool:
    return bool(number(asset["walletBalance"]) or number(asset["availableBalance"]))


def _algo_key(ref: OrderRef) -> dict[str, Any]:
    return {"algoId": ref.venue_id} if ref.venue_id else {"clientAlgoId": ref.client_id}


def _parse_leg(ref: OrderRef, row: Any) -> VenueOrder:
    with readable():
        real_id = int(row.get("actualOrderId") or 0)
        fired = bool(real_id) or row["algoStatus"] in _FIRED
        return VenueOrder(
            ref=replace(ref, venue_id=str(int(row["algoId"]))),
            status="open" if fired else STATUSES[row["algoStatus"]],
            filled=ZERO,
            order_id=str(real_id) if real_id else None,
            triggered=fired,
        )
