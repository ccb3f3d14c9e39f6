"""The one gate that every order passes, whoever asks for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.errors import MarketDataError, Refusal
from engine.money import fraction, short
from engine.prices import Prices
from engine.risk.guards import Guards
from engine.storage import Database
from engine.symbols import normalise, resolve, resolve_all
from engine.trading.broker import Brokers
from engine.trading.executors import CloseReason, Executor, ExecutorType, Side, Source
from engine.trading.ledger import Ledger
from engine.trading.levels import Quoted, expiry_reason, fit_to_market, passed_level, refuse_strange_prices
from engine.trading.terms import Account

DRIFT_APPLIES_AFTER = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Backing:
    """An entry's source, the numbers that it gives, and what the price has done since."""

    source: Source | None = None
    entry: Sequence[Decimal] = ()
    stop: Decimal | None = None
    targets: Sequence[Decimal] = ()
    price_then: Decimal | None = None
    range_since: tuple[Decimal, Decimal] | None = None
    quoted: Quoted | None = None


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
        return list(resolve_all(tuple(account.symbols), frozenset(listed)))

    async def look_back(self, account: Account, symbol: str, backing: Backing) -> Backing:
        """Adds the prices that the gate needs for an older post, since the gate itself never waits."""
        posted_at, now = backing.source and backing.source.posted_at, self.clock.now()
        if not posted_at or now - posted_at <= DRIFT_APPLIES_AFTER:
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
            listed = resolve(normalise(symbol), self.symbols(account))
            if listed is None:
                raise Refusal("Symbol is not live-enabled")
            standing = [other for other in self.ledger.active(account.agent, listed) if not other.closing]
            if any(other.status == "open" for other in standing):
                raise Refusal("Duplicate open rejected")
            if standing:
                raise Refusal("Pending signal already exists")
            backing = find_backing(listed)
            entry = Executor(
                id=self.ledger.new_id(account.mode),
                type=type,
                agent=account.agent,
                mode=account.mode,
                market=account.market,
                symbol=listed,
                side=side,
                status="queued",
                note=note,
                cost=account.terms.grid_budget if type == "grid" else account.terms.position_cost,
                terms=account.terms,
                created_at=self.clock.now(),
                source=backing.source,
                tick_id=tick_id,
            )
            checks = ["symbol is whitelisted", "no duplicate", "no pending entry"]
            checks += ["backed by a fresh post or directive"] if backing.source else []
            checks += self._check_risk(account, entry)
            if backing.quoted and (price := self.price(entry)):
                refuse_strange_prices(backing.quoted, listed, price)
            entry = self._with_posted_levels(entry, backing)
            checks += self._check_drift(entry, backing)
            entry = replace(entry, **self._next_stage(entry, needs_approval=account.terms.approval))
            self.ledger.create(entry, checks)
        return entry

    def approve(self, account: Account, executor_id: str) -> Executor:
        """The owner's tap. Price and risk are checked again, and an entry that fails them is cancelled."""
        entry = self.ledger.get(executor_id)
        with self._command(account.agent, "approve", entry.symbol):
            if entry.status != "waiting" or entry.waiting_for != "approval":
                raise Refusal(f"This entry no longer waits for approval: it is {entry.status}")
            try:
                self._recheck(account, entry)
            except Refusal as refusal:
                self.ledger.abandon(entry.id, "cancelled", str(refusal))
                raise
            stage = self._next_stage(entry, needs_approval=False)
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
            trade = trade_to_close(self.ledger.active(agent), symbol, only_unfilled, check)
            if only_unfilled and trade.orders:
                # Its order may fill at any moment, and a close would then sell it. So only the wait ends.
                return self.ledger.amend(trade.id, "entry_withdrawn", expires_at=self.clock.now())
            return self.request_close(trade.id, note)

    def stop_executor(self, agent: str, executor_id: str, note: str) -> Executor:
        executor = self.ledger.find(executor_id)
        with self._command(agent, "close", executor.symbol if executor else ""):
            if executor is None or executor.agent != agent or not executor.active:
                raise Refusal("No active executor has this id")
            if executor.closing:
                raise Refusal("Close already queued")
            return self.request_close(executor.id, note)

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
                self.db.record("refusal", agent, command=command, symbol=symbol, reason=str(refusal))
                refused = refusal
        if refused:
            raise refused

    def _check_risk(self, account: Account, entry: Executor) -> list[str]:
        self.brokers(account.mode, account.market).check_entry(entry)
        if block := self.guards.blocking(account, entry):
            raise Refusal(str(block))
        return ["the market takes it", "no guard blocks it"]

    def _check_drift(self, entry: Executor, backing: Backing) -> list[str]:
        posted_at = entry.source and entry.source.posted_at
        if not posted_at or self.clock.now() - posted_at <= DRIFT_APPLIES_AFTER:
            return []
        if backing.price_then is None:
            raise Refusal("The price at the time of the post is unknown, so its drift cannot be checked")
        self._refuse_drift(entry, backing.price_then, "the post")
        return ["price has not run away since the post"]

    def _refuse_drift(self, entry: Executor, then: Decimal, since: str) -> None:
        moved = entry.direction * (self._current_price(entry) / then - 1)
        limit = entry.terms.max_entry_drift_pct
        if moved >= fraction(limit):
            raise Refusal(
                f"Entry drift: price has run {moved:.1%} since {since}, and the limit is {short(limit)}%"
            )

    def _with_posted_levels(self, entry: Executor, backing: Backing) -> Executor:
        if entry.terms.levels != "posted" or not (backing.entry or backing.stop or backing.targets):
            return entry
        # Before a replay's first candle has closed there is no price, and the zone is checked at its open.
        price = self.price(entry) or next(iter(backing.entry), None) or self._current_price(entry)
        posted = fit_to_market(entry.side, backing.entry, backing.stop, backing.targets, price)
        if backing.range_since and (passed := passed_level(entry.side, posted, *backing.range_since)):
            raise Refusal(passed)
        return replace(entry, posted=posted)

    def _next_stage(self, entry: Executor, *, needs_approval: bool) -> dict[str, Any]:
        now = self.clock.now()
        if needs_approval:
            expiry = now + timedelta(minutes=float(entry.terms.approval_minutes))
            return {
                "status": "waiting",
                "waiting_for": "approval",
                "expires_at": min(expiry, _signal_expiry(entry)),
                "offered_price": self._current_price(entry),
            }
        if entry.posted and entry.posted.zone:
            return {"status": "waiting", "waiting_for": "zone", "expires_at": _signal_expiry(entry)}
        return {"status": "queued", "waiting_for": None, "expires_at": None, "queued_at": now}

    def _recheck(self, account: Account, entry: Executor) -> None:
        if entry.expires_at and entry.expires_at <= self.clock.now():
            raise Refusal(expiry_reason(entry))
        if entry.symbol not in self.symbols(account):
            raise Refusal("Symbol is not live-enabled")
        self._check_risk(account, entry)
        price = self._current_price(entry)
        if entry.posted and (passed := passed_level(entry.side, entry.posted, price, price)):
            raise Refusal(passed)
        if entry.offered_price:
            self._refuse_drift(entry, entry.offered_price, "it was offered")

    def _current_price(self, entry: Executor) -> Decimal:
        price = self.price(entry)
        if price is None:
            raise Refusal(f"Stale price: {entry.symbol} has no current price or candle")
        return price


def trade_to_close(
    active: Sequence[Executor], symbol: str, only_unfilled: bool, check: Callable[[Executor], None]
) -> Executor:
    """The newest trade in the symbol, or a Refusal."""
    listed = resolve(normalise(symbol), {executor.symbol for executor in active})
    if listed is None:
        raise Refusal("No open position for this symbol")
    trade = next(executor for executor in reversed(active) if executor.symbol == listed)
    if trade.closing:
        raise Refusal("Close already queued")
    check(trade)
    if only_unfilled and trade.status == "open":
        raise Refusal("Nothing waits to be cancelled: the position has filled, and stays open with its stop")
    return trade


def _signal_expiry(entry: Executor) -> datetime:
    start = (entry.source and entry.source.posted_at) or entry.created_at
    return start + entry.terms.max_signal_age
