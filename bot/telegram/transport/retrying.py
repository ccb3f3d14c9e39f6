"""Waiting between attempts."""

import asyncio
import inspect
import logging
import sqlite3
from collections.abc import Callable, Iterator

from engine.clock.waiting import back_off
from engine.secrets import describe

log = logging.getLogger(__name__)
# The longest pause is short, because the owner's Stop may be waiting behind it.
_LONGEST_PAUSE_FACTOR = 16


def pauses(first_seconds: float) -> Iterator[float]:
    return back_off(first_seconds, first_seconds * _LONGEST_PAUSE_FACTOR)


async def until_stored(write: Callable[[], object], first_seconds: float) -> None:
    """Outlasts a full or locked disk. `write` must be safe to repeat."""
    for attempt, pause in enumerate(pauses(first_seconds)):
        try:
            if inspect.isawaitable(running := write()):
                await running
        except sqlite3.OperationalError as error:
            if attempt == 0:
                log.error("The database cannot be written; trying until it can: %s", describe(error))
            await asyncio.sleep(pause)
        else:
            return
