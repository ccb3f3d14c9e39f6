"""Long-polls Telegram, and hands channel posts to the feed and everything else to the dispatcher."""

import asyncio
import logging
import sqlite3
import time
import traceback
from functools import partial
from typing import Any

from aiogram import Bot, Dispatcher
from aiogram.dispatcher.middlewares.user_context import UserContextMiddleware
from aiogram.exceptions import (
    AiogramError,
    TelegramConflictError,
    TelegramNotFound,
    TelegramRetryAfter,
    TelegramUnauthorizedError,
)
from aiogram.methods import TelegramMethod
from aiogram.types import Update
from pydantic import ValidationError

from bot.service.chat.updates import Incoming, StoredUpdates
from bot.telegram.transport.chat_queues import ChatQueues, StepAside
from bot.telegram.transport.client import explain
from bot.telegram.transport.retrying import pauses, until_stored
from engine.secrets import describe, scrub
from feeds.bot_source import BotFeed

log = logging.getLogger(__name__)
_PAGE = 100
_POLL_SECONDS = 25
_ANSWER_SECONDS = _POLL_SECONDS + 10
# A dropped long poll is routine, so an outage is announced only once it has lasted.
_FAILURES_OF_AN_OUTAGE = 3
_OUTAGE = "outage"
_FEED_UPDATES = ("channel_post", "edited_channel_post", "my_chat_member")


class GetRawUpdates(TelegramMethod[list[dict[str, Any]]]):
    """Unparsed, so that one update that aiogram cannot read does not fail its whole page for ever."""

    __returning__ = list[dict[str, Any]]
    __api_method__ = "getUpdates"

    offset: int | None
    limit: int = _PAGE
    timeout: int
    allowed_updates: list[str]


class Poller:
    """Handlers and middlewares get `late: bool`: the update waited through downtime, or a restart cut
    its handler short. A handler that calls `step_aside`, or runs longer than `patience_seconds`, is
    overtaken by its chat's next update, so it should change state before it awaits anything slow.
    """

    def __init__(
        self,
        bot: Bot,
        dispatcher: Dispatcher,
        feed: BotFeed,
        db: StoredUpdates,
        *,
        retry_seconds: float = 1,
        patience_seconds: float = 2,
        calm_seconds: float = 60,
    ) -> None:
        self._bot = bot
        self._dispatcher = dispatcher
        self._feed = feed
        self._inbox = db if isinstance(db, StoredUpdates) else StoredUpdates(db)  # released with a database
        self._retry_seconds = retry_seconds
        self._patience_seconds = patience_seconds
        self._calm_seconds = calm_seconds
        self._pauses = pauses(retry_seconds)
        self._failures = 0
        self._announced: set[str] = set()
        self._conflict_until = 0.0
        self._offset: int | None = None
        self._caught_up_at: tuple[float, float] | None = None  # monotonic, and wall time
        self._unhandled = 0
        self.problem: str | None = None

    @property
    def caught_up(self) -> bool:
        """True while polling works and whatever waited at Telegram has been fetched."""
        if self._caught_up_at is None:
            return False
        # The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back.
        monotonic, wall = self._caught_up_at
        return max(time.monotonic() - monotonic, time.time() - wall) < _ANSWER_SECONDS

    @property
    def idle(self) -> bool:
        return self.caught_up and not self._unhandled

    async def run(self) -> None:
        """Runs until it is cancelled, and runs the feed's upkeep too."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._feed.run())
            lanes = ChatQueues(tasks)
            arrived = self._inbox.left_over()
            while True:
                for incoming in arrived:
                    await self._start(lanes, incoming)
                try:
                    arrived = await self._poll()
                except (AiogramError, OSError, UnicodeError, sqlite3.OperationalError) as error:
                    arrived = []
                    await self._failed(error)
                else:
                    await self._succeeded()

    async def _poll(self) -> list[Incoming]:
        # An offset is sent only once: kept longer, it would discard ids that have started again lower.
        offset, self._offset = self._offset, None
        request = GetRawUpdates(
            offset=offset,
            timeout=_POLL_SECONDS if self.caught_up else 0,
            allowed_updates=sorted({*_FEED_UPDATES, *self._dispatcher.resolve_used_update_types()}),
        )
        updates = await self._bot(request, request_timeout=_ANSWER_SECONDS)
        late = not self.caught_up
        self._inbox.note_heard(after_a_break=late)
        arrived = self._inbox.add(self._bot.id, updates, late=late) if updates else []
        if updates:
            self._offset = updates[-1]["update_id"] + 1
        if not late or len(updates) < _PAGE:
            self._caught_up_at = time.monotonic(), time.time()
        return arrived

    async def _start(self, lanes: ChatQueues, incoming: Incoming) -> None:
        try:
            update = incoming.parse(self._bot)
        except ValidationError as error:
            place = ".".join(str(step) for step in error.errors()[0]["loc"])
            log.error("An update from Telegram was skipped, because its %s cannot be read.", place)
            await self._finish(incoming, f"its {place} cannot be read")
            return
        context = UserContextMiddleware.resolve_event_context(update)
        # Posts keep their order whatever it takes: the feed bounds its own downloads.
        in_channel = context.chat is not None and context.chat.type == "channel"
        self._unhandled += 1
        lanes.add(
            context.chat_id or context.user_id or 0,
            partial(self._handle, incoming, update),
            None if in_channel else self._patience_seconds,
        )

    async def _handle(self, incoming: Incoming, update: Update, step_aside: StepAside) -> None:
        failure = None
        try:
            if post := update.channel_post or update.edited_channel_post:
                await until_stored(partial(self._feed.receive, post), self._retry_seconds)
            elif (change := update.my_chat_member) and change.chat.type == "channel":
                await until_stored(partial(self._feed.membership_changed, change), self._retry_seconds)
            else:
                await self._dispatcher.feed_update(
                    self._bot, update, late=incoming.late, step_aside=step_aside
                )
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # It is not tried again, because the handler may have done half of its work.
            log.error("Update %s failed.\n%s", update.update_id, scrub(traceback.format_exc()))
            failure = describe(error)
        await self._finish(incoming, failure)
        self._unhandled -= 1

    async def _finish(self, incoming: Incoming, failure: str | None) -> None:
        await until_stored(partial(self._inbox.mark_handled, incoming, failure), self._retry_seconds)

    async def _failed(self, error: Exception) -> None:
        self._caught_up_at = None
        self._failures += 1
        on_disk = isinstance(error, sqlite3.OperationalError)
        self.problem = f"Messages cannot be stored: {describe(error)}" if on_disk else explain(error)
        self._feed.report(self.problem)
        if isinstance(error, TelegramConflictError):
            # Two pollers take turns to succeed, so one good answer does not show that the other is gone.
            self._conflict_until = time.monotonic() + self._calm_seconds
        needs_owner = isinstance(error, TelegramConflictError | TelegramUnauthorizedError | TelegramNotFound)
        kind = self.problem if needs_owner else _OUTAGE
        if kind not in self._announced and (needs_owner or self._failures >= _FAILURES_OF_AN_OUTAGE):
            self._announced.add(kind)
            log.error("%s", self.problem)
            await until_stored(partial(self._inbox.note_problem, self.problem), self._retry_seconds)
        await asyncio.sleep(
            error.retry_after if isinstance(error, TelegramRetryAfter) else next(self._pauses)
        )

    async def _succeeded(self) -> None:
        if time.monotonic() >= self._conflict_until:
            self.problem, self._failures, self._pauses = None, 0, pauses(self._retry_seconds)
            if self._announced:
                self._announced.clear()
                log.info("The bot hears Telegram again.")
                await until_stored(self._inbox.note_recovery, self._retry_seconds)
        self._feed.report(self.problem)
