"""One story, told to each kind of simulation: prices a minute apart, and what is done between them.

A story is written for a long that is called at 100. For a short, each price is mirrored around 100.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import groupby, pairwise

import numpy as np

from engine.candles.broker import CandleBroker
from engine.candles.series import CandleSeries
from engine.clock import SimulatedClock, to_millis
from engine.risk.checks import Backing
from engine.risk.gate import Engine
from engine.simulated.paper import PaperBroker
from engine.storage import Database
from engine.trading.executors import Revision
from engine.trading.terms import Account, Terms
from tests.bench import FREE, SOL, HandPrices

START = datetime(2026, 3, 2, 7, 55, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def call(entries=(), stop=None, targets=(), **more):
    return lambda desk: desk.call(entries, stop, targets, **more)


def follow_up(**asked):
    return lambda desk: desk.follow_up(**asked)


def close(**how):
    return lambda desk: desk.engine.close_position("alpha", SOL, "As posted", **how)


def approve(desk):
    desk.engine.answer_proposal(desk.trade.id, approve=True)


def _is_price(step):
    return not callable(step)


class Desk:
    """A step is an action, the next price, or a candle's (open, ..., close)."""

    def __init__(self, side="long", flat=FREE, rules=None, funding=(), **terms):
        self.side, self.costs, self.rules, self.funding = side, flat, rules, funding
        self.clock = SimulatedClock(START)
        self.db = Database(None, self.clock, durable=False)
        terms = {"levels": "posted", "entries": "ladder", "position_cost": 900, **terms}
        self.account = Account("alpha", "paper", "futures", (SOL,), Terms(**terms))

    def mirrored(self, price):
        return Decimal(str(price)) if self.side == "long" else 200 - Decimal(str(price))

    def call(self, entries, stop, targets, **more):
        entries, targets = (tuple(map(self.mirrored, levels)) for levels in (entries, targets))
        zone = tuple(sorted({*entries[:1], *entries[-1:]}))
        backing = Backing(None, zone, stop and self.mirrored(stop), targets, entries=entries, **more)
        return self.engine.open_position(
            self.account, SOL, self.side, "A call", find_backing=lambda _: backing
        )

    def follow_up(self, stop=None, targets=(), entries=(), percent=None, cancel=False):
        asked = Revision(
            stop if stop in (None, "entry") else self.mirrored(stop),
            *(tuple(map(self.mirrored, levels)) for levels in (targets, entries)),
            percent and Decimal(percent),
            cancel,
        )
        return self.engine.update_position("alpha", SOL, lambda trade: asked)

    @property
    def trade(self):
        return self.engine.ledger.get("T1")

    @property
    def fills(self):
        """As of a long: an entry with the money spent, an exit with its percent of what was bought."""
        trade = self.trade
        return [
            (
                order.role,
                round(float(self.mirrored(fill.price)), 4),
                round(
                    float(fill.quantity * (fill.price if order.role == "entry" else 100 / trade.quantity)), 2
                ),
            )
            for order in trade.orders
            for fill in order.fills
        ]

    def series(self, steps):
        """It begins with a flat candle that closes at the start."""
        paths = [(100,), *(step if isinstance(step, tuple) else (step,) for step in filter(_is_price, steps))]
        paths = [(100,), *(path if path[1:] else (last[-1], *path) for last, path in pairwise(paths))]
        paths = [[float(self.mirrored(price)) for price in path] for path in paths]
        columns = np.array([(path[0], max(path), min(path), path[-1], 1) for path in paths]).T
        times = to_millis(START - MINUTE) + 60_000 * np.arange(len(paths))
        return CandleSeries(SOL, 60_000, times, *columns, rules=self.rules, funding=self.funding)


class OnCandles(Desk):
    async def play(self, *steps):
        return self.play_now(*steps)

    def play_now(self, *steps, early=timedelta()):
        """With `early`, actions come so long before the candle that precedes them has closed."""
        series, now = {SOL: self.series([*steps, *[step for step in steps if _is_price(step)][-1:]])}, START
        self.engine = Engine(self.db, lambda mode, market: broker, costs=self.costs)
        broker = CandleBroker(self.engine.ledger, self.clock, series, self.costs, marks=False)
        for step in steps:
            if _is_price(step):
                now += MINUTE
            else:
                broker.advance(max(START, now - early))
                step(self)
        broker.advance(now)
        return self


class _Prices(HandPrices):
    rules, funding = None, ()

    async def candles_since(self, symbol, moment):
        return [
            one for one in await super().candles_since(symbol, moment) if one.closes_at <= self.clock.now()
        ]

    async def symbol_rules(self):
        await self.candles_since(SOL, START)
        return {SOL: self.rules}

    async def price_at(self, symbol, moment):
        return next(one.close for one in self.history if one.closes_at == moment)

    async def funding_rates(self, symbol, start, end):
        return [rate for rate in self.funding if start <= rate.at <= end]


class OnPaper(Desk):
    """Each price is a tick, and the one before it stands until then."""

    async def play(self, *steps):
        self.candles = self.series(steps).candles()
        await self.boot(self.mirrored(100))
        try:
            for are_prices, run in groupby(steps, _is_price):
                for step in [[*run]] if are_prices else run:
                    if are_prices:
                        await self.pass_through(step)
                    else:
                        step(self)
                        await self.tick(self.prices.quote(SOL).price)
        finally:
            await self.shut_down()
        return self

    async def pass_through(self, prices):
        for price in prices:
            for then in (self.prices.quote(SOL).price, self.mirrored(price)):
                self.clock.move_to(self.clock.now() + MINUTE / 2)
                await self.tick(then)

    async def boot(self, price):
        self.prices = _Prices(self.clock)
        self.prices.rules, self.prices.funding = self.rules, self.funding
        self.prices.history = self.candles
        self.engine = Engine(self.db, lambda mode, market: self.broker, costs=self.costs)
        self.broker = PaperBroker(self.engine.ledger, "futures", self.prices, self.costs)
        self._running = asyncio.create_task(self.broker.run())
        await self.tick(price)

    async def shut_down(self):
        self._running.cancel()
        with suppress(asyncio.CancelledError):
            await self._running

    async def tick(self, price):
        for _ in range(2):  # the broker asks for another once it has caught up
            self.prices.publish(SOL, price)
            for _ in range(4):
                await asyncio.sleep(0)


class AfterDowntime(OnPaper):
    """The desk is down while prices move, and learns of them from candles."""

    async def pass_through(self, prices):
        await self.shut_down()
        self.clock.move_to(self.clock.now() + len(prices) * MINUTE)
        await self.boot(self.mirrored(prices[-1]))
