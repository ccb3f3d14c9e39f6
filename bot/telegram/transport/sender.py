"""Delivers the outbox: in order within a chat, each chat on its own, inside Telegram's flood limits."""

import asyncio
import logging
import time
from dataclasses import replace
from functools import partial

from aiogram import Bot
from aiogram.exceptions import AiogramError, TelegramBadRequest, TelegramRetryAfter
from aiogram.types import ReplyParameters

from bot.service.chat.outbox import Outbox, Outgoing
from bot.telegram.transport.client import bold_first_line, explain, keyboard
from bot.telegram.transport.retrying import pauses, until_stored
from engine.clock.waiting import set_within
from engine.secrets import describe

log = logging.getLogger(__name__)
# Telegram allows about one message a second in a chat, 20 a minute in a group and 30 a second in all.
_GROUP_GAPS = 3.5
_MESSAGES_PER_GAP = 25
_BURST = 3
_LOOK_AGAIN_SECONDS = 1
# Any other 400 may be about the chat or about Telegram, and so may pass.
_REFUSED_TEXT = ("text is empty", "must be non-empty", "message_empty", "too long", "too_long", "utf-8")


class _Pace:
    """Lets a short burst through, then one call each gap."""

    def __init__(self, gap_seconds: float) -> None:
        self._gap = gap_seconds
        self._free_at = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        self._free_at = max(self._free_at, now) + self._gap
        await asyncio.sleep(self._free_at - now - _BURST * self._gap)


class Sender:
    """A kill between Telegram's taking a message and its being marked sends that one message again."""

    def __init__(self, bot: Bot, outbox: Outbox, *, gap_seconds: float = 1, retry_seconds: float = 1) -> None:
        self._bot = bot
        self._outbox = outbox
        self._gap_seconds = gap_seconds
        self._retry_seconds = retry_seconds
        self._overall_pace = _Pace(gap_seconds / _MESSAGES_PER_GAP)
        self._paces: dict[int, _Pace] = {}
        self._busy_chats: set[int] = set()
        self.problems: dict[int, str] = {}  # why a chat's notices are waiting

    async def run(self) -> None:
        """Runs until it is cancelled."""
        await until_stored(partial(self._outbox.send_as, self._bot.id), self._retry_seconds)
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._outbox.filled.clear()
                for chat_id in self._outbox.waiting().keys() - self._busy_chats:
                    self._busy_chats.add(chat_id)
                    tasks.create_task(self._drain(chat_id))
                # Another Outbox on the same database does not set this one's event.
                await set_within(self._outbox.filled, _LOOK_AGAIN_SECONDS)

    async def _drain(self, chat_id: int) -> None:
        try:
            while message := self._outbox.next_for(chat_id):
                await self._deliver(message)
        finally:
            self._busy_chats.discard(chat_id)

    async def _deliver(self, message: Outgoing) -> None:
        for pause in pauses(self._retry_seconds):
            try:
                message_id = await self._send_or_simplify(message)
            except TelegramRetryAfter as error:
                await asyncio.sleep(error.retry_after)
            except (AiogramError, OSError, UnicodeError) as error:
                if isinstance(error, TelegramBadRequest) and _is_about_the_text(error):
                    log.error("Telegram refused a notice to chat %s: %s", message.chat_id, describe(error))
                    outcome = partial(self._outbox.mark_refused, message, describe(error))
                    break
                await self._note_delay(message.chat_id, explain(error))
                await asyncio.sleep(pause)
            else:
                outcome = partial(self._outbox.mark_sent, message, message_id)
                break
        await until_stored(outcome, self._retry_seconds)
        if self.problems.pop(message.chat_id, None):
            log.info("Notices reach chat %s again.", message.chat_id)

    async def _send_or_simplify(self, message: Outgoing) -> int:
        try:
            return await self._send(message)
        except TelegramBadRequest as error:
            if not message.buttons and not message.heading:
                raise
            message_id = await self._send(replace(message, buttons=(), heading=False))
            log.error("A notice was sent without its buttons and heading: %s", describe(error))
            return message_id

    async def _send(self, message: Outgoing) -> int:
        gap = self._gap_seconds * (_GROUP_GAPS if message.chat_id < 0 else 1)
        await self._paces.setdefault(message.chat_id, _Pace(gap)).wait()
        await self._overall_pace.wait()
        entities = bold_first_line(message.text) if message.heading else None
        buttons = keyboard(message.buttons)
        if message.edits:
            try:
                await self._bot.edit_message_text(
                    message.text,
                    chat_id=message.chat_id,
                    message_id=message.edits,
                    entities=entities,
                    reply_markup=buttons,
                )
            except TelegramBadRequest as error:
                if "not modified" not in error.message:
                    log.info("A card could not be edited, so it is sent anew: %s", describe(error))
                    return await self._send(replace(message, edits=None))
            return message.edits
        reply = message.replies_to
        sent = await self._bot.send_message(
            message.chat_id,
            message.text,
            entities=entities,
            reply_markup=buttons,
            disable_notification=message.silent,
            reply_parameters=ReplyParameters(message_id=reply, allow_sending_without_reply=True)
            if reply
            else None,
        )
        return sent.message_id

    async def _note_delay(self, chat_id: int, reason: str) -> None:
        known = chat_id in self.problems
        self.problems[chat_id] = reason
        if not known:
            log.warning("Notices to chat %s are kept until it can be reached. %s", chat_id, reason)
            await until_stored(partial(self._outbox.note_delay, chat_id, reason), self._retry_seconds)


def _is_about_the_text(error: TelegramBadRequest) -> bool:
    return any(words in error.message.lower() for words in _REFUSED_TEXT)
