"""What the live broker relies on, on every exchange's futures: the real ccxt against its simulator."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.exchanges.venue import (
    BracketRequest,
    OrderHistory,
    OrderRef,
    Rejected,
    Unknown,
    VenueError,
    Wallets,
)
from engine.live.orders import Orders
from tests.engine.live.invariants import Violation, check_at_rest
from tests.engine.live.schedules import play
from tests.standins.matching.faults import Fault
from tests.standins.matching.wire import Reply

TRADE = "sd0123456789ab"


def ref(rig, number=0):
    return OrderRef(rig.symbol, f"{TRADE}e{number}" if number else TRADE)


def bracket(rig, quantity="2", stop=140, target=160, side="sell", number=1):
    stop_id, target_id = f"{TRADE}s{number}", f"{TRADE}t{number + 1}"
    return BracketRequest(
        rig.symbol, side, D(quantity), f"{stop_id}b", stop_id, D(stop), target_id, D(target)
    )


async def long(rig, quantity="2", leverage=1):
    venue = rig.broker.venue
    await venue.prepare(rig.symbol, leverage)
    await venue.place(ref(rig), "buy", D(quantity))
    return venue


def on_the_order(rig, fault):
    rig.exchange.hook = lambda request: fault if request.order_id else None


async def test_a_market_order_is_found_by_our_id_with_its_fills_in_coins(rig):
    venue = await long(rig, "2.37", leverage=5)
    order = await venue.find(ref(rig))
    [fill] = await venue.fills(order)
    assert (order.status, order.filled) == ("filled", D("2.37"))
    assert (fill.side, fill.price, fill.quantity, fill.fee_asset) == ("buy", 150, D("2.37"), rig.quote)
    assert fill.fee == 150 * D("2.37") * rig.books.taker_rate
    assert await venue.trades(rig.symbol, fill.at) == [fill]
    assert await venue.trades(rig.symbol, fill.at + timedelta(milliseconds=1)) == []
    position, holding = rig.books.positions[rig.symbol], await venue.holding(rig.symbol)
    assert (position.amount, position.margin_type, position.leverage) == (D("2.37"), "ISOLATED", 5)
    assert (holding.free, round(holding.liquidation, 2)) == (D("2.37"), D("121.21"))
    assert isinstance(venue, Wallets)
    wallet = await venue.wallet()
    assert wallet.positions == {(rig.symbol, "long"): D("2.37")}
    assert (wallet.total, wallet.free) == (10_000 - fill.fee, 10_000 - fill.fee - D("71.1"))


async def test_a_cancel_gives_what_had_filled_and_may_be_repeated(rig):
    venue = rig.broker.venue
    placed = await venue.place(ref(rig), "buy", D(2), D(140))
    assert (placed.status, placed.filled) == ("open", 0)
    rig.books.fill(rig.books.order(TRADE), "0.5")
    ended = await venue.cancel(ref(rig))
    assert (ended.status, ended.filled, ended.withdrawn) == ("cancelled", D("0.5"), True)
    assert await venue.cancel(placed.ref) == replace(ended, withdrawn=False)


async def test_a_cancel_that_loses_the_race_says_filled_and_one_of_no_order_is_unknown(rig):
    venue = rig.broker.venue
    await venue.place(ref(rig), "buy", D(2), D(140))
    rig.move(139)
    assert (await venue.cancel(ref(rig))).status == "filled"
    assert await venue.find(ref(rig, 9)) is None
    with pytest.raises(Unknown):
        await venue.cancel(ref(rig, 9))


async def test_an_immediate_limit_does_not_rest(rig):
    rig.books.market_liquidity[rig.symbol] = D("0.4")
    order = await rig.broker.venue.place(ref(rig), "buy", D(2), D(151), immediate=True)
    assert (order.status in ("expired", "cancelled"), order.filled, rig.resting()) == (True, D("0.4"), [])


@pytest.mark.parametrize(
    ("side", "price", "fires"), [(1, 139, "stop"), (1, 161, "target"), (-1, 161, "stop"), (-1, 139, "target")]
)
async def test_the_leg_that_the_price_reaches_closes_the_position(rig, side, price, fires):
    venue = rig.broker.venue
    await venue.place(ref(rig), "buy" if side > 0 else "sell", D(2))
    legs = await venue.protect(
        bracket(rig, "2", 150 - 10 * side, 150 + 10 * side, "sell" if side > 0 else "buy")
    )
    assert not (await venue.find(legs.stop.ref)).triggered
    rig.move(price)
    fired = await venue.find(replace(getattr(legs, fires).ref, venue_id=None))
    assert (fired.status, fired.filled, fired.triggered) == ("filled", 2, True)
    [fill] = await venue.fills(fired)
    assert (fill.price, (await venue.holding(rig.symbol)).total) == (price, 0)
    assert (await venue.order_behind(rig.symbol, fill)).client_id == fired.ref.client_id
    other = await venue.cancel((legs.target if fires == "stop" else legs.stop).ref)
    assert (other.filled, other.triggered, rig.resting()) == (0, False, [])


async def test_a_stop_larger_than_its_position_reports_only_what_it_sold(rig):
    venue = await long(rig)
    legs = await venue.protect(bracket(rig))
    await venue.place(ref(rig, 3), "sell", D("0.5"), reduce_only=True)
    rig.move(139)
    rig.clock.advance(seconds=11)
    assert (await venue.find(legs.stop.ref)).filled == D("1.5")
    assert rig.books.positions[rig.symbol].amount == 0


async def test_open_orders_are_listed_under_our_ids(rig):
    venue = await long(rig)
    room = await venue.free_brackets(rig.symbol)
    await venue.protect(bracket(rig))
    await venue.place(OrderRef(rig.symbol, f"{TRADE}e3r0a1f"), "buy", D(1), D(130))
    assert isinstance(venue, OrderHistory)
    listed = await venue.open_orders(rig.symbol)
    assert {(one.client_id[14:], one.side, one.type, one.quantity, one.price) for one in listed} == {
        ("s1", "sell", "stop", 2, 140),
        ("t2", "sell", "limit", 2, 160),
        ("e3r0a1f", "buy", "limit", 1, 130),
    }
    assert set(await venue.open_orders()) == set(listed)
    assert await venue.open_orders(f"ETH{rig.quote}") == []
    assert await venue.free_brackets(rig.symbol) == room - (rig.name in ("binance", "bybit"))


async def test_refusals_have_their_reasons(rig):
    async def reason(call):
        with pytest.raises(Rejected) as refusal:
            await call
        return refusal.value.reason

    venue = await long(rig)
    assert await reason(venue.protect(bracket(rig, stop=155))) == "price_passed"
    assert await reason(venue.place(ref(rig, 4), "buy", D(100))) == "balance"
    assert await reason(venue.place(ref(rig, 5), "buy", D(1), reduce_only=True)) == "nothing_to_reduce"
    assert await reason(venue.rules(f"NONE{rig.quote}")) == "market_closed"
    assert await reason(venue.prepare(f"ETH{rig.quote}", 99)) == "other"
    legs = await venue.protect(bracket(rig, target=145, number=6))
    assert (legs.stop.status, legs.target, legs.target_error.reason) == ("open", None, "price_passed")


@pytest.mark.parametrize("fault", ["reply lost", "timeout", "page", "empty", "odd"])
async def test_an_order_with_no_clear_answer_is_unknown_and_sent_once(rig, fault):
    faults = {"reply lost": Fault.reply_lost(), "page": Fault.http(200, executes=True)}
    faults |= {"empty": Fault(True, Reply(200, {})), "odd": Fault(True, Reply(400, ["?"]))}
    on_the_order(rig, (rig.exchange.faults | faults)[fault])
    with pytest.raises(Unknown):
        await rig.broker.venue.place(ref(rig), "buy", D(2))
    assert sum(bool(request.order_id) for request in rig.exchange.requests) == 1
    assert (await rig.broker.venue.find(ref(rig))).filled == 2


async def test_an_order_cannot_arrive_once_it_has_been_given_up(rig):
    on_the_order(rig, Fault.late(rig.broker.venue.settles_within.total_seconds() - 5))
    with pytest.raises(Unknown):
        await rig.broker.venue.place(ref(rig), "buy", D(2))
    rig.down_for(60)
    assert rig.books.orders == []


async def test_a_ban_is_sat_out(rig):
    venue = await long(rig)
    rig.exchange.fail_next(rig.exchange.faults["ban"])
    with pytest.raises(VenueError) as banned:
        await venue.holding(rig.symbol)
    with pytest.raises(Rejected, match="no calls until") as held:
        await venue.protect(bracket(rig))
    assert (held.value.passing, held.value.retry_at) == (True, banned.value.retry_at)
    rig.clock.advance(seconds=(banned.value.retry_at - rig.clock.now()).total_seconds())
    assert ((await venue.holding(rig.symbol)).total, rig.exchange.ignored_retry_after) == (2, 0)


async def test_funding_is_negative_when_we_pay_and_is_read_across_weeks(rig):
    venue, began = await long(rig), rig.clock.now()
    for days in (9, 1):
        rig.clock.advance(days=days)
        rig.books.pay_funding()
    payments = await venue.funding(rig.symbol, began)
    assert [(one.amount, (one.at - began).days) for one in payments] == [(D("-0.03"), 9), (D("-0.03"), 10)]
    assert len({one.payment_id for one in payments}) == 2
    assert [fill.quantity for fill in await venue.trades(rig.symbol, began)] == [2]


async def test_long_histories_are_read_whole(newer):
    venue, count = newer.broker.venue, 2100 if newer.name == "hyperliquid" else 230
    newer.books.wallet *= 10
    await venue.place(ref(newer), "buy", D(count) / 100, D(140))
    for _ in range(count):
        newer.books.fill(newer.books.order(TRADE), "0.01")
        newer.clock.advance(seconds=0.0004)
    fills = await venue.fills(await venue.find(ref(newer)))
    assert [fill.trade_id for fill in fills] == list(map(newer.books.trade_id, newer.books.trades))


@pytest.mark.parametrize("rig", ["binance", "bybit", "okx"], indirect=True)
async def test_hedge_mode_keeps_a_long_and_a_short_apart(rig):
    rig.books.hedge_mode, began = True, rig.clock.now()
    venue = await long(rig, leverage=2)
    await venue.place(ref(rig, 1), "sell", D(3))
    await venue.place(ref(rig, 2), "buy", D("0.5"), reduce_only=True)
    rig.books.pay_funding()
    holding = await venue.holding(rig.symbol)
    assert (holding.of("long").total, holding.of("short").total) == (2, D("2.5"))
    assert holding.of("long").liquidation < 150 < holding.of("short").liquidation
    assert [fill.position for fill in await venue.trades(rig.symbol, began)] == ["long", "short", "short"]
    paid = {one.position: one.amount for one in await venue.funding(rig.symbol, began)}
    assert (paid, (await venue.account()).hedge_mode) == ({"long": D("-0.03"), "short": D("0.0375")}, True)


async def test_a_sound_account_has_no_problem(rig):
    facts = await rig.broker.venue.account()
    assert (facts.can_trade, facts.can_withdraw, facts.hedge_mode) == (True, False, False)
    assert (facts.cash, facts.problem) == (10_000, None)
    assert not any(request.is_write for request in rig.exchange.requests)


async def test_a_write_refused_for_its_time_is_not_repeated_and_the_next_one_is_on_time(newer):
    venue = await long(newer)
    newer.exchange.drift = 40
    with pytest.raises(Rejected) as refusal:
        await venue.protect(bracket(newer))
    assert (refusal.value.reason, newer.resting()) == ("clock", [])
    await venue.protect(bracket(newer, number=3))
    assert len(newer.resting()) == 2


async def test_a_failed_read_before_an_order_means_that_it_was_not_sent(newer):
    newer.exchange.outage = Fault.http(503)
    with pytest.raises(Rejected) as refusal:
        await newer.broker.venue.place(ref(newer), "buy", D(2))
    assert refusal.value.reason == "unreachable"


async def test_a_ladder_with_leverage_is_followed_to_its_last_target(rig):
    posted = {"entry": [146, 148], "entries": [148, 146], "stop": 140, "targets": [155, 160]}
    rig.queue(posted=posted, entries="ladder", leverage=3, stop_after_target="entry", follow_updates=True)
    for price in (150, 148, 146, 155):
        rig.move(price)
        await rig.run(22)
        check_at_rest(rig)
    assert [stop.stop_price for stop in rig.stops()] == [D("146.99")]
    rig.follow_up(close_percent=50)
    await rig.run(12)
    rig.move(160)
    await rig.run(40)
    check_at_rest(rig)
    assert (rig.trade.close_reason, len(rig.trade.exit_fills), rig.alerts()) == ("take_profit", 3, "")


async def test_a_close_by_hand_is_booked_and_blocks_nothing(rig):
    await rig.open()
    rig.books.owner_close(rig.symbol)
    await rig.run(40)
    check_at_rest(rig)
    assert (rig.trade.close_reason, rig.events("guard_blocked")) == ("external", [])
    assert "placed again" not in rig.alerts()


async def test_random_schedules_break_no_invariant(newer):
    once_failed = {"bybit": [1240, 2177], "okx": [1306], "hyperliquid": [350, 487, 1021, 1219]}
    assert await play([*range(12), *once_failed[newer.name]], newer.name) == {}


async def test_a_broker_that_takes_an_unknown_order_for_lost_is_caught(newer, monkeypatch):
    def assume_lost(self, executor_id, error, order):
        self._ledger.update_order(executor_id, order.id, "lost")

    monkeypatch.setattr(Orders, "_failed", assume_lost)
    faults = [Fault.reply_lost()]
    newer.exchange.hook = lambda request: faults.pop() if faults and request.order_id else None
    newer.queue()
    await newer.run(30)
    with pytest.raises(Violation, match="has no stop"):
        check_at_rest(newer)


async def test_a_sale_is_not_booked_before_the_entry_that_it_sold(newer):
    newer.queue()
    backup = newer.back_up()
    await newer.run(3)
    newer.close()
    await newer.run(3)
    newer.restore(backup)
    find, failures = newer.broker.venue.find, [Unknown("No answer")]

    async def entry_read_late(ref):
        if ref.client_id == newer.id and failures:
            raise failures.pop()
        return await find(ref)

    newer.broker.venue.find = entry_read_late
    await newer.run(60)
    check_at_rest(newer)
    assert (newer.trade.status, failures, "leftover" in newer.alerts()) == ("closed", [], False)


async def test_a_clock_set_back_during_a_hold_does_not_put_a_trade_to_sleep(newer):
    await newer.open()

    async def held(ref):
        until = newer.clock.now() + timedelta(seconds=1)
        newer.clock.step(seconds=-7200)
        raise Rejected("Wait", "rate_limit", retry_at=until)

    newer.broker.venue.find = held
    assert await newer.broker.step(newer.id) <= 30
