"""The front page, the list of trades, a trade's chart and the token page, on a phone."""

import re
from dataclasses import replace
from decimal import Decimal
from itertools import combinations

import pytest
from playwright.async_api import expect

from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.candles.around_trades import keep_candles
from engine.home import Home
from tests.bot.web.books import book
from tests.bot.web.browsing import scrolls_sideways, tab
from tests.bot.web.scenes import CALL, Scene

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="module")]
# Every number that is laid out over two lines, or that sticks out of its box.
BROKEN_NUMBERS = """() => {
  const broken = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = texts.nextNode()); ) {
    for (const found of node.data.matchAll(/[+-]?[0-9][0-9,]*\\.[0-9]+/g)) {
      const range = new Range(), box = node.parentElement.closest("dd, .period, .card");
      range.setStart(node, found.index);
      range.setEnd(node, found.index + found[0].length);
      const lines = range.getClientRects(), edge = box?.getBoundingClientRect().right ?? innerWidth;
      if (lines.length > 1 || lines[0]?.right > edge + 1) broken.push(box.innerText);
    }
  }
  return broken;
}"""
BOXES = "found => found.map(one => one.getBoundingClientRect().toJSON())"


async def test_a_token_is_typed_or_pasted_into_the_address_whatever_it_holds(browser, demo_home):
    token = 'a&b%zz "é#c%41'
    async with serve_viewer(demo_home, Access(token=token)) as url:
        async with tab(browser, url) as page:
            await page.goto("/trades?side=short")
            assert (await page.get_by_label("Token").bounding_box())["height"] >= 40
            for typed, answer in (("wrong", "not this viewer"), (token, "SOLUSDT")):
                await page.get_by_label("Token").fill(typed)
                await page.get_by_role("button", name="Sign in").click()
                await expect(page.locator("main")).to_contain_text(answer)
            assert page.url == f"{url}/trades?side=short"
        async with tab(browser, url) as page:
            await page.goto(f"/?token={token}", wait_until="commit")
            await expect(page.locator("h1")).to_have_text("Desk")
            assert page.url == f"{url}/"


async def test_the_trades_that_hurt_are_found_and_downloaded(browser, demo_home):
    async with serve_viewer(demo_home, Access()) as url, tab(browser, url) as page:
        await page.goto("/trades")
        await page.get_by_text("Filter by coin").click()
        await page.get_by_label("Coin").select_option("BTC")
        await page.get_by_label("Ending").select_option("Stopped out")
        await page.get_by_label("From").last.fill("2026-01-01")
        await page.get_by_role("button", name="Filter").click()
        await page.get_by_role("link", name="Worst").click()
        await expect(page.locator(".orders [aria-current]")).to_have_text("Worst")
        shown = await page.locator(".trade-row .id").all_inner_texts()

        async with page.expect_download() as download:
            await page.get_by_role("link", name="Download CSV").click()

        rows = (await (await download.value).path()).read_text(encoding="utf-8-sig")
        assert shown == ["T8", "T1"] == re.findall(r"^(T\d+),", rows, re.MULTILINE)
        await page.get_by_role("link", name="Remove the filter Stopped out").click()
        await expect(page.locator(".chip.set")).to_have_count(2)


async def test_small_prices_large_sums_and_long_names_fit_a_phone(browser, tmp_path):
    scene, name = Scene(Home(tmp_path / "desk")), "W" * 32
    await scene.post(CALL, opens=("BTC", "long", "Called."))
    ledger, now = scene.engine.ledger, scene.clock.now()
    small = [Decimal(f"0.00000{digit}234567") for digit in range(1, 6)]
    blank = replace(ledger.get("T1"), stop_loss=small[0], initial_stop=small[0], targets=tuple(small[2:]))
    book(ledger, blank, "sd0123456789ab", now, small[2], price=small[1], agent=name)
    book(ledger, blank, "big", now, 1_234_567, mode="live")
    scene.db.close()
    async with serve_viewer(scene.workspace.home, Access()) as url, tab(browser, url) as page:
        for width in (320, 390):
            await page.set_viewport_size({"width": width, "height": 700})
            for path in ("/", "/agents/alpha", "/trades", "/trades/sd0123456789ab"):
                await page.goto(path)
                assert await page.evaluate(BROKEN_NUMBERS) == [], (path, width)
                assert not await scrolls_sideways(page), (path, width)
                if path != "/agents/alpha":
                    trade_id = page.get_by_text("sd0123456789ab", exact=True)
                    await trade_id.scroll_into_view_if_needed()
                    await expect(trade_id).to_be_in_viewport(ratio=0.98)
            await expect(page.get_by_text("Fees", exact=True)).to_be_in_viewport()


async def test_no_label_of_a_crowded_chart_covers_another(browser, tmp_path):
    scene = Scene(Home(tmp_path / "desk"), levels="posted", entries="ladder", trailing_stop_pct="1.5")
    price = round(scene.broker.prices.quote("BTCUSDT").price)
    rungs, targets = (", ".join(str(price + way * step) for step in range(1, 6)) for way in (-40, 900))
    call = f"#BTC/USDT LONG\nEntry: {rungs}\nTargets: {targets}\nStop: {price - 3000}"
    await scene.post(call, opens=("BTC", "long", "Called."))
    scene.wait(hours=48)
    await keep_candles(scene.db, scene.broker.prices, scene.engine.ledger.get("T1"))
    scene.db.close()
    async with serve_viewer(scene.workspace.home, Access()) as url, tab(browser, url) as page:
        await page.goto("/trades/T1")
        for width in (320, 1280):
            await page.set_viewport_size({"width": width, "height": 700})
            labels = await page.locator("#price .axis text").evaluate_all(BOXES)
            card = await page.locator("#price").bounding_box()

            assert await page.locator("#price .name").count() >= 12
            assert all(label["right"] < card["x"] + card["width"] for label in labels)
            assert not any(
                a["top"] < b["bottom"] and b["top"] < a["bottom"] for a, b in combinations(labels, 2)
            )
