"""Asks the Bot API about the token, the admins and the channels. It never takes an update."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiogram import Bot
from aiogram.exceptions import (
    AiogramError,
    TelegramBadRequest,
    TelegramForbiddenError,
    TelegramNetworkError,
    TelegramUnauthorizedError,
)

from bot.settings import Settings, revealed
from bot.setup.findings import answered_within
from bot.telegram.transport.client import explain, make_bot
from engine.errors import UserError
from engine.secrets import describe
from feeds.bot_source import INVITE_LINK, NOT_ADMIN


class BotBarred(UserError):
    """The bot works, but cannot read this channel."""


@asynccontextmanager
async def open_bot(settings: Settings) -> AsyncIterator[Bot]:
    """A failed call leaves it as a UserError."""
    token = revealed(settings.telegram_bot_token)
    if token is None:
        raise UserError("TELEGRAM_BOT_TOKEN is not set. Run `signaldesk init`.")
    bot = make_bot(token, settings.telegram_bot_api_url)
    try:
        yield bot
    except TelegramUnauthorizedError as error:
        raise UserError(
            "Telegram refuses the token: it is wrong or was revoked. "
            "Copy the current one from @BotFather, and give it to `signaldesk init`."
        ) from error
    except TelegramNetworkError as error:
        place = "TELEGRAM_BOT_API_URL" if settings.telegram_bot_api_url else "this machine's network"
        raise UserError(f"Telegram cannot be reached ({describe(error)}). Check {place}.") from error
    except (AiogramError, UnicodeError) as error:
        raise UserError(explain(error)) from error
    finally:
        await bot.session.close()


async def check_token(settings: Settings, seconds: float) -> str:
    async with answered_within(seconds, "Telegram"), open_bot(settings) as bot:
        me = await bot.get_me()
        # The webhook's URL often holds a secret, so it is not shown.
        if (await bot.get_webhook_info()).url:
            raise UserError(
                f"@{me.username} has a webhook, which sends its messages to another program. "
                "Make a new bot with @BotFather, or call the Bot API's deleteWebhook."
            )
    return f"The bot is @{me.username}."


async def check_admin(settings: Settings, user_id: int, seconds: float) -> str:
    async with answered_within(seconds, "Telegram"), open_bot(settings) as bot:
        try:
            chat = await bot.get_chat(user_id)
        except (TelegramBadRequest, TelegramForbiddenError) as error:
            raise UserError(
                f"The bot cannot write to {user_id}. Open the bot from that account and press Start, "
                "or correct TELEGRAM_ADMIN_IDS."
            ) from error
    return f"{chat.full_name} ({user_id}) may use the bot."


async def check_channel(settings: Settings, reference: str, seconds: float) -> str:
    if reference.startswith("https://"):
        raise UserError(f"{INVITE_LINK.capitalize()}.")
    async with answered_within(seconds, "Telegram"), open_bot(settings) as bot:
        try:
            chat = await bot.get_chat(reference)
            admin = chat.type == "channel" and (await chat.get_member(bot.id)).status == "administrator"
        except (TelegramBadRequest, TelegramForbiddenError):
            admin = False
    if not admin:
        raise BotBarred(f"Check the spelling of {reference}. If it is right, {NOT_ADMIN}.")
    return f"The bot reads {chat.title} as its admin."
