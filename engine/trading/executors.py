"""An executor is one managed trade. Its quantity, prices and P&L are derived from its fills."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.money import ZERO
from engine.prices import Market
from engine.trading.orders import Fill, Order, OrderRole, OrderSide, average_price, value_of
from engine.trading.terms import Mode, Place, Terms

Side = Literal["long", "short"]
ExecutorType = Literal["position", "grid"]
Status = Literal["queued", "waiting", "open", "closed", "cancelled", "failed"]
CloseReason = Literal["take_profit", "stop_loss", "time_limit", "closed", "external", "end_of_data"]

TRANSITIONS: dict[Status, tuple[Status, ...]] = {
    "waiting": ("queued", "open", "cancelled", "failed"),
    "queued": ("open", "cancelled", "failed"),
    "open": ("closed",),
    "closed": (),
    "cancelled": (),
    "failed": (),
}
_PNL_STEP = Decimal("1e-8")


class IllegalTransition(RuntimeError):
    pass


@dataclass(frozen=True, slots=True)
class Source:
    """The post or directive that backs an entry."""

    key: str  # the same for a post and its reposts
    channel: str | None = None
    channel_id: int | None = None
    post_id: int | None = None
    version_id: int | None = None
    posted_at: datetime | None = None
    directive_id: int | None = None
    flagged: bool = False  # the post does not name the symbol, or its numbers are `unchecked`
    unchecked: bool = False  # a model read the numbers from the post's picture
    by_owner: bool = False  # the owner did it by hand, and no decider


@dataclass(frozen=True, slots=True)
class PostedLevels:
    """A call's own prices, in the market's units."""

    zone: tuple[Decimal, Decimal] | None
    stop: Decimal | None
    targets: tuple[Decimal, ...]
    entries: tuple[Decimal, ...] = ()  # a ladder's prices, where they are more than the zone's edges
    then: Decimal | None = None  # the price when it was posted
    breakout: bool = False  # it says so, as in "buy above"


@dataclass(frozen=True, slots=True)
class Revision:
    """A change to a trade that is under way, as a follow-up asks for it."""

    stop: Decimal | Literal["entry"] | None = None
    targets: tuple[Decimal, ...] = ()
    entries: tuple[Decimal, ...] = ()
    close_percent: Decimal | None = None
    cancel_entries: bool = False
    note: str = ""
    source: Source | None = None
    state: Literal["obeyed", "waiting", "dropped"] = "obeyed"  # waiting: for the owner's Approve
    at: datetime | None = None  # when it came to that state
    stop_before: Decimal | None = None


@dataclass(frozen=True)
class Executor:
    id: str  # the signal id
    type: ExecutorType
    agent: str
    mode: Mode
    market: Market
    symbol: str
    side: Side
    status: Status
    note: str
    cost: Decimal  # as stored; ask for `margin` or `size`
    terms: Terms
    created_at: datetime
    source: Source | None = None
    posted: PostedLevels | None = None
    tick_id: int | None = None
    waiting_for: Literal["approval", "zone"] | None = None  # an open trade's later entries can wait too
    expires_at: datetime | None = None  # when the wait ends
    offered_price: Decimal | None = None  # the price that the owner was asked to approve
    queued_at: datetime | None = None  # when it was cleared to enter at market
    approach: Literal["above", "below"] | None = None  # where the price waits outside the zone
    grid_centre: Decimal | None = None
    opened_at: datetime | None = None
    stop_loss: Decimal | None = None
    targets: tuple[Decimal, ...] = ()  # nearest first
    best_mark: Decimal | None = None
    worst_mark: Decimal | None = None
    closing: CloseReason | None = None  # an exit has been asked for
    close_note: str | None = None
    closed_at: datetime | None = None
    close_reason: CloseReason | None = None
    detail: str | None = None  # why it ended, where the reason alone does not say
    orders: tuple[Order, ...] = ()
    funding: Decimal = ZERO
    exchange: str = DEFAULT_EXCHANGE
    leverage: int = 1
    initial_stop: Decimal | None = None
    risk: Decimal | None = None  # the loss at the stop, when it was accepted
    revisions: tuple[Revision, ...] = ()
    # The latest follow-up has this much sold in all, and the targets after `targets_done` divide the rest.
    trimmed: Decimal = ZERO
    targets_done: int = 0

    @cached_property
    def place(self) -> Place:
        return Place(self.mode, self.market, self.exchange)

    @property
    def quote(self) -> str:
        """The currency of its amounts."""
        return EXCHANGES[self.exchange].quote

    @property
    def elsewhere(self) -> str:
        """For a heading, as " on Bybit". The default exchange goes unsaid."""
        return "" if self.exchange == DEFAULT_EXCHANGE else f" on {EXCHANGES[self.exchange].title}"

    @property
    def active(self) -> bool:
        return bool(TRANSITIONS[self.status])

    @property
    def margin(self) -> Decimal:
        """What it ties up of the agent's capital."""
        return self.cost / self.leverage

    @property
    def size(self) -> Decimal:
        """What it buys or sells in all, in the quote currency."""
        return self.cost

    @property
    def label(self) -> str:
        """long, short or grid."""
        return "grid" if self.type == "grid" else self.side

    @property
    def direction(self) -> int:
        return 1 if self.side == "long" else -1

    @property
    def entry_side(self) -> OrderSide:
        return "buy" if self.side == "long" else "sell"

    @property
    def exit_side(self) -> OrderSide:
        return "sell" if self.side == "long" else "buy"

    @cached_property
    def entry_fills(self) -> list[Fill]:
        return [fill for order in self.orders if order.side == self.entry_side for fill in order.fills]

    @cached_property
    def exit_fills(self) -> list[Fill]:
        return [fill for order in self.orders if order.side == self.exit_side for fill in order.fills]

    @cached_property
    def quantity(self) -> Decimal:
        return sum((fill.quantity for fill in self.entry_fills), ZERO)

    @cached_property
    def sold(self) -> Decimal:
        return sum((fill.quantity for fill in self.exit_fills), ZERO)

    @property
    def to_trim(self) -> Decimal:
        """What a partial close has yet to sell."""
        return max(min(self.trimmed - self.sold, self.held), ZERO)

    @property
    def proposal(self) -> Revision | None:
        """The follow-up that waits for the owner's Approve."""
        waiting = (one for one in self.revisions if one.state == "waiting")
        return next(waiting, None) if self.active and not self.closing else None

    @cached_property
    def held(self) -> Decimal:
        """What is still ours, net of fees taken in the coin. Once closed, this is dust."""
        withheld = sum(fill.base_fee for fill in self.entry_fills + self.exit_fills)
        return self.quantity - withheld - self.sold

    @cached_property
    def entry_price(self) -> Decimal | None:
        return average_price(self.entry_fills) if self.entry_fills else None

    @cached_property
    def exit_price(self) -> Decimal | None:
        return average_price(self.exit_fills) if self.exit_fills else None

    @cached_property
    def fees(self) -> Decimal:
        return sum((fill.fee for fill in self.entry_fills + self.exit_fills), ZERO)

    @cached_property
    def deadline(self) -> datetime | None:
        return self.opened_at and self.opened_at + timedelta(hours=float(self.terms.max_hold_hours))

    @cached_property
    def _cash_flow(self) -> Decimal:
        # A fee taken in the coin already shows as fewer coins held.
        paid = sum(fill.fee for fill in self.entry_fills + self.exit_fills if not fill.base_fee)
        return self.direction * (value_of(self.exit_fills) - value_of(self.entry_fills)) - paid + self.funding

    def pnl(self, price: Decimal | None = None) -> Decimal:
        """Net of the fees paid and of funding, with what is held valued at `price`."""
        mark = (price or self.entry_price) if self.active else (self.exit_price or self.entry_price)
        return (self._cash_flow + self.direction * self.held * (mark or ZERO)).quantize(_PNL_STEP)

    def next_order_id(self, role: OrderRole) -> str:
        """The first order carries the signal id itself."""
        return f"{self.id}{role[0]}{len(self.orders)}" if self.orders else self.id

    def beyond(self, price: Decimal, level: Decimal) -> bool:
        """True when `price` is at `level`, or past it in this trade's favour."""
        return self.direction * (price - level) >= 0

    def as_trade(self, price: Decimal | None = None) -> dict[str, Any]:
        """The public form of a trade."""
        source, closed = self.source, self.status == "closed"
        from_post = source is not None and source.post_id is not None
        fills = [(order.side, fill) for order in self.orders for fill in order.fills]
        return {
            "id": self.id,
            "agent": self.agent,
            "type": self.type,
            "mode": self.mode,
            "market": self.market,
            "symbol": self.symbol,
            "side": self.side,
            "status": self.status,
            "note": self.note,
            "source": {"channel": source.channel, "post_id": source.post_id}
            if source and from_post
            else None,
            "flagged": bool(source and source.flagged)
            or any(one.source and one.source.unchecked for one in self.revisions),
            "quantity": self.quantity or None,
            "entry_price": self.entry_price,
            "opened_at": self.opened_at,
            "take_profit": self.targets[0] if self.targets else None,
            "targets": self.targets,
            "stop_loss": self.stop_loss,
            "exit_price": self.exit_price if closed else None,
            "closed_at": self.closed_at,
            "close_reason": self.close_reason,
            "close_note": self.close_note,
            "detail": self.detail,
            "fees": self.fees,
            "funding": self.funding,
            "dust": self.held if closed else None,
            "pnl": self.pnl(price) if closed or (price and self.status == "open") else None,
            "exchange": self.exchange,
            "quote": self.quote,
            "leverage": self.leverage,
            "initial_stop": self.initial_stop,
            "risk": self.risk,
            "fills": [
                {"side": side, "quantity": fill.quantity, "price": fill.price, "fee": fill.fee, "at": fill.at}
                for side, fill in sorted(fills, key=lambda one: one[1].at)
            ],
        }
