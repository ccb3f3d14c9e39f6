from decimal import Decimal as D

import pytest

from engine.errors import Refusal
from engine.prices import Candle
from tests.engine.live.invariants import check_at_rest
from tests.engine.live.rig import SOL
from tests.standins.binance import Fault


def posts(rig):
    return [request for request in rig.exchange.requests if request.method == "POST"]


async def test_the_entry_is_a_limit_under_the_signal_id_and_is_stored_before_it_is_sent(rig):
    stored = []

    def look(request):
        for name, value in request.params.items():
            if "clientorderid" in name.lower() or name == "clientAlgoId":
                orders = rig.trade.orders
                stored.append(value in {order.id for order in orders} | {f"{order.id}b" for order in orders})

    rig.exchange.hook = look
    trade = await rig.open()
    [entry] = rig.sent("BUY")
    assert (entry.type, entry.placed_as, entry.price) == ("LIMIT", trade.id, D("150.15"))
    assert len(stored) >= 3
    assert all(stored)
    assert (trade.entry_price, trade.stop_loss, trade.targets) == (150, D("142.5"), (165,))
    assert [stop.stop_price for stop in rig.stops()] == [D("142.5")]


async def test_an_unfilled_limit_is_polled_for_its_time_and_then_topped_up_under_a_new_id(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue()
    await rig.run(99)
    assert [order.status for order in rig.sent("BUY")] == ["NEW"]
    await rig.run(2)
    limit, top_up = rig.sent("BUY")
    assert (limit.status, top_up.time_in_force, top_up.filled) == ("CANCELED", "IOC", limit.quantity)
    assert top_up.placed_as == rig.trade.orders[1].id != rig.id
    check_at_rest(rig)


async def test_a_partial_fill_is_topped_up_and_protected_at_once(rig):
    rig.books.limit_liquidity[SOL] = D("0.3")
    rig.queue()
    await rig.run(0.1)
    assert rig.trade.quantity == rig.sent("BUY")[0].quantity
    check_at_rest(rig)


async def test_a_cancel_that_loses_the_race_counts_as_a_fill(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue(entry_poll_attempts=1, entry_poll_seconds=2)
    await rig.run(1)
    [limit] = rig.sent("BUY")

    def fill_first(request):
        if request.method == "DELETE" and limit.is_open:
            rig.books.fill(limit, limit.remaining)

    rig.exchange.hook = fill_first
    await rig.run(5)
    assert (rig.trade.status, rig.sent("BUY")) == ("open", [limit])
    check_at_rest(rig)


async def test_a_top_up_under_the_minimum_is_skipped_and_the_rest_protected(rig):
    rig.books.limit_liquidity[SOL] = D("0.65")
    assert (await rig.open()).quantity == D("0.65")
    assert len(rig.sent("BUY")) == 1
    check_at_rest(rig)


async def test_no_top_up_chases_a_price_past_the_slippage_cap(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue()
    await rig.run(1)
    rig.move(153)
    await rig.run(110)
    assert (rig.trade.status, rig.books.trades) == ("cancelled", [])
    assert "more than 1%" in rig.trade.detail


@pytest.mark.parametrize("fault", [Fault.reply_lost(), Fault.killed(executes=True), Fault.late(4)])
async def test_a_top_up_whose_reply_is_lost_is_not_bought_again_though_reads_lag(rig, fault):
    rig.books.limit_liquidity[SOL], rig.books.read_lag = D("0.3"), 8
    rig.exchange.hook = lambda request: fault if request.params.get("timeInForce") == "IOC" else None
    rig.queue()
    await rig.run(60)
    assert rig.trade.quantity == rig.sent("BUY")[0].quantity
    check_at_rest(rig)


async def test_a_restart_finds_a_partly_filled_entry_cancels_it_and_protects_the_part(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue()
    await rig.run(1)
    rig.books.fill(rig.sent("BUY")[0], "0.3")
    rig.down_for(3600)
    await rig.run(1)
    assert (rig.trade.status, rig.trade.quantity, len(rig.sent("BUY"))) == ("open", D("0.3"), 1)
    check_at_rest(rig)


async def test_an_entry_renamed_by_a_cancel_whose_reply_was_lost_is_still_found(spot):
    spot.books.limit_liquidity[SOL] = D("0.3")
    spot.exchange.fail_next(Fault.killed(executes=True), "DELETE")
    await spot.open()
    assert spot.sent("BUY")[0].client_id != spot.id
    assert spot.trade.quantity == D("0.666")
    check_at_rest(spot)


async def test_an_entry_cancelled_by_hand_before_its_id_was_learnt_is_found_by_its_terms(spot):
    spot.books.limit_liquidity[SOL] = D("0.3")
    spot.exchange.fail_next(Fault.reply_lost(), "POST", "/order")
    spot.queue()
    await spot.run(0.1)
    spot.books.owner_cancel(spot.sent("BUY")[0])
    spot.books.owner_order(SOL, "BUY", "0.666")
    await spot.run(30)
    assert (spot.trade.quantity, len(spot.sent("BUY"))) == (D("0.3"), 1)
    check_at_rest(spot)


@pytest.mark.parametrize("ending", ["owner_cancel", "expire"])
@pytest.mark.parametrize(("filled", "status"), [("0", "cancelled"), ("0.3", "open")])
async def test_an_entry_ended_on_the_exchange_keeps_its_fill_and_is_not_topped_up(
    rig, ending, filled, status
):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue()
    await rig.run(1)
    [limit] = rig.sent("BUY")
    if D(filled):
        rig.books.fill(limit, filled)
    getattr(rig.books, ending)(limit)
    await rig.run(3)
    assert (rig.trade.status, rig.trade.quantity, rig.sent("BUY")) == (status, D(filled), [limit])
    check_at_rest(rig)


@pytest.mark.parametrize("code", [-1000, -1001, -1006, -1007])
async def test_an_error_that_may_have_executed_is_looked_up_and_never_resent(rig, code):
    rig.exchange.fail_next(Fault.error(code, executes=True), "POST", "/order")
    await rig.open()
    assert len(rig.sent("BUY")) == 1


async def test_an_unknown_order_blocks_its_symbol_until_it_is_settled(spot):
    spot.exchange.fail_next(Fault.request_lost(), "POST", "/order")
    first = spot.queue()
    await spot.run(10)
    with pytest.raises(Refusal, match="outcome of an order on SOLUSDT is unknown"):
        spot.queue(agent="beta")
    assert [block.guard for block in spot.engine.guards.state(spot.account()).blocks] == ["unknown_order"]
    await spot.open(symbol="ETHUSDT")
    await spot.run(10)
    assert [order.status for order in spot.ledger.get(first).orders] == ["lost"]
    assert not spot.engine.guards.state(spot.account()).blocks


async def test_an_entry_that_cannot_be_found_is_never_sent_again(rig):
    rig.exchange.fail_next(Fault.request_lost(), "POST", "/order")
    rig.queue()
    await rig.run(320)
    assert (rig.trade.status, len(rig.trade.orders), rig.books.orders) == ("failed", 1, [])
    assert "not sent again" in rig.alerts()


@pytest.mark.parametrize("answered", [True, False])
@pytest.mark.parametrize("downtime", [0, 600])
async def test_an_entry_that_the_exchange_hides_for_a_minute_is_adopted_and_protected(
    rig, answered, downtime
):
    rig.books.read_lag = 60
    if not answered:
        rig.exchange.fail_next(Fault.reply_lost(), "POST", "/order")
    rig.queue()
    await rig.run(30)
    rig.down_for(downtime)
    await rig.run(100)
    assert (rig.trade.status, len(rig.sent("BUY")), len(rig.stops())) == ("open", 1, 1)
    check_at_rest(rig)


async def test_a_hidden_top_up_that_shows_after_the_close_is_sold_too(spot):
    def hide(request):
        if request.params.get("timeInForce") == "IOC":
            spot.books.read_lag = 60
            return Fault.reply_lost()
        return None

    spot.books.limit_liquidity[SOL], spot.exchange.hook = D("0.3"), hide
    spot.queue()
    await spot.run(5)
    spot.close()
    await spot.run(200)
    assert (spot.trade.status, spot.trade.quantity) == ("closed", D("0.666"))
    assert spot.books.balances["SOL"] < D("0.001")
    check_at_rest(spot)


@pytest.mark.parametrize(("side", "jump"), [("long", 153), ("short", 147)])
async def test_a_price_that_jumps_after_the_quote_cannot_fill_the_top_up_past_its_cap(futures, side, jump):
    def move(request):
        if request.path.endswith("/order") and request.method == "POST" and futures.books.trades:
            futures.move(jump)

    futures.books.limit_liquidity[SOL], futures.exchange.hook = D("0.3"), move
    trade = await futures.open(side)
    assert (trade.quantity, trade.entry_price, len(futures.sent(trade.entry_side.upper()))) == (
        D("0.3"),
        150,
        2,
    )
    check_at_rest(futures)


async def test_a_refused_entry_fails_with_the_exchanges_reason(spot):
    spot.books.balances["USDT"] = D(5)
    spot.queue()
    await spot.run(1)
    assert spot.trade.status == "failed"
    assert "insufficient balance" in spot.trade.detail


async def test_an_entry_queued_before_downtime_is_dropped(rig):
    rig.queue()
    rig.down_for(600)
    await rig.run(1)
    assert (rig.trade.status, posts(rig)) == ("failed", [])


async def test_no_entry_is_sent_before_what_was_open_has_been_reconciled(spot):
    await spot.open()
    spot.down_for(5)
    spot.exchange.hook = lambda request: Fault.http() if "orderId" in request.params else None
    spot.queue(symbol="ETHUSDT")
    await spot.run(10)
    assert not spot.trade.orders
    spot.exchange.hook = None
    await spot.run(10)
    assert spot.trade.status == "open"


async def test_a_pause_during_the_checks_sends_nothing(rig):
    rig.queue()
    rig.exchange.hook = lambda request: (
        rig.engine.cancel_entries("alpha", "paused") if "book" in request.path else None
    )
    await rig.run(2)
    assert (rig.trade.status, rig.books.orders) == ("cancelled", [])


async def test_a_pause_cancels_a_resting_entry(rig):
    rig.books.limit_liquidity[SOL] = 0
    rig.queue()
    await rig.run(1)
    rig.engine.cancel_entries("alpha", "paused")
    await rig.run(1)
    assert (rig.trade.status, rig.resting(), rig.books.trades) == ("cancelled", [], [])


async def test_an_entry_behind_a_close_starts_once_flat(futures):
    first = await futures.open()
    futures.close()
    await futures.open("short")
    assert futures.ledger.get(first.id).status == "closed"
    assert futures.books.positions[SOL].amount == -futures.trade.quantity
    check_at_rest(futures)


async def test_an_entry_waits_for_its_approval_and_then_for_its_zone(rig):
    rig.queue(posted={"entry": [140, 142], "stop": 135, "targets": [160]}, approval=True)
    await rig.run(90)
    assert posts(rig) == []
    rig.engine.approve(rig.account(), rig.id)
    await rig.run(90)
    assert (rig.trade.waiting_for, [order.price for order in rig.resting()]) == ("zone", [142])
    rig.move(141)
    await rig.run(1)
    assert (rig.trade.entry_price, rig.trade.stop_loss, rig.trade.targets) == (142, 135, (160,))


async def test_a_breakout_whose_stop_came_during_downtime_is_dropped(rig):
    rig.queue(posted={"entry": [155, 157], "stop": 135})
    await rig.run(1)
    rig.down_for(600)
    rig.prices.missed_candles = [Candle.flat(D(134), rig.clock.now())]
    rig.move(156)
    await rig.run(2)
    assert (rig.trade.status, rig.trade.detail) == ("cancelled", "The posted stop came before the entry")


@pytest.mark.parametrize(
    ("terms", "named"),
    [
        ({"stop_loss_pct": 25}, "price band"),
        ({"take_profit_pct": 150}, "price band"),
        ({"position_cost": D("5.2")}, "position_cost"),
    ],
)
async def test_nothing_is_bought_that_could_not_be_protected(spot, terms, named):
    spot.queue(**terms)
    await spot.run(1)
    assert (spot.trade.status, posts(spot)) == ("failed", [])
    assert named in spot.trade.detail


async def test_a_symbols_status_and_filters_are_read_afresh_for_each_entry(rig):
    await rig.open()
    rig.close()
    await rig.run(2)
    rig.books.market.listings[SOL].step = D("0.1")
    assert (await rig.open()).quantity == D("0.6")
    rig.exchange.set_status("ETHUSDT", "HALT")
    rig.queue(symbol="ETHUSDT")
    await rig.run(1)
    assert "not trading" in rig.trade.detail
    assert {request.params["recvWindow"] for request in posts(rig)} == {"5000"}


async def test_a_short_on_spot_is_refused_with_the_setting_that_allows_it(spot):
    with pytest.raises(Refusal, match="market: futures"):
        spot.queue("short")


async def test_a_futures_short_is_isolated_at_1x_with_reduce_only_legs(futures):
    trade = await futures.open("short")
    position = futures.books.positions[SOL]
    assert (position.amount, position.margin_type, position.leverage) == (-trade.quantity, "ISOLATED", 1)
    legs = [(leg.type, leg.side, leg.stop_price, leg.reduce_only) for leg in futures.resting()]
    assert legs == [("STOP_MARKET", "BUY", D("157.5"), True), ("TAKE_PROFIT_MARKET", "BUY", 135, True)]


async def test_a_bundled_contract_resolves_with_its_posted_prices_scaled(futures):
    trade = await futures.open(symbol="pepe/usdt", posted={"stop": "0.0000095", "targets": ["0.0000121"]})
    assert trade.symbol == "1000PEPEUSDT"
    assert [leg.stop_price for leg in futures.resting(symbol=trade.symbol)] == [D("0.0095"), D("0.0121")]


async def test_two_agents_never_share_a_futures_symbol(futures):
    futures.queue()
    with pytest.raises(Refusal, match="alpha already trades SOLUSDT"):
        futures.queue("short", agent="beta")


async def test_a_futures_symbol_where_the_owner_has_a_position_is_left_alone(futures):
    futures.books.owner_order(SOL, "BUY", 1)
    futures.queue()
    await futures.run(1)
    assert (futures.trade.status, posts(futures)) == ("failed", [])


@pytest.mark.parametrize("filled", ["0", "0.3"])
async def test_a_cancel_withdraws_the_rest_and_keeps_what_has_filled_with_its_stop(rig, filled):
    rig.books.limit_liquidity[SOL] = D(filled)

    def cancel_as_the_order_arrives(request):
        if request.method == "POST" and rig.trade.orders and not rig.trade.expires_at:
            rig.engine.close_position("alpha", SOL, "cancel", only_unfilled=True)

    rig.exchange.hook = cancel_as_the_order_arrives
    rig.queue()
    await rig.run(5)
    rig.restart()
    await rig.run(200)
    assert [order.status for order in rig.sent("BUY")] == ["CANCELED"]
    assert (rig.trade.quantity, rig.trade.exit_fills) == (D(filled), [])
    assert (rig.trade.status, len(rig.stops())) == (("open", 1) if D(filled) else ("cancelled", 0))
    check_at_rest(rig)
