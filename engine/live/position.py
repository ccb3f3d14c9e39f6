"""A position's policy: each turn moves the exchange one step towards what the executor wants."""

from datetime import datetime, timedelta
from decimal import Decimal

from engine.clock import Clock, steady
from engine.exchanges.venue import SymbolRules
from engine.live import entry, exits, funding, halts, ladder, outside, protection, sizing
from engine.live.turn import TradeTurn
from engine.money import ZERO
from engine.prices import Candle
from engine.trading import plan
from engine.trading.entries import is_breakout
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger

_NEW_FOR = timedelta(seconds=2)
_NEWS_AGAIN_AFTER = timedelta(seconds=5)


class PositionPolicy:
    def __init__(self) -> None:
        self._heard: dict[tuple[object, ...], datetime] = {}

    def on_price(self, ledger: Ledger, executor: Executor, price: Decimal, *, armed: bool) -> bool:
        if executor.status == "open":
            ledger.mark(executor, price)
        if executor.closing or not armed or (executor.status != "open" and executor.waiting_for != "zone"):
            return False
        wanted = plan.step(executor, Candle.flat(price, ledger.db.clock.now()))
        if wanted.dropped:
            ledger.withdraw(executor.id, wanted.dropped)
        # The backstop: it holds while the exchange's stop is missing, behind, or a limit that was jumped.
        if wanted.stopped_at is not None:
            ledger.amend(executor.id, "exit_due", closing="stop_loss")
        elif wanted.stop_to is not None:
            ledger.move_stop(executor.id, wanted.stop_to)
        is_due = (
            bool(wanted.entries)
            or wanted != plan.Step(wanted.approach)
            or not (executor.orders or executor.status == "open" or is_breakout(executor))
        )
        if is_due and executor.waiting_for and wanted.stopped_at is None and wanted.stop_to is None:
            return self._is_news((executor.id, *(one.index for one, _ in wanted.entries)), ledger.db.clock)
        return is_due

    def _is_news(self, occasion: tuple[object, ...], clock: Clock) -> bool:
        """A price can sit on a limit for minutes, and each turn asks about every order."""
        now = steady(clock)
        self._heard = {key: at for key, at in self._heard.items() if now - at < _NEWS_AGAIN_AFTER}
        is_new = occasion not in self._heard
        self._heard.setdefault(occasion, now)
        return is_new

    async def step(self, turn: TradeTurn) -> None:
        if turn.executor.status == "waiting":
            await ladder.advance(turn)
        elif turn.executor.status == "queued":
            await entry.advance(turn, entry.send_limit)
        if turn.executor.status == "open":
            await self._hold(turn)
        elif turn.executor.status == "closed":
            await funding.book_after_close(turn)

    async def _hold(self, turn: TradeTurn) -> None:
        await ladder.withdraw_unwanted(turn)
        if stop := plan.stop_after_targets(turn.executor):
            turn.ledger.move_stop(turn.executor_id, stop)
        rules = await turn.rules()
        gone = False
        # A new position may not show in the account yet, and its stop must not wait for that.
        if turn.since("opened", turn.executor.opened_at or turn.now) > _NEW_FOR or turn.executor.exit_fills:
            with turn.carrying_on():
                gone = await outside.reconcile(turn, rules)
        if sizing.sellable(turn.executor, rules) and not gone and not turn.forbidden:
            with turn.carrying_on():
                await self._guard_or_exit(turn, rules)
        if turn.executor.active and not sizing.sellable(turn.executor, rules) and not _is_first_lot(turn):
            await exits.finish(turn, rules)
        elif turn.executor.active:
            _announce_fills(turn)
            with turn.carrying_on():
                await protection.keep_inside_liquidation(turn)
                await ladder.tend(turn)
            halts.announce(turn, await turn.rules())
            await funding.book_when_due(turn)

    async def _guard_or_exit(self, turn: TradeTurn, rules: SymbolRules) -> None:
        position = turn.executor
        if reason := exits.due(turn):
            turn.must_exit(reason)
        elif turn.prices.stale(position.symbol):
            with turn.carrying_on():
                price = (await turn.venue.ticker(position.symbol)).last
                self.on_price(turn.ledger, turn.executor, price, armed=True)
        if not turn.executor.closing and turn.executor.to_trim and not exits.sale_failed_lately(turn):
            with turn.carrying_on():
                await exits.trim(turn, rules)
        if not turn.executor.closing:
            await _fit_new_targets(turn, rules)
            await protection.maintain(turn, rules)
        if turn.executor.closing:
            await ladder.withdraw_unwanted(turn)
            if not exits.sale_failed_lately(turn):
                await exits.sell_out(turn, rules)
            if turn.executor.active and exits.sale_failed_lately(turn):
                await protection.maintain(turn, rules)


def _is_first_lot(turn: TradeTurn) -> bool:
    """A resting entry can fill by less than can be sold, and the rest of it is still to come."""
    trade = turn.executor
    return bool(sizing.resting(trade) and trade.waiting_for and not trade.closing and not trade.sold)


async def _fit_new_targets(turn: TradeTurn, rules: SymbolRules) -> None:
    """A follow-up gives its targets off the tick, and perhaps more than there is room for."""
    trade = turn.executor
    latest = next((one for one in reversed(trade.revisions) if one.targets and one.state == "obeyed"), None)
    if latest is None or (timer := f"targets{latest.at}") in turn.timers:
        return
    room = await entry.room_for_targets(turn, rules)
    if turn.executor.revisions == trade.revisions:
        done = trade.targets[: trade.targets_done]
        ahead = sizing.on_the_tick(trade, rules, trade.targets[trade.targets_done :])
        if plan.targets_hit(trade) == trade.targets_done:
            ahead = sizing.merged(trade, rules, trade.stop_loss or ZERO, ahead, room)
        if (*done, *ahead) != trade.targets:
            turn.ledger.amend(trade.id, "targets_fitted", targets=(*done, *ahead))
        turn.waited(timer)


def _announce_fills(turn: TradeTurn) -> None:
    filled = [order for order in turn.executor.orders if order.fills and not order.working]
    first = next(order for order in turn.executor.orders if order.fills)
    for order in filled:
        with turn.ledger.db.transaction():
            if order.role == "entry":
                if order.tranche and order.id != first.id and turn.first_time(f"added{order.id}"):
                    turn.ledger.entered(turn.executor_id)
            elif (
                order.role != "stop"
                and not (order.role == "exit" and turn.executor.closing)
                and turn.first_time(f"reduced{order.id}")
            ):
                turn.ledger.reduced(turn.executor_id)
