"""The dumps, newest first, and their images: read from the database, never by path.

Text is found by reading, for a bounded time a request. That costs a tick nothing and the disk nothing,
and it finds parts of words in any script, which a word index does not.
"""

import re
import time
from dataclasses import dataclass
from datetime import date, datetime

from bot.service.record.moment import NotFound, Record
from engine.storage import Database, Row
from feeds.photos import media_type

PAGE = 50
_STRETCH = 500
_SECONDS = 0.25
_CONTEXT_CHARS = 60
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")


@dataclass(frozen=True, slots=True)
class DumpFilter:
    agent: str = ""
    day: date | None = None
    text: str = ""


@dataclass(frozen=True, slots=True)
class Hit:
    id: int
    agent: str
    at: datetime
    images: int
    decision: str | None
    excerpt: str


@dataclass(frozen=True, slots=True)
class Found:
    hits: list[Hit]
    before: int | None = None  # where the next page begins, if there is one
    searched_to: datetime | None = None  # set when time ran out before the page was full


@dataclass(frozen=True, slots=True)
class StoredDump:
    name: str
    agent: str
    tick_id: int | None
    text: str
    earlier: int | None  # the same agent's
    later: int | None


def stored_dump(record: Record, dump_id: int) -> StoredDump:
    beside = "SELECT id FROM dumps WHERE agent = ? AND (at, id) {0} (?, ?) ORDER BY at {1}, id {1} LIMIT 1"
    row = record.db.row("SELECT name, agent, tick_id, text, at FROM dumps WHERE id = ?", dump_id)
    if row is None:
        raise NotFound("There is no such dump.")
    earlier = record.db.value(beside.format("<", "DESC"), row["agent"], row["at"], dump_id)
    later = record.db.value(beside.format(">", "ASC"), row["agent"], row["at"], dump_id)
    return StoredDump(row["name"], row["agent"], row["tick_id"], row["text"], earlier, later)


def stored_image(record: Record, hash_start: str) -> tuple[bytes, str]:
    """Its bytes and its media type."""
    content = record.db.value("SELECT content FROM blobs WHERE id >= ?1 AND id < ?1 || 'g'", hash_start)
    # Prompts are kept in the same table.
    if content is None or not content.startswith(_PICTURE_STARTS):
        raise NotFound("There is no such image.")
    return content, media_type(content)


def find_dumps(record: Record, wanted: DumpFilter, before: int | None) -> Found:
    return search_dumps(record.db, wanted, before)


def search_dumps(db: Database, wanted: DumpFilter, before: int | None, seconds: float = _SECONDS) -> Found:
    deadline, ids = time.monotonic() + seconds, []
    while stretch := _stretch(db, wanted, before):
        ids += _matching(db, [row["id"] for row in stretch], wanted.text)
        before = stretch[-1]["id"]
        if len(ids) > PAGE:
            return Found(_hits(db, ids[:PAGE], wanted.text), ids[PAGE - 1])
        if len(stretch) == _STRETCH and time.monotonic() >= deadline:
            return Found(_hits(db, ids, wanted.text), before, datetime.fromisoformat(stretch[-1]["at"]))
    return Found(_hits(db, ids, wanted.text))


def _stretch(db: Database, wanted: DumpFilter, before: int | None) -> list[Row]:
    """Read from an index alone. It takes one upper bound, so that a late page costs what the first does."""
    first, end = (f"{wanted.day}T", f"{wanted.day}U") if wanted.day else ("", "~")
    cursor = db.value("SELECT at FROM dumps WHERE id = ?", before)
    return db.rows(
        f"SELECT id, at FROM dumps WHERE {'agent = ?1 AND' if wanted.agent else ''} "
        "at >= ?2 AND at <= ?3 AND (at < ?3 OR id < ?4) ORDER BY at DESC, id DESC LIMIT ?5",
        *(wanted.agent, first, min(end, cursor or end), before or 0, _STRETCH),
    )


def _matching(db: Database, ids: list[int], text: str) -> list[int]:
    if not text:
        return ids
    # LIKE is the faster, but ignores the case of ASCII letters only.
    if all(char.isascii() or len(_cases(char)) == 1 for char in text):
        test, patterns = r"text LIKE ? ESCAPE '\'", ["%" + re.sub(r"[\\%_]", r"\\\g<0>", text) + "%"]
    else:
        sets = [char if char in "]^" else f"[{_cases(char)}]" for char in text]
        # GLOB is several times faster when a plain character follows its first star.
        starts = sets[:1] if text[0] in "*?[" else list(_cases(text[0]))
        patterns = [f"*{start}{''.join(sets[1:])}*" for start in starts]
        test = " OR ".join(["text GLOB ?"] * len(patterns))
    sql = f"SELECT id FROM dumps WHERE id IN (SELECT value FROM json_each(?)) AND ({test})"
    found = {row["id"] for row in db.rows(sql, ids, *patterns)}
    return [one for one in ids if one in found]


def _cases(char: str) -> str:
    return "".join({case for case in (char, char.lower(), char.upper()) if len(case) == 1})


def _hits(db: Database, ids: list[int], text: str) -> list[Hit]:
    rows = db.rows(
        "SELECT dumps.id, dumps.agent, at, json_array_length(images), decision, dumps.text FROM dumps "
        "LEFT JOIN ticks ON ticks.id = tick_id WHERE dumps.id IN (SELECT value FROM json_each(?)) "
        "ORDER BY at DESC, dumps.id DESC",
        ids,
    )
    return [
        Hit(dump_id, agent, datetime.fromisoformat(at), images, decision, _excerpt(whole, text))
        for dump_id, agent, at, images, decision, whole in rows
    ]


def _excerpt(whole: str, text: str) -> str:
    match = re.search(re.escape(text), whole, re.IGNORECASE) if text else None
    return whole[max(0, match.start() - _CONTEXT_CHARS) : match.end() + _CONTEXT_CHARS] if match else ""
