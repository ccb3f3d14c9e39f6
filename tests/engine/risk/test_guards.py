from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from engine.errors import Refusal
from engine.risk.checks import Backing
from engine.risk.guards import Block
from tests.bench import BTC, ETH, FREE, SOL, Bench


@pytest.fixture
async def bench(db):
    async with Bench(db, FREE) as built:
        yield built


def blocks(bench):
    return [block.guard for block in bench.guards.state(bench.account).blocks]


async def lose(bench, amount, symbol=BTC):
    await bench.price(symbol, 100)
    await bench.open(symbol)
    await bench.price(symbol, 100 - amount)
    bench.guards.observe(bench.account)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"max_open_positions": 2}, "Maximum of 2 open positions reached, until one ends"),
        ({"capital": 299}, "Exposure would pass the capital of 299 USDT, until a position ends"),
    ],
)
async def test_open_and_waiting_entries_fill_the_room_until_one_ends(bench, terms, message):
    bench.set_terms(**terms)
    await bench.open(BTC)
    bench.set_terms(**terms, approval=True)
    bench.queue(ETH)
    await bench.restart()
    with pytest.raises(Refusal, match=message):
        bench.queue(SOL)
    risk = bench.guards.state(bench.account)
    assert (risk.is_blocked, risk.total_exposure) == (True, 200)
    await bench.price(BTC, 110)
    assert bench.queue(SOL).active


async def test_a_reversal_needs_no_extra_room(bench):
    bench.set_terms(max_open_positions=1, capital=100)
    await bench.open(BTC)
    bench.engine.close_position("alpha", BTC, "turning")
    assert (await bench.open(BTC, "short")).status == "open"


async def test_the_daily_loss_blocks_until_midnight_across_a_restart(bench):
    await lose(bench, 49)
    assert "daily_loss" not in blocks(bench)
    await lose(bench, 1, ETH)
    await bench.price(ETH, 109)
    await bench.restart()
    await bench.wait(hours=11, minutes=59)
    with pytest.raises(Refusal, match="Daily loss limit of 50 USDT reached, until 2026-03-03 00:00 UTC"):
        bench.queue(SOL)
    assert bench.guards.state(bench.account).blocks[0].until == datetime(2026, 3, 3, tzinfo=UTC)
    await bench.wait(minutes=1)
    assert bench.queue(SOL).active
    assert bench.guards.state(bench.account).daily_pnl == 0
    assert len(bench.events("guard_blocked")) == 1


async def test_the_day_starts_anew_for_a_first_position_that_has_only_lost(bench):
    bench.set_terms(stop_loss_pct=90)
    await lose(bench, 30)
    for _ in range(13):
        await bench.wait(hours=1)
        bench.guards.observe(bench.account)
    await bench.price(BTC, 45)
    risk = bench.guards.state(bench.account)
    assert (risk.daily_pnl, risk.is_blocked) == (-25, False)


async def test_losses_count_while_another_position_has_no_price(bench):
    await bench.open(ETH)
    await bench.restart(unpriced=[ETH])
    await lose(bench, 60)
    with pytest.raises(Refusal, match="Daily loss"):
        bench.queue(SOL)


async def test_a_restart_without_prices_invents_no_loss(bench):
    bench.set_terms(take_profit_pct=200)
    await bench.open(BTC)
    await bench.price(BTC, 170)
    await bench.wait(hours=12)
    bench.guards.observe(bench.account)
    await bench.restart(unpriced=[BTC])
    assert blocks(bench) == []


async def test_a_drawdown_from_the_peak_blocks_until_the_owner_resets_it(bench):
    bench.set_terms(capital=200, max_daily_loss=999, take_profit_pct=200)
    await bench.open(BTC)
    for price, expected in ((150, []), ("100.01", []), (100, ["drawdown"]), (140, ["drawdown"])):
        await bench.price(BTC, price)
        assert blocks(bench) == expected
    await bench.price(BTC, 100)
    await bench.restart()
    await bench.wait(days=3)
    with pytest.raises(Refusal, match="Drawdown limit of 20% reached, until the owner resets it"):
        bench.queue(ETH)
    assert bench.guards.reset_drawdown(bench.account)
    assert bench.queue(ETH).active
    assert not bench.guards.reset_drawdown(bench.account)


async def test_a_stop_out_cools_that_symbol_alone_across_a_restart(bench):
    await lose(bench, 5)
    await bench.restart()
    await bench.wait(minutes=29, seconds=59)
    with pytest.raises(Refusal, match="Cooldown after a stop-out on BTCUSDT, until 2026-03-02 12:30 UTC"):
        bench.queue(BTC, "short")
    assert not bench.guards.state(bench.account).is_blocked
    await bench.open(ETH)
    await bench.price(ETH, 110)
    await bench.wait(seconds=1)
    assert bench.queue(BTC).active
    assert bench.queue(ETH).active


async def test_a_price_is_stale_after_thirty_seconds_until_it_returns(bench):
    bench.clock.advance(seconds=30)
    assert blocks(bench) == []
    bench.clock.advance(seconds=1)
    assert blocks(bench) == ["stale_price"]
    await bench.price(ETH, 100)
    with pytest.raises(Refusal, match="Stale price: BTCUSDT"):
        bench.queue(BTC)
    assert bench.queue(ETH).active


async def test_an_exit_passes_every_guard(bench):
    bench.set_terms(capital=100, stop_loss_pct=90)
    await lose(bench, 60)
    bench.low_disk = True
    bench.clock.advance(minutes=1)
    assert set(blocks(bench)) == {"daily_loss", "drawdown", "exposure", "stale_price", "low_disk"}
    bench.engine.close_position("alpha", BTC, "out")
    await bench.price(BTC, 40)
    assert bench.last.close_reason == "closed"


@pytest.mark.parametrize("other", [{"agent": "beta"}, {"mode": "demo"}])
async def test_guards_are_kept_by_agent_and_mode(bench, other):
    await lose(bench, 60)
    assert blocks(bench) == ["daily_loss", "cooldown"]
    bench.account = replace(bench.account, **other)
    assert blocks(bench) == []


async def test_lowering_the_capital_is_no_loss(bench):
    await lose(bench, 1)
    bench.set_terms(capital=300)
    assert blocks(bench) == []


async def test_an_entry_that_waits_for_its_zone_does_not_fill_after_the_daily_loss(bench):
    bench.set_terms(levels="posted")
    waiting = await bench.open(ETH, backing=Backing(entry=[Decimal(97), Decimal(98)]))
    await lose(bench, 60)
    await bench.price(ETH, 98)
    assert bench.ledger.get(waiting.id).orders == ()


async def test_a_reversal_counts_once_in_the_exposure(bench):
    await bench.open(BTC)
    bench.engine.close_position("alpha", BTC, "turning")
    bench.queue(BTC, "short")
    assert bench.guards.state(bench.account).total_exposure == 100


async def test_a_stop_that_took_a_profit_starts_no_cooldown(bench):
    bench.set_terms(trailing_stop_pct=2)
    await bench.open(BTC)
    await bench.price(BTC, 108, 105)
    assert (bench.last.close_reason, bench.last.pnl() > 0) == ("stop_loss", True)
    assert blocks(bench) == []


async def test_the_drawdown_is_a_share_of_the_peak(bench):
    bench.set_terms(capital=1000, take_profit_pct=200)
    await bench.open(BTC)
    await bench.price(BTC, 200)
    bench.guards.observe(bench.account)
    await bench.price(BTC, 145)
    assert bench.guards.state(bench.account).drawdown_pct == 5  # 55 of 1,100


@pytest.mark.parametrize("closed", [True, False])
async def test_yesterdays_loss_is_not_todays_after_a_night_of_downtime(bench, closed):
    bench.set_terms(stop_loss_pct=30 if closed else 90, cooldown_minutes=0)
    await bench.open(BTC)
    bench.guards.observe(bench.account)
    await bench.wait(seconds=1 if closed else 61)
    await bench.price(BTC, 70)
    bench.guards.observe(bench.account)
    bench.clock.advance(hours=20)
    assert bench.guards.state(bench.account).daily_pnl == 0


async def test_a_position_with_no_price_passes_for_no_gain(bench):
    await lose(bench, 4)
    await bench.wait(seconds=61)
    bench.guards.observe(bench.account)
    await bench.restart(unpriced=[BTC])
    assert bench.guards.state(bench.account).daily_pnl == -4


async def test_a_block_on_one_symbol_holds_for_that_symbol_alone_and_is_lifted_once(bench):
    for symbol in (BTC, BTC, ETH):
        bench.guards.block("alpha", "paper", Block("doubt", "In doubt", "settled", symbol=symbol))
    assert len(bench.events("guard_blocked")) == 2
    with pytest.raises(Refusal, match="In doubt"):
        bench.queue(ETH)
    assert bench.queue(SOL).active
    assert [bench.guards.lift("alpha", "paper", "doubt") for _ in range(2)] == [True, False]
    assert len(bench.events("guard_lifted")) == 1
