from decimal import Decimal as D

import pytest

from engine.symbols import _OTHER_SPELLINGS, currency_text, normalise, resolve, same_coin
from engine.trading.levels import fit_to_market
from feeds.reader import prices_for, read

IN_USDC = {"BTCUSDC", "1000PEPEUSDC", "KAITOUSDC", "SUSDC", "1000SHIBUSDC"}
IN_USDT = {"BTCUSDT", "PEPEUSDT", "USDCUSDT", "1000SHIBUSDT", "AITOUSDT", "ETHBTC"}


@pytest.mark.parametrize(
    ("written", "in_usdc", "in_usdt"),
    [
        *((one, "BTCUSDC", "BTCUSDT") for one in ("btc", "BTCUSDT", "#BTCUSDC.P", "BTC/USDC:USDC")),
        *((one, "1000PEPEUSDC", "PEPEUSDT") for one in ("PEPE", "1000PEPEUSDT", "kPEPE")),
        ("SHIB1000USDT", "1000SHIBUSDC", "1000SHIBUSDT"),
        ("KAITO", "KAITOUSDC", None),
        ("AITO", None, "AITOUSDT"),
        ("S", "SUSDC", None),
        ("USDC", None, "USDCUSDT"),
        ("ETH", None, None),
        ("", None, None),
    ],
)
def test_a_coin_is_found_in_any_dollar_and_any_bundle(written, in_usdc, in_usdt):
    assert (resolve(normalise(written), IN_USDC), resolve(normalise(written), IN_USDT)) == (in_usdc, in_usdt)


def test_a_pair_against_bitcoin_is_no_dollar_pair():
    assert resolve("ETHBTC", {"ETHUSDT", "ETHUSDC"}) is None
    assert not same_coin("ETHBTC", "ETHUSDC") and same_coin("ETHUSDT", "ETHUSDC")


@pytest.mark.parametrize(("spelt", "ours"), _OTHER_SPELLINGS.items())
def test_the_reader_knows_every_spelling_that_finds_a_market(spelt, ours):
    """Or the trade would open without the post's own stop."""
    text = f"#{spelt}/USDT long\nEntry: 0.012\nStop: 0.011\nTarget: 0.014"
    [call] = read(text).entries
    assert resolve(call.symbol, {f"{ours}USDC"}) == f"{ours}USDC"
    assert prices_for(text, f"{ours}USDC").stop == D("0.011")


@pytest.mark.parametrize("coins", [1000, 10_000, 1_000_000])
@pytest.mark.parametrize("per_bundle", [False, True])
def test_posted_levels_are_scaled_to_the_bundle(coins, per_bundle):
    entry, stop, target = (D(level) / (1 if per_bundle else coins) for level in ("0.51", "0.48", "0.6"))
    levels = fit_to_market("long", [entry], stop, [target], D("0.5"), f"{coins}SATSUSDT")
    assert (levels.zone[0], levels.stop, levels.targets) == (D("0.51"), D("0.48"), (D("0.6"),))


def test_a_sum_of_two_currencies_says_so():
    assert [currency_text(one) for one in ([], ["USDC", "USDC"])] == ["USDT", "USDC"]
    assert currency_text(["USDC", "USDT"]) == "USDT+USDC at 1:1"
