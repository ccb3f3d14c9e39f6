"""The notice that taps may have been lost."""

from bot.service.chat.updates import TAP_KEPT
from bot.service.desk import Service
from bot.service.values import Event, kinds
from bot.telegram.notices.kinds import Notice, Writers
from bot.telegram.screens import lines, paragraphs
from bot.telegram.taps import menu_button
from engine.clock import minute_text

writers = Writers()


@writers.of("bot_gap")
def gap(_: Service, event: Event) -> Notice:
    since = minute_text(event.facts(kinds.Gap).since)
    text = paragraphs(
        "⚠️ Button taps may have been lost",
        f"The bot was away from {since} to {minute_text(event.at)}, and Telegram keeps a tap for only "
        f"{TAP_KEPT.seconds} seconds. If you tapped Close, Stop or Confirm, check /status and do it again.",
        lines(
            "These, when typed, wait a day for the desk:",
            "/closeall now, /close TRADE, /stop AGENT, /pause AGENT",
        ),
    )
    return Notice("failures", text, [[menu_button("Positions", "positions"), menu_button("Agents", "agent")]])
