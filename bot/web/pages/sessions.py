"""An agent's journal, of one session or of all, and each tick's snapshot."""

from calendar import monthrange
from dataclasses import replace

from bot.service.record import journal as past
from bot.service.record.moment import Record
from bot.service.record.posts import known_channels, posts_of_versions
from bot.web.replies import Ask, Reply, render
from engine.storage.encoding import to_json


def session(record: Record, ask: Ask) -> Reply:
    return _journal(record, ask, int(ask.path["number"]))


def journal(record: Record, ask: Ask) -> Reply:
    return _journal(record, ask, None)


def tick(record: Record, ask: Ask) -> Reply:
    found = record.tick(int(ask.path["id"]))
    return render(
        "tick.html",
        **vars(found),
        said=past.model_words(record, found.tick),
        posts=posts_of_versions(record, found.tick.facts.get("new_posts", ())),
        channels=known_channels(record),
        q=ask.searched,
    )


def tick_json(record: Record, ask: Ask) -> Reply:
    return Reply(to_json(record.tick(int(ask.path["id"])).snapshot, indent=1).encode(), "application/json")


def _journal(record: Record, ask: Ask, number: int | None) -> Reply:
    agent, text = ask.path["agent"], ask.searched
    sessions, chosen = past.sessions_of(record, agent, number)
    stretch = past.Stretch(agent, number, ask.day("from"), ask.day("to"))
    ticks, before = past.ticks_in(record, stretch, ask.text("show"), text, ask.number("before"))
    trades, trades_before = past.trades_in(record, stretch, ask.number("trades_before"))
    shows_active = past.is_current(record, stretch) and not (stretch.until or ask.text("trades_before"))
    return render(
        "session.html",
        agent=agent,
        sessions=sessions,
        session=chosen,
        stretch=stretch,
        totals=past.totals(record, stretch),
        months=[
            (first, first.replace(day=monthrange(first.year, first.month)[1]), totals)
            for first, totals in past.totals_by_month(
                record, replace(stretch, since=None, until=None)
            ).items()
        ],
        ticks=[(one, past.said_in(one, text)) for one in ticks],
        older=ask.older(before),
        trades=[*(record.active_trades(agent) if shows_active else ()), *trades],
        older_trades=trades_before
        and ask.changed(before=ask.text("before"), trades_before=str(trades_before)),
        # The page has its own title.
        journal=chosen and record.journal(agent, chosen.number)[1].partition("\n")[2],
        sorts=past.TICK_SORTS,
        channels=known_channels(record),
        ask=ask,
        q=text,
    )
