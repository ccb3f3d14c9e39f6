"""Finds the words of a language whose denials and reports the reader does not know."""

import re
import unicodedata
from functools import cache, lru_cache

from feeds.reader.normalise import normalise
from feeds.reader.tokens import Sign, Token, has, lines, tokenise
from feeds.reader.vocabulary import ANY_SIDES, LABELS, Role, coin_list, word_file, word_set

_WORD = re.compile(r"[^\W\d_]{2,}")
_KNOWN_SCRIPTS = re.compile("[a-z0-9'а-я\u3400-\u9fff]+")
_TELLING_LETTER = re.compile(r"LATIN .* (?:WITH|DOTLESS|SHARP)|CYRILLIC .*(?:UKRAINIAN| YI$)")
_VALUES = ({Role.COIN}, {Role.NUMBER, Role.AMOUNT}, set(ANY_SIDES))


def mark_unread(tokens: list[Token], text: str) -> None:
    """Script, accents or a telling word give a line away. A label in such a language gives the post away."""
    accented = " ".join(word for word in _WORD.findall(text) if any(map(_is_telling_letter, word)))
    telling = word_set("telling") | {token.text.lower() for token in tokenise(normalise(accented))}
    is_labelled = any(token.role in LABELS and token.text.lower() in _foreign_labels() for token in tokens)
    for token in tokens:
        if token.role is Role.COIN and token.sign <= Sign.CAPITALS and token.text.lower() in telling:
            token.role, token.sign, token.symbol = Role.WORD, Sign.NONE, ""  # shouted, and no ticker
    for line in lines(tokens):
        unknown = [token for token in line if _is_unknown(token)]
        words = [token.text.lower() for token in unknown]
        if is_labelled or any(word in telling or not _KNOWN_SCRIPTS.fullmatch(word) for word in words):
            for token in unknown:
                token.is_unread = True


def may_hide_a_denial(tokens: list[Token]) -> bool:
    """Any unread word may say "do not enter" or "reached", unless it only labels a value."""
    return any(any(token.is_unread for token in line) and not _labels_a_value(line) for line in lines(tokens))


def _labels_a_value(line: list[Token]) -> bool:
    colon = next((index for index, token in enumerate(line) if token.text in (":", "=")), 0)
    value = {token.role for token in line[colon:]} - {Role.MARK, Role.BREAK, Role.FILLER}
    tells_of_a_trade = has(line[:colon], Role.TARGET, Role.COIN, *ANY_SIDES)
    return bool(colon and value) and not tells_of_a_trade and any(value <= kind for kind in _VALUES)


def _is_unknown(token: Token) -> bool:
    word = token.text.lower()
    is_letter = len(word) == 1 and unicodedata.category(word) != "Lo"
    return token.role is Role.WORD and not (is_letter or token.is_han or word in coin_list("common"))


@lru_cache(maxsize=4096)
def _is_telling_letter(letter: str) -> bool:
    return bool(_TELLING_LETTER.match(unicodedata.name(letter, "")))


@cache
def _foreign_labels() -> frozenset[str]:
    return frozenset(word.strip() for label in LABELS for word in word_file("other")[label].split(","))
