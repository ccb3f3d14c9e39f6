"""The dumps, newest first, and their images: read from the database, never by path.

Text is found by reading, for a bounded time a request. That costs a tick nothing and the disk nothing,
and it finds parts of words in any script, which a word index does not.
"""

import time
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice

from bot.service.record import search
from bot.service.record.moment import NotFound, Record
from bot.service.record.posts import PostFilter, Told, matching_posts, told
from engine.storage import Database, Row
from feeds.photos import media_type
from feeds.posts import Post
from sessions.ticks.log import Tick

PAGE = 50
_STRETCH = 500
_SECONDS = 0.25
_FIRST_SIGHTS = 10
_POSTS_TRIED = 100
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
class FirstSight:
    """A post that holds the words, and the tick in which one agent first read them."""

    post: Post
    tick: Tick | None  # None where no agent did
    excerpt: str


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


def first_sights(record: Record, wanted: DumpFilter) -> tuple[list[FirstSight], bool]:
    """Of the newest posts with the text, and whether there are more. A post stays in many later dumps."""
    is_narrowed = wanted.agent or wanted.day
    keys = matching_posts(record, PostFilter(text=wanted.text, until=wanted.day))
    posts = told(record, list(islice(keys, _POSTS_TRIED if is_narrowed else _FIRST_SIGHTS + 1)))
    found = [
        sight
        for post in posts
        for sight in _sights(record, post, wanted.text)
        if not is_narrowed or _passes(sight.tick, wanted)
    ]
    return found[:_FIRST_SIGHTS], len(found) > _FIRST_SIGHTS or len(posts) == _POSTS_TRIED


def _sights(record: Record, one: Told, text: str) -> list[FirstSight]:
    holding = {post: words for post in one.versions if (words := search.excerpt([post.text], text))}
    firsts = (
        next((step for step in fate.steps if step.tick_id and step.post in holding), None)
        for fate in one.fates
    )
    seen = [
        FirstSight(step.post, record.ticks.get(step.tick_id or 0), holding[step.post])
        for step in firsts
        if step
    ]
    return seen or [FirstSight(post, None, words) for post, words in islice(holding.items(), 1)]


def _passes(tick: Tick | None, wanted: DumpFilter) -> bool:
    return bool(tick and wanted.agent in ("", tick.agent) and wanted.day in (None, tick.started_at.date()))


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
    first, end = search.between(wanted.day, wanted.day)
    cursor = db.value("SELECT at FROM dumps WHERE id = ?", before)
    return db.rows(
        f"SELECT id, at FROM dumps WHERE {'agent = ?1 AND' if wanted.agent else ''} "
        "at >= ?2 AND at <= ?3 AND (at < ?3 OR id < ?4) ORDER BY at DESC, id DESC LIMIT ?5",
        *(wanted.agent, first, min(end, cursor or end), before or 0, _STRETCH),
    )


def _matching(db: Database, ids: list[int], text: str) -> list[int]:
    """In the order given. It stops at one more than a page."""
    if not text:
        return ids
    sifted, values = search.sieve("text", text)
    sql = f"SELECT id FROM dumps WHERE id IN (SELECT value FROM json_each(?)) AND {sifted}"
    likely, wanted = {row["id"] for row in db.rows(sql, ids, *values)}, search.pattern(text)
    texts = ((one, db.value("SELECT text FROM dumps WHERE id = ?", one)) for one in ids if one in likely)
    return list(islice((one for one, whole in texts if wanted.search(whole)), PAGE + 1))


def _hits(db: Database, ids: list[int], text: str) -> list[Hit]:
    rows = db.rows(
        "SELECT dumps.id, dumps.agent, at, json_array_length(images), decision, dumps.text FROM dumps "
        "LEFT JOIN ticks ON ticks.id = tick_id WHERE dumps.id IN (SELECT value FROM json_each(?)) "
        "ORDER BY at DESC, dumps.id DESC",
        ids,
    )
    return [
        Hit(dump_id, agent, datetime.fromisoformat(at), images, decision, search.excerpt([whole], text))
        for dump_id, agent, at, images, decision, whole in rows
    ]
