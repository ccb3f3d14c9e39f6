"""Keeps the store level with one channel. Pushes are a short cut; the poll is the truth."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any

from telethon import types

from feeds.account.history import read_back
from feeds.account.intake import Authors, Intake
from feeds.account.link import Unreadable
from feeds.account.messages import Raw, as_posts
from feeds.account.remote import RemoteChannel
from feeds.account.timing import Timing
from feeds.posts import WINDOW, PostKey
from feeds.store import PostStore

Pinned = Callable[[], Collection[PostKey]]
_REREAD_MESSAGES = 50
# Polling brings whatever does not fit.
_MAX_HELD_PUSHES = 500


class Watcher:
    def __init__(
        self,
        remote: RemoteChannel,
        store: PostStore,
        timing: Timing,
        pinned: Pinned,
        report: Callable[[Exception | None], None],
        authors: Authors = tuple,
    ) -> None:
        self._remote = remote
        self._store = store
        self._timing = timing
        self._pinned = pinned
        self._report = report
        self._id = remote.channel.id
        self._tasks = asyncio.TaskGroup()
        self._intake = Intake(remote, store, timing, self._tasks, authors)
        self._pushed: list[Raw] = []
        self._pushed_deletions: set[int] = set()
        self._has_pushes = asyncio.Event()
        self._storing = asyncio.Lock()
        self._polling = asyncio.Lock()
        self._has_gap = asyncio.Event()
        self._recheck_at = 0.0

    def hear(self, update: Any) -> None:
        if isinstance(update, types.UpdateDeleteChannelMessages):
            self._pushed_deletions.update(update.messages)
        elif len(self._pushed) < _MAX_HELD_PUSHES:
            speakers = self._remote.speakers
            speakers.learn(getattr(update, "_entities", {}).values())
            if not self._remote.channel.group or speakers.knows(update.message):  # or else the poll brings it
                self._pushed.append(update.message)
        self._has_pushes.set()

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._listen())
            self._tasks.create_task(self._close_gaps())
            # Behind the searches under way, so that one poll answers for all of the channel's names.
            await self._timing.lookups.turn()
            await self._timing.urgent.turn()
            delays = self._timing.retries()
            while True:
                if isinstance(await self._poll(), Unreadable):
                    await asyncio.sleep(next(delays))
                else:
                    delays = self._timing.retries()
                await asyncio.sleep(self._timing.poll * self._timing.budget.slowdown)
                await self._timing.routine.turn()

    async def _listen(self) -> None:
        while await self._has_pushes.wait():
            self._has_pushes.clear()
            try:
                await self._take([], through=0)
            except Exception as error:
                self._report(error)
            if self._pushed:
                self._has_gap.set()

    async def _close_gaps(self) -> None:
        while await self._has_gap.wait():
            await self._timing.urgent.turn()
            self._has_gap.clear()
            if self._pushed:
                await self._poll()

    async def _poll(self) -> Exception | None:
        async with self._polling:
            try:
                if self._cursor() is None:
                    await self._begin()
                else:
                    await self._read()
                self._store.channels.save(self._remote.channel)
            except Exception as error:
                self._report(error)
                return error
            self._report(None)
            return None

    async def _begin(self) -> None:
        posts, newest = await read_back(self._remote, WINDOW, self._timing.urgent)
        async with self._storing:
            await self._intake.take([raw for post in posts for raw in post], lambda _: True)
            self._store.channels.move_cursor(self._id, newest)
        self._has_pushes.set()

    async def _read(self) -> None:
        page = await self._remote.before(None, _REREAD_MESSAGES)
        first = page[0].id if page else 0
        while (cursor := self._cursor()) is not None and cursor + 1 < first:
            await self._timing.urgent.turn()
            missed = await self._remote.after(cursor)
            if not missed:
                break
            await self._take(missed, through=missed[-1].id)
        shown = {raw.id for post in as_posts(page)[-WINDOW:] for raw in post}
        cursor = self._cursor() or 0
        wanted = [raw for raw in page if raw.id > cursor or raw.id in shown or self._is_stored(raw.id)]
        await self._take(wanted, through=page[-1].id if page else 0)
        await self._recheck(first, {raw.id for raw in page})

    async def _take(self, fetched: list[Raw], through: int) -> None:
        """Stores what was fetched up to `through`, and the pushes that join on to it without a gap."""
        async with self._storing:
            cursor = self._cursor()
            if cursor is None:
                return
            reach = max(cursor, through)
            numbers = {raw.id for raw in self._pushed}
            while reach + 1 in numbers:
                reach += 1
            pushed = [raw for raw in self._pushed if raw.id <= reach]
            self._pushed = [raw for raw in self._pushed if raw.id > reach]
            deleted = {number for number in self._pushed_deletions if number <= reach}
            self._pushed_deletions -= deleted
            copies = sorted(pushed + fetched, key=lambda raw: raw.edit_date or raw.date)
            await self._intake.take(copies, lambda number: number <= cursor and not self._is_stored(number))
            for number in sorted(deleted):
                self._store.mark_deleted(self._id, number)
            if reach > cursor:
                self._store.channels.move_cursor(self._id, reach)

    async def _recheck(self, first: int, present: set[int]) -> None:
        """Asks by number for what the page lacks: at once if it should be there, else on a timer."""
        cursor = self._cursor() or 0
        numbers = {number for number in self._store.message_numbers_from(self._id, first) if number <= cursor}
        due = time.monotonic() >= self._recheck_at
        if due:
            posts = {post.number for post in self._store.window(self._id)}
            posts |= {number for channel_id, number in self._pinned() if channel_id == self._id}
            numbers |= {part for post in posts for part in self._store.message_numbers(self._id, post)}
        found, gone = await self._remote.fetch(numbers - present)
        for number in gone:
            self._store.mark_deleted(self._id, number)
        await self._take(found, through=0)
        if due:
            self._recheck_at = time.monotonic() + self._timing.recheck

    def _cursor(self) -> int | None:
        return self._store.channels.cursor(self._id)

    def _is_stored(self, number: int) -> bool:
        return self._store.has_message(self._id, number)
