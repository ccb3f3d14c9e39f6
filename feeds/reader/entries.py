"""Decides whether a block opens a trade."""

from itertools import pairwise

from feeds.reader.blocks import stands_by_verb, subject
from feeds.reader.boasts import without_boasts
from feeds.reader.levels import Levels, collect_levels
from feeds.reader.reading import Call
from feeds.reader.reports import reports_outcome
from feeds.reader.timing import is_at_market, is_breakout
from feeds.reader.tokens import Sign, Token, at, has, lines, says
from feeds.reader.vocabulary import ANY_SIDES, CLOSES, LABELS, SIDES, Role, Side

_NOT_IN_A_PLAIN_CALL = frozenset((*CLOSES, Role.MANAGE, Role.RESULT, Role.GAIN, Role.PAST, Role.NEGATION))
_MOST_PROSE_AROUND_A_PLAIN_CALL = 25
_MOST_PROSE_WITHOUT_SIDE_OR_ENTRY = 1
_MOST_PROSE_AROUND_A_BARE_ZONE = 2


def read_entries(block: list[Token], *, is_terse: bool) -> list[Call]:
    """`is_terse`: the post is short enough for a bare "SOL long" in it to be its point."""
    coin = subject(block)
    if coin is None:
        return []
    block = without_boasts(block, coin)
    levels = collect_levels(block, coin.symbol)
    if reports_outcome(block, levels) or _is_analysis(block, levels) or _says_stay_out(block):
        return []
    if levels.count >= 2 or len(levels.labelled) >= 2:
        side = None if _is_amendment(block, coin, levels) else _side_of_full_call(block, levels)
        return [_call(block, coin.symbol, side, levels)] if side else []
    return _plain_calls(block, coin, levels) if is_terse or levels.labelled else []


def is_terse(tokens: list[Token]) -> bool:
    """A post that begins "opening a short on SOL" has made its point, however long its reasons run."""
    if has(tokens, Role.PROMO):
        return False
    first = at(tokens, 0).clause
    leads = not first.prose and Role.COIN in first.roles and says(first.tokens, "opening")
    is_only_call = leads and all(token.clause is first for token in tokens if token.role in SIDES)
    return is_only_call or _prose(tokens) <= _MOST_PROSE_AROUND_A_PLAIN_CALL


def _prose(tokens: list[Token]) -> float:
    return sum(token.prose for token in tokens if token.role is Role.WORD)


def _is_analysis(block: list[Token], levels: Levels) -> bool:
    """A market review names zones and targets too. What it lacks is a stop."""
    if Role.STOP in levels.labelled:
        return False
    is_bare_zone = says(block, "zone") and len(levels.targets) < 2
    return says(block, "review") or (is_bare_zone and _prose(block) > _MOST_PROSE_AROUND_A_BARE_ZONE)


def _says_stay_out(block: list[Token]) -> bool:
    """A bare "do not enter". With a price or a condition it only limits the call."""
    bare = (Role.NEGATION, Role.FILLER, Role.MARK, Role.BREAK, Role.HOLDING, Role.LINK, Role.COIN, *ANY_SIDES)
    warnings = [place for place, token in enumerate(block) if says([token], "staying_out")][:3]
    return any(
        block[place].clause.roles <= set(bare)
        and not block[place].clause.doubted
        and not any(says(block[place].clause.tokens, key) for key in ("market", "above", "below", "all"))
        for place in warnings
    )


def _is_announced(block: list[Token]) -> bool:
    """For "in 5 minutes" or "at 18:00"."""
    return any(
        time.role is Role.AMOUNT and (says([word], "delay") or (":" in time.text and says([word], "hour")))
        for word, time in pairwise(block)
    )


def _is_withheld(block: list[Token], index: int, *, hedges_count: bool = True) -> bool:
    """Whether the word is denied, in the past, or hangs on a condition."""
    clause = block[index].clause
    if has(clause.within(block[max(index - 5, 0) : index]), Role.NEGATION, Role.PAST):
        return True
    if any(
        says([word], "verb_last")
        for word in clause.within(block[index : index + 4])
        if word.role is Role.NEGATION
    ):
        return True
    return clause.doubted if hedges_count else clause.conditional


def _is_amendment(block: list[Token], coin: Token, levels: Levels) -> bool:
    """There are levels in "still long SOL from 150, stop 148", and it opens nothing."""
    head = block[: levels.start]
    opening = [coin.clause, *(token.clause for token in head if token.role in ANY_SIDES)]
    if levels.start is not None and levels.entry:
        opening.append(block[levels.start].clause)
    if any(clause.prose <= 2 and clause.has(Role.MANAGE, Role.PAST) for clause in opening):
        return True
    if levels.count == 3:
        return False
    stop = next((token for token in block if token.role is Role.STOP), None)
    if stop and Role.MANAGE in stop.clause.roles and not stop.clause.doubted and stop.clause.prose <= 1:
        return True
    return any(token.role in (Role.MANAGE, *CLOSES) and not token.clause.prose for token in head)


def _side_of_full_call(block: list[Token], levels: Levels) -> Side | None:
    start = len(block) if levels.start is None else levels.start
    is_firm = levels.count == 3 or (Role.ENTRY in levels.labelled and not at(block, start).clause.doubted)
    mentions = [index for index, token in enumerate(block) if token.role in ANY_SIDES]
    meant = [index for index in mentions if not _is_withheld(block, index)]
    meant = meant or [index for index in mentions if not _is_withheld(block, index, hedges_count=not is_firm)]
    votes = set(levels.votes())
    implied = votes.pop() if len(votes) == 1 else None
    if not meant:
        is_held_back = any(index < start or block[index].clause.prose <= 1 for index in mentions)
        return None if is_held_back or not _speaks_for_itself(block, levels) else implied

    def rank(index: int) -> tuple[bool, bool]:
        """Sides in a heading outrank sides in prose, and long and short outrank buy and sell."""
        return block[index].clause.prose <= 1, block[index].role in (Role.LONG, Role.SHORT)

    in_heading, is_explicit = best = max(map(rank, meant))
    stated = {ANY_SIDES[block[index].role]: index for index in reversed(meant) if rank(index) == best}
    if len(stated) > 1:
        # A second side after the first prices is a second scenario, unless it is the sale after a purchase.
        has_scenarios = (is_explicit and max(stated.values()) > start) or len(levels.stops) > 1
        return None if has_scenarios else implied
    (side,) = stated
    if implied in (None, side):
        return side
    return implied if not in_heading and levels.count == 3 else None


def _speaks_for_itself(block: list[Token], levels: Levels) -> bool:
    """Whether levels are a call though no side is written."""
    if levels.start is None or block[levels.start].clause.doubted:
        return False
    if not levels.entry and not has(block, Role.ENTRY):
        return _prose(block) <= _MOST_PROSE_WITHOUT_SIDE_OR_ENTRY
    return levels.count == 3 or len(levels.labelled) >= 2


def _plain_calls(block: list[Token], coin: Token, levels: Levels) -> list[Call]:
    mentions = [index for index, token in enumerate(block) if _calls_a_side(token)]
    sides = {ANY_SIDES[block[index].role] for index in mentions}
    if len(sides) != 1 or any(_is_withheld(block, index) for index in mentions):
        return []
    word = min((block[index] for index in mentions), key=lambda token: token.clause.prose)
    allowance = 2 if levels.count and levels.labelled - {Role.ENTRY} else 0.5
    if _is_framed(coin, word):
        allowance = max(allowance, 1)
    for clause in (word.clause, coin.clause):
        if clause.prose > allowance or clause.doubted or clause.roles & _NOT_IN_A_PLAIN_CALL:
            return []
    if (
        _is_about_a_share(word, levels)
        or _shows_a_target_met(block, levels)
        or _is_taken_back(block, word, levels)
        or _compares_with_now(block, levels)
        or _is_announced(block)
    ):
        return []
    (side,) = sides
    if levels.count:
        return [_call(block, coin.symbol, side, levels)] if coin.sign or levels.labelled else []
    is_by_verb = any(token is coin and stands_by_verb(block, i) for i, token in enumerate(block))
    if coin.sign < Sign.KNOWN and not (coin.sign and is_by_verb):
        return []
    listed = [token.symbol for token in coin.clause.within(block) if token.sign >= Sign.KNOWN]
    return [_call(block, symbol, side, levels) for symbol in dict.fromkeys([*listed, coin.symbol])]


def _is_framed(coin: Token, side: Token) -> bool:
    """Where the verb comes last, a word between the coin and a closing "long" cannot deny it."""
    words = side.clause.tokens
    last = next(word for word in reversed(words) if word.role not in (Role.MARK, Role.BREAK))
    return says([side], "verb_last") and coin.sign >= Sign.KNOWN and words[0] is coin and last is side


def _calls_a_side(token: Token) -> bool:
    return token.role in SIDES or (token.role in ANY_SIDES and Role.ENTRY in token.clause.roles)


def _shows_a_target_met(block: list[Token], levels: Levels) -> bool:
    """A numbered target alone, with a check mark or a gain beside it, is a report in any language."""
    if len(levels.targets) != 1 or levels.count != 1:
        return False
    marked = (line for line in lines(block) if has(line, Role.CHECK, Role.PERCENT))
    counts = (count.text for line in marked for word, count in pairwise(line) if word.role is Role.TARGET)
    return any(len(count) == 1 and count.isdigit() for count in counts)


def _compares_with_now(block: list[Token], levels: Levels) -> bool:
    """As in "bought at 120, now 160"."""
    later = block[levels.start :] if levels.entry else []
    return any(says([a], "present") and b.role is Role.NUMBER for a, b in pairwise(later))


def _is_about_a_share(word: Token, levels: Levels) -> bool:
    """A partial sale, or a percentage that nothing explains and so is likely a result."""
    beside = word.clause.roles
    if word.role is Role.SELL and Role.PART in beside:
        return True
    return Role.PERCENT in beside and Role.ASIDE not in beside and not levels.labelled


def _is_taken_back(block: list[Token], word: Token, levels: Levels) -> bool:
    """By a condition, a denial, news of the trade, or targets that are named and kept from us."""
    for token in block:
        clause = token.clause
        if token.role is Role.TARGET and not levels.labelled and not clause.doubted:
            return True
        if clause is word.clause:
            continue
        puts_off = token.role is Role.CONDITION or (token.role is Role.HEDGE and not clause.prose)
        if puts_off and not clause.has(*LABELS, *CLOSES):
            return True
        if token.role in (Role.NEGATION, Role.MANAGE, Role.CLOSED, Role.RESULT) and clause.prose <= 1:
            return Role.STOP not in clause.roles or token.role is not Role.NEGATION
    return False


def _call(block: list[Token], symbol: str, side: Side, levels: Levels) -> Call:
    """Levels on the wrong side of the entry are left out."""
    sign = 1 if side == "long" else -1
    entry = sorted({min(levels.entry), max(levels.entry)}) if levels.entry else []
    middle = sign * sum(entry) / len(entry) if entry else None
    stops = [price for price in levels.stops if middle is None or sign * price < middle]
    targets = {price for price in levels.targets if middle is None or sign * price > middle}
    nearest_first = sorted(targets, key=lambda price: sign * price)
    entries = [price for price in levels.entry if not stops or sign * price > sign * stops[0]]
    breakout = is_breakout(block, side, levels)
    return Call(
        symbol,
        side,
        tuple(entry),
        stops[0] if stops else None,
        tuple(nearest_first),
        entries=tuple(dict.fromkeys(entries)),
        at_market=not breakout and is_at_market(block, levels),
        is_doubtful=levels.is_doubtful(block),
        breakout=breakout,
    )
