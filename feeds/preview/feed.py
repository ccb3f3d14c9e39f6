"""Follows the public channels that no faster source can read, by polling their previews."""

import asyncio
from collections.abc import Callable, Collection

from engine.clock.waiting import back_off, set_within
from engine.storage import Database
from feeds.errors import NeedsOwner
from feeds.outages import ChannelOutages
from feeds.posts import PostKey
from feeds.preview.site import Site
from feeds.preview.watcher import Watcher
from feeds.store import PostStore

SOURCE = "web preview"
_LONGEST_PAUSE_POLLS = 10
_SECOND_LOOK = 1 / 6  # of the poll's interval


class PreviewFeed:
    def __init__(
        self,
        site: Site,
        store: PostStore,
        db: Database,
        *,
        faster: Collection[str] = (),
        poll_seconds: float = 30,
        pinned: Callable[[], Collection[PostKey]] = tuple,
    ) -> None:
        """`faster` names the other sources. A channel is polled only once each says that it is barred."""
        self._site = site
        self._store = store
        self._faster = faster
        self._poll_seconds = poll_seconds
        self._pinned = pinned
        self._outages = ChannelOutages(db, store.channels, SOURCE, poll_seconds)
        self._followed: frozenset[str] = frozenset()
        self._changed = asyncio.Event()

    def follow(self, references: Collection[str]) -> None:
        self._followed = frozenset(references)
        self._changed.set()

    async def run(self) -> None:
        """Until cancelled."""
        watching: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                wanted = set(filter(self._is_ours, self._followed))
                for reference in watching.keys() - wanted:
                    watching.pop(reference).cancel()
                    self._store.channels.withdraw(reference, SOURCE)
                for reference in self._followed - wanted:
                    self._outages.taken_over(reference)
                for reference in sorted(wanted - watching.keys()):
                    watching[reference] = tasks.create_task(self._watch(reference))
                await set_within(self._changed, min(self._poll_seconds, 1))

    def _is_ours(self, reference: str) -> bool:
        channels = self._store.channels
        if not all(channels.is_barred(reference, source) for source in self._faster):
            return False
        known = channels.find(reference)
        return reference.startswith("@") or bool(known and known.username)

    async def _watch(self, reference: str) -> None:
        watcher = Watcher(self._site, self._store, reference, self._pinned)
        pauses = None
        while True:
            pause = self._poll_seconds
            try:
                await watcher.poll()
            except Exception as error:
                self._outages.channel_read(reference, error)
                if isinstance(error, NeedsOwner):
                    pauses = pauses or back_off(pause, pause * _LONGEST_PAUSE_POLLS)
                    pause = next(pauses)
            else:
                self._outages.channel_read(reference, None)
                pauses = None
            await asyncio.sleep(pause * _SECOND_LOOK if watcher.in_doubt else pause)
