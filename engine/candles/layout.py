"""Finds where a candle table starts, what separates its cells and which column is which."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from engine.candles.cells import is_time
from engine.errors import UserError

VALUES = ("open", "high", "low", "close", "volume")
_SEPARATORS = (",", ";", "\t", "|")
_LINES_SEARCHED = 100
_LONGEST_LINE = 10_000
_FEWEST_CELLS = 5
# In order of preference. A closing time is left out: taking it for the open would shift every candle.
_NAMES = {
    "time": (
        *("opentime", "opentimestamp", "starttime", "timeopen", "timestamp", "unix", "unixtime"),
        *("unixtimestamp", "epoch", "ts", "t", "datetime", "opendate", "date", "time"),
    ),
    "open": ("open", "o"),
    "high": ("high", "h"),
    "low": ("low", "l"),
    "close": ("close", "c"),
    "volume": ("volume", "vol", "v", "basevolume"),
}
_UNIT = re.compile(r"[\s_(\[-]+(?:utc|gmt|ms|s|us|usdt?|\$)[)\]]?$|price|^gmt|^utc")
_EXPECTED = "The first row should be timestamp,open,high,low,close,volume."


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    start: int  # how many lines stand above the first candle
    width: int
    time: tuple[int, ...]  # two columns when the day and the hour stand apart
    values: tuple[int, ...]  # in the order of VALUES; the volume may be absent
    header: tuple[str, ...] = ()


def split_cells(line: str, separator: str) -> list[str]:
    if '"' not in line or len(line) > _LONGEST_LINE:
        return [cell.strip() for cell in line.split(separator)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def find_layout(name: str, lines: Sequence[str]) -> Layout:
    unknown: UserError | None = None
    for index, line in enumerate(lines[:_LINES_SEARCHED]):
        # A decimal comma can outnumber the separator, so the comma is tried last.
        splits = ((mark, split_cells(line[:_LONGEST_LINE], mark)) for mark in reversed(_SEPARATORS))
        separator, cells = next((split for split in splits if len(split[1]) >= _FEWEST_CELLS), (",", []))
        filled = [column for column, cell in enumerate(cells) if cell]
        if len(filled) < _FEWEST_CELLS:
            continue
        if is_time(cells[filled[0]]):
            if unknown:
                break
            first = filled[0]
            values = tuple(range(first + 1, min(first + 1 + len(VALUES), filled[-1] + 1)))
            return Layout(separator, index, len(cells), (first,), values)
        below = lines[index + 1 : _LINES_SEARCHED]
        stacked = _stacked_rows(below, separator) if cells[0].lower() == "price" else 0
        header = ["date", *cells[1:]] if stacked else cells
        try:
            return _from_header(f"{name}, line {index + 1}", header, separator, index + 1 + stacked)
        except UserError as error:
            unknown = error  # a title, if a header follows
    first_line = next((line for line in lines[:_LINES_SEARCHED] if line.strip()), None)
    if first_line is None:
        raise UserError(f"{name} is empty. Download it again or remove it.")
    raise unknown or UserError(
        f"{name} is not a table of candles: it starts {first_line[:60]!r}. {_EXPECTED}"
    )


def _stacked_rows(below: Sequence[str], separator: str) -> int:
    """How many more lines a header takes: yfinance names the time column under the others."""
    firsts = (split_cells(line, separator)[0].lower() for line in below)
    labels = list(takewhile(lambda cell: cell in ("ticker", "date", "datetime", ""), firsts))
    return len(labels) if any(labels) else 0


def _from_header(place: str, cells: Sequence[str], separator: str, start: int) -> Layout:
    keys = [re.sub(r"[\W_]", "", _UNIT.sub("", cell.lower())) for cell in cells]
    keys = ["volume" if key.startswith("volume") else key for key in keys]  # as in "Volume BTC"
    if not set(_NAMES["close"]) & set(keys):  # Investing.com's close is "Price"
        keys = ["close" if cell.lower() == "price" else key for cell, key in zip(cells, keys, strict=True)]
    columns: dict[str, int] = {}
    for meaning, names in _NAMES.items():
        key = next((name for name in names if name in keys), None)
        if key is None:
            continue
        if keys.count(key) > 1 and meaning != "volume":
            raise UserError(f"{place}: two columns are named {cells[keys.index(key)]!r}. Remove one.")
        columns[meaning] = keys.index(key)
    if missing := [meaning for meaning in _NAMES if meaning not in columns and meaning != "volume"]:
        header = separator.join(cells)[:120]
        raise UserError(f"{place}: {header!r} has no column for {', '.join(missing)}. {_EXPECTED}")
    apart = keys[columns["time"]] == "date" and "time" in keys
    time = (columns["time"], keys.index("time")) if apart else (columns["time"],)
    values = tuple(columns[meaning] for meaning in VALUES if meaning in columns)
    return Layout(separator, start, len(cells), time, values, tuple(cells))
