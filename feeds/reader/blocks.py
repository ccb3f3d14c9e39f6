"""Splits a post into blocks, each about one coin or one list of coins."""

from feeds.reader.tokens import Sign, Token, at
from feeds.reader.vocabulary import GLUE, LABELS, TRADE_WORDS, Role

_NAMES = (Role.COIN, Role.FOREIGN)


def stands_by_verb(tokens: list[Token], index: int) -> bool:
    for step in (-1, 1):
        for distance in range(1, 5):
            near = at(tokens, index + step * distance)
            if near.role in TRADE_WORDS:
                return True
            if near.role not in GLUE or near.text in (",", "."):
                break
    return False


def is_heading(tokens: list[Token], index: int) -> bool:
    """Whether the coin is what its lines are about, as opposed to one mentioned in passing."""
    token = tokens[index]
    if stands_by_verb(tokens, index):
        return token.clause.prose <= 2 or token.sign >= Sign.TAGGED
    opens_clause = token.clause.tokens[0] is token and token.sign >= Sign.KNOWN
    gives_levels = Role.NUMBER in token.clause.roles and token.clause.has(*LABELS)
    if token.sign is Sign.PAIR or (opens_clause and gives_levels and token.clause.prose <= 2):
        return True
    return token.clause.prose <= (token.sign is Sign.TAGGED) and not token.clause.doubted


def subject(block: list[Token]) -> Token | None:
    """The coin that the block is most plainly about."""

    def weight(index: int) -> tuple[bool, bool, int]:
        sign, heads = block[index].sign, is_heading(block, index)
        return heads and sign >= Sign.KNOWN, heads, sign + 2 * stands_by_verb(block, index)

    places = [index for index, token in enumerate(block) if token.role is Role.COIN]
    if not places:
        return None
    best = block[max(places, key=weight)]
    is_foreign = any(token.role is Role.FOREIGN and is_heading(block, i) for i, token in enumerate(block))
    return None if is_foreign and best.sign < Sign.PAIR else best


def split_blocks(tokens: list[Token]) -> list[list[Token]]:
    cuts = [0]
    coin, last_coin, last_price, first_verb, first_coin = "", -1, -1, -1, -1
    for index, token in enumerate(tokens):
        if token.role is Role.NUMBER:
            last_price = index
        elif token.role in TRADE_WORDS and first_verb < 0:
            first_verb = index
        elif token.role in _NAMES and is_heading(tokens, index):
            by_verb = stands_by_verb(tokens, index)
            if token.role is Role.COIN and token.sign < Sign.KNOWN and not by_verb:
                continue
            name = token.symbol or token.text
            if coin and _starts_anew(tokens, index, name != coin, last_coin, last_price, first_verb):
                verb_leads = 0 <= first_verb < first_coin
                cut = _cut(tokens, index, max(last_coin, last_price, cuts[-1]), verb_leads)
                cuts.append(cut)
                first_verb = next((i for i in range(cut, index) if tokens[i].role in TRADE_WORDS), -1)
                first_coin, last_price = index, -1
            elif not coin:
                first_coin = index
            coin, last_coin = name, index
    return [tokens[start:end] for start, end in zip(cuts, [*cuts[1:], len(tokens)], strict=True)]


def _starts_anew(tokens: list[Token], index: int, differs: bool, coin: int, price: int, verb: int) -> bool:
    """`coin`, `price` and `verb` are where the block so far last had one, or -1."""
    token = tokens[index]
    if (
        index - coin <= 2
        and tokens[coin].clause is token.clause
        and tokens[index - 1].role not in TRADE_WORDS
    ):
        return False
    if not differs:
        return price > coin and stands_by_verb(tokens, index)
    if at(tokens, index - 1).role in (Role.NUMBER, *LABELS) and not stands_by_verb(tokens, index):
        return token.sign >= Sign.TAGGED
    return price >= 0 or verb >= 0 or token.sign >= tokens[coin].sign


def _cut(tokens: list[Token], index: int, floor: int, verb_leads: bool) -> int:
    """Where the block of the coin at `index` begins: its clause, or the side that is written before it."""
    cut = index
    while cut - 1 > floor and tokens[cut - 1].clause is tokens[index].clause:
        cut -= 1
    shares_clause = tokens[cut - 1].clause is tokens[index].clause
    if verb_leads:
        verbs = [
            i for i in range(floor + 1, index) if tokens[i].role in TRADE_WORDS and not tokens[i].clause.prose
        ]
        return min(cut, verbs[-1]) if verbs else cut
    return index if shares_clause else cut
