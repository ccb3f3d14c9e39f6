"""What a page is built from: one moment of the database, and what only a running desk knows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal

from engine.clock import Clock
from engine.home import Home
from engine.risk.gate import Engine
from engine.storage import Database
from engine.trading.broker import no_broker
from engine.trading.executors import Executor
from sessions.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Live:
    """Copied on the desk's loop, so that the thread which builds a page shares nothing with it."""

    prices: Mapping[str, Decimal]  # by trade id; stale ones are left out
    agents: Sequence[str]
    problems: Mapping[str, str]


class Record(Workspace):
    def __init__(self, db: Database, home: Home, live: Live | None) -> None:
        super().__init__(_Onlooker(db, live.prices if live else {}), None)
        self.viewed_home = home  # the workspace is given none, so that it writes nothing
        self.live = live
        self.ledger = self.engine.ledger

    def agent_names(self) -> list[str]:
        stored = {row["id"] for row in self.db.rows("SELECT id FROM agents")}
        return sorted(stored.union(self.live.agents if self.live else ()))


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

    def __init__(self, db: Database, prices: Mapping[str, Decimal]) -> None:
        super().__init__(db, no_broker)
        self._prices = prices

    def price(self, executor: Executor) -> Decimal | None:
        return self._prices.get(executor.id) if executor.active else None
