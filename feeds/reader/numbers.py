"""Tells prices from other numbers, and settles what an ambiguous one means."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from feeds.reader.tokens import Token, at
from feeds.reader.vocabulary import Phrases, Role

Prices = tuple[Decimal, ...]

_MULTIPLIERS = {"k": 1000, "к": 1000, "万": 10_000, "w": 10_000}
_LONGEST = 120
_CANDLE_LENGTHS = ("1", "4", "5", "12", "15", "30")
_GROUPED = re.compile(
    r"[1-9]\d{0,2}(?P<by>[,.' ])\d{3}(?:(?P=by)\d{3})*(?:(?!(?P=by))[.,](?P<fraction>\d+))?"
)
_DECIMAL = re.compile(r"(?:0|[1-9]\d*)(?:[.,]\d+)?")
_SCALED = re.compile(r"(.+?)([kк万w])(\d*)")
_LEADS_GROUPS = re.compile(r"[1-9]\d{0,2}(?: \d{3}){0,9}")
_GROUP = re.compile(r"\d{3}(?:[.,]\d+)?")


def label_numbers(tokens: list[Token], units: Phrases[str], months: Phrases[str]) -> list[Token]:
    """Joins each number with its groups and its unit. What stays a NUMBER may be a price."""
    words = [token.text.lower() for token in tokens]
    kept: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        index += 1
        if token.role is Role.NUMBER:
            before = at(kept, len(kept) - 1)
            is_suffix = before.role is Role.WORD and not before.is_han and not token.gap
            index = _take_digits(token, tokens, index, may_group=not is_suffix)
            unit_length = units.match(words, index)[0] if index < len(words) else 0
            index += _take_unit(token, tokens, index, unit_length)
            _look_back(token, kept)
            if token.text.isdigit() and len(token.text) < 3:
                around = [before.text.lower()], [at(tokens, index).text.lower()]
                if any(months.match(word, 0)[0] for word in around):
                    token.role = Role.AMOUNT
        kept.append(token)
    return kept


def _take_digits(token: Token, tokens: list[Token], index: int, *, may_group: bool) -> int:
    while may_group and at(tokens, index).gap == " " and _GROUP.fullmatch(at(tokens, index).text):
        if not _LEADS_GROUPS.fullmatch(token.text) or at(tokens, index + 1).text == "%":
            break
        token.text += " " + tokens[index].text
        index += 1
    after = at(tokens, index)
    letter = after.text.lower()
    if letter in _MULTIPLIERS and not after.gap and (letter != "w" or "." in token.text):
        token.text += letter
        index += 1
        if at(tokens, index).text.isdigit() and not tokens[index].gap:
            token.text += tokens[index].text
            index += 1
    return index


def _take_unit(token: Token, tokens: list[Token], index: int, unit_length: int) -> int:
    after, beyond = at(tokens, index), at(tokens, index + 1)
    if after.text.lower().startswith(("%", "percent", "процент")):
        token.role = Role.PERCENT
        return 1
    if not unit_length:
        return 0
    is_times = after.text.lower() in ("x", "х")
    if after.gap and is_times and beyond.role is Role.NUMBER and not beyond.gap:
        return 0
    # A lone letter after a space is a word of its own.
    if (after.gap and len(after.text) == 1 and not is_times and not after.is_han) or after.gap.strip():
        return 0
    token.role = Role.AMOUNT
    return unit_length


def _look_back(token: Token, kept: list[Token]) -> None:
    before, earlier = at(kept, len(kept) - 1), at(kept, len(kept) - 2)
    if before.text.lower() in ("x", "х") and token.role is Role.NUMBER and token.gap in ("", " "):
        token.role = before.role = Role.AMOUNT
    elif before.text.upper() in ("H", "M", "D") and not token.gap and token.text in _CANDLE_LENGTHS:
        token.role = Role.AMOUNT
        if earlier.role is Role.NUMBER and len(earlier.text) == 1:  # "2 H1 closes below 1.8"
            earlier.role = Role.AMOUNT
    elif before.text == "#" and not token.gap:
        token.role = Role.ORDINAL
    elif before.text in ("-", "~") and earlier.role is Role.NUMBER:
        # A range shares its unit: 5-10x, 63-64k. In "1.33 - 12.5%" the price keeps its own.
        low, high = readings(earlier.text), readings(token.text.rstrip("kк万w"))
        if not (low and high):
            return
        if token.role is not Role.NUMBER:
            tight = not token.gap and not before.gap
            if low[0] < high[0] and len(earlier.text) <= 3 and (tight or token.role is Role.AMOUNT):
                earlier.role = token.role
        elif token.text[-1] in _MULTIPLIERS and earlier.text[-1].isdigit() and low[0][0] < 2 * high[0][0]:
            earlier.text += token.text[-1]


def readings(written: str) -> list[Prices]:
    """Everything that the digits may mean, the likeliest first. "150,160,170" may be three prices."""
    if len(written) > _LONGEST:
        return []
    if scaled := _SCALED.fullmatch(written):
        digits = f"{scaled[1]}.{scaled[3]}" if scaled[3] else scaled[1]
        if not _DECIMAL.fullmatch(digits):
            return []
        price = Decimal(digits.replace(",", ".")) * _MULTIPLIERS[scaled[2]]
        return [(Decimal(int(price)) if price == int(price) else price,)] if price else []
    found: list[Prices] = []
    if _DECIMAL.fullmatch(written):
        found.append((Decimal(written.replace(",", ".")),))
    if grouped := _GROUPED.fullmatch(written):
        whole = Decimal(written.replace(grouped["by"], "").replace(",", "."))
        found.insert(0 if written.endswith(",000") else len(found), (whole,))
    for prices in _as_lists(written):
        found.insert(0 if re.fullmatch(r"\d{4,},\d{4,}", written) else len(found), prices)
    if not found and (numbered := re.fullmatch(r"\d\.(\d+[.,]\d+)", written)):
        return readings(numbered[1])
    return [prices for prices in found if all(prices)]


def spelled_at(tokens: list[Token], index: int) -> list[Decimal]:
    """All that a token may mean. A list number can run into its price, as in "TP1 155" and "TP1155"."""
    token, before = tokens[index], at(tokens, index - 1)
    options = readings(token.text)
    if options and (token.text[1:2] == " " or (before.text.upper() == "TP" and not token.gap)):
        options += readings(token.text[1:].strip())
    return [number for prices in options for number in prices]


def _as_lists(written: str) -> list[Prices]:
    parts = written.split(" " if " " in written else ",")
    if len(parts) < 2:
        return []
    layouts = [parts]
    if len(parts) > 2 and len(parts) % 2 == 0:
        layouts.append([parts[index] + parts[index + 1] for index in range(0, len(parts), 2)])
    lists = [
        tuple(Decimal(part.replace(",", ".")) for part in layout)
        for layout in layouts
        if all(_DECIMAL.fullmatch(part) for part in layout)
    ]
    return [prices for prices in lists if max(prices) < 3 * min(prices)]


def settle(numbers: Sequence[list[Prices]], magnitude: float) -> list[Prices]:
    """The readings that lie closest together. `magnitude`, the coin's rough price, only breaks ties."""
    sizes = [[math.log10(prices[0]) for prices in options] for options in numbers]

    def nearest(options: list[float], anchor: float) -> tuple[float, int]:
        return min((min(abs(size - anchor), 2) + rank / 4, rank) for rank, size in enumerate(options))

    def cost(anchor: float) -> float:
        chosen = [(nearest(options, anchor), options) for options in sizes]
        spread = sum(min(abs(options[rank] - anchor), 2) for (_, rank), options in chosen)
        unlikely = sum(rank for (_, rank), _ in chosen) / len(chosen)
        return spread + unlikely / 5 + abs(anchor - math.log10(magnitude)) / 5

    if not numbers:
        return []
    anchor = min((size for options in sizes[:6] for size in options), key=cost)
    return [options[nearest(size, anchor)[1]] for options, size in zip(numbers, sizes, strict=True)]
