"""The fast path gives the engine's own trades."""

import random
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

from benchmarks.verdict_calibration import made_up_market
from bot.service.history.candles import read_candles
from engine.candles.touches import Touches
from engine.trading.costs import DEFAULT_COSTS
from feeds.exports import read_export
from sessions.replays.replay import DEFAULT_DELAY, History
from sessions.verdict.calls import find_signals, posts_of
from sessions.verdict.lone_trades import LoneTrades, Ticket, last_close
from sessions.verdict.outcomes import outcome_of
from sessions.verdict.player import Player
from tests.bench import BTC, FREE
from tests.sessions.verdict.channels import HOUR, START, agent, hourly

SETUPS = [
    {},
    {
        "stop_after_target": "entry",
        "target_shares": [5, 3, 1],
        "entry_expiry_hours": 48,
        "max_hold_hours": 30,
    },
    {"stop_after_target": "previous_target", "max_posted_stop_pct": 2, "breakeven_after_pct": 1.5},
    {"trailing_stop_pct": 2, "take_profit_pct": 4, "max_entry_drift_pct": 0.2},
    {"trailing_stop_pct": 1.5, "breakeven_after_pct": 1, "stop_loss_pct": 2},
]


def fills_of(outcome):
    fills = outcome.fills()
    amounts = [float(amount) for one in fills for amount in (one.price, one.quantity, one.fee)]
    return [(one.at, one.role) for one in fills], amounts


def endings_if_alike(tickets, series, settings, costs=DEFAULT_COSTS):
    terms, endings = agent(**settings).config.terms(), set()
    with closing(Player(series, terms, costs)) as player, closing(LoneTrades(series, terms, costs)) as engine:
        for ticket, fast in zip(tickets, player.play(tickets), strict=True):
            slow = engine.run(ticket)
            if isinstance(slow, str) or isinstance(fast, str):
                assert fast == slow, ticket
                endings.add(slow)
                continue
            slow = outcome_of(slow.trade, slow.track, costs.slippage_pct)
            facts = [
                (one.ending, one.again.at, one.closed_at, one.hit_target, one.track.first_hour)
                for one in (fast, slow)
            ]
            assert facts[0] == facts[1], ticket
            amounts = [
                [*map(float, (one.track.pnl, one.entry_price, one.exit_price)), one.costs, *one.track.gains]
                for one in (fast, slow)
            ]
            assert amounts[0] == pytest.approx(amounts[1], abs=1e-6, rel=1e-9), ticket
            steps, filled = fills_of(slow)
            assert fills_of(fast) == (steps, pytest.approx(filled, rel=1e-6)), ticket
            endings.add(slow.ending)
    return endings


def random_ticket(chance, series):
    at, way = (
        START + HOUR * chance.randint(2, 478) - timedelta(seconds=chance.choice((0, 50))),
        chance.choice((1, -1)),
    )
    price = last_close(series[BTC], at)

    def levels(count, low, high):
        return tuple(
            round(price * Decimal(1 + way * chance.uniform(low, high) / 100), 2) for _ in range(count)
        )

    def perhaps():
        return at + HOUR * chance.choice((0, 0.5, 1, 2.5, 9, 40)) if chance.random() < 0.25 else None

    stop = next(iter(levels(chance.randint(0, 1), -6, 0.5)), None)
    posted = (levels(chance.randint(0, 2), -2.5, 1.5), stop, levels(chance.randint(0, 4), 0, 7))
    side = "long" if way > 0 else "short"
    return Ticket(BTC, side, at, perhaps(), *posted, cancel_at=perhaps(), breakout=chance.random() < 0.3)


@pytest.mark.parametrize("seed", range(len(SETUPS)))
def test_made_up_calls_end_as_in_the_engine_also_across_gaps(seed, count=50):
    chance, whole = random.Random(seed), made_up_market(seed, 20, 0)[BTC]
    kept = np.random.default_rng(seed).random(len(whole)) > 0.1
    kept[0] = True
    columns = ("times", "open", "high", "low", "close", "volume")
    series = {BTC: replace(whole, **{name: getattr(whole, name)[kept] for name in columns})}
    tickets = [random_ticket(chance, series) for _ in range(count)]
    endings = endings_if_alike(tickets, series, SETUPS[seed % len(SETUPS)])
    assert {"stop_loss", "take_profit", "Cancelled before it filled"} <= endings


def test_a_price_that_just_meets_a_level_reaches_it():
    series = hourly(BTC, [100, 100, 110, 100, 100, 95, 100, 100])
    tickets = [Ticket(BTC, "long", START + hour * HOUR) for hour in (1, 3)]
    assert endings_if_alike(tickets, series, {}, FREE) == {"take_profit", "stop_loss"}


@pytest.mark.parametrize("length", [1, 15, 16, 17, 256, 257, 5000])
def test_the_search_finds_what_a_look_at_every_candle_finds(length):
    chance = np.random.default_rng(length)
    series = hourly(BTC, 1000 + chance.normal(size=length + 1).cumsum())[BTC]
    start, end = np.sort(chance.integers(0, length + 1, (2, 300)), axis=0)
    floor, ceiling = series.close[start - 1] + chance.exponential(20, (2, 300)) * [[-1], [1]]
    expected = [
        first + np.append((series.low[first:last] <= low) | (series.high[first:last] >= high), True).argmax()
        for first, last, low, high in zip(start, end, floor, ceiling, strict=True)
    ]
    assert Touches(series).first(start, end, floor, ceiling).tolist() == expected


@pytest.mark.parametrize("name", ["zh-btc-eth", "crypto-yoda"])
def test_real_calls_end_as_in_the_engine(real_data, name, setups=SETUPS[:1], every=8):
    folder = real_data / "replay" / name
    export, series = read_export(folder), read_candles(folder / "candles", lambda stage, share: None)
    signals = find_signals(posts_of(History(export.channel, export.messages)), {})[::every]
    tickets = [one.ticket(DEFAULT_DELAY, posted=posted) for one in signals for posted in (True, False)]
    for settings in setups:
        assert {"stop_loss", "take_profit"} <= endings_if_alike(tickets, series, settings)
