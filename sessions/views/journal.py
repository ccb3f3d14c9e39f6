"""journal.md: a bounded, recent view of one session."""

from decimal import Decimal

from engine.clock import duration_text, minute_text
from engine.money import ZERO, short, signed
from engine.symbols import QUOTE
from engine.trading.executors import Executor
from engine.views.currencies import currency_of
from engine.views.open_positions import open_result_of
from engine.views.progress import levels_text, progress_of
from sessions.agents.session_log import Session
from sessions.ticks.log import Tick, ToolCall
from sessions.views.markdown import clipped, fenced, inline, table
from sessions.views.story_text import follow_up_text
from sessions.workspace import Workspace

JOURNAL_LENGTH = 20
_ONLY_THE_LATEST = f"This file holds the latest {JOURNAL_LENGTH} ticks and trades. The viewer has them all."
_REASONING_CHARS = 4000
_MARKET_SYMBOLS = 5
_FOLLOW_UPS = 3


def summary(workspace: Workspace, session: Session, state: str) -> str:
    """`state` is `ended` for a session that is not the agent's current one."""
    engine = workspace.engine
    active = _active(workspace, session, state)
    held = open_result_of(engine, active)
    pnl = workspace.sessions.realised(session) + (held.pnl or ZERO)
    doubt = ", with open positions at a stale price" if held.stale else ""
    if held.pnl is None:
        doubt = " on closed trades only, since an open position has no current price"
    currency = currency_of(engine.db, session.mode, session.agent)
    return "\n".join(
        [
            f"- Session start: {minute_text(session.started_at)} (session {session.number}, {session.mode})",
            f"- Current tick: {session.tick}",
            f"- Active executors: {len(active)}",
            f"- Session P&L: {signed(pnl)} {currency}{doubt}",
            f"- Status: {state}",
        ]
    )


def render_journal(
    workspace: Workspace, session: Session, state: str, entries: dict[int, tuple[str, str]] | None = None
) -> str:
    """An ended tick never changes, so a caller that renders often keeps `entries` between calls."""
    entries = {} if entries is None else entries
    shown = workspace.ticks.ids_of_session(session.agent, session.number, JOURNAL_LENGTH)
    for tick_id in entries.keys() - shown:
        del entries[tick_id]
    for tick in map(workspace.ticks.get, shown - entries.keys()):
        entries[tick.id] = _decision(tick, workspace.ticks.calls(tick.id)), _tick(tick)
    active = [_active_row(workspace, executor) for executor in _active(workspace, session, state)]
    completed = map(_completed_row, workspace.sessions.completed(session, JOURNAL_LENGTH))
    sections = [
        f"# {inline(session.agent)}, session {session.number}",
        "## Summary",
        summary(workspace, session, state),
        "## Decisions",
        *([_ONLY_THE_LATEST] if session.tick > JOURNAL_LENGTH else []),
        *(entries[tick_id][0] for tick_id in shown),
        "## Ticks",
        *(entries[tick_id][1] for tick_id in shown),
        "## Executors",
        "### Active",
        table(["ID", "Type", "Pair", "Side", "Entry", "Current", "P&L"], active),
        *filter(None, map(_progress, _active(workspace, session, state))),
        "### Completed This Session",
        table(["ID", "Type", "Close Type", "P&L", "Duration"], completed),
    ]
    return "\n\n".join(sections) + "\n"


def close_type(executor: Executor) -> str:
    return "EARLY_STOP" if executor.close_reason == "closed" else (executor.close_reason or "").upper()


def _active(workspace: Workspace, session: Session, state: str) -> list[Executor]:
    return [] if state == "ended" else workspace.engine.ledger.active(session.agent)


def _decision(tick: Tick, calls: list[ToolCall]) -> str:
    actions = "; ".join(f"{call.tool}: {clipped(call.result, 200)}" for call in calls) or "none"
    words = tick.words or "None given."
    return "\n\n".join(
        [
            f"### Tick {tick.number} - {minute_text(tick.started_at)}",
            f"**Decision**: {inline(tick.decision)}",
            "**Reasoning**:",
            fenced(clipped(words, _REASONING_CHARS)),
            f"**Action**: {inline(actions)}",
        ]
    )


def _tick(tick: Tick) -> str:
    lines = [f"**Tick {tick.number}** - {minute_text(tick.started_at)} ({tick.origin})", ""]
    if portfolio := tick.facts.get("portfolio"):
        currency = portfolio.get("currency", QUOTE)
        positions = [f"{trade['side']} {trade['symbol']}" for trade in portfolio["positions"]]
        is_unpriced = any(trade["pnl"] is None for trade in portfolio["positions"])
        doubt = " (an estimate: an open position had no price)" if is_unpriced else ""
        lines += [
            f"- Portfolio value: {Decimal(portfolio['total_value_quote']):.2f} {currency}{doubt}",
            f"- Open positions: {', '.join(positions) or 'none'}",
            f"- Active executors: {len(tick.facts['executors'])}",
            f"- Market context: {_market(tick)}",
        ]
    return "\n".join([*lines, f"- Action taken: {inline(tick.decision)}"])


def _market(tick: Tick) -> str:
    """The symbols held, and then the first of the whitelist."""
    market = {symbol: context for symbol, context in tick.facts["market_data"].items() if context["price"]}
    held = (trade["symbol"] for trade in tick.facts["executors"] if trade["symbol"] in market)
    parts = []
    for symbol in list(dict.fromkeys((*held, *market)))[:_MARKET_SYMBOLS]:
        context = {name: Decimal(value) for name, value in market[symbol].items() if value is not None}
        details = [
            f"{span} {signed(context[key])}%"
            for span in ("1h", "24h")
            if (key := f"change_{span}_pct") in context
        ]
        details += [f"volume {context['volume_24h']:,.0f}"] if "volume_24h" in context else []
        details += [f"funding {short(context['funding_rate'])}"] if "funding_rate" in context else []
        parts.append(f"{symbol} {short(context['price'])}" + (f" ({', '.join(details)})" if details else ""))
    return "; ".join(parts) or "no prices"


def _active_row(workspace: Workspace, executor: Executor) -> list[str]:
    price, entry = workspace.engine.price(executor), executor.entry_price
    return [
        *(executor.id, executor.type.title(), executor.symbol, executor.side),
        short(entry) if entry else "none yet",
        short(price) if price else "unknown",
        signed(executor.pnl(price)) if price and executor.opened_at else "",
    ]


def _progress(trade: Executor) -> str | None:
    """What the table cannot hold of a trade that has several levels, or a follow-up."""
    now = progress_of(trade)
    if not (now.entries or len(now.targets) > 1 or trade.revisions):
        return None
    parts = (
        now.entries and f"entries {levels_text(now.entries)}",
        now.targets and f"targets {levels_text(now.targets)}",
        now.stop and f"stop {short(now.stop)}",
        now.banked is not None and f"{signed(now.banked)} banked",
        *(follow_up_text(trade, one) for one in trade.revisions[-_FOLLOW_UPS:]),
    )
    return f"{trade.id}: {'; '.join(str(part) for part in parts if part)}."


def _completed_row(executor: Executor) -> list[str]:
    began = executor.opened_at or executor.created_at
    duration = duration_text((executor.closed_at or began) - began)
    return [executor.id, executor.type.title(), close_type(executor), signed(executor.pnl()), duration]
