"""A record that is behind the exchange, a market that is gone, and a clock that is set."""

from decimal import Decimal as D

import pytest

from engine.clock import to_millis
from engine.errors import UserError
from engine.trading.write_off import write_off
from tests.engine.live.invariants import check_at_rest
from tests.engine.live.rig import SOL
from tests.standins.binance import Fault


def writes(rig):
    return sum(request.is_write for request in rig.exchange.requests)


async def test_a_backup_from_before_the_close_books_that_close_and_leaves_the_owners_coins(spot):
    spot.books.deposit("SOL", 5)
    await spot.open()
    backup = spot.back_up()
    spot.move(152)
    spot.close()
    await spot.run(5)
    closed, before = spot.trade, writes(spot)
    spot.restore(backup)
    await spot.run(60)
    spot.move(130)
    await spot.run(60)
    assert (spot.trade.status, spot.trade.exit_price, spot.trade.pnl()) == ("closed", 152, closed.pnl())
    assert writes(spot) == before
    assert spot.books.balances["SOL"] >= 5
    assert "restored backup" in spot.alerts()
    check_at_rest(spot)


async def test_a_stop_that_moved_after_the_backup_is_taken_over_and_not_doubled(rig):
    await rig.open(trailing_stop_pct=3, take_profit_pct=50)
    backup = rig.back_up()
    rig.move(165)
    await rig.run(30)
    [moved] = rig.stops()
    rig.streaming = False
    rig.move(162)
    rig.streaming = True
    rig.restore(backup)
    await rig.run(60)
    assert rig.stops() == [moved]
    assert rig.trade.stop_loss == moved.stop_price == D("160.05")
    check_at_rest(rig)


async def test_an_entry_that_was_only_queued_in_the_backup_is_not_bought_again(rig):
    rig.queue()
    backup = rig.back_up()
    await rig.run(3)
    rig.restore(backup, after_seconds=20)
    await rig.run(60)
    assert (rig.trade.status, len(rig.sent("BUY")), len(rig.stops())) == ("open", 1, 1)
    check_at_rest(rig)


async def test_nothing_is_sent_while_the_history_cannot_be_read(spot):
    spot.books.deposit("SOL", 5)
    await spot.open()
    backup = spot.back_up()
    spot.close()
    await spot.run(5)
    before = writes(spot)
    spot.exchange.hook = lambda request: Fault.http(503) if request.path.endswith("myTrades") else None
    spot.restore(backup)
    await spot.run(120)
    assert writes(spot) == before
    assert "keep failing" in spot.alerts()


async def test_a_trade_opened_after_the_backup_is_told_of_left_guarded_and_not_joined(rig):
    backup = rig.back_up()
    await rig.open()
    stops = rig.stops()
    rig.restore(backup)
    await rig.run(5)
    assert "not in the record" in rig.alerts()
    assert "stop sell 0.66" in rig.alerts()
    rig.queue()
    await rig.run(5)
    assert (rig.trade.status, len(rig.sent("BUY")), rig.stops()) == ("failed", 1, stops)
    assert "not in the record" in rig.trade.detail


async def test_an_ordinary_restart_finds_nothing_amiss(rig):
    await rig.open()
    rig.books.owner_order(SOL, "BUY", 1, 145)
    rig.down_for(60)
    await rig.run(30)
    assert rig.alerts() == ""


async def test_a_futures_settlement_is_booked_at_its_price(futures):
    await futures.open()
    futures.move(147)
    futures.exchange.delist(SOL)
    await futures.run(60)
    trade = futures.trade
    assert (trade.status, trade.close_reason, trade.exit_price) == ("closed", "external", 147)
    assert "NO STOP" not in futures.alerts()


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_vanished_pair_is_told_truly_and_can_be_written_off(rig, restarts):
    await rig.open()
    with pytest.raises(UserError, match="Close it instead"):
        write_off(rig.ledger, rig.trade, rig.prices)
    rig.exchange.delist(SOL, vanishes=True)
    if restarts:
        rig.down_for(60)
    rig.close()
    await rig.run(60)
    assert "NO STOP" in rig.alerts()
    assert "Its stop stays" not in rig.alerts()
    trade = write_off(rig.ledger, rig.trade, rig.prices, D(100))
    assert (trade.status, trade.exit_price, trade.held) == ("closed", 100, 0)
    assert -34 < trade.pnl() < -33  # two thirds of a SOL, bought at 150
    await rig.run(30)
    assert not rig.broker.due()


async def test_a_spot_pair_in_a_break_with_its_orders_ended_gets_its_stop_back_if_it_resumes(spot):
    await spot.open()
    spot.exchange.delist(SOL)
    await spot.run(60)
    assert "NO STOP" in spot.alerts()
    spot.exchange.set_status(SOL, "TRADING")
    await spot.run(320)
    assert (spot.trade.status, len(spot.stops())) == ("open", 1)
    with pytest.raises(UserError, match="Close it instead"):
        write_off(spot.ledger, spot.trade, spot.prices)


async def test_an_announced_delisting_is_told_and_takes_no_entry(futures):
    await futures.open()
    futures.books.market.listings[SOL].delivery_date = to_millis(futures.clock.now()) + 86_400_000
    await futures.run(320)
    assert "delisted at 2026-03-03 12:00 UTC" in futures.alerts()
    futures.close()
    await futures.run(5)
    futures.queue()
    await futures.run(5)
    assert futures.trade.detail == "The exchange delists SOLUSDT at 2026-03-03 12:00 UTC"


@pytest.mark.parametrize("minutes", [-5, -120])
async def test_a_close_goes_at_once_after_the_clock_is_set_back(rig, minutes):
    await rig.open()
    rig.clock.step(minutes=minutes)
    rig.close()
    await rig.run(3)
    assert rig.trade.status == "closed"


@pytest.mark.parametrize("restarts", [False, True])
async def test_stops_are_replaced_and_trail_after_the_clock_is_set_back(rig, restarts):
    await rig.open(trailing_stop_pct=3, take_profit_pct=50)
    rig.clock.step(hours=-2)
    if restarts:
        rig.down_for(5)
    rig.move(160)
    await rig.run(30)
    assert [stop.stop_price for stop in rig.stops()] == [D("155.2")]
    rig.books.owner_cancel(rig.stops()[0])
    rig.exchange.fail_next(Fault.request_lost(), "POST")
    await rig.run(45)
    assert len(rig.stops()) == 1


async def test_a_clock_that_is_set_forward_does_not_end_a_ban_early(rig):
    await rig.open()
    rig.exchange.fail_next(Fault.ban(120))
    await rig.run(15)
    rig.clock.step(hours=1)
    await rig.run(60)
    assert rig.exchange.ignored_retry_after == 0


async def test_a_history_that_cannot_be_read_keeps_no_stop_from_a_position_with_nothing_beside_it(rig):
    await rig.open()
    for order in rig.resting():
        if order.is_open:
            rig.books.owner_cancel(order)
    rig.exchange.hook = lambda request: Fault.http(503) if request.path.endswith("Trades") else None
    rig.down_for(60)
    await rig.run(10)
    assert len(rig.stops()) == 1


async def test_a_restart_with_every_order_standing_reads_no_history(spot):
    await spot.open()
    spot.down_for(60)
    spot.exchange.requests.clear()
    await spot.run(5)
    assert not [request for request in spot.exchange.requests if request.path.endswith("Trades")]


async def test_a_trade_that_was_closed_by_hand_does_not_take_over_a_later_ones_position(futures):
    first = await futures.open()
    backup = futures.back_up()
    futures.move(152)
    futures.books.owner_close(SOL)
    await futures.run(30)
    await futures.open()
    stops = futures.stops()
    futures.restore(backup)
    await futures.run(60)
    ended = futures.ledger.get(first.id)
    assert (ended.close_reason, ended.exit_price, futures.stops()) == ("external", 152, stops)
