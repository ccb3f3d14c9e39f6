"""Cuts text to the lengths that Telegram takes, which it counts in UTF-16 units."""

from engine.secrets import scrub

# Telegram's limit is 4,096. The rest is room for a page number.
PART_UNITS = 4000


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split_text(text: str, limit: int = PART_UNITS) -> list[str]:
    """Sendable parts, cut between lines or words where possible. Blank text has none."""
    # A secret that is cut in two could no longer be recognised.
    text = scrub(text)
    parts = []
    start = 0
    while start < len(text):
        encoded = text[start : start + limit].encode("utf-16-le")
        part = encoded[: 2 * limit].decode("utf-16-le", errors="ignore") or text[start]
        if start + len(part) < len(text):
            part = _up_to_a_break(part)
        start += len(part)
        if part.strip():
            parts.append(part.strip())
    return parts


def _up_to_a_break(part: str) -> str:
    for separator in ("\n\n", "\n", " "):
        position = part.rfind(separator, len(part) // 2)
        if position > 0:
            return part[:position]
    return part
