"""Candles from the exchange, through the cache in the home."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bot.regions import is_region_block, way_round
from bot.service.history import Progress
from bot.service.history.candles import Wanted
from bot.settings import Settings
from engine.candles.cache import Pace, cache_folder, fetch_series, with_exchange_costs
from engine.candles.series import CandleSeries
from engine.clock import SystemClock
from engine.errors import MarketDataError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.exchange import Exchange, ExchangePrices
from engine.exchanges.registry import EXCHANGES
from engine.prices import Market

INTERVAL = "5m"
_STAGE = "Fetching candles"
_DOWNLOAD_TAKES = timedelta(hours=1)  # meanwhile the oldest candles are dropped


async def fetch_candles(
    settings: Settings,
    market: Market,
    wanted: Wanted,
    now: datetime,
    progress: Progress,
    exchange: str = DEFAULT_EXCHANGE,
    *,
    with_costs: bool = False,
) -> dict[str, CandleSeries]:
    """Symbols get the market's own names, and those that it lacks are left out.

    Where the exchange keeps too few candles, they are another's, and say so in `borrowed_from`.
    """
    own, download = EXCHANGES[exchange], _Download(settings, market, now, progress)
    progress(_STAGE, 0)
    try:
        async with download.prices(own) as prices:
            await prices.load()
            listed: Wanted = defaultdict(list)
            for written, spans in wanted.items():
                if symbol := own.resolve(written, prices.listed()):
                    listed[symbol] += spans
            oldest = own.oldest_candle(INTERVAL, now + _DOWNLOAD_TAKES)
            if oldest and any(since < oldest for spans in listed.values() for since, _ in spans):
                series = await download.borrowed(own, listed)
            else:
                series = await download.series(own, prices, listed)
            if with_costs:
                folder = cache_folder(settings.home, exchange, market)
                series = await with_exchange_costs(prices, series, folder, now, Pace())
    except MarketDataError as error:
        fix = "Ask again to resume, or give a folder of them with --candles."
        if is_region_block(error):
            other = await way_round(settings, exchange, "add `--exchange {}`")
            fix = f"{other} You can also give a folder of them with --candles."
        raise MarketDataError(f"Candles could not be fetched: {str(error).rstrip('.')}. {fix}") from error
    progress(_STAGE, 1)
    return series


@dataclass(frozen=True, slots=True)
class _Download:
    settings: Settings
    market: Market
    now: datetime
    progress: Progress

    @asynccontextmanager
    async def prices(self, exchange: Exchange) -> AsyncIterator[ExchangePrices]:
        prices = exchange.prices(self.market, SystemClock(), self.settings.exchange_url)
        try:
            yield prices
        finally:
            await prices.close()

    async def series(
        self, exchange: Exchange, prices: ExchangePrices, wanted: Wanted
    ) -> dict[str, CandleSeries]:
        folder, series, pace = cache_folder(self.settings.home, exchange.name, self.market), {}, Pace()
        for index, symbol in enumerate(sorted(wanted)):

            def heard(done: int, total: int, index: int = index) -> None:
                self.progress(_STAGE, (index + done / total) / len(wanted))

            if found := await fetch_series(
                prices, symbol, INTERVAL, wanted[symbol], folder, self.now, heard, pace
            ):
                series[symbol] = found
        return series

    async def borrowed(self, own: Exchange, wanted: Wanted) -> dict[str, CandleSeries]:
        """Each coin's come from the first exchange that answers and has them."""
        series: dict[str, CandleSeries] = {}
        lenders = [one for one in EXCHANGES.values() if not one.candles_kept]
        silent: list[str] = []
        for lender in lenders:
            if not (missing := [symbol for symbol in wanted if symbol not in series]):
                break
            async with self.prices(lender) as prices:
                try:
                    await prices.load()
                except MarketDataError as error:
                    silent.append(str(error).rstrip("."))
                    continue
                ours = {name: one for one in missing if (name := lender.resolve(one, prices.listed()))}
                found = await self.series(lender, prices, {name: wanted[one] for name, one in ours.items()})
            for name, one in found.items():
                series[ours[name]] = replace(one.named(ours[name]), borrowed_from=lender.title)
        if len(silent) == len(lenders):
            raise MarketDataError(
                f"{own.title} keeps only its latest {own.candles_kept:,} candles, and no exchange that "
                f"keeps more answers. {'. '.join(silent)}"
            )
        return series
