"""The database, opened for a long read beside a running desk."""

import json
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from typing import Any

import aiosqlite

from engine.errors import UserError
from engine.home import Home
from engine.storage import to_json
from engine.storage.faults import explain
from engine.storage.read_only import connect_to_record

_ROWS_AT_ONCE = 64


def require_record(home: Home) -> None:
    if not home.database.is_file():
        raise UserError(
            f"{home.root} holds no record: {home.database.relative_to(home.root)} is not there. "
            "Check the folder. `signaldesk run` starts a new desk, or says how to recover a lost record."
        )


@asynccontextmanager
async def open_record(home: Home) -> AsyncIterator[aiosqlite.Connection]:
    """Read-only, and never migrated. Its SQL can call `logged(data, 'a.b')` on an event's data."""
    require_record(home)
    try:
        async with aiosqlite.Connection(partial(connect_to_record, home.database), _ROWS_AT_ONCE) as record:
            # Text that was altered into other bytes must be named, not end the read.
            record.text_factory = lambda stored: stored.decode(errors="replace")
            await record.create_function("logged", 2, _logged, deterministic=True)
            yield record
    except sqlite3.DatabaseError as error:
        raise UserError(f"{home.database} cannot be read: {explain(error)}") from error


def _logged(data: str, path: str) -> Any:
    """As a column would hold it. SQLite's own JSON reader stops at a NUL, which a note may hold."""
    value = _parsed(data)
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return to_json(value) if isinstance(value, dict | list) or path == "args" else value


@lru_cache(maxsize=1)
def _parsed(data: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, TypeError):
        return None  # the walk along the chain names this event
