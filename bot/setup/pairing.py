"""Learns who the owner is from a one-time code that they send to the bot."""

import asyncio
import hmac
import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from aiogram import Bot
from aiogram.exceptions import (
    AiogramError,
    ClientDecodeError,
    TelegramNetworkError,
    TelegramRetryAfter,
    TelegramServerError,
)
from filelock import FileLock, Timeout

from bot.lost_record import refuse_lost_record
from bot.service.chat.updates import StoredUpdates
from bot.settings import Settings
from bot.setup.bot_checks import open_bot
from bot.setup.terminal import Dialogue
from bot.telegram.transport.client import explain
from bot.telegram.transport.poller import GetRawUpdates
from bot.telegram.transport.retrying import pauses
from engine.clock import SystemClock
from engine.errors import UserError
from engine.storage import Database

_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # none that looks like another
_CODE_LENGTH = 12  # 60 bits
_POLL_SECONDS = 10
_RETRY_SECONDS = 0.25


async def pair(settings: Settings, dialogue: Dialogue, save: Callable[[int], None], seconds: float) -> None:
    """`save` gets the owner's id before Telegram is told that the code has arrived."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(settings.home.lock).acquire(blocking=False))
        except Timeout as error:
            raise UserError(
                "The running desk takes the bot's messages. Stop it, and run this again to pair."
            ) from error
        refuse_lost_record(settings.home)
        db = stack.enter_context(closing(Database(settings.home.database, SystemClock())))
        async with open_bot(settings) as bot:
            await _Pairing(bot, StoredUpdates(db), dialogue).run(save, seconds)


class _Pairing:
    def __init__(self, bot: Bot, inbox: StoredUpdates, dialogue: Dialogue) -> None:
        self._bot = bot
        self._inbox = inbox
        self._dialogue = dialogue
        self._code = "".join(secrets.choice(_LETTERS) for _ in range(_CODE_LENGTH))
        self._offset: int | None = None

    async def run(self, save: Callable[[int], None], seconds: float) -> None:
        name = (await self._bot.get_me()).username
        link = f"https://t.me/{name}?start={self._code}"
        self._dialogue.show_qr(link)
        self._dialogue.tell(
            f"Scan that with your phone's camera, or open {link} and press Start.\n"
            f"Or send @{name} this code: {self._code}\n"
            f"Whoever sends it first controls the desk. It lasts {seconds / 60:g} minutes. Waiting..."
        )
        try:
            async with asyncio.timeout(seconds):
                owner = await self._wait_for_owner()
        except TimeoutError as error:
            raise UserError("The code has expired. Run `signaldesk init` again for a new one.") from error
        save(owner["id"])
        self._dialogue.tell(f"Paired with {owner['first_name']} ({owner['id']}).")
        try:
            await self._fetch(wait_seconds=0)
            await self._bot.send_message(owner["id"], "You are paired. Once the desk runs, send /agent.")
        except AiogramError as error:
            self._dialogue.tell(f"The pairing is saved, but the bot could not say so. {explain(error)}")

    async def _wait_for_owner(self) -> dict[str, Any]:
        waits, failing = pauses(_RETRY_SECONDS), False
        while True:
            try:
                updates = await self._fetch(wait_seconds=_POLL_SECONDS)
            except (
                TelegramNetworkError,
                TelegramServerError,
                TelegramRetryAfter,
                ClientDecodeError,
            ) as error:
                if not failing:
                    self._dialogue.tell(f"{explain(error)} Still trying.")
                failing = True
                await asyncio.sleep(
                    error.retry_after if isinstance(error, TelegramRetryAfter) else next(waits)
                )
                continue
            if owner := self._take(updates):
                return owner

    async def _fetch(self, wait_seconds: int) -> list[dict[str, Any]]:
        # Telegram keeps the filter for later updates, so a narrow one would drop posts. Empty means all.
        request = GetRawUpdates(offset=self._offset, timeout=wait_seconds, allowed_updates=[])
        return await self._bot(request, request_timeout=2 * _POLL_SECONDS)

    def _take(self, updates: list[dict[str, Any]]) -> dict[str, Any] | None:
        """Reading on makes Telegram forget these updates, so all but the code are stored for the desk."""
        coded = [update for update in updates if self._holds_code(update.get("message", {}))]
        self._inbox.add(self._bot.id, [update for update in updates if update not in coded], late=True)
        if updates:
            self._offset = updates[-1]["update_id"] + 1
        for message in (update["message"] for update in coded):
            if message["chat"]["type"] == "private" and not message.keys() & {"forward_origin", "via_bot"}:
                return dict(message["from"])
            self._dialogue.tell(
                "The code came forwarded or from a group, so it was ignored. Send it straight to the bot. "
                "If anyone else has seen it, press Ctrl-C and run this again for a new one."
            )
        return None

    def _holds_code(self, message: dict[str, Any]) -> bool:
        words = message.get("text", "").upper().split()
        return bool(words) and hmac.compare_digest(words[-1].encode(errors="replace"), self._code.encode())
