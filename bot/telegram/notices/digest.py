"""The day in one message, with the head of the event chain, of which the chat then keeps a copy."""

from datetime import datetime

from bot.service.desk import Service
from bot.service.values import Event
from bot.telegram.notices.kinds import Notice, Writers
from bot.telegram.screens import lines, paragraphs
from bot.telegram.taps import menu_button
from bot.telegram.trade_cards import pnl_text, standing, title

writers = Writers()


@writers.of("day_ended")
def digest(desk: Service, event: Event) -> Notice:
    start = datetime.fromisoformat(event.data["day"])
    results = [
        lines(
            f"{day.mode.upper()}: {pnl_text(day.net, day.currency)} net",
            f"Closed {len(day.results)}, won {day.wins}, model cost {day.model_cost:.2f} USD",
        )
        for day in desk.profit_of_day(start)
    ]
    skips, changes = (desk.count_in_day(kind, start, event) for kind in ("skip", "source_changed"))
    seq, head = desk.chain_head()
    text = paragraphs(
        f"Daily digest · {start:%a %d %b %Y} UTC",
        *results,
        lines(*(f"{title(trade)}: {standing(desk, trade)}" for trade in desk.active_trades())),
        f"Posts skipped: {skips}. Changed or deleted under a position: {changes}.",
        f"Audit chain at event {seq}:\n{head}",
    )
    return Notice("digest", text, [[menu_button("Profit", "profit"), menu_button("Health", "health")]])
