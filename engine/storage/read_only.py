"""Connections that change nothing: not the file, not its schema, and not its folder."""

import os
import shutil
import sqlite3
from pathlib import Path

from engine.storage.schema import present_as_newest

_ROOM_FOR_A_LOG = 2**20


def connect_read_only(path: Path) -> sqlite3.Connection:
    """To any SQLite file, beside its writer or on a disk that takes no write."""
    if path.is_file() and not path.stat().st_size:
        # SQLite would take it for a new database, and delete the log beside it.
        raise sqlite3.DatabaseError("the file is empty")
    access = _access(path)
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?{access}", uri=True, isolation_level=None)
    if "vfs" in access:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
    return connection


def connect_to_record(path: Path) -> sqlite3.Connection:
    """Queries see this version's tables, whichever version wrote the file."""
    connection = connect_read_only(path)
    try:
        connection.execute("PRAGMA temp_store = MEMORY")
        present_as_newest(connection)
        connection.execute("PRAGMA query_only = ON")
    except BaseException:
        connection.close()
        raise
    return connection


def _access(path: Path) -> str:
    """SQLite reads a file in WAL mode through a log and an index beside it, and creates what is missing."""
    log, index = (path.resolve().with_name(f"{path.resolve().name}-{end}") for end in ("wal", "shm"))
    writable = os.access(path, os.W_OK) and os.access(log.parent, os.W_OK)
    if log.exists():
        return "mode=ro" if writable or index.exists() else "mode=ro&vfs=unix-none"
    if writable and shutil.disk_usage(log.parent).free >= _ROOM_FOR_A_LOG:
        return "mode=rw"  # `ro` would leave both files behind
    return "mode=ro&immutable=1"  # with no log, nobody has it open
