"""Times the viewer's pages on a generated home: python benchmarks/viewer_speed.py [DUMPS]"""

import asyncio
import html
import re
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import aiohttp

from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.home import Home
from sessions.agents.config import AgentConfig, Definition
from sessions.replays.demo import demo_history, demo_series
from sessions.replays.replay import Replay


async def generate(home: Home, count: int) -> None:
    """The demo, and then copies of its last tick and dump, five minutes apart."""
    series, definition = demo_series(), Definition("demo", AgentConfig(decider="rules"), "")
    with closing(Replay(definition, series, demo_history(series), home=home)) as replay:
        await replay.run()
        db = replay.db
        tick, dump = (
            dict(db.rows(f"SELECT * FROM {table} ORDER BY id DESC")[0]) for table in ("ticks", "dumps")
        )
        with db.transaction():
            for number in range(dump["id"] + 1, count + 1):
                at = db.clock.now() + timedelta(minutes=5 * number)
                db.insert("dumps", **dump | {"id": number, "name": f"{number}", "tick_id": number, "at": at})
                place = {"id": number, "number": number, "dump_id": number, "started_at": at}
                db.insert("ticks", **tick | place)
    size = home.database.stat().st_size / 1e6
    print(f"{count:,} dumps of {len(dump['text'].encode()):,} bytes; the database is {size:,.0f} MB")


async def fetch(client: aiohttp.ClientSession, path: str) -> tuple[float, str]:
    began = time.perf_counter()
    async with client.get(path, raise_for_status=True) as response:
        text = await response.text()
    return time.perf_counter() - began, text


async def search_to_the_end(client: aiohttp.ClientSession, text: str) -> None:
    times, query = [], f"?q={text}"
    while query:
        seconds, page = await fetch(client, f"/dumps{query}")
        times.append(seconds)
        link = re.search(r'data-unfinished href="([^"]+)"', page)
        query = html.unescape(link[1]) if link else ""
    print(f"no match for {text}: {sum(times):.1f} s in {len(times)} requests, slowest {max(times):.2f} s")


async def watch_loop(delays: list[float]) -> None:
    while True:
        began = time.perf_counter()
        await asyncio.sleep(0.005)
        delays.append(time.perf_counter() - began - 0.005)


async def main(home: Home, count: int) -> None:
    await generate(home, count)
    delays: list[float] = []
    async with serve_viewer(home, Access()) as url, aiohttp.ClientSession(url) as client:
        watcher = asyncio.create_task(watch_loop(delays))
        for path in (
            *("/", "/agents/demo", "/agents/demo/sessions/1", "/trades/T6", f"/dumps/{count // 2}", "/dumps"),
            *("/dumps?agent=demo&before=200", "/dumps?day=2026-01-20", "/dumps?q=momentum"),
        ):
            median = statistics.median([(await fetch(client, path))[0] for _ in range(7)])
            print(f"{path:32} {median * 1000:5.0f} ms")
        for text in ("liquidation", "ликвидация"):
            await search_to_the_end(client, text)
        watcher.cancel()
    usual, longest = statistics.quantiles(delays, n=100)[-1] * 1000, max(delays) * 1000
    print(f"the loop's delay meanwhile: {usual:.0f} ms at the 99th percentile, {longest:.0f} ms at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Home(Path(folder)), int(sys.argv[1]) if sys.argv[1:] else 100_000))
