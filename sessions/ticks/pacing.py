"""Keeps a burst of ticks from holding up the prices that fire stops."""

import asyncio

# A timer, and not one turn of the loop: a price takes several turns to get from its socket to a broker.
_GAP_SECONDS = 0.001


class TickPacer:
    """Lets one task at a time start a stretch of work, and leaves the loop a gap after each."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def __call__(self) -> None:
        await self._lock.acquire()
        loop = asyncio.get_running_loop()
        # The stretch has ended by the loop's next turn, so the gap is counted from there.
        loop.call_soon(loop.call_later, _GAP_SECONDS, self._lock.release)


async def unpaced() -> None:
    """For a replay, whose prices wait for it."""
