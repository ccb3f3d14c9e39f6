import time

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from feeds.reader import names_symbol, numbers_in, read

PIECES = (
    "BTC #SOL $W near NEAR xyz XYZ /USDT USDT 1000PEPE 大饼 биток long short buy sell 多 空 лонг "
    "close cancel entry TP TP1 sl move to half new from BE take 50% "
    "kapatın girişe وقف ببندید objetivo \u0336 "
    "hit if not ? ( ) - , . : / % $ # + x k ✅ 0 0.0 1 2 150 146 155,5 98,000 1.234.567 63k 000 1️⃣ ½"
)
POSTS = st.lists(
    st.tuples(st.sampled_from(PIECES.split()) | st.text(max_size=3), st.sampled_from([" ", " ", "", "\n"])),
    max_size=20,
).map(lambda pieces: "".join(piece + gap for piece, gap in pieces))


@seed(6)
@settings(max_examples=200, deadline=None, database=None)
@given(POSTS, st.none() | POSTS, st.dictionaries(st.text(max_size=3), st.just("ETHUSDT"), max_size=1))
def test_any_text_is_read_without_raising_and_an_entry_is_sound(text, parent, aliases):
    reading = read(text, parent, aliases)

    assert reading.kind in ("entry", "exit") or not reading.calls
    for action in reading.actions:
        assert action.percent is None or 0 < action.percent < 100
        assert action.stop in (None, "entry") or action.stop > 0
        assert action.symbol is None or names_symbol(text, action.symbol, aliases)
    assert all(number > 0 for number in numbers_in(text))
    if reading.kind == "entry":
        assert reading.calls
        for call in reading.calls:
            assert call.side in ("long", "short")
            assert names_symbol(text, call.symbol, aliases)
            assert len(call.entry) <= 2
            assert all(price > 0 for price in (*call.entry, *call.targets))
            assert list(call.targets) == sorted(call.targets, reverse=call.side == "short")


def seconds_to_read(shape, length):
    text = "SOL long entry " + shape * (length // len(shape))
    started = time.process_time()
    read(text)
    return time.process_time() - started


@pytest.mark.parametrize(
    "shape",
    [
        "1",
        "1,",
        "111 ",
        "A",
        "\u0301\u0316",
        "BTC long 1 sl 2\n",
        "close BTC,ETH ",
        "SOL long ETH short ",
        "hit 50% ",
        "ETH move sl to 5 ",
        "new tp 5:\n",
        "girmeyin kapatın ",
        "close all, open short\n",
    ],
)
def test_time_grows_in_step_with_the_length_of_a_post(shape):
    # Twenty times the text: quadratic work would take four hundred times as long.
    assert seconds_to_read(shape, 20_000) < 80 * seconds_to_read(shape, 1_000) + 0.1
