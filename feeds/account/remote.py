"""One channel on Telegram's side: pages of its history, messages by number, and pictures."""

from collections.abc import Collection
from typing import Any

from telethon import errors, functions, types, utils

from feeds.account.link import Link
from feeds.account.messages import Picture, Raw, as_posts, picture_of, to_channel
from feeds.errors import FeedError

PAGE = 100  # the most that Telegram gives in one answer
_ALBUM_STEPS = range(-9, 10)  # an album has ten messages at most


class RemoteChannel:
    def __init__(self, link: Link, entity: Any) -> None:
        self.channel = to_channel(entity)
        self._link = link
        self._peer = utils.get_input_peer(entity)

    async def before(self, number: int | None, limit: int = PAGE, *, patience: float = 0) -> list[Raw]:
        """The page that ends just before this number, or the newest one; oldest first."""
        return await self._page(number or 0, 0, limit, patience)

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
                answers += (await self._link.call(request, patience=patience)).messages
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

    async def _page(self, offset_id: int, add_offset: int, limit: int, patience: float) -> list[Raw]:
        request = functions.messages.GetHistoryRequest(
            self._peer, offset_id, None, add_offset, limit, max_id=0, min_id=0, hash=0
        )
        answer = await self._link.call(request, patience=patience)
        for chat in answer.chats:
            if isinstance(chat, types.Channel) and not chat.min and chat.id == self._peer.channel_id:
                self.channel = to_channel(chat)
        present = (raw for raw in answer.messages if not isinstance(raw, types.MessageEmpty))
        return sorted(present, key=lambda raw: raw.id)
