"""All that the desk knows of an exchange. One is cheap to import: its client loads when first opened."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal, Protocol

from engine.clock import Clock
from engine.errors import MarketDataError
from engine.exchanges.venue import Venue
from engine.prices import INTERVALS, Market, PriceStream
from engine.symbols import resolve


class RegionBlocked(MarketDataError):
    """The exchange answers, and refuses this machine's region."""


class CandlesNotKept(MarketDataError):
    """The period begins before the oldest candle that the exchange keeps."""

    def __init__(self, message: str, oldest: datetime) -> None:
        super().__init__(message)
        self.oldest = oldest


@dataclass(frozen=True, slots=True)
class Fees:
    maker_pct: Decimal
    taker_pct: Decimal


class ExchangePrices(PriceStream, Protocol):
    """One market's public data. Its symbols are the coin and the quote currency, as `1000PEPEUSDT`."""

    problem: str | None  # why prices are down

    async def load(self) -> None:
        """Reads what the market lists."""

    async def server_time(self) -> datetime: ...

    async def close(self) -> None: ...


class Exchange(ABC):
    name: str  # in settings and paths
    title: str  # in messages
    quote: str
    markets: Mapping[Market, Fees]  # those that it offers, with a new account's fees
    keys: tuple[str, ...] = ("API_KEY", "API_SECRET")
    live_markets: tuple[Market, ...] = ("spot", "futures")  # those that take orders, in `demo` and `live`
    demo_title = "demo account"
    candles_kept: int | None = None  # of each interval, where older ones are dropped
    # When a stop that an entry carries is placed, if one can: at each fill, or only once the entry has ended.
    attached_stop: Literal["each fill", "at the end"] | None = None
    attaches_only_hedged = False  # in one-way mode, that stop might open a position the other way

    def live_problem(self, market: Market) -> str | None:
        """Why no order can be sent to this market."""
        if market in self.live_markets:
            return None
        return (
            f"On {self.title} the desk sends orders to perpetual futures only, and trades {market} on paper. "
            "Set `market: futures` or `mode: paper` in agent.md."
        )

    @property
    def downtime_cover(self) -> str:
        """For the owner: what an attached stop guards."""
        partial = "may have" if self.attached_stop == "each fill" else "has"
        return (
            "While the desk is down, that stop guards an entry that fills completely. "
            f"A partial fill {partial} no stop until the desk is back."
        )

    def oldest_candle(self, interval: str, now: datetime) -> datetime | None:
        """Asking for an earlier one raises CandlesNotKept. None where all are kept."""
        # Less the open one, and one for a clock that runs late.
        return now - (self.candles_kept - 2) * INTERVALS[interval] if self.candles_kept else None

    def key_names(self, *, demo: bool) -> list[str]:
        """The settings that hold its keys."""
        return [f"{self.name.upper()}_{'DEMO_' if demo else ''}{key}" for key in self.keys]

    def resolve(self, symbol: str, listed: Collection[str] | None) -> str | None:
        """The listed spelling of a symbol."""
        return resolve(symbol, listed or (), self.quote)

    @abstractmethod
    def prices(self, market: Market, clock: Clock, url: str | None, *, demo: bool = False) -> ExchangePrices:
        """`url` replaces the scheme, host and port of every address."""

    @abstractmethod
    def venue(self, prices: ExchangePrices, keys: Sequence[str | None]) -> Venue:
        """Sends orders to where these prices come from, under one rate limit. Keys may be missing."""
