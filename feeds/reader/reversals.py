"""Finds where a post turns from closing one trade to opening another."""

from dataclasses import dataclass, replace

from feeds.reader.tokens import Sign, Token, at, group_clauses, has, says
from feeds.reader.vocabulary import CLOSES, SIDES, Role

_REACH = 6  # tokens from where the new trade begins to its side


@dataclass(frozen=True, slots=True)
class Reversal:
    closing: list[Token]
    opening: list[Token]
    is_spelled_out: bool  # "and open a short", where "and ETH short" may be one more thing to close


def find_reversal(tokens: list[Token]) -> Reversal | None:
    verb = next((index for index, token in enumerate(tokens) if token.role in CLOSES), None)
    if verb is None or tokens[verb].clause.doubted:
        return None
    for index in range(verb + 1, len(tokens)):
        token, before = tokens[index], tokens[index - 1]
        starts_phrase = before.clause is not token.clause or before.role is Role.JOINER
        ahead = tokens[index : index + _REACH]
        if token.role is Role.BREAK or not has(ahead, *SIDES):
            continue
        # Chinese needs no comma before the new trade. Straight after "cancel", it is what is cancelled.
        may_follow = tokens[verb].role is Role.CLOSE or before.text == ","
        if token.is_han and may_follow and says([token], "opening"):
            return _split(tokens, index, is_spelled_out=True)
        if starts_phrase:
            line = token.clause.within(ahead)
            if has(line, *SIDES, Role.COIN):
                is_heading = any(word.text == ":" for word in line[:2])  # "Open: BTC long" lists holdings
                verbs = [word for word in line[:2] if not word.is_han and not is_heading]
                return _split(tokens, index, is_spelled_out=says(verbs, "opening"))
    return None


def _split(tokens: list[Token], index: int, *, is_spelled_out: bool) -> Reversal:
    closing, opening = tokens[:index], tokens[index:]
    coins = {token.symbol: token for token in closing if token.sign >= Sign.KNOWN}
    if len(coins) == 1 and not has(opening, Role.COIN, Role.FOREIGN):
        opening = [*coins.values(), *opening]
    if at(closing, len(closing) - 1).role is Role.JOINER:
        closing = closing[:-1]
    return Reversal(_regrouped(closing), _regrouped(opening), is_spelled_out)


def _regrouped(tokens: list[Token]) -> list[Token]:
    copies = [replace(token) for token in tokens]
    group_clauses(copies)
    return copies
