"""How often the verdict is fooled by luck, and how often it finds a real edge.

    python -m benchmarks.verdict_calibration [--markets 64] [--channels 15] [--days 180] [--seed 1000]

Each seeded channel is judged at the end of every day, as posted and with fixed levels. Channels call once
a day at most for each coin, so each possible trade is played once, and a market's channels share the
outcomes. The rule was chosen on seeds below 1000.
"""

import argparse
import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from statistics import mean

import numpy as np

from engine.candles.series import CandleSeries
from engine.clock import HOUR_MS, to_millis
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.executors import Side
from sessions.agents.config import AgentConfig
from sessions.verdict.evidence import Evidence, Finding, Matched
from sessions.verdict.lone_trades import Ticket, last_close
from sessions.verdict.outcomes import traded
from sessions.verdict.player import Player
from sessions.verdict.random_times import with_repeats
from sessions.verdict.tracks import hour_of, hourly_gains

START = datetime(2025, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)
FREE = Costs(Decimal(0), Decimal(0))
SYMBOLS = ("BTCUSDT", "ETHUSDT", "SOLUSDT", "DOGEUSDT")
STYLES = ("coin toss", "always long", "always long, in bursts", "follows the trend", "fades the trend")
WAYS = ("fixed", "posted")
FORESIGHTS = (0.21, 0.31, 0.5)  # about +1.1%, +1.6% and +2.5% a call
FORESIGHT_WORTH_HAVING = 0.27  # about +1% a call after costs
_POSTED_PCT = (-3, 2, 4, 6)  # the stop and the targets that each call gives
_STEPS_AN_HOUR = 12
_DAILY_SPREAD = 0.04
_CORRELATION = 0.7
_SIDES: tuple[Side, Side] = ("long", "short")
Call = tuple[int, str, Side]  # its day, coin and side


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
    def __init__(self, seed: int, days: int, scenario: Scenario, costs: Costs = FREE) -> None:
        self.days = days
        self.series = made_up_market(seed, days, scenario.daily_drift)
        self.cost = float(scenario.config.position_cost)
        player, calls = (
            Player(self.series, scenario.config.terms(), costs),
            [*product(range(3, days), SYMBOLS, _SIDES)],
        )
        self._matched: dict[str, dict[Call, Matched]] = {}
        for way in WAYS:
            outcomes = traded(player.play([self.ticket(call, way) for call in calls]))
            self._matched[way] = dict(zip(calls, with_repeats(outcomes, player), strict=True))

    def ticket(self, call: Call, way: str) -> Ticket:
        day, symbol, side = call
        ticket = Ticket(symbol, side, START + day * DAY + timedelta(hours=12))
        if way == "fixed":
            return ticket
        price, sign = last_close(self.series[symbol], ticket.at), 1 if side == "long" else -1
        stop, *targets = (price * (100 + sign * percent) / 100 for percent in _POSTED_PCT)
        return replace(ticket, stop=stop, targets=tuple(targets))

    def calls(self, seed: int, style: str, foresight: float = 0) -> list[Call]:
        """With `foresight`, that share of the calls is made knowing which side will do better."""
        chance, calls = random.Random(seed), []
        rate = chance.uniform(0.2, 0.8)
        for day in range(3, self.days):
            burst = chance.random() < rate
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
                call: Call = (day, symbol, "long" if sides.get(style, True) else "short")
                if chance.random() < foresight:
                    both = ((day, symbol, side) for side in _SIDES)
                    call = max(both, key=lambda one: self._matched["fixed"][one].track.pnl)
                calls.append(call)
        return calls

    def asked_daily(self, calls: Sequence[Call], way: str) -> Iterator[Finding]:
        matched = [self._matched[way][call] for call in calls]
        first = min(one.track.first_hour for one in matched) // 24 * 24
        hours = range(first, hour_of(START + self.days * DAY) + 1)
        gains = hourly_gains(((one.track, 1.0) for one in matched), hours)
        evidence = Evidence(matched, gains, hours, self.cost, ways=len(WAYS))
        return evidence.findings(range(first + 24, hours.stop + 1, 24))


@dataclass(frozen=True)
class Fate:
    """Whether it ever got each answer: in the two ways, and as one agent with fixed levels."""

    calls: int
    pnl: float  # with fixed levels
    follow: bool
    avoid: bool
    agent_follow: bool
    agent_avoid: bool


def fate(market: Market, calls: Sequence[Call]) -> Fate:
    fixed, posted = (list(market.asked_daily(calls, way)) for way in WAYS)
    both = [{one.answer, other.answer} for one, other in zip(fixed, posted, strict=True)]
    alone = {replace(one, ways=1).answer for one in fixed}
    ever = (any("follow" in day for day in both), {"avoid"} in both, "follow" in alone, "avoid" in alone)
    return Fate(len(calls), fixed[-1].result.total, *ever)


def calibrate(markets: int, channels: int, days: int, seed: int) -> dict[str, list[Fate]]:
    """Edges are planted in the flat markets. Free trading is the harder test of follow."""
    fates: dict[str, list[Fate]] = defaultdict(list)
    for number, (costs, paid) in product(
        range(seed, seed + markets), ((FREE, "free"), (DEFAULT_COSTS, "with costs"))
    ):
        print(f"market {number - seed + 1} of {markets}", end="\r", file=sys.stderr)
        scenario = SCENARIOS[number % len(SCENARIOS)]
        market = Market(number, days, scenario, costs)
        foresights = FORESIGHTS if costs is FREE else (FORESIGHT_WORTH_HAVING,)
        for channel in range(number * channels, (number + 1) * channels):
            found = fate(market, market.calls(channel, STYLES[channel % len(STYLES)]))
            fates[f"No edge, {paid}: all"].append(found)
            fates[f"No edge, {paid}: {scenario.name}"].append(found)
            for foresight in foresights if scenario is SCENARIOS[0] else ():
                calls = market.calls(channel, "coin toss", foresight)
                fates[f"Sees {foresight:.0%} of calls ahead, {paid}"].append(fate(market, calls))
    return fates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("markets", 64), ("channels", 15), ("days", 180), ("seed", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    found = calibrate(**vars(parser.parse_args()))
    print(
        "| Channels | Number | Calls each | A call | Ever follow | Ever avoid | One agent: follow | avoid |"
    )
    print("|---" * 8 + "|")
    for name, fates in sorted(found.items()):
        calls = sum(one.calls for one in fates)
        answers = ("follow", "avoid", "agent_follow", "agent_avoid")
        shares = (f"{mean(getattr(one, answer) for one in fates):.1%}" for answer in answers)
        cells = (
            name,
            len(fates),
            calls // len(fates),
            f"{sum(one.pnl for one in fates) / calls:+.1f}%",
            *shares,
        )
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
