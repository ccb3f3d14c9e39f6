"""Chooses settings on a channel's earlier calls, and scores the choice on its later ones only."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from itertools import pairwise
from math import sqrt
from statistics import NormalDist

import numpy as np

from engine.candles.series import CandleSeries
from engine.candles.touches import Floats, Ints
from engine.clock import DAY_MS, to_millis
from engine.errors import Refusal, UserError
from engine.trading.costs import Costs
from sessions.agents.config import AgentConfig
from sessions.choosing.results import AtDelay, Tuning
from sessions.choosing.settings import Scores, score, settings_to_try
from sessions.verdict.calls import Signal
from sessions.verdict.evidence import LEAST_TRADES
from sessions.verdict.lone_trades import Ticket, tradable_symbol
from sessions.verdict.outcomes import Outcome
from sessions.verdict.player import Player
from sessions.verdict.results import PerCall
from sessions.verdict.trial import LATER_DELAYS, paper_settings
from sessions.verdict.ways import Case, Progress, parts_of, tickets_taken

_STEPS = 4
_FEWEST, _UNKNOWN = 5, 100.0  # with fewer trades, the result could be anything
_LEAST_SHARE = 0.1
_NORMAL = NormalDist().inv_cdf(0.975)


def tune(
    case: Case,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
    progress: Progress = lambda share: None,
) -> Tuning:
    """No agent waits on purpose, so the choice is made at `delay`. Longer ones show what lateness costs."""
    config = case.config.model_copy(update={"decider": "rules", "costs": "flat"})
    taken = tickets_taken(case, config, delay)
    signals = [one for one, ticket in zip(case.signals, taken, strict=True) if _has_candles(ticket, series)]
    if len(signals) < 2 * LEAST_TRADES:
        raise UserError(
            f"Tuning takes at least {2 * LEAST_TRADES} calls with candles. "
            f"There are {len(signals)}. Give it a longer history."
        )
    times, half = np.array([to_millis(one.post.seen_at) for one in signals]), len(signals) // 2
    settings = settings_to_try(posted=any(one.ticket(delay, posted=True).has_levels for one in signals))
    configs = [AgentConfig.model_validate(config.model_dump() | one) for one in settings]
    delays = (delay, *(one for one in LATER_DELAYS[:2] if one > delay))
    scores = [
        score(_tickets(signals, wait), configs, series, costs, step)
        for wait, step in zip(delays, parts_of(progress, len(delays)), strict=True)
    ]

    def in_and_out(found: Scores) -> tuple[PerCall, PerCall]:
        best, earlier = _best_before(found, times, half)
        return _per_call(found.percent[best, earlier], times[earlier]), _per_call(
            found.percent[best, half:], times[half:]
        )

    results = scores[0].percent
    best, earlier = _best_before(scores[0], times, half)
    cuts = np.linspace(half, len(signals), _STEPS + 1).astype(int)
    walked = [results[_best_before(scores[0], times, start)[0], start:end] for start, end in pairwise(cuts)]
    starting = _as_it_is(signals[half:], config, series, costs, delay)
    gain, (inside, outside) = (
        _per_call(results[best, half:], times[half:], less=starting),
        in_and_out(scores[0]),
    )
    better, held = gain.low > 0, gain.low > 0 and outside.low > 0
    progress(1.0)
    return Tuning(
        tried=len(settings) * len(delays),
        chosen=settings[best],
        in_sample=inside,
        out_of_sample=outside,
        better=better,
        held=held,
        reason=_reason(inside, outside, better),
        next_step=_next_step(outside, held),
        starting=_per_call(starting, times[half:]),
        gain=gain,
        walking_forward=_per_call(np.concatenate(walked), times[half:]),
        delays=[
            AtDelay(int(wait.total_seconds()), *in_and_out(one))
            for wait, one in zip(delays, scores, strict=True)
        ],
        earlier_calls=len(earlier),
        later_calls=len(signals) - half,
        later_since=signals[half].post.seen_at,
        agent_settings=paper_settings(
            configs[best].model_copy(update={"costs": case.config.costs}), case.posts
        ),
        subject=case.subject,
    )


def _has_candles(ticket: Ticket | str, series: Mapping[str, CandleSeries]) -> bool:
    try:
        return isinstance(ticket, Ticket) and bool(tradable_symbol(ticket, series))
    except Refusal:
        return False


def _tickets(signals: Sequence[Signal], delay: timedelta) -> dict[str, list[Ticket]]:
    return {
        way: [one.ticket(delay, posted=way == "posted") for one in signals] for way in ("fixed", "posted")
    }


def _best_before(scores: Scores, times: Ints, cut: int) -> tuple[int, Ints]:
    """The best setting, and the calls that chose it: those that had ended, and so tell of no later price."""
    earlier = np.flatnonzero(scores.known_at[:cut] <= times[cut])
    results = scores.percent[:, earlier]
    trades = np.isfinite(results).sum(axis=1)
    if not trades.any():
        raise UserError("No earlier call had ended when the later ones came. Give it a longer history.")
    # A setting that hardly trades would win on a few lucky calls.
    is_busy = trades >= min(trades.max(), max(LEAST_TRADES, _LEAST_SHARE * len(earlier)))
    means = np.nansum(results, axis=1) / np.maximum(trades, 1)
    return int(np.where(is_busy, means, -np.inf).argmax()), earlier


def _as_it_is(
    signals: Sequence[Signal],
    config: AgentConfig,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
) -> Floats:
    with closing(Player(series, config.terms(), costs, config.market, config.exchange)) as player:
        outcomes = player.play(_tickets(signals, delay)[config.levels])
    return np.array(
        [100 * float(one.track.pnl) / one.size if isinstance(one, Outcome) else np.nan for one in outcomes]
    )


def _per_call(results: Floats, times: Ints, less: Floats | None = None) -> PerCall:
    """An ordinary 95% interval, for one look. Of single calls, days and weeks, the widest counts."""
    mean, errors, margins = 0.0, np.zeros(len(results)), []
    for sign, some in ((1, results), (-1, less)):
        if some is not None and (count := np.isfinite(some).sum()):
            mean += sign * (own := float(np.nansum(some) / count))
            errors += sign * np.nan_to_num(some - own) / count
    if np.isfinite(results).sum() < _FEWEST:
        return PerCall(round(mean, 4), -_UNKNOWN, _UNKNOWN)
    for span in (1, DAY_MS, 7 * DAY_MS):
        _, cluster = np.unique((times - times[0]) // span, return_inverse=True)
        sums = np.bincount(cluster, errors)
        if free := len(sums) - 1:
            student = _NORMAL + 2.4 / free + 3 / free**2 + 5.4 / free**4  # Student's t, to within 1%
            margins.append(student * sqrt(sums @ sums * len(sums) / free))
    margin = max(margins, default=_UNKNOWN)
    return PerCall(round(mean, 4), round(mean - margin, 4), round(mean + margin, 4))


def _reason(inside: PerCall, outside: PerCall, better: bool) -> str:
    def result(found: PerCall) -> str:
        return f"{'made' if found.mean > 0 else 'lost'} {abs(found.mean):.2f}%"

    verb = "loses" if outside.mean <= 0 else "gains" if outside.low > 0 else "shows no sure gain"
    versus = "beat" if better else "did not beat"
    return (
        f"The best setting of the earlier calls {verb} on the later ones. "
        f"After costs, it {result(inside)} a call where it was chosen, and {result(outside)} afterwards. "
        f"There it {versus} the starting settings by more than chance."
    )


def _next_step(outside: PerCall, held: bool) -> str:
    if held:
        return "Try it on paper first, and risk money only if the paper trades agree."
    if outside.low > 0:
        return "Keep the starting settings, and ask `verdict` whether the channel is worth following."
    return (
        "Nothing held, so put no money on these settings. Tuning cannot make up for a channel with no edge."
    )
