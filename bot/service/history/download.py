"""Candles from the exchange, through the cache in the home."""

from collections import defaultdict
from datetime import datetime

from bot.service.history import Progress
from bot.service.history.candles import Wanted
from bot.settings import Settings
from engine.candles.cache import Pace, cache_folder, fetch_series, with_exchange_costs
from engine.candles.series import CandleSeries
from engine.clock import SystemClock
from engine.errors import MarketDataError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.prices import Market

INTERVAL = "5m"
_STAGE = "Fetching candles"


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
    """Symbols get the market's own names, and those that it lacks are left out."""
    folder, series, pace = cache_folder(settings.home, exchange, market), {}, Pace()
    prices = EXCHANGES[exchange].prices(market, SystemClock(), settings.exchange_url)
    progress(_STAGE, 0)
    try:
        await prices.load()
        listed: Wanted = defaultdict(list)
        for written, spans in wanted.items():
            if symbol := EXCHANGES[exchange].resolve(written, prices.listed()):
                listed[symbol] += spans
        for index, symbol in enumerate(sorted(listed)):

            def heard(done: int, total: int, index: int = index) -> None:
                progress(_STAGE, (index + done / total) / len(listed))

            if found := await fetch_series(
                prices, symbol, INTERVAL, listed[symbol], folder, now, heard, pace
            ):
                series[symbol] = found
        if with_costs:
            series = await with_exchange_costs(prices, series, folder, now, pace)
    except MarketDataError as error:
        raise MarketDataError(
            f"Candles could not be fetched: {str(error).rstrip('.')}. "
            "Ask again to resume, or give a folder of them with --candles."
        ) from error
    finally:
        await prices.close()
    progress(_STAGE, 1)
    return series
