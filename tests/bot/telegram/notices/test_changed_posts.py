"""Edits and deletions, from the channel through the real Telethon client to the owner's phone."""

from copy import copy

import pytest

from bot.service.channel_profit import edits_and_deletions
from bot.service.health_watch import HealthWatch
from tests.rigs import CHANNEL, write_agent
from tests.standins.messages_api import call, say
from tests.waiting import eventually


@pytest.fixture
async def calls(phone, account):
    await phone.desk.start("alpha")
    await phone.priced()
    return account.calls


def versions(phone, number):
    return [post.text for post in phone.desk.workspace.posts.versions(CHANNEL.id, number)]


async def read_up_to_now(phone, calls):
    """Pushes keep their order, so once the agent has skipped this post it has seen all before it."""
    link = CHANNEL.link(calls.post("Good night"))
    await phone.owner.sees(link)
    HealthWatch(phone.desk).look()
    await phone.settled()


async def test_a_post_completed_by_an_edit_opens_once_and_a_flipped_side_is_told(phone, calls):
    number = calls.post("#BTC long")
    await phone.owner.sees("opened")
    calls.edit(number, "#BTC long entry 100000, stop 96000")
    assert "Now: “#BTC long entry 100000, stop 96000”" in (await phone.owner.offered("Keep")).text
    calls.edit(number, "#BTC short entry 100000, stop 104000")
    assert not (await phone.owner.sees("The side flipped: the post now says short")).silent
    await read_up_to_now(phone, calls)
    assert (len(versions(phone, number)), phone.count("Skipped by")) == (3, 1)
    assert [(trade.side, trade.status) for trade in phone.rig.trades()] == [("long", "open")]


async def test_an_edit_that_arrives_before_its_post_opens_once(phone, calls):
    number = calls.post("#BTC long", push=False)
    first = copy(calls.messages[number])
    calls.edit(number, "#BTC long entry 100000, stop 96000")
    calls.push_again(first)
    await phone.owner.sees("opened")
    await read_up_to_now(phone, calls)
    assert versions(phone, number)[-1] == "#BTC long entry 100000, stop 96000"
    assert (len(phone.rig.trades()), phone.count("its post was")) == (1, 0)


async def test_a_reaction_to_a_stopped_out_call_costs_no_model_call_and_opens_nothing(phone, calls):
    write_agent(decider="claude", cooldown_minutes=0)
    phone.desk.refresh()
    phone.model.script(call("open_position", symbol="BTC", position="long", note="A call."), say("Done."))
    number = calls.post("#BTC long")
    await eventually(lambda: phone.rig.events("tick") and phone.rig.trades("open"))
    phone.exchange.set_price("BTCUSDT", "90000")
    await phone.owner.sees("closed: stop loss")
    calls.react(number)
    await read_up_to_now(phone, calls)
    assert (len(phone.model.requests), len(phone.rig.trades()), len(versions(phone, number))) == (3, 1, 1)


async def test_a_deleted_and_reposted_call_is_one_position_and_no_deletion(phone, calls):
    number = calls.post("Buy BTC")
    await phone.owner.sees("opened")
    calls.delete(number)
    await eventually(lambda: len(versions(phone, number)) == 2)
    phone.clock.advance(seconds=5)
    repost = calls.post("Buy BTC")
    await eventually(lambda: versions(phone, repost))
    phone.clock.advance(seconds=20)
    await read_up_to_now(phone, calls)
    assert (len(phone.rig.trades()), phone.count("its post was")) == (1, 0)
    assert edits_and_deletions(phone.desk.db, CHANNEL.id) == (0, 0)


async def test_a_deletion_that_is_never_pushed_is_found_and_offers_close_and_keep(phone, calls):
    number = calls.post("#BTC LONG now")
    await phone.owner.sees("opened")
    calls.delete(number, push=False)
    await eventually(lambda: len(versions(phone, number)) == 2)
    phone.clock.advance(seconds=21)
    alert = await phone.owner.sees("its post was deleted")
    assert "“#BTC LONG now”" in alert.text
    assert (alert.labels, alert.silent) == (["Close", "Keep"], False)
    assert edits_and_deletions(phone.desk.db, CHANNEL.id) == (0, 1)
    await phone.do("Close")
    await phone.owner.sees("closed: at market")


async def test_a_call_that_is_deleted_after_its_trade_ended_is_not_told_or_listed_as_skipped(phone, calls):
    number = calls.post("#BTC long")
    await phone.owner.sees("opened")
    await phone.do("Close")
    await phone.owner.sees("closed")
    calls.delete(number)
    await read_up_to_now(phone, calls)
    assert phone.count("Skipped by") == 1
    listed = (await phone.do("/agent alpha", "Skips")).text
    assert "Good night" in listed and CHANNEL.link(number) not in listed
