"""One account's orders, matching, trades and lagging reads."""

import itertools
from dataclasses import dataclass, field
from decimal import Decimal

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
    reach: Decimal | None = None  # the limit that a trigger order takes on when it fires
    asked: Decimal = ZERO  # its quantity before any cut
    id: int = 0
    placed_as: str = ""  # the client id that it came with
    placed_at: int = 0
    list_id: int = -1
    status: str = "NEW"
    filled: Decimal = ZERO
    cost: Decimal = ZERO
    triggered: bool = False
    child: "Order | None" = None  # the real order of a triggered futures algo order
    parent: "Order | None" = field(default=None, repr=False)
    attached: "Order | None" = None  # the pattern of the stop that it carries
    carrier: "Order | None" = field(default=None, repr=False)  # the entry that this stop was placed for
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


class Book:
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

    def trade_id(self, trade):
        """As the desk books it."""
        return str(trade.id)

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
        order.asked = order.asked or order.quantity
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

    def _visible(self, at):
        return at <= self.market.now() - self.read_lag * 1000

    def _seen(self, order):
        if order in self.hidden:
            return None
        return next((view for at, view in reversed(order.views) if self._visible(at)), None)


def fee_on(amount, rate):
    return (amount * rate).quantize(Decimal("1e-8"))
