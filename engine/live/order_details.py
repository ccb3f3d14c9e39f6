"""What a stored order says about itself: why it ended, and how the venue knows it."""

from engine.exchanges.venue import OrderRef, Role
from engine.trading.executors import Executor
from engine.trading.order_ids import bracket_id, carrier_id, leg_id
from engine.trading.orders import STOP_REFUSED, Order

# An order's `detail`, where it is not the venue's own message.
CANCEL_ASKED = "Cancelled by the desk"
ENDED_OUTSIDE = "Cancelled by hand, or expired by the exchange"
TRIGGERED = "Triggered"
UNSEEN = "The exchange does not show it"
NEVER_ARRIVED = "It never arrived"
SURFACED = "The exchange showed it late"
VANISHED = "The exchange took it, and no longer shows it"
MARKET_GONE = "The exchange no longer lists its market"


def unseen(order: Order) -> bool:
    """Taken for lost, and still looked for."""
    return order.status == "lost" and order.detail == UNSEEN


def unsent(order: Order) -> bool:
    """Certainly not executed. One that merely cannot be found is never that certain."""
    return order.status == "lost" and order.detail not in (UNSEEN, NEVER_ARRIVED)


def is_attached(order: Order) -> bool:
    """A stop that the exchange placed for an entry's fill."""
    return carrier_id(order.id) is not None


def stop_refused(entry: Order) -> bool:
    """A refusal need not say that it was for the stop, so any is worth one try without."""
    return entry.stop is not None and (entry.status == "rejected" or entry.detail == STOP_REFUSED)


def is_leg(order: Order) -> bool:
    return order.tranche is not None and order.type != "market" and order.role in ("stop", "target")


def legs_of(executor: Executor, order: Order) -> list[Order]:
    """The bracket that the order belongs to, its stop first."""
    legs = [one for one in executor.orders if is_leg(one) and one.tranche == order.tranche]
    for stop in legs:
        names = (stop.id, leg_id(bracket_id(stop.id), "target"))
        if stop.role == "stop" and order.id in names:
            return [one for one in legs if one.id in names]
    return [order]


def ref_of(executor: Executor, order: Order) -> OrderRef:
    if not is_leg(order):
        return OrderRef(executor.symbol, order.id, venue_id=order.venue_id)
    role: Role = "stop" if order.role == "stop" else "target"
    return OrderRef(
        executor.symbol, order.id, role, bracket_id(legs_of(executor, order)[0].id), order.venue_id
    )
