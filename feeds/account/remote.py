"""One channel on Telegram's side: pages of its history, messages by number, and pictures."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from telethon import errors, functions, types, utils

from feeds.account.link import Link
from feeds.account.messages import Picture, Raw, as_posts, picture_of, to_channel, to_message, topic_number
from feeds.account.speakers import Speakers
from feeds.errors import FeedError
from feeds.posts import GENERAL_TOPIC, Message, Topic
from feeds.voices import is_among

PAGE = 100  # the most that Telegram gives in one answer
_ALBUM_STEPS = range(-9, 10)  # an album has ten messages at most


class RemoteChannel:
    def __init__(self, link: Link, entity: Any) -> None:
        self.channel = to_channel(entity)
        self._link = link
        self._peer = utils.get_input_peer(entity)
        self.speakers = Speakers(link, self._peer)

    def message(self, raw: Raw, photo: bytes | None = None) -> Message:
        message = to_message(raw, photo)
        if not self.channel.group:
            return message
        topic = topic_number(raw) if self.channel.forum else None
        return replace(message, author=self.speakers.author(raw), topic=topic)

    def counts(self, raw: Raw, authors: Collection[str], topic: int | None = None) -> bool:
        if not self.channel.group:
            return True
        in_topic = topic is None or not self.channel.forum or topic_number(raw) == topic
        return type(raw) is types.Message and in_topic and is_among(self.speakers.author(raw), authors)

    async def topics(self) -> list[Topic]:
        """The most lately active first."""
        found: dict[int, Topic] = {}
        offset: tuple[Any, int, int] = None, 0, 0
        while self.channel.forum:
            answer = await self._link.call(
                functions.messages.GetForumTopicsRequest(self._peer, *offset, PAGE)
            )
            page = [one for one in answer.topics if isinstance(one, types.ForumTopic) and one.id not in found]
            found |= {one.id: Topic(one.id, one.title) for one in page}
            if not page or len(found) >= answer.count:
                break
            last, dates = page[-1], {raw.id: raw.date for raw in answer.messages}
            date = None if answer.order_by_create_date else dates.get(last.top_message)
            offset = date or last.date, last.top_message, last.id
        return list(found.values())

    async def before(
        self, number: int | None, limit: int = PAGE, *, patience: float = 0, topic: int | None = None
    ) -> list[Raw]:
        """The page that ends just before this number, or the newest one; oldest first."""
        return await self._page(number or 0, 0, limit, patience, topic)

    async def after(self, number: int) -> list[Raw]:
        """The page that begins just after this number; oldest first."""
        return [raw for raw in await self._page(number + 1, -PAGE, PAGE, 0) if raw.id > number]

    async def fetch(self, numbers: Collection[int], *, patience: float = 0) -> tuple[list[Raw], list[int]]:
        """The messages that exist, and the numbers that Telegram says are gone."""
        ordered = sorted(numbers)
        answers: list[Raw] = []
        for start in range(0, len(ordered), PAGE):
            ids = [types.InputMessageID(number) for number in ordered[start : start + PAGE]]
            request = functions.channels.GetMessagesRequest(self._peer, ids)
            try:
                answer = await self._link.call(request, patience=patience)
                self.speakers.learn([*answer.users, *answer.chats])
                answers += answer.messages
            except FeedError as error:
                # Telegram's answer when none of them exists.
                if not isinstance(error.__cause__, errors.MessageIdsEmptyError):
                    raise
                answers += [types.MessageEmpty(one.id, None) for one in ids]
        gone = [raw.id for raw in answers if isinstance(raw, types.MessageEmpty)]
        return [raw for raw in answers if not isinstance(raw, types.MessageEmpty)], gone

    async def whole_posts(self, numbers: Collection[int]) -> list[Raw]:
        """These messages and the rest of their albums, where the caption may be."""
        found, _ = await self.fetch(numbers)
        albums = {raw.grouped_id: raw.id for raw in found if raw.grouped_id}
        near = {number + step for number in albums.values() for step in _ALBUM_STEPS}
        neighbours, _ = await self.fetch([number for number in near if number > 0 and number not in numbers])
        return found + [raw for raw in neighbours if raw.grouped_id in albums]

    async def download(self, picture: Picture, *, patience: float = 0) -> bytes:
        content: bytes | None = await self._link.attempt(
            "download",
            lambda: self._link.client.download_media(picture.media, bytes, thumb=picture.size),
            patience=patience,
        )
        if not content:
            raise FeedError("Telegram sent an empty picture.")
        return content

    async def fresh_picture(self, number: int, *, patience: float = 0) -> Picture | None:
        """The message's picture as it is now: the reference that a download needs expires."""
        found, _ = await self.fetch([number], patience=patience)
        return picture_of(found[0]) if as_posts(found) else None

    async def _page(
        self, offset_id: int, add_offset: int, limit: int, patience: float, topic: int | None = None
    ) -> list[Raw]:
        span = offset_id, None, add_offset, limit, 0, 0, 0
        # The general topic is no thread, so it is sifted out of the whole history.
        if self.channel.forum and topic not in (None, GENERAL_TOPIC):
            request = functions.messages.GetRepliesRequest(self._peer, topic, *span)
        else:
            request = functions.messages.GetHistoryRequest(self._peer, *span)
        answer = await self._link.call(request, patience=patience)
        self.speakers.learn([*answer.users, *answer.chats])
        for chat in answer.chats:
            if isinstance(chat, types.Channel) and not chat.min and chat.id == self._peer.channel_id:
                self.channel = to_channel(chat)
        present = (raw for raw in answer.messages if not isinstance(raw, types.MessageEmpty))
        return sorted(present, key=lambda raw: raw.id)
