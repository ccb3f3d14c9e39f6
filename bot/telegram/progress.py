"""Progress of slow work, in one message that its result then replaces."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from bot.telegram.screens import Screen, lines, paragraphs
from bot.telegram.turn import ChatTurn
from engine.clock.waiting import set_within

_EDIT_GAP_SECONDS = 3  # edits count against the chat's flood limit, which notices need
_BAR_CELLS = 10


@asynccontextmanager
async def showing_progress(turn: ChatTurn, heading: str) -> AsyncIterator[Callable[[str, float], None]]:
    """Yields a function that takes the stage and the share of it that is done."""
    news, ended, state = asyncio.Event(), asyncio.Event(), ""

    def report(stage: str, share: float) -> None:
        nonlocal state
        filled = round(share * _BAR_CELLS)
        state = lines(stage, f"{'▰' * filled}{'▱' * (_BAR_CELLS - filled)} {share:.0%}")
        news.set()

    async def follow() -> None:
        while await news.wait() and not ended.is_set():
            news.clear()
            await turn.rewrite(Screen(paragraphs(heading, state)))
            await set_within(ended, _EDIT_GAP_SECONDS)

    await turn.show(Screen(paragraphs(heading, "Starting…")))
    follower = asyncio.create_task(follow())
    try:
        yield report
    finally:
        # Not cancelled: an edit still on its way could land on top of the result.
        ended.set()
        news.set()
        await follower
