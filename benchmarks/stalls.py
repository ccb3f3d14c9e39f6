"""How long each screen, command and page holds up the event loop of a desk with 10,000 trades."""

import asyncio
import gc
import os
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

import aiohttp
import pytest

from benchmarks.figures import Figure, at_most
from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.clock import SimulatedClock, start_of_day
from engine.storage import Database
from tests.bot.telegram.phone import Phone, open_phone
from tests.long_history import trade_many_times
from tests.rigs import ROOT, signaldesk, write_agent
from tests.waiting import eventually

TRADES = 10_000
_GOAL_MS = 100
_PAUSE_SECONDS = 0.005
_STATEMENTS_OF_AN_EXIT = 30
_TAPS = (
    *(("/status",), ("/health",), ("/feed",), ("/positions",), ("/trades",), ("/trades", "Send as CSV")),
    *(("/trades", "BTCUSDT T1", label) for label in ("Why", "Chart")),
    ("/profit",),
    *(("/profit", label) for label in ("By day", "By week", "By channel", "Equity chart")),
    *(("/agent", "alpha", label) for label in ("Journal", "Snapshots")),
)
_PAGES = ("/", "/agents/alpha", "/agents/alpha/sessions/1", "/trades", "/trades/T1", "/dumps")
Work = Callable[[], Awaitable[object]]


async def long_history(patch: pytest.MonkeyPatch) -> list[Figure]:
    write_agent()
    patch.setattr("tests.bot.telegram.phone.eventually", partial(eventually, seconds=120))
    clock = SimulatedClock(datetime(2026, 3, 2, 12, tzinfo=UTC))
    async with open_phone(patch, clock) as phone:
        await trade_many_times(phone, TRADES)
        await _digest(phone)  # yesterday's
        gc.freeze()  # as `signaldesk run` does after its imports
        async with (
            serve_viewer(phone.desk.home, Access(port=0), clock) as url,
            aiohttp.ClientSession(url, raise_for_status=True) as client,
        ):

            async def page(path: str) -> bytes:
                return await (await client.get(path)).read()

            work: dict[str, Work] = {
                "nothing": partial(asyncio.sleep, 2),
                **{" > ".join(steps): partial(phone.do, *steps) for steps in _TAPS},
                "signaldesk status": partial(_command, "status"),
                "signaldesk status --json": partial(_command, "status", "--json"),
                "signaldesk agent list": partial(_command, "agent", "list"),
                "the bridge's status": _bridge_status,
                "MCP's get_status": partial(phone.desk.call_tool, "alpha", "get_status", {}),
                "the digest": partial(_digest, phone),
                "the reports, written anew": partial(_rewrite_reports, phone),
                "a thread that only computes, as a verdict does": partial(asyncio.to_thread, _compute),
                **{f"viewer {path}": partial(page, path) for path in _PAGES},
            }
            return [
                at_most(name, await _longest_stall(phone.desk.db, job) * 1000, _GOAL_MS, "ms", 0)
                for name, job in work.items()
            ]


async def _longest_stall(db: Database, work: Work) -> float:
    """Each statement gives up the interpreter's lock, and must win it back from any busy thread."""
    longest, job = 0.0, asyncio.ensure_future(work())
    while not job.done():
        began, used = time.perf_counter(), time.process_time()
        await asyncio.sleep(_PAUSE_SECONDS)
        for _ in range(_STATEMENTS_OF_AN_EXIT):
            db.head()
        # At most what this process computed meanwhile, so that other programs' load does not count.
        longest = max(longest, min(time.perf_counter() - began - _PAUSE_SECONDS, time.process_time() - used))
    await job
    return longest


def _compute() -> None:
    until = time.monotonic() + 2
    while time.monotonic() < until:
        pass


async def _command(*words: str) -> None:
    result = await signaldesk(*words)
    assert result.code == 0, result.err


async def _bridge_status() -> None:
    code = "import bot.bridge.client as b, bot.locations as l; b.call(l.find_home(), 'status')"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, env={**os.environ, "PYTHONPATH": str(ROOT)}
    )
    assert await process.wait() == 0


async def _digest(phone: Phone) -> None:
    db = phone.desk.db
    day = start_of_day(db.clock.now()).isoformat()
    db.record("day_ended", day=day)
    await phone.settled()


async def _rewrite_reports(phone: Phone) -> None:
    db = phone.desk.db
    (phone.desk.home.reports / "live.jsonl").unlink()
    last = db.record("desk_started").seq
    await eventually(lambda: db.recall("reports")[0] >= last, 120)
