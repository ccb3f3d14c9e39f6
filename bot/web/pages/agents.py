"""The front page, and one agent's results."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from bot.service.profit import ModeProfit
from bot.service.record.agents import Standing, agent_activity, agent_card, equity_history
from bot.service.record.moment import Record
from bot.service.record.today import today_by_mode
from bot.service.values import Point, drawdowns
from bot.web.charts import Chart, Line, line_chart
from bot.web.replies import Ask, Reply, render
from engine.money import ZERO

_RECENT = 10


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
        modes=[(mode, _net_chart(mode.all_time)) for mode in today_by_mode(record)],
        today=record.now.date(),
        monday=record.now.date() - timedelta(days=record.now.weekday()),
        troubles=record.live.troubles if record.live else (),
        agents=[agent_card(record, name) for name in record.agent_names()],
        active=record.active_trades(),
        ended=record.ended_trades(_RECENT),
        attached=record.live is not None,
    )


def agent(record: Record, ask: Ask) -> Reply:
    card = agent_card(record, name := ask.path["agent"])
    return render(
        "agent.html",
        agent=card,
        results=[_results(book, *equity_history(record, name, book)) for book in card["books"]],
        active=record.active_trades(name),
        ended=record.ended_trades(_RECENT, name),
        **vars(agent_activity(record, name, _RECENT)),
    )


def _net_chart(book: ModeProfit) -> Chart | None:
    curve = book.curve() if len(book.results) > 1 else []
    return line_chart(f"Net result in {book.currency}", [Line(curve)], baseline=ZERO)


def _results(book: Standing, closed: ModeProfit, curve: list[Point]) -> Results:
    below = [(at, -depth) for at, depth in drawdowns(curve, book.capital)]
    return Results(
        book,
        trades=len(closed.results),
        wins=closed.wins,
        deepest_drawdown=-min((depth for _, depth in below), default=ZERO),
        equity=line_chart(f"Equity in {book.currency}", [Line(curve)], baseline=book.capital),
        drawdown=line_chart(f"Drawdown in {book.currency}", [Line(below, "loss")], baseline=ZERO),
    )
