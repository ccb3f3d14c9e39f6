"""Sums tracks up into books."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from engine.clock import HOUR_MS, from_millis
from engine.money import ZERO
from sessions.verdict.evidence import Estimate, Matched, estimate
from sessions.verdict.results import Book, Interval
from sessions.verdict.tracks import Gains, Track, hourly_gains


def cents(amount: float | Decimal) -> Decimal:
    return Decimal(f"{amount:z.2f}")


def interval(found: Estimate) -> Interval:
    return Interval(cents(found.total - found.margin), cents(found.total + found.margin))


def book(tracks: Sequence[Track], hours: range, position_cost: float, bill: Sequence[Track] = ()) -> Book:
    gains = hourly_gains(((track, 1.0) for track in (*tracks, *bill)), hours)
    results = [track.pnl for track in tracks]
    wins = sum(result > 0 for result in results)
    return _book(results, sum((part.pnl for part in bill), ZERO), wins, gains, hours, position_cost)


def random_book(matched: Sequence[Matched], hours: range, position_cost: float) -> Book:
    """Each trade stands for the average of its repeats."""
    groups = [one.twins for one in matched if one.twins]
    gains = hourly_gains(((one, 1 / len(repeats)) for repeats in groups for one in repeats), hours)
    results = [round(sum((one.pnl for one in repeats), ZERO) / len(repeats), 8) for repeats in groups]
    wins = sum(sum(one.pnl > 0 for one in repeats) / len(repeats) for repeats in groups)
    return _book(results, ZERO, wins, gains, hours, position_cost)


def _book(
    results: Sequence[Decimal], bill: Decimal, wins: float, gains: Gains, hours: range, position_cost: float
) -> Book:
    pnl, equity = sum(results, bill), np.concatenate(([0.0], gains.cumsum()))
    shown = sorted({0, len(hours), *range(-hours.start % 24, len(hours), 24)})  # both ends, and midnights
    return Book(
        trades=len(results),
        pnl=pnl,
        interval=interval(estimate(gains, position_cost, len(results))),
        win_rate=round(wins / len(results), 4) if results else None,
        max_drawdown=cents((np.maximum.accumulate(equity) - equity).max()),
        pnl_without_best=pnl - max(results, default=ZERO),
        curve=[(from_millis((hours.start + index) * HOUR_MS), cents(equity[index])) for index in shown],
    )
