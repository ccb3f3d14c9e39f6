"""The statistics: one-sided confidence sequences on a book's P&L, and the answer that follows from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, log, sqrt

import numpy as np

from sessions.verdict.results import Answer
from sessions.verdict.tracks import Gains, Track, hourly_gains

ERROR_RATE = 0.05  # of a false follow, ever. The channels that are compared share it
AVOID_ERROR_RATE = 0.025  # for each of the two grounds for avoid
LEAST_TRADES = 20
MOST_TRADES_FORESEEN = 10_000
# An edge worth having: this share of the size, or of a call's usual swing where that comes to less.
WORTH_OF_SIZE, _WORTH_OF_SWING = 0.01, 1 / 6
# The mixture's scale: the variance of this many trades. It makes the bound tightest at some hundreds.
_SCALE_TRADES = 30
_SCALE_OF_A_FEW = 0.15  # of one position, while the trades are too few to show their own spread
_DAY, _WEEK = 24, 168


@dataclass(frozen=True, slots=True)
class Estimate:
    total: float
    variance: float
    position_cost: float
    trades: float = 0

    def reach(self, error_rate: float) -> float:
        """Robbins' normal-mixture bound: luck alone ever adds this much with a chance of `error_rate`."""
        prior = (_SCALE_OF_A_FEW * self.position_cost) ** 2
        if self.trades >= LEAST_TRADES and self.variance:
            prior = _SCALE_TRADES * self.variance / self.trades
        spread = self.variance + prior
        return sqrt(2 * spread * log(1 + sqrt(spread / prior) / (2 * error_rate)))

    @property
    def margin(self) -> float:
        """Either way."""
        return self.reach(ERROR_RATE / 2)

    @property
    def above_zero(self) -> bool:
        return self.total > self.margin

    @property
    def below_zero(self) -> bool:
        return self.total < -self.margin

    def scaled(self, factor: float) -> "Estimate":
        """As it would be after this many times as much of the same."""
        return Estimate(self.total * factor, self.variance * factor, self.position_cost, self.trades * factor)


def estimate(gains: Gains, position_cost: float, trades: float = 0) -> Estimate:
    """The variance is the largest of three clusterings, so that moves which last do not count as many.

    Hours catch the risk that a run of small wins hides. Weeks are taken about their mean, or no record
    of under ten weeks could ever decide. Few sums give a noisy figure, so each is cut by its own noise.
    """
    total, days = float(gains.sum()), np.add.reduceat(gains, np.arange(0, len(gains), _DAY))
    starts = np.arange(0, len(gains), _WEEK)
    weeks = np.add.reduceat(gains, starts) - total / len(gains) * np.minimum(_WEEK, len(gains) - starts)
    clustered = (float(sums @ sums) / (1 + sqrt(2 / len(sums))) for sums in (days, weeks))
    return Estimate(total, max(float(gains @ gains), *clustered), position_cost, trades)


@dataclass(frozen=True, slots=True)
class Matched:
    """A trade of the deciding book, and the same trade at random times."""

    track: Track
    twins: Sequence[Track]  # its repeats
    costs: float = 0


@dataclass(frozen=True, slots=True)
class Finding:
    """The rule. Random times share the market's common move, so the lead over them is largely free of it."""

    result: Estimate
    lead: Estimate
    costs: float  # of one trade, on average
    error_rate: float = ERROR_RATE
    ways: int = 1  # how many were tried

    @property
    def worthwhile(self) -> float:
        """An edge worth having, for one trade."""
        swing = sqrt(self.result.variance / max(self.result.trades, 1))
        return min(WORTH_OF_SIZE * self.result.position_cost, _WORTH_OF_SWING * swing)

    @property
    def gains(self) -> bool:
        return self.result.total > self.result.reach(self.error_rate)

    @property
    def lead_error_rate(self) -> float:
        """A channel with no edge must pass on its lead too, so only that test is divided among the ways."""
        return self.error_rate / self.ways

    @property
    def earns_too_little(self) -> bool:
        return self._falls_short(self.result, self.worthwhile)

    @property
    def leads_too_little(self) -> bool:
        """Random times pay costs too, so a lead has yet to cover its own."""
        lead = replace(self.lead, total=self.lead.total - self.costs * self.lead.trades)
        return self._falls_short(lead, self.worthwhile)

    @property
    def answer(self) -> Answer:
        if self.result.trades < LEAST_TRADES:
            return "too_early"
        if self.gains and self.lead.total > self.lead.reach(self.lead_error_rate):
            return "follow"
        return "avoid" if self.earns_too_little or self.leads_too_little else "too_early"

    def more_trades(self) -> int | None:
        """About how many more would decide, if they went like those so far.

        A record too short to show a trend lacks at least the trades up to LEAST_TRADES.
        """
        trades = round(self.result.trades)
        if self.answer != "too_early":
            return None
        if not trades:
            return LEAST_TRADES
        more = max(LEAST_TRADES - trades, 1)
        while more < MOST_TRADES_FORESEEN:
            result, lead = (one.scaled((trades + more) / trades) for one in (self.result, self.lead))
            if replace(self, result=replace(result, trades=trades + more), lead=lead).answer != "too_early":
                return more
            step: int = 10 ** max(0, len(str(more)) - 2)  # two digits are all that it can tell
            more = ceil((more + 1) / step) * step
        return LEAST_TRADES - trades if trades < LEAST_TRADES else None

    @staticmethod
    def _falls_short(found: Estimate, edge: float) -> bool:
        """An edge that is nearer to worthwhile than to nothing may still earn follow, so it stays open."""
        wanted = edge * found.trades
        is_ruled_out = found.total + found.reach(AVOID_ERROR_RATE) < wanted
        return found.trades >= LEAST_TRADES and is_ruled_out and found.total < wanted / 2


@dataclass(frozen=True)
class Evidence:
    """What is known by the end of `hours`."""

    matched: Sequence[Matched]
    gains: Gains  # of the deciding book, less its model bill, from the first of the hours on
    hours: range
    position_cost: float
    error_rate: float = ERROR_RATE
    ways: int = 1

    @cached_property
    def finding(self) -> Finding:
        return next(self.findings([self.hours.stop]))

    @property
    def trades(self) -> int:
        return round(self.result.trades)

    @property
    def result(self) -> Estimate:
        return self.finding.result

    @property
    def lead(self) -> Estimate:
        return self.finding.lead

    @property
    def answer(self) -> Answer:
        return self.finding.answer

    def more_trades(self) -> int | None:
        return self.finding.more_trades()

    def findings(self, stops: Sequence[int]) -> Iterator[Finding]:
        """As they stood before each of these hours. A repeat counts against its trade once it has begun."""
        pairs = [(one.track, repeat, 1 / len(one.twins)) for one in self.matched for repeat in one.twins]
        pairs.sort(key=lambda pair: -pair[1].first_hour)
        begun = np.sort([one.track.first_hour for one in self.matched])
        costs = sum(one.costs for one in self.matched) / max(len(self.matched), 1)
        differences, paired = np.zeros(len(self.hours)), 0.0
        for stop in stops:
            new: list[tuple[Track, float]] = []
            while pairs and pairs[-1][1].first_hour < stop:
                track, repeat, weight = pairs.pop()
                new += [(track, weight), (repeat, -weight)]
                paired += weight
            differences += hourly_gains(new, self.hours)
            known = stop - self.hours.start
            result = estimate(self.gains[:known], self.position_cost, int(begun.searchsorted(stop)))
            lead = estimate(differences[:known], self.position_cost, round(paired, 6))
            yield Finding(result, lead, costs, self.error_rate, self.ways)
