"""Posts from channels in which the bot is an admin. This way gives no history and no deletions."""

import asyncio
import logging
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from aiogram import Bot, types
from aiogram.exceptions import AiogramError, TelegramBadRequest, TelegramForbiddenError
from aiohttp import ClientError

from engine.clock.waiting import set_within
from feeds.bot_content import is_post, picture_of, text_of
from feeds.bot_files import download
from feeds.channels import BOT
from feeds.posts import Channel, Message
from feeds.references import channel_reference
from feeds.store import PostStore

log = logging.getLogger(__name__)
SOURCE = BOT
NOT_ADMIN = "the bot is not an admin of this channel; add it as one, or log in with `signaldesk login`"
INVITE_LINK = "the bot cannot follow an invite link; give the channel's @name or numeric id"
_CALL_ERRORS = (AiogramError, ClientError, OSError, UnicodeError)
_SECOND_DOWNLOAD_SECONDS = 60
# A reaction arrives as an edit, and must not make news of an old post that was never stored.
_OLD_WHEN_EDITED = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class _Photo:
    channel_id: int
    number: int
    key: str
    file_id: str


class BotFeed:
    def __init__(
        self, bot: Bot, store: PostStore, *, download_seconds: float = 5, check_seconds: float = 300
    ) -> None:
        self._bot = bot
        self._store = store
        self._channels = store.channels
        self._download_seconds = download_seconds
        self._check_seconds = check_seconds
        self._followed: set[str] = set()
        self._heard: set[int] = set()
        self._obstacles: dict[str, str | None] = {}
        self._polling_problem: str | None = "the bot has not reached Telegram yet"
        self._check_now = asyncio.Event()
        self._second_tries: asyncio.Queue[_Photo] = asyncio.Queue()

    def follow(self, references: Iterable[str]) -> None:
        """Replaces the followed channels. Posts that arrive from any other are not kept."""
        followed = {channel_reference(reference) for reference in references}
        if followed - self._followed:
            self._check_now.set()
        self._followed = followed

    async def receive(self, message: types.Message) -> None:
        """A channel post or its edit. Receiving one twice changes nothing."""
        channel_id = message.chat.id
        self._save(message.chat, protected=bool(message.has_protected_content))
        self._heard.add(channel_id)
        if not any(self._id_of(reference) == channel_id for reference in self._followed):
            return
        self._publish_health()
        if not is_post(message):
            return
        parent = message.reply_to_message
        if parent and is_post(parent) and not self._store.has_message(channel_id, parent.message_id):
            await self._add(parent, context=True)
        edited_at = _edited_at(message)
        old = edited_at is not None and edited_at - message.date > _OLD_WHEN_EDITED
        unknown = not self._store.has_message(channel_id, message.message_id)
        await self._add(message, context=old and unknown)

    def membership_changed(self, change: types.ChatMemberUpdated) -> None:
        """The bot was added to a channel or removed from it."""
        known = self._channels.find(str(change.chat.id))
        self._save(change.chat, protected=bool(known and known.protected))
        self._heard.discard(change.chat.id)
        self._check_now.set()

    def report(self, problem: str | None) -> None:
        """The poller says that it has just heard from Telegram, or why it has not."""
        self._polling_problem = problem
        self._publish_health()

    async def run(self) -> None:
        """Checks the bot's rights now and then, and fetches pictures that were slow, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._fetch_missing_pictures())
            while True:
                self._check_now.clear()
                for reference in sorted(self._followed):
                    await self._check(reference)
                await set_within(self._check_now, self._check_seconds)

    def _id_of(self, reference: str) -> int | None:
        channel = self._channels.find(reference)
        return channel.id if channel else None

    def _save(self, chat: types.Chat, *, protected: bool) -> None:
        kind = chat.type != "channel", bool(chat.is_forum)
        self._channels.save(Channel(chat.id, chat.title or str(chat.id), chat.username, protected, *kind))

    def _publish_health(self) -> None:
        for reference in self._followed:
            obstacle = None if self._id_of(reference) in self._heard else self._obstacles.get(reference)
            self._channels.report(reference, SOURCE, self._polling_problem or obstacle, barred=bool(obstacle))

    async def _check(self, reference: str) -> None:
        try:
            self._obstacles[reference] = await self._obstacle(reference)
        except (TelegramBadRequest, TelegramForbiddenError):
            self._obstacles[reference] = NOT_ADMIN
        except (*_CALL_ERRORS, sqlite3.OperationalError) as error:
            log.warning("The bot's rights in %s could not be checked: %s", reference, type(error).__name__)
        self._publish_health()

    async def _obstacle(self, reference: str) -> str | None:
        channel_id = self._id_of(reference)
        if channel_id in self._heard:
            return None
        if channel_id is None and reference.startswith("https://"):
            return INVITE_LINK
        chat = await self._bot.get_chat(channel_id or reference)
        if chat.type != "channel":
            return "this is not a channel; to read a group, log in with `signaldesk login`"
        self._save(chat, protected=bool(chat.has_protected_content))
        member = await self._bot.get_chat_member(chat.id, self._bot.id)
        return None if member.status == "administrator" else NOT_ADMIN

    async def _add(self, message: types.Message, *, context: bool) -> None:
        """The text waits only a moment for its picture, which can follow later."""
        photo, parent = _photo_of(message), message.reply_to_message
        content = None
        if photo and not self._store.has_photo(photo.channel_id, photo.number, photo.key):
            content = await self._download(photo, self._download_seconds)
            if content is None:
                self._second_tries.put_nowait(photo)
        converted = Message(
            number=message.message_id,
            posted_at=message.date.astimezone(UTC),
            text=text_of(message),
            photo=content,
            photo_key=photo.key if photo else None,
            album=message.media_group_id,
            reply_to=parent.message_id if parent else None,
            edited_at=_edited_at(message),
        )
        self._store.add(message.chat.id, converted, context=context)

    async def _fetch_missing_pictures(self) -> None:
        while True:
            photo = await self._second_tries.get()
            if content := await self._download(photo, _SECOND_DOWNLOAD_SECONDS):
                try:
                    self._store.add_photo(photo.channel_id, photo.number, photo.key, content)
                except sqlite3.OperationalError as error:
                    log.error("The picture of post %s could not be stored: %s", photo.number, error)

    async def _download(self, photo: _Photo, seconds: float) -> bytes | None:
        try:
            async with asyncio.timeout(seconds):
                return await download(self._bot, photo.file_id, _SECOND_DOWNLOAD_SECONDS)
        except _CALL_ERRORS as error:
            # The error's own text can hold the file's URL, and so the bot's token.
            log.warning("The picture of post %s did not load: %s", photo.number, type(error).__name__)
            return None


def _photo_of(message: types.Message) -> _Photo | None:
    picture = picture_of(message)
    if picture is None:
        return None
    return _Photo(message.chat.id, message.message_id, f"{SOURCE}:{picture.file_unique_id}", picture.file_id)


def _edited_at(message: types.Message) -> datetime | None:
    return datetime.fromtimestamp(message.edit_date, UTC) if message.edit_date else None
