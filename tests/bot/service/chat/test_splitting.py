import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.service.chat.buttons import Button
from bot.service.chat.splitting import split_text, utf16_length
from engine.secrets import hide


@settings(max_examples=60, deadline=None, database=None)
@given(st.text("ab \n😀я", max_size=80), st.integers(2, 20))
def test_parts_fit_and_lose_nothing_but_white_space(text, limit):
    parts = split_text(text, limit)

    assert all(0 < utf16_length(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


def test_text_is_cut_between_lines_before_words():
    assert split_text("one two three\nfour five six", 20) == ["one two three", "four five six"]


def test_an_emoji_counts_as_two():
    assert [len(part) for part in split_text("😀" * 2500)] == [2000, 500]


def test_a_secret_that_lies_across_a_cut_is_hidden():
    hide("secret-across-the-cut")

    assert "".join(split_text("x" * 10 + "secret-across-the-cut", 20)) == "x" * 10 + "[hidden]"


def test_button_data_is_measured_in_bytes():
    with pytest.raises(ValueError, match="64 bytes"):
        Button("Close", "я" * 33)


def test_the_outbox_can_be_used_without_loading_aiogram():
    code = "import sys, bot.telegram.outbox; sys.exit('aiogram' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3]).returncode == 0
