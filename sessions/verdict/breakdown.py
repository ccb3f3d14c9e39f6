"""Where a result comes from: call by call, by coin, side, month and author, and around the time of a call."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from statistics import fmean

import numpy as np

from engine.candles.series import CandleSeries
from engine.clock import HOUR_MS, to_millis
from engine.money import ZERO
from engine.symbols import normalise, resolve
from sessions.verdict.calls import Signal
from sessions.verdict.outcomes import Outcome
from sessions.verdict.results import CallResult, Ending, Move, Part, Way
from sessions.verdict.ways import Case, Tried

_HOURS_AROUND = (-24, -4, -1, 1, 4, 24)


def way_of(tried: Tried, bill: Decimal, signals: Sequence[Signal]) -> Way:
    evidence, trades = tried.evidence, tried.trades
    per_call, costs = tried.per_call(), sum(one.costs for one in trades) + float(bill)
    in_percent = 100 / evidence.position_cost
    return Way(
        answer=evidence.answer,
        calls=len(trades),
        per_call=per_call,
        size=round(Decimal(evidence.position_cost), 2),
        before_costs=round(per_call.mean + costs * in_percent / len(trades), 4) if trades else 0,
        lead=tried.lead_per_call(),
        worthwhile=round(evidence.finding.worthwhile * in_percent, 4),
        by_coin=_parts(trades, lambda one: one.again.symbol),
        by_side=_parts(trades, lambda one: one.again.side),
        by_month=_parts(trades, lambda one: f"{one.again.at:%Y-%m}"),
        by_author=_by_author(tried, signals),
    )


def _by_author(tried: Tried, signals: Sequence[Signal]) -> dict[str, Part]:
    """Named as `authors` names them, so that the best can be followed alone."""
    names = {
        id(call): (author.keys or [author.name])[-1] or "unknown"
        if (author := signal.post.author)
        else "unknown"
        for signal, call in zip(signals, tried.calls, strict=True)
    }
    parts = _parts(tried.trades, lambda one: names.get(id(one), "unknown"))
    return parts if len(parts) > 1 else {}


def call_results(
    case: Case, ways: Mapping[str, Tried], deciding: str, claims: Mapping[int, bool], listed: Collection[str]
) -> list[CallResult]:
    """`claims` says of each claimed win, by its signal's place, whether it could have been had."""
    found, quote = [], case.config.quote
    for place, (signal, trade) in enumerate(zip(case.signals, case.agent_trades(), strict=True)):
        endings = {name: _ending(way.calls[place]) for name, way in ways.items()}
        post, own = signal.post, endings[deciding]
        symbol = resolve(signal.call.symbol, listed, quote) or normalise(signal.call.symbol, quote)
        found.append(
            CallResult(
                *(post.number, symbol, signal.call.side or "long", own.outcome, own.pnl),
                posted_at=post.posted_at,
                link=post.link,
                ways=endings,
                trade_id=trade.id if trade else None,
                claim_reachable=claims.get(place),
            )
        )
    return found


def moves_around(signals: Sequence[Signal], series: Mapping[str, CandleSeries]) -> list[Move]:
    """The average move in the call's direction. A call counts where candles cover both ends."""
    moves: dict[int, list[float]] = defaultdict(list)
    offsets = HOUR_MS * np.array((0, *_HOURS_AROUND))
    for signal in signals:
        if symbol := resolve(signal.call.symbol, series):
            prices, moments = series[symbol], to_millis(signal.post.seen_at) + offsets
            last = prices.last_closed(moments)
            is_known = (last >= 0) & (moments - prices.times[last] < 2 * prices.interval_ms)
            now, *others = np.where(is_known, prices.close[last], 0).tolist()
            way = 100 if signal.call.side == "long" else -100
            for hours, other in zip(_HOURS_AROUND, others, strict=True):
                if now and other and abs(hours) * HOUR_MS >= prices.interval_ms:
                    moves[hours].append(way * ((other / now if hours > 0 else now / other) - 1))
    return [Move(hours, len(found), round(fmean(found), 4)) for hours, found in sorted(moves.items())]


def _ending(outcome: Outcome | str) -> Ending:
    if isinstance(outcome, str):
        return Ending(outcome)
    fills = (outcome.again.at, outcome.entry_price, outcome.closed_at, outcome.exit_price)
    return Ending(outcome.ending, outcome.track.pnl, *fills, outcome.fills())


def _parts(trades: Sequence[Outcome], key: Callable[[Outcome], str]) -> dict[str, Part]:
    groups = defaultdict(list)
    for one in trades:
        groups[key(one)].append(one)
    parts = {}
    for name, group in sorted(groups.items()):
        pnl = sum((one.track.pnl for one in group), ZERO)
        parts[name] = Part(len(group), pnl, round(100 * float(pnl) / sum(one.size for one in group), 4))
    return parts
