"""The one gate that every order passes, whoever asks for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from typing import Any

from engine.errors import MarketDataError, Refusal
from engine.prices import Prices
from engine.risk import checks, revisions
from engine.risk.checks import Backing, Moment, passed
from engine.risk.guards import Guards
from engine.storage import Database
from engine.symbols import QUOTE, normalise, resolve_all
from engine.trading.broker import Broker, Brokers, CatchesUp, broker_at
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.executors import CloseReason, Executor, ExecutorType, Revision, Side
from engine.trading.ledger import Ledger
from engine.trading.levels import expiry_reason
from engine.trading.terms import Account

Pick = Callable[[Sequence[Executor]], Sequence[Executor]]
_CANCELLED = "Cancelled before it filled"


class Engine:
    def __init__(
        self,
        db: Database,
        brokers: Brokers,
        low_disk: Callable[[], bool] = lambda: False,
        costs: Costs = DEFAULT_COSTS,
    ) -> None:
        self.costs = costs
        self.db = db
        self.clock = db.clock
        self.brokers = brokers
        self.ledger = Ledger(db)
        self.guards = Guards(self.ledger, brokers, low_disk, costs)

    def broker(self, holder: Account | Executor) -> Broker:
        return broker_at(self.brokers, holder.place)

    def prices(self, holder: Account | Executor) -> Prices:
        return self.broker(holder).prices

    def price(self, executor: Executor) -> Decimal | None:
        quote = self.prices(executor).quote(executor.symbol) if executor.active else None
        return quote.price if quote else None

    def price_is_stale(self, executor: Executor) -> bool:
        return self.prices(executor).stale(executor.symbol)

    def trade(self, executor: Executor) -> dict[str, Any]:
        return executor.as_trade(self.price(executor))

    def symbols(self, account: Account) -> list[str]:
        """Those of the whitelist that are being priced. On candles, all are."""
        return list(self.listed_symbols(account))

    def listed_symbols(self, account: Account) -> Sequence[str]:
        """The whitelist under the market's own names, less what the market lacks."""
        listed = self.prices(account).listed()
        if listed is None:
            return account.symbols
        return resolve_all(tuple(account.whitelist(listed)), frozenset(listed))

    async def look_up(self, account: Account, symbols: Sequence[str], *, to_enter: bool = True) -> None:
        """Has these coins priced. For an entry, it also looks for a new listing, and for the volume."""

    async def look_back(self, account: Account, symbol: str, backing: Backing) -> Backing:
        """Adds the prices that the gate needs for an older post, since the gate itself never waits."""
        posted_at, now = backing.source and backing.source.posted_at, self.clock.now()
        if not posted_at or not checks.is_old(backing, now):
            return backing
        prices, posted = self.prices(account), account.terms.levels == "posted"
        try:
            then = await prices.price_at(symbol, posted_at)
            candles = await prices.candles(symbol, "1m", posted_at, now) if posted else []
        except MarketDataError:
            return backing  # the gate refuses it, for want of `price_then`
        seen = [price for candle in candles for price in (candle.low, candle.high)]
        return replace(backing, price_then=then, range_since=(min(seen), max(seen)) if seen else None)

    def open_position(
        self,
        account: Account,
        symbol: str,
        side: Side,
        note: str,
        *,
        find_backing: Callable[[str], Backing] = lambda symbol: Backing(),
        tick_id: int | None = None,
        type: ExecutorType = "position",
    ) -> Executor:
        """Queues an entry, or records and raises a Refusal. `find_backing` may raise one too.

        Under `opposite_call: close` it opens nothing, and returns the trade that it ends.
        """
        with self._command(account.agent, "open", normalise(symbol, account.quote)):
            moment = self._moment(account)
            listed = passed(checks.allowed_symbol(moment, symbol))
            entry = checks.proposed(account, moment.now, listed, side, type)
            entry = replace(entry, id=self.ledger.new_id(account.mode), note=note, tick_id=tick_id)
            backing, opposite = passed(checks.make_way(moment, entry, find_backing))
            if ended := [self.request_close(one.id, note) for one in opposite]:
                if account.terms.opposite_call == "close":
                    return ended[-1]
                moment = self._moment(account)
            entry, checked = passed(checks.admit(moment, entry, backing))
            self.ledger.create(entry, checked)
        return entry

    def approve(self, account: Account, executor_id: str) -> Executor:
        """The owner's tap. Price and risk are checked again, and an entry that fails them is cancelled."""
        entry = self.ledger.get(executor_id)
        with self._command(account.agent, "approve", entry.symbol):
            if entry.status != "waiting" or entry.waiting_for != "approval":
                raise Refusal(f"This entry no longer waits for approval: it is {entry.status}")
            if refusal := checks.readmit(self._moment(account), entry):
                self.ledger.abandon(entry.id, "cancelled", str(refusal))
                raise refusal
            stage = checks.cleared(entry, self.clock.now())
            if stage["status"] == entry.status:
                del stage["status"]
            return self.ledger.amend(entry.id, "trade_approved", **stage)

    def close_position(
        self,
        agent: str,
        symbol: str,
        note: str,
        *,
        only_unfilled: bool = False,
        pick: Pick = lambda trades: trades,
    ) -> Executor:
        """Queues the exit, or cancels the entries that still wait. `pick` narrows the symbol's trades."""
        with self._command(agent, "close", self._as_held(agent, symbol)):
            trades = passed(checks.trades_meant(self.ledger.active(agent), symbol, pick))
            if not only_unfilled:
                return [self.request_close(trade.id, note) for trade in trades][-1]
            return [self._cancel(trade, note) for trade in passed(checks.with_entries_waiting(trades))][-1]

    def update_position(
        self,
        agent: str,
        symbol: str,
        asked: Callable[[Executor], Revision],
        pick: Pick = lambda trades: trades,
    ) -> Executor:
        """Obeys a follow-up. What would raise the loss at the stop waits for `answer_proposal`."""
        with self._command(agent, "update", self._as_held(agent, symbol)):
            trades = passed(checks.trades_meant(self.ledger.active(agent), symbol, pick))
            return [self._revise(trade, revisions.unheard(trade, asked(trade))) for trade in trades][-1]

    def answer_proposal(self, executor_id: str, *, approve: bool) -> Executor:
        """The owner's tap on a follow-up that waits. It is checked again at the price of the moment."""
        trade = self.ledger.get(executor_id)
        with self._command(trade.agent, "update", trade.symbol):
            if (proposal := trade.proposal) is None:
                raise Refusal("This follow-up no longer waits for approval")
            if approve:
                others = tuple(one for one in trade.revisions if one is not proposal)
                return self._revise(replace(trade, revisions=others), proposal, approved=True)
            return self.ledger.amend(
                trade.id, "revision_declined", revisions=revisions.without_proposal(trade)
            )

    def revise(self, executor_id: str, asked: Revision) -> Executor:
        """The owner's own change, which waits for nobody."""
        trade = self.ledger.get(executor_id)
        with self._command(trade.agent, "update", trade.symbol):
            return self._revise(trade, asked, approved=True)

    def _revise(self, trade: Executor, asked: Revision, *, approved: bool = False) -> Executor:
        if trade.type == "grid":
            raise Refusal("A grid has no levels to move, and closes only as a whole")
        price = passed(checks.priced(trade, self.price(trade)))
        others = [one for one in self.ledger.active(trade.agent, trade.symbol) if one.id != trade.id]
        ruling = revisions.rule_on(
            trade, asked, others, price, self.costs, self.clock.now(), approved=approved
        )
        if ruling.is_riskier and (block := self.guards.desk.over_open_risk(ruling.after)):
            raise block.refusal()
        if ruling.refused:
            self._record(ruling.refused, trade.agent, "update", trade.symbol)
        trade = self.ledger.amend(trade.id, "trade_revised", **ruling.changes)
        if asked.close_percent == 100:
            return self.request_close(trade.id, asked.note)
        return self._cancel(trade, asked.note) if ruling.withdraws else trade

    def _cancel(self, trade: Executor, note: str) -> Executor:
        """An order may fill at any moment, and a close would then sell it. So only its wait ends."""
        return (
            self.ledger.withdraw(trade.id, _CANCELLED) if trade.orders else self.request_close(trade.id, note)
        )

    def stop_executor(self, agent: str, executor_id: str, note: str) -> Executor:
        executor = self.ledger.find(executor_id)
        with self._command(agent, "close", executor.symbol if executor else ""):
            trade = passed(checks.trade_to_stop(self.ledger.active(agent), executor_id))
            return self.request_close(trade.id, note)

    def request_close(self, executor_id: str, note: str, reason: CloseReason = "closed") -> Executor:
        """Harmless when repeated, or when the executor has ended."""
        executor = self.ledger.get(executor_id)
        if not executor.active or executor.closing:
            return executor
        with self.db.transaction():
            executor = self.ledger.amend(executor_id, "close_queued", closing=reason, close_note=note)
            if executor.status != "open" and not executor.orders:
                executor = self.ledger.abandon(executor_id, "cancelled", _CANCELLED)
        return executor

    def cancel_entries(self, agent: str, why: str) -> None:
        for executor in self.ledger.active(agent):
            if executor.type == "position" and (executor.status != "open" or executor.waiting_for):
                self._cancel(executor, why)
            elif executor.status != "open" and not executor.quantity:
                self.request_close(executor.id, why)

    def expire_entries(self) -> None:
        """Drops entries whose wait for a tap or a zone has run out, also while no price arrives."""
        for executor in self.ledger.active():
            if executor.waiting_for and executor.expires_at and executor.expires_at <= self.clock.now():
                broker = self.broker(executor)
                # It may have filled before it expired, while the desk was down.
                if not (isinstance(broker, CatchesUp) and broker.is_behind(executor.symbol)):
                    self.ledger.withdraw(executor.id, expiry_reason(executor))

    def _as_held(self, agent: str, symbol: str) -> str:
        return normalise(symbol, next((one.quote for one in self.ledger.active(agent)), QUOTE))

    @contextmanager
    def _command(self, agent: str, command: str, symbol: str) -> Iterator[None]:
        """One transaction, which commits a refusal's record before the refusal is raised."""
        refused = None
        with self.db.transaction():
            try:
                yield
            except Refusal as refusal:
                self._record(refusal, agent, command, symbol)
                refused = refusal
        if refused:
            raise refused

    def _record(self, refusal: Refusal, agent: str, command: str, symbol: str) -> None:
        self.db.record(
            "refusal", agent, command=command, symbol=symbol, reason=str(refusal), code=refusal.code
        )

    def _moment(self, account: Account) -> Moment:
        def price(symbol: str) -> Decimal | None:
            quote = self.prices(account).quote(symbol)
            return quote.price if quote else None

        def obstacle(entry: Executor) -> Refusal | None:
            try:
                self.broker(account).check_entry(entry)
            except Refusal as refusal:
                return Refusal(str(refusal), "market")
            block = self.guards.blocking(account, entry)
            return block.refusal() if block else None

        active = self.ledger.active(account.agent)
        return Moment(
            *(self.clock.now(), self.symbols(account), active, price, obstacle, self.costs),
            equity=lambda: account.terms.capital + self.guards.observe(account).last,
        )
