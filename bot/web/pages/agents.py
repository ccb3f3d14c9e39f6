"""The front page, and one agent's results."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from bot.web.charts import Chart, Line, line_chart
from bot.web.pages.trades import trade_rows, valued
from bot.web.record import Record
from bot.web.replies import Ask, NotFound, Reply, render
from engine.money import ZERO
from engine.trading.terms import MODES, Mode, Terms
from engine.views.performance import closed_results, drawdowns, running_total
from sessions.agents.overview import agent_summaries

_RECENT = 10


@dataclass(frozen=True, slots=True)
class Standing:
    """One agent in one mode. Modes are never added together."""

    mode: Mode
    capital: Decimal
    realised: Decimal
    unrealised: Decimal | None  # None while an open position has no price

    @property
    def equity(self) -> Decimal:
        return self.capital + self.realised + (self.unrealised or ZERO)


@dataclass(frozen=True, slots=True)
class Results:
    book: Standing
    trades: int
    wins: int
    deepest_drawdown: Decimal
    equity: Chart | None
    drawdown: Chart | None


def overview(record: Record, ask: Ask) -> Reply:
    return render(
        "overview.html",
        agents=[_summary(record, name) for name in record.agent_names()],
        active=[valued(record, trade) for trade in record.ledger.active()],
        ended=trade_rows(record, "closed_at NOT NULL ORDER BY closed_at DESC, seq DESC LIMIT ?", _RECENT),
        attached=record.live is not None,
    )


def agent(record: Record, ask: Ask) -> Reply:
    name = ask.path["agent"]
    if name not in record.agent_names():
        raise NotFound("There is no such agent.")
    summary = _summary(record, name)
    return render(
        "agent.html",
        agent=summary,
        results=[_results(record, name, book) for book in summary["books"]],
        active=[valued(record, trade) for trade in record.ledger.active(name)],
        ended=[valued(record, trade) for trade in record.ledger.ended(name, limit=_RECENT)],
        sessions=[(one, record.sessions.realised(one)) for one in record.sessions.of(name)],
        alerts=record.db.latest_events(name, "alert", _RECENT),
        skips=record.db.latest_events(name, "skip", _RECENT),
        titles={channel.label: channel.title for channel in record.posts.channels.known()},
    )


def _summary(record: Record, name: str) -> dict[str, Any]:
    (summary,) = agent_summaries(record.db, [name], record.live.problems if record.live else {})
    config = json.loads(record.db.value("SELECT config FROM agents WHERE id = ?", name) or "{}")
    capital = Decimal(config.get("capital", Terms().capital))
    books = [_book(record, name, mode, capital) for mode in MODES]
    blocks = record.db.rows(
        "SELECT reason, ends FROM blocks WHERE agent = ? AND mode IN ('', ?) AND guard != 'session' "
        "AND (until IS NULL OR until > ?)",
        *(name, summary["mode"], record.db.clock.now()),
    )
    return summary | {
        "decider": config["model"] if config.get("decider") == "claude" else config.get("decider"),
        "market": config.get("market"),
        "books": [book for book in books if book.mode == summary["mode"] or book.realised],
        "blocks": blocks,
        "failure": _last_failure(record, name),
    }


def _last_failure(record: Record, name: str) -> str | None:
    """A retry that still runs has not mended it."""
    ended = [tick for tick in record.ticks.latest(name, 2) if tick.state != "running"]
    return ended[0].error if ended else None


def _book(record: Record, name: str, mode: Mode, capital: Decimal) -> Standing:
    held = [one for one in record.ledger.active(name) if one.mode == mode and one.status == "open"]
    results = [valued(record, trade).pnl for trade in held]
    unrealised = None if None in results else sum(filter(None, results), ZERO)
    return Standing(mode, capital, record.ledger.realised(name, mode), unrealised)


def _results(record: Record, name: str, book: Standing) -> Results:
    closed = closed_results(record.db, name, book.mode)
    began = [one.started_at for one in record.sessions.of(name) if one.mode == book.mode]
    start = [(min([*began, closed[0][0]]), ZERO)] if closed else []
    curve = running_total([*start, *closed], book.capital)
    below = [(at, -depth) for at, depth in drawdowns(curve, book.capital)]
    return Results(
        book,
        trades=len(closed),
        wins=sum(pnl > 0 for _, pnl in closed),
        deepest_drawdown=-min((depth for _, depth in below), default=ZERO),
        equity=line_chart("Equity in USDT", [Line(curve)], baseline=book.capital),
        drawdown=line_chart("Drawdown in USDT", [Line(below, "loss")], baseline=ZERO),
    )
