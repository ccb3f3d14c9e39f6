"""Joins the tables of one symbol into a series with one interval."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from engine.candles.names import UNIT_MS, interval_in
from engine.candles.series import CandleSeries
from engine.candles.table import Table, describe
from engine.clock import from_millis
from engine.errors import UserError

log = logging.getLogger(__name__)
Warn = Callable[[str], None]
# So many equal steps in a row are another interval, and not candles that happen to be missing.
_STEADY_STEPS = 12
_ONE_INTERVAL = "Keep one interval for each symbol."


class _Rows:
    """The rows of several tables in order of time, each of which can be traced to its line."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables
        times = np.concatenate([table.times for table in tables])
        self._order = np.argsort(times, kind="stable")
        self.times: NDArray[np.int64] = times[self._order]

    def values(self) -> NDArray[np.float64]:
        return np.concatenate([table.values for table in self._tables], axis=1).take(self._order, axis=1)

    def place(self, index: int) -> str:
        row = int(self._order[index])
        for table in self._tables:
            if row < len(table.times):
                break
            row -= len(table.times)
        return table.place(row)

    def moment(self, index: int) -> str:
        moment = from_millis(int(self.times[index])).replace(tzinfo=None)
        return f"{moment.isoformat(' ').removesuffix('000')} UTC"


def join(symbol: str, tables: Sequence[Table], warn: Warn = log.warning) -> CandleSeries:
    tables = _without_strays(tables, warn)
    stated = {interval: table for table in tables if (interval := _own_interval(table))}
    if len(stated) > 1:
        found = "; ".join(f"{table.name} has {_label(interval)}" for interval, table in stated.items())
        raise UserError(f"{symbol} has candles of different intervals: {found}. {_ONE_INTERVAL}")
    rows = _Rows(tables)
    values = rows.values()
    steps = np.diff(rows.times)
    _check_repeats(rows, values, np.flatnonzero(steps == 0))
    interval = next(iter(stated), None) or _usual_step(steps)
    if interval is None:
        raise UserError(
            f"{tables[0].name} has one candle, so its interval is unknown. "
            f"Add candles, or put the interval in its name, as in {symbol}-5m.csv."
        )
    _check_steps(rows, steps, interval)
    times = rows.times
    if not steps.all():
        kept = np.append(True, steps != 0)
        times, values = times[kept], values.compress(kept, axis=1)
    return CandleSeries(symbol, interval, times, *values)


def _without_strays(tables: Sequence[Table], warn: Warn) -> Sequence[Table]:
    """Binance's own files run off the minute for a while after an outage. Those rows become a gap."""
    minute = UNIT_MS["m"]
    strays = [table.times % minute != 0 for table in tables]
    count = sum(int(off.sum()) for off in strays)
    if not 0 < count * 3 <= sum(map(len, strays)):
        return tables
    for table, off in zip(tables, strays, strict=True):
        closing_times = (table.times % minute >= minute - 1000).all()
        times = np.sort(table.times)
        step = interval_in(table.name) or _usual_step(times[1:] - times[:-1]) or minute
        if off.any() and (closing_times or step < minute):
            return tables  # not strays: the later checks judge them
    first = next(
        table.place(int(off.argmax())) for table, off in zip(tables, strays, strict=True) if off.any()
    )
    warn(f"Candles that do not open on a whole minute are left out: {count}, the first in {first}.")
    return [
        Table(table.name, table.lines[~off], table.times[~off], table.values[:, ~off])
        for table, off in zip(tables, strays, strict=True)
        if not off.all()
    ]


def _own_interval(table: Table) -> int | None:
    times = np.sort(table.times)
    steps = times[1:] - times[:-1]
    usual, named = _usual_step(steps), interval_in(table.name)
    if named and usual and usual != named and (usual < named or (steps == usual).sum() >= _STEADY_STEPS):
        raise UserError(
            f"{table.name} is named for {_label(named)} candles, but its rows are {_label(usual)} apart. "
            "Correct the name."
        )
    return named or usual


def _usual_step(steps: NDArray[np.int64]) -> int | None:
    """The shortest step if all others are gaps of whole candles, or else the commonest."""
    lengths, counts = np.unique(steps[steps > 0], return_counts=True)
    if not len(lengths):
        return None
    stray = counts[0] * _STEADY_STEPS < counts.max() or (lengths % lengths[0]).any()
    return int(lengths[counts.argmax() if stray else 0])


def _check_repeats(rows: _Rows, values: NDArray[np.float64], repeats: NDArray[np.intp]) -> None:
    differing = repeats[(values[:, repeats] != values[:, repeats + 1]).any(axis=0)]
    if len(differing):
        first = int(differing[0])
        raise UserError(
            f"{rows.place(first + 1)}: the candle of {rows.moment(first)} ({describe(values[:, first + 1])}) "
            f"differs from the one in {rows.place(first)} ({describe(values[:, first])}). Delete one. "
            "Spot and futures candles need separate folders, and times must not be rounded."
        )


def _check_steps(rows: _Rows, steps: NDArray[np.int64], interval: int) -> None:
    unit = "second" if interval == UNIT_MS["s"] else "minute"
    if (off := np.flatnonzero(rows.times % UNIT_MS[unit[0]])).size:
        raise UserError(
            f"{rows.place(off[0])}: {rows.moment(off[0])} is not on a whole {unit}. "
            "Give the exact time at which each candle opens."
        )
    if (uneven := np.flatnonzero(steps % interval)).size:
        at = int(uneven[0])
        raise UserError(
            f"{rows.place(at + 1)}: {rows.moment(at + 1)} is {_label(int(steps[at]))} after the one before "
            f"it, but others are {_label(interval)} apart. Correct or delete the row. {_ONE_INTERVAL}"
        )
    moving = np.flatnonzero(steps)
    lengths = steps[moving]
    starts = np.flatnonzero(np.diff(lengths, prepend=0))
    coarse = starts[(np.diff(starts, append=len(lengths)) >= _STEADY_STEPS) & (lengths[starts] > interval)]
    if coarse.size:
        at = int(moving[coarse[0]])
        raise UserError(
            f"{rows.place(at)}: from {rows.moment(at)} the candles are {_label(int(steps[at]))} apart, "
            f"but others are {_label(interval)} apart. {_ONE_INTERVAL}"
        )


def _label(millis: int) -> str:
    whole = (f"{millis // size}{unit}" for unit, size in UNIT_MS.items() if millis % size == 0)
    return next(whole, f"{millis}ms")
