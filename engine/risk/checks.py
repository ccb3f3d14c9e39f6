"""The gate's checks, as pure functions. Each returns a Refusal, which has a code, or else what it found.

The gate gives them the present, and a rerun gives them the moment of a stored tick.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from engine.errors import Refusal
from engine.money import ONE, ZERO, fraction, short
from engine.risk.size import sized
from engine.symbols import normalise, resolve
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.entries import waiting_entries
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
    entries: Sequence[Decimal] = ()  # every posted entry price, where `entry` has only a zone's edges
    at_market: bool = False  # its first entry is the price of the moment
    breakout: bool = False


@dataclass(frozen=True, slots=True)
class Moment:
    """All that the checks know of one agent's world."""

    now: datetime
    symbols: Collection[str]
    active: Sequence[Executor]
    price: Callable[[str], Decimal | None]
    obstacle: Callable[[Executor], Refusal | None]  # the broker's objection to an entry, or a guard's
    costs: Costs = DEFAULT_COSTS
    equity: Callable[[], Decimal] = lambda: ZERO

    def beside(self, trade: Executor) -> list[Executor]:
        """The other trades in its symbol that are to go on."""
        return [
            one
            for one in self.active
            if one.symbol == trade.symbol and one.id != trade.id and not one.closing
        ]


def passed(outcome: Found | Refusal) -> Found:
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def allowed_symbol(moment: Moment, symbol: str) -> str | Refusal:
    """The market's own name for a symbol in which the agent may trade."""
    listed = resolve(normalise(symbol), moment.symbols)
    return listed or Refusal("Symbol is not live-enabled", "symbol")


def make_way(
    moment: Moment, entry: Executor, find_backing: Callable[[str], Backing]
) -> tuple[Backing, list[Executor]] | Refusal:
    """The entry's backing, and the opposite trades that it ends. A call never ends another channel's."""
    terms, beside = entry.terms, moment.beside(entry)
    same = [one for one in beside if one.side == entry.side]
    opposite = [one for one in beside if one.side != entry.side]
    if beside and "grid" in (entry.type, *(one.type for one in beside)):
        return _taken(beside)
    if len(same) >= terms.max_positions_per_symbol:
        return _taken(same)
    if opposite and terms.opposite_call == "skip":
        return _taken(opposite, "opposite")
    backing = find_backing(entry.symbol)
    if not opposite or terms.opposite_call == "both":
        return backing, []
    if any(_channel(one.source) != _channel(backing.source) for one in opposite):
        return _taken(opposite, "other_channel")
    if not all(_is_later(backing.source, one.source) for one in opposite):
        return _taken(opposite, "opposite")
    if backing.quoted and (price := moment.price(entry.symbol)):
        refuse_strange_prices(backing.quoted, entry.symbol, price)
    return backing, opposite


def _taken(trades: Sequence[Executor], code: str | None = None) -> Refusal:
    if any(one.status == "open" for one in trades):
        return Refusal("Duplicate open rejected", code or "duplicate")
    return Refusal("Pending signal already exists", code or "pending")


def _is_later(source: Source | None, than: Source | None) -> bool:
    """By number, or as an edit that turned the call round."""
    if not (source and source.post_id and than and than.post_id):
        return True
    return (source.post_id, source.version_id or 0) > (than.post_id, than.version_id or 0)


def _channel(source: Source | None) -> int | None:
    return source.channel_id if source else None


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
        entry = _planned(moment, entry, backing, price)
        if is_old(backing, moment.now):
            passed(drift(entry, backing.price_then, price, "the post"))
            checks.append("price has not run away since the post")
        if entry.terms.approval or is_unchecked(entry, backing.source):
            return _awaiting_approval(entry, moment.now, passed(priced(entry, price))), checks
    except Refusal as refusal:
        return refusal
    return replace(entry, **cleared(entry, moment.now)), checks


def is_unchecked(trade: Executor, source: Source | None) -> bool:
    """Real money does not follow numbers from a picture without the owner."""
    return trade.mode != "paper" and source is not None and source.unchecked


def _planned(moment: Moment, entry: Executor, backing: Backing, price: Decimal | None) -> Executor:
    """With its levels and size. What blocks any entry is told before what is wrong with this one."""
    try:
        if backing.quoted and price:
            refuse_strange_prices(backing.quoted, entry.symbol, price)
        has_stop = backing.stop or (backing.quoted and backing.quoted.stop)
        if entry.terms.require_stop and _channel(backing.source) is not None and not has_stop:
            raise Refusal("The call gives no stop, and `require_stop` is on", "no_stop")
        planned = _with_posted_levels(entry, backing, price)
        zone = planned.posted and planned.posted.zone
        if entry.type == "position":
            # Without a price, levels that are percentages give the same size at any.
            waiting = replace(planned, waiting_for="zone" if zone else None)
            planned = sized(
                waiting,
                price or (zone[0] if zone else ONE),
                moment.costs,
                moment.equity,
                moment.beside(entry),
            )
            planned = planned if price or zone else replace(planned, initial_stop=None)
    except Refusal as refusal:
        raise moment.obstacle(entry) or refusal from None
    passed(moment.obstacle(planned))
    return planned


def readmit(moment: Moment, entry: Executor) -> Refusal | None:
    """At the owner's Approve, price and risk are checked again."""
    if entry.expires_at and entry.expires_at <= moment.now:
        return Refusal(expiry_reason(entry), "expired")
    if entry.symbol not in moment.symbols:
        return Refusal("Symbol is not live-enabled", "symbol")
    price = moment.obstacle(entry) or priced(entry, moment.price(entry.symbol))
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
    if isinstance(now := priced(entry, price), Refusal):
        return now
    moved, limit = entry.direction * (now / then - 1), entry.terms.max_entry_drift_pct
    reason = f"Entry drift: price has run {moved:.1%} since {since}, and the limit is {short(limit)}%"
    return Refusal(reason, "drift") if moved >= fraction(limit) else None


def cleared(entry: Executor, now: datetime) -> dict[str, Any]:
    """What changes once an entry needs no approval."""
    if entry.posted and entry.posted.zone:
        hours = entry.terms.entry_expiry_hours
        expiry = now + timedelta(hours=float(hours)) if hours else _signal_expiry(entry)
        return {"status": "waiting", "waiting_for": "zone", "expires_at": expiry}
    return {"status": "queued", "waiting_for": None, "expires_at": None, "queued_at": now}


def trades_meant(
    active: Sequence[Executor], symbol: str, check: Callable[[Sequence[Executor]], Sequence[Executor]]
) -> Sequence[Executor] | Refusal:
    """Of the trades in the symbol, those that `check` picks. It may raise a Refusal of its own."""
    listed = resolve(normalise(symbol), {executor.symbol for executor in active})
    if listed is None:
        return Refusal("No open position for this symbol", "no_trade")
    trades = [one for one in active if one.symbol == listed and not one.closing]
    return check(trades) if trades else Refusal("Close already queued", "closing")


def with_entries_waiting(trades: Sequence[Executor]) -> list[Executor] | Refusal:
    reason = "Nothing waits to be cancelled: the position has filled, and stays open with its stop"
    return [one for one in trades if one.status != "open" or waiting_entries(one)] or Refusal(
        reason, "filled"
    )


def trade_to_stop(active: Sequence[Executor], executor_id: str) -> Executor | Refusal:
    trade = next((one for one in active if one.id == executor_id), None)
    if trade is None:
        return Refusal("No active executor has this id", "no_trade")
    return Refusal("Close already queued", "closing") if trade.closing else trade


def priced(entry: Executor, price: Decimal | None) -> Decimal | Refusal:
    return price or Refusal(f"Stale price: {entry.symbol} has no current price or candle", "stale_price")


def _with_posted_levels(entry: Executor, backing: Backing, price: Decimal | None) -> Executor:
    if entry.terms.levels != "posted" or not (backing.entry or backing.stop or backing.targets):
        return entry
    # Before a replay's first candle has closed there is no price, and the zone is checked at its open.
    near, then = passed(priced(entry, price or next(iter(backing.entry), None))), backing.price_then or price
    is_ladder = entry.terms.entries == "ladder"
    prices = (is_ladder and backing.entries) or backing.entry
    posted = fit_to_market(entry.side, prices, backing.stop, backing.targets, near, entry.symbol)
    if is_ladder and backing.at_market and then and (prices := posted.entries or posted.zone or ()):
        # "Now, and more at 95". A posted price that is near the market is itself the "now".
        gap = min(entry.direction * (1 - level / then) for level in prices)
        if gap > fraction(entry.terms.max_entry_drift_pct):
            posted = fit_to_market(
                entry.side, (then, *prices), posted.stop, posted.targets, near, entry.symbol
            )
    posted = replace(posted, then=then, breakout=backing.breakout and posted.zone is not None)
    if backing.range_since and (over := passed_level(entry.side, posted, *backing.range_since)):
        raise Refusal(over, "call_over")
    return replace(entry, posted=posted)


def _awaiting_approval(entry: Executor, now: datetime, price: Decimal) -> Executor:
    expiry = min(now + timedelta(minutes=float(entry.terms.approval_minutes)), _signal_expiry(entry))
    return replace(entry, status="waiting", waiting_for="approval", expires_at=expiry, offered_price=price)


def _signal_expiry(entry: Executor) -> datetime:
    start = (entry.source and entry.source.posted_at) or entry.created_at
    return start + entry.terms.max_signal_age
