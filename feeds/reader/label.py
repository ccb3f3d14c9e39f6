"""Gives each token its role."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from operator import itemgetter

from feeds.reader.coins import find_coins, join_han_tickers, split_pair
from feeds.reader.languages import language_of, mark_unread
from feeds.reader.lexicon import Meaning, lexicon, phrases_in
from feeds.reader.normalise import normalise
from feeds.reader.numbers import label_numbers, spelled_at
from feeds.reader.tokens import Sign, Token, at, group_clauses, has, says, tokenise
from feeds.reader.vocabulary import LABELS, TRADE_WORDS, Phrases, Role, coin_list, listed, word_file
from feeds.struck import standing

_NO_SENSES: frozenset[str] = frozenset()
_COIN = Meaning(Role.COIN, _NO_SENSES)


@dataclass(frozen=True, eq=False)
class Labelled:
    """The same object comes back for the same labelling, so what is read from it can be kept under it."""

    tokens: list[Token]

    @cached_property
    def unsure_words(self) -> set[str]:
        sure = Sign.KNOWN
        return {one.text.lower() for one in self.tokens if one.sign < sure or one.role is not Role.COIN}


def label(text: str, aliases: Mapping[str, str] | None, sought: str = "") -> list[Token]:
    """`sought` holds tickers, in lower case and between spaces, to look out for even if they are unknown.

    The tokens are shared with later callers, so they must not be changed.
    """
    return list(labelled(text, aliases, sought).tokens)


def labelled(text: str, aliases: Mapping[str, str] | None, sought: str = "") -> Labelled:
    unmarked = {ticker: ticker for ticker in sought.split() if not ticker.isascii()}
    names = tuple({**unmarked, **(aliases or {})}.items())
    plain = _labelled(text, names, "")
    # Looking for a ticker changes nothing unless it stands there, and not yet as a sure coin.
    found = plain.unsure_words.intersection(sought.split()) if sought else ()
    return _labelled(text, names, " ".join(sorted(found))) if found else plain


@lru_cache(maxsize=64)
def _labelled(text: str, names: tuple[tuple[str, str], ...], sought: str) -> Labelled:
    tokens, language = _cut(text)
    tokens = _join_phrases(tokens, language, _aliases(names))
    for index, token in enumerate(tokens):
        if len(token.text) == 1 and not _holds_alone(tokens, index):
            token.role = Role.WORD
    tokens = find_coins(join_han_tickers(tokens), sought)
    mark_unread(tokens, standing(text), language)
    _read_additions(tokens)
    _read_quotes(tokens)
    group_clauses(tokens)
    return Labelled(tokens)


def numbers_in(text: str) -> frozenset[Decimal]:
    """Every number that stands in a post. Digits that can be read in two ways, as 2,450 can, give both."""
    tokens, _ = _cut(text)
    return frozenset(number for index in range(len(tokens)) for number in spelled_at(tokens, index))


def _cut(text: str) -> tuple[list[Token], str | None]:
    plain = normalise(text)
    language = language_of(text, plain)
    tokens = tokenise(lexicon(language).respell(plain) + "\n")
    return label_numbers(tokens, _measures("unit", language), _measures("month", language)), language


def _read_additions(tokens: list[Token]) -> None:
    """With a stop and a target, "adding LINK" adds a coin to the book. "Adding to LINK" manages a trade."""
    if not (has(tokens, Role.STOP) and has(tokens, Role.TARGET)):
        return
    for index, token in enumerate(tokens):
        if token.role is Role.MANAGE and says([token], "adding"):
            named = index + 1 + (at(tokens, index + 1).role is Role.PART)
            if at(tokens, named).role is Role.COIN:
                token.role = Role.FILLER


def _read_quotes(tokens: list[Token]) -> None:
    """Beside a line for the entry, "CMP: 152" on a line of its own only tells where the price is."""
    heads = [
        token for before, token in pairwise(tokens) if before.role is Role.BREAK and token.role is Role.ENTRY
    ]
    if any(head.text.lower().startswith("entry") for head in heads):
        for head in heads:
            if says([head], "market"):
                head.role, head.senses = Role.ASIDE, _NO_SENSES


def _holds_alone(tokens: list[Token], index: int) -> bool:
    """The T of T1 needs its number. The characters for long and short are part of many Chinese words."""
    token, before, after = tokens[index], at(tokens, index - 1), at(tokens, index + 1)
    if token.role not in TRADE_WORDS and token.role not in LABELS:
        return True
    if not token.is_han:
        return after.role is Role.NUMBER and not after.gap and len(after.text) == 1
    pairs = ((before, token.gap), (after, after.gap))
    return not any(near.role is Role.WORD and near.is_han and not gap for near, gap in pairs)


def _join_phrases(tokens: list[Token], language: str | None, aliases: Phrases[str]) -> list[Token]:
    words = [token.text.lower() for token in tokens]
    shared, own = lexicon(None), lexicon(language)
    roots = [own.root(word) for word in words] if language else words
    joined, index = [], 0
    while index < len(tokens):
        token, length = tokens[index], 1
        may_mean = language or _may_mean(words[index]) or words[index] in aliases.following
        if may_mean and token.role in (Role.WORD, Role.NUMBER):
            length, meaning = shared.roles.match(words, index)
            if language and not _is_plainly_a_ticker(tokens, index):
                size, own_meaning = max(
                    own.roles.match(words, index), own.roles.match(roots, index), key=itemgetter(0)
                )
                if size > length or (size and size == length and roots[index] in own.lone_words):
                    length, meaning = size, own_meaning
            for names in (_nicknames(), aliases):
                size, symbol = names.match(words, index)
                if symbol and size >= length:
                    length, meaning, token.symbol, token.sign = size, _COIN, symbol, Sign.KNOWN
            token.senses = shared.sets.get("".join(words[index : index + (length or 1)]), _NO_SENSES)
            if meaning:
                token.role, token.senses = meaning.role, token.senses | meaning.senses
            token.cancels = "cancel" in token.senses
            if length > 1:
                token.text = " ".join(part.text for part in tokens[index : index + length])
        joined.append(token)
        index += length or 1
    return joined


@lru_cache(maxsize=8192)
def _may_mean(word: str) -> bool:
    """Most words of a post are in no list, and begin no phrase."""
    shared = lexicon(None)
    return word in shared.sets or shared.roles.can_begin(word) or _nicknames().can_begin(word)


def _is_plainly_a_ticker(tokens: list[Token], index: int) -> bool:
    """Then it is no word of the post's language, whatever it begins or ends with."""
    token, word = tokens[index], tokens[index].text.lower()
    is_paired = word.endswith("usdt") or (at(tokens, index + 1).text, at(tokens, index + 2).text) == (
        "/",
        "USDT",
    )
    return is_paired or word in coin_list("known") or (at(tokens, index - 1).text == "$" and not token.gap)


def _phrases(comma_lists: Iterable[tuple[str, str]]) -> Phrases[str]:
    phrases: Phrases[str] = Phrases()
    for meaning, comma_list in comma_lists:
        for words in phrases_in(comma_list):
            phrases.add(words, meaning)
    return phrases


@cache
def _measures(key: str, language: str | None) -> Phrases[str]:
    own = word_file(language).get(key, "") if language else ""
    return _phrases((key, comma_list) for comma_list in (*listed(key), own))


@cache
def _nicknames() -> Phrases[str]:
    return _phrases((ticker + "USDT", names) for ticker, names in word_file("coins")["nicknames"].items())


@lru_cache(maxsize=64)
def _aliases(aliases: tuple[tuple[str, str], ...]) -> Phrases[str]:
    phrases: Phrases[str] = Phrases()
    for nickname, symbol in aliases:
        words = [token.text.lower() for token in tokenise(normalise(nickname.lstrip("#$")))]
        phrases.add(words, "".join(split_pair(symbol)))
    return phrases
