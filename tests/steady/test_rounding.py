from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from engine.exchanges.venue import SymbolRules
from engine.money import exact, short, signed, simulated_quantity

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
amounts = st.builds(
    lambda digits, places: Decimal(digits).scaleb(-places), st.integers(0, 10**12), st.integers(0, 12)
)
# What a division leaves: all 28 digits in use.
quotients = st.builds(lambda amount, parts: amount / parts, amounts, st.integers(1, 10**6))
increments = st.builds(
    lambda digits, places: Decimal(digits).scaleb(-places),
    st.sampled_from((1, 5, 25, 100)),
    st.integers(0, 10),
)


def rules(increment, band=None):
    return SymbolRules(
        *("BTCUSDT", "BTC", "USDT", True),
        tick=increment,
        step=increment,
        min_quantity=increment,
        max_quantity=None,
        min_notional=Decimal(5),
        buy_band=band,
        sell_band=band,
        band_covers_triggers=True,
        market_stop=True,
        max_brackets=5,
    )


@quick
@given(amounts | quotients, increments)
def test_a_quantity_is_rounded_down_onto_the_step_and_loses_less_than_one(quantity, step):
    rounded = rules(step).round_quantity(quantity)
    assert rounded % step == 0
    assert 0 <= rounded <= quantity < rounded + step
    assert rules(step).round_quantity(rounded) == rounded


@quick
@given(amounts | quotients, increments)
def test_a_price_is_rounded_to_the_nearest_tick_on_the_side_asked_for(price, tick):
    down, up = rules(tick).round_price(price), rules(tick).round_price(price, up=True)
    assert down % tick == up % tick == 0
    assert down <= price <= up
    assert up - down == (tick if price % tick else 0)


@quick
@given(amounts, increments)
def test_a_band_is_rounded_inwards(reference, tick):
    multiples = Decimal("0.95"), Decimal("1.05")
    low, high = rules(tick, multiples).band("buy", reference)
    assert 0 <= low - reference * multiples[0] < tick
    assert 0 <= reference * multiples[1] - high < tick


@quick
@given(quotients, st.integers(1, 10))
def test_the_parts_of_a_simulated_quantity_add_up_exactly(wanted, count):
    whole = simulated_quantity(wanted)
    parts = [simulated_quantity(whole / count)] * (count - 1)
    assert sum([*parts, whole - sum(parts)]) == whole
    assert abs(whole - wanted) <= Decimal("5e-13")


@quick
@given(amounts | quotients, st.sampled_from((1, -1)))
def test_a_written_amount_has_no_exponent_and_reads_back_as_close_as_promised(size, sign):
    amount = sign * size
    assert Decimal(exact(amount)) == amount
    assert abs(Decimal(short(amount)) - amount) <= size * Decimal("5e-7")
    assert abs(Decimal(signed(amount)) - amount) <= Decimal("0.005")
    assert "E" not in exact(amount) + short(amount) + signed(amount)
    assert signed(amount) != "-0.00"
