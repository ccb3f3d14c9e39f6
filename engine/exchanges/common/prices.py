"""The public data of any `Client`, under the desk's own symbols."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any

from engine.clock import from_millis, minute_text
from engine.errors import MarketDataError
from engine.exchanges.common.client import Blocked, Client, Levels
from engine.exchanges.common.price_loop import PriceLoop, minute_of
from engine.exchanges.common.wire import Channel
from engine.exchanges.exchange import CandlesNotKept, RegionBlocked
from engine.exchanges.venue import SymbolRules, VenueError
from engine.prices import INTERVALS, Candle, FundingRate, Quote

log = logging.getLogger(__name__)


class ClientPrices(PriceLoop):
    def __init__(self, client: Client) -> None:
        super().__init__(client.exchange.title, client.market, client.clock)
        self.client = client

    async def close(self) -> None:
        await self.client.close()

    async def server_time(self) -> datetime:
        with self._market_data():
            return await self.client.sync_time()

    async def symbol_rules(self) -> dict[str, SymbolRules]:
        with self._market_data():
            return await self.client.load()

    async def candles_since(self, symbol: str, moment: datetime) -> list[Candle]:
        """Longer candles stand in for the minutes that the exchange no longer keeps."""
        found: list[Candle] = []
        end = minute_of(self.clock.now()) + INTERVALS["1m"]
        for interval, length in INTERVALS.items():
            start = moment - (moment - from_millis(0)) % length
            oldest = self.client.exchange.oldest_candle(interval, self.clock.now())
            if oldest is None or start >= oldest + length:
                return await self._all_candles(symbol, interval, start, end) + found
            midnight = minute_of(oldest + length).replace(hour=0, minute=0) + INTERVALS["1d"]
            found, end = await self._all_candles(symbol, interval, midnight, end) + found, midnight
        raise MarketDataError(f"{self._title} keeps no candles from {minute_text(moment)}")

    async def funding_rate(self, symbol: str) -> Decimal | None:
        if self.market == "spot":
            return None
        with self._market_data():
            return await self.client.funding_rate(await self.client.listing(symbol))

    async def funding_rates(self, symbol: str, start: datetime, end: datetime) -> list[FundingRate]:
        if self.market == "spot" or start > end:
            return []
        with self._market_data():
            # A stamp can lie a few milliseconds past the hour.
            rates = await self.client.funding_rates(
                await self.client.listing(symbol), start, end + INTERVALS["1m"]
            )
        found = (FundingRate(minute_of(from_millis(at)), rates[at]) for at in sorted(rates))
        return [one for one in found if start <= one.at <= end]

    async def order_book(self, symbol: str, depth: int) -> tuple[Levels, Levels]:
        """Bids and asks as (price, quantity), best first."""
        with self._market_data():
            bids, asks = await self.client.order_book(await self.client.listing(symbol), depth)
        return bids[:depth], asks[:depth]

    async def _all_candles(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        exchange = self.client.exchange
        if (oldest := exchange.oldest_candle(interval, self.clock.now())) and start < min(oldest, end):
            raise CandlesNotKept(
                f"{exchange.title} keeps only its latest {exchange.candles_kept:,} candles, so its "
                f"{interval} candles begin at {minute_text(oldest)}. Use a longer interval or a later start.",
                oldest,
            )
        pages: list[list[Candle]] = []
        with self._market_data():
            listing = await self.client.listing(symbol)
            while start < end:
                page = await self.client.candles(listing, interval, start, end)
                page = sorted((one for one in page if start <= one.opens_at < end), key=lambda c: c.opens_at)
                pages.append(page)
                if not page or page[0].opens_at - INTERVALS[interval] < start:
                    break
                end = page[0].opens_at
        return [one for page in reversed(pages) for one in page]

    def _open_socket(self) -> Channel:
        return self.client.price_socket(self._on_message)

    def _ask_for(self, socket: Channel, symbols: list[str], *, wanted: bool) -> None:
        names = [self.client.listings[symbol].name for symbol in symbols]
        for message in self.client.subscriptions("subscribe" if wanted else "unsubscribe", names):
            socket.post(message)

    def _on_message(self, message: dict[str, Any]) -> None:
        try:
            with self.client.readable():
                quotes = self.client.streamed(message)
        except VenueError as error:
            log.warning("Ticker skipped: %s", error)
        else:
            for quote in quotes:
                self._publish(quote)

    async def _fetch(self, symbols: set[str]) -> list[Quote]:
        with self._market_data():
            return await self.client.quotes([self.client.listings[symbol] for symbol in sorted(symbols)])

    @contextmanager
    def _market_data(self) -> Iterator[None]:
        try:
            with self.client.readable():
                yield
        except VenueError as error:
            raise (RegionBlocked if isinstance(error, Blocked) else MarketDataError)(str(error)) from error
