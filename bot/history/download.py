"""Candles from the exchange, through the cache in the home."""

import asyncio
import time
from collections import defaultdict
from datetime import datetime

from bot.history import Progress
from bot.history.candles import Wanted
from bot.settings import Settings
from engine.candles.cache import fetch_series
from engine.candles.series import CandleSeries
from engine.clock import SystemClock
from engine.errors import MarketDataError
from engine.exchanges.binance.prices import BinancePrices
from engine.prices import Candle, Market
from engine.symbols import resolve

INTERVAL = "5m"
_STAGE = "Fetching candles"


class _PacedPrices(BinancePrices):
    """A long download keeps to half of the exchange's limit, which live orders from this address share."""

    _UNPACED = 60
    _SECONDS_APART = 0.25
    _asked = 0
    _began = 0.0

    async def candles(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        self._began = self._began or time.monotonic()
        self._asked += 1
        turn = self._began + (self._asked - self._UNPACED) * self._SECONDS_APART
        await asyncio.sleep(max(0, turn - time.monotonic()))
        return await super().candles(symbol, interval, start, end)


async def fetch_candles(
    settings: Settings, market: Market, wanted: Wanted, now: datetime, progress: Progress
) -> dict[str, CandleSeries]:
    """Symbols get the market's own names, and those that it lacks are left out."""
    folder, series = settings.home.cache / "candles" / market, {}
    prices = _PacedPrices(market, SystemClock(), exchange_url=settings.exchange_url)
    progress(_STAGE, 0)
    try:
        await prices.load()
        listed: Wanted = defaultdict(list)
        for written, spans in wanted.items():
            if symbol := resolve(written, prices.listed() or ()):
                listed[symbol] += spans
        for index, symbol in enumerate(sorted(listed)):

            def heard(done: int, total: int, index: int = index) -> None:
                progress(_STAGE, (index + done / total) / len(listed))

            if found := await fetch_series(prices, symbol, INTERVAL, listed[symbol], folder, now, heard):
                series[symbol] = found
    except MarketDataError as error:
        raise MarketDataError(
            f"Candles could not be fetched: {str(error).rstrip('.')}. "
            "Ask again to resume, or give a folder of them with --candles."
        ) from error
    finally:
        await prices.close()
    progress(_STAGE, 1)
    return series
