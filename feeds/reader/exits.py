"""Decides whether a block closes or cancels a trade in full."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from feeds.reader.blocks import is_heading
from feeds.reader.cancels import (
    REACH,
    clause_around,
    has_strange_word,
    is_for_holders,
    is_for_the_unfilled,
    only_withdraws,
    says_leave,
)
from feeds.reader.numbers import readings
from feeds.reader.tokens import Clause, Sign, Token, at, has, says
from feeds.reader.vocabulary import ANY_SIDES, CLOSES, GLUE, Role, Side

_NOT_IN_AN_EXIT = frozenset(
    (Role.NEGATION, Role.PART, Role.TARGET, Role.STOP, Role.RECAP, Role.PROSE, Role.PROMO, Role.FOREIGN)
)
SMALLEST_SHARE = 5  # below it, a percentage is how far the price went
_IN_A_LIST = (Role.COIN, Role.JOINER, Role.BREAK, Role.CHECK, *ANY_SIDES, *GLUE)
_NAMES_A_TRADE = (Role.COIN, Role.HOLDING, *ANY_SIDES)


@dataclass(frozen=True, slots=True)
class Exit:
    symbols: tuple[str, ...]  # none when the post does not say
    side: Side | None
    is_beyond_doubt: bool  # it outweighs a call that is quoted beside it
    scope: Literal["named", "all", "all trades"] = "named"  # in a reply, a bare "all" is all of one trade
    cancels: bool = False  # it withdraws what waits, and does not say to leave


def read_exit(block: list[Token], *, is_reply: bool) -> Exit | None:
    if not has(block, *CLOSES):
        return None
    runs_on = any(_moves_the_stop(token.clause) for token in block)  # so only a cancel can be meant
    lists_targets = has(block, Role.TARGET)
    was_stopped = any(token.role is Role.RESULT and Role.STOP in token.clause.roles for token in block)
    seen: Clause | None = None
    for index, token in enumerate(block):
        clause = token.clause
        if token.role not in CLOSES or clause is seen:
            continue
        seen = clause
        if runs_on and not only_withdraws(block, index):
            continue
        if lists_targets and token.role is Role.CLOSE and Role.NUMBER in clause.roles:
            continue
        if not (was_stopped and token.role is Role.CLOSED) and _is_exit(block, index, is_reply=is_reply):
            words = clause.within(block)
            order = Exit(_symbols(block, words), _side(words), token.role is Role.CLOSED and not clause.prose)
            if only_withdraws(block, index):
                leaving = next((i for i in range(len(block)) if _leaves(block, i)), None)
                order = replace(order, cancels=leaving is None)
                token = token if leaving is None else block[leaving]
                words = token.clause.within(block)
            if order.cancels and not order.symbols and not is_reply and block[0].sign >= Sign.KNOWN:
                return replace(order, symbols=(block[0].symbol,))  # "TIA ran without us, cancel"
            if order.symbols:
                return order
            if order.cancels and _cancels_everything(block, words):
                return replace(order, scope="all trades" if says(words, "orders") else "all")
            if not order.cancels and _closes_everything(block, token):
                return replace(order, scope="all trades" if says(words, "trades") else "all")
            return order
    return None


def _leaves(block: list[Token], index: int) -> bool:
    """Whether this word, beside a cancel, tells those who hold the position to get out."""
    verb, clause, before = block[index], block[index].clause, at(block, index - 1)
    if verb.role is Role.SELL:
        # In "cancel the sell" it is what is cancelled.
        if not (before.role is Role.JOINER or before.clause is not clause) or Role.NUMBER in clause.roles:
            return False
    elif verb.role not in CLOSES:
        return says_leave(block, index)
    if only_withdraws(block, index) or clause.roles & _NOT_IN_AN_EXIT or _closes_a_share(block, index):
        return False
    if verb.role is Role.CLOSE and has(block[index + 1 : index + 3], Role.NUMBER):
        return says(clause_around(block, index), "present")  # "close at 160" is a target
    if _is_put_off(block, index):
        return is_for_holders(block, index)
    return verb.role is Role.SELL or before.role is Role.JOINER or _is_exit(block, index, is_reply=True)


def _cancels_everything(block: list[Token], words: list[Token]) -> bool:
    if not says(words, "all") or has(words, Role.NUMBER, Role.AMOUNT, Role.PAST):
        return False
    return not has_strange_word(words) and not _is_narrowed(block)


def _moves_the_stop(clause: Clause) -> bool:
    is_plain = not clause.doubted and not clause.has(Role.COIN, Role.NEGATION)
    return is_plain and {Role.MANAGE, Role.STOP, Role.NUMBER} <= clause.roles


def _closes_everything(block: list[Token], verb: Token) -> bool:
    """Not "cancel all orders", which leaves positions open, nor the boast "all closed in profit"."""
    clause = verb.clause
    is_done = says([verb], "flat") and not clause.has(Role.GAIN, Role.PAST)
    if clause.prose or not says(clause.tokens, "all") or not (verb.role is Role.CLOSE or is_done):
        return False
    if (Role.ENTRY in clause.roles or says(clause.tokens, "orders")) and not says(clause.tokens, "trades"):
        return False
    return not clause.has(Role.NUMBER, Role.AMOUNT) and not _is_narrowed(block)


def _is_narrowed(block: list[Token]) -> bool:
    names_a_coin = any(token.role is Role.COIN and not token.clause.prose for token in block)
    return names_a_coin or has(block, Role.FOREIGN, Role.MANAGE) or says(block, "sparing")


def _is_exit(block: list[Token], index: int, *, is_reply: bool) -> bool:
    token = block[index]
    clause = token.clause
    words = clause_around(block, index)
    obstacles = clause.roles & _NOT_IN_AN_EXIT
    own = list(takewhile(lambda word: word.role is not Role.JOINER, words))
    if token in own and says(words[len(own) :], "moving") and only_withdraws(block, index):
        obstacles &= {Role.NEGATION, *(word.role for word in own)}  # "cancel entry 2 and move the stop"
    if token.cancels and obstacles <= {Role.NEGATION} and is_for_the_unfilled(block, index):
        return True
    denials = [word for word in words if word.role is Role.NEGATION]
    if token.cancels and denials and all(says([word], "missed") for word in denials):
        obstacles -= {Role.NEGATION}  # "it did not fill and is cancelled"
    if obstacles or _closes_a_share(block, index) or any(word.is_unread for word in words):
        return False
    if _is_put_off(block, index):  # in "cancel, if you are in close" the condition is the next verb's
        return token.cancels and not clause.doubted and is_for_holders(block, index)
    if token.is_han:
        return clause.prose <= 2.5
    if token.role is Role.CLOSED and not token.cancels and _is_history(words):
        return False
    before, after = at(block, index - 1), at(block, index + 1)
    # "4H close" and "Close: 64,200" describe a candle, as does "BTC closed the week higher".
    if before.role is Role.AMOUNT or (after.text == ":" and at(block, index + 2).role is not Role.COIN):
        return False
    if before.role is Role.COIN and Role.HOLDING not in clause.roles:
        return not clause.prose
    if clause.prose <= 2 and not has_strange_word(words):
        return True
    if has(clause.within(block[max(index - 3, 0) : index + 2]), Role.WORD):
        return clause.prose <= 1 and clause.has(Role.HOLDING, *ANY_SIDES)
    return clause.prose <= (2 if is_reply or clause.has(*_NAMES_A_TRADE) else 0)


def _is_history(words: list[Token]) -> bool:
    """As "closed the long yesterday" is, and "closed yesterday's long" is not."""
    dates = (place for place, word in enumerate(words) if says([word], "bygone"))
    return any(not (place and at(words, place + 1).role in _NAMES_A_TRADE) for place in dates)


def _is_put_off(block: list[Token], index: int) -> bool:
    """An order stands in "close and wait", and not in "wait, then close" or "close, if it drops"."""
    doubts = (Role.CONDITION, Role.HEDGE)
    clause = block[index].clause
    following = block[index : index + REACH]
    if not clause.doubted:
        beyond = [token for token in following if token.clause is not clause]
        return bool(beyond) and clause.tokens[-1].text in (",", "(") and beyond[0].role is Role.CONDITION
    if has(block[max(index - REACH, 0) : index], *doubts):
        return True
    first = next((place for place, token in enumerate(following) if token.role in doubts), 0)
    return not first or following[first - 1].role is not Role.JOINER


def _closes_a_share(block: list[Token], index: int) -> bool:
    for place in range(index - 6, index + 5):
        token, before, after = at(block, place), at(block, place - 1), at(block, place + 1)
        if token.role is Role.PERCENT and token.clause is block[index].clause and token.text != "100":
            is_outcome = (
                before.text in ("+", "-") or says([before], "outcome") or says([after], "outcome_behind")
            )
            is_slight = any(prices[0] < SMALLEST_SHARE for prices in readings(token.text))
            if not (is_outcome or (is_slight and not token.clause.prose and block[index].role is Role.CLOSE)):
                return True
    return False


def _symbols(block: list[Token], words: list[Token]) -> tuple[str, ...]:
    """The coins beside the order, or else those in the heading."""
    beside = [token for token in words if token.role is Role.COIN and token.sign]
    headings = (token for i, token in enumerate(block) if token.sign >= Sign.KNOWN and is_heading(block, i))
    heading = next((token for token in headings if Role.REASON not in token.clause.roles), None)
    if any(token.sign >= Sign.KNOWN for token in beside):
        is_list = has(words, Role.JOINER)
        named = [token for token in beside if is_list or token.sign >= Sign.KNOWN]
    elif heading:
        named = listed_coins(heading.clause.within(block)) or [heading]
    else:
        named = beside or listed_coins(block[0].clause.within(block))
    return tuple(dict.fromkeys(token.symbol for token in named))


def listed_coins(words: list[Token]) -> list[Token]:
    """The coins of a heading such as "BTC and ETH shorts", which says nothing else."""
    if any(word.role not in _IN_A_LIST for word in words):
        return []
    return [word for word in words if word.role is Role.COIN and word.sign]


def _side(words: list[Token]) -> Side | None:
    sided = (token.role for token in words if token.role not in (Role.BUY, Role.SELL))
    return next((ANY_SIDES[role] for role in sided if role in ANY_SIDES), None)
