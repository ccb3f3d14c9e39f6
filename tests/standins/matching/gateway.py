"""An exchange that speaks JSON, with a perpetuals account and spot prices."""

import json
import re
from collections import defaultdict, deque
from decimal import Decimal
from urllib.parse import parse_qsl

from tests.standins.matching.exchange import Books
from tests.standins.matching.prices import Listing, Prices
from tests.standins.matching.wire import Request

# coin: price, tick, step
COINS = {
    "BTC": "60000 1 0.001",
    "ETH": "3000 0.1 0.001",
    "SOL": "150 0.01 0.01",
    "NEAR": "2.5 0.001 0.1",
    "DOGE": "0.2 0.00001 1",
    "HYPE": "40 0.001 0.01",
}
BAND = (Decimal("0.95"), Decimal("1.05"))


class Gateway(Books):
    """Symbols are the desk's. `Listing.name` is the exchange's own.

    For a websocket, a subclass gives the `answer` to a message, and the `price_messages` and
    `account_messages` that a connection is due.
    """

    quote = "USDT"
    own_coins = ()  # (coin, "price tick step", fields), on futures only

    def __init__(self, clock=None):
        super().__init__(clock)
        self.markets = {name: Prices(name, self.now, ()) for name in ("futures", "spot")}
        for coin, numbers, fields in (*((*pair, {}) for pair in COINS.items()), *self.own_coins):
            price, tick, step = map(Decimal, numbers.split())
            markets = ("futures", "spot") if coin in COINS else ("futures",)
            self.add_symbol(coin + self.quote, price, markets, tick=tick, step=step, **fields)
        self.futures = self.account_type(self.markets["futures"])
        self.accounts = {"futures": self.futures}
        self.demo = False  # whether the keys are a demo account's
        self.limited = 0  # requests that were over a rate limit
        self._spent = defaultdict(deque)

    def add_symbol(self, symbol, price, markets=("futures", "spot"), **fields):
        for name in markets:
            defaults = {"buy_band": BAND, "sell_band": BAND, "delivery_date": 0}
            listing = Listing(
                symbol, **defaults | self.listing_fields(symbol.removesuffix(self.quote), name) | fields
            )
            self.markets[name].add(listing, Decimal(str(price)))

    def named(self, name, market="futures"):
        prices = self.markets[market]
        return next(
            (prices.listings[one] for one in prices.known() if prices.listings[one].name == name), None
        )

    def over_limit(self, bucket, most, seconds, weight=1):
        spent = self._spent[bucket]
        while spent and spent[0][0] <= self._true_time() - seconds * 1000:
            spent.popleft()
        if is_over := sum(one for _, one in spent) + weight > most:
            self.limited += 1
        else:
            spent.append((self._true_time(), weight))
        return is_over

    def _read(self, method, path, query, body):
        params = json.loads(body) if body else dict(parse_qsl(query))
        return Request(method, path, params, self.now(), *self._purpose(method, path, params))


def decimal(value):
    """None unless it is a plain number in a string."""
    return Decimal(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?", value) else None


def book(market, listing, depth):
    """Bids and asks, as (price, coins)."""
    return (
        [
            (market.touch(listing.symbol, side) + sign * n * listing.tick, listing.step * 1000)
            for n in range(depth)
        ]
        for side, sign in (("SELL", -1), ("BUY", 1))
    )
