"""The stop that a resting entry carries, which guards a fill while the desk is down.

The exchange places it after a fill, `tracking` puts it in the record, and it goes once the desk's own stand.
It is never amended: an entry whose stop is out of date is cancelled, and `ladder` sends what is left of it.
"""

from decimal import Decimal

from engine.exchanges.venue import AttachesStops, SymbolRules
from engine.live import sizing
from engine.live.order_details import SURFACED, TRIGGERED, is_attached, stop_refused, unseen
from engine.live.turn import TradeTurn
from engine.money import ZERO
from engine.risk.size import stop_of
from engine.trading.entries import guarded_entries, is_breakout
from engine.trading.executors import Executor
from engine.trading.levels import bracket
from engine.trading.order_ids import carrier_id
from engine.trading.orders import RENEWED, STOP_REFUSED, Order

# A trailing stop would otherwise cost an entry its place in the queue on every rise.
_TRAILS_EVERY_SECONDS = 60
_OWNERS_PART = "owner's part"


async def is_offered(turn: TradeTurn) -> bool:
    """A breakout's entry is sent by the desk, and priced to fill."""
    trade, venue = turn.executor, turn.venue
    return (
        isinstance(venue, AttachesStops)
        and not is_breakout(trade)
        and await venue.attaches_stops(trade.symbol)
    )


def level(turn: TradeTurn, rules: SymbolRules, name: str | None, price: Decimal) -> Decimal | None:
    """The stop for the entry of this name and price, if it may carry one."""
    trade = turn.executor
    if _is_shared(turn) or any(one.tranche == name and stop_refused(one) for one in trade.orders):
        return None
    stop = stop_of(trade, price, turn.costs)
    if not trade.stop_loss:  # one in percent goes by the first fill, which may be worse than planned
        limits = [price, *(one.price for one in turn.working if one.role == "entry" and one.price)]
        stops = [stop, *(bracket(trade, limit)[0] for limit in limits)]
        stop = max(stops, key=lambda one: trade.direction * one)
    stop = rules.round_price(stop, up=trade.side == "long")
    return None if trade.beyond(stop, price) else stop


def in_the_way(turn: TradeTurn) -> bool:
    """Whether another trade in its position has an attached stop, or may yet get one."""
    return any(
        turn.orders.awaits_stops(other)
        or any(
            (one.working or unseen(one)) and (one.stop is not None or is_attached(one))
            for one in other.orders
        )
        for other in turn.sharers
        if other.id != turn.executor_id
    )


async def look_for_owner(turn: TradeTurn) -> None:
    """Notes since when the position has been larger than the desk's trades."""
    trade = turn.executor
    if trade.orders and await is_offered(turn):
        there = (await turn.venue.holding(trade.symbol)).of(trade.side).total
        if there > sum(one.held for one in turn.sharers):
            turn.waited(_OWNERS_PART)
        else:
            turn.timers.pop(_OWNERS_PART, None)


async def renew(turn: TradeTurn, entry: Order, *, can_send: bool) -> None:
    """Cancels a resting entry that has filled in part, or whose stop is not the one that it should carry."""
    if turn.forbidden or entry.status != "open" or entry.price is None:
        return
    if _OWNERS_PART in turn.timers and turn.waited(_OWNERS_PART) < turn.venue.settles_within:
        return  # it may be a fill of ours that does not show yet
    rules = await turn.rules()
    wanted = level(turn, rules, entry.tranche, entry.price) if await is_offered(turn) else None
    if entry.detail in (RENEWED, STOP_REFUSED) or (entry.stop is not None and _is_shared(turn)):
        is_due = True
    elif entry.stop is not None and entry.fills:
        is_due = sizing.sellable(turn.executor, rules) > 0 and _is_guarded(turn.executor, rules)
    else:
        is_trailed = turn.executor.terms.trailing_stop_pct and entry.stop and wanted
        is_early = is_trailed and turn.age(entry).total_seconds() < _TRAILS_EVERY_SECONDS
        is_due = can_send and wanted != entry.stop and not is_early
    if is_due:
        why = STOP_REFUSED if entry.detail == STOP_REFUSED else RENEWED
        turn.ledger.update_order(turn.executor_id, entry.id, "open", detail=why)
        await turn.orders.cancel(turn.executor_id, entry.id)


def announce(turn: TradeTurn) -> None:
    """The trade's card says whether its waiting entries carry a stop."""
    trade, db, key = turn.executor, turn.ledger.db, f"attached:{turn.executor_id}"
    if (count := len(guarded_entries(trade))) != db.recall(key, 0):
        with db.transaction():
            db.remember(key, count)
            db.record("stops_attached", trade.agent, trade_id=trade.id, symbol=trade.symbol, entries=count)
    refused = {one.tranche: one for one in trade.orders if stop_refused(one)}
    for entry in trade.orders:
        if entry.status == "open" and entry.stop is None and entry.tranche in refused:
            turn.alert_once(
                "not attached",
                "an entry rests with no stop attached, so a fill while the desk is down has none until it "
                f"is back. {refused[entry.tranche].detail}",
            )


async def release(turn: TradeTurn, rules: SymbolRules) -> None:
    """Cancels each attached stop that the trade is guarded without."""
    for stop in standing(turn.executor):
        others = (one for one in standing(turn.executor) if one.id != stop.id and _guards(one))
        # While its entry rests, the exchange may be adding each new fill to it.
        grows = any(one.working and one.id == carrier_id(stop.id) for one in turn.executor.orders)
        if not grows and _is_guarded(turn.executor, rules, sum((one.quantity for one in others), ZERO)):
            await turn.cancel([stop])


async def make_room(turn: TradeTurn) -> None:
    """They may count towards the symbol's trigger orders, and must not get a stop and target refused."""
    most = turn.venue.most_triggers if isinstance(turn.venue, AttachesStops) else None
    legs = [one for other in turn.neighbours for one in other.orders if one.working and one.role != "entry"]
    if most and len(legs) + 2 > most:
        await turn.cancel(standing(turn.executor)[: len(legs) + 2 - most])


def standing(trade: Executor) -> list[Order]:
    return [one for one in trade.orders if is_attached(one) and one.working and one.detail != TRIGGERED]


def _guards(order: Order) -> bool:
    return order.role == "stop" and order.status == "open" and order.detail in (None, SURFACED)


def _is_guarded(trade: Executor, rules: SymbolRules, besides: Decimal = ZERO) -> bool:
    """By stops of its own that the exchange has confirmed. One that is being replaced counts once."""
    own = {
        (one.tranche or "").rpartition("t")[2]: one.quantity
        for one in trade.orders
        if _guards(one) and not is_attached(one)
    }
    return sum(own.values(), besides) >= sizing.sellable(trade, rules)


def _is_shared(turn: TradeTurn) -> bool:
    """While the desk's own stop stands beside it, the two could sell more than the trade holds."""
    others = (one for one in turn.sharers if one.id != turn.executor_id and one.waiting_for != "approval")
    return _OWNERS_PART in turn.timers or any(others)
