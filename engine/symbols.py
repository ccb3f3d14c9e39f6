"""Symbols are written `BTCUSDT`. A cheap coin may be listed in bundles, as `1000PEPEUSDT`."""

import re
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache

QUOTE = "USDT"
_BUNDLES = {"1000000": 1_000_000, "100000": 100_000, "10000": 10_000, "1000": 1000, "1M": 1_000_000}
_BUNDLED = re.compile(rf"({'|'.join(_BUNDLES)})([A-Z].*)")


def normalise(written: str, quote: str = QUOTE) -> str:
    """`btc`, `BTC/USDT`, `BTC/USDT:USDT` and `#BTCUSDT.P` are all `BTCUSDT`."""
    bare = re.sub(r"[\s/_#$-]", "", written.upper().partition(":")[0].strip().removesuffix(".P"))
    return bare if bare.endswith(quote) and bare != quote else bare + quote


def unbundle(symbol: str, quote: str = QUOTE) -> tuple[str, Decimal]:
    """The plain symbol, and how many coins one listed unit holds."""
    match = symbol.endswith(quote) and _BUNDLED.fullmatch(symbol.removesuffix(quote))
    return (match[2] + quote, Decimal(_BUNDLES[match[1]])) if match else (symbol, Decimal(1))


def plain_symbol(symbol: str, quote: str = QUOTE) -> str:
    return unbundle(symbol, quote)[0]


def same_coin(one: str, other: str, quote: str = QUOTE) -> bool:
    return plain_symbol(one, quote) == plain_symbol(other, quote)


def resolve(symbol: str, listed: Collection[str], quote: str = QUOTE) -> str | None:
    """The market's own name for the coin. Digits are only ever dropped to reach a name that is listed."""
    if symbol in listed:
        return symbol
    plain = plain_symbol(symbol, quote)
    candidates = (plain, *(prefix + plain for prefix in _BUNDLES))
    return next((candidate for candidate in candidates if candidate in listed), None)


@lru_cache(maxsize=256)
def resolve_all(symbols: tuple[str, ...], listed: frozenset[str], quote: str = QUOTE) -> tuple[str, ...]:
    """The market's own names for those that it lists."""
    return tuple(dict.fromkeys(filter(None, (resolve(symbol, listed, quote) for symbol in symbols))))
