"""A trade's entries: their prices, what each takes of its size, and which of them still wait."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from engine.money import ONE, ZERO, exact, fraction
from engine.trading.executors import Executor
from engine.trading.orders import Order, value_of

MAX_ENTRIES = 5
_DUST = Decimal("0.001")  # of the size


@dataclass(frozen=True, slots=True)
class Entry:
    index: int  # nearest first
    price: Decimal
    amount: Decimal  # in the quote currency
    count: int = 1  # of the trade's entries

    @property
    def name(self) -> str:
        """Its orders carry this, so one that rests is replaced when its price or share changes."""
        return f"e{self.index}@{exact(self.price)}/{self.count}"


def weights(shares: Sequence[Decimal] | None, count: int) -> list[Decimal]:
    """Cut to the levels, or with the last one repeated."""
    return [shares[min(index, len(shares) - 1)] if shares else ONE for index in range(count)]


def approach_of(trade: Executor) -> Literal["above", "below"]:
    """The side from which the price comes to the entries. Inside their range, the rest of them rest."""
    assert trade.posted and trade.posted.zone
    (low, high), then = trade.posted.zone, trade.posted.then
    if trade.approach:
        return trade.approach
    if trade.side == "long":
        return "below" if then and then < low else "above"
    return "above" if then and then > high else "below"


def is_breakout(trade: Executor) -> bool:
    return (approach_of(trade) == "below") == (trade.side == "long")


def rests(trade: Executor, entry: Entry) -> bool:
    """Whether it waits in the exchange's book, and so pays a maker's fee."""
    then = trade.posted and trade.posted.then
    return not is_breakout(trade) and not (then and trade.beyond(entry.price, then))


def worst_fill(trade: Executor, entry: Entry) -> Decimal:
    """A breakout that has gapped further than this past its range is not chased."""
    if not (is_breakout(trade) and trade.posted and trade.posted.zone):
        return entry.price
    far_edge = trade.posted.zone[trade.side == "long"]
    return far_edge * (1 + trade.direction * fraction(trade.terms.max_entry_drift_pct))


def all_entries(trade: Executor) -> list[Entry]:
    """None for an entry at market."""
    posted = trade.posted
    if posted is None or posted.zone is None:
        return []
    prices = sorted(set(posted.entries or posted.zone), reverse=approach_of(trade) == "above")
    prices = prices[: MAX_ENTRIES if trade.terms.entries == "ladder" else 1]
    shares = weights(trade.terms.entry_shares, len(prices))
    return [
        Entry(index, price, trade.size * shares[index] / sum(shares), len(prices))
        for index, price in enumerate(prices)
    ]


def orders_of(trade: Executor, entry: Entry) -> list[Order]:
    """Also those from before a follow-up moved its price."""
    return [order for order in trade.orders if (order.tranche or "").startswith(f"e{entry.index}@")]


def waiting_entries(trade: Executor) -> list[Entry]:
    """Each with what it has yet to take. One that lies past the stop cannot fill before it."""
    if trade.waiting_for is None or trade.closing or not trade.active:
        return []
    waiting = []
    for entry in all_entries(trade):
        orders = orders_of(trade, entry)
        is_done = any(order.fills and not (order.working or order.renewed) for order in orders)
        if not is_done and not (trade.stop_loss and trade.beyond(trade.stop_loss, entry.price)):
            spent = value_of([fill for order in orders for fill in order.fills])
            waiting.append(replace(entry, amount=entry.amount - spent))
    # Entries that a follow-up has added or moved never take the trade past its size.
    wanted, left = sum((entry.amount for entry in waiting), ZERO), trade.size - value_of(trade.entry_fills)
    if wanted > left + trade.size * _DUST:
        waiting = [replace(entry, amount=entry.amount * left / wanted) for entry in waiting]
    return [entry for entry in waiting if entry.amount > trade.size * _DUST]


def guarded_entries(trade: Executor) -> list[Entry]:
    """Those that wait on the exchange with a stop attached."""
    resting = (order for order in trade.orders if order.status == "open" and not order.detail)
    names = {order.tranche for order in resting if order.stop}
    return [entry for entry in waiting_entries(trade) if entry.name in names]
