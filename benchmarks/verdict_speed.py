"""`signaldesk verdict` and `tune`, timed as whole processes in processor time."""

import json
import os
import random
import resource
import sys
from pathlib import Path
from typing import Any

from pytest import MonkeyPatch

from benchmarks.figures import Figure, at_most
from benchmarks.stage import CHATTER
from benchmarks.verdict_calibration import SYMBOLS, made_up_market
from tests.rigs import signaldesk
from tests.sessions.verdict.channels import channel, write_candles, write_export

_REAL = os.environ.get("SIGNALDESK_TEST_DATA")
_BEFORE_SECONDS = 20.3  # release 0.1.0 on zh-btc-eth, on the machine of the published figures
_POSTS_A_DAY = 25


async def verdict_and_tune(patch: MonkeyPatch) -> list[Figure]:
    """On zh-btc-eth under SIGNALDESK_TEST_DATA, or else on as many made-up posts."""
    folder = Path(_REAL, "replay", "zh-btc-eth") if _REAL else _made_up(1750)
    judging, verdict = await _timed("verdict", folder)
    tuning, tuned = await _timed("tune", folder)
    measure = f"a verdict on {len(verdict['calls'])} {'real' if _REAL else 'made-up'} calls"
    return [
        at_most(measure, judging, _BEFORE_SECONDS / 5, "s") if _REAL else Figure(measure, f"{judging:.1f} s"),
        Figure(f"tune, with {tuned['tried']:,} settings", f"{tuning:.1f} s"),
        at_most("1,000 settings, in verdicts", tuning / judging * max(1, 1000 / tuned["tried"]), 3),
    ]


async def many_posts(patch: MonkeyPatch) -> list[Figure]:
    few, many = [(await _timed("verdict", _made_up(posts)))[0] for posts in (5000, 50_000)]
    return [
        Figure("a verdict on 5,000 posts", f"{few:.1f} s"),
        Figure("a verdict on 50,000 posts", f"{many:.1f} s"),
        at_most("ten times the posts, in times as long", many / few, 12),
    ]


async def _timed(command: str, folder: Path) -> tuple[float, dict[str, Any]]:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    print(f"  running {command} on {folder.name}", file=sys.stderr, flush=True)
    began = used()
    finished = await signaldesk(command, str(folder), "--candles", str(folder / "candles"), "--json")
    assert finished.code == 0, finished.err
    return used() - began, json.loads(finished.out)


def _made_up(posts: int) -> Path:
    """A fifth are calls with levels, a twentieth are exits, and the rest are chatter."""
    chance, days, written = random.Random(1), posts // _POSTS_A_DAY, []
    series = made_up_market(1, days + 30, 0.0006)
    for number in range(posts):
        hour, symbol, kind = 2 + number * 24 // _POSTS_A_DAY, chance.choice(SYMBOLS), chance.random()
        text = f"close {symbol}" if kind < 0.05 else f"{number}. {CHATTER}"
        if kind > 0.8:
            side, way = chance.choice((("LONG", 1), ("SHORT", -1)))
            levels = (
                f"{series[symbol].open[hour] * (1 + way * step / 100):.5f}" for step in (-0.3, 2, 4, -3)
            )
            text = "#{} {}\nEntry: {}\nTargets: {}, {}\nStop: {}".format(symbol, side, *levels)
        written.append((hour, text))
    folder = Path(f"{posts}-posts").absolute()
    folder.mkdir()
    write_export(folder / "result.json", channel(*written))
    write_candles(folder / "candles", series)
    return folder
