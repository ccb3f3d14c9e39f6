"""The owner's Telegram account: logging in, and seeing what the login can read."""

import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing
from typing import Any

from telethon import errors, utils

from bot.settings import Settings, revealed
from bot.setup.terminal import Dialogue
from engine.clock import SystemClock
from engine.errors import UserError
from engine.storage import Database
from engine.storage.reading import one_moment
from feeds.account import close_client, log_in, make_client
from feeds.account.directory import Directory
from feeds.account.link import Link, LoggedOut
from feeds.channels import Channels
from feeds.errors import FeedError

_NOT_LOGGED_IN = "The account is not logged in, or its login was ended. Run `signaldesk login`."
_DIALOGS_KEPT_SECONDS = 60


class KeysRefused(UserError):
    """The API id and hash are at fault, not the phone, the code or the password."""


class _Prompts:
    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue

    def tell(self, text: str) -> None:
        self._dialogue.tell(text)

    def show_qr(self, url: str) -> None:
        self.tell("On your phone, open Telegram > Settings > Devices > Link Desktop Device, and scan this:")
        self._dialogue.show_qr(url)

    def ask_code(self) -> str:
        return self._dialogue.ask("Login code", secret=True)

    def ask_password(self) -> str:
        return self._dialogue.ask("Two-step verification password", secret=True)


async def log_account_in(settings: Settings, dialogue: Dialogue, phone: str | None) -> str:
    async with _client(settings) as client:
        try:
            return f"Logged in as {await log_in(client, _Prompts(dialogue), phone=phone)}."
        except FeedError as error:
            kind = KeysRefused if isinstance(error.__cause__, errors.ApiIdInvalidError) else UserError
            raise kind(str(error)) from error


class OpenAccount:
    def __init__(self, name: str, directory: Directory) -> None:
        self.name = name
        self._directory = directory

    async def check_channel(self, reference: str) -> str:
        return f"The account reads {(await self._directory.find(reference)).channel.title}."


@asynccontextmanager
async def open_account(
    settings: Settings, references: Collection[str], seconds: float
) -> AsyncIterator[OpenAccount]:
    """Never while the desk runs, which holds the login. Each request gets `seconds`."""
    if not settings.home.telegram_session.exists():
        raise UserError(_NOT_LOGGED_IN)
    async with _client(settings) as client:
        link = Link(client, seconds)
        try:
            await link.open()
            name = utils.get_display_name(await link.attempt("me", client.get_me))
        except LoggedOut as error:
            raise UserError(_NOT_LOGGED_IN) from error
        with closing(Database(None, SystemClock())) as scratch:
            channels = Channels(scratch)
            _copy_pins(settings, references, channels)
            yield OpenAccount(name, Directory(link, channels, _DIALOGS_KEPT_SECONDS))


def _copy_pins(settings: Settings, references: Collection[str], channels: Channels) -> None:
    """The desk keeps to the channel that a name first meant, also once it has been renamed."""
    if settings.home.database.exists():
        with one_moment(settings.home.database, SystemClock()) as db:
            for reference in references:
                if pinned := Channels(db).find(reference):
                    channels.save(pinned, reference)


@asynccontextmanager
async def _client(settings: Settings) -> AsyncIterator[Any]:
    # Telethon's warnings about reconnecting would land between the questions; its errors reach us anyway.
    logging.getLogger("telethon").setLevel(logging.CRITICAL)
    api_hash = revealed(settings.cc_telegram_api_hash) or ""
    try:
        client = make_client(settings.home.telegram_session, settings.cc_telegram_api_id or 0, api_hash)
        try:
            yield client
        finally:
            await close_client(client)
    except FeedError as error:
        raise UserError(str(error)) from error
