"""One market's listings, prices and candles. A test may change any field of a `Listing`."""

from dataclasses import dataclass
from decimal import Decimal

from engine.clock import to_millis
from engine.prices import INTERVALS

VOLUME = Decimal(1000)  # coins, in any candle
DAY = 86_400_000


@dataclass
class Listing:
    symbol: str
    tick: Decimal = Decimal("0.0001")
    step: Decimal = Decimal("0.01")
    min_notional: Decimal = Decimal(5)
    max_quantity: Decimal = Decimal(9_000_000_000)
    status: str = "TRADING"
    delivery_date: int = 4_133_404_800_000
    market_stop: bool = True
    max_stops: int = 5
    buy_band: tuple = (Decimal("0.5"), Decimal("1.2"))
    sell_band: tuple = (Decimal("0.8"), Decimal(2))
    name: str = ""  # the exchange's own, where it is not the desk's symbol
    coins: Decimal = Decimal(1)  # in one contract


def millis(interval):
    return int(INTERVALS[interval].total_seconds()) * 1000


class Prices:
    def __init__(self, name, now, listings):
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
        for listing, price in listings:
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

    def known(self):
        return [symbol for symbol in self.listings if symbol not in self.vanished]

    def day(self, symbol):
        """The last 24 hours: open, high, low, close, volume and turnover."""
        _, *prices, volume = self._bar(symbol, self.now() - DAY, DAY + 1)
        return *prices, volume, volume * prices[-1]

    def bars(self, symbol, interval, start, end, limit, *, newest=False):
        """(time, open, high, low, close, volume) of the oldest that open in the period, or the newest."""
        length, end = millis(interval), min(end, self.now())
        page = slice(-limit, None) if newest else slice(limit)
        if (given := self.candles.get((symbol, interval))) is not None:
            found = ((to_millis(c.opens_at), c.open, c.high, c.low, c.close, c.volume) for c in given)
            return [bar for bar in found if start <= bar[0] <= end][page]
        times = range(-(-start // length) * length, end + 1, length)
        return [self._bar(symbol, opens, length) for opens in times[page]]

    def _bar(self, symbol, opens, length):
        history = self.history[symbol]
        before = next((price for at, price in reversed(history) if at < opens), history[0][1])
        prices = [before, *(price for at, price in history if opens <= at < opens + length)]
        return opens, before, max(prices), min(prices), prices[-1], VOLUME
