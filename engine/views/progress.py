"""How far a trade has come along its plan. The card, `why`, the viewer and the charts all show this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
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
from engine.trading.orders import average_price, value_of
from engine.trading.plan import targets_hit

LevelState = Literal["filled", "partly filled", "waiting", "withdrawn", "not reached"]
Role = Literal["entry", "stop", "target"]
_ONE_EXIT_WITHIN = timedelta(minutes=1)
_FULL = Decimal("0.97")  # of the size; lot sizes and a better price take a little off every entry


@dataclass(frozen=True, slots=True)
class Level:
    price: Decimal
    state: LevelState


@dataclass(frozen=True, slots=True)
class ChartLevel:
    name: str
    price: Decimal
    role: Role
    filled: bool = False

    @property
    def label(self) -> str:
        return f"{self.name}{':' * self.name[-1].isdigit()} {short(self.price)}{' ✓' * self.filled}"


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
    underfilled: bool  # it has filled, but clearly less than its size
    last_exit: Decimal | None  # the price that ended it, where earlier parts left at others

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
    spent = value_of(trade.entry_fills)
    return TradeProgress(
        entries=_entries(replace(trade, stop_loss=stop)),
        targets=tuple(Level(one, "filled" if index < hit else ahead) for index, one in enumerate(targets)),
        stop=stop,
        stop_was=trade.initial_stop if trade.opened_at and trade.initial_stop != stop else None,
        first_fill=price if trade.active and price not in entries else None,
        spent=spent,
        banked=_banked(trade),
        underfilled=trade.type == "position" and 0 < spent < trade.size * _FULL,
        last_exit=_last_exit(trade),
    )


def result_pct(trade: Executor, pnl: Decimal) -> Decimal:
    """Of what has filled. A grid buys and sells again and again, so its result is of its budget."""
    return pnl / ((trade.type == "position" and value_of(trade.entry_fills)) or trade.size) * 100


def exit_words(trade: Executor) -> str:
    """An average must not pass for the price of the stop or target that ended the trade."""
    average, last = short(trade.exit_price or ZERO), _last_exit(trade)
    return f"average exit {average}, the last part at {short(last)}" if last else f"exit {average}"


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


def chart_levels(trade: Executor, stops: Sequence[Decimal] = ()) -> list[ChartLevel]:
    """The lines of a trade's chart. `stops` are all that it has had; without them, its first and its last."""
    now = progress_of(trade)
    stops = stops or [stop for stop in (now.stop_was, now.stop) if stop]
    stop_names = {1: ["Stop"], 2: ["First stop", "Stop"]}.get(len(stops), _numbered("Stop", stops))
    levels = [ChartLevel(name, stop, "stop") for name, stop in zip(stop_names, stops, strict=True)]
    plan: dict[Role, Sequence[Level]] = {"entry": now.entries, "target": now.targets}
    levels += [
        ChartLevel(name, one.price, role, one.state.endswith("filled"))
        for role, planned in plan.items()
        for name, one in zip(_numbered(role.capitalize(), planned), planned, strict=True)
    ]
    filled = [one.price for one in levels if one.role == "entry" and one.filled]
    if trade.entry_price and trade.entry_price not in filled:
        name = "Average" if len(filled) > 1 else "Filled at" if filled else "Entry"
        levels.append(ChartLevel(name, trade.entry_price, "entry"))
    return levels


def _numbered(name: str, levels: Sequence[object]) -> list[str]:
    return [name] if len(levels) == 1 else [f"{name} {index + 1}" for index in range(len(levels))]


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


def _last_exit(trade: Executor) -> Decimal | None:
    if trade.type != "position" or trade.status != "closed" or not trade.exit_fills:
        return None
    sales = [order for order in trade.orders if order.side == trade.exit_side and order.fills]
    last = max(reversed(sales), key=lambda order: order.fills[-1].at)
    # On an exchange, one stop or one close can be several orders.
    since = last.fills[-1].at - _ONE_EXIT_WITHIN
    alike = (one for one in sales if (one.role, one.price) == (last.role, last.price))
    price = average_price([fill for one in alike if one.fills[-1].at >= since for fill in one.fills])
    return None if price == trade.exit_price else price


def _banked(trade: Executor) -> Decimal | None:
    if not (trade.type == "position" and trade.active and trade.sold and trade.entry_price):
        return None
    gain = trade.direction * (value_of(trade.exit_fills) - trade.sold * trade.entry_price)
    entry_fees = sum((fill.fee for fill in trade.entry_fills), ZERO)
    return gain - trade.fees + entry_fees * (1 - trade.sold / trade.quantity)
