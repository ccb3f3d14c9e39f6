"""A session with its journal, and each tick's snapshot."""

from bot.web.record import Record
from bot.web.replies import Ask, NotFound, Reply, render
from engine.storage import to_json
from sessions.ticks.log import Tick
from sessions.views.journal import render_journal
from sessions.views.snapshots import snapshot

_PAGE = 30


def session(record: Record, ask: Ask) -> Reply:
    found = record.sessions.get(ask.path["agent"], int(ask.path["number"]))
    if found is None:
        raise NotFound("There is no such session.")
    state = record.db.value(
        "SELECT state FROM agents WHERE id = ? AND session = ?", found.agent, found.number
    )
    rows = record.db.rows(
        "SELECT id FROM ticks WHERE agent = ? AND session = ? AND number < ? ORDER BY number DESC LIMIT ?",
        *(found.agent, found.number, ask.number("before") or 2**62, _PAGE),
    )
    ticks = [record.ticks.get(row["id"]) for row in rows]
    return render(
        "session.html",
        session=found,
        # The page has its own title.
        journal=render_journal(record, found, state or "ended").partition("\n")[2],
        ticks=ticks,
        older=ask.older(ticks[-1].number if ticks and ticks[-1].number > 1 else None),
    )


def tick(record: Record, ask: Ask) -> Reply:
    found = _tick(record, ask)
    return render(
        "tick.html",
        tick=found,
        snapshot=snapshot(record, found),
        calls=record.ticks.calls(found.id),
        earlier=record.ticks.find(found.agent, found.session, found.number - 1),
        later=record.ticks.find(found.agent, found.session, found.number + 1),
    )


def tick_json(record: Record, ask: Ask) -> Reply:
    return Reply(to_json(snapshot(record, _tick(record, ask)), indent=1).encode(), "application/json")


def _tick(record: Record, ask: Ask) -> Tick:
    tick_id = int(ask.path["id"])
    if not record.db.row("SELECT 1 FROM ticks WHERE id = ?", tick_id):
        raise NotFound("There is no such tick.")
    return record.ticks.get(tick_id)
