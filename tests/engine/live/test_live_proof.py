"""Every call against every fault, random schedules, and proof that the checks can fail."""

import itertools
from dataclasses import replace
from decimal import Decimal as D

import pytest

from engine.live import exits, protection
from engine.live.grids import bids, offers
from engine.live.order_details import UNSEEN
from engine.live.orders import Orders
from tests.engine.live.invariants import Violation, check_always, check_at_rest
from tests.engine.live.rig import SOL, Rig
from tests.engine.live.schedules import FAULTS, play
from tests.standins.binance import Fault

# A read changes nothing, so to the desk each other fault is the same as one of these.
READ_FAULTS = ("request lost", "429", "killed before")


async def whole_trade(rig):
    """A partial fill, its top-up, a moved stop and a close, beside the owner's coins and order."""
    side = "long" if rig.market == "spot" else "short"
    if rig.market == "spot":
        rig.books.deposit("SOL", 3)
        rig.books.owner_order(SOL, "SELL", 1, 290)
    rig.books.limit_liquidity[SOL] = D("0.3")
    rig.queue(side, breakeven_after_pct=2)
    await rig.run(25)
    check_at_rest(rig)
    if rig.trade.orders[0].detail == UNSEEN:
        await rig.run_out(0)
        assert (rig.trade.status, rig.books.trades, rig.resting()) == ("failed", [], [])
        return
    assert rig.trade.status == "open"
    rig.move(156 if side == "long" else 144)
    await rig.run(25)
    check_at_rest(rig)
    [stop] = rig.stops()
    assert rig.trade.beyond(stop.stop_price, rig.trade.entry_price)
    rig.close()
    await rig.run(25)
    check_at_rest(rig)
    await rig.run_out(0)
    check_at_rest(rig)
    assert (rig.trade.status, rig.trade.close_reason, rig.resting()) == ("closed", "closed", [])


async def whole_grid(rig):
    """A bid that fills in part, its sale at the line, a second fill and an early stop."""
    rig.books.deposit("SOL", 3)
    rig.books.owner_order(SOL, "SELL", 1, 290)
    rig.queue(type="grid", grid_levels=2)
    await rig.run_out(3)
    if not rig.resting():
        await rig.run_out(22)
    rig.books.fill(rig.resting()[0], "0.3")
    for price in (143, 150, 142):
        rig.move(price)
        await rig.run(11)
        try:
            check_at_rest(rig)
        except Violation:
            await rig.run(25)
            check_at_rest(rig)
    rig.close()
    await rig.run_out(25)
    check_at_rest(rig)
    assert (rig.trade.status, rig.trade.close_reason, rig.resting()) == ("closed", "closed", [])


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_trade_survives_the_fault_at_every_one_of_its_calls(rig, fault):
    await sweep(rig, whole_trade, fault)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_grid_survives_the_fault_at_every_one_of_its_calls(spot, fault):
    await sweep(spot, whole_grid, fault, repeated_reads=False)
    assert [trade["side"] for trade in spot.events("grid_traded")][:3] == ["buy", "sell", "buy"]


async def sweep(rig, story, fault, *, repeated_reads=True):
    await story(rig)
    calls = rig.exchange.requests
    assert sum(call.is_write for call in calls) >= 7
    read_since_write = set()
    for number, call in enumerate(calls):
        repeated = call.path in read_since_write and not repeated_reads
        # The three calls of one ticker fail alike.
        repeated |= call.path.endswith(("/price", "/bookTicker")) and not repeated_reads
        read_since_write = set() if call.is_write else read_since_write | {call.path}
        if not call.is_write and (repeated or fault not in READ_FAULTS):
            continue
        faulty, counter = Rig(rig.market), itertools.count()
        faulty.exchange.hook = lambda _, n=number, c=counter: FAULTS[fault] if next(c) == n else None
        try:
            await story(faulty)
        except AssertionError as error:
            raise AssertionError(f"{fault} at call {number}, {call.method} {call.path}") from error
        finally:
            faulty.db.close()


@pytest.mark.parametrize("first", range(0, 100, 50))
async def test_random_schedules_break_no_invariant(first):
    assert await play(range(first, first + 50)) == {}


async def test_a_broker_that_takes_an_unknown_order_for_lost_is_caught_buying_twice(spot, monkeypatch):
    def assume_lost(self, executor_id, error, order):
        self._ledger.update_order(executor_id, order.id, "lost")

    monkeypatch.setattr(Orders, "_failed", assume_lost)
    spot.exchange.fail_next(Fault.reply_lost(), "POST", "/order")
    await spot.open()
    with pytest.raises(Violation, match="bought twice"):
        check_at_rest(spot)


async def test_a_grid_that_bids_past_its_budget_is_caught(spot, monkeypatch):
    size = bids.size
    monkeypatch.setattr(bids, "size", lambda cell, rules: size(cell, rules) + rules.step)
    await spot.open(type="grid")
    with pytest.raises(Violation, match="over its budget"):
        check_always(spot)


async def test_a_grid_that_leaves_a_cell_bare_is_caught(spot, monkeypatch):
    async def pretend(*_):
        return True

    monkeypatch.setattr(offers, "maintain", pretend)
    await spot.open(type="grid")
    spot.move(148)
    await spot.run(11)
    with pytest.raises(Violation, match="has no stop"):
        check_at_rest(spot)


async def test_a_broker_that_places_no_stop_is_caught(rig, monkeypatch):
    async def nothing(*_):
        pass

    monkeypatch.setattr(protection, "maintain", nothing)
    await rig.open()
    with pytest.raises(Violation, match="has no stop"):
        check_at_rest(rig)


async def test_a_broker_that_sells_the_whole_balance_is_caught(spot, monkeypatch):
    async def sell_all(turn, rules):
        await turn.cancel(turn.working)
        free = (await turn.venue.holding(SOL)).free
        await turn.orders.place(turn.executor_id, "exit", "sell", rules.round_quantity(free))

    monkeypatch.setattr(exits, "_sell_spot", sell_all)
    spot.books.deposit("SOL", 3)
    await spot.open()
    spot.close()
    await spot.run(1)
    with pytest.raises(Violation, match="owner's coins"):
        check_at_rest(spot)


async def test_a_broker_that_cancels_the_owners_order_is_caught(spot):
    theirs = spot.books.owner_order(SOL, "BUY", 1, 100)
    await spot.open()
    cancel = spot.broker.venue.cancel
    spot.broker.venue.cancel = lambda ref: cancel(replace(ref, venue_id=str(theirs.id), role="order"))
    spot.close()
    await spot.run(0.1)
    with pytest.raises(Violation, match="owner's order"):
        check_always(spot)


async def test_a_broker_that_leaves_the_surviving_leg_is_caught(futures, monkeypatch):
    async def pretend(self, executor_id, order_id):
        self._ledger.update_order(executor_id, order_id, "cancelled")

    monkeypatch.setattr(Orders, "cancel", pretend)
    await futures.open()
    futures.move(170)
    await futures.run(15)
    with pytest.raises(Violation, match="orphaned"):
        check_at_rest(futures)


async def test_a_broker_that_drops_fees_is_caught(futures, monkeypatch):
    valued = Orders.valued

    async def free_of_charge(self, symbol, fill):
        return replace(await valued(self, symbol, fill), fee=D(0))

    monkeypatch.setattr(Orders, "valued", free_of_charge)
    await futures.open()
    with pytest.raises(Violation, match="ledger differs"):
        check_at_rest(futures)


async def test_a_broker_that_widens_a_stop_is_caught(rig):
    await rig.open()
    rig.ledger.amend(rig.id, "stop_moved", stop_loss=D(130))
    rig.books.owner_cancel(rig.stops()[0])
    await rig.run(15)
    with pytest.raises(Violation, match="widened"):
        check_at_rest(rig)
