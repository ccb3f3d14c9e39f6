"""A verdict, a comparison or a tuning in one form, so that any can be listed, or set beside any other."""

from dataclasses import dataclass

from bot.service.record.studies import Stored
from bot.web.filters import day
from engine.money import signed
from sessions.choosing.results import Comparison, Tuning
from sessions.choosing.text import chosen_lines, echo_lines
from sessions.verdict.results import Answer, PerCall, Verdict
from sessions.verdict.text import WAY_TITLES, answer_text, percent, span_text


@dataclass(frozen=True, slots=True)
class Figure:
    """What the average call made."""

    title: str
    calls: int | None  # how many were traded, where that is known
    per_call: PerCall
    answer: Answer | None = None

    @property
    def is_known(self) -> bool:
        """`tune` gives a range of 100% each way to a figure from too few trades."""
        return self.calls != 0 and (self.per_call.low, self.per_call.high) != (-100, 100)


@dataclass(frozen=True, slots=True)
class Brief:
    stored: Stored
    title: str
    about: str
    answer: str
    tone: Answer
    next_step: str
    reason: str
    figures: list[Figure]  # the one that matters most comes first
    facts: dict[str, str]

    @property
    def path(self) -> str:
        return f"/{self.stored.kind}s"


def brief(stored: Stored) -> Brief:
    match stored.result:
        case Verdict() as found:
            return _of_verdict(stored, found)
        case Comparison() as ranked:
            return _of_comparison(stored, ranked)
        case tuned:
            return _of_tuning(stored, tuned)


def _of_verdict(stored: Stored, found: Verdict) -> Brief:
    book, own, channel = found.books[found.deciding_book], found.with_your_settings, found.channel
    period = f"{day(found.since)} to {day(found.until)}"
    ways = sorted(found.ways.items(), key=lambda pair: pair[0] != found.better_way)
    facts = {
        "Period": period,
        "Calls": channel.posts and str(channel.calls),
        "Trades": str(book.trades),
        "Won": book.win_rate is not None and f"{book.win_rate:.0%}",
        "Net P&L": f"{signed(book.pnl)} {found.quote}",
        "Allowing for luck": book.trades and f"{span_text(book.interval)} {found.quote}",
        "Down at worst": f"{book.max_drawdown:.2f} {found.quote}",
        "With your settings": own and own.trades and f"{signed(own.pnl)} {found.quote}",
        "Claimed wins within reach": channel.claimed_wins
        and f"{channel.reachable_claimed_wins} of {channel.claimed_wins}",
        "Settings": found.setup,
    }
    return Brief(
        stored,
        title=found.subject,
        about=f"{'History' if found.basis == 'history' else 'Own record'}, {period}",
        answer=answer_text(found.verdict).capitalize(),
        tone=found.verdict,
        next_step=found.next_step,
        reason=found.reason,
        figures=[
            Figure(WAY_TITLES[name].capitalize(), way.calls, way.per_call, way.answer) for name, way in ways
        ],
        facts={name: value for name, value in facts.items() if isinstance(value, str)},
    )


def _of_comparison(stored: Stored, found: Comparison) -> Brief:
    best = found.channels[0]
    result = (
        f"After costs, its average call {'made' if best.per_call.mean > 0 else 'lost'} "
        f"{abs(best.per_call.mean):.2f}% {WAY_TITLES[best.way]}."
    )
    return Brief(
        stored,
        title=f"{best.name} and {len(found.channels) - 1} more",
        about=f"Best first: {', '.join(one.name for one in found.channels)}",
        answer={"follow": "Follow the first", "too_early": "None yet", "avoid": "Avoid all"}[best.verdict],
        tone=best.verdict,
        next_step=found.next_step,
        reason=f"{best.name} ranks first. {result}"
        if best.calls
        else "None of them had a call that could be traded.",
        figures=[
            Figure(f"{one.name}, {WAY_TITLES[one.way]}", one.calls, one.per_call, one.verdict)
            for one in found.channels
        ],
        facts={
            "Trades": str(sum(one.calls for one in found.channels)),
            "Repeated calls": "\n".join(echo_lines(found)),
        },
    )


def _of_tuning(stored: Stored, found: Tuning) -> Brief:
    gains = found.out_of_sample.low > 0
    return Brief(
        stored,
        title=found.subject,
        about=f"{found.tried} settings tried, and checked on the calls since {day(found.later_since)}",
        answer="It held" if found.held else "No better" if gains else "Do not use it",
        tone="follow" if found.held else "too_early" if gains else "avoid",
        next_step=found.next_step,
        reason=found.reason,
        figures=[
            Figure("The choice, on the later calls", None, found.out_of_sample),
            Figure("The starting settings, on the later calls", None, found.starting),
        ],
        facts={
            "Period": f"Since {day(found.later_since)}",
            "Calls": str(found.later_calls),
            "Where it was chosen": f"{percent(found.in_sample.mean)} a call",
            "Settings": "\n".join(chosen_lines(found)),
        },
    )
