"""Runs the bot: commands and channel posts in, notices out."""

import asyncio
import logging

from aiogram import Bot
from aiogram.exceptions import AiogramError
from aiogram.types import BotCommand, BotCommandScopeChat

from bot.service.chat.outbox import Outbox
from bot.service.chat.updates import StoredUpdates
from bot.service.desk import Service
from bot.settings import revealed
from bot.telegram.features import command_menu
from bot.telegram.notices.notifier import Notifier
from bot.telegram.routing import make_dispatcher
from bot.telegram.transport.client import explain, make_bot
from bot.telegram.transport.poller import Poller
from bot.telegram.transport.retrying import pauses
from bot.telegram.transport.sender import Sender

log = logging.getLogger(__name__)


async def run(desk: Service, *, pace_seconds: float = 1) -> None:
    """Until cancelled. `pace_seconds` is the gap between messages, retries and looks at the desk."""
    settings, outbox = desk.settings, desk.store(Outbox)
    if not settings.telegram_admin_ids:
        log.warning("TELEGRAM_ADMIN_IDS is not set, so the bot answers nobody. See `signaldesk init`.")
    bot = make_bot(revealed(settings.telegram_bot_token) or "", settings.telegram_bot_api_url)
    feed, updates = desk.bot_feed(bot), desk.store(StoredUpdates)
    poller = Poller(bot, make_dispatcher(desk, outbox), feed, updates, retry_seconds=pace_seconds)
    desk.connections["bot"] = lambda: poller.problem
    desk.watch_health(pace_seconds)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(poller.run())
            tasks.create_task(Sender(bot, outbox, gap_seconds=pace_seconds, retry_seconds=pace_seconds).run())
            tasks.create_task(Notifier(desk, outbox, pace_seconds).run())
            for admin in settings.telegram_admin_ids:
                tasks.create_task(_register_menu(bot, admin, pace_seconds))
    finally:
        await bot.session.close()


async def _register_menu(bot: Bot, admin: int, pace_seconds: float) -> None:
    """For this chat alone, so that strangers see no menu. It fails until the admin has pressed Start."""
    commands = [BotCommand(command=name, description=text) for name, text in command_menu().items()]
    for attempt, pause in enumerate(pauses(4 * pace_seconds)):
        try:
            await bot.set_my_commands(commands, BotCommandScopeChat(chat_id=admin))
        except (AiogramError, OSError) as error:
            if attempt == 0:
                log.warning("The command menu of %s is not set yet. %s", admin, explain(error))
            await asyncio.sleep(pause)
        else:
            return
