"""A verdict as plain text."""

from datetime import timedelta

from engine.clock import duration_text
from engine.money import signed
from sessions.verdict.results import Book, Interval, Verdict

BOOK_TITLES = {
    "agent": "The agent",
    "copy_all": "Copy every call",
    "posted_levels": "Posted levels",
    "opposite": "Do the opposite",
    "random_times": "Random times",
    "hold_btc": "Hold BTC",
}


def span_text(interval: Interval) -> str:
    return f"{interval.low:+z.0f} to {interval.high:+z.0f}"


def book_span(book: Book) -> str:
    return span_text(book.interval) if book.trades else "-"


def headline(verdict: Verdict) -> str:
    return (
        f"{verdict.verdict.replace('_', ' ').upper()}: {' '.join(verdict.subject.split())[:80]}, "
        f"{verdict.since:%Y-%m-%d} to {verdict.until:%Y-%m-%d}\n{verdict.reason}"
    )


def details(verdict: Verdict) -> list[str]:
    """Paragraphs on the setup, the channel's conduct and the biases."""
    bill = f", less {verdict.model_cost:.2f} USD of model calls" if verdict.model_cost else ""
    return [
        f"Deciding book: {verdict.deciding_book} ({verdict.setup}{bill}).",
        *([_conduct(verdict)] if verdict.channel.posts else []),
        "\n".join(["Biases:", *(f"- {bias}" for bias in verdict.biases)]),
    ]


def _conduct(verdict: Verdict) -> str:
    channel = verdict.channel
    lines = [
        f"Posts: {channel.posts}. Calls: {channel.calls}. Reposts: {channel.reposts}.",
        f"At the posted levels, {channel.reachable_wins} calls took a profit. "
        f"Wins claimed: {channel.claimed_wins}, of which reachable: {channel.reachable_claimed_wins}.",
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
    lines.append(f"Copying every call, by delay: {', '.join(delays)}.")
    return "\n".join(lines)


def phone_text(verdict: Verdict) -> str:
    """It fits one Telegram message. It holds the channel's title, so send it as plain text."""
    books = (
        f"{BOOK_TITLES[name]} ({book.trades}): {signed(book.pnl)} ({book_span(book)})"
        for name, book in verdict.books.items()
    )
    table = "\n".join([f"Book (trades): net {verdict.quote} (95% interval)", *books])
    return "\n\n".join([headline(verdict), table, *details(verdict)])
