"""A grid's resting orders on paper and in replay.

Only orders that rested when a candle opened can fill in it, so no cell buys and sells in one candle.
"""

from datetime import datetime
from decimal import Decimal

from engine.money import fraction, simulated_quantity
from engine.prices import Candle
from engine.risk.guards import entries_halted
from engine.trading.executors import Executor
from engine.trading.grid import cells, grid_stop
from engine.trading.ledger import Ledger
from engine.trading.orders import Fill, Order, OrderRole, OrderSide


class GridSimulation:
    def __init__(self, ledger: Ledger, fee_pct: Decimal) -> None:
        self._ledger = ledger
        self._fee = fraction(fee_pct)

    def start(self, grid: Executor, price: Decimal, at: datetime) -> Executor:
        with self._ledger.db.transaction():
            self._ledger.amend(grid.id, "grid_laid", grid_centre=price)
            return self.replenish(self._ledger.open(grid.id, at, grid_stop(grid.terms, price), ()), price, at)

    def match(self, grid: Executor, candle: Candle, *, sells: bool) -> Executor:
        """Fills at their own prices the orders that the candle reached."""
        if entries_halted(self._ledger.db, grid):
            grid = self.withdraw(grid, "buy")
        for order in grid.orders:
            if order.working and order.price is not None:
                reached = (
                    candle.low <= order.price if order.side == "buy" else sells and candle.high >= order.price
                )
                if reached:
                    grid = self._fill(grid, order, order.price, candle.closes_at)
        return grid

    def replenish(self, grid: Executor, price: Decimal, at: datetime) -> Executor:
        may_buy = not entries_halted(self._ledger.db, grid)
        for cell in cells(grid):
            if cell.working:
                continue
            if cell.held:
                grid = self._rest(grid, "target", cell.name, cell.held, cell.sell_at, at)
            elif may_buy and cell.buy_at < price:
                grid = self._rest(
                    grid, "entry", cell.name, simulated_quantity(cell.budget / cell.buy_at), cell.buy_at, at
                )
        return grid

    def withdraw(self, grid: Executor, side: OrderSide | None = None) -> Executor:
        for order in grid.orders:
            if order.working and side in (None, order.side):
                grid = self._ledger.update_order(grid.id, order.id, "cancelled")
        return grid

    def nearest_levels(self, grid: Executor) -> tuple[Decimal | None, Decimal | None]:
        """The prices, below and above, at which the grid next has something to do."""
        resting = [(order.side, order.price) for order in grid.orders if order.working and order.price]
        below = [price for side, price in resting if side == "buy"]
        above = [price for side, price in resting if side == "sell"]
        above += [cell.buy_at for cell in cells(grid) if not cell.working]
        return max(below, default=grid.stop_loss), min(above, default=None)

    def _rest(
        self, grid: Executor, role: OrderRole, cell: str, quantity: Decimal, price: Decimal, at: datetime
    ) -> Executor:
        side: OrderSide = "buy" if role == "entry" else "sell"
        order = Order(grid.next_order_id(role), role, side, "limit", quantity, at, price, "open", cell)
        return self._ledger.add_order(grid.id, order)

    def _fill(self, grid: Executor, order: Order, price: Decimal, at: datetime) -> Executor:
        fill = Fill(order.id, at, price, order.quantity, price * order.quantity * self._fee)
        with self._ledger.db.transaction():
            self._ledger.add_fill(grid.id, order.id, fill)
            grid = self._ledger.update_order(grid.id, order.id, "filled")
            self._ledger.grid_traded(grid.id, order.side, price, order.quantity)
        return grid
