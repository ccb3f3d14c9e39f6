"""Keeps keys and tokens out of text that is logged, stored, shown or sent."""

import re

# A shorter value is a placeholder, and hiding it would mangle ordinary words.
_SHORTEST_SECRET = 8
_SIGNATURE = re.compile(r"(?<=[?&]signature=)[\w%]+")
_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]{40,})")
_secrets: set[str] = set()


def hide(secret: str) -> None:
    if len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)
    if digits := _HEX.fullmatch(secret):  # a library may print it without its 0x, or in another case
        _secrets.update((digits[1], digits[1].lower(), digits[1].upper()))


def scrub(text: str) -> str:
    """Also replaces half a surrogate pair, which could be neither stored nor sent."""
    text = text.encode(errors="replace").decode()
    for secret in sorted(_secrets, key=len, reverse=True):  # one may contain another
        text = text.replace(secret, "[hidden]")
    return text


def describe(error: BaseException) -> str:
    """One safe line about an error, for a notice or the status."""
    text = _SIGNATURE.sub("[hidden]", scrub(" ".join(str(error).split())))
    return text[:500] or type(error).__name__
