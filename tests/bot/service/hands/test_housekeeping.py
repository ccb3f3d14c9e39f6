"""Coins, copies, the archive, approvals and profit, through `bot.connect` and the command line."""

import asyncio
import json
from decimal import Decimal as D

import pytest
from typer.testing import CliRunner

import bot
from bot.bridge.client import Unconfirmed
from bot.cli import build_app
from bot.service.hands import renaming
from bot.service.hands.trades import Move
from engine.errors import UserError
from sessions.audit.verify import verify
from sessions.views.story import trade_story
from tests.bot.service.hands.test_hands import exchange, opened, start  # noqa: F401
from tests.rigs import RunningDesk, home, write_agent
from tests.waiting import eventually

pytestmark = pytest.mark.usefixtures("exchange")


async def command(*args, stdin=""):
    """In this process, which spares the start of another."""
    done = await asyncio.to_thread(CliRunner().invoke, build_app(), args, stdin)
    return str(done.exception) if isinstance(done.exception, UserError) else done.output


async def test_a_live_agent_gains_a_coin_only_with_confirm_and_inside_the_owners_list():
    write_agent(mode="live", symbols=["SOL"])
    async with RunningDesk() as running, bot.connect("alpha") as alpha:
        await eventually(running.desk.markets.prices("live", "spot").listed)
        with pytest.raises(Unconfirmed, match="ETH with real money"):
            await alpha.add_coin("eth")
        assert await alpha.coins() == {"traded": ["SOL"], "excluded": []}
        for coin, answer in [
            ("DOGE", "CC_SYMBOL_LIST"),
            ("NOPE", "not list"),
            ("SOL", "already"),
            ("a b", "one"),
        ]:
            assert answer in await command("agent", "add-coin", "alpha", coin, "--yes")
        assert "may now trade ETH" in await command("agent", "add-coin", "alpha", "#eth", stdin="y\n")
        await alpha.exclude_coin("SOL/USDT")
        assert await alpha.coins() == {"traded": ["ETH"], "excluded": ["SOL"]}
        running.desk.set_setting("alpha", "position_cost", "500")
        for attempt in (("add-coin", "alpha", "SOL", "--yes"), ("copy", "alpha", "beta")):
            assert "wait for your Confirm" in await command("agent", *attempt)
        assert running.desk.agent("alpha").definition.config.position_cost == 100


async def test_an_archived_agent_returns_stopped_with_its_losses(exchange):  # noqa: F811
    write_agent(max_daily_loss=5)
    async with RunningDesk() as running:
        await start(running)
        await opened(running)
        assert "cannot be archived while it holds SOLUSDT" in await command("agent", "archive", "alpha")
        exchange.set_price("SOLUSDT", 146)
        await running.trade("closed")
        async with bot.connect("alpha") as alpha:
            await alpha.archive()
            await running.restart()
            assert (running.desk.agent_names(), await command("agent", "restore")) == ([], "alpha\n")
            assert "in the archive" in await command("agent", "new", "alpha")
            assert (await alpha.profit())["by_coin"][0]["name"] == "SOL"
            await alpha.restore()
        assert running.desk.agent("alpha").state == "stopped"
        assert "daily_loss" in [block.guard for block in running.desk.risk("alpha").blocks]


async def test_a_promoted_agent_waits_for_confirm_and_shows_its_slippage(exchange):  # noqa: F811
    write_agent(market="futures")
    async with RunningDesk() as running:
        desk = running.desk
        await start(running)
        desk.add_rule("alpha", "No memecoins")
        desk.add_lesson("alpha", "Late calls lose")
        await command("agent", "promote", "alpha")
        assert [one.text for one in desk.standing_rules("alpha-live")] == ["No memecoins"]
        assert desk.lessons("alpha-live") == ["Late calls lose"]
        assert "real money" in await command("agent", "start", "alpha-live", stdin="n\n")
        assert [one.state for one in desk.loaded_agents.values()] == ["running", "stopped"]
        for name in ("ALPHA", "../up"):
            assert "name" in await command("agent", "copy", "alpha", name)
        assert home().agent_names() == ["alpha", "alpha-live"]

        await start(running, "alpha-live")
        exchange.markets["futures"].spread_ticks = 45
        running.post("#SOL short now")
        await eventually(lambda: len(running.trades("open")) == 2)
        running.post("#SOL close now")
        await eventually(lambda: len(running.trades("closed")) == 2)
        live, paper = sorted(running.trades(), key=lambda one: one.mode)
    found = json.loads(await command("profit", "--json"))
    [twins] = found["twins"]
    # Live sold at 149.55 and bought at 150.45. Paper slipped 0.1%, to 149.85 and 150.15.
    assert (twins["entry_slippage_pct"], twins["exit_slippage_pct"]) == ("0.2002", "0.1998")
    assert [(one["mode"], one["name"], D(one["result"])) for one in found["by_side"]] == [
        ("live", "short", live.pnl()),
        ("paper", "short", paper.pnl()),
    ]
    assert "Live entries: 0.200% worse" in await command("profit")


async def test_entries_and_follow_ups_are_answered_on_the_command_line():
    write_agent(approval=True, follow_updates=True)
    async with RunningDesk() as running, bot.connect("alpha") as alpha:
        await start(running)
        running.post("#ETH long now")
        running.post("#SOL long now")
        await eventually(lambda: len(running.trades("waiting")) == 2)
        eth, sol = (one.id for one in running.trades())
        assert "Declined" in await command("decline", eth)
        assert "it is cancelled" in await command("approve", eth, "--yes")
        assert "long SOLUSDT" in await command("approve")
        await command("approve", sol, stdin="y\n")
        await running.trade("open")
        await running.desk.hands.move(Move(sol, targets="180"))
        running.post("#SOL new target: 160")
        await eventually(alpha.waiting)
        with pytest.raises(Unconfirmed, match="the targets that you set") as shown:
            await alpha.approve(sol)
        assert "the targets that the owner set" in await command("why", sol)
        running.post("#SOL new target: 165")
        await eventually(lambda: running.desk.trade(sol).proposal.targets == (165,))
        with pytest.raises(UserError, match="has changed since"):
            await alpha.approve(sol, confirmed=True, seen=shown.value.seen)
        await command("approve", sol, "--yes")
        assert running.desk.trade(sol).targets == (165,)


async def test_a_coin_outside_the_built_in_list_is_added_to_one_agent_alone(monkeypatch):
    monkeypatch.delenv("CC_SYMBOL_LIST")
    write_agent()
    write_agent("beta")
    async with RunningDesk() as running:
        await start(running, "alpha", "beta")
        assert "may now trade BNB" in await command("agent", "add-coin", "alpha", "BNB")
        running.post("#BNB long now")
        await eventually(lambda: running.trades("open") and running.events("skip"))
        assert [(one.agent, one.symbol) for one in running.trades()] == [("alpha", "BNBUSDT")]
        monkeypatch.setenv("CC_SYMBOL_LIST", "SOL")
        await running.restart()
        assert running.desk.housekeeping.coins("alpha").traded == ["SOL"]


async def test_a_renamed_agent_keeps_its_record_its_limits_and_its_traded_posts(exchange):  # noqa: F811
    write_agent(max_daily_loss=4)
    async with RunningDesk() as running:
        desk = running.desk
        await start(running)
        running.post("Good morning")
        post = running.post("#SOL long now")
        await running.trade("open")
        assert "cannot be renamed while it holds" in await command("agent", "rename", "alpha", "beta")
        exchange.set_price("SOLUSDT", 140)
        trade = await running.trade("closed")

        def standing(name):
            skips, agent = desk.latest_events(name, "skip", 9), desk.agent(name)
            steps = trade_story(desk.db, trade.id).steps
            traded = [one.id for one in desk.engine.ledger.backed_by(name, trade.source.key)]
            return desk.risk(name), agent.state, desk.session_result(agent.session), skips, steps, traded

        before, chain = standing("alpha"), desk.db.events_after(0)
        for old, new in [("alpha", "beta"), ("beta", "alpha"), ("alpha", "live")]:
            await command("agent", "rename", old, new)
            assert (desk.agent_names(), standing(new)) == ([new], before)
        assert desk.db.events_after(0)[: len(chain)] == chain
        tables = desk.db.rows(
            "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.name = 'agent'"
        )
        left = [name for (name,) in tables if desk.db.row(f"SELECT 1 FROM {name} WHERE agent = 'alpha'")]
        assert left == ["events"]
        assert [key for (key,) in desk.db.rows("SELECT key FROM memory") if "alpha" in key] == ["names:alpha"]

        desk.set_setting("live", "max_daily_loss", "100")
        desk.engine.guards.lift("live", "paper", "daily_loss")
        running.post("#SOL long now!", number=post.number)
        await eventually(lambda: len(running.events("skip")) == 2)
        assert len(running.trades()) == 1
        desk.create_agent("alpha", "fixed_follower")
        assert desk.latest_events("alpha", "skip", 9) == []
        assert (await verify(home(), None)).problem is None
        desk.db.execute("UPDATE executors SET agent = 'other'")
        assert "was altered" in (await verify(home(), None)).problem


async def test_a_rename_carries_what_the_owner_was_told_once():
    told = ("verdict_watch:{}:paper", "on_fallback:{}", "lookout:group:{}:-1001")
    told += ("missing_symbols:{}:futures", "bybit missing_symbols:{}:futures")
    write_agent()
    async with RunningDesk() as running:
        db = running.desk.db
        for key in told:
            for name in ("alpha", "alpha2"):
                db.remember(key.format(name), name)
        await command("agent", "rename", "alpha", "beta")
        for key in told:
            found = [db.recall(key.format(name)) for name in ("alpha", "beta", "alpha2")]
            assert found == [None, "alpha", "alpha2"], key


async def test_a_rename_that_a_kill_cut_short_is_finished_at_the_start(monkeypatch):
    write_agent()
    async with RunningDesk() as running:
        await start(running)
        with monkeypatch.context() as patch:
            patch.setattr(renaming, "finish_renaming", lambda *_: None)
            renaming.rename(running.desk.engine.ledger, home(), "alpha", "beta")
        running.desk.roster.forget("alpha")
        await running.restart()
        assert (running.desk.agent_names(), running.desk.agent("beta").state) == (["beta"], "running")
