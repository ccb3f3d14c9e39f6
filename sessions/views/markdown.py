"""Keeps other people's words from becoming markup."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

_BACKTICKS = re.compile(r"`+")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])")


def fenced(text: str) -> str:
    """The text word for word, inside a code fence that it cannot close."""
    fence = "`" * (max(map(len, _BACKTICKS.findall(text))) + 1 if "```" in text else 3)
    return f"{fence}text\n{text}\n{fence}"


@lru_cache(maxsize=1024)
def inline(text: str) -> str:
    """One line with no markup, for a table cell or the middle of a sentence."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines: list[Iterable[str]] = [
        header,
        ["---"] * len(header),
        *(map(inline, map(str, row)) for row in rows),
    ]
    return "\n".join([f"| {' | '.join(line)} |" for line in lines])


def clipped(text: str, length: int) -> str:
    left_out = len(text) - length
    return f"{text[:length]}… [{left_out:,} more characters left out]" if left_out > 0 else text
