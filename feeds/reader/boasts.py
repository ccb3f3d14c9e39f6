"""Tells a boast about another trade from a report on the call that stands below it."""

from itertools import pairwise

from feeds.reader.tokens import Sign, Token, has, says, sentences
from feeds.reader.vocabulary import ANY_SIDES, LABELS, Role

_OUTCOMES = (Role.RESULT, Role.RECAP, Role.GAIN, Role.PERCENT)


def without_boasts(block: list[Token], coin: Token) -> list[Token]:
    """Only a call with a stop and a target is plain enough to outweigh the boast."""
    if not (has(block, Role.STOP) and has(block, Role.TARGET)):
        return block
    parts = sentences(block)
    first = next((place for place, part in enumerate(parts) if _begins_the_call(part, coin)), 0)
    boasts = [place for place in range(first) if has(parts[place], *_OUTCOMES)]
    if not boasts:
        return block
    lead_in = [
        token for part in parts[boasts[-1] + 1 : first + 1] for token in part if not token.clause.prose
    ]
    if _names_a_trade(lead_in, "fresh") or all(_is_about_another_trade(parts[place]) for place in boasts):
        return [token for part in parts[boasts[-1] + 1 :] for token in part]
    return block


def _begins_the_call(sentence: list[Token], coin: Token) -> bool:
    if any(token.symbol == coin.symbol for token in sentence):
        return True
    is_part = has(sentence, *ANY_SIDES) or (has(sentence, Role.NUMBER) and has(sentence, *LABELS))
    return is_part and not has(sentence, *_OUTCOMES)


def _is_about_another_trade(sentence: list[Token]) -> bool:
    """Words before a colon, like "yesterday's signal made 80%", may introduce the very call that made it."""
    if any(token.text == ":" for token in sentence[-2:]):
        return False
    clauses = (token.clause for token in sentence if token.sign >= Sign.KNOWN)
    if any(clause.prose <= 1 and clause.has(*_OUTCOMES) for clause in clauses):
        return True
    is_dated = says(sentence, "bygone") and not says(sentence, "publishing")
    return is_dated or _names_a_trade(sentence, "earlier")


def _names_a_trade(tokens: list[Token], kind: str) -> bool:
    """As "new setup" and "last call" do, and "new high" and "last target" do not."""
    return any(
        says([word], kind) and (word.is_han or noun.role in (Role.HOLDING, Role.COIN) or says([noun], "call"))
        for word, noun in pairwise(tokens)
    )
