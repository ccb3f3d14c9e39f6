"""Keeps the store level with one channel's preview."""

import asyncio
import logging
from collections.abc import Callable, Collection, Sequence
from itertools import count

from feeds.errors import FeedError
from feeds.posts import WINDOW, Channel, PostKey
from feeds.preview.page import Block, OddPage, Page, Part, joined
from feeds.preview.site import Site, check_same
from feeds.store import PostStore

log = logging.getLogger(__name__)
_LARGEST_ALBUM = 10
_POLLS_BETWEEN_RECHECKS = 4
_PHOTO_GRACE_SECONDS = 2
_GAP_PATIENCE_SECONDS = 60
# When more posts than this vanish together, it may be the page's fault, and a deletion is never undone.
_BELIEVED_AT_ONCE = 4


class Watcher:
    def __init__(
        self, site: Site, store: PostStore, reference: str, pinned: Callable[[], Collection[PostKey]]
    ) -> None:
        self._site = site
        self._store = store
        self._reference = reference
        self._pinned = pinned
        self._polls = count()
        self._newest_made_at = 0
        self._missing: set[int] = set()
        self._late_pictures: list[Part] = []

    @property
    def in_doubt(self) -> bool:
        """A post was missing once. It is deleted if the next look lacks it too."""
        return bool(self._missing)

    async def poll(self) -> None:
        missed_before, self._missing = self._missing, set()
        channels = self._store.channels
        known = channels.find(self._reference)
        self._name = (known and known.username) or self._reference.removeprefix("@")
        channel, page = await self._site.newest(self._name)
        check_same(known or channel, page, self._name)
        if page.made_at < self._newest_made_at:
            return  # an old copy, from some cache on the way
        self._channel, self._newest_made_at = channel, page.made_at
        self._check_words(page)
        protected = bool(known and known.protected)
        channels.save(Channel(channel.id, channel.title, channel.username, protected), self._reference)
        cursor = channels.cursor(channel.id)
        if cursor is None:
            await self._take([block for block in page.blocks if block.readable][-WINDOW:], None)
        else:
            await self._take(await self._back_to(cursor, page), cursor)
        channels.move_cursor(channel.id, max(cursor or 0, *page.numbers))
        await self._fetch_late_pictures()
        missing = self._lacking(page, 2**31) | await self._recheck(page, missed_before)
        if not self._is_believable(missing):
            return
        for number in sorted(missing & missed_before):
            self._store.mark_deleted(channel.id, number)
        self._missing = missing - missed_before

    def _check_words(self, page: Page) -> None:
        stored = ((block, self._store.get(self._channel.id, block.number)) for block in page.blocks)
        worded = [block for block, post in stored if post and post.text]
        if len(worded) > 1 and not any(block.text for block in worded):
            raise OddPage(self._name, "its posts have lost their words")

    async def _back_to(self, cursor: int, page: Page) -> list[Block]:
        """The page, and all that was posted between the cursor and it."""
        blocks = list(page.blocks)
        while blocks[0].number > cursor + 1:
            older = await self._site.before(
                self._channel, self._name, blocks[0].number, patience=_GAP_PATIENCE_SECONDS
            )
            if not older.blocks:
                if page.has_older:
                    raise OddPage(self._name, "it leaves out the posts that were missed")
                break
            page, blocks = older, joined(older.blocks, blocks)
        return blocks

    async def _recheck(self, newest: Page, missed_before: set[int]) -> set[int]:
        """What is missing among the posts behind open positions that have left the newest page."""
        first, channel_id = newest.blocks[0].number, self._channel.id
        wanted = set(missed_before)
        if next(self._polls) % _POLLS_BETWEEN_RECHECKS == 0:
            wanted |= {number for pinned_in, number in self._pinned() if pinned_in == channel_id}
        if not newest.has_older:
            wanted |= set(self._store.message_numbers_from(channel_id, first - _LARGEST_ALBUM))
        missing: set[int] = set()
        for number in sorted(wanted, reverse=True):
            if number < first and number in self._store.message_numbers_from(channel_id, number):
                end = min(number + _LARGEST_ALBUM, newest.blocks[0].number)
                page = await self._site.before(self._channel, self._name, end)
                await self._take([one for one in page.blocks if self._is_stored(one)], end)
                missing |= self._lacking(page, end)
                if not page.has_older and not newest.has_older and number not in page.numbers:
                    missing.add(number)  # it was the channel's first
                first = page.blocks[0].number if page.has_older and page.blocks else number
        return missing

    def _lacking(self, page: Page, end: int) -> set[int]:
        if not page.blocks:
            return set()
        numbers = self._store.message_numbers_from(self._channel.id, page.blocks[0].number)
        return {number for number in numbers if number < end} - page.numbers

    def _is_believable(self, missing: set[int]) -> bool:
        posts = {post.number for number in missing if (post := self._store.get(self._channel.id, number))}
        if len(posts) > _BELIEVED_AT_ONCE:
            log.warning("@%s lacks %s posts at once. None counts as deleted.", self._name, len(posts))
        return len(posts) <= _BELIEVED_AT_ONCE

    async def _take(self, blocks: Sequence[Block], cursor: int | None) -> None:
        """What lies past the cursor is news. With no cursor, all is history."""
        at_hand = {part.number for block in blocks for part in block.parts}
        for block in blocks:
            is_news = cursor is not None and block.number > cursor
            if is_news and block.reply_to and block.reply_to not in at_hand:
                await self._take_parent(block.reply_to)
            if is_news or self._is_stored(block) or block in blocks[-WINDOW:]:
                await self._add(block, context=not is_news and not self._is_stored(block))

    async def _take_parent(self, number: int) -> None:
        if self._store.has_message(self._channel.id, number):
            return
        try:
            page = await self._site.before(self._channel, self._name, number + _LARGEST_ALBUM)
        except FeedError as error:
            log.warning("The parent of a reply in @%s was not fetched: %s", self._name, error)
            return
        for block in page.blocks:
            if any(part.number == number for part in block.parts):
                await self._add(block, context=True)

    async def _add(self, block: Block, *, context: bool) -> None:
        channel_id = self._channel.id
        post = self._store.get(channel_id, block.number)
        # The rest of an album whose start is off the page, or a post whose words the page left out.
        cut = post and post.number != block.number and post.number in self._parts_of(post.number)
        if not block.readable or cut or (post and post.text and not block.text and not block.edited):
            return
        photos = {}
        for part in block.parts:
            if part.photo_key and not self._store.has_photo(channel_id, part.number, part.photo_key):
                # Once one picture is late, no other text waits for its own.
                waits = not self._late_pictures
                photos[part.number] = await self._picture(part, _PHOTO_GRACE_SECONDS) if waits else None
                if not waits:
                    self._late_pictures.append(part)
        for message in block.messages(photos):
            self._store.add(channel_id, message, context=context)

    async def _picture(self, part: Part, seconds: float) -> bytes | None:
        try:
            async with asyncio.timeout(seconds):
                return await self._site.picture(part.picture_url or "")
        except (FeedError, TimeoutError):
            self._late_pictures.append(part)
            return None

    async def _fetch_late_pictures(self) -> None:
        """One failure ends it, or a dead picture server would hold posts up. The next poll goes on."""
        late, self._late_pictures = self._late_pictures, []
        for part in reversed(late):
            try:
                content = await self._site.picture(part.picture_url or "")
            except FeedError as error:
                log.warning("No picture yet for %s: %s", self._channel.link(part.number), error)
                return
            if content and part.photo_key:
                self._store.add_photo(self._channel.id, part.number, part.photo_key, content)

    def _parts_of(self, post_number: int) -> list[int]:
        return self._store.message_numbers(self._channel.id, post_number)

    def _is_stored(self, block: Block) -> bool:
        return self._store.has_message(self._channel.id, block.number)
