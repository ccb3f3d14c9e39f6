"""Lays charts out, in percent of the plot. The `chart` macro draws them, with text that never scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from bot.service.values import Candle, Executor, Point, chart_levels, grid_lines
from bot.web.filters import brief_time, day
from engine.money import exact, short

Tone = Literal["accent", "gain", "loss", "muted", "warn", "teal", "pink", "violet"]
_MOST_POINTS = 600
_LABEL_HEIGHT = 7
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

    @classmethod
    def around(cls, label: str, times: Sequence[datetime], values: Sequence[Decimal]) -> "Chart":
        low, high = min(values), max(values)
        room = (high - low) / 10 or abs(high) / 100 or 1
        end = max(*times, min(times) + timedelta(minutes=1))
        return cls(label, min(times), end, low - room, high + room)

    def x(self, moment: datetime) -> float:
        return round((moment - self.start) / (self.end - self.start) * 100, 2)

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
    chart.end += (chart.end - chart.start) / 30  # so that the last value shows
    for line in lines:
        (x, y), *rest = ((chart.x(at), chart.y(value)) for at, value in _thinned(line.points))
        path = f"M{x} {y}" + "".join(f"H{x}V{y}" for x, y in rest) + "H100"
        if baseline is not None and len(lines) == 1:
            chart.paths.append((f"area {line.tone}", f"{path}V{chart.y(baseline)}H{x}Z"))
        chart.paths.append((f"line {line.tone}", path))
    if baseline is not None:
        chart.levels.append(Mark(0, chart.y(baseline), "muted", ""))
    return chart


def price_chart(trade: Executor, candles: Sequence[Candle], now: Point | None = None) -> Chart | None:
    """The candles, with the trade's levels, its fills and the moment of its post."""
    if not candles:
        return None
    fills = [(order.side, fill) for order in trade.orders for fill in order.fills]
    points = [*((fill.at, fill.price) for _, fill in fills), *([now] if now else [])]
    prices = [price for candle in candles for price in (candle.low, candle.high)]
    prices += [price for _, price in points]
    # A far level would flatten the candles, so it is only named, at the edge.
    reach, levels = (max(prices) - min(prices)) * _LEVEL_REACH, _levels(trade)
    near = [price for price, _, _ in levels if min(prices) - reach <= price <= max(prices) + reach]
    times = [candles[0].opens_at, candles[-1].closes_at, *(at for at, _ in points)]
    chart = Chart.around(f"{trade.symbol} around the trade", times, prices + near)
    for tone, rising in (("gain", True), ("loss", False)):
        group = [candle for candle in candles if (candle.close >= candle.open) == rising]
        chart.paths.append((f"candles {tone}", "".join(_candle(chart, candle) for candle in group)))
    for price, name, tone in levels:
        _add_level(chart, price, name, tone)
    if (posted_at := trade.source and trade.source.posted_at) and posted_at >= chart.start:
        chart.moments.append(Mark(chart.x(posted_at), 0, "muted", "post"))
    for side, fill in fills[-_MOST_POINTS:]:
        text = f"{side} {short(fill.quantity)} at {short(fill.price)}, {brief_time(fill.at)} UTC"
        chart.fills.append(Mark(chart.x(fill.at), chart.y(fill.price), side, text))
    if now:
        chart.fills.append(Mark(chart.x(now[0]), chart.y(now[1]), "now", f"now {short(now[1])}"))
    return chart


def _levels(trade: Executor) -> list[tuple[Decimal, str, str]]:
    lines = grid_lines(trade.terms, trade.grid_centre) if trade.grid_centre else []
    tones = {"entry": "accent", "stop": "loss", "target": "gain"}
    return [
        *((line, "", "muted") for line in lines),
        *(
            (price, "" if name == "Entry" else name, tones[role])
            for name, price, role in chart_levels(trade)
            if not (lines and role == "entry")
        ),
    ]


def _add_level(chart: Chart, price: Decimal, name: str, tone: str) -> None:
    y, text = chart.y(price), name and f"{name} {short(price)}"
    if not 0 <= y <= 100:
        y, text, tone = (5 if y < 0 else 100), text and f"{text} {'↑' if y < 0 else '↓'}", f"{tone} far"
    crowded = any(level.text and abs(level.y - y) < _LABEL_HEIGHT for level in chart.levels)
    chart.levels.append(Mark(0, y, tone, "" if crowded else text))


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
