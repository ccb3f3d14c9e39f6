"""For many trades at once, the first candle that reaches a price."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from engine.candles.series import CandleSeries

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
_BLOCK = 16


class Touches:
    """Keeps the extremes of every 16 candles, of every 16 of those, and so on. A search skips by them."""

    def __init__(self, series: CandleSeries) -> None:
        self._length = len(series)
        self._levels: list[tuple[Floats, Floats]] = []
        low, high = series.low, series.high
        while True:
            padding = (0, 2 * _BLOCK - len(low) % _BLOCK)
            blocks = len(low) // _BLOCK + 1
            low = np.pad(low, padding, constant_values=np.inf)
            high = np.pad(high, padding, constant_values=-np.inf)
            self._levels.append((sliding_window_view(low, _BLOCK), sliding_window_view(high, _BLOCK)))
            if blocks == 1:
                break
            low = low.reshape(-1, _BLOCK).min(axis=1)[:blocks]
            high = high.reshape(-1, _BLOCK).max(axis=1)[:blocks]

    def first(self, start: Ints, end: Ints, floor: Floats, ceiling: Floats) -> Ints:
        """From `start`, the first candle at or under `floor`, or at or over `ceiling`. At most `end`."""
        return np.minimum(self._first(0, start, end, floor, ceiling), end)

    def _first(self, level: int, start: Ints, end: Ints, floor: Floats, ceiling: Floats) -> Ints:
        found = self._in_window(level, start, floor, ceiling)
        further = np.flatnonzero((found == self._length) & (start + _BLOCK < end))
        if len(further):
            floor, ceiling, end = floor[further], ceiling[further], end[further] // _BLOCK + 1
            block = self._first(level + 1, start[further] // _BLOCK + 1, end, floor, ceiling)
            hit = block < np.minimum(end, self._length)
            found[further[hit]] = self._in_window(level, block[hit] * _BLOCK, floor[hit], ceiling[hit])
        return found

    def _in_window(self, level: int, start: Ints, floor: Floats, ceiling: Floats) -> Ints:
        low, high = self._levels[level]
        touched = (low[start] <= floor[:, None]) | (high[start] >= ceiling[:, None])
        first = touched.argmax(axis=1)
        return np.where(touched[np.arange(len(first)), first], start + first, self._length)
