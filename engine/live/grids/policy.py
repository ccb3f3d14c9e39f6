"""A grid's policy on spot: each cell rests a bid, and then a bracket of its sell line and the grid's stop."""

from dataclasses import replace
from decimal import Decimal

from engine.exchanges.venue import SymbolRules, Ticker
from engine.live import entry, exits, halts, outside, sizing
from engine.live.grids import bids, offers
from engine.live.turn import TradeTurn
from engine.money import ZERO, short
from engine.trading.executors import Executor
from engine.trading.grid import grid_lines, grid_stop
from engine.trading.ledger import Ledger
from engine.trading.orders import average_price


class GridPolicy:
    def on_price(self, ledger: Ledger, executor: Executor, price: Decimal, *, armed: bool) -> bool:
        if executor.stop_loss is None or executor.closing or not armed:
            return False
        if price <= executor.stop_loss:
            ledger.amend(executor.id, "exit_due", closing="stop_loss")
            return True
        return bids.passed(executor, price)

    async def step(self, turn: TradeTurn) -> None:
        if turn.executor.status == "queued":
            await entry.advance(turn, _lay)
        if turn.executor.status == "open":
            with turn.carrying_on():
                await _run(turn)
            _announce_trades(turn)


async def _lay(turn: TradeTurn, rules: SymbolRules) -> str | None:
    cash, room = (await turn.venue.account()).cash, await turn.room(rules)
    ticker = await turn.venue.ticker(rules.symbol)
    grid = replace(turn.executor, grid_centre=ticker.last)
    stop = rules.round_price(grid_stop(grid.terms, ticker.last), up=True)
    if problem := _problem(grid, rules, ticker, stop, cash):
        return problem
    if entry.may_start(turn):
        with turn.ledger.db.transaction():
            turn.ledger.amend(grid.id, "grid_laid", grid_centre=ticker.last)
            turn.ledger.open(grid.id, turn.now, stop, ())
            if room < grid.terms.grid_levels // 2:
                turn.alert_once(
                    "room",
                    f"the exchange has room for {room} stops, so only {room} of the grid's "
                    f"{grid.terms.grid_levels} cells can bid or hold at a time. "
                    "Fewer `grid_levels` put more of its budget to work.",
                )
    return None


def _problem(grid: Executor, rules: SymbolRules, ticker: Ticker, stop: Decimal, cash: Decimal) -> str | None:
    """Why some cell could not be bought, or could not be protected afterwards."""
    cells, top = offers.cells_on_tick(grid, rules), grid_lines(grid.terms, ticker.last)[-1]
    if not rules.trading:
        return f"{rules.symbol} is not trading on the exchange"
    if stop >= cells[0].buy_at or len({cell.buy_at for cell in cells}) < len(cells):
        return (
            f"The grid's lines and stop lie closer together than {rules.symbol}'s price step of "
            f"{short(rules.tick)}. Lower `grid_levels`, or raise `grid_range_pct` or `grid_stop_pct`"
        )
    fewest, most = (bids.size(cell, rules) for cell in (cells[-1], cells[0]))
    if not sizing.big_enough("spot", rules, fewest, cells[-1].buy_at, stop):
        return (
            f"{short(cells[0].budget)} {grid.quote} a cell is too little for {rules.symbol}, whose smallest "
            f"order is {short(rules.min_quantity)} {rules.base} and {short(rules.min_notional)} "
            f"{grid.quote}, also at the stop. Raise `grid_budget`, or lower `grid_levels`"
        )
    if rules.max_quantity and most > rules.max_quantity:
        return f"A cell is above the largest order on {rules.symbol}. Lower `grid_budget`"
    # A cell's bracket is placed while the price is in that cell, wherever in the range that is.
    lowest, _ = sizing.level_range(grid, rules, replace(ticker, reference=top))
    if stop < lowest:
        return (
            f"The stop {short(stop)} is outside the exchange's price band, which from the top of the range "
            f"reaches down to {short(lowest)}. Lower `grid_range_pct` or `grid_stop_pct`"
        )
    if cash < grid.size:
        return (
            f"The spot wallet's free balance is {cash:.2f} {grid.quote}, and the grid needs "
            f"{short(grid.size)}. Move {grid.quote} into it, or lower `grid_budget`"
        )
    return None


async def _run(turn: TradeTurn) -> None:
    if reason := exits.due(turn):
        turn.must_exit(reason)
    if bids.halted(turn):
        await bids.withdraw(turn)
    rules = await turn.rules()
    with turn.carrying_on():
        await outside.reconcile(turn, rules)
    if not turn.executor.closing and not turn.forbidden:
        with turn.carrying_on():
            await _trade(turn, rules)
    if turn.executor.closing:
        with turn.carrying_on():
            await _wind_up(turn, rules)
    if turn.executor.active:
        halts.announce(turn, await turn.rules())


async def _trade(turn: TradeTurn, rules: SymbolRules) -> None:
    guarded = await offers.maintain(turn, rules)
    ticker = await turn.venue.ticker(rules.symbol)
    if ticker.last <= (turn.executor.stop_loss or ZERO):
        turn.must_exit("stop_loss")
    elif rules.trading and not bids.halted(turn):
        await bids.maintain(turn, rules, ticker, may_add=guarded)


async def _wind_up(turn: TradeTurn, rules: SymbolRules) -> None:
    await bids.withdraw(turn)
    _announce_trades(turn)
    if sizing.sellable(turn.executor, rules) and not turn.forbidden:
        if not exits.sale_failed_lately(turn):
            await exits.sell_out(turn, rules)
        if turn.executor.active and exits.sale_failed_lately(turn):
            await offers.maintain(turn, rules)
    if turn.executor.active and not sizing.sellable(turn.executor, rules):
        await exits.finish(turn, rules)


def _announce_trades(turn: TradeTurn) -> None:
    with turn.ledger.db.transaction():
        for order in turn.executor.orders:
            ended = order.role in ("entry", "target") and order.fills and not order.working
            if ended and turn.first_time(f"traded{order.id}"):
                price = average_price(order.fills)
                turn.ledger.grid_traded(turn.executor_id, order.side, price, order.filled)
