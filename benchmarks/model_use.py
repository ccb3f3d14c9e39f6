"""What a day asks of the model: the real desk and Anthropic's library, a simulated minute at a time."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pytest import MonkeyPatch

from benchmarks.figures import Figure, at_most
from benchmarks.stage import CHATTER, like_binance, write_follower
from engine.clock import SimulatedClock
from feeds.posts import WINDOW
from tests.rigs import RunningDesk, World, stand_ins
from tests.standins.mtproto import picture
from tests.steady.scripted_model import follow_every_call
from tests.steady.soak import START
from tests.waiting import eventually

_MINUTES = 1440
_POSTS, _POSTS_A_CALL = 40, 4
_CACHE_MINUTES = 5
_PRICE_OF = {"input_tokens": 1, "cache_creation_input_tokens": 1.25, "cache_read_input_tokens": 0.1}


class _Day:
    def __init__(self, rig: RunningDesk, world: World, clock: SimulatedClock) -> None:
        self.rig, self.model, self._clock = rig, world.model, clock
        self._agent = rig.desk.agent("alpha")
        self._posts = self._requests = self._idle_minutes = 0

    async def next_minute(self) -> None:
        self._idle_minutes = self._idle_minutes + 1 if len(self.model.requests) == self._requests else 1
        self._requests = len(self.model.requests)
        if self._idle_minutes >= _CACHE_MINUTES:
            self.model._cached.clear()
        self._clock.advance(minutes=1)
        await asyncio.sleep(0.002)
        await self._settle()

    async def post(self, text: str) -> None:
        prices = self.rig.desk.markets.prices("paper", "spot")
        prices.request("BTCUSDT")
        await eventually(lambda: not prices.stale("BTCUSDT"))
        self._posts += 1
        self.rig.post(
            f"{text} Number {self._posts}. {CHATTER}",
            photo=picture((self._posts * 4, 0, 0)),
            photo_key=str(self._posts),
        )
        await self._settle()

    async def _settle(self) -> None:
        await eventually(lambda: not self._agent.due() and not self.rig.trades("queued"), 60)


@asynccontextmanager
async def _open_day(patch: MonkeyPatch) -> AsyncIterator[_Day]:
    """Begins with a full window of photos, all read."""
    patch.setattr("sessions.ticks.runner._LOOK_AGAIN_SECONDS", 0.001)  # it waits in real seconds
    clock = SimulatedClock(START)
    async with stand_ins(patch, clock) as world:
        like_binance(world.exchange)
        world.model.default = follow_every_call
        write_follower()
        async with RunningDesk(clock) as rig:
            await rig.desk.start("alpha")
            day = _Day(rig, world, clock)
            for _ in range(WINDOW):
                await day.post("Good morning.")
            assert len(world.model.requests) == WINDOW
            yield day


async def quiet_day(patch: MonkeyPatch) -> list[Figure]:
    async with _open_day(patch) as day:
        for _ in range(_MINUTES):
            await day.next_minute()
        calls = len(day.model.requests) - WINDOW
    return [at_most("model calls on a day with no news and no position", calls, 0, digits=0)]


async def busy_day(patch: MonkeyPatch) -> list[Figure]:
    """Every fourth post opens or closes a position, so there are second rounds and heartbeats too."""
    minutes = sorted(random.Random(1).sample(range(_CACHE_MINUTES, _MINUTES), _POSTS))
    texts = dict.fromkeys(minutes, "A chart.")
    for count, minute in enumerate(minutes[::_POSTS_A_CALL]):
        texts[minute] = "#BTC close now." if count % 2 else "#BTC LONG now."
    async with _open_day(patch) as day:
        window = sum(day.model.usages[-1][kind] for kind in _PRICE_OF)
        for minute in range(_MINUTES):
            await day.next_minute()
            if minute in texts:
                await day.post(texts[minute])
        usages = day.model.usages[WINDOW:]
        assert len(day.rig.trades("closed")) == _POSTS // _POSTS_A_CALL // 2
    billed = sum(usage[kind] * price for usage in usages for kind, price in _PRICE_OF.items())
    saving = _MINUTES * window / billed
    return [
        Figure(
            f"input billed for {_POSTS} posts with photos, in {len(usages)} calls", f"{billed:,.0f} tokens"
        ),
        Figure(f"a call a minute, with a window of {window:,} tokens", f"{_MINUTES * window:,} tokens"),
        Figure("the first over the second", f"1/{saving:.1f}", "1/20", saving >= 20),
    ]
