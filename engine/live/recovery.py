"""Orders of ours that the exchange has and the record lacks, as after a backup is restored.

Those of a trade that the record knows are booked before anything is sent for it. Those of a trade
that it does not know are left standing, since they guard that trade, and the owner is told.
"""

from collections import defaultdict
from datetime import timedelta
from decimal import Decimal

from engine.executors import Executor
from engine.grid import cells
from engine.ledger import Ledger
from engine.live.turn import Turn, alert
from engine.money import ZERO, short
from engine.order_ids import OrderId, bracket_id, leg_id
from engine.orders import Order, OrderRole
from engine.terms import Mode
from engine.venue import FoundOrder, OrderHistory, Rejected, Venue

# A trade with no fill has only our own clock to go by, which may have been wrong.
_CLOCK_MARGIN = timedelta(hours=12)


async def catch_up(turn: Turn, executor: Executor) -> None:
    """Puts the trade's forgotten orders in the record, where `refresh` then books their fills."""
    try:
        forgotten = await _forgotten(turn, executor)
    except Rejected as refusal:
        if refusal.reason == "market_closed":
            return  # a symbol that is gone has no history, and takes no order either
        raise
    executor = turn.ledger.get(executor.id)
    if not forgotten or not executor.active:
        return
    with turn.ledger.db.transaction():
        if executor.type == "grid" and executor.grid_centre is None:
            turn.ledger.abandon(
                executor.id, "failed", "The record lacks the lines that this grid was laid on"
            )
            return
        if executor.status == "waiting":
            changes = {"status": "queued", "waiting_for": None, "expires_at": None, "queued_at": turn.now}
            turn.ledger.amend(executor.id, "orders_recovered", **changes)
        for found in forgotten:
            executor = _adopt(turn, executor, found, forgotten)
        alert(
            turn.ledger,
            executor,
            f"the exchange shows {len(forgotten)} of its orders that the record lacked, as after a restored "
            "backup. They are booked now, before anything else is sent.",
        )


async def strays(ledger: Ledger, venue: Venue, symbol: str | None = None) -> list[FoundOrder]:
    """Open orders that a signaldesk placed, and that this record lacks."""
    listed = await venue.open_orders(symbol) if isinstance(venue, OrderHistory) else []
    return [found for found in listed if _unrecorded(ledger, found)]


async def announce_strays(ledger: Ledger, venue: Venue, mode: Mode) -> None:
    by_symbol: dict[str, list[FoundOrder]] = defaultdict(list)
    for found in await strays(ledger, venue):
        by_symbol[found.symbol].append(found)
    for symbol, orders in by_symbol.items():
        listed = "; ".join(
            f"{one.type} {one.side} {short(one.quantity)} at {short(one.price or ZERO)}" for one in orders
        )
        reason = (
            f"{symbol} ({mode} {venue.market}): the exchange has orders of a trade that is not in the "
            f"record, as after a restored backup: {listed}. They stay, but the desk does not manage that "
            f"trade, and opens nothing in {symbol} while they stand. Let them run, or cancel them and close "
            "the position in the exchange's app."
        )
        ledger.db.record("alert", reason=reason, symbol=symbol)


def _unrecorded(ledger: Ledger, found: FoundOrder) -> bool:
    ours = OrderId.parse(found.client_id)
    return ours is not None and not ledger.db.row("SELECT 1 FROM orders WHERE id = ?", found.client_id)


async def _forgotten(turn: Turn, executor: Executor) -> list[FoundOrder]:
    """Those that are open or have traded, oldest first. Open ones are read first, since they can end."""
    venue = turn.venue
    if not isinstance(venue, OrderHistory):
        return []
    found = {one.client_id: one for one in await venue.open_orders(executor.symbol)}
    fills = executor.entry_fills + executor.exit_fills
    since = max((fill.at for fill in fills), default=min(executor.created_at, turn.now) - _CLOCK_MARGIN)
    known = {order.venue_id for other in turn.neighbours for order in other.orders}
    for trade in await venue.trades(executor.symbol, since):
        if trade.order_id not in known:
            known.add(trade.order_id)
            order = await venue.order_behind(executor.symbol, trade)
            found.setdefault(order.client_id, order)
    ours = [one for one in found.values() if _unrecorded(turn.ledger, one) and _id(one).trade == executor.id]
    return sorted(ours, key=lambda one: (_id(one).number, _id(one).run))


def _id(found: FoundOrder) -> OrderId:
    parsed = OrderId.parse(found.client_id)
    assert parsed is not None
    return parsed


def _adopt(turn: Turn, executor: Executor, found: FoundOrder, forgotten: list[FoundOrder]) -> Executor:
    plain: OrderRole = "entry" if found.side == executor.entry_side else "exit"
    roles: dict[str, OrderRole] = {"s": "stop", "t": "target"}
    role = roles.get(_id(found).letter, plain)
    target_id = leg_id(bracket_id(found.client_id), "target") if role == "stop" else found.client_id
    level = next((one.price for one in forgotten if one.client_id == target_id), None)
    if role == "exit":
        tranche = None
    elif executor.type == "grid":
        tranche = _cell(executor, role, found.quantity, level)
    else:
        tranche = None if role == "entry" else _tranche(executor, found, level, forgotten)
    terms = (found.side, found.type, found.quantity, turn.now, found.price)
    turn.ledger.add_order(executor.id, Order(found.client_id, role, *terms, "open", tranche, found.venue_id))
    if role == "exit" and not executor.closing:
        turn.ledger.amend(executor.id, "exit_due", closing="closed")
    elif found.type == "stop" and found.price and executor.status == "open":
        turn.ledger.move_stop(executor.id, found.price)
    return turn.ledger.get(executor.id)


def _tranche(
    position: Executor, found: FoundOrder, level: Decimal | None, forgotten: list[FoundOrder]
) -> str:
    """A lone stop goes with the last target. Protection mends whatever that gets wrong."""
    placed = {one.price for one in forgotten if _id(one).letter == "t" and one.price}
    targets = list(position.targets) or sorted(placed, reverse=position.side == "short")
    index = targets.index(level) if level in targets else max(len(targets) - 1, 0)
    name = _id(found)
    return f"{position.id}b{name.number - (name.letter == 't')}{name.run}t{index}"


def _cell(grid: Executor, role: OrderRole, quantity: Decimal, level: Decimal | None) -> str:
    """By its line where the order has one, or else by its size, which differs from cell to cell."""

    def distance(buy_at: Decimal, sell_at: Decimal, budget: Decimal) -> Decimal:
        if level is None:
            return abs(budget / buy_at - quantity)
        return abs((buy_at if role == "entry" else sell_at) - level)

    return min(cells(grid), key=lambda cell: distance(cell.buy_at, cell.sell_at, cell.budget)).name
