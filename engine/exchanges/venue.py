"""The one interface behind which an exchange hides. Another exchange is another `Venue`.

A write (`place`, `protect`, `cancel`, `prepare`) returns, raises `Rejected` or raises `Unknown`.
A read that fails raises a `VenueError`, which says nothing about any order.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, Protocol, runtime_checkable

from engine.money import ZERO
from engine.prices import Market
from engine.symbols import QUOTE
from engine.trading.orders import OrderSide, OrderType

Role = Literal["order", "stop", "target"]
PositionSide = Literal["long", "short"]
OrderStatus = Literal["open", "filled", "cancelled", "expired", "rejected"]
Reason = Literal[
    "rate_limit",
    "busy",  # the venue was too loaded to look at it
    "unreachable",  # a read that had to come first failed, so nothing was sent
    "clock",
    "key",
    "balance",
    "filter",
    "price_passed",  # the price is already beyond the stop or the target
    "duplicate",  # an open order has this client id
    "not_found",
    "market_closed",
    "nothing_to_reduce",
    "other",
]


class VenueError(Exception):
    """The message is safe to show. `retry_at` is set while the venue wants no calls."""

    def __init__(self, message: str, *, retry_at: datetime | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Rejected(VenueError):
    """Certainly not executed. `code` is the venue's own, or None if the call was never sent."""

    def __init__(
        self, message: str, reason: Reason, code: int | None = None, *, retry_at: datetime | None = None
    ) -> None:
        super().__init__(message, retry_at=retry_at)
        self.reason = reason
        self.code = code

    @property
    def passing(self) -> bool:
        """The request itself was never judged, so the same one may succeed later."""
        return self.reason in ("rate_limit", "busy", "unreachable", "clock")


class Unknown(VenueError):
    """May have been executed. Never resend: `find` the order, and see `Venue.settles_within`."""


@dataclass(frozen=True, slots=True)
class SymbolRules:
    symbol: str
    base: str
    quote: str
    trading: bool
    tick: Decimal
    step: Decimal
    min_quantity: Decimal
    max_quantity: Decimal | None  # of one order, a market order included
    min_notional: Decimal
    buy_band: tuple[Decimal, Decimal] | None  # multiples of the reference price
    sell_band: tuple[Decimal, Decimal] | None
    band_covers_triggers: bool  # otherwise it binds limit prices alone
    market_stop: bool
    max_brackets: int  # per symbol, the owner's own included; 0 if the symbol offers none
    delisted_at: datetime | None = None  # set once a delisting is announced
    digits: int | None = None  # the most significant digits of a price that is not whole
    min_reduction: Decimal = ZERO  # the least value of a futures order that closes only part of a position

    @classmethod
    def unlisted(cls, symbol: str, quote: str = QUOTE) -> "SymbolRules":
        """For a symbol that the venue no longer knows. It takes no order, and nothing is rounded."""
        base = symbol.removesuffix(quote)
        return cls(symbol, base, quote, False, ZERO, ZERO, ZERO, None, ZERO, None, None, False, False, 0)

    def round_quantity(self, quantity: Decimal) -> Decimal:
        """Always down, and to zero if need be."""
        return quantity - quantity % self.step if self.step else quantity

    def round_price(self, price: Decimal, *, up: bool = False) -> Decimal:
        tick = self.tick
        if self.digits and price:
            tick = max(tick, Decimal(10) ** min(0, price.adjusted() + 1 - self.digits))
        excess = price % tick if tick else ZERO
        return price - excess + (tick if up and excess else ZERO)

    def tradable(self, quantity: Decimal, price: Decimal) -> bool:
        """Whether an order of this size clears the minimums."""
        return quantity > 0 and quantity >= self.min_quantity and quantity * price >= self.min_notional

    def band(self, side: OrderSide, reference: Decimal) -> tuple[Decimal, Decimal] | None:
        """The lowest and highest price accepted, on the tick."""
        multiples = self.buy_band if side == "buy" else self.sell_band
        if multiples is None:
            return None
        return self.round_price(reference * multiples[0], up=True), self.round_price(reference * multiples[1])


@dataclass(frozen=True, slots=True)
class Ticker:
    bid: Decimal
    ask: Decimal
    last: Decimal
    reference: Decimal  # the centre of the price band


@dataclass(frozen=True, slots=True)
class OrderRef:
    """Names one of our orders. Store `venue_id` once it is known: it alone survives a cancel by hand."""

    symbol: str
    client_id: str  # letters and digits, 32 at most, and never used twice
    role: Role = "order"
    bracket_id: str | None = None  # our id for a stop and target that were placed together
    venue_id: str | None = None


@dataclass(frozen=True, slots=True)
class VenueOrder:
    ref: OrderRef  # with `venue_id` set
    status: OrderStatus  # any status can carry fills
    filled: Decimal
    order_id: str | None  # the id on its fills; None while a futures leg has not triggered
    triggered: bool = False  # a stop or futures target that has fired; if still open, it guards nothing
    withdrawn: bool = False  # it was still open when our cancel reached it
    stop_refused: bool = False  # it was taken without the stop that it carried


@dataclass(frozen=True, slots=True)
class FoundOrder:
    """An order as the venue lists it, whoever placed it."""

    symbol: str
    client_id: str  # the one that it was placed under, where that can be told
    venue_id: str
    side: OrderSide
    type: OrderType
    quantity: Decimal
    price: Decimal | None  # the limit, or the trigger
    position: PositionSide | None = None  # set in hedge mode


@dataclass(frozen=True, slots=True)
class BracketRequest:
    symbol: str
    side: OrderSide  # of the exit
    quantity: Decimal
    bracket_id: str
    stop_id: str
    stop: Decimal
    target_id: str | None = None
    target: Decimal | None = None

    def __post_init__(self) -> None:
        if (self.target is None) != (self.target_id is None):
            raise ValueError("A target needs both a price and an id")

    @property
    def stop_ref(self) -> OrderRef:
        return OrderRef(self.symbol, self.stop_id, "stop", self.bracket_id)

    @property
    def target_ref(self) -> OrderRef | None:
        return OrderRef(self.symbol, self.target_id, "target", self.bracket_id) if self.target_id else None


@dataclass(frozen=True, slots=True)
class Bracket:
    stop: VenueOrder
    target: VenueOrder | None = None
    target_error: Rejected | Unknown | None = None  # the stop stands, but its target was a second write


@dataclass(frozen=True, slots=True)
class VenueFill:
    trade_id: str  # unique within the symbol
    order_id: str
    side: OrderSide
    price: Decimal
    quantity: Decimal
    fee: Decimal
    fee_asset: str
    at: datetime
    position: PositionSide | None = None  # set in hedge mode
    sequence: int = 0  # its place within the millisecond, where trade ids do not count up

    def part(self, quantity: Decimal) -> "VenueFill":
        if quantity == self.quantity:
            return self
        return replace(self, quantity=quantity, fee=self.fee * quantity / self.quantity)


@dataclass(frozen=True, slots=True)
class Holding:
    """The account's, the owner's share included. A futures position is all free; a short is negative."""

    free: Decimal
    locked: Decimal = ZERO
    liquidation: Decimal | None = field(default=None, compare=False)  # the price, where the venue gives one
    sides: "tuple[Holding, Holding] | None" = None  # in hedge mode: the long and the short, both positive

    @classmethod
    def both(cls, long: "Holding", short: "Holding") -> "Holding":
        """An account in hedge mode. Its own quantity is the net of the two."""
        return cls(long.free - short.free, sides=(long, short))

    @property
    def hedged(self) -> bool:
        return self.sides is not None

    def of(self, side: PositionSide) -> "Holding":
        """That side's position. It is negative when a one-way account stands the other way."""
        if self.sides:
            return self.sides[side == "short"]
        facing = self if side == "long" else replace(self, free=-self.free, locked=-self.locked)
        return facing if facing.total > 0 else replace(facing, liquidation=None)

    @property
    def total(self) -> Decimal:
        return self.free + self.locked


@dataclass(frozen=True, slots=True)
class FundingPayment:
    payment_id: str
    amount: Decimal  # in the quote currency; negative when we paid
    at: datetime
    position: PositionSide | None = None  # set in hedge mode


@dataclass(frozen=True, slots=True)
class AccountFacts:
    can_trade: bool
    can_withdraw: bool | None  # None on a demo account, which does not report key rights
    ip_restricted: bool | None
    hedge_mode: bool
    cash: Decimal  # free, in the quote currency
    problem: str | None = None  # a setting of the account that would fail every entry, with its fix


@dataclass(frozen=True, slots=True)
class Wallet:
    total: Decimal  # in the quote currency, without open results or coins
    free: Decimal
    positions: dict[tuple[str, PositionSide], Decimal]  # by symbol and side; on spot, every coin


class Venue(Protocol):
    """One market of one account. Prices and quantities are sent as given: round them with `rules`.

    It may also name its `exchange`, and say that it `forgets_after` some time an order that never filled.
    """

    market: Market
    settles_within: timedelta  # this long after an Unknown, a repeated "not found" means it never arrived

    async def rules(self, symbol: str, *, fresh: bool = False) -> SymbolRules: ...

    async def ticker(self, symbol: str) -> Ticker: ...

    async def place(
        self,
        ref: OrderRef,
        side: OrderSide,
        quantity: Decimal,
        price: Decimal | None = None,
        *,
        reduce_only: bool = False,
        immediate: bool = False,
    ) -> VenueOrder:
        """A market order, or a limit at `price`. What an `immediate` limit cannot fill at once expires.

        In hedge mode, `side` and `reduce_only` together say which of the two positions is meant.
        """

    async def protect(self, request: BracketRequest) -> Bracket:
        """Raises only about the stop. On spot, either leg ends the other; on futures, cancel the survivor."""

    async def free_brackets(self, symbol: str) -> int:
        """How many more the symbol has room for, beside the stops of ours and of the owner."""

    async def find(self, ref: OrderRef) -> VenueOrder | None:
        """Reads lag: the answer may be an earlier state, or None for an order that was just placed."""

    async def find_alike(
        self, ref: OrderRef, side: OrderSide, quantity: Decimal, price: Decimal, since: datetime
    ) -> list[VenueOrder]:
        """Limits on these terms that traded and then lost their client id, as to a cancel by hand."""

    async def cancel(self, ref: OrderRef) -> VenueOrder:
        """The order's final state, which is `filled` after a lost race, or else Unknown. Safe to repeat."""

    async def fills(self, order: VenueOrder) -> list[VenueFill]:
        """Those visible so far. Ask again until they add up to `order.filled`."""

    async def trades(self, symbol: str, since: datetime) -> list[VenueFill]:
        """Every trade of the account, oldest first, whoever made it. Times are the venue's own."""

    async def holding(self, symbol: str) -> Holding: ...

    async def funding(self, symbol: str, since: datetime) -> list[FundingPayment]: ...

    async def prepare(self, symbol: str, leverage: int = 1) -> None:
        """Makes a futures symbol isolated, at this leverage. Check first that the owner holds none of it.

        Leave `leverage` out when it is 1, since a venue may be written without it.
        """

    async def account(self) -> AccountFacts: ...

    async def wait(self, seconds: float) -> set[str]:
        """Sleeps in real time, or returns early with the symbols whose orders changed since the last wait."""

    async def close(self) -> None: ...


@runtime_checkable
class Wallets(Protocol):
    """A venue that can show the whole account."""

    async def wallet(self) -> Wallet: ...


@runtime_checkable
class AttachesStops(Protocol):
    """A venue where a limit can carry a stop, which it places for what has filled and which only reduces."""

    most_triggers: int | None  # a symbol, where the desk's own stops and targets can come near it

    async def attaches_stops(self, symbol: str) -> bool:
        """Whether the account's settings allow it."""

    async def place_with_stop(
        self, ref: OrderRef, side: OrderSide, quantity: Decimal, price: Decimal, stop: Decimal
    ) -> VenueOrder: ...

    async def attached_stops(self, entry: OrderRef, filled: Decimal, since: datetime) -> list[FoundOrder]:
        """Those that show so far, open or ended, each under an `attached_id`."""


@runtime_checkable
class OrderHistory(Protocol):
    """A venue that can show orders of ours that the ledger lacks, as after a backup is restored."""

    def now(self) -> datetime:
        """The time by the venue's own clock, which its history goes by."""

    async def open_orders(self, symbol: str | None = None) -> list[FoundOrder]: ...

    async def order_behind(self, symbol: str, fill: VenueFill) -> FoundOrder: ...
