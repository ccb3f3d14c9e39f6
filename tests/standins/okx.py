"""OKX's v5 routes and sockets, for an account in Futures mode."""

import base64
import hmac
import re
from datetime import datetime
from decimal import Decimal
from functools import cached_property, partial

from engine.clock import to_millis
from tests.standins.matching.book import Order
from tests.standins.matching.faults import Fault
from tests.standins.matching.gateway import Gateway, book, decimal
from tests.standins.matching.perpetuals import PerpetualsBook
from tests.standins.matching.prices import DAY, millis
from tests.standins.matching.wire import Refused, Reply, plain

BARS = {"1m": "1m", "5m": "5m", "15m": "15m", "1H": "1h", "4H": "4h", "1Dutc": "1d"}
SIDES = {"BOTH": "net", "LONG": "long", "SHORT": "short"}
# SOL's is not OKX's own, so that every schedule converts.
CONTRACTS = {"BTC": "0.01", "ETH": "0.1", "SOL": "0.1", "NEAR": "10", "DOGE": "100", "PEPE": "10000000"}
REFUSALS = {
    "halted": (51022, "Contract suspended"),
    "zero": (51020, "Your order should meet or exceed the minimum order amount."),
    "too_large": (51202, "Market order amount exceeds the maximum amount."),
    "step": (51121, "Order quantity must be a multiple of the lot size."),
    "tick": (51000, "Parameter px error"),
    "duplicate": (51016, "Duplicated clOrdId"),
    **dict.fromkeys(("too_high", "too_low"), (51006, "Order price is not within the price limit")),
    "margin": (51008, "Order failed. Insufficient USDT margin in account"),
    "bracket": (51004, "Order failed. The sum of order size and positions exceeds the tier limit."),
    "nothing_to_reduce": (51169, "Order failed because you don't have any positions in this direction"),
    "passed": (51280, "SL trigger price must be less than the last price"),
    "attached": (51051, "Your SL price should be lower than the primary order price."),
    "too_many_stops": (51261, "Maximum 100 pending stop orders."),
    "leverage": (59102, "Leverage exceeds the maximum limit."),
    **dict.fromkeys(("lower_leverage", "margin_for_leverage"), (59108, "Your account leverage is too low")),
}


def failure(code, message, status=200):
    return Reply(status, {"code": str(code), "msg": message, "data": []})


def order_failure(code, message):
    row = {"ordId": "", "sCode": str(code), "sMsg": message}
    return Refused(Reply(200, {"code": "1", "msg": "All operations failed", "data": [row]}))


def require(holds, code=51000, message="Parameter error", status=200):
    if not holds:
        raise Refused(failure(code, message, status))
    return holds


class OkxAccount(PerpetualsBook):
    """It keeps isolated positions only. An order on cross margin is an error in the test."""

    ends_stops_when_flat = True
    attached_when = "ended"
    attached_outlives_position = True

    def __init__(self, market):
        super().__init__(market)
        for symbol in market.listings:
            self.positions[symbol].margin_type, self.positions[symbol].leverage = "ISOLATED", 3

    def refusal(self, kind):
        return order_failure(*REFUSALS[kind])

    def _view(self, order):
        listing, algo = self.market.listings[order.symbol], order.parent or order
        name = order.client_id if order.by == "api" else ""
        row = {"instId": listing.name, "side": order.side.lower(), "posSide": SIDES[order.position_side]}
        row |= {
            "sz": plain(order.quantity / listing.coins),
            "tdMode": "isolated",
            "uTime": str(self.market.now()),
        }
        row |= (
            {"algoId": str(algo.id), "algoClOrdId": name}
            if algo.stop_price
            else {"algoId": "", "algoClOrdId": ""}
        )
        row |= {"clOrdId": "" if algo.stop_price else name, "slTriggerPx": "", "tpTriggerPx": ""}
        if order.stop_price:
            state = {"NEW": "live", "FINISHED": "effective", "REJECTED": "order_failed"}.get(
                order.status, "canceled"
            )
            fired = [str(order.child.id)] if order.child and self.names_fired_orders else []
            row["slTriggerPx" if order.type.startswith("STOP") else "tpTriggerPx"] = plain(order.stop_price)
            return row | {
                "ordType": "conditional",
                "state": state,
                "ordId": "".join(fired),
                "ordIdList": fired,
            }
        state = {"NEW": "live", "PARTIALLY_FILLED": "partially_filled", "FILLED": "filled"}.get(
            order.status, "canceled"
        )
        row |= {
            "ordId": str(order.id),
            "ordType": "ioc" if order.time_in_force == "IOC" else order.type.lower(),
        }
        row["px"] = plain(order.price) if order.price else ""
        return row | {"state": state, "accFillSz": plain(order.filled / listing.coins)}

    def _event(self, order):
        channel = "orders-algo" if order.stop_price else "orders"
        return {"arg": {"channel": channel, "instType": "SWAP"}, "data": [self._view(order)]}


class Okx(Gateway):
    keys = ("simulated-okx-key", "simulated-okx-secret", "simulated-okx-passphrase")
    account_type = OkxAccount
    socket_paths = ("/ws/v5/public", "/ws/v5/private")
    own_coins = (("PEPE", "0.00001 0.000000001 1000000", {}),)
    faults = {  # noqa: RUF012
        "timeout": Fault(True, failure(50004, "API endpoint request timeout", 400)),
        "overloaded": Fault(reply=failure(50013, "Systems are busy. Please try again later.", 503)),
        "rate limit": Fault(reply=failure(50011, "Too Many Requests", 429)),
        "ban": Fault(reply=Reply(403, "<html>Forbidden</html>"), blocks_for=40),
        "refusal": Fault(reply=order_failure(51024, "Trading account is blocked.").reply),
        "clock": Fault(reply=failure(50102, "Timestamp request expired", 401)),
        "region": Fault(reply=failure(50121, "You can't access our services through the IP address.", 401)),
    }

    def __init__(self, clock=None):
        super().__init__(clock)
        self.config = {
            "acctLv": "2",
            "ctIsoMode": "automatic",
            "perm": "read_only,trade",
            "ip": "203.0.113.5",
        }
        self.cross_positions = []  # rows of the owner's

    def listing_fields(self, coin, market):
        if market == "spot":
            return {"name": f"{coin}-USDT"}
        contract = {"name": f"{coin}-USDT-SWAP", "coins": Decimal(CONTRACTS.get(coin, 1))}
        return contract | {"min_notional": 0, "max_stops": 100}

    def answer(self, connection, message):
        if message["op"] == "login":
            [given] = message["args"]
            signature = self._signed(f"{given['timestamp']}GET/users/self/verify")
            is_fresh = abs(self.now() / 1000 - int(given["timestamp"])) < 30
            wanted = (self.keys[0], self.keys[2], signature)
            connection.logged_in = (
                is_fresh and (given["apiKey"], given["passphrase"], given["sign"]) == wanted
            )
            return (
                {"event": "login", "code": "0"}
                if connection.logged_in
                else {"event": "error", "code": "60009"}
            )
        streams = {arg.get("instId", arg["channel"]) for arg in message["args"]}
        if "orders" in streams and not connection.logged_in:
            return {"event": "error", "code": "60011", "msg": "Please log in"}
        (connection.streams.update if message["op"] == "subscribe" else connection.streams.difference_update)(
            streams
        )
        return {"event": message["op"], "arg": message["args"][0]}

    def price_messages(self, connection, market, listing):
        if listing.name not in connection.streams:
            return []
        return [
            {"arg": {"channel": "tickers", "instId": listing.name}, "data": [self._ticker(market, listing)]}
        ]

    def account_messages(self, connection, event):
        return [event] if event["arg"]["channel"] in connection.streams else []

    def _purpose(self, method, path, params):
        places = method == "POST" and path.endswith(("trade/order", "trade/order-algo"))
        return method == "POST", params.get("algoClOrdId", params.get("clOrdId")) if places else None

    @cached_property
    def _routes(self):
        """With the requests that each allows in two seconds."""
        return {
            "GET public/time": (10, lambda _: [{"ts": str(self.now())}]),
            "GET public/instruments": (20, self._instruments),
            "GET public/funding-rate": (
                10,
                lambda _: [{"fundingRate": plain(self.futures.market.funding_rate)}],
            ),
            "GET public/funding-rate-history": (10, self._funding_rates),
            "GET market/ticker": (20, lambda params: [self._ticker(*self._named(params))]),
            "GET market/tickers": (20, lambda params: [self._ticker(*one) for one in self._of_type(params)]),
            "GET market/books": (40, self._order_book),
            "GET market/candles": (40, partial(self._candles, kept=1440)),
            "GET market/history-candles": (20, partial(self._candles, kept=10**7)),
            "POST trade/order": (60, self._place),
            "POST trade/order-algo": (20, self._place_algo),
            "POST trade/cancel-order": (60, partial(self._cancel, algo=False)),
            "POST trade/cancel-algos": (
                20,
                lambda listed: self._cancel(require(isinstance(listed, list) and listed)[0], algo=True),
            ),
            "GET trade/order": (60, partial(self._get, algo=False)),
            "GET trade/order-algo": (20, partial(self._get, algo=True)),
            "GET trade/orders-pending": (60, partial(self._pending, algo=False)),
            "GET trade/orders-algo-pending": (20, partial(self._pending, algo=True)),
            "GET trade/fills": (60, partial(self._fills, days=3)),
            "GET trade/fills-history": (10, partial(self._fills, days=90)),
            "GET account/bills": (10, partial(self._bills, days=7)),
            "GET account/bills-archive": (5, partial(self._bills, days=90)),
            "GET account/positions": (10, self._positions),
            "GET account/config": (5, self._config),
            "GET account/balance": (10, self._balance),
            "GET account/leverage-info": (20, self._leverage),
            "POST account/set-leverage": (20, self._set_leverage),
        }

    def _execute(self, request, payload, headers):
        name = f"{request.method} {request.path.removeprefix('/api/v5/')}"
        most, route = require(self._routes.get(name), 404, "Not Found", 404)
        if "trade/" in name or "account/" in name:
            self._authenticate(request, payload, headers)
        if self.over_limit(name, most, 2):
            return self.faults["rate limit"].reply
        return Reply(200, {"code": "0", "msg": "", "data": route(request.params)})

    def _authenticate(self, request, payload, headers):
        stamp, asked = (
            headers.get("ok-access-timestamp", ""),
            "?" if payload and request.method == "GET" else "",
        )
        signature = self._signed(stamp + request.method + request.path + asked + payload)
        require(headers.get("ok-access-key") == self.keys[0], 50111, "Invalid OK-ACCESS-KEY", 401)
        require(headers.get("ok-access-passphrase") == self.keys[2], 50105, "Passphrase incorrect", 401)
        require(headers.get("ok-access-sign") == signature, 50113, "Invalid Sign", 401)
        is_demo = headers.get("x-simulated-trading") == "1"
        require(is_demo == self.demo, 50101, "APIKey does not match current environment.", 401)
        if abs(self.now() - to_millis(datetime.fromisoformat(stamp))) > 30_000:
            raise Refused(self.faults["clock"].reply)
        require(
            int(headers.get("exptime", self.now())) >= self.now(), 50036, "expTime can't be earlier than now"
        )
        may_write = "trade" in self.config["perm"]
        require(may_write or not request.is_write, 50120, "This API key doesn't have permission", 401)

    def _signed(self, text):
        return base64.b64encode(hmac.digest(self.keys[1].encode(), text.encode(), "sha256")).decode()

    def _named(self, params):
        market = "futures" if params.get("instId", "").endswith("SWAP") else "spot"
        listing = require(self.named(params.get("instId"), market), 51001, "Instrument ID doesn't exist.")
        return self.markets[market], listing

    def _of_type(self, params):
        market = self.markets[require({"SWAP": "futures", "SPOT": "spot"}.get(params.get("instType")))]
        return [(market, market.listings[symbol]) for symbol in market.known()]

    def _page(self, rows, params, field, **period):
        """Newest first. `after` asks for older ones."""
        if "instId" in params:
            self._named(params)
        require(int(params.get("limit", 100)) <= 100)
        oldest = max(int(params.get("begin", 0)), self.now() - period.get("days", 10**4) * DAY)
        found = [
            row
            for row in reversed(rows)
            if int(row[field]) < int(params.get("after", 10**20))
            and int(row.get("ts", self.now())) > oldest
            and all(
                params.get(key, row.get(key)) == row.get(key)
                for key in ("instId", "ordId", "type", "mgnMode")
            )
        ]
        return found[: int(params.get("limit", 100))]

    def _instruments(self, params):
        rows = []
        for market, listing in self._of_type(params):
            lot, largest = plain(listing.step / listing.coins), plain(listing.max_quantity / listing.coins)
            row = {"instId": listing.name, "state": "live" if listing.status == "TRADING" else "suspend"}
            row |= {"tickSz": plain(listing.tick), "lotSz": lot, "minSz": lot, "maxLmtSz": largest}
            row |= {"expTime": str(listing.delivery_date or ""), "maxMktSz": largest, "maxStopSz": largest}
            is_spot = market.name == "spot"
            rows.append(
                row | {"ctVal": "" if is_spot else plain(listing.coins), "ctMult": "" if is_spot else "1"}
            )
        announced = dict.fromkeys(rows[0], "") | {"instId": "NEW-USDT-SWAP", "state": "preopen"}
        return [*rows, rows[0] | {"instId": "BTC-USD-SWAP", "ctVal": "100"}, announced]

    def _ticker(self, market, listing):
        opened, _, _, last, volume, turnover = map(plain, market.day(listing.symbol))
        bid, ask = (plain(market.touch(listing.symbol, side)) for side in ("SELL", "BUY"))
        row = {"instId": listing.name, "last": last, "bidPx": bid, "askPx": ask, "open24h": opened}
        return row | {"volCcy24h": turnover if market.name == "spot" else volume}

    def _order_book(self, params):
        market, listing = self._named(params)
        bids, asks = (
            [[plain(price), plain(size / listing.coins), "0", "1"] for price, size in side]
            for side in book(market, listing, int(params.get("sz", 1)))
        )
        return [{"bids": bids, "asks": asks}]

    def _candles(self, params, kept):
        (market, listing), interval = self._named(params), require(BARS.get(params.get("bar")))
        period = (max(0, self.now() - kept * millis(interval)), int(params.get("after", self.now() + 1)) - 1)
        bars = market.bars(
            listing.symbol, interval, *period, min(int(params.get("limit", 100)), 300), newest=True
        )
        rows = []
        for at, *prices, volume in reversed(bars):
            turnover = volume * prices[-1]
            volumes = (volume / listing.coins, turnover if market.name == "spot" else volume, turnover)
            rows.append(
                [str(at), *map(plain, (*prices, *volumes)), str(int(at + millis(interval) <= self.now()))]
            )
        return rows

    def _funding_rates(self, params):
        name, rates = self._named(params)[1].name, self.futures.market.funding_rates
        rows = [
            {"instId": name, "fundingTime": str(at), "fundingRate": "0.9", "realizedRate": plain(rate)}
            for at, rate in rates
        ]
        return self._page(rows, params, "fundingTime")

    def _parse(self, params, id_name):
        assert params.get("tdMode") == "isolated", f"An order on cross margin: {params}"
        assert "tag" not in params, f"An order with a broker's tag: {params}"
        account, listing, name = self.futures, self._named(params)[1], params.get(id_name, "")
        if self.config["acctLv"] == "1":
            raise order_failure(51010, "You can't complete this request under your current account mode.")
        require(re.fullmatch("[A-Za-z0-9]{0,32}", name) and params.get("side") in ("buy", "sell"))
        position = {name: side for side, name in SIDES.items()}.get(params.get("posSide", "net"))
        if position not in account._sides():
            raise order_failure(51000, "Parameter posSide error")
        size = require(decimal(params.get("sz"))) * listing.coins
        order = Order(listing.symbol, params["side"].upper(), "MARKET", size, name, position_side=position)
        reduces = account._closes(order.side, position) if account.hedge_mode else params.get("reduceOnly")
        order.reduce_only = reduces is True
        return order

    def _place(self, params):
        order = self._parse(params, "clOrdId")
        require(params.get("ordType") in ("market", "limit", "ioc"))
        if params["ordType"] != "market":
            order.type, order.price = "LIMIT", require(decimal(params.get("px")))
            order.time_in_force = "IOC" if params["ordType"] == "ioc" else "GTC"
        for stop in params.get("attachAlgoOrds", ()):
            name = stop.get("attachAlgoClOrdId", "")
            require(re.fullmatch("[A-Za-z0-9]{0,32}", name) and stop.get("slOrdPx") == "-1")
            require(not order.reduce_only and stop.get("slTriggerPxType", "last") == "last")
            self.futures.attach(order, require(decimal(stop.get("slTriggerPx"))), name)
            order.attached.reduce_only = self.futures.hedge_mode  # the docs promise no more
        return [
            {
                "ordId": str(self.futures.submit(order).id),
                "clOrdId": order.client_id,
                "sCode": "0",
                "sMsg": "",
            }
        ]

    def _place_algo(self, params):
        order, leg = self._parse(params, "algoClOrdId"), "sl" if "slTriggerPx" in params else "tp"
        require(params.get("ordType") == "conditional" and params.get(f"{leg}OrdPx") == "-1")
        require(params.get("cxlOnClosePos") is True and params.get("reduceOnly") is True)
        order.type = "STOP_MARKET" if leg == "sl" else "TAKE_PROFIT_MARKET"
        order.stop_price = require(decimal(params.get(f"{leg}TriggerPx")))
        if params.get(f"{leg}TriggerPxType") == "mark":
            self.futures._by_mark.add(order)
        return [{"algoId": str(self.futures.submit(order).id), "sCode": "0", "sMsg": ""}]

    def _asked_for(self, params, algo):
        """After an id is used again, it names the newest."""
        fields = ("algoId", "algoClOrdId") if algo else ("ordId", "clOrdId")
        field = require(next((field for field in fields if params.get(field)), None))
        if not algo:
            self._named(params)
        orders = (order for order in reversed(self.futures.orders) if bool(order.stop_price) == algo)
        return next((order for order in orders if order.views[0][1][field] == params[field]), None)

    def _get(self, params, algo):
        view = (order := self._asked_for(params, algo)) and self.futures._seen(order)
        require(view, 51603, "Order does not exist")
        is_dropped = view["state"] == "canceled" and view.get("accFillSz") == "0"
        require(not is_dropped or self.now() - int(view["uTime"]) < DAY // 12, 51603, "Order does not exist")
        return [view]

    def _cancel(self, params, algo):
        self._named(params)
        if not ((order := self._asked_for(params, algo)) and order.is_open):
            raise order_failure(
                51400, "Cancellation failed as the order has been filled, canceled or does not exist."
            )
        self.futures._cancel(order, "api")
        return [{"algoId" if algo else "ordId": str(order.id), "sCode": "0", "sMsg": ""}]

    def _pending(self, params, algo):
        require(not algo or params.get("ordType") in ("conditional", "oco", "conditional,oco"))
        views = map(
            self.futures._seen, (order for order in self.futures.orders if bool(order.stop_price) == algo)
        )
        rows = [view for view in views if view and view["state"] in ("live", "partially_filled")]
        return self._page(rows, params, "algoId" if algo else "ordId")

    def _fills(self, params, days):
        require(days == 3 or params.get("instType"))
        rows = []
        for trade in (trade for trade in self.futures.trades if self.futures._visible(trade.at)):
            order, listing = trade.order, self.futures.market.listings[trade.order.symbol]
            row = {key: order.views[0][1][key] for key in ("instId", "ordId", "clOrdId", "side", "posSide")}
            row |= {
                "billId": str(trade.id),
                "tradeId": "0" if order.by == "exchange" else str(trade.id + 10**6),
            }
            row |= {"fillPx": plain(trade.price), "fillSz": plain(trade.quantity / listing.coins)}
            rows.append(
                row
                | {"fee": plain(-trade.fee), "feeCcy": "USDT", "ts": str(trade.at), "fillTime": str(trade.at)}
            )
        return self._page(rows, params, "billId", days=days)

    def _bills(self, params, days):
        """On isolated margin, a payment changes the position's balance and not the account's."""
        rows = [
            {"billId": str(paid["tranId"]), "instId": self.futures.market.listings[paid["symbol"]].name}
            | {
                "type": "8",
                "mgnMode": "isolated",
                "balChg": "0",
                "pnl": paid["income"],
                "ts": str(paid["time"]),
            }
            for paid in self.futures.funding
            if self.futures._visible(paid["time"])
        ]
        return self._page(rows, params, "billId", days=days)

    def _positions(self, params):
        rows, symbol = [*self.cross_positions], self._named(params)[1].symbol if "instId" in params else None
        for name, side, position in self.futures.held(symbol):
            listing, level = self.futures.market.listings[name], self.futures.liquidation_price(name, side)
            size = (position.amount if side == "BOTH" else abs(position.amount)) / listing.coins
            row = {"instId": listing.name, "mgnMode": "isolated", "posSide": SIDES[side], "pos": plain(size)}
            rows.append(row | {"liqPx": f"{level:.10f}" if level else ""})
        return rows

    def _config(self, _):
        return [self.config | {"posMode": "long_short_mode" if self.futures.hedge_mode else "net_mode"}]

    def _balance(self, _):
        account = self.futures
        result = sum(
            (one.amount * (account.market.last(name) - one.entry) for name, _, one in account.held()),
            Decimal(0),
        )
        row = {"ccy": "USDT", "eq": plain(account.wallet + result), "upl": plain(result)}
        return [{"details": [row | {"availBal": plain(account.available())}]}]

    def _leverage(self, params):
        require(params.get("mgnMode") == "isolated")
        lever = str(self.futures.positions[self._named(params)[1].symbol].leverage)
        return [{"posSide": SIDES[side], "lever": lever} for side in self.futures._sides()]

    def _set_leverage(self, params):
        sides = ("long", "short") if self.futures.hedge_mode else (None,)
        require(params.get("mgnMode") == "isolated" and params.get("posSide") in sides)
        self.futures.set_leverage(self._named(params)[1].symbol, int(require(decimal(params.get("lever")))))
        return [params]
