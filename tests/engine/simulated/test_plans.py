"""The rules of following a call, with figures worked out by hand. A trade's size is 900 unless it says so."""

from datetime import timedelta
from decimal import Decimal as D
from functools import partial

import pytest

from engine.errors import Refusal
from engine.trading.costs import DEFAULT_COSTS
from tests.bench import SOL
from tests.engine.simulated.desks import AfterDowntime, OnCandles, OnPaper, approve, call, close, follow_up

LADDER = call((98, 96, 94), 90, (104, 108, 112))
FIRST, SECOND, THIRD = (("entry", price, 300) for price in (98, 96, 94))
HALF_A_CANDLE = timedelta(seconds=30)
STORIES = {
    "1: shares divide the money, and targets what is held": (
        {"entry_shares": [50, 30, 20], "target_shares": [50, 30, 20]},
        [LADDER, 98, 96, 104, 108, 112],
        [
            ("entry", 98, 450),
            ("entry", 96, 270),
            ("target", 104, 50),
            ("target", 108, 30),
            ("target", 112, 20),
        ],
    ),
    "1: shares are cut to the levels and scaled": (
        {"entry_shares": [50, 25, 25], "target_shares": [30, 10, 60]},
        [call((98, 96), 90, (104, 108)), 98, 96, 104, 108],
        [("entry", 98, 600), SECOND, ("target", 104, 75), ("target", 108, 25)],
    ),
    "1: the last share repeats": (
        {"entry_shares": [1, 4], "target_shares": [2, 1]},
        [LADDER, 98, 96, 94, 104, 108, 112],
        [
            *[("entry", 98, 100), ("entry", 96, 400), ("entry", 94, 400)],
            *[("target", 104, 50), ("target", 108, 25), ("target", 112, 25)],
        ],
    ),
    "1: with `first` the nearest entry takes all": (
        {"entries": "first"},
        [LADDER, 98, 94],
        [("entry", 98, 900)],
    ),
    "2: inside the range the upper entry fills at market": (
        {},
        [call((102, 97), 90, (110,)), 100, 97],
        [("entry", 100, 450), ("entry", 97, 450)],
    ),
    "2: a range above the price fills on the way up": (
        {},
        [call((102, 104), 95, (110,)), 101, 102, 104, 110],
        [("entry", 102, 450), ("entry", 104, 450), ("target", 110, 100)],
    ),
    "2: a breakout's target withdraws the entries beyond it": (
        {},
        [call((102, 106), 95, (104,)), 102, 107],
        [("entry", 102, 450), ("target", 104, 100)],
    ),
    "3: a target that the price stood beyond has not come first": (
        {},
        [call((95,), 90, (99,)), 101, 95, 99],
        [("entry", 95, 900), ("target", 99, 100)],
    ),
    "3: one that comes later ends the call": ({}, [LADDER, 104, 98], []),
    "3: nor has a breakout's stop come first": (
        {},
        [call((105,), 102, (110,), breakout=True), 99, 105, 110],
        [("entry", 105, 900), ("target", 110, 100)],
    ),
    "3: unless it does not say that it is one": ({}, [call((105,), 102, (110,)), 99, 105], []),
    "4: the first target withdraws the entries": ({}, [LADDER, 98, 104, 94], [FIRST, ("target", 104, 33.33)]),
    "4: the stop ends it": ({}, [LADDER, 98, 96, 94, 90, 98], [FIRST, SECOND, THIRD, ("stop", 90, 100)]),
    "4: so does a close": ({}, [LADDER, 98, 99, close(), 96], [FIRST, ("exit", 99, 100)]),
    "4: expiry withdraws the rest": ({"entry_expiry_hours": 0.05}, [LADDER, 98, 99, 99, 99, 94], [FIRST]),
    "4: an entry outlasts the signal's age": (
        {"entry_expiry_hours": 1, "max_signal_age_minutes": 1},
        [LADDER, 99, 99, 98],
        [FIRST],
    ),
    "4: by default it does not": ({"max_signal_age_minutes": 1}, [LADDER, 99, 99, 98], []),
    "5: a cancel sells nothing": (
        {},
        [LADDER, 98, close(only_unfilled=True), 94, 90],
        [FIRST, ("stop", 90, 100)],
    ),
    "5: and ends a call that has not filled": ({}, [LADDER, 99, close(only_unfilled=True), 94], []),
    "7: a tighter stop is obeyed": (
        {},
        [LADDER, 98, follow_up(stop=95), 96, 95, 94],
        [FIRST, SECOND, ("stop", 95, 100)],
    ),
    "7: a wider one waits": (
        {},
        [LADDER, 98, 96, 94, follow_up(stop=88), 90],
        [FIRST, SECOND, THIRD, ("stop", 90, 100)],
    ),
    "7: until it is approved": (
        {},
        [LADDER, 98, 96, 94, follow_up(stop=88), approve, 90, 88],
        [FIRST, SECOND, THIRD, ("stop", 88, 100)],
    ),
    "7: an added entry waits": (
        {},
        [call((98,), 90, (104,)), 99, follow_up(entries=(98, 96)), 98, 96],
        [("entry", 98, 900)],
    ),
    "the stop goes to the entry after the first target, and stays": (
        {"stop_after_target": "entry"},
        [LADDER, 98, 104, 108, 104, 98],
        [FIRST, ("target", 104, 33.33), ("target", 108, 33.33), ("stop", 98, 33.33)],
    ),
    "the stop follows the targets": (
        {"stop_after_target": "previous_target"},
        [LADDER, 98, 104, 108, 104],
        [FIRST, ("target", 104, 33.33), ("target", 108, 33.33), ("stop", 104, 33.33)],
    ),
    "the open targets divide what a partial close leaves": (
        {},
        [LADDER, 98, 101, follow_up(percent=40), 96, 104, 108, 112],
        [FIRST, ("exit", 101, 40), ("target", 104, 20), ("target", 108, 20), ("target", 112, 20)],
    ),
    "new targets divide what is left": (
        {},
        [LADDER, 98, 104, follow_up(targets=(106, 115)), 106, 112, 115],
        [FIRST, ("target", 104, 33.33), ("target", 106, 33.33), ("target", 115, 33.33)],
    ),
}


@pytest.fixture(params=["long", "short"])
def side(request):
    return request.param


@pytest.fixture(params=[OnCandles, OnPaper, AfterDowntime])
def desk(request, side):
    return partial(request.param, side)


@pytest.mark.parametrize("story", STORIES)
async def test_every_simulation_keeps_the_rules(desk, story):
    terms, steps, fills = STORIES[story]
    assert (await desk(**terms).play(*steps)).fills == fills


async def test_a_follow_up_goes_only_to_the_trade_that_is_picked(desk):
    """Rule 6. Which trade a post means is the toolbox's to say."""

    def close_the_second(desk):
        desk.engine.close_position("alpha", SOL, "As posted", pick=lambda trades: trades[1:])

    played = await desk(max_positions_per_symbol=2, capital=2000).play(
        LADDER, LADDER, 98, close_the_second, 96
    )
    assert played.fills == [FIRST, SECOND]
    assert played.engine.ledger.get("T2").close_reason == "closed"


def test_the_stop_wins_a_candle_that_touches_both(side):
    played = OnCandles(side, entries="first").play_now(LADDER, 98, (98, 112, 90, 105))
    assert played.fills == [("entry", 98, 900), ("stop", 90, 100)]


@pytest.mark.parametrize(
    ("steps", "fills"),
    [
        ([98, 103, (103, 99, 103), follow_up(stop=101), 102, 100], [FIRST, ("stop", 101, 100)]),
        ([99, (99, 96.5, 99), follow_up(stop=97), 99, 96.5], [FIRST, ("stop", 97, 100)]),
        (
            [98, 103, (103, 104, 103), follow_up(percent=50), 108, 112],
            [
                FIRST,
                ("target", 104, 33.33),
                ("exit", 103, 33.33),
                ("target", 108, 16.67),
                ("target", 112, 16.67),
            ],
        ),
    ],
    ids=["a moved stop", "also before the first fill", "a partial close, which is of what a target left"],
)
def test_what_is_posted_during_a_candle_counts_from_the_next(side, steps, fills):
    played = OnCandles(side).play_now(LADDER, *steps, early=HALF_A_CANDLE)
    assert played.fills == fills
    assert played.trade.closed_at == played.clock.now()


def test_a_stop_that_a_target_moves_counts_from_the_next_candle(side):
    played = OnCandles(side, stop_after_target="entry").play_now(LADDER, 98, (98, 97, 104), 103)
    assert (played.fills, played.trade.stop_loss) == ([FIRST, ("target", 104, 33.33)], played.mirrored(98))


def test_a_resting_entry_fills_at_a_better_open(side):
    assert OnCandles(side).play_now(LADDER, 99, (97, 97)).fills == [("entry", 97, 300)]


def test_a_candle_that_passes_a_breakout_s_target_fills_no_entry_beyond_it(side):
    played = OnCandles(side).play_now(call((102, 106), 95, (104, 110)), 101, 107)
    assert played.fills == [("entry", 102, 450), ("target", 104, 50)]


async def test_a_breakout_s_missing_stop_is_measured_from_its_average(desk):
    played = await desk().play(call((104, 112)), 104)
    # 450 at each of 104 and 112 average 107.852, and at 96 and 88 they average 91.826.
    assert round(played.trade.stop_loss, 2) == {"long": D("102.46"), "short": D("96.42")}[played.side]


@pytest.mark.parametrize("risk", [10, "1%"])
async def test_a_ladder_that_is_stopped_out_loses_its_risk(desk, risk):
    played = await desk(risk_per_trade=risk, capital=1000).play(call((98, 94), 90, (110,)), 98, 94, 90)
    # Half at each entry loses (8/98 + 4/94) / 2 = 6.2093% of the size, or (8/102 + 4/106) / 2 = 5.8084%.
    assert played.trade.size == {"long": D("161.04"), "short": D("172.16")}[played.side]
    assert (round(played.trade.risk, 2), round(played.trade.pnl(), 2)) == (10, -10)


async def test_costs_are_inside_the_risk(desk):
    played = await desk(DEFAULT_COSTS, risk_per_trade=10).play(call((), 95, (110,)), 100, 95)
    # A long loses 100.1 - 94.905 and fees of 0.195005 on a coin; a short 105.105 - 99.9 and 0.205005.
    assert played.trade.size == {"long": D("185.71"), "short": D("184.65")}[played.side]
    assert round(played.trade.pnl(), 2) == -10


@pytest.mark.parametrize(
    ("terms", "stop", "leverage", "size", "margin"),
    [
        ({}, 98, 10, 1000, 100),
        ({}, 88, 5, 500, 100),  # 1 / (12% x 1.25 + 2%) is 5.9
        ({"risk_per_trade": 10}, 98, 10, 500, 50),
        ({"risk_per_trade": 50}, 98, 10, 1000, 100),  # the risk would allow 2500
    ],
)
async def test_position_cost_is_the_margin_and_a_wide_stop_lowers_the_leverage(
    desk, terms, stop, leverage, size, margin
):
    played = await desk(position_cost=100, leverage=10, **terms).play(call((), stop, (110,)), 100)
    assert (played.trade.leverage, played.trade.margin) == (leverage, margin)
    assert played.fills == [("entry", 100, size)]


def test_the_leverage_allows_for_the_worst_price_at_which_a_breakout_may_fill(side):
    desk = OnCandles(side, entries="first", position_cost=100, leverage=20)
    played = desk.play_now(call((102, 110), 100.5, (130,), breakout=True), 101, (111, 111))
    # It may be chased to 112.2, which is 10.4% from the stop; as a short to 88.2, which is 12.8%.
    leverage = {"long": 6, "short": 5}[side]
    assert (played.trade.leverage, played.fills) == (leverage, [("entry", 111, 100 * leverage)])


async def test_the_capital_guard_counts_margins(desk):
    small, terms = call((), 98, (110,)), {"position_cost": 100, "leverage": 10, "max_positions_per_symbol": 3}
    played = await desk(capital=250, **terms).play(small, small, 100)
    assert [trade.size for trade in played.engine.ledger.active()] == [1000, 1000]
    with pytest.raises(Refusal, match="capital of 250"):
        small(played)


async def test_a_partial_close_asked_for_before_a_downtime_waits_for_a_current_price(side):
    def ask_and_go_down(desk):
        desk.follow_up(percent=50)
        desk.prices.publish = lambda symbol, price: None

    played = await AfterDowntime(side).play(LADDER, 98, ask_and_go_down, 99, 101, 103)
    assert played.fills == [FIRST, ("exit", 103, 50)]
