"""Symbols are written `BTCUSDT`. A cheap coin may be listed in bundles, as `1000PEPEUSDT`.

A symbol names a coin, in whichever dollar it is spelt: `BTCUSDT` finds `BTCUSDC` where that is listed.
"""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import lru_cache

QUOTE = "USDT"
QUOTES = (QUOTE, "USDC")
_BUNDLES = {"1000000": 1_000_000, "100000": 100_000, "10000": 10_000, "1000": 1000, "1M": 1_000_000}
_BUNDLED = re.compile(rf"({'|'.join(_BUNDLES)})([A-Z].*)")
# These are named one by one, since KAITO is no bundle of AITO.
_OTHER_SPELLINGS = {"SHIB1000": "1000SHIB"} | {
    f"K{coin}": f"1000{coin}" for coin in ("BONK", "DOGS", "FLOKI", "LUNC", "NEIRO", "PEPE", "SHIB")
}


def split(symbol: str) -> tuple[str, str]:
    """What is traded, and the dollar that it is quoted in, if any."""
    quote = next((one for one in QUOTES if symbol.endswith(one) and symbol != one), "")
    return symbol.removesuffix(quote), quote


def _bundle_first(base: str) -> str:
    """`KPEPE` is `1000PEPE`, and `SHIB1000` is `1000SHIB`."""
    return _OTHER_SPELLINGS.get(base, base)


def normalise(written: str, quote: str = QUOTE) -> str:
    """`btc`, `BTC/USDC`, `BTC/USDT:USDT` and `#BTCUSDT.P` are all `BTCUSDT`, or BTC in the given `quote`."""
    bare = re.sub(r"[\s/_#$-]", "", written.upper().partition(":")[0].strip().removesuffix(".P"))
    return _bundle_first(split(bare)[0]) + quote


def unbundle(symbol: str) -> tuple[str, Decimal]:
    """The symbol of a single coin, and how many coins one listed unit holds."""
    base, quote = split(symbol)
    match = quote and _BUNDLED.fullmatch(_bundle_first(base))
    return (match[2] + quote, Decimal(_BUNDLES[match[1]])) if match else (symbol, Decimal(1))


def plain_symbol(symbol: str, quote: str = QUOTE) -> str:
    """The same for every bundle and every dollar of a coin."""
    base, written_in = split(unbundle(symbol)[0])
    return base + quote if written_in else symbol


def same_coin(one: str, other: str) -> bool:
    return plain_symbol(one) == plain_symbol(other)


def resolve(symbol: str, listed: Collection[str], quote: str = QUOTE) -> str | None:
    """The market's own name for the coin. Digits are only ever dropped to reach a name that is listed."""
    if symbol in listed:
        return symbol
    base, written_in = split(symbol)
    coin = split(plain_symbol(symbol))[0]
    bases = (_bundle_first(base), coin, *(prefix + coin for prefix in _BUNDLES)) if written_in else ()
    candidates = (one + dollar for dollar in dict.fromkeys((quote, *QUOTES)) for one in bases)
    return next((candidate for candidate in candidates if candidate in listed), None)


@lru_cache(maxsize=256)
def resolve_all(symbols: tuple[str, ...], listed: frozenset[str]) -> tuple[str, ...]:
    """The market's own names for those that it lists."""
    return tuple(dict.fromkeys(filter(None, (resolve(symbol, listed) for symbol in symbols))))


def currency_text(quotes: Iterable[str]) -> str:
    """The unit of a sum. It says so when the sum is of more than one currency."""
    found = sorted(set(quotes), reverse=True) or [QUOTE]
    return found[0] if len(found) == 1 else f"{'+'.join(found)} at 1:1"
