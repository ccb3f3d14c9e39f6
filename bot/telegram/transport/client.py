"""The aiogram client, and the one way in which text and buttons are handed to it."""

from aiogram import Bot
from aiogram.client.default import DefaultBotProperties
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import PRODUCTION, TelegramAPIServer
from aiogram.exceptions import (
    ClientDecodeError,
    TelegramConflictError,
    TelegramNotFound,
    TelegramUnauthorizedError,
)
from aiogram.types import InlineKeyboardButton, InlineKeyboardMarkup, MessageEntity
from aiogram.utils.token import TokenValidationError

from bot.service.chat.buttons import ButtonRows
from bot.service.chat.splitting import utf16_length
from engine.errors import UserError
from engine.secrets import describe, hide, scrub

_REQUEST_SECONDS = 20


def make_bot(token: str, api_url: str | None = None) -> Bot:
    """Sends plain text with no link previews. The caller closes `bot.session`."""
    # The part after the colon also matches where a URL has escaped the colon.
    hide(token.rpartition(":")[2])
    api = TelegramAPIServer.from_base(api_url) if api_url else PRODUCTION
    session = AiohttpSession(api=api, timeout=_REQUEST_SECONDS)
    try:
        return Bot(token, session, DefaultBotProperties(link_preview_is_disabled=True))
    except TokenValidationError:
        raise UserError(
            "TELEGRAM_BOT_TOKEN is not a bot token. Copy the whole of it from @BotFather: "
            "digits, a colon, then letters."
        ) from None


def keyboard(buttons: ButtonRows) -> InlineKeyboardMarkup | None:
    rows = [
        [InlineKeyboardButton(text=scrub(button.label), callback_data=button.data) for button in row]
        for row in buttons
        if row
    ]
    return InlineKeyboardMarkup(inline_keyboard=rows) if rows else None


def bold_first_line(text: str) -> list[MessageEntity]:
    """For a part that `split_text` made."""
    return [MessageEntity(type="bold", offset=0, length=utf16_length(text.partition("\n")[0]))]


def explain(error: Exception) -> str:
    """The cause of a failed call and, where the owner has one, the fix."""
    if isinstance(error, TelegramUnauthorizedError):
        return (
            "Telegram refuses the bot's token: it is wrong or was revoked. "
            "Get the current one from @BotFather, set TELEGRAM_BOT_TOKEN and restart."
        )
    if isinstance(error, TelegramNotFound):
        return "Telegram does not know this bot. Check TELEGRAM_BOT_TOKEN and TELEGRAM_BOT_API_URL."
    if isinstance(error, TelegramConflictError) and "webhook" in error.message.lower():
        return (
            "This bot has a webhook, so its messages go to another program. "
            "Remove it with the Bot API's deleteWebhook, or give signaldesk a bot of its own."
        )
    if isinstance(error, TelegramConflictError):
        return (
            "Another program is polling with this bot's token and may take its commands and posts. "
            "Stop that program, or give signaldesk a bot of its own."
        )
    if isinstance(error, ClientDecodeError):
        return "Telegram is not working: its answer is not the Bot API's."
    return f"A call to Telegram failed: {describe(error)}"
