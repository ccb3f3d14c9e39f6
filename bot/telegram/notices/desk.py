"""Notices about agents, feeds and the desk itself."""

from collections.abc import Mapping, Sequence

from bot.service.chat.updates import TAP_KEPT
from bot.service.desk import Service
from bot.service.hands.balance import DESK_LOSS
from bot.service.values import Event, kinds
from bot.telegram.notices.kinds import Notice, Writer, Writers
from bot.telegram.screens import excerpt, lines, paragraphs
from bot.telegram.taps import ConfirmButtons, agent_button, menu_button
from bot.telegram.trade_cards import signature, title, trade_buttons
from engine.clock import minute_text

writers = Writers()
_HEALTH = menu_button("Health", "health")
# Event: the kind of notice, its heading, and what follows the event's own reason.
_PLAIN = {
    "agent_failing": (
        "failures",
        "⚠️ {agent} is failing",
        "It keeps trying. Stops still guard its positions.",
    ),
    "agent_recovered": ("updates", "✅ {agent} works again", ""),
    "model_down": ("failures", "⚠️ {agent} is on its fallback model", "It goes back by itself."),
    "model_back": ("updates", "✅ {agent} is on its own model again", ""),
    "agent_problem": ("failures", "⚠️ The agent.md of {agent} cannot be used", ""),
    "verdict_avoid": ("failures", "⚠️ The verdict on {agent} has turned to avoid", "It is still running."),
    "tick_warning": ("failures", "⚠️ A tick of {agent} ended with a warning", ""),
    "backlog_passed_over": ("updates", "{agent} passed over posts too old to enter on: {posts}", ""),
    "task_failed": ("failures", "⚠️ A part of the desk failed: {task}", "It is being started again."),
    "bot_problem": ("failures", "⚠️ The bot could not hear Telegram", ""),
    "bot_recovered": ("updates", "✅ The bot hears Telegram again", ""),
    "bot_update_failed": ("failures", "⚠️ A message or tap could not be handled", "Check /status."),
    "disk_low": ("failures", "⚠️ The disk is nearly full", "Entries are blocked until space is freed."),
    "disk_freed": ("updates", "✅ The disk has room again", ""),
    "clock_right": ("updates", "✅ The clock is right again", ""),
    "prices_back": ("updates", "✅ Prices are back for every open position", ""),
}


def _plain(kind: str, heading: str, advice: str) -> Writer:
    def write(_: Service, event: Event) -> Notice:
        filled = heading.format_map({**event.data, "agent": event.agent})
        text = paragraphs(filled, event.data.get("reason"), advice)
        button = agent_button("Open agent", "card", event.agent) if event.agent else _HEALTH
        return Notice(kind, text, [[button]] if kind == "failures" else ())

    return write


writers.update({event: _plain(*wording) for event, wording in _PLAIN.items()})


@writers.of("desk_started")
def started(desk: Service, event: Event) -> Notice | None:
    if event != desk.latest_events(None, "desk_started", 1)[0]:
        return None
    agents = sorted(desk.loaded_agents.items())
    text = paragraphs(
        "The desk is up",
        lines(*(f"{name}: {agent.state}" for name, agent in agents if agent.state != "stopped")),
        f"Positions: {len(desk.active_trades())}. /status has the details.",
    )
    return Notice("updates", text)


@writers.of("alert")
def alert(desk: Service, event: Event) -> Notice:
    trouble = event.facts(kinds.Trouble)
    if trade := desk.find_trade(trouble.trade_id or ""):
        reason = trouble.reason.removeprefix(f"{trade.symbol} ({trade.mode}): ")  # the heading says so
        text = paragraphs(f"🚨 {title(trade)}", reason[:1].upper() + reason[1:], signature(trade))
        return Notice("failures", text, trade_buttons(trade))
    text = paragraphs(f"🚨 Alert from {event.agent or 'the desk'}", trouble.reason)
    return Notice("failures", text, [[menu_button("Status", "status")]])


@writers.of("guard_blocked")
def blocked(desk: Service, event: Event) -> Notice | None:
    block, name = event.facts(kinds.Blocked).block, event.agent or ""
    if block["guard"] == "session":
        return None
    if block["guard"] == DESK_LOSS:
        return _desk_blocked(desk, event)
    text = paragraphs(
        f"⛔ {name}: {block['symbol'] or 'new'} entries are blocked",
        f"{block['reason']}, until {block['ends']}. Exits are never blocked.",
    )
    label, do = ("Reset drawdown", "drawdown") if block["guard"] == "drawdown" else ("Open agent", "card")
    return Notice("blocks", text, [[agent_button(label, do, name)]])


def _desk_blocked(desk: Service, event: Event) -> Notice | None:
    """Each agent of the mode gets this block, and the owner hears of it once."""
    changes = (one.seq for one in desk.latest_events(None, "desk_limit_changed", 20) if one.seq < event.seq)
    since = next(changes, 0)
    blocks = (one for name in desk.agent_names() for one in desk.latest_events(name, "guard_blocked", 20))
    if any(since < one.seq < event.seq and one.data == event.data for one in blocks):
        return None
    mode, block = event.data["mode"], event.data["block"]
    text = paragraphs(
        f"⛔ No {mode} agent enters a trade until {block['ends']}",
        f"{block['reason']}. Entries that waited are withdrawn. Open trades keep their stops and targets.",
    )
    return Notice("blocks", text, [[menu_button("Balance and limits", "balance")]])


@writers.of("symbols_dropped")
def symbols_dropped(desk: Service, event: Event) -> Notice:
    heading, dropped = f"{event.agent} cannot trade some of its symbols", event.facts(kinds.SymbolsDropped)
    exchange = desk.exchange_title(event.agent or "")
    body = f"{exchange} {dropped.market} does not list {', '.join(dropped.symbols)}."
    return Notice("updates", paragraphs(heading, body))


def loosening_text(name: str, changes: Mapping[str, Sequence[object]]) -> str:
    return paragraphs(
        f"LIVE · {name} would risk more",
        lines(*(f"{key}: {setting_text(old)} → {setting_text(new)}" for key, (old, new) in changes.items())),
        "The old limits hold until you confirm.",
    )


def setting_text(value: object) -> str:
    if isinstance(value, Mapping):
        value = [f"{key}: {item}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value is None else str(value)


@writers.of("unconfirmed")
def unconfirmed(desk: Service, event: Event) -> Notice | None:
    name, token = event.agent or "", event.data["token"]
    waiting = desk.unconfirmed.get(name)
    if waiting is None or waiting.token != token:
        return None
    confirm = desk.store(ConfirmButtons).button("Confirm", "confirm_settings", name, token=token)
    buttons = [[confirm], [agent_button("Settings", "settings", name)]]
    return Notice("approvals", loosening_text(name, event.data["changes"]), buttons)


@writers.of("posts_withheld")
def withheld(_: Service, event: Event) -> Notice:
    heading = f"⚠️ The model refused to read posts for {event.agent}"
    advice = "They are left out from now on. Read them yourself, in case one is an exit."
    return Notice("failures", paragraphs(heading, lines(*event.data["links"]), advice))


@writers.of("group_followed")
def group_followed(_: Service, event: Event) -> Notice:
    name = event.agent or ""
    text = paragraphs(
        f"👥 {event.data['channel']} is a group, so {name} hears only its admins",
        "The group and its channel count too when they post as themselves. Other members open, close and "
        "move nothing. If the calls come from someone else, put their @name under authors in the settings.",
    )
    return Notice("failures", text, [[agent_button("Settings", "settings", name)]])


@writers.of("feed_down", "feed_up")
def feed(_: Service, event: Event) -> Notice:
    change = event.facts(kinds.FeedChanged)
    subject = change.channel or "The Telegram account"
    if event.kind == "feed_up":
        return Notice("updates", f"✅ {subject} is being read again")
    text = paragraphs(f"⚠️ {subject} cannot be read", change.reason, "Stops and targets still work.")
    return Notice("failures", text, [[_HEALTH]])


@writers.of("prices_down")
def prices_down(_: Service, event: Event) -> Notice:
    gap = event.facts(kinds.Gap)
    text = paragraphs(
        f"🚨 No prices for {', '.join(gap.symbols or ())} since {minute_text(gap.since)}",
        "Paper stops and time limits wait until prices return. Orders that rest on the exchange still work.",
    )
    return Notice("failures", text, [[_HEALTH]])


@writers.of("directive_answered")
def directive_answered(desk: Service, event: Event) -> Notice:
    data, name = event.facts(kinds.Answer), event.agent or ""
    directive = desk.directive(data.directive_id)
    words = excerpt(desk.unquoted(data.tick_id, data.text), 1500)
    text = paragraphs(
        lines(f"💬 {name} answered directive {directive.id}", f"“{excerpt(directive.text, 200)}”"),
        f"Done: {data.decision}",
        words and f"In its words: {words}",
    )
    offers = desk.store(ConfirmButtons)
    buttons = [] if directive.standing else [offers.button("Make it a rule", "rule", name, id=directive.id)]
    return Notice("directives", text, [buttons])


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


@writers.of("tick_remark")
def remark(desk: Service, event: Event) -> Notice:
    tick = desk.tick(event.data["tick_id"])
    words = excerpt(desk.unquoted(tick.id, tick.text), 1500)
    return Notice("updates", paragraphs(lines(f"💬 {tick.agent}", tick.decision), f"In its words: {words}"))
