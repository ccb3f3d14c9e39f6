"""A copy of the home as it stood at one moment, taken while the desk runs."""

import asyncio
import os
import sqlite3
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from engine.errors import UserError
from engine.home import Home
from engine.storage.faults import explain
from engine.storage.read_only import connect_read_only
from engine.views.dumps import DRAFT
from sessions.audit.checks import KNOWN_FILES
from sessions.audit.dump_files import files_held_still, loose_path, written_whole
from sessions.audit.record import open_record, require_record


async def back_up(home: Home, target: Path, *, with_keys: bool = False) -> Sequence[str]:
    """Writes a .tar.gz that only its owner can read. Returns the names of the secret files in it."""
    require_record(home)
    if target.exists():
        raise UserError(f"{target} exists already. Give another name, or remove it.")
    # A later backup would take this one along, keys and all.
    if any(target.resolve().is_relative_to(copied.resolve()) for copied in (home.agents, home.dumps.parent)):
        raise UserError(f"{target.absolute()} is inside a folder that is backed up. Write it somewhere else.")
    try:
        with (
            files_held_still(home),
            tempfile.TemporaryDirectory(dir=target.parent, prefix=".signaldesk-") as scratch,
            written_whole(target, Path(scratch, "backup")) as file,
            tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as tar,
        ):
            return await _fill(tar, home, Home(Path(scratch)), with_keys)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if target.parent.is_dir() else "its folder is not there"
        raise UserError(f"The backup {target} could not be written ({cause}).") from error


async def _fill(tar: tarfile.TarFile, home: Home, copy: Home, with_keys: bool) -> list[str]:
    copy.create()
    await _copy_database(home.database, copy.database)
    tar.add(copy.data, str(copy.data.relative_to(copy.root)), recursive=False)
    _add(tar, copy, copy.database)
    # Only the files that the copied record knows: later ones would stand outside its chain.
    async with open_record(copy) as record:
        for folder, sql in KNOWN_FILES.items():
            async with record.execute(f"SELECT DISTINCT * FROM ({sql})") as names:
                async for (name,) in names:
                    _add(tar, home, loose_path(home, f"{folder}/{name}"))
    _add(tar, home, home.dumps / DRAFT)
    handled = {home.data, home.dumps, home.images, home.reports}
    for root in (home.agents, *sorted(set(home.dumps.parent.iterdir()) - handled)):
        for parent, _, files in os.walk(root, followlinks=True):
            for name in files:
                if with_keys or name != ".env":
                    _add(tar, home, Path(parent, name))
    return await _add_keys(tar, home, copy) if with_keys else []


async def _add_keys(tar: tarfile.TarFile, home: Home, copy: Home) -> list[str]:
    if home.telegram_session.exists():
        await _copy_database(home.telegram_session, copy.telegram_session)
    secrets = ((home, home.env_file), (copy, copy.telegram_session))
    for owner, path in secrets:
        _add(tar, owner, path)
    return [path.name for _, path in secrets if path.exists()]


async def _copy_database(source: Path, target: Path) -> None:
    def copy() -> None:
        with closing(connect_read_only(source)) as original, closing(sqlite3.connect(target)) as duplicate:
            original.backup(duplicate)

    try:
        await asyncio.to_thread(copy)
    except sqlite3.DatabaseError as error:
        raise UserError(f"{source} could not be copied: {explain(error)}") from error


def _add(tar: tarfile.TarFile, home: Home, path: Path) -> None:
    """A file may be archived already, or be a snapshot that has just been dropped."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        stat = os.fstat(file.fileno())
        entry = tarfile.TarInfo(str(path.relative_to(home.root)))
        entry.size, entry.mtime, entry.mode = stat.st_size, int(stat.st_mtime), 0o600
        tar.addfile(entry, file)
