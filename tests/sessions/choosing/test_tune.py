from dataclasses import replace

import numpy as np
import pytest

from benchmarks.verdict_calibration import made_up_market
from engine.errors import UserError
from engine.trading.costs import DEFAULT_COSTS
from sessions.choosing.tune import tune
from sessions.replays.replay import DEFAULT_DELAY
from sessions.verdict.cases import history_case
from sessions.verdict.ways import try_ways
from tests.bench import BTC
from tests.sessions.verdict.channels import START, agent, channel, hourly, prophet


def tuned(history, series):
    return tune(history_case(agent(), history, START), series, DEFAULT_COSTS, DEFAULT_DELAY)


def test_an_exit_that_fits_the_calls_holds_and_its_agent_trades_as_it_was_scored():
    history, series = prophet(80, top=104)
    found = tuned(history, series)
    assert (found.chosen["max_hold_hours"], found.better, found.held) == (4, True, True)
    assert found.tried > 500 and found.walking_forward.low > 0
    case = history_case(agent(**found.agent_settings), history, START)
    (way,) = try_ways(case, series, DEFAULT_COSTS, DEFAULT_DELAY).values()
    assert way.per_call().mean == found.out_of_sample.mean == pytest.approx(3.59, abs=0.01)


def test_later_prices_change_the_score_and_never_the_choice():
    history, series = prophet(80, top=104)
    prices, turn = series[BTC].open, (history.messages[40].posted_at - START).days * 24 + 24
    fallen = tuned(history, hourly(BTC, np.concatenate((prices[:turn], 200 - prices[turn:]))))
    found = tuned(history, series)
    assert (fallen.chosen, fallen.in_sample) == (found.chosen, found.in_sample)
    assert fallen.out_of_sample.mean < 0 and not fallen.held
    assert "loses on the later ones" in fallen.reason


def test_nothing_holds_on_a_channel_that_tosses_a_coin():
    for seed in range(4):
        sides = np.random.default_rng(seed).choice(("long", "short"), 100)
        history = channel(*((20 * (number + 1), f"{side} BTC") for number, side in enumerate(sides)))
        assert not tuned(history, made_up_market(seed, 90, 0)).held


def test_too_few_calls_are_refused():
    history, series = prophet(45)
    with pytest.raises(UserError, match="There are 39"):
        tuned(replace(history, messages=history.messages[:39]), series)
