"""Fetches a file that was sent to the bot, from Telegram or from a self-hosted Bot API server's disk."""

import asyncio
import logging
from io import BytesIO
from pathlib import Path

from aiogram import Bot
from aiogram.client.telegram import PRODUCTION

from feeds.photos import MAX_PHOTO_BYTES

log = logging.getLogger(__name__)


async def download(bot: Bot, file_id: str, seconds: int = 30) -> bytes:
    """An error's text can hold the bot's token."""
    place = (await bot.get_file(file_id)).file_path or ""
    if bot.session.api.base != PRODUCTION.base and Path(place).is_absolute():
        if (stored := await asyncio.to_thread(_from_disk, Path(place), bot.token)) is not None:
            return stored
        log.warning(
            "The Bot API server keeps a file in a folder that the desk does not have. "
            "Unless a web server offers that folder, mount it here under the same path."
        )
    content = BytesIO()
    await bot.download_file(place, content, timeout=seconds)
    return content.getvalue()


def _from_disk(path: Path, token: str) -> bytes | None:
    """Only from the folder that the server names after the token, so that it cannot ask for our keys."""
    path, secret = path.resolve(), token.rpartition(":")[2]
    if not any(secret in folder for folder in path.parent.parts) or not path.is_file():
        return None
    if path.stat().st_size > MAX_PHOTO_BYTES:
        raise OSError("the file is too big")
    return path.read_bytes()
