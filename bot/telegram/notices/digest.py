"""The day in one message, with the head of the event chain, of which the chat then keeps a copy."""

from datetime import datetime

from bot.service.desk import Desk
from bot.service.profit import DAY, books
from bot.telegram.notices.kinds import Notice, Writers
from bot.telegram.screens import lines, paragraphs
from bot.telegram.taps import menu_button
from bot.telegram.trade_cards import standing, title, usdt
from engine.storage import Event

writers = Writers()


@writers.of("day_ended")
def digest(desk: Desk, event: Event) -> Notice:
    start, db = datetime.fromisoformat(event.data["day"]), desk.db
    results = []
    for book in books(db, since=start):
        day = book.during(start, DAY)
        results.append(
            lines(
                f"{book.mode.upper()}: {usdt(day.net)} net",
                f"Closed {len(day.results)}, won {day.wins}, model cost {day.model_cost:.2f} USD",
            )
        )
    # The log is read from the last digest on, so that this takes no longer in a year.
    earlier = next((one.seq for one in db.latest_events(None, "day_ended", 9) if one.seq < event.seq), 0)
    sql = "SELECT count(*) FROM events WHERE seq > ? AND kind = ? AND at >= ? AND at < ?"
    skips, changes = (db.value(sql, earlier, kind, start, start + DAY) for kind in ("skip", "source_changed"))
    seq, head = db.head()
    text = paragraphs(
        f"Daily digest · {start:%a %d %b %Y} UTC",
        *results,
        lines(*(f"{title(trade)}: {standing(desk, trade)}" for trade in desk.engine.ledger.active())),
        f"Posts skipped: {skips}. Changed or deleted under a position: {changes}.",
        f"Audit chain at event {seq}:\n{head}",
    )
    return Notice("digest", text, [[menu_button("Profit", "profit"), menu_button("Health", "health")]])
