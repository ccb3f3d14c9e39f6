"""Whether a channel can be read with no login: by the bot, or else through the web preview."""

from bot.settings import Settings
from bot.setup.bot_checks import BotBarred, check_channel
from bot.setup.findings import answered_within
from engine.errors import UserError
from feeds.errors import FeedError
from feeds.preview import Site


async def check_without_login(settings: Settings, reference: str, seconds: float) -> str:
    url = settings.telegram_web_url
    if url is None or not reference.startswith("@"):
        return await check_channel(settings, reference, seconds)
    try:
        if settings.telegram_bot_token:
            return await check_channel(settings, reference, seconds)
    except BotBarred:
        otherwise = " The bot is not an admin of it either."
    else:
        otherwise = ""
    try:
        async with answered_within(seconds, "The web preview"), Site(url) as site:
            channel, _ = await site.newest(reference[1:])
    except FeedError as error:
        raise UserError(f"{error}{otherwise}") from error
    return (
        f"The web preview reads {channel.title}, up to {settings.telegram_web_poll_seconds:g} s late. "
        "A login is faster."
    )
