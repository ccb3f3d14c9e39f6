"""Tells withdrawing an order from leaving a position."""

from itertools import pairwise, takewhile

from feeds.reader.tokens import Token, at, has, says
from feeds.reader.vocabulary import Role

REACH = 12  # tokens looked at on either side of the verb
_FURTHER_TERMS = (Role.NUMBER, Role.AMOUNT, Role.HEDGE, Role.GAIN, Role.TARGET, Role.STOP)


def clause_around(block: list[Token], index: int) -> list[Token]:
    return block[index].clause.within(_near(block, index))


def only_withdraws(block: list[Token], index: int) -> bool:
    """As "cancel" does, and "close the pending orders"."""
    verb = block[index]
    if verb.cancels or (at(block, index + 1).role, at(block, index + 2).role) == (Role.ENTRY, Role.NUMBER):
        return True
    behind = REACH if says([verb], "verb_last") else verb.is_han
    words = block[max(index - behind, 0) : index + REACH]
    own = list(takewhile(lambda word: not word.cancels, verb.clause.within(words)))
    if says(own, "trades") or says(own, "held"):
        return False
    plain = [word for word in own if word.role not in (Role.COIN, Role.MARK) and not says([word], "unit")]
    if any(_is_one_entry(first, second) for first, second in pairwise(plain)):
        return True
    is_limit = any(says([word], "limit") and noun.role is Role.HOLDING for word, noun in pairwise(own))
    return is_limit or says(own, "unfilled") or says(own, "orders")


def _is_one_entry(first: Token, second: Token) -> bool:
    """As "second entry", "2nd entry" and "entry 2" are."""
    numbered = first.role is Role.ENTRY and second.text in tuple("12345")
    counts = first.text in tuple("12345")
    is_ranked = any(
        a.role is Role.ENTRY and says([b], "ordinal") for a, b in ((first, second), (second, first))
    )
    return numbered or is_ranked or (counts and second.role is Role.ENTRY)


def says_leave(block: list[Token], index: int) -> bool:
    """A bare "leave". With more after it, it is mostly "leave it open"."""
    if not says([block[index]], "leave") or block[index].clause.doubted:
        return False
    rest = block[index].clause.within(block[index + 1 : index + REACH])
    is_bare = all(word.role in (Role.MARK, Role.BREAK) or says([word], "present") for word in rest)
    return is_bare and Role.NEGATION not in block[index].clause.roles


def is_for_holders(block: list[Token], index: int) -> bool:
    """As in "if you are in, close", which holds for whoever has something to close."""
    words = _condition(block, index)
    is_denied = has(words, Role.NEGATION)
    return says(words, "inside") and not is_denied and not block[index].clause.has(*_FURTHER_TERMS)


def is_for_the_unfilled(block: list[Token], index: int) -> bool:
    """As in "cancel if not filled", which is what any cancel means."""
    words = _condition(block, index)
    denials = [word for word in _near(block, index) if word.role is Role.NEGATION]
    if has_strange_word(words):
        return False
    if not denials:
        return says(words, "unfilled")
    return len(denials) == 1 and any(a is denials[0] and says([b], "inside") for a, b in pairwise(words))


def has_strange_word(words: list[Token]) -> bool:
    return any(word.role is Role.WORD and not says([word], "unfilled") for word in words)


def _condition(block: list[Token], index: int) -> list[Token]:
    """The words of the "if" beside a verb. None where it sets a price, a time or any further term."""
    near = _near(block, index)
    clause = next((token.clause for token in near if token.role is Role.CONDITION), None)
    words = [token for token in near if token.clause is clause]
    return [] if has(words, *_FURTHER_TERMS) else words


def _near(block: list[Token], index: int) -> list[Token]:
    return block[max(index - REACH, 0) : index + REACH]
