"""Each check of the gate, alone."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.errors import Refusal
from engine.prices import Candle
from engine.risk.checks import Backing
from engine.trading.executors import Source
from engine.trading.levels import Quoted
from engine.trading.orders import Fill, Order
from tests.bench import BTC, ETH, FREE, SOL, WHITELIST, Bench


@pytest.fixture
async def bench(db):
    async with Bench(db, FREE) as built:
        yield built


def post(bench, **age):
    return Source("post:1/1", "@calls", 1, 1, posted_at=bench.clock.now() - timedelta(**age))


def send_order(bench, entry, filled=None):
    """As a live broker does."""
    now = bench.clock.now()
    bench.ledger.add_order(entry.id, Order(entry.id, "entry", "buy", "limit", D(1), now, D(100), "open"))
    if filled:
        bench.ledger.add_fill(entry.id, entry.id, Fill("1", now, D(100), D(filled), D(0)))


@pytest.mark.parametrize("filled", [None, "0.4"])
async def test_a_cancel_of_an_entry_on_the_exchange_ends_its_wait_and_asks_for_no_sale(bench, filled):
    send_order(bench, bench.queue(), filled)
    trade = bench.engine.close_position("alpha", BTC, "cancel", only_unfilled=True)
    bench.engine.expire_entries()
    assert (bench.last.status, trade.closing, trade.expires_at) == ("queued", None, bench.clock.now())
    assert bench.engine.close_position("alpha", BTC, "leave").closing == "closed"
    assert bench.last.status == "queued"


async def test_a_cancel_ends_an_entry_that_has_no_order_and_spares_a_position(bench):
    await bench.open(BTC)
    bench.queue(ETH)
    assert bench.engine.close_position("alpha", ETH, "cancel", only_unfilled=True).status == "cancelled"
    with pytest.raises(Refusal, match="Nothing waits"):
        bench.engine.close_position("alpha", BTC, "cancel", only_unfilled=True)


async def test_a_close_takes_its_own_symbol_and_may_be_refused_by_its_caller(bench):
    def object_to(trades):
        raise Refusal(f"not {trades[0].symbol}")

    await bench.open(BTC)
    await bench.open(ETH)
    with pytest.raises(Refusal, match="not BTCUSDT"):
        bench.engine.close_position("alpha", BTC, "why", pick=object_to)
    assert [trade.closing for trade in bench.trades] == [None, None]


async def test_only_an_active_executor_of_the_agent_is_stopped_and_only_once(bench):
    held, ended = await bench.open(BTC), bench.queue(ETH)
    bench.engine.stop_executor("alpha", ended.id, "first")
    for agent, trade_id in (("alpha", "T99"), ("other", held.id), ("alpha", ended.id)):
        with pytest.raises(Refusal, match="No active executor"):
            bench.engine.stop_executor(agent, trade_id, "why")
    bench.engine.stop_executor("alpha", held.id, "first")
    with pytest.raises(Refusal, match="Close already queued"):
        bench.engine.stop_executor("alpha", held.id, "again")
    assert [event.data["symbol"] for event in bench.events("refusal")] == ["", BTC, ETH, BTC]


async def test_a_repeated_or_late_request_to_close_changes_nothing(bench):
    held, stopped = await bench.open(BTC), await bench.open(ETH)
    await bench.price(ETH, 90)
    for trade in (held, held, stopped):
        bench.engine.request_close(trade.id, "why")
    assert len(bench.events("close_queued")) == 1


async def test_cancelling_an_agents_entries_spares_whatever_has_filled(bench):
    await bench.open(BTC)
    send_order(bench, bench.queue(ETH), "0.4")
    bench.queue(SOL)
    bench.engine.cancel_entries("alpha", "paused")
    assert [trade.closing for trade in bench.trades] == [None, None, "closed"]


async def test_a_grid_takes_its_own_budget_and_stays_when_entries_are_cancelled(bench):
    bench.engine.open_position(bench.account, BTC, "long", "why", type="grid")
    await bench.price(BTC, 100)
    bench.engine.cancel_entries("alpha", "paused")
    assert (bench.last.cost, bench.last.status, bench.last.closing) == (200, "open", None)
    bench.engine.request_close(bench.last.id, "enough")
    assert bench.last.status == "open"


async def test_the_broker_may_refuse_an_entry(bench, monkeypatch):
    def refuse(entry):
        raise Refusal("not here")

    monkeypatch.setattr(bench.engine.brokers("paper", "spot"), "check_entry", refuse)
    with pytest.raises(Refusal, match="not here"):
        bench.queue()


async def test_the_whitelist_stands_while_the_markets_list_is_unknown(bench, monkeypatch):
    monkeypatch.setattr(bench.prices, "listed", lambda: None)
    assert bench.engine.symbols(bench.account) == list(WHITELIST)


async def test_the_record_says_whether_a_post_backed_the_entry(bench):
    bench.queue(BTC)
    bench.queue(ETH, backing=Backing(post(bench, seconds=1)))
    checks = [event.data["checks"] for event in bench.events("trade_queued")]
    assert ["backed by a fresh post or directive" in one for one in checks] == [False, True]


async def test_an_ended_trade_has_no_current_price(bench):
    await bench.open()
    await bench.price(BTC, 90)
    assert bench.engine.price(bench.last) is None


async def test_another_coins_prices_are_refused_with_fixed_levels(bench):
    with pytest.raises(Refusal, match="The posted entry 2570 does not fit the market at 100"):
        bench.queue(backing=Backing(quoted=Quoted([D(2570)])))


async def test_only_an_older_post_is_looked_back_on_and_only_posted_levels_need_its_range(bench):
    then = bench.clock.now() - timedelta(minutes=4)
    bench.prices.history = [Candle(then, then + timedelta(minutes=1), *map(D, (100, 103, 94, 100, 1)))]

    async def seen(source):
        backing = await bench.engine.look_back(bench.account, BTC, Backing(source))
        return backing.price_then, backing.range_since

    assert await seen(None) == await seen(post(bench, minutes=5)) == (None, None)
    assert await seen(post(bench, minutes=6)) == (100, None)
    bench.set_terms(levels="posted")
    assert await seen(post(bench, minutes=6)) == (100, (94, 103))


async def test_an_older_call_whose_levels_were_not_reached_is_taken(bench):
    bench.set_terms(levels="posted")
    backing = Backing(post(bench, minutes=6), stop=D(95), price_then=D(100), range_since=(D(96), D(101)))
    assert bench.queue(backing=backing).status == "queued"


async def test_an_approval_ends_with_its_signal_and_not_before_its_time(bench):
    bench.set_terms(approval=True, max_signal_age_minutes=10)
    bench.queue(backing=Backing(post(bench, minutes=4)))
    bench.clock.advance(seconds=359)
    bench.engine.expire_entries()
    assert bench.last.status == "waiting"
    bench.clock.advance(seconds=1)
    bench.engine.expire_entries()
    assert bench.last.status == "cancelled"


async def test_a_tap_does_not_take_an_entry_out_of_the_wait_for_its_zone_or_revive_one(bench):
    bench.set_terms(levels="posted")
    in_zone = bench.queue(BTC, backing=Backing(entry=[D(97)]))
    bench.set_terms(approval=True)
    skipped = bench.queue(ETH)
    bench.engine.request_close(skipped.id, "no")
    for entry in (in_zone, skipped):
        with pytest.raises(Refusal, match="no longer waits"):
            bench.engine.approve(bench.account, entry.id)


async def test_a_tap_is_refused_for_a_symbol_that_has_left_the_whitelist(bench):
    bench.set_terms(approval=True)
    waiting = bench.queue()
    with pytest.raises(Refusal, match="not live-enabled"):
        bench.engine.approve(replace(bench.account, symbols=[ETH]), waiting.id)


async def test_a_tap_is_refused_once_the_posted_stop_has_come(bench):
    bench.set_terms(approval=True, levels="posted")
    waiting = bench.queue(backing=Backing(stop=D(95)))
    await bench.price(BTC, 95)
    with pytest.raises(Refusal, match="stop came before"):
        bench.engine.approve(bench.account, waiting.id)


async def test_with_no_price_yet_only_an_entry_that_needs_one_is_refused(bench, monkeypatch):
    monkeypatch.setattr(bench.prices, "stale", lambda symbol: False)
    bench.prices.quotes.clear()
    bench.set_terms(levels="posted")
    with pytest.raises(Refusal, match="Stale price"):
        bench.queue(BTC, backing=Backing(stop=D(95)))
    assert bench.queue(BTC).posted is None
    zone = Backing(entry=[D(97)], quoted=Quoted([D(97)]))
    assert bench.queue(ETH, backing=zone).waiting_for == "zone"
