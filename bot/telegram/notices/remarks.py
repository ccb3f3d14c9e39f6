"""What a model said at the end of a tick in which it also traded."""

from bot.service.desk import Service
from bot.service.values import Event
from bot.telegram.notices.kinds import Notice, Writers
from bot.telegram.screens import excerpt, lines, paragraphs

writers = Writers()


@writers.of("tick_remark")
def remark(desk: Service, event: Event) -> Notice:
    tick = desk.tick(event.data["tick_id"])
    words = excerpt(desk.unquoted(tick.id, tick.text), 1500)
    return Notice("updates", paragraphs(lines(f"💬 {tick.agent}", tick.decision), f"In its words: {words}"))
