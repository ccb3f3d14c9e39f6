"""The status dumps and their images, read from the database and never by path."""

from datetime import date

from bot.service.record.dumps import DumpFilter, find_dumps, stored_dump, stored_image
from bot.service.record.moment import Record
from bot.web.replies import Ask, Reply, render
from engine.errors import UserError

_LONGEST_SEARCH = 200


def dumps(record: Record, ask: Ask) -> Reply:
    text = ask.text("q")
    if len(text) > _LONGEST_SEARCH or "\0" in text:
        raise UserError(f"Search for plain text of up to {_LONGEST_SEARCH} characters.")
    try:
        day = date.fromisoformat(ask.text("day")) if ask.text("day") else None
    except ValueError as error:
        raise UserError("Write the day as year-month-day, such as 2026-03-27.") from error
    found = find_dumps(record, DumpFilter(ask.text("agent"), day, text), ask.number("before"))
    return render(
        "dumps.html", found=found, older=ask.older(found.before), agents=record.agent_names(), ask=ask
    )


def dump(record: Record, ask: Ask) -> Reply:
    found = stored_dump(record, int(ask.path["id"]))
    return render("dump.html", dump=found, earlier=found.earlier, later=found.later)


def image(record: Record, ask: Ask) -> Reply:
    return Reply(*stored_image(record, ask.path["id"]), permanent=True)
