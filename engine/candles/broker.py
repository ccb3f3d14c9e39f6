"""Simulated fills on history. It jumps to the next candle that matters to each executor.

Each executor walks its series in steps: step 2i is the open of candle i, and step 2i + 1 is its range.
"""

from bisect import bisect_right
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from math import inf

from engine.candles.market import CandleMarket
from engine.candles.series import CandleSeries
from engine.clock import HOUR_MS, SimulatedClock, from_millis, to_millis
from engine.simulated.fills import Simulation
from engine.simulated.funding import pay, pays_funding
from engine.simulated.lots import Lots
from engine.storage import Event, kinds
from engine.trading.broker import COMMAND_EVENTS
from engine.trading.costs import Costs
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger

# At one instant, a candle closes, then decisions are made, then the next candle opens.
_RANGE, _DECISION, _OPEN = range(3)
_FIRST_SCAN = 256


class CandleBroker:
    def __init__(
        self,
        ledger: Ledger,
        clock: SimulatedClock,
        series: Mapping[str, CandleSeries],
        costs: Costs,
        *,
        marks: bool = True,
    ) -> None:
        self.prices = CandleMarket(series, clock)
        self._ledger = ledger
        self._clock = clock
        self._series = series
        self._lots = Lots(lambda symbol: series[symbol].rules)
        self._simulation = Simulation(ledger, costs, marks=marks, lots=self._lots)
        self._next_rate: dict[str, int] = {}  # by executor id, the place of its next funding time
        # Executor id: (time, phase, step). Older executors come first, so a close precedes its reversal.
        self._next: dict[str, tuple[int, int, int]] = {}
        ledger.db.subscribe(self._on_event)

    def check_entry(self, executor: Executor) -> None:
        """History takes both sides."""
        self._lots.check_entry(executor, self.prices.quote(executor.symbol))

    def advance(self, until: datetime, *, pause_on_the_hour: bool = False) -> None:
        """Plays all that a decision at `until` could know of, and moves the clock there.

        The pause comes at the first full hour that knows of a fill, or of an entry's end.
        """
        while self._next:
            executor_id = min(self._next, key=lambda key: self._next[key][:2])
            time, phase, _ = self._next[executor_id]
            if (time, phase) > (to_millis(until), _DECISION):
                break
            before = self._ledger.get(executor_id)
            after = self._play(executor_id)
            if pause_on_the_hour and (after.orders is not before.orders or not after.active):
                known = time + 1 if phase > _DECISION else time
                until = min(until, from_millis(known + -known % HOUR_MS))
        self._clock.move_to(until)
        for executor_id in filter(self._next_rate.__contains__, self._next):
            self._pay_funding(self._ledger.get(executor_id), to_millis(until))

    def finish(self) -> None:
        """Plays on until every executor has ended, at the latest with its data."""
        while self._next:
            self._play(min(self._next, key=lambda key: self._next[key][:2]))

    def _on_event(self, event: Event) -> None:
        if event.kind == "trade_cancelled":  # as by a guard, which sends no command
            self._next.pop(event.facts(kinds.TradeNews).trade_id, None)
        if event.kind not in COMMAND_EVENTS:
            return
        executor = self._ledger.get(event.facts(kinds.TradeNews).trade_id)
        series, now = self._series[executor.symbol], to_millis(self._clock.now())
        step = 2 * series.first_opening_from(now)
        if (executor.status == "open" or executor.approach) and series.closed_by(now) < step // 2:
            step -= 1  # the running candle can still fill an entry, or hit the stop, first
        self._schedule(executor, step)

    def _play(self, executor_id: str) -> Executor:
        time, phase, step = self._next[executor_id]
        self._clock.move_to(from_millis(time))
        self._pay_funding(self._ledger.get(executor_id), time if phase == _OPEN else time - 1)
        executor = self._ledger.get(executor_id)
        series, index = self._series[executor.symbol], step // 2
        if index == len(series):
            executor = self._end_of_data(executor, series)
        elif step % 2:
            executor = self._simulation.over_range(executor, series.candle(index))
        else:
            executor = self._simulation.at_open(executor, series.candle(index).open, self._clock.now())
        self._schedule(executor, step + 1)
        return executor

    def _pay_funding(self, executor: Executor, until: int) -> None:
        """On what is held once the candle before the funding time has closed, at that close."""
        series = self._series[executor.symbol]
        if not (series.funding and pays_funding(executor)):
            return
        end = bisect_right(series.funding, from_millis(until), key=lambda rate: rate.at)
        start = self._next_rate.get(executor.id, end)
        for rate in series.funding[start:end] if executor.held else ():
            price = series.candle(series.closed_by(to_millis(rate.at)) - 1).close
            pay(self._ledger, executor, executor.held, rate, price)
        self._next_rate[executor.id] = max(start, end)

    def _end_of_data(self, executor: Executor, series: CandleSeries) -> Executor:
        last = series.candle(len(series) - 1)
        if executor.status == "open":
            return self._simulation.exit_at(executor, last.close, last.closes_at, "end_of_data")
        return self._ledger.abandon(executor.id, "cancelled", "The candles ended before the entry filled")

    def _schedule(self, executor: Executor, earliest: int) -> None:
        if not executor.active:
            self._next.pop(executor.id, None)
            return
        series, triggers = self._series[executor.symbol], self._simulation.triggers(executor)
        due = len(series)
        if triggers.due:
            due = min(due, max(series.first_opening_from(to_millis(triggers.due)), (earliest + 1) // 2))
        touched = _first_touch(series, earliest // 2, due, triggers.low, triggers.high)
        if touched is not None:
            self._next[executor.id] = (series.closes_at(touched), _RANGE, 2 * touched + 1)
        elif due < len(series):
            self._next[executor.id] = (int(series.times[due]), _OPEN, 2 * due)
        else:
            self._next[executor.id] = (series.closes_at(-1), _RANGE, 2 * due)


def _first_touch(
    series: CandleSeries, start: int, end: int, low: Decimal | None, high: Decimal | None
) -> int | None:
    floor, ceiling = -inf if low is None else float(low), inf if high is None else float(high)
    size = _FIRST_SCAN
    while start < end:
        stop = min(end, start + size)
        touches = (series.low[start:stop] <= floor) | (series.high[start:stop] >= ceiling)
        if touches[first := int(touches.argmax())]:
            return start + first
        start, size = stop, size * 4
    return None
