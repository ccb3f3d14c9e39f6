"""Live prices: a websocket, with polling for whatever it leaves silent."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from datetime import datetime
from decimal import Decimal

from engine.clock import Clock, steady
from engine.clock.waiting import back_off, set_within
from engine.errors import MarketDataError
from engine.exchanges.common.wire import Channel
from engine.exchanges.venue import SymbolRules
from engine.prices import INTERVALS, STALE_PRICE_AFTER, Candle, Market, Quote

log = logging.getLogger(__name__)


class PriceLoop(ABC):
    # In seconds.
    silent_after = 2.0
    retry_after = 1.0
    longest_retry = 15.0
    refresh_markets_after = 1800.0
    message_gap = 0.3  # Binance drops a socket that sends over five messages a second
    symbols_per_message = 100

    def __init__(self, title: str, market: Market, clock: Clock) -> None:
        self.market, self.clock, self._title = market, clock, title
        self._listed: frozenset[str] | None = None
        self._watched: set[str] = set()
        self._requested: set[str] = set()
        self._quotes: dict[str, Quote] = {}
        self._quoted_at: dict[str, datetime] = {}  # in steady time
        self._heard: dict[str, float] = {}
        self._listeners: list[Callable[[Quote], None]] = []
        self._poll_now = asyncio.Event()
        self._resubscribe = asyncio.Event()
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
        self._requested.add(symbol)
        self._poll_now.set()

    async def load(self) -> None:
        try:
            rules = await self.symbol_rules()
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

    async def price_at(self, symbol: str, moment: datetime) -> Decimal | None:
        """The open of the minute that holds the moment: the last price that is sure to precede it."""
        minute = minute_of(moment)
        found = await self._all_candles(symbol, "1m", minute, minute + INTERVALS["1m"])
        return found[0].open if found else None

    async def candles(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        if interval not in INTERVALS:
            raise MarketDataError(f"Unknown interval {interval!r}. Use one of: {', '.join(INTERVALS)}")
        now = self.clock.now()
        found = await self._all_candles(symbol, interval, start, min(end, now))
        return [candle for candle in found if candle.closes_at <= now]

    async def candles_since(self, symbol: str, moment: datetime) -> list[Candle]:
        end = minute_of(self.clock.now()) + INTERVALS["1m"]
        return await self._all_candles(symbol, "1m", minute_of(moment), end)

    @abstractmethod
    async def symbol_rules(self) -> dict[str, SymbolRules]: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _all_candles(
        self, symbol: str, interval: str, start: datetime, end: datetime
    ) -> list[Candle]: ...

    @abstractmethod
    def _open_socket(self) -> Channel:
        """Its prices go to `_publish`."""

    @abstractmethod
    def _ask_for(self, socket: Channel, symbols: list[str], *, wanted: bool) -> None: ...

    @abstractmethod
    async def _fetch(self, symbols: set[str]) -> list[Quote]: ...

    async def _poll_volumes(self) -> None:  # noqa: B027
        """Where `_fetch` gives none."""

    async def _load_with_retry(self) -> None:
        for pause in back_off(self.retry_after, self.longest_retry):
            try:
                await self.load()
                return
            except MarketDataError as error:
                log.info("%s's %s symbols did not load: %s", self._title, self.market, error)
            await asyncio.sleep(pause)

    async def _stream(self) -> None:
        while True:
            if not self._available(self._watched):
                await self._resubscribe.wait()
                self._resubscribe.clear()
                continue
            socket = self._open_socket()
            try:
                await self._keep_subscribed(socket)
            finally:
                await socket.close()
            await asyncio.sleep(self.retry_after)

    async def _keep_subscribed(self, socket: Channel) -> None:
        socket.lost.add_done_callback(lambda _: self._resubscribe.set())
        subscribed: set[str] = set()
        while not socket.lost.done():
            self._resubscribe.clear()
            wanted = self._available(self._watched)
            if wanted == subscribed:
                await self._resubscribe.wait()
                continue
            missing = wanted - subscribed
            batch = sorted(missing or subscribed - wanted)[: self.symbols_per_message]
            self._ask_for(socket, batch, wanted=bool(missing))
            subscribed.symmetric_difference_update(batch)
            await asyncio.sleep(self.message_gap)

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
                for quote in await self._fetch(due) if due else ():
                    # A streamed price that overtook this answer is the newer one.
                    if quote.symbol in due and self._heard.get(quote.symbol, 0) <= started:
                        self._publish(quote)
            except MarketDataError as error:
                self._requested |= {symbol for symbol in due if self._heard.get(symbol, 0) < started}
                if time.monotonic() - max(self._heard.values(), default=0) >= self.silent_after:
                    self._report(error)
                await asyncio.sleep(self.retry_after)
                continue
            await set_within(self._poll_now, self.silent_after / 4)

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


def minute_of(moment: datetime) -> datetime:
    return moment.replace(second=0, microsecond=0)
