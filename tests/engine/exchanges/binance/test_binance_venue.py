"""Real ccxt against the simulator, over loopback."""

import asyncio
import json
import logging
import traceback
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.errors import MarketDataError
from engine.exchanges.binance.listings import parse_rules
from engine.exchanges.binance.prices import BinancePrices
from engine.exchanges.binance.venues import VENUES
from engine.exchanges.venue import (
    AccountFacts,
    BracketRequest,
    Holding,
    OrderRef,
    Rejected,
    Ticker,
    Unknown,
    VenueError,
)
from tests.standins.binance import (
    KEY,
    SECRET,
    BinanceSimulator,
    DirectSession,
    Exchange,
    Fault,
    ProcessKilled,
)
from tests.waiting import eventually

SOL = "SOLUSDT"
ENTRY = OrderRef(SOL, "entry1")
BRACKET = BracketRequest(SOL, "sell", D("0.99"), "list1", "stop1", D(140), "target1", D(165))
LONE_STOP = replace(BRACKET, target=None, target_id=None)
spot_only = pytest.mark.parametrize("market", ["spot"])
futures_only = pytest.mark.parametrize("market", ["futures"])


@pytest.fixture(params=["spot", "futures"])
def market(request):
    return request.param


@pytest.fixture
async def sim(clock):
    async with BinanceSimulator(clock, repeat_seconds=60) as simulator:
        yield simulator


@pytest.fixture
def books(sim, market):
    return sim.accounts[market]


@pytest.fixture
async def connect(sim, market, clock):
    opened = []

    def connect(key=KEY, secret=SECRET, **options):
        opened.append(VENUES[market](key, secret, clock, exchange_url=sim.url, **options))
        return opened[-1]

    yield connect
    for venue in opened:
        await venue.close()


@pytest.fixture
def venue(connect):
    return connect()


@pytest.fixture
async def held(venue):
    return await venue.place(ENTRY, "buy", D(1))


async def refusal(call):
    with pytest.raises(Rejected) as caught:
        await call
    return caught.value


def writes(sim):
    return [request for request in sim.requests if request.is_write]


async def test_rules_round_down_and_know_the_minimums_and_the_band(venue, market):
    rules = await venue.rules(SOL)
    assert rules.round_quantity(D("0.3") - D("0.1")) == D("0.2")
    assert rules.round_quantity(D("0.0009")) == 0
    assert (rules.round_price(D("1.019")), rules.round_price(D("1.011"), up=True)) == (D("1.01"), D("1.02"))
    assert rules.tradable(D("0.05"), D(100))
    assert not rules.tradable(D("0.04"), D(100))
    assert rules.band("sell", D(100)) == {"spot": (80, 200), "futures": (95, 105)}[market]
    assert (rules.max_brackets, rules.market_stop, rules.trading) == (
        {"spot": 5, "futures": 12}[market],
        True,
        True,
    )
    assert (await refusal(venue.rules("NOSUCHUSDT"))).reason == "market_closed"


def test_recorded_filters_are_read(real_data):
    def recorded(name, market):
        entries = json.loads((real_data / f"binance/{name}_exchange_info.json").read_text())["symbols"]
        return [parse_rules(entry, market) for entry in entries]

    for rules in recorded("spot", "spot") + recorded("usdm", "futures"):
        assert all([rules.tick, rules.step, rules.min_quantity, rules.max_quantity, rules.min_notional])
        assert rules.sell_band[0] < 1 < rules.buy_band[1]
        assert (rules.trading, rules.market_stop, rules.max_brackets) == (True, True, 5)


async def test_a_halt_refuses_orders_and_refreshes_the_rules(sim, venue):
    await venue.rules(SOL)
    sim.set_status(SOL, "HALT")
    assert (await refusal(venue.place(ENTRY, "buy", D(1)))).reason == "market_closed"
    assert not (await venue.rules(SOL)).trading


async def test_the_ticker_gives_the_book_and_the_centre_of_the_band(venue, books):
    books.market.spread_ticks = 2
    assert await venue.ticker(SOL) == Ticker(D("149.98"), D("150.02"), 150, 150)
    books.market.references[SOL] = D(148)
    assert (await venue.ticker(SOL)).reference == 148


async def test_a_market_buy_reports_its_fill_and_fee(venue, held, market, clock):
    [fill] = await venue.fills(held)
    assert (held.status, fill.side, fill.price, fill.quantity, fill.at) == (
        "filled",
        "buy",
        150,
        1,
        clock.now(),
    )
    fee, asset, left = {"spot": ("0.001", "SOL", "0.999"), "futures": ("0.075", "USDT", "1")}[market]
    assert (fill.fee, fill.fee_asset, await venue.holding(SOL)) == (D(fee), asset, Holding(D(left)))


@spot_only
async def test_fees_are_paid_in_bnb_until_it_runs_out(venue, books):
    books.pays_fees_in_bnb = True
    books.deposit("BNB", "0.0002")
    orders = [await venue.place(OrderRef(SOL, name), "buy", D(1)) for name in "ab"]
    assert [(await venue.fills(order))[0].fee_asset for order in orders] == ["BNB", "SOL"]


@spot_only
async def test_tiny_and_huge_numbers_are_sent_without_an_exponent(sim, venue):
    await venue.place(OrderRef("PEPEUSDT", "a"), "buy", D("1E+7"), D("9.9E-6"))
    assert (writes(sim)[0].params["quantity"], writes(sim)[0].params["price"]) == ("10000000", "0.0000099")


@pytest.mark.parametrize(
    ("quantity", "price", "reason"),
    [
        ("1.0001", "150", "filter"),
        ("1", "150.001", "filter"),
        ("0.01", "150", "filter"),
        ("1", "190", "filter"),
        ("9000", "150", "balance"),
    ],
)
async def test_an_order_that_breaks_a_rule_is_rejected(venue, books, quantity, price, reason):
    assert (await refusal(venue.place(ENTRY, "buy", D(quantity), D(price)))).reason == reason
    assert not books.orders


async def test_an_id_is_a_duplicate_only_while_its_order_is_open(sim, venue, books):
    await venue.place(ENTRY, "buy", D(1), D(149))
    assert (await refusal(venue.place(ENTRY, "buy", D(1), D(149)))).reason == "duplicate"
    sim.set_price(SOL, 148)
    await venue.place(ENTRY, "buy", D(1))
    assert [trade.price for trade in books.trades] == [149, 148]


async def test_orders_that_cannot_rest_expire_with_what_they_got(venue, books):
    books.market_liquidity[SOL] = "0.3"
    capped = await venue.place(ENTRY, "buy", D(1), D(151), immediate=True)
    books.market_liquidity[SOL] = "0.4"
    at_market = await venue.place(OrderRef(SOL, "b"), "buy", D(1))
    assert [(o.status, o.filled) for o in (capped, at_market)] == [
        ("expired", D("0.3")),
        ("expired", D("0.4")),
    ]


@pytest.mark.parametrize(
    "fault",
    [
        Fault.request_lost(),
        Fault.reply_lost(),
        Fault.http(502),
        Fault.http(504, executes=True),
        Fault.http(200, executes=True),
        Fault.error(-1006, executes=True),
        Fault.error(-1007, status=408, executes=True),
        Fault.error(-2010, status=500, executes=True),
        Fault.error(0, status=200, executes=True),
    ],
)
async def test_a_doubtful_answer_is_unknown_and_is_settled_by_asking(sim, venue, fault):
    sim.fail_next(fault, "POST")
    with pytest.raises(Unknown):
        await venue.place(ENTRY, "buy", D(1))
    assert len(writes(sim)) == 1
    assert (await venue.find(ENTRY) is not None) == fault.executes


@pytest.mark.parametrize(("delay", "arrives"), [(4, True), (6, False)])
async def test_a_late_request_counts_only_inside_the_receive_window(sim, venue, clock, delay, arrives):
    sim.fail_next(Fault.late(delay), "POST")
    with pytest.raises(Unknown):
        await venue.place(ENTRY, "buy", D(1))
    assert await venue.find(ENTRY) is None
    clock.move_to(clock.now() + venue.settles_within)
    assert (await venue.find(ENTRY) is not None) == arrives


@pytest.mark.parametrize("fault", [Fault.rate_limit(30), Fault.ban(30)])
async def test_a_rate_limit_holds_every_caller_of_the_gate_without_sleeping(
    sim, connect, market, clock, fault
):
    prices = BinancePrices(market, clock, exchange_url=sim.url)
    venue = connect(gate=prices.gate)
    sim.fail_next(fault, "POST")
    for _ in range(2):
        error = await refusal(venue.place(ENTRY, "buy", D(1)))
        assert (error.reason, error.retry_at) == ("rate_limit", clock.now() + timedelta(seconds=30))
    with pytest.raises(MarketDataError):
        await prices.load()
    clock.advance(seconds=30)
    assert (await venue.place(ENTRY, "buy", D(1))).status == "filled"
    assert sim.ignored_retry_after == 0
    await prices.close()


@pytest.mark.parametrize("drift", [-20, 20])
async def test_clock_drift_is_measured_again_and_the_order_trades_once(sim, venue, books, drift):
    await venue.holding(SOL)
    sim.drift = drift
    await venue.place(ENTRY, "buy", D(1))
    assert [request.reply.status for request in writes(sim)] == [400, 200]
    assert len(books.trades) == 1


async def test_a_write_that_was_never_sent_is_rejected_and_not_unknown(sim, venue):
    sim.rest_down()
    assert (await refusal(venue.place(ENTRY, "buy", D(1)))).reason == "unreachable"
    assert (await refusal(venue.protect(BRACKET))).reason == "unreachable"
    assert not writes(sim)


@pytest.mark.parametrize("keys", [("another-api-key", SECRET), (KEY, "another-api-secret"), ("", "")])
async def test_bad_keys_are_rejected_as_such(connect, keys):
    assert (await refusal(connect(*keys).place(ENTRY, "buy", D(1)))).reason == "key"


async def test_no_key_or_signature_reaches_an_error_or_a_log(sim, venue, caplog):
    caplog.set_level(logging.DEBUG)
    sim.fail_next(Fault.request_lost(), "GET", "order")
    with pytest.raises(VenueError) as caught:
        await venue.find(ENTRY)
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert not any(secret in shown for secret in (KEY, SECRET, sim.requests[-1].params["signature"]))


async def test_a_partly_filled_order_is_found_after_a_cancel_whose_reply_was_lost(sim, connect, venue, books):
    books.limit_liquidity[SOL] = "0.4"
    await venue.place(ENTRY, "buy", D(1), D(150))
    sim.fail_next(Fault.reply_lost(), "DELETE")
    with pytest.raises(Unknown):
        await venue.cancel(ENTRY)
    assert len(writes(sim)) == 2
    found = await connect().find(ENTRY)
    assert (found.status, found.filled) == ("cancelled", D("0.4"))
    assert await venue.cancel(ENTRY) == found


async def test_a_cancel_that_loses_the_race_gives_the_fill_once_reads_catch_up(sim, venue, books, clock):
    order = await venue.place(ENTRY, "buy", D(1), D(149))
    clock.advance(seconds=5)
    books.read_lag = 2
    sim.set_price(SOL, 148)
    with pytest.raises(Unknown):
        await venue.cancel(order.ref)
    assert await venue.trades(SOL, clock.now()) == []
    clock.advance(seconds=2)
    assert (await venue.cancel(order.ref)).status == "filled"


@pytest.mark.parametrize(("price", "winner", "paid"), [(130, "stop", 130), (165, "target", 165)])
async def test_the_leg_that_the_price_reaches_fills(sim, venue, held, market, price, winner, paid):
    await venue.protect(BRACKET)
    sim.set_price(SOL, price)
    legs = {ref.role: await venue.find(ref) for ref in (BRACKET.stop_ref, BRACKET.target_ref)}
    won, (other,) = legs.pop(winner), legs.values()
    assert [(fill.side, fill.price, fill.quantity) for fill in await venue.fills(won)] == [
        ("sell", paid, D("0.99"))
    ]
    assert (won.status, await venue.find(won.ref)) == ("filled", won)
    assert await venue.cancel(won.ref) == won
    assert other.status == {"spot": "expired", "futures": "open"}[market]


@pytest.mark.parametrize("first", ["stop", "target"])
async def test_cancelling_a_bracket_leaves_the_owners_order_alone(venue, held, books, first):
    theirs = books.owner_order(SOL, "BUY", 1, 145)
    await venue.protect(BRACKET)
    refs = sorted([BRACKET.stop_ref, BRACKET.target_ref], key=lambda ref: ref.role != first)
    for ref in refs:
        order = await venue.cancel(ref)
        assert (order.status, order.ref.venue_id) == ("cancelled", str(books.order(ref.client_id).id))
    assert books.open_orders() == [theirs]


async def test_legs_cancelled_by_hand_are_found_by_our_ids(sim, venue, held, books):
    await venue.protect(BRACKET)
    while books.open_orders():
        books.owner_cancel(books.open_orders()[0])
    assert [(await venue.find(ref)).status for ref in (BRACKET.stop_ref, BRACKET.target_ref)] == [
        "cancelled"
    ] * 2


async def test_a_stop_needs_no_target(venue, held, books):
    bracket = await venue.protect(LONE_STOP)
    assert (bracket.stop.status, bracket.stop.triggered, bracket.target) == ("open", False, None)
    await venue.cancel(bracket.stop.ref)
    assert (await venue.find(LONE_STOP.stop_ref)).status == "cancelled"


@pytest.mark.parametrize("bracket", [BRACKET, LONE_STOP])
async def test_a_stop_that_the_price_has_passed_is_rejected(sim, venue, held, books, bracket):
    sim.set_price(SOL, 139)
    assert (await refusal(venue.protect(bracket))).reason == "price_passed"
    assert not books.open_orders()


async def test_only_as_many_brackets_fit_as_the_rules_say(venue, books, held):
    books.market.listings[SOL].max_stops = min(books.market.listings[SOL].max_stops, 10)
    await venue.rules(SOL, fresh=True)

    def tranche(n):
        return BracketRequest(SOL, "sell", D("0.1"), f"l{n}", f"s{n}", D(140), f"t{n}", D(165))

    for n in range((await venue.rules(SOL)).max_brackets):
        assert (await venue.protect(tranche(n))).target
    assert (await refusal(venue.protect(tranche(9)))).reason == "filter"


@spot_only
async def test_a_bracket_locks_its_coins_once(venue, held):
    await venue.protect(BRACKET)
    assert await venue.holding(SOL) == Holding(D("0.009"), D("0.99"))
    assert (
        await refusal(venue.place(OrderRef(SOL, "x"), "sell", D("0.5"), reduce_only=True))
    ).reason == "balance"


@spot_only
async def test_a_partly_filled_target_leaves_the_rest_with_no_stop(sim, venue, held, books):
    bracket = await venue.protect(BRACKET)
    books.limit_liquidity[SOL] = "0.2"
    sim.set_price(SOL, 165)
    stop, target = await venue.find(bracket.stop.ref), await venue.find(bracket.target.ref)
    assert (stop.status, target.status, target.filled) == ("expired", "open", D("0.2"))


@spot_only
@pytest.mark.parametrize(
    ("quantity", "stop", "limit"), [("0.99", 140, "133"), ("0.99", 122, "120.6"), ("0.036", 140, "138.89")]
)
async def test_with_no_market_stop_the_limit_is_as_low_as_the_filters_allow(
    sim, venue, held, books, quantity, stop, limit
):
    books.market.listings[SOL].market_stop = False
    bracket = await venue.protect(replace(BRACKET, quantity=D(quantity), stop=D(stop)))
    assert books.order("stop1").price == D(limit)
    sim.set_price(SOL, 100)
    gapped = await venue.find(bracket.stop.ref)
    assert (gapped.status, gapped.triggered) == ("open", True)


@futures_only
async def test_a_short_is_isolated_at_1x_and_its_funding_and_loss_add_up(sim, venue, books, clock):
    for _ in range(2):
        await venue.prepare(SOL)
    assert (books.positions[SOL].margin_type, books.positions[SOL].leverage) == ("ISOLATED", 1)
    await venue.place(ENTRY, "sell", D(1))
    await venue.protect(replace(BRACKET, side="buy", quantity=D(1), stop=D(160), target=D(130)))
    assert await venue.holding(SOL) == Holding(D(-1))
    books.pay_funding()
    sim.set_price(SOL, 160)
    assert [payment.amount for payment in await venue.funding(SOL, clock.now())] == [D("0.015")]
    assert (await venue.account()).cash == 10_000 - 10 + D("0.015") - D("0.075") - D("0.08")


@futures_only
async def test_exits_never_turn_a_position_around(sim, venue, held, books):
    await venue.protect(BRACKET)
    books.owner_close(SOL)
    sim.set_price(SOL, 130)
    assert (await venue.find(BRACKET.stop_ref)).status == "rejected"
    error = await refusal(venue.place(OrderRef(SOL, "x"), "sell", D(1), reduce_only=True))
    assert (error.reason, await venue.holding(SOL)) == ("nothing_to_reduce", Holding(0))


@futures_only
async def test_a_failed_target_does_not_hide_the_stop_that_stands(sim, venue, held):
    sim.hook = lambda request: (
        Fault.reply_lost() if request.params.get("type") == "TAKE_PROFIT_MARKET" else None
    )
    bracket = await venue.protect(BRACKET)
    assert (bracket.stop.status, bracket.target, type(bracket.target_error)) == ("open", None, Unknown)
    assert (await venue.find(BRACKET.target_ref)).status == "open"


@futures_only
async def test_a_fired_leg_stays_open_until_its_real_order_shows(sim, venue, held):
    await venue.protect(BRACKET)
    sim.set_price(SOL, 130)
    sim.fail_next(Fault.error(-2013, "Order does not exist."), "GET", "v1/order")
    early = await venue.find(BRACKET.stop_ref)
    assert (early.status, early.triggered, early.filled) == ("open", True, 0)


@futures_only
async def test_the_old_route_refuses_stops(venue):
    old = venue._submit("order", SOL, "sell", D(1), type="STOP_MARKET", stopPrice=D(140))
    assert (await refusal(old)).code == -4120


async def test_a_close_by_hand_is_among_the_trades_however_long_ago(sim, venue, held, books, clock):
    clock.advance(seconds=1)
    since = clock.now()
    clock.advance(days=9)
    first = books.owner_close(SOL, "0.4")
    clock.advance(days=9)
    second = books.owner_close(SOL)
    assert [fill.order_id for fill in await venue.trades(SOL, since)] == [str(first.id), str(second.id)]


async def test_more_than_a_page_of_fills_is_read_whole(venue, books, clock):
    await venue.place(ENTRY, "buy", D("10.05"), D(149))
    for _ in range(1005):
        books.fill(books.orders[0], "0.01")
    fills = await venue.fills(await venue.find(ENTRY))
    assert len({fill.trade_id for fill in fills}) == len(fills) == 1005
    assert await venue.trades(SOL, clock.now()) == fills


async def test_the_preflight_facts_follow_the_key(sim, connect, venue):
    assert await venue.account() == AccountFacts(True, False, True, False, D(10_000))
    assert await connect(demo=True).account() == AccountFacts(True, None, None, False, D(10_000))
    sim.rights.update(enableWithdrawals=True, enableFutures=False, enableSpotAndMarginTrading=False)
    facts = await venue.account()
    assert (facts.can_trade, facts.can_withdraw) == (False, True)
    assert (await refusal(venue.place(ENTRY, "buy", D(1)))).reason == "key"


async def test_the_user_stream_wakes_every_waiter_and_survives_an_outage(sim, venue, books):
    venue.stream.retry_after = 0.01
    assert not await venue.wait(0.01)
    for _ in range(2):
        await eventually(lambda: any(connection.hears_account for connection in sim.connections))
        waiters = asyncio.gather(venue.wait(30), venue.wait(30))
        await asyncio.sleep(0)
        books.owner_order(SOL, "BUY", 1, 145)
        assert await waiters == [{SOL}, {SOL}]
        sim.websockets_down()
        await eventually(lambda: not sim.connections)
        sim.websockets_up()


async def test_with_no_socket_a_killed_process_leaves_its_order_to_be_found(market, clock):
    exchange = Exchange(clock)
    before, after = (VENUES[market](KEY, SECRET, clock, session=DirectSession(exchange)) for _ in range(2))
    exchange.fail_next(Fault.killed(executes=True), "POST")
    with pytest.raises(ProcessKilled):
        await before.place(ENTRY, "buy", D(1))
    assert (await after.find(ENTRY)).filled == 1
    exchange.fail_next(Fault.http(200), "DELETE")
    with pytest.raises(Unknown):
        await after.cancel(ENTRY)
    await before.close()
    await after.close()


async def test_a_stream_that_keeps_quiet_about_an_order_is_opened_again(sim, venue):
    venue.stream.retry_after = venue.stream.echo_within = 0.01
    await venue.wait(0.01)
    await eventually(lambda: any(connection.hears_account for connection in sim.connections))
    [deaf] = sim.connections
    deaf.hears_account = False
    await venue.place(ENTRY, "buy", D(1))
    assert await venue.wait(30) == {SOL}
    await eventually(lambda: deaf not in sim.connections and any(c.hears_account for c in sim.connections))


async def test_the_demo_accounts_futures_socket_is_the_documented_one(clock):
    venue = VENUES["futures"](KEY, SECRET, clock, demo=True)
    url = venue._client._exchange.get_private_ws_url("linear", "key")
    await venue.close()
    assert url.startswith("wss://demo-fstream.binance.com/private/ws")
