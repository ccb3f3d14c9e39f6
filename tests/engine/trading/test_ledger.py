from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal as D
from itertools import pairwise

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from engine.clock import SimulatedClock
from engine.errors import Refusal
from engine.risk.checks import Backing
from engine.risk.gate import Engine
from engine.simulated.paper import PaperBroker
from engine.storage import Database
from engine.trading.costs import DEFAULT_COSTS
from engine.trading.executors import TRANSITIONS, IllegalTransition
from engine.trading.orders import Fill, Order
from engine.trading.terms import Account, Terms
from tests.bench import BTC, ETH, FREE, SOL, Bench, HandPrices


@pytest.fixture
async def bench(db):
    async with Bench(db, FREE) as built:
        yield built


async def test_a_trade_ends_once_and_one_with_fills_cannot_be_abandoned(bench):
    trade = await bench.open()
    with pytest.raises(IllegalTransition):
        bench.ledger.abandon(trade.id, "cancelled", "no")
    with pytest.raises(IllegalTransition):
        bench.ledger.update_order(trade.id, trade.orders[0].id, "open")
    await bench.price(BTC, 110)
    with pytest.raises(IllegalTransition):
        bench.ledger.close(trade.id, "closed", bench.clock.now())
    assert (bench.ledger.realised("alpha", "paper"), len(bench.events("trade_closed"))) == (10, 1)


async def test_a_fill_or_a_payment_is_booked_once_even_after_the_close(bench):
    trade, now = await bench.open(), bench.clock.now()
    bench.ledger.add_order(trade.id, Order("out", "exit", "sell", "market", D(1), now))
    bench.ledger.add_fill(trade.id, "out", Fill("1", now, D(104), D("0.5"), D("0.05")))
    bench.ledger.close(trade.id, "closed", now)
    for _ in range(2):
        bench.ledger.add_fill(trade.id, "out", Fill("2", now, D(102), D("0.5"), D("0.05")))
        bench.ledger.add_funding(trade.id, "9", D("-0.4"), now)
    assert (bench.last.exit_price, bench.last.pnl()) == (103, D("2.5"))
    assert bench.ledger.realised("alpha", "paper") == D("2.5")


async def test_a_stop_is_never_widened(bench):
    trade = await bench.open(BTC, "short")
    assert [bench.ledger.move_stop(trade.id, D(stop)).stop_loss for stop in (106, 103, 104)] == [
        105,
        103,
        103,
    ]


async def test_a_rolled_back_entry_leaves_nothing_to_fill(bench):
    with pytest.raises(OSError, match="disk"), bench.db.transaction():
        bench.queue()
        raise OSError("disk")
    await bench.price(BTC, 100)
    assert (bench.ledger.active(), bench.trades, bench.events("trade_queued")) == ([], [], [])


SYMBOLS = st.sampled_from([BTC, ETH, SOL])


class AnyOrderOfCommands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.db = Database(None, SimulatedClock(datetime(2026, 3, 2, 12, tzinfo=UTC)))
        self.prices = HandPrices(self.db.clock)
        self.engine = Engine(self.db, lambda mode, market: broker)
        broker = PaperBroker(self.engine.ledger, "spot", self.prices, DEFAULT_COSTS)
        self.seen = {}
        for symbol in (BTC, ETH, SOL):
            self.prices.publish(symbol, 100)

    def teardown(self):
        self.db.close()

    def account(self, **terms):
        limits = Terms(max_open_positions=2, cooldown_minutes=0, levels="posted", **terms)
        return Account("alpha", "paper", "spot", [BTC, ETH, SOL], limits)

    @rule(
        symbol=SYMBOLS,
        sign=st.sampled_from([1, -1]),
        terms=st.sampled_from([{}, {"approval": True}, {"trailing_stop_pct": 3}]),
        zoned=st.booleans(),
        fill=st.booleans(),
    )
    def enter(self, symbol, sign, terms, zoned, fill):
        price = self.prices.quote(symbol).price
        backing = Backing(entry=[price - sign] * zoned, targets=[price + sign * step for step in (2, 4, 7)])
        with suppress(Refusal):
            side = "long" if sign > 0 else "short"
            self.engine.open_position(
                self.account(**terms), symbol, side, "n", find_backing=lambda _: backing
            )
        if fill:
            self.prices.publish(symbol, price)

    @rule(symbol=SYMBOLS)
    def close(self, symbol):
        with suppress(Refusal):
            self.engine.close_position("alpha", symbol, "n")

    @rule()
    def approve_everything(self):
        for executor in self.engine.ledger.active():
            with suppress(Refusal):
                self.engine.approve(self.account(), executor.id)

    @rule()
    def cancel_entries(self):
        self.engine.cancel_entries("alpha", "paused")

    @rule(price=st.integers(90, 110))
    def move(self, price):
        for symbol in (BTC, ETH, SOL):
            self.prices.publish(symbol, price)

    @invariant()
    def the_books_hold(self):
        ledger = self.engine.ledger
        stored = ledger.everything()
        assert [(one.id, one.status, one.held, one.stop_loss) for one in stored if one.active] == [
            (one.id, one.status, one.held, one.stop_loss) for one in ledger.active()
        ]
        held = [one.symbol for one in stored if one.status == "open"]
        assert len(held) == len(set(held)) <= 2
        assert ledger.realised("alpha", "paper") == sum(one.pnl() for one in stored if one.status == "closed")
        for one in stored:
            assert len(one.entry_fills) == (one.status in ("open", "closed"))
            assert (one.held > 0 and one.stop_loss > 0) if one.status == "open" else one.held == 0
            self.seen.setdefault(one.id, []).append(one)
            for before, after in pairwise(self.seen[one.id][-2:]):
                assert after.status == before.status or TRANSITIONS[before.status]
                assert before.stop_loss is None or after.beyond(after.stop_loss, before.stop_loss)


TestAnyOrderOfCommands = AnyOrderOfCommands.TestCase
TestAnyOrderOfCommands.settings = settings(
    max_examples=20, stateful_step_count=30, derandomize=True, deadline=None, database=None
)
