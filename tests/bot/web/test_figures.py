"""Figures that must be right wherever they show, with the whole desk behind them."""

import asyncio
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import aiohttp
import pytest
from typer.testing import CliRunner

from bot.cli.commands import desk as desk_commands
from bot.service.record.moment import open_record
from bot.telegram.features.agents import agent_line, equity_text
from bot.telegram.trade_cards import trade_card
from bot.web.access import Access
from bot.web.charts import Line, line_chart, price_chart
from bot.web.pages import agents, sessions, trades
from bot.web.server import serve_viewer
from engine.candles.around_trades import keep_candles
from engine.home import Home
from engine.money import short
from engine.risk.hands import OWNER
from engine.trading.executors import Revision
from engine.trading.orders import Fill, Order
from engine.views.progress import progress_of
from tests.bot.web.scenes import CALL, Scene, page_of
from tests.rigs import RunningDesk, home, set_keys, stand_ins, write_agent
from tests.waiting import eventually

SOL = "SOLUSDT"


def built(desk, page, **path):
    return page_of(desk.home, desk.clock, page, desk.live(), **path)


def words(page):
    return " ".join(re.sub(r"<[^>]+>", " ", page).split())


async def opened(rig, call="SOL long"):
    await rig.desk.start("alpha", confirmed=True)
    prices = rig.desk.engine.prices(rig.desk.agent("alpha").definition.account())
    await eventually(lambda: not prices.stale(SOL))
    rig.post(call)
    return await rig.trade("open")


async def test_a_stop_after_a_target_is_told_at_its_own_fill(monkeypatch):
    write_agent(levels="posted")
    async with stand_ins(monkeypatch) as world, RunningDesk() as rig:
        await opened(rig, "#SOL/USDT LONG\nTargets: 156, 170\nStop: 144")
        world.exchange.set_price(SOL, 156)
        await eventually(lambda: rig.events("trade_reduced"))
        world.exchange.set_price(SOL, 144)
        trade = await rig.trade("closed")

        page = words(built(rig.desk, trades.trade, id=trade.id))
        assert "Stopped out at 143.856, for an average exit of 149.928" in page
        assert "Took a part off at 156" in page and "Average exit 149.928 Last exit 143.856" in page
        for text in (trade_card(rig.desk, trade).text, await rig.desk.story(trade)):
            assert "average exit 149.928, the last part at 143.856" in text


async def test_a_stop_of_several_orders_is_one_exit():
    scene = Scene()
    await scene.post(CALL, opens=("BTC", "long", "Called."))
    trade, now = scene.engine.ledger.get("T1"), scene.clock.now()

    def sale(role, level, price, minutes):
        fill = Fill("1", now + timedelta(minutes=minutes), Decimal(price), Decimal(1), Decimal(0))
        return Order(f"{role}{price}", role, "sell", "market", Decimal(1), now, level, fills=(fill,))

    def last_exit(*sales):
        return progress_of(replace(trade, status="closed", orders=(*trade.orders, *sales))).last_exit

    stops = [sale("stop", Decimal(95), 94, 9), sale("stop", Decimal(95), 92, 9)]
    assert last_exit(*stops, sale("target", Decimal(110), 110, 1)) == 93
    assert last_exit(sale("exit", None, 104, 1), sale("exit", None, 90, 30)) == 90
    assert last_exit(*stops) is None


async def test_the_engines_bookkeeping_neither_breaks_a_trades_page_nor_shows_on_it(tmp_path):
    scene = Scene(Home(tmp_path / "desk"), levels="posted", entries="ladder")
    price = round(scene.broker.prices.quote("BTCUSDT").price)
    call = (
        f"#BTC/USDT LONG\nEntry: {price + 500}, {price - 3000}\nTarget: {price + 5000}\nStop: {price - 5000}"
    )
    await scene.post(call, opens=("BTC", "long", "Called."))
    ledger = scene.engine.ledger
    # As the paper and the live broker record them.
    ledger.amend("T1", "targets_fitted", trimmed=Decimal(0), targets_done=0)
    ledger.amend("T1", "zone_awaited", posted=ledger.get("T1").posted)
    ledger.amend("T1", "targets_fitted", targets=(Decimal(price + 4000),))
    scene.db.close()

    page = words(page_of(scene.workspace.home, scene.clock, trades.trade, id="T1"))

    assert "Waited" not in page and re.findall(r"to the exchange : (\d+)", page) == [str(price + 4000)]
    assert f"Entry 1 {price + 500} filled Entry 2 {price - 3000} waiting" in page


def test_a_curves_axis_ends_on_the_day_of_its_last_point():
    curve = [(datetime(2025, 4, 1, tzinfo=UTC), Decimal(1)), (datetime(2026, 4, 24, tzinfo=UTC), Decimal(2))]

    chart = line_chart("Net", [Line(curve)])

    assert chart.time_ticks[::2] == ["1 Apr 2025", "24 Apr 2026"] and chart.x(curve[-1][0]) < 100


async def test_a_position_with_no_price_is_not_valued_at_its_entry(monkeypatch):
    write_agent()
    async with stand_ins(monkeypatch) as world, RunningDesk() as rig:
        trade = await opened(rig)
        world.exchange.set_price(SOL, 146)
        await eventually(lambda: rig.desk.price(trade) == 146)
        session = rig.desk.agent("alpha").session
        assert "Session P&L: -2.86 USDT\n" in rig.desk.session_summary(session, "running")
        assert "Open now -2.86" in words(built(rig.desk, agents.overview))
        assert "estimate" not in equity_text(rig.desk, "alpha")
        at_stops = (await rig.desk.balance()).modes[0].open_risk
        assert f"If every stop is hit -{at_stops:.2f}" in words(built(rig.desk, agents.overview))

        with monkeypatch.context() as patch:
            patch.setattr("engine.exchanges.common.price_loop.STALE_PRICE_AFTER", timedelta(-1))
            assert "-2.86 USDT, with open positions at a stale" in rig.desk.session_summary(
                session, "running"
            )
            assert rig.desk.open_result("paper") is None

        world.exchange.rest_down()
        world.exchange.websockets_down()
        await rig.restart()
        rig.desk.workspace.posts.channels.report("@calls", "bot")

        label = "+0.00 USDT on closed trades only, since an open position has no current price"
        assert label in rig.desk.session_summary(session, "running")
        assert label in built(rig.desk, sessions.session, agent="alpha", number="1")
        assert "an estimate" in (await rig.desk.call_tool("alpha", "get_status", {})).text
        rig.post("Good morning")
        await eventually(lambda: "position had no price" in rig.desk.journal_file(session, "running"))
        assert "Equity is an estimate" in equity_text(rig.desk, "alpha")
        front = words(built(rig.desk, agents.overview))
        assert "Open now – no current price" in front and "alpha paper no prices" in front


async def test_a_live_entry_that_filled_half_shows_what_filled(monkeypatch):
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    write_agent(mode="live", market="futures", entry_poll_attempts=1, entry_poll_seconds=0.1)
    async with stand_ins(monkeypatch) as world:
        set_keys(monkeypatch, world.exchange, "binance")
        world.exchange.futures.limit_liquidity[SOL] = Decimal("0.33")
        world.exchange.futures.market_liquidity[SOL] = 0
        async with RunningDesk() as rig:
            await opened(rig)
            await eventually(lambda: len(world.exchange.futures.open_orders(SOL)) == 2)
            del world.exchange.futures.market_liquidity[SOL], world.exchange.futures.limit_liquidity[SOL]
            world.exchange.set_price(SOL, 165)
            trade = await rig.trade("closed")

            page, card = words(built(rig.desk, trades.trade, id=trade.id)), trade_card(rig.desk, trade).text
            percent = f"{trade.pnl() / Decimal('49.5') * 100:+.2f}%"
            assert "Size 49.50 of 100.00 planned" in page and "Size: 49.50 of 100.00 USDT" in card
            assert percent.startswith("+9.") and percent in page and percent in card
            assert "at the full size" in page and "Risk, had it all filled" in card


async def test_an_agent_is_green_only_while_its_feed_and_its_desk_are_up(monkeypatch):
    write_agent()
    write_agent("other", channels=["@other"])

    async def badges():
        page = await (await client.get("/")).text()
        return re.findall(r'</span> <span class="badge (\w+)">([^<]+)</span>\s*</h3>', page), words(page)

    async with stand_ins(monkeypatch), RunningDesk() as rig:
        await opened(rig)
        await rig.desk.start("other")
        report = rig.desk.workspace.posts.channels.report
        report("@calls", "bot")
        report("@other", "bot")
        # As `signaldesk view` serves it: beside the desk, and not inside it.
        async with serve_viewer(home(), Access()) as url, aiohttp.ClientSession(url) as client:
            shown, page = await badges()
            assert shown == [("running", "running")] * 2 and "every check is healthy" in page
            assert "Open now -0.20" in page

            report("@calls", "bot", "Telegram cannot be reached")
            shown, page = await badges()
            assert shown == [("warn", "feed down"), ("running", "running")]
            assert "Feed @calls : Telegram cannot be reached" in page
            assert agent_line(rig.desk, "alpha") == "⚠️ alpha · PAPER · running, but feed down"
            status = await asyncio.to_thread(CliRunner().invoke, desk_commands.app, ["status"])
            assert "Telegram cannot be reached" in status.output

            await rig.__aexit__()
            shown, page = await badges()
            assert shown == [("warn", "desk down")] * 2 and "No desk answers" in page
            assert "the desk is down" in await (await client.get("/agents/alpha/sessions/1")).text()


@pytest.mark.parametrize("moves", [3, 40])
async def test_a_chart_names_each_rung_target_and_stop_and_no_names_overlap(tmp_path, moves):
    scene = Scene(Home(tmp_path / "desk"), levels="posted", entries="ladder")
    price = round(scene.broker.prices.quote("BTCUSDT").price)
    rungs, targets = [price + 200, price - 3000, price - 3001], [price + 5000 + step for step in range(5)]
    call = f"#BTC/USDT LONG\nEntry: {', '.join(map(str, rungs))}\nTargets: {', '.join(map(str, targets))}"
    await scene.post(f"{call}\nStop: {price - 5000}", opens=("BTC", "long", "Called."))
    for move in range(1, moves + 1):
        scene.wait(minutes=5)
        if move % 2:
            scene.engine.ledger.move_stop("T1", Decimal(price - 5000 + move))
        else:
            scene.engine.revise("T1", Revision(stop=Decimal(price - 5000 + move), source=OWNER))
    await keep_candles(scene.db, scene.broker.prices, scene.engine.ledger.get("T1"))
    scene.db.close()
    with open_record(scene.workspace.home, scene.clock, None) as record:
        story, candles = record.story("T1")

    chart = price_chart(story.trade, candles, None, story.stops)

    names = {label.text.rstrip(" ↑↓") for label in chart.labels}
    assert [stop for _, stop in story.stops] == [price - 5000 + move for move in range(moves + 1)]
    assert {f"Target {place}: {one}" for place, one in enumerate(targets, 1)} <= names
    assert {f"Entry 1: {rungs[0]} ✓", f"Entry 2: {rungs[1]}", f"Entry 3: {rungs[2]}"} <= names
    assert {f"Stop 1: {price - 5000}", f"Stop {moves + 1}: {short(story.trade.stop_loss)}"} <= names
    assert sum(name.startswith("Stop") for name in names) == min(moves + 1, 10)
    places = [label.y * chart.height / 100 for label in chart.labels]
    assert places[0] >= 0 and places[-1] <= chart.height
    assert all(lower - upper > 14.9 for upper, lower in pairwise(places))
