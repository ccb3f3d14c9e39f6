import csv
import html
import io
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from yarl import URL

from bot.service.hands.results import report
from bot.service.record.moment import open_record
from bot.web.access import Access
from bot.web.pages import agents, trades
from bot.web.server import serve_viewer
from engine.clock import SimulatedClock
from engine.home import Home
from engine.money import signed
from tests.bot.web.books import book
from tests.bot.web.conftest import finished
from tests.bot.web.scenes import CALL, CHANNEL, Scene, page_of

NOW = datetime(2027, 1, 6, 12, tzinfo=UTC)  # a Wednesday
MIDNIGHT = NOW.replace(hour=0)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    async def write():
        scene = Scene(Home(tmp_path_factory.mktemp("list")))
        await scene.post(CALL, opens=("BTC", "long", "=SUM(1)"))
        ledger, blank = scene.engine.ledger, scene.engine.ledger.get("T1")
        book(ledger, blank, "A", MIDNIGHT - timedelta(days=30), 91, "stop_loss", symbol="SOLUSDT")
        book(ledger, blank, "B", MIDNIGHT - timedelta(microseconds=1), 110, "take_profit")
        book(ledger, blank, "C", MIDNIGHT, 120, "stop_loss", side="short", symbol="SOLUSDT", source=None)
        book(ledger, blank, "D", MIDNIGHT + timedelta(hours=1), 102, "stop_loss")
        book(ledger, blank, "E", MIDNIGHT + timedelta(hours=2), 95, mode="live")
        book(ledger, blank, "F", NOW, 101, mode="live", exchange="hyperliquid", symbol="SOLUSDC")
        scene.db.close()
        return scene.workspace.home

    return finished(write())


def listed(home, **query):
    return page_of(home, SimulatedClock(NOW), trades.trades, query=query)


def ids(page):
    return " ".join(re.findall(r'href="/trades/(\w+)', page))


def totals(page):
    return re.findall(r'data-mode="(\w+)".*?, in (\w+) .*?Net</dt><dd[^>]*>([^<]+)', page, re.DOTALL)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({}, "T1 F E D C B A"),
        ({"sort": "oldest"}, "A B C D E F T1"),
        ({"sort": "worst"}, "C A E F D B T1"),
        ({"sort": "best"}, "B D F E A C T1"),
        ({"coin": "sol"}, "F C A"),
        ({"coin": "SOLUSDC"}, "F"),
        ({"coin": "S%"}, ""),
        ({"side": "short"}, "C"),
        ({"channel": "none"}, "C"),
        ({"channel": "@Calls", "coin": "SOL"}, "F A"),
        ({"channel": str(CHANNEL.id), "mode": "live"}, "F E"),
        ({"ending": "stop_loss"}, "C A"),
        ({"ending": "stop_in_profit"}, "D"),
        ({"ending": "active"}, "T1"),
        ({"from": "2027-01-06", "to": "9999-12-31"}, "F E D C"),
        ({"from": "2027-01-05", "to": "2027-01-05"}, "B"),
        ({"agent": "nobody"}, ""),
    ],
)
def test_each_filter_and_order(home, query, found):
    assert ids(listed(home, **query)) == found


def test_totals_follow_the_filter_and_keep_modes_and_currencies_apart(home):
    page = listed(home)

    assert sorted(totals(page)) == [
        ("live", "USDC", "+1.00"),
        ("live", "USDT", "-5.00"),
        ("paper", "USDT", "-17.00"),
    ]
    assert 'SOL <b class="loss">-29.00' in page and "7 Dec 2026 00:00" in page
    assert totals(listed(home, ending="stop_loss")) == [("paper", "USDT", "-29.00")]


@pytest.mark.parametrize("order", ["newest", "oldest", "worst", "best"])
def test_pages_hold_each_trade_once_and_total_them_all(home, monkeypatch, order):
    whole = listed(home, sort=order)
    monkeypatch.setattr(trades, "_PAGE", 3)
    pages = [listed(home, sort=order)]
    while link := re.search(r'rel="next" href="([^"]+)', pages[-1]):
        pages.append(listed(home, **URL(html.unescape(link[1])).query))

    assert len(pages) == 3 and " ".join(map(ids, pages)) == ids(whole)
    assert totals(pages[-1]) == totals(whole)


async def test_the_file_holds_what_is_filtered_and_a_bad_value_is_named(home):
    async with serve_viewer(home, Access()) as url, aiohttp.ClientSession(url) as client:
        file = await client.get("/trades.csv?coin=SOL&sort=worst")
        rows = list(csv.DictReader(io.StringIO((await file.read()).decode("utf-8-sig"))))

        assert [(row["id"], row["pnl"]) for row in rows] == [("C", "-20"), ("A", "-9"), ("F", "1")]
        assert rows[0]["note"] == "'=SUM(1)" and "attachment" in file.headers["Content-Disposition"]
        for query, cause in (
            ("side=%3Cup%3E", "long, short, grid"),
            ("sort=%00", "newest, oldest"),
            ("channel=%ff", "no channel"),
            ("to=2027-02-30", "year-month-day"),
            ("from=2027-01-02&to=2027-01-01", "after the last"),
        ):
            for path in ("/trades", "/trades.csv"):
                answer = await client.get(URL(f"{path}?{query}", encoded=True))
                text = await answer.text()
                assert answer.status == 400 and cause in text and "<up>" not in text, query
        for before in (0, 10**17):
            assert ids(await (await client.get(f"/trades?before={before}")).text()) == "T1 F E D C B A"


async def test_the_file_repeats_no_protected_post(tmp_path):
    words = "Only for paying members of this very private club, buy it before the rest"
    scene = Scene(Home(tmp_path / "desk"), replace(CHANNEL, protected=True))
    await scene.post(f"{CALL}\n{words}", opens=("BTC", "long", f"It says: {words}"))
    scene.db.close()

    file = page_of(scene.workspace.home, scene.clock, trades.trades_file)

    assert "It says" in file and "paying members" not in file


def test_the_front_page_gives_the_periods_of_profit_for_each_mode(home):
    clock = SimulatedClock(NOW)
    page = page_of(home, clock, agents.overview)
    cards = dict(re.findall(r'class="card day" data-mode="(\w+)">(.*?)</section>', page, re.DOTALL))
    shown = {mode: re.findall(r"<b class=[^>]*>([^<]+)", card) for mode, card in cards.items()}

    # T1 is open with 100 USDT, 5% above its stop, and has no price here.
    assert shown["paper"] == ["-18.00", "-8.00", "-17.00", "–", "-5.29"]
    assert shown["live"] == ["-4.00", "-4.00", "-4.00", "–", "–"]
    assert "USDT+USDC at 1:1" in cards["live"] and "no current price" in cards["paper"]
    with open_record(home, clock, None) as record:
        profit = report(record.db)
    for mode in profit["modes"]:
        assert shown[mode["mode"]][:3] == [signed(mode[key]) for key in ("today", "this_week", "net")]
