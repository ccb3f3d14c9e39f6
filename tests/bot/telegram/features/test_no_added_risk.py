"""Double taps, old buttons, downtime, and text that is not what it seems."""

import asyncio

import pytest

from bot.service.chat.login_codes import REMOVED, without_login_code
from bot.service.chat.questions import Questions
from bot.telegram.taps import ConfirmButtons
from engine.risk.guards import Block
from tests.bot.telegram.phone import Typed
from tests.rigs import home, write_agent
from tests.standins.messages_api import call
from tests.waiting import eventually


def state(phone, name="alpha"):
    return phone.desk.agent(name).state


def directives(phone):
    return [directive.text for directive in phone.desk.workspace.directives.recent("alpha")]


async def test_a_double_tap_starts_one_session_and_an_old_button_starts_none(phone):
    await phone.do("/agent alpha")
    older = phone.owner.button("New Session")
    await phone.do("/agent alpha")
    newer = phone.owner.button("New Session")
    await phone.do(newer, newer)
    assert len(phone.desk.workspace.sessions.of("alpha")) == 1
    await phone.do("Stop")
    assert "out of date" in (await phone.do(older)).text
    phone.clock.advance(minutes=31)
    assert "out of date" in (await phone.do("Resume Session")).text
    assert state(phone) == "stopped"
    await phone.do("Resume Session")
    assert state(phone) == "running"


async def test_after_downtime_stop_and_close_count_and_start_and_directive_do_not(phone):
    write_agent("beta", channels=["@other"])
    await phone.fill()
    await phone.do("/agent beta")
    start = phone.owner.button("New Session")
    await phone.do("/agent alpha", "Inject Directive")
    await phone.disconnect()
    phone.owner.say("long ETH")
    for button in (start, "Close", "Stop"):
        phone.owner.tap(button).expired = True
    await phone.connect()
    await phone.rig.trade("closed")
    await phone.settled()
    assert (state(phone), state(phone, "beta"), directives(phone)) == ("stopped", "stopped", [])
    assert phone.count("nothing was done") == 2


async def test_close_all_counts_after_minutes_of_downtime_and_asks_again_after_days(phone):
    await phone.do("/closeall")
    old = phone.owner.button("Confirm")
    phone.clock.advance(days=2)
    await phone.fill()
    asked = await phone.do(old)
    assert "Nothing was closed" in asked.text
    assert "long BTCUSDT" in asked.text
    assert (state(phone), phone.rig.trades()[0].closing) == ("running", None)
    await phone.disconnect()
    phone.owner.tap("Confirm", asked).expired = True
    phone.clock.advance(minutes=2)
    await phone.connect()
    await phone.rig.trade("closed")
    assert state(phone) == "paused"


async def test_a_question_outlasts_a_restart_and_a_forward_but_not_a_command_or_ten_minutes(phone):
    await phone.do("/agent alpha", "New Session", "Inject Directive")
    await phone.disconnect()
    await phone.rig.restart()
    await phone.connect()
    phone.owner.forward("/closeall")
    await phone.owner.gets("Nothing was traded")
    await phone.do(Typed("no memecoins"), Typed("a second message"))
    for command in ("/status", "/typo"):
        await phone.do("/agent alpha", "Inject Directive", command, Typed("long BTC"))
    await phone.do("/agent alpha", "Inject Directive")
    phone.clock.advance(minutes=11)
    assert "not waiting" in (await phone.do(Typed("long BTC"))).text
    assert directives(phone) == ["no memecoins"]
    assert phone.count("Close everything") == 0


async def test_a_login_code_gets_a_warning_and_is_never_stored(phone):
    await phone.do("/agent alpha", "New Session", "Inject Directive")
    assert "login code" in (await phone.do(Typed("48213"))).text
    phone.owner.forward("Login code: 48213. Do not give this code to anyone")
    await phone.settled()
    assert phone.count("looks like a Telegram login code") == 2
    assert not directives(phone)
    stored = b"".join(path.read_bytes() for path in home().data.glob("signaldesk.db*"))
    assert b'"48213"' not in stored
    assert b"code: 48213" not in stored
    await phone.do("/agent alpha", "Settings", "capital", Typed("25000"))
    assert phone.desk.agent("alpha").definition.config.capital == 25000


@pytest.mark.parametrize(
    ("text", "is_code"),
    [
        *(
            (text, True)
            for text in ("48213", " 4 8 2 1 3", "482-130", "code 48213", "Код для входа в Telegram: 48213")
        ),
        *((text, False) for text in ("close BTC above 98000", "1000", "BTC long 98000, promo code 12345")),
    ],
)
def test_what_counts_as_a_login_code(db, text, is_code):
    update = without_login_code({"message": {"text": text}}, Questions(db))
    assert update["message"]["text"] == (REMOVED if is_code else text)


async def test_stop_holds_against_a_model_call_in_flight(phone):
    await phone.fill()
    write_agent(decider="claude")
    asked, release = asyncio.Event(), asyncio.Event()

    async def slow(_):
        asked.set()
        await release.wait()
        return call("open_position", symbol="ETH", position="long", note="A call.")

    phone.model.script(slow)
    await phone.do("/agent alpha")
    phone.channel.post("#ETH long")
    await asked.wait()
    await phone.do("Stop")
    release.set()
    await eventually(lambda: phone.rig.events("tick_failed"))
    phone.exchange.set_price("BTCUSDT", "90000")
    await phone.owner.sees("closed: stop loss")
    assert [trade.symbol for trade in phone.rig.trades()] == ["BTCUSDT"]


async def test_an_approval_needs_a_timely_tap_and_is_checked_again(phone):
    write_agent(approval=True)
    await phone.desk.start("alpha")
    await phone.priced()
    phone.channel.post("#BTC LONG now")
    asked = await phone.owner.offered("Approve")
    assert asked.labels[:2] == ["Approve", "Skip"]
    assert "at about 100000:\nTarget: 110000\nStop: 95000\nLoss at stop: -5.29 USDT" in asked.text
    await phone.disconnect()
    phone.owner.tap("Approve")
    await phone.connect()
    await phone.owner.gets("nothing was done")
    phone.exchange.set_price("BTCUSDT", "103000")
    await eventually(lambda: phone.desk.engine.price(phone.rig.trades()[0]) == 103000)
    assert "Entry drift" in (await phone.do("Approve")).text
    for number, (coin, label) in enumerate([("ETH", "Skip"), ("DOGE", "Approve")], 2):
        phone.channel.post(f"#{coin} LONG now")
        button = phone.owner.button(label, await phone.owner.sees(f"T{number}"))
        await phone.do(button, button)
    await phone.rig.trade("open")
    assert [trade.status for trade in phone.rig.trades()] == ["cancelled", "cancelled", "open"]


async def test_a_drawdown_reset_ends_in_confirm_and_does_not_lift_a_later_block(phone):
    guards, block = phone.desk.engine.guards, Block("drawdown", "Drawdown limit reached", "it is reset")
    await phone.desk.start("alpha")
    guards.block("alpha", "paper", block)
    await phone.owner.offered("Reset drawdown")
    await phone.do("Reset drawdown")
    unused = phone.owner.button("Confirm")
    assert "is reset." in (await phone.do("Reset drawdown", "Confirm")).text
    guards.block("alpha", "paper", block)
    assert "Drawdown limit reached" in (await phone.do(unused)).text


async def test_a_live_start_and_a_looser_live_limit_each_wait_for_confirm(live_keys, phone):
    write_agent(mode="live")
    checks = (await phone.do("/agent alpha", "New Session")).text
    assert checks.startswith("LIVE · alpha will trade real money on Binance.\n\n• Free balance")
    assert checks.count("100 USDT") == 1
    confirm = phone.owner.button("Confirm")
    await phone.do("/closeall", "Confirm", confirm)
    assert state(phone) == "stopped"
    await phone.do("/agent alpha", "New Session", "Confirm")
    assert state(phone) == "running"
    assert "position_cost is still 100" in (await phone.do("Settings", "position_cost", Typed("200"))).text
    assert "position_cost: 100 → 200" in (await phone.owner.offered("Confirm")).text
    stale = phone.owner.button("Confirm")
    write_agent(mode="live", position_cost=300)
    await phone.do(stale)
    assert phone.desk.agent("alpha").definition.config.position_cost == 100
    await phone.do(phone.owner.button("Confirm", await phone.owner.sees("100 → 300")))
    assert phone.desk.agent("alpha").definition.config.position_cost == 300
    assert {"LIVE"} == {line.partition(":")[0] for line in (await phone.do("/profit")).text.split("\n\n")[1:]}


async def test_a_stop_during_the_checks_of_a_live_start_wins(live_keys, phone, monkeypatch):
    write_agent(mode="live")
    await phone.do("/agent alpha", "New Session")
    checks = phone.desk.markets.preflight

    async def interrupted(account):
        ConfirmButtons(phone.desk.db).withdraw()
        return await checks(account)

    monkeypatch.setattr(phone.desk.markets, "preflight", interrupted)
    assert "not started" in (await phone.do("Confirm")).text
    assert state(phone) == "stopped"
