import re
from datetime import timedelta

from benchmarks.__main__ import BENCHMARKS
from benchmarks.figures import at_most
from benchmarks.year_replay import differences
from engine.clock import to_millis
from tests.rigs import ROOT
from tests.steady.soak import START


def test_the_manual_has_a_row_for_each_benchmark():
    page = (ROOT / "docs" / "contributing" / "performance.md").read_text("utf-8")
    assert re.findall(r"\| `([a-z]+)` \|$", page, re.MULTILINE) == list(BENCHMARKS)


def test_a_figure_past_its_goal_is_marked_even_where_it_rounds_to_it():
    assert str(at_most("a tick", 10, 10, "ms")).endswith("10.0 ms   goal 10 ms: met")
    assert str(at_most("a tick", 10.01, 10, "ms")).endswith("10.0 ms   goal 10 ms: MISSED")


def test_the_check_of_the_years_replay_notices_a_wrong_a_missing_and_an_extra_trade():
    rows = [(to_millis(START) + minute * 60_000, 100, 100, 100, 100) for minute in range(10)]
    calls = {1: (START, "long"), 2: (START + timedelta(minutes=3), "long")}
    ending = {"close_reason": "end_of_data", "closed_at": (START + timedelta(minutes=10)).isoformat()}
    right = {"source": {"post_id": 1}, "pnl": "-0.3996", **ending}

    def found(*trades):
        return differences({"trades": trades}, rows, calls)

    assert found(right) == 0
    assert found(right | {"pnl": "-0.39"}) == found(right | {"close_reason": "time_limit"}) == 1
    assert found(right, right | {"source": {"post_id": 2}}) == 1
    assert found() == 2
