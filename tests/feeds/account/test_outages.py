import time

import pytest

from feeds.errors import FeedError
from tests.waiting import eventually


async def test_a_blip_shows_as_stale_but_raises_no_alarm(desk, channel, telegram):
    await desk.follow(channel)
    telegram.go_down()
    await eventually(lambda: "cannot be reached" in (desk.health("@calls").problem or ""))
    channel.post("close BTC")
    telegram.recover()

    assert await desk.heard(channel, 1) == [(1, "new", "close BTC")]
    await eventually(lambda: not desk.health("@calls").stale)
    assert desk.outages() == []


async def test_a_long_outage_is_recorded_once_for_the_account(desk, channel, telegram, clock):
    await desk.follow(channel)
    telegram.go_down()
    await eventually(lambda: telegram.refused_connections)
    clock.advance(seconds=61)
    await eventually(lambda: telegram.refused_connections > 3 and desk.outages())
    telegram.recover()

    await eventually(lambda: not desk.health("@calls").stale)
    assert desk.outages() == [("feed_down", None), ("feed_up", None)]


async def test_a_line_that_goes_silent_is_replaced(desk, channel, telegram):
    await desk.follow(channel, request_seconds=0.15)
    telegram.hang()
    await eventually(lambda: len(telegram.asked("GetConfig")) > 1)
    await eventually(lambda: "no answer" in (desk.health("@calls").problem or ""))
    telegram.recover()
    channel.post("back")

    assert await desk.heard(channel, 1) == [(1, "new", "back")]


@pytest.mark.parametrize("duplicated", [False, True])
async def test_a_revoked_login_is_recorded_at_once_and_names_the_fix(desk, channel, telegram, db, duplicated):
    await desk.follow(channel)
    telegram.revoke(duplicated=duplicated)

    assert await eventually(desk.outages) == [("feed_down", None)]
    assert "signaldesk login" in db.latest_events(None, "feed_down", 1)[0].data["reason"]
    assert "signaldesk login" in desk.health("@calls").problem
    with pytest.raises(FeedError, match="signaldesk login"):
        await desk.feed.list_channels()


async def test_a_missing_login_is_not_announced_again_by_a_restart(desk, channel, telegram):
    telegram.revoke()
    for _ in range(2):
        desk.start("@calls")
        await eventually(lambda: "login" in desk.health("@calls").problem)
        await desk.stop()
    telegram.account.logged_in = True
    await desk.follow(channel)

    assert desk.outages() == [("feed_down", None), ("feed_up", None)]


async def test_a_flood_wait_on_the_login_check_is_not_a_lost_login(desk, channel, telegram):
    await desk.follow(channel)
    await desk.stop()
    telegram.flood("GetState", 300)
    await desk.follow(channel)

    assert desk.outages() == []


async def test_a_flood_wait_stops_polling_but_not_pushes(desk, channel, telegram, clock):
    await desk.follow(channel)
    telegram.refuse("GetHistory", "FLOOD_WAIT_3", code=420)  # Telethon itself lets so short a wait through
    await eventually(lambda: "wait" in (desk.health("@calls").problem or ""))
    asked, began = len(telegram.asked("GetHistory")), time.monotonic()
    channel.post("close BTC")
    await desk.heard(channel, 1)
    clock.advance(seconds=61)

    assert await eventually(desk.outages) == [("feed_down", "@calls")]
    assert len(telegram.asked("GetHistory")) == asked or time.monotonic() - began > 2


async def test_slow_broken_and_unknown_channels_do_not_delay_the_others(desk, channel, telegram):
    slow, broken = telegram.add_channel("slow"), telegram.add_channel("broken")
    telegram.hang("GetHistory", channel=slow)
    telegram.refuse("GetHistory", "CHANNEL_PRIVATE", channel=broken)
    desk.start("@broken", "@calls", "@absent", "@slow", request_seconds=600)
    await eventually(lambda: not desk.health("@calls").stale and len(desk.outages()) == 2)
    channel.post("BTC long", push=False)

    assert await desk.heard(channel, 1) == [(1, "new", "BTC long")]
    assert sorted(desk.outages()) == [("feed_down", "@absent"), ("feed_down", "@broken")]
    telegram.recover()
    await eventually(lambda: ("feed_up", "@broken") in desk.outages())


async def test_a_channel_that_the_bot_hears_is_not_down(desk, telegram):
    desk.store.channels.report("@absent", "bot")
    desk.start("@absent")
    await eventually(lambda: len(telegram.asked("ResolveUsername")) > 1)

    assert desk.outages() == []


async def test_a_fault_of_our_own_is_reported_and_outlived(desk, channel):
    await desk.follow(channel)
    desk.feed.pinned = lambda: 1 / 0
    await eventually(lambda: "ZeroDivisionError" in (desk.health("@calls").problem or ""))
    desk.feed.pinned = tuple
    channel.post("still here", push=False)

    assert await desk.heard(channel, 1) == [(1, "new", "still here")]


async def test_two_references_share_one_poll_and_the_followed_set_can_change(desk, channel, telegram):
    other = telegram.add_channel("other")
    desk.start("@calls", str(channel.id), poll_seconds=3600)
    await eventually(lambda: not desk.health("@calls").stale and not desk.health(str(channel.id)).stale)
    assert len(telegram.asked("GetHistory")) == 1
    desk.feed.follow(["@other"])
    await eventually(lambda: not desk.health("@other").stale)
    channel.post("unheard")
    other.post("heard")

    assert await desk.heard(other, 1) == [(1, "new", "heard")]
    assert desk.news(channel) == []


async def test_fifty_channels_share_one_budget(desk, telegram):
    channels = [telegram.add_channel(f"calls{index}") for index in range(50)]
    desk.start(*(f"@{channel.username}" for channel in channels), poll_seconds=0.05)
    await eventually(lambda: not any(desk.health(f"@{channel.username}").stale for channel in channels))
    asked, began = len(telegram.requests), time.monotonic()
    await eventually(lambda: len(telegram.requests) >= asked + 30)

    assert len(telegram.requests) - asked <= (time.monotonic() - began) / 0.035 + 5
