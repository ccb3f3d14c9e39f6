"""Picks out the sentences in which an agent hedges. It goes by English wording, so it can miss some."""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_QUOTATION = re.compile(r'"[^"\n]*"|“[^”\n]{0,500}”|«[^»\n]{0,500}»')
_HEDGE = re.compile(
    r"\b(?:doubt\w*|caveats?|concern\w*|caution|unclear|unsure|uncertain\w*|ambigu\w+|unverified|stale"
    r"|risky|however|although|though|but|might|may(?! \d)|maybe|perhaps|possibl[ey]|probably|seems?|appears?"
    r"|assum\w+|not (?:sure|certain|clear)|can(?:not|['’]t)|could not|only (?:from|in)|far from|no stop)\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    r"\b(?:no|without)(?: \w+)? (?:doubt|caveat|concern)s?\b|\b(?:doubt|caveat|concern)s?: none\b"
    r"|\bnot stale\b",
    re.IGNORECASE,
)


def hedges_in(text: str) -> list[str]:
    """Words that the agent quotes are the channel's, and do not count."""
    sentences = (sentence.strip() for sentence in _SENTENCE_END.split(text))
    return [one for one in sentences if _HEDGE.search(_DENIAL.sub("", _QUOTATION.sub("", one)))]
