"""Cuts a post into phrases of one order each, and keeps those that are meant here and now."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from feeds.reader.tokens import Token, at, has, says
from feeds.reader.vocabulary import CLOSES, LABELS, Role

_LONGEST = 40  # tokens in a phrase
_HOLDERS_REACH = 6  # tokens from "if" to "in" in "if you are still in"
_OF_THE_STOP = ("protecting", "breakeven", "guarding", "new_stop")
_UNMEANT = (Role.CONDITION, Role.HEDGE)


@dataclass(slots=True)
class Phrase:
    start: int
    words: list[Token] = field(default_factory=list)
    prose: float = 0  # how many of its words are strange
    _roles: set[Role] = field(default_factory=set)
    _senses: set[str] = field(default_factory=set)

    @property
    def end(self) -> int:
        return self.start + len(self.words)

    def add(self, word: Token) -> None:
        self.words.append(word)
        self._roles.add(word.role)
        self._senses |= word.senses
        if _is_strange(word):
            self.prose += word.prose

    def has(self, *roles: Role) -> bool:
        return not self._roles.isdisjoint(roles)

    def says(self, *keys: str) -> bool:
        return not self._senses.isdisjoint(keys)


def takes(token: Token) -> bool:
    """Whether it is a verb that closes a part of a trade when it is given a share."""
    is_exit = token.role in (*CLOSES, Role.SELL) and not token.cancels
    return is_exit or not token.senses.isdisjoint(("taking", "trimming"))


def may_order(token: Token) -> bool:
    return token.role in (Role.STOP, Role.TARGET) or takes(token) or not token.senses.isdisjoint(_OF_THE_STOP)


def meant_phrases(tokens: list[Token]) -> Iterator[Phrase]:
    """Those that no question, condition, denial or date takes back."""
    for sentence in _sentences(tokens):
        if any(phrase.has(Role.QUESTION, Role.PROMO) or _is_a_lesson(phrase) for phrase in sentence):
            continue
        last = sentence[-1].words[0].clause
        closing = [phrase for phrase in sentence if phrase.words[0].clause is last]
        has_term = any(_sets_a_term(tokens, index) for one in closing for index in range(one.start, one.end))
        # In "close half, if it drops" the condition has no order of its own.
        covers_all = has_term and not _has_an_order(closing)
        awaiting = {id(one.words[0].clause) for one in sentence if one.has(Role.TARGET) and _awaits(one)}
        is_dated, taken_back = False, None
        for phrase in sentence:
            clause = phrase.words[0].clause
            if any(_doubts(tokens, index) for index in range(phrase.start, phrase.end)) or _awaits(phrase):
                break
            is_dated = is_dated or phrase.has(Role.PAST)
            taken_back = clause if phrase.has(Role.NEGATION) or _is_reported(phrase) else taken_back
            is_history = phrase.has(Role.PAST) or (is_dated and is_done(phrase))
            is_put_off = covers_all or (has_term and clause is last)
            # "Stop to entry and close half at TP1" may put off both.
            is_put_off = is_put_off or (id(clause) in awaiting and not phrase.says("market"))
            is_unread = any(word.is_unread for word in phrase.words)
            if not (is_history or is_put_off or is_unread or clause is taken_back):
                yield phrase


def _is_reported(phrase: Phrase) -> bool:
    """A strange word where the main verb stands governs the order: "I forgot to move my stop"."""
    words = phrase.words[::-1] if phrase.says("verb_last") else phrase.words
    lead = list(takewhile(lambda word: not (may_order(word) or word.senses & {"moving", "setting"}), words))
    return len(lead) < len(words) and any(map(_is_strange, lead))


def _is_strange(word: Token) -> bool:
    return word.role is Role.WORD and not word.senses


def _is_a_lesson(phrase: Phrase) -> bool:
    """As "always take partials" is, and "BE = move the stop to entry"."""
    defines = any(a.text == "=" and (takes(b) or says([b], "moving")) for a, b in pairwise(phrase.words))
    return defines or phrase.says("habit")


def is_done(phrase: Phrase) -> bool:
    return phrase.has(Role.CLOSED) or phrase.says("done")


def _has_an_order(phrases: list[Phrase]) -> bool:
    return any(takes(word) or says([word], "moving") for phrase in phrases for word in phrase.words)


def _sets_a_term(tokens: list[Token], index: int) -> bool:
    is_term = tokens[index].role is Role.CONDITION or says([tokens[index]], "sequel")
    return is_term and _doubts(tokens, index)


def _doubts(tokens: list[Token], index: int) -> bool:
    """Not "you should", nor "if you are in", which holds for whoever has the trade."""
    token = tokens[index]
    if token.role not in _UNMEANT or says([token], "advice"):
        return False
    if not says([token], "whoever"):
        return True
    for place in range(index + 1, min(index + _HOLDERS_REACH, len(tokens))):
        word = tokens[place]
        if says([word], "inside"):
            terms = word.clause.within(tokens[place + 1 : place + 3])
            return (
                has(terms, Role.NUMBER, Role.GAIN, Role.WORD) or says(terms, "above") or says(terms, "below")
            )
        if word.role not in (Role.FILLER, Role.LINK, Role.MANAGE):
            break
    return True


def _awaits(phrase: Phrase) -> bool:
    """As "at TP1" and "close half at 160" do, and all that follows them."""
    if phrase.has(Role.RESULT, Role.CHECK, Role.STOP) or is_done(phrase):
        return False
    if phrase.says("present", "market", "moving", "fresh"):
        return False
    levels = (Role.TARGET,) if phrase.says("ongoing") else (Role.TARGET, Role.NUMBER)
    words = phrase.words
    return any(
        says([word], "upon") and has(words[place + 1 : place + 3], *levels)
        for place, word in enumerate(words)
    )


def _sentences(tokens: list[Token]) -> Iterator[list[Phrase]]:
    """A line that ends in a colon or a comma runs on, and so does the list below it."""
    sentence: list[Phrase] = []
    is_list = False
    for index, token in enumerate(tokens):
        before = at(tokens, index - 1)
        if not sentence or _begins_a_phrase(sentence[-1], tokens, index):
            sentence.append(Phrase(index))
        sentence[-1].add(token)
        if token.role is Role.BREAK:
            is_list = before.text == ":" or (is_list and before.role is not Role.BREAK)
            is_over = not is_list and before.text != ","
        else:
            is_over = token.text in (".", "!", "?") and not is_list
        if is_over or index == len(tokens) - 1:
            # A line break or a full stop alone is no phrase.
            if spoken := [
                one for one in sentence if any(w.role not in (Role.BREAK, Role.MARK) for w in one.words)
            ]:
                yield spoken
            sentence = []


def _begins_a_phrase(phrase: Phrase, tokens: list[Token], index: int) -> bool:
    token, before = tokens[index], tokens[index - 1]
    if token.clause is not before.clause or len(phrase.words) >= _LONGEST:
        return True
    if token.role is Role.JOINER or token.text in ("&", ";"):
        return at(tokens, index + 1).role not in (Role.NUMBER, Role.COIN)
    is_set_off = token.gap.strip() not in ("", "-") or (before.text == "-" and before.gap and token.gap)
    if is_set_off and phrase.prose and not any(map(may_order, phrase.words)):
        return True  # a remark ends at a dash or an emoji
    return bool(token.senses or token.role is Role.PERCENT) and _begins_another_order(phrase, tokens, index)


def _begins_another_order(phrase: Phrase, tokens: list[Token], index: int) -> bool:
    """Orders need no comma between them: "TP1 hit close half stop to entry"."""
    token, before = tokens[index], tokens[index - 1]
    has_a_place = phrase.has(Role.NUMBER, Role.ENTRY) or phrase.says("breakeven")
    sets_a_stop = phrase.says("protecting") or (phrase.has(Role.STOP) and has_a_place)
    takes_a_part = phrase.says("trimming") or (
        phrase.has(Role.PART, Role.PERCENT) and any(map(takes, phrase.words))
    )
    reports = phrase.has(Role.RESULT, Role.CHECK) and phrase.has(*LABELS, Role.NUMBER, Role.PERCENT)
    if token.role is Role.ENTRY or "breakeven" in token.senses:
        return takes_a_part and at(tokens, index + 1).role is Role.STOP  # "to entry the stop", in Turkish
    if token.role is Role.STOP or token.senses & {"moving", "protecting"}:
        has_price = (
            phrase.has(Role.TARGET, Role.ENTRY) and phrase.has(Role.NUMBER) and before.role is not Role.TARGET
        )
        return reports or (not sets_a_stop and (takes_a_part or (has_price and token.role is Role.STOP)))
    if token.role is Role.TARGET and ("upon" in before.senses or before.text == "@"):
        return False  # "stop to entry at TP1" is one thought
    ahead = tokens[index + 1 : index + 4]
    is_priced = any(word.role is Role.NUMBER and len(word.text) > 1 for word in ahead)
    is_numbered = token.role is Role.TARGET and has(ahead[:1], Role.NUMBER)
    starts_a_part = (takes(token) and not is_numbered) or token.role in (Role.PART, Role.PERCENT)
    starts_targets = is_priced and (token.role is Role.TARGET or "fresh" in token.senses)
    return (starts_a_part or starts_targets) and (sets_a_stop or reports)
