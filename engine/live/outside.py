"""Books what left a position without an order of ours: a close by hand, or a liquidation.

The owner's own coins go first. A sale is ours only as far as the account no longer covers our positions.
Of the trades that share a futures position, the oldest gives first.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import takewhile

from engine.exchanges.venue import SymbolRules, VenueFill
from engine.live import sizing
from engine.live.order_details import TRIGGERED
from engine.live.turn import SOON, TradeTurn, alert
from engine.money import ZERO, short
from engine.trading.executors import Executor
from engine.trading.grid import cells
from engine.trading.orders import Fill, average_price

_TRADES_SHOW_WITHIN = timedelta(seconds=3)
_UNEXPLAINED_AFTER = timedelta(minutes=2)
_SOLD_OUTSIDE = "was closed on the exchange, outside the desk"
_SOLD_WHILE_SHARED = "was closed on the exchange, outside the desk or by another trade's leftover order"


async def reconcile(turn: TradeTurn, rules: SymbolRules) -> bool:
    """Returns whether the account shows nothing left of a futures position."""
    if turn.behind:
        return False  # a forgotten sale of ours would pass for one by hand
    position = turn.executor
    exposed = _exposed(position)
    surplus = await _surplus(turn) if rules.round_quantity(exposed) > 0 else ZERO
    ahead = _ahead(turn)
    missing = min(exposed, -surplus - ahead)
    if rules.round_quantity(missing) <= 0:
        turn.timers.pop("missing", None)
        if not turn.failure and not any(turn.orders.in_doubt(other) for other in turn.sharers):
            turn.timers["covered"] = turn.steady
        return False
    if turn.waited("missing") < 2 * turn.venue.settles_within:
        turn.again_in(2 * SOON)
    gone = position.market == "futures" and missing == position.held
    # A fill of our own order that does not show yet would look the same.
    alone = not _shared(turn) and (gone or not any(o.working for other in turn.sharers for o in other.orders))
    if not ahead and turn.waited("missing") >= (_TRADES_SHOW_WITHIN if alone else turn.venue.settles_within):
        with turn.carrying_on():
            await _explain(turn, missing, surplus, gone=gone)
    return gone


async def others_covered(turn: TradeTurn, rules: SymbolRules) -> bool:
    """Until a sale by hand is booked, a new position's coins would be taken for the ones that were sold."""
    others = [other for other in turn.sharers if other.held]
    for other in others:
        await turn.orders.refresh(other.id)
    return not others or rules.round_quantity(-await _surplus(turn)) <= 0


async def book_sales(turn: TradeTurn, sales: list[VenueFill]) -> None:
    """Books these as the position's end, as far as it goes."""
    left, fills = turn.executor.held, []
    for sale in sales:
        if (taken := min(left, sale.quantity)) > 0:
            fills.append(await turn.orders.valued(turn.executor.symbol, sale.part(taken)))
            left -= taken
    if fills:
        _book(turn, fills, _SOLD_OUTSIDE)


def _exposed(position: Executor) -> Decimal:
    """Coins that an order of ours has locked cannot be sold by hand."""
    return position.held - (sizing.committed(position) if position.market == "spot" else ZERO)


def _began(position: Executor) -> datetime:
    return min(fill.at for fill in position.entry_fills)


def _ahead(turn: TradeTurn) -> Decimal:
    """What must be booked on older trades before any sale is this one's."""
    if turn.executor.market == "spot":
        return ZERO
    holders = sorted((other for other in turn.sharers if other.held), key=_began)
    return sum((one.held for one in takewhile(lambda one: one.id != turn.executor_id, holders)), ZERO)


def _shared(turn: TradeTurn) -> bool:
    """Whether an order of another trade could have changed this futures position."""
    others = (other for other in turn.sharers if other.id != turn.executor_id)
    return turn.executor.market == "futures" and any(o.working for other in others for o in other.orders)


async def _surplus(turn: TradeTurn) -> Decimal:
    position = turn.executor
    there = (await turn.venue.holding(position.symbol)).of(position.side).free
    return there - sum(map(_exposed, turn.sharers))


async def _only_locked(turn: TradeTurn) -> bool:
    """Our coins may all be there still, under an order of the owner's."""
    position = turn.executor
    there = (await turn.venue.holding(position.symbol)).of(position.side).total
    return there >= sum(other.held for other in turn.sharers)


async def _explain(turn: TradeTurn, missing: Decimal, surplus: Decimal, *, gone: bool) -> None:
    position = turn.executor
    # A sale just before the entry may not have shown then, and another executor's exit then took these coins.
    since = min(fill.at for other in turn.sharers for fill in other.entry_fills)
    met = [other for other in turn.contemporaries(since) if other.side == position.side]
    since = since - turn.venue.settles_within if position.market == "spot" else min(map(_began, met))
    locked = await _only_locked(turn)
    if locked and "covered" in turn.timers:
        since = max(since, turn.venue_time - turn.waited("covered") - turn.venue.settles_within)
    trades = await turn.trades(since)
    overdue = turn.waited("missing") >= _UNEXPLAINED_AFTER and not locked
    if _shared(turn) and not await _others_accounted_for(turn, trades, missing, surplus):
        return
    if gone and (overdue or _our_part(turn, trades, missing, surplus)):
        await turn.cancel(turn.working)
    for other in turn.sharers:
        await turn.orders.refresh(other.id)
    if any(map(turn.orders.awaits_stops, turn.sharers)):
        return
    if any(map(_unsettled, turn.sharers)) or (gone and turn.working) or await _surplus(turn) != surplus:
        return
    if turn.executor.held != position.held:
        return
    sales = _our_part(turn, trades, missing, surplus)
    if fills := [await turn.orders.valued(position.symbol, sale) for sale in sales]:
        shared = position.market == "futures" and len(met) > 1
        _book(turn, fills, _SOLD_WHILE_SHARED if shared else _SOLD_OUTSIDE)
    elif overdue:
        price = (await turn.venue.ticker(position.symbol)).last
        fill = Fill(f"unexplained{len(position.orders)}", turn.now, price, missing, ZERO)
        _book(turn, [fill], "left the account with no trade to show for it, and is booked as if sold")


def _unsettled(executor: Executor) -> bool:
    working = (order for order in executor.orders if order.working)
    return any(o.status == "pending" or o.type == "market" or o.detail == TRIGGERED for o in working)


async def _others_accounted_for(
    turn: TradeTurn, trades: list[VenueFill], missing: Decimal, surplus: Decimal
) -> bool:
    """A stop or target of another trade sells under a new id, and can show as fired only later."""
    sales = _our_part(turn, trades, missing, surplus)
    if any(turn.venue_time - sale.at < turn.venue.settles_within for sale in sales):
        return False
    for other in turn.sharers:
        await turn.orders.refresh(other.id)
    others = (other for other in turn.sharers if other.id != turn.executor_id)
    in_doubt = any(_unsettled(other) or turn.orders.overdue(other) for other in others)
    return not in_doubt and await _surplus(turn) == surplus


def _our_part(
    turn: TradeTurn, trades: list[VenueFill], missing: Decimal, surplus: Decimal
) -> list[VenueFill]:
    """Replays the trades that are not booked, to find where they began to eat into our position."""
    position = turn.executor
    # What an ended futures order sold beyond its own trade's quantity is left to be booked here.
    orders = (order for other in turn.sharers for order in other.orders)
    ours = {order.venue_id for order in orders if order.working or position.market == "spot"}
    foreign = [
        trade.part(left)
        for trade in trades
        if trade.order_id not in ours and (left := turn.orders.unbooked(position, trade)) > 0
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
            found.append(trade.part(taken))
            missing -= taken
    return found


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
