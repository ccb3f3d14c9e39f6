"""Whatever a channel posts, and whatever the price does."""

from contextlib import suppress
from decimal import Decimal
from itertools import accumulate

from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import Refusal
from engine.risk.size import loss_at_stop
from engine.trading.costs import DEFAULT_COSTS
from tests.bench import SOL
from tests.engine.simulated.desks import MINUTE, OnCandles

ROUNDING = Decimal("1e-6")
prices = st.integers(160, 240).map(lambda halves: halves / 2)
levels = st.lists(prices | st.sampled_from([0.1, 60, 150, 199]), max_size=3, unique=True).map(tuple)
calls = st.tuples(
    st.lists(st.integers(92, 106), max_size=4, unique=True).map(sorted),
    st.none() | st.integers(75, 97),
    st.lists(st.integers(101, 120), max_size=3, unique=True).map(sorted),
)
follow_ups = st.one_of(
    st.fixed_dictionaries({"stop": prices | st.just("entry")}),
    st.fixed_dictionaries({"entries": st.lists(prices, min_size=1, max_size=4, unique=True).map(tuple)}),
    st.fixed_dictionaries(
        {},
        optional={
            "stop": prices | st.sampled_from(["entry", 0.1, 150]),
            "targets": levels,
            "entries": levels,
            "percent": st.integers(1, 100),
            "cancel": st.booleans(),
        },
    ),
)
stories = st.lists(st.tuples(st.integers(-5, 4), st.lists(follow_ups, max_size=2)), min_size=3, max_size=10)
terms = st.fixed_dictionaries(
    {
        "side": st.sampled_from(["long", "short"]),
        "entries": st.sampled_from(["ladder", "first"]),
        "entry_shares": st.sampled_from([None, [1, 5], [70, 20, 10]]),
        "stop_after_target": st.sampled_from(["off", "entry", "previous_target"]),
        "risk_per_trade": st.sampled_from([10, "1%", None]),
        "leverage": st.sampled_from([1, 5, 20]),
        "costs": st.sampled_from(["flat", "exchange"]),
    }
)


def attempt(action, *args, **asked):
    with suppress(Refusal):
        return action(*args, **asked)


def follow(desk, asked):
    before = desk.trade
    price = desk.engine.prices(before).quote(SOL).price
    after = attempt(desk.follow_up, **asked)
    if after and after.active:
        assert (after.size, after.leverage) == (before.size, before.leverage)
        assert after.stop_loss is None or after.beyond(after.stop_loss, before.stop_loss)
        # To sell a part at a gain leaves less of a sure gain at the stop, which is no more risk.
        assert (
            loss_at_stop(after, price, DEFAULT_COSTS)
            <= max(loss_at_stop(before, price, DEFAULT_COSTS), 0) + ROUNDING
        )


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(terms, calls, stories, st.booleans())
def test_no_follow_up_raises_a_trade_s_size_or_what_it_can_lose(terms, posted, story, is_mid_candle):
    desk = OnCandles(terms.pop("side"), DEFAULT_COSTS, position_cost=100, **terms)
    steps = [lambda desk: attempt(desk.call, *posted)]
    for price, (_, asked) in zip(
        [*accumulate((move for move, _ in story), initial=100)][1:], story, strict=True
    ):
        steps += [
            price,
            *(lambda desk, one=one: desk.engine.ledger.active() and follow(desk, one) for one in asked),
        ]
    desk.play_now(
        *steps, 40, early=MINUTE / 2 * is_mid_candle
    )  # with no gap, and in the end through any stop
    for trade in desk.engine.ledger.everything():
        assert sum(fill.price * fill.quantity for fill in trade.entry_fills) <= trade.size * Decimal("1.001")
        assert trade.size <= 100 * trade.leverage <= 100 * terms["leverage"]
        assert trade.held == 0
        if terms["risk_per_trade"]:
            assert trade.pnl() >= -10 - ROUNDING
        if trade.quantity:
            liquidation = trade.entry_price * (
                1 - trade.direction * (1 / Decimal(trade.leverage) - Decimal("0.01"))
            )
            assert not trade.beyond(liquidation, trade.initial_stop)
    desk.db.close()
