"""Runs jobs in order within a chat, and chats side by side."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from engine.clock.waiting import set_within

StepAside = Callable[[], None]
Job = Callable[[StepAside], Coroutine[Any, Any, None]]


class ChatQueues:
    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._queues: dict[int, deque[tuple[Job, float | None]]] = {}

    def add(self, chat_id: int, job: Job, patience_seconds: float | None) -> None:
        """The chat's next job starts when this one ends, steps aside, or has outlasted the patience."""
        if chat_id not in self._queues:
            self._queues[chat_id] = deque()
            self._tasks.create_task(self._work(chat_id))
        self._queues[chat_id].append((job, patience_seconds))

    async def _work(self, chat_id: int) -> None:
        queue = self._queues[chat_id]
        while queue:
            await self._give_turn(*queue.popleft())
        del self._queues[chat_id]

    async def _give_turn(self, job: Job, patience_seconds: float | None) -> None:
        over = asyncio.Event()
        self._tasks.create_task(job(over.set)).add_done_callback(lambda _: over.set())
        await set_within(over, patience_seconds)
