"""A position's policy: each turn moves the exchange one step towards what the executor wants."""

from datetime import timedelta
from decimal import Decimal

from engine.exchanges.venue import SymbolRules
from engine.live import entry, exits, funding, halts, outside, protection, sizing
from engine.live.turn import TradeTurn
from engine.prices import Candle
from engine.trading import plan
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger

_NEW_FOR = timedelta(seconds=2)


class PositionPolicy:
    def on_price(self, ledger: Ledger, executor: Executor, price: Decimal, *, armed: bool) -> bool:
        if executor.status != "open" or executor.stop_loss is None:
            return executor.waiting_for == "zone"
        ledger.mark(executor, price)
        if executor.closing or not armed:
            return False
        wanted = plan.step(executor, Candle.flat(price, ledger.db.clock.now()))
        # The backstop: it holds while the exchange's stop is missing, behind, or a limit that was jumped.
        if wanted.stopped_at is not None:
            ledger.amend(executor.id, "exit_due", closing="stop_loss")
        elif wanted.stop_to is not None:
            ledger.move_stop(executor.id, wanted.stop_to)
        return wanted != plan.Step()

    async def step(self, turn: TradeTurn) -> None:
        if turn.executor.status in ("waiting", "queued"):
            await entry.advance(turn, entry.send_limit)
        if turn.executor.status == "open":
            await self._hold(turn)
        elif turn.executor.status == "closed":
            await funding.book_after_close(turn)

    async def _hold(self, turn: TradeTurn) -> None:
        await turn.cancel([order for order in turn.working if order.role == "entry"])
        rules = await turn.rules()
        gone = False
        # A new position may not show in the account yet, and its stop must not wait for that.
        if turn.since("opened", turn.executor.opened_at or turn.now) > _NEW_FOR or turn.executor.exit_fills:
            with turn.carrying_on():
                gone = await outside.reconcile(turn, rules)
        if sizing.sellable(turn.executor, rules) and not gone and not turn.forbidden:
            with turn.carrying_on():
                await self._guard_or_exit(turn, rules)
        if turn.executor.active and not sizing.sellable(turn.executor, rules):
            await exits.finish(turn, rules)
        elif turn.executor.active:
            _announce_reductions(turn)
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
        if not turn.executor.closing:
            await protection.maintain(turn, rules)
        if turn.executor.closing:
            if not exits.sale_failed_lately(turn):
                await exits.sell_out(turn, rules)
            if turn.executor.active and exits.sale_failed_lately(turn):
                await protection.maintain(turn, rules)


def _announce_reductions(turn: TradeTurn) -> None:
    for order in turn.executor.orders:
        if order.role in ("target", "external") and order.fills and not order.working:
            with turn.ledger.db.transaction():
                if turn.first_time(f"reduced{order.id}"):
                    turn.ledger.reduced(turn.executor_id)
