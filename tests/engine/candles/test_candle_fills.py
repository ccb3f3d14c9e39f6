import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import numpy as np
import pytest

from engine.candles.broker import CandleBroker
from engine.candles.series import CandleSeries
from engine.clock import to_millis
from engine.errors import Refusal
from engine.risk.checks import Backing
from engine.risk.gate import Engine
from engine.risk.guards import Block
from engine.trading.costs import DEFAULT_COSTS
from engine.trading.terms import Account, Terms
from tests.bench import BTC, FREE

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
FLAT = (100, 100, 100, 100)


def at(minute, second=0):
    return NOON + timedelta(minutes=minute, seconds=second)


class Past:
    """One-minute candles from noon, each (open, high, low, close). None is a gap."""

    def __init__(self, db, rows, costs=FREE, marks=True, **terms):
        times = np.array([to_millis(at(n)) for n, row in enumerate(rows) if row])
        columns = np.array([(*row, 1) for row in rows if row], dtype=float).T
        series = {BTC: CandleSeries(BTC, 60_000, times, *columns)}
        self.engine = Engine(db, lambda mode, market: self.broker)
        self.broker = CandleBroker(self.engine.ledger, db.clock, series, costs, marks=marks)
        self.account = Account("alpha", "paper", "spot", [BTC], Terms(**terms))

    def enter(self, when, side="long", backing=None):
        self.broker.advance(when)
        self.engine.open_position(self.account, BTC, side, "why", find_backing=lambda _: backing or Backing())
        return self

    def close(self, when):
        self.broker.advance(when)
        self.engine.close_position("alpha", BTC, "why")
        return self

    def finish(self):
        self.broker.finish()
        return self.engine.ledger.everything()


@pytest.mark.parametrize(
    ("decided", "filled", "price"), [(at(1), at(1), "101.101"), (at(1, 5), at(2), "102.102")]
)
def test_an_entry_fills_at_the_first_open_at_or_after_the_decision(db, decided, filled, price):
    rows = [FLAT, (101, 101, 101, 101), (102, 103, 102, 103)]
    (trade,) = Past(db, rows, DEFAULT_COSTS).enter(decided).finish()
    assert (trade.opened_at, trade.entry_price) == (filled, D(price))
    assert (trade.close_reason, trade.exit_price, trade.closed_at) == ("end_of_data", D("102.897"), at(3))


@pytest.mark.parametrize("rows", [[FLAT, None, None, FLAT], [FLAT]])
def test_an_entry_with_no_candle_within_one_interval_is_refused(db, rows):
    with pytest.raises(Refusal, match="no current price or candle"):
        Past(db, rows).enter(at(0, 5))


@pytest.mark.parametrize(
    ("side", "rows", "reason", "price", "pnl"),
    [
        ("long", [(100, 101, 95, 100)], "stop_loss", "94.999905", "-5.29"),
        ("long", [FLAT, (100, 120, 80, 100)], "stop_loss", "94.999905", "-5.29"),
        ("long", [FLAT, (92, 99, 90, 99)], "stop_loss", "91.908", "-8.38"),
        ("long", [FLAT, (115, 120, 114, 116)], "take_profit", "110.11", "9.79"),
        ("short", [FLAT, (100, 120, 80, 100)], "stop_loss", "104.999895", "-5.31"),
        ("short", [FLAT, (108, 109, 100, 100)], "stop_loss", "108.108", "-8.42"),
        ("short", [FLAT, (100, 100, 89.91, 99)], "take_profit", "89.91", "9.81"),
    ],
)
def test_stops_and_targets_fill_to_the_cent(db, side, rows, reason, price, pnl):
    (trade,) = Past(db, [FLAT, *rows, FLAT], DEFAULT_COSTS).enter(at(0, 5), side).finish()
    assert (trade.close_reason, trade.exit_price, round(trade.pnl(), 2)) == (reason, D(price), D(pnl))


def test_the_time_limit_exits_at_the_first_open_at_or_after_it(db):
    rows = [FLAT] * 7 + [None, (103, 120, 80, 100)]
    (trade,) = Past(db, rows, max_hold_hours="0.1").enter(at(1)).finish()
    assert (trade.close_reason, trade.exit_price, trade.closed_at) == ("time_limit", 103, at(8))


def test_a_decision_sees_closed_candles_only(db):
    past = Past(db, [FLAT, (100, 150, 50, 70), FLAT]).enter(at(1))
    past.broker.advance(at(1, 59))
    assert (past.broker.prices.quote(BTC).price, past.engine.ledger.active()[0].status) == (100, "open")


def test_a_reversal_fills_both_at_one_open(db):
    past = Past(db, [FLAT, FLAT, (103, 103, 103, 103)]).enter(at(1)).close(at(1, 5))
    old, new = past.enter(at(1, 5), "short").finish()
    assert (old.close_reason, old.exit_price, new.entry_price, new.opened_at) == ("closed", 103, 103, at(2))


def test_the_running_candle_can_stop_a_position_out_before_its_exit_fills(db):
    (trade,) = Past(db, [FLAT, (100, 100, 90, 100), FLAT]).enter(at(1)).close(at(1, 5)).finish()
    assert (trade.close_reason, trade.exit_price) == ("stop_loss", 95)


def test_a_trailed_stop_counts_from_the_next_candle(db):
    rows = [FLAT, (100, 108, 99, 107), (107, 107, 105, 106)]
    (trade,) = Past(db, rows, trailing_stop_pct=2).enter(at(1)).finish()
    assert (trade.exit_price, trade.closed_at) == (D("105.84"), at(3))


def test_the_candle_that_reaches_the_zone_takes_no_profit(db):
    backing = Backing(entry=[D(97), D(98)], stop=D(95), targets=[D(102)])
    rows = [FLAT, (100, 103, 98, 99), (99, 99, 94, 96)]
    (trade,) = Past(db, rows, levels="posted").enter(at(1), backing=backing).finish()
    assert (trade.entry_price, trade.close_reason) == (98, "stop_loss")


@pytest.mark.parametrize("seed", range(12))
def test_jumping_ahead_gives_what_a_walk_over_every_candle_gives(db, seed):
    dice, rows, close = random.Random(seed), [], 100
    for _ in range(900):
        opened = round(close + dice.gauss(0, 0.1), 2)
        close = round(opened + dice.gauss(0, 0.3), 2)
        rows.append((opened, round(max(opened, close) + 0.2, 2), round(min(opened, close) - 0.2, 2), close))
    side, sign = ("long", 1) if seed % 2 else ("short", -1)
    (trade,) = Past(db, rows, marks=seed % 3 == 0, max_hold_hours=8).enter(at(0, 5), side).finish()

    entry = rows[1][0]
    stop, target, expected = entry * (1 - sign * 0.05), entry * (1 + sign * 0.1), rows[481][0]
    for opened, high, low, _ in rows[1:481]:
        if min(sign * low, sign * high) <= sign * stop:
            expected = sign * min(sign * opened, sign * stop)
            break
        if max(sign * low, sign * high) >= sign * target:
            expected = target
            break
    assert float(trade.exit_price) == pytest.approx(expected)


@pytest.mark.parametrize("waited", [0, 2])
@pytest.mark.parametrize("later", [FLAT, (100, 100, 97, 98)])
def test_an_entry_that_a_guard_cancels_is_played_no_further(db, waited, later):
    past = Past(db, [FLAT] * 4 + [later], levels="posted")
    past.enter(at(1), backing=Backing(entry=[D(97), D(98)])).broker.advance(at(1 + waited))
    past.engine.guards.block("alpha", "paper", Block("drawdown", "Drawdown limit", "the owner resets it"))
    past.broker.finish()
    [entry] = past.engine.ledger.everything()
    assert (entry.status, entry.orders) == ("cancelled", ())
    assert entry.detail.startswith("Drawdown limit")
