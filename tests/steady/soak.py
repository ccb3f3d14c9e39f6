"""A real desk with its files and its Telegram front end, living one simulated day after another."""

import asyncio
import cProfile
import json
import random
import string
import time
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from bot.telegram.notices.notifier import Notifier
from engine.clock import SimulatedClock
from engine.prices import INTERVALS, Candle
from sessions.deciders import Outcome
from sessions.models.prices import DEAREST
from tests.bench import HandPrices
from tests.bot.telegram.phone import open_phone
from tests.rigs import write_agent
from tests.steady.scripted_model import commands_for, follow_every_call

START = datetime(2026, 1, 1, tzinfo=UTC)
COINS = ("BTC", "ETH", "DOGE")
POSTS_A_DAY = 40
_REPLY = json.dumps({"usage": {"input_tokens": 3000, "output_tokens": 100}}).encode()


def post_text(chance, call_share):
    words = ("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(25))
    call = f"#{chance.choice(COINS)} {chance.choice(('LONG', 'SHORT', 'close'))} now"
    return f"{call}\n{next(words)}" if chance.random() < call_share else " ".join(words)


class WalkingPrices(HandPrices):
    """Stands in for Binance's stream, since a year of websocket messages would take a year."""

    problem = None

    def __init__(self, market, clock, **_):
        super().__init__(clock)

    def listed(self):
        return [f"{coin}USDT" for coin in COINS]

    def watch(self, symbols):
        pass

    async def run(self):
        pass

    async def server_time(self):
        return self.clock.now()

    async def funding_rate(self, symbol):
        return None

    async def candles(self, symbol, interval, start, end):
        span, price = INTERVALS[interval], self.quotes[symbol].price if self.quotes else Decimal(100)
        times = (start + step * span for step in range((end - start) // span))
        return [Candle(at, at + span, price, price, price, price, Decimal(1000)) for at in times]


class InstantModel:
    """Decides as the scripted model does, and leaves a model call in the record."""

    def __init__(self, workspace):
        self._calls = workspace.model_calls

    async def decide(self, briefing, tools):
        name, status = briefing.definition.name, briefing.status.text
        call_id = self._calls.sent(name, briefing.tick_id, "instant", status.encode())
        self._calls.answered(name, call_id, 200, _REPLY, DEAREST)
        for tool, args in commands_for(status):
            await tools.call(tool, args)
        return Outcome("Done.")


class Soak:
    def __init__(self, phone, call_share, photo):
        self.phone, self.desk, self.clock = phone, phone.desk, phone.clock
        self.tick_seconds = []  # of processor time, from the post to the end of its tick
        self._call_share, self._photo = call_share, photo
        self._chance = random.Random(1)
        self._prices = self.desk.markets.prices("paper", "spot")
        self._levels = dict.fromkeys(self._prices.listed(), 100.0)
        self._ticked = asyncio.Event()
        self.desk.db.subscribe(lambda event: event.kind == "tick" and self._ticked.set())

    async def day(self, posts=POSTS_A_DAY, commands=("/status",)):
        for _ in range(posts):
            self.clock.advance(days=1 / posts)
            await self._move_prices()
            await self._post()
            await self._publish_prices()
        self._ticked.clear()
        self.desk.inject_directive("alpha", "Mind the weekend.")
        await self._ticked.wait()
        for command in commands:
            self.phone.owner.say(command)
        await self.phone.settled()
        self._empty_stand_ins()

    async def _post(self):
        text, content = post_text(self._chance, self._call_share), self._photo(self._chance)
        picture = {"photo": content, "photo_key": str(self.clock.now())} if content else {}
        began = time.process_time()
        self.phone.rig.post(text, **picture)
        while self.desk.agent("alpha").inbox.unread_versions():
            self._ticked.clear()
            await asyncio.wait_for(self._ticked.wait(), 60)
        self.tick_seconds.append(time.process_time() - began)

    async def _move_prices(self):
        for symbol, level in self._levels.items():
            self._levels[symbol] = level * (1 + self._chance.gauss(0, 0.006))
        await self._publish_prices()  # the broker takes the jump in time for downtime, and asks again
        await self._publish_prices()

    async def _publish_prices(self):
        for symbol, level in self._levels.items():
            self._prices.publish(symbol, f"{level:.3f}")
        for _ in range(4):
            await asyncio.sleep(0)

    def _empty_stand_ins(self):
        """They share this process, so what they keep would pass for the desk's memory."""
        phone = self.phone
        for kept in (phone.telegram.calls, phone.owner.messages, phone.owner.own, phone.model.usages):
            kept.clear()
        phone.model.requests.clear()
        phone.model.raw_requests.clear()


@asynccontextmanager
async def open_soak(monkeypatch, *, sdk=False, call_share=0.25, photo=lambda chance: None):
    """With `sdk`, the model is reached through Anthropic's library and the stand-in."""
    monkeypatch.setattr("engine.exchanges.binance.prices.BinancePrices", WalkingPrices)
    monkeypatch.setattr("bot.service.runtime._VIEW_DELAY_SECONDS", 0)
    # The rig's hundred looks a second would make the processor time depend on the machine's load.
    monkeypatch.setattr("bot.telegram.app.Notifier", lambda desk, outbox, _: Notifier(desk, outbox, 0.1))
    write_agent(decider="claude", capital=10**6, max_daily_loss=10**6, daily_model_budget=10**6)
    async with open_phone(monkeypatch, SimulatedClock(START + timedelta(minutes=1))) as phone:
        phone.model.default = follow_every_call
        if not sdk:
            monkeypatch.setattr(phone.desk.deciders, "decide", InstantModel(phone.desk.workspace).decide)
        await phone.desk.start("alpha")
        yield Soak(phone, call_share, photo)


@contextmanager
def dearest_runs(db):
    """Counts, for each statement, the most steps of SQLite's virtual machine that one run of it took."""
    most, execute = Counter(), db.execute
    statement, steps = "", 0

    def counted(sql, *values):
        nonlocal statement, steps
        most[statement] = max(most[statement], steps)
        statement, steps = sql, 0
        return execute(sql, *values)

    def step():
        nonlocal steps
        steps += 1

    db.execute = counted
    db._connection.set_progress_handler(step, 1)
    try:
        yield most
    finally:
        db.execute("SELECT 1")
        db._connection.set_progress_handler(None, 1)
        del db.execute


@contextmanager
def calls_of_ticks(agent):
    """Counts the Python calls of each tick, which the machine's load does not change."""
    counts, tick = [], agent.tick

    async def counted(origin):
        with cProfile.Profile() as profile:
            done = await tick(origin)
        counts.append(sum(entry.callcount for entry in profile.getstats()))
        return done

    agent.tick = counted
    try:
        yield counts
    finally:
        del agent.tick


def grown(early, late):
    """The statements that became dearer than chance explains, with their steps before and after."""
    return {sql: (early[sql], late[sql]) for sql in early if late[sql] > 1.7 * early[sql] + 150}
