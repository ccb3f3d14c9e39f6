"""One message or tap of an admin, with all that its handler needs to answer."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime

from aiogram import Bot
from aiogram.exceptions import AiogramError, TelegramBadRequest
from aiogram.types import BufferedInputFile, CallbackQuery, Message, MessageEntity

from bot.service.chat.buttons import with_typed_forms
from bot.service.chat.outbox import Outbox
from bot.service.chat.questions import Question, Questions
from bot.service.chat.splitting import split_text
from bot.service.desk import Service
from bot.telegram.screens import Screen, excerpt
from bot.telegram.taps import ConfirmButtons
from bot.telegram.transport.chat_queues import StepAside
from bot.telegram.transport.client import bold_first_line, explain, keyboard
from engine.errors import UserError
from engine.secrets import describe, scrub
from feeds.bot_files import download

log = logging.getLogger(__name__)
LATE = "This reached the desk late, after downtime, so nothing was done."
_CALL_ERRORS = (AiogramError, OSError)
_TOAST_CHARS = 190
_CAPTION_CHARS = 500
# Telegram's apps cut a longer text into several messages, at a line break near the limit.
_SURELY_WHOLE_CHARS = 3800


@dataclass(slots=True)
class ChatTurn:
    desk: Service
    bot: Bot
    outbox: Outbox
    event: Message | CallbackQuery
    chat_id: int
    late: bool
    step_aside: StepAside
    under_way: set[str]  # the slow work of all turns
    _answered: bool = False
    _screen_id: int | None = field(init=False)  # the message that `show` writes over

    def __post_init__(self) -> None:
        tapped = self.event.message if isinstance(self.event, CallbackQuery) else None
        menu = tapped if isinstance(tapped, Message) and tapped.text else None
        # A notice is a record, so it is never written over.
        writable = menu and not self.outbox.key_of(self.chat_id, menu.message_id)
        self._screen_id = menu.message_id if menu and writable else None

    @property
    def offers(self) -> ConfirmButtons:
        return self.desk.store(ConfirmButtons)

    @property
    def questions(self) -> Questions:
        return self.desk.store(Questions)

    def refuse_if_late(self) -> None:
        if self.late:
            raise UserError(f"{LATE} Do it again if you still want it.")

    @property
    def typed_at(self) -> datetime | None:
        """By Telegram's clock. None for a tap, which has no time."""
        return self.event.date if isinstance(self.event, Message) else None

    async def acknowledge(self, text: str) -> None:
        """A toast for a tap, and a message for a typed command."""
        await (self.send(Screen(text)) if self.typed_at else self.toast(text))

    def ask(self, question: Question) -> None:
        self.questions.ask(self.chat_id, question)

    @asynccontextmanager
    async def slow_work(self, name: str, toast: str = "") -> AsyncIterator[None]:
        """One of each name at a time. The owner's next tap, which may be Stop, does not wait for it."""
        if name in self.under_way:
            raise UserError(f"{name} is under way already. Wait for it to end.")
        self.under_way.add(name)
        self.step_aside()
        try:
            await self.toast(toast)
            yield
        finally:
            self.under_way.discard(name)

    def leave_menu(self) -> None:
        """The next `show` is a new message, and the tapped menu stays as it is."""
        self._screen_id = None

    async def show(self, screen: Screen) -> None:
        """In place of the menu that was tapped, or of what this turn showed before."""
        if not await self.rewrite(screen):
            self._screen_id = await self.send(screen)

    async def rewrite(self, screen: Screen) -> bool:
        """Like `show`, but never as a new message. False if it could not be done."""
        parts = split_text(with_typed_forms(screen.text, screen.buttons))
        if self._screen_id is None or len(parts) != 1:
            return False
        try:
            await self.bot.edit_message_text(
                parts[0],
                chat_id=self.chat_id,
                message_id=self._screen_id,
                entities=_heading(parts[0]),
                reply_markup=keyboard(screen.buttons),
            )
        except _CALL_ERRORS as error:
            return isinstance(error, TelegramBadRequest) and "not modified" in error.message
        return True

    async def send(self, screen: Screen) -> int | None:
        """As a new message, whose id it returns. What Telegram does not take at once goes to the outbox."""
        parts = split_text(with_typed_forms(screen.text, screen.buttons))
        if len(parts) == 1:
            try:
                sent = await self.bot.send_message(
                    self.chat_id, parts[0], entities=_heading(parts[0]), reply_markup=keyboard(screen.buttons)
                )
            except _CALL_ERRORS as error:
                log.info("An answer waits in the outbox: %s", describe(error))
            else:
                return sent.message_id
        self.outbox.put(self.chat_id, screen.text, buttons=screen.buttons, heading="\n" in screen.text)
        return None

    async def send_file(self, name: str, content: bytes, caption: str = "") -> None:
        """A .png is shown as a picture."""
        send = self.bot.send_photo if name.endswith(".png") else self.bot.send_document
        try:
            await send(
                self.chat_id,
                BufferedInputFile(content, name),
                caption=excerpt(scrub(caption), _CAPTION_CHARS) or None,
            )
        except _CALL_ERRORS as error:
            raise UserError(f"{name} could not be sent. {explain(error)}") from error

    async def download(self, file_id: str) -> bytes:
        try:
            return await download(self.bot, file_id)
        except Exception as error:
            # The error's own text can hold the file's URL, and so the bot's token.
            raise UserError(f"The file did not load ({type(error).__name__}). Send it again.") from None

    async def toast(self, text: str = "") -> None:
        """Ends a tapped button's spinner. Call it before slow work."""
        if isinstance(self.event, CallbackQuery) and not self._answered:
            self._answered = True
            try:
                await self.bot.answer_callback_query(self.event.id, excerpt(text, _TOAST_CHARS) or None)
            except _CALL_ERRORS as error:
                log.debug("A tap was not acknowledged: %s", describe(error))


def refuse_if_cut(message: Message, advice: str) -> None:
    if len(message.text or "") > _SURELY_WHOLE_CHARS:
        raise UserError(f"Telegram may have cut this long text in parts. {advice}")


def _heading(text: str) -> list[MessageEntity] | None:
    return bold_first_line(text) if "\n" in text else None
