import asyncio
import contextlib

from bot.telegram.transport.client import make_bot
from tests.standins.bot_api import BotApi


@contextlib.asynccontextmanager
async def connected(clock=None, **options):
    """A Bot API stand-in, with a real client for it as `.bot`."""
    async with BotApi(clock=clock, **options) as telegram:
        telegram.bot = make_bot(telegram.token, telegram.url)
        try:
            yield telegram
        finally:
            # aiogram's own close sleeps for a quarter of a second.
            await (await telegram.bot.session.create_session()).close()


@contextlib.asynccontextmanager
async def running(service):
    """Runs `service.run()` for the length of the block, and passes on its failure."""
    task = asyncio.create_task(service.run())
    try:
        yield service
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
