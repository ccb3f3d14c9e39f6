from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from benchmarks import verdict_calibration as calibration
from engine.errors import UserError
from engine.home import Home
from sessions.verdict.evidence import estimate
from sessions.verdict.store import list_verdicts, load_verdict, save_verdict
from sessions.verdict.text import phone_details, phone_text
from tests.sessions.verdict.channels import HOUR, START, channel, hourly, prophet, verdict_on


async def test_a_channel_that_foresees_each_move_earns_follow():
    verdict = await verdict_on(*prophet(40))
    books = verdict.books
    assert (verdict.verdict, verdict.more_trades, verdict.deciding_book) == ("follow", None, "copy_all")
    assert list(books) == ["agent", "copy_all", "posted_levels", "opposite", "random_times", "hold_btc"]
    assert books["agent"] == books["copy_all"]
    assert (books["agent"].trades, books["agent"].win_rate) == (40, 1)
    assert round(books["agent"].pnl, 2) == books["agent"].curve[-1][1] == Decimal("391.60")
    assert round(books["agent"].pnl_without_best, 2) == Decimal("381.81")
    assert books["agent"].interval.low > 0 > books["opposite"].interval.high
    assert verdict.lead.interval.low > 0
    assert [one.seconds for one in verdict.delays] == [5, 300, 1800, 7200]
    assert verdict.delays[-1].pnl < verdict.delays[0].pnl


async def test_a_channel_that_is_always_wrong_earns_avoid():
    verdict = await verdict_on(*prophet(25, "short"))
    assert verdict.verdict == "avoid"
    assert verdict.books["agent"].max_drawdown == -round(verdict.books["agent"].pnl, 2)


async def test_a_few_wins_are_too_early_and_it_says_how_many_more_are_needed():
    verdict = await verdict_on(*prophet(5))
    assert verdict.verdict == "too_early"
    assert 15 <= verdict.more_trades < 60
    assert "so 15 are missing" in verdict.reason
    assert verdict.next_step.endswith(
        f"ask again in 2 weeks, which at this pace is about {verdict.more_trades} more trades."
    )


async def test_one_trade_says_how_many_are_missing_and_foretells_nothing():
    verdict = await verdict_on(*prophet(1))
    assert verdict.more_trades == 19
    assert verdict.reason == (
        "It is too early to tell: a verdict takes at least 20 trades, so 19 are missing. "
        "After costs, the average call made 9.79% (9.79 USDT of 100)."
    )


@pytest.mark.parametrize(
    ("post", "cause"),
    [("hello", "no clear call"), ("long XMR", "no candles"), ("short BTC", "Spot takes no shorts")],
)
async def test_with_no_trade_it_says_why_and_shows_no_interval(post, cause):
    verdict = await verdict_on(channel((2, post)), hourly("BTCUSDT", [100] * 6), market="spot")
    assert cause in verdict.reason
    assert "The agent (0): +0.00 (-)" in phone_details(verdict)


async def test_longs_that_win_only_because_the_market_rises_do_not_earn_follow():
    series = hourly("BTCUSDT", 100 * 1.005 ** np.arange(24 * 32))
    verdict = await verdict_on(channel(*((24 * day, "long BTC") for day in range(1, 31))), series)
    assert verdict.books["agent"].interval.low > 0
    assert verdict.verdict == "too_early"
    assert "the market may explain it" in verdict.reason


async def test_thirty_calls_on_one_move_are_one_piece_of_evidence():
    coins = ["ETH", "SOL", "DOGE", "XRP", "ADA", "LTC"]
    series = {}
    for coin in coins:
        series |= hourly(f"{coin}USDT", [100] * 9 + [112] * 500)
    posts = [(hour, f"long {coin}") for hour in range(2, 7) for coin in coins]
    verdict = await verdict_on(channel(*posts), series)
    assert (verdict.books["agent"].trades, verdict.books["copy_all"].trades) == (6, 30)
    assert verdict.books["copy_all"].win_rate == 1
    assert verdict.books["copy_all"].interval.low < 0
    assert verdict.books["hold_btc"].trades == 0


async def test_the_deciding_book_has_no_guards_and_no_shorts_on_spot():
    history, series = prophet(3, "short")
    tight = {"max_drawdown_pct": 0.1, "cooldown_minutes": 10_000}
    assert (await verdict_on(history, series, **tight)).books["agent"].trades == 3
    on_spot = await verdict_on(history, series, market="spot")
    assert (on_spot.books["agent"].trades, on_spot.books["copy_all"].trades) == (0, 3)
    assert (on_spot.verdict, on_spot.more_trades) == ("too_early", 20)


async def test_claimed_wins_are_set_against_reachable_ones():
    call = "#BTC/USDT LONG\nEntry: {}\nTargets: {}\nStop: 90".format
    history = channel(
        (2, call("99 - 101", 103)),
        (3, call("99 - 101", 103)),
        (6, call("99 - 100", 102)),
        (7, "Target 1 hit ✅", 1),
        (8, "#BTC target 1 reached, profit 20%"),
        (9, "Stop hit, loss 5%", 3),
        (10, "long XMR"),
    )
    conduct = (await verdict_on(history, hourly("BTCUSDT", [100] * 5 + [104] * 20))).channel
    assert (conduct.posts, conduct.calls, conduct.reposts) == (7, 3, 1)
    assert (conduct.claimed_wins, conduct.reachable_claimed_wins) == (2, 1)
    assert conduct.untradable == {
        "The price did not reach the posted zone before the signal expired": 1,
        "No candles for the symbol": 1,
    }
    assert conduct.deleted_calls is None


async def test_control_books_obey_exits_and_a_reply_closes_only_its_own_call():
    history = channel((2, "long BTC"), (3, "buy BTC now"), (6, "close this one", 1))
    verdict = await verdict_on(
        history, hourly("BTCUSDT", [100] * 6 + [102] * 3 + [120] * 3), calibration.FREE
    )
    assert (verdict.books["agent"].pnl, verdict.books["copy_all"].pnl) == (2, 12)


async def test_control_books_obey_close_all():
    history = channel((2, "long BTC"), (3, "buy BTC now"), (6, "close all positions"))
    series = hourly("BTCUSDT", [100] * 6 + [102] * 3 + [120] * 3)
    verdict = await verdict_on(history, series, calibration.FREE)
    assert (verdict.books["agent"].pnl, verdict.books["copy_all"].pnl) == (2, 4)


async def test_a_channel_with_no_calls_is_too_early_and_its_verdict_is_stored_whole(tmp_path):
    verdict, home = await verdict_on(channel((2, "hello")), hourly("BTCUSDT", [100] * 9)), Home(tmp_path)
    older = await verdict_on(*prophet(2))
    ids = [save_verdict(home, one).stem for one in (replace(verdict, made_at=START + HOUR), older)]
    assert verdict.verdict == "too_early"
    assert list_verdicts(home) == ids
    assert load_verdict(home, ids[1]) == older
    assert len(phone_text(older)) < 2000
    with pytest.raises(UserError, match="no verdict"):
        load_verdict(home, "../data/bridge")


def test_luck_alone_rarely_leaves_the_interval_however_often_it_is_checked():
    chance, escapes = np.random.default_rng(0), 0
    for _ in range(200):
        gains = chance.standard_t(3, 24 * 200) * np.repeat(chance.uniform(0, 2, 200), 24)
        checks = (estimate(gains[: 24 * day], 100) for day in range(2, 201, 2))
        escapes += any(one.above_zero or one.below_zero for one in checks)
    assert escapes <= 10


def test_channels_with_no_edge_rarely_earn_follow_and_a_large_edge_does():
    market = calibration.Market(2, 70, calibration.SCENARIOS[1])
    styles = enumerate(calibration.STYLES * 4)
    no_edge = [calibration.fate(market, market.calls(seed, style)) for seed, style in styles]
    planted = [calibration.fate(market, market.calls(seed, "coin toss", 1)) for seed in range(5)]
    assert sum(one.follow or one.agent_follow for one in no_edge) <= 1
    assert sum(one.follow for one in planted) >= 4
    assert not any(one.avoid for one in planted)


async def test_the_calibration_s_shared_outcomes_equal_the_long_way():
    market = calibration.Market(5, 25, calibration.SCENARIOS[0])
    calls = market.calls(1, "coin toss")
    *_, finding = market.asked_daily(calls, "fixed")
    history = channel(*((24 * day + 12, f"{side} {symbol}") for day, symbol, side in calls))
    verdict = await verdict_on(history, market.series, calibration.FREE)
    assert verdict.ways["agent"].calls == finding.result.trades > 20
    assert verdict.verdict == finding.answer
    for long_way, shared in ((verdict.books["copy_all"], finding.result), (verdict.lead, finding.lead)):
        assert float(long_way.pnl) == pytest.approx(shared.total, abs=0.01)
        assert float(long_way.interval.low) == pytest.approx(shared.total - shared.margin, abs=0.01)


@pytest.mark.parametrize(
    ("posts", "trades"),
    [
        ([(2, "BTC long"), (4, "cancel", 1)], 1),
        ([(2, "BTC long"), (3, "nice", 1), (4, "close", 2)], 1),
        ([(2, "BTC long 2570-2600")], 0),
    ],
)
async def test_copying_every_call_follows_posts_as_the_agent_does(posts, trades):
    books = (await verdict_on(channel(*posts), hourly("BTCUSDT", np.linspace(100, 108, 12)))).books
    assert (books["copy_all"].trades, books["copy_all"].pnl) == (trades, books["agent"].pnl)
