"""Finds words as a reader would: in any case and script, however they are spaced or broken over lines."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

from engine.errors import UserError

UNSPACED = "\u2e80-\u9fff\uff01-\uffef"  # scripts that put no space between words
_LONGEST = 200
_CONTEXT_CHARS = 60
_ALIKE = ("еёЕЁ", "iIıİ", "'’ʼ", '"“”«»', "-‐‑–—−", ":：", ";；")
# Soft hyphens, the dots of a decomposed ё, strokes, zero-width marks and emoji selectors.
_UNSEEN = "\u00ad\u0308\u0335\u0336\u200b-\u200f\u2060\ufe0f\ufeff"
_INSIDE_WORDS = (0x00AD, 0x0308, 0x0336, 0x200B, 0x200C)
_WORDS_SIFTED = 3
_FENCE = re.compile("`{3,}(text)?")


def checked(typed: str) -> str:
    if len(typed) > _LONGEST or "\0" in typed:
        raise UserError(f"Search for plain text of up to {_LONGEST} characters.")
    return typed


@lru_cache(maxsize=64)
def pattern(typed: str) -> re.Pattern[str]:
    parts, previous = [], ""
    for space, char in re.findall(r"( ?)(.)", _plain(typed)):
        forms = _forms(char)
        if previous and re.search(f"[{UNSPACED}]", previous + forms):
            parts.append(rf"[\s{_UNSEEN}]*+")
        elif previous:
            parts.append(rf"[\s{_UNSEEN}]++" if space else f"[{_UNSEEN}]*+")
        parts.append(f"[{re.escape(previous := forms)}]")
    return re.compile("".join(parts) or "(?!)", re.IGNORECASE)


def sieve(column: str, typed: str) -> tuple[str, list[str]]:
    """An SQL test, and its values. It is quick, and lets through some rows that `pattern` does not."""
    tests, values = ["1"], []
    runs = re.findall(rf"[^\W_ʼ{UNSPACED}]+|(?=\w)[{UNSPACED}]", _plain(typed))
    for word in sorted(runs, key=len, reverse=True)[:_WORDS_SIFTED]:
        # LIKE is the faster, but ignores the case of ASCII letters only.
        if all(char.isascii() or len(_forms(char)) == 1 for char in word):
            tests.append(f"{column} LIKE ?")
            values.append(f"%{re.sub('[iI]', '_', word)}%")  # the post's may be Turkish
        else:
            # GLOB is several times faster when a plain character follows its first star.
            rest = "".join(f"[{_forms(char)}]" for char in word[1:])
            values += (globs := [f"*{start}{rest}*" for start in _forms(word[0])])
            tests.append(f"({' OR '.join([f'{column} GLOB ?'] * len(globs))})")
    return " AND ".join(tests), values


def between(first: date | None, last: date | None) -> tuple[str, str]:
    """Texts that every stored time of these days sorts between, since a time follows its day with a "T"."""
    return f"{first or ''}", f"{last}U" if last else "~"


def as_seen(column: str) -> str:
    """The column without the marks that a post can hold inside a word."""
    for mark in _INSIDE_WORDS:
        column = f"replace({column}, char({mark}), '')"
    return column


def excerpt(texts: Iterable[str], typed: str) -> str:
    """The first hit, with what stands around it. Empty if there is none."""
    for text in texts:
        if hit := pattern(typed).search(text):
            start, end = max(0, hit.start() - _CONTEXT_CHARS), hit.end() + _CONTEXT_CHARS
            before, after = (
                _FENCE.sub("", part) for part in (text[start : hit.start()], text[hit.end() : end])
            )
            return "…" * (start > 0) + before + hit[0] + after + "…" * (end < len(text))
    return ""


def _plain(typed: str) -> str:
    return " ".join(re.sub(f"[{_UNSEEN}]", "", unicodedata.normalize("NFC", typed)).split())


def _forms(char: str) -> str:
    cases = "".join({case for case in (char, char.lower(), char.upper()) if len(case) == 1})
    return next((alike for alike in _ALIKE if char in alike), cases)
