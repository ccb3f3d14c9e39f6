import asyncio
import re
from contextlib import suppress
from datetime import timedelta

import pytest
from telethon import types

from feeds.account import AccountFeed, close_client, make_client
from feeds.errors import FeedError
from feeds.struck import strike
from tests.standins.mtproto import picture
from tests.waiting import eventually


async def test_what_was_there_is_context_and_what_follows_is_news(poll, channel, store, news):
    old = [channel.post(f"old {number}") for number in range(30)]
    await poll()
    assert (len(store.window(channel.id)), news()) == (15, [])
    channel.service()
    reply = channel.post("close it", reply_to=old[0])
    album = channel.album([picture("red"), picture("blue")], "long $ETH")
    await poll(2)
    assert {number for number, _, _ in news()} == {reply, album[0]}
    assert store.parent(store.get(channel.id, reply)).text == "old 0"
    post = store.get(channel.id, album[1])
    assert (post.text, len(post.images), post.edited) == ("long $ETH", 2, False)


async def test_edits_and_deletions_are_noticed_and_a_deletion_takes_two_looks(poll, channel, news):
    await poll()
    first, last = channel.post("long BTC sl 5"), channel.post("long ETH")
    await poll()
    channel.edit(first, "long BTC sl 5 6")
    channel.messages[first].entities = [types.MessageEntityStrike(12, 1)]
    channel.delete(last)
    await poll()
    assert news()[2:] == [(first, "edited", f"long BTC sl {strike('5')} 6")]
    await poll(2)
    assert news()[3:] == [(last, "deleted", "long ETH")]


async def test_a_post_behind_a_position_is_watched_after_it_has_left_the_page(poll, channel, news, pinned):
    await poll()
    edited, deleted = channel.post("long BTC"), channel.post("long ETH")
    pinned += [(channel.id, edited), (channel.id, deleted)]
    for number in range(40):
        channel.post(f"filler {number}")
    await poll()
    channel.edit(edited, "short BTC")
    channel.delete(deleted)
    await poll(4)
    assert news()[42:] == [(edited, "edited", "short BTC"), (deleted, "deleted", "long ETH")]


async def test_a_gap_is_filled_in_order_or_not_at_all(poll, channel, web, news):
    await poll()
    missed = [channel.post(f"missed {number}") for number in range(45)]
    web.answers = [None, lambda page: re.sub(r"(history\">).*(</section)", r"\1\2", page)]
    with pytest.raises(FeedError, match="leaves out"):
        await poll()
    assert news() == []
    await poll()
    assert [number for number, _, _ in news()] == missed


@pytest.mark.parametrize(
    "fault",
    [
        500,
        404,
        lambda page: "",
        lambda page: page[: page.rindex('<div class="tgme_widget_message "')],
        lambda page: "<html>Sign in to this hotel's network</html>",
        lambda page: re.sub(r"(history\">).*(</section)", r"\1\2", page),
        lambda page: re.sub(
            r'<div class="tgme_widget_message " data-post="calls/4".*(</section)', r"\1", page
        ),
        lambda page: re.sub(r'(history">).*?(<div [^<]*"calls/9"|</section)', r"\1\2", page),
        lambda page: page.replace('data-post="calls/9"', 'data-id="9"'),
        lambda page: page.replace("tgme_widget_message", "post").replace("data-post", "data-id"),
        lambda page: page.replace("js-message_text", "words"),
        lambda page: page.replace('js-message_text">call 3', 'words">call 3'),
        lambda page: page.replace("datetime=", "when="),
        lambda page: page.replace("call ", "call&nbsp; "),
    ],
)
async def test_a_page_that_fails_or_changes_shape_changes_no_post(poll, channel, web, news, fault):
    await poll()
    for number in range(10):
        channel.post(f"call {number}", photo=picture() if number == 3 else None)
    await poll()
    before, web.distort = news(), fault
    for _ in range(3):
        with suppress(FeedError):
            await poll()
    web.distort = None
    await poll()
    assert news() == before


async def test_an_old_copy_of_the_page_deletes_nothing(poll, channel, web, clock, news):
    await poll()
    copy = web.page(channel)
    clock.move_to(clock.now() + timedelta(minutes=1))
    number = channel.post("long BTC")
    await poll()
    web.distort = lambda page: copy
    await poll(3)
    assert news() == [(number, "new", "long BTC")]


async def test_an_album_that_slides_off_the_page_is_not_edited(poll, channel, news):
    await poll()
    channel.album([picture("red"), picture("blue")], "long BTC", caption_on=1)
    await poll()
    fillers = [channel.post(f"filler {number}") for number in range(19)]
    await poll(2)
    assert [number for number, _, _ in news()[2:]] == fillers


async def test_a_picture_that_fails_follows_its_text(poll, channel, web, store):
    await poll()
    number, web.pictures_fail = channel.post("long BTC", photo=picture()), True
    await poll()
    assert store.get(channel.id, number).images == ()
    web.pictures_fail = False
    await poll()
    assert len(store.get(channel.id, number).images) == 1


async def test_whoever_takes_the_name_is_not_read(poll, channel, telegram, store):
    await poll()
    channel.username = "moved"
    telegram.add_channel("calls").post("long BTC")
    with pytest.raises(FeedError, match="another channel"):
        await poll()
    assert store.newest_version_id() == 0


async def test_a_login_and_its_loss_double_no_post_and_make_no_edit(
    poll, channel, telegram, store, db, news, tmp_path
):
    await poll()
    plain = channel.post(" long BTC\xa0now \n", photo=picture("red"))
    album = channel.album([picture("blue"), picture("green")], "long ETH", caption_on=1)
    channel.post("long SOL", file=picture("grey"))
    changed = channel.post("long XRP")
    channel.edit(plain, " long BTC\xa0now! \n")
    await poll()
    for number in album:
        channel.react(number)
    channel.edit(changed, "short XRP")
    missed, before = channel.post("long ZEC "), news()
    client = telegram.attach(make_client(tmp_path / "s", telegram.account.api_id, telegram.account.api_hash))
    feed = AccountFeed(client, store, db, poll_seconds=0.02)
    feed.follow(["@calls"])
    running = asyncio.create_task(feed.run())
    await eventually(lambda: len(telegram.asked("GetHistory")) > 3)
    assert news()[len(before) :] == [(changed, "edited", "short XRP"), (missed, "new", "long ZEC ")]
    channel.edit(album[1], "long ETH ✅")
    await eventually(lambda: news()[-1] == (album[0], "edited", "long ETH ✅"))
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    await close_client(client)
    before = news()
    channel.edit(changed, "close XRP")
    await poll(2)
    assert news()[len(before) :] == [(changed, "edited", "close XRP")]


async def test_it_asks_only_while_every_faster_source_is_barred(run_feed, channel, web, store):
    channels = store.channels
    channels.report("@calls", "account", "no connection")
    channels.report("@calls", "bot", "not an admin", barred=True)
    run_feed("@calls", "https://t.me/+Private", faster=["bot", "account"])
    await asyncio.sleep(0.1)
    assert web.paths == []
    channels.report("@calls", "account", "logged out", barred=True)
    await eventually(lambda: not channels.health("@calls").stale)
    assert (channels.health("@calls").source, channels.health("@calls").delay_seconds) == (
        "web preview",
        0.02,
    )
    channels.report("@calls", "bot")
    await asyncio.sleep(0.1)
    asked = len(web.paths)
    await asyncio.sleep(0.1)
    assert (len(web.paths), channels.health("@calls").source) == (asked, "bot")


async def test_the_owner_hears_once_of_a_wrong_name_and_once_that_it_works(run_feed, telegram, web, db):
    def told():
        return [event.kind for event in db.events_after(0, 99) if event.kind.startswith("feed_")]

    run_feed("@later")
    await eventually(lambda: len(web.paths) > 4)
    telegram.add_channel("later").post("hello")
    await eventually(lambda: told() == ["feed_down", "feed_up"])
