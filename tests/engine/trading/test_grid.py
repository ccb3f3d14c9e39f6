import random
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

from engine.candles.broker import CandleBroker
from engine.candles.files import find_candles, load_series
from engine.candles.series import CandleSeries
from engine.clock import SimulatedClock, from_millis
from engine.errors import Refusal
from engine.risk.gate import Engine
from engine.risk.guards import Block
from engine.storage import Database
from engine.trading.costs import Costs
from engine.trading.terms import Account, Terms

HOUR = 3_600_000
START = 1_767_225_600_000


def hourly(*candles):
    columns = np.array([(*candle, 1) for candle in candles], dtype=float).T.copy()
    return CandleSeries("BTCUSDT", HOUR, START + HOUR * np.arange(len(candles)), *columns)


class Bench:
    def __init__(self, series, first=0, **terms):
        self.clock = SimulatedClock(from_millis(int(series.times[first])))
        self.engine = Engine(Database(None, self.clock), lambda mode, market: self.broker)
        self.broker = CandleBroker(self.engine.ledger, self.clock, {series.symbol: series}, Costs())
        self.account = Account("a", "paper", "spot", [series.symbol, "ETHUSDT"], Terms(**terms))
        self.id = self.engine.open_position(self.account, series.symbol, "long", "range", type="grid").id

    def after(self, hours):
        self.broker.advance(self.clock.now() + timedelta(hours=hours))
        return self.engine.ledger.get(self.id)

    def finished(self):
        self.broker.finish()
        return self.engine.ledger.get(self.id)


def resting(grid):
    return sorted((order.side, order.price) for order in grid.orders if order.working)


def plain_grid(series, first, reach=0.05, levels=10, budget=200, below=0.03, hours=168):
    """The grid's rules again, in floats, one candle at a time, sharing no code with the engine."""
    centre = series.open[first]
    lines = [centre * (1 - reach + 2 * reach * line / levels) for line in range(levels + 1)]
    stop, cash = lines[0] * (1 - below), 0.0
    held = [0.0] * levels
    bidding = [round(line / centre, 12) < 1 for line in lines[:-1]]
    leave = series.close[-1]
    for i in range(first, len(series)):
        if series.times[i] >= series.times[first] + hours * HOUR:
            leave = series.open[i]
            break
        stopped = series.low[i] <= stop
        for cell in range(levels):
            if held[cell] and not stopped and series.high[i] >= round(lines[cell + 1], 10):
                cash += held[cell] * lines[cell + 1] * 0.999
                held[cell] = 0
            elif bidding[cell] and series.low[i] <= round(lines[cell], 10):
                cash -= budget / levels * 1.001
                held[cell], bidding[cell] = budget / levels / lines[cell], False
            if not held[cell] and series.close[i] > round(lines[cell], 10):
                bidding[cell] = True
        if stopped:
            leave = min(stop, series.open[i])
            break
    return cash + sum(held) * leave * 0.999 * 0.999


def test_a_grid_bids_below_the_price_and_offers_what_it_bought_one_line_higher():
    series = hourly((100, 100, 100, 100), (100, 100, 97, 98), (98, 101, 98, 101), (101, 101, 101, 101))
    bench = Bench(series, grid_levels=4)
    assert resting(bench.after(1)) == [("buy", 95), ("buy", Decimal("97.5"))]
    assert resting(bench.after(1)) == [("buy", 95), ("sell", 100)]
    grid = bench.after(1)
    assert resting(grid) == [("buy", 95), ("buy", Decimal("97.5")), ("buy", 100)]
    # 50 USDT bought at 97.5 and sold at 100, less 0.1% of each.
    assert round(grid.pnl(Decimal(101)), 4) == Decimal("1.1808")


def test_a_fall_through_the_range_buys_every_level_and_sells_all_at_the_stop():
    grid = Bench(hourly((100, 100, 100, 100), (100, 104, 80, 85), (85, 85, 85, 85)), grid_levels=4).finished()
    assert (grid.close_reason, grid.held, resting(grid)) == ("stop_loss", 0, [])
    assert [fill.price for fill in grid.entry_fills] == [95, Decimal("97.5")]
    assert grid.exit_price == Decimal("92.15") * Decimal("0.999")


def test_a_grid_that_never_bought_ends_with_nothing_gained_or_lost():
    bench = Bench(hourly(*[(100, 100, 100, 100)] * 4))
    bench.after(1)
    bench.engine.stop_executor("a", bench.id, "enough")
    grid = bench.finished()
    assert (grid.close_reason, grid.pnl(), resting(grid)) == ("closed", 0, [])


def test_the_whole_budget_counts_as_exposure_before_anything_is_bought():
    series = hourly(*[(100, 100, 100, 100)] * 4)
    bench = Bench(series, capital=250)
    bench.after(1)
    bench.broker.prices.series = {"BTCUSDT": series, "ETHUSDT": series}
    assert bench.engine.guards.state(bench.account).total_exposure == 200
    with pytest.raises(Refusal, match="Exposure"):
        bench.engine.open_position(bench.account, "ETHUSDT", "long", "more")


def test_a_blocked_grid_goes_on_selling_and_buys_again_only_once_the_block_ends():
    swing = (99, 101, 94, 99)
    bench = Bench(hourly((100, 100, 97, 98), swing, swing, (99, 99, 99, 99), swing, swing), grid_levels=4)
    bench.after(1)
    bench.engine.guards.block("a", "", Block("session", "The agent is paused", "it is resumed"))
    grid = bench.after(2)
    assert (len(grid.entry_fills), len(grid.exit_fills), resting(grid)) == (1, 1, [])
    bench.engine.guards.lift("a", "", "session")
    assert len(bench.after(2).entry_fills) == 3


def test_another_agents_executor_cannot_be_stopped():
    bench = Bench(hourly(*[(100, 100, 100, 100)] * 2))
    with pytest.raises(Refusal, match="No active executor"):
        bench.engine.stop_executor("b", bench.id, "mine now")


@pytest.mark.parametrize("seed", range(10))
def test_a_grid_on_random_candles_matches_a_plain_loop(seed):
    chance, price, candles = random.Random(seed), 100.0, []
    for _ in range(220):
        path = [price, *(round(price * chance.uniform(0.988, 1.012), 3) for _ in range(3))]
        candles.append((price, max(path), min(path), price := path[-1]))
    series = hourly(*candles)
    assert float(Bench(series).finished().pnl()) == pytest.approx(plain_grid(series, 0), abs=1e-6)


def test_grids_on_real_candles_match_a_plain_loop(real_data):
    series = load_series("ETHUSDT", find_candles(real_data / "replay/zh-btc-eth/candles")["ETHUSDT"])
    grids = {first: Bench(series, first).finished() for first in range(0, len(series), 5000)}
    for first, grid in grids.items():
        assert float(grid.pnl()) == pytest.approx(plain_grid(series, first), abs=1e-6)
    assert {"stop_loss", "time_limit"} <= {grid.close_reason for grid in grids.values()}
