"""A linear perpetuals account: one-way and hedge mode, leverage, trigger orders and funding."""

from collections import defaultdict
from dataclasses import replace
from decimal import Decimal

from tests.standins.matching.book import ZERO, Book, Order, fee_on
from tests.standins.matching.margin import TIERS, Position
from tests.standins.matching.wire import Refused, text


class PerpetualsBook(Book):
    """Trigger orders are in `orders` too: they are the ones with a `stop_price`.

    A subclass words each `refusal`, and gives an order's `_view` and `_event`.
    """

    fee_asset = "USDT"
    maker_rate, taker_rate = Decimal("0.0002"), Decimal("0.0005")
    fired_orders_keep_their_id = False
    names_fired_orders = True  # whether a trigger order that fired can be traced to its real order
    ends_stops_when_flat = False  # it then also refuses a stop with no position
    stops_an_account = 200
    # An attached stop is placed: "each fill", as a stop of its own; "growing", as one for all fills so far;
    # "ended", once a filled entry is complete or cancelled; or "complete" only.
    attached_when = "complete"
    attached_outlives_position = False
    attached_fires_if_passed = True  # or else it is never placed, when the price has jumped it
    attached_counts = True  # towards the most trigger orders
    refuses_attached = False

    def __init__(self, market):
        super().__init__(market)
        self.wallet = Decimal(10_000)
        self.positions = defaultdict(Position)
        self.hedge_mode = False  # change it only with no position and no order
        self._hedge_positions = defaultdict(Position)
        self.tiers = defaultdict(lambda: TIERS)  # by symbol
        self.funding = []
        self.funded_amounts = {}  # a payment's id: the position that it was for
        self._by_mark = set()

    def submit(self, order):
        self._check(order)
        if order.stop_price is None:
            self._check_size(order)
            if order.attached:
                self.check_attached(order)
            return self._accept(order)
        if order.fires_at(self._trigger_price(order)):
            raise self.refusal("passed")
        if self.ends_stops_when_flat and order.reduce_only and not self._reducible(order):
            raise self.refusal("nothing_to_reduce")
        if self._is_full(order.symbol):
            raise self.refusal("too_many_stops")
        return self._accept(order)

    def attach(self, entry, stop_price, client_id=""):
        side = "SELL" if entry.side == "BUY" else "BUY"
        entry.attached = Order(entry.symbol, side, "STOP_MARKET", entry.quantity, client_id, carrier=entry)
        entry.attached.stop_price, entry.attached.position_side = stop_price, entry.position_side
        entry.attached.reduce_only = True

    def check_attached(self, entry):
        """It must lie beyond the entry's limit and the price."""
        stop = entry.attached
        if not self._on_the_tick(self.market.listings[stop.symbol], stop.stop_price):
            raise self.refusal("tick")
        if self.refuses_attached or stop.fires_at(entry.price) or stop.fires_at(self._trigger_price(stop)):
            raise self.refusal("attached")

    def _is_full(self, symbol):
        counted = (one for one in self.open_orders() if self.attached_counts or not one.carrier)
        waiting = [one.symbol for one in counted if one.awaits_trigger]
        most = self.market.listings[symbol].max_stops
        return waiting.count(symbol) >= most or len(waiting) >= self.stops_an_account

    def _place_attached(self, entry, quantity):
        earlier = [one for one in self.open_orders() if one.carrier is entry and one.awaits_trigger]
        if earlier and self.attached_when == "growing":
            earlier[0].quantity += quantity
            self._change(earlier[0], "NEW")
            return None
        stop = replace(entry.attached, quantity=quantity, asked=quantity, views=[])
        is_passed = stop.fires_at(self._trigger_price(stop))
        is_full = self.attached_counts and self._is_full(stop.symbol)
        if is_full or (is_passed and not self.attached_fires_if_passed):
            entry.attached = None
            return None
        self._enter_attached(stop)
        return self._trigger(stop) if is_passed else None

    def _enter_attached(self, stop):
        self._enter(stop)

    def owner_order(self, symbol, side, quantity, price=None, *, reduceOnly=None, positionSide="BOTH"):
        """An order made by hand in the exchange's app. In hedge mode, give `positionSide`."""
        assert positionSide in self._sides()
        order = Order(
            symbol, side, "LIMIT" if price else "MARKET", Decimal(quantity), f"web{next(self._ids)}", "owner"
        )
        order.price, order.position_side = price and Decimal(str(price)), positionSide
        order.reduce_only = self._closes(side, positionSide) if self.hedge_mode else reduceOnly == "true"
        return self.submit(order)

    def set_leverage(self, symbol, leverage):
        settings = self.positions[symbol]
        if not 1 <= leverage <= self.tiers[symbol][0].leverage:
            raise self.refusal("leverage")
        if self.held(symbol) and settings.margin_type == "ISOLATED" and leverage < settings.leverage:
            raise self.refusal("lower_leverage")
        self._check_bracket(symbol, leverage)
        resting = sum(order.remaining * order.price for order in self._opening(symbol))
        if resting and resting / leverage - resting / settings.leverage > self.available():
            raise self.refusal("margin_for_leverage")
        settings.leverage = leverage

    def position(self, symbol, side="BOTH"):
        return self.positions[symbol] if side == "BOTH" else self._hedge_positions[symbol, side]

    def held(self, symbol=None):
        """(symbol, position side, position) of each open position."""
        every = {(name, "BOTH"): one for name, one in self.positions.items()} | self._hedge_positions
        return [(*key, one) for key, one in every.items() if one.amount and symbol in (None, key[0])]

    def liquidation_price(self, symbol, side="BOTH"):
        """Zero on cross margin, where the whole wallet stands behind the position."""
        isolated = self.positions[symbol].margin_type == "ISOLATED"
        return self.position(symbol, side).liquidation_price(self.tiers[symbol]) if isolated else ZERO

    def available(self):
        resting = sum(o.remaining * o.price / self.positions[o.symbol].leverage for o in self._opening())
        return self.wallet - resting - sum(position.margin for _, _, position in self.held())

    def pay_funding(self):
        """One funding moment, at `market.funding_rate`. Longs pay when it is positive."""
        self.market.funding_rates.append((self.market.now(), self.market.funding_rate))
        for symbol, _, position in self.held():
            income = -fee_on(position.amount * self.market.reference(symbol), self.market.funding_rate)
            self.wallet += income
            if self.positions[symbol].margin_type == "ISOLATED":
                position.margin += income
            row = {"symbol": symbol, "incomeType": "FUNDING_FEE", "income": text(income), "asset": "USDT"}
            self.funding.append(row | {"time": self.market.now(), "tranId": next(self._ids)})
            self.funded_amounts[self.funding[-1]["tranId"]] = position.amount

    def owner_close(self, symbol, quantity=None, side="BOTH"):
        """Closes by hand, by default the whole position. Algo orders stay behind."""
        position = self.position(symbol, side)
        reducing = {"reduceOnly": "true"} if side == "BOTH" else {"positionSide": side}
        return self.owner_order(symbol, position.closing_side, quantity or abs(position.amount), **reducing)

    def delist(self, symbol):
        """The position is settled at the mark price."""
        super().delist(symbol)
        for _, side, _ in self.held(symbol):
            self._take_over(symbol, side, "settlement_autoclose-1", self.market.reference(symbol))

    def fill(self, order, quantity, price=None, *, is_maker=True):
        super().fill(order, quantity, price, is_maker=is_maker)
        if order.attached and self.attached_when in ("each fill", "growing"):
            self._place_attached(order, Decimal(quantity))
        elif order.attached and not order.remaining:
            self._place_attached(order, order.filled)
        for other in self.open_orders(order.symbol):
            ends = self.ends_stops_when_flat if other.awaits_trigger else other.price
            ends = ends and not (other.carrier and self.attached_outlives_position)
            if (
                ends
                and other.position_side == order.position_side
                and other.reduce_only
                and not self._reducible(other)
            ):
                self.expire(other)

    def on_price(self, symbol):
        """A liquidation costs the position's whole margin, and ends its resting limits."""
        super().on_price(symbol)
        for _, side, position in self.held(symbol):
            level = self.liquidation_price(symbol, side)
            if level and position.amount * (self.market.reference(symbol) - level) <= 0:
                for order in self._resting(symbol, side):
                    self.expire(order)
                self._take_over(symbol, side, "autoclose", Decimal(text(position.bankruptcy_price)))

    def _take_over(self, symbol, side, client_id, price):
        position = self.position(symbol, side)
        order = Order(symbol, position.closing_side, "MARKET", abs(position.amount), client_id, "exchange")
        order.position_side = side
        self._enter(order)
        self.fill(order, order.quantity, price, is_maker=False)

    def _resting(self, symbol, side):
        return [order for order in self.open_orders(symbol) if order.price and order.position_side == side]

    def _opening(self, symbol=None):
        return [order for order in self.open_orders(symbol) if order.price and not order.reduce_only]

    def _check_bracket(self, symbol, leverage, more=ZERO):
        """Both sides and the resting orders count towards the notional that the leverage allows."""
        notional = sum(abs(one.amount) for _, _, one in self.held(symbol)) * self.market.reference(symbol)
        notional += sum(order.remaining * order.price for order in self._opening(symbol))
        if notional + more > max(tier.cap for tier in self.tiers[symbol] if tier.leverage >= leverage):
            raise self.refusal("bracket")

    def _check(self, order):
        listing, price = self.market.listings[order.symbol], order.price or order.stop_price
        if listing.status != "TRADING":
            raise self.refusal("halted")
        if not order.quantity:
            raise self.refusal("zero")
        if order.quantity > listing.max_quantity:
            raise self.refusal("too_large")
        if order.quantity % listing.step:
            raise self.refusal("step")
        if price and not self._on_the_tick(listing, price):
            raise self.refusal("tick")
        if any(other.client_id == order.client_id for other in self.open_orders()):
            raise self.refusal("duplicate")

    def _check_size(self, order):
        listing, mark = self.market.listings[order.symbol], self.market.reference(order.symbol)
        price = order.price or mark
        if order.side == "BUY" and price > mark * listing.buy_band[1]:
            raise self.refusal("too_high")
        if order.side == "SELL" and price < mark * listing.sell_band[0]:
            raise self.refusal("too_low")
        if order.reduce_only:
            self._check_close(order)
            return
        if order.quantity * price < listing.min_notional:
            raise self.refusal("notional")
        if (opened := order.quantity - self._reducible(order)) > 0:
            leverage = self.positions[order.symbol].leverage
            open_loss = max(ZERO, price - mark if order.side == "BUY" else mark - price)
            if opened * (price / leverage + open_loss) > self.available():
                raise self.refusal("margin")
            self._check_bracket(order.symbol, leverage, opened * price)

    def _check_close(self, order):
        """One-way mode cuts a close down to the position. Hedge mode refuses it."""
        room, hedged = self._reducible(order), order.position_side != "BOTH"
        if order.price and order.time_in_force == "GTC":
            room -= sum(
                o.remaining for o in self._resting(order.symbol, order.position_side) if o.reduce_only
            )
        if room <= 0 or (hedged and order.quantity > room):
            raise self.refusal("nothing_to_reduce")
        order.quantity = self._fillable(order)

    def _reducible(self, order):
        amount = self.position(order.symbol, order.position_side).amount
        return max(ZERO, amount if order.side == "SELL" else -amount)

    def _fillable(self, order):
        return min(order.remaining, self._reducible(order)) if order.reduce_only else order.remaining

    def _settle(self, order, quantity, price, is_maker):
        position = self.position(order.symbol, order.position_side)
        fee = fee_on(quantity * price, self.maker_rate if is_maker else self.taker_rate)
        change = quantity if order.side == "BUY" else -quantity
        self.wallet += position.trade(change, price, self.positions[order.symbol].leverage) - fee
        return fee, self.fee_asset

    def _trigger_price(self, order):
        return (self.market.reference if order in self._by_mark else self.market.last)(order.symbol)

    def _trigger(self, algo):
        algo.triggered = True
        if self.fired_orders_keep_their_id:
            self._fire_in_place(algo)
            return
        order = Order(algo.symbol, algo.side, "MARKET", algo.quantity, algo.client_id, algo.by)
        order.reduce_only, order.position_side = algo.reduce_only, algo.position_side
        order.parent, order.carrier = algo, algo.carrier
        if not self.names_fired_orders:
            order.client_id = f"auto{next(self._ids)}"
        try:
            self._check_size(order)
        except Refused:
            self._change(algo, "REJECTED")
        else:
            algo.child = self._accept(order)
            self._change(algo, "FINISHED")

    def _cancel(self, order, by, new_id=None):
        assert order.is_open
        order.cancelled_by = by
        self._change(order, "CANCELED")
        if order.attached and order.filled and self.attached_when == "ended":
            self._place_attached(order, order.filled)

    def _sides(self):
        return ("LONG", "SHORT") if self.hedge_mode else ("BOTH",)

    def _fire_in_place(self, order):
        order.price, order.time_in_force = order.reach, "IOC"
        if self._reducible(order) or not order.reduce_only:
            order.quantity = self._fillable(order)
            self._change(order, "NEW")
            self._match(order, is_maker=False)
        else:
            self._change(order, "REJECTED")

    def _on_the_tick(self, listing, price):
        return not price % listing.tick

    def _closes(self, side, position_side):
        return (side == "SELL") == (position_side == "LONG")
