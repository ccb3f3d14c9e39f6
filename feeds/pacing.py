"""Keeps requests apart."""

import asyncio
import time


class Pacer:
    """Lets callers through in turn, a fixed time apart."""

    def __init__(self, gap_seconds: float) -> None:
        self._gap_seconds = gap_seconds
        self._free_at = 0.0
        self._queue = asyncio.Lock()

    async def turn(self) -> None:
        async with self._queue:
            await asyncio.sleep(self._free_at - time.monotonic())
            self._free_at = time.monotonic() + self._gap_seconds
