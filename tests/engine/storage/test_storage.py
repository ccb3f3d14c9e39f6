import hashlib
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from engine.errors import UserError
from engine.secrets import describe, hide
from engine.storage import Database
from engine.storage.schema import migrate


def test_listeners_hear_only_what_was_committed_and_only_afterwards(db):
    heard = []
    db.subscribe(lambda event: heard.append((event.seq, event.kind)))
    with db.transaction():
        db.record("first")
        with pytest.raises(KeyError), db.transaction():
            db.record("undone")
            db.remember("key", 1)
            raise KeyError
        db.record("second")
        assert heard == []
    assert (heard, db.recall("key")) == ([(1, "first"), (2, "second")], None)


def test_one_commit_keeps_what_was_finished_when_the_work_fails(tmp_path, clock):
    path, heard = tmp_path / "desk.db", []
    with closing(Database(path, clock, durable=False)) as db, closing(sqlite3.connect(path)) as other:
        db.subscribe(lambda event: heard.append(event.kind))
        with pytest.raises(KeyError), db.one_commit():
            db.record("finished")
            assert (heard, other.execute("SELECT kind FROM events").fetchall()) == (["finished"], [])
            with db.transaction():
                db.record("undone")
                raise KeyError
        assert (heard, other.execute("SELECT kind FROM events").fetchall()) == (["finished"], [("finished",)])


def test_a_failing_listener_spoils_neither_the_commit_nor_the_others(db, caplog):
    heard = []
    db.subscribe(lambda event: 1 / 0)
    db.subscribe(heard.append)
    assert [db.record("kept")] == heard == db.events_after(0)
    assert "ZeroDivisionError" in caplog.text


def test_the_chain_runs_on_across_a_reopening(tmp_path, clock):
    for amount in ("1E+2", "0.000000010"):
        with closing(Database(tmp_path / "desk.db", clock, durable=False)) as db:
            db.record("paid", "alpha", amount=Decimal(amount))
            rows, mode = db.rows("SELECT * FROM events"), db.value("PRAGMA journal_mode")
    previous = "0" * 64
    for seq, amount in ((1, "100"), (2, "0.00000001")):
        text = f'{previous}\n{seq}\n2026-03-02T12:00:00.000000+00:00\npaid\nalpha\n{{"amount": "{amount}"}}'
        previous = hashlib.sha256(text.encode()).hexdigest()
        assert rows[seq - 1]["hash"] == previous
    assert mode == "wal"


def test_migrations_run_once_and_a_failed_one_changes_nothing(tmp_path):
    def upgraded():
        with closing(sqlite3.connect(tmp_path / "desk.db", isolation_level=None)) as connection:
            migrate(connection, tmp_path)
            return connection.execute("SELECT *, (SELECT * FROM pragma_user_version) FROM a").fetchall()

    (tmp_path / "001_a.sql").write_text("CREATE TABLE a (x); INSERT INTO a VALUES (1);")
    assert upgraded() == upgraded() == [(1, 1)]
    (tmp_path / "002_b.sql").write_text("UPDATE a SET x = x + 1; NONSENSE;")
    with pytest.raises(sqlite3.OperationalError):
        upgraded()
    (tmp_path / "002_b.sql").write_text("UPDATE a SET x = x + 1;")
    assert upgraded() == [(2, 2)]


def test_a_newer_or_a_foreign_database_is_refused_and_left_alone(tmp_path, clock):
    newer, foreign = tmp_path / "newer.db", tmp_path / "foreign.db"
    with closing(sqlite3.connect(newer)) as connection:
        connection.execute("PRAGMA user_version = 999")
    foreign.write_text("a shopping list\n" * 100)
    with pytest.raises(UserError, match=r"newer\.db.*Upgrade signaldesk"):
        Database(newer, clock)
    with pytest.raises(UserError, match=r"foreign\.db cannot be opened"):
        Database(foreign, clock)
    assert foreign.read_text() == "a shopping list\n" * 100


def test_a_secret_reaches_neither_the_log_of_events_nor_a_described_error(db):
    hide("storage-test-secret")
    assert db.record("alert", reason="storage-test-secret leaked").data == {"reason": "[hidden] leaked"}
    error = OSError("GET /storage-test-secret?a=1&signature=abc123\nfailed")
    assert describe(error) == "GET /[hidden]?a=1&signature=[hidden] failed"
