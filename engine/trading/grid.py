"""A grid: a range cut into cells, each of which buys at its lower line and sells at its upper one."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from engine.money import ZERO, fraction
from engine.trading.executors import Executor
from engine.trading.terms import Terms


@dataclass(frozen=True, slots=True)
class Cell:
    name: str  # the `tranche` of its orders
    buy_at: Decimal
    sell_at: Decimal
    budget: Decimal
    held: Decimal
    working: bool  # it has an order on the book


def grid_lines(terms: Terms, centre: Decimal) -> list[Decimal]:
    reach = centre * fraction(terms.grid_range_pct)
    return [centre - reach + 2 * reach * line / terms.grid_levels for line in range(terms.grid_levels + 1)]


def grid_stop(terms: Terms, centre: Decimal) -> Decimal:
    return grid_lines(terms, centre)[0] * (1 - fraction(terms.grid_stop_pct))


def cells(grid: Executor) -> list[Cell]:
    """Lowest first. All that a grid must remember is in its orders, so a restart loses nothing."""
    assert grid.grid_centre is not None
    held: dict[str | None, Decimal] = {}
    for order in grid.orders:
        change = sum(
            (fill.quantity if order.side == "buy" else -fill.quantity) - fill.base_fee for fill in order.fills
        )
        held[order.tranche] = held.get(order.tranche, ZERO) + change
    working = {order.tranche for order in grid.orders if order.working}
    budget = grid.size / grid.terms.grid_levels
    return [
        Cell(str(number), low, high, budget, held.get(str(number), ZERO), str(number) in working)
        for number, (low, high) in enumerate(pairwise(grid_lines(grid.terms, grid.grid_centre)))
    ]
