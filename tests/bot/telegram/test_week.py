"""A first week's use, through the real dispatcher."""

import io
import json
from datetime import timedelta
from decimal import Decimal

from PIL import Image

from tests.bot.telegram.phone import Typed
from tests.rigs import home
from tests.standins.messages_api import call, failure, say
from tests.waiting import eventually


def enter(symbol, note="The post is a fresh call. I expect +900%."):
    return call("open_position", symbol=symbol, position="long", note=note), say("Followed.")


async def monday_an_agent_is_made_and_tried(phone):
    assert {"agent", "status", "positions", "trades", "profit", "feed", "health", "help", "closeall"} <= set(
        await eventually(lambda: phone.telegram.commands)
    )
    picker = await phone.do("/start", "Agents", "Create agent", "Fixed follower", Typed("my desk"))
    assert "my-desk is created" in picker.text
    assert "It follows: @calls" in (await phone.do("▫️ Calls")).text
    await phone.do("Back", "Settings", "stop_loss_pct", Typed("4%"))
    await phone.priced()
    phone.model.script(*enter("BTC"))
    other = phone.telegram.channel(-1009, "other", admin=False)
    phone.owner.forward(other.post("BTC long here", photo=True))
    await phone.owner.gets("Which agent")
    preview = await phone.do("my-desk")
    assert "Open long BTCUSDT" in preview.text
    assert "Nothing was traded" in preview.text
    assert '"type": "image"' in json.dumps(phone.model.requests[0])
    assert not phone.rig.trades()
    card = await phone.do("/agent", "my-desk", "New Session")
    assert {"Inject Directive", "Pause", "Stop", "Journal", "Snapshots", "Settings"} <= set(card.labels)


async def tuesday_a_signal_fills(phone):
    phone.model.script(say("Promotion, not a call."))
    phone.channel.post("Join our VIP group")
    assert (await phone.owner.sees("Promotion, not a call")).silent
    phone.model.script(*enter("BTC"))
    post = phone.channel.post("#BTC long", photo=True, date=phone.clock.now() - timedelta(seconds=12))
    card = await phone.owner.sees("opened")
    for words in (
        "PAPER",
        "long BTCUSDT",
        "100.00 USDT",
        "“#BTC long”",
        "t.me/calls/2",
        "12s after the post",
    ):
        assert words in card.text
    assert "Loss at stop: -4.29 USDT" in card.text
    assert "900%" not in card.text
    assert (card.labels, card.silent) == (["Why", "Chart", "Manage", "Close"], False)
    await eventually(lambda: len(phone.rig.events("tick")) == 2)
    assert Image.open(io.BytesIO((await phone.do("Chart")).photo)).format == "PNG"
    assert card.edits == 0
    return post


async def wednesday_the_post_changes(phone, post):
    phone.channel.edit(post, "#BTC short")
    assert "The side flipped" in (await phone.owner.offered("Keep")).text
    assert "Kept" in await phone.owner.tap("Keep").answered()
    await eventually(lambda: len(phone.rig.events("tick")) == 3)
    assert phone.rig.trades("open")


async def thursday_a_directive_and_a_why(phone):
    phone.model.script(say("Understood: no memecoins."))
    await phone.do("/agent", "my-desk", "Inject Directive", Typed("no memecoins"))
    assert phone.count("Directive 1 received") == 1
    await phone.owner.sees("Understood: no memecoins.")
    assert "#1 · standing rule" in (await phone.do("Make it a rule")).text
    file = await phone.do("/positions", "BTCUSDT", "Why")
    assert "I expect +900%" in (await phone.owner.sees("Which post was the basis?")).text
    tick = phone.desk.workspace.ticks.get(phone.rig.trades()[0].tick_id)
    assert file.document == (home().dumps / phone.desk.workspace.dumps.get(tick.dump_id).name).read_bytes()
    assert "Decision: Open long BTCUSDT" in (await phone.do("/agent my-desk", "Journal")).text
    snapshot = await phone.do("Back", "Snapshots", "Tick 2", "Send as JSON")
    assert json.loads(snapshot.document)["tool_calls"][0]["tool"] == "open_position"


async def friday_a_reboot_with_the_model_down(phone):
    await phone.disconnect()
    await phone.rig.restart()
    phone.model.default = failure(500, should_retry=False)
    await phone.connect()
    phone.channel.post("#ETH long")
    await phone.owner.sees("my-desk is failing")
    health = (await phone.do("/health")).text
    assert "⚠️ Model of my-desk" in health
    assert "✅ Feed @calls" in health
    assert "standing rule" in (await phone.do("/agent my-desk", "Directives")).text
    assert "Withdrawn" in (await phone.do("#1", "Withdraw")).text
    await phone.do("/closeall")
    assert phone.rig.trades("open")
    await phone.priced()
    await phone.do("Confirm")
    await phone.owner.sees("closed: at market")
    assert phone.desk.agent("my-desk").state == "paused"
    assert (phone.count("opened"), phone.count("is failing")) == (1, 1)


async def saturday_a_review(phone):
    spent = phone.desk.workspace.model_calls.spend("my-desk")
    assert spent > Decimal("0.005")
    assert f"PAPER: {phone.rig.trades()[0].pnl() - spent:+.2f} USDT" in (await phone.do("/profit")).text
    assert Image.open(io.BytesIO((await phone.do("Equity chart")).photo)).format == "PNG"
    assert "won 0 of 1" in (await phone.do("/profit", "By week")).text
    assert b"BTCUSDT" in (await phone.do("/trades", "Send as CSV")).document
    feed = (await phone.do("/feed")).text
    assert "my-desk skipped it: Promotion" in feed
    assert "my-desk: long queued" in feed
    assert "my-desk · PAPER · paused" in (await phone.do("/status")).text
    await phone.do("/agent my-desk", "New Session", "History", "Session 1", "Resume Session")
    assert (phone.desk.agent("my-desk").state, phone.desk.agent("my-desk").session.number) == ("running", 1)


async def test_a_week_is_run_from_the_phone_alone(phone):
    await monday_an_agent_is_made_and_tried(phone)
    post = await tuesday_a_signal_fills(phone)
    await wednesday_the_post_changes(phone, post)
    await thursday_a_directive_and_a_why(phone)
    await friday_a_reboot_with_the_model_down(phone)
    await saturday_a_review(phone)
    assert not phone.rig.events("bot_update_failed")
    assert not phone.telegram.refusals
