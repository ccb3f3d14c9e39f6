"""Leverage and hedge mode: real ccxt against the simulator, over loopback."""

from decimal import Decimal as D

import pytest

from engine.exchanges.binance.futures import BinanceFutures
from engine.exchanges.venue import BracketRequest, Holding, OrderRef, Rejected, Unknown
from tests.standins.binance import KEY, SECRET, BinanceSimulator, Fault
from tests.standins.binance.wire import Reply

SOL = "SOLUSDT"
LONG_STOP = BracketRequest(SOL, "sell", D(2), "list1", "stop1", D(140), "target1", D(165))
SHORT_STOP = BracketRequest(SOL, "buy", D(1), "list2", "stop2", D(160))


@pytest.fixture
async def sim(clock):
    async with BinanceSimulator(clock, repeat_seconds=60) as simulator:
        yield simulator


@pytest.fixture
def books(sim):
    return sim.futures


@pytest.fixture
async def venue(sim, clock):
    venue = BinanceFutures(KEY, SECRET, clock, exchange_url=sim.url)
    yield venue
    await venue.close()


@pytest.fixture
async def hedged(venue, books):
    """Long 2 and short 1, at 10x."""
    books.hedge_mode = True
    await venue.prepare(SOL, 10)
    await venue.place(ref("long"), "buy", D(2))
    await venue.place(ref("short"), "sell", D(1))


def ref(name):
    return OrderRef(SOL, name)


async def refusal(call):
    with pytest.raises(Rejected) as caught:
        await call
    return caught.value


async def sides(venue):
    holding = await venue.holding(SOL)
    return holding.of("long").total, holding.of("short").total


async def test_leverage_is_set_once_and_decides_the_margin(sim, venue, books):
    for _ in range(2):
        await venue.prepare(SOL, 5)
    assert (books.positions[SOL].margin_type, books.positions[SOL].leverage) == ("ISOLATED", 5)
    assert sum(request.is_write for request in sim.requests) == 2
    await venue.place(ref("now"), "buy", D(10))
    await venue.place(ref("resting"), "buy", D(10), D(140))
    assert (await venue.account()).cash == 10_000 - 300 - 280 - D("0.75")


async def test_a_resting_order_holds_its_margin_until_it_is_cancelled(venue, books):
    books.wallet = D(400)
    await venue.prepare(SOL, 5)
    await venue.place(ref("resting"), "buy", D(10), D(140))
    assert (await refusal(venue.place(ref("more"), "buy", D(10)))).reason == "balance"
    await venue.cancel(ref("resting"))
    assert (await venue.place(ref("again"), "buy", D(10))).status == "filled"


@pytest.mark.parametrize(
    ("quantity", "price", "wanted", "code"),
    [(1, None, 75, -4028), (400, None, 20, -2027), (1, None, 5, -4161), (400, D(140), 2, -2028)],
)
async def test_a_refused_leverage_names_the_setting(venue, books, quantity, price, wanted, code):
    await venue.prepare(SOL, 10)
    await venue.place(ref("entry"), "buy", D(quantity), price)
    error = await refusal(venue.prepare(SOL, wanted))
    assert (error.code, error.passing, books.positions[SOL].leverage) == (code, False, 10)
    assert "`leverage`" in str(error) and "agent.md" in str(error)


async def test_an_order_too_large_for_its_leverage_names_the_setting(venue):
    await venue.prepare(SOL, 20)
    assert "Lower `leverage`" in str(await refusal(venue.place(ref("entry"), "buy", D(400))))


async def test_a_leverage_that_binance_did_not_take_is_refused(sim, venue):
    sim.fail_next(Fault(reply=Reply(200, {"symbol": SOL, "leverage": 20})), "POST", "leverage")
    assert "at 20x, not 5x" in str(await refusal(venue.prepare(SOL, 5)))


@pytest.mark.parametrize(
    ("side", "facing", "other", "level", "safe", "fatal", "taken_at"),
    [("buy", "long", "short", "136.36", 137, 136, 135), ("sell", "short", "long", "163.37", 163, 164, 165)],
)
async def test_a_liquidation_comes_at_the_reported_price_and_costs_the_margin(
    sim, venue, books, clock, side, facing, other, level, safe, fatal, taken_at
):
    await venue.prepare(SOL, 10)
    await venue.place(ref("entry"), side, D(2))
    holding = await venue.holding(SOL)
    assert (holding.hedged, holding.of(facing).total, holding.of(other).total) == (False, 2, -2)
    assert (round(holding.of(facing).liquidation, 2), holding.of(other).liquidation) == (D(level), None)
    sim.wick(SOL, safe)
    assert await venue.holding(SOL) == holding
    sim.wick(SOL, fatal)
    trades = await venue.trades(SOL, clock.now())
    assert [(fill.price, fill.position) for fill in trades] == [(150, None), (taken_at, None)]
    assert (await sides(venue), books.wallet) == ((0, 0), 10_000 - 30 - sum(fill.fee for fill in trades))


async def test_a_long_at_1x_has_no_liquidation_price(venue):
    await venue.prepare(SOL)
    await venue.place(ref("entry"), "buy", D(1))
    assert (await venue.holding(SOL)).of("long").liquidation is None


async def test_a_wick_fills_the_resting_limits_that_it_reaches_at_their_prices(sim, venue, clock):
    for price in (140, 145, 130):
        await venue.place(ref(f"at{price}"), "buy", D(1), D(price))
    sim.wick(SOL, 139)
    assert [fill.price for fill in await venue.trades(SOL, clock.now())] == [145, 140]
    assert ((await venue.find(ref("at130"))).status, (await venue.ticker(SOL)).last) == ("open", 150)


async def test_in_hedge_mode_each_side_has_its_own_quantity_stop_and_trades(sim, venue, hedged, clock):
    holding = await venue.holding(SOL)
    assert (holding.hedged, await sides(venue)) == (True, (2, 1))
    assert holding.of("long").liquidation < 150 < holding.of("short").liquidation
    await venue.protect(LONG_STOP)
    await venue.protect(SHORT_STOP)
    assert [order.position for order in await venue.open_orders(SOL)] == ["long", "long", "short"]
    sim.wick(SOL, 161)
    await venue.place(ref("half"), "sell", D(1), reduce_only=True)
    trades = await venue.trades(SOL, clock.now())
    assert [fill.position for fill in trades] == ["long", "short", "short", "long"]
    assert ((await venue.order_behind(SOL, trades[2])).position, await sides(venue)) == ("short", (1, 0))


async def test_in_hedge_mode_a_close_beyond_the_position_is_refused(venue, hedged):
    error = await refusal(venue.place(ref("x"), "buy", D(2), reduce_only=True))
    assert (error.reason, await sides(venue)) == ("nothing_to_reduce", (2, 1))


async def test_in_hedge_mode_binance_refuses_reduce_only(venue, hedged):
    terms = {"symbol": SOL, "side": "SELL", "type": "MARKET", "quantity": 1, "reduceOnly": "true"}
    assert (await refusal(venue._client.signed("POST", "order", **terms, positionSide="LONG"))).code == -1106


@pytest.mark.parametrize("hedge_mode", [True, False])
async def test_a_stop_follows_a_change_of_mode_without_reading_it(sim, venue, books, hedge_mode):
    books.hedge_mode = not hedge_mode
    assert (await venue.account()).hedge_mode != hedge_mode
    books.hedge_mode = hedge_mode
    books.owner_order(SOL, "BUY", 2, **({"positionSide": "LONG"} if hedge_mode else {}))
    sim.requests.clear()
    await venue.protect(LONG_STOP)
    assert [(one.method, one.reply.status) for one in sim.requests] == [("POST", s) for s in (400, 200, 200)]
    sim.set_price(SOL, 139)
    assert (await sides(venue), (await venue.holding(SOL)).hedged) == ((0, 0), hedge_mode)


async def test_an_order_whose_answer_is_lost_is_not_tried_in_the_other_mode(sim, venue, books):
    sim.fail_next(Fault.reply_lost(), "POST", "order")
    with pytest.raises(Unknown):
        await venue.place(ref("entry"), "buy", D(1))
    assert sum(request.is_write for request in sim.requests) == 1


async def test_an_empty_account_tells_its_mode_with_one_read(sim, venue, books):
    books.hedge_mode = True
    for _ in range(2):
        assert await venue.holding(SOL) == Holding.both(Holding(D(0)), Holding(D(0)))
    assert sum(request.path.endswith("dual") for request in sim.requests) == 1


async def test_in_hedge_mode_funding_names_its_side_whichever_pays(venue, books, hedged, clock):
    began = clock.now()
    for rate in ("0.0001", "-0.0002"):
        books.market.funding_rate = D(rate)
        books.pay_funding()
        clock.advance(hours=1)
    assert [(payment.position, payment.amount) for payment in await venue.funding(SOL, began)] == [
        ("long", D("-0.03")),
        ("short", D("0.015")),
        ("long", D("0.06")),
        ("short", D("-0.03")),
    ]


async def test_a_payment_waits_for_its_rate_but_not_for_ever(venue, books, hedged, clock):
    began = clock.now()
    books.pay_funding()
    books.market.funding_rates.clear()
    with pytest.raises(Unknown):
        await venue.funding(SOL, began)
    clock.advance(hours=1)
    assert [payment.position for payment in await venue.funding(SOL, began)] == [None, None]
