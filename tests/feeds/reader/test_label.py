"""A text is labelled once, and its tokens are shared."""

from copy import deepcopy

import pytest

from feeds.reader import read
from feeds.reader.assemble import prices_for
from feeds.reader.label import _labelled, label


@pytest.mark.parametrize(
    "text",
    [
        "#BTC long 64,000 - 63,500\nTP1 65k\nSL 62000",
        "Close the BTC long and open a short",
        "BTC: take half, stop to entry",
    ],
)
def test_reading_leaves_the_shared_tokens_as_they_were(text: str) -> None:
    tokens = label(text, None, "btc")
    before = deepcopy(tokens)
    read(text, text, held=["BTCUSDT"])
    prices_for(text, "BTCUSDT")
    again = label(text, None, "btc")
    assert again[0] is tokens[0]
    assert again == before
    assert [token.clause for token in again] == [token.clause for token in before]


def test_the_same_text_is_labelled_anew_for_other_aliases() -> None:
    aliases = {"zorbly": "BTCUSDT"}
    assert read("zorbly long now", aliases=aliases).calls[0].symbol == "BTCUSDT"
    aliases["zorbly"] = "ETHUSDT"
    assert read("zorbly long now", aliases=aliases).calls[0].symbol == "ETHUSDT"


@pytest.mark.parametrize(
    "text",
    [
        "#BTC long 64,000\nSL 62000",
        "close zorb and btc",
        "ZORB looks weak, close ZORB",
        "zorb\nentry 1.2\nsl 1.1",
        "Coin: zorb\nlong",
        "btc, zorb and blip\nclose",
        "NEAR long near 5",
    ],
)
@pytest.mark.parametrize("sought", ["btc", "zorb", "blip near zorb"])
def test_a_shared_labelling_is_the_one_that_looking_for_the_tickers_gives(text: str, sought: str) -> None:
    assert label(text, None, sought) == _labelled(text, (), sought).tokens
