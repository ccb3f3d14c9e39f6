"""The text of the formatted runs and rich blocks of a JSON export."""

from collections.abc import Iterator

from feeds.struck import strike

_TEXT_KEYS = ("title", "subtitle", "author", "text", "caption", "credit")
_BLOCK_KEYS = ("block", "blocks", "items", "rows")


def inline_text(node: object) -> str:
    if isinstance(node, str):
        return node
    if isinstance(node, list):
        return "".join(map(inline_text, node))
    if not isinstance(node, dict):
        return ""
    parts = node["text"] if "text" in node else [value for value in node.values() if isinstance(value, list)]
    text = inline_text(parts)
    return strike(text) if node.get("type") in ("strikethrough", "strike") else text


def rich_text(rich_message: object) -> str:
    """A line for each paragraph, list item and table row."""
    return "\n".join(line for line in _lines(rich_message) if line.strip())


def rich_photo(node: object) -> str | None:
    """The first picture's path."""
    if isinstance(node, dict):
        if isinstance(photo := node.get("photo"), str):
            return photo
        node = [node.get(key) for key in _BLOCK_KEYS]
    return next(filter(None, map(rich_photo, node)), None) if isinstance(node, list) else None


def _lines(node: object) -> Iterator[str]:
    if isinstance(node, list):
        for child in node:
            yield from _lines(child)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key in _TEXT_KEYS:
                yield inline_text(value)
            elif key in _BLOCK_KEYS:
                yield from _lines(value)
            elif key == "cells" and isinstance(value, list):
                yield " ".join(map(inline_text, value))
