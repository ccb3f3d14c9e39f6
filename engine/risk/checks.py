"""The gate's checks, as pure functions. Each returns a Refusal, which has a code, or else what it found.

The gate gives them the present, and a rerun gives them the moment of a stored tick.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from engine.errors import Refusal
from engine.money import fraction, short
from engine.symbols import QUOTE, normalise, resolve
from engine.trading.executors import Executor, ExecutorType, Side, Source
from engine.trading.levels import Quoted, expiry_reason, fit_to_market, passed_level, refuse_strange_prices
from engine.trading.terms import Account

DRIFT_APPLIES_AFTER = timedelta(minutes=5)
Found = TypeVar("Found")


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


@dataclass(frozen=True, slots=True)
class Moment:
    """All that the checks know of one agent's world."""

    now: datetime
    symbols: Collection[str]
    active: Sequence[Executor]
    price: Callable[[str], Decimal | None]
    obstacle: Callable[[Executor], Refusal | None]  # the broker's objection to an entry, or a guard's
    quote: str = QUOTE


def passed(outcome: Found | Refusal) -> Found:
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def free_symbol(moment: Moment, symbol: str) -> str | Refusal:
    """The market's own name for a symbol in which the agent may open a trade."""
    listed = resolve(normalise(symbol, moment.quote), moment.symbols, moment.quote)
    if listed is None:
        return Refusal("Symbol is not live-enabled", "symbol")
    standing = [one.status for one in moment.active if one.symbol == listed and not one.closing]
    if "open" in standing:
        return Refusal("Duplicate open rejected", "duplicate")
    return Refusal("Pending signal already exists", "pending") if standing else listed


def proposed(account: Account, now: datetime, symbol: str, side: Side, type: ExecutorType) -> Executor:
    """An entry as the owner's terms size it, with no id yet."""
    terms = account.terms
    cost = terms.grid_budget if type == "grid" else terms.position_cost
    where = (account.agent, account.mode, account.market, symbol)
    return Executor("", type, *where, side, "queued", "", cost, terms, now, exchange=account.exchange)


def admit(moment: Moment, entry: Executor, backing: Backing) -> tuple[Executor, list[str]] | Refusal:
    """The entry as it is to be stored, and the checks that it passed."""
    entry, price = replace(entry, source=backing.source), moment.price(entry.symbol)
    checks = ["symbol is whitelisted", "no duplicate", "no pending entry"]
    checks += ["backed by a fresh post or directive"] if backing.source else []
    checks += ["the market takes it", "no guard blocks it"]
    try:
        passed(moment.obstacle(entry))
        if backing.quoted and price:
            refuse_strange_prices(backing.quoted, entry.symbol, price)
        entry = _with_posted_levels(entry, backing, price)
        if is_old(backing, moment.now):
            passed(drift(entry, backing.price_then, price, "the post"))
            checks.append("price has not run away since the post")
        if entry.terms.approval:
            return _awaiting_approval(entry, moment.now, passed(_priced(entry, price))), checks
    except Refusal as refusal:
        return refusal
    return replace(entry, **cleared(entry, moment.now)), checks


def readmit(moment: Moment, entry: Executor) -> Refusal | None:
    """At the owner's Approve, price and risk are checked again."""
    if entry.expires_at and entry.expires_at <= moment.now:
        return Refusal(expiry_reason(entry), "expired")
    if entry.symbol not in moment.symbols:
        return Refusal("Symbol is not live-enabled", "symbol")
    price = moment.obstacle(entry) or _priced(entry, moment.price(entry.symbol))
    if isinstance(price, Refusal):
        return price
    if entry.posted and (over := passed_level(entry.side, entry.posted, price, price)):
        return Refusal(over, "call_over")
    return drift(entry, entry.offered_price, price, "it was offered") if entry.offered_price else None


def is_old(backing: Backing, now: datetime) -> bool:
    posted_at = backing.source.posted_at if backing.source else None
    return posted_at is not None and now - posted_at > DRIFT_APPLIES_AFTER


def drift(entry: Executor, then: Decimal | None, price: Decimal | None, since: str) -> Refusal | None:
    if then is None:
        reason = "The price at the time of the post is unknown, so its drift cannot be checked"
        return Refusal(reason, "drift")
    if isinstance(now := _priced(entry, price), Refusal):
        return now
    moved, limit = entry.direction * (now / then - 1), entry.terms.max_entry_drift_pct
    reason = f"Entry drift: price has run {moved:.1%} since {since}, and the limit is {short(limit)}%"
    return Refusal(reason, "drift") if moved >= fraction(limit) else None


def cleared(entry: Executor, now: datetime) -> dict[str, Any]:
    """What changes once an entry needs no approval."""
    if entry.posted and entry.posted.zone:
        return {"status": "waiting", "waiting_for": "zone", "expires_at": _signal_expiry(entry)}
    return {"status": "queued", "waiting_for": None, "expires_at": None, "queued_at": now}


def trade_to_close(
    active: Sequence[Executor], symbol: str, only_unfilled: bool, check: Callable[[Executor], None]
) -> Executor | Refusal:
    """The newest trade in the symbol. `check` may raise a Refusal of its own."""
    quote = active[0].quote if active else QUOTE
    listed = resolve(normalise(symbol, quote), {executor.symbol for executor in active}, quote)
    if listed is None:
        return Refusal("No open position for this symbol", "no_trade")
    trade = next(executor for executor in reversed(active) if executor.symbol == listed)
    if trade.closing:
        return Refusal("Close already queued", "closing")
    check(trade)
    if only_unfilled and trade.status == "open":
        reason = "Nothing waits to be cancelled: the position has filled, and stays open with its stop"
        return Refusal(reason, "filled")
    return trade


def trade_to_stop(active: Sequence[Executor], executor_id: str) -> Executor | Refusal:
    trade = next((one for one in active if one.id == executor_id), None)
    if trade is None:
        return Refusal("No active executor has this id", "no_trade")
    return Refusal("Close already queued", "closing") if trade.closing else trade


def _priced(entry: Executor, price: Decimal | None) -> Decimal | Refusal:
    return price or Refusal(f"Stale price: {entry.symbol} has no current price or candle", "stale_price")


def _with_posted_levels(entry: Executor, backing: Backing, price: Decimal | None) -> Executor:
    if entry.terms.levels != "posted" or not (backing.entry or backing.stop or backing.targets):
        return entry
    # Before a replay's first candle has closed there is no price, and the zone is checked at its open.
    price = passed(_priced(entry, price or next(iter(backing.entry), None)))
    posted = fit_to_market(entry.side, backing.entry, backing.stop, backing.targets, price)
    if backing.range_since and (over := passed_level(entry.side, posted, *backing.range_since)):
        raise Refusal(over, "call_over")
    return replace(entry, posted=posted)


def _awaiting_approval(entry: Executor, now: datetime, price: Decimal) -> Executor:
    expiry = min(now + timedelta(minutes=float(entry.terms.approval_minutes)), _signal_expiry(entry))
    return replace(entry, status="waiting", waiting_for="approval", expires_at=expiry, offered_price=price)


def _signal_expiry(entry: Executor) -> datetime:
    start = (entry.source and entry.source.posted_at) or entry.created_at
    return start + entry.terms.max_signal_age
