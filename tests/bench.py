"""The real engine and agent on a simulated clock and an in-memory database, with prices set by hand."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from decimal import Decimal

from engine.errors import MarketDataError
from engine.prices import STALE_PRICE_AFTER, Quote
from engine.risk.gate import Engine
from engine.simulated.paper import PaperBroker
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.terms import Account, Terms
from feeds.posts import Channel, Message
from sessions.agents.agent import Agent
from sessions.agents.config import Defaults
from sessions.agents.file import parse_agent
from sessions.deciders import Outcome
from sessions.deciders.pool import DeciderPool
from sessions.workspace import Workspace

BTC, ETH, SOL, PEPE = "BTCUSDT", "ETHUSDT", "SOLUSDT", "1000PEPEUSDT"
WHITELIST = (BTC, ETH, SOL, "PEPEUSDT", "HYPEUSDT")
CHANNEL = Channel(-1001234567890, "Calls", "calls")
FREE = Costs(Decimal(0), Decimal(0))


def agent_text(strategy="", **settings):
    lines = [f"{key}: {json.dumps(value)}" for key, value in settings.items()]
    return "\n".join(["---", *lines, "---", strategy])


def events(db, kind):
    return [event for event in db.events_after(0, -1) if event.kind == kind]


class HandPrices:
    """`history` holds the candles of every symbol; None means that they cannot be fetched."""

    def __init__(self, clock):
        self.clock = clock
        self.quotes = {}
        self.history = []
        self.earlier_price = Decimal(100)
        self.requested = set()
        self._listeners = []

    def publish(self, symbol, price):
        self.quotes[symbol] = quote = Quote(symbol, Decimal(str(price)), self.clock.now())
        for listener in self._listeners:
            listener(quote)

    def listed(self):
        return (BTC, ETH, SOL, PEPE, "BNBUSDT")

    def quote(self, symbol):
        return self.quotes.get(symbol)

    def stale(self, symbol):
        return symbol not in self.quotes or self.clock.now() - self.quotes[symbol].at > STALE_PRICE_AFTER

    def subscribe(self, listener):
        self._listeners.append(listener)

    def request(self, symbol):
        self.requested.add(symbol)

    async def price_at(self, symbol, moment):
        await self.candles_since(symbol, moment)
        return self.earlier_price

    async def candles(self, symbol, interval, start, end):
        return [candle for candle in await self.candles_since(symbol, start) if candle.opens_at < end]

    async def candles_since(self, symbol, moment):
        if self.history is None:
            raise MarketDataError("no candles today")
        return [candle for candle in self.history if candle.closes_at > moment]


class Bench:
    """Paper trading in which BTC, ETH and SOL all start at 100."""

    def __init__(self, db, costs=DEFAULT_COSTS):
        self.db, self.clock, self.costs = db, db.clock, costs
        self.low_disk = False
        self.set_terms()

    async def __aenter__(self):
        self._boot()
        for symbol, price in {BTC: 100, ETH: 100, SOL: 100, PEPE: "0.01"}.items():
            self.prices.publish(symbol, price)
        return self

    async def __aexit__(self, *_):
        self._running.cancel()
        with suppress(asyncio.CancelledError):
            await self._running

    def _boot(self):
        self.prices = HandPrices(self.clock)
        self.engine = Engine(self.db, lambda mode, market: broker, lambda: self.low_disk)
        self.ledger, self.guards = self.engine.ledger, self.engine.guards
        broker = PaperBroker(self.ledger, "spot", self.prices, self.costs)
        self._running = asyncio.create_task(broker.run())

    async def restart(self, *, unpriced=(), **downtime):
        """Only the database is kept. After a downtime the test gives the first price itself."""
        await self.__aexit__()
        last = self.prices.quotes
        self.clock.advance(**downtime)
        self._boot()
        for symbol, quote in () if downtime else last.items():
            if symbol not in unpriced:
                await self.price(symbol, quote.price)

    def set_terms(self, **terms):
        self.account = Account("alpha", "paper", "spot", WHITELIST, Terms(**terms))

    async def price(self, symbol, *prices):
        """Each in turn, and once more if the broker asks for it after catching up."""
        for price in prices:
            self.prices.requested.discard(symbol)
            self.prices.publish(symbol, price)
            for _ in range(4):
                await asyncio.sleep(0)
            if symbol in self.prices.requested:
                self.prices.publish(symbol, price)

    async def wait(self, **duration):
        """Time passes, and no price changes."""
        self.clock.advance(**duration)
        for symbol, quote in list(self.prices.quotes.items()):
            await self.price(symbol, quote.price)

    def queue(self, symbol=BTC, side="long", note="a note", backing=None):
        found = {"find_backing": lambda symbol: backing} if backing else {}
        return self.engine.open_position(self.account, symbol, side, note, **found)

    async def open(self, symbol=BTC, side="long", **options):
        entry = self.queue(symbol, side, **options)
        await self.price(entry.symbol, self.prices.quote(entry.symbol).price)
        return self.ledger.get(entry.id)

    @property
    def trades(self):
        """As the database has them, oldest first."""
        return self.ledger.everything()

    @property
    def last(self):
        return self.trades[-1]

    def events(self, kind):
        return events(self.db, kind)


def entry(symbol=BTC, position="long", **more):
    return "open_position", {"symbol": symbol, "position": position, "note": "a note", **more}


def leave(symbol=BTC, **more):
    return "close_position", {"symbol": symbol, "note": "time to go", **more}


class ScriptedDecider:
    """Takes one script a tick. A step is a tool call, an error to raise, or an async function to await."""

    def __init__(self):
        self.scripts = deque()
        self.briefings = []
        self.results = []

    async def decide(self, briefing, tools):
        self.briefings.append(briefing)
        self.results = []
        for step in self.scripts.popleft() if self.scripts else ():
            if isinstance(step, Exception):
                raise step
            if callable(step):
                await step()
            else:
                self.results.append(await tools.call(*step))
        return Outcome("That is all.")


class AgentBench(Bench):
    """An agent that follows @calls. Its decider is scripted, unless it is `rules` or `deciders` is given."""

    def __init__(self, db, costs=DEFAULT_COSTS):
        super().__init__(db, costs)
        self.script = ScriptedDecider()
        self.home = self.agent = None
        self._posts = 0

    def start(self, *, home=None, deciders=None, **settings):
        self.home, self._deciders = home, deciders
        self.definition = self.define(**settings)
        if home:
            home.create()
        self._hire()
        self.workspace.posts.channels.save(CHANNEL)
        self.agent.start()
        return self.agent

    def define(self, **settings):
        text = agent_text(**{"channels": ["@calls"], **settings})
        return parse_agent(text, "alpha", Defaults(whitelist=WHITELIST))

    def _boot(self):
        super()._boot()
        if self.agent:
            self._hire()

    def _hire(self):
        self.workspace = Workspace(self.engine, self.home, durable=False)
        deciders = self._deciders or (DeciderPool if self.definition.config.decider == "rules" else None)
        decider = deciders(self.workspace) if deciders else self.script
        self.agent = Agent(self.workspace, self.definition, decider)
        self.account = self.definition.account()

    def post(self, text, *, channel=CHANNEL, context=False, **fields):
        self._posts += "number" not in fields
        message = Message(**{"number": self._posts, "posted_at": self.clock.now(), "text": text, **fields})
        return self.workspace.posts.add(channel.id, message, context=context)

    def direct(self, text):
        return self.workspace.directives.add("alpha", text)

    async def tick(self, *steps):
        """One tick, and then a price for what it queued. Returns the tools' replies."""
        self.script.scripts.append(steps)
        await self.agent.tick(self.agent.due() or "owner")
        await self.wait(seconds=1)
        return [result.text for result in self.script.results]

    async def work(self):
        while self.agent.due():
            await self.tick()

    @property
    def status(self):
        """What the scripted decider was last shown."""
        return self.script.briefings[-1].status.text

    @property
    def skips(self):
        return {event.data["post_id"]: event.data["reason"] for event in self.events("skip")}
