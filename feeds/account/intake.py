"""Stores one channel's messages in order, each with its picture and its parent."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from feeds.account.messages import Picture, Raw, as_posts, parent_number, picture_of
from feeds.account.remote import RemoteChannel
from feeds.account.timing import Timing
from feeds.errors import FeedError
from feeds.store import PostStore
from feeds.voices import ADMINS

log = logging.getLogger(__name__)
Authors = Callable[[], Collection[str]]
_PARALLEL_DOWNLOADS = 3


@dataclass(slots=True)
class _Download:
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    content: bytes | None = None


class Intake:
    def __init__(
        self,
        remote: RemoteChannel,
        store: PostStore,
        timing: Timing,
        tasks: asyncio.TaskGroup,
        authors: Authors = tuple,
    ) -> None:
        self._authors = authors
        self._remote = remote
        self._store = store
        self._timing = timing
        self._tasks = tasks
        self._id = remote.channel.id
        self._downloads: dict[tuple[int, str], _Download] = {}
        self._download_slots = asyncio.Semaphore(_PARALLEL_DOWNLOADS)
        self._lost_parents: set[int] = set()

    async def take(self, raws: Iterable[Raw], is_context: Callable[[int], bool]) -> None:
        """Copies of one message are stored in the order given. In a group, only what some agent counts."""
        if self._remote.channel.group:
            await self._remote.speakers.refresh(self._timing.admins)
        posts = as_posts(self._counted(raws))
        parents = await self._parents([raw for post in posts for raw in post])
        batch = [[(raw, True) for raw in post] for post in as_posts(parents)]
        batch += [[(raw, is_context(raw.id)) for raw in post] for post in posts]
        downloads = [[self._download(raw) for raw, _ in post] for post in batch]
        patient = True
        for post, pictures in zip(batch, downloads, strict=True):
            # Once one picture is late, no other text waits for its own.
            patient = patient and await self._arrive(pictures)
            for (raw, context), download in zip(post, pictures, strict=True):
                message = self._remote.message(raw, download.content if download else None)
                self._store.add(self._id, message, context=context)

    def _counted(self, raws: Iterable[Raw]) -> list[Raw]:
        authors = {ADMINS, *self._authors()}
        return [raw for raw in raws if self._remote.counts(raw, authors)]

    async def _parents(self, raws: list[Raw]) -> list[Raw]:
        """A parent that cannot be had now is asked for again when its reply is next read."""
        at_hand = {raw.id for raw in raws}
        named = {number for raw in raws if (number := parent_number(raw))} - at_hand - self._lost_parents
        wanted = {number for number in named if not self._store.has_message(self._id, number)}
        try:
            found = self._counted(await self._remote.whole_posts(wanted))
        except FeedError as error:
            log.warning("The parent of a reply in %s was not fetched: %s", self._remote.channel.label, error)
            return []
        self._lost_parents |= wanted - {raw.id for post in as_posts(found) for raw in post}
        # What lies past the cursor is news that polling has yet to bring.
        cursor = self._store.channels.cursor(self._id)
        return [raw for raw in found if raw.id not in at_hand and (cursor is None or raw.id <= cursor)]

    def _download(self, raw: Raw) -> _Download | None:
        picture = picture_of(raw)
        if picture is None or self._store.has_photo(self._id, raw.id, picture.key):
            return None
        key = (raw.id, picture.key)
        if key not in self._downloads:
            self._downloads[key] = _Download()
            self._tasks.create_task(self._fetch(raw.id, picture, self._downloads[key]))
        return self._downloads[key]

    async def _arrive(self, downloads: list[_Download | None]) -> bool:
        try:
            async with asyncio.timeout(self._timing.photo_grace):
                for download in filter(None, downloads):
                    await download.tried.wait()
        except TimeoutError:
            return False
        return True

    async def _fetch(self, number: int, picture: Picture, download: _Download) -> None:
        """Goes on until the picture is here, or the message no longer has it."""
        for failures, delay in enumerate(self._timing.retries()):
            try:
                async with self._download_slots:
                    current = await self._remote.fresh_picture(number) if failures else picture
                    if current is None or current.key != picture.key:
                        break
                    download.content = await self._remote.download(current)
                self._store.add_photo(self._id, number, picture.key, download.content)
                break
            except Exception as error:
                link = self._remote.channel.link(number)
                log.warning(
                    "No picture yet for %s: %s", link, error, exc_info=not isinstance(error, FeedError)
                )
            finally:
                download.tried.set()
            await asyncio.sleep(delay)
        del self._downloads[number, picture.key]
