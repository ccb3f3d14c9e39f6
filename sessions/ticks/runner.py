"""Drives an agent in real time: wakes it on news, one tick at a time, and backs off after failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta

from engine.clock import steady
from engine.clock.waiting import set_within
from engine.errors import UserError
from engine.secrets import describe
from engine.storage import kinds
from sessions.agents.agent import Agent
from sessions.deciders import DeciderError
from sessions.ticks.log import Origin, Tick
from sessions.views.status_posts import MODEL_ROOM

log = logging.getLogger(__name__)

_FIRST_BACKOFF_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 300
_BILLED_ATTEMPTS = 3
_AFTER_BILLED_ATTEMPTS_SECONDS = 3600
_ALBUM_GAP = timedelta(seconds=1)
_LOOK_AGAIN_SECONDS = 30.0
_PRICE_WAIT_SECONDS = 8


class Runner:
    def __init__(self, agent: Agent, refresh_context: Callable[[], Awaitable[None]] | None = None) -> None:
        self.agent = agent
        self._refresh_context = refresh_context
        self._db = agent.workspace.db
        self._woken = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()
        self._ticking: asyncio.Task[Tick] | None = None
        self._failures = 0
        self._billed_failures = 0
        self._not_before: datetime | None = None
        self._news = False
        self._waited_for_prices = False

    def wake(self, *, news: bool = False) -> None:
        """News also ends a back-off: an exit or a directive should not wait for it."""
        if news:
            self._not_before, self._news = None, True
        self._woken.set()

    def interrupt(self) -> None:
        if self._ticking:
            self._ticking.cancel()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            origin = self.agent.due()
            wait = self._held_back_seconds() if origin else self._idle_seconds()
            if origin and wait <= 0:
                await self._attempt(origin)
                continue
            await set_within(self._woken, wait)

    async def tick_now(self, origin: Origin = "owner") -> Tick | None:
        """Runs one tick after any that is under way. None when the agent was stopped meanwhile."""
        async with self._one_at_a_time:
            await self._wait_for_first_prices()
            if self._refresh_context and not self.agent.definition.channels:
                # It decides on these figures, and no post is getting old meanwhile.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._refresh_context(), _PRICE_WAIT_SECONDS)
            if self.agent.state == "stopped" or (origin != "owner" and self.agent.due() is None):
                return None
            self._ticking = task = asyncio.create_task(self.agent.tick(origin))
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                task.cancel()
                await asyncio.wait([task])
                raise
            finally:
                self._ticking = None
            return None if task.cancelled() else task.result()

    async def _attempt(self, origin: Origin) -> None:
        key, self._news = f"failing:{self.agent.name}", False
        try:
            tick = await self.tick_now(origin)
        except Exception as error:
            expected = isinstance(error, DeciderError | UserError)
            log.error("A tick of %s failed: %s", self.agent.name, describe(error), exc_info=not expected)
            self._back_off(error)
            if not self._db.recall(key):
                with self._db.transaction():
                    self._db.remember(key, True)
                    self._db.announce(kinds.Trouble("agent_failing", describe(error)), self.agent.name)
            return
        self._failures = self._billed_failures = 0
        if tick and self._db.recall(key):
            with self._db.transaction():
                self._db.remember(key, False)
                self._db.announce(kinds.Happened("agent_recovered"), self.agent.name)

    def _back_off(self, error: Exception) -> None:
        seconds = min(_FIRST_BACKOFF_SECONDS * 2 ** min(self._failures, 10), _LONGEST_BACKOFF_SECONDS)
        self._failures += 1
        if isinstance(error, DeciderError) and error.billed:
            self._billed_failures += 1
            if self._billed_failures >= _BILLED_ATTEMPTS:
                isolated = error.refused and self._isolate_refused_post()
                seconds = _FIRST_BACKOFF_SECONDS if isolated else _AFTER_BILLED_ATTEMPTS_SECONDS
        if self._news:
            seconds = _FIRST_BACKOFF_SECONDS
        self._not_before = steady(self._db.clock) + timedelta(seconds=seconds)

    def _isolate_refused_post(self) -> bool:
        """Shows the unread posts one by one, and withholds the one that is refused on its own."""
        inbox = self.agent.inbox
        posts = inbox.batch(max_chars=MODEL_ROOM.new_post_chars).new_posts
        if posts and not inbox.one_at_a_time:
            inbox.one_at_a_time = True
            return True
        with self._db.transaction():
            if withheld := inbox.withhold(posts):
                self._db.record("posts_withheld", self.agent.name, links=[post.link for post in withheld])
        return bool(withheld)

    def _held_back_seconds(self) -> float:
        """Waits out a back-off, and the rest of an album that is still arriving."""
        now = self._db.clock.now()
        unread = self.agent.inbox.unread_versions()
        albums = [post.seen_at + _ALBUM_GAP for post in unread if post.album and post.seen_at <= now]
        # Capped, so that a stream of albums cannot hold the agent up.
        settled = min(max(albums), unread[0].seen_at + 3 * _ALBUM_GAP) if albums else now
        backing_off = self._not_before - steady(self._db.clock) if self._not_before else timedelta()
        return max(settled - now, backing_off).total_seconds()

    def _idle_seconds(self) -> float:
        heartbeat = self.agent.next_heartbeat()
        seconds = (heartbeat - self._db.clock.now()).total_seconds() if heartbeat else 0
        return min(seconds, _LOOK_AGAIN_SECONDS) if seconds > 0 else _LOOK_AGAIN_SECONDS

    async def _wait_for_first_prices(self) -> None:
        """Just after a start, a waiting post would be refused as stale and then be gone."""
        if self._waited_for_prices:
            return
        engine, account = self.agent.workspace.engine, self.agent.definition.account()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PRICE_WAIT_SECONDS):
                while all(map(engine.prices(account).stale, engine.symbols(account))):
                    await asyncio.sleep(0.05)
        self._waited_for_prices = True
