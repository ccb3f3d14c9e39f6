import asyncio
import json

from typer.testing import CliRunner

from bot.cli import build_app
from engine.errors import UserError
from engine.home import Home
from sessions.verdict.store import list_verdicts
from tests.rigs import RunningDesk, home, stand_ins


async def command(line, stdin=None):
    return await asyncio.to_thread(CliRunner().invoke, build_app(), line.split(), stdin)


async def status():
    return json.loads((await command("status --json")).stdout)


async def test_an_agent_is_made_started_instructed_and_stopped(monkeypatch):
    assert (
        await command("agent new alpha --template fixed_follower --channel @calls --decider rules")
    ).exit_code == 0
    assert "exists already" in str((await command("agent new alpha")).exception)
    assert "signaldesk run" in str((await command("agent start alpha")).exception)
    async with stand_ins(monkeypatch), RunningDesk() as running:
        assert (await command("agent start alpha")).stdout == "alpha is running (paper, session 1).\n"
        assert (await command("directive alpha long BTC")).stdout == "Directive 1 is stored.\n"
        await running.trade("open")
        assert "is paused" in (await command("agent pause alpha")).stdout
        assert "session 2" in (await command("agent start alpha --new-session")).stdout
        assert "is stopped" in (await command("agent stop alpha")).stdout
        assert "waits until" in (await command("directive alpha later")).stdout
        assert isinstance((await command("agent stop nobody")).exception, UserError)
        assert "BTCUSDT" in (await command("status")).stdout
        live = await status()
    for found in (live, await status()):
        assert (
            found["agents"][0].items()
            >= {"name": "alpha", "state": "stopped", "session": 2, "tick": 0}.items()
        )
        expected = {"status": "open", "entry_price": "60060", "stop_loss": "57057", "take_profit": "66066"}
        assert found["positions"][0].items() >= expected.items()
    assert "alpha" in (await command("agent list")).stdout


async def test_status_before_any_run_is_empty():
    assert await status() == {"agents": [], "positions": []}


async def test_read_gives_a_line_for_each_post_and_names_a_bad_one():
    posts = [
        {"text": "#SOL long\nEntry 150\nStop 146\nTarget 160"},
        {"text": "close it", "reply_to_text": "ETH long"},
    ]
    result = await command("read --json", "\r\n".join([*map(json.dumps, posts), "", "nonsense"]))
    entry, leave = map(json.loads, result.stdout.splitlines())
    levels = {"entry": ["150"], "stop": "146", "targets": ["160"], "entries": ["150"]}
    assert entry["calls"] == [{"symbol": "SOLUSDT", "side": "long", **levels}]
    assert (entry["kind"], leave["kind"], leave["calls"][0]["symbol"]) == ("entry", "exit", "ETHUSDT")
    assert "Line 4" in str(result.exception)


async def test_the_demo_trades_in_its_own_home_and_says_that_it_is_made_up(tmp_path):
    result = await command("demo --no-serve --out shown")
    assert (result.exit_code, "made up" in result.stdout) == (0, True)
    assert (tmp_path / "shown" / "dump" / "report" / "performance.jsonl").read_text("utf-8").count("\n") >= 3
    assert not home().database.exists()
    assert (len(list_verdicts(Home(tmp_path / "shown"))), list_verdicts(home())) == (1, [])
    assert "TOO EARLY" in result.stdout
    for shown in (
        "Entries: 3686.8 filled, 3649.5 filled.",
        "Targets: 3798.5 filled, 4096.4 not reached.",
        "Follow-up, stop to 3764.5: obeyed.",
        "Entries: 82443 withdrawn.",
    ):
        assert shown in result.stdout
