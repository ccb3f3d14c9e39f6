"""Where an exchange refuses this machine's region, finds the others that answer."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bot.settings import Settings
from engine.clock import SystemClock
from engine.errors import MarketDataError
from engine.exchanges.exchange import Exchange, RegionBlocked
from engine.exchanges.registry import EXCHANGES

log = logging.getLogger(__name__)
_ANSWERS_WITHIN_SECONDS = 8


def is_region_block(error: BaseException) -> bool:
    return isinstance(error, RegionBlocked) or "HTTP 451" in str(error)


async def failure_at(settings: Settings, exchange: Exchange) -> MarketDataError | None:
    """None if it lists its futures to this machine."""
    prices = exchange.prices("futures", SystemClock(), settings.exchange_url)
    try:
        async with asyncio.timeout(_ANSWERS_WITHIN_SECONDS):
            await prices.load()
    except (MarketDataError, TimeoutError) as error:
        log.info("%s does not answer: %s", exchange.title, error)
        return error if isinstance(error, MarketDataError) else MarketDataError("It gave no answer in time")
    finally:
        await prices.close()
    return None


async def answering(settings: Settings, besides: str) -> list[Exchange]:
    others = [one for one in EXCHANGES.values() if one.name != besides]
    failures = await asyncio.gather(*(failure_at(settings, one) for one in others))
    return [one for one, failure in zip(others, failures, strict=True) if failure is None]


async def way_round(settings: Settings, blocked: str, how: str = "set `exchange: {}` in agent.md") -> str:
    """The sentence that follows a region block. `how` says how to choose an exchange, given its name."""
    found = await answering(settings, blocked)
    if not found:
        return "No other exchange answers from here either."
    *others, last = (one.title for one in found)
    titles = f"{', '.join(others)} and {last}" if others else last
    return f"{titles} answer{'s' * (len(found) == 1)} from here: {how.format(found[0].name)}."


@asynccontextmanager
async def naming_another(settings: Settings, exchange: str) -> AsyncIterator[None]:
    """Adds the way round to a region block that is raised inside it."""
    try:
        yield
    except MarketDataError as error:
        if not is_region_block(error):
            raise
        raise RegionBlocked(f"{str(error).rstrip('.')}. {await way_round(settings, exchange)}") from error
