"""The status dumps and their images, read from the database and never by path."""

from bot.service.record.dumps import DumpFilter, find_dumps, first_sights, stored_dump, stored_image
from bot.service.record.moment import Record
from bot.service.record.posts import known_channels
from bot.web.replies import Ask, Reply, render


def dumps(record: Record, ask: Ask) -> Reply:
    wanted, before = DumpFilter(ask.text("agent"), ask.day("day"), ask.searched), ask.number("before")
    sights, has_more = first_sights(record, wanted) if wanted.text and before is None else ([], False)
    found = find_dumps(record, wanted, before)
    return render(
        "dumps.html",
        sights=sights,
        has_more=has_more,
        found=found,
        agents=record.agent_names(),
        channels=known_channels(record),
        ask=ask,
        q=wanted.text,
    )


def dump(record: Record, ask: Ask) -> Reply:
    found = stored_dump(record, int(ask.path["id"]))
    return render("dump.html", dump=found, id=ask.path["id"], channels=known_channels(record), q=ask.searched)


def dump_text(record: Record, ask: Ask) -> Reply:
    return Reply(stored_dump(record, int(ask.path["id"])).text.encode(), "text/plain")


def image(record: Record, ask: Ask) -> Reply:
    return Reply(*stored_image(record, ask.path["id"]), permanent=True)
