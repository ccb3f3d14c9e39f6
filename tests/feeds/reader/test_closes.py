import json

import pytest
from typer.testing import CliRunner

from bot.cli.commands.read import app
from feeds.reader import Call, Reading, read

BOTH = ("long", "short")
BTC_LONG = Call("BTCUSDT", "long")


def opened(reading):
    return [(call.symbol, call.side) for call in reading.calls if reading.kind == "entry"]


@pytest.mark.parametrize(
    ("text", "coin"),
    [
        ("Close BTC long and open a short", "BTC"),
        ("Close BTC, open short", "BTC"),
        ("Close the long and go short on BTC", "BTC"),
        ("Close BTC long, open short entry 64000 tp 62000 sl 65000", "BTC"),
        ("Close BTC long\n\nBTC short\nEntry 64000\nTP 62000\nSL 65000", "BTC"),
        ("Close BTC long, open ETH short", "ETH"),
        ("Closed BTC long at +12%. Short ETH 3100 sl 3200", "ETH"),
        ("Short ETH 3100 sl 3200\nClose BTC long", "ETH"),
        ("Закрываем лонг по BTC, открываем шорт 64000, стоп 65000", "BTC"),
        ("BTC平多开空", "BTC"),
    ],
)
def test_a_post_that_closes_one_trade_and_opens_another_carries_both(text, coin):
    reading = read(text)

    assert (reading.closes, opened(reading)) == ((BTC_LONG,), [(coin + "USDT", "short")])


@pytest.mark.parametrize(
    "text",
    [
        "Close BTC long and ETH short",
        "Close the open BTC long",
        "Closed SOL.\nOpen: BTC long",
        "取消BTC做空",
        "取消BTC开空",
        "If it drops, close BTC long and open a short",
        "Close BTC long and open a short if 63000 breaks",
        "Close BTC long, don't open a short",
        "Cancelled BTC\nBTC short\nEntry 64000\nTP 62000\nSL 65000",
    ],
)
def test_a_side_after_a_close_is_not_always_a_new_trade(text):
    assert opened(read(text)) == []


@pytest.mark.parametrize(
    ("text", "sides"),
    [
        ("close all", BOTH),
        ("Close everything, the market is falling apart", BOTH),
        ("Closed all positions", BOTH),
        ("Close all shorts", ("short",)),
        ("Закрываем все лонги", ("long",)),
        ("全部平仓", BOTH),
    ],
)
def test_close_all_names_the_sides_that_it_covers(text, sides):
    assert read(text) == Reading("exit", closes_all=sides)


@pytest.mark.parametrize(
    "text",
    [
        "Close all SOL",
        "#xyz\nclose all",
        "Gold\nclose all",
        "Cancel all orders",
        "Close all limit orders",
        "Close all at 18:00",
        "Close all except BTC",
        "Close all but BTC",
        "Close all if it drops",
        "Don't close all",
        "Close half of all positions",
        "All trades closed in profit",
    ],
)
def test_anything_less_than_close_all_spares_the_rest(text):
    assert read(text).closes_all == ()


def test_in_a_reply_all_means_all_of_that_trade_unless_positions_are_named():
    assert read("close all", "BTC long") == Reading("exit", (BTC_LONG,))
    assert read("close all", "") == Reading("exit")
    assert read("close all positions", "BTC long").closes_all == BOTH


def test_the_command_prints_closes_only_beside_an_entry_that_has_them():
    posts = ("BTC short", "close all", "Close BTC long, open short")
    lines = "".join(json.dumps({"text": text}) + "\n" for text in posts)

    plain, sweep, reversal = map(json.loads, CliRunner().invoke(app, ["--json"], lines).stdout.splitlines())

    assert list(plain) == list(sweep) == ["kind", "calls", "actions"]
    assert [(call["symbol"], call["side"]) for call in reversal["closes"]] == [("BTCUSDT", "long")]
