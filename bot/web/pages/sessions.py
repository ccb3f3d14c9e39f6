"""A session with its journal, and each tick's snapshot."""

from bot.service.record.moment import Record
from bot.web.replies import Ask, Reply, render
from engine.storage.encoding import to_json

_PAGE = 30


def session(record: Record, ask: Ask) -> Reply:
    found, journal = record.journal(ask.path["agent"], int(ask.path["number"]))
    ticks = record.ticks_before(found, ask.number("before"), _PAGE)
    older = ask.older(ticks[-1].number if ticks and ticks[-1].number > 1 else None)
    # The page has its own title.
    return render("session.html", session=found, journal=journal.partition("\n")[2], ticks=ticks, older=older)


def tick(record: Record, ask: Ask) -> Reply:
    return render("tick.html", **vars(record.tick(int(ask.path["id"]))))


def tick_json(record: Record, ask: Ask) -> Reply:
    return Reply(to_json(record.tick(int(ask.path["id"])).snapshot, indent=1).encode(), "application/json")
