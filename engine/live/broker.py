"""Runs the executors of one exchange account. `step` decides; `run` only sleeps and wakes."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Protocol

from engine.clock import steady
from engine.clock.waiting import set_within
from engine.errors import Refusal
from engine.exchanges.venue import Rejected, SymbolRules, Venue, VenueError
from engine.live import exchange_of, funding, recovery, sizing
from engine.live.grids.policy import GridPolicy
from engine.live.orders import Orders
from engine.live.position import PositionPolicy
from engine.live.turn import PROTECTION_GUARD, SOON, TradeTurn, alert, sharing_symbol
from engine.prices import PriceStream, Quote
from engine.risk.guards import Block, Guards
from engine.secrets import describe
from engine.storage import Event, kinds
from engine.trading.broker import COMMAND_EVENTS
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.executors import Executor, ExecutorType
from engine.trading.ledger import Ledger
from engine.trading.terms import Mode, Place

log = logging.getLogger(__name__)
UNKNOWN_ORDER_GUARD = "unknown_order"
_ALERT_AFTER = timedelta(seconds=30)
_LONGEST_RETRY_SECONDS = 10.0
_CHORES_EVERY_SECONDS = 5.0
# A price that stays past a level would otherwise cost a turn's calls each time it is heard.
_WOKEN_BY_PRICE_EVERY = timedelta(seconds=5)


class Policy(Protocol):
    """What one type of executor wants from the exchange."""

    def on_price(self, ledger: Ledger, executor: Executor, price: Decimal, *, armed: bool) -> bool:
        """Hears every price, and returns whether a turn is due now. Unless `armed`, no order can follow."""

    async def step(self, turn: TradeTurn) -> None:
        """Called once the executor's orders have been asked about."""


@dataclass
class _Watch:
    """What is kept between an executor's turns. None of it is needed after a restart."""

    wake: asyncio.Event = field(default_factory=asyncio.Event)
    timers: dict[str, datetime] = field(default_factory=dict)
    failing_since: datetime | None = None
    alerted: bool = False
    woken_by_price: datetime | None = None


class LiveBroker:
    shortest_pause = 0.2  # seconds between an executor's turns, however often it is woken

    def __init__(
        self,
        ledger: Ledger,
        guards: Guards,
        mode: Mode,
        venue: Venue,
        prices: PriceStream,
        *,
        forbidden: str | None = None,
        has_keys: bool = True,
        costs: Costs = DEFAULT_COSTS,
    ) -> None:
        """`forbidden` says why no order may be sent. With keys, fills are still read and booked."""
        self.prices = prices
        self.venue = venue
        self.forbidden = forbidden
        self.policies: dict[ExecutorType, Policy] = {"position": PositionPolicy(), "grid": GridPolicy()}
        self.orders = Orders(ledger, venue)
        self._ledger, self._db, self._guards = ledger, ledger.db, guards
        self._mode, self.has_keys, self._costs = mode, has_keys, costs
        self._place = Place(mode, venue.market, exchange_of(venue))
        self._watches: dict[str, _Watch] = defaultdict(_Watch)
        # Executors on one symbol share a balance, so they take turns. No other symbol waits for them.
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unreconciled = {executor.id for executor in self._executors() if executor.orders}
        # The record may be an older copy, so these may have orders that it lacks.
        self._inherited = {executor.id for executor in self._executors()} if has_keys else set()
        self._surveyed = not has_keys
        self._arrivals = asyncio.Event()
        prices.subscribe(self._on_quote)
        self._db.subscribe(self._on_event)
        self._warn_if_forbidden()

    def check_entry(self, executor: Executor) -> None:
        if self.forbidden:
            raise Refusal(self.forbidden)
        if executor.type == "grid" and executor.market != "spot":
            raise Refusal(f"In {self._mode} mode a grid runs on spot only. Set `market: spot` in agent.md")
        if executor.market == "spot" and executor.side == "short":
            raise Refusal("Spot cannot be shorted. To take shorts, set `market: futures` in agent.md")
        for other in sharing_symbol(self._ledger, executor):
            if executor.market == "futures" and other.agent != executor.agent:
                raise Refusal(
                    f"{other.agent} already trades {executor.symbol} on futures, "
                    "where an account has one position a symbol"
                )
            if self.orders.in_doubt(other):
                raise Refusal(str(_unknown_order(executor.symbol)))

    async def check_size(self, entry: Executor) -> None:
        """Tells the owner now what an entry would fail of a moment later."""
        quote = self.prices.quote(entry.symbol)
        if quote and (problem := sizing.size_problem(entry, await self._rules(entry.symbol), quote.price)):
            raise Refusal(problem, "too_small")

    async def check_change(self, trade: Executor) -> None:
        """For a trade as the owner's change would leave it."""
        if self.forbidden:
            raise Refusal(self.forbidden)
        if (
            trade.to_trim
            and not trade.closing
            and (problem := sizing.trim_problem(trade, await self._rules(trade.symbol)))
        ):
            raise Refusal(problem, "too_small")

    async def _rules(self, symbol: str) -> SymbolRules:
        try:
            return await self.venue.rules(symbol)
        except VenueError as error:
            raise Refusal(
                f"The exchange could not be asked, so nothing was done. {describe(error)}"
            ) from error

    def due(self) -> list[str]:
        """The executors that need turns."""
        mode, market, exchange = self._place
        closed = funding.awaited(self._db, mode, exchange) if market == "futures" else []
        return [executor.id for executor in self._executors()] + closed

    async def step(self, executor_id: str) -> float:
        """One turn. Returns the seconds until the next is due."""
        executor, watch = self._ledger.get(executor_id), self._watches[executor_id]
        async with self._locks[executor.symbol]:
            turn = TradeTurn(
                executor_id,
                self._ledger,
                self._guards,
                self.venue,
                self.orders,
                self.prices,
                self.forbidden,
                may_enter=not self._unreconciled,
                timers=watch.timers,
                costs=self._costs,
            )
            if self.has_keys or not executor.orders:
                with turn.carrying_on():
                    await self._catch_up(turn)
                turn.behind = turn.failure is not None
                with turn.carrying_on():
                    await self.orders.refresh(executor_id)
                with turn.carrying_on():
                    if not turn.behind or await recovery.harmless_meanwhile(turn):
                        await self.policies[executor.type].step(turn)
        if turn.failure is None or _is_refusal(turn.failure):
            self._unreconciled.discard(executor_id)
        self._block_while_in_doubt(turn)
        return self._pause_after(turn, watch)

    async def _catch_up(self, turn: TradeTurn) -> None:
        """For every executor on the symbol, since what one may sell depends on what the others hold."""
        for other in turn.neighbours:
            if other.id in self._inherited:
                await recovery.catch_up(turn, other)
                self._inherited.discard(other.id)

    async def do_chores(self) -> None:
        """What concerns the whole account, and must not hold up any executor's turn."""
        if not self._surveyed and not any(one.id in self._inherited for one in self._executors()):
            await recovery.announce_strays(self._ledger, self.venue, self._mode)
            self._surveyed = True
        await self.orders.fees.book_owed()

    async def _keep_doing_chores(self) -> None:
        failures = 0
        while True:
            try:
                await self.do_chores()
                failures = 0
            except VenueError as error:
                failures += 1
                log.warning("The %s %s account on %s could not be read: %s", *self._place, error)
            await asyncio.sleep(_CHORES_EVERY_SECONDS * 2 ** min(failures, 7))

    async def run(self) -> None:
        try:
            await self._follow_all()
        except asyncio.CancelledError:
            await self.venue.close()
            raise

    async def _follow_all(self) -> None:
        following: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._hear_account())
            tasks.create_task(self._keep_doing_chores())
            while True:
                self._arrivals.clear()
                following = {name: task for name, task in following.items() if not task.done()}
                for executor_id in self.due():
                    if executor_id not in following:
                        following[executor_id] = tasks.create_task(self._follow(executor_id))
                await self._arrivals.wait()

    async def _follow(self, executor_id: str) -> None:
        watch, crashed = self._watches[executor_id], False
        while executor_id in self.due():
            watch.wake.clear()
            try:
                pause, crashed = await self.step(executor_id), False
            except Exception as error:
                # A fault in one executor must not interrupt another's order.
                log.exception("A turn of %s failed", executor_id)
                if not crashed:
                    text = f"the desk failed to manage it, and keeps trying. {describe(error)}"
                    alert(self._ledger, self._ledger.get(executor_id), text)
                pause, crashed = _LONGEST_RETRY_SECONDS, True
            await asyncio.sleep(self.shortest_pause)
            await set_within(watch.wake, pause - self.shortest_pause)
        del self._watches[executor_id]
        self._unreconciled.discard(executor_id)
        self.orders.release(executor_id)

    async def _hear_account(self) -> None:
        while True:
            if not self.has_keys or not self._executors():
                await asyncio.sleep(SOON)
                continue
            for symbol in await self.venue.wait(_LONGEST_RETRY_SECONDS):
                for executor in self._executors(symbol):
                    self._watches[executor.id].wake.set()

    def _executors(self, symbol: str | None = None) -> list[Executor]:
        return [one for one in self._ledger.active(symbol=symbol) if one.place == self._place]

    def _on_quote(self, quote: Quote) -> None:
        for executor in self._executors(quote.symbol):
            policy = self.policies[executor.type]
            if policy.on_price(self._ledger, executor, quote.price, armed=not self.forbidden):
                watch, now = self._watches[executor.id], steady(self._db.clock)
                urgent = executor.waiting_for or self._ledger.get(executor.id).closing
                if urgent or not watch.woken_by_price or now - watch.woken_by_price >= _WOKEN_BY_PRICE_EVERY:
                    watch.woken_by_price = now
                    watch.wake.set()

    def _on_event(self, event: Event) -> None:
        if event.kind == "session" and event.agent and event.data["state"] == "running":
            self._guards.lift(event.agent, self._mode, PROTECTION_GUARD)
        elif event.kind in ("guard_blocked", "guard_lifted"):
            for executor in self._executors():
                if executor.type == "grid" and executor.agent == event.agent:
                    self._watches[executor.id].wake.set()
        elif event.kind in COMMAND_EVENTS or event.kind in (
            "trade_closed",
            "trade_cancelled",
            "trade_failed",
        ):
            executor = self._ledger.get(event.facts(kinds.TradeNews).trade_id)
            if executor.place != self._place:
                return
            self._arrivals.set()
            for other in self._executors(executor.symbol):
                self._watches[other.id].wake.set()
            if event.kind == "close_queued" and executor.status == "open" and self.forbidden:
                alert(self._ledger, executor, f"it cannot be closed from the desk. {self.forbidden}")

    def _warn_if_forbidden(self) -> None:
        for executor in self._executors():
            if self.forbidden and executor.orders:
                text = (
                    "the desk cannot manage this position. Orders already on the exchange stay, but no "
                    f"stop is placed, restored or moved, and no exit is sent. {self.forbidden}"
                )
                alert(self._ledger, executor, text)

    def _block_while_in_doubt(self, turn: TradeTurn) -> None:
        executor = turn.executor
        if self.orders.overdue(executor):
            turn.again_in(4 * SOON)
        if doubted := self.orders.in_doubt(executor):
            turn.again_in(2 * SOON)
            if turn.age(doubted[0]) > timedelta(seconds=SOON):
                self._guards.block(executor.agent, self._mode, _unknown_order(executor.symbol))
        elif not any(self.orders.in_doubt(other) for other in self._ledger.active(executor.agent)):
            self._guards.lift(executor.agent, self._mode, UNKNOWN_ORDER_GUARD)

    def _pause_after(self, turn: TradeTurn, watch: _Watch) -> float:
        error, executor = turn.failure, turn.executor
        if error is None:
            if watch.alerted and executor.active:
                alert(self._ledger, executor, "the exchange answers again, and the desk has caught up.")
            watch.failing_since, watch.alerted = None, False
            return turn.pause
        log.info("%s %s: %s", executor.id, executor.symbol, describe(error))
        if isinstance(error, Rejected) and error.reason == "market_closed":
            return turn.pause  # `halts` says what that means for the trade
        watch.failing_since = watch.failing_since or turn.steady
        failing_for = turn.steady - watch.failing_since
        held_for = error.retry_at - turn.now if error.retry_at else timedelta()
        lasting = failing_for + held_for >= _ALERT_AFTER or _is_refusal(error)
        if lasting and executor.orders and not watch.alerted:
            watch.alerted = True
            text = f"calls to the exchange keep failing. {_standing(executor)} {describe(error)}"
            if executor.id in self._inherited:
                text += ". Until its history is read, nothing is sent that could sell coins of your own."
            alert(self._ledger, executor, text)
        backoff = min(SOON + failing_for.total_seconds() / 4, _LONGEST_RETRY_SECONDS)
        # The venue keeps its own hold. This one would last hours if the clock were set back during the turn.
        return max(backoff, min(held_for, _ALERT_AFTER).total_seconds())


def _is_refusal(error: VenueError) -> bool:
    return isinstance(error, Rejected) and not error.passing


def _standing(executor: Executor) -> str:
    if not executor.active:
        return "It is closed, but its funding may be incomplete."
    if any(order.role == "stop" and order.status == "open" for order in executor.orders):
        return "Its stop was on the exchange when last seen."
    return "It may be open with NO STOP: check the account."


def _unknown_order(symbol: str) -> Block:
    reason = f"The outcome of an order on {symbol} is unknown"
    return Block(UNKNOWN_ORDER_GUARD, reason, "the exchange settles it", symbol=symbol)
