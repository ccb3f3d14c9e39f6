"""Binance's public data."""

import asyncio
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, cast

from engine.clock import Clock, from_millis, to_millis
from engine.errors import MarketDataError
from engine.exchanges.binance.client import BinanceClient, Socket, number, readable, rows
from engine.exchanges.binance.failures import REGION_BLOCK
from engine.exchanges.binance.listings import load_rules
from engine.exchanges.common.price_loop import PriceLoop, minute_of
from engine.exchanges.common.wire import Channel
from engine.exchanges.exchange import RegionBlocked
from engine.exchanges.venue import Rejected, SymbolRules, VenueError
from engine.prices import INTERVALS, Candle, FundingRate, Market, Quote

log = logging.getLogger(__name__)
Levels = list[tuple[Decimal, Decimal]]
_CANDLES_PER_PAGE = 1000
_BOOK_DEPTHS = (5, 10, 20, 50, 100, 500, 1000)


class BinancePrices(PriceLoop):
    def __init__(
        self, market: Market, clock: Clock, *, exchange_url: str | None = None, demo: bool = False
    ) -> None:
        super().__init__("Binance", market, clock)
        self.url, self.demo = exchange_url, demo
        self._client = BinanceClient(market, clock, exchange_url=exchange_url, demo=demo)
        self.gate = self._client.gate
        self._volumes_due: asyncio.Queue[str] = asyncio.Queue()

    def request(self, symbol: str) -> None:
        """Asked for a price that it has already, it also fetches the volume, if that is missing."""
        if self._lacks_volume(symbol):
            self._volumes_due.put_nowait(symbol)
        super().request(symbol)

    async def close(self) -> None:
        await self._client.close()

    async def server_time(self) -> datetime:
        with _market_data():
            return await self._client.sync_time()

    async def funding_rate(self, symbol: str) -> Decimal | None:
        if self.market == "spot":
            return None
        with _market_data():
            rate = rows(await self._client.public("premiumIndex", symbol=symbol))[0].get("lastFundingRate")
            return None if rate in (None, "") else number(rate)

    async def order_book(self, symbol: str, depth: int) -> tuple[Levels, Levels]:
        """Bids and asks as (price, quantity), best first."""
        limit = next((offered for offered in _BOOK_DEPTHS if offered >= depth), _BOOK_DEPTHS[-1])
        with _market_data():
            book = await self._client.public("depth", symbol=symbol, limit=limit)
            bids, asks = (
                [(number(row[0]), number(row[1])) for row in book[side]] for side in ("bids", "asks")
            )
        return bids[:depth], asks[:depth]

    async def _all_candles(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        found: list[Candle] = []
        while start < end and (page := await self._candle_page(symbol, interval, start, end)):
            found += page
            start = page[-1].closes_at
        return found

    async def _candle_page(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        with _market_data():
            page = await self._client.public(
                "klines",
                symbol=symbol,
                interval=interval,
                startTime=to_millis(start),
                endTime=to_millis(end) - 1,
                limit=min(_CANDLES_PER_PAGE, (end - start) // INTERVALS[interval] + 1),
            )
            candles = [_candle(row, INTERVALS[interval]) for row in page]
        return [candle for candle in candles if start <= candle.opens_at < end]

    def _open_socket(self) -> Channel:
        return self._client.market_socket(self._on_ticker)

    def _ask_for(self, socket: Channel, symbols: list[str], *, wanted: bool) -> None:
        streams = [f"{symbol.lower()}@miniTicker" for symbol in symbols]
        cast(Socket, socket).send("SUBSCRIBE" if wanted else "UNSUBSCRIBE", streams)

    def _on_ticker(self, message: dict[str, Any]) -> None:
        if "c" not in message:
            return
        try:
            with readable():
                symbol, price, opened = message["s"], number(message["c"]), number(message.get("o", 0))
                volume = number(message["q"]) if "q" in message else None
                change = (price / opened - 1) * 100 if opened else None
        except VenueError as error:
            log.warning("Ticker skipped: %s", error)
        else:
            self._publish(Quote(symbol, price, self.clock.now(), volume, change))

    async def _fetch(self, symbols: set[str]) -> list[Quote]:
        params: dict[str, Any] = {}
        if len(symbols) == 1:
            params["symbol"] = min(symbols)
        elif self.market == "spot" and len(symbols) <= self.symbols_per_message:
            params["symbols"] = json.dumps(sorted(symbols), separators=(",", ":"), ensure_ascii=False)
        with _market_data():
            try:
                prices = await self._client.last_prices(**params)
            except Rejected as refusal:
                if refusal.reason == "market_closed":
                    await self.load()  # one delisted symbol fails the request for all
                raise
        found = []
        for symbol in sorted(symbols & prices.keys()):
            old = None if self.stale(symbol) else self._quotes[symbol]
            day = (old.volume_24h, old.change_24h_pct) if old else (None, None)
            found.append(Quote(symbol, prices[symbol], self.clock.now(), *day))
        return found

    def _lacks_volume(self, symbol: str) -> bool:
        return not self.stale(symbol) and self._quotes[symbol].volume_24h is None

    async def _poll_volumes(self) -> None:
        """A polled price has no volume, and a quiet coin's stream is slow to give one."""
        while symbol := await self._volumes_due.get():
            if not self._lacks_volume(symbol):
                continue
            try:
                with _market_data():
                    day = rows(await self._client.public("ticker/24hr", symbol=symbol))[0]
                    volume = number(day["quoteVolume"])
                self._quotes[symbol] = replace(self._quotes[symbol], volume_24h=volume)
            except MarketDataError as error:
                log.info("No volume for %s: %s", symbol, error)

    async def symbol_rules(self) -> dict[str, SymbolRules]:
        with _market_data():
            return await load_rules(self._client, self.market)

    async def funding_rates(self, symbol: str, start: datetime, end: datetime) -> list[FundingRate]:
        found: list[FundingRate] = []
        while self.market == "futures" and start <= end:
            with _market_data():
                page = await self._client.public(
                    "fundingRate", symbol=symbol, startTime=to_millis(start), limit=_CANDLES_PER_PAGE
                )
                # Binance stamps them a few milliseconds past the hour.
                found += [
                    FundingRate(minute_of(from_millis(int(row["fundingTime"]))), number(row["fundingRate"]))
                    for row in page
                ]
            if len(page) < _CANDLES_PER_PAGE:
                break
            start = found[-1].at + INTERVALS["1m"]
        return [one for one in found if one.at <= end]


@contextmanager
def _market_data() -> Iterator[None]:
    try:
        with readable():
            yield
    except VenueError as error:
        raise (RegionBlocked if REGION_BLOCK in str(error) else MarketDataError)(str(error)) from error


def _candle(row: list[Any], length: timedelta) -> Candle:
    opens_at = from_millis(int(row[0]))
    return Candle(opens_at, opens_at + length, *map(number, row[1:6]))
