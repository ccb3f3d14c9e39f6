"""Binance's USD-M routes, on the shared books."""

from tests.standins.binance.account import Account
from tests.standins.binance.wire import ApiError, text
from tests.standins.matching.book import ZERO, Order
from tests.standins.matching.perpetuals import PerpetualsBook

WEEK = 7 * 86_400_000
ALGO_TYPES = ("STOP_MARKET", "TAKE_PROFIT_MARKET")
REFUSALS = {
    "halted": (-4140, "Invalid symbol status for opening position."),
    "zero": (-4003, "Quantity less than or equal to zero."),
    "too_large": (-4005, "Quantity greater than max quantity."),
    "step": (-1111, "Precision is over the maximum defined for this asset."),
    "tick": (-4014, "Price not increased by tick size."),
    "duplicate": (-4116, "ClientOrderId is duplicated."),
    "too_high": (-4016, "Limit price can't be higher than the band."),
    "too_low": (-4024, "Limit price can't be lower than the band."),
    "notional": (-4164, "Order's notional must be no smaller than the minimum."),
    "margin": (-2019, "Margin is insufficient."),
    "bracket": (-2027, "Exceeded the maximum allowable position at current leverage."),
    "nothing_to_reduce": (-2022, "ReduceOnly Order is rejected."),
    "passed": (-2021, "Order would immediately trigger."),
    "too_many_stops": (-4045, "Reach max stop order limit."),
    "leverage": (-4028, "Leverage is not valid"),
    "lower_leverage": (
        -4161,
        "Leverage reduction is not supported in Isolated Margin Mode with open positions.",
    ),
    "margin_for_leverage": (-2028, "Leverage is smaller than permitted: insufficient margin balance."),
}


class FuturesAccount(PerpetualsBook, Account):
    ID_PATTERN = r"^[.A-Z:/a-z0-9_-]{1,36}$"

    def __init__(self, market):
        super().__init__(market)
        self.multi_assets = False
        self.credits = ZERO  # BNFCR, which a European account trades with
        self.single_lookups_fail = False  # algo orders answer -2013, and show only in the lists
        self.unsigned_agreements = set()  # TradFi symbols

    def refusal(self, kind):
        return ApiError(*REFUSALS[kind])

    def _check(self, order):
        if order.symbol in self.unsigned_agreements:
            raise ApiError(-4411, "Please sign TradFi-Perps agreement contract fapi.")
        super()._check(order)

    def _set_leverage(self, params):
        symbol, leverage = self.market.listing(params).symbol, params.integer("leverage", 0)
        self.set_leverage(symbol, leverage)
        return {"symbol": symbol, "leverage": leverage}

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
        return self.submit(order)

    def _post_algo(self, params):
        params.choice("algoType", "CONDITIONAL")
        order = self._parse(params, "api", "clientAlgoId", *ALGO_TYPES)
        order.stop_price = params.decimal("triggerPrice")
        if params.get("workingType") == "MARK_PRICE":
            self._by_mark.add(order)
        return self._view(self.submit(order))

    def _parse(self, params, by, id_name, *types):
        symbol, side = self.market.listing(params).symbol, params.choice("side", "BUY", "SELL")
        if (position_side := params.get("positionSide", "BOTH")) not in self._sides():
            raise ApiError(-4061, "Order's position side does not match user's setting.")
        kind, client_id = params.choice("type", *types), self._client_id(params, id_name)
        reduce_only = params.get("reduceOnly") == "true"
        if self.hedge_mode:
            params.forbid("reduceOnly")
            reduce_only = self._closes(side, position_side)
        order = Order(symbol, side, kind, params.decimal("quantity"), client_id, by)
        order.reduce_only, order.position_side = reduce_only, position_side
        return order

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

    def _account(self, _):
        cash = {"walletBalance": text(self.wallet), "availableBalance": text(self.available())}
        credits = {"asset": "BNFCR", **dict.fromkeys(cash, text(self.credits))}
        return {"availableBalance": cash["availableBalance"], "assets": [{"asset": "USDT", **cash}, credits]}
