"""An agent's journal, snapshots, past sessions and skips."""

from bot.service.values import JOURNAL_LENGTH, KEPT, Session, Tick
from bot.telegram.feature import Feature
from bot.telegram.notices.skips import anyway_buttons, skip_text
from bot.telegram.screens import (
    Screen,
    agent_pages,
    back_to,
    excerpt,
    in_rows,
    lines,
    paged,
    paged_text,
    paragraphs,
)
from bot.telegram.taps import AgentTap, agent_button
from bot.telegram.trade_cards import ending, pnl_text, result
from bot.telegram.turn import ChatTurn
from engine.clock import minute_text
from engine.errors import UserError

feature = Feature("history")


def _session(turn: ChatTurn, name: str, number: str) -> tuple[Session, str]:
    """The numbered session or else the current one, and its state."""
    agent = turn.desk.agent(name)
    session = turn.desk.session(name, int(number)) if number else agent.session
    if session is None:
        raise UserError(f"{name} has no session yet. Tap New Session to begin one.")
    return session, agent.state if session == agent.session else "ended"


def _heading(tick: Tick) -> str:
    return f"Tick {tick.number} · {tick.started_at:%d %b %H:%M} · {tick.origin}"


def _words(turn: ChatTurn, tick: Tick) -> str:
    return turn.desk.unquoted(tick.id, tick.words)


@feature.agent_tap("journal")
async def journal(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    session, state = _session(turn, name, tap.item)
    closed = [
        f"{trade.label} {trade.symbol}: {result(trade)}, {ending(trade)}"
        for trade in turn.desk.session_trades(session, 5)
    ]
    decisions = [
        lines(_heading(tick), f"Decision: {tick.decision}", excerpt(_words(turn, tick), 600))
        for tick in turn.desk.session_ticks(name, session.number, JOURNAL_LENGTH)
    ]
    body = paragraphs(turn.desk.session_summary(session, state), lines(*closed), *decisions)
    buttons = [
        [agent_button("Send journal.md", "journal_file", name, session.number)],
        back_to(name, "session", tap.item) if tap.item else back_to(name),
    ]
    title = f"Journal · {name}, session {session.number}"
    return paged_text(title, body, tap.page, agent_pages("journal", name, tap.item), buttons)


@feature.agent_tap("journal_file")
async def send_journal(turn: ChatTurn, name: str, tap: AgentTap) -> None:
    session, state = _session(turn, name, tap.item)
    await turn.send_file("journal.md", turn.desk.journal_file(session, state).encode())


@feature.agent_tap("snapshots")
async def list_snapshots(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    session, _ = _session(turn, name, tap.item)
    ticks = turn.desk.session_ticks(name, session.number, KEPT)
    shown, turning = paged(ticks, tap.page, agent_pages("snapshots", name, tap.item))
    entries = [lines(_heading(tick), excerpt(tick.decision, 150)) for tick in shown] or ["No tick yet."]
    buttons = in_rows([agent_button(f"Tick {tick.number}", "snapshot", name, tick.id) for tick in shown], 4)
    back = back_to(name, "session", tap.item) if tap.item else back_to(name)
    return Screen(
        paragraphs(f"Snapshots · {name}, session {session.number}", *entries), [*buttons, turning, back]
    )


@feature.agent_tap("snapshot")
async def open_snapshot(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    tick = turn.desk.tick(int(tap.item))
    usage = turn.desk.model_usage(tick.id)
    cost = f", {usage['cost']:.4f} USD" if usage and usage["cost"] is not None else ""
    body = paragraphs(
        f"Decision: {tick.decision}",
        lines(*(f"{call.tool}: {excerpt(call.result, 200)}" for call in turn.desk.tool_calls(tick.id))),
        _words(turn, tick),
        f"{usage['model']}, calls: {usage['calls']}{cost}" if usage else None,
    )
    buttons = [
        [agent_button("Send as JSON", "snapshot_file", name, tick.id)],
        back_to(name, "snapshots", tick.session),
    ]
    return paged_text(_heading(tick), body, tap.page, agent_pages("snapshot", name, tick.id), buttons)


@feature.agent_tap("snapshot_file")
async def send_snapshot(turn: ChatTurn, name: str, tap: AgentTap) -> None:
    tick = turn.desk.tick(int(tap.item))
    await turn.send_file(f"snapshot_{tick.number}.json", turn.desk.snapshot_file(tick).encode())


@feature.agent_tap("sessions")
async def list_sessions(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    shown, turning = paged(turn.desk.sessions(name), tap.page, agent_pages("sessions", name))
    quote = turn.desk.currency(name)
    entries = [
        lines(
            f"Session {one.number} · {one.mode.upper()} · {pnl_text(turn.desk.session_result(one), quote)}",
            f"From {minute_text(one.started_at)}, ticks: {one.tick}",
        )
        for one in shown
    ]
    buttons = in_rows(
        [agent_button(f"Session {one.number}", "session", name, one.number) for one in shown], 3
    )
    return Screen(
        paragraphs(f"Sessions of {name}", *(entries or ["None yet."])), [*buttons, turning, back_to(name)]
    )


@feature.agent_tap("session")
async def open_session(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    session, state = _session(turn, name, tap.item)
    resumable = state != "running" and session.mode == turn.desk.agent(name).definition.config.mode
    buttons = [
        [turn.offers.button("Resume Session", "start", name, number=session.number)] if resumable else [],
        [agent_button(do.title(), do, name, session.number) for do in ("journal", "snapshots")],
        back_to(name, "sessions"),
    ]
    return Screen(
        paragraphs(f"{name}, session {session.number}", turn.desk.session_summary(session, state)), buttons
    )


@feature.agent_tap("skips")
async def list_skips(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    shown, turning = paged(turn.desk.latest_skips(name, 100), tap.page, agent_pages("skips", name), 6)
    entries = [lines(minute_text(event.at), skip_text(turn.desk, event)) for event in shown]
    calls = (one for event in shown for one in anyway_buttons(turn.desk, name, event.data["version_id"]))
    buttons = [*([one] for one in dict.fromkeys(calls)), turning, back_to(name)]
    return Screen(paragraphs(f"Skipped by {name}", *(entries or ["Nothing yet."])), buttons)
