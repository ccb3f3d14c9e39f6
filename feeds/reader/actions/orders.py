"""Reads each phrase of a follow-up as an action, or as none."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise, takewhile
from typing import Literal

from feeds.reader.actions.phrases import Phrase, is_done, may_order, meant_phrases, takes
from feeds.reader.actions.trades import trades_meant
from feeds.reader.coins import coin_of
from feeds.reader.exits import SMALLEST_SHARE
from feeds.reader.levels import collect_levels, rough_price
from feeds.reader.numbers import Prices, readings, settle
from feeds.reader.reading import Action, Call
from feeds.reader.tokens import Token, at, has, says
from feeds.reader.vocabulary import ANY_SIDES, CLOSES, LABELS, SIDES, Role

_SHARES = {"half": 50, "third": 33, "quarter": 25}
_USUAL_SHARE = 50
_MOST_PROSE = 2  # strange words in an order
_MOST_PROSE_WITHOUT_A_COIN = 25  # in a whole post, which beyond it is a lesson
_MOST_ORDERS = 20
_LONGEST_LIST = 60  # tokens
_MISHAPS = frozenset("❌⛔💔😢😔")
_IN_A_LIST = (Role.NUMBER, Role.TARGET, Role.MARK, Role.BREAK, Role.JOINER, Role.PERCENT, Role.FILLER)


@dataclass(frozen=True, slots=True)
class _Post:
    tokens: list[Token]
    parent: Mapping[str, Call] | None  # the calls that it replies to, by coin
    is_setup: bool  # it lays out a trade, so its stop and targets are that trade's own
    is_bare: bool  # it is about a trade and holds nothing but levels: "SOL SL 148"
    moves_the_entry: bool  # so its other levels may not fit the entry that was taken


def read_actions(tokens: list[Token], parent: Mapping[str, Call] | None, *, is_call: bool) -> list[Action]:
    """In what may be a call, only a verb such as "move" makes an action of a level."""
    if not any(map(may_order, tokens)):
        return []
    meant = list(meant_phrases(tokens))
    phrases = [
        one for one in meant if any(map(may_order, one.words)) and not one.has(Role.PROSE, Role.FOREIGN)
    ]
    is_setup = is_call or (bool(phrases) and _lays_out_a_trade(tokens))
    is_bare = not is_setup and (parent is not None or has(tokens, Role.COIN)) and _is_only_levels(tokens)
    post = _Post(tokens, parent, is_setup, is_bare, any(map(_moves_a_zone, meant)))
    is_essay = parent is None and sum(phrase.prose for phrase in meant) > _MOST_PROSE_WITHOUT_A_COIN
    actions: dict[tuple[str, str | None], Action] = {}
    for phrase in phrases[:_MOST_ORDERS]:
        if _read_phrase(post, phrase, None) is None:
            continue
        for symbol, side in trades_meant(tokens, phrase, parent)[:_MOST_ORDERS]:
            if (symbol or not is_essay) and (action := _read_phrase(post, phrase, symbol)):
                known = actions.get(key := (action.action, symbol))
                if known is None or (known.stop == "entry" and action.stop):  # a price says it more exactly
                    actions[key] = replace(action, symbol=symbol, side=side)
    return list(actions.values())


def _read_phrase(post: _Post, phrase: Phrase, symbol: str | None) -> Action | None:
    calls = post.parent or {}
    call = (calls.get(coin_of(symbol)) if symbol else next(iter(calls.values()), None)) or Call(
        symbol or "", None
    )
    if percent := _share(phrase):
        return Action("close_part", percent=percent)
    is_report = phrase.has(Role.RESULT, Role.RECAP) and not phrase.says("moving")
    if is_report or phrase.says("keeping") or post.moves_the_entry:
        return None
    if stop := _stop(post, phrase, call):
        return Action("move_stop", stop=stop)
    targets = _targets(post, phrase, call)
    return Action("set_targets", targets=targets) if targets else None


def _share(phrase: Phrase) -> Decimal | None:
    words = phrase.words
    verb = next(filter(takes, words), None)
    if verb is None or phrase.has(Role.STOP, Role.RECAP, Role.ASIDE) or phrase.says("orders", "unfilled"):
        return None
    # Anything may be sold or cut, as in "cut 25% of staff".
    is_plain = not (is_done(phrase) or phrase.says("vague", "loose") or verb.role is Role.SELL)
    if phrase.prose > _MOST_PROSE * is_plain:
        return None
    # "TP1 50%" lays out a target, and "TP1 hit, 50%" reports one.
    is_level = phrase.has(Role.TARGET) and phrase.has(Role.NUMBER, Role.ORDINAL, Role.RESULT)
    is_level = is_level or any(word.role is Role.TARGET and not takes(word) for word in words)
    if is_level and not (is_done(phrase) or phrase.says("ongoing")):
        return None
    for place, word in enumerate(words):
        if word.role is Role.PERCENT and not _is_a_result(phrase, place, verb):
            percent = next((prices[0] for prices in readings(word.text)), Decimal(0))
            return percent if SMALLEST_SHARE <= percent < 100 else None
    is_of_a_trade = verb.role in (*CLOSES, Role.SELL, Role.TARGET) or phrase.has(
        Role.GAIN, Role.HOLDING, Role.COIN
    )
    if phrase.says("vague") and not (is_of_a_trade or phrase.says("trimming") or verb.is_han):
        return None  # "take some rest"
    if phrase.has(Role.PART) or (phrase.says("trimming") and phrase.prose <= verb.is_han):
        return Decimal(next((share for name, share in _SHARES.items() if phrase.says(name)), _USUAL_SHARE))
    return None


def _is_a_result(phrase: Phrase, place: int, verb: Token) -> bool:
    """As in "close at +20%" and "took 40% profit". "Take 40% profit" is a share."""
    words = phrase.words
    before, after = at(words, place - 1), at(words, place + 1)
    is_signed = before.text == "+" or (before.text == "-" and not words[place].gap)
    if is_signed or says([before], "outcome") or says([after], "outcome_behind"):
        return True
    is_gain = Role.GAIN in (before.role, after.role) or verb.role is Role.TARGET
    is_told = is_done(phrase) or verb.role is Role.CLOSED or phrase.has(Role.CHECK) or before.text == ":"
    return is_gain and is_told


def _stop(post: _Post, phrase: Phrase, call: Call) -> Decimal | Literal["entry"] | None:
    words = phrase.words
    is_sent = any(a.role is Role.STOP and says([b], "sending") for a, b in pairwise(words))  # "SL to 148"
    is_moved = phrase.says("moving", "fresh") or (is_sent and not phrase.prose)
    to_entry = phrase.says("protecting") or any(_is_breakeven(words, place) for place in range(len(words)))
    # With no verb of its own, a strange word may be one: "the stop at entry saved us".
    if phrase.has(*CLOSES) or phrase.prose > (
        _MOST_PROSE + 1 if is_moved or phrase.says("setting") else phrase.says("toward")
    ):
        return None
    first = next(
        (place for place, word in enumerate(words) if word.role is Role.STOP or says([word], "new_stop")),
        None,
    )
    if first is None:
        return "entry" if _protects(post, phrase, to_entry=to_entry) else None
    if phrase.has(Role.TARGET):
        return None if to_entry or phrase.has(Role.ENTRY) else _target_named(phrase, call)
    is_mishap = not is_moved and _shows_a_mishap(post, phrase)
    prices = [word for word in words if word.role is Role.NUMBER and not _counts_entries(words, word)]
    if not prices:
        is_beside = phrase.says("above", "below") or has(words[first:], Role.PERCENT, Role.AMOUNT)
        return "entry" if (to_entry or phrase.has(Role.ENTRY)) and not (is_beside or is_mishap) else None
    is_set = not post.is_setup and (to_entry or phrase.says("setting", "toward", "present"))
    if is_mishap or phrase.says("by") or not (is_moved or is_set or post.is_bare):
        return None
    price = _new_price(words, prices, call)
    return price if is_moved or price != call.stop else None


def _protects(post: _Post, phrase: Phrase, *, to_entry: bool) -> bool:
    """ "Go risk free" and "move to breakeven" need no word for the stop."""
    if phrase.prose > phrase.words[0].is_han * _MOST_PROSE or phrase.has(
        Role.PERCENT, Role.NUMBER, Role.TARGET
    ):
        return False
    if phrase.says("protecting"):
        names_a_trade = post.parent is not None or has(post.tokens, Role.COIN, Role.HOLDING, *LABELS)
        return not phrase.says("call") and (names_a_trade or phrase.words[0].is_han or len(phrase.words) > 2)
    return (to_entry and phrase.says("moving", "setting")) or (
        phrase.says("guarding") and phrase.has(Role.ENTRY)
    )


def _new_price(words: list[Token], prices: list[Token], call: Call) -> Decimal | None:
    """Of "from 146 to 148", "146 → 148" and "to 148 from 146" it is 148."""
    options: list[list[Prices]] = [[one for one in readings(price.text) if len(one) == 1] for price in prices]
    if len(prices) > 2 or not all(options):
        return None
    known = (*call.entry, *call.targets)
    values = [one[0] for one in settle(options, float(known[0]) if known else rough_price(call.symbol))]
    is_origin_last = says([at(words, words.index(prices[-1]) - 1)], "from")
    if max(values) > 2 * min(values) or (is_origin_last and len(prices) == 1):
        return None
    return values[0 if is_origin_last else -1]


def _is_breakeven(words: list[Token], place: int) -> bool:
    """ "BE" is a word too, as in "stop to be updated"."""
    word = words[place]
    is_last = at(words, place + 1).role in (Role.BREAK, Role.MARK, Role.CHECK) or says(
        words[place + 1 :][:1], "present"
    )
    return says([word], "breakeven") and (word.text.lower() != "be" or word.text.isupper() or is_last)


def _counts_entries(words: list[Token], number: Token) -> bool:
    return number.text in ("1", "2", "3") and at(words, words.index(number) - 1).role is Role.ENTRY


def _shows_a_mishap(post: _Post, phrase: Phrase) -> bool:
    """ "SL 146 ❌" tells that the stop was hit."""
    return any(not _MISHAPS.isdisjoint(token.gap) for token in post.tokens[phrase.start : phrase.end + 1])


def _target_named(phrase: Phrase, call: Call) -> Decimal | None:
    """ "Stop to TP1" is a price of the call that it replies to."""
    words = phrase.words
    place = next(place for place, word in enumerate(words) if word.role is Role.TARGET)
    is_goal = has(words[:place], Role.STOP) and phrase.says("toward", "moving") and not phrase.prose
    numbered = {str(number): target for number, target in enumerate(call.targets, 1)}
    return numbered.get(at(words, place + 1).text) if is_goal and _count_numbers(words) == 1 else None


def _targets(post: _Post, phrase: Phrase, call: Call) -> tuple[Decimal, ...]:
    if not phrase.has(Role.TARGET) or phrase.has(Role.STOP, Role.CHECK, Role.PART) or phrase.prose > 1:
        return ()
    start = next(place for place, word in enumerate(phrase.words) if word.role is Role.TARGET)
    words = phrase.words[start:]
    for token in post.tokens[phrase.end : phrase.end + _LONGEST_LIST]:
        if (
            token.role not in _IN_A_LIST
            or token.clause.prose
            or token.clause.has(Role.STOP, Role.ENTRY, Role.RESULT, Role.CHECK)
        ):
            break
        words.append(token)
    # Without its verb the label stands beside its prices. What follows "from" is the old price.
    kept = [word for word in words if word.role is not Role.MANAGE]
    kept = [word for place, word in enumerate(kept) if not says([at(kept, place - 1)], "from")]
    targets = tuple(dict.fromkeys(collect_levels(kept, call.symbol).targets))
    if phrase.says("ordinal") or (len(targets) == 1 and _count_numbers(kept) > 1):
        return ()  # one of several, as "TP2 170" or "next target 170", is not the whole list
    is_news = post.is_bare and not set(targets) <= set(call.targets)
    return targets if is_news or phrase.says("moving", "fresh") else ()


def _count_numbers(words: list[Token]) -> int:
    return sum(word.role is Role.NUMBER for word in words)


def _moves_a_zone(phrase: Phrase) -> bool:
    """As in "moved to 150-152, stop 146"."""
    lead = list(takewhile(lambda word: word.role not in (Role.STOP, Role.TARGET), phrase.words))
    return says(lead, "moving") and not says(lead, "new_stop") and _count_numbers(lead) > 1


def _lays_out_a_trade(tokens: list[Token]) -> bool:
    """It gives an entry price, or a side that is denied or hangs on a condition."""
    if any(
        token.role in SIDES and (token.clause.doubted or token.clause.has(Role.NEGATION)) for token in tokens
    ):
        return True
    return bool(collect_levels(tokens, "").entry) and has(tokens, Role.ENTRY, *ANY_SIDES)


def _is_only_levels(tokens: list[Token]) -> bool:
    """Every price has its label before it, and no word tells of how the trade went."""
    first_label = next((place for place, token in enumerate(tokens) if token.role in LABELS), 0)
    strange = (
        Role.WORD,
        Role.RESULT,
        Role.RECAP,
        Role.CHECK,
        Role.GAIN,
        Role.PERCENT,
        Role.ASIDE,
        Role.ENTRY,
        Role.AMOUNT,
        Role.MANAGE,
    )
    return not has(tokens, *strange) and not has(tokens[:first_label], Role.NUMBER)
