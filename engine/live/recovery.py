"""Orders of ours that the exchange has and the record lacks, as after a backup is restored.

Those of a trade that the record knows are booked before anything is sent for it. Those of a trade
that it does not know are left standing, since they guard that trade, and the owner is told.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import dropwhile, takewhile

from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import FoundOrder, OrderHistory, Rejected, Venue
from engine.live import exchange_of, outside, sizing
from engine.live.turn import TradeTurn, alert
from engine.money import ZERO, short
from engine.risk.checks import cleared
from engine.storage import kinds
from engine.trading.entries import all_entries, orders_of
from engine.trading.executors import Executor
from engine.trading.grid import Cell, cells
from engine.trading.ledger import Ledger
from engine.trading.order_ids import OrderId, bracket_id, carrier_id, leg_id
from engine.trading.orders import Order, OrderRole
from engine.trading.terms import Mode, on_exchange

# An order's time is by our own clock, which may have been wrong.
_CLOCK_MARGIN = timedelta(hours=12)
_DUST = Decimal("0.01")


async def catch_up(turn: TradeTurn, executor: Executor) -> None:
    """Puts the trade's forgotten orders in the record, where `refresh` then books their fills."""
    try:
        unrecorded = await _unrecorded_since(turn, executor)
    except Rejected as refusal:
        if refusal.reason == "market_closed":
            return  # a symbol that is gone has no history, and takes no order either
        raise
    if forgotten := [one for one in unrecorded if _id(one).trade == executor.id]:
        await turn.orders.refresh(executor.id)
        entries = [one for one in forgotten if one.side == executor.entry_side]
        sales = [one for one in forgotten if one.side != executor.entry_side]
        if executor.market == "futures" and entries and sales:
            # A sale is booked only as far as the trade holds anything, so its entries must be read first.
            _adopt_all(turn, turn.ledger.get(executor.id), entries)
            await turn.orders.refresh(executor.id)
            forgotten = sales
        _adopt_all(turn, turn.ledger.get(executor.id), forgotten)
    later = {one.venue_id for one in unrecorded if _id(one).trade != executor.id}
    if later and executor.market == "futures" and executor.terms.max_positions_per_symbol == 1:
        await _book_what_ended_it(turn, executor.id, later)


async def harmless_meanwhile(turn: TradeTurn) -> bool:
    """Whether a position may be guarded and sold while its history cannot be read.

    A futures order only reduces. On spot, the account must hold none of the owner's coins.
    """
    position = turn.executor
    if (position.type, position.status) != ("position", "open"):
        return False
    if position.market == "futures":
        return True
    surplus = (await turn.venue.holding(position.symbol)).total - sum(one.held for one in turn.neighbours)
    return not (await turn.rules()).tradable(surplus, position.entry_price or ZERO)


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
            f"{symbol} ({mode} {on_exchange(venue.market, exchange_of(venue))}): "
            "the exchange has orders of a trade that is not in the "
            f"record, as after a restored backup: {listed}. They stay, but the desk does not manage that "
            f"trade, and opens nothing in {symbol} while they stand. Let them run, or cancel them and close "
            "the position in the exchange's app. An entry among them would fill with NO STOP."
        )
        ledger.db.announce(kinds.Trouble("alert", reason, symbol=symbol))


def _unrecorded(ledger: Ledger, found: FoundOrder) -> bool:
    """An attached stop is known by its entry."""
    name = carrier_id(found.client_id) or found.client_id
    return OrderId.parse(name) is not None and not ledger.db.row("SELECT 1 FROM orders WHERE id = ?", name)


async def _unrecorded_since(turn: TradeTurn, executor: Executor) -> list[FoundOrder]:
    """Those that are open or have traded, oldest first. Open ones are read first, since they can end."""
    venue = turn.venue
    if not isinstance(venue, OrderHistory):
        return []
    found = {one.client_id: one for one in await venue.open_orders(executor.symbol)}
    # While every recorded order stands and locks all that is held, nothing can have been sold.
    standing = all(order.id in found for order in executor.orders if order.working)
    covered = executor.held - sizing.committed(executor) < executor.held * _DUST
    if not (standing and covered and (executor.type, executor.market) == ("position", "spot")):
        known = {order.venue_id for other in turn.neighbours for order in other.orders}
        for trade in await venue.trades(
            executor.symbol, min(_last_known(executor), venue.now()) - _CLOCK_MARGIN
        ):
            if trade.order_id not in known:
                known.add(trade.order_id)
                order = await venue.order_behind(executor.symbol, trade)
                found.setdefault(order.client_id, order)
    ours = [one for one in found.values() if _unrecorded(turn.ledger, one) and not carrier_id(one.client_id)]
    return sorted(ours, key=lambda one: (_id(one).number, _id(one).run))


def _last_known(executor: Executor) -> datetime:
    return executor.orders[-1].created_at if executor.orders else executor.created_at


async def _book_what_ended_it(turn: TradeTurn, executor_id: str, later: set[str]) -> None:
    """A futures trade begins only with no position, so this one had ended when a later one began."""
    await turn.orders.refresh(executor_id)
    position = turn.ledger.get(executor_id)
    if not position.held:
        return
    trades = await turn.venue.trades(position.symbol, position.entry_fills[0].at)
    booked = {fill.id for fill in position.entry_fills + position.exit_fills}
    trades = list(dropwhile(lambda trade: trade.trade_id not in booked, trades))
    before = list(takewhile(lambda trade: trade.order_id not in later, trades))
    if len(before) < len(trades):
        sales = [one for one in before if one.side == position.exit_side and one.trade_id not in booked]
        await outside.book_sales(replace(turn, executor_id=executor_id), sales)


def _adopt_all(turn: TradeTurn, executor: Executor, forgotten: list[FoundOrder]) -> None:
    if not executor.active:
        return
    with turn.ledger.db.transaction():
        every: list[Order | FoundOrder] = [*executor.orders, *forgotten]
        has_entry = any(one.side == executor.entry_side for one in every)
        if executor.status != "open" and (executor.type == "grid" or not has_entry):
            turn.ledger.abandon(
                executor.id, "failed", "It began after the record ends, and is left to the owner"
            )
            return
        if executor.waiting_for == "approval" and all_entries(executor):
            executor = turn.ledger.amend(executor.id, "orders_recovered", **cleared(executor, turn.now))
        elif executor.waiting_for == "approval":
            changes = {"status": "queued", "waiting_for": None, "expires_at": None, "queued_at": turn.now}
            turn.ledger.amend(executor.id, "orders_recovered", **changes)
        for found in forgotten:
            executor = _adopt(turn, executor, found, forgotten)
        alert(
            turn.ledger,
            executor,
            f"the exchange shows {len(forgotten)} of its orders that the record lacked, as after a restored "
            "backup. They are booked now.",
        )


def _id(found: FoundOrder) -> OrderId:
    parsed = OrderId.parse(found.client_id)
    assert parsed is not None
    return parsed


def _adopt(turn: TradeTurn, executor: Executor, found: FoundOrder, forgotten: list[FoundOrder]) -> Executor:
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
        tranche = _entry(executor, found) if role == "entry" else _tranche(executor, found, level, forgotten)
    terms = (found.side, found.type, found.quantity, _last_known(executor), found.price)
    may_carry = role == "entry" and all_entries(executor) and EXCHANGES[executor.exchange].attached_stop
    order = Order(
        found.client_id, role, *terms, "open", tranche, found.venue_id, stop=ZERO if may_carry else None
    )
    turn.ledger.add_order(executor.id, order)
    is_whole = executor.type == "grid" or found.quantity >= executor.held * (1 - _DUST) > 0
    if role == "exit" and is_whole and not executor.closing:
        turn.ledger.amend(executor.id, "exit_due", closing="closed")
    elif found.type == "stop" and found.price and executor.status == "open":
        turn.ledger.move_stop(executor.id, found.price)
    return turn.ledger.get(executor.id)


def _entry(trade: Executor, found: FoundOrder) -> str | None:
    """The entry at the order's price. One that was priced to fill is the nearest that has no order."""
    price, entries = found.price or ZERO, all_entries(trade)
    free = [
        one for one in entries if not any(order.working or order.fills for order in orders_of(trade, one))
    ]
    at_its_price = [one for one in free if abs(price / one.price - 1) < _DUST / 10]
    return next((one.name for one in at_its_price or free), None)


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

    def distance(cell: Cell) -> Decimal:
        if level is None:
            return min(abs(size - quantity) for size in (cell.held, cell.budget / cell.buy_at))
        return abs((cell.buy_at if role == "entry" else cell.sell_at) - level)

    return min(cells(grid), key=distance).name
