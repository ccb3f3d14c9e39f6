"""A verdict as plain text."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta

from engine.clock import duration_text
from engine.money import short, signed
from sessions.verdict.results import Book, Ending, Interval, Part, PerCall, Verdict, Way

BOOK_TITLES = {
    "agent": "The agent",
    "agent_calls": "Every call it may take",
    "copy_all": "Copy every call",
    "posted_levels": "Posted levels",
    "opposite": "Do the opposite",
    "random_times": "Random times",
    "hold_btc": "Hold BTC",
}
WAY_TITLES = {"posted": "as posted", "fixed": "with fixed levels", "agent": "with this setup"}
_OUTCOMES = {
    "take_profit": "Reached its last target",
    "stop_loss": "Stopped out",
    "time_limit": "Closed at the time limit",
    "closed": "Closed on request",
    "external": "Closed on the exchange",
    "end_of_data": "Still open when the candles ended",
    "open": "Still open",
}
_SHOWN = 8


def span_text(interval: Interval) -> str:
    return f"{interval.low:+z.0f} to {interval.high:+z.0f}"


def book_span(book: Book) -> str:
    return span_text(book.interval) if book.trades else "-"


def percent(value: float) -> str:
    return f"{value:+z.2f}%"


def per_call_span(per_call: PerCall) -> str:
    return f"{percent(per_call.low)} to {percent(per_call.high)}"


def answer_text(answer: str) -> str:
    return answer.replace("_", " ")


def outcome_text(outcome: str) -> str:
    return _OUTCOMES.get(outcome, outcome)


def ending_text(ending: Ending) -> str:
    return ending.outcome if ending.pnl is None else f"{signed(ending.pnl)} {outcome_text(ending.outcome)}"


def headline(verdict: Verdict) -> str:
    """The answer, the result of a call, and the next step."""
    title = (
        f"{answer_text(verdict.verdict).upper()}: {' '.join(verdict.subject.split())[:80]}, "
        f"{verdict.since:%Y-%m-%d} to {verdict.until:%Y-%m-%d}"
    )
    return "\n".join(filter(None, (title, verdict.reason, verdict.next_step)))


def own_result(verdict: Verdict) -> str | None:
    if not ((own := verdict.with_your_settings) and own.trades):
        return None
    how = "" if verdict.better_way == "agent" else f", {WAY_TITLES[verdict.better_way]},"
    return (
        f"With your settings{how} you would have {'made' if own.pnl > 0 else 'lost'} {abs(own.pnl):.2f} "
        f"of your {short(own.capital)} {verdict.quote} in {own.trades} trade{'s' * (own.trades != 1)}, "
        f"and been {own.max_drawdown:.2f} down at worst."
    )


def way_line(name: str, way: Way) -> str:
    title = f"{WAY_TITLES[name].capitalize()}: {answer_text(way.answer)}."
    if not way.calls:
        return f"{title} No trade."
    result = (
        f"{way.calls} traded, {percent(way.per_call.mean)} each ({percent(way.before_costs)} before costs)."
    )
    return f"{title} {result} Allowing for luck, it could be {per_call_span(way.per_call)}."


def lead_line(way: Way) -> str:
    return (
        f"A call did {abs(way.lead.mean):.2f}% {'better' if way.lead.mean > 0 else 'worse'} "
        "than the same trade at random times. "
        f"Allowing for luck, that difference could be {per_call_span(way.lead)}."
    )


def moves_line(verdict: Verdict) -> str | None:
    before = ", ".join(f"{-one.hours}h {percent(one.percent)}" for one in verdict.moves if one.hours < 0)
    after = ", ".join(f"{one.hours}h {percent(one.percent)}" for one in verdict.moves if one.hours > 0)
    if not (before and after):
        return None
    moves = {one.hours: one.percent for one in verdict.moves}
    is_late = any(moves.get(-hours, 0) > max(0.2, 2 * move) for hours, move in moves.items() if hours > 0)
    remark = " It calls moves that have already happened." * is_late
    return (
        f"The price's average move in the call's direction. Before it: {before}. After it: {after}.{remark}"
    )


def assumed_line(verdict: Verdict) -> str | None:
    if (used := verdict.assumed) is None:
        return None
    fee = "the exchange's fees" if used.fee_pct is None else f"a fee of {short(used.fee_pct)}%"
    delay = duration_text(timedelta(seconds=used.delay_seconds))
    return (
        f"Simulated with {fee} and slippage of {short(used.slippage_pct)}% each way, {delay} after each post."
    )


def book_title(verdict: Verdict, name: str) -> str:
    """Where both ways are judged the owner gave no agent, and that book is the default one's."""
    return "Fixed, one trade a coin" if name == "agent" and "fixed" in verdict.ways else BOOK_TITLES[name]


def hold_line(verdict: Verdict) -> str | None:
    span = verdict.hold_btc_only
    return span and f"Hold BTC covers only {span[0]:%Y-%m-%d} to {span[1]:%Y-%m-%d}, for want of candles."


def details(verdict: Verdict) -> list[str]:
    """Paragraphs on the setup, where the result comes from, the channel's conduct and the biases."""
    bill = f", less {verdict.model_cost:.2f} USD of model calls" if verdict.model_cost else ""
    setup = f"The answer rests on: {book_title(verdict, verdict.deciding_book)} ({verdict.setup}{bill})."
    paragraphs = (
        _lines((setup, assumed_line(verdict), hold_line(verdict))),
        _sources(verdict),
        _conduct(verdict) if verdict.channel.posts else "",
        _lines(["Biases:", *(f"- {bias}" for bias in verdict.biases)]),
    )
    return [*filter(None, paragraphs)]


def phone_text(verdict: Verdict) -> str:
    """It fits one Telegram message. It holds the channel's title, so send it as plain text."""
    ways = (way_line(name, way) for name, way in verdict.ways.items())
    first = (
        headline(verdict),
        own_result(verdict),
        _lines(ways),
        verdict.channel.claimed_wins and _claims(verdict),
    )
    return "\n\n".join(part for part in first if part)


def phone_details(verdict: Verdict) -> str:
    books = (
        f"{book_title(verdict, name)} ({book.trades}): {signed(book.pnl)} ({book_span(book)})"
        for name, book in verdict.books.items()
    )
    table = _lines([f"Book (trades): net {verdict.quote} (allowing for luck)", *books])
    return "\n\n".join([table, *details(verdict)])


def _sources(verdict: Verdict) -> str:
    way = verdict.ways.get(verdict.better_way)
    if not (way and way.calls):
        return ""
    endings = Counter(outcome_text(one.outcome).lower() for one in verdict.calls if one.pnl is not None)
    lines = (
        f"Where the result {WAY_TITLES[verdict.better_way]} comes from, for one call (and how many):",
        *(f"- {title}: {_parts(parts)}" for title, parts in (("Coin", way.by_coin), ("Side", way.by_side))),
        f"- Month: {_parts(dict([*way.by_month.items()][-12:]), 12)}",
        *([f"- Author: {_parts(way.by_author)}"] if way.by_author else []),
        f"- Endings: {', '.join(f'{count} {name}' for name, count in endings.most_common())}"
        if endings
        else None,
        lead_line(way),
        moves_line(verdict),
    )
    return _lines(lines)


def _parts(parts: Mapping[str, Part], most: int = _SHOWN) -> str:
    largest = sorted(parts, key=lambda name: -parts[name].calls)[:most]
    shown = [
        f"{name} {percent(one.per_call)} ({one.calls})" for name, one in parts.items() if name in largest
    ]
    return ", ".join(shown) + (f" and {len(parts) - most} more" if len(parts) > most else "")


def _claims(verdict: Verdict) -> str:
    channel = verdict.channel
    text = f"Wins claimed: {channel.claimed_wins}, of which reachable: {channel.reachable_claimed_wins}."
    if doubted := [str(one.post_id) for one in verdict.calls if one.claim_reachable is False]:
        more = f" and {len(doubted) - _SHOWN} more" if len(doubted) > _SHOWN else ""
        text += f" No follower could have had the win claimed for post {', '.join(doubted[:_SHOWN])}{more}."
    return text


def _conduct(verdict: Verdict) -> str:
    channel = verdict.channel
    lines = [
        f"Posts: {channel.posts}. Calls: {channel.calls}. Reposts: {channel.reposts}.",
        f"At the posted levels, {channel.reachable_wins} calls took a profit. {_claims(verdict)}",
    ]
    if channel.deleted_calls is not None:
        lines.append(
            f"Calls edited: {channel.edited_calls}. "
            f"Deleted: {channel.deleted_calls}, of which losers: {channel.deleted_losers}."
        )
    if channel.untradable:
        lines.append("Not tradable as posted:")
        lines += [f"- {count}: {reason}" for reason, count in channel.untradable.items()]
    delays = (f"{duration_text(timedelta(seconds=one.seconds))} {signed(one.pnl)}" for one in verdict.delays)
    lines.append(f"Copying every call, in {verdict.quote} by delay: {', '.join(delays)}.")
    return _lines(lines)


def _lines(lines: Iterable[str | None]) -> str:
    return "\n".join(filter(None, lines))
