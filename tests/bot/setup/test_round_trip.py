"""`doctor --trade`, with real ccxt against the simulators over loopback."""

import asyncio
import json
import signal
from pathlib import Path

import pytest

from bot.setup.round_trip import demo_only, round_trip, witness
from engine.errors import UserError
from engine.live.broker import LiveBroker
from tests.rigs import home, set_keys, spawn, stand_ins, write_agent
from tests.standins.binance import KEY, SECRET
from tests.standins.binance.faults import Fault
from tests.waiting import eventually

SOL = "SOLUSDT"
STEPS = ["account", "entry", "stop", "moved stop", "partial close", "close", "nothing left open"]


@pytest.fixture
async def exchange(monkeypatch):
    monkeypatch.setenv("BINANCE_DEMO_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_DEMO_API_SECRET", SECRET)
    monkeypatch.setattr(LiveBroker, "shortest_pause", 0.02)
    monkeypatch.setattr(witness, "_ASK_EVERY_SECONDS", 0.1)
    async with stand_ins(monkeypatch) as world:
        yield world.exchange


async def statuses(name="binance", tell=lambda finding: None, seconds=20):
    return {one.name: one.status for one in (await round_trip(name, tell, seconds)).findings}


def is_flat(exchange):
    return not exchange.futures.positions[SOL].amount and not exchange.futures.open_orders()


def writes(exchange):
    return [one for one in exchange.requests if one.method != "GET"]


@pytest.mark.parametrize("name", ["bybit", "okx", "hyperliquid"])
async def test_every_step_passes_on_each_exchange(exchange, monkeypatch, name):
    keys, books = set_keys(monkeypatch, exchange, name, demo=True), exchange.of[name].futures
    write_agent(exchange=name, market="futures", symbols="all", min_daily_volume="5m")
    assert await statuses("alpha") == {"demo account": "warn", **dict.fromkeys(STEPS, "ok")}
    assert not books.held() and not books.open_orders() and not exchange.requests
    [report] = (path.read_text() for path in home().reports.iterdir())
    assert not any(word in report for word in (*keys, "Binance", "Alert"))


async def test_on_spot_it_leaves_the_owners_coins_and_the_desks_record_alone(exchange):
    write_agent(mode="demo")
    exchange.spot.balances["SOL"] = 7
    assert await statuses("alpha") == {"demo account": "warn", **dict.fromkeys(STEPS, "ok")}
    assert 7 <= exchange.spot.balances["SOL"] < 7.002 and not exchange.spot.open_orders()
    assert not list(home().data.glob("*.db*"))


async def test_it_keeps_out_of_a_coin_in_which_the_owner_has_a_position(exchange):
    exchange.futures.owner_order(SOL, "BUY", "1")
    assert set((await statuses()).values()) == {"ok", "warn"}
    [report] = (path.read_text() for path in home().reports.iterdir())
    assert "Every step passed" in report and "ETHUSDT" in report
    assert exchange.futures.positions[SOL].amount == 1


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("alpha", {}, "`mode: live`"),
        ("nobody", {}, "no agent or exchange"),
        ("okx", {}, "Set OKX_DEMO_API_KEY and"),
        ("binance", {"BINANCE_API_KEY": KEY}, "a real account's key"),
        (
            "binance",
            {"BINANCE_API_KEY": KEY, "BINANCE_API_SECRET": SECRET}
            | {"BINANCE_DEMO_API_KEY": "", "BINANCE_DEMO_API_SECRET": ""},
            "Set BINANCE_DEMO_API_KEY",
        ),
    ],
)
async def test_it_refuses_what_may_be_real_money(exchange, monkeypatch, name, settings, message):
    write_agent(mode="live")
    for key, value in {"SIGNALDESK_ALLOW_LIVE": "true", **settings}.items():
        monkeypatch.setenv(key, value)
    with pytest.raises(UserError, match=message):
        await statuses(name)
    assert not exchange.requests


async def test_it_refuses_a_demo_key_that_the_real_exchange_takes_or_may_take(exchange, monkeypatch):
    monkeypatch.setattr(demo_only, "_THIS_MACHINE", ())
    with pytest.raises(UserError, match="takes it for real trading"):
        await statuses()
    exchange.rest_down()
    with pytest.raises(UserError, match="could not be ruled out"):
        await statuses()
    assert not writes(exchange)


async def test_a_stop_that_is_refused_fails_and_the_position_is_closed(exchange):
    refusal = Fault.error(-4014)
    exchange.hook = lambda one: refusal if one.method == "POST" and one.path.endswith("algoOrder") else None
    found = await statuses()
    assert "fail" in (found["entry"], found["stop"])
    assert (found["close"], found["nothing left open"]) == ("skip", "ok") and is_flat(exchange)


async def test_a_step_goes_by_the_exchange_and_not_by_the_record(exchange):
    def tell(finding):
        if finding.name == "stop":
            exchange.hook = lambda one: Fault.http() if one.path.endswith("openAlgoOrders") else None
        elif finding.name == "moved stop":
            exchange.hook = None

    assert (await statuses(tell=tell, seconds=1.5))["moved stop"] == "fail"
    assert is_flat(exchange)


async def test_what_the_broker_cannot_close_is_closed_directly(exchange, monkeypatch):
    def tell(finding):
        if finding.name == "partial close":
            monkeypatch.setattr(LiveBroker, "step", lambda *_: asyncio.sleep(0, 10))

    found = await statuses(tell=tell, seconds=2)
    assert (found["close"], found["nothing left open"]) == ("fail", "warn") and is_flat(exchange)


async def test_after_an_outage_it_says_what_may_be_open_and_the_next_run_closes_it_first(exchange):
    found = await statuses(tell=lambda one: one.name == "stop" and exchange.rest_down(), seconds=1.5)
    assert found["nothing left open"] == "fail" and not is_flat(exchange)
    exchange.rest_up()
    found = await statuses()
    assert (found["an earlier round trip"], found["close"]) == ("ok", "ok") and is_flat(exchange)


async def test_ctrl_c_ends_the_steps_and_a_second_one_does_not_end_the_closing(exchange):
    pipe = asyncio.subprocess.PIPE
    process = await spawn("doctor", "--trade", "binance", "--json", stdout=pipe, stderr=pipe)
    await eventually(lambda: exchange.futures.positions[SOL].amount)
    with pytest.raises(UserError, match="Another round trip"):
        await statuses()
    process.send_signal(signal.SIGINT)
    await asyncio.sleep(0.05)
    process.send_signal(signal.SIGTERM)
    out, shown = (text.decode() for text in await process.communicate())
    found = json.loads(out)
    assert (process.returncode, found["ok"], is_flat(exchange)) == (1, False, True)
    report = Path(found["report"]).read_text()
    assert "FAIL  interrupted" in shown and "It FAILED" in report
    assert not any(secret in out + shown + report for secret in (KEY, SECRET))
