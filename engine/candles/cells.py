"""Numbers and times, as exchanges and spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from engine.clock import to_millis

_GAPS = str.maketrans("", "", " \u00a0\u202f'’$")
_NUMBERS = {
    ".": re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?"),
    ",": re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d*)?|,\d+)(?:[eE][+-]?\d{1,3})?"),
}
_WITHOUT_GROUPS = {".": str.maketrans("", "", ","), ",": str.maketrans(",", ".", ".")}
_EXPONENT = re.compile(r"\d[.,]?(\d*)[eE]\+?\d+")
# Fewer decimals than this cannot tell five-minute candles apart.
_EXACT_DECIMALS = 7
_FIRST_SECOND, _LAST_SECOND = 1_230_000_000, 4_100_000_000  # 2009 to 2099
_CLOCK = re.compile(
    r"(?:T|,? +)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)? ?([AP]M)? ?"
    r"(?:Z|UTC|GMT)? ?(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?$",
    re.IGNORECASE,
)
_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_LONGEST_CELL = 60
_SCALES = {"K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}
NOT_A_TIME = "is not a time. Write Unix seconds or milliseconds, or a date such as 2025-01-31 09:00"


class BadCell(Exception):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row
        self.problem = problem  # continues a sentence that starts with the cell's value


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way."""
    for cell in cells:
        fitting = [mark for mark in _NUMBERS if _number(cell, mark) is not None]
        if len(fitting) == 1:
            return fitting[0]
    return None


def parse_numbers(cells: Sequence[str], mark: str | None) -> NDArray[np.float64]:
    if mark and all(cell.replace(mark, "", 1).isdecimal() for cell in cells):
        return np.array([float(cell.replace(mark, ".")) for cell in cells])
    values = []
    for row, cell in enumerate(cells):
        plain = _number(cell, mark or ".")
        if plain is None:
            raise BadCell(row, f"is not a number such as 1234{mark or '.'}5. Correct it or delete the row")
        if mark is None and plain != _number(cell, ","):
            raise BadCell(
                row,
                "may have decimals or a thousands separator. "
                "Save the file with commas between cells, decimal points and no thousands separators",
            )
        values.append(float(plain))
    return np.array(values)


def parse_volumes(cells: Sequence[str], mark: str | None) -> NDArray[np.float64]:
    """As numbers, or shortened as in 45.6K. One that is not given counts as 0."""
    scales = np.array([_SCALES.get(cell[-1:].upper(), 1) for cell in cells])
    bare = [cell[:-1] if scale > 1 else cell for cell, scale in zip(cells, scales, strict=True)]
    numbers = parse_numbers(["0" if cell in ("", "-") else cell for cell in bare], mark)
    return np.where(scales > 1, (numbers * scales).round(6), numbers)


def is_time(cell: str) -> bool:
    if _stamp(cell) is not None:
        return True
    day, _ = _split_date(cell)
    return any(_day_millis(day, layout) is not None for layout in _DAY_FORMATS)


def parse_times(cells: Sequence[str]) -> NDArray[np.int64]:
    """Milliseconds. A date with no offset is UTC."""
    if _stamp(cells[0]) is None:
        return _dates(cells)
    stamps = []
    for row, cell in enumerate(cells):
        if (stamp := _stamp(cell)) is None:
            raise BadCell(row, NOT_A_TIME)
        stamps.append(stamp)
    shortened = [(len(match[1]), row) for row, cell in enumerate(cells) if (match := _EXPONENT.match(cell))]
    if shortened and max(shortened)[0] < _EXACT_DECIMALS:
        raise BadCell(
            shortened[0][1],
            "was rounded by a spreadsheet, and the exact time is lost. "
            "Use the original file, or format the column as a whole number before saving",
        )
    return stamps_to_millis(np.array(stamps, dtype=np.int64))


def stamps_to_millis(stamps: NDArray[np.int64]) -> NDArray[np.int64]:
    """Seconds, milliseconds, microseconds and nanoseconds differ enough in size to be told apart."""
    millis = np.zeros_like(stamps)
    for per_second in (1, 10**3, 10**6, 10**9):
        fits = (stamps >= _FIRST_SECOND * per_second) & (stamps < _LAST_SECOND * per_second)
        millis[fits] = stamps[fits] * 1000 if per_second == 1 else stamps[fits] // (per_second // 1000)
    if not millis.all():
        raise BadCell(int(millis.argmin()), NOT_A_TIME)
    return millis


def _number(cell: str, mark: str) -> str | None:
    """The number as Python writes it."""
    if len(cell) > _LONGEST_CELL:
        return None
    if cell.replace(mark, "", 1).isdecimal():
        return cell.replace(mark, ".")
    bare = cell.translate(_GAPS)
    return bare.translate(_WITHOUT_GROUPS[mark]) if _NUMBERS[mark].fullmatch(bare) else None


def _stamp(cell: str) -> int | None:
    if 10 <= len(cell) <= 16 and cell.isdecimal():
        return int(cell)
    for mark in _NUMBERS:
        if (plain := _number(cell, mark)) and 10**9 <= (stamp := int(Decimal(plain))) < 2**63:
            return stamp
    return None


def _split_date(cell: str) -> tuple[str, int]:
    """The day as written, and the milliseconds from its start in UTC."""
    match = _CLOCK.search(cell) if len(cell) <= _LONGEST_CELL else None
    if match is None or int(match[1]) > (12 if match[5] else 23):
        return cell, 0
    hour, minute, second, fraction, half, sign, offset_hours, offset_minutes = match.groups("")
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    offset = (int(offset_hours) * 60 + int(offset_minutes or 0)) * int(f"{sign}1") if sign else 0
    seconds = (hours * 60 + int(minute) - offset) * 60 + int(second or 0)
    return cell[: match.start()], seconds * 1000 + int(fraction.ljust(3, "0")[:3])


def _day_millis(day: str, layout: str) -> int | None:
    try:
        millis = to_millis(datetime.strptime(day, layout).replace(tzinfo=UTC))
    except ValueError:
        return None
    return millis if _FIRST_SECOND <= millis // 1000 < _LAST_SECOND else None


def _dates(cells: Sequence[str]) -> NDArray[np.int64]:
    """One layout must fit the whole column, so a 13th anywhere settles which number is the month."""
    parts = [_split_date(cell) for cell in cells]
    first_rows: dict[str, int] = {}
    readings: dict[str, dict[str, int]] = {layout: {} for layout in _DAY_FORMATS}
    for row, (day, _) in enumerate(parts):
        if first_rows.setdefault(day, row) != row:
            continue
        for layout in list(readings):
            if (millis := _day_millis(day, layout)) is None:
                del readings[layout]
            else:
                readings[layout][day] = millis
        if not readings:
            raise BadCell(row, f"{NOT_A_TIME}, the same way in every row")
    days, *others = readings.values()
    for day, row in first_rows.items():
        if any(other[day] != days[day] for other in others):
            raise BadCell(row, "may have the day or the month first. Write dates as 2025-01-31 09:00")
    return np.array([days[day] + millis for day, millis in parts], dtype=np.int64)
