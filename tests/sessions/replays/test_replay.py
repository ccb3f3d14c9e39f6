import csv
import gzip
import random
from bisect import bisect_left
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from benchmarks.verdict_calibration import SYMBOLS, made_up_market
from engine.candles.files import find_candles, load_series
from engine.clock import to_millis
from engine.errors import UserError
from engine.home import Home
from engine.trading.entries import is_breakout
from feeds.exports import read_export
from sessions.replays.replay import History, Replay
from tests.sessions.verdict.channels import HOUR, START, agent, channel, hourly
from tests.standins.bot_chats import picture

FEE = SLIPPAGE = 0.001


async def replay(history, series, home=None, **settings):
    with closing(Replay(agent(**settings), series, history, home=home)) as run:
        return await run.run()


def by_hand(rows, posted_at, side, zone=None, stop=None, targets=None):
    """The fill rules, candle by candle, on rows of (time, open, high, low, close). None if no trade."""
    way, posted = (1 if side == "long" else -1), to_millis(posted_at)
    first, step = bisect_left(rows, (posted + 5000,)), rows[1][0] - rows[0][0]
    price, opened, waited = rows[first][1], rows[first][0], False
    if zone:
        edge = max(zone) if way > 0 else min(zone)
        then = rows[first - 2][4]  # the last close before the post
        ends_at = targets[0] if way * (then - targets[0]) < 0 else way * float("inf")
        for first in range(first, len(rows)):  # noqa: B020
            time, open_, high, low, _ = rows[first]
            worst, best = (low, high) if way > 0 else (high, low)
            if time >= posted + 240 * 60_000 or way * (open_ - ends_at) >= 0:
                return None
            if way * (worst - edge) <= 0:
                waited = way * (open_ - edge) > 0
                price, opened = (edge, time + step) if waited else (open_, time)
                break
            if way * (best - ends_at) >= 0:
                return None
    entry = price * (1 + way * SLIPPAGE)
    stop, targets = stop or entry * (1 - way * 0.05), list(targets or [entry * (1 + way * 0.1)])
    held = 100 / entry
    part, pnl = held / len(targets), -100 * FEE

    def sold(quantity, at):
        return quantity * (way * (at - entry) - at * FEE)

    for index in range(first, len(rows)):
        time, open_, high, low, close = rows[index]
        worst, best = (low, high) if way > 0 else (high, low)
        if waited and index == first:
            open_ = best = entry
        if time >= opened + 168 * 3_600_000:
            return "time_limit", pnl + sold(held, open_ * (1 - way * SLIPPAGE))
        if way * (worst - stop) <= 0:
            level = open_ if way * (open_ - stop) < 0 else stop
            return "stop_loss", pnl + sold(held, level * (1 - way * SLIPPAGE))
        while way * (best - targets[0]) >= 0:
            pnl, held = pnl + sold(part, targets.pop(0)), held - part
            if not targets:
                return "take_profit", pnl
    return "end_of_data", pnl + sold(held, close * (1 - way * SLIPPAGE))


def agrees(trade, expected):
    return (trade.close_reason, float(trade.pnl())) == (expected[0], pytest.approx(expected[1], abs=1e-4))


def accounted_for(result):
    sources = {trade.source.post_id for trade in result.trades}
    return sorted([*(sources | set(result.closes.values())), *result.skipped])


def seeded_channel(series, count=40):
    chance, posts, calls = random.Random(3), [], []
    for hour in sorted(chance.sample(range(5, len(series["BTCUSDT"]) - 6), count)):
        symbol, way = chance.choice(SYMBOLS), chance.choice((1, -1))
        last, side = series[symbol].open[hour], "long" if way > 0 else "short"
        near = chance.choice((0.2, -0.4))
        *zone, stop, one, two = (round(last * (1 + way * pct / 100), 2) for pct in (near, -1.5, -4, 3, 6))
        text = f"#{symbol} {side}\nEntry: {min(zone)} - {max(zone)}\nTargets: {one}, {two}\nStop: {stop}"
        posts.append((hour, text))
        calls.append((symbol, side, (zone, stop, (one, two))))
    return channel(*posts), calls


@pytest.mark.parametrize("levels", ["fixed", "posted"])
async def test_trades_on_made_up_candles_match_a_plain_loop(levels):
    series = made_up_market(1, 60, 0)
    history, calls = seeded_channel(series)
    result = await replay(history, series, levels=levels)
    trades = {trade.source.post_id: trade for trade in result.trades}
    for message, (symbol, side, posted) in zip(history.messages, calls, strict=True):
        one = series[symbol]
        rows = list(zip(one.times, one.open, one.high, one.low, one.close, strict=True))
        expected = by_hand(rows, message.posted_at, side, *(posted if levels == "posted" else ()))
        if message.number in trades:
            if (own := trades[message.number]).posted and is_breakout(own):
                continue  # tests/engine/candles/plain_loop.py has those
            assert agrees(trades[message.number], expected)
        elif not result.skipped[message.number].startswith(("Duplicate", "Pending", "Cooldown")):
            assert expected is None
    assert len(trades) > 15
    assert {"take_profit", "stop_loss"} <= {trade.close_reason for trade in result.trades}
    assert accounted_for(result) == list(range(1, 41))


async def test_every_trade_of_a_real_channel_matches_a_plain_loop_to_the_cent(real_data):
    folder = real_data / "replay" / "crypto-yoda-2026-01"
    export, files = read_export(folder), find_candles(folder / "candles")
    series = {symbol: load_series(symbol, paths) for symbol, paths in files.items()}
    result = await replay(History(export.channel, export.messages), series)
    posted = {message.number: message.posted_at for message in export.messages}
    for symbol in {trade.symbol for trade in result.trades}:
        with gzip.open(folder / "candles" / f"{symbol}.csv.gz", "rt") as file:
            rows = [tuple(map(float, row[:5])) for row in list(csv.reader(file))[1:]]
        for trade in (trade for trade in result.trades if trade.symbol == symbol):
            assert agrees(trade, by_hand(rows, posted[trade.source.post_id], trade.side)), trade.id
    assert len(result.trades) > 15
    assert accounted_for(result) == sorted(posted)


@pytest.mark.parametrize("levels", ["fixed", "posted"])
@pytest.mark.parametrize("limits", [{"max_daily_loss": 2}, {"max_drawdown_pct": 1}])
async def test_the_hours_that_are_skipped_change_no_guard(monkeypatch, levels, limits):
    series = made_up_market(2, 40, 0)
    history, _ = seeded_channel(series, 80)

    async def events():
        with closing(Replay(agent(levels=levels, **limits), series, history)) as run:
            await run.run()
            return [tuple(row) for row in run.db.rows("SELECT at, kind, data FROM events")]

    skipping = await events()
    monkeypatch.setattr(
        "sessions.replays.replay.next_valuation",
        lambda active, series, now, *leeway: now.replace(minute=0, second=0, microsecond=0) + HOUR,
    )
    assert skipping == await events()
    assert any("limit of" in data for _, _, data in skipping)


async def test_later_candles_and_posts_change_no_earlier_decision():
    series, cut = made_up_market(1, 20, 0), 240
    history, _ = seeded_channel(series, 16)
    moment = START + cut * HOUR
    changed = {}
    for symbol, one in series.items():
        prices = {name: getattr(one, name).copy() for name in ("open", "high", "low", "close", "volume")}
        for column in prices.values():
            column[cut:] *= 1.3
        changed[symbol] = replace(one, **prices)
    later = [one if one.posted_at < moment else replace(one, text="close BTC") for one in history.messages]

    async def record(messages, candles):
        with closing(Replay(agent(levels="posted"), candles, History(history.channel, messages))) as run:
            await run.run()
            events = run.db.events_after(0, -1)
        return [event.hash for event in events if event.at < moment], events[-1].hash

    (before, end), (before_too, other_end) = (
        await record(history.messages, series),
        await record(later, changed),
    )
    # The chain covers each status shown, each decision and each fill.
    assert len(before) > 50
    assert before == before_too
    assert end != other_end
    assert await record(history.messages, series) == (before, end)


async def test_each_picture_of_an_album_and_each_exit_is_accounted_for():
    history = channel((2, "long BTC"), (2, ""), (3, "hello"), (5, "close BTC"), (6, "long ETH"))
    album = [replace(one, album="a") if one.number < 3 else one for one in history.messages]
    result = await replay(replace(history, messages=album), hourly("BTCUSDT", [100] * 10))
    assert (result.posts, result.closes) == (5, {"T1": 4})
    assert result.skipped == {
        2: "A further picture of an album",
        3: "No clear call in this post",
        5: "Symbol is not live-enabled",
    }
    assert round(result.pnl, 4) == Decimal("-0.3996")  # two fees and two slippages


async def test_an_album_s_further_picture_is_not_shown_as_an_edit(tmp_path):
    history, home = channel((2, "long BTC"), (2, "")), Home(tmp_path / "out")
    album = [
        replace(one, album="a", photo=picture(100 * one.number), photo_key=str(one.number))
        for one in history.messages
    ]
    await replay(replace(history, messages=album), hourly("BTCUSDT", [100] * 5), home)
    (status,) = (path.read_text("utf-8") for path in home.dumps.glob("*.md"))
    assert (status.count("../images/"), "### Post 1 (NEW)" in status) == (2, True)


async def test_a_posted_call_is_taken_before_any_candle_has_closed():
    history = channel((0, "#BTC LONG\nEntry: 100\nTargets: 104\nStop: 96"))
    result = await replay(history, hourly("BTCUSDT", [100] * 4 + [105] * 2), levels="posted")
    assert [(trade.entry_price, trade.exit_price) for trade in result.trades] == [(Decimal("100.1"), 104)]


async def test_a_replay_leaves_its_journal_and_snapshots_and_never_overwrites_a_home(tmp_path):
    home, inputs = Home(tmp_path / "out"), (channel((2, "long BTC"), (4, "hi")), hourly("BTCUSDT", [100] * 9))
    await replay(*inputs, home)
    session = home.session("replay", 1)
    assert "Open long BTCUSDT" in (session / "journal.md").read_text()
    assert sorted(path.name for path in session.glob("snapshots/*")) == ["snapshot_1.json", "snapshot_2.json"]
    with pytest.raises(UserError, match="empty folder"):
        await replay(*inputs, home)


async def test_a_call_is_skipped_when_no_candle_opens_within_one_interval():
    series = hourly("BTCUSDT", [100] * 9)
    early = replace(channel((2, "long BTC")).messages[0], posted_at=START - timedelta(hours=2))
    result = await replay(History(channel().channel, [early]), series)
    assert not result.trades
    assert result.skipped[1].startswith("Stale price")


async def test_all_symbols_takes_every_coin_with_candles_less_the_excluded_and_the_thin():
    prices = {"XRPUSDT": 100, "币安人生USDT": 100, "ADAUSDT": 100, "LTCUSDT": 1}
    series = {symbol: hourly(symbol, [price] * 40)[symbol] for symbol, price in prices.items()}
    history = channel(*((30, text) for text in ("XRP long", "币安人生 做多", "ADA long", "LTC long")))
    result = await replay(history, series, symbols="all", exclude_symbols="ADA", min_daily_volume="1k")
    assert [trade.symbol for trade in result.trades] == ["XRPUSDT", "币安人生USDT"]
    assert "`exclude_symbols`" in result.skipped[3] and "`min_daily_volume`" in result.skipped[4]
