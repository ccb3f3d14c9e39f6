"""Results over time, for one agent in one mode. Paper and live are never added together."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from engine.money import ZERO
from engine.storage import Database
from engine.trading.terms import Mode

Point = tuple[datetime, Decimal]


def closed_results(db: Database, agent: str, mode: Mode, since: datetime | None = None) -> list[Point]:
    """Each closed trade's time and net P&L, oldest first."""
    rows = db.execute(
        "SELECT closed_at, pnl FROM executors "
        "WHERE agent = ? AND closed_at >= ? AND mode = ? AND pnl NOT NULL ORDER BY 1",
        *(agent, since or "", mode),
    )
    return [(datetime.fromisoformat(at), Decimal(pnl)) for at, pnl in rows]


def running_total(results: Iterable[Point], start: Decimal = ZERO) -> list[Point]:
    curve, total = [], start
    for at, amount in results:
        total += amount
        curve.append((at, total))
    return curve


def drawdowns(curve: Iterable[Point], start: Decimal = ZERO) -> list[Point]:
    """How far below its peak the curve is at each point."""
    below, peak = [], start
    for at, value in curve:
        peak = max(peak, value)
        below.append((at, peak - value))
    return below
