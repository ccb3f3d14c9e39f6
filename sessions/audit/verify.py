"""Walks the hash chain, and holds the rows and files against it."""

import base64
import hashlib
import json
import re
import zipfile
import zlib
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import aiosqlite

from engine.errors import UserError
from engine.home import Home
from engine.storage import to_json
from engine.storage.events import GENESIS, chain_hash
from engine.storage.read_only import connect_read_only
from engine.views.dumps import image_name
from sessions.audit.checks import ALTERED_BLOB, FIRST_FAULTS, KNOWN_FILES, UNKNOWN_ROWS
from sessions.audit.dump_files import DAMAGED, FOLDERS, FileHashes, archive_folder, loose_names
from sessions.audit.record import open_record

_NAMES_AT_ONCE = 5000


@dataclass(frozen=True, slots=True)
class Audit:
    events: int  # how far the chain holds
    head: str
    kept_head_at: int | None  # the event whose hash the owner kept
    problem: str | None

    @property
    def ok(self) -> bool:
        return self.problem is None


async def verify(home: Home, kept_head: str | None = None) -> Audit:
    prefix = None if kept_head is None else _hash_prefix(kept_head)
    with closing(FileHashes(home)) as files:
        async with open_record(home) as record:
            await record.execute("BEGIN")  # one moment of the record, whatever the desk adds meanwhile
            chain = await _walk(record, prefix)
            await _add_functions(record, home, files)
            problem = await _first_fault(record, chain.events) or chain.problem
            if prefix and chain.kept_head_at is None:
                problem = problem or (
                    f"No event has the hash {prefix}: the chain was rewritten or cut short, "
                    "or the hash is another desk's"
                )
            problem = problem or await _unknown_row(record)
            await record.rollback()
            problem = problem or await _unknown_file(record, home)
    return Audit(chain.events, chain.head, chain.kept_head_at, problem)


def _hash_prefix(typed: str) -> str:
    prefix = typed.strip().strip("`.…").lower()
    if not re.fullmatch(r"[0-9a-f]{8,64}", prefix):
        raise UserError("--head takes the hash from a digest: at least its first 8 digits, 0-9 and a-f.")
    return prefix


async def _walk(record: aiosqlite.Connection, prefix: str | None) -> Audit:
    count, head, kept_at = 0, GENESIS, None
    async with record.execute("SELECT seq, at, kind, agent, data, hash FROM events ORDER BY seq") as events:
        async for seq, at, kind, agent, data, stored in events:
            if seq != count + 1:
                return Audit(count, head, kept_at, f"Event {count + 1} is missing")
            if stored != chain_hash(head, seq, str(at), str(kind), agent and str(agent), str(data)):
                return Audit(count, head, kept_at, f"Event {seq} ({kind}, {at}) was altered")
            count, head = seq, stored
            if prefix and head.startswith(prefix):
                kept_at = seq
    return Audit(count, head, kept_at, None)


async def _first_fault(record: aiosqlite.Connection, sound_events: int) -> str | None:
    before, problem = sound_events + 1, None
    for sql in FIRST_FAULTS:
        for seq, fault in await record.execute_fetchall(sql, [before]):
            before, problem = seq, f"{fault} (event {seq})"
    return problem


async def _unknown_row(record: aiosqlite.Connection) -> str | None:
    for sql in UNKNOWN_ROWS:
        for (subject,) in await record.execute_fetchall(sql):
            return f"{subject} is not in the chain"
    for (blob,) in await record.execute_fetchall(ALTERED_BLOB):
        return f"The stored prompt or image {blob} was altered"
    return None


async def _unknown_file(record: aiosqlite.Connection, home: Home) -> str | None:
    for folder in FOLDERS:
        names = loose_names(home, folder)
        while batch := list(islice(names, _NAMES_AT_ONCE)):
            if unknown := await _strangers(record, folder, batch):
                return f"The file dump/{folder}/{unknown[0]} is not in the chain"
    for path in sorted(archive_folder(home).glob("[!.]*.zip")):
        try:
            with zipfile.ZipFile(path) as archive:
                members = [member for member in archive.namelist() if not member.endswith("/")]
        except DAMAGED:
            return f"The archive dump/archive/{path.name} was altered"
        strangers = [member for member in members if member.rpartition("/")[0] not in FOLDERS]
        for folder in FOLDERS:
            packed = [member.partition("/")[2] for member in members if member.startswith(f"{folder}/")]
            strangers += await _strangers(record, folder, packed)
        if strangers:
            return f"The file {strangers[0]} in dump/archive/{path.name} is not in the chain"
    return None


async def _strangers(record: aiosqlite.Connection, folder: str, names: list[str]) -> list[str]:
    sql = f"SELECT key FROM json_each(?) WHERE value NOT IN ({KNOWN_FILES[folder]}) ORDER BY value"
    return [names[index] for (index,) in await record.execute_fetchall(sql, [json.dumps(names)])]


async def _add_functions(record: aiosqlite.Connection, home: Home, files: FileHashes) -> None:
    await record.create_function("sha256", 1, _sha256)
    await record.create_function("image_names", 1, _image_names)
    await record.create_function("file_sha256", 3, files.sha256)
    await record.create_function("request_sha256", 1, partial(_request_sha256, home))


def _sha256(content: object) -> str:
    return hashlib.sha256(content if isinstance(content, bytes) else str(content).encode()).hexdigest()


def _image_names(images: Any) -> str | None:
    try:
        return to_json([image_name(image) for _, image in json.loads(images)])
    except (ValueError, TypeError):
        return None


def _request_sha256(home: Home, stored: Any) -> str | None:
    """Each image was set aside as a NUL and its hash. A function in a query needs its own connection."""
    try:
        first, *rest = zlib.decompress(stored).split(b"\x00")
        digest = hashlib.sha256(first)
        if rest:
            with closing(connect_read_only(home.database)) as blobs:
                for part in rest:
                    blob = part[:64].decode(errors="replace")
                    (content,) = blobs.execute("SELECT content FROM blobs WHERE id = ?", [blob]).fetchone()
                    digest.update(base64.b64encode(content) + part[64:])
    except (zlib.error, TypeError):
        return None  # it no longer unpacks, or an image of it is gone
    return digest.hexdigest()
