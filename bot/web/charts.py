"""Lays charts out, in percent of the plot. The `chart` macro draws them, with text that never scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from bot.chart_labels import spread
from bot.service.values import Candle, ChartLevel, Executor, Point, chart_levels, grid_lines
from bot.web.filters import brief_time, day
from engine.money import exact, short

Tone = Literal["accent", "gain", "loss", "muted", "warn", "teal", "pink", "violet"]
_MOST_POINTS = 600
_LABEL_PIXELS = 15  # the height of a line of text
_LEAST_PIXELS = 260
_MOST_NAMED_STOPS = 10
_LEVEL_REACH = 2  # times the range of the prices


@dataclass(frozen=True, slots=True)
class Line:
    points: Sequence[Point]  # oldest first
    tone: Tone = "accent"


@dataclass(frozen=True, slots=True)
class Mark:
    x: float
    y: float
    style: str
    text: str


@dataclass(frozen=True, slots=True)
class Label:
    """A level's name beside the plot. It stands at `y`, as near to its level as the others let it."""

    level: float
    y: float
    style: str
    text: str


@dataclass(slots=True)
class Chart:
    label: str
    start: datetime
    end: datetime
    low: Decimal
    high: Decimal
    paths: list[tuple[str, str]] = field(default_factory=list)  # style, and SVG path data
    levels: list[Mark] = field(default_factory=list)
    moments: list[Mark] = field(default_factory=list)
    fills: list[Mark] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    height: int | None = None  # the least, in pixels, at which the labels stay apart
    width: int = 100  # the part that the times take up

    @classmethod
    def around(cls, label: str, times: Sequence[datetime], values: Sequence[Decimal]) -> "Chart":
        low, high = min(values), max(values)
        room = (high - low) / 10 or abs(high) / 100 or 1
        end = max(*times, min(times) + timedelta(minutes=1))
        return cls(label, min(times), end, low - room, high + room)

    def x(self, moment: datetime) -> float:
        return round((moment - self.start) / (self.end - self.start) * self.width, 2)

    def y(self, value: Decimal) -> float:
        return round(float((self.high - value) / (self.high - self.low)) * 100, 2)

    @property
    def value_ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 6
        step = next(size for one in (1, 2, 5, 10) if (size := Decimal(one).scaleb(rough.adjusted())) >= rough)
        values = (
            step * count for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        )
        return [(self.y(value), exact(value)) for value in values if 2 < self.y(value) < 98]

    @property
    def named_ticks(self) -> list[tuple[float, str]]:
        """Those that no label stands on."""
        room = 100 * _LABEL_PIXELS / (self.height or _LEAST_PIXELS)
        return [
            (y, text) for y, text in self.value_ticks if all(abs(y - one.y) >= room for one in self.labels)
        ]

    @property
    def axis_width(self) -> int:
        """In pixels."""
        digits = max([5, *(len(text) for _, text in self.value_ticks)])
        return 14 + max([7 * digits, *(math.ceil(6.6 * len(label.text)) for label in self.labels)])

    @property
    def time_ticks(self) -> list[str]:
        span = self.end - self.start
        moments = (self.start, self.start + span / 2, self.end)
        return [day(at) if span > timedelta(days=20) else brief_time(at) for at in moments]


def line_chart(label: str, lines: Sequence[Line], *, baseline: Decimal | None = None) -> Chart | None:
    """Each value holds until the next. A lone line is shaded to the baseline. None when there is no point."""
    lines = [line for line in lines if line.points]
    if not lines:
        return None
    times = [line.points[end][0] for line in lines for end in (0, -1)]
    values = [value for line in lines for _, value in line.points]
    chart = Chart.around(label, times, values if baseline is None else [*values, baseline])
    chart.width = 97  # so that the last value shows
    for line in lines:
        (x, y), *rest = ((chart.x(at), chart.y(value)) for at, value in _thinned(line.points))
        path = f"M{x} {y}" + "".join(f"H{x}V{y}" for x, y in rest) + "H100"
        if baseline is not None and len(lines) == 1:
            chart.paths.append((f"area {line.tone}", f"{path}V{chart.y(baseline)}H{x}Z"))
        chart.paths.append((f"line {line.tone}", path))
    if baseline is not None:
        chart.levels.append(Mark(0, chart.y(baseline), "muted", ""))
    return chart


def price_chart(
    trade: Executor, candles: Sequence[Candle], now: Point | None = None, stops: Sequence[Point] = ()
) -> Chart | None:
    """The candles, with the trade's levels, its fills, each move of its stop and the moment of its post."""
    if not candles:
        return None
    fills = [(order.side, fill) for order in trade.orders for fill in order.fills]
    points = [*((fill.at, fill.price) for _, fill in fills), *([now] if now else [])]
    prices = [price for candle in candles for price in (candle.low, candle.high)]
    prices += [price for _, price in points]
    # A far level would flatten the candles, so it is only named, at the edge.
    reach, levels = (max(prices) - min(prices)) * _LEVEL_REACH, _levels(trade, stops)
    grid = grid_lines(trade.terms, trade.grid_centre) if trade.grid_centre else []
    planned = (*grid, *(level.price for level in levels))
    near = [price for price in planned if min(prices) - reach <= price <= max(prices) + reach]
    times = [candles[0].opens_at, candles[-1].closes_at, *(at for at, _ in (*points, *stops))]
    chart = Chart.around(f"{trade.symbol} around the trade", times, prices + near)
    for tone, rising in (("gain", True), ("loss", False)):
        group = [candle for candle in candles if (candle.close >= candle.open) == rising]
        chart.paths.append((f"candles {tone}", "".join(_candle(chart, candle) for candle in group)))
    chart.levels += [Mark(0, y, "muted" if 0 <= y <= 100 else "muted far", "") for y in map(chart.y, grid)]
    _add_levels(chart, levels, stops)
    if len(stops) > 1:
        _add_stop_path(chart, stops, trade.closed_at or chart.end)
    if (posted_at := trade.source and trade.source.posted_at) and posted_at >= chart.start:
        chart.moments.append(Mark(chart.x(posted_at), 0, "muted", "post"))
    for side, fill in fills[-_MOST_POINTS:]:
        text = f"{side} {short(fill.quantity)} at {short(fill.price)}, {brief_time(fill.at)} UTC"
        chart.fills.append(Mark(chart.x(fill.at), chart.y(fill.price), side, text))
    if now:
        chart.fills.append(Mark(chart.x(now[0]), chart.y(now[1]), "now", f"now {short(now[1])}"))
    return chart


def _levels(trade: Executor, stops: Sequence[Point]) -> list[ChartLevel]:
    """A trailing stop can move hundreds of times. All are drawn, and an even choice of them is named."""
    levels = chart_levels(trade, [price for _, price in stops])
    moves = [level for level in levels if level.role == "stop"]
    if len(moves) > _MOST_NAMED_STOPS:
        step = (len(moves) - 1) / (_MOST_NAMED_STOPS - 1)
        moves = [moves[round(index * step)] for index in range(_MOST_NAMED_STOPS)]
    roles = ("target",) if trade.type == "grid" else ("target", "entry")
    return [*(level for level in levels if level.role in roles), *moves]


def _add_levels(chart: Chart, levels: Sequence[ChartLevel], stops: Sequence[Point]) -> None:
    tones, began = {"entry": "accent", "stop": "loss", "target": "gain"}, {price: at for at, price in stops}
    levels = sorted(levels, key=lambda level: -level.price)
    heights = [chart.y(level.price) for level in levels]
    chart.height = max(_LEAST_PIXELS, (len(levels) + 2) * _LABEL_PIXELS)
    within = [min(max(y, 0), 100) for y in heights]
    places = spread(within, 100 * _LABEL_PIXELS / chart.height)
    for level, y, edge, place in zip(levels, heights, within, places, strict=True):
        tone, arrow = tones[level.role], " ↑" if y < 0 else " ↓" if y > 100 else ""
        chart.labels.append(Label(edge, place, f"{tone} far" if arrow else tone, level.label + arrow))
        if not arrow:
            since = began.get(level.price) if level.role == "stop" and len(stops) > 1 else None
            chart.levels.append(
                Mark(chart.x(since) if since else 0, y, f"{tone} faint" if since else tone, "")
            )


def _add_stop_path(chart: Chart, stops: Sequence[Point], end: datetime) -> None:
    (x, y), *rest = ((chart.x(at), min(max(chart.y(price), 0), 100)) for at, price in _thinned(stops))
    steps = "".join(f"H{x}V{y}" for x, y in rest)
    chart.paths.append(("line stops loss", f"M{x} {y}{steps}H{chart.x(max(end, stops[-1][0]))}"))
    named = (
        f", {_MOST_NAMED_STOPS} of its {len(stops)} places named" if len(stops) > _MOST_NAMED_STOPS else ""
    )
    chart.notes.append(f"the stop as it moved{named}")


def _candle(chart: Chart, candle: Candle) -> str:
    left, right = chart.x(candle.opens_at), chart.x(candle.closes_at)
    gap = (right - left) / 4
    wick = f"M{(left + right) / 2:.2f} {chart.y(candle.high)}V{chart.y(candle.low)}"
    body = f"M{left + gap:.2f} {chart.y(candle.open)}H{right - gap:.2f}V{chart.y(candle.close)}"
    return f"{wick}{body}H{left + gap:.2f}Z"


def _thinned(points: Sequence[Point]) -> Sequence[Point]:
    """Keeps the ends, and each stretch's lowest and highest point, so that no extreme is lost."""
    size = math.ceil(len(points) * 2 / _MOST_POINTS)
    kept = {0, len(points) - 1}
    for start in range(0, len(points), size):
        stretch = range(start, min(start + size, len(points)))
        kept.update(pick(stretch, key=lambda index: points[index][1]) for pick in (min, max))
    return [points[index] for index in sorted(kept)]
