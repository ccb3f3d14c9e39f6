import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import pytest

from engine.errors import MarketDataError
from tests.bot.service.history.test_history import command
from tests.rigs import home, stand_ins
from tests.sessions.verdict.channels import channel, hourly, write_candles, write_export
from tests.standins.matching.faults import Fault

HOUR = timedelta(hours=1)


@pytest.fixture
async def exchanges(monkeypatch):
    async with stand_ins(monkeypatch) as world:
        yield world.exchange


def called(tmp_path, text, days_ago):
    at = datetime.now(UTC).replace(microsecond=0) - timedelta(days=days_ago)
    history = channel((0, text))
    history = replace(history, messages=[replace(history.messages[0], posted_at=at)])
    agent = tmp_path / "agent.md"
    agent.write_text("---\ndecider: rules\nmarket: futures\nmax_hold_hours: 4\ncosts: exchange\n---\n")
    return at, (write_export(tmp_path / "result.json", history), "--agent", agent, "--json")


def cached():
    return {path.parts[-5] for path in home().cache.glob("candles/*/*/*/5m/*.npy")}


@pytest.mark.parametrize(
    ("name", "symbol"), [("bybit", "SOLUSDT"), ("okx", "SOLUSDT"), ("hyperliquid", "SOLUSDC")]
)
async def test_a_replay_takes_the_exchanges_own_candles(exchanges, tmp_path, name, symbol):
    at, args = called(tmp_path, "long SOL", 16)  # its chunk begins before Hyperliquid's oldest candle
    exchanges.of[name].set_price(symbol, 170, at=at + HOUR)
    found = json.loads((await command("replay", *args, "--exchange", name, "--out", tmp_path / "out")).stdout)
    [trade] = found["trades"]
    assert (trade["exchange"], trade["symbol"], trade["close_reason"]) == (name, symbol, "take_profit")
    assert (found["quote"], found["candles_from"], cached()) == (symbol[3:], [], {name})
    assert not exchanges.requests


async def test_a_long_verdict_borrows_candles_in_its_own_bundles_and_says_whose(exchanges, tmp_path):
    at, args = called(tmp_path, "long PEPE at 0.00001", 40)
    exchanges.rest_down(451)
    exchanges.of["bybit"].outage = Fault.http()
    exchanges.of["okx"].set_price("PEPEUSDT", "0.000012", at=at + HOUR)
    done = await command("verdict", *args, "--exchange", "Hyperliquid")
    found = json.loads(done.stdout)
    assert (found["quote"], found["candles_from"], cached()) == ("USDC", ["OKX"], {"okx"})
    assert "The candles are OKX's" in done.stderr and "The candles are OKX's" in " ".join(found["biases"])
    books = found["books"]
    assert D(books["agent"]["pnl"]) > 9 and books["copy_all"]["pnl"] == books["agent"]["pnl"]
    assert books["hold_btc"]["trades"] == 1 and "USDT" not in done.stdout


async def test_a_region_block_names_an_exchange_that_answers(exchanges, tmp_path):
    _, args = called(tmp_path, "long SOL", 2)
    exchanges.rest_down(451)
    with pytest.raises(MarketDataError, match=r"Bybit, OKX and Hyperliquid answer .*`--exchange bybit`"):
        await command("replay", *args)


async def test_candle_files_in_usdt_serve_an_exchange_in_usdc(tmp_path):
    export = write_export(tmp_path / "result.json", channel((2, "long SOL")))
    candles = write_candles(tmp_path / "candles", hourly("SOLUSDT", [1] * 5 + [1.2] * 3))
    done = await command("replay", export, "--candles", candles, "--exchange", "hyperliquid", "--out", "out")
    assert "net P&L +9.79 USDC" in done.stdout and "Its prices are used for SOLUSDC" in done.stderr
