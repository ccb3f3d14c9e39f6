"""What spot and futures accounts share: orders, matching, trades and lagging reads."""

import itertools
from dataclasses import dataclass, field
from decimal import Decimal

from tests.standins.binance.wire import ApiError, Params, text

ZERO = Decimal(0)


@dataclass(eq=False)
class Order:
    symbol: str
    side: str
    type: str
    quantity: Decimal
    client_id: str  # a spot cancel changes it
    by: str = "api"  # or "owner", or "exchange" for a liquidation
    price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: str = "GTC"
    reduce_only: bool = False  # also a close in hedge mode
    position_side: str = "BOTH"  # or LONG or SHORT, in hedge mode
    id: int = 0
    placed_as: str = ""  # the client id that it came with
    placed_at: int = 0
    list_id: int = -1
    status: str = "NEW"
    filled: Decimal = ZERO
    cost: Decimal = ZERO
    triggered: bool = False
    child: "Order | None" = None  # the real order of a triggered futures algo order
    cancelled_by: str | None = None
    views: list = field(default_factory=list, repr=False)  # [(milliseconds, what a read shows from then)]

    @property
    def is_open(self):
        return self.status in ("NEW", "PARTIALLY_FILLED")

    @property
    def remaining(self):
        return self.quantity - self.filled

    @property
    def awaits_trigger(self):
        return self.is_open and self.stop_price is not None and not self.triggered

    def fires_at(self, price):
        on_a_fall = (self.side == "SELL") == self.type.startswith("STOP")
        return price <= self.stop_price if on_a_fall else price >= self.stop_price

    def crosses(self, price):
        return self.price is None or (price <= self.price if self.side == "BUY" else price >= self.price)


@dataclass(frozen=True)
class Trade:
    id: int
    order: Order
    price: Decimal
    quantity: Decimal
    fee: Decimal
    fee_asset: str
    at: int
    is_maker: bool


class Account:
    """Subclasses say how an order is checked, settled and shown."""

    def __init__(self, market):
        self.market = market
        self.orders = []
        self.trades = []
        self.read_lag = 0.0  # seconds by which reads of orders and trades trail the books
        # symbol: how much more can trade before a test tops it up; no entry means no limit
        self.limit_liquidity = {}
        self.market_liquidity = {}
        self.hidden = set()  # orders that every read misses, though they work
        self.listeners = []
        self._ids = itertools.count(1001)

    def open_orders(self, symbol=None, by=None):
        return [o for o in self.orders if o.is_open and symbol in (None, o.symbol) and by in (None, o.by)]

    def order(self, client_id):
        """The latest order that was placed under this id."""
        return [order for order in self.orders if order.placed_as == client_id][-1]

    def owner_order(self, symbol, side, quantity, price=None, **more):
        """An order made by hand in the Binance app. In hedge mode, give `positionSide`."""
        limit = {"type": "LIMIT", "price": str(price), "timeInForce": "GTC"} if price else {"type": "MARKET"}
        return self._place(
            Params(symbol=symbol, side=side, quantity=f"{Decimal(quantity):f}", **limit, **more), "owner"
        )

    def owner_cancel(self, order):
        self._cancel(order, "owner", f"web_{next(self._ids)}")

    def expire(self, order, status="EXPIRED"):
        """The exchange ends an order, as in maintenance or to prevent a self-trade."""
        for each in (order, *self._siblings(order)):
            self._change(each, status)

    def fill(self, order, quantity, price=None, *, is_maker=True):
        """Trades part or all of an open order, wherever the market stands."""
        quantity, price = Decimal(quantity), price or order.price
        assert order.is_open
        assert 0 < quantity <= order.remaining
        self._expire_siblings(order)
        fee, asset = self._settle(order, quantity, price, is_maker)
        self.trades.append(
            Trade(next(self._ids), order, price, quantity, fee, asset, self.market.now(), is_maker)
        )
        order.filled += quantity
        order.cost += quantity * price
        self._change(order, "PARTIALLY_FILLED" if order.remaining else "FILLED")

    def delist(self, symbol):
        for order in self.open_orders(symbol):
            if order.is_open:
                self.expire(order)

    def on_price(self, symbol):
        if self.market.listings[symbol].status != "TRADING":
            return
        for order in self.open_orders(symbol):
            if order.awaits_trigger:
                if order.fires_at(self._trigger_price(order)):
                    self._trigger(order)
            elif order.is_open:
                self._match(order, is_maker=True)

    def _trigger_price(self, order):
        return self.market.last(order.symbol)

    def _siblings(self, order):
        listed = self.open_orders(order.symbol) if order.list_id != -1 else []
        return [other for other in listed if other.list_id == order.list_id and other is not order]

    def _expire_siblings(self, order):
        for sibling in self._siblings(order):
            self._change(sibling, "EXPIRED")

    def _enter(self, order):
        order.id, order.placed_as, order.placed_at = next(self._ids), order.client_id, self.market.now()
        self.orders.append(order)
        self._change(order, "NEW")

    def _accept(self, order):
        self._enter(order)
        if order.stop_price is None:
            self._match(order, is_maker=False)
        return order

    def _match(self, order, *, is_maker):
        touch = self.market.touch(order.symbol, order.side)
        if order.crosses(touch):
            self._expire_siblings(order)
            rests = order.price and order.time_in_force == "GTC"
            pool = self.limit_liquidity if rests else self.market_liquidity
            quantity = min(self._fillable(order), Decimal(pool.get(order.symbol, order.remaining)))
            if quantity and (order.time_in_force != "FOK" or quantity == order.remaining):
                if order.symbol in pool:
                    pool[order.symbol] = Decimal(pool[order.symbol]) - quantity
                self.fill(order, quantity, order.price if is_maker else touch, is_maker=is_maker)
        if order.is_open and (order.price is None or order.time_in_force != "GTC"):
            self._change(order, "EXPIRED")

    def _fillable(self, order):
        return order.remaining

    def _change(self, order, status):
        order.status = status
        order.views.append((self.market.now(), self._view(order)))
        for listener in self.listeners:
            listener(self.market.name, self._event(order))

    def _view(self, order):
        return {
            "timeInForce": order.time_in_force,
            "symbol": order.symbol,
            "orderId": order.id,
            "clientOrderId": order.client_id,
            "side": order.side,
            "type": order.type,
            "price": text(order.price),
            "origQty": text(order.quantity),
            "executedQty": text(order.filled),
            "status": order.status,
            "updateTime": self.market.now(),
        }

    def _visible(self, at):
        return at <= self.market.now() - self.read_lag * 1000

    def _seen(self, order):
        if order in self.hidden:
            return None
        return next((view for at, view in reversed(order.views) if self._visible(at)), None)

    def _read(self, orders, field, wanted):
        for order in reversed(orders):
            if (view := self._seen(order)) and str(view[field]) == wanted:
                return view
        raise ApiError(-2013, "Order does not exist.")

    def _on_symbol(self, params):
        symbol = self.market.listing(params).symbol
        return [order for order in self.orders if order.symbol == symbol]

    def _get_order(self, params):
        if "orderId" in params:
            return self._read(self._on_symbol(params), "orderId", params["orderId"])
        return self._read(self._on_symbol(params), "clientOrderId", params["origClientOrderId"])

    def _open_views(self, orders, params):
        if "symbol" in params:
            self.market.listing(params)
        views = (self._seen(order) for order in orders if params.get("symbol") in (None, order.symbol))
        return [v for v in views if v and v.get("status", v.get("algoStatus")) in ("NEW", "PARTIALLY_FILLED")]

    def _to_cancel(self, orders, params, id_name="orderId", client_name="origClientOrderId"):
        for order in orders:
            named = (
                str(order.id) == params[id_name]
                if id_name in params
                else order.client_id == params[client_name]
            )
            if named and order.is_open:
                return order
        raise ApiError(-2011, "Unknown order sent.")

    def _query_trades(self, params, window):
        symbol, limit = self.market.listing(params).symbol, min(params.integer("limit", 500), 1000)
        start, end = params.integer("startTime"), params.integer("endTime")
        if start and "fromId" in params:
            raise ApiError(-1128, "Combination of optional parameters invalid.")
        if start and end and end - start > window:
            raise ApiError(-1127, f"More than {window // 3_600_000} hours between startTime and endTime.")
        found = [
            trade
            for trade in self.trades
            if trade.order.symbol == symbol
            and self._visible(trade.at)
            and params.integer("orderId") in (None, trade.order.id)
            and trade.id >= params.integer("fromId", 0)
            and (start or 0) <= trade.at <= (end or trade.at)
        ]
        page = found[:limit] if start or "fromId" in params else found[-limit:]
        return [trade_view(trade) | self._trade_fields(trade) for trade in page]

    def _client_id(self, params, name):
        return params.matching(name, self.ID_PATTERN) if name in params else f"auto{next(self._ids)}"


def trade_view(trade):
    return {
        "symbol": trade.order.symbol,
        "id": trade.id,
        "orderId": trade.order.id,
        "price": text(trade.price),
        "qty": text(trade.quantity),
        "quoteQty": text(trade.price * trade.quantity),
        "commission": text(trade.fee),
        "commissionAsset": trade.fee_asset,
        "time": trade.at,
    }


def fee_on(amount, rate):
    return (amount * rate).quantize(Decimal("1e-8"))
