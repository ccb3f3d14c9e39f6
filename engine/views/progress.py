"""How far a trade has come along its plan. The card, `why`, the viewer and the charts all show this."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from engine.exchanges.registry import EXCHANGES
from engine.money import ZERO, short
from engine.trading.entries import (
    all_entries,
    guarded_entries,
    is_breakout,
    orders_of,
    rests,
    waiting_entries,
)
from engine.trading.executors import Executor
from engine.trading.levels import bracket
from engine.trading.orders import value_of
from engine.trading.plan import targets_hit

LevelState = Literal["filled", "partly filled", "waiting", "withdrawn", "not reached"]


@dataclass(frozen=True, slots=True)
class Level:
    price: Decimal
    state: LevelState


@dataclass(frozen=True, slots=True)
class TradeProgress:
    """Before the first fill, the stop and the targets are those that it would get."""

    entries: tuple[Level, ...]  # none for an entry at market, or a single one that has filled
    targets: tuple[Level, ...]
    stop: Decimal | None
    stop_was: Decimal | None  # where it began, if it has moved
    first_fill: Decimal | None  # the price of the moment, for an entry that waits but will fill at market
    spent: Decimal  # what has filled of its size
    banked: Decimal | None  # on the parts of an open position that were sold, after their fees

    @property
    def waiting(self) -> list[Decimal]:
        return [one.price for one in self.entries if one.state in ("waiting", "partly filled")]


def progress_of(trade: Executor) -> TradeProgress:
    stop, targets, entries = trade.stop_loss, trade.targets, {one.price for one in all_entries(trade)}
    price = _first_price(trade) if trade.type == "position" and not trade.opened_at else None
    if price:
        stop, targets = bracket(trade, price)
    hit = len(targets) if trade.close_reason == "take_profit" else targets_hit(trade)
    ahead: LevelState = "waiting" if trade.active else "not reached"
    return TradeProgress(
        entries=_entries(replace(trade, stop_loss=stop)),
        targets=tuple(Level(one, "filled" if index < hit else ahead) for index, one in enumerate(targets)),
        stop=stop,
        stop_was=trade.initial_stop if trade.opened_at and trade.initial_stop != stop else None,
        first_fill=price if trade.active and price not in entries else None,
        spent=value_of(trade.entry_fills),
        banked=_banked(trade),
    )


def waits_for_breakout(trade: Executor) -> bool:
    return bool(waiting_entries(trade)) and is_breakout(trade)


def rests_on_exchange(trade: Executor) -> bool:
    """Such an entry can fill while the desk is down."""
    is_real = trade.mode != "paper" and trade.waiting_for == "zone"
    return is_real and bool(waiting_entries(trade)) and not is_breakout(trade)


def downtime_warning(trade: Executor) -> str:
    """What guards a fill of its resting entries while the desk is down."""
    exchange, guarded, waiting = EXCHANGES[trade.exchange], guarded_entries(trade), waiting_entries(trade)
    rest = f"Waiting entries rest on {exchange.title}"
    if guarded == waiting:
        return f"{rest}, with the stop attached. {exchange.downtime_cover}"
    if guarded:
        bare = ", ".join(short(one.price) for one in waiting if one not in guarded)
        return (
            f"{rest}, with no stop attached at {bare}. A fill there while the desk is down has no stop until "
            f"it is back. The others carry the stop. {exchange.downtime_cover}"
        )
    return f"{rest}, with no stop attached. A fill while the desk is down has no stop until it is back."


def chart_levels(trade: Executor) -> list[tuple[str, Decimal, Literal["entry", "stop", "target"]]]:
    """The lines of a position's chart, each with its name. A fill is a mark of its own."""
    now = progress_of(trade)
    unfilled = [one for one in now.entries if one.state != "filled"]
    levels: list[tuple[str, Decimal | None, Literal["entry", "stop", "target"]]] = [
        ("Stop", now.stop, "stop"),
        ("Entry", trade.entry_price, "entry"),
        *(("Target", one.price, "target") for one in now.targets),
        ("First stop", now.stop_was, "stop"),
        *(("Unfilled" if one.state == "withdrawn" else "Waits", one.price, "entry") for one in unfilled),
    ]
    return [(name, price, role) for name, price, role in levels if price]


def levels_text(levels: tuple[Level, ...]) -> str:
    return ", ".join(f"{short(one.price)} {one.state}" for one in levels)


def _first_price(trade: Executor) -> Decimal | None:
    first = next(iter(all_entries(trade)), None)
    if first is None:
        return trade.offered_price
    is_passed = not rests(trade, first) and not is_breakout(trade)
    return trade.posted.then if is_passed and trade.posted else first.price


def _entries(trade: Executor) -> tuple[Level, ...]:
    planned, waiting = all_entries(trade), {one.index for one in waiting_entries(trade)}
    if len(planned) == 1 and trade.quantity and not waiting:
        return ()
    levels = []
    for entry in planned:
        if any(order.fills for order in orders_of(trade, entry)):
            levels.append(Level(entry.price, "partly filled" if entry.index in waiting else "filled"))
        else:
            levels.append(Level(entry.price, "waiting" if entry.index in waiting else "withdrawn"))
    return tuple(levels)


def _banked(trade: Executor) -> Decimal | None:
    if not (trade.type == "position" and trade.active and trade.sold and trade.entry_price):
        return None
    gain = trade.direction * (value_of(trade.exit_fills) - trade.sold * trade.entry_price)
    entry_fees = sum((fill.fee for fill in trade.entry_fills), ZERO)
    return gain - trade.fees + entry_fees * (1 - trade.sold / trade.quantity)
