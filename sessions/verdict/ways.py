"""The ways of following that a case is judged in, and the answer that they give together."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from statistics import fmean
from typing import Literal

from engine.candles.series import CandleSeries
from engine.money import ZERO, fraction
from engine.symbols import plain_symbol, same_coin
from engine.trading.costs import Costs
from engine.trading.executors import Executor
from engine.views.performance import Point
from feeds.posts import Post
from sessions.agents.config import AgentConfig
from sessions.verdict.calls import Signal
from sessions.verdict.evidence import AVOID_ERROR_RATE, ERROR_RATE, Estimate, Evidence
from sessions.verdict.lone_trades import Ticket
from sessions.verdict.outcomes import Outcome, outcome_of, traded
from sessions.verdict.player import Player
from sessions.verdict.random_times import FINEST_STEP, with_repeats
from sessions.verdict.results import ANSWERS, Answer, PerCall
from sessions.verdict.tracks import Track, hourly_gains, hours_of, payment, track_of

Progress = Callable[[float], None]
_BOOKS = {"posted": "posted_levels", "fixed": "copy_all"}


@dataclass(frozen=True, slots=True)
class Case:
    """All that is judged."""

    subject: str
    basis: Literal["history", "record"]
    config: AgentConfig
    posts: Sequence[Post]  # every version, in order of arrival
    signals: Sequence[Signal]
    trades: Sequence[Executor]  # the agent's
    bill: Sequence[Point]  # the time and cost of each model call
    now: datetime
    has_run: bool = True  # whether the agent has ticked, and `trades` are what came of it
    both_ways: bool = False  # no setup was given
    skips: Mapping[tuple[str, int], str] | None = None  # the agent's reasons, by channel and post

    @property
    def is_by_calls(self) -> bool:
        """A model's choices, and a running agent's, are known only from its trades."""
        return self.basis == "history" and not self.config.uses_model

    @property
    def since(self) -> datetime:
        return min(
            (*(post.seen_at for post in self.posts), *(one.created_at for one in self.trades), self.now)
        )

    @property
    def until(self) -> datetime:
        return (
            self.now
            if self.basis == "record"
            else max((one.seen_at for one in self.posts), default=self.since)
        )

    @property
    def payments(self) -> list[Track]:
        return [payment(at, -amount) for at, amount in self.bill]

    def agent_trades(self) -> list[Executor | None]:
        """For each signal, the agent's own trade of it."""
        cited = {
            (one.source.channel_id, one.source.post_id, plain_symbol(one.symbol)): one
            for one in self.trades
            if one.source
        }
        return [
            next(
                filter(
                    None,
                    (
                        cited.get((*post.key, plain_symbol(one.call.symbol)))
                        for post in (one.post, *one.reposts)
                    ),
                ),
                None,
            )
            for one in self.signals
        ]


@dataclass(frozen=True)
class Tried:
    """One way, played and weighed."""

    book: str
    config: AgentConfig
    calls: Sequence[Outcome | str]  # one for each signal
    trades: Sequence[Outcome]
    evidence: Evidence

    def per_call(self) -> PerCall:
        return _per_call(self.evidence.result, self.evidence.error_rate)

    def lead_per_call(self) -> PerCall:
        return _per_call(self.evidence.lead, self.evidence.finding.lead_error_rate)


def _per_call(found: Estimate, error_rate: float) -> PerCall:
    """Its bounds are those that the rule uses: the lower one for follow, and the upper one for avoid."""
    if not found.trades:
        return PerCall(0, 0, 0)
    reaches = (0, -found.reach(error_rate), found.reach(AVOID_ERROR_RATE))
    return PerCall(
        *(round(100 * (found.total + one) / found.trades / found.position_cost, 4) for one in reaches)
    )


def try_ways(
    case: Case,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
    progress: Progress = lambda share: None,
    *,
    rivals: int = 1,
    random_step: timedelta = FINEST_STEP,
) -> dict[str, Tried]:
    """`rivals` counts the cases judged together. All their ways share the chance of a false follow."""
    configs = {"agent": case.config}
    if case.both_ways:
        configs = {name: case.config.model_copy(update={"levels": name}) for name in _BOOKS}
    # Where no call has levels of its own, the two ways are one try.
    tries = len(configs) if any(one.ticket(delay, posted=True).has_levels for one in case.signals) else 1
    found = {}
    for done, (name, config) in enumerate(configs.items()):
        steps = parts_of(parts_of(progress, len(configs))[done], 2)
        if case.is_by_calls:
            book, calls = _every_call(case, config, series, costs, delay, steps[0])
            trades = traded(calls)
        else:
            book, (calls, trades) = "agent", _own_trades(case, series, costs)
        with closing(in_any_size(series, config, costs)) as player:
            matched = with_repeats(trades, player, random_step, steps[1])
        own = [*(one.track for one in matched), *case.payments]
        hours = hours_of([payment(case.since, ZERO), *own, *(each for one in matched for each in one.twins)])
        size = fmean(one.size for one in trades) if trades else float(usual_size(config))
        gains = hourly_gains(((track, 1.0) for track in own), hours)
        evidence = Evidence(matched, gains, hours, size, ERROR_RATE / rivals, tries)
        found[name] = Tried(book, config, calls, trades, evidence)
    return found


def answer_of(ways: Mapping[str, Tried]) -> Answer:
    """One way that passes is enough to follow. To avoid, each must be ruled out."""
    return min((one.evidence.answer for one in ways.values()), key=ANSWERS.index)


def better_way(ways: Mapping[str, Tried]) -> str:
    def rank(name: str) -> tuple[bool, int, float]:
        way = ways[name]
        return not way.trades, ANSWERS.index(way.evidence.answer), -way.per_call().mean

    return min(reversed(list(ways)), key=rank)  # a tie goes to fixed levels, which ask less of a post


def tickets_taken(case: Case, config: AgentConfig, delay: timedelta) -> list[Ticket | str]:
    """For each signal, its ticket, or why this setup leaves it out."""
    return [
        _left_out(signal, config) or signal.ticket(delay, posted=config.levels == "posted")
        for signal in case.signals
    ]


def usual_size(config: AgentConfig) -> Decimal:
    """That of a trade with the fixed stop."""
    most = config.position_cost * (config.leverage if config.market == "futures" else 1)
    risk = config.risk_allowed(lambda: config.capital)
    return min(most, risk / fraction(config.stop_loss_pct)) if risk else most


def in_any_size(series: Mapping[str, CandleSeries], config: AgentConfig, costs: Costs) -> Player:
    """A size that is to match another's must not be cut to a lot."""
    unruled = {name: replace(one, rules=None) for name, one in series.items()}
    return Player(unruled, config.terms(), costs, config.market, config.exchange)


def parts_of(progress: Progress, count: int) -> list[Progress]:
    def part(place: int) -> Progress:
        return lambda share: progress((place + share) / count)

    return [*map(part, range(count))]


def _every_call(
    case: Case,
    config: AgentConfig,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
    progress: Progress,
) -> tuple[str, list[Outcome | str]]:
    taken = tickets_taken(case, config, delay)
    tickets = [one for one in taken if isinstance(one, Ticket)]
    with closing(Player(series, config.terms(), costs, config.market, config.exchange)) as player:
        played = iter(player.play(tickets, progress))
    book = _BOOKS[config.levels] if len(tickets) == len(taken) else "agent_calls"
    return book, [one if isinstance(one, str) else next(played) for one in taken]


def _own_trades(
    case: Case, series: Mapping[str, CandleSeries], costs: Costs
) -> tuple[list[Outcome | str], list[Outcome]]:
    trades = {
        one.id: outcome_of(
            one, track_of(one, series.get(one.symbol), case.now), costs.slippage_pct * (one.mode == "paper")
        )
        for one in case.trades
    }
    calls: list[Outcome | str] = []
    for signal, trade in zip(case.signals, case.agent_trades(), strict=True):
        skip = (case.skips or {}).get((signal.post.channel.label, signal.post.number))
        calls.append(trades[trade.id] if trade else skip or "The agent did not trade it")
    return calls, list(trades.values())


def _left_out(signal: Signal, config: AgentConfig) -> str | None:
    call = signal.call
    if isinstance(config.symbols, tuple) and not any(same_coin(call.symbol, one) for one in config.symbols):
        return "The coin is not in `symbols`"
    if any(same_coin(call.symbol, one) for one in config.exclude_symbols):
        return "The coin is in `exclude_symbols`"
    if config.market == "spot" and call.side == "short":
        return "Spot takes no shorts"
    return (
        "The call gives no stop, and `require_stop` is on" if config.require_stop and not call.stop else None
    )
