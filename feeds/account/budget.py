"""The one budget for pages of history, of which Telegram allows an account about 10 in 30 seconds."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import Literal

from engine.clock.waiting import set_within

# Urgent: a post is known to be missing. Routine: a live poll. Past: a replay's or a verdict's reading.
Need = Literal["urgent", "routine", "past"]
_REQUESTS = 9
_EVEN_GAP = 1 / 8.5  # of the window: polls leave a little of it to urgent reads
# How many gaps later than it came a caller counts as having come. The past gives way, but is not starved.
_GIVES_WAY = {"routine": 0, "past": 4}
_MOST_SLOWDOWN = 4
_CALM_WINDOWS = 20


class Budget:
    def __init__(self, window_seconds: float) -> None:
        self._window_seconds = window_seconds
        self._spent: deque[float] = deque(maxlen=_REQUESTS)
        self._waiting: dict[tuple[bool, float, int], asyncio.Event] = {}
        self._numbers = count()
        self._polled = False
        self._slowdown = 1
        self._wait_ends = 0.0

    @property
    def slowdown(self) -> int:
        """Doubles with each flood wait, and halves with each calm spell after it."""
        spells = max(0, time.monotonic() - self._wait_ends) // (_CALM_WINDOWS * self._window_seconds)
        return max(1, self._slowdown >> int(spells))

    def flooded(self, seconds: float) -> None:
        now = time.monotonic()
        if now >= self._wait_ends:  # requests that were under way together meet the same wait
            self._slowdown = min(2 * self.slowdown, _MOST_SLOWDOWN)
        self._wait_ends = max(self._wait_ends, now + seconds)

    async def turn(self, need: Need) -> None:
        """Returns when one request may be sent."""
        self._polled |= need == "routine"
        came = time.monotonic() + _GIVES_WAY.get(need, 0) * _EVEN_GAP * self._window_seconds
        place = need != "urgent", came, next(self._numbers)
        woken = self._waiting[place] = asyncio.Event()
        try:
            while (wait := self._wait(need) if place == min(self._waiting) else None) != 0:
                woken.clear()
                await set_within(woken, wait)
            self._spent.append(time.monotonic())
        finally:
            del self._waiting[place]
            if self._waiting:
                self._waiting[min(self._waiting)].set()

    def _wait(self, need: Need) -> float:
        window = self._window_seconds * self.slowdown
        free_at = self._spent[0] + window if len(self._spent) == _REQUESTS else 0
        # A burst would use up the window, and leave live channels unread until it ends.
        if self._spent and self._polled and need != "urgent":
            free_at = max(free_at, self._spent[-1] + _EVEN_GAP * window)
        return max(0, free_at - time.monotonic())


@dataclass(frozen=True, slots=True)
class Share:
    """The budget, as callers with one need draw on it."""

    budget: Budget
    need: Need

    async def turn(self) -> None:
        await self.budget.turn(self.need)
