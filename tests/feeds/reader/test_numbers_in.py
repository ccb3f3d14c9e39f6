from decimal import Decimal as D

import pytest

from feeds.reader import numbers_in


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("SL 65k", "65000"),
        ("65,000", "65 65000"),
        ("стоп 0,45", "0.45"),
        ("حد ضرر ۱۲۳٫۵", "123.5"),
        ("الوقف ٦٥ ألف", "65000"),
        ("止损6.5万", "65000"),
        ("hedef 65 bin", "65000"),
        ("63 285,75 and 63-64k", "63285.75 63000 64000"),
        ("SL146, 30% on 2025-01-02 at https://example.com/77", "146 30"),
        ("no numbers", ""),
    ],
)
def test_a_number_is_found_in_any_spelling_and_none_is_made_up(text, numbers):
    assert numbers_in(text) == set(map(D, numbers.split()))
