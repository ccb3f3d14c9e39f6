"""Sets a replay's trades beside the plain loop's.

`python -m tests.engine.candles.comparison [REAL_DATA]` does so for every agent here, on more made-up
channels than the suite has time for, and on the real ones.
"""

import asyncio
import random
import sys
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from math import isclose, log
from pathlib import Path

import numpy as np

from engine.candles.files import find_candles, load_series
from engine.candles.series import CandleSeries
from engine.clock import from_millis, to_millis
from engine.symbols import unbundle
from feeds.exports import read_export
from feeds.posts import Channel, Message
from feeds.reader import prices_for
from sessions.deciders import Outcome as Decision
from sessions.deciders.pool import DeciderPool
from sessions.replays.replay import DEFAULT_DELAY, History, Replay
from tests.engine.candles.plain_loop import Call, FollowUp, Outcome, Settings, follow
from tests.sessions.verdict.channels import START, agent

NO_GUARDS = {
    "capital": 10**6,
    "max_open_positions": 1000,
    "max_positions_per_symbol": 100,
    "opposite_call": "both",
    "max_daily_loss": 10**6,
    "max_drawdown_pct": 100,
    "cooldown_minutes": 0,
    "levels": "posted",
    "follow_updates": True,
}
_BY_RISK = {"risk_per_trade": 10, "leverage": 5, "position_cost": 200, "entry_expiry_hours": 168}
AGENTS = {
    "ladder": {"entries": "ladder", "stop_after_target": "entry", **_BY_RISK},
    "first": {"entries": "first", **_BY_RISK},
    "shares": {
        "entries": "ladder",
        "entry_shares": [20, 50],
        "target_shares": [50, 30, 10],
        "stop_after_target": "previous_target",
        "entry_expiry_hours": 12,
        "max_hold_hours": 48,
    },
}
REAL_CHANNELS = ("crypto-yoda", "zh-btc-eth")
_STEP = 300_000
_NO_CANDLES = ("Symbol is not live-enabled", "Stale price")


@dataclass
class Compared:
    accepted: int  # as a trade or a waiting entry
    refusals: list[str]  # of the other calls that have candles
    endings: Counter
    disagreements: list[str]

    @property
    def share_taken(self):
        return self.accepted / (self.accepted + len(self.refusals))


def real_channel(folder, posts=None):
    export, files = read_export(folder), find_candles(folder / "candles")
    messages = export.messages[:posts]
    text = " ".join(one.text for one in messages).upper()
    named = [
        name for name in files if not posts or unbundle(name)[0].removesuffix("USDT") in text
    ]  # the others take long to load
    return History(export.channel, messages), {name: load_series(name, files[name]) for name in named}


def made_up_channel(seed, count):
    """Rough candles with gaps, and calls of every shape. Each call's follow-ups are known, by its number."""
    chance, draws = random.Random(seed), np.random.default_rng(seed)
    length = 30 * count + 300
    moves = draws.normal(0, 0.004, (length, 4)) * draws.choice((1, 5), (length, 1), p=(0.93, 0.07))
    path = np.round(500 * np.exp(moves.cumsum()), 2).reshape(length, 4)
    times = to_millis(START) + _STEP * np.arange(length)
    columns = (path[:, 0], path.max(axis=1), path.min(axis=1), path[:, 3], np.ones(length))
    posts, known = [], {}

    def near(index, way, *percents):
        return tuple(round(float(path[index - 1, 3]) * (1 + way * pct / 100), 2) for pct in percents)

    for number in range(count):
        index, way = 5 + 30 * number, chance.choice((1, -1))
        top = chance.choice((-3, -1, -0.3, 0.4, 2.5))
        rungs = [top - 0.9 * n for n in range(chance.randint(1, 3))]
        entries = near(index, way, *rungs)
        (stop,) = near(index, way, rungs[-1] - chance.choice((1, 4, 20)))
        targets = near(index, way, *(top + 1.5 * n for n in range(1, chance.randint(2, 5))))
        lines = [f"#SOL {'long' if way > 0 else 'short'}"]
        lines += [f"Entry {n}: {price}" for n, price in enumerate(entries, 1)]
        lines += [f"Targets: {' / '.join(map(str, targets))}"] + [f"Stop: {stop}"] * (chance.random() < 0.9)
        posts.append((int(times[index]) + 60_000, number, None, "\n".join(lines)))
        for later in chance.sample(range(index + 1, index + 40), chance.randint(0, 4)):
            at = int(times[later]) + 120_000 + number
            level, *ahead = near(later, way, chance.uniform(-6, 0.5), chance.uniform(-0.5, 2), 3)
            text, news = chance.choice(
                [
                    (f"Move stop to {level}", FollowUp(at, stop=level)),
                    ("Move stop to entry", FollowUp(at, stop="entry")),
                    (f"New targets: {ahead[0]} / {ahead[1]}", FollowUp(at, targets=tuple(ahead))),
                    ("Close 40% now", FollowUp(at, percent=40)),
                    ("Cancel the remaining orders", FollowUp(at, cancel=True)),
                    ("Close the trade now", FollowUp(at, close=True)),
                ]
            )
            posts.append((at, number, news, text))
    messages, numbers = [], {}
    for at, call, news, text in sorted(posts, key=lambda post: post[0]):
        messages.append(Message(len(messages) + 1, from_millis(at), text, reply_to=numbers.get(call)))
        if news:
            known[numbers[call]].append(replace(news, at=at + DEFAULT_DELAY // timedelta(milliseconds=1)))
        else:
            numbers[call], known[len(messages)] = len(messages), []
    series = {"SOLUSDT": CandleSeries("SOLUSDT", _STEP, times, *columns)}
    return History(Channel(-1001234567890, "Calls"), messages), series, known


class _Scripted:
    """Asks for just what each made-up post says, so that no reading of a follow-up is under test."""

    def __init__(self, known, workspace):
        self._news = {one.at: one for follow_ups in known.values() for one in follow_ups}
        self._clock = workspace.db.clock

    async def decide(self, briefing, tools):
        for post in briefing.batch.new_posts:
            cited = {"symbol": "SOLUSDT", "note": "As posted", "post_id": post.number}
            news = self._news.get(to_millis(self._clock.now()))
            if news is None:
                await tools.call("open_position", cited | {"position": post.text.split()[1]}, post)
            elif news.close or news.cancel:
                await tools.call("close_position", cited | {"only_unfilled": news.cancel}, post)
            else:
                asked = {"stop": news.stop, "targets": list(news.targets), "close_percent": news.percent}
                await tools.call(
                    "update_position", cited | {key: one for key, one in asked.items() if one}, post
                )
        return Decision("Done")


async def compare(history, series, keys, known=None):
    """Unless they are `known`, the reader says what each follow-up asks, and of which call."""
    definition = agent(**NO_GUARDS, **keys)
    decider = partial(_Scripted, known) if known else DeciderPool
    with closing(Replay(definition, series, history, decider=decider)) as run:
        await run.run()
        trades = run.engine.ledger.everything()
        exits = _exits(run.db)
        refused = run.db.rows("SELECT result FROM tool_calls WHERE tool = 'open_position' AND NOT ok")
    refusals = [reason for (reason,) in refused if not reason.startswith(_NO_CANDLES)]
    texts, rows = {one.number: one.text for one in history.messages}, {}
    endings, disagreements = Counter(), []
    for trade in trades:
        one = series[trade.symbol]
        if trade.symbol not in rows:
            columns = (one.times, one.open, one.high, one.low, one.close)
            rows[trade.symbol] = list(zip(*(column.tolist() for column in columns), strict=True))
        price = float(one.open[one.first_opening_from(to_millis(trade.created_at))])
        call = _call(trade, prices_for(texts[trade.source.post_id], trade.symbol), price)
        news = [*(_follow_up(asked, price) for asked in trade.revisions), *exits[trade.id]]
        news = known[trade.source.post_id] if known else news
        expected = follow(rows[trade.symbol], call, news, _settings(definition.config))
        endings[expected.ended] += 1
        if not _agrees(trade, expected):
            disagreements.append(f"{call} {news}\n  loop: {expected}\n  engine: {_outcome(trade)}")
    return Compared(len(trades), refusals, endings, disagreements)


def _scaled(level, price):
    """A post may quote a bundled coin by the piece."""
    return min(
        (float(level * 1000**power / 10**6) for power in range(5)), key=lambda one: abs(log(one / price))
    )


def _call(trade, read, price):
    return Call(
        trade.direction,
        to_millis(trade.created_at),
        tuple(
            _scaled(level, price)
            for level in (trade.terms.entries == "ladder" and read.entries) or read.entry
        ),
        read.stop and _scaled(read.stop, price),
        tuple(_scaled(level, price) for level in read.targets),
        read.breakout,
        read.at_market,
    )


def _follow_up(asked, price):
    """Also one that the engine held back, since the loop judges that for itself."""
    return FollowUp(
        to_millis(asked.at),
        asked.stop if asked.stop in (None, "entry") else _scaled(asked.stop, price),
        tuple(_scaled(level, price) for level in asked.targets),
        asked.close_percent and float(asked.close_percent),
        asked.cancel_entries,
    )


def _exits(db):
    """The closes and cancels that posts asked for, by trade."""
    rows = db.rows(
        "SELECT at, kind, json_extract(data, '$.trade_id') FROM events "
        "WHERE kind IN ('close_queued', 'entry_withdrawn') "
        "AND at IN (SELECT at FROM tool_calls WHERE tool = 'close_position' AND ok)"
    )
    exits = defaultdict(list)
    for at, kind, trade_id in rows:
        moment = to_millis(datetime.fromisoformat(at))
        exits[trade_id].append(FollowUp(moment, cancel=True, close=kind == "close_queued"))
    return exits


def _settings(config):
    return Settings(
        ladder=config.entries == "ladder",
        entry_shares=tuple(map(float, config.entry_shares or (1,))),
        target_shares=tuple(map(float, config.target_shares or (1,))),
        stop_after_target=config.stop_after_target,
        expiry_hours=float(config.entry_expiry_hours),
        risk=config.risk_per_trade and float(config.risk_per_trade),
        margin=float(config.position_cost),
        leverage=config.leverage,
        hold_hours=float(config.max_hold_hours),
    )


def _outcome(trade):
    fills = [
        (float(fill.quantity) * (1 if order.role == "entry" else -1), float(fill.price))
        for order in trade.orders
        for fill in order.fills
    ]
    return Outcome(trade.close_reason or "unfilled", fills, float(trade.pnl()))


def _agrees(trade, expected):
    """A size is cut to the cent."""
    found, cent = _outcome(trade), 0.011 / float(trade.size)
    return (
        (found.ended, len(found.fills)) == (expected.ended, len(expected.fills))
        and isclose(found.pnl, expected.pnl, rel_tol=cent, abs_tol=1e-3)
        and all(
            isclose(ours[0], theirs[0], rel_tol=cent) and isclose(ours[1], theirs[1], rel_tol=1e-6)
            for ours, theirs in zip(found.fills, expected.fills, strict=True)
        )
    )


async def _main(folders):
    channels = {f"made up {seed}": made_up_channel(seed, 150) for seed in range(2)}
    channels |= {
        name: (*real_channel(Path(one, "replay", name)), None) for one in folders for name in REAL_CHANNELS
    }
    faults = 0
    for (name, (history, series, known)), (setup, keys) in product(channels.items(), AGENTS.items()):
        found = await compare(history, series, keys, known)
        faults += len(found.disagreements) + (found.share_taken < 0.95)
        print(
            f"{name}, {setup}: {found.accepted} of {found.accepted + len(found.refusals)} calls taken,",
            end=" ",
        )
        print(f"{len(found.disagreements)} disagree; {dict(found.endings)}", *found.disagreements, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(asyncio.run(_main(sys.argv[1:])))
