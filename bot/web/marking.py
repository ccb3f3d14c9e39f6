"""Other people's words as HTML: with a search's hits marked, an edit's changes shown, and channels named."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from markupsafe import Markup

from bot.service.record.search import UNSPACED, pattern
from feeds.posts import Channel

# Lines and sentences, and then the words of those that differ.
_PIECES = (
    re.compile(r".+?(?:\n|[.!?] |。|\Z)", re.DOTALL),
    re.compile(rf"\s+|[{UNSPACED}]|[^\s{UNSPACED}]+"),
)
_ALL_PAIRS = 100_000  # beyond this many, the commonest pieces are not searched for
_MOST_PIECES = 8000
_CHANNEL_ID = re.compile(r"(-1\d{12})(?!\d)")


def marked(text: str, phrases: Sequence[str]) -> Markup:
    """The text, with each of the phrases highlighted."""
    either = "|".join(re.escape(phrase) for phrase in phrases if phrase)
    return _highlighted(text, re.compile(either or "(?!)", re.IGNORECASE))


def shown(text: str, channels: Sequence[Channel] = (), searched: str = "") -> Markup:
    """The desk names a channel with no @name by its number, which tells a reader nothing."""
    return named(_highlighted(text, pattern(searched)), channels)


def named(text: str, channels: Sequence[Channel]) -> Markup:
    """It takes text, or marked-up text with no link in it."""
    names = {str(channel.id): channel.name for channel in channels}
    return Markup().join(
        Markup('<bdi class="channel" title="{}">{}</bdi>').format(part, names[part])
        if part in names
        else Markup(part)
        for part in _CHANNEL_ID.split(Markup.escape(text))
    )


def changes(after: str, before: str) -> Markup:
    """The later text, with what was struck out and what was put in."""
    return Markup().join(_changes(before, after, _PIECES))


def _highlighted(text: str, wanted: re.Pattern[str]) -> Markup:
    parts: list[str] = []
    end = 0
    for hit in wanted.finditer(text):
        parts += [text[end : hit.start()], Markup("<mark>{}</mark>").format(hit[0])]
        end = hit.end()
    return Markup().join([*parts, text[end:]])


def _changes(before: str, after: str, pieces: Sequence[re.Pattern[str]]) -> Iterator[str]:
    if not (pieces and before and after):
        yield from [Markup("<del>{}</del>").format(before)] if before else []
        yield from [Markup("<ins>{}</ins>").format(after)] if after else []
        return
    for gone, came in _stretches(pieces[0].findall(before), pieces[0].findall(after)):
        yield from [came] if gone == came else _changes(gone, came, pieces[1:])


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """The two texts cut into pairs, which are the same or differ throughout."""
    head = sum(takewhile(bool, map(eq, old, new)))
    tail = sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))
    gone, came = old[head : len(old) - tail], new[head : len(new) - tail]
    pairs = [(gone, came)]
    if max(len(gone), len(came)) <= _MOST_PIECES:
        matcher = SequenceMatcher(None, gone, came, autojunk=len(gone) * len(came) > _ALL_PAIRS)
        pairs = [(gone[a:b], came[c:d]) for _, a, b, c, d in matcher.get_opcodes()]
    for one, other in ((old[:head], new[:head]), *pairs, (old[len(old) - tail :], new[len(new) - tail :])):
        yield "".join(one), "".join(other)
