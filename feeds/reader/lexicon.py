"""Compiles the word files, and looks words up in them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from feeds.reader.normalise import fold
from feeds.reader.tokens import tokenise
from feeds.reader.vocabulary import ALWAYS_READ, Phrases, Role, word_file

_RANKS = {name: rank for rank, name in enumerate((*Role, "cancel"))}
_PLAIN_WORDS = re.compile(r"[a-zа-я\u0621-\u06ff ]+")
_HAN = re.compile("[\u3400-\u9fff]+")
_SHORTEST_ROOT = 3


@dataclass(frozen=True, slots=True)
class Meaning:
    role: Role
    senses: frozenset[str]


class Lexicon:
    """The words of one language, or with None those that every post is read with."""

    def __init__(self, language: str | None) -> None:
        self.roles: Phrases[Meaning] = Phrases()
        self.sets: dict[str, frozenset[str]] = defaultdict(frozenset)
        self.words: set[str] = set()  # alone or in a phrase
        self.lone_words: set[str] = set()
        self.forms = word_file(language).get("forms", {}) if language else {}
        self.prefixes = ("", *fold(self.forms.get("prefixes", "")).split())
        self.suffixes = ("", *fold(self.forms.get("suffixes", "")).split())
        files = (language,) if language else ALWAYS_READ
        lists = [(key, words) for name in files for key, words in word_file(name).items()]
        for key, comma_list in sorted(lists, key=lambda pair: _RANKS.get(pair[0].split()[0], 0)):
            if isinstance(comma_list, str):
                self._learn(key.split(), comma_list)

    def _learn(self, names: list[str], comma_list: str) -> None:
        name = names[0]
        senses = frozenset(names + ["verb_last"] * self.forms.get("verb_last", False))
        meaning = Meaning(Role.CLOSED if name == "cancel" else Role(name), senses) if name in _RANKS else None
        for words in phrases_in(comma_list):
            if meaning:
                self.roles.add(words, meaning)
                self.words.update(words)
                self.lone_words.update(words if len(words) == 1 else ())
            else:
                self.sets["".join(words)] |= senses

    def respell(self, text: str) -> str:
        for pattern, replacement in self.forms.get("respell", {}).items():
            text = re.sub(pattern, replacement, text)
        return text

    def root(self, word: str) -> str:
        """The word without an article or a case ending, if that makes it a known one."""
        if word in self.lone_words or word in lexicon(None).lone_words:
            return word
        return _root(self, word)


@lru_cache(maxsize=8192)
def _root(own: Lexicon, word: str) -> str:
    starts = [word.removeprefix(prefix) for prefix in own.prefixes if word.startswith(prefix)]
    roots = (start.removesuffix(end) for start in starts for end in own.suffixes if start.endswith(end))
    known = [root for root in roots if len(root) >= _SHORTEST_ROOT and root in own.words]
    return max(known, key=lambda root: (root in own.lone_words, root != word, len(root)), default=word)


@cache
def lexicon(language: str | None) -> Lexicon:
    return Lexicon(language)


def phrases_in(comma_list: str) -> Iterator[list[str]]:
    for phrase in filter(None, map(str.strip, fold(comma_list).lower().split(","))):
        if "*" in phrase or _PLAIN_WORDS.fullmatch(phrase):
            yield phrase.split()
        else:
            yield list(phrase) if _HAN.fullmatch(phrase) else [token.text for token in tokenise(phrase)]
