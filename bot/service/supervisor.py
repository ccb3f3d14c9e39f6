"""Keeps the desk's long-running tasks alive. One that dies is reported and started again."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable

from engine.secrets import describe
from engine.storage import Database, kinds

log = logging.getLogger(__name__)
_LONGEST_PAUSE_SECONDS = 60
_STEADY_AFTER_SECONDS = 300


class Supervisor:
    def __init__(self, db: Database, first_pause_seconds: float = 1) -> None:
        self._db = db
        self._first_pause = first_pause_seconds
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Work that returns is finished; only an error restarts it."""
        self.cancel(name)
        self._tasks[name] = asyncio.create_task(self._keep_alive(name, work), name=name)

    def cancel(self, name: str) -> None:
        if task := self._tasks.pop(name, None):
            task.cancel()

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for name in list(self._tasks):
            self.cancel(name)
        if tasks:
            await asyncio.wait(tasks, timeout=10)

    async def _keep_alive(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        pause = self._first_pause
        while True:
            began = time.monotonic()
            try:
                return await work()
            except (Exception, asyncio.CancelledError) as error:
                # A library can leak a cancellation of its own, which is a failure like any other.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                log.exception("%s failed, and starts again", name)
                if time.monotonic() - began > _STEADY_AFTER_SECONDS:
                    pause = self._first_pause
                if pause == self._first_pause:
                    self._report(name, error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _report(self, name: str, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        try:
            self._db.announce(kinds.Trouble("task_failed", describe(error), task=name))
        except sqlite3.Error:
            log.exception("The failure of %s could not be recorded", name)
