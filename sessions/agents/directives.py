"""The owner's instructions: for one tick, or kept as standing rules."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import TypeAdapter

from engine.errors import UserError
from engine.secrets import scrub
from engine.storage import Database

MAX_DIRECTIVE_CHARS = 8000
MAX_PENDING = 20
MAX_STANDING_RULES = 30


@dataclass(frozen=True, slots=True)
class Directive:
    id: int
    agent: str
    text: str
    state: Literal["pending", "delivered", "withdrawn"]
    standing: bool
    created_at: datetime
    tick_id: int | None


_DIRECTIVES = TypeAdapter(list[Directive])


class Directives:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, agent: str, text: str) -> Directive:
        with self._db.transaction():
            if len(self.pending(agent)) >= MAX_PENDING:
                raise UserError(
                    f"{MAX_PENDING} directives are waiting already. Start {agent}, or withdraw some."
                )
            directive = self._insert(agent, text, "pending")
            self._db.record("directive", agent, directive_id=directive.id, text=directive.text)
        return directive

    def add_rule(self, agent: str, text: str) -> Directive:
        """A standing rule that is never delivered as an order."""
        with self._db.transaction():
            return self.make_standing(self._insert(agent, text, "delivered").id)

    def make_standing(self, directive_id: int) -> Directive:
        directive = self.get(directive_id)
        if directive.state == "withdrawn":
            raise UserError("That directive was withdrawn. Send it again.")
        if not directive.standing:
            if len(self.standing(directive.agent)) >= MAX_STANDING_RULES:
                raise UserError(
                    f"An agent keeps up to {MAX_STANDING_RULES} standing rules. Withdraw one first."
                )
            with self._db.transaction():
                self._db.update("directives", directive_id, standing=True)
                self._db.record("rule_added", directive.agent, directive_id=directive_id, text=directive.text)
        return self.get(directive_id)

    def withdraw(self, directive_id: int) -> bool:
        """False when there is nothing left to withdraw."""
        directive = self.get(directive_id)
        if directive.state != "pending" and not directive.standing:
            return False
        with self._db.transaction():
            self._db.update("directives", directive_id, state="withdrawn", standing=False)
            self._db.record("directive_withdrawn", directive.agent, directive_id=directive_id)
        return True

    def deliver(self, directive_id: int, tick_id: int) -> None:
        sql = "UPDATE directives SET state = 'delivered', tick_id = ? WHERE id = ? AND state = 'pending'"
        self._db.execute(sql, tick_id, directive_id)

    def get(self, directive_id: int) -> Directive:
        found = self._select("id = ?", directive_id)
        if not found:
            raise UserError(f"There is no directive {directive_id}.")
        return found[0]

    def pending(self, agent: str) -> list[Directive]:
        return self._select("agent = ? AND state = 'pending' ORDER BY id", agent)

    def standing(self, agent: str) -> list[Directive]:
        return self._select("agent = ? AND standing ORDER BY id", agent)

    def recent(self, agent: str, limit: int = 20) -> list[Directive]:
        return self._select("agent = ? ORDER BY id DESC LIMIT ?", agent, limit)

    def _insert(self, agent: str, text: str, state: str) -> Directive:
        if not text.strip():
            raise UserError("The directive is empty. Write what the agent should do.")
        if len(text) > MAX_DIRECTIVE_CHARS:
            raise UserError(f"A directive is at most {MAX_DIRECTIVE_CHARS:,} characters. Shorten it.")
        text = scrub(text)
        now = self._db.clock.now()
        return self.get(self._db.insert("directives", agent=agent, text=text, state=state, created_at=now))

    def _select(self, where: str, *values: object) -> list[Directive]:
        rows = self._db.rows(f"SELECT * FROM directives WHERE {where}", *values)
        return _DIRECTIVES.validate_python(map(dict, rows))
