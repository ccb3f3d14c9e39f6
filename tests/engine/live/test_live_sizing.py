"""What an entry may cost, and the sizes and levels that the exchange's filters leave."""

from dataclasses import replace
from decimal import Decimal as D

import pytest

from engine.live import sizing
from engine.risk.guards import Block
from tests.engine.live.rig import SOL
from tests.standins.binance import Fault


async def test_a_top_up_at_a_higher_price_spends_no_more_than_the_cost(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue(position_cost=900)
    await rig.run(1)
    rig.move("151.5")
    await rig.run(110)
    assert rig.trade.quantity == D("5.94")  # 900 / 151.5, where the limit was for 5.99


async def test_a_top_up_at_a_lower_price_buys_no_more_than_the_limit_was_for(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue(position_cost=900)
    await rig.run(1)
    rig.move(146)
    await rig.run(110)
    assert rig.trade.quantity == rig.trade.orders[0].quantity


@pytest.mark.parametrize(("side", "quantity"), [("long", "5.99"), ("short", "6")])
async def test_an_entry_is_sized_for_the_dearest_price_that_it_can_fill_at(futures, side, quantity):
    assert (await futures.open(side, position_cost=900)).quantity == D(quantity)


async def test_a_short_is_not_sized_by_its_lower_limit(futures):
    assert (await futures.open("short", position_cost=9000, capital=9000)).quantity == 60


async def test_no_entry_is_sent_once_the_price_has_passed_the_calls_target(rig):
    rig.queue(posted={"targets": [155]})
    rig.move(156)
    await rig.run(3)
    assert (rig.trade.detail, rig.sent("BUY")) == ("The posted target came before the entry", [])


async def test_no_entry_is_sent_after_a_stop_could_not_be_placed_elsewhere(rig):
    rig.queue()
    rig.engine.guards.block("alpha", "live", Block("protection", "No stop could be placed", "a start"))
    await rig.run(3)
    assert (rig.trade.status, rig.sent("BUY")) == ("failed", [])


async def test_no_entry_is_sent_beside_an_order_whose_outcome_is_unknown(spot):
    spot.queue()
    second = spot.queue(agent="beta")
    spot.exchange.fail_next(Fault.request_lost(), "POST")
    await spot.run(10)
    assert spot.ledger.get(second).orders == ()


async def test_an_entry_waits_for_the_close_that_it_replaces(spot):
    await spot.open()
    spot.books.market_liquidity[SOL] = 0
    spot.close()
    spot.queue()
    await spot.run(20)
    assert spot.trade.orders == ()


async def test_a_top_up_that_is_never_taken_is_tried_three_times(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.exchange.hook = lambda one: Fault.rate_limit(1) if one.params.get("timeInForce") == "IOC" else None
    rig.queue()
    await rig.run(200)
    assert [order.type for order in rig.trade.orders] == ["limit", "market", "market", "market"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"trading": False}, "is not trading"),
        ({"min_notional": D(200)}, "too little"),
        ({"max_quantity": D("0.5")}, "above the largest order"),
        ({"sell_band": (D("0.97"), D(2))}, "The stop 142.5 is outside"),
        ({"sell_band": (D("0.8"), D("1.05"))}, "The target 165 is outside"),
    ],
)
async def test_an_entry_that_could_not_be_placed_or_protected_is_named(spot, change, problem):
    spot.queue()
    rules, ticker = await spot.broker.venue.rules(SOL), await spot.broker.venue.ticker(SOL)
    assert sizing.entry_problem(spot.trade, rules, ticker, D("0.66"), D(150)) is None
    assert problem in sizing.entry_problem(spot.trade, replace(rules, **change), ticker, D("0.66"), D(150))
