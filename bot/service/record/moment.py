"""What can be asked of one moment of the database, and what only a running desk knows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from bot.service.health import Check
from engine.candles.around_trades import kept_candles
from engine.clock import Clock
from engine.errors import UserError
from engine.home import Home
from engine.prices import Candle
from engine.risk.gate import Engine
from engine.storage import Database
from engine.trading.broker import no_broker
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.executors import Executor
from engine.views.progress import result_pct
from sessions.agents.session_log import Session
from sessions.ticks.log import Tick, ToolCall
from sessions.views.journal import render_journal
from sessions.views.snapshots import snapshot
from sessions.views.story import Story, UnknownTrade, trade_story
from sessions.workspace import Workspace


class NotFound(UserError):
    pass


@dataclass(frozen=True, slots=True)
class Live:
    """Copied on the desk's loop, so that the thread which builds a page shares nothing with it."""

    prices: Mapping[str, Decimal]  # by trade id; stale ones are left out
    agents: Sequence[str]
    problems: Mapping[str, str]
    troubles: Sequence[Check] = ()
    costs: Costs = DEFAULT_COSTS


@dataclass(frozen=True, slots=True)
class Valued:
    trade: Executor
    price: Decimal | None
    pnl: Decimal | None  # None unless it is closed, or open with a current price

    @property
    def percent(self) -> Decimal | None:
        return None if self.pnl is None else result_pct(self.trade, self.pnl)


@dataclass(frozen=True)
class TickInFull:
    tick: Tick
    snapshot: dict[str, Any]
    calls: list[ToolCall]
    earlier: Tick | None
    later: Tick | None


class Record(Workspace):
    def __init__(self, db: Database, home: Home, live: Live | None) -> None:
        super().__init__(_Onlooker(db, live or Live({}, (), {})), None)
        self.viewed_home = home  # the workspace is given none, so that it writes nothing
        self.live = live
        self.ledger = self.engine.ledger
        self.now = db.clock.now()

    def agent_names(self) -> list[str]:
        stored = {row["id"] for row in self.db.rows("SELECT id FROM agents")}
        return sorted(stored.union(self.live.agents if self.live else ()))

    def active_trades(self, agent: str | None = None) -> list[Valued]:
        return [valued(self, trade) for trade in self.ledger.active(agent)]

    def ended_trades(self, limit: int, agent: str | None = None) -> list[Valued]:
        if agent:
            return [valued(self, trade) for trade in self.ledger.ended(agent, limit=limit)]
        return trade_rows(self, "closed_at NOT NULL ORDER BY closed_at DESC, seq DESC LIMIT ?", limit)

    def story(self, trade_id: str) -> tuple[Story, list[Candle]]:
        try:
            story = trade_story(self.db, trade_id)
        except UnknownTrade as error:
            raise NotFound("There is no such trade.") from error
        return story, kept_candles(self.db, story.trade.id)

    def journal(self, agent: str, number: int) -> tuple[Session, str]:
        session = self.sessions.get(agent, number)
        if session is None:
            raise NotFound("There is no such session.")
        state = self.db.value("SELECT state FROM agents WHERE id = ? AND session = ?", agent, number)
        if state == "running" and self.live is None:
            state = "left running, but the desk is down"
        return session, render_journal(self, session, state or "ended")

    def tick(self, tick_id: int) -> TickInFull:
        if not self.db.row("SELECT 1 FROM ticks WHERE id = ?", tick_id):
            raise NotFound("There is no such tick.")
        tick = self.ticks.get(tick_id)
        earlier, later = (self.ticks.find(tick.agent, tick.session, tick.number + step) for step in (-1, 1))
        return TickInFull(tick, snapshot(self, tick), self.ticks.calls(tick_id), earlier, later)


def valued(record: Record, trade: Executor) -> Valued:
    price = record.engine.price(trade)
    return Valued(trade, price, trade.as_trade(price)["pnl"])


def trade_rows(record: Record, where: str, *values: object) -> list[Valued]:
    rows = record.db.rows(f"SELECT id FROM executors WHERE {where}", *values)
    return [valued(record, record.ledger.get(row["id"])) for row in rows]


def open_database(home: Home, clock: Clock) -> Database:
    """A home that holds only verdicts has none yet, and is shown with an empty one."""
    return Database(home.database if home.database.exists() else None, clock, read_only=True)


@contextmanager
def open_record(home: Home, clock: Clock, live: Live | None) -> Iterator[Record]:
    with closing(open_database(home, clock)) as db:
        db.execute("BEGIN")  # every query of a page sees the same moment
        yield Record(db, home, live)


class _Onlooker(Engine):
    """Values trades at the prices handed over, and can reach no broker."""

    def __init__(self, db: Database, live: Live) -> None:
        super().__init__(db, no_broker, costs=live.costs)
        self._prices = live.prices

    def price(self, executor: Executor) -> Decimal | None:
        return self._prices.get(executor.id) if executor.active else None

    def price_is_stale(self, executor: Executor) -> bool:
        return executor.id not in self._prices
