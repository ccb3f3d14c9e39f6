"""result.json: one chat or a whole account, in the old layout or the current one."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from feeds.errors import FeedError
from feeds.exports.chats import Chat, choose
from feeds.exports.export import Entry, Export, assemble
from feeds.exports.rich import inline_text, rich_photo, rich_text
from feeds.exports.times import LocalTimes
from feeds.photos import IMAGE_TYPES
from feeds.posts import CHANNEL_ID_OFFSET, Author, Channel, Message, marked_id

Record = dict[str, Any]

# Exports without `date_unixtime` may add this to a channel's id.
_OLD_CHANNEL_SHIFT = 2**33
# Old exports say "never edited" with a date in 1970.
_TELEGRAM_LAUNCH = datetime(2013, 1, 1, tzinfo=UTC)
# Telegram writes a control character as \x0C, which is not JSON. An escaped backslash starts no escape.
_ESCAPE = re.compile(r"\\(?:\\|x([0-9A-Fa-f]{2}))")
_SENDER = re.compile(r"(user|channel)?([0-9]{1,16})")


def read_json(path: Path, text: str, times: LocalTimes, wanted: str | None) -> Export:
    try:
        root = json.loads(_ESCAPE.sub(_as_json, text))
    except json.JSONDecodeError as error:
        raise FeedError(
            f"{path}, line {error.lineno}: the JSON is damaged or cut short ({error.msg}). "
            "Export the chat again, and wait until Telegram has finished."
        ) from error
    except (RecursionError, ValueError) as error:
        raise _not_an_export(path) from error
    chat = choose(path, [_chat(record) for record in _chat_records(path, root)], wanted)
    channel = Channel(marked_id(_bare_id(chat.content)), chat.title, group="group" in chat.kind)
    entries: list[Entry] = []
    topics: set[int] = set()
    for place, record in enumerate(chat.content["messages"], 1):
        try:
            if _is_post(record):
                previous = entries[-1].message.posted_at if entries else None
                entries.append(_entry(record, chat.content, times, previous))
            elif record.get("action") == "topic_created":
                topics.add(_whole_number(record, "id"))
        except (AttributeError, ValueError, RecursionError) as error:
            cause = str(error) if isinstance(error, ValueError) else "it is not laid out as a message"
            raise FeedError(
                f"{path}, entry {place} of `messages`: {cause}. Export the chat again."
            ) from error
    return assemble(path, path.parent, channel, entries, topics)


def _as_json(escape: re.Match[str]) -> str:
    return f"\\u00{escape[1]}" if escape[1] else escape[0]


def _not_an_export(path: Path) -> FeedError:
    return FeedError(
        f"{path} is not a Telegram Desktop export: it has no `messages` or `chats` list. "
        "In Telegram Desktop, open the channel and choose Export chat history."
    )


def _chat_records(path: Path, root: Any) -> list[Record]:
    if _has_list(root, "messages"):
        return [root]
    sections = [root.get("chats"), root.get("left_chats")] if isinstance(root, dict) else []
    lists = [section["list"] for section in sections if section and _has_list(section, "list")]
    if not lists:
        raise _not_an_export(path)
    return [record for records in lists for record in records if _has_list(record, "messages")]


def _has_list(node: object, key: str) -> bool:
    return isinstance(node, dict) and isinstance(node.get(key), list)


def _chat(record: Record) -> Chat[Record]:
    bare = _bare_id(record)
    ids = (str(bare), str(marked_id(bare)), str(record.get("id")))
    # JSON can hold half of a character, which the database would refuse.
    title = str(record.get("name") or "Unnamed chat").encode(errors="replace").decode()
    return Chat(title, ids, str(record.get("type")), record)


def _bare_id(chat: Record) -> int:
    """0 when the export gives none."""
    written = str(chat.get("id")).removeprefix("-").removesuffix(".0")
    bare = int(written) % CHANNEL_ID_OFFSET if written.isdecimal() and len(written) < 20 else 0
    old = not any(isinstance(record, dict) and "date_unixtime" in record for record in chat["messages"])
    return bare - _OLD_CHANNEL_SHIFT if old and 0 <= bare - _OLD_CHANNEL_SHIFT < 2**32 else bare


def _is_post(record: Record) -> bool:
    kind = str(record.get("type", "message")).strip().lower()
    if kind not in ("message", "service", "unsupported"):
        raise ValueError(f"`type` is {kind[:60]!r}, not message or service")
    return kind == "message"


def _entry(record: Record, chat: Record, times: LocalTimes, previous: datetime | None) -> Entry:
    posted_at = _moment(record, "date", times, previous)
    if posted_at is None:
        raise ValueError("`date` is missing or before Telegram existed")
    text = record.get("text") or record.get("text_entities") or ""
    if not isinstance(text, str | list):
        raise ValueError(f"`text` is {text!r:.60}, which is not text")
    message = Message(
        number=_whole_number(record, "id"),
        posted_at=posted_at,
        text=inline_text(text) or rich_text(record.get("rich_message")),
        reply_to=_reply(record, chat),
        edited_at=_moment(record, "edited", times, posted_at),
        author=_author(record, chat),
    )
    return Entry(message, _picture(record))


def _author(record: Record, chat: Record) -> Author | None:
    if "group" not in str(chat.get("type")):
        return Author(name=str(record["author"])) if record.get("author") else None
    name = " ".join(str(record.get("from") or "").split())
    sender = _SENDER.fullmatch(str(record.get("from_id")))
    if sender is None:
        return Author(name=name)
    if sender[1] != "channel":
        return Author(int(sender[2]), name=name)
    # Only Telegram's own copy of a post from the group's channel says where it was saved from.
    is_own = sender[2] == str(chat.get("id")) or "saved_from" in record
    return Author(marked_id(int(sender[2])), name=name, admin=is_own)


def _whole_number(record: Record, key: str) -> int:
    written = record.get(key)
    if not str(written).removeprefix("-").removesuffix(".0").isdecimal():
        raise ValueError(f"`{key}` is {written!r:.60}, not a whole number")
    return int(str(written).removesuffix(".0"))


def _moment(record: Record, key: str, times: LocalTimes, previous: datetime | None) -> datetime | None:
    exact = f"{key}_unixtime"
    used = exact if record.get(exact) else key
    if not record.get(used):
        return None
    try:
        if used == exact:
            moment = datetime.fromtimestamp(_whole_number(record, exact), UTC)
        else:
            written = datetime.fromisoformat(record[key])
            moment = written.astimezone(UTC) if written.tzinfo else times.to_utc(written, previous)
    except (ValueError, TypeError, OverflowError, OSError) as error:
        example = "1735722000" if used == exact else "2025-01-01T09:00:00"
        raise ValueError(f"`{used}` is {record[used]!r:.60}, not a time such as {example}") from error
    return moment if moment >= _TELEGRAM_LAUNCH else None


def _reply(record: Record, chat: Record) -> int | None:
    peer = record.get("reply_to_peer_id")
    elsewhere = peer and str(peer).removeprefix("channel") != str(chat.get("id"))
    if elsewhere or not record.get("reply_to_message_id"):
        return None
    return _whole_number(record, "reply_to_message_id") or None


def _picture(record: Record) -> str | None:
    sent_as_file = record.get("mime_type") in IMAGE_TYPES and not record.get("media_type")
    path = record.get("file") if sent_as_file else record.get("photo")
    return path if path and isinstance(path, str) else rich_photo(record.get("rich_message"))
