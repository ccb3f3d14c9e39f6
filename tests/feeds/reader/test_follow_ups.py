import pytest

from feeds.reader import read

CALL = "SOL long 150, tp 160, sl 146"


def coins(symbols):
    return " ".join(symbol.removesuffix("USDT") for symbol in symbols)


@pytest.mark.parametrize(
    "text",
    [
        "Cancel unfilled SOL orders",
        "cancel entry 2, keep holding",
        "Cancel",
        "SOL cancelled",
        "SOL setup is no longer valid",
        "Cancel pending SOL",
        "Cancel SOL if not filled",
        "If not filled, cancel",
        "Remove the SOL orders",
        "Close entry 2",
        "SOL close the second entry, keep the first",
        "Close SOL entry 2",
        "Close the remaining SOL orders",
        "Cancel entry 2, leave the position open",
        "Close the pending SOL orders",
        "Close SOL limit orders",
        "Cancel the SOL orders, don't close the position",
        "Cancel the SOL orders, close half",
        "Cancel the SOL orders. Close if it drops below 140",
        "Cancel the SOL orders, we will close later",
        "Cancel SOL entry 2. Close at 160",
        "Cancel the SOL buy order. If filled, keep holding",
        "Cancel SOL. If you are in profit, close",
        "Cancel SOL, it came close",
        "Отменяем лимитки по SOL",
        "Закрываем лимитки по SOL",
        "SOL 挂单取消",
        "SOL iptal",
    ],
)
def test_a_cancel_is_not_an_order_to_leave(text):
    reading = read(text, CALL)
    assert (reading.kind, reading.cancels) == ("exit", ("SOLUSDT",))


@pytest.mark.parametrize(
    "text",
    [
        "Close SOL",
        "Cancel SOL orders and close the position",
        "Close SOL and cancel the pending orders",
        "Close the SOL position and pending orders",
        "SOL cancelled. Exit at market",
        "SOL cancelled\nIf you are already in, close now",
        "Cancel SOL, close if filled",
        "Cancel SOL and sell what you hold",
        "Cancel SOL and get out",
        "Cancel SOL and leave",
        "Close at entry",
        "Cancel the orders and close SOL",
        "Cancel SOL, we're out",
        "Отмена по SOL, кто зашел - закрывайте",
        "SOL取消，已经进场的平仓",
    ],
)
def test_a_cancel_that_also_says_to_leave_closes(text):
    reading = read(text, CALL)
    assert (reading.kind, coins(call.symbol for call in reading.calls), reading.cancels) == (
        "exit",
        "SOL",
        (),
    )


@pytest.mark.parametrize(
    "text",
    [
        "Close BTC and cancel ETH orders",
        "Cancel ETH, close BTC",
        "Cancel ETH and close BTC",
        "BTC close\nETH cancel",
    ],
)
def test_one_post_may_close_one_coin_and_cancel_another(text):
    reading = read(text)
    assert (coins(sorted(call.symbol for call in reading.calls)), coins(reading.cancels)) == (
        "BTC ETH",
        "ETH",
    )


@pytest.mark.parametrize("text", ["Cancel all orders", "Cancel all pending orders", "Close all limit orders"])
def test_cancel_all_withdraws_and_closes_nothing(text):
    assert (read(text).cancels_all, read(text).closes_all) == (("long", "short"), ())


def test_cancel_all_and_close_all_closes():
    assert read("Cancel all orders and close all positions").closes_all == ("long", "short")


@pytest.mark.parametrize(
    ("text", "closed"),
    [
        ("BTC and ETH\n\nFull close", "BTC ETH"),
        ("BTC and ETH / Full close", "BTC ETH"),
        ("BTC & ETH shorts\nClosing here", "BTC ETH"),
        ("#BTC #ETH #SOL\nClose now", "BTC ETH SOL"),
        ("BTC, ETH, SOL and XRP\nClosed", "BTC ETH SOL XRP"),
        ("BTC\nETH\nSOL\nFull close", "BTC ETH SOL"),
        ("BTC long and ETH short\nFull close", "BTC ETH"),
        ("BTC and ETH\nClose both", "BTC ETH"),
        ("BTC и ETH\nЗакрываем", "BTC ETH"),
        ("FIDA\nFull close", "FIDA"),
        ("FIDA / Full close", "FIDA"),
        ("FIDA and BTC\nFull close", "FIDA BTC"),
        ("Close BTC and FIDA", "BTC FIDA"),
        ("Leave BTC open", ""),
        ("Don't cancel BTC if not filled", ""),
        ("Cancel BTC if not filled in 2 hours", ""),
        ("BTC and ETH\nClose ETH", "ETH"),
        ("BTC looks weak\nETH\nFull close", "ETH"),
        ("BTC holding\nETH\nFull close", "ETH"),
        ("BTC and ETH\nClose 30%", ""),
    ],
)
def test_an_exit_covers_every_coin_of_its_heading(text, closed):
    assert coins(call.symbol for call in read(text).exits) == closed


@pytest.mark.parametrize(
    "text", ["Fida\nFull close", "close fida", "btc and fida\nclosed", "Close BTC and FIDA"]
)
def test_a_held_coin_is_known_in_any_letter_case(text):
    assert "FIDAUSDT" in [call.symbol for call in read(text, held=["FIDAUSDT"]).exits]
