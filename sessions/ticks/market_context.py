"""The figures about each symbol that a status, journal and snapshot carry.

What a ticker lacks is fetched ahead of time and shared by all agents, so composing a status asks nobody.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TypedDict

from engine.clock import Clock
from engine.errors import MarketDataError
from engine.money import ZERO
from engine.prices import Prices, PriceStream

log = logging.getLogger(__name__)
_REFRESH_AFTER = timedelta(minutes=5)
_TOO_OLD = timedelta(minutes=15)
_AT_ONCE = 4


class SymbolContext(TypedDict):
    """What is unknown is None."""

    price: Decimal | None
    volume_24h: Decimal | None
    change_1h_pct: Decimal | None
    change_24h_pct: Decimal | None
    funding_rate: Decimal | None


@dataclass(frozen=True, slots=True)
class _Fetched:
    at: datetime
    hour_ago: Decimal | None = None
    day_ago: Decimal | None = None
    volume: Decimal | None = None
    funding_rate: Decimal | None = None


class MarketContext:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._fetched: dict[tuple[Prices, str], _Fetched] = {}
        self._refreshing: dict[Prices, asyncio.Lock] = defaultdict(asyncio.Lock)

    def of(self, prices: Prices, symbols: Sequence[str]) -> dict[str, SymbolContext]:
        return {symbol: self._context(prices, symbol) for symbol in symbols}

    async def refresh(self, prices: PriceStream, symbols: Iterable[str]) -> None:
        async with self._refreshing[prices]:
            now, listed = self._clock.now(), prices.listed() or ()
            known = {symbol: self._fetched.get((prices, symbol)) for symbol in symbols if symbol in listed}
            due = [
                symbol
                for symbol, last in known.items()
                if last is None or abs(now - last.at) >= _REFRESH_AFTER
            ]
            for start in range(0, len(due), _AT_ONCE):
                if not all(
                    await asyncio.gather(*(self._fetch(prices, one) for one in due[start : start + _AT_ONCE]))
                ):
                    return

    async def _fetch(self, prices: PriceStream, symbol: str) -> bool:
        now = self._clock.now()
        try:
            day = await prices.candles(symbol, "5m", now - timedelta(days=1), now)
            funding_rate = await prices.funding_rate(symbol)
        except MarketDataError as error:
            log.info("No market context for %s: %s", symbol, error)
            self._fetched[prices, symbol] = _Fetched(now - _REFRESH_AFTER + timedelta(seconds=30))
            return False
        hour_ago = next(
            (candle.close for candle in day if candle.closes_at > now - timedelta(minutes=60)), None
        )
        whole_day = bool(day) and day[0].opens_at <= now - timedelta(hours=23, minutes=50)
        volume = round(sum((candle.volume * candle.close for candle in day), ZERO), 0) if day else None
        self._fetched[prices, symbol] = _Fetched(
            now, hour_ago, day[0].open if whole_day else None, volume, funding_rate
        )
        return True

    def _context(self, prices: Prices, symbol: str) -> SymbolContext:
        now, quote, fetched = self._clock.now(), prices.quote(symbol), self._fetched.get((prices, symbol))
        if fetched is None or abs(now - fetched.at) > _TOO_OLD:
            fetched = _Fetched(now)

        def change(known: Decimal | None, earlier: Decimal | None) -> Decimal | None:
            if known is None and quote and earlier:
                known = 100 * (quote.price / earlier - 1)
            return None if known is None else round(known, 2)

        return {
            "price": quote.price if quote else None,
            "volume_24h": quote.volume_24h if quote and quote.volume_24h is not None else fetched.volume,
            "change_1h_pct": change(quote.change_1h_pct if quote else None, fetched.hour_ago),
            "change_24h_pct": change(quote.change_24h_pct if quote else None, fetched.day_ago),
            "funding_rate": fetched.funding_rate,
        }
