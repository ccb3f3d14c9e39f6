"""`signaldesk replay` on a year of 1-minute candles, timed as a whole process and checked by a plain loop."""

import json
import math
import random
import statistics
import time
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from pytest import MonkeyPatch

from benchmarks.figures import Figure, at_most
from benchmarks.soak import walk
from benchmarks.stage import CHATTER
from tests.bench import agent_text
from tests.rigs import signaldesk
from tests.sessions.replays.test_replay import by_hand
from tests.steady.soak import START

_MINUTES = 365 * 1440
_POSTS, _CALLS = 1000, 365
_RUNS = 3
_GOAL_A_SECOND = 25 * 12_100  # Freqtrade, on the machine of the published figures
_Row = tuple[int, float, float, float, float]
_Calls = dict[int, tuple[datetime, str]]


async def year(patch: MonkeyPatch) -> list[Figure]:
    rows = _write_candles()
    _write_export(posts=1, calls=1)
    bare, _ = await _time_replay()
    calls = _write_export(_POSTS, _CALLS)
    whole, result = await _time_replay()
    speed, trades = _MINUTES / whole, len(result["trades"])
    return [
        Figure(f"{_MINUTES:,} candles and {result['posts']:,} posts, median of {_RUNS}", f"{whole:.2f} s"),
        Figure("candles a second", f"{speed:,.0f}", f"{_GOAL_A_SECOND:,}", speed >= _GOAL_A_SECOND),
        Figure("the same candles with one post", f"{bare:.2f} s"),
        at_most(f"unlike the plain loop, of {trades} trades", differences(result, rows, calls), 0, digits=0),
    ]


async def _time_replay() -> tuple[float, dict[str, Any]]:
    seconds = []
    for _ in range(_RUNS):
        options = ("--candles", "candles", "--agent", "agent.md", "--out", mkdtemp(dir="."), "--json")
        began = time.perf_counter()
        finished = await signaldesk("replay", "result.json", *options)
        seconds.append(time.perf_counter() - began)
        assert finished.code == 0, finished.err
    return statistics.median(seconds), json.loads(finished.out)


def _write_candles() -> list[_Row]:
    series = walk("BTCUSDT", _MINUTES, seed=1)
    columns = (series.times, series.open, series.high, series.low, series.close)
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    lines = ["time,open,high,low,close,volume", *(",".join(map(str, row)) + ",12.345" for row in rows)]
    Path("candles").mkdir()
    Path("candles/BTCUSDT.csv").write_text("\n".join(lines), encoding="utf-8")
    return rows


def _write_export(posts: int, calls: int) -> _Calls:
    """Also writes the agent, whose money guards are too wide to refuse a call."""
    chance, messages, called = random.Random(1), [], {}
    calling = set(chance.sample(range(1, posts + 1), calls))
    for number, second in enumerate(sorted(chance.sample(range(3600, (_MINUTES - 60) * 60), posts)), 1):
        at, side = START + timedelta(seconds=second), chance.choice(("long", "short"))
        if number in calling:
            called[number] = (at, side)
        text = f"#BTC {side} now, call {number}" if number in calling else f"{number}. {CHATTER}"
        dates = {"date": f"{at:%Y-%m-%dT%H:%M:%S}", "date_unixtime": str(int(at.timestamp()))}
        messages.append({"id": number, "type": "message", **dates, "text": text})
    export = {"name": "Calls", "type": "public_channel", "id": 1234567890, "messages": messages}
    Path("result.json").write_text(json.dumps(export), encoding="utf-8")
    agent = agent_text(decider="rules", capital=10**6, max_daily_loss=10**6)
    Path("agent.md").write_text(agent, encoding="utf-8")
    return called


def differences(result: dict[str, Any], rows: list[_Row], calls: _Calls) -> int:
    """Each call is a trade that ends as the loop's does, or came while one was held or cooling down."""
    trades = {trade["source"]["post_id"]: trade for trade in result["trades"]}
    wrong, free_from = len(trades.keys() - calls.keys()), START
    for number, (at, side) in calls.items():
        trade, free = trades.get(number), at + timedelta(seconds=5) >= free_from
        if trade is None or not free:
            wrong += free or trade is not None
            continue
        reason, pnl = by_hand(rows, at, side)
        wrong += reason != trade["close_reason"] or not math.isclose(pnl, float(trade["pnl"]), abs_tol=1e-4)
        cooldown = timedelta(minutes=30 if reason == "stop_loss" else 0)
        free_from = datetime.fromisoformat(trade["closed_at"]) + cooldown
    return wrong
