import json
import re
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from bot.service.record.moment import Live
from bot.web.charts import Line, line_chart
from bot.web.filters import changes, markdown, marked
from bot.web.pages import agents, trades
from engine.candles.around_trades import keep_candles
from engine.home import Home
from engine.risk.hands import OWNER
from engine.trading.executors import Revision
from engine.trading.orders import Fill, Order
from sessions.deciders import DeciderError
from tests.bot.web.scenes import CALL, DOUBT, Scene, page_of


@pytest.fixture
async def scene(tmp_path):
    scene = Scene(Home(tmp_path / "desk"))
    await scene.post(CALL, opens=("BTC", "long", f"Post 1 calls it. {DOUBT}"))
    yield scene
    scene.db.close()


def built(scene, page, live=None, query=None, **path):
    return page_of(scene.workspace.home, scene.clock, page, live, query, **path)


async def test_an_open_trade_is_valued_only_at_a_current_price(scene):
    trade = scene.engine.ledger.get("T1")
    live = Live({"T1": trade.entry_price * Decimal("1.05")}, [], {})

    assert "+4.90" in built(scene, trades.trade, live, id="T1")
    assert "1,004.90" in built(scene, agents.overview, live)
    assert "No current price" in built(scene, trades.trade, id="T1")
    assert "Closed equity" in built(scene, agents.overview)


async def test_a_change_by_hand_is_the_owners_and_no_follow_up(scene):
    trade = scene.engine.ledger.get("T1")
    scene.engine.revise("T1", Revision(stop=trade.stop_loss + 1, source=OWNER))

    html = built(scene, trades.trade, id="T1")
    assert "The owner changed it by hand" in html and "The owner, by hand: stop to" in html
    assert "Took up a follow-up" not in html


async def test_the_agents_doubts_are_highlighted(scene):
    assert f"Post 1 calls it. <mark>{DOUBT}</mark>" in built(scene, trades.trade, id="T1")


async def test_a_far_level_is_named_at_the_edge_of_the_chart(scene):
    await keep_candles(scene.db, scene.broker.prices, scene.engine.ledger.get("T1"))

    html = built(scene, trades.trade, id="T1")

    assert re.search(r"Target [\d.]+ ↑", html) and re.search(r"Stop [\d.]+ ↓", html)


async def test_paper_and_live_results_are_never_added(scene):
    ledger, now = scene.engine.ledger, scene.clock.now()
    blank = replace(ledger.get("T1"), orders=(), status="open")
    for mode, exit_price in (("paper", 107), ("live", 80)):
        ledger.create(replace(blank, id=mode, mode=mode), [])
        for side, price in (("buy", 100), ("sell", exit_price)):
            ledger.add_order(mode, Order(mode + side, "entry", side, "market", Decimal(1), now))
            ledger.add_fill(mode, mode + side, Fill("1", now, Decimal(price), Decimal(1), Decimal(0)))
        ledger.close(mode, "closed", now)

    for html in (built(scene, agents.overview), built(scene, agents.agent, agent="alpha")):
        assert re.findall(r'Realised</dt><dd class="\w+">([^<]+)', html) == ["-20.00", "+7.00"]
        assert "-13.00" not in html


async def test_a_grid_shows_its_lines_and_folds_its_many_orders(scene):
    account = scene.agent.definition.account()
    grid = scene.engine.open_position(account, "DOGE", "long", "A range.", type="grid")
    scene.wait(hours=12)
    await keep_candles(scene.db, scene.broker.prices, scene.engine.ledger.get(grid.id))

    html = built(scene, trades.trade, id=grid.id)

    assert html.count('class="level muted') == account.terms.grid_levels + 1
    assert "earlier orders" in html and "<dt>Target" not in html
    working = [order for order in scene.engine.ledger.get(grid.id).orders if order.working]
    assert html.rpartition("</details>")[2].count(">open</span>") == len(working) > 0


async def test_a_cancelled_entry_and_a_broken_agent_say_what_is_wrong(scene):
    scene.engine.open_position(scene.agent.definition.account(), "SOL", "long", "By hand.")
    scene.agent.pause()
    live = Live({}, ["broken"], {"broken": "agent.md: unknown key modle"})

    html = built(scene, trades.trade, id="T2")
    assert "Cancelled before it filled: The agent was paused" in html and "Never entered" in html
    assert not re.search("Queued the exit|No candles|fills are simulated|Cancelled</b>: Cancelled", html)
    assert "unknown key modle" in built(scene, agents.overview, live)
    assert "never been started" in built(scene, agents.agent, live, agent="broken")


async def test_a_failed_tick_is_shown_on_the_front_page_until_one_succeeds(scene):
    async def fail(*_):
        raise DeciderError("Credit <low>")

    scene.decide = fail
    with pytest.raises(DeciderError):
        await scene.post("Good morning")
    assert re.search("Its last tick failed: .*Credit &lt;low&gt;", built(scene, agents.overview))

    del scene.decide
    await scene.tick()
    assert "tick failed" not in built(scene, agents.overview)


async def test_an_alert_stands_on_the_pages_of_its_trade_and_its_agent(scene):
    scene.db.record("alert", "alpha", reason="No stop <yet>", trade_id="T1")
    scene.db.record("alert", "alpha", reason="Of no trade")

    html = built(scene, trades.trade, id="T1")
    assert "No stop &lt;yet&gt;" in html and "Of no trade" not in html
    html = built(scene, agents.agent, agent="alpha")
    assert "No stop &lt;yet&gt;" in html and "Of no trade" in html


async def test_posted_levels_show_the_awaited_zone_and_then_each_target_reached(tmp_path):
    scene = Scene(Home(tmp_path / "desk"), levels="posted")
    await scene.post("#BTC/USDT LONG\nEntry: 85000 - 85500\nTargets: 99000", opens=("BTC", "long", "Wait."))
    await scene.post("#SOL/USDT SHORT\nTargets: 135, 100\nStop: 150", opens=("SOL", "short", "Now."))
    waiting = built(scene, trades.trade, id="T1")
    scene.wait(hours=26)
    reduced = built(scene, trades.trade, id="T2")
    scene.db.close()

    assert "85000 to 85500" in waiting and "Waits until" in waiting
    assert re.findall("<dt>(Target[^<]*)", reduced) == ["Target 1 hit", "Target 2"]


async def test_the_demos_channel_has_a_name_and_no_link(client):
    for path in ("/trades/T3", "/dumps/3"):
        html = await (await client.get(path)).text()
        assert "@made-up-signals" in html and 'href="http' not in html


async def test_the_list_of_trades_is_paged(scene):
    first = scene.engine.ledger.get("T1")
    for number in range(2, 53):
        scene.engine.ledger.create(replace(first, id=f"T{number}", orders=()), [])

    assert 'href="?agent=alpha&amp;before=3"' in built(scene, trades.trades, query={"agent": "alpha"})
    assert re.findall(r'href="/trades/(\w+)', built(scene, trades.trades, query={"before": "3"})) == [
        "T2",
        "T1",
    ]


async def test_a_snapshot_is_the_one_on_disk(client, demo_home):
    stored = json.loads((demo_home.session("demo", 1) / "snapshots" / "snapshot_2.json").read_text())

    assert await (await client.get("/ticks/2.json")).json() == stored


async def test_a_bad_filter_gets_a_message_that_names_it(client):
    for query, cause in (
        ("day=soon", "year-month-day"),
        ("before=x", "whole number"),
        ("q=" + "x" * 201, "200"),
    ):
        response = await client.get(f"/dumps?{query}")
        assert response.status == 400 and cause in await response.text()


def test_markdown_yields_no_html_no_remote_image_and_no_link_but_to_a_post():
    html = markdown(
        "<script>1</script> ![a](https://t.me/x) ![b](//x.invalid/b.png) [c](javascript:1) <javascript:1> "
        f'[d](https://t.me.other.invalid/) <https://t.me/calls/3> !["e"](../images/{"a" * 32}.png)'
    )

    assert re.findall(r"<(?!/|p>)[^>]*>", html) == [
        '<a href="https://t.me/calls/3">',
        f'<a class="picture" href="/images/{"a" * 32}.png">',
        f'<img src="/images/{"a" * 32}.png" alt="&#34;e&#34;" loading="lazy">',
    ]


def test_highlights_and_edits_escape_what_they_wrap():
    assert marked("<a> <b>", ["<b>"]) == "&lt;a&gt; <mark>&lt;b&gt;</mark>"
    assert changes("<s> <b>", "<s> <a>") == "&lt;s&gt; <del>&lt;a&gt;</del><ins>&lt;b&gt;</ins>"


def test_a_long_line_is_thinned_and_keeps_its_extremes(clock):
    points = [(clock.now() + timedelta(hours=n), Decimal(-50 if n == 4321 else n % 7)) for n in range(9000)]

    chart = line_chart("Equity", [Line(points)])

    ((_, path),) = chart.paths
    assert path.count("V") < 700 and f"V{chart.y(Decimal(-50))}" in path


def test_a_chart_of_one_point_has_a_scale_and_one_of_none_is_left_out(clock):
    assert line_chart("Flat", [Line([(clock.now(), Decimal(0))])]).value_ticks
    assert line_chart("Nothing", [Line([])]) is None
