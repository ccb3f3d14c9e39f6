"""Finds the trades that an order in a follow-up is about."""

from collections.abc import Collection

from feeds.reader.actions.phrases import Phrase
from feeds.reader.blocks import is_heading
from feeds.reader.coins import coin_of
from feeds.reader.tokens import Sign, Token
from feeds.reader.vocabulary import ANY_SIDES, LABELS, Role, Side


def trades_meant(
    tokens: list[Token], phrase: Phrase, replied_to: Collection[str] | None
) -> list[tuple[str | None, Side | None]]:
    """The coins in the phrase, or else in the nearest heading or order above it. None of them for gold."""
    words = phrase.words
    if not any(word.sign >= Sign.KNOWN for word in words):
        above = (tokens[index] for index in reversed(range(phrase.start)) if _names_a_trade(tokens, index))
        named = (
            next(above, None) or next(filter(_is_name, words), None) or _sole_name(tokens, phrase, replied_to)
        )
        if named and named.role is Role.FOREIGN:
            return []
        words = named.clause.tokens if named else words
    surest = min(max(word.sign for word in words), Sign.KNOWN)
    symbols: list[str | None] = [word.symbol for word in words if word.sign and word.sign >= surest]
    sides = {
        ANY_SIDES[word.role]
        for word in words
        if word.role in ANY_SIDES and word.role not in (Role.BUY, Role.SELL)
    }
    side = sides.pop() if len(sides) == 1 else None
    return [(symbol, side) for symbol in dict.fromkeys(symbols or [None])]


def _is_name(token: Token) -> bool:
    return bool(token.sign) or token.role is Role.FOREIGN


def _names_a_trade(tokens: list[Token], index: int) -> bool:
    """Not "BTC is at support", which only gives the reason."""
    token, clause = tokens[index], tokens[index].clause
    if token.role is not Role.FOREIGN and token.sign < Sign.KNOWN:
        return False
    if (
        token.sign < Sign.TAGGED
        and clause.has(Role.ASIDE, Role.REASON)
        and not clause.has(*LABELS, *ANY_SIDES)
    ):
        return False
    return is_heading(tokens, index) or (clause.prose <= 2 and clause.has(*LABELS, *ANY_SIDES, Role.HOLDING))


def _sole_name(tokens: list[Token], phrase: Phrase, replied_to: Collection[str] | None) -> Token | None:
    """A coin in passing counts if it is the only one, and the post is no reply to a call on another."""
    below = [token for token in tokens[phrase.end :] if token.sign >= Sign.TAGGED or not token.clause.prose]
    names = [
        token
        for token in (*tokens[: phrase.start], *below)
        if _is_name(token) and not token.clause.doubted and not token.clause.has(Role.REASON, Role.ASIDE)
    ]
    names = [name for name in names if name.sign is not Sign.CAPITALS] or [
        n for n in names if not n.clause.prose
    ]
    if len({name.symbol for name in names}) != 1 or (
        replied_to and coin_of(names[0].symbol) not in replied_to
    ):
        return None
    return names[0]
