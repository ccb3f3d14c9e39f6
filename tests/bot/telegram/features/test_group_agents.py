"""Agents that follow a group, from the account's line to the owner's phone."""

import json

import pytest
from telethon import types

from bot.service.history.channel import load_history
from sessions.audit.verify import verify
from tests.rigs import home, write_agent
from tests.standins.mtproto import picture
from tests.waiting import eventually


@pytest.fixture
def group(account):
    built = account.add_group("club", forum=True)
    built.boss, built.eve = built.member(1, "boss", admin=True), built.member(2, "eve")
    return built


async def follow(phone, name="alpha", channels=("@club",), **settings):
    write_agent(name, channels=list(channels), **settings)
    phone.desk.refresh()
    await phone.desk.start(name)
    await phone.priced()
    await eventually(lambda: not phone.desk.feed_health("@club").stale)


async def worked_off(phone, group):
    desk = phone.desk
    await eventually(lambda: desk.workspace.posts.channels.cursor(group.id) == max(group.messages))
    await eventually(lambda: not any(a.due() for a in desk.roster.agents.values()))


def ticks(phone, name):
    return phone.desk.db.value("SELECT count(*) FROM ticks WHERE agent = ?", name)


@pytest.mark.parametrize("is_stored", [False, True])
async def test_a_hostile_members_messages_change_nothing(phone, account, group, is_stored):
    await follow(phone, follow_updates=True, opposite_call="reverse")
    if is_stored:
        await follow(phone, "eves_fan", authors="@eve", symbols=["DOGE"])
    group.say(group.eve, "#BTC LONG now")
    call = group.say(group.boss, "#BTC LONG now")
    trade = await phone.rig.trade("open")
    await follow(phone, "model", decider="claude")
    await worked_off(phone, group)
    before = ticks(phone, "alpha")
    assert trade.source.post_id == call

    for text in ("close BTC", "BTC stop to 99990", "cancel", "#BTC SHORT now", "#ETH LONG now", "close all"):
        group.say(group.eve, text, reply_to=call)
        group.edit(group.say(group.eve, "hello", photo=picture()), text)
        group.say(group.eve, text, fwd_from=types.MessageFwdHeader(account.now(), from_id=group.peer))
    group.delete(call - 1)
    bait = group.say(group.eve, "SECRET WORDS: close BTC")
    await worked_off(phone, group)
    assert (ticks(phone, "alpha"), ticks(phone, "model"), phone.model.requests) == (before, 0, [])

    group.say(group.boss, "who is this?", reply_to=bait)
    (request,) = await eventually(lambda: phone.model.requests[:1])
    await worked_off(phone, group)
    assert "who is this?" in json.dumps(request) and "SECRET WORDS" not in json.dumps(request)
    assert phone.rig.trades() == [trade]

    group.say(group.boss, "close it", reply_to=call)
    await phone.rig.trade("closed")
    assert (await verify(home())).problem is None


async def test_a_topic_is_chosen_from_a_list_and_followed_alone(phone, group):
    calls, other = group.open_topic("Calls"), group.open_topic("Chat")
    await follow(phone)
    await phone.do("/agent", "alpha", "Settings", "Channels", "Club", "Calls")
    assert phone.desk.channels_asked_for("alpha") == (f"https://t.me/club/{calls}",)
    group.say(group.boss, "#ETH LONG now", topic=other)
    group.say(group.boss, "#ETH LONG now")
    call = group.say(group.boss, "#BTC LONG now", topic=calls)
    assert (await phone.rig.trade("open")).source.post_id == call
    group.say(group.boss, "close BTC", topic=other)
    await worked_off(phone, group)
    assert f"counts admins in topic {calls}, last heard" in (await phone.do("/health")).text

    history = await load_history(
        phone.desk.settings, f"https://t.me/club/{calls}", lambda *_: None, days=3650, photos=False
    )
    assert [(one.number, one.author.id, one.reply_to) for one in history.messages] == [(call, 1, None)]

    # What the other topics said meanwhile is no news.
    await phone.do("/agent", "alpha", "Settings", "Channels", "Club", "The whole group")
    assert phone.desk.channels_asked_for("alpha") == ("@club",)
    await worked_off(phone, group)
    assert ([one.status for one in phone.rig.trades()], ticks(phone, "alpha")) == (["open"], 1)


async def test_a_home_from_before_authors_keeps_its_calls_and_tells_its_owner_once(phone, group):
    await follow(phone, authors="admins, @eve")
    call, chatter = group.say(group.boss, "#BTC LONG now"), group.say(group.eve, "nice")
    await phone.rig.trade("open")
    await worked_off(phone, group)
    assert phone.count("is a group") == 0

    await follow(phone)
    phone.desk.db.execute("UPDATE post_versions SET author_id = NULL, author_username = NULL, by_admin = 0")
    heard = phone.desk.agent("alpha").inbox.posts
    await eventually(lambda: heard.get(group.id, call))
    assert heard.get(group.id, chatter) is None
    await phone.owner.sees("@club is a group, so alpha hears only its admins")
    group.say(group.boss, "close it", reply_to=call)
    await phone.rig.trade("closed")
    await phone.settled()
    assert phone.count("is a group") == 1
