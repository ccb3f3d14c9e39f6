"""What the gate needs from whoever carries out its trades."""

from collections.abc import Callable
from typing import Protocol, cast, runtime_checkable

from engine.exchanges import DEFAULT_EXCHANGE
from engine.prices import Market, Prices
from engine.trading.executors import Executor
from engine.trading.terms import Mode, Place

# A broker acts when it hears one of these. The ledger, not the event, says what to do.
COMMAND_EVENTS = frozenset(
    {"trade_queued", "trade_approved", "close_queued", "entry_withdrawn", "trade_revised"}
)


class Broker(Protocol):
    @property
    def prices(self) -> Prices: ...

    def check_entry(self, executor: Executor) -> None:
        """Raises Refusal for an entry that this broker cannot take. It runs inside the gate's transaction."""


@runtime_checkable
class CatchesUp(Protocol):
    def is_behind(self, symbol: str) -> bool:
        """Whether prices that were missed have yet to be played against its trades."""


# It takes a mode and a market, and may take an exchange too, with the default one as its default.
Brokers = Callable[[Mode, Market], Broker]


def broker_at(brokers: Brokers, place: Place) -> Broker:
    """The default exchange goes unsaid. So a callback of two arguments serves that one, and never another."""
    named = place[:2] if place.exchange == DEFAULT_EXCHANGE else place
    return cast("Callable[..., Broker]", brokers)(*named)


def no_broker(mode: Mode, market: Market, exchange: str = DEFAULT_EXCHANGE) -> Broker:
    """For an engine that only reads the record."""
    raise RuntimeError("This engine only reads the record, and has no broker")
