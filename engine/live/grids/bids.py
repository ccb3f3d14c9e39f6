"""A live grid's bids: the nearest cells bid, and no more of them than could each be given a stop."""

from datetime import timedelta
from decimal import Decimal

from engine.exchanges.venue import SymbolRules, Ticker
from engine.live import sizing
from engine.live.grids.offers import cells_on_tick, needs_stop
from engine.live.order_details import ENDED_OUTSIDE
from engine.live.turn import SOON, TradeTurn
from engine.money import ZERO
from engine.risk.guards import entries_halted
from engine.trading.executors import Executor
from engine.trading.grid import Cell
from engine.trading.orders import Order

_PAUSE_AFTER_REFUSAL = timedelta(minutes=5)
_PAUSE_AFTER_CANCEL = timedelta(minutes=1)


def resting(grid: Executor) -> list[Order]:
    return [order for order in grid.orders if order.role == "entry" and order.working]


def passed(grid: Executor, price: Decimal) -> bool:
    """Whether the price is under a bid, which must then have filled."""
    return any(price < (bid.price or ZERO) for bid in resting(grid))


def halted(turn: TradeTurn) -> bool:
    return bool(turn.executor.closing or turn.forbidden) or entries_halted(turn.ledger.db, turn.executor)


async def withdraw(turn: TradeTurn) -> None:
    await turn.cancel(resting(turn.executor))


def size(cell: Cell, rules: SymbolRules) -> Decimal:
    """Dust from the cell's earlier rounds counts against its budget, and is sold with the next."""
    return rules.round_quantity(max(ZERO, cell.budget / cell.buy_at - max(ZERO, cell.held)))


async def maintain(turn: TradeTurn, rules: SymbolRules, ticker: Ticker, *, may_add: bool) -> None:
    if passed(turn.executor, ticker.last):
        turn.again_in(4 * SOON)
    wanted = await _wanted(turn, rules, ticker)
    names = {cell.name for cell in wanted}
    if surplus := [bid for bid in resting(turn.executor) if bid.tranche not in names]:
        held = turn.executor.held
        await turn.cancel(surplus)
        if turn.executor.held != held or any(bid.tranche not in names for bid in resting(turn.executor)):
            turn.again_in(SOON)
            return
    for cell in wanted:
        if may_add and not cell.working and _may_bid(turn):
            await turn.orders.place(
                turn.executor_id, "entry", "buy", size(cell, rules), cell.buy_at, tranche=cell.name
            )
            if turn.executor.orders[-1].status != "open":
                turn.again_in(SOON)
                return


async def _wanted(turn: TradeTurn, rules: SymbolRules, ticker: Ticker) -> list[Cell]:
    """Highest first."""
    room, grid = await turn.room(rules), turn.executor
    stop, bidding = grid.stop_loss or ZERO, {bid.tranche for bid in resting(grid)}
    if stop < sizing.level_range(grid, rules, ticker)[0]:
        return []
    band = rules.band("buy", ticker.reference)
    unseen = {order.tranche for order in turn.unseen_entries}
    wanted = []
    for cell in reversed(cells_on_tick(grid, rules)):
        if (
            needs_stop(grid, rules, cell)
            or cell.name in unseen
            or (cell.working and cell.name not in bidding)
        ):
            room -= 1
        elif cell.name in bidding or (
            (band[0] if band else ZERO) <= cell.buy_at < min(ticker.last, ticker.ask)
            and rules.tradable(size(cell, rules), cell.buy_at)
        ):
            wanted.append(cell)
    return wanted[: max(room, 0)]


def _may_bid(turn: TradeTurn) -> bool:
    return (
        turn.may_enter
        and not turn.failure
        and not halted(turn)
        and not any(turn.orders.in_doubt(other) for other in turn.neighbours)
        and not _pausing(turn)
    )


def _pausing(turn: TradeTurn) -> bool:
    """Bids that the exchange refuses, or keeps ending, are not sent again on every turn."""
    for bid in reversed(turn.executor.orders):
        age = turn.age(bid)
        if bid.role == "entry" and bid.status == "rejected" and age < _PAUSE_AFTER_REFUSAL:
            turn.alert_once("bid refused", f"a bid was refused, and is tried again later. {bid.detail}")
            return True
        if bid.role == "entry" and bid.detail == ENDED_OUTSIDE:
            turn.alert_once(
                "bid ended",
                "a bid was cancelled or expired on the exchange, and will be placed again. "
                "To stop the buying, pause the agent or close the grid from the desk.",
            )
            if age < _PAUSE_AFTER_CANCEL:
                return True
    return False
