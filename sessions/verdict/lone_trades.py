"""Runs one order at a time through the real gate, ledger and fills, each in an account of its own."""

from collections.abc import Callable, Iterable, Mapping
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

NO_CANDLES = "No candles for the symbol"
_NO_CANDLE_THEN = "No candle at the time"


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


@dataclass(frozen=True, slots=True)
class Traded:
    trade: Executor
    track: Track


def tracks_of(outcomes: Iterable[Traded | str]) -> list[Track]:
    return [outcome.track for outcome in outcomes if isinstance(outcome, Traded)]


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
        symbol = resolve(ticket.symbol, self.series)
        if symbol is None:
            return NO_CANDLES
        series, at = self.series[symbol], to_millis(ticket.at)
        index = series.first_opening_from(at)
        if index == len(series) or series.times[index] - at > series.interval_ms:
            return _NO_CANDLE_THEN
        try:
            if ticket.quoted and (price := self.last_close(symbol, ticket.at)):
                refuse_strange_prices(ticket.quoted, symbol, price)
        except Refusal as refusal:
            return str(refusal)
        ticket = replace(ticket, quoted=None)
        if not (ticket.entry or ticket.stop or ticket.targets):
            ticket = replace(ticket, at=from_millis(int(series.times[index])))  # when it fills
        if ticket not in self._known:
            self._known[ticket] = self._play(ticket, symbol)
        return self._known[ticket]

    def last_close(self, symbol: str, moment: datetime) -> Decimal | None:
        series = self.series.get(symbol)
        closed = series.closed_by(to_millis(moment)) if series else 0
        return series.candle(closed - 1).close if series and closed else None

    def _play(self, ticket: Ticket, symbol: str) -> Traded | str:
        if any(end and end <= ticket.at for end in (ticket.close_at, ticket.cancel_at)):
            return "Cancelled before it filled"
        self._clock.rewind(ticket.at)
        terms = self._terms
        if size := ticket.size:
            sizing = {"position_cost": size, "capital": size, "leverage": 1, "risk_per_trade": None}
            terms = terms.model_copy(update=sizing)
        account = Account(
            f"order {len(self._known)}", "paper", self._market, (symbol,), terms, self._exchange
        )
        backing = Backing(
            *(None, ticket.entry, ticket.stop, ticket.targets),
            entries=ticket.entries,
            at_market=ticket.at_market,
            breakout=ticket.breakout,
        )
        try:
            entry = self._engine.open_position(
                account, symbol, ticket.side, "", find_backing=lambda _: backing
            )
        except Refusal as refusal:
            return str(refusal)
        engine = self._engine
        later: list[tuple[datetime | None, Callable[[], object]]] = [
            (ticket.close_at, partial(engine.request_close, entry.id, "")),
            (ticket.cancel_at, partial(engine.cancel_entries, account.agent, "")),
            *(
                (one.at, partial(self._follow, entry, one))
                for one in ticket.follow_ups
                if terms.follow_updates
            ),
        ]
        for at, command in sorted(((at, command) for at, command in later if at), key=itemgetter(0)):
            if engine.ledger.get(entry.id).active:
                self._broker.advance(max(at, ticket.at))
                command()
        self._broker.finish()
        trade = self._engine.ledger.get(entry.id)
        self._db.execute("DELETE FROM events")  # nobody reads this log, and it would fill the memory
        if trade.status != "closed":
            return trade.detail or trade.status
        return Traded(trade, track_of(trade, self.series[symbol], self._clock.now()))

    def _follow(self, trade: Executor, asked: Revision) -> None:
        with suppress(Refusal):  # as for the agent, a follow-up that does not fit changes nothing
            self._engine.update_position(trade.agent, trade.symbol, lambda _: asked)
