"""Remakes the manual's pictures: python -m docs.images.remake [telegram] [viewer]

The desk is the real one, on the demo's made-up channel and prices, and the bot talks to the Bot API stand-in.
Chromium draws what the bot sent, and photographs the viewer.
"""

import asyncio
import base64
import io
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, chdir
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from PIL import Image
from playwright.async_api import Browser, async_playwright
from pytest import MonkeyPatch

from bot.service.history.demo import run_demo
from bot.service.record.moment import open_record
from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.clock import SimulatedClock, SystemClock
from engine.home import Home
from engine.trading.executors import Executor
from sessions.replays.demo import demo_history, demo_series
from sessions.templates import template_text
from tests.bot.telegram.phone import Phone, open_phone
from tests.rigs import home
from tests.standins.bot_chats import BotMessage
from tests.standins.mtproto import FakeTelegram
from tests.standins.web_preview import WebPreview
from tests.waiting import eventually

HERE = Path(__file__).resolve().parent
WORKED_TRADE = "T7"
VIEWER_PAGES = {"viewer-trade": f"/trades/{WORKED_TRADE}"}
STYLE = """<style>
body { margin: 0; font: 14px/1.35 "DejaVu Sans", "Noto Color Emoji", sans-serif; color: #111 }
main { display: inline-flex; gap: 14px; padding: 14px; background: #c5d8c0 }
section { width: 330px }
p, img { margin: 0; border-radius: 12px; background: #fff; box-sizing: border-box; width: 100% }
p { padding: 8px 11px; white-space: pre-wrap; overflow-wrap: anywhere }
section:has(img) { width: 460px }
nav { display: flex; gap: 3px; margin-top: 3px }
b { flex: 1; padding: 8px 2px; border-radius: 7px; background: #5c7a62; color: #fff; text-align: center;
    font-size: 13px }
</style>"""


@asynccontextmanager
async def own_phone(clock: SimulatedClock, equity: Decimal) -> AsyncIterator[Phone]:
    """A desk with the agent that `init` writes, and none of this machine's settings."""
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, {"PATH": os.environ["PATH"], "SIGNALDESK_HOME": f"{folder}/home"}, clear=True),
        MonkeyPatch.context() as monkeypatch,
    ):
        agent = home().agent_file("follower")
        agent.parent.mkdir(parents=True)
        text = template_text("channel_follower").replace("capital: 2000", f"capital: {equity}")
        agent.write_text(text.replace("decider: claude", "decider: rules\nchannels: [@calls]"), "utf-8")
        monkeypatch.setattr("tests.standins.matching.prices.VOLUME", Decimal(10**6))
        fake = FakeTelegram(now=clock.now)
        channel = fake.add_channel("made_up_signals", title="Made-up Signals")
        for post in demo_history(demo_series()).messages:
            if not post.edited_at and post.posted_at < clock.now():
                channel.post(post.text, at=post.posted_at, reply_to=post.reply_to, push=False)
        async with WebPreview(fake) as preview:
            os.environ["TELEGRAM_WEB_URL"] = preview.url
            async with open_phone(monkeypatch, clock, coins=None) as phone:
                yield phone


async def cards(trade: Executor) -> list[BotMessage]:
    """The worked trade again on a paper desk: its card while it waits, runs and has ended."""
    posts = {post.number: post for post in demo_history(demo_series()).messages}
    call = posts[trade.source.post_id]
    (follow_up,) = (post for post in posts.values() if post.reply_to == call.number)
    clock = SimulatedClock(call.posted_at - timedelta(minutes=1))
    async with own_phone(clock, round(trade.risk * 100, 2)) as phone:
        # The demo has no lot sizes and no funding.
        phone.exchange.exchange.markets["futures"].funding_rate = Decimal(0)
        phone.exchange.add_symbol(trade.symbol, trade.entry_fills[0].price + 30, step=Decimal("1e-8"))
        await phone.disconnect()
        await phone.rig.restart()
        await phone.connect()
        await phone.desk.start("follower")
        post = phone.channel.post(call.text)
        card = await phone.owner.sees("waits for its entry price")
        shown = [deepcopy(card)]
        for fill in (*trade.entry_fills, trade.exit_fills[0]):
            clock.move_to(fill.at)
            phone.exchange.set_price(trade.symbol, fill.price)
            await phone.owner.sees(f"✅\xa0{fill.price.normalize():f}")
        clock.move_to(follow_up.posted_at)
        phone.exchange.set_price(trade.symbol, trade.exit_fills[0].price)
        await eventually(lambda: not phone.desk.price_is_stale(phone.desk.trade("T1")))
        phone.channel.reply(post, follow_up.text)
        await phone.owner.sees("Follow-ups:")
        shown.append(deepcopy(card))
        clock.move_to(trade.closed_at)
        phone.exchange.set_price(trade.symbol, trade.stop_loss)
        await eventually(lambda: "closed" in card.text)
        assert f"+{trade.pnl():.2f} USDT" in card.text, f"This is not the guide's trade:\n{card.text}"
        return [*shown, card]


async def verdict(trade: Executor) -> list[BotMessage]:
    async with own_phone(SimulatedClock(trade.closed_at + timedelta(days=2)), Decimal(2000)) as phone:
        for symbol, one in demo_series().items():
            phone.exchange.set_candles(symbol, "5m", one.candles())
        phone.owner.say("/verdict @made_up_signals")
        await eventually(lambda: any(one.photo for one in phone.owner.messages), 180)
        return phone.owner.messages[-2:]


def bubble(message: BotMessage) -> str:
    if message.photo:
        return f'<img src="data:image/png;base64,{base64.b64encode(message.photo).decode()}">'
    rows = ("".join(f"<b>{escape(button['text'])}</b>" for button in row) for row in message.buttons)
    return f"<p>{escape(message.text)}</p>" + "".join(f"<nav>{row}</nav>" for row in rows)


def save(name: str, png: bytes) -> None:
    path = HERE / f"{name}.png"
    Image.open(io.BytesIO(png)).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )
    print(f"{path.name}: {path.stat().st_size // 1000} kB")


async def draw(browser: Browser, name: str, messages: list[BotMessage]) -> None:
    page = await browser.new_page(device_scale_factor=1.5)
    await page.set_content(f"{STYLE}<main>{''.join(f'<section>{bubble(one)}</section>' for one in messages)}")
    save(name, await page.locator("main").screenshot())


async def photograph(browser: Browser, demo: Home) -> None:
    page = await browser.new_page(viewport={"width": 1140, "height": 900}, color_scheme="dark")
    async with serve_viewer(demo, Access()) as url:
        for name, address in VIEWER_PAGES.items():
            answer = await page.goto(url + address, wait_until="load")
            assert answer and answer.ok, address
            save(name, await page.screenshot())


async def remake(demo: Home, parts: list[str]) -> None:
    with open_record(demo, SystemClock(), None) as record:
        trade = record.ledger.get(WORKED_TRADE)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if "telegram" in parts:
            await draw(browser, "cards", await cards(trade))
            await draw(browser, "verdict", await verdict(trade))
        if "viewer" in parts:
            await photograph(browser, demo)


if __name__ == "__main__":
    with TemporaryDirectory() as demo_folder:
        demo_home = Home(Path(demo_folder))
        run_demo(demo_home, "demo", lambda share: None)
        asyncio.run(remake(demo_home, sys.argv[1:] or ["telegram", "viewer"]))
