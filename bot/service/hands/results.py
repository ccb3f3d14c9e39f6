"""Profit by coin and by side, and all of /profit as one report."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from bot.service.channel_profit import channel_rows
from bot.service.hands.twins import twins
from bot.service.profit import DAY, WEEK, ModeProfit, books
from bot.service.record.homes import recorded_home
from engine.clock import SystemClock
from engine.exchanges.registry import EXCHANGES
from engine.money import ZERO
from engine.storage import Database
from engine.storage.reading import one_moment
from engine.trading.terms import MODES, Mode

Split = Literal["coin", "side"]


@dataclass(frozen=True, slots=True)
class Share:
    """Closed trades, net of fees and funding. Model cost belongs to no coin or side."""

    mode: Mode
    name: str
    currency: str
    trades: int
    wins: int
    result: Decimal


def shares(db: Database, split: Split) -> list[Share]:
    """By mode, and best first."""
    results: dict[tuple[Mode, str, str], list[Decimal]] = defaultdict(list)
    sql = (
        "SELECT mode, exchange, symbol, iif(type = 'grid', type, side), pnl FROM executors WHERE pnl NOT NULL"
    )
    for mode, exchange, symbol, side, pnl in db.execute(sql):
        quote = EXCHANGES[exchange].quote
        results[mode, symbol.removesuffix(quote) if split == "coin" else side, quote].append(Decimal(pnl))
    found = [
        Share(*key, len(amounts), sum(amount > 0 for amount in amounts), sum(amounts, ZERO))
        for key, amounts in results.items()
    ]
    return sorted(found, key=lambda share: (MODES.index(share.mode), -share.result, share.name))


def stored_report() -> dict[str, Any]:
    path = recorded_home().database
    with one_moment(path if path.exists() and path.stat().st_size else None, SystemClock()) as db:
        return report(db)


def report(db: Database) -> dict[str, Any]:
    now, by_side = db.clock.now(), shares(db, "side")

    def figures(book: ModeProfit) -> dict[str, Any]:
        currencies = {share.currency for share in by_side if share.mode == book.mode}
        return {
            "mode": book.mode,
            "currency": "+".join(sorted(currencies)) or None,
            "trades": len(book.results),
            **{name: getattr(book, name) for name in ("wins", "trading", "model_cost", "net")},
            "today": book.periods(now, DAY, 1)[0][1].net,
            "this_week": book.periods(now, WEEK, 1)[0][1].net,
        }

    return {
        "modes": [figures(book) for book in books(db)],
        "by_channel": [
            {"channel": row.channel and row.channel.label, **figures(row.profit.book)}
            for row in channel_rows(db)
        ],
        "by_coin": shares(db, "coin"),
        "by_side": by_side,
        "twins": twins(db),
    }
