"""Profit by mode and period, net of fees, funding and model cost. Modes are never added together."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.clock import start_of_day
from engine.errors import Refusal
from engine.money import ZERO, fraction
from engine.risk.gate import Engine
from engine.risk.revisions import revised
from engine.risk.size import loss_at_stop
from engine.storage import Database
from engine.symbols import QUOTE
from engine.trading.costs import Costs
from engine.trading.executors import Executor
from engine.trading.terms import MODES, Mode
from engine.views.currencies import currency_of
from engine.views.open_positions import open_result_of
from engine.views.performance import Point, closed_results, running_total

DAY = timedelta(days=1)
WEEK = timedelta(weeks=1)
# A call belongs to its session's mode. A rehearsal has no session, and goes with the agent's mode.
# It takes the mode, and the time to read from.
MODEL_CALLS_OF_MODE = (
    "FROM agents CROSS JOIN model_calls AS calls ON calls.agent = agents.id AND calls.at >= ?2 "
    "LEFT JOIN ticks ON ticks.id = calls.tick_id "
    "LEFT JOIN sessions ON sessions.agent = ticks.agent AND sessions.number = ticks.session "
    "WHERE coalesce(sessions.mode, json_extract(agents.config, '$.mode')) = ?1 AND calls.charge != '0' "
    "ORDER BY calls.id"
)


@dataclass(frozen=True, slots=True)
class ModeProfit:
    """One mode's closed trades and model calls, oldest first. A dollar of model cost counts at par."""

    mode: Mode
    results: list[Point]
    model_charges: list[Point]
    currency: str = QUOTE

    @property
    def trading(self) -> Decimal:
        return sum((amount for _, amount in self.results), ZERO)

    @property
    def model_cost(self) -> Decimal:
        return sum((amount for _, amount in self.model_charges), ZERO)

    @property
    def net(self) -> Decimal:
        return self.trading - self.model_cost

    @property
    def wins(self) -> int:
        return sum(amount > 0 for _, amount in self.results)

    def curve(self) -> list[Point]:
        return running_total(sorted([*self.results, *((at, -cost) for at, cost in self.model_charges)]))

    def during(self, start: datetime, span: timedelta) -> "ModeProfit":
        def within(points: list[Point]) -> list[Point]:
            return [point for point in points if start <= point[0] < start + span]

        return replace(self, results=within(self.results), model_charges=within(self.model_charges))

    def periods(self, now: datetime, span: timedelta, count: int) -> list[tuple[datetime, "ModeProfit"]]:
        """UTC days, or weeks from Monday; newest first."""
        first = start_of_day(now) - (now.weekday() * DAY if span == WEEK else timedelta())
        return [(start, self.during(start, span)) for start in (first - n * span for n in range(count))]


def books(db: Database, since: datetime | None = None) -> list[ModeProfit]:
    """Of each mode that has traded, spent or is set in an agent."""
    agents = db.rows("SELECT id, json_extract(config, '$.mode') AS mode FROM agents")
    found = []
    for mode in MODES:
        results = sorted(point for agent in agents for point in closed_results(db, agent["id"], mode, since))
        charges = _model_charges(db, mode, since)
        if results or charges or any(agent["mode"] == mode for agent in agents):
            found.append(ModeProfit(mode, results, charges, currency_of(db, mode)))
    return found


def open_result(engine: Engine, mode: Mode) -> Decimal | None:
    """None while an open position has no current price."""
    held = open_result_of(engine, (trade for trade in engine.ledger.active() if trade.mode == mode))
    return None if held.stale else held.pnl


def result_at_stop(trade: Executor, costs: Costs) -> Decimal | None:
    """What an open trade would end with at its stop, after the exit's slippage and fee."""
    if trade.status != "open" or trade.stop_loss is None:
        return None
    costs = costs.of(trade)
    price = costs.slipped(trade.stop_loss, trade.exit_side)
    return trade.pnl(price) - trade.held * price * fraction(costs.fee_pct)


def risk_of(engine: Engine, trade: Executor, *, approved: bool = False) -> Decimal | None:
    """The loss at its stop, as it stands or with the follow-up that waits. None where that is not known."""
    last_known = trade.entry_price or trade.offered_price or (trade.posted.then if trade.posted else None)
    price = engine.price(trade) or last_known
    if not (price and trade.active and trade.type == "position"):
        return None
    try:
        after = revised(trade, trade.proposal, price) if approved and trade.proposal else trade
    except Refusal:
        return None  # the price has moved past it, which an Approve is told
    return loss_at_stop(after, price, engine.costs)


def _model_charges(db: Database, mode: Mode, since: datetime | None) -> list[Point]:
    rows = db.rows(f"SELECT calls.at, calls.charge {MODEL_CALLS_OF_MODE}", mode, since or "")
    return [(datetime.fromisoformat(at), Decimal(charge)) for at, charge in rows]
