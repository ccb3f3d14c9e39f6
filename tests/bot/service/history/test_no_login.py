"""The real commands, with no Telegram login."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from bot.cli import build_app
from bot.service.history.channel import load_history
from bot.service.history.in_desk import verdict_for
from bot.settings import load_settings
from bot.setup.doctor import examine
from engine.errors import UserError
from feeds.account import make_client
from feeds.errors import FeedError
from tests.rigs import RunningDesk, desk_process, home, stand_ins, write_agent
from tests.sessions.verdict.channels import HOUR, START, hourly, write_candles
from tests.standins.mtproto import FakeTelegram
from tests.standins.web_preview import WebPreview
from tests.steady.outside import ask, rows
from tests.waiting import eventually


async def command(*args):
    runner = CliRunner()
    return await asyncio.to_thread(runner.invoke, build_app(), list(map(str, args)), catch_exceptions=False)


@pytest.fixture
async def web(monkeypatch):
    async with WebPreview(FakeTelegram(logged_in=False)) as served:
        monkeypatch.setenv("TELEGRAM_WEB_URL", served.url)
        served.calls = served.telegram.add_channel("calls")
        yield served
    await served.telegram.close()


@pytest.fixture
def past(tmp_path):
    candles = write_candles(tmp_path / "candles", hourly("BTCUSDT", [1] * 5 + [1.2] * 3))
    return "--candles", candles, "--days", 3650, "--json"


async def test_replay_and_verdict_read_a_public_channel(web, past):
    web.calls.post("long BTC", at=START + 2 * HOUR)
    replayed = json.loads((await command("replay", "@calls", *past, "--out", "out")).stdout)
    judged = json.loads((await command("verdict", "https://t.me/s/Calls", *past)).stdout)
    assert [(trade["symbol"], trade["source"]["channel"]) for trade in replayed["trades"]] == [
        ("BTCUSDT", "@calls")
    ]
    assert judged["books"]["agent"]["pnl"] == replayed["pnl"]


async def test_an_ended_login_falls_back_on_the_preview(web, monkeypatch):
    account = web.telegram.account
    monkeypatch.setenv("CC_TELEGRAM_API_ID", str(account.api_id))
    monkeypatch.setenv("CC_TELEGRAM_API_HASH", account.api_hash)
    monkeypatch.setattr("feeds.account.make_client", lambda *args: web.telegram.attach(make_client(*args)))
    home().create()
    home().telegram_session.touch()
    web.calls.post("long BTC", at=START + 2 * HOUR)
    assert (await load_history(load_settings(), "@calls", lambda *_: None, days=3650, photos=False)).messages
    assert web.telegram.asked("GetState")


async def test_real_pages_are_replayed_whole(web, past, real_data):
    pages = {
        "/s/aurum_eng": "aurum_eng",
        "/s/aurum_eng?before=3581": "aurum_eng_before",
        "/python": "landing_group",
    }
    for path, name in pages.items():
        web.saved[path] = (real_data / "web_preview" / f"{name}.html").read_text(encoding="utf-8")
    replayed = json.loads((await command("replay", "@aurum_eng", *past, "--out", "out")).stdout)
    assert (replayed["posts"], replayed["trades"]) == (41, [])
    with pytest.raises(FeedError, match="@python is a group"):
        await command("verdict", "@python", *past)


async def test_a_mistyped_path_is_not_looked_up_as_a_channel(web, past):
    with pytest.raises(UserError, match="no export at calls"):
        await command("replay", "calls", *past)
    assert web.paths == []


async def test_the_desk_and_the_doctor_need_no_login(web, monkeypatch):
    web.calls.post("hello", at=datetime.now(UTC) - timedelta(hours=1))
    write_agent(channels=["@calls", "@nobody"])
    async with stand_ins(monkeypatch):
        found = {one.name: one for one in await examine()}
        async with RunningDesk() as rig:
            assert (await verdict_for(rig.desk, "@calls")).subject == "Signals"
    assert "The web preview reads Signals, up to 30 s late" in found["channel @calls"].message
    assert "no public channel named @nobody" in found["channel @nobody"].message


async def test_an_agent_trades_off_the_preview_and_finds_an_exit_behind_a_full_page(web, monkeypatch):
    monkeypatch.setenv("TELEGRAM_WEB_POLL_SECONDS", "1")
    web.calls.post("long ETH")
    write_agent()

    async def is_read():
        health = await ask("health")
        priced = health["prices"] and health["prices"][0]["age_seconds"] is not None
        return priced and health["feeds"]["@calls"]["source"] == "web preview"

    async with stand_ins(monkeypatch), desk_process():
        await ask("start", name="alpha")
        await eventually(is_read)
        call = web.calls.post("long BTC")
        await eventually(lambda: rows("SELECT 1 FROM executors WHERE status = 'open'"))
        web.calls.post("close BTC", reply_to=call)
        for number in range(22):
            web.calls.post(f"filler {number}")
        await eventually(lambda: rows("SELECT symbol, status FROM executors") == [("BTCUSDT", "closed")])
