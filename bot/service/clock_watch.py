"""Tells the owner when this machine's clock is off, and again when it is right."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from engine.clock import duration_text, steady
from engine.errors import MarketDataError
from engine.storage import Database, kinds

log = logging.getLogger(__name__)
_TOLERATED = timedelta(seconds=30)
_COMPARE_EVERY = timedelta(minutes=30)
_LOOK_EVERY_SECONDS = 2.0
_KEY = "clock_off"


class ClockWatch:
    def __init__(self, db: Database, true_time: Callable[[], Awaitable[datetime]]) -> None:
        self._db, self._clock, self._true_time = db, db.clock, true_time
        self._setting = self._clock.now() - steady(self._clock)  # changes only when the clock is set
        self._ahead = timedelta()
        self._compared_at: datetime | None = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            await self.look()

    async def look(self) -> None:
        now = steady(self._clock)
        step = self._clock.now() - now - self._setting
        if abs(step) <= _TOLERATED and self._compared_at and now - self._compared_at < _COMPARE_EVERY:
            return
        self._setting, self._compared_at = self._setting + step, now
        try:
            true_time = await self._true_time()
            self._ahead = self._clock.now() - true_time
        except MarketDataError as error:
            log.info("The clock could not be compared with the exchange's: %s", error)
            if abs(step) <= _TOLERATED:
                return
            self._ahead += step
        self._announce()

    def _announce(self) -> None:
        off = abs(self._ahead) > _TOLERATED
        if off == self._db.recall(_KEY, False):
            return
        reason = (
            f"This machine's clock is {duration_text(abs(self._ahead))} "
            f"{'fast' if self._ahead > timedelta() else 'slow'}. Stops and exits still work, but the age of "
            "posts, time limits and the day's loss limit go by it. Turn on its network time."
        )
        with self._db.transaction():
            self._db.remember(_KEY, off)
            if off:
                log.warning("%s", reason)
                self._db.announce(kinds.Trouble("alert", reason))
            else:
                self._db.announce(kinds.Happened("clock_right"))
