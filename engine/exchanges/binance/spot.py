"""Binance spot. A bracket is one OCO list, or a lone stop order where there is no target."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.exchanges.binance.base import BinanceVenue, order_key, parse_order
from engine.exchanges.binance.client import number, readable, rows
from engine.exchanges.binance.failures import NoSuchRoute
from engine.exchanges.venue import (
    AccountFacts,
    Bracket,
    BracketRequest,
    FundingPayment,
    Holding,
    OrderRef,
    Rejected,
    Unknown,
    VenueError,
    VenueOrder,
    Wallet,
)
from engine.money import ZERO
from engine.prices import Market
from engine.symbols import QUOTE
from engine.trading.order_ids import leg_id
from engine.trading.orders import OrderSide

# Wide, so that a gap through the stop still fills.
_STOP_LIMIT_OFFSET = Decimal("0.95")
# The reference price moves between our reading it and Binance's check.
_BAND_MARGIN = Decimal("1.005")
_NO_REFERENCE_PRICE = -2043
# A cancel renames the order, so we choose a name that still tells which it was.
_CANCELLED = "c-"


class BinanceSpot(BinanceVenue):
    market: Market = "spot"
    _trades_path = "myTrades"
    _trades_window = timedelta(hours=24)

    async def protect(self, request: BracketRequest) -> Bracket:
        if request.side != "sell":
            raise Rejected("Spot cannot hold a short. Set `market: futures`.", "other")
        limit = await self._stop_limit_price(request)
        kind, force = ("STOP_LOSS", None) if limit is None else ("STOP_LOSS_LIMIT", "GTC")
        order = (request.symbol, request.side, request.quantity)
        if request.target_ref is None:
            reply = await self._submit(
                "order",
                *order,
                type=kind,
                stopPrice=request.stop,
                price=limit,
                timeInForce=force,
                newClientOrderId=request.stop_id,
                newOrderRespType="RESULT",
            )
            return Bracket(parse_order(request.stop_ref, reply))
        reply = await self._submit(
            "orderList/oco",
            *order,
            listClientOrderId=request.bracket_id,
            aboveType="LIMIT_MAKER",
            abovePrice=request.target,
            aboveClientOrderId=request.target_id,
            belowType=kind,
            belowStopPrice=request.stop,
            belowPrice=limit,
            belowTimeInForce=force,
            belowClientOrderId=request.stop_id,
            newOrderRespType="RESULT",
        )
        return Bracket(_reported(request.stop_ref, reply), _reported(request.target_ref, reply))

    async def free_brackets(self, symbol: str) -> int:
        reply = await self._client.signed("GET", "openOrders", symbol=symbol)
        with readable():
            stops = sum(row["type"].startswith(("STOP", "TAKE_PROFIT")) for row in rows(reply))
        return (await self.rules(symbol)).max_brackets - stops

    async def find(self, ref: OrderRef) -> VenueOrder | None:
        row = await self._lookup("order", symbol=ref.symbol, **order_key(ref))
        if row is None and ref.venue_id is None:
            with readable():
                row = await self._find_in_list(ref) or await self._find_renamed(ref)
        return None if row is None else parse_order(ref, row)

    async def find_alike(
        self, ref: OrderRef, side: OrderSide, quantity: Decimal, price: Decimal, since: datetime
    ) -> list[VenueOrder]:
        drift = self._client.now() - self._clock.now()
        trades = await self.trades(ref.symbol, since + drift - self.settles_within)
        found, wanted = [], ("CANCELED", quantity, price)
        for order_id in dict.fromkeys(trade.order_id for trade in trades if trade.side == side):
            row = await self._lookup("order", symbol=ref.symbol, orderId=order_id)
            with readable():
                if row and (row["status"], number(row["origQty"]), number(row["price"])) == wanted:
                    found.append(parse_order(ref, row))
        return found

    async def holding(self, symbol: str) -> Holding:
        return _balance(await self._account(), symbol.removesuffix(QUOTE))

    async def funding(self, symbol: str, since: datetime) -> list[FundingPayment]:
        return []

    async def prepare(self, symbol: str, leverage: int = 1) -> None:
        """Spot has no margin to set."""

    async def account(self) -> AccountFacts:
        rights, account = await self._key_rights(), await self._account()
        cash = _balance(account, QUOTE).free
        return AccountFacts(
            can_trade=rights.get("enableSpotAndMarginTrading", True) and account.get("canTrade", True),
            can_withdraw=rights.get("enableWithdrawals"),
            ip_restricted=rights.get("ipRestrict"),
            hedge_mode=False,
            cash=cash,
        )

    async def wallet(self) -> Wallet:
        account = await self._account()
        with readable():
            coins = {row["asset"]: _balance(account, row["asset"]).total for row in account["balances"]}
        cash = _balance(account, QUOTE)
        held = {name + QUOTE: amount for name, amount in coins.items() if amount and name != QUOTE}
        return Wallet(cash.total, cash.free, {(symbol, "long"): amount for symbol, amount in held.items()})

    async def _account(self) -> Any:
        return await self._client.signed("GET", "account", omitZeroBalances="true")

    async def _cancel(self, ref: OrderRef) -> VenueOrder:
        reply = await self._client.signed(
            "DELETE", "order", symbol=ref.symbol, newClientOrderId=_cancelled_id(ref), **order_key(ref)
        )
        return _reported(ref, reply)

    async def _placed_as(self, row: Any) -> str:
        name = str(row["clientOrderId"])
        if row.get("orderListId", -1) == -1 or row["status"] != "CANCELED":
            return name.removeprefix(_CANCELLED)
        found = await self._lookup("orderList", orderListId=row["orderListId"])
        if found is None:
            raise Unknown("Binance shows an order, but not yet its list")
        return leg_id(found["listClientOrderId"], "stop" if row["type"].startswith("STOP") else "target")

    async def _find_in_list(self, ref: OrderRef) -> Any:
        """A cancel renames both legs, but their list keeps our id and names them."""
        if ref.bracket_id is None:
            return None
        found = await self._lookup("orderList", origClientOrderId=ref.bracket_id)
        for leg in found["orders"] if found else ():
            row = await self._lookup("order", symbol=ref.symbol, orderId=leg["orderId"])
            if row is None:
                raise Unknown("Binance shows the bracket, but not yet its orders")
            if _plays_role(ref, row):
                return row
        return None

    async def _find_renamed(self, ref: OrderRef) -> Any:
        row = await self._lookup("order", symbol=ref.symbol, origClientOrderId=_cancelled_id(ref))
        return row if row and _plays_role(ref, row) else None

    async def _reference_price(self, symbol: str) -> Decimal:
        try:
            price = (await self._client.public("referencePrice", symbol=symbol))["referencePrice"]
        except (NoSuchRoute, Rejected) as error:
            if isinstance(error, Rejected) and error.code != _NO_REFERENCE_PRICE:
                raise
            price = None
        return number(price or (await self._client.public("avgPrice", symbol=symbol))["price"])

    async def _stop_limit_price(self, request: BracketRequest) -> Decimal | None:
        """As low as the filters allow, or None where the stop can sell at market."""
        try:
            rules = await self.rules(request.symbol)
            if rules.market_stop:
                return None
            with readable():
                band = rules.band("sell", await self._reference_price(request.symbol) * _BAND_MARGIN)
        except VenueError as error:
            if isinstance(error, Rejected):
                raise
            raise Rejected(f"Not sent. {error}", "unreachable", retry_at=error.retry_at) from error
        smallest = rules.min_notional / request.quantity if request.quantity else ZERO
        lowest = max(request.stop * _STOP_LIMIT_OFFSET, band[0] if band else ZERO, smallest)
        return min(request.stop, rules.round_price(lowest, up=True))


def _cancelled_id(ref: OrderRef) -> str:
    return _CANCELLED + ref.client_id


def _plays_role(ref: OrderRef, row: Any) -> bool:
    return bool(row["type"].startswith("STOP") == (ref.role == "stop"))


def _reported(ref: OrderRef, reply: Any) -> VenueOrder:
    """A write on a list reports every leg, in no promised order."""
    with readable():
        if "orderReports" in reply:
            [reply] = [row for row in reply["orderReports"] if _plays_role(ref, row)]
    return parse_order(ref, reply)


def _balance(account: Any, asset: str) -> Holding:
    with readable():
        held = (row for row in account["balances"] if row["asset"] == asset)
        return next((Holding(number(row["free"]), number(row["locked"])) for row in held), Holding(ZERO))
