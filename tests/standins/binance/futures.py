"""The USD-M account: one-way and hedge mode, leverage, algo orders and funding."""

from collections import defaultdict
from decimal import Decimal

from tests.standins.binance.account import ZERO, Account, Order, fee_on
from tests.standins.binance.margin import TIERS, Position
from tests.standins.binance.wire import ApiError, text

WEEK = 7 * 86_400_000
ALGO_TYPES = ("STOP_MARKET", "TAKE_PROFIT_MARKET")


class FuturesAccount(Account):
    """Algo orders are in `orders` too: they are the ones with a `stop_price`."""

    ID_PATTERN = r"^[.A-Z:/a-z0-9_-]{1,36}$"

    def __init__(self, market):
        super().__init__(market)
        self.wallet = Decimal(10_000)
        self.positions = defaultdict(Position)
        self.hedge_mode = False  # change it only with no position and no order
        self._hedge_positions = defaultdict(Position)
        self.tiers = defaultdict(lambda: TIERS)  # by symbol
        self.multi_assets = False
        self.credits = ZERO  # BNFCR, which a European account trades with
        self.fee_asset = "USDT"
        self.names_fired_orders = True  # whether a FINISHED algo order can be traced to its real order
        self.single_lookups_fail = False  # algo orders answer -2013, and show only in the lists
        self.unsigned_agreements = set()  # TradFi symbols
        self.maker_rate, self.taker_rate = Decimal("0.0002"), Decimal("0.0005")
        self.funding = []  # rows as the income route gives them
        self._by_mark = set()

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
        for other in self._resting(order.symbol, order.position_side):
            if other.reduce_only and not self._reducible(other):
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
            raise ApiError(-2027, "Exceeded the maximum allowable position at current leverage.")

    def routes(self):
        routes = {
            ("POST", "v1/order"): lambda params: self._view(self._place(params, "api")),
            ("GET", "v1/order"): self._get_order,
            ("DELETE", "v1/order"): self._delete_order,
            ("POST", "v1/algoOrder"): self._post_algo,
            ("GET", "v1/algoOrder"): self._get_algo,
            ("DELETE", "v1/algoOrder"): self._delete_algo,
            ("GET", "v1/openOrders"): lambda params: self._open_views(self._plain(), params),
            ("GET", "v1/openAlgoOrders"): lambda params: self._open_views(self._algos(), params),
            ("GET", "v1/allAlgoOrders"): self._all_algos,
            ("GET", "v1/symbolConfig"): self._symbol_config,
            ("GET", "v1/multiAssetsMargin"): lambda _: {"multiAssetsMargin": self.multi_assets},
            ("GET", "v1/userTrades"): lambda params: self._query_trades(params, WEEK),
            ("GET", "v1/income"): self._income,
            ("GET", "v1/positionSide/dual"): lambda _: {"dualSidePosition": self.hedge_mode},
            ("POST", "v1/marginType"): self._set_margin_type,
            ("POST", "v1/leverage"): self._set_leverage,
            ("GET", "v3/positionRisk"): self._position_risk,
            ("GET", "v3/account"): self._account,
        }
        return {(method, f"/fapi/{path}"): route for (method, path), route in routes.items()}

    def _algos(self):
        return [order for order in self.orders if order.stop_price]

    def _plain(self):
        return [order for order in self.orders if not order.stop_price]

    def _all_algos(self, params):
        symbol = self.market.listing(params).symbol
        return [view for order in self._algos() if order.symbol == symbol and (view := self._seen(order))]

    def _symbol_config(self, params):
        position = self.positions[symbol := self.market.listing(params).symbol]
        return [{"symbol": symbol, "marginType": position.margin_type, "leverage": position.leverage}]

    def _on_symbol(self, params):
        return [order for order in super()._on_symbol(params) if not order.stop_price]

    def _place(self, params, by):
        if params["type"].startswith(("STOP", "TAKE_PROFIT", "TRAILING")):
            raise ApiError(
                -4120,
                "Order type not supported for this endpoint. "
                "Please use the Algo Order API endpoints instead.",
            )
        order = self._parse(params, by, "newClientOrderId", "LIMIT", "MARKET")
        if order.type == "LIMIT":
            order.price = params.decimal("price")
            order.time_in_force = params.choice("timeInForce", "GTC", "IOC", "FOK")
        else:
            params.forbid("price", "timeInForce")
        self._check(order)
        self._check_size(order)
        return self._accept(order)

    def _post_algo(self, params):
        params.choice("algoType", "CONDITIONAL")
        order = self._parse(params, "api", "clientAlgoId", *ALGO_TYPES)
        order.stop_price = params.decimal("triggerPrice")
        self._check(order)
        if params.get("workingType") == "MARK_PRICE":
            self._by_mark.add(order)
        if order.fires_at(self._trigger_price(order)):
            raise ApiError(-2021, "Order would immediately trigger.")
        waiting = sum(other.awaits_trigger for other in self.open_orders(order.symbol))
        in_all = sum(other.awaits_trigger for other in self.open_orders())
        if waiting >= self.market.listings[order.symbol].max_stops or in_all >= 200:
            raise ApiError(-4045, "Reach max stop order limit.")
        return self._view(self._accept(order))

    def _parse(self, params, by, id_name, *types):
        symbol, side = self.market.listing(params).symbol, params.choice("side", "BUY", "SELL")
        if (position_side := params.get("positionSide", "BOTH")) not in self._sides():
            raise ApiError(-4061, "Order's position side does not match user's setting.")
        kind, client_id = params.choice("type", *types), self._client_id(params, id_name)
        reduce_only = params.get("reduceOnly") == "true"
        if self.hedge_mode:
            params.forbid("reduceOnly")
            reduce_only = (side == "SELL") == (position_side == "LONG")
        order = Order(symbol, side, kind, params.decimal("quantity"), client_id, by)
        order.reduce_only, order.position_side = reduce_only, position_side
        return order

    def _check(self, order):
        listing, price = self.market.listings[order.symbol], order.price or order.stop_price
        if listing.status != "TRADING":
            raise ApiError(-4140, "Invalid symbol status for opening position.")
        if order.symbol in self.unsigned_agreements:
            raise ApiError(-4411, "Please sign TradFi-Perps agreement contract fapi.")
        if not order.quantity:
            raise ApiError(-4003, "Quantity less than or equal to zero.")
        if order.quantity > listing.max_quantity:
            raise ApiError(-4005, "Quantity greater than max quantity.")
        if order.quantity % listing.step:
            raise ApiError(-1111, "Precision is over the maximum defined for this asset.")
        if price and price % listing.tick:
            raise ApiError(-4014, "Price not increased by tick size.")
        if any(other.client_id == order.client_id for other in self.open_orders()):
            raise ApiError(-4116, "ClientOrderId is duplicated.")

    def _check_size(self, order):
        listing, mark = self.market.listings[order.symbol], self.market.reference(order.symbol)
        price = order.price or mark
        if order.side == "BUY" and price > mark * listing.buy_band[1]:
            raise ApiError(-4016, f"Limit price can't be higher than {mark * listing.buy_band[1]}.")
        if order.side == "SELL" and price < mark * listing.sell_band[0]:
            raise ApiError(-4024, f"Limit price can't be lower than {mark * listing.sell_band[0]}.")
        if order.reduce_only:
            self._check_close(order)
            return
        if order.quantity * price < listing.min_notional:
            raise ApiError(-4164, f"Order's notional must be no smaller than {listing.min_notional}.")
        if (opened := order.quantity - self._reducible(order)) > 0:
            leverage = self.positions[order.symbol].leverage
            open_loss = max(ZERO, price - mark if order.side == "BUY" else mark - price)
            if opened * (price / leverage + open_loss) > self.available():
                raise ApiError(-2019, "Margin is insufficient.")
            self._check_bracket(order.symbol, leverage, opened * price)

    def _check_close(self, order):
        """One-way mode cuts a close down to the position. Hedge mode refuses it."""
        room, hedged = self._reducible(order), order.position_side != "BOTH"
        if order.price and order.time_in_force == "GTC":
            room -= sum(
                o.remaining for o in self._resting(order.symbol, order.position_side) if o.reduce_only
            )
        if room <= 0 or (hedged and order.quantity > room):
            raise ApiError(-2022, "ReduceOnly Order is rejected.")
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
        order = Order(algo.symbol, algo.side, "MARKET", algo.quantity, algo.client_id, algo.by)
        order.reduce_only, order.position_side = algo.reduce_only, algo.position_side
        if not self.names_fired_orders:
            order.client_id = f"auto{next(self._ids)}"
        try:
            self._check_size(order)
        except ApiError:
            self._change(algo, "REJECTED")
        else:
            algo.child = self._accept(order)
            self._change(algo, "FINISHED")

    def _cancel(self, order, by, new_id=None):
        assert order.is_open
        order.cancelled_by = by
        self._change(order, "CANCELED")

    def _delete_order(self, params):
        order = self._to_cancel(self._on_symbol(params), params)
        self._cancel(order, "api")
        return self._view(order)

    def _get_algo(self, params):
        if "symbol" in params:
            self.market.listing(params)
        if self.single_lookups_fail:
            raise ApiError(-2013, "Order does not exist.")
        name = "algoId" if "algoId" in params else "clientAlgoId"
        return self._read(self._algos(), name, params[name])

    def _delete_algo(self, params):
        order = self._to_cancel(self._algos(), params, "algoId", "clientAlgoId")
        self._cancel(order, "api")
        return {"algoId": order.id, "clientAlgoId": order.client_id, "code": "200", "msg": "success"}

    def _view(self, order):
        shared = {"reduceOnly": order.reduce_only, "positionSide": order.position_side}
        if not order.stop_price:
            return super()._view(order) | shared | {"cumQuote": text(order.cost)}
        return shared | {
            "algoId": order.id,
            "clientAlgoId": order.client_id,
            "symbol": order.symbol,
            "orderType": order.type,
            "side": order.side,
            "quantity": text(order.quantity),
            "algoStatus": order.status,
            "triggerPrice": text(order.stop_price),
            "actualOrderId": str(order.child.id) if order.child and self.names_fired_orders else "",
        }

    def _trade_fields(self, trade):
        side, position_side = trade.order.side, trade.order.position_side
        return {"side": side, "positionSide": position_side, "buyer": side == "BUY", "maker": trade.is_maker}

    def _event(self, order):
        kind = "ALGO_UPDATE" if order.stop_price else "ORDER_TRADE_UPDATE"
        return {"e": kind, "o": {"s": order.symbol, "c": order.client_id, "X": order.status}}

    def _income(self, params):
        start, end = params.integer("startTime", self.market.now() - WEEK), params.integer("endTime")
        rows = (row for row in self.funding if params.get("symbol") in (None, row["symbol"]))
        found = [
            row for row in rows if start <= row["time"] <= (end or row["time"]) and self._visible(row["time"])
        ]
        return found[: min(params.integer("limit", 100), 1000)]

    def _set_margin_type(self, params):
        symbol, wanted = (
            self.market.listing(params).symbol,
            params.choice("marginType", "ISOLATED", "CROSSED"),
        )
        position = self.positions[symbol]
        if wanted == "ISOLATED" and (self.multi_assets or self.credits):
            raise ApiError(-4168, "Unable to adjust to isolated-margin mode under the Multi-Assets mode.")
        if self.open_orders(symbol):
            raise ApiError(-4067, "Position side cannot be changed if there exists open orders.")
        if position.margin_type == wanted:
            raise ApiError(-4046, "No need to change margin type.")
        if self.held(symbol):
            raise ApiError(-4048, "Margin type cannot be changed if there exists position.")
        position.margin_type = wanted
        return {"code": 200, "msg": "success"}

    def _set_leverage(self, params):
        symbol, leverage = self.market.listing(params).symbol, params.integer("leverage", 0)
        settings = self.positions[symbol]
        if not 1 <= leverage <= self.tiers[symbol][0].leverage:
            raise ApiError(-4028, f"Leverage {leverage} is not valid")
        if self.held(symbol) and settings.margin_type == "ISOLATED" and leverage < settings.leverage:
            raise ApiError(
                -4161, "Leverage reduction is not supported in Isolated Margin Mode with open positions."
            )
        self._check_bracket(symbol, leverage)
        resting = sum(order.remaining * order.price for order in self._opening(symbol))
        if resting and resting / leverage - resting / settings.leverage > self.available():
            raise ApiError(-2028, "Leverage is smaller than permitted: insufficient margin balance.")
        settings.leverage = leverage
        return {"symbol": symbol, "leverage": leverage}

    def _position_risk(self, params):
        """A symbol shows while it has a position or an open order, with a row for each side."""
        if "symbol" in params:
            self.market.listing(params)
        used = {symbol for symbol, _, _ in self.held()} | {order.symbol for order in self.open_orders()}
        return [
            {
                "symbol": symbol,
                "positionSide": side,
                "positionAmt": text((held := self.position(symbol, side)).amount),
                "entryPrice": text(held.amount and held.entry),
                "liquidationPrice": text(held.amount and self.liquidation_price(symbol, side)),
            }
            for symbol in sorted(used)
            if params.get("symbol") in (None, symbol)
            for side in self._sides()
        ]

    def _sides(self):
        return ("LONG", "SHORT") if self.hedge_mode else ("BOTH",)

    def _account(self, _):
        cash = {"walletBalance": text(self.wallet), "availableBalance": text(self.available())}
        credits = {"asset": "BNFCR", **dict.fromkeys(cash, text(self.credits))}
        return {"availableBalance": cash["availableBalance"], "assets": [{"asset": "USDT", **cash}, credits]}
