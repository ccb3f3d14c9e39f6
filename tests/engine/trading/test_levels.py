"""Each rule of levels, at its edge and on both sides."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal as D

import pytest

from engine.errors import Refusal
from engine.prices import Candle
from engine.trading.executors import Executor, PostedLevels
from engine.trading.levels import (
    Quoted,
    ZoneOutcome,
    bracket,
    fit_to_market,
    managed_stop,
    next_stop_move,
    passed_level,
    refuse_strange_prices,
    zone_outcome,
)
from engine.trading.orders import Fill, Order
from engine.trading.terms import Terms

NOW = datetime(2026, 3, 2, tzinfo=UTC)


def prices(text):
    return tuple(map(D, text.split()))


def trade(side="long", stop=None, **terms):
    one = Executor(
        "T1", "position", "alpha", "paper", "spot", "SOLUSDT", side, "open", "", D(100), Terms(**terms), NOW
    )
    fills = (Fill("1", NOW, D(100), D(1), D(0)),)
    order = Order("T1", "entry", one.entry_side, "market", D(1), NOW, fills=fills)
    return replace(one, orders=(order,), stop_loss=stop and D(stop))


def fit(side, entry="", stop=None, targets=""):
    return fit_to_market(side, prices(entry), stop and D(stop), prices(targets), D(100))


@pytest.mark.parametrize(
    ("call", "zone", "stop", "targets"),
    [
        (("long", "125 75"), (75, 125), None, ""),
        (("long", "98 100", "99"), (98, 100), 99, ""),
        (("short", "100 102", "101"), (100, 102), 101, ""),
        (("long", "98 100", None, "97 98 99 1000"), (98, 100), None, "99"),
        (("short", "100 102", None, "103 102 101 90 10"), (100, 102), None, "101 90"),
        (
            ("long", "", "50", " ".join(map(str, range(101, 120)))),
            None,
            50,
            " ".join(map(str, range(101, 111))),
        ),
    ],
)
def test_levels_that_fit_are_kept_nearest_first(call, zone, stop, targets):
    assert replace(fit(*call), entries=()) == PostedLevels(zone, stop, prices(targets))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("long", "125.1"), "does not fit"),
        (("long", "", "10"), "does not fit"),
        (("long", "98 100", "100"), "wrong side"),
        (("short", "100 102", "100"), "wrong side"),
        (("long", "", "100"), "wrong side"),
        (("long", "90 92", "95"), "wrong side"),
        (("long", "98 100", None, "97"), "target came before"),
    ],
)
def test_levels_that_do_not_fit_are_refused(call, message):
    with pytest.raises(Refusal, match=message):
        fit(*call)


@pytest.mark.parametrize(
    ("quoted", "symbol", "price", "fits"),
    [
        (Quoted(), "SOLUSDT", "100", True),
        (Quoted(prices("149 500"), D(1)), "SOLUSDT", "100", True),
        (Quoted(prices("150"), D(100), prices("100")), "SOLUSDT", "100", False),
        (Quoted(prices("66")), "SOLUSDT", "100", False),
        (Quoted((), D(34), prices("5000")), "SOLUSDT", "100", True),
        (Quoted((), D(300), prices("100")), "SOLUSDT", "100", False),
        (Quoted((), None, prices("999")), "SOLUSDT", "100", True),
        (Quoted((), None, prices("10")), "SOLUSDT", "100", False),
        (Quoted(prices("2.5")), "ETHUSDT", "2500", True),
        (Quoted(prices("1")), "BNBUSDT", "1000", False),
        (Quoted(prices("1")), "CHZUSDT", "0.001", False),
        (Quoted(prices("1.02"), may_be_grouped=True), "BNBUSDT", "990", True),
        (Quoted(prices("2500")), "XRPUSDT", "2.5", False),
        (Quoted(prices("2500"), may_be_grouped=True), "XRPUSDT", "2.5", True),
        (Quoted(prices("150")), "DOGEUSDT", "0.15", False),
        (Quoted(prices("0.012")), "PEPEUSDT", "0.000012", True),
        (Quoted(prices("1200")), "1000PEPEUSDT", "0.012", True),
        (Quoted(prices("0.000012")), "1000PEPEUSDT", "0.012", True),
        (Quoted(prices("0.0000012")), "1000000MOGUSDT", "1.2", True),
    ],
)
def test_prices_are_scaled_only_where_a_channel_would_scale_them(quoted, symbol, price, fits):
    if fits:
        assert refuse_strange_prices(quoted, symbol, D(price)) is None
    else:
        with pytest.raises(Refusal, match="does not fit the market"):
            refuse_strange_prices(quoted, symbol, D(price))


@pytest.mark.parametrize(
    ("side", "low", "high", "passed"),
    [
        ("long", 95, 100, "stop"),
        ("long", 100, 105, "target"),
        ("short", 100, 105, "stop"),
        ("short", 95, 100, "target"),
        ("short", 96, 104, None),
    ],
)
def test_a_level_that_is_only_touched_has_come(side, low, high, passed):
    stop, target = (95, 105) if side == "long" else (105, 95)
    reason = passed_level(side, PostedLevels(None, D(stop), (D(target),)), D(low), D(high))
    assert reason == (passed and f"The posted {passed} came before the entry")


@pytest.mark.parametrize(
    ("side", "approach", "open_high_low", "outcome"),
    [
        ("long", None, "99 99 99", ZoneOutcome(None, D(99))),
        ("long", None, "101 101 101", ZoneOutcome(None, D(101))),
        ("short", None, "103 103 102", ZoneOutcome("above")),
        ("long", None, "97 98 97", ZoneOutcome("below")),
        ("long", "above", "103 103 101", ZoneOutcome("above", D(101))),
        ("long", "above", "97 97 97", ZoneOutcome("above", D(97))),
        ("long", "below", "97 99 97", ZoneOutcome("below", D(99))),
        ("long", "below", "101 101 101", ZoneOutcome("below", D(101))),
        ("long", "below", "103 103 103", ZoneOutcome("below", D(103))),
        ("long", "below", "104 105 104", ZoneOutcome("below")),
        ("short", "below", "103 103 103", ZoneOutcome("below", D(103))),
        ("short", "above", "99 99 99", ZoneOutcome("above", D(99))),
        ("short", "above", "97 97 97", ZoneOutcome("above")),
        ("long", "above", "90 90 90", ZoneOutcome("above", dropped="The posted stop came before the entry")),
        ("long", "below", "97 97 90", ZoneOutcome("below", dropped="The posted stop came before the entry")),
    ],
)
def test_a_zone_is_entered_at_its_edge_or_better(side, approach, open_high_low, outcome):
    posted = PostedLevels(prices("99 101"), D(90 if side == "long" else 110), ())
    first, high, low = prices(open_high_low)
    candle = Candle(NOW, NOW, first, high, low, first, D(1))
    assert zone_outcome(replace(trade(side), posted=posted, approach=approach, orders=()), candle) == outcome


def test_a_bracket_has_no_target_behind_its_fill_or_below_zero():
    behind = replace(trade(), posted=PostedLevels(None, None, prices("99 100 104")))
    assert bracket(behind, D(100)) == (95, (104,))
    assert bracket(trade("short", take_profit_pct=150), D(100)) == (105, (1,))


@pytest.mark.parametrize(
    ("held", "price", "stop"),
    [
        (trade(stop=95), 120, None),
        (trade(trailing_stop_pct=5), 120, None),
        (replace(trade(stop=95, breakeven_after_pct=2), orders=()), 120, None),
        (trade(stop=95, breakeven_after_pct=2), "101.99", None),
        (trade(stop=95, breakeven_after_pct=2), 102, "100.31"),
        (trade(stop="100.31", breakeven_after_pct=2), 120, None),
        (trade(stop=95, breakeven_after_pct="0.2"), "100.2", "100.1"),
        (trade("short", 105, breakeven_after_pct=2), 98, "99.69"),
        (trade(stop=95, trailing_stop_pct=5), "100.05", None),
        (trade(stop=95, trailing_stop_pct=5), 102, "96.9"),
        (trade(stop=95, breakeven_after_pct=2, trailing_stop_pct=5), 101, None),
        (trade(stop=95, breakeven_after_pct=2, trailing_stop_pct=5), 102, "100.31"),
        (trade("short", 105, breakeven_after_pct=2, trailing_stop_pct=5), 90, "94.5"),
    ],
)
def test_a_stop_moves_to_the_tighter_of_breakeven_and_the_trail(held, price, stop):
    assert managed_stop(held, D(price)) == (stop and D(stop))


def test_a_stop_at_breakeven_has_no_further_move():
    assert next_stop_move(trade(stop="100.31", breakeven_after_pct=2)) is None
