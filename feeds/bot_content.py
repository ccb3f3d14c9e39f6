"""What a Bot API message says and shows."""

from collections.abc import Iterator
from typing import Any

from aiogram.types import Document, Message, PhotoSize, RichBlockPhoto

from feeds.photos import IMAGE_TYPES, MAX_PHOTO_BYTES, MIN_PHOTO_WIDTH
from feeds.struck import strike, strike_spans

UNREADABLE = "[This post is in a format that could not be read.]"
# Telegram keeps adding kinds of service message, so it is the kinds of post that are listed.
_CONTENT = (
    *("text", "caption", "rich_message", "photo", "document", "video", "animation", "video_note", "audio"),
    *("voice", "sticker", "poll", "paid_media", "story", "checklist", "location", "contact", "dice"),
)


def is_post(message: Message) -> bool:
    return any(getattr(message, field) for field in _CONTENT)


def text_of(message: Message) -> str:
    if message.rich_message is None:
        entities = message.entities or message.caption_entities or ()
        spans = [(entity.offset, entity.length) for entity in entities if entity.type == "strikethrough"]
        return strike_spans(message.text or message.caption or "", spans)
    lines = _lines(message.rich_message.model_dump(exclude_none=True)["blocks"])
    text = "\n".join(line for line in lines if line.strip())
    return text or ("" if picture_of(message) else UNREADABLE)


def picture_of(message: Message) -> PhotoSize | Document | None:
    """The smallest size that is wide enough to read, or an image sent as a file."""
    blocks = message.rich_message.blocks if message.rich_message else []
    in_blocks = (block.photo for block in blocks if isinstance(block, RichBlockPhoto))
    if sizes := message.photo or next(in_blocks, None):
        by_width = sorted(sizes, key=lambda size: size.width)
        return next((size for size in by_width if size.width >= MIN_PHOTO_WIDTH), by_width[-1])
    file = message.document
    if file and file.mime_type in (*IMAGE_TYPES, "image/gif") and (file.file_size or 0) <= MAX_PHOTO_BYTES:
        return file
    return None


def _lines(blocks: list[dict[str, Any]]) -> Iterator[str]:
    for block in blocks:
        yield _inline(block.get("summary", ""))
        yield _inline(block)
        for row in block.get("cells", []):
            yield " | ".join(_inline(cell) for cell in row)
        for item in block.get("items", []):
            yield " ".join(filter(None, [item["label"], *_lines(item["blocks"])]))
        yield from _lines(block.get("blocks", []))
        yield _inline(block.get("caption", ""))


def _inline(node: str | list[Any] | dict[str, Any]) -> str:
    if isinstance(node, str):
        return node
    if isinstance(node, list):
        return "".join(_inline(part) for part in node)
    text = _inline(node.get("text") or node.get("alternative_text") or node.get("expression") or "")
    return strike(text) if node.get("type") == "strikethrough" else text
