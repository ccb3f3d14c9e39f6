"""The real desk and real ccxt against the simulator, over loopback."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal as D

import pytest

from bot.service.commands import ConfirmationNeeded
from engine.errors import UserError
from tests.rigs import RunningDesk, signaldesk, stand_ins, write_agent
from tests.standins.binance import KEY, SECRET
from tests.waiting import eventually

SOL = "SOLUSDT"


@pytest.fixture
async def exchange(monkeypatch):
    monkeypatch.setenv("BINANCE_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_API_SECRET", SECRET)
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    monkeypatch.setenv("CC_SYMBOL_LIST", "SOL,ETH")
    async with stand_ins(monkeypatch) as world:
        yield world.exchange


async def protected(running, books, call="SOL long"):
    prices = running.desk.engine.prices(running.desk.agent("alpha").definition.account())
    await eventually(lambda: not prices.stale(SOL) and not prices.stale("ETHUSDT"))
    running.post(call)
    await eventually(lambda: len(books.open_orders(SOL)) == 2)
    await eventually(lambda: all(order.status != "pending" for order in running.trades("open")[0].orders))
    return running.trades("open")[0]


async def test_a_live_agent_starts_only_with_confirm_and_trades_a_post_to_its_target(exchange):
    exchange.rights["enableWithdrawals"] = True
    write_agent(mode="live")
    async with RunningDesk() as running:
        declined = await signaldesk("agent", "start", "alpha", stdin="n\n")
        assert (declined.code, running.desk.agent("alpha").state) == (1, "stopped")
        assert all(words in declined.out for words in ("real money", "withdraw", "10000.00 USDT"))
        assert (await signaldesk("agent", "start", "alpha", stdin="y\n")).code == 0
        await protected(running, exchange.spot)
        exchange.set_price(SOL, 166)
        assert (await running.trade("closed")).close_reason == "take_profit"
        ledger = running.desk.engine.ledger
        assert ledger.realised("alpha", "live") > 9
        assert ledger.realised("alpha", "paper") == 0


async def test_a_demo_short_needs_no_leave_uses_its_own_key_and_survives_a_restart(exchange, monkeypatch):
    monkeypatch.delenv("SIGNALDESK_ALLOW_LIVE")
    monkeypatch.setenv("BINANCE_API_KEY", "the-real-accounts-key")
    monkeypatch.setenv("BINANCE_DEMO_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_DEMO_API_SECRET", SECRET)
    write_agent(mode="demo", market="futures")
    async with RunningDesk() as running:
        await running.desk.start("alpha")
        trade = await protected(running, exchange.futures, "SOL short")
        await running.restart()
        running.desk.close_trade(trade.id)
        await running.trade("closed")
        assert (exchange.futures.positions[SOL].amount, exchange.futures.open_orders()) == (0, [])


async def test_a_grid_trades_through_a_restart_and_a_pause_and_is_stopped_early(exchange):
    def resting():
        return Counter(order.type for order in exchange.spot.open_orders(SOL))

    write_agent(mode="live", decider="external", channels=[], grid_levels=4)
    async with RunningDesk() as running:
        await running.desk.start("alpha", confirmed=True)
        await eventually(lambda: not running.desk.markets.prices("live", "spot").stale(SOL))
        await running.desk.call_tool(
            "alpha", "create_executor", {"type": "grid", "symbol": SOL, "note": "flat"}
        )
        await eventually(lambda: sum(o.status == "open" for one in running.trades() for o in one.orders) == 2)
        await running.__aexit__()
        exchange.set_price(SOL, 146)
        await running.__aenter__()
        await eventually(lambda: resting() == {"LIMIT": 1, "STOP_LOSS": 1, "LIMIT_MAKER": 1})
        running.desk.agent("alpha").pause()
        await eventually(lambda: resting() == {"STOP_LOSS": 1, "LIMIT_MAKER": 1})
        await running.desk.call_tool(
            "alpha", "stop_executor", {"id": running.trades()[0].id, "note": "enough"}
        )
        grid = await running.trade("closed")
        assert (grid.close_reason, resting(), len(running.events("grid_traded"))) == ("closed", {}, 1)
        assert exchange.spot.balances["SOL"] == grid.held < D("0.001")


async def test_the_agent_is_told_of_a_part_that_was_closed_by_hand(exchange):
    write_agent(mode="live", market="futures")
    async with RunningDesk() as running:
        await running.desk.start("alpha", confirmed=True)
        trade = await protected(running, exchange.futures)
        await eventually(lambda: running.desk.db.clock.now() - trade.opened_at > timedelta(seconds=2))
        running.desk.markets.broker("live", "futures").venue.settles_within = timedelta()
        exchange.futures.owner_close(SOL, "0.3")
        await eventually(lambda: running.events("trade_reduced"), 30)
        status = await running.desk.call_tool("alpha", "get_status", {})
        assert "0.3 was closed outside the desk; 0.36 is still held" in status.text


async def test_a_resting_entry_holds_up_no_other_symbol_and_the_stream_wakes_it(exchange):
    exchange.spot.limit_liquidity["ETHUSDT"] = 0
    write_agent(mode="live", entry_poll_seconds=1000)
    async with RunningDesk() as running:
        await running.desk.start("alpha", confirmed=True)
        await eventually(lambda: not running.desk.markets.prices("live", "spot").stale("ETHUSDT"))
        running.post("ETH long")
        [limit] = await eventually(lambda: exchange.spot.open_orders("ETHUSDT"))
        await protected(running, exchange.spot)
        assert limit.is_open
        exchange.spot.fill(limit, limit.remaining)
        await eventually(lambda: len(exchange.spot.open_orders("ETHUSDT")) == 2, 8)


async def test_an_open_position_holds_back_a_mode_change_and_a_looser_limit_waits_for_confirm(exchange):
    write_agent(mode="live")
    async with RunningDesk() as running:
        desk = running.desk
        await desk.start("alpha", confirmed=True)
        await protected(running, exchange.spot)
        write_agent(mode="paper")
        desk.refresh()
        assert "cannot change while positions are open" in desk.roster.problems["alpha"]
        write_agent(mode="live", position_cost=500)
        desk.refresh()
        assert desk.agent("alpha").definition.config.position_cost == 100
        desk.confirm_settings("alpha", desk.roster.unconfirmed["alpha"].token)
        assert desk.agent("alpha").definition.config.position_cost == 500


@pytest.mark.parametrize("missing", ["SIGNALDESK_ALLOW_LIVE", "BINANCE_API_KEY"])
async def test_a_desk_that_lost_a_setting_starts_alerts_and_sends_no_order(exchange, monkeypatch, missing):
    write_agent(mode="live")
    async with RunningDesk() as running:
        await running.desk.start("alpha", confirmed=True)
        trade = await protected(running, exchange.spot)
        monkeypatch.delenv(missing)
        await running.restart()
        running.desk.close_trade(trade.id)
        assert [missing in event.data["reason"] for event in running.events("alert")] == [True, True]
        await running.desk.markets.broker("live", "spot").step(trade.id)
        assert (len(exchange.spot.orders), len(exchange.spot.open_orders())) == (3, 2)
        with pytest.raises(UserError, match=missing):
            await running.desk.start("alpha", confirmed=True)


@pytest.mark.parametrize(
    ("settings", "spoil", "fix"),
    [
        ({"market": "futures", "opposite_call": "both"}, lambda sim: None, "needs Hedge Mode"),
        ({"market": "futures"}, lambda sim: sim.rights.update(enableFutures=False), "Enable Futures"),
        ({}, lambda sim: sim.spot.balances.update(USDT=D(40)), "40.00 USDT"),
        ({}, lambda sim: setattr(sim.exchange, "key", "another"), "Check the key"),
        ({"position_cost": 4}, lambda sim: None, "minimum order size of SOLUSDT"),
        ({"stop_loss_pct": 30}, lambda sim: None, "price band"),
    ],
)
async def test_the_preflight_refuses_an_account_that_cannot_trade_and_names_the_fix(
    exchange, settings, spoil, fix
):
    spoil(exchange)
    write_agent(mode="live", **settings)
    async with RunningDesk() as running:
        with pytest.raises(UserError, match=fix) as refused:
            await running.desk.start("alpha")
        assert not isinstance(refused.value, ConfirmationNeeded)
