"""Cuts normalised text into words, numbers and marks, and groups them into clauses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby
from operator import attrgetter

from feeds.reader.vocabulary import Role, coin_list

_HAN = "\u3400-\u9fff"
_PIECE = re.compile(
    r"(?P<amount>(?<![0-9.,])(?:20\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/(?:20)?\d\d|\d\d?[-.]\d\d?[-.]20\d\d"
    r"|[0-3]\d[-./][01]\d(?= \d\d:\d\d)|\d\d?\.\d\d\.[23]\d"
    r"|(?<![а-яА-Я])(?:[01]?\d|2[0-3]):[0-5]\d(?::\d\d)?)(?![0-9]|[.,][0-9]))"
    r"|(?P<word>[A-Za-z]+(?:'[a-z]{1,2})?(?![A-Za-z0-9]))"
    r"|(?P<mixed>[A-Za-z0-9]+(?:(?<=[0-9])[.,'](?=[0-9])[A-Za-z0-9]+)*)"
    rf"|(?P<other>[{_HAN}]|[^\W\d_A-Za-z{_HAN}]+)"
    r"|(?P<break>\n)|(?P<check>✅)|(?P<question>\?)"
    r"|(?P<mark>(?<![^\W\d])[-_]|[-_](?![^\W\d])|[#$%()+,./:;=@~!&|<>])"
)
_ATOM = re.compile(r"(?P<number>[0-9]+(?:[.,'][0-9]+)*)|(?P<word>[A-Za-z]+)")
_DIGITS_IN_TICKER = re.compile(r"(?:10{3,6}|1M)[A-Z]{3,}|[0-9]*[A-Z]+[0-9]*[A-Z]*(?:USDT|USD|PERP)")
_TAGGABLE = re.compile(r"(?![0-9]+(?:[KMBX][0-9]*|USDT?)?$|TP[0-9])[A-Z0-9]+")
_PAIRED = re.compile(r" ?[/_-] ?USD", re.IGNORECASE)
_SHAPES = {"mark": Role.MARK, "break": Role.BREAK, "check": Role.CHECK, "question": Role.QUESTION}
_SHAPES |= {"amount": Role.AMOUNT, "number": Role.NUMBER, "word": Role.WORD, "other": Role.WORD}


class Sign(IntEnum):
    """How sure it is that a word is a ticker."""

    NONE = 0
    CAPITALS = 1
    KNOWN = 2
    TAGGED = 3
    PAIR = 4


@dataclass(slots=True)
class Clause:
    """The words between two commas, full stops or line breaks."""

    tokens: list["Token"] = field(default_factory=list)
    roles: set[Role] = field(default_factory=set)
    prose: float = 0  # how many of its words have no place in a call
    conditional: bool = False  # it hangs on an "if"
    doubted: bool = False  # it is conditional, hedged or a question

    def has(self, *roles: Role) -> bool:
        """Any one of them."""
        return not self.roles.isdisjoint(roles)

    def within(self, tokens: Iterable["Token"]) -> list["Token"]:
        """Its words among these, which may be only a part of it."""
        return [token for token in tokens if token.clause is self]


_NO_CLAUSE = Clause()


@dataclass(slots=True)
class Token:
    text: str
    role: Role
    gap: str = " "  # what stood between it and the token before
    symbol: str = ""
    sign: Sign = Sign.NONE
    cancels: bool = False  # it withdraws an order, which is not to leave a position
    is_unread: bool = False  # a word of a language that the reader does not know
    clause: Clause = field(default_factory=lambda: _NO_CLAUSE, repr=False, compare=False)
    senses: frozenset[str] = frozenset()  # the keys that the vocabulary lists it under

    @property
    def is_han(self) -> bool:
        return "\u3400" <= self.text[0] <= "\u9fff"

    @property
    def prose(self) -> float:
        """A Chinese character is about half a word."""
        return 0.5 if self.is_han else 1


_EDGE = Token("\n", Role.BREAK)
_ROLE = attrgetter("role")


def at(tokens: list[Token], index: int) -> Token:
    """Beyond either end there is a line break."""
    return tokens[index] if 0 <= index < len(tokens) else _EDGE


def tokenise(text: str) -> list[Token]:
    tokens: list[Token] = []
    end = 0
    for match in _PIECE.finditer(text):
        gap, end = text[end : match.start()], match.end()
        if match.lastgroup != "mixed":
            tokens.append(Token(match[0], _SHAPES[str(match.lastgroup)], gap))
        elif _is_ticker_with_digits(match):
            tokens.append(Token(match[0], Role.WORD, gap))
        else:
            tokens.extend(_atoms(match[0], gap))
    return tokens


def _is_ticker_with_digits(match: re.Match[str]) -> bool:
    word = match[0].upper()
    if len(word) > 24:
        return False
    if word.lower() in coin_list("known") or word.lower() in coin_list("foreign"):
        return True
    if _DIGITS_IN_TICKER.fullmatch(word):
        return not word.lstrip("0123456789").startswith(("USD", "KUSD"))
    text, start = match.string, match.start()
    marked = text[start - 1 : start] in ("#", "$") or _PAIRED.match(text, match.end())
    return bool(marked and _TAGGABLE.fullmatch(word))


def _atoms(run: str, gap: str) -> Iterator[Token]:
    for atom in _ATOM.finditer(run):
        yield Token(atom[0], _SHAPES[str(atom.lastgroup)], "" if atom.start() else gap)


def ends_sentence(token: Token) -> bool:
    return token.role is Role.BREAK or token.text in (".", "!", "?")


def sentences(tokens: list[Token]) -> list[list[Token]]:
    found: list[list[Token]] = [[]]
    for token in tokens:
        found[-1].append(token)
        if ends_sentence(token):
            found.append([])
    return found


def lines(tokens: list[Token]) -> list[list[Token]]:
    runs = groupby(tokens, key=lambda token: token.role is Role.BREAK)
    return [list(run) for is_break, run in runs if not is_break]


def has(tokens: Iterable[Token], *roles: Role) -> bool:
    """Whether any of the words has one of the roles."""
    return not frozenset(roles).isdisjoint(map(_ROLE, tokens))


def says(tokens: Iterable[Token], key: str) -> bool:
    """Whether any of the words is listed in the vocabulary under `key`."""
    return any(key in token.senses for token in tokens)


def group_clauses(tokens: list[Token]) -> None:
    clause = Clause()
    for index, token in enumerate(tokens):
        if token.role is Role.REASON:
            clause = Clause()
        token.clause = clause
        clause.tokens.append(token)
        clause.roles.add(token.role)
        if token.role is Role.WORD:
            clause.prose += token.prose
        elif token.role in (Role.PROSE, Role.PROMO):
            clause.prose += 2
        if ends_sentence(token) or (token.text in (",", "|", "(", ")") and not _lists_coins(tokens, index)):
            clause = Clause()
    if has(tokens, Role.CONDITION, Role.HEDGE, Role.QUESTION):
        _mark_doubts(tokens)


def _lists_coins(tokens: list[Token], index: int) -> bool:
    return at(tokens, index - 1).role is at(tokens, index + 1).role is Role.COIN


def _mark_doubts(tokens: list[Token]) -> None:
    """A condition or hedge reaches to the end of its sentence or bracket. A question covers its sentence."""
    conditional, hedged, start = False, False, 0
    for index, token in enumerate(tokens):
        conditional = conditional or token.role is Role.CONDITION
        hedged = hedged or token.role is Role.HEDGE
        token.clause.conditional |= conditional
        token.clause.doubted |= conditional or hedged
        if token.role is Role.QUESTION:
            for asked in tokens[start : index + 1]:
                asked.clause.doubted = True
        if ends_sentence(token) or token.role is Role.QUESTION:
            start = index + 1
        if ends_sentence(token) or token.text == ")":
            conditional = hedged = False
