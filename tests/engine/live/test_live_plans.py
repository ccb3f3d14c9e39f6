"""Calls followed as posted, with real orders. SOL begins at 150."""

from decimal import Decimal as D

import pytest

from engine.errors import Refusal
from tests.engine.live.invariants import check_at_rest
from tests.engine.live.rig import SOL
from tests.standins.binance import Fault

LADDER = {"entry": [140, 145], "stop": 130, "targets": [160, 170]}
AT_MARKET = {"stop": 140, "targets": [160, 170]}
TERMS = {"entries": "ladder", "position_cost": 290, "follow_updates": True}


def bids(rig):
    return [(one.price, one.remaining) for one in rig.resting("LIMIT") if one.side == "BUY"]


def guarded(rig):
    return sum(stop.remaining for stop in rig.stops()), {stop.stop_price for stop in rig.stops()}


def is_whole(rig):
    """To a lot: on spot the fee is taken in the coin."""
    return 0 <= rig.trade.held - guarded(rig)[0] < D("0.01")


async def move(rig, price, seconds=12):
    rig.move(price)
    await rig.run(seconds)


async def test_each_entry_rests_and_each_fill_is_guarded(rig):
    rig.queue(posted=LADDER, **TERMS)
    await rig.run(2)
    assert [price for price, _ in bids(rig)] == [145, 140]
    assert bids(rig)[0][1] == 1  # half of 290, at 145
    await move(rig, 144, 1)
    assert (rig.trade.status, rig.trade.quantity, guarded(rig)[1], is_whole(rig)) == ("open", 1, {130}, True)
    assert [price for price, _ in bids(rig)] == [140]
    await move(rig, 139, 2)
    assert (rig.trade.quantity > 2, is_whole(rig), rig.trade.waiting_for) == (True, True, None)
    assert len(rig.events("trade_added")) == 1
    check_at_rest(rig)


async def test_a_wick_during_downtime_fills_it_and_the_restart_guards_it(rig):
    rig.queue(posted=LADDER, **TERMS)
    await rig.run(2)
    rig.exchange.wick(SOL, 139)
    rig.down_for(600)
    await rig.run(2)
    assert (len(rig.sent("BUY")), len(rig.trade.entry_fills), is_whole(rig)) == (2, 2, True)
    check_at_rest(rig)


async def test_the_first_target_withdraws_the_rest_and_moves_the_stop(rig):
    rig.queue(posted=LADDER, stop_after_target="entry", target_shares=[70, 30], **TERMS)
    await rig.run(2)
    await move(rig, 144)
    await move(rig, 161)
    assert (bids(rig), guarded(rig)[1], round(rig.trade.held, 1)) == ([], {145}, D("0.3"))
    check_at_rest(rig)


@pytest.mark.parametrize("how", ["cancel", "expiry", "pause", "by hand"])
@pytest.mark.parametrize("filled", [False, True])
async def test_waiting_entries_are_withdrawn_and_what_filled_stays(rig, how, filled):
    rig.queue(posted=LADDER, entry_expiry_hours=D("0.02"), **TERMS)
    await rig.run(2)
    if filled:
        rig.exchange.wick(SOL, 144)  # the desk has not heard of it yet
    if how == "cancel":
        rig.engine.close_position("alpha", SOL, "cancel", only_unfilled=True)
    elif how == "pause":
        rig.engine.cancel_entries("alpha", "paused")
    elif how == "by hand":
        rig.books.owner_cancel(rig.resting()[-1])
    await rig.run(90 if how == "expiry" else 12)
    assert (bids(rig), rig.trade.status, rig.trade.sold) == ([], "open" if filled else "cancelled", 0)
    check_at_rest(rig)


async def test_a_target_that_comes_first_ends_the_call_unless_the_price_began_beyond_it(rig):
    rig.queue(posted=LADDER, **TERMS)
    await rig.run(2)
    await move(rig, 161)
    assert (rig.trade.detail, bids(rig)) == ("The posted target came before the entry", [])
    rig.queue(posted=LADDER, **TERMS)
    await move(rig, 162)
    assert len(bids(rig)) == 2


async def test_a_breakout_is_bought_when_the_price_rises_to_it(rig):
    rig.queue(posted={"entry": [160], "stop": 155, "targets": [170], "breakout": True})
    await rig.run(30)
    assert (rig.trade.status, rig.sent("BUY")) == ("waiting", [])
    await move(rig, D("160.5"), 2)
    assert (rig.trade.entry_price, guarded(rig)[1]) == (D("160.5"), {155})


async def test_an_entry_whose_reply_is_lost_is_not_sent_again(rig):
    rig.exchange.fail_next(Fault.reply_lost(), "POST", "/order")
    rig.queue(posted=LADDER, **TERMS)
    await rig.run(40)
    assert [order.price for order in rig.sent("BUY")] == [145, 140]


async def test_half_is_closed_and_the_targets_divide_the_rest(rig):
    await rig.open(posted=AT_MARKET, **TERMS)
    held = rig.trade.held
    rig.follow_up(close_percent=50, stop=145)
    await rig.run(3)
    assert abs(rig.trade.held - held / 2) <= D("0.01")
    assert (guarded(rig)[1], is_whole(rig), rig.alerts()) == ({145}, True, "")
    await move(rig, 161)
    assert abs(rig.trade.held - held / 4) <= D("0.02")
    check_at_rest(rig)


async def test_a_part_too_small_to_sell_is_told_and_the_stop_stays(spot):
    await spot.open(posted=AT_MARKET, **TERMS)
    spot.follow_up(close_percent=1)
    await spot.run(3)
    assert (spot.trade.sold, spot.trade.to_trim, is_whole(spot)) == (0, 0, True)
    assert "too little to sell" in spot.alerts()


@pytest.mark.parametrize("targets", [[D("155.005")], [155, 158, 165]])
async def test_new_targets_take_the_place_of_the_old(rig, targets):
    await rig.open(posted=AT_MARKET, **TERMS)
    rig.follow_up(targets=targets)
    await rig.run(5)
    standing = {one.price for one in rig.trade.orders if one.role == "target" and one.working}
    assert standing == {D(one).quantize(D("0.01"), "ROUND_UP") for one in targets}
    assert is_whole(rig)
    check_at_rest(rig)


async def test_a_wider_stop_reaches_the_exchange_only_once_approved(rig):
    await rig.open(posted=AT_MARKET, **TERMS)
    rig.follow_up(stop=135)
    await rig.run(30)
    assert guarded(rig)[1] == {140}
    rig.engine.answer_proposal(rig.id, approve=True)
    await rig.run(3)
    assert guarded(rig)[1] == {135}


async def test_moved_entries_are_placed_anew(rig):
    rig.queue(posted=LADDER, **TERMS)
    await rig.run(2)
    rig.follow_up(entries=[138, 143])
    await rig.run(3)
    assert [price for price, _ in bids(rig)] == [143, 138]


@pytest.mark.parametrize(("stop", "leverage"), [(147, 10), (132, 5)])
async def test_leverage_is_lowered_until_the_stop_comes_well_before_liquidation(futures, stop, leverage):
    trade = await futures.open(posted={"stop": stop}, leverage=10)
    assert (trade.leverage, trade.size, trade.margin) == (leverage, 100 * leverage, 100)
    assert 150 - futures.books.liquidation_price(SOL) > (150 - stop) * D("1.25")


async def test_a_stop_out_loses_no_more_than_the_risk(futures):
    futures.queue(posted=LADDER, risk_per_trade="20", leverage=3, **TERMS)
    await futures.run(2)
    await move(futures, 139)
    await move(futures, 130)
    assert futures.trade.close_reason == "stop_loss"
    assert -20 <= futures.trade.pnl() < -19


@pytest.mark.parametrize(
    ("terms", "fix"),
    [
        ({"position_cost": 8}, "Raise `position_cost` or `leverage`, or set `entries: first`"),
        ({"risk_per_trade": "0.5"}, "Raise `risk_per_trade`"),
    ],
)
async def test_a_size_under_the_minimum_names_its_fix(futures, terms, fix):
    futures.queue(posted=LADDER, **TERMS | terms)
    await futures.run(2)
    assert (futures.trade.status, futures.sent("BUY")) == ("failed", [])
    assert fix in futures.trade.detail


async def test_a_second_trade_may_not_put_the_first_past_the_positions_liquidation(futures):
    terms = {"leverage": 10, "max_positions_per_symbol": 2, "take_profit_pct": 50}
    await futures.open(posted={"stop": 145}, **terms)
    await move(futures, 180)
    with pytest.raises(Refusal, match="could be liquidated first"):
        futures.queue(posted={"stop": 176}, **terms)


async def test_two_calls_in_one_coin_each_keep_their_own_stop(rig):
    first = await rig.open(posted={"stop": 140}, max_positions_per_symbol=2)
    await rig.open(posted={"stop": 145}, max_positions_per_symbol=2)
    await move(rig, 144, 30)
    assert (rig.trade.close_reason, rig.ledger.get(first.id).held) == ("stop_loss", first.held)
    assert guarded(rig)[1] == {140}
    check_at_rest(rig)


@pytest.mark.parametrize("hedged", [False, True])
async def test_a_long_beside_a_short_needs_hedge_mode(futures, hedged):
    futures.books.hedge_mode = hedged
    await futures.open(opposite_call="both")
    futures.queue("short", opposite_call="both")
    await futures.run(5)
    assert futures.trade.status == ("open" if hedged else "failed")
    assert hedged or "Hedge Mode" in futures.trade.detail
    check_at_rest(futures)


async def test_a_reversal_closes_before_it_opens(futures):
    long = await futures.open(opposite_call="reverse")
    futures.queue("short", opposite_call="reverse")
    await futures.run(10)
    assert (futures.ledger.get(long.id).status, futures.trade.status) == ("closed", "open")
    assert futures.books.position(SOL).amount == -futures.trade.held


async def test_a_stop_past_the_exchanges_own_liquidation_price_is_brought_inside_it(futures):
    futures.books.tiers[SOL] = [futures.books.tiers[SOL][0]._replace(maintenance_rate=D("0.06"))]
    await futures.open(posted={"stop": 142}, leverage=10)
    await futures.run(3)
    assert futures.books.liquidation_price(SOL) < min(guarded(futures)[1]) < 145
    assert "would liquidate it at" in futures.alerts()


async def test_an_added_entry_makes_those_that_rest_smaller(rig):
    rig.queue(posted=LADDER, **TERMS)
    await rig.run(2)
    rig.follow_up(entries=[145, 140, 135])
    rig.engine.answer_proposal(rig.id, approve=True)
    await rig.run(3)
    assert [round(price * quantity, -1) for price, quantity in bids(rig)] == [100, 100, 100]


async def test_room_for_later_trades_in_a_coin_does_not_cost_the_first_its_targets(rig):
    posted = {"stop": 140, "targets": [155, 158, 161, 164, 167]}
    trade = await rig.open(posted=posted, max_positions_per_symbol=3, **TERMS)
    assert len(trade.targets) == {"spot": 3, "futures": 5}[rig.market]
    for _ in range(2):
        await rig.open(posted=posted, max_positions_per_symbol=3, **TERMS)
    check_at_rest(rig)


async def test_a_lost_entry_does_not_take_another_agents_ended_order_for_its_own(spot):
    spot.books.limit_liquidity[SOL] = D("0.02")
    first = spot.queue(position_cost=20)
    spot.books.market_liquidity[SOL] = D(0)
    await spot.run(8)
    assert (spot.ledger.get(first).status, spot.ledger.get(first).quantity) == ("closed", D("0.02"))
    spot.exchange.fail_next(Fault.request_lost(), "POST", "/order")
    spot.queue(agent="beta", position_cost=20)
    await spot.run_out(40)
    assert (spot.trade.status, spot.trade.quantity) == ("failed", 0)
