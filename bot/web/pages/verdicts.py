"""The stored verdicts, and each one's books."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import urlencode

from bot.service.record.moment import Record
from bot.web.charts import Line, Tone, line_chart
from bot.web.replies import Ask, Reply, render
from engine.errors import UserError
from engine.money import ZERO
from sessions.verdict import text
from sessions.verdict.results import Book, Verdict
from sessions.verdict.text import BOOK_TITLES

_PAGE = 20
_CALLS_SHOWN = 100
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

    def x(self, amount: Decimal) -> float:
        return round(float((amount - self.low) / (self.high - self.low)) * 100, 2)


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
    ids = [one for one in record.verdict_ids() if not before or one < before]
    found: dict[str, Verdict] = {}
    problems = []
    for verdict_id in ids[:_PAGE]:
        try:
            found[verdict_id] = record.verdict(verdict_id)
        except UserError as error:
            problems.append(str(error))
    older = ask.older(ids[_PAGE - 1] if len(ids) > _PAGE else None)
    return render("verdicts.html", verdicts=found, problems=problems, older=older)


def verdict(record: Record, ask: Ask) -> Reply:
    found = record.verdict(ask.path["id"])
    books = _shown(found.books, set(ask.text("hide").split()))
    books.sort(key=lambda one: one.name != found.deciding_book)
    lines = [Line(one.book.curve, one.tone) for one in books if one.drawn]
    start = ask.number("before") or 0
    calls = found.calls[start : start + _CALLS_SHOWN]
    intervals = [one.book.interval for one in books if one.book.trades]
    return render(
        "verdict.html",
        verdict=found,
        books=books,
        words=text,
        calls=calls,
        # A replay's trades are here only if it was kept here.
        stories={
            one.trade_id for one in calls if one.trade_id and record.has_trade(one.trade_id, one.post_id)
        },
        later_calls=ask.older(start + _CALLS_SHOWN if start + _CALLS_SHOWN < len(found.calls) else None),
        # The deciding book comes first, and is drawn on top.
        curves=line_chart(f"Net P&L of each book in {found.quote}", lines[::-1], baseline=ZERO),
        book_scale=Scale.around([end for one in intervals for end in (one.low, one.high)]),
        delay_scale=Scale.around([one.pnl for one in found.delays]),
    )


def _shown(books: Mapping[str, Book], hidden: set[str]) -> list[Shown]:
    return [
        Shown(
            *(name, BOOK_TITLES[name], *_BOOKS[name], books[name]),
            drawn=name not in hidden and books[name].trades > 0,
            toggle="?" + urlencode({"hide": " ".join(sorted(hidden ^ {name}))}),
        )
        for name in BOOK_TITLES
        if name in books
    ]
