"""Tells how a call is to be entered: at once, or when the price breaks through a level."""

from itertools import takewhile

from feeds.reader.levels import Levels
from feeds.reader.tokens import Token, at, has, says
from feeds.reader.vocabulary import ANY_SIDES, Role, Side

_EXITS = (Role.TARGET, Role.STOP)
_ORDERS = (Role.ENTRY, *ANY_SIDES)


def is_breakout(block: list[Token], side: Side, levels: Levels) -> bool:
    """ "Buy above 160" is one. "Buy below 160" is a limit order."""
    if levels.first_entry is None or not levels.entry:
        return False
    price = levels.first_entry
    before = takewhile(lambda word: word.role not in _EXITS, reversed(block[max(price - 5, 0) : price]))
    lead = [word for word in before if word.clause is block[price].clause or Role.ENTRY in word.clause.roles]
    # Turkish and Chinese put the word after the price.
    after = takewhile(lambda word: word.role not in (*_EXITS, Role.BREAK), block[price + 1 : price + 3])
    words = [*lead, *after]
    onward, back = ("above", "below") if side == "long" else ("below", "above")
    if says(words, back) or says(words, "pullback"):
        return False
    return says(words, onward) or says(words, "breaking") or says(block, "stop_order")


def is_at_market(block: list[Token], levels: Levels) -> bool:
    for index, token in enumerate(block):
        if says([token], "market") and _times_the_entry(block, index):
            first = index if levels.first_entry is None else levels.first_entry
            # After the first price it must be that price's own remark, as in "150 (CMP)".
            return index <= first or (index - first <= 3 and not has(block[first:index], Role.BREAK))
    return False


def _times_the_entry(block: list[Token], index: int) -> bool:
    """Not "Market: futures", "stop at market" or "the market is weak"."""
    clause = block[index].clause
    before = clause.within(block[max(index - 4, 0) : index])
    if clause.doubted or Role.NEGATION in clause.roles or has(before[-2:], *_EXITS, Role.ASIDE):
        return False
    if at(block, index + 1).text == ":" and not has(block[index + 2 : index + 4], Role.NUMBER):
        return False
    near = [*before, *clause.within(block[index : index + 4])]
    return not clause.prose or (clause.prose <= 2 and has(near, *_ORDERS) and not has(near, Role.WORD))
