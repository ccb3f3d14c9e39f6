"""How Binance shows orders and trades, on spot and on futures."""

from tests.standins.binance.wire import ApiError, text
from tests.standins.matching.book import Book


class Account(Book):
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
