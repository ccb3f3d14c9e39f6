"""Orders and their fills."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from engine.money import ZERO

OrderSide = Literal["buy", "sell"]
OrderRole = Literal["entry", "stop", "target", "exit", "external"]
OrderType = Literal["market", "limit", "stop"]
# pending: stored, and perhaps sent. lost: the venue never got it.
OrderStatus = Literal["pending", "open", "filled", "cancelled", "rejected", "lost"]

ORDER_TRANSITIONS: dict[OrderStatus, tuple[OrderStatus, ...]] = {
    "pending": ("open", "filled", "cancelled", "rejected", "lost"),
    "open": ("filled", "cancelled", "rejected"),
    "cancelled": ("filled",),  # the cancel lost a race
    "lost": ("open", "filled", "cancelled"),  # the venue's reads lagged
    "filled": (),
    "rejected": (),
}
# The `detail` of an entry that is cancelled so that what is left of it can be sent again.
RENEWED = "Cancelled by the desk, to change its attached stop"
STOP_REFUSED = "The exchange refused its attached stop"


@dataclass(frozen=True, slots=True)
class Fill:
    id: str  # the venue's trade id; booking it twice changes nothing
    at: datetime
    price: Decimal
    quantity: Decimal
    fee: Decimal  # its value in the quote currency, whatever asset paid it
    base_fee: Decimal = ZERO  # coins withheld, when the fee was taken in the coin


@dataclass(frozen=True, slots=True)
class Order:
    id: str  # also the client order id
    role: OrderRole
    side: OrderSide
    type: OrderType
    quantity: Decimal
    created_at: datetime
    price: Decimal | None = None  # the limit, or a stop's trigger
    status: OrderStatus = "pending"
    tranche: str | None = None  # shared by a stop and the target that it is paired with
    venue_id: str | None = None
    detail: str | None = None
    fills: tuple[Fill, ...] = ()
    stop: Decimal | None = None  # attached to an entry; zero where a restored record cannot tell

    @property
    def filled(self) -> Decimal:
        return sum((fill.quantity for fill in self.fills), ZERO)

    @property
    def working(self) -> bool:
        return self.status in ("pending", "open")

    @property
    def renewed(self) -> bool:
        return self.status == "cancelled" and self.detail in (RENEWED, STOP_REFUSED)


def value_of(fills: Sequence[Fill]) -> Decimal:
    return sum((fill.price * fill.quantity for fill in fills), ZERO)


def average_price(fills: Sequence[Fill]) -> Decimal:
    if len({fill.price for fill in fills}) == 1:
        return fills[0].price
    return value_of(fills) / sum(fill.quantity for fill in fills)
