"""Refuses what an agent.md could be taken to say, and did not mean.

These checks stay out of the settings' own types, which must load whatever the database holds.
"""

import re
from collections.abc import Callable, Mapping

from engine.errors import UserError
from engine.symbols import QUOTE, normalise, plain_symbol
from engine.trading.terms import ambiguous_number
from feeds.reader.vocabulary import coin_list

IsTraded = Callable[[str], bool]

_AMOUNTS = ("capital", "position_cost", "grid_budget", "min_daily_volume")
_COUNTS = ("max_open_positions", "grid_levels", "entry_poll_attempts", "max_rounds")
_MONEY_SIGN = re.compile(r"\$|usd[tc]?$", re.IGNORECASE)
_DOTTED_THOUSAND = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_HASHTAGS = re.compile(r"\S[ \t]+#(?P<first>\w+)(?P<rest>.*)")


def check_number(key: str, typed: str) -> None:
    """The unit must be the key's own, and a dot must not pass for a thousands separator."""
    unit, text = _unit(key), typed.strip()
    if key in ("risk_per_trade", "max_daily_loss") and "%" not in text:
        unit = "USDT"
    if unit is None:
        return
    if ("%" in text and unit != "percent") or (_MONEY_SIGN.search(text) and not unit.startswith("USD")):
        given = "a percentage" if "%" in text else "an amount of money"
        raise UserError(f"{key} {text[:60]!r}: this key takes {unit}, not {given}. Write it in {unit}.")
    number = _MONEY_SIGN.sub("", text).strip()
    if unit in ("USDT", "minutes", "hours", "whole numbers") and _DOTTED_THOUSAND.fullmatch(number):
        raise UserError(f"{key} {text!r}: {ambiguous_number(number)}")


def check_coin_comments(key: str, lines: str, is_traded: IsTraded) -> None:
    """Traders write #ETH for a coin, and YAML reads it as a comment."""
    for line in lines.splitlines():
        found = _HASHTAGS.search(line)
        if not found or re.search(r"[#\"']|[\]}]$", line[: found.start() + 1]):
            continue
        word = found["first"]
        only_coins = all(_is_coin(normalise(other)) for other in re.findall(r"\w+", found["rest"]))
        if (is_traded(normalise(word)) and only_coins) or (
            _is_coin(normalise(word)) and (word + found["rest"]).isupper()
        ):
            raise UserError(
                f"{key}: # begins a comment, so #{word} would be left out. "
                "Write coins without #, and a comment with a space after it."
            )


def check_aliases(aliases: Mapping[str, str], is_traded: IsTraded) -> None:
    for nickname, symbol in aliases.items():
        if is_traded(normalise(nickname)) and not is_traded(symbol) and not _is_coin(symbol):
            meant = f"{symbol.removesuffix(QUOTE).lower()[:40]}: {nickname.upper()}"
            raise UserError(
                f"aliases: {nickname} would come to mean {symbol[:40]}. "
                f"Write the nickname first and the coin second, as `{meant}`."
            )


def _is_coin(symbol: str) -> bool:
    coin = plain_symbol(symbol).removesuffix(QUOTE).lower()
    return coin in coin_list("known") or coin in coin_list("wordlike")


def _unit(key: str) -> str | None:
    if key in _AMOUNTS:
        return "USDT"
    if key in _COUNTS:
        return "whole numbers"
    ending = key.rpartition("_")[2]
    if ending in ("minutes", "hours", "seconds"):
        return ending
    return {"pct": "percent", "budget": "USD", "price": "USD"}.get(ending)
