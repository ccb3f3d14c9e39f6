"""Keeps one bracket on the exchange for each cell that holds coins: its sell line and the grid's stop."""

from dataclasses import dataclass, replace
from decimal import Decimal

from engine.exchanges.venue import SymbolRules, Ticker
from engine.live import protection, sizing
from engine.live.exits import sale_failed_lately, warn_not_free
from engine.live.order_details import TRIGGERED
from engine.live.turn import SOON, TradeTurn
from engine.money import ZERO
from engine.trading.executors import Executor
from engine.trading.grid import Cell, cells
from engine.trading.orders import Order

_WRITES_PER_CELL = 3


def cells_on_tick(grid: Executor, rules: SymbolRules) -> list[Cell]:
    """Never buying higher or selling lower than the lines."""
    return [
        replace(cell, buy_at=rules.round_price(cell.buy_at), sell_at=rules.round_price(cell.sell_at, up=True))
        for cell in cells(grid)
    ]


def needs_stop(grid: Executor, rules: SymbolRules, cell: Cell) -> bool:
    """Anything less is dust, which the exchange takes no order for."""
    return rules.tradable(rules.round_quantity(cell.held), grid.stop_loss or ZERO)


async def maintain(turn: TradeTurn, rules: SymbolRules) -> bool:
    """Returns whether every cell that needs a stop has one."""
    closing = turn.executor.closing
    for index, cell in enumerate(cells(turn.executor)):
        if not cell.held:
            continue
        with turn.carrying_on():
            for _ in range(_WRITES_PER_CELL):
                latest = cells_on_tick(turn.executor, rules)[index]
                if turn.executor.closing != closing or not await _Offer(turn, rules, latest).mend():
                    break
                turn.again_in(SOON)
    guarded = {order.tranche for order in turn.working if order.role == "stop"}
    grid = turn.executor
    return all(cell.name in guarded for cell in cells(grid) if needs_stop(grid, rules, cell))


@dataclass(frozen=True)
class _Offer:
    turn: TradeTurn
    rules: SymbolRules
    cell: Cell

    @property
    def orders(self) -> list[Order]:
        return [order for order in self.turn.executor.orders if order.tranche == self.cell.name]

    @property
    def stop(self) -> Decimal:
        return self.turn.executor.stop_loss or ZERO

    async def mend(self) -> bool:
        """Makes one change towards what the cell wants, and returns whether it did."""
        working = [order for order in self.orders if order.working]
        if any(one.status == "pending" or one.type == "market" or one.detail == TRIGGERED for one in working):
            self.turn.again_in(4 * SOON)
            return False
        if not needs_stop(self.turn.executor, self.rules, self.cell) or not (await self.turn.rules()).trading:
            return False
        if not working:
            return await self._offer()
        # A bid that filled in part, a target that did and so lost its stop, or a bracket that showed late.
        if working[0].role != "stop" or [order.role for order in working[1:]] not in ([], ["target"]):
            going = next((order for order in working if order.role == "entry"), working[0])
        elif await self._outgrown(working[0]) or (len(working) == 1 and await self._sale_due()):
            going = working[0]
        else:
            return False
        await self.turn.orders.cancel(self.turn.executor_id, going.id)
        return True

    async def _outgrown(self, stop: Order) -> bool:
        bare = self.rules.round_quantity(self.cell.held - stop.quantity)
        return self.rules.tradable(bare, self.stop) and self.rules.tradable(
            min(bare, self._unpromised(), await self._free()), self.stop
        )

    async def _sale_due(self) -> bool:
        """A stop stands alone only where a sale failed, so the desk watches the sell line itself."""
        ticker = await self.turn.venue.ticker(self.rules.symbol)
        return self._reached(ticker) and not sale_failed_lately(self.turn)

    async def _offer(self) -> bool:
        turn, name = self.turn, self.cell.name
        ours = self.rules.round_quantity(min(self.cell.held, self._unpromised()))
        if not self.rules.tradable(ours, self.stop):
            return False
        quantity = min(ours, await self._free())
        ticker = await turn.venue.ticker(self.rules.symbol)
        if ticker.last <= self.stop:
            turn.must_exit("stop_loss")
        elif not self.rules.tradable(quantity, self.stop):
            warn_not_free(turn)
        elif self._reached(ticker) and not sale_failed_lately(turn):
            await turn.orders.place(turn.executor_id, "target", "sell", quantity, tranche=name)
            return True
        elif failure := protection.keeps_failing(turn, self.orders):
            protection.give_up(turn, failure)
        else:
            protection.announce_restoring(turn, [order for order in self.orders[-2:] if order.side == "sell"])
            target = None if self._reached(ticker) else self.cell.sell_at
            await turn.orders.protect(turn.executor_id, name, quantity, self.stop, target)
            return True
        return False

    def _reached(self, ticker: Ticker) -> bool:
        return max(ticker.last, ticker.bid) >= self.cell.sell_at

    def _unpromised(self) -> Decimal:
        """Less than the cells hold, once an exit has sold a part of the whole."""
        return self.turn.executor.held - sizing.committed(self.turn.executor)

    async def _free(self) -> Decimal:
        return self.rules.round_quantity((await self.turn.venue.holding(self.rules.symbol)).free)
