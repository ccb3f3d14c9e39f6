"""Notices a post's language, and the words of one whose denials and reports the reader does not know."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from feeds.reader.lexicon import lexicon
from feeds.reader.normalise import normalise
from feeds.reader.tokens import Sign, Token, has, lines, tokenise
from feeds.reader.vocabulary import ANY_SIDES, READ_WHEN_NOTICED, Role, coin_list, word_set

_WORD = re.compile(r"[^\W\d_]{2,}")
_SPELLED = re.compile(r"(?<![#$\w])(?:[a-z]{2,30}|[\u0621-\u06ff]{2,30})\b")
_ENGLISH_SIDE = re.compile(r"\b(?:long|short|buy|sell)", re.IGNORECASE)
_MAY_BE_A_TICKER = re.compile(r"\b[A-Z]{2,4}\b")
_KNOWN_SCRIPTS = re.compile("[a-z0-9'а-я\u3400-\u9fff]+")
_ARABIC_SCRIPT = re.compile("[\u0621-\u064aپچژگڤ]+")
_TELLING_LETTER = re.compile(r"LATIN .* (?:WITH|DOTLESS|SHARP)|CYRILLIC .*(?:UKRAINIAN| YI$)")
_VALUES = ({Role.COIN}, {Role.NUMBER, Role.AMOUNT}, set(ANY_SIDES))
_BY_SCRIPT = {True: READ_WHEN_NOTICED[:3], False: READ_WHEN_NOTICED[3:]}  # by whether it is Latin


def language_of(text: str, plain: str) -> str | None:
    """The language that knows most of the post's words, unless English has as many. Letters break a tie."""
    if _ENGLISH_SIDE.search(plain):
        plain = _MAY_BE_A_TICKER.sub(" ", plain)  # META and ERA are Spanish words too
    words = set(_SPELLED.findall(plain.lower()))
    votes = Counter(language for word in words for language in _languages_with(word))
    english = len(words & word_set("english"))
    likely = [name for name in READ_WHEN_NOTICED if votes[name] > english * (name in _BY_SCRIPT[True])]
    letters = set(text)
    return max(likely, key=lambda name: (votes[name], len(letters & _letters(name))), default=None)


@lru_cache(maxsize=8192)
def _languages_with(word: str) -> tuple[str, ...]:
    if word in lexicon(None).lone_words or any(
        word in coin_list(name) for name in ("known", "wordlike", "common")
    ):
        return ()

    def knows(language: str) -> bool:
        own = lexicon(language)
        return bool(own.root(word) in own.lone_words or own.roles.by_stem(word) or own.roles.by_ending(word))

    return tuple(filter(knows, _BY_SCRIPT[word.isascii()]))


def _letters(language: str | None) -> set[str]:
    letters = lexicon(language).forms.get("letters", "")
    return set(letters + letters.upper())


def mark_unread(tokens: list[Token], text: str, language: str | None) -> None:
    """Script, accents or a telling word give a line away, unless they are those of the post's language."""
    strange = set(filter(_is_telling_letter, set(text))) - _letters(language)
    telling = word_set("telling")
    if strange:
        accented = " ".join(word for word in _WORD.findall(text) if not strange.isdisjoint(word))
        telling |= {token.text.lower() for token in tokenise(normalise(accented))}
    for token in tokens:
        if token.role is Role.COIN and token.sign <= Sign.CAPITALS and token.text.lower() in telling:
            token.role, token.sign, token.symbol = Role.WORD, Sign.NONE, ""  # shouted, and no ticker
    scripts = (_KNOWN_SCRIPTS, _ARABIC_SCRIPT) if language in _BY_SCRIPT[False] else (_KNOWN_SCRIPTS,)
    for line in lines(tokens):
        unknown = [token for token in line if _is_unknown(token)]
        words = [token.text.lower() for token in unknown]
        if any(word in telling or not any(script.fullmatch(word) for script in scripts) for word in words):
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
