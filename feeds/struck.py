"""Struck-through text is withdrawn text. It is kept, with a combining stroke on each character."""

import re
from collections.abc import Iterable

STRIKE_TAGS = ("s", "del", "strike")  # in HTML
_STROKE = "\u0336"
_SHORT_STROKE = "\u0335"
_STRUCK = re.compile(f"(?:.?[{_SHORT_STROKE}{_STROKE}])+")


def strike(text: str) -> str:
    return "".join(letter if letter.isspace() else letter + _STROKE for letter in unmarked(text))


def strike_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Each span is an offset and a length in UTF-16 units, as Telegram counts."""
    units = {unit for offset, length in spans for unit in range(offset, min(offset + length, 2 * len(text)))}
    pieces, unit = [], 0
    for letter in text:
        pieces.append(strike(letter) if unit in units else letter)
        unit += 2 if letter > "\uffff" else 1
    return "".join(pieces)


def standing(text: str, gap: str = " ") -> str:
    """What the author has not withdrawn."""
    return _STRUCK.sub(gap, text) if _STROKE in text or _SHORT_STROKE in text else text


def unmarked(text: str) -> str:
    """The text as it read before any of it was struck."""
    return text.replace(_STROKE, "")
