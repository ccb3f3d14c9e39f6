"""The spot account: balances that orders lock, fees in what is received, and OCO lists."""

from collections import defaultdict
from decimal import Decimal

from tests.standins.binance.account import Account
from tests.standins.binance.wire import ApiError, Params, text
from tests.standins.matching.book import ZERO, Order, fee_on

DAY = 86_400_000
STOPS = ("STOP_LOSS", "STOP_LOSS_LIMIT")


class SpotAccount(Account):
    ID_PATTERN = r"^[a-zA-Z0-9-_]{1,36}$"

    def __init__(self, market):
        super().__init__(market)
        self.balances = defaultdict(Decimal, USDT=Decimal(10_000))  # free and locked together
        self.fee_rate = Decimal("0.001")
        self.pays_fees_in_bnb = False
        self.lists = {}  # id: (client id, legs)

    def deposit(self, asset, amount):
        self.balances[asset] += Decimal(amount)

    def locked(self, asset):
        locks = defaultdict(Decimal)
        for order in self.open_orders():
            needed, amount = self._needs(order)
            if needed == asset:
                shared = order.id if order.list_id == -1 else order.list_id
                locks[shared] = max(locks[shared], amount)
        return sum(locks.values(), ZERO)

    def free(self, asset):
        return self.balances[asset] - self.locked(asset)

    def owner_order(self, symbol, side, quantity, price=None, **more):
        """An order made by hand in the Binance app."""
        limit = {"type": "LIMIT", "price": str(price), "timeInForce": "GTC"} if price else {"type": "MARKET"}
        return self._place(
            Params(symbol=symbol, side=side, quantity=f"{Decimal(quantity):f}", **limit, **more), "owner"
        )

    def owner_close(self, symbol, quantity=None):
        """Cancels the desk's orders by hand and sells `quantity`, by default all that is free."""
        while ours := self.open_orders(symbol, by="api"):
            self.owner_cancel(ours[0])
        listing = self.market.listings[symbol]
        free = self.free(listing.base)
        return self.owner_order(symbol, "SELL", quantity or free - free % listing.step)

    def routes(self):
        routes = {
            ("POST", "order"): self._post_order,
            ("GET", "order"): self._get_order,
            ("DELETE", "order"): self._delete_order,
            ("POST", "orderList/oco"): self._post_oco,
            ("GET", "orderList"): self._get_list,
            ("GET", "openOrders"): lambda params: self._open_views(self.orders, params),
            ("GET", "myTrades"): lambda params: self._query_trades(params, DAY),
            ("GET", "account"): self._account,
        }
        return {(method, f"/api/v3/{path}"): route for (method, path), route in routes.items()}

    def _post_order(self, params):
        order = self._place(params, "api")
        shape = params.get("newOrderRespType", "FULL" if order.type in ("LIMIT", "MARKET") else "ACK")
        if shape == "ACK":
            return {"symbol": order.symbol, "orderId": order.id, "clientOrderId": order.client_id}
        return self._report(order)

    def _place(self, params, by):
        order = self._parse(params, by, "type", "price", "stopPrice", "timeInForce", "newClientOrderId")
        self._check([order])
        return self._accept(order)

    def _post_oco(self, params):
        fields = ("Type", "Price", "StopPrice", "TimeInForce", "ClientOrderId")
        legs = [
            self._parse(params, "api", *(place + name for name in fields)) for place in ("below", "above")
        ]
        below, above = (leg.stop_price or leg.price for leg in legs)
        if not above > self.market.last(params["symbol"]) > below:
            raise ApiError(-2010, "The relationship of the prices for the orders is not correct.")
        if sum(leg.type in STOPS for leg in legs) != 1:
            raise ApiError(-1168, "At least one OCO order must be contingent.")
        name = self._client_id(params, "listClientOrderId")
        if any(taken == name and any(leg.is_open for leg in old) for taken, old in self.lists.values()):
            raise ApiError(-2010, "Duplicate order sent.")
        self._check(legs)
        list_id = next(self._ids)
        self.lists[list_id] = (name, legs)
        for leg in legs:
            leg.list_id = list_id
            self._accept(leg)
        return self._list_report(list_id)

    def _parse(self, params, by, type_name, price_name, stop_name, force_name, id_name):
        listing = self.market.listing(params)
        kind = params.choice(type_name, "LIMIT", "LIMIT_MAKER", "MARKET", *STOPS)
        side, client_id = params.choice("side", "BUY", "SELL"), self._client_id(params, id_name)
        order = Order(listing.symbol, side, kind, params.decimal("quantity"), client_id, by)
        params.forbid("reduceOnly")
        if "LIMIT" in kind:
            order.price = params.decimal(price_name)
        else:
            params.forbid(price_name)
        if kind in STOPS:
            order.stop_price = params.decimal(stop_name)
        else:
            params.forbid(stop_name)
        if kind.endswith("LIMIT"):
            order.time_in_force = params.choice(force_name, "GTC", "IOC", "FOK")
        else:
            params.forbid(force_name)
        return order

    def _check(self, orders):
        symbol = orders[0].symbol
        listing, resting = self.market.listings[symbol], self.open_orders(symbol)
        if listing.status != "TRADING":
            raise ApiError(-2010, "Market is closed.")
        for order in orders:
            if failed := self._failed_filter(order, listing, resting):
                raise ApiError(-1013, f"Filter failure: {failed}")
            if order.type == "STOP_LOSS" and not listing.market_stop:
                raise ApiError(-2010, "Stop loss orders are not supported for this symbol.")
            if any(other.client_id == order.client_id for other in resting + orders if other is not order):
                raise ApiError(-2010, "Duplicate order sent.")
            if order.stop_price and order.fires_at(self.market.last(symbol)):
                raise ApiError(-2010, "Order would trigger immediately.")
            if order.type == "LIMIT_MAKER" and order.crosses(self.market.touch(symbol, order.side)):
                raise ApiError(-2010, "Order would immediately match and take.")
            asset, amount = self._needs(order)
            if amount > self.free(asset):
                raise ApiError(-2010, "Account has insufficient balance for requested action.")

    def _failed_filter(self, order, listing, resting):
        reference = self.market.reference(order.symbol)
        prices = [price for price in (order.price, order.stop_price) if price is not None]
        low, high = listing.buy_band if order.side == "BUY" else listing.sell_band
        stops = sum(other.type in STOPS for other in resting)
        failures = {
            "PRICE_FILTER": any(price < listing.tick or price % listing.tick for price in prices),
            "LOT_SIZE": order.quantity % listing.step or not 0 < order.quantity <= listing.max_quantity,
            "PERCENT_PRICE_BY_SIDE": any(
                not reference * low <= price <= reference * high for price in prices
            ),
            "NOTIONAL": order.quantity * min(prices, default=reference) < listing.min_notional,
            "MAX_NUM_ALGO_ORDERS": order.type in STOPS and stops >= listing.max_stops,
        }
        return next((name for name, failed in failures.items() if failed), None)

    def _needs(self, order):
        if order.side == "SELL":
            return self.market.listings[order.symbol].base, order.remaining
        return "USDT", order.remaining * (order.price or self.market.touch(order.symbol, "BUY"))

    def _settle(self, order, quantity, price, is_maker):
        moves = [(self.market.listings[order.symbol].base, quantity), ("USDT", quantity * price)]
        (asset, received), (spent_asset, spent) = moves if order.side == "BUY" else moves[::-1]
        self.balances[asset] += received
        self.balances[spent_asset] -= spent
        fee = fee_on(received, self.fee_rate)
        in_bnb = fee_on(quantity * price / self.market.last("BNBUSDT"), self.fee_rate * Decimal("0.75"))
        if self.pays_fees_in_bnb and self.free("BNB") >= in_bnb:
            fee, asset = in_bnb, "BNB"
        self.balances[asset] -= fee
        return fee, asset

    def _trigger(self, order):
        order.triggered = True
        self._expire_siblings(order)
        self._change(order, "NEW")
        self._match(order, is_maker=False)

    def _delete_order(self, params):
        order = self._to_cancel(self._on_symbol(params), params)
        self._cancel(order, "api", self._client_id(params, "newClientOrderId"))
        return self._report(order) if order.list_id == -1 else self._list_report(order.list_id)

    def _cancel(self, order, by, new_id):
        assert order.is_open
        for each in (order, *self._siblings(order)):
            each.client_id, each.cancelled_by = new_id, by
            self._change(each, "CANCELED")

    def _get_list(self, params):
        for list_id, (name, legs) in reversed(self.lists.items()):
            named = params.get("orderListId") == str(list_id) or params.get("origClientOrderId") == name
            if named and self._visible(legs[0].placed_at):
                return self._list_view(list_id, [self._seen(leg) for leg in legs])
        raise ApiError(-2018, "Order list does not exist.")

    def _list_view(self, list_id, views):
        executing = any(view["status"] in ("NEW", "PARTIALLY_FILLED") for view in views)
        return {
            "orderListId": list_id,
            "listClientOrderId": self.lists[list_id][0],
            "listOrderStatus": "EXECUTING" if executing else "ALL_DONE",
            "orders": [
                {name: view[name] for name in ("symbol", "orderId", "clientOrderId")} for view in views
            ],
        }

    def _list_report(self, list_id):
        reports = [self._report(leg) for leg in self.lists[list_id][1]]
        return self._list_view(list_id, reports) | {"orderReports": reports}

    def _report(self, order):
        report = self._view(order)
        del report["isWorking"]
        return report | ({"origClientOrderId": order.placed_as} if order.cancelled_by else {})

    def _view(self, order):
        return super()._view(order) | {
            "orderListId": order.list_id,
            "cummulativeQuoteQty": text(order.cost),
            "stopPrice": text(order.stop_price),
            # The docs leave open what an expired, unfired stop shows. This is the harsher reading.
            "isWorking": order.stop_price is None or order.triggered or order.status == "EXPIRED",
        }

    def _trade_fields(self, trade):
        return {"isBuyer": trade.order.side == "BUY", "isMaker": trade.is_maker}

    def _event(self, order):
        event = {"e": "executionReport", "s": order.symbol, "c": order.client_id, "i": order.id}
        return {"subscriptionId": 0, "event": event | {"X": order.status, "z": text(order.filled)}}

    def _account(self, params):
        shown = [asset for asset, total in self.balances.items() if total or "omitZeroBalances" not in params]
        balances = [{"asset": a, "free": text(self.free(a)), "locked": text(self.locked(a))} for a in shown]
        return {"canTrade": True, "balances": balances}
