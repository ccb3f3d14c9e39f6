"""How the desk's day is going in each mode, from the figures of /profit and /balance."""

from dataclasses import dataclass
from decimal import Decimal

from bot.service.profit import DAY, WEEK, ModeProfit, books, open_result
from bot.service.record.moment import Record
from engine.risk.desk_limits import open_risk


@dataclass(frozen=True, slots=True)
class ModeToday:
    all_time: ModeProfit
    today: ModeProfit
    week: ModeProfit
    held: int  # open positions
    waiting: int  # trades that have not opened
    unrealised: Decimal | None  # None while a position has no current price
    loss_at_stops: Decimal


def today_by_mode(record: Record) -> list[ModeToday]:
    return [_today(record, book) for book in books(record.db)]


def _today(record: Record, book: ModeProfit) -> ModeToday:
    today, week = (book.periods(record.now, span, 1)[0][1] for span in (DAY, WEEK))
    active = [trade for trade in record.ledger.active() if trade.mode == book.mode]
    held = sum(trade.status == "open" for trade in active)
    unrealised, at_stops = open_result(record.engine, book.mode), open_risk(active, record.engine.costs)
    return ModeToday(book, today, week, held, len(active) - held, unrealised, at_stops)
