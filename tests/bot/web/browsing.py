"""Chromium, kept to loopback, and a tab the size of a phone."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
QUICK_TIMERS = "{ const wait = setTimeout; window.setTimeout = (then, ms) => wait(then, ms / 20); }"


@asynccontextmanager
async def open_chromium():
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
