"""Finds a post's words where an agent repeats them."""

import re

_QUOTATION_WORDS = 3
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def without_quotations(text: str, original: str) -> str:
    """The text, with `[…]` for each run of three or more words that the original has too."""
    theirs = [word.casefold() for word in _WORD.findall(original)]
    size = min(_QUOTATION_WORDS, len(theirs))
    runs = {tuple(theirs[start : start + size]) for start in range(len(theirs) - size + 1)}
    words, kept, position = list(_WORD.finditer(text)), "", 0
    for start in range(len(words) - size + 1) if size else ():
        run = words[start : start + size]
        if tuple(word[0].casefold() for word in run) in runs:
            if run[0].start() >= position:
                kept += f"{text[position : run[0].start()]}[…]"
            position = run[-1].end()
    return kept + text[position:]
