"""What grows as a desk ages: python -m benchmarks.soak [year] [disk] [replay] [--days N]"""

import argparse
import asyncio
import gc
import io
import random
import resource
import statistics
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import timedelta

import numpy as np
from PIL import Image, ImageDraw

from engine.candles.series import CandleSeries
from engine.clock import to_millis
from engine.storage import Database
from feeds.posts import Message
from sessions.agents.config import Defaults
from sessions.agents.file import parse_agent
from sessions.replays.replay import History, Replay
from tests.bench import agent_text
from tests.rigs import CHANNEL, home
from tests.steady.scratch import scratch_home
from tests.steady.soak import (
    COINS,
    POSTS_A_DAY,
    START,
    calls_of_ticks,
    dearest_runs,
    grown,
    open_soak,
    post_text,
)

MONTH = 30
_SCREENS = ("/status", "/health", "/positions", "/feed", "/agent")
# Long enough to fill the 100 snapshots and every window of recent things.
_SETTLING_DAYS = 3
_DISK_DAYS = 6
_USUAL_REPLAY_DAYS = 25


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


async def year(days: int) -> None:
    print("day  events  trades  tick median, p99 (CPU ms)  whole day (CPU ms)  peak MB  objects")
    with scratch_home() as patch:
        async with open_soak(patch) as soak:
            db, steps, began = soak.desk.db, [], time.process_time()
            for day in range(1, days + 1):
                await soak.day()
                if day % MONTH and day < days:
                    continue
                each_day = (time.process_time() - began) * POSTS_A_DAY / len(soak.tick_seconds)
                median, *_, p99 = statistics.quantiles(soak.tick_seconds, n=100)[49:]
                gc.collect()
                print(
                    f"{day:3} {db.head()[0]:7} {db.value('SELECT count(*) FROM executors'):7} "
                    f"{median * 1000:12.1f} {p99 * 1000:5.1f} {each_day * 1000:22.0f} "
                    f"{peak_megabytes():12.0f} {len(gc.get_objects()):8}",
                    flush=True,
                )
                if day in (MONTH, days):
                    with dearest_runs(db) as most:
                        await soak.day(commands=_SCREENS)
                    steps.append(most)
                    with calls_of_ticks(soak.desk.agent("alpha")) as counts:
                        await soak.day()
                    print(f"    median Python calls in a tick: {statistics.median(counts):,.0f}")
                soak.tick_seconds.clear()
                began = time.process_time()
            for sql, (early, late) in grown(steps[0], steps[-1]).items():
                print(f"Grew from {early} to {late} steps: {sql}")


def chart(chance: random.Random) -> bytes | None:
    """One post in two carries a made-up chart, in the size and format that Telegram delivers."""
    if chance.random() < 0.5:
        return None
    image, level = Image.new("RGB", (1280, 720), "#131722"), 360.0
    draw = ImageDraw.Draw(image)
    for y in range(20, 720, 40):
        draw.line((0, y, 1210, y), "#2a2e39")
        draw.text((1220, y), f"{chance.uniform(1000, 9999):.2f}", "#b2b5be")
    for x in range(10, 1200, 8):
        before, level = level, min(560, max(60, level + chance.gauss(0, 18)))
        colour, (top, bottom) = "#26a69a" if level < before else "#ef5350", sorted((before, level))
        draw.line((x + 2, top - 12, x + 2, bottom + 12), colour)
        draw.rectangle((x, top, x + 5, bottom), colour)
        draw.rectangle((x, 720 - chance.randint(5, 110), x + 5, 720), colour)
    image.save(content := io.BytesIO(), "JPEG", quality=87)
    return content.getvalue()


def bytes_by_part(db: Database) -> Counter[str]:
    """Files count by the blocks that they take."""
    sql = "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) GROUP BY 1"
    parts: Counter[str] = Counter()
    for table, size in db.rows(sql):
        named = table in ("events", "dumps", "ticks", "model_calls", "blobs")
        parts[f"database: {table if named else 'the rest'}"] += size
    for folder in (home().dumps, home().images, home().reports, home().agents):
        parts[str(folder.relative_to(home().root))] = sum(
            path.stat().st_blocks * 512 for path in folder.rglob("*")
        )
    return parts


async def month_on_disk(photos: bool) -> dict[str, float]:
    with scratch_home() as patch:
        async with open_soak(patch, sdk=True, **{"photo": chart} if photos else {}) as soak:
            sizes = []
            for days in (_SETTLING_DAYS, _DISK_DAYS):
                for _ in range(days):
                    await soak.day()
                sizes.append(bytes_by_part(soak.desk.db))
    return {part: (size - sizes[0][part]) * MONTH / _DISK_DAYS / 2**20 for part, size in sizes[1].items()}


async def disk() -> None:
    plain, pictured = await month_on_disk(False), await month_on_disk(True)
    print(f"MB a month, scaled from {_DISK_DAYS} days: no photos, and a photo on every other post")
    for part in sorted(plain):
        print(f"{part:24} {plain[part]:7.1f} {pictured[part]:7.1f}")
    print(f"{'all':24} {sum(plain.values()):7.1f} {sum(pictured.values()):7.1f}", flush=True)


def walk(symbol: str, minutes: int, seed: int) -> CandleSeries:
    prices = (100 * np.exp(np.random.default_rng(seed).normal(0, 0.001, minutes + 1).cumsum())).round(3)
    opens, closes = prices[:-1], prices[1:]
    times = to_millis(START) + 60_000 * np.arange(minutes)
    highs, lows = np.maximum(opens, closes), np.minimum(opens, closes)
    return CandleSeries(symbol, 60_000, times, opens, highs, lows, closes, np.ones(minutes))


async def replay_seconds(days: int) -> float:
    chance, gap = random.Random(1), timedelta(days=1) / POSTS_A_DAY
    posts = [Message(n, START + n * gap, post_text(chance, 0.25)) for n in range(1, days * POSTS_A_DAY + 1)]
    series = {f"{coin}USDT": walk(f"{coin}USDT", days * 1440, seed) for seed, coin in enumerate(COINS)}
    text = agent_text(decider="rules", channels=["@calls"], capital=10**6, max_daily_loss=10**6)
    definition = parse_agent(text, "alpha", Defaults(whitelist=tuple(series)))
    with scratch_home(), closing(Replay(definition, series, History(CHANNEL, posts), home=home())) as run:
        began = time.process_time()
        result = await run.run()
        seconds = time.process_time() - began
    print(f"Replay of {days} days, {result.posts} posts, {len(result.trades)} trades: {seconds:.1f} s of CPU")
    return seconds


async def replay() -> None:
    usual, tenfold = await replay_seconds(_USUAL_REPLAY_DAYS), await replay_seconds(10 * _USUAL_REPLAY_DAYS)
    print(f"Ten times the size takes {tenfold / usual:.1f} times as long.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="year, disk or replay; all by default")
    parser.add_argument("--days", type=int, default=365)
    options = parser.parse_args()
    parts = {"year": lambda: year(options.days), "disk": disk, "replay": replay}
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    for name in options.parts or parts:
        asyncio.run(parts[name]())
