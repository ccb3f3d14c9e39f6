"""History through the real tick and engine, on a simulated clock."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any

from engine.candles.around_trades import keep_candles
from engine.candles.broker import CandleBroker
from engine.candles.series import CandleSeries, lenders
from engine.candles.valuation import next_valuation
from engine.clock import SimulatedClock, from_millis
from engine.errors import Refusal, UserError
from engine.home import Home
from engine.money import ZERO
from engine.risk.gate import Engine
from engine.storage import Database
from engine.symbols import QUOTE
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.executors import Executor
from engine.views.reports import Reports
from feeds.posts import Channel, Message
from feeds.voices import narrowed
from sessions.agents.agent import Agent
from sessions.agents.config import Defaults, Definition
from sessions.deciders import Decider, DeciderError
from sessions.deciders.pool import DeciderPool
from sessions.ticks.log import OPPOSITE_CALL, Tick
from sessions.views.snapshots import KEPT, write_snapshot
from sessions.workspace import Workspace

DEFAULT_DELAY = timedelta(seconds=5)
_ATTEMPTS = 3
_HOUR = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class History:
    channel: Channel
    messages: Sequence[Message]  # oldest first
    photo: Callable[[Message], bytes | None] = lambda message: message.photo

    def heard_by(self, definition: Definition) -> "History":
        """Of a group, only the messages that count for this agent."""
        channel, messages = narrowed(self.channel, self.messages, definition.voices)
        return replace(self, channel=channel, messages=messages)


@dataclass(frozen=True, slots=True)
class ReplayResult:
    posts: int
    trades: list[Executor]
    skipped: dict[int, str]  # by post number
    closes: dict[str, int]  # the post that closed a trade, by trade id
    model_cost: Decimal
    follow_ups: dict[str, list[int]] = field(default_factory=dict)  # the other posts that it obeyed
    quote: str = QUOTE
    candles_from: list[str] = field(default_factory=list)  # other exchanges, whose candles stood in

    @property
    def pnl(self) -> Decimal:
        return sum((trade.pnl() for trade in self.trades), ZERO)

    def as_json(self) -> dict[str, Any]:
        return {
            "posts": self.posts,
            "trades": [
                trade.as_trade()
                | {
                    "close_post_id": self.closes.get(trade.id),
                    "follow_up_post_ids": self.follow_ups.get(trade.id, []),
                }
                for trade in self.trades
            ],
            "skipped": [{"post_id": number, "reason": reason} for number, reason in self.skipped.items()],
            "pnl": self.pnl,
            "model_cost": self.model_cost,
            "quote": self.quote,
            "candles_from": self.candles_from,
        }


class _ReplayedAgent(Agent):
    """Writes its journal and snapshots once, at the end, since later ticks would replace nearly all."""

    def __init__(self, workspace: Workspace, definition: Definition, decider: Decider) -> None:
        self._unwritten: deque[Tick] = deque(maxlen=KEPT)
        super().__init__(workspace, definition, decider)

    def write_views(self, tick: Tick | None = None) -> None:
        if tick:
            self._unwritten.append(tick)

    def flush_views(self) -> None:
        for tick in self._unwritten:
            write_snapshot(self.workspace, tick)
        super().write_views()


class _SpotBroker(CandleBroker):
    def check_entry(self, executor: Executor) -> None:
        if executor.side == "short":
            raise Refusal("Spot cannot short with real money")


class Replay:
    """With no history, the agent ticks on its heartbeat alone. With no home, nothing touches the disk.

    With `as_live`, it takes only what its market could take with real money.
    """

    def __init__(
        self,
        definition: Definition,
        series: Mapping[str, CandleSeries],
        history: History | None,
        *,
        home: Home | None = None,
        costs: Costs = DEFAULT_COSTS,
        delay: timedelta = DEFAULT_DELAY,
        decider: Callable[[Workspace], Decider] = DeciderPool,
        as_live: bool = False,
    ) -> None:
        if definition.config.decider == "external":
            raise UserError(
                "An `external` agent cannot be replayed. Use `decider: rules` or `decider: claude`."
            )
        if history is None and not (definition.config.uses_model and definition.config.heartbeat_minutes):
            raise UserError(
                "With no channel, nothing would wake this agent. Give an export or a channel, or an --agent "
                "with `decider: claude` and `heartbeat_minutes` above 0."
            )
        self._history = history = history and history.heard_by(definition)
        self._home = home
        self._delay = delay
        self._start, self._end = _span(series, history, delay)
        self.clock = SimulatedClock(self._start)
        if home:
            _claim(home)
        self.db = Database(home.database if home else None, self.clock, durable=False)
        self.engine = Engine(self.db, lambda *place: self._broker, costs=costs)
        broker = _SpotBroker if as_live and definition.config.market == "spot" else CandleBroker
        self._broker: CandleBroker = broker(self.engine.ledger, self.clock, series, costs, marks=bool(home))
        self.workspace = Workspace(self.engine, home, durable=False)
        # Nobody is there to tap, nothing is real, and no exit is urgent enough for another model.
        channels = (str(history.channel.id),) if history else ()
        definition = definition.with_settings(
            mode="paper", approval=False, channels=channels, fallback_model=None
        )
        definition = replace(definition, defaults=Defaults(whitelist=tuple(series)))
        self.agent = _ReplayedAgent(self.workspace, definition, decider(self.workspace))
        self._account = definition.account()
        self._leeway = ZERO, ZERO

    def close(self) -> None:
        self.db.close()

    async def run(self, progress: Callable[[float], None] = lambda share: None) -> ReplayResult:
        """A run that fails still leaves its journal and reports."""
        # A model's answers were paid for, so each is committed as it comes.
        free = not self.agent.definition.config.uses_model
        try:
            with self.db.one_commit() if free else nullcontext():
                await self._play(progress)
                for executor in self.engine.ledger.everything() if self._home else ():
                    await keep_candles(self.db, self._broker.prices, executor)
        finally:
            if isinstance(self.agent.decider, DeciderPool):
                await self.agent.decider.close()
            if self._home:
                self.agent.flush_views()
                Reports(self.db, self._home.reports).flush()
        progress(1.0)
        return self._result()

    async def _play(self, progress: Callable[[float], None]) -> None:
        history = self._history
        if history:
            self.workspace.posts.channels.save(history.channel)
        self.agent.start()
        for posted_at, burst in groupby(
            history.messages if history else (), lambda message: message.posted_at
        ):
            await self._run_until(posted_at + self._delay, progress)
            self._deliver(list(burst))
            await self._work()
        await self._run_until(self._end, progress, while_active=history is not None)
        self._broker.finish()
        self.engine.guards.observe(self._account)
        self.agent.stop()

    async def _run_until(
        self, end: datetime, progress: Callable[[float], None], *, while_active: bool = False
    ) -> None:
        """The guards value the account on the hour while a position is open, and heartbeats tick."""
        while True:
            now, active = self.clock.now(), self.engine.ledger.active()
            if while_active and not active:
                return
            stops = [end]
            if active:
                stops.append(next_valuation(active, self._broker.prices.series, now, *self._leeway))
            if heartbeat := self.agent.next_heartbeat():
                stops.append(heartbeat if heartbeat > now else now + _HOUR)
            await asyncio.sleep(0)  # or Ctrl-C would wait for the end
            self._broker.advance(min(stops), pause_on_the_hour=True)
            self._leeway = self.engine.guards.leeway(self._account)
            progress((self.clock.now() - self._start) / max(self._end - self._start, _HOUR))
            if self.clock.now() >= end:
                return
            if heartbeat and heartbeat <= self.clock.now():
                await self._work()

    def _deliver(self, messages: list[Message]) -> None:
        assert self._history is not None
        channel, posts = self._history.channel, self.workspace.posts
        with self.db.transaction():
            for message in messages:
                posts.add(channel.id, replace(message, photo=self._history.photo(message)))

    async def _work(self) -> None:
        failures = 0
        for reference in self.agent.definition.channels:
            self.workspace.posts.channels.report(reference, "history")
        while origin := self.agent.due():
            try:
                await self.agent.tick(origin)
            except DeciderError as error:
                failures += 1
                if error.refused:
                    self.agent.inbox.withhold(self.agent.inbox.unread_versions())
                if failures == _ATTEMPTS:
                    raise UserError(
                        f"The replay stopped at {self.clock.now():%Y-%m-%d %H:%M}: {error}"
                    ) from error

    def _result(self) -> ReplayResult:
        """Each post is a trade's source, closes or changes one, or is skipped with a reason."""
        executors = self.engine.ledger.everything()
        trades = [executor for executor in executors if executor.status == "closed"]
        reasons = {
            event.data["post_id"]: event.data["reason"]
            for event in self.db.latest_events(self.agent.name, "skip", -1)
        }
        closes: dict[str, int] = {}
        follow_ups: dict[str, list[int]] = {}
        for executor in executors:
            if executor.status != "closed" and executor.source and executor.source.post_id is not None:
                reasons[executor.source.post_id] = executor.detail
            later, closer = self._later_posts(executor)
            proposed = {
                one.source.post_id for one in executor.revisions if one.source and one.state != "obeyed"
            }
            obeyed = {
                one.source.post_id for one in executor.revisions if one.source and one.state == "obeyed"
            }
            for number in later:
                if number in proposed - obeyed:
                    reasons.setdefault(
                        number, "It would raise the loss at the stop, which needs the owner's Approve"
                    )
                elif executor.status == "closed":
                    follow_ups.setdefault(executor.id, []).append(number)
                else:
                    reasons.setdefault(number, f"A follow-up on {executor.symbol}, which never filled")
            if closer is None:
                continue
            if executor.close_reason == "closed":
                closes[executor.id] = closer
            else:
                ended = (
                    "before its exit could fill" if executor.status == "closed" else "before it had filled"
                )
                reasons[closer] = f"An exit from {executor.symbol}, which ended {ended}"
        used = {trade.source.post_id for trade in trades if trade.source} | set(closes.values())
        used.update(*follow_ups.values())
        posts = dict(map(tuple, self.db.rows("SELECT number, post_number FROM messages ORDER BY number")))
        reasons |= {part: "A further picture of an album" for part, post in posts.items() if part != post}
        unread = "Not read, because the day's model budget was spent"
        skipped = {number: reasons.get(number, unread) for number in posts if number not in used}
        return ReplayResult(
            *(len(posts), trades, skipped, closes, self.workspace.model_calls.spend(self.agent.name)),
            *(follow_ups, self._account.quote, lenders(self._broker.prices.series)),
        )

    def _later_posts(self, executor: Executor) -> tuple[list[int], int | None]:
        """The posts that changed a trade, and the one that ended it."""
        calls = [one for one in self.workspace.ticks.calls_on(executor.id) if one.version_id]
        later = [one for one in calls if not one.opens or one.result.startswith(OPPOSITE_CALL)]
        numbers = [self.workspace.posts.version(one.version_id or 0).number for one in later]
        if later and executor.closing and executor.close_note == later[-1].args["note"]:
            return numbers[:-1], numbers[-1]
        return numbers, None


def _span(
    series: Mapping[str, CandleSeries], history: History | None, delay: timedelta
) -> tuple[datetime, datetime]:
    if not series:
        raise UserError("There are no candles for any of the symbols. Give a folder of them with --candles.")
    start = from_millis(min(int(one.times[0]) for one in series.values()))
    end = from_millis(max(int(one.times[-1]) + one.interval_ms for one in series.values()))
    if history and history.messages:
        return history.messages[0].posted_at, max(end, history.messages[-1].posted_at + delay)
    return start, end


def _claim(home: Home) -> None:
    if home.database.exists() or home.agents.exists():
        raise UserError(f"{home.root} holds a desk or an earlier replay already. Give --out an empty folder.")
    try:
        home.create()
    except OSError as error:
        raise UserError(
            f"{home.root} cannot be written: {error.strerror}. Give --out another folder."
        ) from error
