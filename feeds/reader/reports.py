"""Recognises news of a trade that is already under way."""

from feeds.reader.levels import Levels
from feeds.reader.tokens import Clause, Token, at, has, says, sentences
from feeds.reader.vocabulary import ANY_SIDES, CLOSES, GLUE, LABELS, Role

_TRADE_TALK = {*LABELS, *ANY_SIDES}
_BETWEEN = (*GLUE, Role.NUMBER, Role.ORDINAL, Role.COIN, Role.CHECK, Role.PAST)


def reports_outcome(block: list[Token], levels: Levels) -> bool:
    """Whether the block tells how a call went, however much of that call it repeats."""
    is_whole = levels.count == 3
    ticks_are_ornament = is_whole and levels.is_ornate and levels.ticked >= len(levels.targets)
    if (levels.ticked and not ticks_are_ornament) or _ticks_first_targets(block):
        return True
    if _quotes_an_old_call(block[: levels.start]):
        return True
    is_fresh = is_whole and not levels.ticked
    returns = 0
    managing: Clause | None = None  # "move the stop when TP1 is hit" instructs, and reports nothing
    for index, token in enumerate(block):
        clause = token.clause
        if token.role is Role.MANAGE and is_fresh:
            managing = clause
        if clause.doubted or clause is managing:
            continue
        if token.role is Role.RESULT and (
            _is_by_label(block, index) or (levels.ticked and clause.prose <= 1) or _is_status(block, index)
        ):
            return True
        if token.role is Role.RECAP and (not is_whole or clause.prose <= 1):
            return True
        if token.role is Role.PERCENT:
            is_lone = at(block, index - 1).text == "+" and at(block, index - 2).role is Role.BREAK
            has_no_exit = levels.labelled <= {Role.ENTRY}
            returns += _is_return(block, index, is_whole=is_fresh) or (is_lone and has_no_exit)
    # Under a whole call, a profit beside a loss is what it stands to win and lose.
    return returns == 1 or (returns > 1 and not is_fresh)


def _quotes_an_old_call(head: list[Token]) -> bool:
    """As under "what our members were sent on Monday"."""
    return any(says(sentence, "publishing") and has(sentence, Role.PAST) for sentence in sentences(head))


def _is_status(block: list[Token], index: int) -> bool:
    """A line of its own, such as "order filled" or "160 reached"."""
    clause = block[index].clause
    if clause.prose or clause.has(Role.COIN, Role.NEGATION, *_TRADE_TALK):
        return False
    return at(block, index - 1).text == ":" or clause.has(Role.HOLDING, Role.NUMBER)


def _ticks_first_targets(block: list[Token]) -> bool:
    """A check mark before every target is a bullet. Before the first ones alone, it reports them."""
    ticked = False
    for index, token in enumerate(block):
        if token.role is Role.TARGET and at(block, index + 1).role is Role.NUMBER:
            before = at(block, index - 1)
            if ticked and before.role is Role.BREAK and not token.gap.strip():
                return True
            ticked = before.role is Role.CHECK
    return False


def _is_by_label(tokens: list[Token], index: int) -> bool:
    for step in (-1, 1):
        for distance in range(1, 7):
            near = at(tokens, index + step * distance)
            if near.role in LABELS:
                # In "support hit, entry: 150" the label belongs to what follows.
                return step < 0 or near.clause is tokens[index].clause
            if near.role not in _BETWEEN or near.text == ".":
                break
    return False


def _is_return(tokens: list[Token], index: int, *, is_whole: bool) -> bool:
    """A profit or loss that was made, as opposed to the one that a target or stop would bring."""
    line_start = index
    while index - line_start < 12 and at(tokens, line_start - 1).role is not Role.BREAK:
        line_start -= 1
    roles = {token.role for token in tokens[line_start:index]}
    if roles & {Role.NUMBER, Role.ASIDE, *LABELS}:
        return False
    clause = tokens[index].clause
    if Role.GAIN in clause.roles and not clause.has(*LABELS, Role.ASIDE):
        is_range = Role.PERCENT in roles or at(tokens, index + 2).role is Role.PERCENT
        return not is_range and clause.prose <= (0 if is_whole else 2)
    before = at(tokens, index - 1)
    is_signed = before.text == "+" or (before.text == "-" and bool(before.gap) and not tokens[index].gap)
    return is_signed and bool(roles & {Role.COIN, *ANY_SIDES}) and clause.prose <= 1


def is_update(tokens: list[Token], *, is_reply: bool) -> bool:
    """For a post that is known to be neither an entry nor an exit."""
    names_trade = is_reply or has(tokens, Role.COIN, *_TRADE_TALK)
    for index, token in enumerate(tokens):
        clause = token.clause
        if clause.conditional or Role.NEGATION in clause.roles:
            continue
        if token.role is Role.RESULT:
            tells = not clause.doubted and (_is_by_label(tokens, index) or (names_trade and not clause.prose))
        elif token.role is Role.PERCENT:
            tells = names_trade and _is_return(tokens, index, is_whole=False)
        else:
            tells = clause.prose <= 2 and _manages(token, names_trade=names_trade, is_reply=is_reply)
        if tells:
            return True
    return False


def _manages(token: Token, *, names_trade: bool, is_reply: bool) -> bool:
    role, beside, is_bare = token.role, token.clause.roles, not token.clause.prose
    if role is Role.RECAP:
        return names_trade or token.is_han
    if role is Role.MANAGE:
        is_of_a_trade = token.clause.has(*_TRADE_TALK, Role.PART, Role.GAIN)
        return (is_bare and (names_trade or token.is_han)) or is_of_a_trade
    if token.clause.doubted:
        return False
    if role in (*CLOSES, Role.SELL):
        return token.clause.has(Role.PART, Role.PERCENT, *LABELS)
    if role in LABELS:
        others = beside.intersection((*LABELS, Role.CHECK, Role.COIN, Role.PART, Role.PERCENT)) - {role}
        return is_bare and (is_reply or bool(others))
    if role in ANY_SIDES:
        return is_bare and (Role.GAIN in beside or {Role.CHECK, Role.PERCENT} <= beside)
    return False
