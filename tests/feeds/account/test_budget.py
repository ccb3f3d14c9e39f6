"""What the account asks of Telegram stays within what Telegram gives."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from feeds.account import budget as budgets
from feeds.account import directory
from feeds.account.budget import Budget
from feeds.errors import FeedError
from tests.waiting import eventually


async def test_polls_gaps_and_history_together_draw_no_flood_wait(desk, telegram):
    telegram.history_window_seconds = 0.3  # six polls, as 30 s are to 5 s
    channels = [telegram.add_channel(f"calls{index}") for index in range(3)]
    for number in range(400):
        channels[0].post(f"old {number}", push=False)
    desk.start(*(f"@{channel.username}" for channel in channels), poll_seconds=0.05)
    await eventually(lambda: not any(desk.health(f"@{channel.username}").stale for channel in channels))
    for number in range(120):
        channels[1].post(f"missed {number}", push=number == 119)
    _, past = await desk.feed.history("@calls0", since=None, limit=999, photos=False)
    await desk.heard(channels[1], 120)
    await eventually(lambda: len(telegram.asked("GetHistory")) > 30)

    assert (len(past), telegram.flood_waits) == (400, 0)


async def test_what_is_live_goes_first_and_a_cancelled_caller_holds_nobody_up():
    budget, order = Budget(0.3), []

    async def ask(need):
        await budget.turn(need)
        order.append(need)

    for _ in range(9):
        await budget.turn("urgent")
    cancelled, *others = (asyncio.create_task(ask(need)) for need in ("urgent", "past", "routine", "urgent"))
    await asyncio.sleep(0)
    cancelled.cancel()
    await asyncio.gather(*others)

    assert order == ["urgent", "routine", "past"]


async def test_polls_are_slower_after_a_flood_wait(desk, channel, telegram):
    telegram.refuse("GetHistory", "FLOOD_WAIT_1", code=420, times=1)
    await desk.follow(channel, poll_seconds=0.05)
    asked, began = len(telegram.asked("GetHistory")), time.monotonic()
    await eventually(lambda: len(telegram.asked("GetHistory")) >= asked + 5)

    assert time.monotonic() - began >= 4 * 0.1


def test_the_pace_returns_after_calm_spells(monkeypatch):
    budget, slowdowns = Budget(30), []
    for now, flooded in [(0, True), (1, True), (40, True), (80, True), (720, False), (1320, False)]:
        monkeypatch.setattr(budgets, "time", SimpleNamespace(monotonic=lambda now=now: now))
        if flooded:
            budget.flooded(30)
        slowdowns.append(budget.slowdown)

    assert slowdowns == [2, 2, 4, 4, 2, 1]


async def test_a_wrong_name_is_looked_up_ever_more_rarely_but_at_once_for_the_owner(
    desk, telegram, monkeypatch
):
    now = 0
    monkeypatch.setattr(directory, "time", SimpleNamespace(monotonic=lambda: now))
    async with desk.build(poll_seconds=5).connected() as feed:
        lookups = []
        for _ in range(4):
            for _ in range(288):
                now += 300
                with pytest.raises(FeedError):
                    await feed._directory.find("@absent", sparing=True)
            lookups.append(len(telegram.asked("ResolveUsername")) - sum(lookups))
        made = telegram.add_channel("absent")
        assert (await feed.resolve("@absent")).id == made.id

    assert lookups == [12, 1, 1, 1]


async def test_a_search_spares_the_name_also_after_a_reconnect(desk, telegram, monkeypatch):
    monkeypatch.setattr(directory, "time", SimpleNamespace(monotonic=lambda: 0))
    desk.start("@absent")
    await eventually(desk.outages)
    telegram.go_down()
    await eventually(lambda: desk.feed.problem)
    telegram.recover()
    await eventually(lambda: "no channel" in desk.health("@absent").problem)

    assert len(telegram.asked("ResolveUsername")) == 1


async def test_a_deletion_is_seen_when_no_message_asked_for_exists(desk, channel):
    await desk.follow(channel)
    number = channel.post("BTC long")
    await desk.heard(channel, 1)
    channel.delete(number, push=False)

    assert (await desk.heard(channel, 2))[1] == (number, "deleted", "BTC long")
    assert not desk.health("@calls").stale


async def test_a_clock_that_is_set_neither_hides_an_outage_nor_makes_one(desk, channel, telegram, clock):
    await desk.follow(channel)
    clock.step(hours=2)
    assert not desk.health("@calls").stale
    telegram.go_down()
    await eventually(lambda: telegram.refused_connections)
    clock.step(hours=-4)
    clock.advance(seconds=61)

    assert await eventually(desk.outages) == [("feed_down", None)]
