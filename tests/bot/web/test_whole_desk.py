"""The pages of a real `signaldesk run`, with stand-ins for Telegram, the model and the exchange."""

import re
from contextlib import AsyncExitStack
from decimal import Decimal
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.bot.web.browsing import scrolls_sideways, tab
from tests.end_to_end.test_from_post_to_stop_out import ask, channel_is_heard
from tests.rigs import desk_process, home, set_keys, signaldesk, stand_ins, write_agent
from tests.standins.messages_api import call, calls, say
from tests.standins.mtproto import FakeTelegram, picture
from tests.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="module")]
STORY = " ".join(f"Довод {number}." for number in range(300))
CALL = f"#SOL long, рынок ещё\u00a0растёт\nStop: 140\n{STORY}\nTarget: 170"
THOUGHT, CUT_OFF = "The chart shows a range that holds.", "I will buy, because the ra"


@pytest.fixture
def live_agent(monkeypatch):
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    write_agent(decider="claude", mode="live")


async def ticks_reach(count):
    async def has_ticked():
        return (await ask("status"))["agents"][0]["tick"] >= count

    await eventually(has_ticked, 60)


async def a_call_is_bought_in_part_after_a_reply_that_was_cut_off(world, channel):
    entry = call("open_position", symbol="SOLUSDT", position="long", note="Post 1 calls it.")
    world.model.thought, world.model.default = THOUGHT, say("Nothing to do.")
    world.model.script(calls(say(CUT_OFF), entry, stop_reason="max_tokens"), entry, say("Bought."))
    books = world.exchange.spot
    books.limit_liquidity["SOLUSDT"], books.market_liquidity["SOLUSDT"] = Decimal("0.3"), 0
    channel.post(CALL, photo=picture())
    await eventually(lambda: books.trades, 60)
    await ticks_reach(2)


async def see_the_failed_tick(page):
    await page.goto("/agents/alpha/journal?show=failed")
    await page.locator("#snapshots a.row").click()
    for words in ("cut off at the token limit", THOUGHT, CUT_OFF, "It asked for"):
        await expect(page.locator("#decision")).to_contain_text(words)
    await expect(page.locator("#decision .call")).to_have_count(0)
    assert CUT_OFF in (home().session("alpha", 1) / "journal.md").read_text("utf-8")


async def see_the_post_and_its_trade(page):
    await page.get_by_role("link", name="Channels").click()
    await page.locator(".tiles a").click()
    await expect(page.locator("#post-1 .badge")).to_have_text(["edited", "deleted", "Traded", "live"])
    await page.get_by_role("link", name="Post 1", exact=True).click()
    await expect(page.locator("#versions :is(del, ins)")).to_have_text(["140", "130", "170", "160"])
    assert not await scrolls_sideways(page)

    await page.locator("#fates").get_by_role("link", name="SOLUSDT").click()
    await expect(page.locator("#orders")).to_contain_text(re.compile(r"0\.3 at 150\S* · fee 0\.04"))
    await expect(page.locator("#price path.candles").first).to_be_attached()
    await page.goto("/agents/alpha")
    await expect(page.locator("#skips")).to_have_text("None.")


async def find_the_words_and_enlarge_the_picture(page):
    await page.goto("/dumps")
    await page.get_by_label("Text").fill("ЕЩЕ растет stop")
    await page.get_by_role("button", name="Search").click()
    await expect(page.locator("#first a")).to_contain_text("Open long SOLUSDT")
    await page.locator("#first a").click()
    await expect(page.locator("article mark")).to_be_in_viewport()

    await page.locator("article img").click()
    await expect(enlarged := page.locator("dialog img")).to_have_js_property("naturalWidth", 800)
    await enlarged.click()
    assert (await enlarged.bounding_box())["width"] >= 800
    await page.get_by_role("button", name="Close").click()
    await expect(page.locator("dialog")).to_have_count(0)


async def test_a_photo_post_from_its_arrival_to_its_deletion(browser, live_agent, monkeypatch):
    telegram = FakeTelegram()
    channel = telegram.add_channel("calls")
    async with stand_ins(monkeypatch) as world, AsyncExitStack() as stack:
        set_keys(monkeypatch, world.exchange, "binance")
        environment = await telegram.serve()
        stack.push_async_callback(telegram.close)
        await stack.enter_async_context(
            desk_process(module="tests.standins.mtproto_launcher", env=environment)
        )
        started = await signaldesk("agent", "start", "alpha", "--confirm")
        assert started.code == 0, started.err
        await eventually(channel_is_heard, 60)

        await a_call_is_bought_in_part_after_a_reply_that_was_cut_off(world, channel)
        channel.edit(1, CALL.replace("Stop: 140", "Stop: 130").replace("Target: 170", "Target: 160"))
        await ticks_reach(3)
        channel.delete(1)
        await ticks_reach(4)

        url = re.search(r"viewer is at (\S+)", Path("desk.log").read_text("utf-8"))[1]
        async with tab(browser, url) as page:
            await see_the_failed_tick(page)
            await see_the_post_and_its_trade(page)
            await find_the_words_and_enlarge_the_picture(page)
