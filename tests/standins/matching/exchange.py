"""An exchange's books: synchronous, on an injected clock, and open to inspection."""

from decimal import Decimal

from engine.clock import SystemClock, steady, to_millis
from tests.standins.matching.faults import ProcessKilled
from tests.standins.matching.wire import Refused, Reply


class Books:
    """A subclass gives its `markets` and `accounts` by name, and can `_read` and `_execute` a request."""

    def __init__(self, clock=None):
        self.clock = clock or SystemClock()
        self.drift = 0.0  # seconds that the exchange's clock runs ahead of ours
        self.hook = None  # called with each Request; may return a Fault
        self.outage = None  # a Fault that every request meets
        self.requests = []
        self.ignored_retry_after = 0  # requests that came while a ban was in force
        self.price_listeners = []
        self._scripted = []
        self._in_transit = []
        self._arriving_at = None
        self._blocked = (0, None)

    def handle(self, method, path, query="", body="", headers=None):
        """The Reply, or None where the connection drops."""

        def execute():
            try:
                return self._execute(
                    request, query + body, {k.lower(): v for k, v in (headers or {}).items()}
                )
            except Refused as refusal:
                return refusal.reply

        self.catch_up()
        request = self._read(method, path, query, body)
        self.requests.append(request)
        request.reply = self._deliver(request, execute)
        return request.reply

    def banned_for(self):
        """In seconds."""
        return max(0, self._blocked[0] - self._true_time()) / 1000

    def now(self):
        return self._arriving_at or self._true_time() + round(self.drift * 1000)

    def _true_time(self):
        """Setting the desk's clock does not move the exchange's."""
        return to_millis(steady(self.clock))

    def set_price(self, symbol, price, *, at=None):
        """Moves every market. With `at`, it writes the past, for candles."""
        self.catch_up()
        for market in self._listing(symbol):
            market.record(symbol, Decimal(str(price)), at)
            if account := self.accounts.get(market.name):
                account.on_price(symbol)
            for listener in self.price_listeners:
                listener(market.name, symbol)

    def wick(self, symbol, price):
        """Goes to this price and back, unseen by the price stream. The nearest order is met first."""
        self.catch_up()
        for account in self._trading(symbol):
            market = account.market
            start, tip = market.last(symbol), Decimal(str(price))
            orders = [one for order in account.open_orders(symbol) for one in (order, order.attached) if one]
            levels = {order.stop_price or order.price for order in orders}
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
        for account in self._trading(symbol):
            account.delist(symbol)
        for market in self._listing(symbol):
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

    def _trading(self, symbol):
        return [self.accounts[one.name] for one in self._listing(symbol) if one.name in self.accounts]

    def _listing(self, symbol):
        markets = [market for market in self.markets.values() if symbol in market.listings]
        assert markets, f"{symbol} is not listed; use add_symbol"
        return markets

    def _deliver(self, request, execute):
        until, refusal = self._blocked
        if (left := until - self._true_time()) > 0:
            self.ignored_retry_after += 1
            return Reply(refusal.status, refusal.body, dict.fromkeys(refusal.headers, str(-(-left // 1000))))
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
