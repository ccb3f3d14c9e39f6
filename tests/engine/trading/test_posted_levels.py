from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.errors import Refusal
from engine.prices import Candle
from engine.risk.checks import Backing
from engine.trading.executors import Source
from tests.bench import BTC, FREE, PEPE, Bench


@pytest.fixture
async def bench(db):
    async with Bench(db, FREE) as built:
        built.set_terms(levels="posted")
        yield built


def posted(entry="", stop=None, targets="", source=None):
    return Backing(source, [*map(D, entry.split())], stop and D(stop), [*map(D, targets.split())])


async def test_an_entry_waits_for_its_zone_and_takes_profit_in_equal_parts(bench):
    await bench.price(BTC, 104)
    await bench.open(backing=posted("99 100", "96", "112 106 109 115"))
    await bench.restart()
    await bench.price(BTC, "100.01")
    assert (bench.last.status, bench.last.orders) == ("waiting", ())
    await bench.price(BTC, 100, 106)
    await bench.restart()
    await bench.price(BTC, 106, 113, 96)
    fills = [(order.role, order.fills[0].price, order.quantity) for order in bench.last.orders]
    quarter = D("0.25")
    assert fills == [
        ("entry", 100, 1),
        *(("target", level, quarter) for level in (106, 109, 112)),
        ("stop", 96, quarter),
    ]
    assert (bench.last.pnl(), bench.last.held) == (D("5.75"), 0)  # (6 + 9 + 12 - 4) / 4


async def test_the_last_target_takes_all_that_is_left(bench):
    await bench.open(BTC, "short", backing=posted("99 101", "104", "97 94 91"))
    await bench.price(BTC, 90)
    assert (bench.last.close_reason, bench.last.held, round(bench.last.pnl(), 6)) == ("take_profit", 0, 6)


async def test_an_advertised_entry_that_never_comes_back_is_dropped_with_a_reason(bench):
    await bench.price(BTC, 104)
    await bench.open(backing=posted("100 101"))
    await bench.wait(minutes=239)
    assert bench.last.status == "waiting"
    await bench.wait(minutes=1)
    assert (bench.last.status, bench.last.orders) == ("cancelled", ())
    assert "did not reach the posted zone" in bench.last.detail


@pytest.mark.parametrize(("price", "first"), [(105, "target"), (94, "stop")])
async def test_a_call_is_dropped_when_its_target_or_stop_comes_first(bench, price, first):
    await bench.open(backing=posted("97 98", "95", "105"))
    await bench.price(BTC, price, 98)
    assert (bench.last.status, bench.last.detail) == (
        "cancelled",
        f"The posted {first} came before the entry",
    )


async def test_an_older_call_whose_target_was_hit_meanwhile_is_refused(bench):
    then = bench.clock.now() - timedelta(minutes=20)
    bench.prices.history = [Candle(then, then + timedelta(minutes=1), *map(D, (100, 106, 99, 100, 1)))]
    backing = posted("99 101", "95", "105", Source("post:1/1", posted_at=then))
    with pytest.raises(Refusal, match="The posted target came before the entry"):
        bench.queue(backing=await bench.engine.look_back(bench.account, BTC, backing))


@pytest.mark.parametrize(
    ("side", "zone", "beyond", "edge"), [("long", "101 102", 105, 102), ("short", "98 99", 95, 98)]
)
async def test_a_price_that_jumps_over_the_zone_is_not_chased(bench, side, zone, beyond, edge):
    await bench.open(BTC, side, backing=posted(zone))
    await bench.price(BTC, beyond)
    assert bench.last.status == "waiting"
    await bench.price(BTC, edge)
    assert bench.last.entry_price == edge


@pytest.mark.parametrize(
    ("side", "backing", "stop", "targets"),
    [
        ("long", posted(stop="50", targets="120"), 85, (120,)),
        ("short", posted(stop="150"), 115, (90,)),
        ("long", posted(targets="103"), 95, (103,)),
        ("long", posted(), 95, (110,)),
    ],
)
async def test_a_posted_stop_is_bounded_and_a_missing_level_is_the_fixed_one(
    bench, side, backing, stop, targets
):
    trade = await bench.open(BTC, side, backing=backing)
    assert (trade.stop_loss, trade.targets) == (stop, targets)


async def test_fixed_levels_ignore_the_posted_ones(bench):
    bench.set_terms()
    trade = await bench.open(backing=posted("90 91", "89", "101"))
    assert (trade.entry_price, trade.stop_loss, trade.targets) == (100, 95, (110,))


async def test_prices_of_one_coin_are_scaled_to_its_bundle(bench):
    trade = await bench.open("PEPE", backing=posted("0.0000099 0.0000101", "0.0000095", "0.000011"))
    assert (trade.symbol, trade.stop_loss, trade.targets) == (PEPE, D("0.0095"), (D("0.011"),))


async def test_a_thousands_comma_is_settled_against_the_market(bench):
    await bench.price(BTC, 100_000)
    trade = await bench.open(backing=posted("98.000 102.000", "96.500"))
    assert (trade.entry_price, trade.stop_loss) == (100_000, 96_500)


@pytest.mark.parametrize(
    ("backing", "message"),
    [
        (posted("60 61"), "The posted entry 60 does not fit the market at 100"),
        (posted(stop="3"), "The posted stop 3 does not fit"),
        (posted("99 100", "103"), "wrong side"),
        (posted(targets="98 105"), "target came before the entry"),
    ],
)
async def test_levels_that_cannot_be_meant_for_this_market_are_refused(bench, backing, message):
    with pytest.raises(Refusal, match=message):
        bench.queue(backing=backing)
    assert bench.trades == []


async def test_an_approved_entry_still_waits_for_its_zone(bench):
    bench.set_terms(levels="posted", approval=True)
    waiting = await bench.open(backing=posted("97 98"))
    await bench.price(BTC, 98, 100)
    bench.engine.approve(bench.account, waiting.id)
    await bench.price(BTC, 100)
    assert bench.last.waiting_for == "zone"
    await bench.price(BTC, 98)
    assert bench.last.entry_price == 98
