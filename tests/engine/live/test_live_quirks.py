"""Where Binance departs from the plain case, or its docs leave two readings."""

from decimal import Decimal as D

import pytest

from engine.errors import UserError
from engine.exchanges.venue import OrderRef, Rejected, Unknown
from engine.live.preflight import preflight
from tests.engine.live.invariants import check_at_rest
from tests.engine.live.rig import SOL
from tests.standins.binance import Fault
from tests.standins.binance.wire import Params


async def test_a_stop_that_vanished_is_placed_again(rig):
    await rig.open()
    [stop] = rig.stops()
    rig.books.hidden |= set(rig.resting())
    rig.books.expire(stop)
    await rig.run(60)
    assert len(rig.stops()) == 1
    assert "no longer shows its stop" in rig.alerts()


async def test_a_hidden_stop_that_still_stands_is_cancelled_and_takes_none_of_the_owners_coins(rig):
    if rig.market == "spot":
        rig.books.deposit("SOL", 5)
    await rig.open()
    [stop] = rig.stops()
    rig.books.hidden.add(stop)
    await rig.run(60)
    assert (stop.status, len(rig.stops())) == ("CANCELED", 1)
    check_at_rest(rig)


async def test_a_hidden_stop_that_fired_is_booked_from_the_trades(rig):
    if rig.market == "spot":
        rig.books.deposit("SOL", 5)
    await rig.open()
    rig.books.hidden |= set(rig.resting())
    rig.streaming = False
    rig.move(140)
    await rig.run(90)
    assert (rig.trade.status, rig.trade.close_reason, rig.trade.exit_price) == ("closed", "stop_loss", 140)
    check_at_rest(rig)


async def test_a_stop_that_only_the_lists_show_is_left_alone(futures):
    await futures.open()
    stops = futures.stops()
    futures.books.single_lookups_fail = True
    await futures.run(120)
    assert (futures.stops(), futures.alerts()) == (stops, "")


@pytest.mark.parametrize(("price", "reason"), [(140, "stop_loss"), (170, "take_profit")])
async def test_a_leg_that_finished_and_names_no_order_is_settled_from_the_trades(futures, price, reason):
    futures.books.names_fired_orders = False
    await futures.open()
    futures.move(price)
    await futures.run(45)
    trade = futures.trade
    assert (trade.status, trade.close_reason, trade.exit_price) == ("closed", reason, price)
    assert not futures.resting()


async def test_a_first_target_that_names_no_order_is_not_taken_twice(futures):
    futures.books.names_fired_orders = False
    await futures.open(posted={"targets": [155, 165]})
    futures.move(156)
    await futures.run(90)
    assert futures.trade.held == futures.books.positions[SOL].amount == D("0.33")


@pytest.mark.parametrize(
    ("setting", "value", "fix"), [("multi_assets", True, "Single-Asset Mode"), ("credits", D(500), "BNFCR")]
)
async def test_an_account_with_no_isolated_margin_is_refused_at_the_start(futures, setting, value, fix):
    setattr(futures.books, setting, value)
    with pytest.raises(UserError, match=fix):
        await preflight(futures.broker.venue, futures.account(), [SOL], holding=False)


async def test_an_open_order_of_the_owners_does_not_fail_an_entry_on_a_prepared_symbol(futures):
    position = futures.books.positions[SOL]
    position.margin_type, position.leverage = "ISOLATED", 1
    futures.books.owner_order(SOL, "BUY", 1, 145)
    await futures.open()
    assert not [one for one in futures.exchange.requests if one.path.endswith(("marginType", "leverage"))]


async def test_a_fee_that_cannot_be_priced_holds_up_no_stop_and_is_booked_later(spot):
    spot.books.pays_fees_in_bnb = True
    spot.books.deposit("BNB", 1)
    spot.exchange.hook = lambda one: Fault.http(503) if one.params.get("symbol") == "BNBUSDT" else None
    await spot.open()
    assert (len(spot.stops()), spot.trade.fees) == (1, 0)
    spot.exchange.hook = None
    spot.down_for(5)
    await spot.run(30)
    assert spot.trade.fees == spot.books.trades[0].fee * 600 > 0
    assert (spot.trade.quantity, spot.trade.entry_price) == (D("0.666"), 150)


async def test_a_fee_in_credits_counts_as_dollars(futures):
    futures.books.fee_asset = "BNFCR"
    await futures.open()
    assert (len(futures.stops()), futures.trade.fees) == (1, D("0.0495"))  # 0.05% of 0.66 × 150


async def test_a_fee_in_a_coin_with_no_market_is_told_once(futures):
    futures.books.fee_asset = "POINTS"
    await futures.open()
    await futures.run(60)
    assert (len(futures.stops()), futures.alerts().count("POINTS has no price")) == (1, 1)


async def test_a_stop_that_expired_with_its_targets_fill_sells_none_of_the_owners_coins(spot):
    spot.books.deposit("SOL", 5)
    await spot.open()
    spot.move(170)
    await spot.run(30)
    assert (spot.trade.close_reason, spot.sent("SELL")) == ("take_profit", [])
    check_at_rest(spot)


async def test_an_overloaded_futures_server_is_tried_again(futures):
    futures.exchange.fail_next(Fault.error(-1008, status=503), "POST", "/order")
    futures.queue()
    await futures.run(10)
    assert (futures.trade.status, len(futures.sent("BUY"))) == ("open", 1)


@pytest.mark.parametrize(("status", "outcome"), [(503, Unknown), (429, Rejected), (400, Rejected)])
async def test_an_overloaded_spot_server_may_have_executed_only_under_5xx(spot, status, outcome):
    spot.exchange.fail_next(Fault.error(-1008, status=status), "POST")
    with pytest.raises(outcome) as raised:
        await spot.broker.venue.place(OrderRef(SOL, "a"), "buy", D(1))
    assert outcome is Unknown or raised.value.passing


async def test_a_firewall_block_holds_calls_back(rig):
    rig.exchange.fail_next(Fault.http(403))
    with pytest.raises(Unknown):
        await rig.broker.venue.ticker(SOL)
    rig.clock.advance(seconds=119)
    with pytest.raises(Rejected, match="no calls"):
        await rig.broker.venue.ticker(SOL)
    rig.clock.advance(seconds=1)
    assert (await rig.broker.venue.ticker(SOL)).last == 150


async def test_an_unsigned_agreement_is_explained(futures):
    futures.books.unsigned_agreements.add(SOL)
    futures.queue()
    await futures.run(5)
    assert "Only you can do that" in futures.trade.detail


async def test_stops_on_other_symbols_count_against_the_accounts_allowance(futures):
    futures.books.market.listings["ETHUSDT"].max_stops = 200
    terms = {"algoType": "CONDITIONAL", "symbol": "ETHUSDT", "side": "SELL", "type": "STOP_MARKET"}
    for _ in range(199):
        futures.books._post_algo(Params(terms, quantity="1", triggerPrice="2000"))
    futures.queue()
    await futures.run(5)
    assert (futures.trade.status, futures.sent("BUY")) == ("failed", [])
    assert "no room" in futures.trade.detail


async def test_merged_targets_are_announced(rig):
    await rig.open(posted={"targets": [153, 156, 159, 162, 165, 168, 171]}, max_positions_per_symbol=2)
    assert "its 7 targets are merged into 153, " in rig.alerts()


@pytest.mark.parametrize("hidden", ["STOP", ""])
async def test_a_hidden_spot_stop_that_cannot_be_cancelled_is_not_doubled(spot, hidden):
    spot.books.deposit("SOL", 5)
    await spot.open()
    spot.books.hidden |= set(spot.resting(hidden))
    unknown = Fault.error(-2011, "Unknown order sent.")
    spot.exchange.hook = lambda request: unknown if request.method == "DELETE" else None
    await spot.run(90)
    spot.move(140)
    await spot.run(90)
    assert (spot.trade.close_reason, spot.trade.exit_price) == ("stop_loss", 140)
    assert spot.books.balances["SOL"] >= 5
