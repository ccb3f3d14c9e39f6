"""Reads each phrase of a follow-up as an action, or as none."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from feeds.reader.actions.phrases import Phrase, is_done, meant_phrases, takes
from feeds.reader.blocks import is_heading, subject
from feeds.reader.coins import coin_of
from feeds.reader.levels import collect_levels, rough_price
from feeds.reader.numbers import Prices, readings, settle
from feeds.reader.reading import Action, Call
from feeds.reader.tokens import Sign, Token, at, has, says
from feeds.reader.vocabulary import ANY_SIDES, CLOSES, LABELS, SIDES, Role, Side

_SHARES = {"half": 50, "third": 33, "quarter": 25}
_USUAL_SHARE = 50
_SMALLEST_SHARE = 5  # below it, a percentage is how far the price went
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


def read_actions(tokens: list[Token], parent: Mapping[str, Call] | None, *, is_call: bool) -> list[Action]:
    """In what may be a call, only a verb such as "move" makes an action of a level."""
    phrases = [phrase for phrase in meant_phrases(tokens) if _may_order(phrase)][:_MOST_ORDERS]
    if not phrases:
        return []
    is_setup = is_call or _lays_out_a_trade(tokens)
    is_bare = not is_setup and (parent is not None or has(tokens, Role.COIN)) and _is_only_levels(tokens)
    post = _Post(tokens, parent, is_setup, is_bare)
    actions: dict[tuple[str, str | None], Action] = {}
    for phrase in phrases:
        for symbol, side in _trades_meant(tokens, phrase):
            for action in _read_phrase(post, phrase, symbol):
                known = actions.get(key := (action.action, symbol))
                if known is None or (known.stop == "entry" and action.stop):  # a price says it more exactly
                    actions[key] = replace(action, symbol=symbol, side=side)
    return list(actions.values())


def _may_order(phrase: Phrase) -> bool:
    is_about_levels = phrase.has(Role.STOP, Role.TARGET) or phrase.says("protecting", "breakeven")
    return (is_about_levels or any(map(takes, phrase.words))) and not phrase.has(Role.PROSE, Role.FOREIGN)


def _read_phrase(post: _Post, phrase: Phrase, symbol: str | None) -> Iterator[Action]:
    calls = post.parent or {}
    call = calls.get(coin_of(symbol)) if symbol else next(iter(calls.values()), None)
    if percent := _share(phrase):
        yield Action("close_part", percent=percent)
    elif (phrase.has(Role.RESULT, Role.RECAP) and not phrase.says("moving")) or phrase.says("keeping"):
        return
    elif stop := _stop(post, phrase, symbol, call):
        yield Action("move_stop", stop=stop)
    elif targets := _targets(post, phrase, symbol or (call.symbol if call else "")):
        yield Action("set_targets", targets=targets)


def _share(phrase: Phrase) -> Decimal | None:
    words = phrase.words
    verb = next(filter(takes, words), None)
    if verb is None or phrase.has(Role.STOP, Role.RECAP, Role.ASIDE) or phrase.says("orders", "unfilled"):
        return None
    if phrase.prose > (0 if is_done(phrase) or verb.role is Role.SELL else 1) + verb.is_han:
        return None
    # "TP1 50%" lays out a target, and "TP1 hit, 50%" reports one.
    is_level = phrase.has(Role.TARGET) and phrase.has(Role.NUMBER, Role.ORDINAL, Role.RESULT)
    if (is_level and not is_done(phrase)) or any(one.role is Role.TARGET and not takes(one) for one in words):
        return None
    for place, word in enumerate(words):
        before, after = at(words, place - 1), at(words, place + 1)
        if word.role is not Role.PERCENT or says([before], "outcome") or before.text == "+":
            continue
        if before.text == "-" and at(words, place - 2).role is not Role.PERCENT and not word.gap:
            continue
        is_gain = Role.GAIN in (before.role, after.role) or verb.role is Role.TARGET
        if is_gain and (is_done(phrase) or before.text == ":" or phrase.has(Role.CHECK)):
            continue
        percent = next((prices[0] for prices in readings(word.text)), Decimal(0))
        return percent if _SMALLEST_SHARE <= percent < 100 else None
    is_of_a_trade = verb.role in (*CLOSES, Role.SELL) or phrase.has(Role.GAIN, Role.HOLDING, Role.COIN)
    if phrase.says("vague") and not (is_of_a_trade or phrase.says("trimming") or verb.is_han):
        return None  # "take some rest"
    if phrase.has(Role.PART) or (
        phrase.says("trimming") and not phrase.has(Role.PERCENT) and phrase.prose < 1
    ):
        return Decimal(next((share for name, share in _SHARES.items() if phrase.says(name)), _USUAL_SHARE))
    return None


def _stop(
    post: _Post, phrase: Phrase, symbol: str | None, call: Call | None
) -> Decimal | Literal["entry"] | None:
    words = phrase.words
    is_moved, is_set = phrase.says("moving", "fresh"), phrase.says("setting", "toward", "present")
    to_entry = any(_is_breakeven(words, place) for place in range(len(words)))
    if any(word.role in (Role.CLOSE, Role.CLOSED) for word in words) or phrase.prose > 1 + is_moved:
        return None
    if not phrase.has(Role.STOP) and not phrase.says("new_stop"):
        # "Go risk free" and "move to breakeven" need no word for the stop.
        is_placed = phrase.says("moving", "setting")
        is_meant = (phrase.says("protecting") and not phrase.says("call")) or (to_entry and is_placed)
        is_meant = is_meant or (phrase.says("guarding") and phrase.has(Role.ENTRY))
        is_of_a_trade = (
            post.parent is not None or has(post.tokens, Role.COIN, *LABELS) or phrase.has(Role.HOLDING)
        )
        is_plain = phrase.prose < 1 and not phrase.has(Role.PERCENT, Role.NUMBER, Role.TARGET)
        return "entry" if is_meant and is_plain and (is_of_a_trade or is_placed or words[0].is_han) else None
    if phrase.has(Role.PERCENT, Role.AMOUNT) and not phrase.has(Role.NUMBER):
        return None  # "2% below the entry"
    if phrase.has(Role.TARGET):
        return _target_named(phrase, call) if not to_entry and not phrase.has(Role.ENTRY) else None
    prices = [word for word in words if word.role is Role.NUMBER and not _counts_entries(words, word)]
    if not prices:
        is_beside = phrase.says("above", "below") or _shows_a_mishap(post, phrase)
        return "entry" if (to_entry or phrase.has(Role.ENTRY)) and not is_beside else None
    if not (is_moved or (is_set and not post.is_setup) or (to_entry and not post.is_setup) or post.is_bare):
        return None
    if len(prices) > 2 or phrase.says("by") or (_shows_a_mishap(post, phrase) and not is_moved):
        return None
    # "From 146 to 148", "146 → 148", "to 148 from 146".
    is_origin = says(words[max(words.index(prices[-1]) - 1, 0) :][:1], "from")
    options: list[Prices] = [one for one in readings(prices[0 if is_origin else -1].text) if len(one) == 1]
    known = (*call.entry, *call.targets) if call else ()
    rough = float(known[0]) if known else rough_price(symbol or (call.symbol if call else ""))
    return settle([options], rough)[0][0] if options else None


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


def _target_named(phrase: Phrase, call: Call | None) -> Decimal | None:
    """ "Stop to TP1" is a price of the call that it replies to."""
    words = phrase.words
    place = next(place for place, word in enumerate(words) if word.role is Role.TARGET)
    number = at(words, place + 1).text
    is_goal = has(words[:place], Role.STOP) and phrase.says("toward", "moving") and phrase.prose == 0
    is_goal = is_goal and sum(word.role is Role.NUMBER for word in words) == 1
    return (
        call.targets[int(number) - 1]
        if is_goal and call and number in map(str, range(1, len(call.targets) + 1))
        else None
    )


def _targets(post: _Post, phrase: Phrase, symbol: str) -> tuple[Decimal, ...]:
    if not phrase.has(Role.TARGET) or phrase.has(Role.STOP, Role.CHECK, Role.PART) or phrase.prose > 1:
        return ()
    start = next(place for place, word in enumerate(phrase.words) if word.role is Role.TARGET)
    words = phrase.words[start:]
    for token in post.tokens[phrase.end : phrase.end + _LONGEST_LIST]:
        if token.role in (Role.CHECK, Role.RESULT) and at(words, len(words) - 1).role is Role.NUMBER:
            return ()
        if token.role not in _IN_A_LIST or token.clause.prose or token.clause.has(Role.STOP, Role.ENTRY):
            break
        words.append(token)
    # Without its verb the label stands beside its prices. What follows "from" is the old price.
    kept = [word for word in words if word.role is not Role.MANAGE]
    kept = [word for place, word in enumerate(kept) if not says([at(kept, place - 1)], "from")]
    targets = tuple(dict.fromkeys(collect_levels(kept, symbol).targets))
    is_report = phrase.says("ordinal") or (
        len(targets) == 1 and sum(one.role is Role.NUMBER for one in words) > 1
    )
    is_changed = phrase.says("moving", "fresh")
    return targets if is_changed or (post.is_bare and not is_report) else ()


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
    )
    return not has(tokens, *strange) and not has(tokens[:first_label], Role.NUMBER)


def _trades_meant(tokens: list[Token], phrase: Phrase) -> list[tuple[str | None, Side | None]]:
    """The coins in the phrase, or else in the nearest heading or order above it, or else the post's own."""
    words = phrase.words
    coins = [word for word in words if word.role is Role.COIN and word.sign]
    if not any(coin.sign >= Sign.KNOWN for coin in coins):
        above = (tokens[index] for index in reversed(range(phrase.start)) if _names_a_trade(tokens, index))
        named = next(above, None) or next(iter(coins), None) or _only_name(tokens)
        if named and named.role is Role.FOREIGN:
            return []
        words = named.clause.tokens if named else words
        coins = [word for word in words if word.role is Role.COIN and word.sign] or ([named] if named else [])
    surest = min(max((coin.sign for coin in coins), default=Sign.NONE), Sign.KNOWN)
    sides = {
        ANY_SIDES[one.role]
        for one in words
        if one.role in ANY_SIDES and one.role not in (Role.BUY, Role.SELL)
    }
    side = sides.pop() if len(sides) == 1 else None
    symbols: list[str | None] = [coin.symbol for coin in coins if coin.sign >= surest]
    return [(symbol, side) for symbol in dict.fromkeys(symbols or [None])]


def _names_a_trade(tokens: list[Token], index: int) -> bool:
    token = tokens[index]
    if token.role is not Role.FOREIGN and token.sign < Sign.KNOWN:
        return False
    return is_heading(tokens, index) or (token.clause.prose <= 2 and token.clause.has(*LABELS, *ANY_SIDES))


def _only_name(tokens: list[Token]) -> Token | None:
    """A coin in a reason or a condition, as in "because BTC is weak", is not the trade's."""
    names = [
        token
        for token in tokens
        if (token.sign or token.role is Role.FOREIGN)
        and not token.clause.conditional
        and Role.REASON not in token.clause.roles
    ]
    return subject(names) or next(iter(names), None)
