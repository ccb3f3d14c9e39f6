"""Turns decorated text into plain letters, digits and punctuation."""

import re
import unicodedata
from fractions import Fraction
from functools import cache, lru_cache

from feeds.reader.vocabulary import coin_list, word_file
from feeds.struck import standing

_KEYCAP = re.compile("([0-9])\ufe0f?\u20e3")
_TIMES = re.compile("(?<=[0-9])✖|✖\ufe0f?(?=[1-9])")  # anywhere else it is a bullet
_SUBSCRIPT_ZEROS = re.compile("(?<=0[.,])0([₂-₉])")
_UNUSUAL = re.compile(r"[^\n -Z^-~а-яА-Я]")
_FANCY_LETTER = re.compile(r"(?:SMALL CAPITAL|NEGATIVE \w+ LATIN CAPITAL LETTER) ([A-Z])$")
_ADDRESS = re.compile(
    r"https?://\S+|\b(?:www\.|t\.me/)\S+|@[A-Za-z]\w{3,}|</?[a-z]{1,6}>|(?<![\w.-])[\w.-]{1,60}\.(?:com|org|net)\b\S*"
)
_MARKUP = re.compile(r"[*`]+|__+|'[sS]\b")
_LETTERS = re.compile(r"[A-Za-zа-яА-Я]+")
_RUN_TOGETHER = re.compile(
    r"(?<=[A-Z]{3})(?=[A-Z][a-z]{3})|(?<=[0-9][xX])(?=[A-Z][A-Za-z])|(?:(?<=\bLONG)|(?<=\bSHORT))(?=LEV|ENTRY)"
)
_FRACTION = re.compile(r"(?<![\w./:])(?:1/[234]|2/3|3/4)(?![\w./])")
_PERCENT_FIRST = re.compile(r"(?<![0-9])(?:(?<![0-9] )% |%)([0-9]+(?:[.,-][0-9]+)?)")  # Turkish writes %50
_BARE_POINT = re.compile(r"(?<=[ :$@])\.(?=[0-9])")
# Chinese punctuation is never a decimal point or a thousands separator.
_SPACED = {"，": ", ", "、": ", ", "。": ". ", "\r": "\n", "\u2028": "\n", "\t": "  ", "🔟": " 10) "}
_SPACED |= {
    "،": ", ",
    "؛": "; ",
    "؟": "?",
    "٪": "%",
    "٫": ".",
    "٬": ",",
    "ـ": "",
    "½": " 1/2 ",
    "⅓": " 1/3 ",
    "¼": " 1/4 ",
}


def normalise(text: str) -> str:
    text = _KEYCAP.sub(r" \1) ", standing(text).replace("\r\n", "\n"))
    text = _TIMES.sub("x", text)
    text = _SUBSCRIPT_ZEROS.sub(lambda match: "0" * unicodedata.digit(match[1]), text)
    text = _MARKUP.sub("", _ADDRESS.sub(" ", fold(text)))
    if "/" in text:
        text = _FRACTION.sub(lambda match: f"{round(100 * Fraction(match[0]))}%", text)
    if "%" in text:
        text = _PERCENT_FIRST.sub(r"\1%", text)
    if not text.isascii():
        text = _LETTERS.sub(lambda match: _one_script(match[0]), text)
    return _RUN_TOGETHER.sub("\n", _BARE_POINT.sub("0.", text))


def fold(text: str) -> str:
    """Without accents, and with one form of each letter, digit and mark."""
    return _UNUSUAL.sub(lambda match: _plain(match[0]), text)


@cache
def _pairs(name: str) -> dict[str, str]:
    return {pair[0]: pair[1] for pair in word_file("letters")[name].split()}


@cache
def _lookalikes() -> tuple[dict[int, int], dict[int, int]]:
    to_latin = {ord(cyrillic): ord(latin) for cyrillic, latin in _pairs("lookalikes").items()}
    return to_latin, {latin: cyrillic for cyrillic, latin in to_latin.items()}


@lru_cache(maxsize=4096)
def _plain(character: str) -> str:
    """One character at a time, because normalising a long run of accents at once takes quadratic time."""
    if (folded := _SPACED.get(character, _pairs("folded").get(character))) is not None:
        return folded
    category = unicodedata.category(character)
    if category in ("Mn", "Me", "Cf"):
        return ""
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category == "No":
        return " 1) " if "CIRCLED" in unicodedata.name(character, "") else " "
    if fancy := _FANCY_LETTER.search(unicodedata.name(character, "")):
        return fancy[1]
    letters = "".join(c for c in unicodedata.normalize("NFKD", character) if not unicodedata.combining(c))
    if len(letters) == 1 or letters == "...":
        return _pairs("folded").get(letters, letters)
    return character if category == "Lo" else " "  # a Korean syllable is several letters


def _one_script(word: str) -> str:
    if word.isascii():
        return word
    to_latin, to_cyrillic = _lookalikes()
    latin = word.translate(to_latin)
    if any(letter.isascii() for letter in word):
        return latin if latin.isascii() else word.translate(to_cyrillic)
    return latin if word.isupper() and latin.lower() in coin_list("known") else word
