"""Sets an agent's trades beside the control books, and gives the verdict."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import compress
from typing import Literal

from engine.candles.series import CandleSeries, lenders
from engine.clock import HOUR_MS, from_millis, to_millis
from engine.money import ZERO, fraction
from engine.symbols import currency_text, resolve
from engine.trading.costs import Costs
from engine.trading.executors import Executor
from engine.trading.terms import Terms
from engine.views.performance import Point
from feeds.posts import Post
from sessions.agents.config import AgentConfig
from sessions.verdict import wording
from sessions.verdict.books import book, cents, interval, random_book
from sessions.verdict.calls import Signal
from sessions.verdict.evidence import Evidence, Matched
from sessions.verdict.lone_trades import LoneTrades, Ticket, Traded, tracks_of
from sessions.verdict.random_times import FINEST_STEP, repeats_of
from sessions.verdict.results import Conduct, DelayResult, Lead, Verdict
from sessions.verdict.tracks import Track, hourly_gains, payment, track_of

BENCHMARK = "BTCUSDT"
LATER_DELAYS = (timedelta(minutes=5), timedelta(minutes=30), timedelta(hours=2))
_FOREVER = Decimal(10**6)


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


def judge(
    case: Case,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
    progress: Callable[[float], None] = lambda share: None,
    *,
    random_step: timedelta = FINEST_STEP,
) -> Verdict:
    delays = (delay, *(later for later in LATER_DELAYS if later > delay))
    matched: list[Matched] = []
    controls: dict[str, list[Traded | str]] = {"posted_levels": [], "opposite": []}
    copies: dict[timedelta, list[Traded | str]] = {each: [] for each in delays}
    steps = len(case.trades) + len(case.signals)
    with closing(_in_any_size(series, case.config.terms(), costs, case.config)) as alone:
        for done, trade in enumerate(case.trades):
            track = track_of(trade, series.get(trade.symbol), case.now)
            matched.append(Matched(track, repeats_of(trade, alone, random_step)))
            progress(done / steps)
    config = case.config
    with closing(LoneTrades(series, config.terms(), costs, config.market, config.exchange)) as alone:
        for done, signal in enumerate(case.signals, len(matched)):
            controls["posted_levels"].append(alone.run(signal.ticket(delay, posted=True)))
            controls["opposite"].append(alone.run(signal.ticket(delay, opposite=True)))
            for each, outcomes in copies.items():
                outcomes.append(alone.run(signal.ticket(each)))
            progress(done / steps)
    tracks = {name: tracks_of(outcomes) for name, outcomes in {"copy_all": copies[delay], **controls}.items()}
    since = min((*(post.seen_at for post in case.posts), *(one.created_at for one in case.trades), case.now))
    ends = [to_millis(post.seen_at) for post in case.posts]
    ends += [_hours([one.track]).stop * HOUR_MS for one in matched]
    tracks["hold_btc"] = _hold(series, case.config, costs, since, from_millis(max(ends, default=0)))
    delayed = [
        DelayResult(int(each.total_seconds()), len(found), sum((track.pnl for track in found), ZERO))
        for each, found in zip(copies, map(tracks_of, copies.values()), strict=True)
    ]
    conduct = _conduct(case, copies[delay], controls["posted_levels"])
    progress(1.0)
    return _verdict(case, series, since, matched, tracks, conduct, delayed)


def _verdict(
    case: Case,
    series: Mapping[str, CandleSeries],
    since: datetime,
    matched: Sequence[Matched],
    controls: Mapping[str, Sequence[Track]],
    conduct: Conduct,
    delays: list[DelayResult],
) -> Verdict:
    cost, own = float(_usual_size(case.config)), [one.track for one in matched]
    bill = [payment(at, -amount) for at, amount in case.bill]
    everything = [*own, *bill, *(repeat for one in matched for repeat in one.twins)]
    everything += [payment(since, ZERO), *(track for tracks in controls.values() for track in tracks)]
    hours = _hours(everything)
    evidence = Evidence(matched, hourly_gains(((track, 1.0) for track in (*own, *bill)), hours), hours, cost)
    books = {"agent": book(own, hours, cost, bill)}
    books |= {name: book(tracks, hours, cost) for name, tracks in controls.items() if name != "hold_btc"}
    books["random_times"] = random_book(matched, hours, cost)
    books["hold_btc"] = book(controls["hold_btc"], hours, cost)
    grids = any(trade.type == "grid" for trade in case.trades)
    lead = Lead(cents(evidence.lead.total), interval(evidence.lead))
    last_post = max((post.seen_at for post in case.posts), default=since)
    quote = currency_text([case.config.quote, *(trade.quote for trade in case.trades)])
    return Verdict(
        verdict=evidence.answer,
        reason=wording.reason(evidence, books, lead, conduct, quote),
        more_trades=evidence.more_trades(),
        subject=case.subject,
        basis=case.basis,
        made_at=case.now,
        since=since,
        until=case.now if case.basis == "record" else last_post,
        deciding_book="agent",
        setup=wording.setup(case.config, case.basis),
        books=books,
        lead=lead,
        model_cost=sum((amount for _, amount in case.bill), ZERO),
        channel=conduct,
        delays=delays,
        biases=wording.biases(case.config, case.basis, series, conduct, grids=grids),
        quote=quote,
        candles_from=lenders(series),
    )


def _hours(tracks: Sequence[Track]) -> range:
    """From the start of a UTC day, so that days and weeks do not shift as the record grows."""
    first = min(track.first_hour for track in tracks)
    return range(first - first % 24, max(track.first_hour + len(track.gains) for track in tracks))


def _hold(
    series: Mapping[str, CandleSeries], config: AgentConfig, costs: Costs, since: datetime, until: datetime
) -> list[Track]:
    """One position's worth of BTC, for as much of the period as has candles."""
    prices = series.get(resolve(BENCHMARK, series, config.quote) or "")
    if prices is None or (first := prices.first_opening_from(to_millis(since))) == len(prices):
        return []
    no_levels = {"take_profit_pct": _FOREVER, "stop_loss_pct": Decimal("99.99"), "max_hold_hours": _FOREVER}
    terms = config.terms().model_copy(
        update={**no_levels, "breakeven_after_pct": None, "trailing_stop_pct": None}
    )
    held = Ticket(
        prices.symbol, "long", from_millis(int(prices.times[first])), until, size=_usual_size(config)
    )
    # A coin that is simply held pays no funding.
    with closing(_in_any_size({prices.symbol: replace(prices, funding=())}, terms, costs, config)) as alone:
        return tracks_of([alone.run(held)])


def _usual_size(config: AgentConfig) -> Decimal:
    """That of a trade with the fixed stop. It is known before any result is, as the evidence requires."""
    most = config.position_cost * (config.leverage if config.market == "futures" else 1)
    risk = config.risk_allowed(lambda: config.capital)
    return min(most, risk / fraction(config.stop_loss_pct)) if risk else most


def _in_any_size(
    series: Mapping[str, CandleSeries], terms: Terms, costs: Costs, config: AgentConfig
) -> LoneTrades:
    """A size that is to match another's must not be cut to a lot."""
    unlimited = {name: replace(one, rules=None) for name, one in series.items()}
    return LoneTrades(unlimited, terms, costs, config.market, config.exchange)


def _conduct(case: Case, copied: Sequence[Traded | str], posted: Sequence[Traded | str]) -> Conduct:
    signals, seen_live = case.signals, case.basis == "record"
    reached = [isinstance(outcome, Traded) and _took_profit(outcome.trade) for outcome in posted]
    lost = [isinstance(outcome, Traded) and outcome.track.pnl < 0 for outcome in copied]
    reasons = Counter(wording.kind_of_refusal(outcome) for outcome in posted if isinstance(outcome, str))
    latest = {post.key: post for post in case.posts}.values()
    deleted = [loser for signal, loser in zip(signals, lost, strict=True) if signal.deleted]
    return Conduct(
        posts=len(latest),
        calls=len(signals),
        reposts=sum(post.repost_of is not None for post in latest),
        claimed_wins=sum(signal.claimed_win for signal in signals),
        reachable_claimed_wins=sum(signal.claimed_win for signal in compress(signals, reached)),
        reachable_wins=sum(reached),
        untradable=dict(reasons.most_common()),
        edited_calls=sum(signal.edited for signal in signals) if seen_live else None,
        deleted_calls=len(deleted) if seen_live else None,
        deleted_losers=sum(deleted) if seen_live else None,
    )


def _took_profit(trade: Executor) -> bool:
    hit_target = any(order.role == "target" for order in trade.orders)
    return hit_target or (trade.close_reason == "closed" and trade.pnl() > 0)
