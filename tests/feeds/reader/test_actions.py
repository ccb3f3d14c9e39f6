import json
from decimal import Decimal as D
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bot.cli.commands.read import app
from feeds.reader import Action, read

CALL = "#SOL LONG\nEntry 150-148\nTP 155 160 170\nSL 144"
LINES = Path(__file__).with_name("posts_by_language.txt").read_text(encoding="utf-8").splitlines()
POSTS = [line.split(" | ", 1) for line in LINES if line and line[0] not in "#["]


def asked_for(reading):
    words = {call.side for call in reading.entries}
    for one in reading.actions:
        words.add(
            {
                "move_stop": f"s={'e' if one.stop == 'entry' else one.stop}",
                "close_part": f"p={one.percent}",
                "set_targets": f"t={','.join(map(str, one.targets))}",
                "cancel_entries": "cancel",
            }[one.action]
        )
    if reading.kind == "exit" and "cancel" not in words:
        words.add("close")
    return words


@pytest.mark.parametrize(("label", "text"), POSTS)
def test_a_post_in_any_covered_language_asks_for_this_and_no_more(label, text):
    reading = read(text.removeprefix("^").replace("\\n", "\n"), CALL if text[0] == "^" else None)

    coins = {word + "USDT" for word in label.split() if word.isupper()}
    assert asked_for(reading) == {word for word in label.split() if not word.isupper()} - {"-"}
    assert not coins or {one.symbol for one in (*reading.calls, *reading.actions)} == coins


def test_a_reply_that_names_no_coin_is_an_update_with_no_symbol():
    reading = read("TP1 hit, close half and stop to entry", CALL)

    assert (reading.kind, reading.calls) == ("update", ())
    assert reading.actions == (Action("close_part", percent=D(50)), Action("move_stop", stop="entry"))


def test_each_order_goes_to_its_own_coin():
    assert read("BTC short: SL to 61k\nETH: close half\nSOL: cancel").actions == (
        Action("cancel_entries", "SOLUSDT"),
        Action("move_stop", "BTCUSDT", "short", stop=D(61000)),
        Action("close_part", "ETHUSDT", percent=D(50)),
    )
    assert [one.symbol for one in read("BTC & ETH\nClose 30%").actions] == ["BTCUSDT", "ETHUSDT"]


@pytest.mark.parametrize("text", ["BTC is dumping, move SL to entry", "SL to entry because BTC is weak"])
def test_a_coin_that_is_only_the_reason_is_not_the_trade(text):
    assert read(text, CALL).actions == (Action("move_stop", stop="entry"),)


def test_beside_a_call_or_a_close_only_another_coin_has_actions():
    moved = (Action("move_stop", "ETHUSDT", stop="entry"),)
    assert read(f"{CALL}\nMove SL to entry, take partials").actions == ()
    assert read(f"ETH stop to entry\n\n{CALL}").actions == read("Close BTC. ETH SL to entry").actions == moved


def test_the_call_replied_to_settles_what_a_number_means():
    assert read("SL to 2,450", "ETH long 2500, sl 2400").actions[0].stop == 2450
    assert read("SL to 2,450", "OP long 2.5, sl 2.4").actions[0].stop == D("2.45")


def test_the_command_prints_entries_and_actions():
    posts = ("SOL buy above 162 and 160, sl 155", "ETH close 30%, SL to 2450", "New TP 170 180", "Cancel SOL")
    lines = "".join(json.dumps({"text": text}) + "\n" for text in posts)

    call, *others = map(json.loads, CliRunner().invoke(app, ["--json"], lines).stdout.splitlines())

    assert (call["calls"][0]["entries"], call["actions"]) == (["162", "160"], [])
    assert [action for reading in others for action in reading["actions"]] == [
        {"action": "close_part", "symbol": "ETHUSDT", "percent": "30"},
        {"action": "move_stop", "symbol": "ETHUSDT", "stop": "2450"},
        {"action": "set_targets", "symbol": None, "targets": ["170", "180"]},
        {"action": "cancel_entries", "symbol": "SOLUSDT"},
    ]
    assert [line for line in CliRunner().invoke(app, [], lines).stdout.splitlines() if line[0] == " "] == [
        "  SOLUSDT long, breakout, entry 162 160, stop 155",
        "  ETHUSDT: close 30%",
        "  ETHUSDT: move the stop to 2450",
        "  set the targets to 170 180",
        "  SOLUSDT",
        "  SOLUSDT: cancel the entries that wait",
    ]
