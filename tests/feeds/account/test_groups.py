import pytest
from telethon import types

from feeds.voices import Voices
from tests.standins.mtproto import picture
from tests.waiting import eventually


@pytest.fixture
def group(telegram):
    return telegram.add_group("club", forum=True)


@pytest.fixture
def admin(group):
    return group.member(1, "Boss", "Bea", admin=True)


@pytest.fixture
def member(group):
    return group.member(2, "eve", "Bea")


@pytest.mark.parametrize("push", [True, False])
async def test_only_admins_the_group_and_its_channel_count(desk, telegram, group, admin, member, push):
    group.linked, own = telegram.add_channel("linked"), telegram.add_channel("eves", title=group.title)
    moderator = group.member(3, "mod_bot", admin=True, bot=True)
    await desk.follow(group, poll_seconds=60 if push else 0.02)
    quoting = types.MessageFwdHeader(telegram.now(), from_id=group.linked.peer, channel_post=1)
    for sender, fields in [
        (member, {"photo": picture()}),
        (member, {"fwd_from": quoting}),
        (member, {"post_author": "Bea", "from_rank": "admin"}),
        (own, {}),
        (group.member(99), {}),
        (moderator, {"entities": [types.MessageEntityMentionName(0, 8, member.id)]}),
    ]:
        group.say(sender, "long BTC", push=push, **fields)
    senders = (admin, None, group, group.linked, moderator)
    counted = [group.say(sender, f"call {n}", push=push) for n, sender in enumerate(senders)]
    assert [number for number, _, _ in await desk.heard(group, 5)] == counted
    authors = [desk.store.get(group.id, number).author for number in counted]
    assert [author.id for author in authors] == [1, group.id, group.id, group.linked.id, 3]
    assert (authors[0].username, authors[0].name) == ("boss", "Bea")
    assert not telegram.asked("GetFile")


async def test_a_named_member_counts_only_for_those_who_name_them(desk, group, admin, member):
    await desk.follow(group, authors=lambda: ["@eve"])
    first, second = group.say(member, "long BTC 100 sl 90"), group.say(admin, "long BTC 100 sl 90")
    answer = group.say(admin, "yes", reply_to=first)
    await desk.heard(group, 3)

    def window(*authors):
        return [post.number for post in desk.store.heard_by(Voices(authors)).window(group.id)]

    assert (window("admins"), window("@eve"), window("2"), window("Bea")) == (
        [answer, second],
        [first],
        [first],
        [],
    )
    by_default = desk.store.heard_by(Voices())
    assert by_default.parent(by_default.get(group.id, answer)) is None
    assert by_default.get(group.id, second).repost_of is None


async def test_an_admin_who_was_removed_can_no_longer_edit_a_call(desk, telegram, group, admin):
    await desk.follow(group)
    call = group.say(admin, "long BTC")
    await desk.heard(group, 1)
    group.admins.clear()
    asked = len(telegram.asked("GetFullChannel"))
    await eventually(lambda: len(telegram.asked("GetFullChannel")) > asked + 1)
    group.edit(call, "close BTC")
    await desk.polled(group)
    assert desk.news(group) == [(call, "new", "long BTC")]


async def test_while_the_admins_are_unknown_nothing_counts_and_nothing_is_lost(desk, telegram, group, admin):
    await desk.follow(group)
    await desk.stop()
    telegram.refuse("GetParticipants", "CHAT_ADMIN_REQUIRED")
    desk.start("@club")
    await eventually(lambda: "admins" in desk.health("@club").problem)
    call = group.say(admin, "long BTC")
    asked = len(telegram.asked("GetParticipants"))
    await eventually(lambda: len(telegram.asked("GetParticipants")) > asked)
    assert desk.news(group) == []
    telegram.recover()
    assert await desk.heard(group, 1) == [(call, "new", "long BTC")]


async def test_a_message_in_a_topic_is_no_reply_to_its_first(desk, group, admin):
    topic = group.open_topic("Calls")
    await desk.follow(group)
    call = group.say(admin, "long BTC", topic=topic)
    group.say(admin, "close", topic=topic, reply_to=call)
    group.say(admin, "rules", topic=topic, reply_to=topic)
    group.say(admin, "hello")
    await desk.heard(group, 4)
    posts = desk.store.arrived_after(group.id, 0, 9)
    assert [(post.topic, post.reply_to) for post in posts] == [
        (topic, None),
        (topic, call),
        (topic, None),
        (1, None),
    ]


async def test_history_and_the_list_of_topics_come_in_pages(desk, telegram, group, admin, member):
    topics, telegram.page_size = [group.open_topic(f"Topic {n}") for n in range(3)], 2
    calls = []
    for n in range(3):
        calls.append(group.say(admin, f"call {n}", topic=topics[0]))
        group.say(member, "chatter", topic=topics[0])
        group.say(admin, "elsewhere", topic=topics[1])
    general = group.say(admin, "hello")
    async with desk.build().connected() as feed:
        assert [topic.id for topic in await feed.list_topics("@club")] == [*reversed(topics), 1]
        for topic, expected in ((topics[0], calls), (1, [general])):
            _, messages = await feed.history("@club", since=None, limit=3, photos=False, topic=topic)
            assert [one.number for one in messages] == expected
