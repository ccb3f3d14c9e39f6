"""One market's public side: listings, prices and candles."""

import json

from engine.prices import INTERVALS
from tests.standins.binance.listings import default_listings
from tests.standins.binance.wire import ApiError, text
from tests.standins.matching.prices import Prices

FUNDING_PERIOD = 8 * 3_600_000


class MarketData(Prices):
    def __init__(self, name, now):
        super().__init__(name, now, default_listings(name))

    def listing(self, params):
        if params["symbol"] not in self.listings or params["symbol"] in self.vanished:
            raise ApiError(-1121, "Invalid symbol.")
        return self.listings[params["symbol"]]

    def mini_ticker(self, symbol):
        opened, high, low, last, volume, turnover = map(text, self.day(symbol))
        day = {"o": opened, "h": high, "l": low, "v": volume, "q": turnover}
        return {"e": "24hrMiniTicker", "E": self.now(), "s": symbol, "c": last, **day}

    def routes(self):
        spot = self.name == "spot"
        routes = {
            "time": lambda _: {"serverTime": self.now()},
            "exchangeInfo": self._exchange_info,
            "klines": self._klines,
            "depth": self._depth,
            "ticker/price": self._per_symbol(lambda symbol: {"price": text(self.last(symbol))}),
            "ticker/24hr": self._per_symbol(self._day),
            "ticker/bookTicker": self._per_symbol(self._best),
        }
        if spot:
            routes["avgPrice"] = self._per_symbol(lambda s: {"mins": 5, "price": text(self.reference(s))})
            routes["referencePrice"] = self._per_symbol(self._reference_price)
            return {("GET", f"/api/v3/{path}"): route for path, route in routes.items()}
        routes["premiumIndex"] = self._per_symbol(self._premium)
        routes["fundingRate"] = self._funding_rates
        versioned = {("GET", "/fapi/v2/ticker/price"): routes["ticker/price"]}
        return versioned | {("GET", f"/fapi/v1/{path}"): route for path, route in routes.items()}

    def _exchange_info(self, params):
        listings = (
            [self.listing(params)] if self.name == "spot" and "symbol" in params else self.listings.values()
        )
        return {
            "symbols": [
                listing.entry(self.name) for listing in listings if listing.symbol not in self.vanished
            ]
        }

    def _per_symbol(self, fields):
        def route(params):
            if "symbol" in params:
                return {"symbol": self.listing(params).symbol, **fields(params["symbol"])}
            named = self.name == "spot" and "symbols" in params
            symbols = json.loads(params.matching("symbols", r"\[\S+\]")) if named else self.known()
            return [route({"symbol": symbol}) for symbol in symbols]

        return route

    def _day(self, symbol):
        return {"lastPrice": text(self.last(symbol)), "quoteVolume": self.mini_ticker(symbol)["q"]}

    def _best(self, symbol):
        return {"bidPrice": text(self.touch(symbol, "SELL")), "askPrice": text(self.touch(symbol, "BUY"))}

    def _reference_price(self, symbol):
        return {"referencePrice": text(self.references[symbol]) if symbol in self.references else None}

    def _premium(self, symbol):
        return {
            "markPrice": text(self.reference(symbol)),
            "lastFundingRate": text(self.funding_rate),
            "nextFundingTime": (self.now() // FUNDING_PERIOD + 1) * FUNDING_PERIOD,
        }

    def _funding_rates(self, params):
        symbol = self.listing(params).symbol
        return [
            {"symbol": symbol, "fundingTime": at, "fundingRate": text(rate)}
            for at, rate in self.funding_rates
            if at >= params.integer("startTime", 0)
        ][: min(params.integer("limit", 100), 1000)]

    def _depth(self, params):
        listing, limit = self.listing(params), params.integer("limit", 100)
        if self.name == "futures" and limit not in (5, 10, 20, 50, 100, 500, 1000):
            raise ApiError(-4021, f"{limit} is not valid depth limit")
        last, steps = self.last(listing.symbol), range(1, limit + 1)
        return {
            side: [[text(last + sign * n * listing.tick), text(listing.step * 1000 * n)] for n in steps]
            for side, sign in (("bids", -1), ("asks", 1))
        }

    def _klines(self, params):
        symbol, interval = self.listing(params).symbol, params["interval"]
        if interval not in INTERVALS:
            raise ApiError(-1120, "Invalid interval.")
        length = int(INTERVALS[interval].total_seconds()) * 1000
        limit = min(params.integer("limit", 500), 1000)
        end = min(params.integer("endTime", self.now()), self.now())
        start = params.integer("startTime", end - limit * length + 1)
        found = self.bars(symbol, interval, start, end, limit)
        return [kline(opens, length, prices, volume) for opens, *prices, volume in found]


def kline(opens, length, prices, volume):
    return [opens, *map(text, prices), text(volume), opens + length - 1, text(volume * prices[-1])]
