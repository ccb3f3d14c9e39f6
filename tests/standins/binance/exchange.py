"""The exchange's books: synchronous, on an injected clock, and open to inspection."""

import hashlib
import hmac
import re
from decimal import Decimal
from urllib.parse import parse_qsl

from engine.clock import SystemClock, steady, to_millis
from tests.standins.binance.faults import ProcessKilled
from tests.standins.binance.futures import FuturesAccount
from tests.standins.binance.listings import new_listing
from tests.standins.binance.market import MarketData
from tests.standins.binance.spot import SpotAccount
from tests.standins.binance.wire import ApiError, Params, Reply, Request

KEY = "simulated-binance-key"
SECRET = "simulated-binance-secret"
LISTEN_KEY = "simulated-listen-key"


class Exchange:
    def __init__(self, clock=None):
        self.clock = clock or SystemClock()
        self.drift = 0.0  # seconds that the exchange's clock runs ahead of ours
        self.markets = {name: MarketData(name, self.now) for name in ("spot", "futures")}
        self.spot = SpotAccount(self.markets["spot"])
        self.futures = FuturesAccount(self.markets["futures"])
        self.accounts = {"spot": self.spot, "futures": self.futures}
        self.key, self.secret = KEY, SECRET
        self.rights = {
            "enableSpotAndMarginTrading": True,
            "enableFutures": True,
            "enableWithdrawals": False,
            "ipRestrict": True,
        }
        self.hook = None  # called with each Request; may return a Fault
        self.outage = None  # a Fault that every request meets
        self.requests = []
        self.ignored_retry_after = 0  # requests that came while a 429 or 418 was in force
        self.price_listeners = []
        self._scripted = []
        self._in_transit = []
        self._arriving_at = None
        self._blocked = (0, None)
        self._public = self.markets["spot"].routes() | self.markets["futures"].routes()
        self._signed = self.spot.routes() | self.futures.routes()
        self._signed["GET", "/sapi/v1/account/apiRestrictions"] = lambda _: dict(self.rights)

    def now(self):
        return self._arriving_at or self._true_time() + round(self.drift * 1000)

    def _true_time(self):
        """Setting the desk's clock does not move the exchange's."""
        return to_millis(steady(self.clock))

    def add_symbol(self, symbol, price, markets=("spot", "futures"), **fields):
        for name in markets:
            self.markets[name].add(new_listing(name, symbol, **fields), Decimal(str(price)))

    def set_price(self, symbol, price, *, at=None):
        """Moves both markets. With `at`, it writes the past, for candles."""
        self.catch_up()
        for market in self._listing(symbol):
            market.record(symbol, Decimal(str(price)), at)
            self.accounts[market.name].on_price(symbol)
            for listener in self.price_listeners:
                listener(market.name, symbol)

    def wick(self, symbol, price):
        """Goes to this price and back, unseen by the price stream. The nearest order is met first."""
        self.catch_up()
        for market in self._listing(symbol):
            account, start, tip = self.accounts[market.name], market.last(symbol), Decimal(str(price))
            levels = {order.stop_price or order.price for order in account.open_orders(symbol)}
            met = (level for level in levels if level and min(start, tip) < level < max(start, tip))
            for level in (*sorted(met, reverse=tip < start), tip, start):
                market.record(symbol, level)
                account.on_price(symbol)

    def set_candles(self, symbol, interval, candles):
        for market in self._listing(symbol):
            market.candles[symbol, interval] = list(candles)

    def set_status(self, symbol, status):
        for market in self._listing(symbol):
            market.listings[symbol].status = status

    def delist(self, symbol, *, vanishes=False):
        """Orders end and futures settle. The symbol then stays listed as not trading, or is unknown."""
        for market in self._listing(symbol):
            self.accounts[market.name].delist(symbol)
            market.listings[symbol].status = "BREAK" if market.name == "spot" else "SETTLING"
            if vanishes:
                market.vanished.add(symbol)

    def fail_next(self, fault, method=None, path=""):
        """One fault, for the next request with this method whose path ends so."""
        self._scripted.append((fault, method, path))

    def catch_up(self):
        """Lets delayed requests arrive, each at its own time."""
        due = [entry for entry in self._in_transit if entry[0] <= self.now()]
        self._in_transit = [entry for entry in self._in_transit if entry not in due]
        for arrival, execute in sorted(due, key=lambda entry: entry[0]):
            self._arriving_at = arrival
            execute()
        self._arriving_at = None

    def handle(self, method, path, query="", body="", headers=None):
        """The Reply, or None where the connection drops."""
        self.catch_up()
        request = Request(method, path, Params(parse_qsl(body) + parse_qsl(query)), self.now())
        self.requests.append(request)
        key = {name.lower(): value for name, value in (headers or {}).items()}.get("x-mbx-apikey")
        request.reply = self._deliver(request, lambda: self._execute(request, key, query + body))
        return request.reply

    def authenticate(self, key, payload, params):
        if key != self.key:
            raise refused_key()
        if (
            params["signature"]
            != hmac.new(self.secret.encode(), payload.encode(), hashlib.sha256).hexdigest()
        ):
            raise ApiError(-1022, "Signature for this request is not valid.")
        age = self.now() - int(params["timestamp"])
        if age <= -1000:
            raise ApiError(-1021, "Timestamp for this request was 1000ms ahead of the server's time.")
        if age > int(params.get("recvWindow", 5000)):
            raise ApiError(-1021, "Timestamp for this request is outside of the recvWindow.")

    def _listing(self, symbol):
        markets = [market for market in self.markets.values() if symbol in market.listings]
        assert markets, f"{symbol} is not listed; use add_symbol"
        return markets

    def _deliver(self, request, execute):
        until, refusal = self._blocked
        if (left := until - self._true_time()) > 0:
            self.ignored_retry_after += 1
            return Reply(refusal.status, refusal.body, {"Retry-After": str(-(-left // 1000))})
        fault = self.outage or self._scripted_fault(request) or (self.hook and self.hook(request))
        if not fault:
            return execute()
        if fault.blocks_for:
            self._blocked = (self._true_time() + fault.blocks_for * 1000, fault.reply)
        if fault.delay:
            self._in_transit.append((self.now() + round(fault.delay * 1000), execute))
        elif fault.executes:
            execute()
        if fault.kills:
            raise ProcessKilled
        return fault.reply

    def _scripted_fault(self, request):
        for index, (fault, method, path) in enumerate(self._scripted):
            if method in (None, request.method) and request.path.endswith(path):
                del self._scripted[index]
                return fault
        return None

    def _execute(self, request, key, payload):
        route = (request.method, request.path)
        try:
            if route in self._public:
                return Reply(200, self._public[route](request.params))
            if route == ("POST", "/fapi/v1/listenKey"):
                self._check_rights(request, key)
                return Reply(200, {"listenKey": LISTEN_KEY})
            if route not in self._signed:
                return Reply(404, "<html><body>Not found</body></html>")
            self.authenticate(key, re.sub(r"&?signature=\w*", "", payload), request.params)
            self._check_rights(request, key)
            return Reply(200, self._signed[route](request.params))
        except ApiError as error:
            return error.reply

    def _check_rights(self, request, key):
        if request.path.startswith("/fapi"):
            allowed = self.rights["enableFutures"]
        else:
            allowed = self.rights["enableSpotAndMarginTrading"] or not request.is_write
        if key != self.key or not allowed:
            raise refused_key()


def refused_key():
    return ApiError(-2015, "Invalid API-key, IP, or permissions for action.", 401)
