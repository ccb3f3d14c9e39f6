"""Quantities and levels that pass a symbol's filters. Nothing here waits or writes."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from engine.exchanges.venue import SymbolRules, Ticker
from engine.money import ZERO, short
from engine.prices import Market
from engine.trading.entries import all_entries, waiting_entries
from engine.trading.executors import Executor
from engine.trading.levels import bracket
from engine.trading.orders import Order, OrderSide
from engine.trading.plan import target_parts

# A stop can fill below its level, and the sale must clear the minimum order there too.
_STOP_MARGIN = Decimal("0.95")
_USUAL_TARGETS = 5
_AFTER_FEE = Decimal("0.999")
# The band's centre moves between our reading it and the venue's check.
_BAND_MARGIN = Decimal("0.005")


def touch(ticker: Ticker, side: OrderSide) -> Decimal:
    return ticker.ask if side == "buy" else ticker.bid


def can_exit(executor: Executor, rules: SymbolRules, quantity: Decimal, price: Decimal) -> bool:
    """A futures order that closes all of a position has no minimum value."""
    if executor.market == "futures":
        is_enough = quantity >= executor.held or quantity * price >= rules.min_reduction
        return quantity > 0 and quantity >= rules.min_quantity and is_enough
    return rules.tradable(quantity, price)


def sellable(executor: Executor, rules: SymbolRules) -> Decimal:
    quantity = rules.round_quantity(executor.held)
    return quantity if quantity > 0 and quantity >= rules.min_quantity else ZERO


def resting(executor: Executor) -> Decimal:
    """What working orders may yet add to the position."""
    entries = (order for order in executor.orders if order.role == "entry" and order.working)
    return sum((order.quantity - order.filled for order in entries), ZERO)


def committed(executor: Executor, besides: Iterable[Order] = ()) -> Decimal:
    """What working orders may yet take out of the position."""
    skipped = {order.tranche for order in besides}
    return sum((part for key, part in committed_by_tranche(executor).items() if key not in skipped), ZERO)


def committed_by_tranche(executor: Executor) -> dict[str, Decimal]:
    """A stop and its target share one quantity."""
    parts: dict[str, Decimal] = defaultdict(Decimal)
    for order in executor.orders:
        if order.working and order.side == executor.exit_side:
            key = order.tranche or order.id
            parts[key] = max(parts[key], order.quantity - order.filled)
    return parts


def level_range(executor: Executor, rules: SymbolRules, ticker: Ticker) -> tuple[Decimal, Decimal]:
    """The lowest and highest stop or target that the venue takes now."""
    band = rules.band(executor.exit_side, ticker.reference) if rules.band_covers_triggers else None
    if band is None:
        return ZERO, Decimal("Infinity")
    return rules.round_price(band[0] * (1 + _BAND_MARGIN), up=True), band[1] * (1 - _BAND_MARGIN)


def levels(executor: Executor, rules: SymbolRules, price: Decimal) -> tuple[Decimal, tuple[Decimal, ...]]:
    """The bracket on the tick: the stop never wider, and a target never nearer."""
    stop, targets = bracket(executor, price)
    return rules.round_price(stop, up=executor.side == "long"), on_the_tick(executor, rules, targets)


def on_the_tick(executor: Executor, rules: SymbolRules, targets: Iterable[Decimal]) -> tuple[Decimal, ...]:
    rounded = (max(rules.round_price(target, up=executor.side == "long"), rules.tick) for target in targets)
    return tuple(dict.fromkeys(rounded))


def most_targets(trade: Executor, rules: SymbolRules) -> int:
    """Its share of the symbol's stops. One is kept for each further trade that may be opened in it."""
    # A futures stop moves by placing the new one first, which takes room.
    stops = rules.max_brackets - (trade.market == "futures")
    trades = trade.terms.max_positions_per_symbol * (2 if trade.terms.opposite_call == "both" else 1)
    return max(1, stops // trades, min(_USUAL_TARGETS, stops - trades + 1))


def merged(
    executor: Executor, rules: SymbolRules, stop: Decimal, targets: tuple[Decimal, ...], room: int
) -> tuple[Decimal, ...]:
    """As many targets as there is size and room for. Neighbours merge into the nearer one."""
    count = max(1, min(len(targets), room))
    whole = executor.held + sum(entry.amount / entry.price for entry in waiting_entries(executor))
    while count > 1:
        if can_exit(executor, rules, rules.round_quantity(whole / count), stop * _STOP_MARGIN):
            break
        count -= 1
    return tuple(targets[index * len(targets) // count] for index in range(count))


def tranches(executor: Executor, rules: SymbolRules, stop: Decimal) -> list[Decimal]:
    """What each target still has to take. What has been sold comes off the nearest first."""
    bought = executor.quantity - sum(fill.base_fee for fill in executor.entry_fills)
    wanted, count = target_parts(executor, rules.round_quantity(bought)), len(executor.targets)
    nearer = [rules.round_quantity(part) for part in wanted[:-1]]
    left, parts = sellable(executor, rules), []
    divided = rules.round_quantity(bought - min(executor.trimmed, executor.sold))
    for size in [max(divided, left) - sum(nearer), *reversed(nearer)]:
        parts.append(min(size, left))
        left -= parts[-1]
    parts.reverse()
    # A part is sold at its stop or at its target, and must be enough at the lower of them.
    lowest = min(stop, *executor.targets) if rules.min_reduction and count else stop
    for index in range(count - 1):
        if not can_exit(executor, rules, parts[index], lowest):
            parts[index], parts[index + 1] = ZERO, parts[index] + parts[index + 1]
    before = next((index for index in reversed(range(count - 1)) if parts[index]), None)
    if before is not None and not can_exit(executor, rules, parts[-1], lowest):
        parts[before], parts[-1] = parts[before] + parts[-1], ZERO
    return parts


def entry_problem(
    executor: Executor, rules: SymbolRules, ticker: Ticker, quantity: Decimal, price: Decimal
) -> str | None:
    """Why this entry could not be placed, or could not be protected afterwards."""
    stop, targets = levels(executor, rules, price)
    low, high = level_range(executor, rules, ticker)
    if not rules.trading:
        return f"{rules.symbol} is not trading on the exchange"
    if not big_enough(executor.market, rules, quantity, price, stop):
        return too_small(executor, rules)
    if rules.max_quantity and quantity > rules.max_quantity:
        return f"The size is above the largest order on {rules.symbol}. Lower `position_cost`"
    if executor.beyond(stop, ticker.last):
        return f"The stop {short(stop)} is too near the price to be placed"
    for name, level in (("stop", stop), ("target", targets[0])):
        if not low <= level <= high:
            return (
                f"The {name} {short(level)} is outside the exchange's price band, "
                f"{short(low)} to {short(high)}. Set a nearer {name}"
            )
    return None


def too_small(executor: Executor, rules: SymbolRules) -> str:
    """With the settings that would make it enough."""
    terms, parts = executor.terms, len(all_entries(executor))
    fix = "Raise `position_cost`" + (" or `leverage`" if executor.market == "futures" else "")
    if executor.size < terms.position_cost * executor.leverage:
        fix = "Raise `risk_per_trade`"
    size = f"{short(executor.size)} {rules.quote}" + (f" in {parts} entries" if parts > 1 else "")
    return (
        f"{size} is too little for {rules.symbol}, whose smallest order is "
        f"{short(rules.min_quantity)} {rules.base} and {short(rules.min_notional)} {rules.quote}, "
        f"also at the stop. {fix}{', or set `entries: first`' if parts > 1 else ''}"
    )


def size_problem(entry: Executor, rules: SymbolRules, price: Decimal) -> str | None:
    parts = [(one.amount, one.price) for one in all_entries(entry)] or [(entry.size, price)]
    stop = entry.initial_stop or price
    fits = all(
        big_enough(entry.market, rules, rules.round_quantity(size / at), at, stop) for size, at in parts
    )
    return None if fits else too_small(entry, rules)


def trim_problem(position: Executor, rules: SymbolRules) -> str | None:
    """Both the part and what it leaves must be enough to sell, also at the stop."""
    part, stop = rules.round_quantity(position.to_trim), position.stop_loss or ZERO
    rest = rules.round_quantity(position.held - part)
    if can_exit(position, rules, part, stop) and can_exit(position, rules, rest, stop):
        return None
    least = rules.min_notional if position.market == "spot" else rules.min_reduction
    value = f" and {short(least)} {rules.quote}" if least else ""
    return (
        f"That would close {short(part)} and leave {short(rest)} {rules.base}, and the exchange's minimum "
        f"order is {short(rules.min_quantity)} {rules.base}{value}. Choose another part, or close all of it"
    )


def big_enough(market: Market, rules: SymbolRules, quantity: Decimal, price: Decimal, stop: Decimal) -> bool:
    """Whether it can be entered and, on spot, still be sold at its stop after a fee in the coin."""
    if market == "futures":
        return rules.tradable(quantity, price)
    return rules.tradable(rules.round_quantity(quantity * _AFTER_FEE), stop * _STOP_MARGIN)
