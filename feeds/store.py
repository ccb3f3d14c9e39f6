"""Turns messages into posts, keeps every version, and reads them back."""

import copy
import hashlib
import json
import re
import unicodedata
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from engine.storage import Database, Row, kinds, to_json
from feeds.channels import Channels
from feeds.errors import FeedError
from feeds.photos import prepare_photo
from feeds.posts import MAX_POST_CHARS, WINDOW, Author, Change, Channel, Message, Post, thread_of
from feeds.struck import unmarked
from feeds.voices import ADMINS, Voices

# "BTC long" can be a new call an hour later. The same prices, digit for digit, are the same call all day.
_REPOST_WITHOUT_PRICES = timedelta(minutes=10)
_REPOST_WITH_PRICES = timedelta(hours=24)
_NUMBER = re.compile(r"\d[\d.,]*")
_LATEST = "number = ? AND latest"
_AUTHORS = "(SELECT value FROM json_each(?))"
_COUNTS = (
    f"((by_admin AND ?) OR CAST(author_id AS TEXT) IN {_AUTHORS} OR '@' || author_username IN {_AUTHORS}) "
    "AND (? OR topic IN (SELECT value FROM json_each(?)))"
)
_POST_COLUMNS = (
    *("id", "number", "version", "change", "context", "album", "posted_at", "seen_at", "text", "images"),
    *("reply_to", "repost_of", "author_id", "author_username", "author_name", "by_admin", "topic"),
)
_POSTS = f"SELECT {', '.join(_POST_COLUMNS)} FROM post_versions WHERE channel_id = ?"
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class _Picture:
    """A message's picture. Each source has its own key for it, and its own bytes."""

    keys: dict[str, str] = field(default_factory=dict)  # by source
    image: str | None = None
    refused: bool = False

    @classmethod
    def of(cls, known: Row | None) -> "_Picture":
        return cls(image=known["image"], **json.loads(known["photo_key"])) if known else cls()

    @property
    def columns(self) -> tuple[str, str | None]:
        return to_json({"keys": self.keys, "refused": self.refused}), self.image

    @property
    def settled(self) -> bool:
        return self.refused or self.image is not None

    def named(self, key: str) -> "_Picture":
        """Only a source that changes its own key tells of another picture."""
        source = key.partition(":")[0] if ":" in key else ""
        if self.keys.get(source, key) != key:
            return _Picture({source: key})
        return replace(self, keys={**self.keys, source: key})


class PostStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.channels = Channels(db)
        self._voices: Voices | None = None

    def heard_by(self, voices: Voices) -> "PostStore":
        """As one agent reads it: a group's other messages are not there, even as a reply's parent."""
        view = copy.copy(self)
        view._voices = voices
        return view

    def add(self, channel_id: int, message: Message, *, context: bool = False) -> Post | None:
        """Returns the new version, or None when the message changes nothing. The channel must be saved.

        Sources that can deliver the same message write their photo keys as `source:key`.
        """
        known = self._message(channel_id, message.number)
        if known and known["deleted"]:
            return None  # Telegram restores nothing, so this copy is a late one.
        if known and message.author and message.author.id:
            self._fill_in_author(channel_id, known["post_number"], message)
        if known and not context and message.previewed != known["previewed"]:
            with self._db.transaction():
                return self._take_over(channel_id, message, known)
        if known and (context or _edit_order(message, known) < 0):
            if message.photo is None or message.photo_key is None:
                return None
            return self.add_photo(channel_id, message.number, message.photo_key, message.photo)
        with self._db.transaction():
            return self._write(channel_id, message, known, context)

    def add_photo(self, channel_id: int, number: int, photo_key: str, content: bytes) -> Post | None:
        """Completes a message that was stored before its picture came."""
        known = self._message(channel_id, number)
        picture = _Picture.of(known)
        if known is None or known["deleted"] or picture.settled or photo_key not in picture.keys.values():
            return None
        with self._db.transaction():
            picture = self._filled(picture, content, channel_id, number)
            sql = "UPDATE messages SET photo_key = ?, image = ? WHERE channel_id = ? AND number = ?"
            self._db.execute(sql, *picture.columns, channel_id, number)
            if picture.refused:
                return None
            return self._add_version(channel_id, known["post_number"], None, context=True)

    def mark_deleted(self, channel_id: int, number: int) -> Post | None:
        known = self._message(channel_id, number)
        if known is None or known["deleted"]:
            return None
        with self._db.transaction():
            sql = "UPDATE messages SET deleted = 1 WHERE channel_id = ? AND number = ?"
            self._db.execute(sql, channel_id, number)
            return self._add_version(channel_id, known["post_number"], None, context=True)

    def has_message(self, channel_id: int, number: int) -> bool:
        return self._message(channel_id, number) is not None

    def has_photo(self, channel_id: int, number: int, photo_key: str) -> bool:
        """True when a source can skip the download."""
        return _Picture.of(self._message(channel_id, number)).named(photo_key).settled

    def message_numbers_from(self, channel_id: int, first: int) -> list[int]:
        """The channel's messages from this number on that are not known to be deleted."""
        sql = "SELECT number FROM messages WHERE channel_id = ? AND number >= ? AND NOT deleted"
        return [row["number"] for row in self._db.rows(sql, channel_id, first)]

    def message_numbers(self, channel_id: int, post_number: int) -> list[int]:
        """The messages of a post that are not known to be deleted."""
        return [part["number"] for part in self._parts(channel_id, post_number)]

    def get(self, channel_id: int, number: int) -> Post | None:
        """The newest version of the post that holds this message."""
        holder = "SELECT post_number FROM messages WHERE channel_id = ? AND number = ?"
        found = self._select(f"number = ({holder}) AND latest", channel_id, channel_id, number)
        return found[0] if found else None

    def parent(self, post: Post) -> Post | None:
        return None if post.reply_to is None else self.get(post.channel.id, post.reply_to)

    def above(self, post: Post) -> list[Post]:
        """The posts that this one replies to, nearest first, as far as they are stored."""
        return thread_of(post, self.parent)[1:]

    def version(self, version_id: int) -> Post:
        channel_id = self._db.value("SELECT channel_id FROM post_versions WHERE id = ?", version_id)
        return self._select("id = ?", channel_id, version_id)[0]

    def versions(self, channel_id: int, number: int) -> list[Post]:
        return self._select("number = ? ORDER BY version", channel_id, number)

    def reposts(self, channel_id: int, number: int) -> list[Post]:
        return self._select("number > ? AND repost_of = ? AND latest", channel_id, number, number)

    def window(self, channel_id: int, ending_at: int | None = None) -> list[Post]:
        """The posts that end at this number, or at the newest one; newest first."""
        last = 2**62 if ending_at is None else ending_at
        where = "number <= ? AND latest AND change != 'deleted' ORDER BY number DESC LIMIT ?"
        return self._select(where, channel_id, last, WINDOW)

    def arrived_after(self, channel_id: int, version_id: int, limit: int) -> list[Post]:
        """Versions that wake an agent, oldest first."""
        return self._select("id > ? AND NOT context ORDER BY id LIMIT ?", channel_id, version_id, limit)

    def posted_since(self, channel_id: int, moment: datetime) -> list[Post]:
        return self._select("posted_at >= ? AND latest ORDER BY posted_at DESC, id DESC", channel_id, moment)

    def newest_version_id(self) -> int:
        return self._db.value("SELECT max(id) FROM post_versions") or 0

    def _select(self, where: str, channel_id: int, *values: object) -> list[Post]:
        if not (rows := self._db.rows(f"{_POSTS} AND {where}", channel_id, *values)):
            return []
        channel = self.channels.get(channel_id)
        if channel.group and self._voices:
            counted = self._counted(channel, self._voices)
            rows = self._db.rows(f"{_POSTS} AND {_COUNTS} AND {where}", channel_id, *counted, *values)
        return [_post(channel, *row) for row in rows]

    def _counted(self, group: Channel, voices: Voices) -> tuple[object, ...]:
        topics = voices.topics_of(self.channels.references(group.id)) if group.forum else None
        return ADMINS in voices.authors, voices.authors, voices.authors, topics is None, topics or ()

    def _fill_in_author(self, channel_id: int, number: int, message: Message) -> None:
        """Older homes hold a group's posts without their authors."""
        sql = "SELECT id FROM post_versions WHERE channel_id = ? AND number = ? AND author_id IS NULL"
        for row in self._db.rows(sql, channel_id, number):
            self._db.update("post_versions", row["id"], **_origin(message))

    def _message(self, channel_id: int, number: int) -> Row | None:
        return self._db.row("SELECT * FROM messages WHERE channel_id = ? AND number = ?", channel_id, number)

    def _parts(self, channel_id: int, post_number: int) -> list[Row]:
        sql = "SELECT * FROM messages WHERE channel_id = ? AND post_number = ? AND NOT deleted"
        return sorted(self._db.rows(sql, channel_id, post_number), key=lambda part: part["number"])

    def _post_number(self, channel_id: int, message: Message) -> int:
        sql = "SELECT post_number FROM messages WHERE channel_id = ? AND album = ?"
        sibling: int | None = (
            None if message.album is None else self._db.value(sql, channel_id, message.album)
        )
        return message.number if sibling is None else sibling

    def _take_over(self, channel_id: int, message: Message, known: Row) -> Post | None:
        """A previewed message comes from an account or the bot, or the other way round.

        The two differ in spacing, in their pictures and in which part of an album has the caption.
        None of that is an edit.
        """
        text, (post,) = _readable(message.text), self._select(_LATEST, channel_id, known["post_number"])
        same = {_gist(known["text"]), _gist(post.text), *([""] if post.album else [])}
        if message.edited_at and _gist(text) not in same:
            sql = "UPDATE messages SET text = '' WHERE channel_id = ? AND post_number = ? AND previewed = ?"
            self._db.execute(sql, channel_id, post.number, known["previewed"])
            return self._write(channel_id, message, known, context=False)
        picture = _Picture.of(known)
        if message.photo_key:
            source = message.photo_key.partition(":")[0]
            picture = _Picture({source: message.photo_key}, picture.image, refused=picture.image is None)
        self._save(channel_id, message, post.number, text, picture)
        return None

    def _save(
        self, channel_id: int, message: Message, post_number: int, text: str, picture: _Picture
    ) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO messages "
            "(channel_id, number, post_number, album, text, photo_key, image, edited_at, previewed) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(channel_id, message.number, post_number, message.album, text, *picture.columns),
            *(message.edited_at, message.previewed),
        )

    def _write(self, channel_id: int, message: Message, known: Row | None, context: bool) -> Post | None:
        text = _readable(message.text)
        picture = self._picture(channel_id, message, known)
        before = _Picture.of(known)
        same_text = known is not None and (known["text"] == text or _is_respelt(message, known))
        if known and known["text"] == text and picture == before and _edit_order(message, known) == 0:
            return None
        number = known["post_number"] if known else self._post_number(channel_id, message)
        # Written even when the content is the same: the edit time keeps older copies out.
        self._save(channel_id, message, number, text, picture)
        if same_text and picture.image == before.image:
            return None
        only_completed = same_text and bool(before.keys) and before.image is None
        return self._add_version(channel_id, number, message, context or only_completed)

    def _picture(self, channel_id: int, message: Message, known: Row | None) -> _Picture:
        picture = _Picture.of(known)
        if message.photo_key is not None:
            picture = picture.named(message.photo_key)
        elif message.photo is not None or (known and _edit_order(message, known) > 0):
            picture = _Picture()
        if message.photo is None or picture.settled:
            return picture
        return self._filled(picture, message.photo, channel_id, message.number)

    def _filled(self, picture: _Picture, content: bytes, channel_id: int, number: int) -> _Picture:
        try:
            return replace(picture, image=self._db.put_blob(prepare_photo(content)))
        except FeedError as error:
            self._db.record("photo_refused", channel_id=channel_id, post_id=number, reason=str(error))
            return replace(picture, refused=True)

    def _add_version(self, channel_id: int, number: int, message: Message | None, context: bool) -> Post:
        """With `context` the change is no news in itself, so a known post stays what it was."""
        previous = next(iter(self._select(_LATEST, channel_id, number)), None)
        earliest = previous or message
        assert earliest is not None
        origin = _origin(message if message and message.author else earliest)
        parts = self._parts(channel_id, number)
        change: Change = "edited" if previous else "new"
        text = "\n".join(part["text"] for part in parts if part["text"])
        images = tuple(part["image"] for part in parts if part["image"])
        if previous and not parts:
            change, text, images = "deleted", previous.text, previous.images
        reply_to = earliest.reply_to or (message.reply_to if message else None)
        # The same prices are the same call, whichever chart comes with them.
        content = [text.split(), () if _has_prices(text) else images, reply_to]
        fingerprint = hashlib.sha256(to_json(content).encode()).hexdigest()
        # A repost stays one when its words are edited, but not when it was judged on a part of it.
        reworded = previous and previous.text and (previous.text != text or not parts)
        repost_of = previous.repost_of if previous and reworded else None
        if repost_of is None and parts and (text or images):
            repost_of = self._original(channel_id, number, fingerprint, text, earliest.posted_at, origin)
        if previous:
            context = context and previous.context
            self._db.update("post_versions", previous.version_id, latest=False)
        version = previous.version + 1 if previous else 1
        version_id = self._db.insert(
            "post_versions",
            channel_id=channel_id,
            number=number,
            version=version,
            latest=True,
            change=change,
            context=context,
            album=any(part["album"] for part in parts),
            posted_at=earliest.posted_at,
            seen_at=self._db.clock.now(),
            text=text,
            images=images,
            reply_to=reply_to,
            repost_of=repost_of,
            fingerprint=fingerprint,
            **origin,
        )
        return self._announce(self._select("id = ?", channel_id, version_id)[0])

    def _announce(self, post: Post) -> Post:
        self._db.announce(
            kinds.PostStored(
                channel_id=post.channel.id,
                post_id=post.number,
                version=post.version,
                version_id=post.version_id,
                change=post.change,
                context=post.context,
                text_sha256=hashlib.sha256(post.text.encode()).hexdigest(),
                images=post.images,
            )
        )
        return post

    def _original(
        self,
        channel_id: int,
        number: int,
        fingerprint: str,
        text: str,
        at: datetime,
        origin: dict[str, object],
    ) -> int | None:
        """Only among those who speak as one, or a member could spoil a call by posting it first."""
        span = _REPOST_WITH_PRICES if _has_prices(text) else _REPOST_WITHOUT_PRICES
        original: int | None = self._db.value(
            "SELECT coalesce(repost_of, number) FROM post_versions "
            "WHERE channel_id = ? AND fingerprint = ? AND posted_at >= ? AND +number < ? "
            "AND topic IS ? AND (author_id IS ? OR (by_admin AND ?)) ORDER BY posted_at",
            *(channel_id, fingerprint, at - span, number),
            *(origin["topic"], origin["author_id"], origin["by_admin"]),
        )
        return original


def _origin(post: Message | Post) -> dict[str, object]:
    author = post.author or Author()
    return {
        "author_id": author.id,
        "author_username": author.username,
        "author_name": _SURROGATE.sub("\ufffd", author.name) if post.author else None,
        "by_admin": author.admin,
        "topic": post.topic,
    }


@lru_cache(maxsize=256)  # each tick reads its window again
def _post(channel: Channel, *cells: Any) -> Post:
    row = dict(zip(_POST_COLUMNS, cells, strict=True))
    return Post(
        version_id=row["id"],
        channel=channel,
        context=bool(row["context"]),
        album=bool(row["album"]),
        posted_at=datetime.fromisoformat(row["posted_at"]),
        seen_at=datetime.fromisoformat(row["seen_at"]),
        images=tuple(json.loads(row["images"])),
        author=_author(row),
        **{
            name: row[name]
            for name in ("number", "version", "change", "text", "reply_to", "repost_of", "topic")
        },
    )


def _author(row: dict[str, Any]) -> Author | None:
    if row["author_name"] is None:
        return None
    return Author(row["author_id"], row["author_username"], row["author_name"], bool(row["by_admin"]))


def _readable(text: str) -> str:
    if len(text) > MAX_POST_CHARS:
        return f"[A post of {len(text):,} characters was not read: the limit is {MAX_POST_CHARS:,}.]"
    return _SURROGATE.sub("\ufffd", text)


def _has_prices(text: str) -> bool:
    return len(_NUMBER.findall(unmarked(text))) >= 2


def _gist(text: str) -> str:
    """The words, numbers, signs and strokes, without the spacing and the emoji."""
    kept = (one for one in text if unicodedata.category(one)[0] in "LNP" or one in "+<=>$\u0336")
    return "".join(kept)


def _is_respelt(message: Message, known: Row) -> bool:
    """The text differs from the stored one, but not by the author's doing."""
    if message.previewed:
        spelling = str.split if message.edited_at else _gist
        return spelling(message.text) == spelling(known["text"])
    # Older homes hold posts without their strike-through.
    is_unedited = message.edit_hidden or _edit_order(message, known) == 0
    return is_unedited and unmarked(message.text) == known["text"]


def _edit_order(message: Message, known: Row) -> int:
    """Below zero when the message is older than the stored one: an edit can overtake its post."""
    if known["edited_at"] is None:
        return int(message.edited_at is not None)
    if message.edited_at is None:
        return -1
    stored = datetime.fromisoformat(known["edited_at"])
    return (message.edited_at > stored) - (message.edited_at < stored)
