"""Keeps one stop and one target on the exchange for each tranche of a position."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from engine.exchanges.venue import SymbolRules, Ticker
from engine.live import attached, sizing
from engine.live.exits import last_reason, sale_failed_lately, warn_not_free
from engine.live.order_details import ENDED_OUTSIDE, TRIGGERED, VANISHED, is_attached
from engine.live.turn import PROTECTION_GUARD, SOON, TradeTurn
from engine.money import ZERO, short
from engine.risk.guards import Block
from engine.trading.executors import Executor
from engine.trading.orders import Order

_REFUSALS_BEFORE_EXIT = 2
_FAILURES_BEFORE_EXIT = 4
_FAILURES_COUNT_FOR = timedelta(minutes=5)
# A trailing stop would otherwise be replaced on every rise.
_STANDS_AT_LEAST = timedelta(seconds=10)
# A spot bracket is not given up for a stop or target so near that the price could pass it meanwhile.
_CLEARANCE = Decimal("0.001")
_WRITES_PER_TRANCHE = 4
_LIQUIDATION_CLEARANCE = Decimal("0.1")  # of the way from there to the entry


async def maintain(turn: TradeTurn, rules: SymbolRules) -> None:
    closing = turn.executor.closing
    named = {f"t{index}" for index in range(len(turn.executor.targets))}
    # A follow-up can leave fewer targets. On spot their coins are freed first; futures stops go last.
    surplus = [
        one
        for one in turn.working
        if one.role in ("stop", "target") and f"t{(one.tranche or '').rpartition('t')[2]}" not in named
    ]
    extra = list(filter(is_attached, surplus))
    surplus = [one for one in surplus if one not in extra]
    await turn.cancel([one for one in surplus if turn.executor.market == "spot" or one.role == "target"])
    for index in range(len(turn.executor.targets)):
        with turn.carrying_on():
            for _ in range(_WRITES_PER_TRANCHE):
                if turn.executor.closing != closing or not await _Tranche(turn, rules, index).mend():
                    break
                turn.again_in(SOON)
        await attached.release(turn, rules)
    if sizing.committed(turn.executor, besides=surplus + extra) >= sizing.sellable(turn.executor, rules):
        await turn.cancel(surplus)


@dataclass(frozen=True)
class _Tranche:
    turn: TradeTurn
    rules: SymbolRules
    index: int

    @property
    def position(self) -> Executor:
        return self.turn.executor

    @property
    def orders(self) -> list[Order]:
        return [order for order in self.position.orders if (order.tranche or "").endswith(f"t{self.index}")]

    @property
    def stop(self) -> Decimal:
        """A moved stop can lie between ticks. The engine's own stop covers that fraction."""
        return self.rules.round_price(self.position.stop_loss or ZERO, up=self.position.side == "short")

    @property
    def target(self) -> Decimal:
        return self.position.targets[min(self.index, len(self.position.targets) - 1)]

    @property
    def share(self) -> Decimal:
        """A follow-up can take its target away during any `await`."""
        return next(iter(sizing.tranches(self.position, self.rules, self.stop)[self.index :]), ZERO)

    async def mend(self) -> bool:
        """Makes one change towards what the position wants, and returns whether it did."""
        legs = [order for order in self.orders if order.working]
        if any(leg.status == "pending" or leg.type == "market" or leg.detail == TRIGGERED for leg in legs):
            return False
        stops = [leg for leg in legs if leg.role == "stop"]
        kept = [leg for leg in legs if self.share and stops and leg.tranche == stops[-1].tranche]
        if strays := [leg for leg in legs if leg not in kept]:
            await self.turn.orders.cancel(self.position.id, strays[0].id)
            return True
        if not self.share or self._matches(kept, self.share, self.stop, self.target):
            return False
        # Read again, since a refusal earlier in this turn may have shown that the market has stopped.
        if not (await self.turn.rules()).trading:
            return False
        ticker = await self.turn.venue.ticker(self.position.symbol)
        if self.position.beyond(self.position.stop_loss or ZERO, ticker.last):
            self.turn.must_exit("stop_loss")
            return False
        if self._reached(ticker) and len(kept) < 2 and not sale_failed_lately(self.turn):
            return await self._take_profit(kept, ticker)
        return await (self._replace(kept, ticker) if kept else self._restore(ticker))

    def _matches(self, legs: list[Order], quantity: Decimal, stop: Decimal, target: Decimal | None) -> bool:
        return (
            len(legs) >= (1 if target is None else 2)
            and legs[0].quantity == quantity
            and legs[0].price == stop
            and (target is None or legs[1].price == target)
        )

    def _reached(self, ticker: Ticker, clearance: Decimal = ZERO) -> bool:
        level = self.target * (1 - self.position.direction * clearance)
        best = sizing.touch(ticker, self.position.exit_side)
        return self.position.beyond(ticker.last, level) or self.position.beyond(best, level)

    async def _available(self, kept: list[Order]) -> Decimal:
        """On spot: what is ours, promised to no other order, and there to be sold."""
        if self.position.market == "futures":
            return self.share
        free = (await self.turn.venue.holding(self.position.symbol)).free
        ours = self.position.held - sizing.committed(self.position, besides=kept)
        return self.rules.round_quantity(min(self.share, ours, free + (kept[0].quantity if kept else ZERO)))

    async def _take_profit(self, kept: list[Order], ticker: Ticker) -> bool:
        """The price is at a target that has no order of its own."""
        if kept and self.position.market == "spot":
            await self.turn.orders.cancel(self.position.id, kept[0].id)
            return True
        quantity = await self._available([])
        if not sizing.can_exit(self.position, self.rules, quantity, ticker.reference):
            return await self._restore(ticker)
        position = self.position
        await self.turn.orders.place(
            position.id, "target", position.exit_side, quantity, tranche=self._name()
        )
        return True

    async def _restore(self, ticker: Ticker) -> bool:
        turn, position = self.turn, self.position
        if failure := keeps_failing(turn, self.orders):
            give_up(turn, failure)
            return False
        lowest, _ = sizing.level_range(position, self.rules, ticker)
        stop = max(self.stop, lowest)
        if stop >= ticker.last and position.side == "long":
            give_up(turn, "The exchange's price band leaves no room for a stop.")
            return False
        # Beside another trade's quantity, even all of its own is only a part of the position.
        is_a_part = any(other.held and other.id != position.id for other in turn.sharers)
        too_small = is_a_part and self.share * stop < self.rules.min_reduction
        if too_small or not sizing.can_exit(position, self.rules, self.share, stop):
            if not sizing.resting(position):  # or the rest of its entry is still to come
                turn.must_exit(last_reason(position))
            return False
        quantity = await self._available([])
        if not sizing.can_exit(position, self.rules, quantity, stop):
            warn_not_free(turn)
            return False
        self._announce_restoring(stop)
        await attached.make_room(turn)
        await turn.orders.protect(position.id, self._name(), quantity, stop, self._placeable_target(ticker))
        return True

    async def _replace(self, kept: list[Order], ticker: Ticker) -> bool:
        turn, position = self.turn, self.position
        is_trailed = position.terms.trailing_stop_pct and kept[0].quantity == self.share
        if (is_trailed or (len(kept) < 2 and kept[0].quantity == self.share)) and turn.age(
            kept[0]
        ) < _STANDS_AT_LEAST:
            turn.again_in((_STANDS_AT_LEAST - turn.age(kept[0])).total_seconds())
            return False
        if failure := keeps_failing(turn, self.orders):
            if (
                sizing.committed(position) < sizing.sellable(position, self.rules)
                and position.market == "futures"
            ):
                give_up(turn, failure)
            else:
                turn.alert_once(
                    "unmoved", f"its stop could not be moved, so the earlier one stands. {failure}"
                )
            return False
        quantity, stop, target = await self._available(kept), self.stop, self._placeable_target(ticker)
        if self._matches(kept, quantity, stop, target) or (
            target is None and len(kept) > 1 and kept[1].price == self.target and kept[0].quantity >= quantity
        ):
            return False
        if position.market == "spot" and not await self._would_be_accepted(quantity, stop, ticker):
            return False
        # On spot the coins are locked, so the old bracket goes first. On futures only its target does.
        going, held = kept[:1] if position.market == "spot" else kept[1:], self.position.held
        for leg in going:
            await turn.orders.cancel(position.id, leg.id)
        await attached.make_room(turn)
        ended = all(not order.working for order in self.orders if order.id in {leg.id for leg in going})
        if ended and self.position.held == held and not any(o.detail == TRIGGERED for o in turn.working):
            await turn.orders.protect(position.id, self._name(), quantity, stop, target)
        return True

    async def _would_be_accepted(self, quantity: Decimal, stop: Decimal, ticker: Ticker) -> bool:
        rules = await self.turn.rules(fresh=True)
        lowest, _ = sizing.level_range(self.position, rules, ticker)
        return (
            rules == self.rules
            and rules.tradable(quantity, stop)
            and lowest <= stop < ticker.last * (1 - _CLEARANCE)
            and not self._reached(ticker, _CLEARANCE)
        )

    def _placeable_target(self, ticker: Ticker) -> Decimal | None:
        """Where this is None, the engine watches the target itself."""
        low, high = sizing.level_range(self.position, self.rules, ticker)
        accepted = {order.tranche for order in self.orders if order.role == "stop" and order.venue_id}
        for order in _recent(self.turn, self.orders):
            if order.role == "target" and order.status == "rejected" and order.tranche in accepted:
                self.turn.alert_once(
                    "target",
                    f"its target was refused, so the desk watches it. The stop stands. {order.detail}",
                )
                return None
        return self.target if low <= self.target <= high and not self._reached(ticker) else None

    def _announce_restoring(self, stop: Decimal) -> None:
        turn, orders = self.turn, self.orders
        announce_restoring(turn, [order for order in orders if order.tranche == orders[-1].tranche])
        if stop != self.stop:
            turn.ledger.move_stop(turn.executor_id, stop)
            turn.alert_once(f"lifted{stop}", f"the exchange's price band lifts its stop to {short(stop)}.")

    def _name(self) -> str:
        return f"{self.position.id}b{len(self.position.orders)}t{self.index}"


def _recent(turn: TradeTurn, orders: list[Order]) -> list[Order]:
    """Since the last try at an exit, so that a failed exit is followed by a fresh try at a stop."""
    recent: list[Order] = []
    ours = {order.id for order in orders}
    for order in turn.executor.orders:
        if order.role == "exit":
            recent.clear()
        elif order.id in ours and turn.age(order) < _FAILURES_COUNT_FOR:
            recent.append(order)
    return recent


def keeps_failing(turn: TradeTurn, orders: list[Order]) -> str | None:
    """Why the stops among these orders are not worth another try."""
    failed: list[Order] = []
    for order in _recent(turn, orders):
        if order.role == "stop":
            failed = [*failed, order] if order.status in ("rejected", "lost") else []
    refusals = sum(order.status == "rejected" for order in failed)
    if refusals >= _REFUSALS_BEFORE_EXIT or len(failed) >= _FAILURES_BEFORE_EXIT:
        return failed[-1].detail or "The exchange refused it."
    return None


def give_up(turn: TradeTurn, why: str) -> None:
    executor = turn.executor
    with turn.ledger.db.transaction():
        if not executor.closing:
            note = f"No stop could be placed. {why}"
            turn.ledger.amend(executor.id, "exit_due", closing="closed", close_note=note)
            reason = f"No stop could be placed on {executor.symbol}"
            block = Block(PROTECTION_GUARD, reason, "the owner starts the agent again")
            turn.guards.block(executor.agent, executor.mode, block)
        turn.alert_once("unprotected", f"no stop could be placed, so it is being closed. {why}")


async def keep_inside_liquidation(turn: TradeTurn) -> None:
    """The gate assumed a maintenance margin. The exchange's own figure is read after each change."""
    trade = turn.executor
    timer = f"liquidation{sum(one.quantity for one in turn.sharers)} {len(trade.revisions)}"
    if trade.leverage == 1 or timer in turn.timers:
        return
    price = (await turn.venue.holding(trade.symbol)).of(trade.side).liquidation
    if price is None or trade.entry_price is None:
        return
    turn.waited(timer)
    nearest = price + (trade.entry_price - price) * _LIQUIDATION_CLEARANCE
    if not trade.beyond(turn.executor.stop_loss or nearest, nearest):
        turn.ledger.move_stop(trade.id, nearest)
        text = f"the exchange would liquidate it at {short(price)}, so its stop is moved to {short(nearest)}."
        turn.alert_once(timer, text)
        turn.again_in(0)


def announce_restoring(turn: TradeTurn, last: list[Order]) -> None:
    """`last` is the bracket whose place a new one takes."""
    if any(order.role == "stop" and order.detail == VANISHED for order in last):
        turn.alert_once("vanished", "the exchange no longer shows its stop, so another is being placed.")
    elif any(order.detail == ENDED_OUTSIDE for order in last) and not any(order.filled for order in last):
        turn.alert_once(
            last[0].id,
            "its stop was cancelled or expired on the exchange, and is being placed again. "
            f"To end the {turn.executor.type}, close it from the desk.",
        )
