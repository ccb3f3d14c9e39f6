"""Reads the candles of one CSV text, and refuses those that cannot be right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from engine.candles.cells import (
    BadCell,
    decimal_mark,
    is_time,
    parse_numbers,
    parse_times,
    parse_volumes,
    stamps_to_millis,
)
from engine.candles.layout import LINES_SEARCHED, VALUES, Layout, find_layout, split_cells
from engine.errors import UserError

_IN_NUMBERS = b"0123456789.e-"
_BYTES_AT_ONCE = 2**16


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """Rows in the order of the file."""

    name: str
    lines: NDArray[np.int64]
    times: NDArray[np.int64]
    values: NDArray[np.float64]  # a row for each of VALUES

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}"


def read_table(name: str, text: str) -> Table:
    text = text.rstrip("\n")
    layout = find_layout(name, text.split("\n", LINES_SEARCHED))
    if (table := _read_bare(name, text, layout)) is None:
        lines = text.split("\n")
        table = _read_clean(name, lines, layout) or _read_by_cell(name, lines, layout)
    _check(table)
    return table


def _read_bare(name: str, text: str, layout: Layout) -> Table | None:
    """Rows of nothing but numbers and commas. A JSON parser reads those three times as fast as numpy's."""
    if layout.separator != "," or len(layout.time) > 1:
        return None
    content, start, width = text.encode() + b"\n", 0, layout.width
    for _ in range(layout.start):
        start = content.index(b"\n", start) + 1
    row_shape, stamps, rows = b"," * (width - 1) + b"\n", [], []
    try:
        while start < len(content):
            end = content.find(b"\n", start + _BYTES_AT_ONCE) + 1 or len(content)
            part, start = content[start:end], end
            if (shape := part.translate(None, _IN_NUMBERS)) != row_shape * (len(shape) // width):
                return None
            numbers = from_json(b"[%b]" % part[:-1].replace(b"\n", b","))
            stamps.append(np.array(numbers[layout.time[0] :: width]).astype(np.int64, casting="safe"))
            rows.append(np.fromiter(numbers, float, len(numbers)).reshape(-1, width).T[[*layout.values]])
        times = stamps_to_millis(np.concatenate(stamps))
    except (ValueError, TypeError, OverflowError, BadCell):
        return None
    values = np.zeros((len(VALUES), len(times)))
    np.concatenate(rows, axis=1, out=values[: len(layout.values)])
    numbered = np.arange(len(times)) + layout.start + 1
    return Table(name, numbered, times, values) if np.isfinite(values).all() else None


def _read_clean(name: str, lines: Sequence[str], layout: Layout) -> Table | None:
    """numpy's parser, for Unix times and plain numbers. None leaves the file to the reader that explains."""
    body = lines[layout.start :]
    if not body or not body[0] or len(layout.time) > 1:
        return None
    if layout.separator != "," and decimal_mark(split_cells(body[0], layout.separator)) != ".":
        return None
    # Naming every column makes numpy refuse a row of another width. Unused ones are not converted.
    kinds = {layout.time[0]: "i8"} | dict.fromkeys(layout.values, "f8")
    fields = [(str(column), kinds.get(column, "U1")) for column in range(layout.width)]
    try:
        rows = np.loadtxt(body, np.dtype(fields), comments=None, delimiter=layout.separator, ndmin=1)
        times = stamps_to_millis(rows[str(layout.time[0])])
    except (ValueError, BadCell):
        return None
    values = np.zeros((len(VALUES), len(rows)))
    for index, column in enumerate(layout.values):
        values[index] = rows[str(column)]
    numbers = np.arange(len(body)) if len(rows) == len(body) else np.flatnonzero([*map(bool, body)])
    return Table(name, numbers + layout.start + 1, times, values) if np.isfinite(values).all() else None


def _read_by_cell(name: str, lines: Sequence[str], layout: Layout) -> Table:
    numbers, rows = _rows(name, lines, layout)
    values = np.zeros((len(VALUES), len(rows)))
    if not rows:
        return Table(name, np.zeros(0, np.int64), np.zeros(0, np.int64), values)
    columns = layout.time
    if len(columns) > 1 and is_time(rows[0][columns[1]]):
        columns = columns[1:]
    amounts = (cell for row in rows for column, cell in enumerate(row) if column not in layout.time)
    mark = decimal_mark(amounts)
    if mark is None and layout.separator == "," and not any("," in "".join(row[1:]) for row in rows):
        mark = "."
    label, cells = "the time", [" ".join(row[column] for column in columns).strip() for row in rows]
    try:
        times = parse_times(cells)
        for index, column in enumerate(layout.values):
            label, cells = VALUES[index], [row[column] for row in rows]
            values[index] = (parse_volumes if label == "volume" else parse_numbers)(cells, mark)
    except BadCell as bad:
        raise UserError(
            f"{name}, line {numbers[bad.row]}: {label} {cells[bad.row][:60]!r} {bad.problem}."
        ) from bad
    return Table(name, np.array(numbers), times, values)


def _rows(name: str, lines: Sequence[str], layout: Layout) -> tuple[list[int], list[list[str]]]:
    numbers, rows = [], []
    needed = max(*layout.time, *layout.values) + 1
    # Empty cells at the end of a header or first row are padding, which other rows may lack.
    first = list(layout.header) or split_cells(lines[layout.start], layout.separator)
    width = max(needed, *(column + 1 for column, cell in enumerate(first) if cell))
    for number, line in enumerate(lines[layout.start :], layout.start + 1):
        cells = split_cells(line, layout.separator)
        # Files that were joined end to end repeat their header.
        if not any(cells) or tuple(cells) == layout.header or line.startswith("# "):
            continue
        if len(cells) < width or any(cells[max(width, layout.width) :]):
            raise UserError(
                f"{name}, line {number}: {line[:80]!r} has {len(cells)} cells, not {width}. "
                "Correct or delete the row. A number with a comma in it needs quotes or semicolons around it."
            )
        if all(cells[column] == "null" for column in layout.values):  # a day that Yahoo lacks
            continue
        numbers.append(number)
        rows.append(cells)
    return numbers, rows


def _check(table: Table) -> None:
    opens, high, low, close, volume = table.values
    faults = {
        "a number is too large": ~np.isfinite(table.values).all(axis=0),
        "a price must be above zero": table.values[:4].min(axis=0) <= 0,
        "the high must be the highest price": high < np.maximum(np.maximum(opens, close), low),
        "the low must be the lowest price": low > np.minimum(opens, close),
        "the volume cannot be negative": volume < 0,
    }
    for rule, broken in faults.items():
        if broken.any():
            row = int(broken.argmax())
            raise UserError(
                f"{table.place(row)}: the candle is impossible ({describe(table.values[:, row])}): {rule}. "
                "Correct or delete the row, and check the order of the columns."
            )


def describe(values: NDArray[np.float64]) -> str:
    return ", ".join(f"{label} {value:.12g}" for label, value in zip(VALUES, values, strict=True))
