"""How often the verdict is fooled by luck, and how often it finds a real edge.

    python benchmarks/verdict_calibration.py [--markets 40] [--channels 25] [--days 180]

Each seeded channel is judged at the end of every day. Trading is free here, since fees would only
make a channel with no edge easier to see through. Channels call once a day at most for each coin, so
the engine runs each possible trade once and the channels of a market share the outcomes.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from statistics import mean, median

import numpy as np

from engine.candles.series import CandleSeries
from engine.clock import HOUR_MS, to_millis
from engine.trading.costs import Costs
from engine.trading.executors import Side
from sessions.agents.config import AgentConfig
from sessions.verdict.evidence import Evidence, Matched
from sessions.verdict.lone_trades import LoneTrades, Ticket, Traded
from sessions.verdict.random_times import repeats_of
from sessions.verdict.tracks import hour_of, hourly_gains

START = datetime(2025, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)
FREE = Costs(Decimal(0), Decimal(0))
SYMBOLS = ("BTCUSDT", "ETHUSDT", "SOLUSDT", "DOGEUSDT")
STYLES = ("coin toss", "always long", "always long, in bursts", "follows the trend", "fades the trend")
FORESIGHTS = (0.1, 0.2, 0.3, 0.5)
_STEPS_AN_HOUR = 12
_DAILY_SPREAD = 0.04
_CORRELATION = 0.7
_SIDES: tuple[Side, Side] = ("long", "short")


@dataclass(frozen=True)
class Scenario:
    name: str
    daily_drift: float
    config: AgentConfig


_USUAL = AgentConfig(decider="rules", market="futures")
_NEAR_TARGET = _USUAL.model_copy(update={"take_profit_pct": Decimal("1.5"), "stop_loss_pct": Decimal(15)})
SCENARIOS = (
    Scenario("flat market", 0, _USUAL),
    Scenario("market rising 0.4% a day", 0.004, _USUAL),
    Scenario("market rising 1% a day", 0.01, _USUAL),
    Scenario("flat market, target 1.5% and stop 15%", 0, _NEAR_TARGET),
)


def made_up_market(seed: int, days: int, daily_drift: float) -> dict[str, CandleSeries]:
    """Hourly candles of coins that move together, with fat tails and with calm and wild weeks."""
    chance, hours = np.random.default_rng(seed), 24 * days
    steps, per_day = hours * _STEPS_AN_HOUR, 24 * _STEPS_AN_HOUR
    moods = np.repeat(np.exp(chance.normal(-0.12, 0.35, days // 7 + 1)), 7 * per_day)[:steps]
    common, *own = chance.standard_t(4, (1 + len(SYMBOLS), steps)) / 2**0.5
    times, series = to_millis(START) + HOUR_MS * np.arange(hours), {}
    for symbol, noise in zip(SYMBOLS, own, strict=True):
        moves = (_CORRELATION**0.5 * common + (1 - _CORRELATION) ** 0.5 * noise) * moods
        path = 100 * np.cumprod(1 + daily_drift / per_day + moves * _DAILY_SPREAD / per_day**0.5)
        within = path.round(6).reshape(hours, _STEPS_AN_HOUR)
        opens = np.concatenate(([100.0], within[:-1, -1]))
        high, low = np.maximum(opens, within.max(axis=1)), np.minimum(opens, within.min(axis=1))
        series[symbol] = CandleSeries(symbol, HOUR_MS, times, opens, high, low, within[:, -1], np.ones(hours))
    return series


class Market:
    def __init__(self, seed: int, days: int, scenario: Scenario) -> None:
        self.days = days
        self.series = made_up_market(seed, days, scenario.daily_drift)
        self.cost = float(scenario.config.position_cost)
        self._alone = LoneTrades(self.series, scenario.config.terms(), FREE)
        self._matched = cache(self._match)

    def close(self) -> None:
        self._alone.close()

    def calls(self, seed: int, style: str, foresight: float = 0) -> list[Ticket]:
        """With `foresight`, that share of the calls is made knowing which side will do better."""
        chance, tickets = random.Random(seed), []
        rate = chance.uniform(0.2, 0.8)
        for day in range(3, self.days):
            at, burst = START + day * DAY + timedelta(hours=12), chance.random() < rate
            for symbol in SYMBOLS:
                if not (burst if "bursts" in style else chance.random() < rate):
                    continue
                closes = self.series[symbol].close
                rose = closes[24 * day + 11] > closes[24 * (day - 3) + 11]
                sides = {
                    "coin toss": chance.random() < 0.5,
                    "follows the trend": rose,
                    "fades the trend": not rose,
                }
                ticket = Ticket(symbol, "long" if sides.get(style, True) else "short", at)
                if chance.random() < foresight:
                    both = (Ticket(symbol, side, at) for side in _SIDES)
                    ticket = max(both, key=lambda one: self._matched(one)[0].trade.pnl())
                tickets.append(ticket)
        return tickets

    def follow(self, calls: Sequence[Ticket]) -> list[Matched]:
        """As an agent does: one position in a coin at a time."""
        busy_until, taken = dict.fromkeys(SYMBOLS, START), []
        for ticket in calls:
            if busy_until[ticket.symbol] <= ticket.at:
                traded, matched = self._matched(ticket)
                busy_until[ticket.symbol] = traded.trade.closed_at or ticket.at
                taken.append(matched)
        return taken

    def asked_daily(self, matched: Sequence[Matched]) -> Iterator[Evidence]:
        first = min(one.track.first_hour for one in matched) // 24 * 24
        end = hour_of(START + self.days * DAY) + 1
        gains = hourly_gains(((one.track, 1.0) for one in matched), range(first, end))
        return (
            Evidence(matched, gains, range(first, stop), self.cost) for stop in range(first + 24, end + 1, 24)
        )

    def _match(self, ticket: Ticket) -> tuple[Traded, Matched]:
        traded = self._alone.run(ticket)
        assert isinstance(traded, Traded), traded
        return traded, Matched(traded.track, repeats_of(traded.trade, self._alone, DAY))


@dataclass(frozen=True)
class Fate:
    trades: int
    pnl: float
    followed_after: int | None  # trades, on the first day that it earned follow
    ever_above_zero: bool
    ever_avoided: bool


def fate(market: Market, calls: Sequence[Ticket]) -> Fate:
    matched = market.follow(calls)
    followed_after, above, avoided = None, False, False
    for evidence in market.asked_daily(matched):
        answer = evidence.answer
        above, avoided = above or evidence.result.above_zero, avoided or answer == "avoid"
        if answer == "follow":
            followed_after = evidence.trades
            break
    return Fate(len(matched), sum(float(one.track.pnl) for one in matched), followed_after, above, avoided)


def calibrate(
    markets: int, channels: int, days: int
) -> tuple[dict[str, list[Fate]], dict[float, list[Fate]]]:
    """Channels with no edge by scenario, and those with one, in flat markets, by foresight."""
    no_edge: dict[str, list[Fate]] = defaultdict(list)
    planted: dict[float, list[Fate]] = defaultdict(list)
    for number in range(markets):
        scenario = SCENARIOS[number % len(SCENARIOS)]
        with closing(Market(number, days, scenario)) as market:
            for seed in range(number * channels, (number + 1) * channels):
                no_edge[scenario.name].append(fate(market, market.calls(seed, STYLES[seed % len(STYLES)])))
                for foresight in FORESIGHTS if scenario is SCENARIOS[0] else ():
                    planted[foresight].append(fate(market, market.calls(seed, "coin toss", foresight)))
    return no_edge, planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("markets", 40), ("channels", 25), ("days", 180)):
        parser.add_argument(f"--{name}", type=int, default=default)
    no_edge, planted = calibrate(**vars(parser.parse_args()))
    print("| No edge | Channels | Trades each | Interval ever above zero | Ever follow | Ever avoid |")
    print("|---|---|---|---|---|---|")
    for name, fates in (*no_edge.items(), ("all", [one for group in no_edge.values() for one in group])):
        cells = (
            *(name, len(fates), round(mean(one.trades for one in fates))),
            sum(one.ever_above_zero for one in fates),
            sum(one.followed_after is not None for one in fates),
            sum(one.ever_avoided for one in fates),
        )
        print(f"| {' | '.join(map(str, cells))} |")
    print("\n| Calls foreseen | Edge a trade | Channels | Trades each | Found | Median trades until found |")
    print("|---|---|---|---|---|---|")
    for foresight, fates in planted.items():
        found = [one.followed_after for one in fates if one.followed_after]
        trades = sum(one.trades for one in fates)
        print(
            f"| {foresight:.0%} | {sum(one.pnl for one in fates) / trades:+.1f}% | {len(fates)} "
            f"| {trades // len(fates)} | {len(found) / len(fates):.0%} "
            f"| {int(median(found)) if found else '-'} |"
        )


if __name__ == "__main__":
    main()
