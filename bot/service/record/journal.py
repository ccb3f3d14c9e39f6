"""All that an agent decided and traded, in one session or in every one, a page at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import islice

from bot.service.record import search
from bot.service.record.moment import NotFound, Record, Valued, valued
from engine.errors import UserError
from engine.money import ZERO
from engine.symbols import split
from sessions.agents.session_log import Session
from sessions.models.transcript import Passage, transcript
from sessions.ticks.log import Tick

PAGE = 30
_NEWEST = 2**62
_SORTS = {
    "": "1",
    "acted": "id IN (SELECT tick_id FROM tool_calls WHERE trade_id > '')",
    "failed": "state = 'failed'",
}
TICK_SORTS = [name for name in _SORTS if name]
_IN_SESSION = (
    "EXISTS (SELECT 1 FROM session_spans AS span WHERE span.agent = executors.agent AND session = ?4 "
    "AND closed_at > began_at AND closed_at <= coalesce(ended_at, '~'))"
)


@dataclass(frozen=True, slots=True)
class Stretch:
    """A part of one agent's past. Both days count."""

    agent: str
    session: int | None = None
    since: date | None = None
    until: date | None = None

    @property
    def values(self) -> tuple[str, str, str, int | None]:
        return self.agent, f"{self.since or ''}", f"{self.until}U" if self.until else "~", self.session


@dataclass(frozen=True, slots=True)
class Total:
    """Modes and currencies are never added together."""

    mode: str
    currency: str
    trades: int
    wins: int
    pnl: Decimal


def sessions_of(record: Record, agent: str, number: int | None) -> tuple[list[Session], Session | None]:
    """All of them, newest first, and the one numbered."""
    sessions = record.sessions.of(agent)
    chosen = next((one for one in sessions if one.number == number), None)
    if number is not None and chosen is None:
        raise NotFound("There is no such session.")
    if agent not in record.agent_names():
        raise NotFound("There is no such agent.")
    return sessions, chosen


def is_current(record: Record, stretch: Stretch) -> bool:
    current = record.db.value("SELECT session FROM agents WHERE id = ?", stretch.agent)
    return stretch.session in (None, current)


def ticks_in(
    record: Record, stretch: Stretch, sort: str, text: str, before: int | None
) -> tuple[list[Tick], int | None]:
    """Newest first, with the `before` of the next page: a tick's number in a session, and else its id."""
    if sort not in _SORTS:
        raise UserError(f"Show all ticks, or those that {' or '.join(TICK_SORTS)}.")
    place, within = ("id", "?4 IS NULL") if stretch.session is None else ("number", "session = ?4")
    sifted, values = search.sieve("decision || ' ' || reasoning || ' ' || coalesce(error, '')", text)
    rows = record.db.execute(
        f"SELECT id FROM ticks WHERE agent = ?1 AND started_at BETWEEN ?2 AND ?3 AND {within} "
        f"AND {place} < ?5 AND {_SORTS[sort]} AND {sifted} ORDER BY {place} DESC",
        *(*stretch.values, before or _NEWEST, *values),
    )
    ticks = (record.ticks.get(row["id"]) for row in rows)
    found = list(islice((tick for tick in ticks if not text or said_in(tick, text)), PAGE + 1))
    return found[:PAGE], getattr(found[PAGE - 1], place) if len(found) > PAGE else None


def said_in(tick: Tick, text: str) -> str:
    return search.excerpt((tick.reasoning, tick.error or "", tick.decision), text)


def trades_in(record: Record, stretch: Stretch, before: int | None) -> tuple[list[Valued], int | None]:
    """Those that ended in it, the last first, with the `before` of the next page."""
    last = record.db.value("SELECT closed_at FROM executors WHERE seq = ?", before) or "~"
    rows = record.db.rows(
        f"SELECT id, seq FROM {_ended_in(stretch)} AND (closed_at, seq) < (?5, ?6) "
        "ORDER BY closed_at DESC, seq DESC LIMIT ?7",
        *(*stretch.values, last, before or 0, PAGE + 1),
    )
    trades = [valued(record, record.ledger.get(row["id"])) for row in rows[:PAGE]]
    return trades, rows[PAGE - 1]["seq"] if len(rows) > PAGE else None


def totals_by_month(record: Record, stretch: Stretch) -> dict[date, list[Total]]:
    """Under the first day of each month, newest first."""
    months = defaultdict(list)
    for result in _results(record, stretch):
        months[result[0]].append(result[1:])
    return {date.fromisoformat(f"{month}-01"): _totals(months[month]) for month in sorted(months)[::-1]}


def totals(record: Record, stretch: Stretch) -> list[Total]:
    return _totals([result[1:] for result in _results(record, stretch)])


def model_words(record: Record, tick: Tick) -> list[Passage]:
    return transcript(record.db, tick.id)


def _ended_in(stretch: Stretch) -> str:
    within = "?4 IS NULL" if stretch.session is None else _IN_SESSION
    return f"executors WHERE agent = ?1 AND closed_at BETWEEN ?2 AND ?3 AND {within}"


def _results(record: Record, stretch: Stretch) -> Iterator[tuple[str, str, str, Decimal]]:
    sql = f"SELECT closed_at, mode, symbol, pnl FROM {_ended_in(stretch)} AND +status = 'closed'"
    for closed_at, mode, symbol, pnl in record.db.rows(sql, *stretch.values):
        yield closed_at[:7], mode, split(symbol)[1], Decimal(pnl)


def _totals(results: list[tuple[str, str, Decimal]]) -> list[Total]:
    books = defaultdict(list)
    for mode, currency, pnl in results:
        books[mode, currency].append(pnl)
    return [
        Total(*book, len(amounts), sum(one > 0 for one in amounts), sum(amounts, ZERO))
        for book, amounts in sorted(books.items())
    ]
