"""The stored verdicts, comparisons and tunings: each in full, and any two side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import urlencode

from bot.service.record.moment import Record
from bot.service.record.studies import Stored, outlines, stored_study, study_ids, traced
from bot.web.briefs import Brief, Figure, brief
from bot.web.charts import Line, Tone, line_chart
from bot.web.replies import Ask, Reply, render
from engine.errors import UserError
from engine.money import ZERO
from sessions.choosing.results import Comparison, Tuning
from sessions.choosing.text import chosen_lines, echo_lines, method_line, tuning_figures
from sessions.verdict import text
from sessions.verdict.results import Book, CallResult, Verdict
from sessions.verdict.text import BOOK_TITLES, book_title

_PAGE = 20
_CHOICES = 40
_CALLS_SHOWN = 50
_CALL_KINDS: dict[str, Callable[[CallResult], bool]] = {
    "": lambda call: True,
    "won": lambda call: call.pnl is not None and call.pnl > 0,
    "lost": lambda call: call.pnl is not None and call.pnl <= 0,
    "not traded": lambda call: call.pnl is None,
    "claimed, out of reach": lambda call: call.claim_reachable is False,
}
_PAIR: tuple[Tone, ...] = ("accent", "pink")
_BOOKS: dict[str, tuple[Tone, str]] = {
    "agent": ("accent", "What the agent takes of the calls, with its own decider and levels."),
    "agent_calls": ("accent", "Every call in the agent’s coins and market, overlapping ones too."),
    "copy_all": ("warn", "Every call at market, with fixed levels."),
    "posted_levels": ("teal", "Every call with the channel’s zone, targets and stop."),
    "opposite": ("pink", "Every call with its side reversed."),
    "random_times": ("muted", "The deciding book’s trades, moved to random times."),
    "hold_btc": ("violet", "One position in BTC, held while it has candles."),
}


@dataclass(frozen=True, slots=True)
class Scale:
    """Places amounts across a bar, in percent. Zero is always on it."""

    low: Decimal
    high: Decimal

    @classmethod
    def around(cls, amounts: Sequence[Decimal]) -> "Scale":
        low, high = min([ZERO, *amounts]), max([ZERO, *amounts])
        room = (high - low) / 40 or 1
        return cls(low - room, high + room)

    def x(self, amount: Decimal | float) -> float:
        return round(float((Decimal(amount) - self.low) / (self.high - self.low)) * 100, 2)


@dataclass(frozen=True, slots=True)
class Shown:
    name: str
    title: str
    tone: Tone
    about: str
    book: Book
    drawn: bool
    toggle: str  # the address of this page with its curve added or taken away


def verdicts(record: Record, ask: Ask) -> Reply:
    before = ask.text("before")
    kinds = [one for one in study_ids(record.viewed_home).items() if not before or one[0] < before]
    found, problems = outlines(record, dict(kinds[:_PAGE]))
    last = kinds[_PAGE - 1][0] if len(kinds) > _PAGE else None
    return render("verdicts.html", briefs=[*map(brief, found)], problems=problems, before=last, ask=ask)


def verdict(record: Record, ask: Ask) -> Reply:
    stored = stored_study(record, ask.path["id"], "verdict")
    found = stored.result
    assert isinstance(found, Verdict)
    books = _shown(found, set(ask.text("hide").split()))
    books.sort(key=lambda one: one.name != found.deciding_book)
    lines = [Line(one.book.curve, one.tone) for one in books if one.drawn]
    if (is_wanted := _CALL_KINDS.get(ask.text("show"))) is None:
        raise UserError(f"Show all calls, or those that are {', '.join(filter(None, _CALL_KINDS))}.")
    start, calls = ask.number("before") or 0, [*filter(is_wanted, found.calls)]
    intervals = [one.book.interval for one in books if one.book.trades]
    return _page(
        *("verdict.html", record, stored),
        verdict=found,
        books=books,
        words=text,
        calls=traced(record, calls[start : start + _CALLS_SHOWN]),
        first_call=start + 1,
        all_calls=len(calls),
        call_kinds={name: sum(map(test, found.calls)) for name, test in _CALL_KINDS.items()},
        earlier_calls=ask.older(max(0, start - _CALLS_SHOWN) if start else None),
        later_calls=ask.older(start + _CALLS_SHOWN if start + _CALLS_SHOWN < len(calls) else None),
        # The deciding book comes first, and is drawn on top.
        curves=line_chart(f"Net P&L of each book in {found.quote}", lines[::-1], baseline=ZERO),
        book_scale=Scale.around([end for one in intervals for end in (one.low, one.high)]),
        delay_scale=Scale.around([one.pnl for one in found.delays]),
        ask=ask,
    )


def comparison(record: Record, ask: Ask) -> Reply:
    stored = stored_study(record, ask.path["id"], "comparison")
    assert isinstance(stored.result, Comparison)
    return _page("comparison.html", record, stored, echoes=echo_lines(stored.result))


def tuning(record: Record, ask: Ask) -> Reply:
    stored = stored_study(record, ask.path["id"], "tuning")
    found = stored.result
    assert isinstance(found, Tuning)
    figures = [Figure(title, None, one) for title, one in tuning_figures(found).items()]
    return _page(
        *("tuning.html", record, stored),
        tuning=found,
        figures=figures,
        scale=_scale_of(figures),
        method=method_line(found),
        chosen=chosen_lines(found),
    )


def side_by_side(record: Record, ask: Ask) -> Reply:
    pair = [brief(stored_study(record, one)) for one in (ask.text("a"), ask.text("b")) if one]
    judged = [one.stored.result for one in pair if isinstance(one.stored.result, Verdict)]
    lines = [Line(one.books[one.deciding_book].curve, tone) for one, tone in zip(judged, _PAIR, strict=False)]
    is_alike = len(judged) == 2 and judged[0].quote == judged[1].quote
    return render(
        "side_by_side.html",
        pair=pair,
        tones=_PAIR,
        choices=_choices(record, *(one.stored.id for one in pair)),
        scale=_scale_of([figure for one in pair for figure in one.figures]),
        facts=list(dict.fromkeys(name for one in pair for name in one.facts)),
        curves=line_chart(f"Net P&L of both in {judged[0].quote}", lines, baseline=ZERO)
        if is_alike
        else None,
        ask=ask,
    )


def _page(template: str, record: Record, stored: Stored, **context: object) -> Reply:
    own = brief(stored)
    others = [one for one in _choices(record) if one.stored.id != stored.id]
    return render(
        template, 200, **{"brief": own, "others": others, "scale": _scale_of(own.figures)} | context
    )


def _choices(record: Record, *chosen: str) -> list[Brief]:
    """The newest, and any that is chosen already. The list of all of them leads to the older ones."""
    kinds = enumerate(study_ids(record.viewed_home).items())
    offered = {one: kind for place, (one, kind) in kinds if place < _CHOICES or one in chosen}
    return [*map(brief, outlines(record, offered)[0])]


def _scale_of(figures: Sequence[Figure]) -> Scale:
    known = [one.per_call for one in figures if one.is_known]
    return Scale.around([Decimal(end) for one in known for end in (one.low, one.high)])


def _shown(verdict: Verdict, hidden: set[str]) -> list[Shown]:
    books = verdict.books
    return [
        Shown(
            *(name, book_title(verdict, name), *_BOOKS[name], books[name]),
            drawn=name not in hidden and books[name].trades > 0,
            toggle="?" + urlencode({"hide": " ".join(sorted(hidden ^ {name}))}),
        )
        for name in BOOK_TITLES
        if name in books
    ]
