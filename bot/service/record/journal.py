"""All that an agent decided, in one session or in every one, a page at a time."""

from itertools import islice

from bot.service.record import search
from bot.service.record.moment import NotFound, Record
from bot.service.record.trades import TradeFilter
from engine.errors import UserError
from sessions.agents.session_log import Session
from sessions.models.transcript import Passage, transcript
from sessions.ticks.log import Tick

PAGE = 30
_NEWEST = 2**62
_KINDS = {
    "acted": "id IN (SELECT tick_id FROM tool_calls WHERE trade_id > '')",
    "failed": "state = 'failed'",
}
TICK_KINDS = list(_KINDS)


def sessions_of(record: Record, agent: str, number: int | None) -> tuple[list[Session], Session | None]:
    """All of them, newest first, and the one numbered."""
    sessions = record.sessions.of(agent)
    chosen = next((one for one in sessions if one.number == number), None)
    if number is not None and chosen is None:
        raise NotFound("There is no such session.")
    if agent not in record.agent_names():
        raise NotFound("There is no such agent.")
    return sessions, chosen


def ticks_in(
    record: Record, stretch: TradeFilter, kind: str, text: str, before: int | None
) -> tuple[list[Tick], int | None]:
    """Of its agent, session and days, newest first.

    With the `before` of the next page: a tick's number in a session, and else its id.
    """
    if kind and kind not in _KINDS:
        raise UserError(f"Show all ticks, or those that {' or '.join(_KINDS)}.")
    place, within = ("id", "? IS NULL") if stretch.session is None else ("number", "session = ?")
    sifted, values = search.sieve("decision || ' ' || reasoning || ' ' || coalesce(error, '')", text)
    days = search.between(stretch.first_day, stretch.last_day)
    rows = record.db.execute(
        f"SELECT id FROM ticks WHERE agent = ? AND started_at BETWEEN ? AND ? AND {within} "
        f"AND {place} < ? AND {_KINDS.get(kind, 1)} AND {sifted} ORDER BY {place} DESC",
        *(stretch.agent, *days, stretch.session, before or _NEWEST, *values),
    )
    ticks = (record.ticks.get(row["id"]) for row in rows)
    found = list(islice((tick for tick in ticks if not text or said_in(tick, text)), PAGE + 1))
    return found[:PAGE], getattr(found[PAGE - 1], place) if len(found) > PAGE else None


def said_in(tick: Tick, text: str) -> str:
    return search.excerpt((tick.reasoning, tick.error or "", tick.decision), text)


def model_words(record: Record, tick: Tick) -> list[Passage]:
    return transcript(record.db, tick.id)
