"""What is particular to Bybit, OKX or Hyperliquid."""

from decimal import Decimal as D

import pytest

from engine.errors import Refusal, UserError
from engine.exchanges.hyperliquid.ids import from_cloid, to_cloid
from engine.exchanges.venue import OrderRef, Rejected, Unknown
from engine.live.preflight import preflight
from tests.engine.live.invariants import check_at_rest
from tests.standins import bybit as bybit_wire
from tests.standins import okx as okx_wire
from tests.standins.hyperliquid import API_KEY, OWN_KEY, address_of
from tests.standins.matching.faults import Fault


async def checked(rig):
    return " ".join(await preflight(rig.broker.venue, rig.account(), rig.prices.listed(), holding=False))


def writes(rig):
    return [request for request in rig.exchange.requests if request.is_write]


def rekey(rig, *keys):
    """The exchange still knows the right ones."""
    rig.exchange.keys = keys
    rig._clients.pop(rig.name).session = None
    rig.restart()
    rig._clients.pop(rig.name)
    del rig.exchange.keys
    return rig.broker.venue


async def test_a_wrong_secret_is_refused_as_a_key(newer):
    first, _, *rest = newer.exchange.keys
    venue = rekey(newer, first, f"0x{'3' * 64}", *rest)
    with pytest.raises(Rejected) as refusal:
        await venue.place(OrderRef(newer.symbol, "mine"), "buy", D(1))
    await venue.close()
    assert (refusal.value.reason, newer.books.orders) == ("key", [])
    assert "3" * 64 not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "coin", "theirs", "size"),
    [
        ("bybit", "1000SHIB", "SHIB1000USDT", "8320"),
        ("okx", "PEPE", "PEPE-USDT-SWAP", "0.9"),
        ("hyperliquid", "1000PEPE", "kPEPE", "9990"),
    ],
)
async def test_a_cheap_coin_is_traded_under_the_exchanges_name_and_unit(request, name, coin, theirs, size):
    rig = request.getfixturevalue(name)
    symbol, venue = coin + rig.quote, rig.broker.venue
    rules = await venue.rules(symbol)
    quantity = rules.round_quantity(D("99.9") / (await venue.ticker(symbol)).last)
    order = await venue.place(OrderRef(symbol, "mine"), "buy", quantity)
    assert (rules.base, rig.books.market.listings[symbol].name) == (coin, theirs)
    assert (
        order.filled == (await venue.holding(symbol)).total == rig.books.positions[symbol].amount == quantity
    )
    assert f"'{size}'" in str(writes(rig)[0].params)


async def test_bybits_margin_mode_is_asked_for_and_never_switched(bybit):
    bybit.books.set_margin_mode("REGULAR_MARGIN")
    with pytest.raises(UserError, match="set Margin Mode to Isolated Margin"):
        await checked(bybit)
    bybit.queue()
    await bybit.run(3)
    assert (bybit.trade.status, "Isolated Margin" in bybit.trade.detail, writes(bybit)) == (
        "failed",
        True,
        [],
    )


async def test_bybits_key_and_account_are_described(bybit):
    bybit.exchange.rights["Wallet"], bybit.exchange.ips = ["AccountTransfer", "Withdraw"], ["*"]
    findings = await checked(bybit)
    assert "can withdraw" in findings and "any IP" in findings
    bybit.exchange.unified = False
    with pytest.raises(UserError, match="Unified Trading Account"):
        await checked(bybit)
    bybit.exchange.read_only = True
    with pytest.raises(UserError, match="Read-Write"):
        await checked(bybit)


async def test_an_order_that_bybits_fast_route_forgot_is_found_and_an_old_fill_too(bybit):
    venue, ref = bybit.broker.venue, OrderRef(bybit.symbol, "mine")
    await venue.place(ref, "buy", D(1))
    bybit.exchange.restarted_at = bybit.exchange.now() + 1
    assert (await venue.find(ref)).status == "filled"
    bybit.exchange.restarted_at = 0
    bybit.clock.advance(days=20)
    assert [fill.quantity for fill in await venue.fills(await venue.find(ref))] == [1]


@pytest.mark.parametrize("name", ["bybit", "okx"])
async def test_a_changed_position_mode_costs_one_refusal(request, name):
    rig = request.getfixturevalue(name)
    venue = rig.broker.venue
    await venue.holding(rig.symbol)
    rig.books.hedge_mode = True
    with pytest.raises(Rejected) as refusal:
        await venue.place(OrderRef(rig.symbol, "first"), "sell", D(1))
    await venue.place(OrderRef(rig.symbol, "second"), "sell", D(1))
    assert (refusal.value.passing, rig.books.position(rig.symbol, "SHORT").amount) == (True, -1)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        *(("bybit", bybit_wire.reply(code, "?")) for code in (10000, 10016, 110079, 170146, 987654)),
        *(("okx", okx_wire.failure(code, "?", 400)) for code in (50001, 50004, 50013, 50026, 98765)),
        ("okx", okx_wire.order_failure(51149, "Order timed out").reply),
    ],
)
async def test_a_code_that_does_not_rule_the_order_out_is_unknown(request, name, answer):
    rig = request.getfixturevalue(name)
    rig.exchange.fail_next(Fault(True, answer), "POST")
    with pytest.raises(Unknown):
        await rig.broker.venue.place(OrderRef(rig.symbol, "mine"), "buy", D(1))


@pytest.mark.parametrize("name", ["bybit", "okx"])
async def test_one_routes_rate_limit_does_not_hold_up_an_order(request, name):
    rig = request.getfixturevalue(name)
    venue = rig.broker.venue
    await venue.holding(rig.symbol)
    rig.exchange.fail_next(rig.exchange.faults["rate limit"])
    for words in ("Too", "no calls until"):
        with pytest.raises(Rejected, match=words):
            await venue.holding(rig.symbol)
    assert (await venue.place(OrderRef(rig.symbol, "mine"), "buy", D(1))).filled == 1


@pytest.mark.parametrize(
    ("setting", "fix"),
    [
        ({"acctLv": "1"}, "Spot mode"),
        ({"acctLv": "4"}, "Portfolio"),
        ({"ctIsoMode": "autonomy"}, "Auto transfers"),
        ({"perm": "read_only"}, "Trade permission"),
    ],
)
async def test_an_okx_account_that_cannot_trade_is_told_its_fix(okx, setting, fix):
    okx.exchange.config |= {"perm": "read_only,withdraw,trade"}
    assert "can withdraw" in await checked(okx)
    okx.exchange.config |= setting
    with pytest.raises(UserError, match=fix):
        await checked(okx)


async def test_the_owners_cross_position_on_okx_is_not_ours(okx):
    row = {"instId": "SOL-USDT-SWAP", "mgnMode": "cross", "posSide": "net", "pos": "-70", "liqPx": ""}
    okx.exchange.cross_positions.append(row)
    trade = await okx.open()
    assert (await okx.broker.venue.holding(okx.symbol)).total == trade.held


async def test_an_entry_that_okx_has_forgotten_ends_its_trade(okx):
    okx.queue(posted={"entry": [140, 140], "entries": [140], "stop": 135, "targets": [160]})
    await okx.run(3)
    okx.books.owner_cancel(*okx.resting())
    okx.down_for(3 * 3600)
    await okx.run(60)
    assert (okx.trade.status, okx.resting()) == ("cancelled", [])


async def test_hyperliquid_gets_no_builder_fee_and_no_referral_code(hyperliquid):
    await hyperliquid.open()
    await hyperliquid.broker.venue.client.ccxt.initialize_client()
    hyperliquid.close()
    await hyperliquid.run(5)
    actions = [request.params["action"] for request in writes(hyperliquid)]
    assert {action["type"] for action in actions} == {"updateLeverage", "order", "cancel"}
    assert (hyperliquid.trade.status, "builder" in str(actions)) == ("closed", False)


@pytest.mark.parametrize(
    ("wallet", "key", "words"),
    [
        (address_of(OWN_KEY), OWN_KEY, "HYPERLIQUID_API_KEY is an account's own key"),
        (address_of(OWN_KEY).upper().replace("X", "x"), OWN_KEY[2:], "an account's own key"),
        (f"0x{'a' * 40}", OWN_KEY, "an account's own key"),
        (f"0x{'a' * 40}", API_KEY, "not an API wallet of the account in HYPERLIQUID_WALLET"),
        (API_KEY, API_KEY, "HYPERLIQUID_WALLET is not an address"),
        (address_of(OWN_KEY), "twelve words", "not a private key"),
        (address_of(OWN_KEY), "0" * 64, "not a private key"),
    ],
)
async def test_hyperliquid_trades_only_with_the_accounts_api_wallet(hyperliquid, wallet, key, words):
    venue = rekey(hyperliquid, wallet, key)
    with pytest.raises(UserError, match=words):
        await checked(hyperliquid)
    hyperliquid.queue()
    await hyperliquid.run(3)
    await venue.close()
    assert (hyperliquid.trade.status, writes(hyperliquid)) == ("failed", [])
    assert key[-40:] not in hyperliquid.trade.detail + str(
        [one.params for one in hyperliquid.exchange.requests]
    )


async def test_a_unified_hyperliquid_account_has_its_cash_on_spot(hyperliquid):
    hyperliquid.exchange.abstraction = "unifiedAccount"
    assert "10000.00 USDC" in await checked(hyperliquid)


@pytest.mark.parametrize(
    ("price", "down", "up"),
    [
        ("123456.7", "123456", "123457"),
        ("1234.56", "1234.5", "1234.6"),
        ("99.9996", "99.999", "100"),
        ("0.123456", "0.1234", "0.1235"),
    ],
)
async def test_a_hyperliquid_price_has_five_digits_unless_it_is_whole(hyperliquid, price, down, up):
    rules = await hyperliquid.broker.venue.rules(hyperliquid.symbol)
    assert (rules.round_price(D(price)), rules.round_price(D(price), up=True)) == (D(down), D(up))


def test_our_ids_come_back_from_hyperliquids_and_no_two_meet():
    ours = [
        f"sd0123456789ab{end}" for end in ("", "e1", "s1", "t1", "t10", "e0r0000", "s1r0000", "s1234rbeef")
    ]
    odd = ["mine", "sd0123456789abs01", "sd0123456789abs1r12345"]
    assert [from_cloid(to_cloid(one)) for one in ours] == ours
    assert {len(cloid) for cloid in map(to_cloid, ours + odd)} == {34}
    assert len(set(map(to_cloid, ours + odd))) == len(ours + odd)


@pytest.mark.parametrize(
    ("cost", "shares", "stops"), [(50, [45, 45, 10], 2), (50, [10, 45, 45], 2), (15, None, 1)]
)
async def test_no_part_is_under_hyperliquids_smallest_order(hyperliquid, cost, shares, stops):
    posted = {"stop": 145, "targets": [155, 160, 165]}
    trade = await hyperliquid.open(posted=posted, position_cost=cost, target_shares=shares)
    check_at_rest(hyperliquid)
    assert (len(hyperliquid.stops()), trade.closing) == (stops, None)
    assert not any(order.status == "rejected" for order in trade.orders)
    hyperliquid.ledger.amend(trade.id, "trade_revised", trimmed=trade.held / 10)
    with pytest.raises(Refusal, match="and 12 USDC"):
        await hyperliquid.broker.check_change(hyperliquid.trade)


async def test_a_stop_that_hyperliquid_leaves_as_triggered_is_booked_from_its_fills(hyperliquid):
    hyperliquid.books.names_fired_orders = False
    await hyperliquid.open()
    hyperliquid.exchange.wick(hyperliquid.symbol, 140)
    await hyperliquid.run(30)
    check_at_rest(hyperliquid)
    assert (hyperliquid.trade.close_reason, hyperliquid.alerts()) == ("stop_loss", "")


async def test_hyperliquids_daily_sums_of_funding_are_not_booked_again(hyperliquid):
    venue, began = hyperliquid.broker.venue, hyperliquid.clock.now()
    await venue.place(OrderRef(hyperliquid.symbol, "mine"), "buy", D(1))
    hyperliquid.clock.advance(days=1)
    hyperliquid.books.pay_funding()
    assert len(await venue.funding(hyperliquid.symbol, began)) == 1
    hyperliquid.clock.advance(days=9)
    assert await venue.funding(hyperliquid.symbol, began) == []


async def test_reads_leave_room_in_hyperliquids_rate_limit_for_a_stop(hyperliquid):
    hyperliquid.queue(posted={"entry": [148, 148], "entries": [148], "stop": 140, "targets": [160]})
    await hyperliquid.run(400)
    with pytest.raises(Rejected, match="kept for orders"):
        for _ in range(61):
            await hyperliquid.broker.venue.open_orders(hyperliquid.symbol)
    hyperliquid.move(148)
    await hyperliquid.run(11)
    assert (len(hyperliquid.stops()), hyperliquid.exchange.limited) == (1, 0)
    with pytest.raises(Rejected, match="kept for orders"):
        for _ in range(100):
            await hyperliquid.broker.orders.refresh(hyperliquid.id)
    hyperliquid.ledger.move_stop(hyperliquid.id, D(145))
    await hyperliquid.run(11)
    assert [stop.stop_price for stop in hyperliquid.stops()] == [145]


async def test_a_first_lot_too_small_for_a_stop_beside_another_trade_waits_for_the_rest(hyperliquid):
    terms = {"max_positions_per_symbol": 2, "cooldown_minutes": 0}
    await hyperliquid.open(posted={"stop": 140, "targets": [160]}, **terms)
    hyperliquid.queue(posted={"entry": [148, 148], "entries": [148], "stop": 141, "targets": [161]}, **terms)
    await hyperliquid.run(3)
    hyperliquid.books.fill(*hyperliquid.resting("LIMIT"), "0.03")
    await hyperliquid.run(30)
    assert (hyperliquid.trade.held, hyperliquid.trade.closing, hyperliquid.alerts()) == (D("0.03"), None, "")
    hyperliquid.move(148)
    await hyperliquid.run(11)
    assert sum(stop.quantity for stop in hyperliquid.stops()) == hyperliquid.books.positions["SOLUSDC"].amount


async def test_two_trades_that_are_each_too_small_to_close_are_closed_together(hyperliquid):
    terms = {"max_positions_per_symbol": 2, "cooldown_minutes": 0}
    for entry in (148, 147):
        hyperliquid.queue(
            posted={"entry": [entry] * 2, "entries": [entry], "stop": 140, "targets": [160]}, **terms
        )
        await hyperliquid.run(3)
    for bid in hyperliquid.resting("LIMIT"):
        hyperliquid.books.fill(bid, "0.04")
    await hyperliquid.run(12)
    for trade in hyperliquid.ledger.active():
        hyperliquid.close(trade.id)
    await hyperliquid.run(90)
    check_at_rest(hyperliquid)
    assert (hyperliquid.ledger.active(), hyperliquid.books.held()) == ([], [])


async def test_a_stop_does_not_wait_for_a_list_of_symbols_that_will_not_load(newer):
    venue = newer.broker.venue
    rules = await venue.rules(newer.symbol)
    newer.clock.advance(minutes=6)
    newer.exchange.outage = Fault.http(503)
    assert [await venue.rules(newer.symbol) for _ in range(2)] == [rules, rules]
    assert len(newer.exchange.requests) == 2
    with pytest.raises(Unknown):
        await venue.rules(newer.symbol, fresh=True)


async def test_a_partial_close_leaves_no_share_too_small_for_a_stop(hyperliquid):
    terms = {"position_cost": 50, "max_positions_per_symbol": 2}
    first, second = await hyperliquid.open(**terms), await hyperliquid.open(**terms)
    hyperliquid.follow_up(first.id, close_percent=90)
    await hyperliquid.run(30)
    assert [(one.id, one.held) for one in hyperliquid.ledger.active()] == [(second.id, second.held)]
    assert sum(stop.remaining for stop in hyperliquid.stops()) == second.held
