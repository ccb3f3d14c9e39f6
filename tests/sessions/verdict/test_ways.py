"""The two ways of following, and what a verdict tells of them."""

from contextlib import closing
from dataclasses import replace
from decimal import Decimal

import pytest

from benchmarks.verdict_calibration import SYMBOLS, made_up_market
from feeds.posts import Author
from sessions.replays.replay import Replay
from sessions.verdict.calls import find_signals, posts_of
from sessions.verdict.evidence import Estimate, Finding
from sessions.verdict.text import details, moves_line, phone_details, phone_text
from tests.bench import BTC, FREE
from tests.sessions.verdict.channels import agent, both_ways, channel, hourly, prophet, verdict_on

CALL = "#BTC/USDT LONG\nEntry: {}\nTargets: {}\nStop: 90".format


def with_levels(history, entry, target):
    texts = (f"{CALL(entry, target)}\nCall number {one.number}" for one in history.messages)
    return replace(
        history, messages=[replace(one, text=text) for one, text in zip(history.messages, texts, strict=True)]
    )


def test_one_way_that_passes_earns_follow_and_is_the_one_to_save():
    history, series = prophet(40, top=106)
    verdict = both_ways(with_levels(history, "99 - 101", 105), series, stop_loss_pct=1, max_hold_hours=20)
    assert (verdict.verdict, verdict.better_way, verdict.deciding_book) == (
        "follow",
        "posted",
        "posted_levels",
    )
    posted = verdict.ways["posted"]
    assert (posted.calls, posted.per_call.mean) == (40, pytest.approx(4.69, abs=0.005))
    assert 0 < posted.per_call.low < posted.per_call.mean < posted.per_call.high
    assert posted.before_costs == pytest.approx(5, abs=0.01)
    assert "made 4.69% as posted (4.69 USDT of 100)" in verdict.reason
    assert verdict.next_step.startswith("Follow it as posted on paper")
    assert verdict.agent_settings["levels"] == "posted"


def test_avoid_needs_both_ways_ruled_out():
    history, series = prophet(30, "short")
    assert both_ways(history, series).verdict == "avoid"
    resting = [
        replace(one, text=f"short BTC\nEntry: 120\nStop: 130\nCall number {one.number}")
        for one in history.messages
    ]
    verdict = both_ways(replace(history, messages=resting), series)
    assert {name: way.answer for name, way in verdict.ways.items()} == {
        "posted": "too_early",
        "fixed": "avoid",
    }
    assert verdict.verdict == "too_early"
    assert "not worth following with fixed levels, and as posted it is too early" in verdict.reason


@pytest.mark.parametrize(
    ("result", "lead", "answer"),
    [
        (2, 2, "follow"),
        (2, 0.4, "avoid"),
        (0.6, 1, "too_early"),
        (-0.1, 0.3, "avoid"),
        (2, 0.95, "too_early"),
    ],
)
def test_avoid_rules_out_an_edge_and_needs_no_proven_loss(result, lead, answer):
    found = Finding(
        *(Estimate(mean * 500, 49 * 500, 100, 500) for mean in (result, lead)), costs=0.4, error_rate=0.01
    )
    assert (found.answer, found.result.below_zero) == (answer, False)


def test_a_second_way_asks_more_of_the_lead_and_no_more_of_the_result():
    narrow, clear = (Estimate(mean * 500, 49 * 500, 100, 500) for mean in (0.92, 2))
    assert Finding(narrow, narrow, costs=0).answer == "follow"
    assert Finding(narrow, clear, costs=0, ways=2).answer == "follow"
    assert Finding(clear, narrow, costs=0, ways=2).answer == "too_early"


def test_a_small_steady_edge_is_not_called_avoid_on_its_way_to_follow():
    answers = [Finding(*[Estimate(0.3 * n, n, 100, n)] * 2, costs=0.1).answer for n in range(20, 400)]
    assert set(answers) == {"too_early", "follow"}


def test_a_call_that_is_edited_later_is_judged_as_it_first_read():
    history = channel((2, CALL(95, 120)), (9, CALL(80, 120)))
    call, later = history.messages
    edit = replace(call, text=later.text, posted_at=later.posted_at, edited_at=later.posted_at)
    (signal,) = find_signals(posts_of(replace(history, messages=[call, edit])), {})
    assert (signal.post.seen_at, signal.call.entries, signal.edited) == (call.posted_at, (95,), True)


def test_every_call_is_listed_with_how_it_ended_or_why_it_was_left_out():
    history = channel((2, "long BTC"), (3, "short BTC"), (4, "long XMR"), (5, CALL(95, 120)))
    verdict = both_ways(history, hourly(BTC, [100] * 8 + [112] * 9), FREE)
    assert [(one.post_id, one.outcome, one.pnl) for one in verdict.calls] == [
        *(
            (1, "take_profit", 10),
            (2, "stop_loss", -5),
            (3, "No candles for the symbol", None),
            (4, "take_profit", 10),
        ),
    ]
    assert "before the entry filled" in verdict.calls[3].ways["posted"].outcome
    assert {side: (part.calls, part.per_call) for side, part in verdict.ways["fixed"].by_side.items()} == {
        "long": (2, 10),
        "short": (1, -5),
    }
    assert (verdict.with_your_settings.trades, verdict.with_your_settings.pnl) == (1, 10)
    assert "Fixed, one trade a coin (" in phone_details(verdict)


async def test_an_agent_is_judged_on_every_call_that_it_may_take():
    history = channel((2, "long BTC"), (3, "buy BTC now"), (4, "short BTC"), (5, "long ETH"))
    series = hourly(BTC, [100] * 8 + [112] * 9) | hourly("ETHUSDT", [100] * 17)
    verdict = await verdict_on(history, series, FREE, market="spot", symbols=["BTC"])
    assert [one.outcome for one in verdict.calls][2:] == [
        "Spot takes no shorts",
        "The coin is not in `symbols`",
    ]
    assert [one.trade_id for one in verdict.calls] == ["T1", None, None, None]
    assert (verdict.ways["agent"].calls, verdict.books[verdict.deciding_book].pnl) == (2, 20)


@pytest.mark.parametrize(
    "settings", [{"max_daily_loss": 6, "max_drawdown_pct": 3}, {"opposite_call": "reverse"}]
)
async def test_with_your_settings_is_what_a_replay_makes(settings):
    series = made_up_market(3, 14, 0)
    texts = (f"{('long', 'short', 'close')[hour % 3]} {SYMBOLS[hour % 4]}" for hour in range(2, 300, 7))
    history = channel(*zip(range(2, 300, 7), texts, strict=True))
    with closing(Replay(agent(**settings), series, history)) as replay:
        result = await replay.run()
    own = both_ways(history, series, **settings).with_your_settings
    assert (own.trades, own.pnl) == (len(result.trades), result.pnl)
    assert own.trades > 5


@pytest.mark.parametrize(
    ("text", "is_claim"),
    [
        *((text, True) for text in ("tp1", "TP2", "止盈了", "止盈", "已過tp1", "Target 1 hit ✅")),
        *((text, False) for text in ("TP1: 105", "止损了", "差2個點止盈", "设置了止盈", "tp1?", "nice")),
    ],
)
def test_short_claims_are_caught(text, is_claim):
    (signal,) = find_signals(posts_of(channel((2, CALL(100, 103)), (5, text, 1))), {})
    assert signal.claimed_win == is_claim


def test_a_claim_is_doubted_only_if_no_follower_could_have_had_it_by_then():
    history = channel((2, CALL(96, 99)), (3, CALL(100, 108)), (16, "tp1", 1), (17, "tp1", 2))
    verdict = both_ways(history, hourly(BTC, [100] * 10 + [96, 99.5] + [98] * 10 + [110] * 3))
    assert [one.claim_reachable for one in verdict.calls] == [True, False]
    assert "claimed for post 2." in phone_text(verdict)


def test_a_call_that_touched_a_target_and_lost_is_no_reachable_win():
    verdict = both_ways(channel((2, CALL(100, "101, 120"))), hourly(BTC, [100] * 4 + [102, 80, 80]))
    assert verdict.calls[0].ways["posted"].pnl < 0 == verdict.channel.reachable_wins


def test_it_tells_of_late_calls_of_the_costs_used_and_of_what_hold_btc_covers():
    series = hourly("ETHUSDT", [100] * 30 + [105] * 170) | hourly(BTC, [100] * 60)
    verdict = both_ways(channel((33, "long ETH"), (150, "hello")), series)
    assert {one.hours: one.percent for one in verdict.moves} == {-24: 5, -4: 5, -1: 0, 1: 0, 4: 0, 24: 0}
    assert moves_line(verdict).endswith("It calls moves that have already happened.")
    assert "a fee of 0.1% and slippage of 0.1% each way, 5s after" in details(verdict)[0]
    assert "Hold BTC covers only 2025-01-01 to 2025-01-03" in details(verdict)[0]
    assert verdict.assumed.fee_pct == Decimal("0.1")


def test_a_groups_verdict_is_split_by_author():
    history = channel((2, "long BTC"), (3, "short BTC"), (4, "BTC long now"))
    people = [Author(1, "ann", admin=True), Author(2, admin=True), Author(1, "ann", admin=True)]
    messages = [replace(one, author=author) for one, author in zip(history.messages, people, strict=True)]
    verdict = both_ways(replace(history, messages=messages), hourly(BTC, [100] * 8 + [112] * 9), FREE)
    assert {name: (part.calls, part.per_call) for name, part in verdict.ways["fixed"].by_author.items()} == {
        "@ann": (2, 10),
        "2": (1, -5),
    }
    assert both_ways(history, hourly(BTC, [100] * 17), FREE).ways["fixed"].by_author == {}
