"""What a fill costs: in a simulation, and in the loss that a size is worked out from."""

from dataclasses import dataclass, replace
from decimal import Decimal

from engine.exchanges.registry import EXCHANGES
from engine.money import ZERO, fraction
from engine.trading.executors import Executor
from engine.trading.orders import OrderSide


@dataclass(frozen=True, slots=True)
class Costs:
    fee_pct: Decimal = Decimal("0.1")
    slippage_pct: Decimal = Decimal("0.1")

    def slipped(self, price: Decimal, side: OrderSide) -> Decimal:
        return price * (1 + (1 if side == "buy" else -1) * fraction(self.slippage_pct))

    def of(self, trade: Executor, *, resting: bool = False) -> "Costs":
        """Those of one of the trade's orders."""
        if trade.terms.costs == "flat":
            return self
        fees = EXCHANGES[trade.exchange].markets[trade.market]
        return Costs(fees.maker_pct, ZERO) if resting else replace(self, fee_pct=fees.taker_pct)


DEFAULT_COSTS = Costs()
