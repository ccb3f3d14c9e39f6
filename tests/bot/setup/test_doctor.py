import asyncio
import json

import pytest
from aiohttp import web
from typer.testing import CliRunner

from bot.cli.commands.setup import app
from bot.setup.doctor import examine
from bot.setup.wizard import Wizard
from tests.bot.setup.rig import OWNER, Person, write_env
from tests.rigs import RunningDesk, home, write_agent
from tests.standins.binance.exchange import KEY, SECRET
from tests.standins.serving import serve


@pytest.fixture(autouse=True)
def healthy(services):
    home().create()
    services.bot.channel(username="calls")
    write_agent(decider="claude")
    return write_env(
        TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER, ANTHROPIC_API_KEY=services.model.key
    )


async def found(*statuses, **options):
    return {one.name: one.message for one in await examine(**options) if one.status in statuses}


async def doctor_json():
    result = await asyncio.to_thread(CliRunner().invoke, app, ["doctor", "--json"])
    return result.exit_code, json.loads(result.stdout)


async def test_a_healthy_set_up_passes_and_no_update_is_taken(services):
    code, report = await doctor_json()
    assert (code, report["ok"]) == (0, True)
    assert {check["name"] for check in report["checks"] if check["status"] == "ok"} == {
        *("settings", "agent alpha", "token", "admins", "model of alpha", "exchange spot", "clock"),
        *("channel @calls", "permissions", "disk"),
    }
    assert services.bot.calls_to("getUpdates") == []


async def test_a_demo_agent_may_use_the_ordinary_keys_but_not_half_of_its_own(monkeypatch):
    write_agent(mode="demo")
    assert "BINANCE_DEMO_API_KEY" in (await found("fail"))["agent alpha"]
    monkeypatch.setenv("BINANCE_API_KEY", "ordinary-key")
    monkeypatch.setenv("BINANCE_API_SECRET", "ordinary-secret")
    assert "agent alpha" in await found("ok")
    monkeypatch.setenv("BINANCE_DEMO_API_KEY", "demo-key-alone")
    assert "needs BINANCE_DEMO_API_SECRET." in (await found("fail"))["agent alpha"]


async def test_bad_settings_fail_the_command(monkeypatch):
    monkeypatch.setenv("CC_MCP_PORT", "many")
    code, report = await doctor_json()
    assert (code, report["ok"]) == (1, False)
    assert "CC_MCP_PORT in the environment" in report["checks"][0]["message"]


async def test_every_fault_is_found_in_one_run_with_its_fix(services, healthy, monkeypatch):
    services.bot.webhook = "https://example.invalid/secret-path"
    services.model.lifecycles = {"claude-gone": None, "claude-sonnet-5-6": "deprecated"}
    services.exchange.drift = 95
    monkeypatch.setenv("TELEGRAM_ADMIN_IDS", "99")
    monkeypatch.setenv("SIGNALDESK_WEB_HOST", "0.0.0.0")
    monkeypatch.setattr("engine.home.LOW_DISK_BYTES", 2**70)
    write_agent("old", decider="claude", model="claude-gone", channels=["@theirs"])
    write_agent("typo", stop_los_pct=3)
    write_agent("real", mode="live")
    healthy.chmod(0o644)
    fixes = {
        "token": "deleteWebhook",
        "admins": "press Start",
        "model of old": "Set `model`",
        "model of alpha": "deprecated",
        "agent typo": "stop_loss_pct",
        "agent real": "SIGNALDESK_ALLOW_LIVE",
        "clock": "behind Binance's",
        "channel @theirs": "not an admin",
        "permissions": f"chmod 600 {healthy}",
        "disk": "Free some",
        "viewer": "SIGNALDESK_WEB_TOKEN",
    }
    problems = await found("fail", "warn")
    assert problems.keys() == fixes.keys()
    assert {name: fix for name, fix in fixes.items() if fix not in problems[name]} == {}
    assert "secret-path" not in problems["token"]


async def test_refused_keys_and_a_blocked_region_are_named(services):
    services.bot.revoke()
    services.model.key = "another"
    services.exchange.rest_down(451)
    problems = await found("fail")
    assert "@BotFather" in problems["token"]
    assert "ANTHROPIC_API_KEY" in problems["model of alpha"]
    assert "region" in problems["exchange spot"]


async def test_services_that_never_answer_fail_in_time(monkeypatch):
    async def hang(request):
        await asyncio.Event().wait()

    silent = web.Application()
    silent.router.add_route("*", "/{path:.*}", hang)
    runner, url = await serve(silent)
    for key in ("TELEGRAM_BOT_API_URL", "ANTHROPIC_BASE_URL", "EXCHANGE_URL"):
        monkeypatch.setenv(key, url)
    problems = await found("fail", seconds=0.2)
    await runner.cleanup()
    assert all(
        "no answer in 0.2 s" in problems[name] for name in ("token", "model of alpha", "exchange spot")
    )


async def test_the_login_is_checked_and_reads_what_the_bot_cannot(services):
    account = services.telegram.account
    services.telegram.add_channel("theirs")
    write_agent(channels=["@theirs"])
    await Wizard(Person(account.api_id, account.api_hash, account.code)).login(account.phone)
    assert await found("fail") == {}
    services.telegram.revoke()
    problems = await found("fail")
    assert problems.keys() == {"login", "channel @theirs"}
    assert "signaldesk login" in problems["login"]


async def test_while_the_desk_runs_it_is_asked_and_the_login_is_left_alone(services, monkeypatch):
    async with RunningDesk() as running:
        monkeypatch.setenv("CC_TELEGRAM_API_ID", "12345")
        monkeypatch.setenv("CC_TELEGRAM_API_HASH", services.telegram.account.api_hash)
        home().telegram_session.touch(0o600)
        running.desk.workspace.posts.channels.report("@calls", "account", "the login was ended")
        problems = await found("fail")
    assert "the login was ended" in problems["channel @calls"]
    assert services.bot.calls_to("getUpdates") == services.telegram.requests == []


async def test_a_model_key_with_no_credit_fails(services):
    services.model.has_credit = False
    assert "has no credit" in (await found("fail"))["model of alpha"]


@pytest.mark.parametrize("market", ["spot", "futures"])
async def test_a_live_agents_keys_are_tried_and_nothing_is_written(services, monkeypatch, market):
    write_agent(mode="live", market=market, symbols=["SOL"])
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    monkeypatch.setenv("BINANCE_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_API_SECRET", SECRET)
    methods = set()
    services.exchange.hook = lambda request: methods.add(request.method)
    assert "Free balance" in (await found("ok"))["keys of alpha"]
    services.exchange.rights["enableWithdrawals"] = True
    assert "can withdraw" in (await found("warn"))["keys of alpha"]
    monkeypatch.setenv("BINANCE_API_SECRET", "a-mistyped-secret")
    problem = (await found("fail"))["keys of alpha"]
    assert "BINANCE_API_SECRET" in problem and "mistyped" not in problem
    assert methods == {"GET"}


async def test_keys_that_no_agent_uses_yet_are_tried_too(monkeypatch):
    monkeypatch.setenv("BINANCE_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_API_SECRET", SECRET)
    assert [name for name in await found("ok") if "keys" in name] == ["live keys"]
    monkeypatch.setenv("BINANCE_API_KEY", "a-revoked-key")
    assert (await found("warn", "fail")).keys() == {"live keys"}


async def test_a_live_agent_on_all_symbols_passes(monkeypatch):
    write_agent(mode="live", market="futures", symbols="all", exclude_symbols=["BTC"])
    for name, value in {
        "BINANCE_API_KEY": KEY,
        "BINANCE_API_SECRET": SECRET,
        "SIGNALDESK_ALLOW_LIVE": "true",
    }.items():
        monkeypatch.setenv(name, value)
    passed = await found("ok", "warn")
    assert "Not listed" not in passed["exchange futures"] and "keys of alpha" in passed
