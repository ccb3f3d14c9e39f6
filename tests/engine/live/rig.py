"""The real gate, ledger, broker and ccxt against the simulator, with no sockets and on a simulated clock."""

import atexit
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from unittest.mock import patch

from engine.clock import SimulatedClock
from engine.exchanges.binance import client
from engine.exchanges.binance.venues import VENUES
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import VenueError
from engine.live.broker import LiveBroker
from engine.live.order_details import unseen
from engine.live.tracking import SOUGHT_FOR
from engine.prices import STALE_PRICE_AFTER, Quote
from engine.risk.checks import Backing
from engine.risk.gate import Engine
from engine.storage import Database
from engine.trading.executors import Revision
from engine.trading.terms import Account, Terms
from tests.standins.binance import DirectSession, ProcessKilled
from tests.standins.exchanges import STAND_INS

SOL = "SOLUSDT"
START = datetime(2026, 3, 2, 12, tzinfo=UTC)
_COINS = ("SOL", "ETH", "BTC", "NEAR", "PEPE")


class PushedPrices:
    """A price stream that says what the simulator's last price is, whenever the rig tells it to."""

    def __init__(self, market, clock):
        self.market, self.clock = market, clock
        self.quotes, self.listeners, self.missed_candles = {}, [], []

    def listed(self):
        return self.market.listings

    def quote(self, symbol):
        return self.quotes.get(symbol)

    def stale(self, symbol):
        return symbol not in self.quotes or abs(self.clock.now() - self.quotes[symbol].at) > STALE_PRICE_AFTER

    def subscribe(self, listener):
        self.listeners.append(listener)

    async def candles(self, symbol, interval, start, end):
        return self.missed_candles

    def push(self, symbol):
        if symbol in self.market.vanished:
            return
        self.quotes[symbol] = Quote(symbol, self.market.last(symbol), self.clock.now())
        for listener in self.listeners:
            listener(self.quotes[symbol])


class Rig:
    """A restart keeps the database and the exchange, and nothing else."""

    _clients = {}  # noqa: RUF012  Building ccxt takes longer than a whole trade, so its object is shared.

    def __init__(self, market="spot", exchange="binance"):
        self.market, self.name = market, exchange
        self.clock = SimulatedClock(START)
        self.exchange = STAND_INS[exchange](self.clock)
        self.quote = self.exchange.quote
        self.symbol = f"SOL{self.quote}"
        self.books = self.exchange.accounts[market]
        self.db = Database(None, self.clock)
        self.streaming = True
        self.downtime = 0  # seconds between a kill and the restart
        self.after_turn = lambda: None
        self.restarts = 0
        self.approved = set()  # trades whose owner allowed more risk
        self.disowned = set()  # trades that a restored record has no part in, and leaves to the owner
        self.restart()

    def restart(self, **options):
        self.restarts += 1
        self.db._listeners.clear()
        self.db._rollback_hooks.clear()
        self.engine = Engine(self.db, lambda *_: self.broker)
        self.ledger = self.engine.ledger
        self.prices = PushedPrices(self.books.market, self.clock)
        self.broker = LiveBroker(
            self.ledger, self.engine.guards, "live", self._venue(), self.prices, **options
        )
        self._next = {}

    def back_up(self):
        return self.db._connection.serialize()

    def restore(self, backup, after_seconds=60):
        self.db._connection.deserialize(backup)
        self.down_for(after_seconds)

    def _venue(self):
        exchange, session = EXCHANGES[self.name], DirectSession(self.exchange)
        is_binance = self.name == "binance"
        holder, name = (client, "_Ccxt") if is_binance else (exchange.venue_type().client_type, "library")
        build = getattr(holder, name)

        def shared(config):
            if self.name not in self._clients:
                self._clients[self.name] = build(config)
                atexit.register(setattr, self._clients[self.name], "session", None)
            ccxt = self._clients[self.name]
            ccxt.session, ccxt.asyncio_loop = session, None
            return ccxt

        with patch.object(holder, name, shared):
            if is_binance:
                return VENUES[self.market](*self.exchange.keys, self.clock, session=session)
            keyed = holder(exchange, self.market, self.clock, keys=self.exchange.keys, session=session)
        keyed.history_burst = 10**6
        venue = exchange.venue_type()(keyed)
        venue.cancel_shows_within = 0  # the simulated clock would stand still
        return venue

    def account(self, agent="alpha", **terms):
        symbols = tuple(coin + self.quote for coin in _COINS)
        return Account(agent, "live", self.market, symbols, Terms(**terms), exchange=self.name)

    def queue(self, side="long", symbol=None, agent="alpha", posted=None, type="position", **terms):
        for name in self.engine.symbols(self.account()):
            if name not in self.prices.quotes or self.prices.stale(name):
                self.prices.push(name)
        account = self.account(agent, **terms, **({"levels": "posted"} if posted else {}))
        backing = Backing(**{key: _decimals(value) for key, value in (posted or {}).items()})
        self.id = self.engine.open_position(
            account, symbol or self.symbol, side, "a call", find_backing=lambda _: backing, type=type
        ).id
        return self.id

    async def open(self, *args, **options):
        self.queue(*args, **options)
        await self.run(3)
        assert self.trade.status == "open", self.trade.detail
        return self.trade

    async def run_out(self, seconds):
        """Runs on for as long as an entry that was taken for lost is looked for."""
        await self.run(seconds)
        if any(o.role == "entry" and unseen(o) for one in self.ledger.active() for o in one.orders):
            await self.run(SOUGHT_FOR.total_seconds())

    def follow_up(self, trade_id=None, **asked):
        trade = self.ledger.get(trade_id or self.id)
        return self.engine.update_position(
            trade.agent, trade.symbol, lambda _: revision(**asked), lambda _: [self.ledger.get(trade.id)]
        )

    def close(self, trade_id=None):
        self.engine.request_close(trade_id or self.id, "enough")

    def move(self, price, symbol=None):
        symbol = symbol or self.symbol
        self.exchange.set_price(symbol, price)
        if self.streaming:
            self.prices.push(symbol)

    def down_for(self, seconds, **options):
        self.clock.advance(seconds=seconds)
        self.exchange.catch_up()
        self.restart(**options)

    async def run(self, seconds):
        """Gives turns as `LiveBroker.run` would, jumping over the sleeps."""
        end = self.clock.steady() + timedelta(seconds=seconds)
        while True:
            for symbol in {one.symbol for one in self.ledger.active()} if self.streaming else ():
                self.prices.push(symbol)
            try:
                await self._due_turns()
            except ProcessKilled:
                self.down_for(self.downtime)
                continue
            upcoming = min((self._due_at(one) for one in self.broker.due()), default=end)
            now = self.clock.steady()
            pause = min(max(upcoming, now + timedelta(seconds=0.2)), end) - now
            self.clock.advance(seconds=max(pause.total_seconds(), 0))
            self.exchange.catch_up()
            if self.clock.steady() >= end:
                return

    def _due_at(self, executor_id):
        woken = self.broker._watches[executor_id].wake.is_set()
        return START if woken else self._next.get(executor_id, START)

    async def _due_turns(self):
        for executor_id in self.broker.due():
            if self._due_at(executor_id) <= self.clock.steady():
                self.broker._watches[executor_id].wake.clear()
                pause = await self.broker.step(executor_id)
                self._next[executor_id] = self.clock.steady() + timedelta(seconds=pause)
                self.after_turn()
        with suppress(VenueError):  # as `run` does, it tries again later
            await self.broker.do_chores()

    def executors(self):
        return [one for one in self.ledger.everything() if one.id not in self.disowned]

    @property
    def trade(self):
        return self.ledger.get(self.id)

    def resting(self, kind="", symbol=None):
        """Our open orders on the exchange whose type contains `kind`."""
        return [order for order in self.books.open_orders(symbol or self.symbol, "api") if kind in order.type]

    def stops(self, symbol=None):
        return [order for order in self.resting("STOP", symbol) if order.awaits_trigger]

    def sent(self, side):
        """The plain orders of ours that reached the exchange on this side."""
        ours = (order for order in self.books.orders if order.by == "api" and order.side == side)
        return [order for order in ours if order.type in ("LIMIT", "MARKET")]

    def events(self, kind):
        return [event.data for event in self.db.events_after(0, -1) if event.kind == kind]

    def alerts(self):
        return " | ".join(event["reason"] for event in self.events("alert"))


def revision(**asked):
    numbers = {key: _decimals(value) for key, value in asked.items()}
    return Revision(**{key: tuple(one) if isinstance(one, list) else one for key, one in numbers.items()})


def _decimals(value):
    if isinstance(value, bool) or value == "entry":
        return value
    return [Decimal(str(one)) for one in value] if isinstance(value, list) else Decimal(str(value))
