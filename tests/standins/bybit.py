"""Bybit's v5 routes and sockets, for a unified account."""

import hashlib
import hmac
import re
import uuid
from decimal import Decimal
from functools import cache, cached_property
from urllib.parse import unquote

from tests.standins.matching.book import Order
from tests.standins.matching.faults import Fault
from tests.standins.matching.gateway import Gateway, book, decimal
from tests.standins.matching.perpetuals import PerpetualsBook
from tests.standins.matching.prices import DAY, millis
from tests.standins.matching.wire import Refused, Reply, plain

WEEK = 7 * DAY
INTERVALS = {"1": "1m", "5": "5m", "15": "15m", "60": "1h", "240": "4h", "D": "1d"}
SIDES = ("BOTH", "LONG", "SHORT")  # by positionIdx
STATUSES = {"TRADING": "Trading", "SETTLING": "Closed"}
REFUSALS = {
    "halted": (110074, "This contract is not live"),
    "zero": (10001, "The number of contracts exceeds minimum limit allowed"),
    "too_large": (10001, "The number of contracts exceeds maximum limit allowed"),
    "step": (10001, "Qty invalid"),
    "tick": (10001, "Price invalid"),
    "duplicate": (110072, "OrderLinkedID is duplicate"),
    **dict.fromkeys(("too_high", "too_low"), (110003, "Order price exceeds the allowable range")),
    "notional": (110094, "Order does not meet minimum order value 5USDT"),
    "margin": (110007, "ab not enough for new order"),
    "bracket": (110090, "Order placement failed as your position may exceed the max limit"),
    "nothing_to_reduce": (110017, "current position is zero, cannot fix reduce-only order qty"),
    "passed": (110093, "expect Falling, but trigger_price >= current"),
    "attached": (10001, "StopLoss set for Buy position should lower than base_price"),
    "too_many_stops": (110009, "The number of stop orders exceeds the maximum allowable limit"),
    "leverage": (110013, "Cannot set leverage due to risk limit level"),
    **dict.fromkeys(("lower_leverage", "margin_for_leverage"), (110012, "Insufficient available balance")),
}


def reply(code, message, result=None):
    return Reply(200, {"retCode": code, "retMsg": message, "result": result or {}, "retExtInfo": {}})


def require(holds, code=10001, message="params error"):
    if not holds:
        raise Refused(reply(code, message))
    return holds


@cache
def opaque(number):
    """Bybit's ids do not count up."""
    return str(uuid.UUID(bytes=hashlib.md5(str(number).encode()).digest()))


class BybitAccount(PerpetualsBook):
    taker_rate = Decimal("0.00055")
    fired_orders_keep_their_id = True
    ends_stops_when_flat = True
    attached_when = "each fill"

    def __init__(self, market):
        super().__init__(market)
        self.set_margin_mode("ISOLATED_MARGIN")

    def set_margin_mode(self, mode):
        self.margin_mode = mode
        for symbol in self.market.listings:
            self.positions[symbol].margin_type = "ISOLATED" if mode == "ISOLATED_MARGIN" else "CROSSED"

    def refusal(self, kind):
        return Refused(reply(*REFUSALS[kind]))

    def trade_id(self, trade):
        return opaque(trade.id)

    def _enter_attached(self, stop):
        """It has no client id. `placed_as` is the name that the desk gives it."""
        self._enter(stop)
        stop.placed_as = f"{stop.carrier.client_id}x{opaque(stop.id).replace('-', '')}"

    def _view(self, order):
        waits = order.stop_price and not order.triggered
        status = {"FILLED": "Filled", "PARTIALLY_FILLED": "PartiallyFilled", "REJECTED": "Rejected"}.get(
            order.status
        )
        status = (
            status or (("New", "Untriggered") if order.is_open else ("Cancelled", "Deactivated"))[bool(waits)]
        )
        falls = (order.side == "SELL") == order.type.startswith("STOP")
        return {
            "orderId": opaque(order.id),
            "orderLinkId": order.client_id if order.by == "api" else "",
            "parentOrderLinkId": order.carrier.client_id if order.carrier else "",
            "stopOrderType": "PartialStopLoss" if order.carrier else "Stop" if order.stop_price else "",
            "symbol": self.market.listings[order.symbol].name,
            "side": order.side.title(),
            "orderType": "Limit" if order.type == "LIMIT" else "Market",
            "price": plain(order.price or self.market.last(order.symbol)),  # a market order shows one too
            "qty": plain(order.quantity),
            "cumExecQty": plain(order.filled),
            "orderStatus": status,
            "timeInForce": order.time_in_force,
            "positionIdx": SIDES.index(order.position_side),
            "reduceOnly": order.reduce_only,
            "triggerPrice": plain(order.stop_price) if order.stop_price else "",
            "triggerDirection": 1 + falls if order.stop_price else 0,
            "createdTime": str(order.placed_at),
            "updatedTime": str(self.market.now()),
        }

    def _event(self, order):
        return {"topic": "order", "data": [self._view(order)]}


class Bybit(Gateway):
    keys = ("simulated-bybit-key", "simulated-bybit-secret")
    account_type = BybitAccount
    socket_paths = ("/v5/public/linear", "/v5/public/spot", "/v5/private")
    own_coins = (
        ("1000PEPE", "0.01 0.0000001 100", {}),
        ("1000SHIB", "0.012 0.000001 10", {"name": "SHIB1000USDT"}),
    )
    faults = {  # noqa: RUF012
        "timeout": Fault(True, reply(10000, "Server Timeout")),
        "overloaded": Fault(reply=reply(10016, "Internal server error")),
        "rate limit": Fault(reply=reply(10006, "Too many visits!")),
        "ban": Fault(reply=Reply(403, "403 Forbidden: access too frequent"), blocks_for=600),
        "refusal": Fault(reply=reply(110066, "Trading is currently not allowed")),
        "clock": Fault(reply=reply(10002, "invalid request, please check your server timestamp")),
        "region": Fault(reply=Reply(403, "The distribution is configured to block access from your country")),
    }

    def __init__(self, clock=None):
        super().__init__(clock)
        self.rights = {"ContractTrade": ["Order", "Position"], "Wallet": [], "Spot": []}
        self.read_only, self.ips, self.unified = False, ["203.0.113.5"], True
        self.restarted_at = 0  # the real-time route has forgotten the orders that ended before this

    def listing_fields(self, coin, market):
        return {"name": coin + self.quote, "max_stops": 10}

    def answer(self, connection, message):
        done = {"op": message["op"], "success": True}
        if message["op"] == "auth":
            key, expires, signature = message["args"]
            is_valid = key == self.keys[0] and signature == self._signed(f"GET/realtime{expires}")
            connection.logged_in = done["success"] = is_valid and expires > self.now()
        elif message["op"] == "subscribe":
            is_allowed = (
                connection.logged_in if "private" in connection.path else "order" not in message["args"]
            )
            done["success"] = is_allowed and ("spot" not in connection.path or len(message["args"]) <= 10)
            connection.streams.update(message["args"] if done["success"] else ())
        elif message["op"] == "unsubscribe":
            connection.streams.difference_update(message["args"])
        return done

    def price_messages(self, connection, market, listing):
        topic = f"tickers.{listing.name}"
        if topic not in connection.streams or connection.path.endswith("spot") != (market.name == "spot"):
            return []
        row, last = self._ticker(market, listing), connection.sent.get(topic, {})
        connection.sent[topic] = row
        if market.name == "spot" or not last:
            return [{"topic": topic, "type": "snapshot", "data": row}]
        changed = {key: value for key, value in row.items() if key == "symbol" or value != last[key]}
        return [{"topic": topic, "type": "delta", "data": changed}]

    def account_messages(self, connection, event):
        return [event] if "order" in connection.streams else []

    def _purpose(self, method, path, params):
        return method == "POST", params.get("orderLinkId") if path == "/v5/order/create" else None

    @cached_property
    def _routes(self):
        return {
            "GET market/time": lambda _: {
                "timeSecond": str(self.now() // 1000),
                "timeNano": f"{self.now()}000000",
            },
            "GET market/instruments-info": self._instruments,
            "GET market/tickers": self._tickers,
            "GET market/orderbook": self._order_book,
            "GET market/kline": self._klines,
            "GET market/funding/history": self._funding_rates,
            "POST order/create": self._create,
            "POST order/cancel": self._cancel,
            "GET order/realtime": self._realtime,
            "GET order/history": self._history,
            "GET execution/list": self._executions,
            "GET position/list": self._positions,
            "POST position/set-leverage": self._set_leverage,
            "GET account/info": self._account,
            "GET account/wallet-balance": self._wallet,
            "GET user/query-api": self._key,
        }

    def _execute(self, request, payload, headers):
        assert "referer" not in headers, f"A request with a broker's id: {headers['referer']}"
        name = f"{request.method} {request.path.removeprefix('/v5/')}"
        if self.over_limit("address", 600, 5):
            self._blocked = (self._true_time() + 600_000, self.faults["ban"].reply)
            return self.faults["ban"].reply
        if name not in self._routes:
            return Reply(404, "Not found")
        if "market/" not in name:
            stamp, window = headers.get("x-bapi-timestamp", "0"), headers.get("x-bapi-recv-window", "")
            require(headers.get("x-bapi-api-key") == self.keys[0], 10003, "API key is invalid.")
            signature = self._signed(stamp + self.keys[0] + window + payload)
            require(headers.get("x-bapi-sign") == signature, 10004, "error sign!")
            if not -1000 < self.now() - int(stamp) <= int(window or 5000):
                return self.faults["clock"].reply
            may_write = not self.read_only and self.rights["ContractTrade"]
            require(may_write or not request.is_write, 10005, "Permission denied")
            if self.over_limit(name, 10 if request.is_write else 50, 1):
                return self.faults["rate limit"].reply
        return reply(0, "OK", self._routes[name](request.params))

    def _signed(self, text):
        return hmac.new(self.keys[1].encode(), text.encode(), hashlib.sha256).hexdigest()

    def _market(self, params):
        require(params.get("category") in ("linear", "spot"))
        return self.markets["spot" if params["category"] == "spot" else "futures"]

    def _named(self, params):
        listing = self.named(params.get("symbol"), self._market(params).name)
        return require(listing, 10001, "params error: symbol invalid")

    def _scope(self, params):
        """The desk's symbols that a query covers."""
        require(params.get("category") == "linear")
        if "symbol" in params:
            return [self._named(params).symbol]
        require(params.get("settleCoin") == "USDT", 10001, "Missing some parameters that must be filled in")
        return self.futures.market.known()

    def _period(self, params):
        start, end = (int(params.get(key, 0)) for key in ("startTime", "endTime"))
        end = end or (start + WEEK if start else self.now())
        require(
            0 <= end - (start := start or end - WEEK) <= WEEK, 10001, "The time range cannot exceed 7 days"
        )
        return range(start, end + 1)

    def _page(self, rows, params, default, most):
        """A cursor comes percent-encoded, and even with the last page."""
        limit, start = (
            int(params.get("limit", default)),
            int(unquote(params.get("cursor", "0")).split(":")[0]),
        )
        require(1 <= limit <= most)
        page = rows[start : start + limit]
        return {"list": page, "nextPageCursor": f"{start + limit}%3A1%2C2" if page else ""}

    def _instruments(self, params):
        market, rows = self._market(params), []
        for listing in map(market.listings.get, market.known()):
            step, status = plain(listing.step), STATUSES.get(listing.status, "Delivering")
            row = {"symbol": listing.name, "quoteCoin": "USDT", "status": status}
            row["priceFilter"] = {"tickSize": plain(listing.tick)}
            row["lotSizeFilter"] = lot = {"minOrderQty": step, "maxOrderQty": plain(listing.max_quantity)}
            if market.name == "spot":
                lot |= {"basePrecision": step, "minOrderAmt": plain(listing.min_notional)}
            else:
                lot |= {"qtyStep": step, "minNotionalValue": plain(listing.min_notional)}
                row |= {"contractType": "LinearPerpetual", "deliveryTime": str(listing.delivery_date)}
            rows += [row] * (status == params.get("status", "Trading"))
        if rows and market.name == "futures":
            rows.append(rows[0] | {"symbol": "BTCPERP", "quoteCoin": "USDC"})
            rows.append(rows[0] | {"symbol": "BTCUSDT-25DEC26", "contractType": "LinearFutures"})
        return self._page(rows, params, 500, 1000)

    def _ticker(self, market, listing):
        symbol = listing.symbol
        opened, _, _, last, _, turnover = map(plain, market.day(symbol))
        row = {"symbol": listing.name, "lastPrice": last, "prevPrice24h": opened, "turnover24h": turnover}
        row |= {
            "bid1Price": plain(market.touch(symbol, "SELL")),
            "ask1Price": plain(market.touch(symbol, "BUY")),
        }
        contract = {"markPrice": plain(market.reference(symbol)), "fundingRate": plain(market.funding_rate)}
        return row if market.name == "spot" else row | contract

    def _tickers(self, params):
        market = self._market(params)
        listings = [self._named(params)] if "symbol" in params else map(market.listings.get, market.known())
        return {"list": [self._ticker(market, listing) for listing in listings]}

    def _order_book(self, params):
        sides = book(self._market(params), self._named(params), int(params.get("limit", 25)))
        return {
            key: [list(map(plain, level)) for level in side] for key, side in zip("ba", sides, strict=True)
        }

    def _klines(self, params):
        interval, start = require(INTERVALS.get(params.get("interval"))), int(params.get("start", 0))
        period = (start - start % millis(interval), int(params.get("end", self.now())))
        limit = min(int(params.get("limit", 200)), 1000)
        bars = self._market(params).bars(self._named(params).symbol, interval, *period, limit, newest=True)
        return {"list": [[str(at), *map(plain, values), "0"] for at, *values in reversed(bars)]}

    def _funding_rates(self, params):
        require("endTime" in params or "startTime" not in params)
        start, end = int(params.get("startTime", 0)), int(params.get("endTime", self.now()))
        rows = [
            {"symbol": self._named(params).name, "fundingRate": plain(rate), "fundingRateTimestamp": str(at)}
            for at, rate in reversed(self.futures.market.funding_rates)
            if start <= at <= end
        ]
        return {"list": rows[: min(int(params.get("limit", 200)), 200)]}

    def _create(self, params):
        account, [symbol] = self.futures, self._scope(params)
        name, side = params.get("orderLinkId", ""), params.get("side")
        require(re.fullmatch(r"[\w-]{0,36}", name, re.ASCII) and side in ("Buy", "Sell"))
        require(
            params.get("orderType") in ("Market", "Limit")
            and isinstance(params.get("reduceOnly", False), bool)
        )
        if name and any(order.client_id == name for order in account.orders):
            raise account.refusal("duplicate")
        position = SIDES[params.get("positionIdx", 0)]
        require(position in account._sides(), 10001, "position idx not match position mode")
        order = Order(
            symbol, side.upper(), params["orderType"].upper(), require(decimal(params.get("qty"))), name
        )
        order.position_side, order.reduce_only = position, params.get("reduceOnly", False)
        require(not account.hedge_mode or order.reduce_only == account._closes(order.side, position))
        order.time_in_force = params.get("timeInForce", "GTC") if order.type == "LIMIT" else "IOC"
        if order.type == "LIMIT":
            order.price = require(decimal(params.get("price")))
        if "triggerPrice" in params:
            require(params.get("triggerDirection") in (1, 2) and order.type == "MARKET")
            order.stop_price = require(decimal(params["triggerPrice"]))
            is_stop = (params["triggerDirection"] == 2) == (order.side == "SELL")
            order.type = "STOP_MARKET" if is_stop else "TAKE_PROFIT_MARKET"
            if params.get("triggerBy") == "MarkPrice":
                account._by_mark.add(order)
        if "stopLoss" in params:
            assert params.get("tpslMode") == "Partial", f"A stop for the whole position: {params}"
            require(not order.reduce_only and params.get("slOrderType", "Market") == "Market")
            require(params.get("slTriggerBy", "LastPrice") == "LastPrice")
            account.attach(order, require(decimal(params["stopLoss"])))
        return {"orderId": opaque(account.submit(order).id), "orderLinkId": name}

    def _asked_for(self, params):
        """Newest first."""
        symbols = self._scope(params)
        field = next((field for field in ("orderId", "orderLinkId") if field in params), None)
        orders = (order for order in reversed(self.futures.orders) if order.symbol in symbols)
        return [order for order in orders if not field or order.views[0][1][field] == params[field]], field

    def _cancel(self, params):
        orders, field = self._asked_for(params)
        require(field and orders and orders[0].is_open, 110001, "order not exists or too late to cancel")
        self.futures._cancel(orders[0], "api")
        return {"orderId": opaque(orders[0].id), "orderLinkId": orders[0].client_id}

    def _realtime(self, params):
        orders, field = self._asked_for(params)
        ended_only, views = not field and params.get("openOnly") == "1", []
        for view in filter(None, map(self.futures._seen, orders)):
            if view["orderStatus"] in ("New", "PartiallyFilled", "Untriggered"):
                views += [view] * (not ended_only)
            elif (field or ended_only) and int(view["updatedTime"]) >= self.restarted_at:
                views.append(view)
        return self._page(views, params, 20, 50)

    def _history(self, params):
        period = self._period(params)
        views = [
            view
            for view in filter(None, map(self.futures._seen, self._asked_for(params)[0]))
            if int(view["createdTime"]) in period
            and (view["cumExecQty"] != "0" or self.now() - int(view["updatedTime"]) < DAY)
        ]
        return self._page(views, params, 20, 50)

    def _executions(self, params):
        account, symbols, period = self.futures, self._scope(params), self._period(params)
        rows = [
            {
                "execId": account.trade_id(trade),
                "orderId": opaque(trade.order.id),
                "side": trade.order.side.title(),
                "execPrice": plain(trade.price),
                "execQty": plain(trade.quantity),
                "execFee": plain(trade.fee),
                "execType": "BustTrade" if trade.order.by == "exchange" else "Trade",
                "execTime": str(trade.at),
                "closedSize": plain(trade.quantity)
                if trade.order.reduce_only or trade.order.by == "exchange"
                else "0",
                "seq": trade.id,
            }
            for trade in account.trades
            if trade.order.symbol in symbols
        ]
        for paid in (paid for paid in account.funding if paid["symbol"] in symbols):
            amount, name = account.funded_amounts[paid["tranId"]], opaque(paid["tranId"])
            row = {
                "execId": name,
                "orderId": name,
                "side": "Buy" if amount > 0 else "Sell",
                "seq": paid["tranId"],
            }
            row |= {"execPrice": plain(account.market.last(paid["symbol"])), "execQty": plain(abs(amount))}
            rows.append(
                row
                | {
                    "execFee": plain(-Decimal(paid["income"])),
                    "execType": "Funding",
                    "execTime": str(paid["time"]),
                }
            )
        rows = [
            row
            for row in sorted(rows, key=lambda row: -row["seq"])
            if int(row["execTime"]) in period
            and account._visible(int(row["execTime"]))
            and all(params.get(key, row[key]) == row[key] for key in ("orderId", "execType"))
        ]
        return self._page(rows, params, 50, 100)

    def _positions(self, params):
        account, rows = self.futures, []
        for symbol in self._scope(params):
            for side in account._sides():
                amount = account.position(symbol, side).amount
                level = amount and account.liquidation_price(symbol, side)
                row = {"symbol": account.market.listings[symbol].name, "positionIdx": SIDES.index(side)}
                row |= {"size": plain(abs(amount)), "side": "Buy" if amount > 0 else "Sell" if amount else ""}
                row |= {
                    "leverage": str(account.positions[symbol].leverage),
                    "liqPrice": f"{level:.4f}" if level else "",
                }
                rows += [row] * bool(amount or "symbol" in params)
        return self._page(rows, params, 20, 200)

    def _set_leverage(self, params):
        [symbol], leverage = self._scope(params), require(decimal(params.get("buyLeverage")))
        require(params.get("sellLeverage") == params["buyLeverage"])
        require(leverage != self.futures.positions[symbol].leverage, 110043, "leverage not modified")
        self.futures.set_leverage(symbol, int(leverage))

    def _account(self, _):
        return {"marginMode": self.futures.margin_mode, "unifiedMarginStatus": 5 if self.unified else 1}

    def _wallet(self, params):
        require(params.get("accountType") == "UNIFIED" and self.unified)
        account = self.futures
        held = sum((position.margin for _, _, position in account.held()), Decimal(0))
        coin = {"coin": "USDT", "walletBalance": plain(account.wallet), "totalPositionIM": plain(held)}
        coin |= {
            "totalOrderIM": plain(account.wallet - held - account.available()),
            "locked": "0",
            "bonus": "0",
        }
        return {"list": [{"accountType": "UNIFIED", "totalAvailableBalance": "", "coin": [coin]}]}

    def _key(self, _):
        require(not self.demo, 10032, "Demo trading are not supported.")
        return {"readOnly": int(self.read_only), "permissions": self.rights, "ips": self.ips}
