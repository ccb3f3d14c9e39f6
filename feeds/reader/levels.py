"""Collects the entry, targets and stop from the tokens of one call."""

from dataclasses import dataclass, field
from decimal import Decimal
from statistics import median_low

from feeds.reader.coins import coin_of
from feeds.reader.numbers import Prices, readings, settle
from feeds.reader.tokens import Token, at, says
from feeds.reader.vocabulary import ANY_SIDES, LABELS, SIDES, Role, Side, word_file

_USUAL_PRICE = 3
_MOST_NUMBERS = 60
_LONGEST_ROW = 20  # tokens
_EXITS = (Role.TARGET, Role.STOP)
_STRANGE = (
    Role.WORD,
    Role.PROSE,
    Role.PROMO,
    Role.CONDITION,
    Role.HEDGE,
    Role.GAIN,
    Role.MANAGE,
    Role.RESULT,
)


@dataclass(slots=True)
class Levels:
    entry: list[Decimal] = field(default_factory=list)
    targets: list[Decimal] = field(default_factory=list)
    stops: list[Decimal] = field(default_factory=list)
    labelled: set[Role] = field(default_factory=set)  # the labels that were given a value
    start: int | None = None  # where the first price stands
    first_entry: int | None = None  # where the first entry price stands
    ticked: int = 0  # targets followed by a check mark
    is_ornate: bool = False  # the stop is followed by a symbol too, so check marks may be ornament

    @property
    def count(self) -> int:
        return bool(self.entry) + bool(self.targets) + bool(self.stops)

    def is_doubtful(self, tokens: list[Token]) -> bool:
        """Its only number has no label, and does not follow the coin, the side or a sign of a price."""
        if self.first_entry is None or self.labelled or self.count > 1 or len(self.entry) != 1:
            return False
        earlier, before = at(tokens, self.first_entry - 2), at(tokens, self.first_entry - 1)
        stands_apart = earlier.role is Role.BREAK or earlier.text in (",", ".", "!", "(")
        if stands_apart and before.role not in (*ANY_SIDES, Role.COIN, Role.PRICE, Role.MARK):
            return True
        return before.role in _STRANGE or before.text in ("#", "(", ".", ",", "\N{NUMERO SIGN}")

    def votes(self) -> list[Side]:
        """The side that each pair of levels points to."""
        entry = sum(self.entry) / len(self.entry) if self.entry else None
        target = median_low(self.targets) if self.targets else None
        stop = self.stops[0] if self.stops else None
        pairs = ((stop, entry), (entry, target), (stop, target))
        return ["long" if low < high else "short" for low, high in pairs if low and high and low != high]


class _Scanner:
    """Walks the tokens, remembering which label the next price falls under."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.levels = Levels()
        self.found: list[tuple[Role, list[Prices]]] = []
        self.filled: set[Role] = set()
        self.label: Role | None = None
        self.stated = False  # the label was written, not implied by a side or a coin
        self.has_value = False
        self.patience = 0.0  # how many more strange words may stand before a price
        self.outside: tuple[Role | None, bool] | None = None  # what a bracket interrupted
        self.ordinal = 0
        self.first_side: Side | None = None

    def scan(self) -> None:
        for index, token in enumerate(self.tokens):
            if token.role is Role.NUMBER:
                self._number(index)
            elif token.role in (Role.MARK, Role.BREAK):
                self._punctuation(token)
            elif token.role is Role.PERCENT and self.label and self.stated and self.patience >= 0:
                self.levels.labelled.add(self.label)
            else:
                self._word(index)

    def _begin(self, label: Role | None, *, stated: bool = True) -> None:
        if label is not self.label:
            self.ordinal = 0
        self.label, self.stated, self.has_value, self.patience = label, stated, False, 4 if stated else 1

    def _word(self, index: int) -> None:
        token = self.tokens[index]
        role = token.role
        awaited = self.stated and self.label in LABELS and not self.has_value
        if role in LABELS:
            # "Stop: 2% below entry" and "move the stop to entry" name the entry without giving one.
            if not (role is Role.ENTRY and awaited and self.label is Role.STOP and self.patience > 0.5):
                self._begin(role, stated=token.clause.prose <= 3 or _has_value_at_once(self.tokens, index))
        elif role is Role.ASIDE:
            if not awaited or self.patience <= 0.5 or at(self.tokens, index + 1).text == ":":
                self._begin(Role.ASIDE)
        elif role in ANY_SIDES or role is Role.COIN:
            self._side_or_coin(token, awaited)
        elif role is Role.CLOSE and Role.ENTRY in self.filled and not (awaited and self.label is Role.STOP):
            if self.label is Role.TARGET or Role.TARGET not in self.filled:
                self._begin(Role.TARGET, stated=self.label is Role.TARGET or token.clause.prose == 0)
        elif role is Role.PRICE and not self.filled and not (self.stated and self.label):
            self._begin(Role.ENTRY, stated=False)
        elif role is Role.AMOUNT and self.label is Role.ASIDE:
            self._begin(None if Role.ENTRY in self.filled else Role.ENTRY, stated=False)
        elif role in _STRANGE:
            self.patience -= token.prose
        elif role is Role.CHECK and self.has_value and (self.label is Role.TARGET or not self.stated):
            self.levels.ticked += _ticks_a_price(self.tokens, index)

    def _side_or_coin(self, token: Token, awaited: bool) -> None:
        side = SIDES.get(token.role)
        self.first_side = self.first_side or side
        if awaited and self.patience > 0.5:
            return
        is_deal = token.role in (Role.BUY, Role.SELL)
        lacks_entry = Role.ENTRY not in self.filled and not (self.stated and self.label in _EXITS)
        heads_targets = token.role is Role.SELL and Role.NUMBER not in token.clause.roles
        if (is_deal and side != self.first_side and Role.ENTRY in self.filled) or (
            heads_targets and Role.ENTRY in self.levels.labelled
        ):
            self._begin(Role.TARGET)
        elif lacks_entry or (is_deal and not token.clause.prose):
            self._begin(Role.ENTRY, stated=False)

    def _punctuation(self, token: Token) -> None:
        if token.text == "(" and self.has_value and self.outside is None:
            self.outside, self.label = (self.label, self.stated), None
        elif token.text in (")", "\n") and self.outside:
            (self.label, self.stated), self.has_value, self.outside = self.outside, True, None
        if token.role is Role.BREAK:
            self.levels.is_ornate |= self.label is Role.STOP and self.has_value and bool(token.gap.strip())
            if self.label is Role.ASIDE and self.has_value:
                self.label = None
            elif self.patience < 0 or (self.has_value and not self.stated):
                self.label = self.label if self.stated and self.has_value else None
            self.patience = 0.5

    def _number(self, index: int) -> None:
        token = self.tokens[index]
        options = self._prices(index)
        if options and (label := _label_behind(self.tokens, index)):
            self._begin(label)
        if not options or self.label is None or self.patience < 0:
            return
        self.has_value, self.patience = True, 1
        if self.label is Role.ASIDE or len(self.found) >= _MOST_NUMBERS:
            return
        if not self.stated and token.clause.prose > 2:
            return
        if self.stated:
            if self.label is Role.ENTRY and Role.ENTRY not in self.levels.labelled:
                self.found = [number for number in self.found if number[0] is not Role.ENTRY]
            self.levels.labelled.add(self.label)
        if self.label is Role.ENTRY and all(label is not Role.ENTRY for label, _ in self.found):
            self.levels.first_entry = index
        self.found.append((self.label, options))
        self.filled.add(self.label)
        if self.levels.start is None:
            self.levels.start = index

    def _prices(self, index: int) -> list[Prices]:
        """Nothing for a list number; for one run together with its price, the price too."""
        token, before = self.tokens[index], at(self.tokens, index - 1)
        options = readings(token.text)
        may_count = before.role in (*LABELS, Role.BREAK, Role.CHECK)
        if token.text.isdigit() and len(token.text) <= 2 and self._is_ordinal(index, may_count):
            self.ordinal = int(token.text)
            return []
        if may_count and token.text[0] == str(self.ordinal + 1) and len(token.text) > 1:
            glued = before.role is Role.TARGET and not token.gap and not before.is_han
            if glued or token.text[1] == " ":
                self.ordinal += 1
                return options + readings(token.text[1:].strip())
        return options

    def _is_ordinal(self, index: int, may_count: bool) -> bool:
        token, before = self.tokens[index], at(self.tokens, index - 1)
        after, beyond = at(self.tokens, index + 1), at(self.tokens, index + 2)
        number = int(token.text)
        if number > 15:
            return False
        if after.text == ":" or (before.role is Role.TARGET and not token.gap and not before.is_han):
            return True
        price_follows = any(near.role is Role.NUMBER or near.text == "$" for near in (after, beyond))
        if after.text == ")":
            return may_count or price_follows
        if number not in (1, self.ordinal + 1):
            return False
        if after.text == ".":
            return price_follows
        if after.role is Role.BREAK:
            return before.role is Role.TARGET
        return may_count and (
            price_follows or after.role in (Role.RESULT, Role.CHECK, *LABELS) or after.text == "("
        )


def _has_value_at_once(tokens: list[Token], index: int) -> bool:
    return any(near.role is Role.NUMBER or near.text == ":" for near in tokens[index + 1 : index + 4])


def _label_behind(tokens: list[Token], index: int) -> Role | None:
    """As in "150 entry, 146 stop"."""
    label, beyond = at(tokens, index + 1), at(tokens, index + 2)
    ends_clause = beyond.role is Role.BREAK or beyond.text in (",", ".")
    if label.role not in LABELS:
        return None
    if len(label.clause.roles.intersection(LABELS)) == 1:
        return label.role if ends_clause or (says([beyond], "setting") and not beyond.is_han) else None
    # With several labels in a row, each must follow a price and the last must have none of its own.
    words = label.clause.tokens[:_LONGEST_ROW]
    places = [place for place, word in enumerate(words) if word.role in LABELS]
    trail = all(at(words, place - 1).role is Role.NUMBER for place in places)
    is_last_bare = places and not any(
        word.role is Role.NUMBER or word.text == ":" for word in words[places[-1] :]
    )
    is_whole = len(words) < _LONGEST_ROW and at(words, len(words) - 2).role in (*LABELS, Role.FILLER)
    return label.role if trail and is_last_bare and is_whole and len(places) > 2 else None


def _ticks_a_price(tokens: list[Token], index: int) -> bool:
    """A check mark after a price reports it. One that leads the next label is a bullet."""
    before, after = at(tokens, index - 1), at(tokens, index + 1)
    follows_price = before.role in (Role.NUMBER, Role.PERCENT) or before.text in ("$", ")")
    return follows_price and after.role not in (*LABELS, Role.NUMBER)


def _with_thousands(prices: list[tuple[Role, Decimal]]) -> list[tuple[Role, Decimal]]:
    """In "long 91, stop 86000" the author has left out a k."""
    full = max((price for _, price in prices), default=0)
    return [
        (label, price * 1000 if price > 15 and 3 * full < 4000 * price < 5 * full else price)
        for label, price in prices
    ]


def rough_price(symbol: str) -> float:
    magnitudes = word_file("coins")["magnitudes"] if symbol.endswith("USDT") else {}
    return float(magnitudes.get(coin_of(symbol), _USUAL_PRICE))


def collect_levels(tokens: list[Token], symbol: str) -> Levels:
    scanner = _Scanner(tokens)
    scanner.scan()
    settled = settle([options for _, options in scanner.found], rough_price(symbol))
    prices = [(label, price) for (label, _), run in zip(scanner.found, settled, strict=True) for price in run]
    prices = _with_thousands(prices)
    levels = scanner.levels
    if prices:
        # A price far from the rest is a slip of the finger, or no price at all.
        middle = sorted(price for _, price in prices)[len(prices) // 2]
        near = [
            price for label, price in prices if label is not Role.TARGET and middle / 8 < price < middle * 8
        ]
        middle = min(near, key=lambda price: abs(price - middle), default=middle)
        lists = {Role.ENTRY: levels.entry, Role.TARGET: levels.targets, Role.STOP: levels.stops}
        for label, price in prices:
            reach = {Role.ENTRY: 2, Role.STOP: 4, Role.TARGET: 8}[label]
            if middle / reach < price < middle * reach:
                lists[label].append(price)
    return levels
