"""What the engine needs to know about a market, from an exchange or from candle files."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from engine.exchanges.venue import SymbolRules

Market = Literal["spot", "futures"]
STALE_PRICE_AFTER = timedelta(seconds=30)
INTERVALS = {
    "1m": timedelta(minutes=1),
    "5m": timedelta(minutes=5),
    "15m": timedelta(minutes=15),
    "1h": timedelta(hours=1),
    "4h": timedelta(hours=4),
    "1d": timedelta(days=1),
}


@dataclass(frozen=True, slots=True)
class Quote:
    symbol: str
    price: Decimal
    at: datetime  # when we received it
    volume_24h: Decimal | None = None  # in USDT
    change_24h_pct: Decimal | None = None
    change_1h_pct: Decimal | None = None


@dataclass(frozen=True, slots=True)
class Candle:
    opens_at: datetime
    closes_at: datetime  # the next candle's open
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    volume: Decimal

    @classmethod
    def flat(cls, price: Decimal, at: datetime) -> "Candle":
        """A single price, so that one set of rules serves ticks and candles."""
        return cls(at, at, price, price, price, price, Decimal(0))


@dataclass(frozen=True, slots=True)
class FundingRate:
    at: datetime
    rate: Decimal  # of a position's value, paid by longs


class Prices(Protocol):
    """Symbols are the market's own, written `BTCUSDT` or `1000PEPEUSDT`. Requests raise MarketDataError."""

    def listed(self) -> Collection[str] | None:
        """The tradable USDT symbols, or None while the list has not been loaded."""

    def quote(self, symbol: str) -> Quote | None:
        """The last price seen, however old."""

    def stale(self, symbol: str) -> bool:
        """True when an entry could not be filled at a current price."""

    async def price_at(self, symbol: str, moment: datetime) -> Decimal | None: ...

    async def candles(self, symbol: str, interval: str, start: datetime, end: datetime) -> list[Candle]:
        """Closed candles that open at or after `start` and before `end`, oldest first."""


class PriceStream(Prices, Protocol):
    def watch(self, symbols: Collection[str]) -> None:
        """Replaces the set of watched symbols. Those that the market lacks are left out."""

    def subscribe(self, listener: Callable[[Quote], None]) -> None:
        """The listener gets every price as it arrives."""

    async def candles_since(self, symbol: str, moment: datetime) -> list[Candle]:
        """One-minute candles, from the one that holds `moment` to the one still open."""

    async def funding_rate(self, symbol: str) -> Decimal | None:
        """None on spot."""

    async def funding_rates(self, symbol: str, start: datetime, end: datetime) -> list[FundingRate]:
        """Those that were paid from `start` to `end`, oldest first. None are on spot."""

    async def symbol_rules(self) -> Mapping[str, "SymbolRules"]:
        """The lot sizes and minimums of every symbol."""

    def request(self, symbol: str) -> None:
        """Asks for a fresh price now. It arrives through the listeners."""

    async def run(self) -> None:
        """Keeps prices coming until cancelled, through any outage, and then closes its connections."""
