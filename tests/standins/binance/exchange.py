"""Binance's two markets, and its checks of a request."""

import hashlib
import hmac
import re
from decimal import Decimal
from urllib.parse import parse_qsl

from tests.standins.binance.faults import Fault
from tests.standins.binance.futures import FuturesAccount
from tests.standins.binance.listings import new_listing
from tests.standins.binance.market import MarketData
from tests.standins.binance.spot import SpotAccount
from tests.standins.binance.wire import ApiError, Params
from tests.standins.matching.exchange import Books
from tests.standins.matching.wire import Reply, Request

KEY = "simulated-binance-key"
SECRET = "simulated-binance-secret"
LISTEN_KEY = "simulated-listen-key"


class Exchange(Books):
    keys = (KEY, SECRET)
    quote = "USDT"
    faults = {  # noqa: RUF012
        "timeout": Fault.error(-1007, status=504, executes=True),
        "overloaded": Fault.error(-1008, status=503),
        "rate limit": Fault.rate_limit(5),
        "ban": Fault.ban(40),
        "refusal": Fault.error(-4120),
        "clock": Fault.error(-1021),
        "region": Fault.error(0, "Service unavailable from a restricted location", status=451),
    }

    def __init__(self, clock=None):
        super().__init__(clock)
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
        self._public = self.markets["spot"].routes() | self.markets["futures"].routes()
        self._signed = self.spot.routes() | self.futures.routes()
        self._signed["GET", "/sapi/v1/account/apiRestrictions"] = lambda _: dict(self.rights)

    def add_symbol(self, symbol, price, markets=("spot", "futures"), **fields):
        for name in markets:
            self.markets[name].add(new_listing(name, symbol, **fields), Decimal(str(price)))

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

    def _read(self, method, path, query, body):
        params, is_write = (
            Params(parse_qsl(body) + parse_qsl(query)),
            method != "GET" and "listenKey" not in path,
        )
        order_id = params.get("newClientOrderId") if method == "POST" and path.endswith("/order") else None
        return Request(method, path, params, self.now(), is_write, order_id)

    def _execute(self, request, payload, headers):
        route, key = (request.method, request.path), headers.get("x-mbx-apikey")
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

    def _check_rights(self, request, key):
        if request.path.startswith("/fapi"):
            allowed = self.rights["enableFutures"]
        else:
            allowed = self.rights["enableSpotAndMarginTrading"] or not request.is_write
        if key != self.key or not allowed:
            raise refused_key()


def refused_key():
    return ApiError(-2015, "Invalid API-key, IP, or permissions for action.", 401)
