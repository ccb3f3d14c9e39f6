"""The candles that a replay or a verdict needs, and reading them from the owner's files."""

import logging
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

from bot.service.history import Progress
from engine.candles.files import find_candles, load_series
from engine.candles.joining import Warn
from engine.candles.series import CandleSeries
from engine.clock import DAY_MS
from engine.symbols import QUOTE
from sessions.agents.config import Defaults
from sessions.toolbox.sources import coins_named
from sessions.verdict.random_times import LATEST
from sessions.verdict.trial import BENCHMARK, LATER_DELAYS, Case

log = logging.getLogger(__name__)
Span = tuple[datetime, datetime]
Wanted = dict[str, list[Span]]
_DAY_BEFORE = timedelta(hours=25)  # a status shows the last 24 hours
_LAST_CANDLES = timedelta(hours=1)


def read_candles(
    folder: Path, progress: Progress, warn: Warn = log.warning, quote: str = QUOTE
) -> dict[str, CandleSeries]:
    notes: list[str] = []
    files, series = find_candles(folder, notes.append, quote), {}
    progress("Reading candles", 0)
    for symbol, paths in files.items():
        series[symbol] = load_series(symbol, paths, notes.append)
        progress("Reading candles", len(series) / len(files))
    if coarse := [symbol for symbol, one in series.items() if one.interval_ms >= DAY_MS]:
        notes.append(
            f"The candles of {', '.join(coarse)} are a day or longer. An entry waits for the next one, "
            "so results are rough. Five-minute candles are better."
        )
    for note in notes:
        warn(note)
    return series


def spans_needed(case: Case, defaults: Defaults, delay: timedelta, *, controls: bool) -> Wanted:
    """Each span outlasts any trade begun in it. `controls` adds what the verdict's other books need."""
    config = case.config
    hours = config.max_hold_hours + (config.entry_expiry_hours or 0)
    life = timedelta(minutes=float(config.max_signal_age_minutes + 60 * hours))
    life += delay + _LAST_CANDLES + (LATEST + max(LATER_DELAYS) if controls else timedelta())
    starts = [(signal.call.symbol, signal.post.seen_at) for signal in case.signals]
    if config.uses_model and case.basis == "history":  # it may act on any post
        for post in case.posts:
            names = coins_named(post.text, config.aliases) if config.symbols == "all" else config.symbols
            starts += [(name, post.seen_at) for name in (defaults.whitelist if names is None else names)]
    wanted: Wanted = defaultdict(list)
    for symbol, at in starts:
        wanted[symbol].append((at - _DAY_BEFORE, at + life))
    for trade in case.trades:
        wanted[trade.symbol].append((trade.created_at - _DAY_BEFORE, (trade.closed_at or case.now) + life))
    times = [*(post.seen_at for post in case.posts), *(trade.created_at for trade in case.trades)]
    if times and (controls or not wanted):
        wanted[BENCHMARK].append((min(times) - _DAY_BEFORE, max(times) + life))
    return wanted
