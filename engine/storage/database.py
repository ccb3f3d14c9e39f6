"""The connection, its transactions and the event log.

Calls are synchronous on purpose: no `await` can fall inside a transaction, so a check and the write
that it allows are atomic without a lock.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from engine.clock import Clock
from engine.errors import UserError
from engine.secrets import scrub
from engine.storage.encoding import stamp, to_column, to_json
from engine.storage.events import GENESIS, Event, chain_hash
from engine.storage.faults import explain
from engine.storage.kinds import Facts
from engine.storage.read_only import connect_to_record
from engine.storage.schema import migrate

log = logging.getLogger(__name__)
Row = sqlite3.Row

_LAST_SEQ = 2**63 - 1
_STORED_AS_IS = frozenset((str, int, bool, bytes, float, type(None)))
_ONE_COMMIT_CACHE_KB = 32_000


class Database:
    def __init__(
        self, path: Path | None, clock: Clock, *, durable: bool = True, read_only: bool = False
    ) -> None:
        """With no path it lives in memory. A replay can be run again, so it need not be durable.

        With `read_only` the file is left exactly as it is. A connection belongs to the thread that made it.
        """
        self.path = path
        self.clock = clock
        self._depth = 0
        self._unpublished: list[Event] = []
        self._listeners: list[Callable[[Event], None]] = []
        self._rollback_hooks: list[Callable[[], None]] = []
        try:
            self._connection = connect_to_record(path) if path and read_only else _connect(path, durable)
        except (sqlite3.DatabaseError, UserError) as error:
            raise UserError(f"{path} cannot be opened: {explain(error)}") from error
        self._connection.row_factory = Row
        self._connection.execute(f"PRAGMA query_only = {read_only}")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Nested blocks are savepoints; listeners hear of events after the outer commit."""
        outermost = not self._connection.in_transaction
        events_before = len(self._unpublished)
        self._connection.execute("BEGIN IMMEDIATE" if outermost else "SAVEPOINT nested")
        self._depth += 1
        try:
            yield
            self._connection.execute("COMMIT" if outermost else "RELEASE nested")
        except BaseException:
            self._roll_back(outermost)
            del self._unpublished[events_before:]
            raise
        finally:
            self._depth -= 1
        if self._depth == 0:
            self._publish()

    @contextmanager
    def one_commit(self) -> Iterator[None]:
        """Transactions inside it behave as ever, but reach the file together, however the block ends.

        A crash loses them all, so it is only for work that can be run again.
        """
        self._connection.execute(f"PRAGMA cache_size = -{_ONE_COMMIT_CACHE_KB}")  # or pages spill meanwhile
        self._connection.execute("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            self._connection.commit()

    def execute(self, sql: str, *values: object) -> sqlite3.Cursor:
        try:
            if _STORED_AS_IS.issuperset(map(type, values)):
                return self._connection.execute(sql, values)
            return self._connection.execute(sql, [*map(to_column, values)])
        except sqlite3.OperationalError:
            if not self._depth and not self._connection.in_transaction:
                self._roll_back(outermost=True)  # a lone statement is a transaction too
            raise

    def rows(self, sql: str, *values: object) -> list[Row]:
        return self.execute(sql, *values).fetchall()

    def row(self, sql: str, *values: object) -> Row | None:
        found: Row | None = self.execute(sql, *values).fetchone()
        return found

    def value(self, sql: str, *values: object) -> Any:
        found = self.execute(sql, *values).fetchone()
        return None if found is None else found[0]

    def insert(self, table: str, /, **columns: object) -> int:
        marks = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        return self.execute(sql, *columns.values()).lastrowid or 0

    def update(self, table: str, row_id: int | str, /, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", *columns.values(), row_id)

    def recall(self, key: str, default: Any = None) -> Any:
        """A small stored value, such as a cursor."""
        stored = self.value("SELECT value FROM memory WHERE key = ?", key)
        return default if stored is None else json.loads(stored)

    def remember(self, key: str, value: object) -> None:
        self.execute("INSERT OR REPLACE INTO memory (key, value) VALUES (?, ?)", key, to_json(value))

    def put_blob(self, content: bytes) -> str:
        """Stores bytes once, under their SHA-256."""
        digest = hashlib.sha256(content).hexdigest()
        self.execute("INSERT OR IGNORE INTO blobs (id, content) VALUES (?, ?)", digest, content)
        return digest

    def blob(self, digest: str) -> bytes:
        content: bytes | None = self.value("SELECT content FROM blobs WHERE id = ?", digest)
        if content is None:
            raise UserError(f"The database has no content {digest}. Restore it from a backup.")
        return content

    def announce(self, facts: Facts, agent: str | None = None) -> Event:
        """An optional field is stored only where it is set."""
        said = {key: one for key, one in vars(facts).items() if one is not getattr(type(facts), key, ...)}
        said.pop("kind", None)
        return self.record(vars(facts)["kind"], agent, **said)

    def record(self, kind: str, agent: str | None = None, /, **data: object) -> Event:
        """Appends to the log, inside the caller's transaction if there is one."""
        # It is one statement, so inside a transaction it needs no savepoint.
        with nullcontext() if self._depth else self.transaction():
            last_seq, previous = self.head()
            now = self.clock.now()
            seq, at, text = last_seq + 1, stamp(now), scrub(to_json(data))
            digest = chain_hash(previous, seq, at, kind, agent, text)
            sql = "INSERT INTO events (seq, at, kind, agent, data, hash) VALUES (?, ?, ?, ?, ?, ?)"
            self.execute(sql, seq, at, kind, agent, text, digest)
            event = Event(seq, now, kind, agent, json.loads(text), digest)
            self._unpublished.append(event)
        return event

    def head(self) -> tuple[int, str]:
        """The number and hash of the newest event."""
        last = self.row("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1")
        return (last["seq"], last["hash"]) if last else (0, GENESIS)

    def events_after(self, seq: int, limit: int = 1000) -> list[Event]:
        rows = self.rows("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?", seq, limit)
        return [Event.from_row(row) for row in rows]

    def latest_events(self, agent: str | None, kind: str, limit: int) -> list[Event]:
        sql = "SELECT * FROM events WHERE agent IS ? AND seq BETWEEN ? AND ? AND kind = ? ORDER BY seq DESC"
        rows: list[sqlite3.Row] = []
        for span in reversed(self.names_of(agent)):
            rows += self.rows(f"{sql} LIMIT ?", *span, kind, limit - len(rows))
        return [Event.from_row(row) for row in rows]

    def names_of(self, agent: str | None) -> list[tuple[str | None, int, int]]:
        """Each name that its events carry, oldest first, with the first and last event that can."""
        spans = self.recall(f"names:{agent}") if agent else None
        return [tuple(span) for span in spans or [(agent, 0, _LAST_SEQ)]]

    def pass_name_on(self, old: str, new: str) -> None:
        """The old name's events so far are the new one's. A later agent of the old name has none of them."""
        *earlier, (_, first, _) = self.names_of(old)
        former = [*(name for name, _, _ in earlier), old]
        seq = self.record("agent_renamed", new, former=former).seq
        self.remember(f"names:{new}", [*earlier, (old, first, seq - 1), (new, seq, _LAST_SEQ)])
        self.remember(f"names:{old}", [(old, seq, _LAST_SEQ)])

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        """A wake-up after each commit. Whoever must not miss an event keeps a cursor as well."""
        self._listeners.append(listener)

    def on_rollback(self, hook: Callable[[], None]) -> None:
        self._rollback_hooks.append(hook)

    def _roll_back(self, outermost: bool) -> None:
        # SQLite has already rolled back after some errors, such as a full disk.
        if self._connection.in_transaction:
            if outermost:
                self._connection.execute("ROLLBACK")
            else:
                self._connection.execute("ROLLBACK TO nested")
                self._connection.execute("RELEASE nested")
        for hook in self._rollback_hooks:
            hook()

    def _publish(self) -> None:
        events, self._unpublished = self._unpublished, []
        for event in events:
            for listener in self._listeners:
                try:
                    listener(event)
                except Exception:
                    # The commit stands, so its caller must not be told that it failed.
                    log.exception("A listener failed on event %s", event.seq)


def _connect(path: Path | None, durable: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(path or ":memory:", isolation_level=None, cached_statements=512)
    try:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA temp_store = MEMORY")  # or savepoints spill to a file
        migrate(connection)
    except BaseException:
        connection.close()
        raise
    return connection
