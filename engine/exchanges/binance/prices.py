"""Live prices: the ticker websocket, with REST for whatever it leaves silent."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.clock import Clock, from_millis, steady, to_millis
from engine.clock.waiting import back_off, set_within
from engine.errors import MarketDataError
from engine.exchanges.binance.client import BinanceClient, Socket, number, readable, rows
from engine.exchanges.binance.listings import load_rules
from engine.exchanges.venue import Rejected, SymbolRules, VenueError
from engine.prices import INTERVALS, STALE_PRICE_AFTER, Candle, FundingRate, Market, Quote

log = logging.getLogger(__name__)
Levels = list[tuple[Decimal, Decimal]]
_CANDLES_PER_PAGE = 1000
_SYMBOLS_PER_MESSAGE = 100
_BOOK_DEPTHS = (5, 10, 20, 50, 100, 500, 1000)


class BinancePrices:
    # In seconds.
    silent_after = 2.0
    retry_after = 1.0
    longest_retry = 15.0
    refresh_markets_after = 1800.0
    message_gap = 0.3  # Binance drops a socket that sends over five messages a second

    def __init__(
        self, market: Market, clock: Clock, *, exchange_url: str | None = None, demo: bool = False
    ) -> None:
        self.market = market
        self.clock, self.url, self.demo = clock, exchange_url, demo
        self._client = BinanceClient(market, clock, exchange_url=exchange_url, demo=demo)
        self.gate = self._client.gate
        self._listed: frozenset[str] | None = None
        self._watched: set[str] = set()
        self._requested: set[str] = set()
        self._quotes: dict[str, Quote] = {}
        self._quoted_at: dict[str, datetime] = {}  # in steady time
        self._heard: dict[str, float] = {}
        self._listeners: list[Callable[[Quote], None]] = []
        self._poll_now = asyncio.Event()
        self._resubscribe = asyncio.Event()
        self._volumes_due: asyncio.Queue[str] = asyncio.Queue()
        self.problem: str | None = None  # why prices are down

    def listed(self) -> Collection[str] | None:
        return self._listed

    def quote(self, symbol: str) -> Quote | None:
        return self._quotes.get(symbol)

    def stale(self, symbol: str) -> bool:
        if (quote := self.quote(symbol)) is None:
            return True
        # The clock can be set back, and steady time stands still while the machine sleeps.
        ages = (self.clock.now() - quote.at, steady(self.clock) - self._quoted_at[symbol])
        return max(ages) > STALE_PRICE_AFTER

    def watch(self, symbols: Collection[str]) -> None:
        if set(symbols) != self._watched:
            self._watched = set(symbols)
            self._wake()

    def subscribe(self, listener: Callable[[Quote], None]) -> None:
        self._listeners.append(listener)

    def request(self, symbol: str) -> None:
        """Asked for a price that it has already, it also fetches the volume, if that is missing."""
        if self._lacks_volume(symbol):
            self._volumes_due.put_nowait(symbol)
        self._requested.add(symbol)
        self._poll_now.set()

    async def load(self) -> None:
        try:
            with _market_data():
                rules = await load_rules(self._client, self.market)
        except MarketDataError as error:
            if self._listed is None:
                self._report(error)
            raise
        if self._listed is None:
            self.problem = None
        self._listed = frozenset(symbol for symbol, rule in rules.items() if rule.trading)
        self._wake()

    async def run(self) -> None:
        try:
            if self._listed is None:
                await self._load_with_retry()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._stream())
                tasks.create_task(self._poll())
                tasks.create_task(self._poll_volumes())
                while True:
                    await asyncio.sleep(self.refresh_markets_after)
                    await self._load_with_retry()
        finally:
            await self.close()

    async def close(self) -> None:
        await self._client.close()

    async def server_time(self) -> datetime:
        with _market_data():
            return await self._client.sync_time()

    async def price_at(self, symbol: str, moment: datetime) -> Decimal | None:
        """The open of the minute that holds the moment: the last price that is sure to precede it."""
        minute = _minute_of(moment)
        page = await self._candle_page(symbol, "1m", minute, minute + INTERVALS["1m"])
        return page[0].open if page else None

    async def candles(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        if interval not in INTERVALS:
            raise MarketDataError(f"Unknown interval {interval!r}. Use one of: {', '.join(INTERVALS)}")
        now = self.clock.now()
        found = await self._all_candles(symbol, interval, start, min(end, now))
        return [candle for candle in found if candle.closes_at <= now]

    async def candles_since(self, symbol: str, moment: datetime) -> list[Candle]:
        end = _minute_of(self.clock.now()) + INTERVALS["1m"]
        return await self._all_candles(symbol, "1m", _minute_of(moment), end)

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

    async def _load_with_retry(self) -> None:
        for pause in back_off(self.retry_after, self.longest_retry):
            try:
                await self.load()
                return
            except MarketDataError as error:
                log.info("Binance's %s symbols did not load: %s", self.market, error)
            await asyncio.sleep(pause)

    async def _stream(self) -> None:
        while True:
            if not self._available(self._watched):
                await self._resubscribe.wait()
                self._resubscribe.clear()
                continue
            socket = self._client.market_socket(self._on_ticker)
            try:
                await self._keep_subscribed(socket)
            finally:
                await socket.close()
            await asyncio.sleep(self.retry_after)

    async def _keep_subscribed(self, socket: Socket) -> None:
        socket.lost.add_done_callback(lambda _: self._resubscribe.set())
        subscribed: set[str] = set()
        while not socket.lost.done():
            self._resubscribe.clear()
            wanted = self._available(self._watched)
            if wanted == subscribed:
                await self._resubscribe.wait()
                continue
            missing = wanted - subscribed
            batch = sorted(missing or subscribed - wanted)[:_SYMBOLS_PER_MESSAGE]
            socket.send("SUBSCRIBE" if missing else "UNSUBSCRIBE", [f"{s.lower()}@miniTicker" for s in batch])
            subscribed.symmetric_difference_update(batch)
            await asyncio.sleep(self.message_gap)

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

    async def _poll(self) -> None:
        polled: dict[str, float] = {}
        while True:
            self._poll_now.clear()
            started = time.monotonic()
            silent = {
                symbol
                for symbol in self._watched
                if symbol not in polled
                or started - max(polled[symbol], self._heard.get(symbol, 0)) >= self.silent_after
            }
            due, self._requested = self._available(silent | self._requested), set()
            polled.update(dict.fromkeys(due, started))
            try:
                if due:
                    await self._fetch(due, started)
            except MarketDataError as error:
                self._requested |= {symbol for symbol in due if self._heard.get(symbol, 0) < started}
                if time.monotonic() - max(self._heard.values(), default=0) >= self.silent_after:
                    self._report(error)
                await asyncio.sleep(self.retry_after)
                continue
            await set_within(self._poll_now, self.silent_after / 4)

    async def _fetch(self, symbols: set[str], started: float) -> None:
        params: dict[str, Any] = {}
        if len(symbols) == 1:
            params["symbol"] = min(symbols)
        elif self.market == "spot" and len(symbols) <= _SYMBOLS_PER_MESSAGE:
            params["symbols"] = json.dumps(sorted(symbols), separators=(",", ":"), ensure_ascii=False)
        with _market_data():
            try:
                prices = await self._client.last_prices(**params)
            except Rejected as refusal:
                if refusal.reason == "market_closed":
                    await self.load()  # one delisted symbol fails the request for all
                raise
        for symbol in sorted(symbols & prices.keys()):
            # A streamed price that overtook this answer is the newer one.
            if self._heard.get(symbol, 0) <= started:
                old = None if self.stale(symbol) else self._quotes[symbol]
                day = (old.volume_24h, old.change_24h_pct) if old else (None, None)
                self._publish(Quote(symbol, prices[symbol], self.clock.now(), *day))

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

    def _publish(self, quote: Quote) -> None:
        if quote.price <= 0:
            return
        self.problem = None
        self._quotes[quote.symbol] = quote
        self._quoted_at[quote.symbol] = steady(self.clock)
        self._heard[quote.symbol] = time.monotonic()
        for listener in self._listeners:
            try:
                listener(quote)
            except Exception:
                log.exception("A listener failed on a %s price", quote.symbol)

    def _available(self, symbols: set[str]) -> set[str]:
        return symbols.intersection(self._listed or ())

    def _wake(self) -> None:
        self._poll_now.set()
        self._resubscribe.set()

    def _report(self, error: MarketDataError) -> None:
        if self.problem is None:
            log.warning("No %s prices: %s", self.market, error)
        self.problem = str(error)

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
                    FundingRate(_minute_of(from_millis(int(row["fundingTime"]))), number(row["fundingRate"]))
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
        raise MarketDataError(str(error)) from error


def _minute_of(moment: datetime) -> datetime:
    return moment.replace(second=0, microsecond=0)


def _candle(row: list[Any], length: timedelta) -> Candle:
    opens_at = from_millis(int(row[0]))
    return Candle(opens_at, opens_at + length, *map(number, row[1:6]))
