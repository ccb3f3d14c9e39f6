import asyncio
import json
import re
import signal
import socket
from contextlib import closing
from decimal import Decimal

import aiohttp
from typer.testing import CliRunner

from bot.cli.commands.view import app
from bot.service.record.moment import open_record
from engine.clock import to_millis
from engine.home import Home
from sessions.verdict.store import save_verdict
from sessions.views.story import trade_story
from tests.bot.web.scenes import series
from tests.rigs import spawn


def test_why_reads_any_home_as_text_or_json(demo_home):
    arguments = ["why", "t3", "--home", str(demo_home.root)]

    assert "> Buy ETH now" in CliRunner().invoke(app, arguments).stdout
    story = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (story["post"]["number"], story["closing_post"]["number"], story["decided_by"]) == (5, 7, "rules")


def test_a_folder_with_no_record_is_refused_and_left_alone(tmp_path):
    for arguments in (["view", str(tmp_path)], ["why", "T1"]):
        assert "holds no record" in str(CliRunner().invoke(app, arguments).exception)
    assert not list(tmp_path.iterdir())


def test_view_takes_a_home_with_only_a_verdict_but_not_a_taken_port_that_was_asked_for(tmp_path, verdict):
    save_verdict(Home(tmp_path), verdict)
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(app, ["view", str(tmp_path), "--port", port])

    assert str(result.exception) == f"Port {port} is taken. Give --port another."


async def test_the_demo_prints_its_trades_and_serves_even_beside_another_viewer(tmp_path):
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        env = {"SIGNALDESK_WEB_PORT": str(taken.getsockname()[1])}
        process = await spawn("demo", "--out", tmp_path / "demo", env=env, stdout=asyncio.subprocess.PIPE)
        try:
            printed = (await process.stdout.readuntil(b"Ctrl-C")).decode()
            async with aiohttp.ClientSession(re.search(r"http://127\S+", printed)[0]) as client:
                assert "Target hit" in await (await client.get("/trades/T2")).text()
        finally:
            process.send_signal(signal.SIGTERM)
            code = await process.wait()

    assert "take_profit" in printed and "is taken" in printed and code == 0


def test_the_demo_shows_each_kind_of_ending_and_its_script_is_true(demo_home, clock):
    with open_record(demo_home, clock, None) as record:
        stopped, won, closed = (trade_story(record.db, name) for name in ("T1", "T2", "T3"))
        assert len(record.db.latest_events("demo", "skip", -1)) > 5

    assert [one.trade.close_reason for one in (stopped, won, closed)] == [
        "stop_loss",
        "take_profit",
        "closed",
    ]
    assert closed.closing_post.reply_to == closed.post.number
    (edit,), (recap,) = stopped.sequels, won.sequels
    assert edit.kind == "edited" and edit.post.seen_at > stopped.trade.closed_at
    candles = series()["SOLUSDT"]
    first, last = (candles.closed_by(to_millis(post.posted_at)) for post in (won.post, recap.post))
    assert "target 2 hit" in recap.post.text
    assert candles.low[first:last].min() <= Decimal(re.search(r"Targets: \S+ (\S+)", won.post.text)[1])
