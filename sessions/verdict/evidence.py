"""The statistics: a confidence sequence on a book's P&L, and the answer that follows from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, log, sqrt

import numpy as np

from sessions.verdict.results import Answer
from sessions.verdict.tracks import Gains, Track, hourly_gains

ERROR_RATE = 0.05
LEAST_TRADES = 20
MOST_TRADES_FORESEEN = 10_000
# The mixture's scale, as a share of one position. It has to be fixed before the data is seen, and makes
# the bound tightest at some tens to hundreds of ordinary trades.
_SCALE = 0.15
_DAY, _WEEK = 24, 168


@dataclass(frozen=True, slots=True)
class Estimate:
    total: float
    variance: float
    position_cost: float

    @property
    def margin(self) -> float:
        """Robbins' normal-mixture bound: luck alone ever passes it with a chance of ERROR_RATE."""
        prior = (_SCALE * self.position_cost) ** 2
        return sqrt((self.variance + prior) * log((self.variance + prior) / (prior * ERROR_RATE**2)))

    @property
    def above_zero(self) -> bool:
        return self.total > self.margin

    @property
    def below_zero(self) -> bool:
        return self.total < -self.margin

    def scaled(self, factor: float) -> "Estimate":
        """As it would be after this many times as much of the same."""
        return Estimate(self.total * factor, self.variance * factor, self.position_cost)


def estimate(gains: Gains, position_cost: float) -> Estimate:
    """The variance is the largest of three clusterings, so that moves which last do not count as many.

    Hours catch the risk that a run of small wins hides. Weeks are taken about their mean, or no record
    of under ten weeks could ever decide.
    """
    days, weeks = _sums(gains, _DAY), _sums(gains, _WEEK)
    weeks -= gains.mean() * _sums(np.ones(len(gains)), _WEEK)
    variance = max(float(sums @ sums) for sums in (gains, days, weeks))
    return Estimate(float(gains.sum()), variance, position_cost)


def _sums(gains: Gains, size: int) -> Gains:
    return np.add.reduceat(gains, np.arange(0, len(gains), size))


@dataclass(frozen=True, slots=True)
class Matched:
    """A trade of the deciding book, and the same trade at random times."""

    track: Track
    twins: Sequence[Track]  # its repeats


@dataclass(frozen=True)
class Evidence:
    """What is known by the end of `hours`."""

    matched: Sequence[Matched]
    gains: Gains  # of the deciding book, less its model bill, from the first of the hours on
    hours: range
    position_cost: float

    @cached_property
    def trades(self) -> int:
        return sum(one.track.first_hour < self.hours.stop for one in self.matched)

    @cached_property
    def result(self) -> Estimate:
        return estimate(self.gains[: len(self.hours)], self.position_cost)

    @cached_property
    def lead(self) -> Estimate:
        return estimate(hourly_gains(self._differences(), self.hours), self.position_cost)

    @property
    def answer(self) -> Answer:
        if self.result.below_zero and self.trades >= LEAST_TRADES:
            return "avoid"
        if self.result.above_zero and self.trades >= LEAST_TRADES and self.lead.above_zero:
            return "follow"
        return "too_early"

    def more_trades(self) -> int | None:
        """About how many more would decide, if they went like those so far.

        A record too short to show a trend lacks at least the trades up to LEAST_TRADES.
        """
        if self.answer != "too_early":
            return None
        if not self.trades:
            return LEAST_TRADES
        for total in range(max(LEAST_TRADES, self.trades + 1), self.trades + MOST_TRADES_FORESEEN):
            result, lead = (one.scaled(total / self.trades) for one in (self.result, self.lead))
            if result.below_zero or (result.above_zero and lead.above_zero):
                more = total - self.trades
                step: int = 10 ** max(0, len(str(more)) - 2)
                return ceil(more / step) * step
        return LEAST_TRADES - self.trades if self.trades < LEAST_TRADES else None

    def _differences(self) -> Iterator[tuple[Track, float]]:
        """A trade counts once one of its repeats has begun."""
        for one in self.matched:
            if begun := [repeat for repeat in one.twins if repeat.first_hour < self.hours.stop]:
                yield one.track, 1.0
                yield from ((repeat, -1 / len(begun)) for repeat in begun)
