"""Sets the ways of following beside the control books, and gives the verdict."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.candles.series import CandleSeries, lenders
from engine.clock import HOUR_MS, from_millis, to_millis
from engine.money import ZERO
from engine.symbols import currency_text, resolve
from engine.trading.costs import Costs
from engine.trading.executors import Executor
from feeds.posts import Post, marked_id
from sessions.agents.config import AgentConfig
from sessions.verdict import wording
from sessions.verdict.books import book, cents, interval, random_book
from sessions.verdict.breakdown import call_results, moves_around, way_of
from sessions.verdict.conduct import claims_checked, conduct_of
from sessions.verdict.lone_trades import Ticket
from sessions.verdict.one_account import in_one_account, without_guards
from sessions.verdict.outcomes import Outcome, traded
from sessions.verdict.player import Player
from sessions.verdict.random_times import FINEST_STEP
from sessions.verdict.results import Assumed, DelayResult, Lead, OwnResult, Verdict
from sessions.verdict.tracks import Track, hours_of, payment, track_of
from sessions.verdict.ways import Case as Case
from sessions.verdict.ways import (
    Progress,
    Tried,
    answer_of,
    better_way,
    in_any_size,
    parts_of,
    tickets_taken,
    try_ways,
    usual_size,
)

BENCHMARK = "BTCUSDT"
LATER_DELAYS = (timedelta(minutes=5), timedelta(minutes=30), timedelta(hours=2))
_FOREVER = Decimal(10**6)
_NEAR_ENOUGH = timedelta(days=1)


def judge(
    case: Case,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
    progress: Callable[[float], None] = lambda share: None,
    *,
    random_step: timedelta = FINEST_STEP,
) -> Verdict:
    steps = parts_of(progress, 4)
    ways = try_ways(case, series, costs, delay, steps[0], random_step=random_step)
    name = better_way(ways)
    way, evidence = ways[name], ways[name].evidence
    controls, delays = _controls(case, ways, series, costs, delay, steps[1])

    def in_account(
        calls: Sequence[tuple[Ticket, Post | None]], config: AgentConfig, step: Progress
    ) -> list[Track]:
        return _tracks(in_one_account(calls, config, series, costs, step), series, case.now)

    own = _tracks(case.trades, series, case.now)
    if not case.has_run:
        own = in_account(_calls_taken(case, case.config, delay), without_guards(case.config), steps[2])
    guarded = None
    if case.is_by_calls:
        guarded = in_account(_calls_taken(case, way.config, delay), way.config, steps[3])
    elif case.basis == "history":  # a second run would cost a second bill, so the model's trades stand in
        guarded = in_account([(one.again, None) for one in way.trades], way.config, steps[3])

    tracks = {"agent": own} | {
        title: [one.track for one in traded(found)] for title, found in controls.items()
    }
    ends = (to_millis(case.until), *(hours_of([track]).stop * HOUR_MS for track in own))
    held = _hold(series, case.config, costs, case.since, from_millis(max(ends)))
    everything = [*(track for some in (*tracks.values(), guarded or ()) for track in some), *case.payments]
    everything += [payment(case.since, ZERO), *(one.track for one in held)]
    hours, size = (
        hours_of([*everything, *(each for one in evidence.matched for each in one.twins)]),
        evidence.position_cost,
    )
    books = {
        title: book(some, hours, size, case.payments if title == "agent" else ())
        for title, some in tracks.items()
    }
    books["random_times"] = random_book(evidence.matched, hours, size)
    books["hold_btc"] = book([one.track for one in held], hours, size)

    claims, bill = claims_checked(case.signals, series, costs), sum((amount for _, amount in case.bill), ZERO)
    conduct = conduct_of(case, controls["copy_all"], controls["posted_levels"], claims)
    lead = Lead(cents(evidence.lead.total), interval(evidence.lead))
    answer, evidences = answer_of(ways), {title: one.evidence for title, one in ways.items()}
    more, weeks = _wait(ways, name, case.until - case.since)
    biases = wording.biases(
        case.config, case.basis, series, conduct, grids=any(one.type == "grid" for one in case.trades)
    )
    limited = None
    if guarded is not None:
        found = book(guarded, hours, size, case.payments)
        limited = OwnResult(found.trades, found.pnl, found.max_drawdown, case.config.capital)
    quote = currency_text([case.config.quote, *(trade.quote for trade in case.trades)])
    progress(1.0)
    return Verdict(
        verdict=answer,
        reason=wording.reason(evidence, books, lead, conduct, quote, evidences, case.basis),
        more_trades=more,
        subject=case.subject,
        basis=case.basis,
        made_at=case.now,
        since=case.since,
        until=case.until,
        deciding_book=way.book,
        setup=wording.setup(way.config, case.basis),
        books=books,
        lead=lead,
        model_cost=bill,
        channel=conduct,
        delays=delays,
        biases=biases,
        quote=quote,
        candles_from=lenders(series),
        next_step=wording.next_step(answer, name, case.basis, more, weeks),
        ways={title: way_of(one, bill, case.signals) for title, one in ways.items()},
        calls=call_results(case, ways, name, claims, series),
        better_way=name,
        more_weeks=weeks,
        with_your_settings=limited,
        hold_btc_only=_held_span(held, case),
        moves=moves_around(case.signals, series),
        assumed=Assumed(
            None if case.config.costs == "exchange" else costs.fee_pct,
            costs.slippage_pct,
            int(delay.total_seconds()),
        ),
        agent_settings=paper_settings(way.config, case.posts) if case.basis == "history" else None,
    )


def paper_settings(config: AgentConfig, posts: Sequence[Post]) -> dict[str, object]:
    """The keys of an agent.md that follows these posts' channel on paper."""
    own = config.model_dump(mode="json", exclude_defaults=True)
    own |= {"mode": "paper", "levels": config.levels, "symbols": own.get("symbols", "all")}
    channels = list({post.channel.label: None for post in posts if post.channel.id != marked_id(0)})
    # An export may not say whose it is. With no channel, an agent must still not trade on its own judgement.
    return own | {"channels": channels} | ({} if channels else {"require_source": True})


def _controls(
    case: Case,
    ways: Mapping[str, Tried],
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
    progress: Progress,
) -> tuple[dict[str, Sequence[Outcome | str]], list[DelayResult]]:
    played = {way.book: way.calls for way in ways.values() if way.book != "agent"}
    later = [one for one in LATER_DELAYS if one > delay]
    steps = iter(parts_of(progress, 3 + len(later)))
    with closing(
        Player(series, case.config.terms(), costs, case.config.market, case.config.exchange)
    ) as player:

        def play(wait: timedelta, **how: bool) -> list[Outcome | str]:
            return player.play([one.ticket(wait, **how) for one in case.signals], next(steps))

        books = {
            "copy_all": played.get("copy_all") or play(delay),
            "posted_levels": played.get("posted_levels") or play(delay, posted=True),
            "opposite": play(delay, opposite=True),
        }
        copies = {delay: traded(books["copy_all"])} | {wait: traded(play(wait)) for wait in later}
    delays = [
        DelayResult(int(wait.total_seconds()), len(found), sum((one.track.pnl for one in found), ZERO))
        for wait, found in copies.items()
    ]
    return books | played, delays


def _calls_taken(case: Case, config: AgentConfig, delay: timedelta) -> list[tuple[Ticket, Post | None]]:
    """An agent that had no room for a call takes its repost."""
    calls: list[tuple[Ticket, Post | None]] = []
    for ticket, signal in zip(tickets_taken(case, config, delay), case.signals, strict=True):
        if isinstance(ticket, Ticket):
            calls.append((ticket, signal.post))
            calls += [(_from_then_on(ticket, post.seen_at + delay), post) for post in signal.reposts]
    return calls


def _from_then_on(ticket: Ticket, at: datetime) -> Ticket:
    close_at, cancel_at = (end if end and end > at else None for end in (ticket.close_at, ticket.cancel_at))
    follow_ups = tuple(one for one in ticket.follow_ups if one.at and one.at > at)
    return replace(ticket, at=at, close_at=close_at, cancel_at=cancel_at, follow_ups=follow_ups)


def _tracks(trades: Sequence[Executor], series: Mapping[str, CandleSeries], now: datetime) -> list[Track]:
    return [track_of(trade, series.get(trade.symbol), now) for trade in trades]


def _wait(ways: Mapping[str, Tried], better: str, period: timedelta) -> tuple[int | None, int | None]:
    """The trades, and the weeks, still needed. Where none gains, the slowest way has yet to be ruled out."""
    if answer_of(ways) != "too_early":
        return None, None
    undecided = [one.evidence for one in ways.values() if one.evidence.answer == "too_early"]
    weeks, waits = max(period, timedelta(days=1)) / timedelta(weeks=1), []
    for one in [ways[better].evidence] if ways[better].evidence.result.total > 0 else undecided:
        if (more := one.more_trades()) is None or not one.trades:
            return more, None
        waits.append((more, max(1, round(more / one.trades * weeks))))
    return max(waits, key=lambda wait: wait[1])


def _hold(
    series: Mapping[str, CandleSeries], config: AgentConfig, costs: Costs, since: datetime, until: datetime
) -> list[Outcome]:
    """One position's worth of BTC, for as much of the period as has candles."""
    prices = series.get(resolve(BENCHMARK, series, config.quote) or "")
    if prices is None or (first := prices.first_opening_from(to_millis(since))) == len(prices):
        return []
    no_levels = {"take_profit_pct": _FOREVER, "stop_loss_pct": Decimal("99.99"), "max_hold_hours": _FOREVER}
    size, config = (
        usual_size(config),
        config.model_copy(update={**no_levels, "breakeven_after_pct": None, "trailing_stop_pct": None}),
    )
    held = Ticket(prices.symbol, "long", from_millis(int(prices.times[first])), until, size=size)
    # A coin that is simply held pays no funding.
    with closing(in_any_size({prices.symbol: replace(prices, funding=())}, config, costs)) as player:
        return traded(player.play([held]))


def _held_span(held: Sequence[Outcome], case: Case) -> tuple[datetime, datetime] | None:
    for one in held:
        began, ended = one.again.at, one.closed_at or case.until
        if began - case.since > _NEAR_ENOUGH or case.until - ended > _NEAR_ENOUGH:
            return began, ended
    return None
