"""A futures position, its margin, and the brackets that limit its leverage."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

ZERO = Decimal(0)


class Tier(NamedTuple):
    cap: int  # the largest notional
    leverage: int  # the highest
    maintenance_rate: Decimal
    maintenance_amount: int  # Binance's `cum`, which joins the tiers without a jump


TIERS = (
    Tier(10_000, 50, Decimal("0.01"), 0),
    Tier(50_000, 20, Decimal("0.025"), 150),
    Tier(250_000, 10, Decimal("0.05"), 1_400),
    Tier(1_000_000, 5, Decimal("0.1"), 13_900),
    Tier(10**12, 1, Decimal("0.5"), 413_900),
)


@dataclass
class Position:
    """The one-way position also keeps the symbol's margin type and leverage, which bind both hedge sides."""

    amount: Decimal = ZERO  # negative when short
    entry: Decimal = ZERO
    margin: Decimal = ZERO
    margin_type: str = "CROSSED"
    leverage: int = 20

    @property
    def closing_side(self):
        return "SELL" if self.amount > 0 else "BUY"

    @property
    def bankruptcy_price(self):
        return self.entry - self.margin / self.amount

    def liquidation_price(self, tiers):
        """Where the margin left equals the maintenance margin. Zero if no price gets there."""
        size = abs(self.amount)
        for tier in tiers:
            cushion = self.margin + tier.maintenance_amount - self.amount * self.entry
            price = cushion / (size * tier.maintenance_rate - self.amount)
            if price * size <= tier.cap:
                break
        return max(ZERO, price)

    def trade(self, change, price, leverage):
        """Returns the profit that it realises."""
        size = abs(self.amount)
        closed = min(abs(change), size) if change * self.amount < 0 else ZERO
        profit = closed * (price - self.entry) * (1 if self.amount > 0 else -1)
        kept, opened = size - closed, abs(change) - closed
        self.margin = (self.margin * kept / size if kept else ZERO) + opened * price / leverage
        if opened:
            self.entry = (kept * self.entry + opened * price) / (kept + opened)
        self.amount += change
        return profit
