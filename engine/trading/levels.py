"""Where a position enters, stops and takes profit."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from engine.errors import Refusal
from engine.money import fraction, short
from engine.symbols import unbundle
from engine.trading.executors import Executor, PostedLevels, Side

MAX_TARGETS = 10
_FURTHEST_ZONE = Decimal("0.25")
# How many times above or below the price a level can be, and still be the coin's own.
_STRANGE_ENTRY, _STRANGE_STOP, _STRANGE_TARGET = Decimal("1.5"), Decimal(3), Decimal(10)
_CHEAP = Decimal("0.001")
# A bundled contract, or "98,000" read as 98.0, is out by a power of a thousand.
_SCALES = [Decimal(1000) ** power for power in (0, 1, -1, 2, -2)]
# Entry and exit fees, and the stop's slippage.
_BREAKEVEN_MARGIN = Decimal("0.0031")
# A live stop is an order on the exchange, so it moves in steps and not on every price.
_TRAIL_STEP = Decimal("0.001")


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
        raise Refusal(
            f"The posted {name} {short(levels[0])} does not fit the market at {short(price)}", "levels"
        )


def fit_to_market(
    side: Side, entry: Sequence[Decimal], stop: Decimal | None, targets: Sequence[Decimal], price: Decimal
) -> PostedLevels:
    """Checks a post's numbers against the market, and refuses those that cannot be meant for it."""

    def fitted(level: Decimal) -> Decimal | None:
        return next((level * scale for scale in _SCALES if price / 10 < level * scale < price * 10), None)

    def required(level: Decimal, name: str, tolerance: Decimal | None = None) -> Decimal:
        found = fitted(level)
        if found is None or (tolerance and abs(found / price - 1) > tolerance):
            raise Refusal(
                f"The posted {name} {short(level)} does not fit the market at {short(price)}", "levels"
            )
        return found

    direction = 1 if side == "long" else -1
    edges = sorted(required(level, "entry", _FURTHEST_ZONE) for level in entry)
    near_edge = max(edges or [price], key=lambda edge: direction * edge)
    stop = None if stop is None else required(stop, "stop")
    if stop is not None and direction * (near_edge - stop) <= 0:
        raise Refusal(
            f"The posted stop {short(stop)} is on the wrong side of {short(near_edge)} for a {side}", "levels"
        )
    found = {level for level in map(fitted, targets) if level is not None}
    floor = min(edges or [price], key=lambda edge: direction * edge)
    ahead = sorted((level for level in found if direction * (level - floor) > 0), reverse=direction < 0)
    if found and (not ahead or (not edges and len(ahead) < len(found))):
        raise Refusal("The posted target came before the entry", "call_over")
    return PostedLevels((edges[0], edges[-1]) if edges else None, stop, tuple(ahead[:MAX_TARGETS]))


def passed_level(side: Side, posted: PostedLevels, low: Decimal, high: Decimal) -> str | None:
    """Why a call is over, if prices between `low` and `high` have been seen before its entry."""
    direction, worst, best = (1, low, high) if side == "long" else (-1, high, low)
    if posted.stop is not None and direction * (worst - posted.stop) <= 0:
        return "The posted stop came before the entry"
    if posted.targets and direction * (best - posted.targets[0]) >= 0:
        return "The posted target came before the entry"
    return None


def expiry_reason(entry: Executor) -> str:
    if entry.waiting_for == "approval":
        return "Not approved in time"
    return "The price did not reach the posted zone before the signal expired"


def bracket(executor: Executor, fill_price: Decimal) -> tuple[Decimal, tuple[Decimal, ...]]:
    """The stop and the targets of a position that enters at this price."""
    terms, posted = executor.terms, executor.posted

    def away(percent: Decimal) -> Decimal:
        # A short's target cannot be zero or less.
        return max(fill_price * (1 + executor.direction * fraction(percent)), fill_price / 100)

    stop = away(-terms.stop_loss_pct)
    if posted and posted.stop is not None:
        widest = away(-terms.max_posted_stop_pct)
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
    return stop * (1 + direction * _TRAIL_STEP) / (1 - direction * fraction(terms.trailing_stop_pct))


def _breakeven(executor: Executor, entry: Decimal) -> Decimal:
    # Never as far as the gain that triggers it, or the move itself would stop the position out.
    margin = min(_BREAKEVEN_MARGIN, fraction(executor.terms.breakeven_after_pct or Decimal(0)) / 2)
    return entry * (1 + executor.direction * margin)
