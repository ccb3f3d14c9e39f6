"""Brings a database up to this version's schema, one numbered script at a time."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

from engine.errors import UserError

MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(connection: sqlite3.Connection, folder: Path = MIGRATIONS) -> None:
    for version, path in _pending(connection, folder):
        script = path.read_text(encoding="utf-8")
        connection.executescript(f"BEGIN IMMEDIATE;\n{script}\nPRAGMA user_version = {version};\nCOMMIT;")


def present_as_newest(connection: sqlite3.Connection) -> None:
    """Views in this connection's memory stand in for the tables and columns that an older file lacks."""
    if not _pending(connection, MIGRATIONS):
        return
    if not _columns(connection, "events"):
        raise sqlite3.DatabaseError("the file holds no record")
    for table, newest in _newest_tables().items():
        stored = _columns(connection, table)
        if newest.keys() - stored.keys():
            shown = (f'"{name}"' if name in stored else f'{newest[name]} AS "{name}"' for name in newest)
            rows = f"FROM main.{table}" if stored else "WHERE 0"
            connection.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(shown)} {rows}")


def _pending(connection: sqlite3.Connection, folder: Path) -> list[tuple[int, Path]]:
    scripts = {int(path.name.partition("_")[0]): path for path in folder.glob("*.sql")}
    (current,) = connection.execute("PRAGMA user_version").fetchone()
    if current > max(scripts):
        raise UserError(
            f"The database has schema {current}, and this signaldesk knows up to {max(scripts)}. "
            "Upgrade signaldesk."
        )
    return sorted(script for script in scripts.items() if script[0] > current)


@cache
def _newest_tables() -> dict[str, dict[str, str]]:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as empty:
        migrate(empty)
        tables = empty.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {table: _columns(empty, table) for (table,) in tables}


def _columns(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """Each with its default, as SQL."""
    sql = "SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info(?, 'main')"
    return dict(connection.execute(sql, [table]))
