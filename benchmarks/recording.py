"""What the desk itself spends on a status, and on recording a tick. Every commit waits for the disk."""

import asyncio
import multiprocessing
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from pytest import MonkeyPatch

from benchmarks.figures import Figure, at_most, median_ms
from benchmarks.stage import CHATTER, like_binance, write_follower
from bot.service.desk import Desk
from feeds.posts import WINDOW
from sessions.agents.agent import Agent
from sessions.deciders import Outcome
from sessions.ticks.tick import TickRun
from sessions.views.status_posts import MODEL_ROOM
from tests.rigs import RunningDesk, stand_ins
from tests.waiting import eventually

_SYMBOLS = 13
_SAMPLES = 200
_Work = Callable[[], Coroutine[Any, Any, list[Figure]]]


async def status(patch: MonkeyPatch) -> list[Figure]:
    return await _away_from_the_stand_ins(patch, _time_status)


async def tick(patch: MonkeyPatch) -> list[Figure]:
    return await _away_from_the_stand_ins(patch, _time_ticks)


async def _away_from_the_stand_ins(patch: MonkeyPatch, work: _Work) -> list[Figure]:
    async with stand_ins(patch) as world:
        like_binance(world.exchange)
        write_follower(decider="external")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return await asyncio.wrap_future(pool.submit(_run, work))


def _run(work: _Work) -> list[Figure]:
    return asyncio.run(work())


@asynccontextmanager
async def _priced_desk() -> AsyncIterator[Desk]:
    async with RunningDesk() as rig:
        await rig.desk.start("alpha")
        for number in range(WINDOW):
            rig.post(f"{number}. {CHATTER}")
        engine, account = rig.desk.engine, rig.desk.agent("alpha").definition.account()
        quote = engine.prices(account).quote
        await eventually(lambda: sum(bool(quote(symbol)) for symbol in engine.symbols(account)) == _SYMBOLS)
        yield rig.desk


async def _time_status() -> list[Figure]:
    alone, whole = [], []
    async with _priced_desk() as desk:
        agent = desk.agent("alpha")
        for _ in range(_SAMPLES):
            began = time.perf_counter()
            result = await desk.call_tool("alpha", "get_status", {})
            whole.append(time.perf_counter() - began)
            began = time.perf_counter()
            await TickRun(agent, None, agent.inbox.batch(max_chars=MODEL_ROOM.new_post_chars), ()).dump(
                (), None
            )
            alone.append(time.perf_counter() - began)
            await asyncio.sleep(0.005)
        assert result.text.count("### Post ") == WINDOW, result.text
        assert len(list(desk.home.dumps.iterdir())) == 2 * _SAMPLES
    return [
        at_most(f"status composed and dumped, median of {_SAMPLES}", median_ms(alone), 12, "ms"),
        Figure("MCP's get_status, which also records a tick", f"{median_ms(whole):.1f} ms"),
    ]


async def _time_ticks() -> list[Figure]:
    async with _priced_desk() as desk:
        agent = desk.agent("alpha")
        for _ in range(99):
            await _record_tick(agent)
        early = median_ms([await _record_tick(agent) for _ in range(_SAMPLES)])
        _age(agent, 10_000 - 100)
        for _ in range(99):
            await _record_tick(agent)
        late = median_ms([await _record_tick(agent) for _ in range(_SAMPLES)])
    return [
        at_most("recording a tick, from tick 100", early, 10, "ms"),
        at_most("recording a tick, from tick 10,000", late, 10, "ms"),
        at_most("the later over the earlier", late / early, 1.2, "times", 2),
    ]


async def _record_tick(agent: Agent) -> float:
    """The seconds spent on its rows, events, snapshot and journal. The status has its own benchmark."""
    await asyncio.sleep(0.001)
    batch = agent.inbox.batch(max_chars=MODEL_ROOM.new_post_chars)
    began = time.perf_counter()
    run = TickRun(agent, agent.begin_tick("heartbeat"), batch, ())
    opening = time.perf_counter() - began
    await run.dump((), CHATTER)
    began = time.perf_counter()
    run.finish(Outcome(CHATTER))
    return opening + time.perf_counter() - began


def _age(agent: Agent, ticks: int) -> None:
    """Repeats the last tick's record up to this number, in one commit and without the files."""
    log = agent.workspace.ticks
    (last,) = log.latest(agent.name, 1)
    with agent.workspace.db.transaction():
        for _ in range(ticks - last.number):
            again = agent.begin_tick(last.origin)
            log.note_input(again, last.dump_id, CHATTER, last.facts)
            log.end(again, decision=last.decision, text=last.text, reasoning=last.reasoning)
