"""`compare`, `tune` and `--save-agent`, through the real commands."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from bot.cli import build_app
from engine.errors import UserError
from sessions.agents.config import Defaults
from sessions.agents.file import agent_in_home
from sessions.choosing.store import COMPARISONS, TUNINGS
from tests.rigs import home
from tests.sessions.verdict.channels import prophet, write_candles, write_export


def run(*args):
    return CliRunner().invoke(build_app(), list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def files(tmp_path):
    history, series = prophet(44)
    copies = [replace(one, posted_at=one.posted_at + timedelta(seconds=30)) for one in history.messages[:12]]
    histories = {"good": history, "bad": prophet(44, "short")[0], "copy": replace(history, messages=copies)}
    exports = {name: write_export(tmp_path / f"{name}.json", one) for name, one in histories.items()}
    return exports, ("--candles", write_candles(tmp_path / "candles", series))


def test_compare_ranks_allows_for_the_number_tried_and_finds_the_copy(files):
    exports, candles = files
    found = json.loads(run("compare", *sorted(exports.values()), *candles, "--json").stdout)
    alone = json.loads(run("verdict", exports["good"], *candles, "--json").stdout)["ways"]["fixed"][
        "per_call"
    ]
    good, copy, bad = found["channels"]
    assert [(one["source"], one["verdict"]) for one in (good, copy, bad)] == [
        *(
            (str(exports["good"]), "follow"),
            (str(exports["copy"]), "too_early"),
            (str(exports["bad"]), "avoid"),
        ),
    ]
    assert good["per_call"]["mean"] == alone["mean"] and good["per_call"]["low"] < alone["low"]
    assert found["echoes"] == [
        {"name": copy["name"], "repeats": good["name"], "calls": 12, "share": 1, "median_seconds": 30}
    ]
    assert "in 100% of its calls, usually 30s later" in run("compare", *exports.values(), *candles).stdout
    assert (good["name"], bad["name"]) == ("Calls (good.json)", "Calls (bad.json)")
    assert COMPARISONS.load(home(), COMPARISONS.ids(home())[0]).next_step == found["next_step"]
    with pytest.raises(UserError, match="two or more"):
        run("compare", exports["good"], exports["good"])


@pytest.mark.parametrize("command", ["verdict", "tune"])
def test_the_choice_is_saved_as_a_paper_agent_and_never_over_another(files, command):
    exports, candles = files
    assert "on paper first" in run(command, exports["good"], *candles, "--save-agent", "mine").stdout
    assert [TUNINGS.load(home(), one).subject for one in TUNINGS.ids(home())] == ["Calls"] * (
        command == "tune"
    )
    config = agent_in_home(home(), "mine", Defaults()).config
    assert (config.mode, config.decider, config.channels) == ("paper", "rules", ("-1000000001234",))
    with pytest.raises(UserError, match="exists already"):
        run(command, exports["bad"], *candles, "--save-agent", "mine")


def test_the_first_screen_answers_and_calls_lists_each(files):
    exports, candles = files
    lines = run("verdict", exports["bad"], *candles, "--calls").stdout.splitlines()
    assert lines[0].startswith("AVOID") and lines[2] == "Put no money on this channel, and try another."
    assert sum("Stopped out" in line for line in lines) == 44
