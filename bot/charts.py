"""PNG charts sized for a phone. They take plain data, and are called through `drawn`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import cycle
from multiprocessing import get_context
from typing import TYPE_CHECKING, Any, ParamSpec

from bot.chart_labels import spread
from engine.money import signed
from engine.prices import Candle
from engine.symbols import QUOTE
from engine.trading.executors import Executor
from engine.trading.grid import grid_lines
from engine.views.performance import Point, drawdowns
from engine.views.progress import ChartLevel, chart_levels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUND, _INK, _FAINT, _GRID = "#131722", "#e6e9f0", "#9aa3b5", "#262b3a"
_UP, _DOWN, _ENTRY = "#26a69a", "#ef5350", "#5b9cf6"
_BOOK_COLOURS = ("#5b9cf6", "#ffb74d", "#ba8cf5", "#4dd0c4", "#f48fb1", "#c5d86d")
_LABEL_GAP = 6  # percent of the chart's height
_ONE_AT_A_TIME = ThreadPoolExecutor(1, "chart")  # many taps must not take every core
_Arguments = ParamSpec("_Arguments")


async def drawn(
    chart: Callable[_Arguments, bytes], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> bytes:
    """In a process of its own, so that drawing neither slows the stops nor leaves matplotlib in memory."""

    def draw() -> bytes:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(chart, *args, **kwargs).result()

    return await asyncio.get_running_loop().run_in_executor(_ONE_AT_A_TIME, draw)


def trade_chart(trade: Executor, candles: Sequence[Candle], heading: str, subheading: str) -> bytes:
    """Candles with the entry, stop, targets and each fill. There must be at least one candle."""
    figure, (axes,) = _figure(heading, subheading, [1])
    span = candles[0].closes_at - candles[0].opens_at
    middles = [candle.opens_at + span / 2 for candle in candles]
    colours = [_UP if candle.close >= candle.open else _DOWN for candle in candles]
    lows, highs = [float(one.low) for one in candles], [float(one.high) for one in candles]
    axes.vlines(middles, lows, highs, colors=colours, linewidth=1)
    bodies, opens = [float(one.close - one.open) for one in candles], [float(one.open) for one in candles]
    axes.bar(middles, bodies, span * 0.62, opens, color=colours, edgecolor=colours, linewidth=0.7)
    for fills, colour, buys in (
        (trade.entry_fills, _ENTRY, trade.side == "long"),
        (trade.exit_fills, "#ffd54f", trade.side != "long"),
    ):
        places = [fill.at for fill in fills], [float(fill.price) for fill in fills]
        axes.scatter(*places, s=150, marker="^" if buys else "v", color=colour, edgecolors="white", zorder=4)
    axes.use_sticky_edges = False
    axes.margins(x=0.03, y=0.06)
    _draw_levels(axes, trade)
    _date_axis(axes)
    return _png(figure)


def equity_chart(
    curve: Sequence[Point], now: datetime, heading: str, subheading: str, currency: str = QUOTE
) -> bytes:
    """Net result so far, above its distance from the peak. There must be at least one point."""
    figure, (top, bottom) = _figure(heading, subheading, [3, 1])
    margin = max((now - curve[0][0]) / 30, timedelta(minutes=10))
    times = [curve[0][0] - margin, *(at for at, _ in curve), max(now, curve[-1][0] + margin)]
    values = [0.0, *(float(value) for _, value in curve), float(curve[-1][1])]
    depths = [0.0, *(-float(depth) for _, depth in drawdowns(curve))]
    depths.append(depths[-1])
    top.step(times, values, where="post", color=_INK, linewidth=1.8)
    top.fill_between(times, [max(value, 0) for value in values], step="post", color=_UP, alpha=0.35, lw=0)
    top.fill_between(times, [min(value, 0) for value in values], step="post", color=_DOWN, alpha=0.35, lw=0)
    top.axhline(0, color=_FAINT, linewidth=0.8)
    _tag(top, values[-1], signed(curve[-1][1]), _UP if values[-1] >= 0 else _DOWN)
    top.set_ylabel(f"Net result, {currency}", color=_FAINT, fontsize=12)
    bottom.fill_between(times, depths, step="post", color=_DOWN, alpha=0.6, lw=0)
    bottom.set_ylim(min(*depths, -0.01) * 1.1, 0)
    bottom.set_ylabel("Drawdown", color=_FAINT, fontsize=12)
    bottom.set_xlim(times[0], times[-1])
    _date_axis(bottom)
    figure.align_ylabels()
    return _png(figure)


def books_chart(
    curves: Mapping[str, Sequence[Point]],
    start: datetime,
    deciding: str,
    heading: str,
    subheading: str,
    currency: str = QUOTE,
) -> bytes:
    """Each book's net result from zero at `start`, with the deciding one in bold. No curve may be empty."""
    figure, (axes,) = _figure(heading, subheading, [1])
    axes.axhline(0, color=_FAINT, linewidth=0.8)
    for (title, curve), colour in zip(curves.items(), cycle(_BOOK_COLOURS)):
        times = [min(start, curve[0][0]), *(at for at, _ in curve)]
        values = [0.0, *(float(value) for _, value in curve)]
        # Books can coincide, and a thin line on a thick one leaves both visible.
        style = {"color": _INK, "linewidth": 3.6} if title == deciding else {"color": colour, "zorder": 3}
        axes.plot(times, values, label=f"{title} {signed(curve[-1][1])}", **style)
    axes.set_ylabel(f"Net result, {currency}", color=_FAINT, fontsize=12)
    _date_axis(axes)
    legend = figure.legend(loc="outside lower center", ncols=2, frameon=False, labelcolor=_INK, fontsize=14)
    for line in legend.get_lines():
        line.set_linewidth(4)
    return _png(figure)


def _figure(heading: str, subheading: str, heights: list[int]) -> tuple["Figure", list[Any]]:
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    layout = ConstrainedLayoutEngine(w_pad=0.16, h_pad=0.1)
    figure = Figure(figsize=(8, 6.4), dpi=150, facecolor=_GROUND, layout=layout)
    panels = list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])
    panels[0].set_title(heading, loc="left", pad=34, color=_INK, size=17, weight="bold", parse_math=False)
    panels[0].text(
        0, 1.03, subheading, transform=panels[0].transAxes, color=_FAINT, size=13, parse_math=False
    )
    for axes in panels:
        axes.set_facecolor(_GROUND)
        axes.set_axisbelow(True)
        axes.grid(color=_GRID)
        axes.tick_params(colors=_FAINT, labelsize=12, length=0, pad=6)
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
        axes.spines[:].set_visible(False)
    return figure, panels


def _draw_levels(axes: Any, trade: Executor) -> None:
    colours = {"entry": _ENTRY, "stop": _DOWN, "target": _UP}
    named = chart_levels(trade)
    if trade.grid_centre:
        lowest, *inner, highest = grid_lines(trade.terms, trade.grid_centre)
        named = [one for one in named if one.role == "stop"]
        named += [ChartLevel("Low", lowest, "entry"), ChartLevel("High", highest, "entry")]
        for price in inner:
            axes.axhline(float(price), color=_ENTRY, linewidth=0.6, alpha=0.5)
    levels = sorted((one.price, one.label, colours[one.role]) for one in named)
    for price, _, colour in levels:
        axes.axhline(float(price), color=colour, linewidth=1.2, linestyle=(0, (5, 3)))
    axes.autoscale_view()
    low, high = axes.get_ylim()
    places = spread([100 * (float(price) - low) / (high - low) for price, _, _ in levels], _LABEL_GAP)
    for place, (_, label, colour) in zip(places, levels, strict=True):
        _tag(axes, low + place / 100 * (high - low), label, colour)


def _tag(axes: Any, height: float, text: str, colour: str) -> None:
    box = {"boxstyle": "round,pad=0.25", "facecolor": colour, "linewidth": 0}
    style = {"color": _GROUND, "fontsize": 12, "fontweight": "bold", "va": "center", "bbox": box}
    axes.text(1.015, height, text, transform=axes.get_yaxis_transform(), **style)


def _date_axis(axes: Any) -> None:
    from matplotlib import dates

    untyped: Any = dates
    locator = untyped.AutoDateLocator(tz=UTC, minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
    firsts = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    axes.xaxis.set_major_formatter(untyped.ConciseDateFormatter(locator, UTC, formats, zero_formats=firsts))
    axes.set_xlabel("UTC", color=_FAINT, fontsize=12)


def _png(figure: "Figure") -> bytes:
    output = BytesIO()
    figure.savefig(output, format="png")
    return output.getvalue()
