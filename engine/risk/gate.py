"""The one gate that every order passes, whoever asks for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from typing import Any

from engine.errors import MarketDataError, Refusal
from engine.prices import Prices
from engine.risk import checks
from engine.risk.checks import Backing, Moment, passed
from engine.risk.guards import Guards
from engine.storage import Database
from engine.symbols import normalise, resolve_all
from engine.trading.broker import Brokers
from engine.trading.executors import CloseReason, Executor, ExecutorType, Side
from engine.trading.ledger import Ledger
from engine.trading.levels import expiry_reason
from engine.trading.terms import Account


class Engine:
    def __init__(self, db: Database, brokers: Brokers, low_disk: Callable[[], bool] = lambda: False) -> None:
        self.db = db
        self.clock = db.clock
        self.brokers = brokers
        self.ledger = Ledger(db)
        self.guards = Guards(self.ledger, brokers, low_disk)

    def prices(self, holder: Account | Executor) -> Prices:
        return self.brokers(holder.mode, holder.market).prices

    def price(self, executor: Executor) -> Decimal | None:
        quote = self.prices(executor).quote(executor.symbol) if executor.active else None
        return quote.price if quote else None

    def trade(self, executor: Executor) -> dict[str, Any]:
        return executor.as_trade(self.price(executor))

    def symbols(self, account: Account) -> list[str]:
        """The whitelist under the market's own names, less what the market lacks."""
        listed = self.prices(account).listed()
        if listed is None:
            return list(account.symbols)
        return list(resolve_all(tuple(account.symbols), frozenset(listed), account.quote))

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
        """Queues an entry, or records and raises a Refusal. `find_backing` may raise one too."""
        with self._command(account.agent, "open", normalise(symbol)):
            moment = self._moment(account)
            listed = passed(checks.free_symbol(moment, symbol))
            entry = checks.proposed(account, moment.now, listed, side, type)
            entry = replace(entry, id=self.ledger.new_id(account.mode), note=note, tick_id=tick_id)
            entry, checked = passed(checks.admit(moment, entry, find_backing(listed)))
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
        check: Callable[[Executor], None] = lambda trade: None,
    ) -> Executor:
        """Queues the exit, or cancels the entry that still waits. `check` may refuse the trade."""
        with self._command(agent, "close", normalise(symbol)):
            trade = passed(checks.trade_to_close(self.ledger.active(agent), symbol, only_unfilled, check))
            if only_unfilled and trade.orders:
                # Its order may fill at any moment, and a close would then sell it. So only the wait ends.
                return self.ledger.amend(trade.id, "entry_withdrawn", expires_at=self.clock.now())
            return self.request_close(trade.id, note)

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
                executor = self.ledger.abandon(executor_id, "cancelled", "Cancelled before it filled")
        return executor

    def cancel_entries(self, agent: str, why: str) -> None:
        for executor in self.ledger.active(agent):
            if executor.status != "open" and not executor.quantity:
                self.request_close(executor.id, why)

    def expire_entries(self) -> None:
        """Drops entries whose wait for a tap or a zone has run out, also while no price arrives."""
        for executor in self.ledger.active():
            if (
                executor.status == "waiting"
                and executor.expires_at
                and executor.expires_at <= self.clock.now()
            ):
                self.ledger.abandon(executor.id, "cancelled", expiry_reason(executor))

    @contextmanager
    def _command(self, agent: str, command: str, symbol: str) -> Iterator[None]:
        """One transaction, which commits a refusal's record before the refusal is raised."""
        refused = None
        with self.db.transaction():
            try:
                yield
            except Refusal as refusal:
                self.db.record(
                    "refusal", agent, command=command, symbol=symbol, reason=str(refusal), code=refusal.code
                )
                refused = refusal
        if refused:
            raise refused

    def _moment(self, account: Account) -> Moment:
        def price(symbol: str) -> Decimal | None:
            quote = self.prices(account).quote(symbol)
            return quote.price if quote else None

        def obstacle(entry: Executor) -> Refusal | None:
            try:
                self.brokers(account.mode, account.market).check_entry(entry)
            except Refusal as refusal:
                return Refusal(str(refusal), "market")
            block = self.guards.blocking(account, entry)
            return block.refusal() if block else None

        active = self.ledger.active(account.agent)
        return Moment(self.clock.now(), self.symbols(account), active, price, obstacle, account.quote)
