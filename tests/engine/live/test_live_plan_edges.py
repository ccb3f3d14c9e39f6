"""Small parts, late prices and old records, in calls followed as posted. SOL begins at 150."""

from dataclasses import replace
from decimal import Decimal as D

import pytest

from engine.risk.hands import Hands
from engine.risk.size import loss_at_stop
from tests.engine.live.invariants import check_at_rest
from tests.engine.live.rig import SOL, revision
from tests.engine.live.test_live_plans import AT_MARKET, LADDER, TERMS, bids, guarded, is_whole, move
from tests.standins.binance import Fault


async def half_filled(rig, **terms):
    rig.queue(posted=LADDER, **TERMS | terms)
    await rig.run(2)
    await move(rig, 144)


async def test_a_last_target_too_small_to_sell_joins_the_one_before(spot):
    spot.queue(posted=AT_MARKET, position_cost=40, target_shares=[90, 10])
    await spot.run(15)
    assert (spot.trade.status, spot.trade.sold, is_whole(spot)) == ("open", 0, True)
    await move(spot, 161)
    assert spot.trade.close_reason == "take_profit"
    check_at_rest(spot)


async def test_a_small_first_entry_is_wholly_guarded_and_outlives_the_rest(spot):
    spot.queue(posted=LADDER | {"targets": [160, 165, 170]}, **TERMS | {"position_cost": 26})
    await spot.run(2)
    await move(spot, 144)
    assert guarded(spot)[0] == spot.trade.held.quantize(D("0.001"), "ROUND_DOWN")
    spot.follow_up(cancel_entries=True)
    await spot.run(12)
    assert (spot.trade.status, spot.trade.sold) == ("open", 0)


async def test_a_part_that_would_leave_too_little_to_guard_closes_all(spot):
    await spot.open(posted=AT_MARKET, **TERMS | {"position_cost": 40})
    spot.follow_up(close_percent=90)
    await spot.run(12)
    assert (spot.trade.status, spot.trade.held < D("0.001")) == ("closed", True)
    check_at_rest(spot)


async def test_a_part_whose_sale_shows_late_is_not_sold_twice(rig):
    await rig.open(posted=AT_MARKET, **TERMS)
    await rig.run(5)
    held, rig.books.read_lag = rig.trade.held, 60
    rig.exchange.fail_next(Fault.reply_lost(), "POST", "/order")
    rig.follow_up(close_percent=30)
    await rig.run(200)
    assert len([one for one in rig.sent("SELL") if one.type == "MARKET" and "e" in one.placed_as[14:]]) == 1
    assert abs(rig.trade.sold - held * D("0.3")) < D("0.01")


async def test_a_top_up_at_a_worse_price_keeps_to_the_risk(rig):
    rig.books.limit_liquidity[SOL] = D(0)
    rig.queue(posted={"stop": 148}, position_cost=900, risk_per_trade="5", entry_poll_attempts=1)
    await rig.run(0.5)
    rig.move(D("151.5"))
    rig.books.limit_liquidity.clear()
    await rig.run(30)
    assert rig.trade.entry_price > 151
    assert 4 < loss_at_stop(rig.trade, D(150), rig.engine.costs) <= 5


async def test_a_breakout_that_jumps_while_its_order_is_prepared_is_not_chased(rig):
    rig.queue(posted={"entry": [160], "stop": 155, "targets": [190], "breakout": True})
    await rig.run(2)
    rig.move(D("160.5"))
    rig.streaming = False
    rig.move(175)
    await rig.run(3)
    assert (rig.trade.status, rig.sent("BUY")) == ("waiting", [])


async def test_a_price_that_sits_on_a_limit_costs_few_requests(rig):
    rig.queue(posted=LADDER | {"entries": [140, 141, 142, 143, 145]}, **TERMS)
    await rig.run(2)
    rig.books.limit_liquidity[SOL] = D(0)
    rig.move(145)
    before = len(rig.exchange.requests)
    for _ in range(150):
        await rig.run(0.2)
    assert len(bids(rig)) == 5
    assert len(rig.exchange.requests) - before <= 60


async def test_a_restored_record_takes_the_owners_partial_close_for_a_part(rig):
    await rig.open(posted=AT_MARKET, position_cost=290)
    backup = rig.back_up()
    Hands(rig.engine).revise(rig.trade, revision(close_percent=50))
    await rig.run(5)
    held = rig.trade.held
    rig.restore(backup)
    await rig.run(30)
    assert (rig.trade.status, rig.trade.held, is_whole(rig)) == ("open", held, True)
    check_at_rest(rig)


@pytest.mark.parametrize("by_owner", [False, True])
async def test_the_entry_that_still_waits_is_moved_by_naming_it_alone(rig, by_owner):
    await half_filled(rig)
    if by_owner:
        Hands(rig.engine).revise(rig.trade, revision(entries=[138]))
    else:
        rig.follow_up(entries=[138])
    await rig.run(3)
    assert [price for price, _ in bids(rig)] == [138]
    check_at_rest(rig)


async def test_an_entry_moved_up_to_the_market_is_judged_at_that_price(futures):
    await half_filled(futures)
    await move(futures, 158)
    futures.follow_up(entries=[158, 159])
    accepted = loss_at_stop(
        futures.engine.answer_proposal(futures.id, approve=True), D(158), futures.engine.costs
    )
    await futures.run(5)
    assert futures.trade.quantity > 1
    assert loss_at_stop(futures.trade, D(158), futures.engine.costs) <= accepted


async def test_a_part_is_closed_though_the_stop_beside_it_is_refused(rig):
    await rig.open(posted=AT_MARKET, **TERMS)
    await move(rig, 148)
    rig.follow_up(close_percent=50, stop="entry")
    await rig.run(3)
    assert (round(rig.trade.sold, 1), guarded(rig)[1], rig.trade.proposal) == (1, {140}, None)
    assert "wrong side" in rig.events("refusal")[-1]["reason"]


async def test_a_second_trade_takes_the_firsts_leverage_but_not_its_size(futures):
    await futures.open(posted={"stop": 147}, leverage=10, max_positions_per_symbol=2)
    second = await futures.open(posted={"stop": 147}, leverage=2, max_positions_per_symbol=2)
    assert (second.leverage, second.size) == (10, 200)


async def test_a_stop_widened_past_the_exchanges_liquidation_price_is_brought_inside_it(futures):
    futures.books.tiers[SOL] = [futures.books.tiers[SOL][0]._replace(maintenance_rate=D("0.06"))]
    await futures.open(posted={"stop": 147}, leverage=10)
    await futures.run(12)
    Hands(futures.engine).revise(futures.trade, revision(stop=142))
    await futures.run(3)
    assert futures.books.liquidation_price(SOL) < min(guarded(futures)[1])


async def test_an_older_records_zone_above_the_price_is_waited_for(rig):
    rig.queue(posted={"entry": [160, 162], "stop": 140, "targets": [180]})
    rig.ledger.amend(rig.id, "zone_awaited", posted=replace(rig.trade.posted, then=None))
    await rig.run(12)
    assert (rig.trade.status, rig.sent("BUY")) == ("waiting", [])
    await move(rig, 161, 2)
    assert rig.trade.entry_price == 161


async def test_a_restored_record_books_a_forgotten_entry_before_the_stop_that_sold_it(futures):
    futures.queue(posted=LADDER)
    backup = futures.back_up()
    await futures.run(2)
    await move(futures, 144)
    futures.exchange.wick(SOL, 129)
    futures.restore(backup)
    faults = [Fault.http(503)]

    def fail_the_first_read_of_the_entry(request):
        is_read = request.method == "GET" and request.path.endswith("/order")
        return faults.pop() if faults and is_read and futures.trade.orders else None

    futures.exchange.hook = fail_the_first_read_of_the_entry
    await futures.run(30)
    assert (faults, futures.trade.close_reason, futures.trade.held) == ([], "stop_loss", 0)
    assert "more than the trade held" not in futures.alerts()
    check_at_rest(futures)
