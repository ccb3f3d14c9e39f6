"""Linear perpetuals on isolated margin. A stop and its target are two reduce-only trigger orders."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar

from engine.clock import steady
from engine.exchanges.common.account_stream import AccountStream
from engine.exchanges.common.client import Client, Listing, not_sent
from engine.exchanges.common.wire import Channel
from engine.exchanges.venue import (
    AccountFacts,
    Bracket,
    BracketRequest,
    FoundOrder,
    FundingPayment,
    Holding,
    OrderRef,
    PositionSide,
    Rejected,
    SymbolRules,
    Ticker,
    Unknown,
    VenueError,
    VenueFill,
    VenueOrder,
    Wallet,
)
from engine.money import ZERO
from engine.trading.orders import OrderSide

log = logging.getLogger(__name__)
_RULES_LAST = timedelta(minutes=5)
_RULES_RETRIED_AFTER = timedelta(minutes=1)
_ORDER_SHOWS_WITHIN = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class NewOrder:
    ref: OrderRef
    side: OrderSide
    quantity: Decimal
    price: Decimal | None = None
    trigger: Decimal | None = None
    reduce_only: bool = True
    immediate: bool = False
    stop: Decimal | None = None  # attached to it

    @property
    def position(self) -> PositionSide:
        return "long" if (self.side == "buy") != self.reduce_only else "short"


@dataclass(frozen=True, slots=True)
class Position:
    name: str  # the exchange's
    amount: Decimal  # in contracts; negative when short
    liquidation: Decimal | None


class Perpetuals(ABC):
    """A `Venue` with every extra. Its subclasses may fail in any way on an odd answer."""

    client_type: ClassVar[type[Client]]
    settles_within = timedelta(seconds=15)
    forgets_after = timedelta(days=1)
    cancel_shows_within = 0.2  # seconds
    most_triggers: int | None = None

    def __init__(self, client: Client) -> None:
        self.client, self.market, self.exchange = client, client.market, client.exchange.name
        self._title = client.exchange.title
        self.stream = AccountStream(self._title, self._open_stream)
        self._hedged: dict[str, bool] = {}  # each symbol's position mode, as last seen

    async def rules(self, symbol: str, *, fresh: bool = False) -> SymbolRules:
        client = self.client
        is_old = client.listed_at is None or steady(client.clock) - client.listed_at > _RULES_LAST
        if symbol in client.listings and (fresh or is_old):
            try:
                await client.load(symbol)
            except VenueError as error:
                if fresh:
                    raise
                client.listed_at = steady(client.clock) - _RULES_LAST + _RULES_RETRIED_AFTER
                log.info("%s's older rules stay in use: %s", self._title, error)  # no stop waits for these
        return (await client.listing(symbol)).rules

    async def ticker(self, symbol: str) -> Ticker:
        with self.client.readable():
            return await self.client.ticker(await self.client.listing(symbol))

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
        return await self._place(NewOrder(ref, side, quantity, price, None, reduce_only, immediate))

    async def attaches_stops(self, symbol: str) -> bool:
        if not self.client.exchange.attaches_only_hedged:
            return self.client.exchange.attached_stop is not None
        with self.client.readable():
            return await self._in_hedge_mode(await self.client.listing(symbol))

    async def place_with_stop(
        self, ref: OrderRef, side: OrderSide, quantity: Decimal, price: Decimal, stop: Decimal
    ) -> VenueOrder:
        return await self._place(NewOrder(ref, side, quantity, price, reduce_only=False, stop=stop))

    async def attached_stops(self, entry: OrderRef, filled: Decimal, since: datetime) -> list[FoundOrder]:
        with self.client.readable():
            return await self._attached(await self.client.listing(entry.symbol), entry, filled, since)

    async def protect(self, request: BracketRequest) -> Bracket:
        stop = await self._place_leg(request, request.stop_ref, request.stop)
        if request.target_ref is None or request.target is None:
            return Bracket(stop)
        try:
            return Bracket(stop, await self._place_leg(request, request.target_ref, request.target))
        except (Rejected, Unknown) as error:
            return Bracket(stop, target_error=error)

    async def free_brackets(self, symbol: str) -> int:
        """The exchange allows far more than the desk uses."""
        return (await self.rules(symbol)).max_brackets

    async def find(self, ref: OrderRef) -> VenueOrder | None:
        with self.client.readable():
            return await self._find(await self.client.listing(ref.symbol), ref)

    async def find_alike(
        self, ref: OrderRef, side: OrderSide, quantity: Decimal, price: Decimal, since: datetime
    ) -> list[VenueOrder]:
        """An order keeps its client id."""
        return []

    async def cancel(self, ref: OrderRef) -> VenueOrder:
        withdrawn = True
        try:
            with self.client.readable():
                if final := await self._cancel(await self.client.listing(ref.symbol), ref):
                    return final
        except Rejected as refusal:
            if refusal.reason != "not_found":
                raise
            withdrawn = False
        # Neither answer says what had filled by then.
        for pause in (0, self.cancel_shows_within):
            await asyncio.sleep(pause)
            try:
                order = await self.find(ref)
            except VenueError as error:
                raise Unknown(
                    f"The cancelled order could not be read. {error}", retry_at=error.retry_at
                ) from error
            if order and order.status != "open":
                return replace(order, withdrawn=withdrawn and order.status != "filled")
        raise Unknown(f"{self._title} does not show how the cancelled order ended yet")

    async def fills(self, order: VenueOrder) -> list[VenueFill]:
        if not order.filled:
            return []
        with self.client.readable():
            fills = await self._fills(await self.client.listing(order.ref.symbol), order)
        return _in_order(fill for fill in fills if fill.order_id == order.order_id)

    async def trades(self, symbol: str, since: datetime) -> list[VenueFill]:
        with self.client.readable():
            return _in_order(await self._trades(await self.client.listing(symbol), since))

    async def holding(self, symbol: str) -> Holding:
        with self.client.readable():
            listing = await self.client.listing(symbol)
            positions = [one for one in await self._positions(listing) if one.name == listing.name]
            hedged = await self._in_hedge_mode(listing)
        held = {
            one.amount > 0: Holding(one.amount * listing.coins, liquidation=one.liquidation)
            for one in positions
        }
        flat = Holding(ZERO)
        if hedged:
            return Holding.both(held.get(True, flat), held.get(False, flat).of("short"))
        return next(iter(held.values()), flat)

    async def funding(self, symbol: str, since: datetime) -> list[FundingPayment]:
        with self.client.readable():
            payments = await self._funding(await self.client.listing(symbol), since)
        return sorted({one.payment_id: one for one in payments}.values(), key=lambda one: one.at)

    async def prepare(self, symbol: str, leverage: int = 1) -> None:
        with self.client.readable():
            await self._prepare(await self.client.listing(symbol), leverage)

    async def account(self) -> AccountFacts:
        if problem := self.client.exchange.live_problem(self.market):
            return AccountFacts(False, None, None, False, ZERO, problem)
        with self.client.readable():
            return await self._account()

    async def wallet(self) -> Wallet:
        client = self.client
        with client.readable():
            await client.load()
            (total, free), positions = await self._cash(), await self._positions(None)
        held: dict[tuple[str, PositionSide], Decimal] = {}
        for one in positions:
            if symbol := client.symbols.get(one.name):
                held[symbol, "long" if one.amount > 0 else "short"] = (
                    abs(one.amount) * client.listings[symbol].coins
                )
        return Wallet(total, free, held)

    def now(self) -> datetime:
        return self.client.now()

    async def open_orders(self, symbol: str | None = None) -> list[FoundOrder]:
        with self.client.readable():
            if symbol is None:
                await self.client.load()
            return await self._open_orders(await self.client.listing(symbol) if symbol else None)

    async def order_behind(self, symbol: str, fill: VenueFill) -> FoundOrder:
        with self.client.readable():
            if order := await self._order(await self.client.listing(symbol), fill):
                return order
        if self.now() - fill.at < _ORDER_SHOWS_WITHIN:
            raise Unknown(f"{self._title} shows a trade, but not yet its order")
        # A liquidation or a settlement may have none.
        return FoundOrder(symbol, "", fill.order_id, fill.side, "market", fill.quantity, None, fill.position)

    async def wait(self, seconds: float) -> set[str]:
        return await self.stream.wait(seconds)

    async def close(self) -> None:
        await self.stream.close()
        await self.client.close()

    async def _place(self, order: NewOrder) -> VenueOrder:
        heard = self.stream.heard
        placed = await self._send(order)
        self.stream.expect_echo(order.ref.symbol, heard)
        if placed.status == "open" and not placed.stop_refused:  # an acknowledgement says nothing of fills
            with suppress(VenueError):  # the order stands, and the next look reports
                return await self.find(placed.ref) or placed
        return placed

    async def _place_leg(self, request: BracketRequest, ref: OrderRef, trigger: Decimal) -> VenueOrder:
        try:
            return await self._send(NewOrder(ref, request.side, request.quantity, trigger=trigger))
        except Rejected as refusal:
            if refusal.reason != "nothing_to_reduce":
                raise
            # The position has just closed, or has yet to show. Neither means that stops are refused.
            raise Rejected(str(refusal), "busy", refusal.code) from None

    async def _send(self, order: NewOrder) -> VenueOrder:
        symbol = order.ref.symbol
        try:
            with self.client.readable():
                self.client.check_keys()
                listing = await self.client.listing(symbol)
                body = await self._compose(listing, order)
        except Unknown as error:
            raise not_sent(error) from None
        try:
            with self.client.readable():
                return await self._submit(order, body)
        except Rejected as refusal:
            self._hedged.pop(symbol, None)
            if refusal.reason in ("filter", "market_closed"):
                self.client.listed_at = None
            raise

    async def _in_hedge_mode(self, listing: Listing) -> bool:
        symbol = listing.rules.symbol
        if symbol not in self._hedged:
            self._hedged[symbol] = await self._read_mode(listing)
        return self._hedged[symbol]

    def _heard(self, names: Iterable[str]) -> None:
        self.stream.hear(filter(None, map(self.client.symbols.get, names)))

    def _listed(self, name: str, only: Listing | None) -> Listing | None:
        """None for a market that the desk does not trade, or that was not asked about."""
        listing = self.client.listings.get(self.client.symbols.get(name, ""))
        return listing if only is None or only.name == name else None

    async def _read_mode(self, listing: Listing) -> bool:
        """Whether it is hedge mode."""
        return False

    async def _attached(
        self, listing: Listing, entry: OrderRef, filled: Decimal, since: datetime
    ) -> list[FoundOrder]:
        """For an exchange that has an `attached_stop`."""
        return []

    @abstractmethod
    async def _compose(self, listing: Listing, order: NewOrder) -> Any:
        """The order in the exchange's words. It may read, and must not write."""

    @abstractmethod
    async def _submit(self, order: NewOrder, body: Any) -> VenueOrder: ...

    @abstractmethod
    async def _find(self, listing: Listing, ref: OrderRef) -> VenueOrder | None: ...

    @abstractmethod
    async def _cancel(self, listing: Listing, ref: OrderRef) -> VenueOrder | None:
        """The final state, where the answer proves it."""

    @abstractmethod
    async def _fills(self, listing: Listing, order: VenueOrder) -> list[VenueFill]: ...

    @abstractmethod
    async def _trades(self, listing: Listing, since: datetime) -> list[VenueFill]: ...

    @abstractmethod
    async def _positions(self, listing: Listing | None) -> list[Position]:
        """Those that hold something."""

    @abstractmethod
    async def _funding(self, listing: Listing, since: datetime) -> list[FundingPayment]: ...

    @abstractmethod
    async def _prepare(self, listing: Listing, leverage: int) -> None: ...

    @abstractmethod
    async def _account(self) -> AccountFacts: ...

    @abstractmethod
    async def _cash(self) -> tuple[Decimal, Decimal]:
        """In all, and free."""

    @abstractmethod
    async def _open_orders(self, listing: Listing | None) -> list[FoundOrder]: ...

    @abstractmethod
    async def _order(self, listing: Listing, fill: VenueFill) -> FoundOrder | None: ...

    @abstractmethod
    async def _open_stream(self) -> Channel: ...


def acknowledged(ref: OrderRef, venue_id: object) -> VenueOrder:
    if not venue_id:
        raise ValueError("it names no order")
    ref = replace(ref, venue_id=str(venue_id))
    return VenueOrder(ref, "open", ZERO, ref.venue_id if ref.role == "order" else None)


def _in_order(fills: Iterable[VenueFill]) -> list[VenueFill]:
    """Pages can overlap."""
    return sorted({fill.trade_id: fill for fill in fills}.values(), key=lambda fill: (fill.at, fill.sequence))
