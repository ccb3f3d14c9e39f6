"""What a day asks of the model: the real desk and Anthropic's library, a simulated minute at a time."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal

from pytest import MonkeyPatch

from benchmarks.figures import Figure, at_most
from benchmarks.stage import CHATTER, like_binance, write_follower
from engine.clock import SimulatedClock
from engine.trading.executors import Executor
from feeds.posts import WINDOW
from sessions.models.prices import ModelPrice, Usage
from tests.rigs import RunningDesk, World, stand_ins
from tests.standins.messages_api import call, tokens_of
from tests.standins.mtproto import picture
from tests.steady.scripted_model import follow_every_call
from tests.steady.soak import START
from tests.waiting import eventually

_MINUTES = 1440
_POSTS, _POSTS_A_CALL = 40, 4
_FIRST_MINUTE = 5
# An input token costs 1, so that a cost is a count of tokens.
_IN_TOKENS = ModelPrice(Decimal(10**6), Decimal(0), Decimal(10**5))


class _Day:
    def __init__(self, rig: RunningDesk, world: World, clock: SimulatedClock) -> None:
        self.rig, self.model, self._clock = rig, world.model, clock
        self._agent = rig.desk.agent("alpha")
        self._posts = 0
        self.model.now = lambda: clock.now().timestamp()

    async def next_minute(self) -> None:
        self._clock.advance(minutes=1)
        await asyncio.sleep(0.002)
        await self._settle()

    async def post(self, text: str) -> None:
        prices = self.rig.desk.markets.prices("paper", "spot")
        prices.request("BTCUSDT")
        await eventually(lambda: not prices.stale("BTCUSDT"))
        self._posts += 1
        self.rig.post(
            f"{text} {CHATTER}Chart_{self._posts}",  # no two alike, and no number that could be a price
            photo=picture((self._posts * 4, 0, 0)),
            photo_key=str(self._posts),
        )
        await self._settle()

    async def whole_window(self) -> int:
        """The tokens of the desk's own request, had it held all that `get_status` gives."""
        self.model.script(call("get_status"))
        await self.rig.desk.agent("alpha").tick("owner")
        request = self.model.requests[-1]
        whole = request["messages"][-1]["content"][0]["content"]
        assert sum(block["type"] == "image" for block in whole) == WINDOW
        return tokens_of(request | {"messages": [{"role": "user", "content": whole}]})

    async def _settle(self) -> None:
        await eventually(lambda: not self._agent.due() and not any(map(_is_pending, self.rig.trades())), 60)


def _is_pending(trade: Executor) -> bool:
    return trade.status == "queued" or (trade.status == "open" and bool(trade.closing))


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
    minutes = sorted(random.Random(1).sample(range(_FIRST_MINUTE, _MINUTES), _POSTS))
    texts = dict.fromkeys(minutes, "A chart.")
    for count, minute in enumerate(minutes[::_POSTS_A_CALL]):
        texts[minute] = "#BTC close now." if count % 2 else "#BTC LONG now."
    async with _open_day(patch) as day:
        window = await day.whole_window()
        before = len(day.model.usages)
        for minute in range(_MINUTES):
            await day.next_minute()
            if minute in texts:
                await day.post(texts[minute])
        usages = day.model.usages[before:]
        refused = [event.data["result"] for event in day.rig.events("tool_call") if not event.data["ok"]]
        assert len(day.rig.trades("closed")) == _POSTS // _POSTS_A_CALL // 2, refused
    billed = sum(_IN_TOKENS.cost(Usage.stated_in({"usage": usage})) for usage in usages)
    saving = _MINUTES * window / billed
    return [
        Figure(
            f"input billed for {_POSTS} posts with photos, in {len(usages)} calls", f"{billed:,.0f} tokens"
        ),
        Figure(f"a call a minute, with a window of {window:,} tokens", f"{_MINUTES * window:,} tokens"),
        Figure("the first over the second", f"1/{saving:.1f}", "1/100", saving >= 100),
    ]
