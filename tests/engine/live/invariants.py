"""What must hold, checked against the simulator's own books."""

from collections import Counter
from decimal import Decimal

from engine.live.order_details import stop_refused
from engine.risk.size import stop_of
from engine.trading.costs import DEFAULT_COSTS
from engine.trading.entries import waiting_entries
from engine.trading.grid import cells
from engine.trading.order_ids import OrderId
from engine.views.progress import rests_on_exchange

ZERO = Decimal(0)


class Violation(AssertionError):
    pass


def require(holds, rule, *evidence):
    if not holds:
        raise Violation(f"{rule}: {evidence}")


def _ours(executor, orders, cell=None):
    ids = {order.id for order in executor.orders if order.tranche == cell}
    return [o for o in orders if o.placed_as.startswith(executor.id) and (cell is None or o.placed_as in ids)]


def _trades(rig, executor, cell=None):
    orders = set(_ours(executor, rig.books.orders, cell))
    return [trade for trade in rig.books.trades if trade.order in orders]


def _cells(executor):
    return cells(executor) if executor.grid_centre else []


def _booked_on_others(rig, executor):
    """By trade id: what a leftover futures order sold of another trade's quantity."""
    others = (order for one in rig.executors() if one.id != executor.id for order in one.orders)
    parts = Counter()
    for fill in (fill for order in others if order.role == "external" for fill in order.fills):
        parts[fill.id] += fill.quantity
    return parts


def _is_shared(rig, executor):
    return rig.market == "futures" and executor.terms.max_positions_per_symbol > 1


def _held(rig, executor, cell=None):
    """By the exchange's trades, less what the ledger says was closed by hand."""
    elsewhere = _booked_on_others(rig, executor) if _is_shared(rig, executor) else Counter()
    by_hand = (o for o in executor.orders if o.role == "external" and cell in (None, o.tranche))
    held = -sum((o.filled + sum(f.base_fee for f in o.fills) for o in by_hand), ZERO)
    for trade in _trades(rig, executor, cell):
        held += (trade.quantity - elsewhere[rig.books.trade_id(trade)]) * (
            1 if trade.order.side.lower() == executor.entry_side else -1
        )
        held -= trade.fee if trade.fee_asset + rig.quote == executor.symbol else 0
    return held


def _there(rig, symbol):
    if rig.market == "spot":
        return rig.books.balances[symbol.removesuffix(rig.quote)]
    return sum(rig.books.position(symbol, side).amount for side in ("BOTH", "LONG", "SHORT"))


def never_bought_twice(rig):
    for executor in rig.executors():
        bought = sum(
            t.quantity for t in _trades(rig, executor) if t.order.side.lower() == executor.entry_side
        )
        rungs, renewed = Counter(), Counter()
        for order in (order for order in executor.orders if order.role == "entry"):
            rung = (order.tranche or "").partition("@")[0]
            rungs[rung] = max(rungs[rung], renewed[rung] + order.quantity)
            renewed[rung] += order.filled * (order.stop is not None and order.status == "cancelled")
        intended = sum(rungs.values())
        if (
            any(order.tranche for order in executor.orders if order.role == "entry")
            and executor.type != "grid"
        ):
            bids = [
                one for one in _ours(executor, rig.books.orders) if one.side.lower() == executor.entry_side
            ]
            spent = sum(one.price * (one.quantity if one.is_open else one.filled) for one in bids)
            require(
                spent <= executor.size * Decimal("1.002"), "bought twice", "over its size", executor.id, spent
            )
        require(executor.type == "grid" or bought <= intended, "bought twice", executor.id, bought, intended)
        for cell in _cells(executor):
            bids = [o for o in _ours(executor, rig.resting(), cell.name) if o.side == "BUY"]
            coins = _held(rig, executor, cell.name) + sum(bid.remaining for bid in bids)
            line = cell.buy_at - cell.buy_at % rig.books.market.listings[executor.symbol].tick
            require(coins * line <= cell.budget, "bought twice", "a cell is over its budget", cell, coins)
    placed = Counter(r.order_id for r in rig.exchange.requests if r.order_id and not _corrected(rig, r))
    require(max(placed.values(), default=1) == 1, "bought twice", "an id was sent again", placed)


def _corrected(rig, request):
    """Refused by Binance for its timestamp or its position mode, it is sent again at once."""
    refused = request.reply and any(code in str(request.reply.body) for code in ("-1021", "-4061"))
    return rig.name == "binance" and refused


def always_isolated(rig):
    for symbol, _, _ in rig.books.held() if rig.market == "futures" else ():
        if any(one.symbol == symbol and one.held for one in rig.ledger.active()):
            require(rig.books.positions[symbol].margin_type == "ISOLATED", "a position is on cross margin")


def owner_untouched(rig):
    for executor in rig.executors():
        held = executor.held if _is_shared(rig, executor) else _held(rig, executor)
        require(held >= 0, "the owner's coins were sold", executor.id, held)
    for order in rig.books.orders:
        require(order.by != "owner" or order.cancelled_by != "api", "the owner's order was cancelled", order)


def every_holding_has_a_stop(rig):
    """In a running grid, each cell is a holding, with dust of its own."""
    holdings = [
        (executor, name)
        for executor in rig.executors()
        for name in [cell.name for cell in _cells(executor) if not executor.closing] or [None]
    ]
    for executor, cell in holdings:
        listing, held = rig.books.market.listings[executor.symbol], _held(rig, executor, cell)
        stops = _ours(executor, rig.stops(executor.symbol), cell)
        bare = held - sum(stop.remaining for stop in stops)
        bare -= bare % listing.step
        price = min(rig.books.market.last(executor.symbol), (executor.active and executor.stop_loss) or 10**9)
        # Dust is judged at the prices when the position closed.
        price = (
            price
            if executor.active
            else min(price, executor.exit_price or price, executor.stop_loss or price)
        )
        dust = bare <= 0 or (rig.market == "spot" and bare * price < listing.min_notional)
        # Hyperliquid takes no order for a part of a position that is worth under its minimum.
        is_a_part = rig.name == "hyperliquid" and held < abs(_there(rig, executor.symbol))
        dust |= is_a_part and held * price < 12
        require(dust, "a holding has no stop", executor.id, executor.status, cell, bare)


def stops_never_widen(rig):
    for executor in rig.executors():
        if executor.id in rig.approved:
            continue
        ours = [order for order in _ours(executor, rig.books.orders) if not order.carrier]
        stops = {order.placed_as: order.stop_price for order in ours if order.type.startswith("STOP")}
        # In the order of sending, since one tranche's request can overtake another's.
        # One from before a restored backup can enter the record after those of the new run.
        placed = (order.id for order in executor.orders if order.id in stops)
        sent = sorted(placed, key=lambda name: bool(OrderId.parse(name).run))
        levels = [executor.direction * stops[name] for name in sent]
        require(levels == sorted(levels), "a stop was widened", executor.id, levels)


def stops_come_before_liquidation(rig):
    for executor in rig.ledger.active() if rig.market == "futures" else ():
        if executor.status == "open" and executor.held:
            side = executor.side.upper() if rig.books.hedge_mode else "BOTH"
            if liquidation := rig.books.liquidation_price(executor.symbol, side):
                is_safe = not executor.beyond(liquidation, executor.stop_loss)
                require(
                    is_safe, "a stop lies past the liquidation", executor.id, executor.stop_loss, liquidation
                )


def no_orphans(rig):
    known = {order.id for executor in rig.ledger.active() for order in executor.orders if order.working}
    # An attached stop can stand before the desk has heard of it, but never once its trade has ended.
    entries = {order.id for executor in rig.ledger.active() for order in executor.orders}
    for order in rig.books.open_orders(by="api"):
        is_attached = order.carrier and order.carrier.placed_as in entries
        require(order.placed_as in known or is_attached, "an order is orphaned", order)


def _carried(rig, executor):
    """The attached stops that stand, and those that its resting entries carry."""
    orders = _ours(executor, rig.resting())
    return [one for one in orders if one.carrier] + [one.attached for one in orders if one.attached]


def attached_stops_sell_only_their_own(rig):
    for executor in rig.executors():
        held = ZERO
        for trade in _trades(rig, executor):
            held += trade.quantity * (1 if trade.order.side.lower() == executor.entry_side else -1)
            require(held >= 0 or not trade.order.carrier, "an attached stop sold too much", executor.id, held)
        for stop in _carried(rig, executor):
            require(stop.reduce_only, "an attached stop can open a position", stop)
            others = (one for one in rig.executors() if one.id != executor.id and one.side == executor.side)
            shared = [one.id for one in others if one.active and (one.held or _ours(one, rig.resting()))]
            require(not shared, "a stop is attached on a shared position", executor.id, shared)


def attached_stops_are_current(rig):
    """The desk's own have replaced those of a fill, and a resting entry carries the stop of today."""
    for executor in rig.ledger.active():
        for stop in _carried(rig, executor):
            require(not stop.carrier.filled, "an attached stop was not replaced", executor.id, stop)
            level = stop_of(executor, stop.carrier.price, DEFAULT_COSTS)
            require(executor.beyond(stop.stop_price, level), "an attached stop is wider", stop, level)
        for entry in (one for one in executor.orders if one.status == "open" and one.stop):
            require(rig.books.order(entry.id).attached, "the record shows a stop that is not attached", entry)


def entries_rest_with_their_stops(rig):
    """None is lost in being sent again, and each carries a stop unless there is a reason."""
    offered = rig.name in ("bybit", "hyperliquid") or (rig.name == "okx" and rig.books.hedge_mode)
    for trade in filter(rests_on_exchange, rig.ledger.active() if offered else ()):
        sharers = [one for one in rig.ledger.active() if one.side == trade.side]
        for entry in waiting_entries(trade):
            tries = [one for one in trade.orders if one.tranche == entry.name]
            require(tries and tries[-1].working, "an entry does not rest", trade.id, entry)
            stop = stop_of(trade, entry.price, DEFAULT_COSTS)
            is_past = trade.beyond(stop + trade.direction * Decimal("0.01"), tries[-1].price)
            excused = len(sharers) > 1 or is_past or any(map(stop_refused, tries))
            require(excused or tries[-1].stop, "an entry carries no stop", trade.id, entry)


def ledger_equals_exchange(rig):
    executors = rig.executors()
    for executor in executors:
        booked = [
            (fill.id, fill.price, fill.quantity, fill.fee)
            for order in executor.orders
            for fill in order.fills
            if order.role != "external"
        ]
        elsewhere = _booked_on_others(rig, executor)
        real = [
            (
                rig.books.trade_id(t),
                t.price,
                own,
                (t.fee if own == t.quantity else t.fee * own / t.quantity) * rate,
            )
            for t in _trades(rig, executor)
            for own, rate in [
                (t.quantity - elsewhere[rig.books.trade_id(t)], 1 if t.fee_asset == rig.quote else t.price)
            ]
            if own
        ]
        require(sorted(booked) == sorted(real), "the ledger differs", executor.id, booked, real)
    shared = any(_is_shared(rig, one) for one in executors)
    by_hand = {
        rig.books.trade_id(trade): trade for trade in rig.books.trades if trade.order.by != "api" or shared
    }
    claimed = Counter()
    for fill in (f for e in executors for order in e.orders if order.role == "external" for f in order.fills):
        claimed[fill.id] += fill.quantity
        trade = by_hand.get(fill.id)
        require(trade and trade.price == fill.price, "the ledger differs", "no such trade by hand", fill)
        require(claimed[fill.id] <= trade.quantity, "the ledger differs", "booked twice", fill)
    ours = sum(one.direction * one.held for one in executors if one.active and one.symbol == rig.symbol)
    if rig.market == "futures":
        require(
            ours == _there(rig, rig.symbol), "the ledger differs", "position", ours, _there(rig, rig.symbol)
        )
        paid = sum(Decimal(row["income"]) for row in rig.books.funding)
        booked_funding = sum(one.funding for one in executors)
        require(
            rig.ledger.active() or rig.disowned or booked_funding == paid,
            "the ledger differs",
            "funding",
            paid,
        )
    else:
        slack = rig.books.market.listings[rig.symbol].step
        require(
            ours < _there(rig, rig.symbol) + slack,
            "the ledger differs",
            "coins",
            ours,
            _there(rig, rig.symbol),
        )


def check_always(rig):
    """These hold at every moment."""
    never_bought_twice(rig)
    owner_untouched(rig)
    stops_never_widen(rig)
    no_orphans(rig)
    attached_stops_sell_only_their_own(rig)
    always_isolated(rig)


def check_at_rest(rig):
    """These hold once the exchange has answered for a while."""
    check_always(rig)
    every_holding_has_a_stop(rig)
    attached_stops_are_current(rig)
    entries_rest_with_their_stops(rig)
    ledger_equals_exchange(rig)
    stops_come_before_liquidation(rig)
    require(not rig.exchange.ignored_retry_after or rig.restarts > 1, "Retry-After was ignored")
