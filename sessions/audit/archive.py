"""Packs old dump files and their images into a zip a month. A file goes only once its copy is on disk."""

import hashlib
import os
import zipfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import aiosqlite

from engine.errors import UserError
from engine.home import Home
from sessions.audit.checks import LATEST_IMAGES
from sessions.audit.dump_files import DAMAGED, archive_path, files_held_still, loose_path, written_whole
from sessions.audit.record import open_record

_IN_USE = (
    "SELECT 'images/' || value FROM events, json_each(logged(data, 'images')) "
    "WHERE kind = 'dump' AND logged(data, 'name') >= :before"
)
_OLD_FILES = f"""
    SELECT * FROM (
        SELECT iif(kind = 'dump', 'mcp/', 'images/') || logged(data, 'name') AS member,
            logged(data, 'sha256') AS sha256, iif(kind = 'dump', logged(data, 'name'), at) AS moment
        FROM events WHERE kind = 'dump' OR seq IN ({LATEST_IMAGES})
    ) WHERE moment < :before AND member NOT IN ({_IN_USE})"""


@dataclass(frozen=True, slots=True)
class Packed:
    archive: Path
    files: int
    bytes_loose: int


async def archive(home: Home, before: date) -> list[Packed]:
    limit, done = {"before": before.isoformat()}, []
    async with open_record(home) as record:
        with files_held_still(home):
            sql = f"SELECT DISTINCT substr(moment, 1, 7) FROM ({_OLD_FILES}) ORDER BY 1"
            for (month,) in await record.execute_fetchall(sql, limit):
                sql = f"{_OLD_FILES} AND substr(moment, 1, 7) = :month"
                rows = await record.execute_fetchall(sql, limit | {"month": month})
                hashes = {member: sha256 for member, sha256, _ in rows if loose_path(home, member).exists()}
                if hashes:
                    done.append(_pack(home, archive_path(home, month), hashes))
                    await _remove_loose(record, home, set(hashes), limit)
    return done


def _pack(home: Home, path: Path, hashes: dict[str, str]) -> Packed:
    """The month's archive is written anew beside the old one, which a kill therefore never harms."""
    path.parent.mkdir(exist_ok=True)
    with (
        written_whole(path, path.with_name(".partial")) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        _carry_over(path, packed, hashes)
        loose = sum(_add(home, packed, member, sha256) for member, sha256 in hashes.items())
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return Packed(path, len(hashes), loose)


def _carry_over(path: Path, packed: zipfile.ZipFile, replaced: dict[str, str]) -> None:
    if not path.exists():
        return
    try:
        with zipfile.ZipFile(path) as earlier:
            for entry in earlier.infolist():
                if entry.filename not in replaced:
                    packed.writestr(entry, earlier.read(entry))
    except DAMAGED as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a backup.") from error


def _add(home: Home, packed: zipfile.ZipFile, member: str, sha256: str) -> int:
    path = loose_path(home, member)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise UserError(f"{path} was altered, so its month was not packed. See `signaldesk audit verify`.")
    packed.writestr(member, content)
    return len(content)


async def _remove_loose(
    record: aiosqlite.Connection, home: Home, members: set[str], limit: dict[str, str]
) -> None:
    """A running desk may have shown one of the images again while they were being packed."""
    async with record.execute(_IN_USE, limit) as in_use:
        async for (member,) in in_use:
            members.discard(member)
    for member in members:
        loose_path(home, member).unlink(missing_ok=True)
