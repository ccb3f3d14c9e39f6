from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.prices import Candle
from engine.risk.checks import Backing
from tests.bench import BTC, FREE, Bench
from tests.waiting import eventually


@pytest.fixture
async def bench(db):
    async with Bench(db) as built:
        yield built


@pytest.fixture
async def free(db):
    async with Bench(db, FREE) as built:
        yield built


def minutes(start, *rows):
    """One-minute candles, each given as (open, high, low, close)."""
    minute = timedelta(minutes=1)
    return [
        Candle(start + n * minute, start + (n + 1) * minute, *map(D, row), D(1)) for n, row in enumerate(rows)
    ]


@pytest.mark.parametrize(
    ("side", "entry", "quantity", "stop", "target"),
    [("long", "200.2", "0.4995005", "190.19", "220.22"), ("short", "199.8", "0.5005005", "209.79", "179.82")],
)
async def test_an_entry_fills_at_the_first_price_after_the_decision(
    bench, side, entry, quantity, stop, target
):
    assert bench.queue(BTC, side).status == "queued"
    assert bench.prices.requested == {BTC}
    await bench.price(BTC, 200, 201)
    trade = bench.last
    assert (trade.entry_price, trade.stop_loss, trade.targets) == (D(entry), D(stop), (D(target),))
    assert (round(trade.quantity, 7), round(trade.fees, 7)) == (D(quantity), D("0.1"))


@pytest.mark.parametrize(
    ("side", "price", "reason", "exit_price", "pnl"),
    [
        ("long", "115", "take_profit", "110.11", "9.79"),  # 110 - 100 - 0.1 - 0.11
        ("long", "95.095", "stop_loss", "94.999905", "-5.2899"),  # 94.905 - 100 - 0.1 - 0.094905
        ("long", "92", "stop_loss", "91.908", "-8.3756"),  # 91.81618 - 100 - 0.1 - 0.09182
        ("short", "80", "take_profit", "89.91", "9.81"),  # 100 - 90 - 0.1 - 0.09
        ("short", "108", "stop_loss", "108.108", "-8.4244"),  # 100 - 108.21622 - 0.1 - 0.10822
    ],
)
async def test_a_target_fills_at_its_level_and_a_stop_at_the_price_that_passed_it(
    bench, side, price, reason, exit_price, pnl
):
    await bench.open(BTC, side)
    await bench.price(BTC, price)
    trade = bench.last
    assert (trade.close_reason, trade.exit_price, round(trade.pnl(), 4)) == (reason, D(exit_price), D(pnl))
    assert bench.ledger.realised("alpha", "paper") == trade.pnl()


async def test_the_time_limit_counts_from_the_fill_across_a_restart(bench):
    bench.set_terms(max_hold_hours=3)
    await bench.open()
    await bench.wait(hours=2, minutes=59)
    await bench.restart()
    assert bench.last.status == "open"
    await bench.wait(minutes=1)
    assert (bench.last.close_reason, bench.last.exit_price) == ("time_limit", D("99.9"))


async def test_an_entry_fails_when_no_price_comes_in_time_but_an_exit_waits(bench):
    await bench.open("ETHUSDT")
    bench.engine.close_position("alpha", "ETHUSDT", "out")
    bench.queue(BTC)
    await bench.wait(seconds=31)
    assert [(trade.status, len(trade.orders)) for trade in bench.trades] == [("closed", 2), ("failed", 0)]


@pytest.mark.parametrize(
    ("missed", "reason", "exit_price", "minute"),
    [
        ([(100, 101, 94, 100), (100, 120, 100, 100)], "stop_loss", 95, 2),
        ([(100, 111, 99, 100), (100, 100, 80, 100)], "take_profit", 110, 2),
        ([(100, 100, 100, 100), (100, 120, 80, 100)], "stop_loss", 95, 3),
        ([(92, 100, 90, 100)], "stop_loss", 92, 2),
    ],
)
async def test_downtime_is_settled_from_the_missed_candles(free, missed, reason, exit_price, minute):
    opened_at = (await free.open()).opened_at
    await free.restart(minutes=10)
    free.prices.history = minutes(opened_at, (100, 100, 100, 100), *missed)
    await free.price(BTC, 50)
    trade = free.last
    assert (trade.close_reason, trade.exit_price) == (reason, exit_price)
    assert trade.closed_at == opened_at + timedelta(minutes=minute)


async def test_candles_from_before_the_entry_settle_nothing(free):
    opened_at = (await free.open()).opened_at
    await free.restart(minutes=2)
    free.prices.history = minutes(opened_at - timedelta(minutes=1), (100, 120, 80, 100), (100, 101, 99, 100))
    await free.price(BTC, 100)
    assert free.last.status == "open"


async def test_a_gap_in_prices_is_settled_with_no_restart(free):
    opened_at = (await free.open()).opened_at
    free.prices.history = minutes(opened_at, (100, 100, 100, 100), (100, 100, 94, 100))
    await free.wait(minutes=5)
    assert (free.last.close_reason, free.last.exit_price) == ("stop_loss", 95)


async def test_current_prices_guard_again_when_the_missed_candles_cannot_be_had(free, monkeypatch):
    monkeypatch.setattr("engine.simulated.paper._CATCH_UP_ATTEMPTS", 1)
    await free.open()
    await free.restart(minutes=10)
    free.prices.history = None
    await free.price(BTC, 90)
    await eventually(lambda: free.events("downtime_unsettled"))
    await free.price(BTC, 90)
    assert (free.last.close_reason, free.last.exit_price) == ("stop_loss", 90)


@pytest.mark.parametrize(
    ("side", "short_of_it", "gain", "stop"),
    [("long", "102.99", 103, "100.31"), ("short", "97.01", 97, "99.69")],
)
async def test_the_stop_moves_to_breakeven_once(free, side, short_of_it, gain, stop):
    free.set_terms(breakeven_after_pct=3)
    await free.open(BTC, side)
    await free.price(BTC, short_of_it)
    assert not free.events("stop_moved")
    await free.price(BTC, gain, short_of_it, gain)
    await free.restart()
    await free.price(BTC, stop)
    assert (free.last.close_reason, free.last.exit_price) == ("stop_loss", D(stop))
    assert len(free.events("stop_moved")) == 1


@pytest.mark.parametrize(("side", "gain"), [("long", 104), ("short", 96)])
async def test_a_stop_at_breakeven_covers_the_costs(bench, side, gain):
    bench.set_terms(breakeven_after_pct=3)
    await bench.open(BTC, side)
    await bench.price(BTC, gain)
    await bench.price(BTC, bench.last.stop_loss)
    assert bench.last.status == "closed"
    assert 0 <= bench.last.pnl() < D("0.02")


@pytest.mark.parametrize(
    ("side", "path", "stops"),
    [
        ("long", (105, 104, 108, 107), ["98", "102.9", "105.84"]),
        ("short", (95, 96, 92, 93), ["102", "96.9", "93.84"]),
    ],
)
async def test_a_trailing_stop_only_tightens(free, side, path, stops):
    free.set_terms(trailing_stop_pct=2)
    await free.open(BTC, side)
    await free.price(BTC, *path)
    assert [event.data["stop_loss"] for event in free.events("stop_moved")] == stops
    await free.price(BTC, stops[-1])
    assert free.last.close_reason == "stop_loss"


async def test_a_trend_does_not_write_a_mark_for_each_price(free):
    await free.open()
    await free.price(BTC, *(100 + D(step) / 100 for step in range(201)), 99)
    assert [event.data["price"] for event in free.events("highest_profit")] == [
        "100.5",
        "101",
        "101.5",
        "102",
    ]
    assert [event.data["pnl"] for event in free.events("max_drawdown")] == ["-1"]


@pytest.mark.parametrize(("close", "status"), [(100, "open"), (94, "closed")])
async def test_in_the_minute_of_the_entry_only_the_close_is_sure_to_have_come_after_it(free, close, status):
    free.db.clock.advance(seconds=30)
    opened_at = (await free.open()).opened_at
    await free.restart(minutes=2)
    free.prices.history = minutes(opened_at - timedelta(seconds=30), (100, 120, 80, close))
    await free.price(BTC, 100)
    assert free.last.status == status


async def test_an_entry_that_filled_before_it_expired_in_a_downtime_is_kept(free):
    free.set_terms(levels="posted", entry_expiry_hours=D("0.1"))
    await free.price(BTC, 100)
    queued = free.queue(backing=Backing(entry=[D(98)]))
    await free.price(BTC, 100)
    await free.restart(minutes=10)
    free.engine.expire_entries()
    free.prices.history = minutes(queued.created_at, (100, 100, 100, 100), (100, 100, 97, 99))
    await free.price(BTC, 99)
    assert (free.last.status, free.last.entry_price) == ("open", 98)


async def test_a_raised_stop_is_not_hit_by_the_earlier_part_of_the_minute_that_was_last_seen(free):
    trade = await free.open()
    await free.wait(minutes=2)
    await free.price(BTC, 105)
    free.engine.ledger.move_stop(trade.id, D(103))
    free.prices.history = minutes(free.clock.now() - timedelta(seconds=20), (100, 105, 100, 105))
    await free.wait(seconds=31)
    assert free.last.status == "open"
