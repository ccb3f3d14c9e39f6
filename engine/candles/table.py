"""Reads the candles of one CSV text, and refuses those that cannot be right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.candles.cells import (
    BadCell,
    decimal_mark,
    is_time,
    parse_numbers,
    parse_times,
    parse_volumes,
    stamps_to_millis,
)
from engine.candles.layout import VALUES, Layout, find_layout, split_cells
from engine.errors import UserError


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
    lines = text.rstrip("\n").split("\n")
    layout = find_layout(name, lines)
    table = _read_clean(name, lines, layout) or _read_by_cell(name, lines, layout)
    _check(table)
    return table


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
