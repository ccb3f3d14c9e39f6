"""Takes calls through the real gate in one account, where guards, capital and open trades can refuse them."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import count

from engine.candles.broker import CandleBroker
from engine.candles.series import CandleSeries
from engine.candles.valuation import next_valuation
from engine.clock import SimulatedClock, from_millis
from engine.errors import Refusal
from engine.money import exact
from engine.risk.checks import DRIFT_APPLIES_AFTER
from engine.risk.gate import Engine
from engine.storage import Database
from engine.symbols import resolve, same_coin
from engine.trading.costs import Costs
from engine.trading.executors import Executor, Source
from feeds.posts import Post
from sessions.agents.config import AgentConfig, Defaults, Definition
from sessions.toolbox.sources import source_key
from sessions.verdict.lone_trades import Ticket, last_close, later_commands

_MOST_POSITIONS = 1000
_NO_LIMIT = Decimal(10**9)


def without_guards(config: AgentConfig) -> AgentConfig:
    """Guards would judge the owner's limits and not the channel."""
    risk = config.risk_allowed(lambda: config.capital)
    lifted = {
        "risk_per_trade": None if risk is None else exact(risk),  # of the owner's capital, not of this one
        "capital": config.position_cost * _MOST_POSITIONS,
        "max_open_positions": _MOST_POSITIONS,
        "max_daily_loss": _NO_LIMIT,
        "max_drawdown_pct": Decimal(100),
        "cooldown_minutes": Decimal(0),
        "daily_model_budget": _NO_LIMIT,
    }
    return config.model_copy(update=lifted)


def in_one_account(
    calls: Sequence[tuple[Ticket, Post | None]],
    config: AgentConfig,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    progress: Callable[[float], None] = lambda share: None,
) -> list[Executor]:
    """The trades that a replay makes of these calls, without the ticks that take most of its time."""
    with closing(_Desk(config, series, costs)) as desk, desk.db.one_commit():
        for ticket, post in calls:
            desk.plan(ticket.at, partial(desk.open, ticket, post))
        return desk.run(lambda opened: progress(opened / max(len(calls), 1)))


class _Desk:
    def __init__(self, config: AgentConfig, series: Mapping[str, CandleSeries], costs: Costs) -> None:
        self._series, self._clock = series, SimulatedClock(from_millis(0))
        self.db = Database(None, self._clock, durable=False)
        self._engine = Engine(self.db, lambda *place: self._broker, costs=costs)
        self._broker: CandleBroker = CandleBroker(
            self._engine.ledger, self._clock, series, costs, marks=False
        )
        definition = Definition("replay", config, "", Defaults(whitelist=tuple(series)))
        self._account = definition.with_settings(mode="paper", approval=False).account()
        self._is_guarded = config.max_daily_loss != _NO_LIMIT
        self._planned: list[tuple[datetime, bool, int, Callable[[], object]]] = []
        self._numbers, self._calls = count(), 0

    def close(self) -> None:
        self.db.close()

    def plan(self, at: datetime, command: Callable[[], object], *, opens: bool = True) -> None:
        """A post that ends one trade and opens another ends it first."""
        heapq.heappush(self._planned, (at, opens, next(self._numbers), command))

    def open(self, ticket: Ticket, post: Post | None) -> None:
        self._calls += 1
        backing = replace(ticket.backing(), quoted=ticket.quoted)
        if post:
            earlier = (
                self._engine.ledger.backed_by(self._account.agent, source_key(post)) if post.repost_of else ()
            )
            if any(same_coin(one.symbol, ticket.symbol) for one in earlier):
                return
            source = Source(source_key(post), post.channel.label, *post.key, post.version_id, post.posted_at)
            prices = self._series.get(resolve(ticket.symbol, self._series) or "")
            is_old = ticket.at - post.posted_at > DRIFT_APPLIES_AFTER
            backing = replace(
                backing, source=source, price_then=last_close(prices, post.posted_at) if is_old else None
            )
        with suppress(Refusal):  # which calls the gate refuses is what this finds out
            entry = self._engine.open_position(
                self._account, ticket.symbol, ticket.side, "", find_backing=lambda _: backing
            )
            for at, command in () if entry.closing else later_commands(self._engine, entry, ticket):
                self.plan(at, command, opens=False)

    def run(self, progress: Callable[[int], None]) -> list[Executor]:
        while self._planned:
            at, _, _, command = heapq.heappop(self._planned)
            self._run_until(at)
            command()
            progress(self._calls)
        self._broker.finish()
        return [one for one in self._engine.ledger.everything() if one.status == "closed"]

    def _run_until(self, end: datetime) -> None:
        """The guards value the account on the hour while a position is open."""
        while self._is_guarded and self._clock.now() < end and (active := self._engine.ledger.active()):
            leeway = self._engine.guards.leeway(self._account)
            stop = next_valuation(active, self._series, self._clock.now(), *leeway)
            self._broker.advance(min(stop, end), pause_on_the_hour=True)
            if not self._engine.ledger.active():
                self._engine.guards.observe(self._account)
        self._broker.advance(end)
