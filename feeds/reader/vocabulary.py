"""The words that the reader knows, loaded from the files in words/."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cache
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

Side = Literal["long", "short"]
Meaning = TypeVar("Meaning")
_LONGEST_STEM = 14
ALWAYS_READ = ("zh", "ru", "en")
# These share a script with another, so a post is read with one of them at most. The first wins a tie.
READ_WHEN_NOTICED = ("es", "pt", "tr", "ar", "fa")


class Role(StrEnum):
    LONG = auto()
    SHORT = auto()
    BUY = auto()
    SELL = auto()
    LONGS = auto()  # a side spoken of, not called: "close the longs"
    SHORTS = auto()
    ENTRY = auto()
    TARGET = auto()
    STOP = auto()
    ASIDE = auto()  # a label whose numbers are not levels: leverage, risk
    NAME = auto()  # a label before the coin
    PRICE = auto()  # labels the entry when nothing else does
    HOLDING = auto()  # "position", "trade"
    CLOSE = auto()  # may also label a target: "close at 131"
    CLOSED = auto()  # only ever an exit
    PART = auto()
    MANAGE = auto()
    RESULT = auto()  # a report when it stands by a level: "target hit"
    RECAP = auto()  # a report by itself
    GAIN = auto()
    CONDITION = auto()
    HEDGE = auto()  # weaker than a condition: a full set of levels outweighs it
    REASON = auto()  # begins a new clause: "because", "but"
    PAST = auto()
    NEGATION = auto()
    QUESTION = auto()
    PROMO = auto()  # adverts, news and lists of holdings, in which a bare "long BTC" is no call
    JOINER = auto()
    LINK = auto()  # ties a trade word to its coin: "long on sol"
    FILLER = auto()  # at home in a call, and adds nothing
    PROSE = auto()  # a phrase that hides a trade word: "short squeeze"
    FOREIGN = auto()  # not a coin: gold, an index
    # The rest are found by shape.
    WORD = auto()
    COIN = auto()

    NUMBER = auto()  # may be a price
    PERCENT = auto()
    AMOUNT = auto()  # leverage, a duration, a date
    ORDINAL = auto()
    CHECK = auto()
    MARK = auto()
    BREAK = auto()


# Roles that may stand between two words without parting them.
GLUE = (Role.MARK, Role.LINK, Role.FILLER, Role.PRICE, Role.HOLDING, Role.AMOUNT)
LABELS = (Role.ENTRY, Role.TARGET, Role.STOP)
SIDES: dict[Role, Side] = {Role.LONG: "long", Role.SHORT: "short", Role.BUY: "long", Role.SELL: "short"}
ANY_SIDES: dict[Role, Side] = {**SIDES, Role.LONGS: "long", Role.SHORTS: "short"}
CLOSES = (Role.CLOSE, Role.CLOSED)
TRADE_WORDS = frozenset((*ANY_SIDES, *CLOSES))


@dataclass(slots=True)
class Phrases(Generic[Meaning]):
    """A tree of phrases, word by word."""

    meaning: Meaning | None = None
    following: dict[str, "Phrases[Meaning]"] = field(default_factory=dict)
    stems: dict[str, Meaning] = field(default_factory=dict)
    stem_starts: set[str] = field(default_factory=set)  # their first two letters, which rule out most words
    endings: dict[str, Meaning] = field(default_factory=dict)

    def add(self, words: Sequence[str], meaning: Meaning) -> None:
        """The last word may be a stem, as "abc*", and a lone word may be an ending, as "*xyz"."""
        if not words:
            return
        node, last = self, words[-1]
        for word in words[:-1]:
            node = node._child(word)
        if last.startswith("*"):
            self.endings[last[1:]] = meaning
        elif last.endswith("*"):
            node.stems[last[:-1]] = meaning
            node.stem_starts.add(last[:2])
        else:
            node._child(last).meaning = meaning

    def _child(self, word: str) -> "Phrases[Meaning]":
        if word not in self.following:
            self.following[word] = Phrases()
        return self.following[word]

    def match(self, words: Sequence[str], start: int) -> tuple[int, Meaning | None]:
        """The length and meaning of the longest phrase at `start`. An ending outweighs a stem."""
        node, length, meaning = self, 0, None
        for index in range(start, len(words)):
            child = node.following.get(word := words[index])
            found = child.meaning if child else None
            if found is None and self.endings and (ending := self.by_ending(word)) is not None:
                found = ending if node is self else None
            elif found is None and word[:2] in node.stem_starts:
                found = node.by_stem(word)
            if found is not None:
                length, meaning = index - start + 1, found
            if child is None:
                break
            node = child
        return length, meaning

    def can_begin(self, word: str) -> bool:
        return word in self.following or bool(self.match([word], 0)[0])

    def by_stem(self, word: str) -> Meaning | None:
        sizes = range(min(len(word), _LONGEST_STEM), 1, -1)
        return next((self.stems[word[:size]] for size in sizes if word[:size] in self.stems), None)

    def by_ending(self, word: str) -> Meaning | None:
        sizes = range(min(len(word) - 2, _LONGEST_STEM), 2, -1) if self.endings else ()
        return next((self.endings[word[-size:]] for size in sizes if word[-size:] in self.endings), None)


@cache
def word_file(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "words" / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def coin_list(name: str) -> frozenset[str]:
    return frozenset(word_file("coins")[name].split())


def listed(key: str) -> Iterable[str]:
    """The comma lists that the languages hold under one key."""
    return (word_file(language).get(key, "") for language in ("other", *ALWAYS_READ))


@cache
def word_set(key: str) -> frozenset[str]:
    return frozenset(word.strip() for comma_list in listed(key) for word in comma_list.split(",") if word)
