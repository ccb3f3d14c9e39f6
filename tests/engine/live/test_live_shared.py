"""Several trades on one futures position, and a long beside a short in hedge mode."""

import random
from decimal import Decimal as D

import pytest

from engine.live import funding, outside
from engine.live.turn import TradeTurn
from engine.trading.executors import Executor
from engine.trading.terms import Terms
from tests.engine.live.rig import SOL
from tests.engine.live.schedules import FAULTS
from tests.standins.binance import Fault


@pytest.fixture(params=["one-way", "hedge"])
def rig(request, futures):
    futures.books.hedge_mode = request.param == "hedge"
    return futures


@pytest.fixture
def hedged(futures):
    futures.books.hedge_mode = True
    return futures


async def enter(rig, quantity, stop, target, side="long", *, leverage=1, rests_at=None):
    """Through the ledger, so that the test decides its size and levels."""
    name, now = rig.ledger.new_id("live"), rig.clock.now()
    trade = Executor(
        name, "position", "alpha", "live", "futures", SOL, side, "queued", "a call", D(100), Terms(), now
    )
    rig.ledger.create(trade, [])
    await rig.broker.venue.prepare(SOL, leverage)
    await rig.broker.orders.place(name, "entry", trade.entry_side, D(quantity), rests_at)
    if rests_at is None:
        rig.ledger.open(name, now, D(stop), (D(target),))
        await rig.run(5)
    return name


def turn_of(rig, name):
    broker = rig.broker
    return TradeTurn(
        name, rig.ledger, rig.engine.guards, broker.venue, broker.orders, rig.prices, None, True, {}
    )


def long_side(rig):
    return "LONG" if rig.books.hedge_mode else "BOTH"


def sales(rig, name):
    trade = rig.ledger.get(name)
    sold = (order for order in trade.orders if order.side == trade.exit_side)
    return [(order.role, fill.quantity, fill.price) for order in sold for fill in order.fills]


def stops(rig):
    return [(order.quantity, order.stop_price) for order in rig.stops()]


def while_down(rig, *prices):
    for price in prices:
        rig.clock.advance(seconds=60)
        rig.exchange.set_price(SOL, price)
    rig.down_for(60)


def assert_totals(rig):
    """No trade is below zero, and quantities and money are the exchange's."""
    trades, held = rig.executors(), rig.books.held(SOL)
    assert all(trade.held >= 0 and (trade.active or not trade.held) for trade in trades)
    assert sum(trade.direction * trade.held for trade in trades) == sum(one.amount for _, _, one in held)
    price = rig.books.market.last(SOL)
    equity = rig.books.wallet + sum(one.amount * (price - one.entry) for _, _, one in held)
    assert abs(sum(trade.pnl(price) for trade in trades) - (equity - 10_000)) < D("1e-6")


@pytest.mark.parametrize("trouble", ["none", "lag", "hidden", "unnamed"])
@pytest.mark.parametrize(("price", "role"), [(144, "stop"), (161, "target")])
async def test_a_neighbours_own_exit_is_never_taken_for_a_sale_by_hand(rig, trouble, price, role):
    first, second = await enter(rig, 1, 130, 170), await enter(rig, 1, 145, 160)
    own, theirs = rig.resting()[:2], rig.resting()[2:]
    rig.books.read_lag = 9 if trouble == "lag" else 0
    rig.books.hidden |= set(theirs if trouble == "hidden" else ())
    rig.books.names_fired_orders = trouble != "unnamed"
    rig.streaming = False
    rig.exchange.wick(SOL, price)
    await rig.run(120)
    assert (sales(rig, first), rig.resting()) == ([], own)
    assert sales(rig, second) == [(role, 1, 145 if role == "stop" else 160)]
    assert_totals(rig)


async def test_a_stop_that_reads_miss_does_not_claim_a_neighbours_sale(rig):
    first, second = await enter(rig, 1, 130, 170), await enter(rig, 1, 145, 160)
    rig.books.hidden |= set(rig.resting())
    rig.exchange.wick(SOL, 144)
    await rig.run(120)
    assert (sales(rig, first), sales(rig, second)) == ([], [("stop", 1, 145)])
    assert stops(rig) == [(1, 130)]
    assert_totals(rig)


@pytest.mark.parametrize(
    ("closed", "from_first", "from_second", "standing"),
    [("0.4", "0.4", 0, ["0.6", 2]), (1, 1, 0, [2]), ("1.5", 1, "0.5", ["1.5"]), (3, 1, 2, [])],
)
async def test_a_close_by_hand_is_booked_once_on_the_oldest_first(
    rig, closed, from_first, from_second, standing
):
    first, second = await enter(rig, 1, 130, 170), await enter(rig, 2, 135, 175)
    rig.move(152)
    rig.books.owner_close(SOL, closed, long_side(rig))
    await rig.run(90)
    for name, part in ((first, from_first), (second, from_second)):
        assert sales(rig, name) == ([("external", D(part), 152)] if part else [])
    assert sorted(size for size, _ in stops(rig)) == list(map(D, standing))
    assert_totals(rig)


async def test_a_close_by_hand_and_a_neighbours_stop_are_told_apart(rig):
    first, second = await enter(rig, 2, 130, 170), await enter(rig, 1, 145, 160)
    rig.books.read_lag = 9
    rig.books.owner_close(SOL, 1, long_side(rig))
    await rig.run(12)
    rig.exchange.wick(SOL, 144)
    await rig.run(90)
    assert (sales(rig, first), sales(rig, second)) == ([("external", 1, 150)], [("stop", 1, 145)])
    assert_totals(rig)


async def test_a_liquidation_is_shared_out_once(rig):
    names = [await enter(rig, size, 120, 170, leverage=10) for size in (1, 2)]
    while_down(rig, 136)
    await rig.run(90)
    assert [sales(rig, name) for name in names] == [[("external", 1, 135)], [("external", 2, 135)]]
    assert (rig.ledger.active(), rig.resting()) == ([], [])
    assert_totals(rig)


@pytest.mark.parametrize(("prices", "own"), [((160, 145), "target"), ((145, 160), "stop")])
@pytest.mark.parametrize("size", [1, 3])
async def test_a_leftover_leg_that_sold_another_trades_quantity_is_booked_there(rig, prices, own, size):
    other, sold_twice = await enter(rig, size, 130, 170), await enter(rig, 1, 145, 160)
    while_down(rig, *prices)
    await rig.run(90)
    assert sales(rig, sold_twice) == [(own, 1, prices[0])]
    assert sales(rig, other) == [("external", 1, prices[1])]
    assert rig.ledger.get(sold_twice).close_reason == {"target": "take_profit", "stop": "stop_loss"}[own]
    assert stops(rig) == ([(2, 130)] if size == 3 else [])
    assert rig.alerts().count("closed 1 more than the trade held") == 1
    assert rig.alerts().count("another trade's leftover order") == 1
    assert_totals(rig)


async def test_one_fill_is_split_where_a_trade_held_only_part_of_it(rig):
    first, second = await enter(rig, 1, 145, 160), await enter(rig, 2, 130, 170)
    [target] = [order for order in rig.resting("PROFIT") if order.stop_price == 160]
    rig.books.market_liquidity[SOL] = D("0.4")
    rig.exchange.wick(SOL, 160)
    del rig.books.market_liquidity[SOL]
    while_down(rig, 145)
    await rig.run(90)
    assert target.child.filled == D("0.4")
    assert sales(rig, first) == [("stop", D("0.6"), 145), ("target", D("0.4"), 160)]
    assert sales(rig, second) == [("external", D("0.4"), 145)]
    assert_totals(rig)


async def test_a_leftover_leg_that_sold_the_owners_position_leaves_the_trade_at_zero(futures):
    name = await enter(futures, 1, 145, 160)
    futures.books.owner_order(SOL, "BUY", 5)
    while_down(futures, 145, 160)
    await futures.run(30)
    assert (sales(futures, name), futures.ledger.get(name).status) == ([("stop", 1, 145)], "closed")
    assert "closed 1 more than the trade held" in futures.alerts()


async def test_a_sale_by_hand_from_before_a_trade_began_still_finds_its_place(rig):
    first = await enter(rig, 1, 140, 170)
    second = await enter(rig, 1, 0, 0, rests_at=D(145))
    rig.books.owner_close(SOL, None, long_side(rig))
    while_down(rig, 145, 140)
    await rig.broker.orders.refresh(second)
    rig.ledger.open(second, rig.clock.now(), D(130), (D(170),))
    await rig.run(90)
    assert (sales(rig, first), sales(rig, second)) == ([("stop", 1, 140)], [("external", 1, 150)])
    assert_totals(rig)


async def test_in_hedge_mode_the_other_side_is_no_part_of_a_position(hedged):
    long, short = await enter(hedged, 1, 130, 170), await enter(hedged, 1, 175, 125, "short")
    await hedged.run(60)
    turn = turn_of(hedged, long)
    assert ([one.id for one in turn.sharers], len(turn.neighbours)) == ([long], 2)
    assert not await outside.reconcile(turn, await turn.rules())
    hedged.move(151)
    hedged.books.owner_order(SOL, "SELL", 1, positionSide="SHORT")
    hedged.move(152)
    hedged.books.owner_close(SOL, None, "LONG")
    await hedged.run(60)
    assert [fill.price for fill in await turn.trades(turn.executor.created_at)] == [150, 152]
    assert (sales(hedged, long), sales(hedged, short)) == ([("external", 1, 152)], [])
    assert stops(hedged) == [(1, 175)]


async def test_funding_is_split_between_the_trades_that_held_then_ended_ones_too(rig):
    rig.books.market.funding_rate = D("0.00010001")
    first, second = await enter(rig, 1, 145, 170), await enter(rig, 2, 130, 170)
    rig.books.pay_funding()
    await rig.run(1)
    third = await enter(rig, 4, 130, 170)
    rig.exchange.wick(SOL, 145)
    await rig.run(60)
    rig.books.pay_funding()
    await rig.run(1300)
    each = D("-0.0150015")
    assert [rig.ledger.get(name).funding for name in (first, second, third)] == [each, 4 * each, 4 * each]
    assert_totals(rig)


async def test_the_parts_of_a_payment_add_up_and_are_booked_once(rig):
    names = [await enter(rig, 1, 130, 170) for _ in range(3)]
    rig.books.pay_funding()
    rig.books.funding[0]["income"] = "-0.01"
    for name in names * 2:
        await funding.book(turn_of(rig, name))
    parts = sorted(rig.ledger.get(name).funding for name in names)
    assert parts == [D("-0.00333334"), D("-0.00333333"), D("-0.00333333")]


async def test_a_neighbours_fill_that_is_not_booked_yet_takes_its_part_of_the_funding(rig):
    first, second = await enter(rig, 1, 130, 170), await enter(rig, 2, 0, 0, rests_at=D(145))
    rig.exchange.wick(SOL, 145)
    rig.clock.advance(seconds=60)
    rig.books.pay_funding()
    await funding.book(turn_of(rig, first))
    assert [rig.ledger.get(name).funding for name in (first, second)] == [D("-0.015"), D("-0.03")]


@pytest.mark.parametrize("size", [1, 2])
async def test_in_hedge_mode_the_long_pays_and_the_short_is_paid(hedged, size):
    long, short = await enter(hedged, size, 130, 170), await enter(hedged, 1, 175, 125, "short")
    hedged.books.pay_funding()
    await hedged.run(700)
    assert [hedged.ledger.get(name).funding for name in (long, short)] == [size * D("-0.015"), D("0.015")]
    assert_totals(hedged)


async def test_the_funding_of_the_owners_own_short_is_not_the_longs(hedged):
    long = await enter(hedged, 1, 130, 170)
    hedged.books.owner_order(SOL, "SELL", 5, positionSide="SHORT")
    hedged.books.pay_funding()
    await hedged.run(700)
    assert hedged.ledger.get(long).funding == D("-0.015")


async def test_a_ladder_claims_room_for_one_stop(futures):
    held, ladder = await enter(futures, 1, 130, 170), await enter(futures, 1, 0, 0, rests_at=D(145))
    for price in (144, 143):
        await futures.broker.orders.place(ladder, "entry", "buy", D(1), D(price))
    turn = turn_of(futures, held)
    assert await turn.room(await turn.rules()) == 11


async def test_a_restart_in_hedge_mode_restores_a_stop_though_the_mode_cannot_be_read(hedged):
    await enter(hedged, 1, 130, 170)
    hedged.books.owner_cancel(hedged.stops()[0])
    unreadable = ("dual", "positionRisk")
    hedged.exchange.hook = lambda request: Fault.http() if request.path.endswith(unreadable) else None
    hedged.down_for(60)
    await hedged.run(2)
    assert stops(hedged) == [(1, 130)]


@pytest.mark.parametrize("seed", range(10))
async def test_totals_and_stops_survive_wicks_closes_by_hand_downtime_and_faults(rig, seed):
    chance = random.Random(seed)
    for _ in range(3):
        stop, target = chance.randrange(135, 148), chance.randrange(153, 166)
        terms = (target, stop, "short") if rig.books.hedge_mode and chance.random() < 0.3 else (stop, target)
        await enter(rig, chance.choice((1, 1, 2)), *terms)
    rig.books.read_lag = chance.choice((0, 2, 8))
    faults = list(FAULTS.values())
    rig.exchange.hook = lambda _: chance.choice(faults) if chance.random() < 0.02 else None
    for _ in range(6):
        action, held = chance.random(), rig.books.held(SOL)
        if action < 0.6:
            rig.exchange.wick(SOL, chance.randrange(138, 163))
        elif action < 0.8 and held:
            _, side, position = chance.choice(held)
            rig.books.owner_close(SOL, min(abs(position.amount), D(chance.choice(("0.5", "1")))), side)
        else:
            rig.clock.advance(seconds=1)
            rig.books.pay_funding()
            rig.clock.advance(seconds=1)
        if chance.random() < 0.4:
            rig.down_for(60)
        else:
            await rig.run(chance.choice((1, 12, 40)))
    rig.exchange.hook = None
    await rig.run(300)
    for trade in rig.ledger.active():
        assert sum(stop.quantity for stop in rig.stops() if stop.client_id.startswith(trade.id)) == trade.held
        await funding.book(turn_of(rig, trade.id))
    assert rig.ledger.active() or not rig.resting()
    assert_totals(rig)
