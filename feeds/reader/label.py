"""Gives each token its role."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cache, lru_cache

from feeds.reader.coins import find_coins, join_han_tickers, split_pair
from feeds.reader.languages import mark_unread
from feeds.reader.normalise import normalise
from feeds.reader.numbers import label_numbers, spelled_at
from feeds.reader.tokens import Sign, Token, at, group_clauses, has, says, tokenise
from feeds.reader.vocabulary import LABELS, TRADE_WORDS, Phrases, Role, listed, word_file


def label(text: str, aliases: Mapping[str, str] | None, sought: str = "") -> list[Token]:
    """`sought` holds tickers, in lower case and between spaces, to look out for even if they are unknown."""
    tickers = sought.split()
    names = {ticker: ticker for ticker in tickers if not ticker.isascii()} | dict(aliases or {})
    tokens = label_numbers(tokenise(normalise(text) + "\n"), _phrases("unit"), _phrases("month"))
    tokens = _join_phrases(tokens, _aliases(tuple(names.items())))
    for index, token in enumerate(tokens):
        if len(token.text) == 1 and not _holds_alone(tokens, index):
            token.role = Role.WORD
    tokens = find_coins(join_han_tickers(tokens), sought)
    mark_unread(tokens, text)
    _read_additions(tokens)
    group_clauses(tokens)
    return tokens


def numbers_in(text: str) -> frozenset[Decimal]:
    """Every number that stands in a post. Digits that can be read in two ways, as 2,450 can, give both."""
    tokens = label_numbers(tokenise(normalise(text)), _phrases("unit"), _phrases("month"))
    return frozenset(number for index in range(len(tokens)) for number in spelled_at(tokens, index))


def _read_additions(tokens: list[Token]) -> None:
    """With a stop and a target, "adding LINK" adds a coin to the book. "Adding to LINK" manages a trade."""
    if not (has(tokens, Role.STOP) and has(tokens, Role.TARGET)):
        return
    for index, token in enumerate(tokens):
        if token.role is Role.MANAGE and says([token], "adding"):
            named = index + 1 + (at(tokens, index + 1).role is Role.PART)
            if at(tokens, named).role is Role.COIN:
                token.role = Role.FILLER


def _holds_alone(tokens: list[Token], index: int) -> bool:
    """The T of T1 needs its number. The characters for long and short are part of many Chinese words."""
    token, before, after = tokens[index], at(tokens, index - 1), at(tokens, index + 1)
    if token.role not in TRADE_WORDS and token.role not in LABELS:
        return True
    if not token.is_han:
        return after.role is Role.NUMBER and not after.gap and len(after.text) == 1
    pairs = ((before, token.gap), (after, after.gap))
    return not any(near.role is Role.WORD and near.is_han and not gap for near, gap in pairs)


def _join_phrases(tokens: list[Token], aliases: Phrases[str]) -> list[Token]:
    words = [token.text.lower() for token in tokens]
    roles, nicknames = _phrases(*Role, "cancel"), _nicknames()
    joined, index = [], 0
    while index < len(tokens):
        token, length = tokens[index], 1
        if token.role in (Role.WORD, Role.NUMBER):
            length, role = roles.match(words, index)
            for names in (nicknames, aliases):
                size, symbol = names.match(words, index)
                if symbol and size >= length:
                    length, role, token.symbol, token.sign = size, Role.COIN, symbol, Sign.KNOWN
            token.cancels = role == "cancel"
            token.role = Role.CLOSED if token.cancels else Role(role or token.role)
            if length > 1:
                token.text = " ".join(part.text for part in tokens[index : index + length])
        joined.append(token)
        index += length or 1
    return joined


def _learn(phrases: Phrases[str], comma_list: str, meaning: str) -> None:
    for phrase in filter(None, map(str.strip, comma_list.split(","))):
        if phrase.endswith("*"):
            phrases.stems[phrase[:-1]] = meaning
        else:
            phrases.add([token.text for token in tokenise(phrase)], meaning)


@cache
def _phrases(*keys: str) -> Phrases[str]:
    phrases: Phrases[str] = Phrases()
    for key in keys:
        for comma_list in listed(key):
            _learn(phrases, comma_list, key)
    return phrases


@cache
def _nicknames() -> Phrases[str]:
    phrases: Phrases[str] = Phrases()
    for ticker, comma_list in word_file("coins")["nicknames"].items():
        _learn(phrases, comma_list, ticker + "USDT")
    return phrases


@lru_cache(maxsize=64)
def _aliases(aliases: tuple[tuple[str, str], ...]) -> Phrases[str]:
    phrases: Phrases[str] = Phrases()
    for nickname, symbol in aliases:
        words = [token.text.lower() for token in tokenise(normalise(nickname.lstrip("#$")))]
        phrases.add(words, "".join(split_pair(symbol)))
    return phrases
