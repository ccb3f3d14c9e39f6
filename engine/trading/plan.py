"""A trade's plan, and the one pure step from a price or a candle to what the plan then wants done.

Paper, replay and live all call `step`. They differ only in how they carry it out.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from engine.money import ONE
from engine.prices import Candle
from engine.trading.executors import Executor
from engine.trading.levels import managed_stop, passed_level


@dataclass(frozen=True, slots=True)
class Level:
    price: Decimal
    weight: Decimal = ONE


@dataclass(frozen=True, slots=True)
class Plan:
    entries: tuple[Level, ...]  # nearest first; none for an entry at market
    targets: tuple[Level, ...]
    stop: Decimal | None

    @classmethod
    def of(cls, trade: Executor) -> "Plan":
        zone = (trade.posted and trade.posted.zone) or ()
        entries = sorted(set(zone), reverse=trade.side == "long")
        return cls(tuple(map(Level, entries)), tuple(map(Level, trade.targets)), trade.stop_loss)

    def part(self, quantity: Decimal, target: Level) -> Decimal:
        return quantity * target.weight / sum(one.weight for one in self.targets)


@dataclass(frozen=True, slots=True)
class Step:
    """With nothing set, the trade goes on as it is."""

    approach: Literal["above", "below"] | None = None  # where the price waits, outside the entries
    enter_at: Decimal | None = None
    dropped: str | None = None  # why the entry is given up
    stopped_at: Decimal | None = None
    targets: tuple[Level, ...] = ()  # those reached, nearest first
    stop_to: Decimal | None = None


def step(trade: Executor, candle: Candle) -> Step:
    """A single price is a flat candle. The stop wins a candle that also touches a target."""
    if trade.status != "open":
        return zone_outcome(trade, candle)
    worst, best = extremes(trade, candle)
    if (stop := trade.stop_loss) is not None and trade.beyond(stop, worst):
        return Step(stopped_at=candle.open if trade.beyond(stop, candle.open) else stop)
    reached = tuple(target for target in open_targets(trade) if trade.beyond(best, target.price))
    return Step(targets=reached, stop_to=managed_stop(trade, best))


def extremes(trade: Executor, candle: Candle) -> tuple[Decimal, Decimal]:
    """The candle's worst price for this trade, and its best."""
    return (candle.low, candle.high) if trade.side == "long" else (candle.high, candle.low)


def open_targets(trade: Executor) -> list[Level]:
    taken = {order.price for order in trade.orders if order.role == "target" and order.fills}
    return [target for target in Plan.of(trade).targets if target.price not in taken]


def zone_outcome(executor: Executor, candle: Candle) -> Step:
    posted, approach = executor.posted, executor.approach
    assert posted is not None and posted.zone is not None
    low, high = posted.zone
    if dropped := passed_level(executor.side, posted, candle.open, candle.open):
        return Step(approach, dropped=dropped)
    if approach is None:
        if low <= candle.open <= high:
            return Step(None, enter_at=candle.open)
        approach = "above" if candle.open > high else "below"
    # A gap across the zone, to where the entry would be worse than posted, starts the wait anew.
    if executor.side == "long" and candle.open > high:
        approach = "above"
    elif executor.side == "short" and candle.open < low:
        approach = "below"
    if approach == "above" and candle.low <= high:
        return Step(approach, enter_at=min(candle.open, high))
    if approach == "below" and candle.high >= low:
        return Step(approach, enter_at=max(candle.open, low))
    return Step(approach, dropped=passed_level(executor.side, posted, candle.low, candle.high))
