"""Ends a position: cancels our orders, sells our remainder, and closes once nothing of ours is left."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.exchanges.venue import SymbolRules
from engine.live import funding, sizing
from engine.live.order_details import TRIGGERED, unseen
from engine.live.turn import SOON, TradeTurn
from engine.money import ZERO, short
from engine.trading.executors import CloseReason, Executor
from engine.trading.orders import Order

_REASONS: dict[str, CloseReason] = {"stop": "stop_loss", "target": "take_profit", "external": "external"}
_LONGEST_PAUSE_SECONDS = 60


def due(turn: TradeTurn) -> CloseReason | None:
    executor = turn.executor
    if any(order.role == "stop" and order.detail == TRIGGERED for order in executor.orders):
        return "stop_loss"
    return "time_limit" if executor.deadline and turn.now >= executor.deadline else None


async def trim(turn: TradeTurn, rules: SymbolRules) -> None:
    """A partial close. The stops are resized after it."""
    position = turn.executor
    part, stop = rules.round_quantity(position.to_trim), position.stop_loss or ZERO
    if any(order.role == "exit" and unseen(order) for order in position.orders):
        return  # it may have sold the part, and the exchange would take a second sale too
    quote = turn.prices.quote(position.symbol)
    if sizing.can_exit(position, rules, part, min(stop, quote.price) if quote else stop):
        is_shared = any(other.held for other in turn.sharers if other.id != position.id)
        # Unless it is shared, what is left is all of the position, which may be sold however small.
        for_the_rest = rules if is_shared else replace(rules, min_reduction=ZERO)
        if not sizing.can_exit(position, for_the_rest, rules.round_quantity(position.held - part), stop):
            turn.alert_once(
                "trim all", "the partial close would leave too little for a stop, so all is sold."
            )
            turn.must_exit("closed")
        else:
            await sell_out(turn, rules)
    elif not any(order.type == "market" for order in turn.working):
        last = position.revisions[-1].at if position.revisions else None
        if not any(order.role == "exit" and last and order.created_at >= last for order in position.orders):
            text = f"{short(position.to_trim)} {rules.base} is too little to sell, so no part is closed."
            turn.alert_once(f"trim{position.trimmed}", text)
        turn.ledger.amend(position.id, "trim_ended", trimmed=position.sold)


def _to_sell(position: Executor, free: Decimal) -> Decimal:
    return free if position.closing or position.type == "grid" else min(free, position.to_trim)


async def sell_out(turn: TradeTurn, rules: SymbolRules) -> None:
    """Sells all of a position that is closing, and of any other what a partial close asks for."""
    position = turn.executor
    if any(order.type == "market" and order.side == position.exit_side for order in turn.working):
        turn.again_in(SOON)
        return
    if position.market == "spot" or not rules.trading:
        rules = await turn.rules(fresh=True)
    if not rules.trading:
        return
    if position.market == "spot":
        await _sell_spot(turn, rules)
    else:
        await _sell_futures(turn, rules)


async def _sell_spot(turn: TradeTurn, rules: SymbolRules) -> None:
    symbol = turn.executor.symbol
    price = (await turn.venue.ticker(symbol)).reference
    # Read before the cancel, so that nothing comes between the cancel and the sale.
    free = (await turn.venue.holding(symbol)).free
    standing = [order.id for order in turn.working if order.role == "stop"]
    await turn.cancel(turn.working)
    position = turn.executor
    released = (o.quantity for o in position.orders if o.id in standing and not o.working and not o.filled)
    ours = rules.round_quantity(_to_sell(position, position.held - sizing.committed(position)))
    quantity = rules.round_quantity(min(ours, free + sum(released), rules.max_quantity or ours))
    if rules.tradable(quantity, price):
        turn.again_in(SOON)
        await turn.orders.place(position.id, "exit", "sell", quantity)
    elif rules.tradable(ours, price):
        warn_not_free(turn)
    elif turn.working:
        turn.again_in(2 * SOON)
    elif position.closing:
        await finish(turn, rules)


async def _sell_futures(turn: TradeTurn, rules: SymbolRules) -> None:
    position = turn.executor
    there = (await turn.venue.holding(position.symbol)).of(position.side).total
    ours = position.held
    turn.again_in(SOON)
    # Where the whole position is ours, a reduce-only exit harms nothing, so the stop stays until it fills.
    if there != ours or len(turn.sharers) > 1:
        if there <= 0:
            return
        await turn.cancel(turn.working)
        ours = turn.executor.held - sizing.committed(turn.executor)
    ours = _to_sell(turn.executor, ours)
    holders = [other for other in turn.sharers if other.held]
    if there == sum(other.held for other in holders) and all(_is_stuck(other, rules) for other in holders):
        ours = there  # `outside` books the rest on the others
    quantity = rules.round_quantity(min(ours, there, rules.max_quantity or ours))
    if quantity > 0:
        await turn.orders.place(position.id, "exit", position.exit_side, quantity)


def _is_stuck(position: Executor, rules: SymbolRules) -> bool:
    """It is closing, and was refused as too small a part of a shared position."""
    is_small = position.held * (position.entry_price or ZERO) < 2 * rules.min_reduction
    refused = any(order.status == "rejected" for order in _failed_sales(position))
    return bool(position.closing) and is_small and refused


def _failed_sales(position: Executor) -> list[Order]:
    """The latest run of market orders that were refused, never arrived or found no buyer."""
    failed: list[Order] = []
    for order in position.orders:
        if order.type == "market" and order.role in ("exit", "target"):
            failed = [] if order.working or order.filled else [*failed, order]
    return failed


def sale_failed_lately(turn: TradeTurn) -> bool:
    """True during the pause before the next try, which grows with each failure."""
    failed = _failed_sales(turn.executor)
    if not failed:
        return False
    if len(failed) > 1:
        turn.alert_once(
            f"unsold{failed[0].id}",
            f"it could not be sold, and the desk keeps trying. Check the account. {failed[-1].detail}",
        )
    pause = timedelta(seconds=min(2 ** len(failed), _LONGEST_PAUSE_SECONDS))
    left = (pause - turn.age(failed[-1])).total_seconds()
    if left > 0:
        turn.again_in(left)
    return left > 0


def warn_not_free(turn: TradeTurn) -> None:
    if turn.waited(f"not free{len(turn.executor.orders)}") <= turn.venue.settles_within:
        turn.again_in(SOON)
    elif not any(order.status == "pending" for order in turn.working):
        turn.alert_once(
            "not free",
            "its coins are locked by another order or have left the account, so it has NO STOP and "
            "cannot be sold. Cancel that order, or sell them by hand.",
        )


def last_reason(position: Executor) -> CloseReason:
    """What took the latest part off. A grid's sales do not end it, so it has the reason that it was given."""
    if position.type == "grid":
        return position.closing or "closed"
    sales = [order for order in position.orders if order.side == position.exit_side and order.fills]
    last = max(reversed(sales), key=lambda order: order.fills[-1].at, default=None)
    return (last and _REASONS.get(last.role)) or position.closing or "closed"


async def finish(turn: TradeTurn, rules: SymbolRules) -> None:
    """What is left cannot be sold. Closes once no order of ours is left either."""
    bought = turn.executor.quantity
    await turn.cancel(turn.working)
    if turn.working or turn.executor.quantity != bought:
        turn.again_in(SOON)
        return
    if turn.unseen_entries or turn.orders.awaits_stops(turn.executor):
        return
    with turn.carrying_on():
        await funding.book(turn)
    position = turn.executor
    dust = None
    if position.held > ZERO:
        dust = f"{short(position.held)} {rules.base} is too little to sell, and stays in the account"
    with turn.ledger.db.transaction():
        turn.ledger.close(position.id, last_reason(position), turn.now, dust)
        funding.look_again(turn)
        if sizing.sellable(position, rules):
            turn.alert_once("dust", f"{dust}.")
