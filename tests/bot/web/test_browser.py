import asyncio
import logging
import re
import shutil
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from bot.service.record import dumps
from bot.service.record.dumps import search_dumps
from bot.web import viewer as web_viewer
from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.home import Home
from sessions.verdict.store import save_verdict
from tests.bot.web.scenes import CHANNEL, Scene
from tests.rigs import RunningDesk, stand_ins, write_agent
from tests.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="module")]
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
QUICK_TIMERS = "{ const wait = setTimeout; window.setTimeout = (then, ms) => wait(then, ms / 20); }"

PAGES = {
    "/": "Latest results",
    "/agents/demo": "Drawdown from its peak",
    "/agents/demo/sessions/1": "Completed This Session",
    "/ticks/2": "Open long BTCUSDT",
    "/trades": "DOGEUSDT",
    "/trades/T1": "The channel edited this post",
    "/trades/T3": "Momentum is fading",
    "/verdicts": "Made-up Signals",
    "/dumps": "Open short SOLUSDT",
    "/dumps/3": "Risk state",
}
HOSTILE = (
    "\n```\n</pre></div></title>\"'><script>window.ran = 1</script>"
    "<img src=/planted onerror='window.ran = 1'>\n"
    "![picture](/planted.png) [link](javascript:window.ran=1) <javascript:window.ran=1> {{ 7 * 7 }}\n"
    "# Planted heading\n" + "W" * 300
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        # With none on PATH, Playwright looks for its own, and fails if that is missing too.
        chromium = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[LOOPBACK_ONLY]
        )
        yield chromium
        await chromium.close()


@asynccontextmanager
async def tab(browser, url):
    """Fails on a script error, a breach of the content policy, or a request for anything but the viewer."""
    context = await browser.new_context(base_url=url, viewport={"width": 360, "height": 800})
    page, faults = await context.new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    await page.add_init_script(QUICK_TIMERS)
    page.on("request", lambda sent: sent.url.startswith(f"{url}/") or faults.append(sent.url))
    page.on("request", lambda sent: "/planted" in sent.url and faults.append(sent.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    try:
        yield page
    finally:
        await context.close()
    assert not faults


async def scrolls_sideways(page):
    return await page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


async def test_every_page_fits_a_phone_and_a_desktop(browser, demo_home, verdict_path):
    async with serve_viewer(demo_home, Access()) as url, tab(browser, url) as page:
        widths = [320, 1280]
        for path, words in {**PAGES, verdict_path: "Too early", "/nothing": "no such page"}.items():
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
