"""Telethon's objects as this project's channels, messages and pictures."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

from telethon import types

from feeds.photos import IMAGE_TYPES, MAX_PHOTO_BYTES, MIN_PHOTO_WIDTH
from feeds.posts import GENERAL_TOPIC, Author, Channel, Message, marked_id
from feeds.struck import strike, strike_spans

Raw: TypeAlias = Any  # a Telethon message, service messages included

# The fields of a rich message's blocks that hold words, in reading order.
_RICH_FIELDS = ("title", "blocks", "items", "rows", "cells", "texts", "text", "alt", "source", "caption")


@dataclass(frozen=True, slots=True)
class Picture:
    key: str
    media: Any
    size: str | None  # Telegram's letter for a size of a photo; None for an image sent as a file


def to_channel(entity: Any) -> Channel:
    flags = entity.noforwards, not entity.broadcast, entity.forum
    return Channel(marked_id(entity.id), entity.title, username_of(entity), *map(bool, flags))


def username_of(entity: Any) -> str | None:
    names = [entity.username, *(extra.username for extra in entity.usernames or () if extra.active)]
    return next(filter(None, names), None)


def to_message(raw: Raw, photo: bytes | None = None) -> Message:
    picture = picture_of(raw)
    return Message(
        number=raw.id,
        posted_at=raw.date,
        text=_text(raw),
        photo=photo,
        photo_key=picture.key if picture else None,
        album=str(raw.grouped_id) if raw.grouped_id else None,
        reply_to=parent_number(raw),
        edited_at=raw.edit_date,
        edit_hidden=bool(raw.edit_hide),
        author=Author(name=raw.post_author) if raw.post_author else None,
    )


def as_posts(raws: Iterable[Raw]) -> list[list[Raw]]:
    """Oldest first, an album's messages together, service messages left out."""
    ordered = sorted((raw for raw in raws if type(raw) is types.Message), key=lambda raw: raw.id)
    posts = groupby(ordered, lambda raw: (raw.grouped_id, raw.grouped_id or raw.id))
    return [list(parts) for _, parts in posts]


def parent_number(raw: Raw) -> int | None:
    header = raw.reply_to
    if not isinstance(header, types.MessageReplyHeader) or header.reply_to_peer_id not in (None, raw.peer_id):
        return None
    if header.forum_topic and header.reply_to_top_id in (None, header.reply_to_msg_id):
        return None  # a plain post in a topic points at the topic
    number: int | None = header.reply_to_msg_id
    return number


def topic_number(raw: Raw) -> int:
    """Of a message in a forum."""
    header = raw.reply_to
    if not isinstance(header, types.MessageReplyHeader) or not header.forum_topic:
        return GENERAL_TOPIC
    return int(header.reply_to_top_id or header.reply_to_msg_id or GENERAL_TOPIC)


def picture_of(raw: Raw) -> Picture | None:
    """Link previews and stickers are not the post's picture."""
    if isinstance(raw.media, types.MessageMediaPhoto):
        return _photo(raw.media.photo)
    if isinstance(raw.media, types.MessageMediaDocument):
        return _image_file(raw.media.document)
    if raw.rich_message and raw.rich_message.photos:
        return _photo(raw.rich_message.photos[0])
    return None


def _photo(photo: Any) -> Picture | None:
    if not isinstance(photo, types.Photo):
        return None
    sizes = [size for size in photo.sizes if isinstance(size, types.PhotoSize | types.PhotoSizeProgressive)]
    if not sizes:
        return None
    sizes.sort(key=lambda size: size.w)
    chosen = next((size for size in sizes if size.w >= MIN_PHOTO_WIDTH), sizes[-1])
    return Picture(f"account:{photo.id}", photo, chosen.type)


def _image_file(document: Any) -> Picture | None:
    if not isinstance(document, types.Document) or document.mime_type not in IMAGE_TYPES:
        return None
    sticker = any(isinstance(attribute, types.DocumentAttributeSticker) for attribute in document.attributes)
    if sticker or document.size > MAX_PHOTO_BYTES:
        return None
    return Picture(f"account:{document.id}", document, None)


def _text(raw: Raw) -> str:
    if raw.message or not raw.rich_message:
        struck = (one for one in raw.entities or () if isinstance(one, types.MessageEntityStrike))
        return strike_spans(raw.message or "", [(one.offset, one.length) for one in struck])
    text = _rich_text(raw.rich_message)
    return f"{text}\n[The rest of this post was not read.]" if raw.rich_message.part else text


def _rich_text(node: Any) -> str:
    if node is None or isinstance(node, str):
        return node or ""
    pieces: list[str] = []
    for name in _RICH_FIELDS:
        value = getattr(node, name, None)
        pieces.extend(map(_rich_text, value if isinstance(value, list) else [value]))
    joints = {types.TextConcat: "", types.PageTableRow: " | "}
    text = joints.get(type(node), "\n").join(filter(None, pieces))
    return strike(text) if isinstance(node, types.TextStrike) else text
