"""Runs jobs in order within a chat, and chats side by side."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any
from weakref import WeakValueDictionary

from engine.clock.waiting import set_within

StepAside = Callable[[], None]
Job = Callable[[StepAside], Coroutine[Any, Any, None]]


class ChatQueues:
    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    def add(self, chat_id: int, job: Job, patience_seconds: float | None) -> None:
        """The chat's next job starts when this one ends, steps aside, or has outlasted the patience."""
        self._tasks.create_task(self._in_turn(chat_id, job, patience_seconds))

    async def _in_turn(self, chat_id: int, job: Job, patience_seconds: float | None) -> None:
        async with self._locks.setdefault(chat_id, asyncio.Lock()):
            over = asyncio.Event()
            self._tasks.create_task(job(over.set)).add_done_callback(lambda _: over.set())
            await set_within(over, patience_seconds)
