"""What open positions are worth now. One with no price has no figure: its entry is no stand-in."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from engine.money import ZERO
from engine.risk.gate import Engine
from engine.trading.executors import Executor


@dataclass(frozen=True, slots=True)
class OpenResult:
    pnl: Decimal | None  # None while a position has no price
    stale: bool  # a price is missing, or old


def open_result_of(engine: Engine, trades: Iterable[Executor]) -> OpenResult:
    priced = [(trade, engine.price(trade)) for trade in trades if trade.status == "open"]
    if any(price is None for _, price in priced):
        return OpenResult(None, stale=True)
    pnl = sum((trade.pnl(price) for trade, price in priced), ZERO)
    return OpenResult(pnl, any(engine.price_is_stale(trade) for trade, _ in priced))
