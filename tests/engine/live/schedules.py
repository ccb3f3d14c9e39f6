"""Seeded random schedules of faults, price moves and the owner's own doings.

python -m tests.engine.live.schedules --exchange okx --count 2500
"""

import argparse
import asyncio
import random
import sys
from contextlib import suppress
from decimal import Decimal
from functools import partial

from engine.errors import Refusal
from engine.risk.checks import Backing
from engine.risk.guards import Block
from engine.risk.hands import OWNER, Hands, OwnCall
from engine.trading.write_off import write_off
from tests.engine.live.invariants import check_always, check_at_rest, require
from tests.engine.live.rig import Rig, revision
from tests.standins.exchanges import STAND_INS
from tests.standins.matching.faults import Fault
from tests.standins.matching.wire import Refused

_CENT = Decimal("0.01")
ATTACHED_WHEN = {
    "bybit": ("each fill", "growing", "ended"),
    "okx": ("ended", "complete"),
    "hyperliquid": ("complete",),
}


def common_faults(exchange):
    return {
        "request lost": Fault.request_lost(),
        "reply lost": Fault.reply_lost(),
        "request late": Fault.late(4),
        "5xx before": Fault.http(503),
        "5xx after": exchange.faults["timeout"],
        "429": exchange.faults["rate limit"],
        "killed before": Fault.killed(executes=False),
        "killed after": Fault.killed(executes=True),
    }


def rare_faults(exchange):
    ban, refusal, *rest = map(exchange.faults.get, ("ban", "refusal", "clock", "overloaded"))
    return [ban, refusal, Fault.http(200, executes=True), *rest]


FAULTS = common_faults(STAND_INS["binance"])


class Schedule:
    markets = ("spot", "futures")

    def __init__(self, seed, exchange="binance"):
        self.random = chance = random.Random(seed)
        self.rig = rig = Rig(chance.choice(self.markets) if exchange == "binance" else "futures", exchange)
        self.symbol = rig.symbol
        self.faults = [list(common_faults(rig.exchange).values()), rare_faults(rig.exchange)]
        # Where the exchange's docs leave it open, both ways are tried.
        if exchange == "bybit":
            rig.books.ends_stops_when_flat = chance.random() < 0.7
        elif exchange == "hyperliquid":
            rig.books.names_fired_orders = chance.random() < 0.7
        if exchange != "binance":
            self.choose_attached(random.Random(f"attached{seed}"))
        self.fault_rate = chance.choice([0, 0.03, 0.1, 0.2])
        rig.books.read_lag = chance.choice([0, 0, 0.5, 2.5])
        rig.books.market.spread_ticks = chance.choice([0, 2])
        self.backup = None
        rig.downtime = chance.choice([0, 5, 200])
        if rig.market == "spot":
            rig.books.market.listings[self.symbol].market_stop = chance.random() < 0.7
            if chance.random() < 0.6:
                rig.books.deposit("SOL", 3)
                rig.books.owner_order(self.symbol, "SELL", 1, 290)
            rig.books.owner_order(self.symbol, "BUY", 1, 80)

    def choose_attached(self, chance):
        books, readings = self.rig.books, ATTACHED_WHEN[self.rig.name]
        books.attached_when, books.refuses_attached = chance.choice(readings), chance.random() < 0.05
        books.attached_fires_if_passed, books.attached_counts = chance.random() < 0.5, chance.random() < 0.5
        books.attached_outlives_position = chance.random() < 0.5
        books.refuses_attached_alone = chance.random() < 0.5

    async def play(self):
        rig, chance = self.rig, self.random
        rig.exchange.hook = self.meddle
        self.enter()
        doings = [self.move] * 5 + [self.enter] * 2 + [self.close, self.thin_book, self.by_hand]
        doings += [self.cancel_by_hand, self.partial_target, self.restart, self.drift, self.pause, self.fund]
        doings += [self.set_clock, *self.more_doings()]
        if chance.random() < 0.3:
            self.thin_book()
        restores = chance.random() < 0.3
        for _ in range(chance.randint(3, 10)):
            if restores and self.backup is None and chance.random() < 0.4:
                self.backup = rig.back_up()
            await rig.run(chance.choice([0.3, 1, 4, 15]))
            check_always(rig)
            if self.backup and chance.random() < 0.3:
                await self.restore()
            chance.choice(doings)()
        if chance.random() < 0.1:
            return await self.delist()
        rig.exchange.hook = None
        rig.books.limit_liquidity.clear()
        rig.books.market_liquidity.clear()
        await self.rest()
        for executor in rig.ledger.active():
            rig.close(executor.id)
        await self.rest()
        require(not rig.ledger.active(), "a position did not close", rig.ledger.active())
        return None

    def more_doings(self):
        return []

    async def restore(self):
        """The owner then ends by hand, as told, the trades that the record does not know."""
        rig, books = self.rig, self.rig.books
        rig.restore(self.backup)
        self.backup = None
        while any(one.id in rig.broker._inherited for one in rig.ledger.active()):
            await rig.run(1)
        recorded = {order.id for one in rig.ledger.everything() for order in one.orders}
        managed = {one.id for one in rig.ledger.active()}
        unknown = [o for o in books.orders if o.placed_as.startswith("sd") and o.placed_as not in recorded]
        for order in unknown:
            # The exchange keeps no trace of ours on these, as docs/reference/live-orders.md says.
            renamed = rig.market == "spot" and order.cancelled_by == "owner" and order.list_id == -1
            if renamed or not (order.is_open or order.filled):
                order.placed_as, order.by = "forgotten", "forgotten"
        unknown = [order for order in unknown if order.by == "api"]
        strays = {o.placed_as[:14] for o in unknown} - managed - rig.disowned
        rig.disowned |= strays
        # An entry that is cancelled can leave its attached stop.
        while left := [o for o in rig.resting() if o.placed_as[:14] in strays]:
            books.owner_cancel(left[0])
        if rig.market == "futures" and strays:
            books.market_liquidity.clear()
            for side in self.held_sides():
                books.owner_close(self.symbol, side=side)

    def held_sides(self):
        return [
            side for side in ("BOTH", "LONG", "SHORT") if self.rig.books.position(self.symbol, side).amount
        ]

    async def delist(self):
        """Every trade is settled, or else the owner is told that it has no stop and can write it off."""
        rig = self.rig
        vanishes = self.random.random() < 0.5 and rig.name != "hyperliquid"  # there, a coin keeps its place
        rig.exchange.delist(self.symbol, vanishes=vanishes)
        rig.exchange.hook = self.meddle if self.random.random() < 0.5 else None
        await rig.run(20)
        rig.exchange.hook = None
        await self.sit_out_ban()
        for _ in range(8):
            if rig.ledger.active():
                await rig.run(60)
        for trade in rig.ledger.active():
            require(rig.market == "spot" or vanishes, "a settlement was not booked", trade)
            told = [event["reason"] for event in rig.events("alert") if event.get("trade_id") == trade.id]
            require(any(f"/writeoff {trade.id}" in one for one in told), "a delisting was not told", told)
        check_always(rig)
        if rig.market == "futures" and not vanishes:
            await rig.run(30)
            check_at_rest(rig)
        for trade in rig.ledger.active():
            write_off(rig.ledger, trade, rig.prices)
        require(not rig.ledger.active(), "a position did not close", rig.ledger.active())

    async def sit_out_ban(self):
        """Bybit's lasts ten minutes, and a desk that restarts meanwhile waits that long again."""
        while (left := self.rig.exchange.banned_for()) > 60:
            await self.rig.run(left + 600 * (self.rig.restarts > 1))

    def set_clock(self):
        self.rig.clock.step(seconds=self.random.choice([-86_400, -7200, -300, -20, 20, 300, 7200]))

    async def rest(self):
        rig = self.rig
        await self.sit_out_ban()
        for seconds in (45, 100):
            await rig.run_out(seconds)
            with suppress(AssertionError):
                check_at_rest(rig)
                settled = (one.status == "open" or one.waiting_for for one in rig.ledger.active())
                if all(settled) and not any(one.closing for one in rig.ledger.active()):
                    return
        check_at_rest(rig)

    def meddle(self, request):
        """Between any two calls, the price can move or the owner can press a button."""
        chance = self.random
        if chance.random() < 0.02:
            chance.choice([self.move, self.move, self.close, self.pause, self.set_clock])()
        return self.fail(request)

    def fail(self, request):
        chance = self.random
        if chance.random() < self.fault_rate * (2 if request.is_write else 0.5):
            return chance.choice(self.faults[chance.random() < 0.15])
        return None

    def enter(self):
        rig, chance = self.rig, self.random
        side = chance.choice(["long", "short"]) if rig.market == "futures" else "long"
        sign, price = (1 if side == "long" else -1), rig.books.market.last(self.symbol)
        targets = [price + sign * price * step / 100 for step in range(2, chance.choice([3, 5, 10]))]
        terms = chance.choice([{}, {}, {"trailing_stop_pct": 3}, {"breakeven_after_pct": 1}])
        with suppress(Refusal):
            rig.queue(
                side,
                agent=chance.choice(["alpha", "beta"]),
                posted=chance.choice([None, {"targets": targets}]),
                position_cost=chance.choice([20, 100, 300]),
                entry_poll_attempts=2,
                entry_poll_seconds=3,
                cooldown_minutes=0,
                **terms,
            )

    def move(self):
        percent = Decimal(self.random.choice([-12, -6, -2, -1, 1, 2, 3, 4, 6, 12]))
        price = self.rig.books.market.last(self.symbol) * (1 + percent / 100)
        self.rig.move(min(max(price, Decimal(110)), Decimal(200)).quantize(_CENT))

    def close(self):
        if active := self.rig.ledger.active():
            self.rig.close(self.random.choice(active).id)

    def pause(self):
        self.rig.engine.cancel_entries("alpha", "paused")

    def thin_book(self):
        pool = self.random.choice([self.rig.books.limit_liquidity] * 2 + [self.rig.books.market_liquidity])
        pool[self.symbol] = Decimal(self.random.choice(["0", "0.02", "0.1", "0.3", "0.65"]))

    def cancel_by_hand(self):
        if resting := self.rig.resting():
            self.rig.books.owner_cancel(self.random.choice(resting))

    def partial_target(self):
        if targets := self.rig.resting("LIMIT_MAKER"):
            share = Decimal(self.random.choice(["0.3", "0.98"]))
            if part := (targets[0].remaining * share).quantize(_CENT, "ROUND_DOWN"):
                self.rig.books.fill(targets[0], part)

    def by_hand(self):
        books, share = self.rig.books, Decimal(self.random.choice(["0.5", "1"]))
        with suppress(Refused):
            if self.rig.market == "futures":
                for side in self.held_sides()[:1]:
                    if size := (abs(books.position(self.symbol, side).amount) * share).quantize(_CENT):
                        books.owner_close(self.symbol, size, side)
            else:
                self.cancel_by_hand()
                size = (books.free("SOL") * share).quantize(Decimal("0.001"), "ROUND_DOWN")
                books.owner_order(self.symbol, "SELL", size)

    def restart(self):
        """Prices go on moving while the desk is down."""
        self.rig.streaming = False
        self.move()
        self.rig.streaming = True
        self.rig.down_for(self.random.choice([1, 30, 4000]))

    def drift(self):
        self.rig.exchange.drift += self.random.choice([1, 7])

    def fund(self):
        if self.rig.market == "futures":
            self.rig.clock.advance(seconds=0.01)
            self.rig.books.pay_funding()
            self.rig.clock.advance(seconds=0.01)


class GridSchedule(Schedule):
    """Grids, now and then beside a position or another grid on the same coin."""

    markets = ("spot",)

    def enter(self):
        rig, chance = self.rig, self.random
        if rig.ledger.active() and chance.random() < 0.4:
            return super().enter()
        with suppress(Refusal):
            rig.queue(
                agent=chance.choice(["alpha", "beta"]),
                type="grid",
                grid_levels=chance.choice([2, 4, 10, 16]),
                grid_budget=chance.choice([120, 400]),
                max_hold_hours=chance.choice([1, 168]),
                cooldown_minutes=0,
            )
        return self.move() if chance.random() < 0.3 else None

    def move(self):
        percent = Decimal(self.random.choice(["-9", "-4", "-2.5", "-2.5", "-1.2", "-1.2", "1.2", "2.5", "4"]))
        self.rig.move((self.rig.books.market.last(self.symbol) * (1 + percent / 100)).quantize(_CENT))

    def pause(self):
        super().pause()
        guards = self.rig.engine.guards
        if not guards.lift("alpha", "", "session"):
            guards.block("alpha", "", Block("session", "The agent is paused", "it is resumed"))

    def fund(self):
        """Spot has no funding, so a bid fills in part instead."""
        if bids := [order for order in self.rig.resting() if order.side == "BUY"]:
            share = Decimal(self.random.choice(["0.1", "0.6"]))
            if part := (bids[0].remaining * share).quantize(Decimal("0.001"), "ROUND_DOWN"):
                self.rig.books.fill(bids[0], part)


class PlanSchedule(Schedule):
    """Calls as posted: ladders, breakouts, leverage, follow-ups, the owner's hands, and shared positions."""

    markets = ("spot", "futures", "futures")

    def __init__(self, seed, exchange="binance"):
        super().__init__(seed, exchange)
        chance, is_futures = self.random, self.rig.market == "futures"
        hedged = is_futures and chance.random() < 0.4 and exchange != "hyperliquid"
        if is_futures:
            self.rig.books.hedge_mode = hedged
        self.terms = {
            "max_positions_per_symbol": chance.choice([1, 2, 3]),
            "opposite_call": chance.choice(["skip", "close", "reverse", *(["both"] * 3 if hedged else [])]),
            "leverage": chance.choice([1, 3, 5]),
            "entries": chance.choice(["first", "ladder", "ladder"]),
            "entry_shares": chance.choice([None, [50, 30, 20]]),
            "target_shares": chance.choice([None, [60, 20]]),
            "stop_after_target": chance.choice(["off", "entry", "previous_target"]),
            "risk_per_trade": chance.choice([None, "10", "1%"]),
            "entry_expiry_hours": chance.choice([None, 1]),
            "follow_updates": True,
            "cooldown_minutes": 0,
            "capital": 2000,
            "position_cost": 200,
        }

    def more_doings(self):
        return [self.follow_up] * 5 + [
            self.enter,
            self.wick,
            self.wick,
            self.partial_entry,
            self.approve,
            self.by_owner,
            self.by_owner,
        ]

    def away(self, side, *percents):
        sign, price = (1 if side == "long" else -1), self.rig.books.market.last(self.symbol)
        return [(price * (1 + sign * Decimal(str(percent)) / 100)).quantize(_CENT) for percent in percents]

    def enter(self):
        chance = self.random
        side = chance.choice(["long", "long", "short"]) if self.rig.market == "futures" else "long"
        steps = chance.choice([(-1, -2, -3), (0.5, -1.5), (0.5, -1, -2, -4), (1, 2), (-2,), ()])
        entries = self.away(side, *steps)
        posted = {
            "entry": sorted(entries[:1] + entries[-1:]),
            "entries": entries,
            "stop": self.away(side, -chance.choice([5, 8]))[0],
            "targets": self.away(side, *range(3, chance.choice([4, 6, 10]))),
        }
        with suppress(Refusal):
            self.rig.queue(side, posted=posted, **self.terms)

    def meddle(self, request):
        if self.random.random() < 0.02:
            self.random.choice([self.follow_up, self.by_owner, self.wick])()
        return super().meddle(request)

    def by_owner(self):
        def revise(trade_id, **asked):
            hands, trade = Hands(self.rig.engine), self.rig.ledger.get(trade_id)
            if hands.preview(trade, revision(**asked)).raises_risk:
                self.rig.approved.add(trade_id)
            hands.revise(self.rig.ledger.get(trade_id), revision(**asked))

        if self.rig.ledger.active() or self.random.random() < 0.5:
            return self.follow_up(revise)
        *entries, stop, target = self.away("long", 0.3, -1, -4, 3)
        call = OwnCall(
            self.symbol, "long", Backing(OWNER, sorted(entries), stop, [target], entries=entries), "mine"
        )
        with suppress(Refusal):
            Hands(self.rig.engine).open(self.rig.account(**self.terms), call)
        return None

    def follow_up(self, revise=None):
        chance = self.random
        if not (active := self.rig.ledger.active()):
            return
        trade = chance.choice(active)
        asked = chance.choice(
            [
                {"stop": "entry"},
                {"stop": self.away(trade.side, -chance.choice([1, 3, 9]))[0]},
                {"close_percent": chance.choice([1, 30, 50, 95])},
                {"close_percent": 50, "stop": self.away(trade.side, -2)[0]},
                {"targets": self.away(trade.side, *chance.choice([(2.345,), (1, 2), range(2, 9)]))},
                {"entries": self.away(trade.side, *chance.choice([(-1.5, -3.5), (-1, -2, -3, -4)]))},
                {"cancel_entries": True},
            ]
        )
        with suppress(Refusal):
            (revise or self.rig.follow_up)(trade.id, **asked)

    def approve(self):
        for trade in self.rig.ledger.active():
            with suppress(Refusal):
                self.rig.engine.answer_proposal(trade.id, approve=True)
                self.rig.approved.add(trade.id)

    def wick(self):
        """The desk's own prices never show it."""
        self.rig.exchange.wick(
            self.symbol, self.away("long", self.random.choice([-6, -3, -2, -1.2, 2, 3.5]))[0]
        )

    def partial_entry(self):
        if bids := [order for order in self.rig.resting() if order.type == "LIMIT" and order.price]:
            share = Decimal(self.random.choice(["0.05", "0.6"]))
            if part := (bids[0].remaining * share).quantize(_CENT, "ROUND_DOWN"):
                self.rig.books.fill(bids[0], part)


class NightSchedule(PlanSchedule):
    """Entries that carry a stop fill, in whole or in part, and are stopped out while the desk is down."""

    def __init__(self, seed, exchange):
        super().__init__(seed, exchange)
        self.rig.books.hedge_mode |= exchange == "okx"
        self.terms |= self.random.choice([{}, {}, {"trailing_stop_pct": 4}, {"max_posted_stop_pct": 3}])

    def more_doings(self):
        return [*super().more_doings(), *[self.night] * 10, *[self.partial_entry] * 3]

    def night(self):
        rig, chance = self.rig, self.random
        if not (waiting := [one for one in rig.ledger.active() if one.waiting_for]):
            return self.enter()
        rig.streaming = False
        for _ in range(chance.randint(1, 3)):
            if chance.random() < 0.4:
                self.partial_entry()
            [tip] = self.away(waiting[0].side, chance.choice([-1.2, -2.5, -4.5, -9, -9, 4]))
            rig.exchange.wick(self.symbol, tip)
            if chance.random() < 0.4:
                rig.move(min(max(tip, Decimal(110)), Decimal(200)))
            if chance.random() < 0.1:
                chance.choice([self.by_hand, self.cancel_by_hand])()
            rig.clock.advance(seconds=chance.choice([0.1, 600]))
        rig.streaming = True
        return rig.down_for(chance.choice([1, 30, 30_000]))


class OwnerSchedule(NightSchedule):
    """The owner joins the position while entries rest. The night that follows must leave that part alone."""

    async def play(self):
        rig, chance, books = self.rig, self.random, self.rig.books
        tries = 0
        while not any(one.waiting_for and one.orders for one in rig.ledger.active()):
            if (tries := tries + 1) % 20 == 0:  # breakouts and entries at market can take every slot
                for executor in rig.ledger.active():
                    rig.close(executor.id)
            require(tries < 200, "no entry came to rest")
            self.enter()
            await rig.run(3)
        trade = next(one for one in rig.ledger.active() if one.waiting_for and one.orders)
        side = trade.side.upper() if books.hedge_mode else "BOTH"
        rig.exchange.hook = self.fail
        doings = [self.partial_entry, self.partial_entry, partial(rig.down_for, 30)]
        doings.append(partial(books.owner_order, self.symbol, trade.entry_side.upper(), 3, positionSide=side))
        for doing in chance.sample(doings, len(doings)):
            doing()
            await rig.run(chance.choice([0.3, 4, 15]))
            check_always(rig)
        rig.exchange.hook = None
        await self.sit_out_ban()
        await rig.run_out(90)
        require(not any(one.carrier or one.attached for one in rig.resting()), "attached beside the owner")
        rig.exchange.wick(self.symbol, self.away(trade.side, -9)[0])
        rig.down_for(600)
        for executor in rig.ledger.active():
            rig.close(executor.id)
        await rig.run_out(90)
        check_always(rig)
        # On Hyperliquid, a part that is worth under its minimum cannot be sold beside the owner's.
        unsold = sum(one.direction * one.held for one in rig.ledger.active())
        require(
            abs(unsold) * 150 < 12 * (rig.name == "hyperliquid") or not unsold, "a position did not close"
        )
        left = books.position(self.symbol, side).amount - unsold
        require(left == 3 * trade.direction and not rig.resting(), "the owner's position changed", left)


def schedule_for(seed, exchange):
    """Only Binance runs grids, and only the others attach stops."""
    last = GridSchedule if exchange == "binance" else OwnerSchedule if seed % 20 == 3 else NightSchedule
    return (Schedule, PlanSchedule, PlanSchedule, last)[seed % 4](seed, exchange)


async def play(seeds, exchange="binance"):
    """The failures, by seed."""
    failures = {}
    for seed in seeds:
        schedule = schedule_for(seed, exchange)
        try:
            await schedule.play()
        except Exception as error:
            failures[seed] = f"{schedule.rig.market}: {error!r}"
        finally:
            schedule.rig.db.close()
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--exchange", choices=STAND_INS, default="binance")
    args = parser.parse_args()
    failed, end = 0, args.first + args.count
    for first in range(args.first, end, 250):
        last = min(first + 250, end)
        for seed, failure in asyncio.run(play(range(first, last), args.exchange)).items():
            failed += 1
            print(f"seed {seed}, {failure[:400]}")
        print(f"{last - args.first} schedules, {failed} with a violation", flush=True)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
