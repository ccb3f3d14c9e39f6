import asyncio
import json

import pytest

from tests.bot.telegram.phone import Typed
from tests.rigs import write_agent
from tests.standins.messages_api import call, say
from tests.waiting import eventually

RULE = "Never follow a call with no stop."


@pytest.fixture
async def card(phone):
    """A fill and two posts of chatter, each decided by the model."""
    write_agent(decider="claude")
    phone.model.script(call("open_position", symbol="BTC", position="long", note="A call."), say("Done."))
    _, card = await phone.fill()
    for ticks in (1, 2, 3):
        await eventually(lambda ticks=ticks: len(phone.rig.events("tick")) == ticks)
        if ticks < 3:
            phone.channel.post(f"Chatter {ticks}")
    await phone.settled()
    return card


def rules(phone):
    return [rule.text for rule in phone.desk.workspace.directives.standing("alpha")]


async def reply(phone, card, text=RULE, **fields):
    phone.owner.say(text, reply_to=card, **fields)
    await phone.settled()
    return phone.owner.last


async def test_a_correction_shows_its_cost_then_what_changes_and_is_then_saved_once(phone, card):
    asked = len(phone.model.requests)
    offer = await reply(phone, card)
    assert "Rerunning 3 ticks costs about" in offer.text
    assert len(phone.model.requests) == asked
    first_save = phone.owner.button("Save")
    preview = (await phone.do("Preview")).text
    assert preview.startswith("1 of 3 decisions change")
    assert "“#BTC LONG now”\nhttps://t.me/calls/1\nWas: Open long BTCUSDT\nNow: Hold" in preview
    assert [RULE in json.dumps(request["system"]) for request in phone.model.requests[asked:]] == [True] * 3
    assert not rules(phone)
    await phone.do("Save as a standing rule", first_save)
    assert rules(phone) == [RULE]
    assert not phone.desk.workspace.directives.pending("alpha")
    assert [trade.status for trade in phone.rig.trades()] == ["open"]


async def test_a_forwarded_or_late_reply_never_counts_and_a_reply_to_a_question_answers_it(phone, card):
    origin = {"type": "hidden_user", "date": card.date, "sender_user_name": "Someone"}
    assert "rehearsal" in (await reply(phone, card, forward_origin=origin)).text
    await phone.disconnect()
    phone.owner.reply_to(card, RULE)
    await phone.connect()
    await phone.owner.gets("nothing was done")
    assert phone.count("A standing rule for") == 0
    await reply(phone, await phone.do("/agent alpha", "Inject Directive"), "close BTC")
    assert phone.count("Directive 1 received") == 1


async def test_stop_ends_the_spending_of_a_preview(phone, card):
    release = asyncio.Event()

    async def slow(_):
        await release.wait()
        return say("Hold.")

    await phone.do("/agent alpha")
    await reply(phone, card)
    phone.model.script(slow)
    phone.owner.tap("Preview")
    await phone.owner.sees("Decision 1 of 3")
    phone.owner.tap("Stop")
    await phone.owner.sees("Stopped.")
    release.set()
    await phone.owner.sees("cut short after 1 of 3")


async def test_a_preview_shrinks_to_the_budget_and_without_one_the_rule_can_still_be_saved(phone, card):
    spent = phone.desk.workspace.model_calls.spend("alpha")
    whole = float((await reply(phone, card)).text.partition("costs about ")[2].split()[0])
    opened = await phone.do("/positions", "BTCUSDT")
    for left, words in ((whole, "Rerunning 1 tick costs"), (0.0001, "There is no preview")):
        write_agent(decider="claude", daily_model_budget=round(float(spent) + left, 4))
        phone.desk.refresh()
        assert words in (await reply(phone, opened)).text
    await phone.do("Save as a standing rule", Typed("and another"))
    assert rules(phone) == [RULE]
    write_agent(decider="rules")
    phone.desk.refresh()
    assert "cannot take a correction" in (await reply(phone, card)).text
