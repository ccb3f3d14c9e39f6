"""Plays many trades of one coin and side at once, in floats, by the rules of `engine.trading.plan`.

It covers one entry, flat costs and no follow-ups. Tests hold it to the engine's own trades.
A short is worked as a long on negated prices, so "under" always means "against the trade".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.candles.series import CandleSeries
from engine.candles.touches import Floats, Ints, Touches
from engine.clock import HOUR_MS
from engine.trading.costs import Costs
from engine.trading.entries import weights
from engine.trading.executors import PostedLevels, Side
from engine.trading.levels import BREAKEVEN_MARGIN, MAX_TARGETS, TRAIL_STEP, ending_levels
from engine.trading.terms import Terms

Table = NDArray[Any]
Flags = NDArray[np.bool_]
Exits = tuple[Ints, Ints, Floats, Floats]  # the calls, times, prices, and shares sold
NEVER = 2**62
ENDINGS = (
    *("take_profit", "stop_loss", "time_limit", "closed", "end_of_data"),
    *("stop_first", "target_first", "expired", "cancelled", "no_more_candles"),
)
_PROFIT, _STOP, _TIME, _CLOSED, _END, _STOP_FIRST, _TARGET_FIRST, _EXPIRED, _CANCELLED, _NO_CANDLES = range(
    10
)
_NONE = float("nan")  # every comparison with it is false, so a level that is missing is never reached
_ROUNDING = 1e-12
CALL = np.dtype(
    [
        *((name, "i8") for name in ("at", "close_at", "cancel_at")),
        *((name, "f8") for name in ("entry", "far_edge", "stop", "ending_stop", "ending_target")),
        ("breakout", "?"),
        ("targets", "f8", MAX_TARGETS),
    ]
)
RULES = np.dtype(
    [
        *((name, "i8") for name in ("hold", "wait")),
        *((name, "f8") for name in ("stop", "target", "widest", "drift", "breakeven", "trail")),
        *((name, "?") for name in ("to_entry", "to_previous")),
        ("shares", "f8", MAX_TARGETS),
    ]
)


def call_row(
    side: Side, posted: PostedLevels | None, at: int, close_at: int, cancel_at: int
) -> tuple[object, ...]:
    """A row of CALL. Times are in ms."""
    way, posted = 1 if side == "long" else -1, posted or PostedLevels(None, None, ())

    def signed(level: Decimal | None) -> float:
        return _NONE if level is None else way * float(level)

    zone = sorted(map(signed, posted.zone or (None,)))
    entries, breakout = sorted(map(signed, posted.entries)) or zone, signed(posted.then) < zone[0]
    targets = [*map(signed, posted.targets), *[np.inf] * (MAX_TARGETS - len(posted.targets))]
    levels = (entries[0 if breakout else -1], zone[-1], signed(posted.stop))
    return (at, close_at, cancel_at, *levels, *map(signed, ending_levels(side, posted)), breakout, targets)


def rules_row(terms: Terms) -> tuple[object, ...]:
    """A row of RULES."""
    wait = terms.entry_expiry_hours or terms.max_signal_age_minutes / 60
    percents = (
        *(terms.stop_loss_pct, terms.take_profit_pct, terms.max_posted_stop_pct, terms.max_entry_drift_pct),
        *(terms.breakeven_after_pct, terms.trailing_stop_pct),
    )
    return (
        *(round(hours * HOUR_MS) for hours in (terms.max_hold_hours, wait)),
        *(_NONE if percent is None else float(percent) / 100 for percent in percents),
        *(terms.stop_after_target != "off", terms.stop_after_target == "previous_target"),
        [float(share) for share in weights(terms.target_shares, MAX_TARGETS)],
    )


def has_traded(ending: Ints) -> Flags:
    return ending <= _END


@dataclass(frozen=True, slots=True)
class Played:
    """A place for each call. Amounts are for a size of 1, and prices are the market's own."""

    ending: Ints  # a place in ENDINGS
    ended_at: Ints
    opened_at: Ints
    entry_price: Floats
    targets_hit: Ints
    pnl: Floats
    exits_at_targets: Sequence[Exits]
    exits_at_market: Sequence[Exits]

    @property
    def exits(self) -> list[Exits]:
        return [*self.exits_at_targets, *self.exits_at_market]


def play(
    series: CandleSeries, touches: Touches, side: Side, calls: Table, rules: Table, costs: Costs
) -> Played:
    """Each call has its own row of rules, and a candle must open at or after its time."""
    batch = _Batch(series, touches, 1 if side == "long" else -1, calls, rules, costs)
    rows = batch.enter()
    while len(rows):
        rows = batch.manage(rows)
    return batch.result()


def _beyond(price: Floats, level: Floats) -> Flags:
    """A level that is worked out in floats can miss by a rounding what the engine's decimals meet."""
    return price + _ROUNDING * np.abs(price) >= level


class _Batch:
    def __init__(
        self, series: CandleSeries, touches: Touches, way: int, calls: Table, rules: Table, costs: Costs
    ) -> None:
        self._series, self._touches, self._way, self._calls, self._rules = series, touches, way, calls, rules
        self._fee, self._slip = float(costs.fee_pct) / 100, float(costs.slippage_pct) / 100
        count = len(calls)
        self._ending = np.full(count, -1)
        self._ended_at, self._opened_at, self._hit, self._last = np.zeros((4, count), np.int64)
        self._next = series.times.searchsorted(
            calls["at"]
        )  # the first candle whose range is yet to be played
        self._fill, self._stop, self._held = np.ones((3, count))
        self._targets, self._parts = np.zeros((2, count, MAX_TARGETS))
        self._at_targets: list[Exits] = []
        self._at_market: list[Exits] = []

    def enter(self) -> Ints:
        """Returns the rows that are open."""
        calls, times = self._calls, self._series.times
        rows, at = np.arange(len(calls)), times[self._next]
        price, at_market = self._way * self._series.open[self._next], np.isnan(calls["entry"])
        self._end(rows, calls["cancel_at"] <= at, _CANCELLED, at)
        self._end(rows, ~at_market & (calls["at"] + self._rules["wait"] <= at), _EXPIRED, at)
        self._drop(rows, price, price, at)
        self._open(rows[now := at_market & (self._ending < 0)], price[now], at[now])
        rows = self._wait(rows[now := ~at_market & (self._ending < 0)], at[now], *[price[now]] * 4)
        interval = self._series.interval_ms
        expiry = times.searchsorted(calls["at"] + self._rules["wait"])
        last = np.minimum(expiry, times.searchsorted(calls["cancel_at"] - interval, side="right"))
        while len(rows):
            entry, breakout = calls["entry"][rows], calls["breakout"][rows]
            under = np.fmax(calls["ending_stop"][rows], np.where(breakout, _NONE, entry))
            over = np.fmin(calls["ending_target"][rows], np.where(breakout, entry, _NONE))
            index = self._first_touch(rows, last[rows], under, over)
            lapsed, ran_out = index == last[rows], expiry[rows] == len(times)
            at = times[np.minimum(expiry[rows], len(times) - 1)] + interval * ran_out
            cancel_at = calls["cancel_at"][rows]
            self._end(rows, lapsed & (cancel_at < at + ~ran_out), _CANCELLED, cancel_at)
            self._end(rows, lapsed, np.where(ran_out, _NO_CANDLES, _EXPIRED), at)
            rows, index = rows[~lapsed], index[~lapsed]
            self._next[rows] = index + 1
            rows = self._wait(rows, times[index] + interval, *self._candle(index))
        return np.flatnonzero(self._ending < 0)

    def manage(self, rows: Ints) -> Ints:
        """Takes each to the next candle that matters to it. Returns those still open."""
        series, close_at = self._series, self._calls["close_at"][rows]
        due = series.times.searchsorted(
            np.minimum(close_at, self._opened_at[rows] + self._rules["hold"][rows])
        )
        over = np.fmin(self._targets[rows, self._hit[rows]], self._next_stop_move(rows))
        index = self._first_touch(rows, due, self._stop[rows], over)
        if (is_due := index == due).any():
            ran_out, place = due[is_due] == len(series), np.minimum(due[is_due], len(series) - 1)
            price = self._way * np.where(ran_out, series.close[place], series.open[place])
            at = series.times[place] + series.interval_ms * ran_out
            ending = np.where(ran_out, _END, np.where(close_at[is_due] <= at, _CLOSED, _TIME))
            self._leave(rows[is_due], price, at, ending)
            rows, index = rows[~is_due], index[~is_due]
        self._next[rows] = index + 1
        self._guard(rows, series.times[index] + series.interval_ms, *self._candle(index)[:3])
        return rows[self._ending[rows] < 0]

    def result(self) -> Played:
        entry, sold = np.abs(self._fill), np.zeros(len(self._fill))
        for rows, _, price, share in (*self._at_targets, *self._at_market):
            sold[rows] += price * share / entry[rows]
        pnl = np.where(has_traded(self._ending), self._way * (sold - 1) - self._fee * (sold + 1), 0)
        exits = self._at_targets, self._at_market
        return Played(self._ending, self._ended_at, self._opened_at, entry, self._hit, pnl, *exits)

    def _candle(self, index: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Its open, its worst and best prices, and its close."""
        series, way = self._series, self._way
        worst, best = (series.low, series.high)[::way]
        return way * series.open[index], way * worst[index], way * best[index], way * series.close[index]

    def _first_touch(self, rows: Ints, end: Ints, under: Floats, over: Floats) -> Ints:
        under, over = under + _ROUNDING * np.abs(under), over - _ROUNDING * np.abs(over)
        floor, ceiling = (under, over) if self._way > 0 else (-over, -under)
        return self._touches.first(self._next[rows], end, floor, ceiling)

    def _away(self, price: Floats, share: Floats | float) -> Floats:
        """Moved in the trade's favour by this share of itself."""
        return price * (1 + self._way * share)

    def _end(self, rows: Ints, where: Flags | bool, ending: Ints | int, at: Ints) -> None:
        where = where & (self._ending[rows] < 0)
        self._ending[rows[where]] = np.broadcast_to(ending, len(rows))[where]
        self._ended_at[rows[where]] = at[where]

    def _drop(self, rows: Ints, worst: Floats, best: Floats, at: Ints) -> None:
        self._end(rows, _beyond(self._calls["ending_stop"][rows], worst), _STOP_FIRST, at)
        self._end(rows, _beyond(best, self._calls["ending_target"][rows]), _TARGET_FIRST, at)

    def _wait(self, rows: Ints, at: Ints, open_: Floats, worst: Floats, best: Floats, close: Floats) -> Ints:
        """One candle of those that wait for their entry. Returns those that go on waiting."""
        self._drop(rows, open_, open_, at)
        entry, breakout = self._calls["entry"][rows], self._calls["breakout"][rows]
        furthest = self._away(self._calls["far_edge"][rows], self._rules["drift"][rows])
        fills = np.where(breakout, _beyond(best, entry) & _beyond(furthest, worst), _beyond(entry, worst))
        fills &= self._ending[rows] < 0
        waiting = rows[~fills]
        self._drop(waiting, worst[~fills], best[~fills], at[~fills])
        price = np.where(breakout, np.clip(open_, entry, furthest), np.minimum(open_, entry))
        rows, at = rows[fills], at[fills]
        price, open_, worst, best, close = (one[fills] for one in (price, open_, worst, best, close))
        self._open(rows, price, at)
        best = np.where(price < open_, price, best)
        worst = np.where((price > open_) & _beyond(self._stop[rows], open_), close, worst)
        self._guard(rows, at, price, np.minimum(price, worst), np.maximum(price, best))
        return waiting[self._ending[waiting] < 0]

    def _open(self, rows: Ints, price: Floats, at: Ints) -> None:
        rules, posted, fill = self._rules[rows], self._calls["stop"][rows], self._away(price, self._slip)
        self._fill[rows], self._opened_at[rows] = fill, at
        widest = np.maximum(posted, self._away(fill, -rules["widest"]))
        self._stop[rows] = np.where(np.isnan(posted), self._away(fill, -rules["stop"]), widest)
        targets = self._calls["targets"][rows]
        targets = np.sort(np.where(_beyond(fill[:, None], targets), np.inf, targets), axis=1)
        fixed = fill * np.maximum(1 + self._way * rules["target"], 0.01)
        targets[:, 0] = np.where(np.isinf(targets[:, 0]), fixed, targets[:, 0])
        shares = rules["shares"] * np.isfinite(targets)
        self._targets[rows], self._parts[rows] = targets, shares / shares.sum(axis=1, keepdims=True)
        self._last[rows] = np.isfinite(targets).sum(axis=1) - 1

    def _guard(self, rows: Ints, at: Ints, open_: Floats, worst: Floats, best: Floats) -> None:
        """The stop wins a candle that also touches a target."""
        stop, rules = self._stop[rows], self._rules
        stopped = _beyond(stop, worst)
        self._leave(rows[stopped], np.minimum(open_, stop)[stopped], at[stopped], _STOP)
        rows, at, best = rows[~stopped], at[~stopped], best[~stopped]
        moves = _beyond(best, self._next_stop_move(rows))
        moved = rows[moves]
        managed = np.fmax(self._breakeven(moved), self._away(best[moves], -rules["trail"][moved]))
        self._stop[moved] = np.maximum(self._stop[moved], managed)
        while (reached := _beyond(best, self._targets[rows, self._hit[rows]])).any():
            rows, at, best = rows[reached], at[reached], best[reached]
            hit = self._hit[rows]
            self._sell(self._at_targets, rows, self._targets[rows, hit], at, self._parts[rows, hit])
            self._hit[rows] += 1
            after = np.where(
                rules["to_previous"][rows] & (hit > 0), self._targets[rows, hit - 1], self._fill[rows]
            )
            self._stop[rows] = np.fmax(self._stop[rows], np.where(rules["to_entry"][rows], after, _NONE))
            self._end(rows, done := hit == self._last[rows], _PROFIT, at)
            rows, at, best = rows[~done], at[~done], best[~done]

    def _breakeven(self, rows: Ints) -> Floats:
        margin = np.minimum(float(BREAKEVEN_MARGIN), self._rules["breakeven"][rows] / 2)
        return self._away(self._fill[rows], margin)

    def _next_stop_move(self, rows: Ints) -> Floats:
        stop, after = self._stop[rows], self._rules["breakeven"][rows]
        trailing = self._away(stop, float(TRAIL_STEP)) / (1 - self._way * self._rules["trail"][rows])
        is_past = np.isnan(after) | _beyond(stop, self._breakeven(rows))
        return np.where(is_past, trailing, self._away(self._fill[rows], after))

    def _leave(self, rows: Ints, price: Floats, at: Ints, ending: Ints | int) -> None:
        self._sell(self._at_market, rows, self._away(price, -self._slip), at, self._held[rows])
        self._end(rows, True, ending, at)

    def _sell(self, exits: list[Exits], rows: Ints, price: Floats, at: Ints, share: Floats) -> None:
        if len(rows):
            exits.append((rows, at, np.abs(price), share))
            self._held[rows] -= share
