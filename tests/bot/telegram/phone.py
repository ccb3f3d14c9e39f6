"""The real desk and its whole Telegram front end, with an owner and a channel on the stand-in."""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass

from aiogram.client.session.aiohttp import AiohttpSession

from bot.telegram import app as bot_app
from tests.rigs import CHANNEL, RunningDesk, World, stand_ins
from tests.standins.bot_api import BotApi
from tests.waiting import eventually

OWNER = 7


class Phone:
    def __init__(self, world: World, telegram, rig, clock):
        self.exchange, self.model = world.exchange, world.model
        self.telegram, self.rig, self.clock = telegram, rig, clock
        self.owner = telegram.user(OWNER)
        self.channel = telegram.channel(CHANNEL.id, CHANNEL.username)
        self.chat = []  # every step, and each message as it stood after it
        self._front, self._read = None, {}

    @property
    def desk(self):
        return self.rig.desk

    async def connect(self):
        polls = len(self.telegram.calls_to("getUpdates"))
        self._front = asyncio.create_task(bot_app.run(self.desk, pace_seconds=0.01))
        await eventually(lambda: len(self.telegram.calls_to("getUpdates")) > polls + 1)

    async def disconnect(self):
        task, self._front = self._front, None
        if task:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def settled(self):
        """Waits until every update is handled and every notice is sent."""
        db = self.desk.db
        await eventually(
            lambda: (
                not self.telegram.unconfirmed
                and not db.value("SELECT count(payload) FROM inbox")
                and db.recall("notices_cursor", 0) == db.head()[0]
                and not db.value("SELECT count(*) FROM outbox")
            )
        )
        for message in self.owner.messages:
            if self._read.get(message.id) != message.edits:
                self._read[message.id] = message.edits
                rows = (" | ".join(button["text"] for button in row) for row in message.buttons)
                self.chat.append("\n".join([f"<<< {message.text}", *(f"[{row}]" for row in rows)]))

    async def do(self, *steps):
        """Taps each button, or sends each step that is not one on screen. Returns the last answer."""
        for step in steps:
            known = {message.id: message.edits for message in self.owner.messages}
            self.chat.append(f">>> {step}")
            if isinstance(step, Typed) or str(step).startswith("/"):
                self.owner.say(str(step))
            else:
                self.owner.tap(self._button(step) if isinstance(step, str) else step)
            await self.settled()
        return next(
            (
                message
                for message in reversed(self.owner.messages)
                if known.get(message.id) != message.edits and not self.is_notice(message)
            ),
            None,
        )

    def is_notice(self, message):
        return bool(self.desk.db.row("SELECT 1 FROM notice_keys WHERE message_id = ?", message.id))

    def _button(self, label):
        """On the message that changed last."""
        by_change = sorted(self.owner.messages, key=lambda it: (it.changed_on_turn, it.id), reverse=True)
        exact = (it for it in by_change if label in it.labels)
        partly = (it for it in by_change if self.owner.button(label, it))
        message = next(itertools.chain(exact, partly), None)
        assert message, f"no {label!r} among {[(it.text, it.labels) for it in by_change[:3]]}"
        return self.owner.button(label, message)

    async def priced(self, symbol="BTCUSDT"):
        prices = self.desk.markets.prices("paper", "spot")
        await eventually(lambda: not prices.stale(symbol))

    async def fill(self, text="#BTC LONG now", name="alpha", **options):
        """Starts the agent, posts a call, and returns the post and the fill's card."""
        await self.desk.start(name)
        await self.priced()
        post = self.channel.post(text, **options)
        return post, await self.owner.sees("opened")

    def count(self, words):
        return sum(words in text for text in self.owner.texts)


@dataclass
class Typed:
    text: str

    def __str__(self):
        return self.text


async def close_at_once(session):
    """aiogram's own close sleeps for a quarter of a second."""
    if session._session:
        await session._session.close()


@contextlib.asynccontextmanager
async def open_phone(monkeypatch, clock, coins="BTC,ETH,DOGE"):
    monkeypatch.setattr(AiohttpSession, "close", close_at_once)
    async with stand_ins(monkeypatch, clock) as world, BotApi(clock=clock) as telegram:
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", telegram.token)
        monkeypatch.setenv("TELEGRAM_BOT_API_URL", telegram.url)
        monkeypatch.setenv("TELEGRAM_ADMIN_IDS", str(OWNER))
        if coins:
            monkeypatch.setenv("CC_SYMBOL_LIST", coins)
        world.exchange.set_price("BTCUSDT", "100000")
        clock.advance(minutes=1)  # past the candle that holds the jump to that price
        async with RunningDesk(clock) as rig:
            phone = Phone(world, telegram, rig, clock)
            try:
                await phone.connect()
                yield phone
            finally:
                await phone.disconnect()
