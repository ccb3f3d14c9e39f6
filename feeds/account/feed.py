"""Follows channels through any outage, and answers one-off questions about them."""

import asyncio
from collections.abc import AsyncIterator, Collection, Coroutine
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from typing import Any, Self

from telethon import TelegramClient, events, types

from engine.clock.waiting import set_within
from engine.storage import Database
from feeds.account.directory import Directory
from feeds.account.history import Progress, read_history
from feeds.account.intake import Authors
from feeds.account.link import REQUEST_SECONDS, Link, LoggedOut
from feeds.account.messages import to_channel
from feeds.account.outages import Outages
from feeds.account.remote import RemoteChannel
from feeds.account.timing import Timing
from feeds.account.watcher import Pinned, Watcher
from feeds.posts import Channel, Message, Topic, marked_id
from feeds.store import PostStore
from feeds.voices import ADMINS

_PUSHES = (types.UpdateNewChannelMessage, types.UpdateEditChannelMessage, types.UpdateDeleteChannelMessages)


class AccountFeed:
    def __init__(
        self,
        client: TelegramClient,
        store: PostStore,
        db: Database,
        *,
        poll_seconds: float = 5,
        pinned: Pinned = tuple,
        request_seconds: float = REQUEST_SECONDS,
        photo_grace_seconds: float = 2,
        authors: Authors = tuple,
    ) -> None:
        """`pinned` gives (channel id, post number) of the posts to watch even outside the window.

        `authors` gives the members of groups whose messages are stored, beside those of the admins.
        """
        self._authors = authors
        self.pinned = pinned
        self._client = client
        self._store = store
        self._timing = Timing(poll_seconds, photo_grace_seconds)
        self._link = Link(client, request_seconds, self._timing.budget)
        self._directory = Directory(self._link, store.channels, self._timing.recheck)
        self._outages = Outages(db, store.channels)
        self._followed: frozenset[str] = frozenset()
        self._changed = asyncio.Event()
        self._found: dict[str, RemoteChannel] = {}
        self._searches: dict[str, asyncio.Task[None]] = {}
        self._watchers: dict[int, tuple[Watcher, asyncio.Task[None]]] = {}

    @property
    def problem(self) -> str | None:
        """Why the account as a whole cannot be read."""
        return self._outages.account_problem

    def follow(self, references: Collection[str]) -> None:
        self._followed = frozenset(references)
        self._changed.set()

    async def run(self) -> None:
        """Until cancelled."""
        self._client.add_event_handler(self._hear, events.Raw(_PUSHES))
        delays = self._timing.retries(longest_polls=6)
        try:
            while True:
                try:
                    async with self.connected():
                        self._outages.account_up()
                        delays = self._timing.retries(longest_polls=6)
                        await self._serve()
                except Exception as error:
                    self._outages.account_down(self._followed, error)
                    await asyncio.sleep(next(delays) * (10 if isinstance(error, LoggedOut) else 1))
        finally:
            self._client.remove_event_handler(self._hear)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Self]:
        """Connects and checks the login, for a process that does not call `run`."""
        try:
            await self._link.open()
            yield self
        finally:
            await self._client.disconnect()

    async def list_channels(self, *, groups: bool = False) -> list[Channel]:
        """The channels that the account has joined, by title."""
        channels = [to_channel(one) for one in await self._directory.joined() if one.broadcast or groups]
        return sorted(channels, key=lambda channel: channel.title.casefold())

    async def list_topics(self, reference: str) -> list[Topic]:
        return await (await self._directory.find(reference)).topics()

    async def resolve(self, reference: str) -> Channel:
        return (await self._directory.find(reference)).channel

    async def history(
        self,
        reference: str,
        *,
        since: datetime | None,
        limit: int,
        photos: bool,
        progress: Progress | None = None,
        authors: Collection[str] = (ADMINS,),
        topic: int | None = None,
    ) -> tuple[Channel, list[Message]]:
        """The messages of the newest `limit` posts, oldest first. `progress` gets the posts read so far."""
        remote = await self._directory.find(reference)
        channel = remote.channel
        return channel, await read_history(
            remote, limit, self._timing.history, since, photos, progress, authors, topic
        )

    async def _serve(self) -> None:
        """Ends by raising, when the account is cut off."""
        running: set[asyncio.Task[None]] = set()
        try:
            while True:
                self._changed.clear()
                for task in [task for task in running if task.done()]:
                    running.remove(task)
                    if not task.cancelled():
                        task.result()
                self._match_followed(running)
                await set_within(self._changed, min(self._timing.poll, 1))
                await self._link.check()
        finally:
            for task in running:
                task.cancel()
            for table in (self._found, self._searches, self._watchers):
                table.clear()
            await asyncio.gather(*running, return_exceptions=True)

    def _match_followed(self, running: set[asyncio.Task[None]]) -> None:
        def start(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
            running.add(task := asyncio.create_task(work))
            return task

        for reference in self._searches.keys() - self._followed:
            self._searches.pop(reference).cancel()
            self._found.pop(reference, None)
        for reference in sorted(self._followed - self._searches.keys()):
            self._searches[reference] = start(self._search(reference))
        remotes = {remote.channel.id: remote for remote in self._found.values()}
        for channel_id in self._watchers.keys() - remotes.keys():
            self._watchers.pop(channel_id)[1].cancel()
        for channel_id in remotes.keys() - self._watchers.keys():
            report = partial(self._report, channel_id)
            watcher = Watcher(
                remotes[channel_id], self._store, self._timing, lambda: self.pinned(), report, self._authors
            )
            self._watchers[channel_id] = watcher, start(watcher.run())

    async def _search(self, reference: str) -> None:
        for delay in self._timing.retries():
            await self._timing.lookups.turn()
            try:
                self._found[reference] = await self._directory.find(reference, sparing=True)
            except Exception as error:
                self._outages.channel_read(reference, error)
                await asyncio.sleep(max(delay, self._timing.poll))
            else:
                self._changed.set()
                return

    def _report(self, channel_id: int, error: Exception | None) -> None:
        for reference, remote in self._found.items():
            if remote.channel.id == channel_id:
                self._outages.channel_read(reference, error)

    async def _hear(self, update: Any) -> None:
        deletion = isinstance(update, types.UpdateDeleteChannelMessages)
        if not deletion and isinstance(update.message, types.MessageEmpty):
            return
        bare_id = update.channel_id if deletion else update.message.peer_id.channel_id
        if watched := self._watchers.get(marked_id(bare_id)):
            watched[0].hear(update)
