"""Made-up channels and prices."""

import json
import random
from datetime import UTC, datetime, timedelta

import numpy as np

from engine.candles.series import CandleSeries
from engine.clock import to_millis
from engine.trading.costs import DEFAULT_COSTS
from feeds.posts import Channel, Message
from sessions.agents.config import AgentConfig, Definition
from sessions.replays.replay import DEFAULT_DELAY, History
from sessions.verdict.cases import history_case, replayed
from sessions.verdict.trial import judge

START = datetime(2025, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


def agent(**settings):
    return Definition("replay", AgentConfig(**{"decider": "rules", "market": "futures", **settings}), "")


def hourly(symbol, prices):
    """Candle n runs from price n to price n + 1."""
    prices = np.round(np.array(prices, dtype=float), 6)
    opens, closes = prices[:-1], prices[1:]
    times = to_millis(START) + 3_600_000 * np.arange(len(opens))
    high, low = np.maximum(opens, closes), np.minimum(opens, closes)
    return {symbol: CandleSeries(symbol, 3_600_000, times, opens, high, low, closes, np.ones(len(opens)))}


def channel(*posts):
    """Each post is (hour, text) or (hour, text, the post it answers), and comes a minute before that hour."""
    messages = [
        Message(number, START + hour * HOUR - timedelta(minutes=1), text, reply_to=next(iter(answers), None))
        for number, (hour, text, *answers) in enumerate(posts, 1)
    ]
    return History(Channel(-1001234567890, "Calls"), messages)


def prophet(count, side="long", top=112):
    """After each call the price climbs in four hours, and then sinks back."""
    chance, prices, posts = random.Random(1), [100] * 3, []
    for _ in range(count):
        posts.append((len(prices) - 1, f"{side} BTC"))
        prices += [*np.linspace(100, top, 5)[1:], *np.linspace(top, 100, chance.randint(20, 40))]
    return channel(*posts), hourly("BTCUSDT", prices)


def both_ways(history, series, costs=DEFAULT_COSTS, **settings):
    return judge(
        history_case(agent(**settings), history, START, both_ways=True), series, costs, DEFAULT_DELAY
    )


async def verdict_on(history, series, costs=DEFAULT_COSTS, options=None, **settings):
    definition = agent(**settings)
    case = history_case(definition, history, START)
    case = await replayed(case, definition, history, series, costs, DEFAULT_DELAY)
    return judge(case, series, costs, DEFAULT_DELAY, **(options or {}))


def write_export(path, history):
    messages = [
        {
            "id": message.number,
            "type": "message",
            "date": f"{message.posted_at:%Y-%m-%dT%H:%M:%S}",
            "date_unixtime": str(int(message.posted_at.timestamp())),
            "text": message.text,
        }
        for message in history.messages
    ]
    path.write_text(json.dumps({"name": "Calls", "type": "public_channel", "id": 1234, "messages": messages}))
    return path


def write_candles(folder, series):
    folder.mkdir()
    for symbol, one in series.items():
        rows = zip(one.times, one.open, one.high, one.low, one.close, one.volume, strict=True)
        lines = ["timestamp,open,high,low,close,volume", *(",".join(map(str, row)) for row in rows)]
        (folder / f"{symbol}.csv").write_text("\n".join(lines))
    return folder
