"""One look at one executor, and what any executor's policy works with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from engine.clock import steady
from engine.exchanges.venue import OrderHistory, Rejected, SymbolRules, Venue, VenueError, VenueFill
from engine.live.order_details import is_attached, unseen
from engine.live.orders import Orders
from engine.prices import PriceStream
from engine.risk.guards import Guards
from engine.storage import kinds
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.executors import CloseReason, Executor
from engine.trading.ledger import Ledger
from engine.trading.orders import Order

# Seconds until the next look.
SOON = 0.5
LATER = 10.0

PROTECTION_GUARD = "protection"
# A fill is timed by the venue, and a close by our own clock, whose date can be wrong.
_CLOCKS_DIFFER_BY = timedelta(days=7)


@dataclass
class TradeTurn:
    executor_id: str
    ledger: Ledger
    guards: Guards
    venue: Venue
    orders: Orders
    prices: PriceStream
    forbidden: str | None  # why no order may be sent
    may_enter: bool  # everything from before the start has been reconciled
    timers: dict[str, datetime]  # in steady time, kept between turns; a restart only starts them again
    pause: float = LATER
    costs: Costs = DEFAULT_COSTS
    behind: bool = field(default=False, init=False)  # it may have orders that the record lacks
    failure: VenueError | None = field(default=None, init=False)

    @property
    def executor(self) -> Executor:
        """As it is now. Pause, Stop or a close can change it during any `await`."""
        return self.ledger.get(self.executor_id)

    @property
    def now(self) -> datetime:
        return self.ledger.db.clock.now()

    @property
    def venue_time(self) -> datetime:
        return self.venue.now() if isinstance(self.venue, OrderHistory) else self.now

    @property
    def steady(self) -> datetime:
        return steady(self.ledger.db.clock)

    def since(self, name: str, moment: datetime) -> timedelta:
        """The time since a stored moment, whatever has been done to the clock meanwhile."""
        return self.orders.since(self.executor_id, name, moment)

    def age(self, order: Order) -> timedelta:
        return self.orders.age(self.executor_id, order)

    async def rules(self, *, fresh: bool = False) -> SymbolRules:
        symbol = self.executor.symbol
        try:
            return await self.venue.rules(symbol, fresh=fresh)
        except Rejected as refusal:
            if refusal.reason != "market_closed":
                raise
            return SymbolRules.unlisted(symbol, self.executor.quote)

    @property
    def working(self) -> list[Order]:
        return [order for order in self.executor.orders if order.working]

    @property
    def unseen_entries(self) -> list[Order]:
        """They may yet turn out to have bought, so the executor cannot end."""
        return [order for order in self.executor.orders if order.role == "entry" and unseen(order)]

    @property
    def neighbours(self) -> list[Executor]:
        """Every active executor on this symbol in this account, itself included."""
        return sharing_symbol(self.ledger, self.executor)

    @property
    def sharers(self) -> list[Executor]:
        """The neighbours on its own side, which the exchange holds as one position."""
        return [other for other in self.neighbours if other.side == self.executor.side]

    def contemporaries(self, since: datetime) -> list[Executor]:
        """Those on this symbol in this account that hold something, or have traded since then."""
        own = self.executor
        ended = self.ledger.ended(own.agent, since=since - _CLOCKS_DIFFER_BY)
        return [
            other
            for other in {one.id: one for one in (*ended, *self.neighbours, own)}.values()
            if (other.symbol, other.place) == (own.symbol, own.place)
            and other.entry_fills
            and (other.active or any(fill.at >= since for fill in other.exit_fills))
        ]

    async def trades(self, since: datetime) -> list[VenueFill]:
        """The account's trades in its position, whoever made them."""
        return await self.orders.trades(self.executor, since)

    async def room(self, rules: SymbolRules) -> int:
        """How many brackets it may have in all. Another executor's resting entry has a claim on one."""
        free = await self.venue.free_brackets(rules.symbol)
        others = [other for other in self.neighbours if other.id != self.executor_id]
        theirs = [order.role for other in others for order in other.orders if order.working]
        # A position's rungs share one stop, while each of a grid's bids needs its own.
        bids = {
            (other.id, order.id if other.type == "grid" else None)
            for other in others
            for order in other.orders
            if order.working and order.role == "entry"
        }
        own = sum(order.role == "stop" and not is_attached(order) for order in self.working)
        # The venue's count can lag behind our own.
        return min(free + own, rules.max_brackets - theirs.count("stop")) - len(bids)

    def again_in(self, seconds: float) -> None:
        self.pause = min(self.pause, max(seconds, 0))

    def waited(self, timer: str) -> timedelta:
        """The time since this was first asked."""
        return self.steady - self.timers.setdefault(timer, self.steady)

    @contextmanager
    def carrying_on(self) -> Iterator[None]:
        """Keeps a failure for the end of the turn, so that it does not hold up what can still be done."""
        try:
            yield
        except VenueError as error:
            self.failure = self.failure or error

    async def cancel(self, orders: list[Order]) -> None:
        for order in orders:
            with self.carrying_on():
                await self.orders.cancel(self.executor_id, order.id)

    def must_exit(self, reason: CloseReason) -> None:
        if not self.executor.closing:
            self.ledger.amend(self.executor_id, "exit_due", closing=reason)

    def first_time(self, occasion: str) -> bool:
        """True once for each occasion, also across restarts. Call it in the transaction that announces."""
        key = f"announced:{self.executor_id}:{occasion}"
        if self.ledger.db.recall(key):
            return False
        self.ledger.db.remember(key, True)
        return True

    def alert_once(self, occasion: str, text: str) -> None:
        with self.ledger.db.transaction():
            if self.first_time(occasion):
                alert(self.ledger, self.executor, text)


def alert(ledger: Ledger, executor: Executor, text: str) -> None:
    reason = f"{executor.symbol} ({executor.mode}{executor.elsewhere}): {text}"
    ledger.db.announce(
        kinds.Trouble("alert", reason, trade_id=executor.id, symbol=executor.symbol), executor.agent
    )


def sharing_symbol(ledger: Ledger, executor: Executor) -> list[Executor]:
    return [other for other in ledger.active(symbol=executor.symbol) if other.place == executor.place]
