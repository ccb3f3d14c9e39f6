"""Runs one order at a time through the real gate, ledger and fills, each in an account of its own."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from operator import itemgetter

from engine.candles.broker import CandleBroker
from engine.candles.series import CandleSeries
from engine.clock import SimulatedClock, from_millis, to_millis
from engine.errors import Refusal
from engine.exchanges import DEFAULT_EXCHANGE
from engine.prices import Market
from engine.risk.checks import Backing
from engine.risk.gate import Engine
from engine.storage import Database
from engine.symbols import resolve
from engine.trading.costs import Costs
from engine.trading.executors import Executor, Revision, Side
from engine.trading.levels import Quoted, refuse_strange_prices
from engine.trading.terms import Account, Terms
from sessions.verdict.tracks import Track, track_of

Command = tuple[datetime, Callable[[], object]]
NO_CANDLES = "No candles for the symbol"
NO_CANDLE_THEN = "No candle at the time"
CANCELLED = "Cancelled before it filled"


@dataclass(frozen=True, slots=True)
class Ticket:
    """With no numbers of its own, it trades at market with the fixed levels."""

    symbol: str
    side: Side
    at: datetime
    close_at: datetime | None = None
    entry: tuple[Decimal, ...] = ()
    stop: Decimal | None = None
    targets: tuple[Decimal, ...] = ()
    cancel_at: datetime | None = None  # ends it only if it has not filled
    quoted: Quoted | None = None
    entries: tuple[Decimal, ...] = ()
    breakout: bool = False
    at_market: bool = False
    follow_ups: tuple[Revision, ...] = ()  # each is asked for at its `at`
    size: Decimal | None = None  # in place of what the terms would give it

    @property
    def has_levels(self) -> bool:
        return bool(self.entry or self.stop or self.targets)

    def backing(self) -> Backing:
        levels = (self.entry, self.stop, self.targets)
        return Backing(None, *levels, entries=self.entries, at_market=self.at_market, breakout=self.breakout)


@dataclass(frozen=True, slots=True)
class Traded:
    trade: Executor
    track: Track


def last_close(series: CandleSeries | None, moment: datetime) -> Decimal | None:
    closed = series.closed_by(to_millis(moment)) if series else 0
    return Decimal(repr(float(series.close[closed - 1]))) if series and closed else None


def tradable_symbol(ticket: Ticket, series: Mapping[str, CandleSeries]) -> str:
    """The candles' name for its coin. Raises a Refusal unless they cover it, at prices like the post's."""
    symbol = resolve(ticket.symbol, series)
    if symbol is None:
        raise Refusal(NO_CANDLES)
    prices, at = series[symbol], to_millis(ticket.at)
    index = prices.first_opening_from(at)
    if index == len(prices) or prices.times[index] - at > prices.interval_ms:
        raise Refusal(NO_CANDLE_THEN)
    if ticket.quoted and (price := last_close(prices, ticket.at)):
        refuse_strange_prices(ticket.quoted, symbol, price)
    return symbol


class _RewindingClock(SimulatedClock):
    def rewind(self, moment: datetime) -> None:
        self._now = moment


class LoneTrades:
    """Orders cannot affect each other, so an order that was run before is not run again."""

    def __init__(
        self,
        series: Mapping[str, CandleSeries],
        terms: Terms,
        costs: Costs,
        market: Market = "futures",
        exchange: str = DEFAULT_EXCHANGE,
    ) -> None:
        self.series = series
        self._market, self._exchange = market, exchange
        self._terms = terms.model_copy(
            update={"levels": "posted", "approval": False, "capital": max(terms.capital, terms.position_cost)}
        )
        self._clock = _RewindingClock(from_millis(0))
        self._db = Database(None, self._clock, durable=False)
        self._engine = Engine(self._db, lambda *place: self._broker, costs=costs)
        self._broker: CandleBroker = CandleBroker(
            self._engine.ledger, self._clock, series, costs, marks=False
        )
        self._known: dict[Ticket, Traded | str] = {}

    def close(self) -> None:
        self._db.close()

    def run(self, ticket: Ticket) -> Traded | str:
        """The trade, or why there was none."""
        try:
            symbol = tradable_symbol(ticket, self.series)
        except Refusal as refusal:
            return str(refusal)
        ticket, series = replace(ticket, quoted=None), self.series[symbol]
        if not ticket.has_levels:
            fills_at = series.times[series.first_opening_from(to_millis(ticket.at))]
            ticket = replace(ticket, at=from_millis(int(fills_at)))
        if ticket not in self._known:
            self._known[ticket] = self._play(ticket, symbol)
        return self._known[ticket]

    def last_close(self, symbol: str, moment: datetime) -> Decimal | None:
        return last_close(self.series.get(symbol), moment)

    def _play(self, ticket: Ticket, symbol: str) -> Traded | str:
        if any(end and end <= ticket.at for end in (ticket.close_at, ticket.cancel_at)):
            return CANCELLED
        self._clock.rewind(ticket.at)
        terms = self._terms
        if size := ticket.size:
            sizing = {"position_cost": size, "capital": size, "leverage": 1, "risk_per_trade": None}
            terms = terms.model_copy(update=sizing)
        account = Account(
            f"order {len(self._known)}", "paper", self._market, (symbol,), terms, self._exchange
        )
        try:
            entry = self._engine.open_position(
                account, symbol, ticket.side, "", find_backing=lambda _: ticket.backing()
            )
        except Refusal as refusal:
            return str(refusal)
        for at, command in later_commands(self._engine, entry, ticket):
            if self._engine.ledger.get(entry.id).active:
                self._broker.advance(at)
                command()
        self._broker.finish()
        trade = self._engine.ledger.get(entry.id)
        self._db.execute("DELETE FROM events")  # nobody reads this log, and it would fill the memory
        if trade.status != "closed":
            return trade.detail or trade.status
        return Traded(trade, track_of(trade, self.series[symbol], self._clock.now()))


def later_commands(engine: Engine, entry: Executor, ticket: Ticket) -> list[Command]:
    """What the channel went on to say of this trade, in order."""

    def own(trades: Sequence[Executor]) -> list[Executor]:
        if found := [one for one in trades if one.id == entry.id]:
            return found
        raise Refusal("The trade has ended")

    def cancel() -> None:
        with suppress(Refusal):  # what has filled stays
            engine.close_position(entry.agent, entry.symbol, "", only_unfilled=True, pick=own)

    def follow(asked: Revision) -> None:
        with suppress(Refusal):  # as for the agent, a follow-up that does not fit changes nothing
            engine.update_position(entry.agent, entry.symbol, lambda _: asked, own)

    later: list[tuple[datetime | None, Callable[[], object]]] = [
        (ticket.close_at, partial(engine.request_close, entry.id, "")),
        (ticket.cancel_at, cancel),
        *((one.at, partial(follow, one)) for one in ticket.follow_ups if entry.terms.follow_updates),
    ]
    return sorted(((max(at, ticket.at), command) for at, command in later if at), key=itemgetter(0))
