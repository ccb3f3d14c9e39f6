"""The owner's own trades and changes. They pass the same gate, and each can be shown before it is done."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal

from engine.errors import Refusal
from engine.money import short
from engine.risk import checks, revisions
from engine.risk.checks import Backing, passed
from engine.risk.gate import Engine
from engine.risk.size import loss_at_stop, stop_of
from engine.trading.entries import MAX_ENTRIES
from engine.trading.executors import Executor, Revision, Side, Source
from engine.trading.levels import MAX_TARGETS, in_market_units
from engine.trading.terms import Account

OWNER = Source("owner", by_owner=True)
_WIDEST_STOP_PCT = Decimal(99)
# The price moves while the owner reads.
_RISK_MAY_GROW = Decimal("1.1")


@dataclass(frozen=True, slots=True)
class OwnCall:
    symbol: str
    side: Side
    backing: Backing
    note: str
    cost: Decimal | None = None  # the margin, in the place of the agent's own sizing


@dataclass(frozen=True, slots=True)
class Change:
    """What a revision does to a trade. A loss below zero is a sure gain."""

    before: Executor
    after: Executor
    loss_before: Decimal
    loss_after: Decimal
    stop_before: Decimal
    stop_after: Decimal
    raises_risk: bool


class _Undo(Exception):
    pass


class Hands:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def plan(self, account: Account, call: OwnCall) -> Executor:
        """The trade that `open` would queue. Nothing is kept, not even a refusal."""
        return self._tried(lambda: self.open(account, call))

    def open(self, account: Account, call: OwnCall, risk_shown: Decimal | None = None) -> Executor:
        """At the owner's levels, whatever the agent does with a post's."""
        terms = {"levels": "posted", "approval": False, "require_stop": False}
        if call.backing.source == OWNER:
            terms |= {"entries": "ladder", "max_posted_stop_pct": _WIDEST_STOP_PCT}
        if call.cost:
            terms |= {"position_cost": call.cost, "risk_per_trade": None}
        if account.terms.opposite_call != "both":
            terms |= {"opposite_call": "skip"}  # or a plan that shows one trade would also end another
        account = replace(account, terms=account.terms.model_copy(update=terms))
        with self._engine.db.transaction():
            trade = self._engine.open_position(
                account, call.symbol, call.side, call.note, find_backing=lambda _: call.backing
            )
            if call.backing.source == OWNER:
                _refuse_levels_left_out(trade, call.backing)
            if risk_shown is not None and trade.risk and trade.risk > risk_shown * _RISK_MAY_GROW:
                raise Refusal(
                    f"The price has moved, and the loss at the stop is now {trade.risk:.2f} {trade.quote}. "
                    "Nothing was opened: ask again",
                    "drift",
                )
        return trade

    def preview(self, trade: Executor, asked: Revision) -> Change:
        engine, price = self._engine, self._checked(trade, asked)
        after = self._tried(lambda: self.revise(trade, asked))
        others = [one for one in engine.ledger.active(trade.agent, trade.symbol) if one.id != trade.id]
        was, becomes = (stop_of(one, price, engine.costs) for one in (trade, after))
        loss = loss_at_stop(after, price, engine.costs)
        if after.to_trim:  # what is sold at market is no longer at risk
            loss *= 1 - after.to_trim / after.held
        is_riskier = after.active and revisions.raises_risk(trade, after, others, price, engine.costs)
        return Change(trade, after, loss_at_stop(trade, price, engine.costs), loss, was, becomes, is_riskier)

    def revise(self, trade: Executor, asked: Revision) -> Executor:
        """The caller has had the owner confirm whatever raises the risk."""
        self._checked(trade, asked)
        return self._engine.revise(trade.id, replace(asked, source=OWNER))

    def _checked(self, trade: Executor, asked: Revision) -> Decimal:
        """A post's slips are passed over, but the owner is told of theirs. Returns the price."""
        if not trade.active or trade.closing:
            raise Refusal(f"{trade.id} is {'closing' if trade.active else trade.status} already", "closing")
        if not revisions.asks_anything(asked):
            raise Refusal("Say what to change: the stop, the targets or the entries", "unchanged")
        if asked.close_percent and trade.status != "open":
            raise Refusal(f"Nothing of {trade.id} has filled, so there is no part to close", "unfilled")
        if asked.close_percent and trade.to_trim:
            raise Refusal(
                f"A part of {trade.id} is being closed already. Ask again when it is sold", "closing"
            )
        if (asked.cancel_entries or asked.entries) and trade.status == "open" and not trade.waiting_for:
            raise Refusal(f"No entry of {trade.id} still waits", "filled")
        _refuse_too_many(asked.entries, asked.targets)
        price = passed(checks.priced(trade, self._engine.price(trade)))
        if self._engine.prices(trade).stale(trade.symbol):
            raise Refusal(f"Stale price: {trade.symbol} has no current price or candle", "stale_price")
        zone = asked.entries or (trade.posted and trade.posted.zone) or ()
        start = (
            price if trade.status == "open" or not zone else max(zone, key=lambda one: trade.direction * one)
        )
        for target in asked.targets:
            if trade.beyond(start, in_market_units(target, "target", price, trade.symbol)):
                raise _wrong_side("target", target, start, trade.side)
        return price

    def _tried(self, command: Callable[[], Executor]) -> Executor:
        with suppress(_Undo), self._engine.db.transaction():
            trade = command()
            raise _Undo
        return trade


def _refuse_too_many(entries: tuple[Decimal, ...], targets: tuple[Decimal, ...]) -> None:
    if len(set(entries)) > MAX_ENTRIES or len(set(targets)) > MAX_TARGETS:
        raise Refusal(f"A trade takes up to {MAX_ENTRIES} entries and {MAX_TARGETS} targets", "levels")


def _refuse_levels_left_out(trade: Executor, typed: Backing) -> None:
    _refuse_too_many(tuple(typed.entries), tuple(typed.targets))
    posted = trade.posted
    entries, targets = (set(posted.entries or posted.zone or ()), posted.targets) if posted else (set(), ())
    if len(entries) < len(set(typed.entries)):
        raise Refusal("An entry lies past the stop, or too far from the market", "levels")
    if len(targets) < len(set(typed.targets)) or any(
        trade.beyond(one, to) for one in entries for to in targets
    ):
        raise Refusal(
            f"A target is on the wrong side of the entry for a {trade.side}, or too far from it", "levels"
        )


def _wrong_side(name: str, level: Decimal, price: Decimal, side: Side) -> Refusal:
    return Refusal(f"The {name} {short(level)} is on the wrong side of {short(price)} for a {side}", "levels")
