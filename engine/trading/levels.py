"""Where a position enters, stops and takes profit."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from engine.errors import Refusal
from engine.money import fraction, short
from engine.symbols import unbundle
from engine.trading.entries import all_entries, approach_of
from engine.trading.executors import Executor, PostedLevels, Side

MAX_TARGETS = 10
_FURTHEST_ZONE = Decimal("0.25")
# How many times above or below the price a level can be, and still be the coin's own.
_STRANGE_ENTRY, _STRANGE_STOP, _STRANGE_TARGET = Decimal("1.5"), Decimal(3), Decimal(10)
_CHEAP = Decimal("0.001")
# A bundled contract, or "98,000" read as 98.0, is out by a power of a thousand.
_SCALES = [Decimal(1000) ** power for power in (0, 1, -1, 2, -2)]
# Entry and exit fees, and the stop's slippage.
BREAKEVEN_MARGIN = Decimal("0.0031")
# A live stop is an order on the exchange, so it moves in steps and not on every price.
TRAIL_STEP = Decimal("0.001")


@dataclass(frozen=True, slots=True)
class Quoted:
    """The prices that a post gives for a coin, whether or not the trade will use them."""

    entry: Sequence[Decimal] = ()
    stop: Decimal | None = None
    targets: Sequence[Decimal] = ()
    may_be_grouped: bool = False  # it has a number like 2,345, which may be a thousand times less


def refuse_strange_prices(quoted: Quoted, symbol: str, price: Decimal) -> None:
    """Prices that cannot be this coin's mean that the post, or its reader, has the wrong coin."""
    name, levels, reach = "entry", quoted.entry, _STRANGE_ENTRY
    if not levels and quoted.stop is not None:
        name, levels, reach = "stop", [quoted.stop], _STRANGE_STOP
    elif not levels:
        name, levels, reach = "target", quoted.targets, _STRANGE_TARGET
    coins = unbundle(symbol)[1]
    scales = [Decimal(1), coins]
    if price / coins < _CHEAP:  # quoted by the bundle, or without its leading zeros
        scales += [coins / 10**power for power in range(3, 11)]
    if price > 1000 or quoted.may_be_grouped:  # "98.5" without its k
        scales.append(Decimal(1000))
    if quoted.may_be_grouped:
        scales.append(Decimal("0.001"))
    if levels and not any(1 / reach < level * scale / price < reach for level in levels for scale in scales):
        raise _misfit(name, levels[0], price)


def fit_to_market(
    side: Side,
    entry: Sequence[Decimal],
    stop: Decimal | None,
    targets: Sequence[Decimal],
    price: Decimal,
    symbol: str = "",
) -> PostedLevels:
    """Checks a post's numbers against the market, and refuses those that cannot be meant for it."""
    direction = 1 if side == "long" else -1
    edges = sorted(in_market_units(level, "entry", price, symbol) for level in entry)
    if edges and not any(abs(edge / price - 1) <= _FURTHEST_ZONE for edge in edges):
        raise _misfit("entry", entry[0], price)
    # A ladder's deeper entries may lie further off than its first, but not at any price.
    edges = [edge for edge in edges if 1 / _STRANGE_ENTRY < edge / price < _STRANGE_ENTRY]
    near_edge = max(edges or [price], key=lambda edge: direction * edge)
    stop = None if stop is None else in_market_units(stop, "stop", price, symbol)
    if stop is not None and direction * (near_edge - stop) <= 0:
        raise Refusal(
            f"The posted stop {short(stop)} is on the wrong side of {short(near_edge)} for a {side}", "levels"
        )
    found = {level for target in targets if (level := _fitted(target, price, symbol)) is not None}
    floor = min(edges or [price], key=lambda edge: direction * edge)
    ahead = sorted((level for level in found if direction * (level - floor) > 0), reverse=direction < 0)
    if found and (not ahead or (not edges and len(ahead) < len(found))):
        raise Refusal("The posted target came before the entry", "call_over")
    entries = tuple(edge for edge in edges if stop is None or direction * (edge - stop) > 0)
    zone = (edges[0], edges[-1]) if edges else None
    return PostedLevels(
        zone, stop, tuple(ahead[:MAX_TARGETS]), () if set(entries) == set(zone or ()) else entries
    )


def in_market_units(level: Decimal, name: str, price: Decimal, symbol: str = "") -> Decimal:
    if (found := _fitted(level, price, symbol)) is None:
        raise _misfit(name, level, price)
    return found


def _fitted(level: Decimal, price: Decimal, symbol: str) -> Decimal | None:
    scales = (unbundle(symbol)[1], *_SCALES)  # a bundle can also be of ten thousand
    return next((level * scale for scale in scales if price / 10 < level * scale < price * 10), None)


def _misfit(name: str, level: Decimal, price: Decimal) -> Refusal:
    return Refusal(f"The posted {name} {short(level)} does not fit the market at {short(price)}", "levels")


def ending_levels(side: Side, posted: PostedLevels) -> tuple[Decimal | None, Decimal | None]:
    """The stop and the target that end a call by coming before its entry."""
    target, direction = next(iter(posted.targets), None), 1 if side == "long" else -1
    # A target that the price already stood beyond is that of an ordinary resting order.
    if target and posted.zone and posted.then and direction * (posted.then - target) >= 0:
        target = None
    return None if posted.breakout else posted.stop, target


def passed_level(side: Side, posted: PostedLevels, low: Decimal, high: Decimal) -> str | None:
    """Why a call is over, if prices between `low` and `high` have been seen before its entry."""
    direction, worst, best = (1, low, high) if side == "long" else (-1, high, low)
    stop, target = ending_levels(side, posted)
    if stop is not None and direction * (worst - stop) <= 0:
        return "The posted stop came before the entry"
    if target is not None and direction * (best - target) >= 0:
        return "The posted target came before the entry"
    return None


def expiry_reason(entry: Executor) -> str:
    if entry.waiting_for == "approval":
        return "Not approved in time"
    expired = (
        "the signal expired" if entry.terms.entry_expiry_hours is None else "`entry_expiry_hours` ran out"
    )
    return f"The price did not reach the posted zone before {expired}"


def bracket(executor: Executor, fill_price: Decimal) -> tuple[Decimal, tuple[Decimal, ...]]:
    """The stop and the targets of a position that enters at this price."""
    terms, posted = executor.terms, executor.posted

    def away(percent: Decimal, start: Decimal = fill_price) -> Decimal:
        # A short's target cannot be zero or less.
        return max(start * (1 + executor.direction * fraction(percent)), start / 100)

    # A ladder's stop is measured from its average with every entry filled, so that it costs the same.
    average, ladder = fill_price, all_entries(executor)
    if len(ladder) > 1:
        # Those that the price has passed already fill with this one.
        later = max if approach_of(executor) == "below" else min
        prices = (later(one.price, fill_price) for one in ladder)
        average = executor.size / sum(one.amount / price for one, price in zip(ladder, prices, strict=True))
    stop = away(-terms.stop_loss_pct, average)
    if posted and posted.stop is not None:
        widest = away(-terms.max_posted_stop_pct, average)
        stop = posted.stop if executor.beyond(posted.stop, widest) else widest
    targets = tuple(
        level for level in (posted.targets if posted else ()) if not executor.beyond(fill_price, level)
    )
    return stop, targets or (away(terms.take_profit_pct),)


def managed_stop(executor: Executor, price: Decimal) -> Decimal | None:
    """The tighter stop that breakeven or trailing calls for at this price, if any.

    With both set, trailing begins at the breakeven gain.
    """
    terms, entry, direction = executor.terms, executor.entry_price, executor.direction
    trigger = next_stop_move(executor)
    if trigger is None or entry is None or not executor.beyond(price, trigger):
        return None
    candidates = []
    if terms.breakeven_after_pct is not None:
        candidates.append(_breakeven(executor, entry))
    if terms.trailing_stop_pct is not None:
        candidates.append(price * (1 - direction * fraction(terms.trailing_stop_pct)))
    return max(candidates, key=lambda level: direction * level)


def next_stop_move(executor: Executor) -> Decimal | None:
    """The price at which `managed_stop` next has something to do."""
    terms, entry, stop, direction = (
        executor.terms,
        executor.entry_price,
        executor.stop_loss,
        executor.direction,
    )
    if entry is None or stop is None:
        return None
    if terms.breakeven_after_pct is not None and not executor.beyond(stop, _breakeven(executor, entry)):
        return entry * (1 + direction * fraction(terms.breakeven_after_pct))
    if terms.trailing_stop_pct is None:
        return None
    return stop * (1 + direction * TRAIL_STEP) / (1 - direction * fraction(terms.trailing_stop_pct))


def _breakeven(executor: Executor, entry: Decimal) -> Decimal:
    # Never as far as the gain that triggers it, or the move itself would stop the position out.
    margin = min(BREAKEVEN_MARGIN, fraction(executor.terms.breakeven_after_pct or Decimal(0)) / 2)
    return entry * (1 + executor.direction * margin)
