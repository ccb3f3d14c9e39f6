"""An agent's numbered sessions, and what each of them earned."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from engine.money import ZERO
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.terms import Mode


@dataclass(frozen=True, slots=True)
class Session:
    agent: str
    number: int
    mode: Mode
    started_at: datetime
    tick: int


class Sessions:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._db = ledger.db

    def get(self, agent: str, number: int) -> Session | None:
        return next(iter(self._select("agent = ? AND number = ?", agent, number)), None)

    def of(self, agent: str) -> list[Session]:
        """Newest first."""
        return self._select("agent = ? ORDER BY number DESC", agent)

    def create(self, agent: str, mode: Mode, above: int = 0) -> Session:
        newest = self._db.value("SELECT max(number) FROM sessions WHERE agent = ?", agent) or 0
        session = Session(agent, max(newest, above) + 1, mode, self._db.clock.now(), 0)
        self._db.insert(
            "sessions", agent=agent, number=session.number, mode=mode, started_at=session.started_at
        )
        return session

    def switch(self, previous: Session | None, session: Session) -> None:
        """From now on, what the agent realises counts for `session`."""
        now, agent = self._db.clock.now(), session.agent
        if previous:
            self._db.execute(
                "UPDATE session_spans SET ended_at = ?, realised_after = ? "
                "WHERE agent = ? AND ended_at IS NULL",
                *(now, self._ledger.realised(agent, previous.mode), agent),
            )
        before = self._ledger.realised(agent, session.mode)
        self._db.insert(
            "session_spans", agent=agent, session=session.number, began_at=now, realised_before=before
        )

    def realised(self, session: Session) -> Decimal:
        sql = "SELECT * FROM session_spans WHERE agent = ? AND session = ?"
        current = self._ledger.realised(session.agent, session.mode)
        spans = self._db.rows(sql, session.agent, session.number)
        return sum(
            (Decimal(span["realised_after"] or current) - Decimal(span["realised_before"]) for span in spans),
            ZERO,
        )

    def completed(self, session: Session, limit: int) -> list[Executor]:
        """The executors that closed while the session was current, newest first."""
        found: list[str] = []
        sql = "SELECT * FROM session_spans WHERE agent = ? AND session = ? ORDER BY id DESC"
        for span in self._db.rows(sql, session.agent, session.number):
            rows = self._db.rows(
                "SELECT id FROM executors WHERE agent = ? AND closed_at > ? AND closed_at <= ? "
                "AND +status = 'closed' ORDER BY closed_at DESC LIMIT ?",
                *(session.agent, span["began_at"], span["ended_at"] or "9", limit - len(found)),
            )
            found += [row["id"] for row in rows]
        return [self._ledger.get(executor_id) for executor_id in found]

    def _select(self, where: str, *values: object) -> list[Session]:
        rows = self._db.rows(f"SELECT * FROM sessions WHERE {where}", *values)
        return [Session(**{**row, "started_at": datetime.fromisoformat(row["started_at"])}) for row in rows]
