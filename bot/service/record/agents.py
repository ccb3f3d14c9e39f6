"""How each agent stands, and what it has done."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from bot.service.health import hindrance
from bot.service.profit import ModeProfit
from bot.service.record.moment import NotFound, Record
from bot.service.record.posts import latest_skipped
from engine.money import ZERO
from engine.storage import Event
from engine.symbols import QUOTE
from engine.trading.terms import MODES, Mode
from engine.views.currencies import currency_of
from engine.views.open_positions import open_result_of
from engine.views.performance import Point, closed_results, running_total
from feeds.posts import Post
from sessions.agents.config import AgentConfig
from sessions.agents.overview import agent_summaries
from sessions.agents.session_log import Session


@dataclass(frozen=True, slots=True)
class Standing:
    """One agent in one mode. Modes are never added together."""

    mode: Mode
    capital: Decimal
    realised: Decimal
    unrealised: Decimal | None  # None while an open position has no price
    currency: str = QUOTE

    @property
    def equity(self) -> Decimal:
        return self.capital + self.realised + (self.unrealised or ZERO)


@dataclass(frozen=True)
class Activity:
    sessions: list[tuple[Session, Decimal]]  # each with what it realised
    alerts: list[Event]
    skips: list[tuple[Post, str]]  # each with the reason


def agent_activity(record: Record, name: str, recent: int) -> Activity:
    return Activity(
        sessions=[(one, record.sessions.realised(one)) for one in record.sessions.of(name)],
        alerts=record.db.latest_events(name, "alert", recent),
        skips=latest_skipped(record, name, recent),
    )


def equity_history(record: Record, name: str, book: Standing) -> tuple[ModeProfit, list[Point]]:
    """Its closed trades, and its equity from the start and after each. Model cost is left out."""
    closed = closed_results(record.db, name, book.mode)
    began = [one.started_at for one in record.sessions.of(name) if one.mode == book.mode]
    start = [(min([*began, closed[0][0]]), ZERO)] if closed else []
    return ModeProfit(book.mode, closed, []), running_total([*start, *closed], book.capital)


def agent_card(record: Record, name: str) -> dict[str, Any]:
    """Its line of `status`, with its standing in each mode and what keeps it from trading."""
    if name not in record.agent_names():
        raise NotFound("There is no such agent.")
    (summary,) = agent_summaries(record.db, [name], record.live.problems if record.live else {})
    config = json.loads(record.db.value("SELECT config FROM agents WHERE id = ?", name) or "{}")
    settings = AgentConfig.model_construct(**config)  # not validated: a page must show any stored agent
    capital = Decimal(settings.capital)
    books = [_book(record, name, mode, capital) for mode in MODES]
    blocks = record.db.rows(
        "SELECT reason, ends FROM blocks WHERE agent = ? AND mode IN ('', ?) AND guard != 'session' "
        "AND (until IS NULL OR until > ?)",
        *(name, summary["mode"], record.now),
    )
    troubles = [one for one in record.live.troubles if name in one.agents] if record.live else []
    hindered = hindrance(troubles, name) if record.live else "desk down"
    return summary | {
        "hindrance": hindered if summary["state"] == "running" else None,
        "troubles": [] if summary["state"] == "stopped" else troubles,
        "decider": config.get("model" if settings.uses_model else "decider"),
        "market": config.get("market"),
        "exchange": settings.exchange,
        "books": [book for book in books if book.mode == summary["mode"] or book.realised],
        "blocks": blocks,
        "failure": _last_failure(record, name),
    }


def _last_failure(record: Record, name: str) -> str | None:
    """A retry that still runs has not mended it."""
    ended = [tick for tick in record.ticks.latest(name, 2) if tick.state != "running"]
    return ended[0].error if ended else None


def _book(record: Record, name: str, mode: Mode, capital: Decimal) -> Standing:
    unrealised = open_result_of(
        record.engine, (one for one in record.ledger.active(name) if one.mode == mode)
    ).pnl
    currency = currency_of(record.db, mode, name)
    return Standing(mode, capital, record.ledger.realised(name, mode), unrealised, currency)
