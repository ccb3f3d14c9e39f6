"""The stored record of ticks and of the tool calls made in them."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from engine.secrets import scrub
from engine.storage import Database, to_json

Origin = Literal["post", "directive", "heartbeat", "owner", "mcp"]
COMMAND_TOOLS = ("open_position", "close_position", "update_position", "create_executor", "stop_executor")
OPPOSITE_CALL = "opposite call"  # begins the result of an entry that only ended another trade
_TICK = (
    "id, agent, session, number, origin, state, started_at, "
    "dump_id, system_prompt, facts, decision, text, reasoning, error"
)
_CALL = "tool, args, result, ok, at, trade_id, version_id, tick_id"
_ENDED_IN_SESSION = "agent = ? AND session = ? AND state != 'running' ORDER BY number DESC LIMIT ?"
_LAST_DONE = "agent = ? AND id < ? AND state = 'done' AND origin != 'mcp' ORDER BY id DESC LIMIT 1"


@dataclass(frozen=True, slots=True)
class Tick:
    id: int
    agent: str
    session: int
    number: int
    origin: Origin
    state: Literal["running", "done", "failed"]
    started_at: datetime
    dump_id: int | None
    system_prompt: str | None  # blob id
    facts_json: str
    decision: str  # written by the desk from the tool calls, never by the model
    text: str
    reasoning: str
    error: str | None

    @property
    def facts(self) -> dict[str, Any]:
        """What the status was made from; see `Status.facts`."""
        return _facts(self.facts_json)

    @property
    def words(self) -> str:
        """Why it failed, if it did, and then all that its decider said."""
        return "\n\n".join(dict.fromkeys(filter(None, (self.error, self.reasoning or self.text))))


@dataclass(frozen=True, slots=True)
class ToolCall:
    tool: str
    args: Any
    result: str
    ok: bool
    at: datetime
    trade_id: str | None = None
    version_id: int | None = None  # the post that it answers
    tick_id: int | None = None

    @property
    def opens(self) -> bool:
        return self.tool in ("open_position", "create_executor")

    @property
    def closes(self) -> bool:
        return self.tool in ("close_position", "stop_executor")


class TickLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def begin(self, agent: str, session: int, origin: Origin) -> Tick:
        with self._db.transaction():
            sql = "UPDATE sessions SET tick = tick + 1 WHERE agent = ? AND number = ? RETURNING tick"
            number = self._db.rows(sql, agent, session)[0]["tick"]
            place = {"agent": agent, "session": session, "number": number}
            now = self._db.clock.now()
            return self.get(self._db.insert("ticks", **place, origin=origin, state="running", started_at=now))

    def note_input(
        self, tick: Tick, dump_id: int | None, system_prompt: str | None, facts: dict[str, Any]
    ) -> None:
        with self._db.transaction():
            prompt = system_prompt and self._db.put_blob(system_prompt.encode())
            inputs, stored = {"dump_id": dump_id, "system_prompt": prompt}, to_json(facts)
            self._db.update("ticks", tick.id, **inputs, facts=stored)
            digest = hashlib.sha256(stored.encode()).hexdigest()
            self._db.record("tick_input", tick.agent, tick_id=tick.id, **inputs, sha256=digest)

    def note_call(self, tick: Tick, call: ToolCall) -> None:
        facts = {"tool": call.tool, "result": call.result, "ok": call.ok, "trade_id": call.trade_id}
        with self._db.transaction():
            self._db.insert(
                "tool_calls",
                agent=tick.agent,
                tick_id=tick.id,
                at=call.at,
                args=scrub(to_json(call.args)),
                version_id=call.version_id,
                **facts,
            )
            self._db.record("tool_call", tick.agent, tick_id=tick.id, args=call.args, **facts)

    def end(
        self, tick: Tick, *, decision: str, text: str = "", reasoning: str = "", error: str | None = None
    ) -> Tick:
        words = {"decision": decision, "text": scrub(text), "reasoning": scrub(reasoning), "error": error}
        with self._db.transaction():
            self._db.update("ticks", tick.id, state="failed" if error else "done", **words)
            place = {"tick_id": tick.id, "session": tick.session, "tick": tick.number, "origin": tick.origin}
            self._db.record("tick_failed" if error else "tick", tick.agent, **place, **words)
        return self.get(tick.id)

    def get(self, tick_id: int) -> Tick:
        return self._ticks("id = ?", tick_id)[0]

    def find(self, agent: str, session: int, number: int) -> Tick | None:
        return next(
            iter(self._ticks("agent = ? AND session = ? AND number = ?", agent, session, number)), None
        )

    def of_session(self, agent: str, session: int, limit: int) -> list[Tick]:
        """Ended ticks, newest first."""
        return self._ticks(_ENDED_IN_SESSION, agent, session, limit)

    def ids_of_session(self, agent: str, session: int, limit: int) -> list[int]:
        rows = self._db.rows(f"SELECT id FROM ticks WHERE {_ENDED_IN_SESSION}", agent, session, limit)
        return [row["id"] for row in rows]

    def last_words(self, agent: str, limit: int) -> list[Tick]:
        """The latest finished ticks in which something was said, newest first."""
        recent = "SELECT id FROM ticks WHERE agent = ? ORDER BY id DESC LIMIT 50"
        said = "state = 'done' AND (reasoning != '' OR text != '')"
        return self._ticks(f"id IN ({recent}) AND {said} ORDER BY id DESC LIMIT ?", agent, limit)

    def latest(self, agent: str, limit: int) -> list[Tick]:
        return self._ticks("agent = ? ORDER BY id DESC LIMIT ?", agent, limit)

    def last_done(self, agent: str, before: int = 2**62) -> Tick | None:
        """The agent's own last finished tick. What an MCP client did does not count."""
        return next(iter(self._ticks(_LAST_DONE, agent, before)), None)

    def unfinished(self, agent: str) -> list[Tick]:
        return [tick for tick in self.latest(agent, 100) if tick.state == "running"]

    def calls(self, tick_id: int) -> list[ToolCall]:
        return self._calls("tick_id = ? ORDER BY id", tick_id)

    def calls_on(self, trade_id: str) -> list[ToolCall]:
        return self._calls("trade_id = ? ORDER BY id", trade_id)

    def recent_commands(self, agent: str, limit: int) -> list[ToolCall]:
        where = "agent = ? AND tool IN (SELECT value FROM json_each(?)) ORDER BY id DESC LIMIT ?"
        return self._calls(where, agent, COMMAND_TOOLS, limit)

    def commands_of_failed_attempts(self, tick: Tick) -> list[ToolCall]:
        """Those of the failed ticks that this one retries, oldest first."""
        done = self._db.value(f"SELECT id FROM ticks WHERE {_LAST_DONE}", tick.agent, tick.id) or 0
        if done == tick.id - 1:
            return []
        attempts = "SELECT id FROM ticks WHERE agent = ? AND id > ? AND id < ? AND origin != 'mcp'"
        where = f"tick_id IN ({attempts}) AND tool IN (SELECT value FROM json_each(?)) ORDER BY id"
        return self._calls(where, tick.agent, done, tick.id, COMMAND_TOOLS)

    def _ticks(self, where: str, *values: object) -> list[Tick]:
        return [_tick(*row) for row in self._db.rows(f"SELECT {_TICK} FROM ticks WHERE {where}", *values)]

    def _calls(self, where: str, *values: object) -> list[ToolCall]:
        return [
            _call(*row) for row in self._db.rows(f"SELECT {_CALL} FROM tool_calls WHERE {where}", *values)
        ]


@lru_cache(maxsize=64)  # each status reads the latest ticks again
def _tick(*cells: Any) -> Tick:
    tick_id, agent, session, number, origin, state, started_at, *rest = cells
    return Tick(tick_id, agent, session, number, origin, state, datetime.fromisoformat(started_at), *rest)


@lru_cache(maxsize=64)
def _call(tool: str, args: str, result: str, ok: int, at: str, *links: Any) -> ToolCall:
    return ToolCall(tool, json.loads(args), result, bool(ok), datetime.fromisoformat(at), *links)


@lru_cache(maxsize=64)
def _facts(stored: str) -> dict[str, Any]:
    facts: dict[str, Any] = json.loads(stored)
    return facts
