"""`costs: exchange`: fees, lot sizes and funding."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D
from functools import partial

import pytest

from bot.service.history.study import Study
from bot.settings import load_settings
from engine.clock import to_millis
from engine.errors import Refusal
from engine.exchanges.venue import SymbolRules
from engine.prices import FundingRate
from engine.simulated.funding import PaperFunding
from engine.trading.costs import DEFAULT_COSTS
from tests.bench import SOL, events
from tests.engine.simulated.desks import MINUTE, START, AfterDowntime, OnCandles, OnPaper, call, follow_up
from tests.rigs import RunningDesk, stand_ins, write_agent
from tests.sessions.verdict import channels
from tests.waiting import eventually

WHOLE_COINS = replace(SymbolRules.unlisted(SOL), step=D(1), min_quantity=D(1), min_notional=D(5))
RATES = [
    FundingRate(START + n * MINUTE, D(rate))
    for n, rate in ((1, "0.5"), (3, "0.01"), (5, "-0.02"), (8, "0.5"))
]
LADDER = call((98, 96), 90, (104, 108, 112))


@pytest.fixture(params=[OnCandles, OnPaper, AfterDowntime])
def desk(request):
    return partial(request.param, costs="exchange")


def quantities(played):
    return [(fill.quantity, fill.price) for order in played.trade.orders for fill in order.fills]


async def test_a_resting_order_pays_the_maker_s_fee_and_does_not_slip(desk):
    played = await desk("long", DEFAULT_COSTS, WHOLE_COINS).play(call((98,), 90, (104, 108)), 98, 104, 90)
    assert quantities(played) == [(9, 98), (4, 104), (5, D("89.91"))]
    assert played.trade.fees == D("0.1764") + D("0.0832") + D("0.224775")  # 0.02% twice, and then 0.05%


async def test_every_order_is_a_whole_number_of_lots(desk):
    played = await desk(rules=WHOLE_COINS).play(LADDER, 98, 96, 99, follow_up(percent=20), 104, 108, 112)
    assert quantities(played) == [(4, 98), (4, 96), (1, 99), (2, 104), (2, 108), (3, 112)]


async def test_targets_too_many_for_the_lots_merge_into_the_nearer(desk):
    played = await desk(rules=WHOLE_COINS, position_cost=250).play(call((), 90, (104, 108, 112)), 104, 108)
    assert quantities(played) == [(2, 100), (1, 104), (1, 108)]


async def test_a_partial_close_under_one_lot_sells_nothing(desk):
    played = await desk(rules=WHOLE_COINS).play(call((), 90, (104,)), 101, follow_up(percent=5), 102, 104)
    assert quantities(played) == [(9, 100), (9, 104)]


async def test_flat_costs_know_no_lots_and_no_funding(desk):
    played = await desk(costs="flat", rules=WHOLE_COINS, funding=RATES, position_cost=50).play(
        call(), *[100] * 4
    )
    assert (played.trade.quantity, played.trade.funding) == (D("0.5"), 0)


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ({"position_cost": 150}, "Raise `position_cost` or `leverage`, or set `entries: first`"),
        ({"risk_per_trade": 5}, "Raise `risk_per_trade`"),
    ],
)
async def test_a_size_under_the_minimum_is_refused_with_the_setting_that_would_fix_it(terms, advice):
    with pytest.raises(Refusal, match=advice):
        await OnCandles(costs="exchange", rules=WHOLE_COINS, **terms).play(LADDER, 98)
    # On paper the lot sizes are read for the first trade, so that one ends after the gate.
    played = await OnPaper(costs="exchange", rules=WHOLE_COINS, **terms).play(LADDER, 98)
    assert (played.trade.status, advice in played.trade.detail) == ("cancelled", True)
    with pytest.raises(Refusal, match=advice):
        LADDER(played)


async def test_the_owner_is_told_when_paper_cannot_read_the_lot_sizes():
    def cut_off(desk):
        desk.prices.history = None

    played = await OnPaper(costs="exchange", rules=WHOLE_COINS, position_cost=50).play(cut_off, call(), 100)
    assert played.trade.quantity == D("0.5")
    assert "without lot sizes" in events(played.db, "alert")[0].data["reason"]


@pytest.mark.parametrize(("side", "payments"), [("long", ["-9", "10"]), ("short", ["8", "-8"])])
async def test_funding_is_paid_on_what_is_held_at_each_funding_time(desk, side, payments):
    story = [call((98,), 90, (104, 108)), 99, 98, 100, 104, 100, 108, 100, 100]
    played = await desk(side, rules=WHOLE_COINS, funding=RATES).play(*story)
    if isinstance(played, OnPaper):
        for _ in range(2):
            await PaperFunding(played.engine.ledger, played.prices).book(())
    # At 100, a long pays 1% on 9 coins and gets 2% on 5. A short gets 1% on 8 and pays 2% on 4.
    assert played.trade.funding == sum(map(D, payments))
    assert [event.data["amount"] for event in events(played.db, "funding")] == payments


async def test_a_running_desk_reads_lot_sizes_and_funding_from_the_exchange(monkeypatch, clock):
    write_agent(market="futures", costs="exchange")
    async with stand_ins(monkeypatch, clock) as world, RunningDesk(clock) as desk:
        await desk.desk.start("alpha")
        await eventually(lambda: desk.desk.engine.brokers("paper", "futures").prices.quote(SOL))
        desk.post("long SOL")
        assert (await desk.trade("open")).quantity == D("0.66")  # 100 / 150.15, in lots of 0.01
        clock.advance(hours=4)
        world.exchange.futures.pay_funding()
        assert await eventually(lambda: desk.trades()[0].funding) == D("-0.0099")  # 0.01% of 99


async def test_a_replay_fetches_lot_sizes_and_funding_once(monkeypatch):
    history = channels.channel((2, "long SOL"), (3, "long BTC"), (9, "close SOL"))
    definition = channels.agent(costs="exchange", position_cost=55, max_hold_hours=10)
    async with stand_ins(monkeypatch) as world:
        world.exchange.futures.market.funding_rates = [
            (to_millis(channels.START + timedelta(hours=hour)) + 3, D("0.001")) for hour in (0, 8, 16)
        ]
        for _ in range(2):
            world.exchange.requests.clear()
            result = await Study(load_settings(), lambda stage, share: None).replay(definition, history)
            assert [(one.quantity, one.funding) for one in result.trades] == [(D("0.36"), D("-0.054"))]
            assert "too little for BTCUSDT" in result.skipped[2]
        assert [request.path.rpartition("/")[2] for request in world.exchange.requests] == ["exchangeInfo"]


@pytest.mark.parametrize("study", ["replay", "verdict"])
async def test_on_candle_files_it_says_once_what_was_left_out(tmp_path, study):
    notes, folder = [], channels.write_candles(tmp_path / "candles", channels.hourly(SOL, [100] * 9))
    run = getattr(Study(load_settings(), lambda stage, share: None, folder, warn=notes.append), study)
    await run(channels.agent(costs="exchange"), channels.channel((2, "long SOL")))
    assert [note.startswith("Lot sizes and funding were left out") for note in notes] == [True]
