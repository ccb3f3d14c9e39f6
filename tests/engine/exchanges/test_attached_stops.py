"""The stop that a resting entry carries, through the real broker and ccxt, under each reading of the docs."""

from decimal import Decimal as D
from unittest.mock import AsyncMock

import pytest

from engine.exchanges.hyperliquid.ids import from_cloid, to_cloid
from engine.exchanges.venue import Rejected, Unknown
from engine.live import attached
from engine.live.orders import Orders
from engine.live.preflight import preflight
from engine.views.progress import downtime_warning
from tests.engine.live.invariants import Violation, check_at_rest
from tests.engine.live.rig import Rig
from tests.engine.live.schedules import ATTACHED_WHEN
from tests.standins.matching.faults import Fault

READINGS = [(name, when) for name, readings in ATTACHED_WHEN.items() for when in readings]
NO_STOP = "A fill while the desk is down has no stop until it is back."


@pytest.fixture(params=READINGS, ids=" ".join)
def each(request):
    name, when = request.param
    rig = Rig("futures", name)
    rig.books.attached_when, rig.books.hedge_mode = when, name == "okx"
    yield rig
    rig.db.close()


@pytest.fixture
def desk(newer):
    newer.books.hedge_mode = newer.name == "okx"
    return newer


async def call(rig, side="long", entries=(148, 146), stop=140, targets=(160,), **terms):
    posted = {"entry": sorted(entries), "entries": list(entries), "stop": stop, "targets": list(targets)}
    terms = {"entries": "ladder", "position_cost": 300, "follow_updates": True, "cooldown_minutes": 0} | terms
    rig.queue(side, posted=posted, **terms)
    await rig.run(3)


def carried(rig):
    return [entry.attached and entry.attached.stop_price for entry in rig.resting("LIMIT")]


def position(rig):
    return sum(one.amount for _, _, one in rig.books.held())


def own_stops(rig):
    assert not any(stop.carrier for stop in rig.stops())
    return sum(stop.quantity for stop in rig.stops())


async def wake(rig, seconds=25):
    rig.down_for(1200)
    await rig.run(seconds)
    check_at_rest(rig)


@pytest.mark.parametrize(
    ("side", "entries", "stop", "target", "tip"),
    [("long", (148, 146), 140, 160, 135), ("short", (152, 154), 160, 140, 165)],
)
async def test_a_fill_and_its_stop_out_in_the_night_are_booked_once(each, side, entries, stop, target, tip):
    await call(each, side, entries, stop, [target])
    each.exchange.wick(each.symbol, tip)
    assert (position(each), len(each.books.trades)) == (0, 4)
    await wake(each)
    await wake(each, 1)
    trade = each.trade
    assert (trade.close_reason, trade.exit_price, trade.sold) == ("stop_loss", stop, trade.quantity)
    assert (len(each.events("trade_closed")), each.resting(), each.alerts()) == (1, [], "")


async def test_after_a_fill_the_desks_own_stop_stands_before_the_attached_one_goes(desk):
    await call(desk)
    desk.exchange.wick(desk.symbol, 147)
    covered = []
    desk.exchange.hook = lambda _: covered.append(sum(one.quantity for one in desk.stops()) >= position(desk))
    await wake(desk)
    assert covered and all(covered)
    assert (own_stops(desk), carried(desk), desk.alerts()) == (D("1.01"), [140], "")


async def test_an_attached_stop_stays_while_the_desks_own_is_in_doubt(desk):
    await call(desk)
    desk.exchange.wick(desk.symbol, 147)
    desk.exchange.hook = lambda request: Fault.request_lost() if request.order_id else None
    await desk.run(12)
    assert [bool(stop.carrier) for stop in desk.stops()] == [True]


async def test_after_a_partial_fill_the_rest_carries_a_stop_for_itself_alone(each):
    await call(each, entries=(148,))
    each.books.fill(each.resting()[0], "0.5")
    await each.run(15)
    [rest] = each.resting("LIMIT")
    assert (own_stops(each), rest.quantity, rest.attached.stop_price) == (D("0.5"), D("1.52"), 140)
    each.exchange.wick(each.symbol, 135)
    assert position(each) == 0
    await wake(each)
    assert (each.trade.close_reason, each.trade.sold, each.alerts()) == ("stop_loss", D("2.02"), "")


async def test_a_partial_fill_in_the_night_is_guarded_as_the_reading_says_and_then_ends(each):
    await call(each, entries=(148,))
    each.books.fill(each.resting()[0], "0.5")
    each.books.limit_liquidity[each.symbol] = 0
    each.exchange.set_price(each.symbol, 139)
    assert (position(each) == 0) == (each.books.attached_when in ("each fill", "growing"))
    await wake(each)
    assert (each.trade.close_reason, each.trade.sold, each.resting()) == ("stop_loss", D("0.5"), [])


async def test_a_rest_that_is_too_small_to_send_again_costs_no_other_entry(hyperliquid):
    desk = hyperliquid
    await call(desk)
    desk.books.fill(desk.resting()[0], "1")
    await desk.run(25)
    check_at_rest(desk)
    assert (desk.resting("LIMIT")[0].price, desk.alerts()) == (146, "")


@pytest.mark.parametrize("filled", [None, "0.5"])
async def test_nothing_outlives_a_cancel(each, filled):
    each.books.attached_outlives_position, each.books.read_lag = True, 2.5
    await call(each)
    if filled:
        each.books.fill(each.resting()[0], filled)
    each.close()
    await each.run(40)
    assert (each.trade.active, each.resting(), position(each)) == (False, [], 0)


async def test_nothing_outlives_a_close_by_hand_in_the_night(desk):
    desk.books.attached_outlives_position = True
    await call(desk, entries=(148,))
    desk.exchange.wick(desk.symbol, 147)
    desk.books.owner_close(desk.symbol, side=desk.books._sides()[0])
    await wake(desk)
    assert (desk.trade.close_reason, desk.resting()) == ("external", [])


async def test_a_restart_leaves_the_entries_alone_and_a_moved_stop_takes_them_along(desk):
    await call(desk)
    before = desk.resting()
    await wake(desk, 3)
    assert desk.resting() == before
    desk.follow_up(stop=143)
    await desk.run(3)
    assert (carried(desk), [one.price for one in desk.resting()]) == ([143, 143], [148, 146])


async def test_a_restored_record_finds_the_stop_out_of_an_entry_that_it_lacked(desk):
    desk.queue(posted={"entry": [148, 148], "stop": 140, "targets": [160]})
    backup = desk.back_up()
    await desk.run(3)
    desk.exchange.wick(desk.symbol, 135)
    desk.restore(backup)
    await wake(desk)
    assert (desk.trade.close_reason, desk.trade.exit_price) == ("stop_loss", 140)


async def test_no_stop_is_attached_while_another_trade_shares_the_position(desk):
    await call(desk, max_positions_per_symbol=2)
    first = desk.id
    desk.after_turn = lambda: None if not position(desk) or not any(carried(desk)) else pytest.fail("shared")
    await desk.open(max_positions_per_symbol=2, cooldown_minutes=0)
    assert carried(desk) == [None, None]
    assert NO_STOP in downtime_warning(desk.ledger.get(first))
    desk.close()
    await desk.run(15)
    assert carried(desk) == [140, 140]


async def test_no_stop_is_attached_once_the_owner_has_joined_the_position(desk):
    await call(desk)
    desk.books.owner_order(desk.symbol, "BUY", 3, positionSide=desk.books._sides()[0])
    await desk.run(45)
    assert (carried(desk), desk.trade.status) == ([None, None], "waiting")


@pytest.mark.parametrize("alone", [False, True])
async def test_a_refused_attachment_leaves_a_plain_entry_and_the_owner_is_told(desk, alone):
    desk.books.refuses_attached, desk.books.refuses_attached_alone = True, alone
    await call(desk)
    assert carried(desk) == [None, None]
    assert desk.alerts().count("no stop attached") == 1
    assert NO_STOP in downtime_warning(desk.trade)
    desk.move(147)
    await desk.run(3)
    assert own_stops(desk) == D("1.01")


def loss_at_the_stops(rig):
    """Before costs, if all that rests fills and the attached stops fire."""
    trade = rig.trade
    held = trade.held * (trade.entry_price - trade.stop_loss) if trade.held else 0
    coming = sum(one.remaining * (one.price - one.attached.stop_price) for one in rig.resting("LIMIT"))
    return trade.direction * (held + coming)


@pytest.mark.parametrize(("side", "way"), [("long", 1), ("short", -1)])
async def test_an_entry_that_was_cut_to_its_risk_does_not_grow_by_being_sent_again(desk, side, way):
    zone = sorted([150 + 3 * way, 150 - way])
    posted = {"entry": zone, "stop": 150 - 3 * way, "targets": [150 + 20 * way]}
    desk.queue(side, posted=posted, entries="first", position_cost=900, risk_per_trade=10)
    desk.books.limit_liquidity[desk.symbol] = 0
    desk.move(150 + 2 * way)
    await desk.run(3)
    [first] = desk.resting()
    desk.move(150 + 4 * way)
    desk.books.fill(first, "1")
    await desk.run(25)
    [rest] = desk.resting("LIMIT")
    assert loss_at_the_stops(desk) <= desk.trade.risk
    assert (rest.price, rest.quantity) == (first.price, first.quantity - 1)


@pytest.mark.parametrize(("side", "way"), [("long", 1), ("short", -1)])
async def test_a_percent_stop_is_measured_from_where_the_entries_rest(desk, side, way):
    entries = [150 + 3 * way, 150 - way]
    posted = {"entry": sorted(entries), "entries": entries, "targets": [150 + 20 * way]}
    desk.queue(side, posted=posted, entries="ladder", position_cost=900, risk_per_trade=10, stop_loss_pct=3)
    desk.move(150 + 4 * way)
    await desk.run(25)
    stops = carried(desk)
    assert len(desk.sent(desk.trade.entry_side.upper())) == 2
    assert loss_at_the_stops(desk) <= desk.trade.risk
    desk.books.fill(desk.resting()[0], desk.resting()[0].quantity)
    await desk.run(15)
    assert stops == [desk.trade.stop_loss] * 2


async def test_rate_limits_that_are_far_apart_do_not_add_up_to_a_withdrawn_entry(desk):
    await call(desk, entries=(148,))
    for stop in (141, 142, 143):
        faults = [desk.exchange.faults["rate limit"]]
        desk.exchange.hook = lambda request, left=faults: left.pop() if request.order_id and left else None
        desk.follow_up(stop=stop)
        await desk.run(70)
        assert (faults, carried(desk)) == ([], [stop])


async def test_a_kill_between_cancel_and_resend_does_not_forget_the_owners_part(desk):
    await call(desk, entries=(148,))
    desk.books.owner_order(desk.symbol, "BUY", 3, positionSide=desk.books._sides()[0])
    faults = [Fault.killed(executes=False)]
    desk.exchange.hook = lambda _: faults.pop() if faults and not desk.resting() else None
    await desk.run(45)
    assert (faults, [bool(one.attached) for one in desk.sent("BUY")]) == ([], [True, False])


@pytest.mark.parametrize("error", [Rejected("Parameter error", "other"), Unknown("An odd answer")])
async def test_a_trade_ends_though_its_attached_stop_can_never_be_read(bybit, monkeypatch, error):
    monkeypatch.setattr(bybit.broker.venue, "attached_stops", AsyncMock(side_effect=error))
    await call(bybit, entries=(148,))
    bybit.exchange.wick(bybit.symbol, 135)
    await bybit.run(400)
    assert (bybit.trade.status, bybit.trade.exit_price) == ("closed", 140)
    assert bybit.alerts().count("cancel it in the exchange's app") == 1


async def test_an_attached_stop_that_showed_late_does_not_outlive_its_trade(desk):
    desk.books.attached_outlives_position = True
    await call(desk, entries=(148,))
    desk.exchange.wick(desk.symbol, 147)
    desk.books.hidden.update(desk.stops())
    await desk.run(40)
    desk.books.hidden.clear()
    desk.close()
    await desk.run(5)
    assert (desk.trade.status, desk.resting()) == ("closed", [])


async def test_an_outage_does_not_end_the_search_for_an_attached_stop(bybit):
    await call(bybit, entries=(148,))
    bybit.exchange.wick(bybit.symbol, 147)
    bybit.exchange.hook = lambda _: Fault.http() if bybit.trade.quantity else None
    await bybit.run(400)
    bybit.exchange.hook = None
    await bybit.run(60)
    assert own_stops(bybit) == position(bybit) > 0


async def test_an_entry_from_before_stops_were_attached_gets_one_once(desk, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(attached, "is_offered", AsyncMock(return_value=False))
        await call(desk)
        desk.books.fill(desk.resting()[0], "0.5")
    await wake(desk)
    assert (carried(desk), len(desk.sent("BUY")), desk.alerts()) == ([140, 140], 4, "")
    assert [one.quantity for one in desk.resting("LIMIT")] == [D("0.51"), D("1.02")]


async def test_attached_stops_give_way_where_bybit_has_no_room_for_the_desks_own(bybit):
    await call(bybit, entries=(149, 148, 147, 146, 145), targets=(155, 156, 157, 158))
    bybit.exchange.wick(bybit.symbol, "148.5")
    await bybit.run(15)
    bybit.exchange.wick(bybit.symbol, 144)
    assert len(bybit.resting()) == 10
    await wake(bybit)
    assert (own_stops(bybit), len(bybit.resting("TAKE_PROFIT")), bybit.alerts()) == (position(bybit), 4, "")


async def test_hyperliquids_full_stop_after_a_cancel_for_margin_is_replaced(hyperliquid):
    await call(hyperliquid, entries=(148,))
    [entry] = hyperliquid.resting()
    hyperliquid.books.fill(entry, "0.5")
    hyperliquid.books.cancel_for_margin(entry)
    await wake(hyperliquid)
    assert own_stops(hyperliquid) == D("0.5")


@pytest.mark.parametrize("name", ["sd0123456789abx", "sd0123456789abe12r0a1bx"])
def test_an_attached_stops_id_survives_hyperliquids_sixteen_bytes(name):
    assert from_cloid(to_cloid(name)) == name


@pytest.mark.parametrize(
    ("name", "hedged", "words"),
    [
        ("binance", False, "has no stop"),
        ("okx", False, "has no stop"),
        ("okx", True, "A partial fill has no stop"),
        ("hyperliquid", False, "A partial fill has no stop"),
        ("bybit", False, "A partial fill may have no stop"),
    ],
)
async def test_the_owner_is_told_what_this_exchange_guards(name, hedged, words):
    rig = Rig("futures", name)
    rig.books.hedge_mode = hedged
    found = await preflight(rig.broker.venue, rig.account(levels="posted"), [rig.symbol], holding=False)
    await call(rig)
    for text in (" ".join(found), downtime_warning(rig.trade)):
        assert words in text
        assert ("fills completely" in text) == all(carried(rig)) == ("partial" in words)
    assert bool(rig.events("stops_attached")) == all(carried(rig))
    rig.db.close()


async def test_an_entry_past_the_stop_is_named_as_unguarded(bybit):
    await call(bybit, entries=(148, 138), stop=130, max_posted_stop_pct=2)
    assert carried(bybit)[1] is None
    assert "with no stop attached at 138. " in downtime_warning(bybit.trade)


@pytest.mark.parametrize(
    ("holder", "name", "rule"),
    [(attached, "release", "was not replaced"), (attached, "renew", "is wider"), (Orders, "_seek_stops", "")],
)
async def test_a_broker_that_neglects_attached_stops_is_caught(bybit, monkeypatch, holder, name, rule):
    async def nothing(*_, **__):
        pass

    monkeypatch.setattr(holder, name, nothing)
    await call(bybit)
    bybit.follow_up(stop=143)
    await bybit.run(3)
    bybit.exchange.wick(bybit.symbol, 147 if rule else 135)
    with pytest.raises(Violation, match=rule or "the ledger differs"):
        await wake(bybit)
