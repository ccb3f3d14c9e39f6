"""A whole `signaldesk run` in a process of its own. Every stand-in, and the stopwatch, stay in this one."""

import asyncio
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any

from pytest import MonkeyPatch

from tests.rigs import desk_process, home, write_agent
from tests.standins.binance import BinanceSimulator
from tests.standins.mtproto import FakeChannel, FakeTelegram
from tests.steady.outside import Outside, ask, open_outside
from tests.steady.scripted_model import follow_every_call
from tests.waiting import eventually

PATIENCE_SECONDS = 180
# A post of ordinary length, in words that name no coin.
CHATTER = "Volume is thin before the weekly candle ends, so size down and mind your risk. " * 4
_LOOK_SECONDS = 0.001


def write_follower(name: str = "alpha", **settings: object) -> None:
    """An agent that asks the model, and that no money guard holds back."""
    roomy = dict.fromkeys(("capital", "max_daily_loss", "daily_model_budget"), 10**6)
    write_agent(name, **{"decider": "claude", **roomy, **settings})


def like_binance(exchange: BinanceSimulator) -> None:
    """One ticker a second for each symbol, and all 13 default symbols on spot."""
    exchange.repeat_seconds = 1.0
    for symbol in ("HYPEUSDT", "FARTCOINUSDT"):
        exchange.add_symbol(symbol, 10, markets=("spot",))


@dataclass(frozen=True, slots=True)
class Seen:
    at: float  # by time.perf_counter, when another process could first read it
    agent: str | None
    data: dict[str, Any]


class Stage:
    def __init__(self, outside: Outside, telegram: FakeTelegram, environment: dict[str, str]) -> None:
        self.exchange, self.model, self.owner = outside.exchange, outside.model, outside.owner
        self.telegram = telegram
        self.launch = {"module": "tests.standins.mtproto_launcher", "env": environment}
        self.events: dict[str, list[Seen]] = defaultdict(list)
        self._bot_api = outside.telegram
        self._last_seq = 0

    @asynccontextmanager
    async def desk(self, *agents: str) -> AsyncIterator[asyncio.subprocess.Process]:
        """Ready once it has loaded everything, hears every channel and has these agents running."""
        async with desk_process(**self.launch) as process, self.watching():
            await eventually(lambda: self._bot_api.polling, PATIENCE_SECONDS)
            for name in agents:
                await ask("start", name=name)
            async with asyncio.timeout(PATIENCE_SECONDS):
                # Reads are paced, so many channels are never all fresh at one moment.
                unheard = set((await ask("health"))["feeds"])
                while unheard:
                    feeds = (await ask("health"))["feeds"]
                    unheard = {name for name in unheard if feeds[name]["problem"]}
                    await asyncio.sleep(0.5)
            yield process

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Notes when each event is committed. An event's own time is taken before the disk has it."""
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            if not watcher.cancel():
                watcher.result()

    async def reach(self, kind: str, count: int) -> Seen:
        """Waits for the `count`th event of this kind."""
        await eventually(lambda: len(self.events[kind]) >= count, PATIENCE_SECONDS)
        return self.events[kind][count - 1]

    async def trade(self, channel: FakeChannel, call: str, photo: bytes | None = None) -> float:
        """Posts a call, and waits out its tick. Returns the seconds from the post to its fill."""
        fills, ticks = len(self.events["fill"]), len(self.events["tick"])
        began = time.perf_counter()
        channel.post(f"{call} now, call {fills}. {CHATTER}", photo=photo)  # a repost would open nothing
        fill = await self.reach("fill", fills + 1)
        await self.reach("tick", ticks + 1)
        return fill.at - began

    async def _watch(self) -> None:
        sql = "SELECT seq, kind, agent, data FROM events WHERE seq > ? ORDER BY seq"
        with closing(sqlite3.connect(f"{home().database.as_uri()}?mode=ro", uri=True)) as record:
            while True:
                found, now = record.execute(sql, [self._last_seq]).fetchall(), time.perf_counter()
                for seq, kind, agent, data in found:
                    self.events[kind].append(Seen(now, agent, json.loads(data)))
                    self._last_seq = seq
                await asyncio.sleep(_LOOK_SECONDS)


@asynccontextmanager
async def open_stage(patch: MonkeyPatch) -> AsyncIterator[Stage]:
    async with open_outside(patch) as outside:
        patch.delenv("CC_SYMBOL_LIST")
        like_binance(outside.exchange)
        outside.model.default = follow_every_call
        telegram = FakeTelegram()
        try:
            yield Stage(outside, telegram, await telegram.serve())
        finally:
            await telegram.close()
