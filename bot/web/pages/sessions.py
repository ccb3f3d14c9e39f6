"""An agent's journal, of one session or of all, and each tick's snapshot."""

from calendar import monthrange
from datetime import date

from bot.service.record import journal as past
from bot.service.record.moment import Record
from bot.service.record.posts import known_channels, posts_of_versions
from bot.service.record.trades import TradeFilter, find_trades, totals_by_month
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
    stretch = TradeFilter(agent, session=number, first_day=ask.day("from"), last_day=ask.day("to"))
    ticks, before = past.ticks_in(record, stretch, ask.text("show"), text, ask.number("before"))
    months = totals_by_month(record, TradeFilter(agent, session=number))
    return render(
        "session.html",
        agent=agent,
        sessions=sessions,
        session=chosen,
        stretch=stretch,
        months=[(first, _last_of_month(first), totals) for first, totals in months.items()],
        ticks=[(one, past.said_in(one, text)) for one in ticks],
        before=before,
        trades=find_trades(record, stretch, ask.number("trades_before"), past.PAGE),
        # The page has its own title.
        journal=chosen and record.journal(agent, chosen.number)[1].partition("\n")[2],
        kinds=past.TICK_KINDS,
        channels=known_channels(record),
        ask=ask,
        q=text,
    )


def _last_of_month(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])
