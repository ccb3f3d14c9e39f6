"""Finds the hours of a replay at which valuing the account can change a guard, so the rest are skipped."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal

import numpy as np

from engine.candles.series import CandleSeries
from engine.clock import DAY_MS, HOUR_MS, from_millis, to_millis
from engine.trading.executors import Executor

# Floats only choose the hour, so they err towards an extra one. The guards then decide in Decimal.
_SLACK = 1e-4


def next_valuation(
    executors: Sequence[Executor],
    series: Mapping[str, CandleSeries],
    now: datetime,
    to_limit: Decimal,
    to_peak: Decimal,
) -> datetime:
    """The first full hour at which these holdings have lost or gained this much, or else midnight."""
    at = to_millis(now)
    moments = np.arange(at - at % HOUR_MS, at - at % DAY_MS + DAY_MS + 1, HOUR_MS)
    moments[0] = at
    worth = np.zeros(len(moments))
    for executor in executors:
        prices = series[executor.symbol]
        last = prices.last_closed(moments)
        if last[0] < 0:
            return from_millis(int(moments[1]))  # it has no price yet
        worth += float(executor.direction * executor.held) * prices.close[last]
    gains = worth[1:] - worth[0]
    matters = (gains <= _SLACK - float(to_limit)) | (gains >= float(to_peak) - _SLACK)
    matters[-1] = True
    return from_millis(int(moments[1 + matters.argmax()]))
