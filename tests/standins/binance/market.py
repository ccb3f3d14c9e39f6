"""One market's public side: listings, prices and candles."""

import json
from decimal import Decimal

from engine.clock import to_millis
from engine.prices import INTERVALS
from tests.standins.binance.listings import default_listings
from tests.standins.binance.wire import ApiError, text

VOLUME = Decimal(1000)
FUNDING_PERIOD = 8 * 3_600_000


class MarketData:
    def __init__(self, name, now):
        self.name = name
        self.now = now
        self.listings = {}
        self.vanished = set()  # symbols that the routes no longer know
        self.history = {}  # symbol: [(milliseconds, price)]
        self.candles = {}  # (symbol, interval): [Candle], served in place of those made from the history
        self.references = {}  # symbol: the centre of its price band, if not the last price
        self.spread_ticks = 0  # how far bid and ask each stand from the last price
        self.funding_rate = Decimal("0.0001")
        self.funding_rates = []  # (milliseconds, rate) of each funding moment so far
        for listing, price in default_listings(name):
            self.add(listing, price)

    def add(self, listing, price):
        self.listings[listing.symbol] = listing
        self.history[listing.symbol] = [(0, price)]

    def record(self, symbol, price, at=None):
        history = self.history[symbol]
        history.append((self.now() if at is None else to_millis(at), price))
        history.sort(key=lambda point: point[0])

    def last(self, symbol):
        return self.history[symbol][-1][1]

    def reference(self, symbol):
        return self.references.get(symbol) or self.last(symbol)

    def touch(self, symbol, side):
        """The price at which a taker on this side trades."""
        return self.last(symbol) + self.listings[symbol].tick * self.spread_ticks * (
            1 if side == "BUY" else -1
        )

    def listing(self, params):
        if params["symbol"] not in self.listings or params["symbol"] in self.vanished:
            raise ApiError(-1121, "Invalid symbol.")
        return self.listings[params["symbol"]]

    def mini_ticker(self, symbol):
        _, opened, high, low, last, volume, _, turnover = self._row(
            symbol, self.now() - 86_400_000, 86_400_001
        )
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
            symbols = json.loads(params.matching("symbols", r"\[\S+\]")) if named else self._known()
            return [route({"symbol": symbol}) for symbol in symbols]

        return route

    def _known(self):
        return [symbol for symbol in self.listings if symbol not in self.vanished]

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
        if (given := self.candles.get((symbol, interval))) is not None:
            timed = ((to_millis(candle.opens_at), candle) for candle in given)
            return [
                kline(opens, length, [c.open, c.high, c.low, c.close], c.volume)
                for opens, c in timed
                if start <= opens <= end
            ][:limit]
        first = -(-start // length) * length
        return [self._row(symbol, opens, length) for opens in range(first, end + 1, length)[:limit]]

    def _row(self, symbol, opens, length):
        history = self.history[symbol]
        before = next((price for at, price in reversed(history) if at < opens), history[0][1])
        prices = [before, *(price for at, price in history if opens <= at < opens + length)]
        return kline(opens, length, [before, max(prices), min(prices), prices[-1]], VOLUME)


def kline(opens, length, prices, volume):
    return [opens, *map(text, prices), text(volume), opens + length - 1, text(volume * prices[-1])]
