"""Commands that need no tap, taps that Telegram drops, and a clock that is set."""

from datetime import timedelta

import pytest

from bot.service.chat.updates import StoredUpdates
from tests.bot.telegram.phone import Typed
from tests.rigs import write_agent
from tests.waiting import eventually

LOST = "taps may have been lost"


def states(phone):
    return {name: agent.state for name, agent in phone.desk.roster.agents.items()}


async def awaiting_approval(phone, text="#BTC LONG now", **settings):
    write_agent(approval=True, **settings)
    await phone.desk.start("alpha")
    await phone.priced()
    phone.channel.post(text)
    return await phone.owner.offered("Approve")


async def test_a_confirm_that_telegram_dropped_is_told_of_and_the_typed_form_is_not_dropped(phone):
    await phone.fill()
    assert (await phone.do("/closeall")).text.endswith("Or type /closeall now")
    await phone.disconnect()
    phone.owner.tap("Confirm")
    phone.clock.advance(minutes=3)
    await phone.rig.restart()
    await phone.connect()
    assert "/closeall now" in (await phone.owner.sees(LOST)).text
    await phone.settled()
    assert (states(phone), phone.rig.trades()[0].closing) == ({"alpha": "running"}, None)

    await phone.disconnect()
    phone.owner.say("/closeall NOW")
    phone.clock.advance(hours=3)
    await phone.connect()
    await phone.rig.trade("closed")
    await phone.settled()
    assert (states(phone), phone.count(LOST)) == ({"alpha": "paused"}, 2)


async def test_only_a_gap_longer_than_a_tap_is_kept_is_told_of(phone):
    for seconds, notices in [(140, 0), (160, 1)]:
        await phone.settled()
        with phone.telegram.outage():
            await eventually(lambda: phone.desk.connections["bot"]())
            phone.clock.advance(seconds=seconds)
        await eventually(lambda: not phone.desk.connections["bot"]())
        await phone.do("/status")
        assert phone.count(LOST) == notices


@pytest.mark.parametrize("command", ["/close T1", "/close t1", "/close #btc"])
async def test_a_typed_close_outlasts_downtime(phone, command):
    _, card = await phone.fill()
    assert card.text.endswith("Or type /close T1")
    await phone.disconnect()
    phone.owner.say(command)
    phone.clock.advance(minutes=20)
    await phone.connect()
    assert (await phone.rig.trade("closed")).close_note == "Closed by the owner."


async def test_an_unclear_close_closes_nothing_and_shows_what_to_type(phone):
    before = phone.clock.now()
    phone.clock.advance(seconds=5)
    await phone.fill()
    for command in ("/close", "/close ETH", "/close T9", "/close T1 50"):
        assert "/close T1 for PAPER · long BTCUSDT" in (await phone.do(command)).text
    assert "Nothing was closed" in (await phone.do("/closeall later")).text
    await phone.disconnect()
    phone.owner.say("/close BTC", date=before)
    await phone.connect()
    await phone.owner.gets("Nothing was done")
    assert phone.rig.trades()[0].closing is None


async def test_agents_are_paused_and_stopped_by_name_or_all_at_once(phone):
    write_agent("beta", channels=["@other"])
    await phone.do("/agent beta", "New Session")
    card = await phone.do("/agent alpha", "New Session")
    assert card.text.endswith("Or type /pause alpha or /stop alpha")
    for command in ("/stop", "/stop gamma"):
        assert "/stop beta" in (await phone.do(command)).text
    await phone.do("/pause Beta")
    assert states(phone) == {"alpha": "running", "beta": "paused"}
    await phone.disconnect()
    phone.owner.say("/stop all")
    phone.clock.advance(hours=20)
    await phone.connect()
    await phone.settled()
    assert states(phone) == {"alpha": "stopped", "beta": "stopped"}
    await phone.do("/agent alpha", "New Session", "/stop")
    assert states(phone)["alpha"] == "stopped"


async def test_a_typed_approval_counts_only_while_it_is_fresh(phone):
    asked = await awaiting_approval(phone)
    assert asked.text.endswith("Or type /approve T1 or /skip T1")
    await phone.disconnect()
    phone.owner.say("/approve T1")
    await phone.connect()
    await phone.owner.gets("nothing was done")
    phone.owner.say("/approve T1", date=phone.clock.now() - timedelta(minutes=3))
    await phone.owner.gets("nothing was done")
    assert phone.rig.trades()[0].status == "waiting"
    await phone.do("/approve T1")
    await phone.rig.trade("open")
    for command in ("/approve T1", "/skip T1"):
        assert "no longer waits" in (await phone.do(command)).text
    assert phone.rig.trades()[0].closing is None


@pytest.mark.parametrize("command", ["/skip T1", "/reject btc"])
async def test_a_typed_skip_cancels_the_entry(phone, command):
    await awaiting_approval(phone)
    assert (await phone.do(command)).text == "Skipped."
    assert phone.rig.trades()[0].status == "cancelled"


@pytest.mark.parametrize(
    ("approval", "call", "shown"),
    [
        (
            False,
            "SHORT entry 101000-103000 stop 104030 target 95000",
            "101000\nTarget: 95000\nStop: 104030\nLoss at stop: -3.41",
        ),
        (
            True,
            "SHORT entry 98000-101000 stop 102900 target 95000",
            "at about 100000:\nTarget: 95000\nStop: 102900\nLoss at stop: -3.31",
        ),
        (
            True,
            "LONG entry 101000-102000 stop 96900 target 110000",
            "101000\nTarget: 110000\nStop: 96900\nLoss at stop: -4.45",
        ),
    ],
)
async def test_a_waiting_card_shows_the_loss_from_the_price_at_which_it_would_fill(
    phone, call, shown, approval
):
    write_agent(approval=approval, levels="posted", market="futures")
    await phone.desk.start("alpha")
    await eventually(lambda: not phone.desk.markets.prices("paper", "futures").stale("BTCUSDT"))
    phone.channel.post(f"#BTC {call}")
    assert shown in (await phone.owner.sees("It waits for")).text


async def test_a_clock_set_back_keeps_no_button_or_question_alive(phone):
    await phone.do("/closeall")
    confirm = phone.owner.button("Confirm")
    await phone.do("/agent alpha", "New Session")
    start = phone.owner.button("New Session")
    await phone.do("Inject Directive")
    phone.clock.step(hours=-1)
    phone.clock.advance(minutes=61)
    assert "not waiting" in (await phone.do(Typed("long BTC"))).text
    assert "out of date" in (await phone.do(start)).text
    assert "Nothing was closed" in (await phone.do(confirm)).text


async def test_a_clock_set_ahead_ends_neither_a_question_nor_a_confirm_to_close(phone):
    await phone.do("/closeall")
    confirm = phone.owner.button("Confirm")
    await phone.do("/agent alpha", "New Session", "Inject Directive")
    phone.clock.step(hours=2)
    await phone.do(Typed("no memecoins"), confirm)
    assert [one.text for one in phone.desk.workspace.directives.recent("alpha")] == ["no memecoins"]
    assert (states(phone), phone.count(LOST)) == ({"alpha": "paused"}, 0)


def test_a_clock_that_is_set_does_not_make_a_handled_update_new(db, clock):
    inbox = StoredUpdates(db)
    for number, days in enumerate((3, -9, 9)):
        (incoming,) = inbox.add(1, [{"update_id": number}], late=False)
        inbox.mark_handled(incoming)
        clock.step(days=days)
        assert inbox.add(1, [{"update_id": number}], late=False) == []
