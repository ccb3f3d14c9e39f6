"""Books what left a position without an order of ours: a close by hand, or a liquidation.

The owner's own coins go first. A sale is ours only as far as the account no longer covers our positions.
"""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.exchanges.venue import SymbolRules, VenueFill
from engine.live import sizing
from engine.live.orders import TRIGGERED
from engine.live.turn import SOON, TradeTurn, alert
from engine.money import ZERO, short
from engine.trading.executors import Executor
from engine.trading.grid import cells
from engine.trading.orders import Fill, average_price

_TRADES_SHOW_WITHIN = timedelta(seconds=3)
_UNEXPLAINED_AFTER = timedelta(minutes=2)


async def reconcile(turn: TradeTurn, rules: SymbolRules) -> bool:
    """Returns whether the account shows nothing left of a futures position."""
    if turn.behind:
        return False  # a forgotten sale of ours would pass for one by hand
    position = turn.executor
    exposed = _exposed(position)
    surplus = await _surplus(turn) if rules.round_quantity(exposed) > 0 else ZERO
    missing = min(exposed, -surplus)
    if rules.round_quantity(missing) <= 0:
        turn.timers.pop("missing", None)
        if not turn.failure and not any(turn.orders.in_doubt(other) for other in turn.neighbours):
            turn.timers["covered"] = turn.steady
        return False
    if turn.waited("missing") < 2 * turn.venue.settles_within:
        turn.again_in(2 * SOON)
    gone = position.market == "futures" and missing == position.held
    # A fill of our own order that does not show yet would look the same.
    alone = gone or not any(order.working for other in turn.neighbours for order in other.orders)
    if turn.waited("missing") >= (_TRADES_SHOW_WITHIN if alone else turn.venue.settles_within):
        with turn.carrying_on():
            await _explain(turn, missing, surplus, gone=gone)
    return gone


async def others_covered(turn: TradeTurn, rules: SymbolRules) -> bool:
    """Until a sale by hand is booked, a new position's coins would be taken for the ones that were sold."""
    others = [other for other in turn.neighbours if other.held]
    for other in others:
        await turn.orders.refresh(other.id)
    return not others or rules.round_quantity(-await _surplus(turn)) <= 0


async def book_sales(turn: TradeTurn, sales: list[VenueFill]) -> None:
    """Books these as the position's end, as far as it goes."""
    left, fills = turn.executor.held, []
    for sale in sales:
        if (taken := min(left, sale.quantity)) > 0:
            fills.append(await turn.orders.valued(turn.executor.symbol, _part(sale, taken)))
            left -= taken
    if fills:
        _book(turn, fills, "was closed on the exchange, outside the desk")


def _exposed(position: Executor) -> Decimal:
    """Coins that an order of ours has locked cannot be sold by hand."""
    return position.held - (sizing.committed(position) if position.market == "spot" else ZERO)


async def _surplus(turn: TradeTurn) -> Decimal:
    position = turn.executor
    there = position.direction * (await turn.venue.holding(position.symbol)).free
    return there - sum(map(_exposed, turn.neighbours))


async def _only_locked(turn: TradeTurn) -> bool:
    """Our coins may all be there still, under an order of the owner's."""
    position = turn.executor
    there = position.direction * (await turn.venue.holding(position.symbol)).total
    return there >= sum(other.held for other in turn.neighbours)


async def _explain(turn: TradeTurn, missing: Decimal, surplus: Decimal, *, gone: bool) -> None:
    position = turn.executor
    # A sale just before the entry may not have shown then, and another executor's exit then took these coins.
    since = min(fill.at for other in turn.neighbours for fill in other.entry_fills)
    since -= turn.venue.settles_within if position.market == "spot" else timedelta()
    locked = await _only_locked(turn)
    if locked and "covered" in turn.timers:
        since = max(since, turn.venue_time - turn.waited("covered") - turn.venue.settles_within)
    trades = await turn.venue.trades(position.symbol, since)
    overdue = turn.waited("missing") >= _UNEXPLAINED_AFTER and not locked
    if gone and (overdue or _our_part(turn, trades, missing, surplus)):
        await turn.cancel(turn.working)
    for other in turn.neighbours:
        await turn.orders.refresh(other.id)
    working = [order for other in turn.neighbours for order in other.orders if order.working]
    unsettled = any(o.status == "pending" or o.type == "market" or o.detail == TRIGGERED for o in working)
    if unsettled or (gone and working) or await _surplus(turn) != surplus:
        return
    if turn.executor.held != position.held:
        return
    sales = _our_part(turn, trades, missing, surplus)
    if fills := [await turn.orders.valued(position.symbol, sale) for sale in sales]:
        _book(turn, fills, "was closed on the exchange, outside the desk")
    elif overdue:
        price = (await turn.venue.ticker(position.symbol)).last
        fill = Fill(f"unexplained{len(position.orders)}", turn.now, price, missing, ZERO)
        _book(turn, [fill], "left the account with no trade to show for it, and is booked as if sold")


def _our_part(
    turn: TradeTurn, trades: list[VenueFill], missing: Decimal, surplus: Decimal
) -> list[VenueFill]:
    """Replays the trades that are not booked, to find where they began to eat into our position."""
    position = turn.executor
    ours = {order.venue_id for other in turn.neighbours for order in other.orders}
    foreign = [
        _part(trade, left)
        for trade in trades
        if trade.order_id not in ours and (left := trade.quantity - _booked(turn, trade)) > 0
    ]
    changes = [
        (trade.quantity if trade.side == position.entry_side else -trade.quantity)
        - (trade.fee if trade.fee_asset + position.quote == position.symbol else ZERO)
        for trade in foreign
    ]
    cushion, found = max(ZERO, surplus - sum(changes)), []
    for trade, change in zip(foreign, changes, strict=True):
        taken = min(missing, trade.quantity, -(cushion + change))
        cushion = max(ZERO, cushion + change)
        if taken > 0:
            found.append(_part(trade, taken))
            missing -= taken
    return found


def _part(trade: VenueFill, quantity: Decimal) -> VenueFill:
    return replace(trade, quantity=quantity, fee=trade.fee * quantity / trade.quantity)


def _booked(turn: TradeTurn, trade: VenueFill) -> Decimal:
    position = turn.executor
    rows = turn.ledger.db.rows(
        "SELECT fills.quantity FROM fills JOIN orders ON orders.id = order_id "
        "JOIN executors ON executors.id = executor_id "
        "WHERE fills.id = ? AND symbol = ? AND mode = ? AND market = ?",
        *(trade.trade_id, position.symbol, position.mode, position.market),
    )
    return sum((Decimal(row[0]) for row in rows), ZERO)


def _by_cell(executor: Executor, fills: list[Fill]) -> dict[str | None, list[Fill]]:
    """A grid's coins can only have left cells that no order covers. The fullest of them gives first."""
    if executor.type != "grid":
        return {None: fills}
    locked = sizing.committed_by_tranche(executor)
    bare = {cell.name: cell.held - locked.get(cell.name, ZERO) for cell in cells(executor)}
    shares: dict[str | None, list[Fill]] = {}
    for fill in fills:
        left = fill.quantity
        for name in sorted(bare, key=bare.__getitem__, reverse=True):
            if (taken := min(left, bare[name])) > 0:
                fee, base_fee = (whole * taken / fill.quantity for whole in (fill.fee, fill.base_fee))
                shares.setdefault(name, []).append(replace(fill, quantity=taken, fee=fee, base_fee=base_fee))
                left, bare[name] = left - taken, bare[name] - taken
    return shares


def _book(turn: TradeTurn, fills: list[Fill], what: str) -> None:
    position, quantity = turn.executor, sum((fill.quantity for fill in fills), ZERO)
    with turn.ledger.db.transaction():
        for cell, parts in _by_cell(position, fills).items():
            size = sum((fill.quantity for fill in parts), ZERO)
            order = turn.orders.store(position.id, "external", position.exit_side, "market", size, None, cell)
            for fill in parts:
                turn.ledger.add_fill(position.id, order.id, fill)
            turn.ledger.update_order(position.id, order.id, "filled")
        alert(turn.ledger, position, f"{short(quantity)} {what}, at {short(average_price(fills))}.")
    turn.timers.pop("missing", None)
