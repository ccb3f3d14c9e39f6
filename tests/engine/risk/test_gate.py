import sqlite3
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.errors import Refusal
from engine.risk.checks import Backing
from engine.trading.executors import Source
from tests.bench import BTC, ETH, FREE, PEPE, Bench


@pytest.fixture
async def bench(db):
    async with Bench(db, FREE) as built:
        yield built


def no_source(symbol):
    raise Refusal("no source")


async def test_refusals_come_in_order_with_their_exact_messages(bench):
    await bench.open(BTC)
    bench.queue(ETH)
    bench.low_disk = True
    for symbol in ("BNBUSDT", "HYPEUSDT", BTC, ETH, "SOLUSDT"):
        with pytest.raises(Refusal):
            bench.engine.open_position(bench.account, symbol, "short", "why", find_backing=no_source)
    with pytest.raises(Refusal):
        bench.queue("SOLUSDT")
    assert [event.data["reason"] for event in bench.events("refusal")] == [
        "Symbol is not live-enabled",
        "Symbol is not live-enabled",
        "Duplicate open rejected",
        "Pending signal already exists",
        "no source",
        "Low disk space, until space is freed",
    ]
    assert len(bench.trades) == 2


@pytest.mark.parametrize(
    ("written", "listed"),
    [("btc", BTC), ("BTC/USDT:USDT", BTC), ("#BTCUSDT.P", BTC), ("pepe/usdt", PEPE), ("1000PEPE", PEPE)],
)
async def test_any_spelling_is_the_same_position(bench, written, listed):
    assert (await bench.open(written)).symbol == listed
    with pytest.raises(Refusal, match="Duplicate open rejected"):
        bench.queue(listed)
    assert bench.engine.close_position("alpha", written, "done").symbol == listed


async def test_an_entry_behind_a_close_runs_once_flat(bench):
    await bench.open(BTC, "long")
    bench.engine.close_position("alpha", BTC, "turning")
    bench.queue(BTC, "short")
    with pytest.raises(Refusal, match="Pending signal already exists"):
        bench.queue(BTC, "short")
    await bench.price(BTC, 102)
    old, new = bench.trades
    assert (old.close_reason, old.exit_price, new.status, new.entry_price) == ("closed", 102, "open", 102)
    assert bench.events("trade_closed")[0].seq < bench.events("trade_opened")[1].seq


async def test_a_close_needs_a_position_and_is_queued_once(bench):
    with pytest.raises(Refusal, match="No open position"):
        bench.engine.close_position("alpha", BTC, "first")
    await bench.open()
    with pytest.raises(Refusal, match="No open position"):
        bench.engine.close_position("another", BTC, "not mine")
    bench.engine.close_position("alpha", BTC, "second")
    with pytest.raises(Refusal, match="Close already queued"):
        bench.engine.close_position("alpha", BTC, "third")
    await bench.price(BTC, 100, 100)
    assert (bench.last.close_note, len(bench.last.orders)) == ("second", 2)


async def test_closing_an_entry_that_has_not_filled_cancels_it(bench):
    bench.queue()
    bench.engine.close_position("alpha", BTC, "never mind")
    await bench.price(BTC, 100)
    assert (bench.last.status, bench.last.orders) == ("cancelled", ())


@pytest.mark.parametrize("column", ["note", "close_note"])
async def test_a_note_can_never_change(bench, column):
    trade = await bench.open(note="сигнал\n`1`")
    bench.engine.close_position("alpha", BTC, "enough")
    with pytest.raises(sqlite3.IntegrityError, match="never change"):
        bench.ledger.amend(trade.id, "rewritten", **{column: "better words"})
    assert (bench.ledger.get(trade.id).note, bench.last.close_note) == ("сигнал\n`1`", "enough")


async def test_an_edit_of_the_terms_leaves_an_open_position_as_it_was(bench):
    await bench.open()
    bench.set_terms(stop_loss_pct=1, max_hold_hours=1)
    await bench.restart()
    await bench.price(BTC, 96)
    await bench.wait(hours=2)
    assert (bench.last.status, bench.last.stop_loss) == ("open", 95)


async def from_a_post(bench, side, **age):
    source = Source("post:1/1", "@calls", 1, 1, posted_at=bench.clock.now() - timedelta(**age))
    return bench.queue(BTC, side, backing=await bench.engine.look_back(bench.account, BTC, Backing(source)))


@pytest.mark.parametrize(("side", "price"), [("long", 102), ("short", 98)])
async def test_an_older_post_opens_nothing_once_price_has_run_its_way(bench, side, price):
    await bench.price(BTC, price)
    with pytest.raises(Refusal, match=r"Entry drift: price has run 2.0% since the post, and the limit is 2%"):
        await from_a_post(bench, side, seconds=301)


@pytest.mark.parametrize(
    ("side", "price", "seconds"), [("long", 110, 300), ("long", "101.99", 301), ("short", 110, 301)]
)
async def test_drift_spares_a_young_post_a_small_move_and_a_move_against_it(bench, side, price, seconds):
    await bench.price(BTC, price)
    assert (await from_a_post(bench, side, seconds=seconds)).status == "queued"


async def test_an_older_post_is_refused_when_its_drift_cannot_be_checked(bench):
    bench.prices.history = None
    with pytest.raises(Refusal, match="drift cannot be checked"):
        await from_a_post(bench, "long", minutes=6)


async def test_an_entry_waits_for_approval_across_a_restart_and_a_second_tap_adds_nothing(bench):
    bench.set_terms(approval=True)
    waiting = await bench.open()
    await bench.restart()
    assert (bench.last.status, bench.last.orders) == ("waiting", ())
    await bench.wait(minutes=10)
    bench.engine.approve(bench.account, waiting.id)
    await bench.price(BTC, 101)
    with pytest.raises(Refusal, match="no longer waits"):
        bench.engine.approve(bench.account, waiting.id)
    assert [(trade.status, trade.entry_price, len(trade.orders)) for trade in bench.trades] == [
        ("open", 101, 1)
    ]


async def test_an_approval_expires_with_no_price_arriving(bench):
    bench.set_terms(approval=True)
    bench.queue()
    bench.clock.advance(minutes=15)
    bench.engine.expire_entries()
    assert (bench.last.status, bench.last.detail) == ("cancelled", "Not approved in time")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda bench: bench.prices.publish(BTC, Decimal(103)), "Entry drift"),
        (lambda bench: setattr(bench, "low_disk", True), "Low disk"),
        (lambda bench: bench.clock.advance(seconds=31), "Stale price"),
        (lambda bench: bench.clock.advance(minutes=15), "Not approved in time"),
    ],
)
async def test_a_tap_checks_price_and_risk_again(bench, change, reason):
    bench.set_terms(approval=True)
    waiting = bench.queue()
    change(bench)
    with pytest.raises(Refusal, match=reason):
        bench.engine.approve(bench.account, waiting.id)
    assert bench.last.status == "cancelled"
    assert reason in bench.last.detail
