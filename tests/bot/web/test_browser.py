import asyncio
import logging
import re
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest
from playwright.async_api import expect

from bot.service.record import dumps
from bot.service.record.dumps import search_dumps
from bot.web import viewer as web_viewer
from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.home import Home
from sessions.choosing.store import COMPARISONS, TUNINGS
from sessions.verdict.store import save_verdict
from tests.bot.web.browsing import scrolls_sideways, tab
from tests.bot.web.scenes import CHANNEL, Scene
from tests.rigs import RunningDesk, stand_ins, write_agent
from tests.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="module")]
PAGES = {
    "/": "Latest results",
    "/agents/demo": "Drawdown from its peak",
    "/agents/demo/sessions/1": "closed trades",
    "/agents/demo/journal?q=post": "Open short SOLUSDT",
    "/channels": "Made-up Signals",
    "/channels?q=btc": "Traded",
    "/ticks/2": "Open long BTCUSDT",
    "/trades": "DOGEUSDT",
    "/trades/T1": "The channel edited this post",
    "/trades/T3": "Momentum is fading",
    "/verdicts": "Made-up Signals",
    "/dumps": "Open short SOLUSDT",
    "/dumps?q=btc": "Where it was new",
    "/dumps/3": "Risk state",
}
HOSTILE = (
    "\n```\n</pre></div></title>\"'><script>window.ran = 1</script>"
    "<img src=/planted onerror='window.ran = 1'>\n"
    "![picture](/planted.png) [link](javascript:window.ran=1) <javascript:window.ran=1> {{ 7 * 7 }}\n"
    "# Planted heading\n" + "W" * 300
)


@pytest.fixture
def studies(demo_home, verdict, comparison, tuning):
    compared = COMPARISONS.save(demo_home, comparison, verdict.made_at).stem
    tuned = TUNINGS.save(demo_home, tuning, verdict.made_at).stem
    return {
        f"/comparisons/{compared}": "Follow the first",
        f"/tunings/{tuned}": "Do not use it",
        f"/side-by-side?a={compared}&b={tuned}": "stop_loss_pct",
    }


async def test_every_page_fits_a_phone_and_a_desktop(browser, demo_home, verdict_path, studies):
    async with serve_viewer(demo_home, Access()) as url, tab(browser, url) as page:
        widths = [320, 1280]
        for path, words in {
            **PAGES,
            **studies,
            verdict_path: "Too early",
            "/nothing": "no such page",
        }.items():
            await page.goto(path)
            assert words in await page.inner_text("main"), path
            for width in widths:
                await page.set_viewport_size({"width": width, "height": 400})
                assert not await scrolls_sideways(page), (path, width)
            widths.reverse()  # saves a resize

        for scheme, ground in (("dark", "rgb(14, 17, 23)"), ("light", "rgb(244, 245, 248)")):
            await page.emulate_media(color_scheme=scheme)
            await expect(page.locator("body")).to_have_css("background-color", ground)


async def test_a_trade_leads_to_its_post_its_edit_and_exactly_what_the_agent_saw(browser, demo_home):
    async with serve_viewer(demo_home, Access()) as url, tab(browser, url) as page:
        await page.goto("/")
        await page.get_by_role("link", name="BTCUSDT").last.click()

        await expect(page.locator("#price svg.fill")).to_have_count(2)
        await expect(page.locator("#basis")).to_contain_text(f"Stop: {await page.inner_text('#later del')}")
        await expect(page.locator("#engine .checks li")).to_have_count(6)
        await page.click("#window summary")
        await expect(page.locator("#window .bubble")).to_be_visible()
        await page.get_by_role("link", name="Exactly what it saw").click()
        await page.locator("article img").scroll_into_view_if_needed()
        await expect(page.locator("article img")).to_have_js_property("naturalWidth", 800)


async def test_a_verdicts_curves_can_be_hidden_and_shown_again(browser, demo_home, verdict_path):
    async with serve_viewer(demo_home, Access()) as url, tab(browser, url) as page:
        await page.goto("/verdicts")
        for link, curves in (("Made-up Signals", 6), ("Hide Hold BTC", 5), ("Show Hold BTC", 6)):
            await page.get_by_role("link", name=link).click()
            await expect(page.locator("#curves path.line")).to_have_count(curves)


async def test_the_boldest_curve_is_the_book_that_decided(browser, demo_home, verdict, verdict_path):
    assert verdict.deciding_book == "copy_all"
    async with serve_viewer(demo_home, Access()) as url, tab(browser, url) as page:
        await page.goto(verdict_path)

        await expect(page.locator("#curves .line.warn")).to_have_css("stroke-width", "2.5px")
        await expect(page.locator("#curves .line.accent")).to_have_css("stroke-width", "1.25px")


async def test_each_line_of_a_post_runs_in_its_own_direction(browser, tmp_path):
    scene = Scene(Home(tmp_path / "desk"))
    await scene.post("#BTC LONG\nاشتر الآن!")
    scene.db.close()
    async with serve_viewer(scene.workspace.home, Access()) as url, tab(browser, url) as page:
        await page.goto(f"/channels/{CHANNEL.id}?q=!")
        end = await page.locator("mark").bounding_box()
        await page.goto(f"/channels/{CHANNEL.id}?q=اشتر")

        assert end["x"] < (await page.locator("mark").bounding_box())["x"]


async def test_a_verdict_answers_on_a_phones_first_screen_and_leads_on(
    browser, demo_home, verdict_path, studies
):
    async with serve_viewer(demo_home, Access()) as url, tab(browser, url) as page:
        await page.goto(verdict_path)
        await expect(page.locator("#answer .next-step")).to_be_in_viewport(ratio=1)
        await page.locator("#calls summary .figure").nth(1).click()
        await expect(page.locator("#calls [open] td:first-child")).to_have_text(["Entry", "Target"])

        await page.get_by_role("button", name="Side by side").click()
        await expect(page.locator("#answers .answer").first).to_have_text("Too early")
        await expect(page.locator("#answers .next-step").last).to_be_in_viewport(ratio=1)


async def test_a_search_goes_on_by_itself_to_the_oldest_dump(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(dumps, "search_dumps", partial(search_dumps, seconds=0))
    scene = Scene(Home(tmp_path / "desk"))
    for number in range(1200):
        at, text = scene.clock.now() + timedelta(minutes=number), "usual" if number % 600 else "a Rare word"
        scene.db.insert("dumps", name=number, agent="alpha", at=at, images=[], text=text)
    scene.db.close()
    async with serve_viewer(scene.workspace.home, Access()) as url, tab(browser, url) as page:
        await page.goto("/dumps")
        await page.get_by_label("Text").fill("rare")
        await page.get_by_role("button", name="Search").click()

        await expect(page.locator("#hits mark")).to_have_text(["Rare", "Rare"])
        await expect(page.locator("#more a")).to_have_count(0)


async def test_hostile_posts_notes_titles_and_model_text_stay_text(browser, tmp_path, verdict):
    scene = Scene(Home(tmp_path / "desk"), replace(CHANNEL, title=f"TITLE {HOSTILE}"))
    await scene.post(f"OTHER {HOSTILE}", says=f"SKIP {HOSTILE}")
    await scene.post(f"POST BTC {HOSTILE}", opens=("BTC", "long", f"NOTE {HOSTILE}"), says=f"MODEL {HOSTILE}")
    await scene.post(f"REPLY {HOSTILE}", reply_to=2, closes=("BTC", f"CLOSE {HOSTILE}"))
    await scene.post(f"EDIT {HOSTILE}", number=2, edited_at=scene.clock.now())
    scene.db.close()
    judged = save_verdict(scene.workspace.home, replace(verdict, subject=f"TITLE {HOSTILE}"))
    shown = {
        "/verdicts": [],
        f"/verdicts/{judged.stem}": ["TITLE"],
        "/trades/T1": ["TITLE", "OTHER", "POST BTC", "NOTE", "MODEL", "REPLY", "CLOSE"],
        "/dumps/3": ["POST BTC", "NOTE", "REPLY"],
        "/ticks/2": ["NOTE", "MODEL"],
        "/agents/alpha/sessions/1": ["NOTE", "MODEL", "CLOSE"],
        "/agents/alpha": [],
        "/channels": [],
        f"/channels/{CHANNEL.id}?q=script": ["OTHER", "REPLY", "EDIT"],
        f"/channels/{CHANNEL.id}/2": ["POST BTC"],
        f"/side-by-side?a={judged.stem}&b={judged.stem}": [],
        "/dumps?q=%22'%3E%3Cscript%3E": [],
    }
    async with serve_viewer(scene.workspace.home, Access()) as url, tab(browser, url) as page:
        for path, labels in shown.items():
            await page.goto(path)
            text = await page.text_content("main")
            assert "<script>" in text and all(f"{label} {HOSTILE}" in text for label in labels), path
            planted = page.locator(
                "main :is(script, img, [onerror], [href^=javascript]), h1:text-matches('^Planted')"
            )
            assert await planted.count() == 0, path
            assert await page.evaluate("window.ran") is None
            assert not await scrolls_sideways(page), path


async def test_a_running_desk_updates_the_page_and_a_lost_one_is_announced(browser, monkeypatch, caplog):
    caplog.set_level(logging.INFO, web_viewer.log.name)
    write_agent()
    async with stand_ins(monkeypatch) as world, RunningDesk() as rig:
        world.exchange.set_price("BTCUSDT", "100000")
        await rig.desk.start("alpha")
        await eventually(lambda: not rig.desk.risk("alpha").is_blocked)
        viewer = asyncio.create_task(web_viewer.run(rig.desk))
        url = (await eventually(lambda: re.search(r"viewer is at (\S+)", caplog.text)))[1]
        async with tab(browser, url) as page:
            await page.goto("/")
            await expect(page.locator("#positions")).to_contain_text("No position is open")

            rig.post("#BTC/USDT LONG\nEntry: 100000\nTargets: 104000\nStop: 96000")
            await rig.trade("open")
            await expect(page.locator("#positions")).to_contain_text("BTCUSDT")
            world.exchange.set_price("BTCUSDT", "103000")
            await expect(page.locator("#positions .pnl")).to_have_text("+2.80")

            viewer.cancel()
            await asyncio.wait([viewer])
            await expect(page.locator("#offline")).to_be_visible()
