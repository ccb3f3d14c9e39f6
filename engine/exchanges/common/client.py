"""An exchange's raw routes through ccxt, which signs and carries each call and does nothing more.

ccxt's unified calls are left out: they use floats, default to cross margin, and send writes unasked.
"""

import asyncio
import json
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar, Self

import aiohttp

from engine.clock import Clock, from_millis, steady, to_millis
from engine.exchanges.common.wire import Channel, Hold, Receiver, number, reading, repointed, safe
from engine.exchanges.exchange import Exchange
from engine.exchanges.venue import Reason, Rejected, SymbolRules, Ticker, Unknown, VenueError
from engine.money import exact
from engine.prices import INTERVALS, Candle, Market, Quote
from engine.secrets import hide, scrub

Levels = list[tuple[Decimal, Decimal]]
_RESYNC_AFTER = timedelta(minutes=30)
_TIMEOUT_MILLIS = 15_000
_REGION = re.compile(r"your (country|region|location)|restricted (location|jurisdiction)", re.IGNORECASE)
_EVERY_ROUTE = ""


class Blocked(Rejected):
    """The exchange refuses this machine's region."""


class Failure(Exception):
    """An answer that is not a success. `code` is the exchange's own, or 0 where it gives only words."""

    def __init__(self, text: str, code: int | None = None, status: int = 200, retry_after: str = "") -> None:
        super().__init__(text)
        self.text, self.code, self.status, self.retry_after = text, code, status, retry_after


@dataclass(frozen=True, slots=True)
class Listing:
    rules: SymbolRules  # in coins, under the desk's own symbol
    name: str  # the exchange's
    coins: Decimal = Decimal(1)  # in one contract
    index: int = 0  # where orders name a symbol by number


class Bare:
    """Goes before a ccxt class, and takes its opinions out."""

    timestamp: Callable[[], int]
    receivers: dict[str, Receiver]

    def nonce(self) -> int:
        return self.timestamp()

    def parse_json(self, text: str) -> Any:
        try:
            return json.loads(text, parse_float=Decimal)
        except ValueError:
            return None

    def handle_errors(
        self, status: int, reason: str, url: str, method: str, headers: Any, text: str, body: Any, *_: Any
    ) -> None:
        if status >= 300 or body is None:
            wait = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
            raise Failure(text, None, status, wait)

    def route_message(self, client: Any, message: Any) -> None:
        client.lastPong = time.time() * 1000  # ccxt drops a socket that has not answered its ping
        if isinstance(message, dict) and (receiver := self.receivers.get(client.url)):
            receiver(message)


class Client(ABC):
    """One market. Its public calls may raise what `readable` turns into a VenueError."""

    library: ClassVar[Callable[[dict[str, Any]], Any]]
    credentials: ClassVar[tuple[str, ...]]  # ccxt's names for `Exchange.keys`
    advice: ClassVar[dict[int, str]] = {}
    region_codes: ClassVar[Collection[int]] = ()
    route_hold: ClassVar[float] = 0  # seconds, where each route has a rate limit of its own
    history_burst: ClassVar[float] = 1  # seconds' worth of history that is read with no pause

    def __init__(
        self,
        exchange: Exchange,
        market: Market,
        clock: Clock,
        *,
        url: str | None = None,
        demo: bool = False,
        keys: Sequence[str | None] = (),
        session: aiohttp.ClientSession | None = None,
    ) -> None:
        self.exchange, self.market, self.clock, self.demo, self._url = exchange, market, clock, demo, url
        self.keys = [(key or "").strip() for key in keys]
        for key in self.keys:
            hide(key)
        self.listings: dict[str, Listing] = {}  # also those that were listed earlier
        self.symbols: dict[str, str] = {}  # by the exchange's names
        self.listed_at: datetime | None = None
        self._holds: dict[str, Hold] = defaultdict(lambda: Hold(clock, exchange.title))
        self._offset = clock.now() - steady(clock)
        self._synced_at: datetime | None = None
        self._history_due = 0.0
        self.ccxt = type(self).library(
            {
                **dict(zip(self.credentials, self.keys, strict=False)),
                "timeout": _TIMEOUT_MILLIS,
                "timeout_on_exit": 0,
                "enableRateLimit": False,  # its limiter would queue an exit behind reads
                "options": {"maxRetriesOnFailure": 0},
                **({"session": session, "ssl_context": True} if session else {}),
            }
        )
        self.ccxt.timestamp = lambda: to_millis(self.now())
        self.ccxt.receivers = {}
        if demo:
            self._use_demo()
        if url:
            self.ccxt.urls["api"] = repointed(self.ccxt.urls["api"], url)

    def with_keys(self, keys: Sequence[str | None]) -> Self:
        """Limits go by address, so the two share their holds."""
        keyed = type(self)(self.exchange, self.market, self.clock, url=self._url, demo=self.demo, keys=keys)
        keyed._holds = self._holds
        return keyed

    def readable(self) -> AbstractContextManager[None]:
        return reading(self.exchange.title)

    def now(self) -> datetime:
        """The exchange's time, as last measured."""
        return steady(self.clock) + self._offset

    async def sync_time(self) -> datetime:
        with self.readable():
            server_time = from_millis(int(await self._time()))
        self._synced_at = steady(self.clock)
        self._offset = server_time - self._synced_at
        return server_time

    async def load(self, wanted: str | None = None) -> dict[str, SymbolRules]:
        """What the market lists now. A symbol that has left is remembered, so that its trades can be read."""
        with self.readable():
            found = {one.rules.symbol: one for one in await self._listings(wanted)}
        if not found:
            raise Unknown(f"{self.exchange.title} listed no symbols")
        for symbol in self.listings.keys() - found.keys():
            old = self.listings[symbol]
            self.listings[symbol] = replace(old, rules=replace(old.rules, trading=False))
        self.listings |= found
        self.symbols |= {one.name: symbol for symbol, one in found.items()}
        self.listed_at = steady(self.clock)
        return {symbol: one.rules for symbol, one in found.items()}

    async def listing(self, symbol: str) -> Listing:
        if symbol not in self.listings:
            await self.load(symbol)
        if symbol not in self.listings:
            raise Rejected(f"{self.exchange.title} {self.market} does not list {symbol}", "market_closed")
        return self.listings[symbol]

    async def public(self, path: str, **params: Any) -> Any:
        return await self.send("public", "GET", path, params)

    async def get(self, path: str, **params: Any) -> Any:
        await self.may_sign()
        try:
            return await self.send("private", "GET", path, params)
        except Rejected as refusal:
            if refusal.reason != "clock":
                raise
        await self.may_sign()
        return await self.send("private", "GET", path, params)

    async def post(self, path: str, body: Any) -> Any:
        """Sent once, whatever the answer. Unlike a DELETE, a POST is never repeated by aiohttp."""
        await self.may_sign()
        return await self.send("private", "POST", path, body)

    def check_keys(self) -> None:
        if problem := self.exchange.live_problem(self.market):
            raise Rejected(problem, "other")
        if not (self.keys and all(self.keys)):
            raise Rejected(f"Set {' and '.join(self.exchange.key_names(demo=self.demo))}", "key")

    async def may_sign(self) -> None:
        self.check_keys()
        if self._synced_at is None or steady(self.clock) - self._synced_at > _RESYNC_AFTER:
            try:
                await self.sync_time()
            except Unknown as error:
                raise not_sent(error) from None

    def check_holds(self, route: str) -> None:
        self._holds[_EVERY_ROUTE].check()
        self._holds[route].check()

    async def send(self, api: str, method: str, path: str, params: Any) -> Any:
        self.check_holds(route := f"{method} {path}")
        # Raised outside the handlers, so that no chained error carries a signed request into a traceback.
        error: VenueError
        try:
            return self._unwrap(await self.ccxt.request(path, [api], method, _plain(params)))
        except Failure as failure:
            error = self._outcome(self._coded(failure), route)
        except Exception as failure:
            error = Unknown(
                f"{self.exchange.title} did not answer ({type(failure).__name__}: {safe(failure)})"
            )
        raise error

    async def pace(self, seconds: float) -> None:
        """Spreads out reads of history, so that they leave room in the rate limit for orders."""
        now = time.monotonic()
        self._history_due = max(self._history_due, now - self.history_burst) + seconds
        await asyncio.sleep(max(0, self._history_due - now))

    def open_socket(self, url: str, receiver: Receiver) -> Channel:
        return Channel(self.ccxt, self.ccxt.implode_hostname(url), receiver)

    def quote(self, name: str, price: Any, turnover: Any, day_ago: Any) -> list[Quote]:
        """Empty for a symbol that is not ours, or has no price."""
        if name not in self.symbols or not price:
            return []
        change = (number(price) / number(day_ago) - 1) * 100 if number(day_ago or 0) else None
        volume = None if turnover in (None, "") else number(turnover)
        return [Quote(self.symbols[name], number(price), self.clock.now(), volume, change)]

    async def close(self) -> None:
        await self.ccxt.close()

    def _coded(self, failure: Failure) -> Failure:
        """An HTTP error can carry one of the exchange's own codes."""
        try:
            if failure.code is None:
                self._unwrap(json.loads(failure.text))
        except Failure as inner:
            return Failure(inner.text, inner.code, failure.status, failure.retry_after)
        except (LookupError, TypeError, ValueError, AttributeError):
            return failure
        return failure

    def _outcome(self, failure: Failure, route: str) -> VenueError:
        title, code, status = self.exchange.title, failure.code, failure.status
        if status == 451 or code in self.region_codes or (status == 403 and _REGION.search(failure.text)):
            sign = f"code {code}" if code else f"HTTP {status}"
            fix = f"Run the desk from a region that {title} serves."
            return Blocked(f"{title} does not serve this server's region ({sign}). {fix}", "other", code)
        reason: Reason | None = None
        if status < 500:
            by_status: dict[int, Reason] = {401: "key", 429: "rate_limit"}
            reason = (None if code is None else self._reason(code, failure.text)) or by_status.get(status)
        if reason == "clock":
            self._synced_at = None
        is_routes_own = reason == "rate_limit" and code is not None and self.route_hold
        hold = self._holds[route if is_routes_own else _EVERY_ROUTE]
        if failure.retry_after.isdecimal():
            hold.close_for(int(failure.retry_after))
        elif is_routes_own:
            hold.close_for(self.route_hold)
        elif status in (403, 429):
            hold.close_for(self._hold_seconds(failure))
        said = f"HTTP {status}" if code is None else scrub(failure.text[:300]).rstrip(".")
        said += f" (code {code})" if code else ""
        message = ". ".join(filter(None, (f"{title} answered: {said}", self.advice.get(code or 0))))
        if reason:
            return Rejected(message, reason, status if code is None else code, retry_at=hold.closed_until)
        return Unknown(message, retry_at=hold.closed_until)

    def _hold_seconds(self, failure: Failure) -> float:
        return 10 if failure.status == 429 else 60

    def _use_demo(self) -> None:
        self.ccxt.set_sandbox_mode(True)

    @abstractmethod
    def _unwrap(self, body: Any) -> Any:
        """What was asked for, or else raises Failure."""

    @abstractmethod
    def _reason(self, code: int, text: str) -> Reason | None:
        """None unless the call was certainly not executed."""

    @abstractmethod
    async def _time(self) -> int | str: ...

    @abstractmethod
    async def _listings(self, wanted: str | None) -> list[Listing]: ...

    @abstractmethod
    async def quotes(self, listings: list[Listing]) -> list[Quote]:
        """At least these, with the day's volume."""

    @abstractmethod
    async def ticker(self, listing: Listing) -> Ticker: ...

    @abstractmethod
    async def order_book(self, listing: Listing, depth: int) -> tuple[Levels, Levels]: ...

    @abstractmethod
    async def candles(self, listing: Listing, interval: str, start: datetime, end: datetime) -> list[Candle]:
        """The newest page of those that open before `end`, in any order."""

    @abstractmethod
    async def funding_rate(self, listing: Listing) -> Decimal | None: ...

    @abstractmethod
    async def funding_rates(self, listing: Listing, start: datetime, end: datetime) -> dict[int, Decimal]:
        """By their times in milliseconds. Some may lie outside the period."""

    @abstractmethod
    def price_socket(self, receiver: Receiver) -> Channel: ...

    @abstractmethod
    def subscriptions(self, verb: str, names: list[str]) -> list[object]:
        """The messages that `subscribe` to these prices, or `unsubscribe`."""

    @abstractmethod
    def streamed(self, message: dict[str, Any]) -> list[Quote]: ...


def not_sent(error: VenueError) -> Rejected:
    """For a write that never left, because a read before it failed."""
    return Rejected(f"Not sent. {error}", "unreachable", retry_at=error.retry_at)


def candle(interval: str, opens: Any, *values: Any) -> Candle:
    """The values are open, high, low, close, and volume in coins."""
    opens_at = from_millis(int(opens))
    return Candle(opens_at, opens_at + INTERVALS[interval], *map(number, values))


def reasons(table: dict[Reason, Collection[int]]) -> dict[int, Reason]:
    return {code: reason for reason, codes in table.items() for code in codes}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(one) for name, one in value.items() if one is not None}
    if isinstance(value, datetime):
        return to_millis(value)
    return exact(value) if isinstance(value, Decimal) else value
