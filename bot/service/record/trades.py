"""Which trades are wanted, in what order, and what they add up to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from bot.service.protected_posts import unquoted_trades
from bot.service.record.moment import Record, Valued, valued
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.money import ZERO
from engine.storage import Row
from engine.trading.ledger_rows import load_executor
from engine.trading.terms import MODES, Mode
from sessions.audit.trades_csv import trades_csv
from sessions.views.story_text import ENDINGS, STOPPED_IN_PROFIT

NO_CHANNEL = "none"
CHOICES: Mapping[str, Mapping[str, str]] = {
    "mode": {mode: mode.capitalize() for mode in MODES},
    "side": {"long": "Long", "short": "Short", "grid": "Grid"},
    "ending": {
        **ENDINGS,
        "stop_in_profit": STOPPED_IN_PROFIT,
        "active": "Open or waiting",
        "cancelled": "Cancelled",
        "failed": "Failed",
    },
    "sort": {
        "newest": "Newest first",
        "oldest": "Oldest first",
        "worst": "Worst first",
        "best": "Best first",
    },
}
_CHANNEL = "json_extract(source, '$.channel_id')"
_DAY = "substr(coalesce(closed_at, created_at), 1, 10)"
_ENDING = (
    "CASE WHEN closed_at IS NULL THEN 'active' "
    "WHEN close_reason = 'stop_loss' AND type = 'position' AND CAST(pnl AS REAL) > 0 THEN 'stop_in_profit' "
    "ELSE coalesce(close_reason, status) END"
)
_IN_SESSION = (
    "EXISTS (SELECT 1 FROM session_spans AS span WHERE span.agent = executors.agent AND session = ? "
    "AND coalesce(closed_at, '~') > began_at AND coalesce(closed_at, '~') <= coalesce(ended_at, '~'))"
)
# Lowest first. What has not ended is the newest, and what has no result comes after all that has one.
_RANKS = {
    "newest": "-coalesce(julianday(closed_at), 1e9), -seq",
    "oldest": "coalesce(julianday(closed_at), 1e9), seq",
    "worst": "coalesce(CAST(pnl AS REAL), 1e99), -seq",
    "best": "coalesce(-CAST(pnl AS REAL), 1e99), -seq",
}
_WORST_COINS = 3


@dataclass(frozen=True, slots=True)
class TradeFilter:
    """An empty part lets all through. A trade's day is the UTC day that it ended, or else that it began."""

    agent: str = ""
    mode: str = ""
    coin: str = ""
    side: str = ""
    channel: str = ""  # an id, an @name, or NO_CHANNEL
    ending: str = ""
    sort: str = ""
    first_day: date | None = None
    last_day: date | None = None
    session: int | None = None  # the one that it ended in, or else the current one

    def __post_init__(self) -> None:
        for name, known in CHOICES.items():
            if (value := getattr(self, name)) and value not in known:
                raise UserError(f"There is no {name} {value[:40]!r}. Choose one of: {', '.join(known)}.")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise UserError(f"The first day, {self.first_day}, is after the last, {self.last_day}.")


@dataclass(frozen=True, slots=True)
class Total:
    """The closed trades of one mode in one currency, net of fees and funding."""

    mode: Mode
    currency: str
    gains: list[Decimal]
    losses: list[Decimal]
    worst_coins: list[tuple[str, Decimal]]

    @property
    def count(self) -> int:
        return len(self.gains) + len(self.losses)

    @property
    def net(self) -> Decimal:
        return sum(self.gains + self.losses, ZERO)


@dataclass(frozen=True, slots=True)
class FoundTrades:
    rows: list[Valued]  # one page
    before: int | None  # asks for the next
    count: int  # on every page, as the rest is
    never_entered: int
    totals: list[Total]


def find_trades(record: Record, wanted: TradeFilter, before: int | None, size: int) -> FoundTrades:
    where, values = _where(record, wanted)
    every, rank = _results(record, wanted), _RANKS[wanted.sort or "newest"]
    if record.db.row("SELECT 1 FROM executors WHERE seq = ?", before):
        where += f" AND ({rank}) > (SELECT {rank} FROM executors WHERE seq = ?)"
        values.append(before)
    page = record.db.rows(
        f"SELECT seq, id FROM executors WHERE {where} ORDER BY {rank} LIMIT ?", *values, size + 1
    )
    return FoundTrades(
        rows=[valued(record, record.ledger.get(row["id"])) for row in page[:size]],
        before=page[size - 1]["seq"] if len(page) > size else None,
        count=len(every),
        never_entered=sum(row["closed_at"] is not None and row["pnl"] is None for row in every),
        totals=_totals(every),
    )


def totals_by_month(record: Record, wanted: TradeFilter) -> dict[date, list[Total]]:
    """Under the first day of each month, newest first."""
    months = defaultdict(list)
    for row in _results(record, wanted):
        if row["pnl"] is not None:
            months[date.fromisoformat(row["closed_at"][:10]).replace(day=1)].append(row)
    return {first: _totals(months[first]) for first in sorted(months, reverse=True)}


def found_as_csv(record: Record, wanted: TradeFilter) -> bytes:
    where, values = _where(record, wanted)
    sql = f"SELECT * FROM executors WHERE {where} ORDER BY {_RANKS[wanted.sort or 'newest']}"
    trades = (load_executor(record.db, row) for row in record.db.execute(sql, *values))
    return trades_csv(unquoted_trades(record.db, trades))


def trade_choices(record: Record) -> dict[str, Mapping[str, str]]:
    """For each part of a filter, its values with their names."""
    markets = record.db.rows("SELECT DISTINCT exchange, symbol FROM executors")
    coins = sorted({_coin(*market) for market in markets})
    channels = {str(one.id): one.name for one in record.posts.channels.known()}
    return {
        **CHOICES,
        "agent": {name: name for name in record.agent_names()},
        "coin": {coin: coin for coin in coins},
        "channel": {**channels, NO_CHANNEL: "Not from a post"},
    }


def _coin(exchange: str, symbol: str) -> str:
    return symbol.removesuffix(EXCHANGES[exchange].quote)


def _results(record: Record, wanted: TradeFilter) -> list[Row]:
    where, values = _where(record, wanted)
    return record.db.rows(
        f"SELECT mode, exchange, symbol, pnl, closed_at FROM executors WHERE {where}", *values
    )


def _where(record: Record, wanted: TradeFilter) -> tuple[str, list[object]]:
    coin = wanted.coin.upper()
    tests: dict[str, object] = {
        "agent = ?": wanted.agent,
        "mode = ?": wanted.mode,
        "upper(symbol) IN (SELECT value FROM json_each(?))": coin
        and [coin, *(coin + exchange.quote for exchange in EXCHANGES.values())],
        "iif(type = 'grid', type, side) = ?": wanted.side,
        f"coalesce({_CHANNEL}, '{NO_CHANNEL}') = ?": _channel_id(record, wanted.channel),
        f"{_ENDING} = ?": wanted.ending,
        f"{_DAY} >= ?": str(wanted.first_day or ""),
        f"{_DAY} <= ?": str(wanted.last_day or ""),
        _IN_SESSION: wanted.session or "",
    }
    used = {test: value for test, value in tests.items() if value != ""}
    return " AND ".join(used) or "1", list(used.values())


def _channel_id(record: Record, typed: str) -> int | str:
    if typed in ("", NO_CHANNEL):
        return typed
    if channel := record.posts.channels.find(typed.lower()):
        return channel.id
    raise UserError(f"There is no channel {typed[:40]!r} in this record. Choose one from the list.")


def _totals(rows: Sequence[Row]) -> list[Total]:
    books: dict[tuple[Mode, str], dict[str, list[Decimal]]] = defaultdict(lambda: defaultdict(list))
    for mode, exchange, symbol, pnl, _ in rows:
        if pnl is not None:
            books[mode, EXCHANGES[exchange].quote][_coin(exchange, symbol)].append(Decimal(pnl))
    totals = []
    for (mode, currency), coins in books.items():
        results = [result for amounts in coins.values() for result in amounts]
        worst = sorted((sum(amounts, ZERO), coin) for coin, amounts in coins.items())[:_WORST_COINS]
        gains, losses = [one for one in results if one > 0], [one for one in results if one <= 0]
        losers = [(coin, net) for net, coin in worst if net < 0 and len(coins) > 1]
        totals.append(Total(mode, currency, gains, losses, losers))
    return sorted(totals, key=lambda total: (MODES.index(total.mode), total.currency))
