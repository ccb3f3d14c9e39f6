"""The list of trades, and the story of one."""

from dataclasses import dataclass
from decimal import Decimal

from bot.web.charts import price_chart
from bot.web.record import Record
from bot.web.replies import Ask, NotFound, Reply, render
from engine.candles.around_trades import kept_candles
from engine.trading.executors import Executor
from sessions.views.story import UnknownTrade, trade_story

_PAGE = 50


@dataclass(frozen=True, slots=True)
class Valued:
    trade: Executor
    price: Decimal | None
    pnl: Decimal | None  # None unless it is closed, or open with a current price


def valued(record: Record, trade: Executor) -> Valued:
    price = record.engine.price(trade)
    return Valued(trade, price, trade.as_trade(price)["pnl"])


def trade_rows(record: Record, where: str, *values: object) -> list[Valued]:
    rows = record.db.rows(f"SELECT id FROM executors WHERE {where}", *values)
    return [valued(record, record.ledger.get(row["id"])) for row in rows]


def trades(record: Record, ask: Ask) -> Reply:
    rows = trade_rows(
        record,
        "?1 IN ('', agent) AND ?2 IN ('', mode) AND seq < ?3 ORDER BY seq DESC LIMIT ?4",
        *(ask.text("agent"), ask.text("mode"), ask.number("before") or 2**62, _PAGE + 1),
    )
    last = rows[_PAGE - 1].trade.id if len(rows) > _PAGE else None
    older = ask.older(record.db.value("SELECT seq FROM executors WHERE id = ?", last))
    return render("trades.html", rows=rows[:_PAGE], older=older, agents=record.agent_names(), ask=ask)


def trade(record: Record, ask: Ask) -> Reply:
    try:
        story = trade_story(record.db, ask.path["id"])
    except UnknownTrade as error:
        raise NotFound("There is no such trade.") from error
    now = valued(record, story.trade)
    latest = (record.db.clock.now(), now.price) if now.price else None
    chart = price_chart(story.trade, kept_candles(record.db, story.trade.id), latest)
    return render(
        "trade.html",
        story=story,
        trade=story.trade,
        now=now,
        price_chart=chart,
        reached=_reached(story.trade),
    )


def _reached(trade: Executor) -> list[Decimal]:
    exits = [fill.price for fill in trade.exit_fills]
    return [target for target in trade.targets if any(trade.beyond(price, target) for price in exits)]
