import asyncio
import fcntl
import json
import re
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

from engine.errors import Refusal
from sessions.routines.library import RoutineInfo, Routines
from sessions.routines.process import Limits
from tests.waiting import eventually

BTC = "BTCUSDT"
MANUAL = Path(__file__).parents[3] / "docs" / "reference" / "routines.md"
PATIENT = Limits(seconds=60)
# The lock is free again only when the routine and the process that it forked are both dead.
LOCKS_AND_FORKS = """
    import fcntl, os, time
    lock = open("lock", "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not os.fork():
        time.sleep(60)
        os._exit(0)
    open("started", "w").close()
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "routines").mkdir()
    return tmp_path / "routines"


@pytest.fixture
def run(folder, history, clock):
    async def call(body, parameters="", args=None, limits=PATIENT):
        (folder / "mine.py").write_text(routine(body, parameters))
        return json.loads(await Routines(folder, limits).run("mine", args or {}, history(), clock, [BTC]))

    return call


def routine(body, parameters=""):
    return f'def run(market, {parameters}):\n    """Mine."""\n' + indent(dedent(body), "    ")


def unlocked(folder):
    with (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


async def test_the_example_in_the_manual_works_as_windows_saves_it(folder, history, clock):
    source, answer = re.findall(r"```(?:python|json)\n(.*?)\n```", MANUAL.read_text("utf-8"), re.DOTALL)
    (folder / "volume_surge.py").write_text(source, "utf-8-sig", newline="\r\n")
    prices, routines = history(), Routines(folder, PATIENT)
    prices.series[BTC].volume[599], prices.series[BTC].close[599] = 30, 1e6
    assert await routines.run("volume_surge", {"symbol": "btc"}, prices, clock, [BTC]) == answer
    assert str(routines.catalogue()[-1]).startswith("volume_surge(symbol: str, hours: int = 24): The last")


async def test_in_a_replay_a_routine_sees_no_future(run, history):
    body = """
        from engine.errors import MarketDataError
        seen = [c for interval in ("1m", "1h", "4h", "1d") for c in market.candles(symbol, interval, 1000)]
        try:
            market.order_book(symbol)
        except MarketDataError as error:
            book = str(error)
        latest, highest = max(c.closes_at for c in seen), max(c.high for c in seen)
        return symbol, market.now, latest, float(highest), float(market.quote(symbol).price), book
    """
    *found, book = await run(body, "symbol: str", {"symbol": "btc/usdt"})
    series, noon = history().series[BTC], "2026-03-02T12:00:00+00:00"
    assert found == [BTC, noon, noon, series.high[:600].max(), series.close[599]]
    assert "no order book in a replay" in book


async def test_prints_do_no_harm_and_no_key_is_in_the_environment(run, folder, monkeypatch):
    monkeypatch.setenv("BINANCE_API_SECRET", "made-up-secret")
    (folder / "_shared.py").write_text("WORD = 'рост'", "utf-8")
    body = """
        import os, sys, numpy, _shared
        for stream in (sys.stdout, sys.stderr):
            print("noise" * 1_000_000, file=stream)
        return dict(os.environ), numpy.array([1.5, numpy.nan]), _shared.WORD, side, levels, ratio
    """
    parameters = "levels: list[int], *, side: str | None = None, ratio: float = 2"
    environment, *rest = await run(body, parameters, {"levels": [1]})
    assert "made-up-secret" not in str(environment)
    assert rest == [[1.5, None], "рост", None, [1], 2.0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "mine failed: line 3: ZeroDivisionError"),
        ("import sys; sys.exit(0)", "called sys.exit"),
        ("import os; os._exit(3)", "exit code 3"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
        ("return input()", "EOFError"),
        ("return {1}", "a set cannot be written as JSON"),
        ("return 'x' * 5_000_000", "over 16000 bytes"),
        ("while True: market.quote('btc')", "more than 30 times"),
        ("market.candles('btc', count=1001)", "line 3: Invalid argument 'count'"),
        ("market.candles('eth')", "line 3: Unknown symbol 'eth'"),
        pytest.param(
            "return len(bytes(2**30))",
            "memory limit",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="memory is limited on Linux only"),
        ),
    ],
)
async def test_a_routine_that_goes_wrong_is_a_refusal(run, body, message):
    with pytest.raises(Refusal, match=message):
        await run(body)


async def test_an_endless_flood_of_prints_is_stopped_at_the_time_limit(run):
    with pytest.raises(Refusal, match=r"stopped after 0\.5 seconds"):
        await run("while True: print('noise')", limits=Limits(seconds=0.5))


async def test_cancelling_kills_a_loop_and_what_it_started(run, folder):
    task = asyncio.create_task(run(LOCKS_AND_FORKS + "    while True: pass"))
    await eventually((folder / "started").exists)
    assert not unlocked(folder)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await eventually(lambda: unlocked(folder))


async def test_nothing_outlives_a_run_that_went_well(run, folder):
    assert await run(LOCKS_AND_FORKS + "    return 7") == 7
    await eventually(lambda: unlocked(folder))


@pytest.mark.parametrize(
    ("parameters", "args", "message"),
    [
        ("period: int", {}, "Missing argument 'period': mine takes period: int"),
        ("period: int", {"period": "14"}, "valid integer"),
        ("period: int", {"period": 14.5}, "valid integer"),
        ("ratio: float", {"ratio": float("nan")}, "finite"),
        ("on: bool", {"on": 1}, "valid boolean"),
        ("side: Literal['long', 'short']", {"side": "up"}, "'long' or 'short'"),
        ("levels: Optional[list[int]]", {"levels": ["1"]}, r"list\[int\]\|null"),
        ("", {"market": 1}, "Unknown argument 'market': mine takes no arguments"),
    ],
)
async def test_arguments_are_checked_strictly_from_the_annotations(run, parameters, args, message):
    with pytest.raises(Refusal, match=message):
        await run("return 1", parameters, args)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (b"", "exactly one plain function"),
        (b"\ndef run(market:\n", "line 2"),
        (b"async def run(market): 'Mine.'", "not async"),
        (b"def run(market): pass", "docstring"),
        (b"def run(symbol: str): 'Mine.'", "first parameter must be market"),
        (b"def run(market, **more): 'Mine.'", "name every parameter"),
        (b"def run(market, period=14): 'Mine.'", "annotate period"),
        (b"def run(market, period: dict): 'Mine.'", "annotate period"),
        (b"def run(market, period: int = PERIOD): 'Mine.'", "default of period"),
        (b"def run(market, period: int = '14'): 'Mine.'", "default of period"),
        (routine("return 1").encode("utf-16"), "save it as UTF-8"),
        pytest.param(b"#" * 100_001, "over 100000 bytes", id="large"),
    ],
)
async def test_a_broken_file_is_listed_with_its_problem(folder, history, clock, source, problem):
    (folder / "broken.py").write_bytes(source)
    (folder / "good.py").write_text(routine("return 1"))
    *_, broken, good = Routines(folder).catalogue()
    assert (broken.name, good) == ("broken.py", RoutineInfo("good", "Mine."))
    assert problem in broken.problem
    with pytest.raises(Refusal, match=f"needs a fix by the owner: .*{problem}"):
        await Routines(folder).run("broken", {}, history(), clock, [BTC])


def test_the_catalogue_follows_edits_and_executes_nothing(folder):
    routines, trace = Routines(folder), folder / "ran"
    for parameters in ("period: int = 14", "period: int = 15"):
        (folder / "mine.py").write_text(f"open({str(trace)!r}, 'w')\n" + routine("return 1", parameters))
        assert routines.catalogue()[-1] == RoutineInfo("mine", "Mine.", parameters)
    assert not trace.exists()


def test_with_no_folder_there_are_only_the_built_in_ones(tmp_path):
    for routines in (Routines(None), Routines(tmp_path / "absent")):
        assert [info.name for info in routines.catalogue()] == ["candles", "indicators", "order_book"]


async def test_a_name_never_leaves_the_folder(folder, history, clock):
    outside = folder.parent / "outside.py"
    outside.write_text(routine("return 1"))
    (folder / "link.py").symlink_to(outside)
    (folder / "_private.py").write_text(routine("return 1"))
    for name in ("../outside", str(outside), str(outside.with_suffix("")), "_private", "", "a\0b", "link"):
        with pytest.raises(Refusal, match="it is a link" if name == "link" else "Unknown routine"):
            await Routines(folder).run(name, {}, history(), clock, [BTC])


async def test_a_file_cannot_replace_a_built_in(folder, history, clock):
    (folder / "candles.py").write_text(routine("return 1", "symbol: str"))
    routines = Routines(folder)
    assert "rename the file" in routines.catalogue()[-1].problem
    found = json.loads(await routines.run("candles", {"symbol": "btc"}, history(), clock, [BTC]))
    assert len(found["candles"]) == 24
