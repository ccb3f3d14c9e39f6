"""An agent that sizes by risk, fills ladders and obeys follow-ups is set beside books that do the same."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.exchanges.venue import SymbolRules
from engine.trading.executors import Revision
from sessions.replays.replay import DEFAULT_DELAY
from sessions.verdict.cases import history_case, replayed
from sessions.verdict.lone_trades import LoneTrades, Ticket
from sessions.verdict.random_times import repeats_of
from sessions.verdict.trial import judge
from tests.bench import BTC, FREE
from tests.sessions.verdict.channels import HOUR, START, agent, channel, hourly, verdict_on

BY_RISK = {"levels": "posted", "entries": "ladder", "risk_per_trade": 10, "leverage": 5, "position_cost": 200}
CALL = "#BTC long\nEntry: 98 - 94\nTarget: 140\nStop: 90"
# After the call's own day, the price rises by 0.1% an hour, so that any time is like any other.
DRIFTING = [100, 100, 100, 98, *(98 * 1.001**hour for hour in range(1, 430))]


@pytest.mark.parametrize("risk", [10, "1%"])
async def test_each_book_is_sized_as_the_agent_is(risk):
    history = channel((2, CALL), (13, "close BTC"))
    verdict = await verdict_on(history, hourly(BTC, DRIFTING), FREE, **BY_RISK | {"risk_per_trade": risk})
    pnl = {name: float(book.pnl) for name, book in verdict.books.items()}
    # Half of a size of 161.04 fills, and gains 1.0045% in ten hours.
    assert pnl["agent"] == pnl["posted_levels"] == pytest.approx(0.8088, abs=1e-4)
    assert pnl["random_times"] == pytest.approx(80.52 * (1.001**10 - 1), abs=1e-4)
    # With the fixed stop of 5%, a risk of 10 is a size of 200. From 100, the price ends at 98.9844.
    assert (pnl["copy_all"], pnl["opposite"]) == pytest.approx((-2.0312, 2.0312), abs=1e-4)
    assert pnl["hold_btc"] == pytest.approx(-2.0312, abs=1e-4)
    assert "10 USDT at risk with up to 200 USDT a trade at 5x" in verdict.setup


def test_a_repeat_gets_the_trade_s_follow_ups_at_the_same_age():
    series, terms = hourly(BTC, DRIFTING), agent(follow_updates=True, **BY_RISK).config.terms()
    at = START + 5 * HOUR
    follow_ups = (
        Revision(close_percent=D(50), at=at + 10 * HOUR),
        Revision(targets=(D(101),), at=at + 11 * HOUR),
    )
    with closing(LoneTrades(series, terms, FREE)) as alone:
        traded = alone.run(Ticket(BTC, "long", at, None, (), D(90), (D(140),), follow_ups=follow_ups))
        repeats = repeats_of(traded.trade, alone, timedelta(hours=1))
    assert [order.role for order in traded.trade.orders] == ["entry", "exit", "target"]
    assert [float(one.pnl) for one in repeats] == pytest.approx([float(traded.track.pnl)] * 4, abs=1e-3)


async def test_lot_sizes_cut_neither_a_repeat_nor_the_coin_that_is_held():
    lots = replace(SymbolRules.unlisted(BTC), step=D(1), min_quantity=D(1))
    series = {BTC: replace(hourly(BTC, DRIFTING)[BTC], rules=lots)}
    history = channel((5, "long BTC"), (15, "close BTC"))
    case = history_case(definition := agent(costs="exchange"), history, START)
    case = await replayed(case, definition, history, series, FREE, DEFAULT_DELAY)
    books = judge(case, series, FREE, DEFAULT_DELAY).books
    assert float(books["random_times"].pnl) == pytest.approx(float(books["agent"].pnl), abs=1e-3)
    assert (books["agent"].trades, books["hold_btc"].trades) == (1, 1)


@pytest.mark.parametrize(("follows", "pnl"), [(True, 0.6060), (False, 0.8088)])
async def test_the_book_of_posted_levels_obeys_follow_ups_as_the_agent_does(follows, pnl):
    history = channel((2, CALL), (8, "Close half now", 1), (13, "close BTC"))
    verdict = await verdict_on(history, hourly(BTC, DRIFTING), FREE, follow_updates=follows, **BY_RISK)
    # Half of 80.52 leaves after five hours, with 0.5010%, and the rest after ten, with 1.0045%.
    assert verdict.books["agent"].pnl == verdict.books["posted_levels"].pnl
    assert float(verdict.books["agent"].pnl) == pytest.approx(pnl, abs=2e-4)
