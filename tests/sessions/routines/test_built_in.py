import json
from decimal import Decimal

import pytest
import talib

from engine.errors import Refusal
from engine.exchanges.binance.prices import BinancePrices
from sessions.routines.library import Routines
from tests.standins.binance import BinanceSimulator

BTC = "BTCUSDT"


@pytest.fixture
def run(clock):
    async def call(name, prices, symbols=(BTC,), **args):
        return json.loads(await Routines(None).run(name, {"symbol": "btc"} | args, prices, clock, symbols))

    return call


@pytest.mark.parametrize(
    ("past", "price", "fast", "slow", "period"),
    [(600, 60_000, 20, 50, 14), (50, 0.000012, 9, 50, 49), (1200, 3, 2, 200, 100), (15, 100, 2, 15, 14)],
)
async def test_indicators_match_ta_lib(run, history, past, price, fast, slow, period):
    prices = history(past, price=price)
    found = await run("indicators", prices, fast=fast, slow=slow, period=period, lookback=12)
    series, used = prices.series[BTC], slice(past - found["candles_used"], past)
    high, low, close = series.high[used], series.low[used], series.close[used]
    expected = {
        "close": close,
        f"ema_{fast}": talib.EMA(close, fast),
        f"ema_{slow}": talib.EMA(close, slow),
        f"atr_{period}": talib.ATR(high, low, close, period),
        "high_12": talib.MAX(high, 12),
        "low_12": talib.MIN(low, 12),
    }
    for name, values in expected.items():
        assert float(found[name]) == pytest.approx(values[-1], rel=1e-6, abs=0), name
    assert float(found[f"rsi_{period}"]) == pytest.approx(talib.RSI(close, period)[-1], abs=0.0051)
    assert float(found["atr_pct"]) == pytest.approx(talib.NATR(high, low, close, period)[-1], abs=0.00051)


async def test_the_warm_up_is_long_enough_to_agree_with_the_whole_history(run, history):
    prices = history(3000)
    found, close = await run("indicators", prices), prices.series[BTC].close[:3000]
    assert float(found["ema_50"]) == pytest.approx(talib.EMA(close, 50)[-1], rel=1e-4)
    assert float(found["rsi_14"]) == pytest.approx(talib.RSI(close, 14)[-1], abs=0.01)


@pytest.mark.parametrize("past", [0, 14])
async def test_too_little_history_gives_null(run, history, past):
    found = await run("indicators", history(past))
    names = ("ema_20", "ema_50", "rsi_14", "atr_14", "atr_pct", "high_24", "low_24")
    assert [found[name] for name in names] == [None] * 7
    assert found["candles_used"] == past


async def test_a_price_that_never_moved_has_no_rsi(run, history):
    prices = history()
    prices.series[BTC].close[:] = 5
    found = await run("indicators", prices)
    assert (found["rsi_14"], found["ema_20"]) == (None, "5")


async def test_candles_leave_out_the_one_still_open(run, history, clock):
    prices = history(minutes=5)
    clock.advance(minutes=59)
    found, series = await run("candles", prices, count=2), prices.series[BTC]
    assert [row[0] for row in found["candles"]] == ["2026-03-02 10:00", "2026-03-02 11:00"]
    hour = slice(588, 600)
    expected = [series.open[588], series.high[hour].max(), series.low[hour].min(), series.close[599], 120]
    assert [float(cell) for cell in found["candles"][-1][1:]] == expected
    assert (found["interval"], found["as_of"], "notes" in found) == ("1h", "2026-03-02 12:00 UTC", False)


@pytest.mark.parametrize(("minutes", "used", "count"), [(60, "1h", 3), (60, "1h", 200), (120, "2h", 5)])
async def test_coarser_files_give_the_full_count_and_name_their_interval(run, history, minutes, used, count):
    found = await run("candles", history(minutes=minutes), interval="1m", count=count)
    assert (found["interval"], len(found["candles"])) == (used, count)
    assert found["notes"] == [f"History has no 1m candles, so {used} candles were used"]


async def test_gaps_and_an_early_end_are_reported(run, history):
    found = await run("indicators", history(without=[590, 591, 597, 598, 599]))
    assert found["notes"] == ["Candles missing inside this period: 2", "The last candle closed 3h ago"]


@pytest.mark.parametrize("written", ["pepe", "PEPE/USDT", "#1000pepeusdt.p"])
async def test_a_symbol_is_found_in_any_spelling(run, history, written):
    found = await run("candles", history(symbol="1000PEPEUSDT"), ["1000PEPEUSDT"], symbol=written)
    assert found["symbol"] == "1000PEPEUSDT"


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("macd", {}, "the routines are candles, indicators, order_book"),
        ("candles", {"symbol": "sol"}, "Unknown symbol 'sol': this agent has BTCUSDT$"),
        ("candles", {"symbol": "eth"}, "Unknown symbol 'eth'"),
        ("candles", {"count": 201}, r"'count' \(int 1..200\)"),
        ("candles", {"count": "5"}, "Invalid argument 'count'"),
        ("candles", {"count": True}, "Invalid argument 'count'"),
        ("indicators", {"interval": "2h"}, "'1h', '4h' or '1d'"),
        ("indicators", {"length": 5}, "Unknown argument 'length': indicators takes symbol: str, interval"),
        ("order_book", {}, "no order book in a replay"),
    ],
)
async def test_a_bad_call_is_refused_with_the_way_out(run, history, name, args, message):
    with pytest.raises(Refusal, match=message):
        await run(name, history(), [BTC, "ETHUSDT"], **args)


async def test_the_order_book_comes_from_the_exchange_and_an_outage_is_a_refusal(run, clock):
    async with BinanceSimulator(clock, repeat_seconds=60) as sim:
        prices = BinancePrices("spot", clock, exchange_url=sim.url)
        try:
            found = await run("order_book", prices, depth=3)
            sim.rest_down()
            with pytest.raises(Refusal, match="candles got no market data"):
                await run("candles", prices)
        finally:
            await prices.close()
    assert Decimal(found["bid"]) < 60_000 < Decimal(found["ask"])
    assert (found["bids"]["levels"], found["asks"]["levels"]) == (3, 3)


async def test_spread_depth_and_imbalance_are_measured_in_usdt(run, history):
    prices, asks = history(), [(Decimal(101), Decimal(1))]

    async def order_book(symbol, depth):
        return [(Decimal(99), Decimal(1)), (Decimal(68), Decimal(3))], asks

    prices.order_book = order_book
    found = await run("order_book", prices)
    assert (found["spread"], found["spread_pct"], found["imbalance"]) == ("2", "2", "0.500")
    assert found["bids"] == {"levels": 2, "to_price": "68", "depth_usdt": "303.00"}
    asks.clear()
    with pytest.raises(Refusal, match="empty side"):
        await run("order_book", prices)
