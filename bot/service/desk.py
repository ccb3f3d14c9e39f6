"""The one typed service behind every front end."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from bot.mcp.launch import write_mcp_json
from bot.service.chart_keeper import ChartKeeper
from bot.service.markets import Markets
from bot.service.supervisor import Supervisor
from bot.settings import Settings, revealed
from engine.errors import UserError
from engine.risk.guards import RiskState
from engine.storage import Database, Event
from engine.storage.disk import RESERVE_BYTES, Disk
from engine.storage.reading import Found, each_trade, read_in_thread
from engine.trading.executors import Executor
from engine.trading.write_off import write_off
from engine.views.reports import Reports
from sessions.agents.agent import Agent
from sessions.agents.directives import Directive
from sessions.agents.overview import agent_summaries
from sessions.agents.roster import Roster
from sessions.agents.session_log import Session
from sessions.deciders.pool import NO_MODEL_KEY, DeciderPool
from sessions.ticks.log import Tick
from sessions.ticks.outside_calls import call_from_outside
from sessions.ticks.pacing import TickPacer
from sessions.ticks.runner import Runner
from sessions.toolbox.calls import ToolResult
from sessions.workspace import Workspace

if TYPE_CHECKING:
    from feeds.account import AccountFeed

_UPKEEP_SECONDS = 1.0
_VIEW_DELAY_SECONDS = 0.05
_EVENTS_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class PriceHealth:
    market: str
    age_seconds: float | None
    problem: str | None


class ConfirmationNeeded(UserError):
    """Real money: call again with `confirmed=True` once the owner has read the message."""


class Desk:
    """Errors meant for the owner are UserError. Build it inside a running loop, and `close` it."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.home = settings.home
        self.db = db
        self.supervisor = Supervisor(db)
        self.markets = Markets(settings, db, self.supervisor)
        self.engine = self.markets.engine
        self.workspace = Workspace(self.engine, self.home, take_turn=TickPacer())
        self.deciders = DeciderPool(
            self.workspace, revealed(settings.anthropic_api_key), settings.anthropic_base_url
        )
        self.roster = Roster(self.workspace, self.home, settings.defaults, self.deciders)
        self.account_feed: AccountFeed | None = None
        self.connections: dict[str, Callable[[], str | None]] = {}  # each gives its present problem
        self._halts: Counter[str] = Counter()  # so that a Stop outranks a start that is still being checked
        self._runners: dict[str, Runner] = {}
        self._followers: list[Callable[[Collection[str]], None]] = []
        self._followed: frozenset[str] | None = None
        self._reports = Reports(db, self.home.reports)
        self._stale_journals: set[str] = set()
        self._logged = asyncio.Event()
        self.disk = Disk(db, self.home)
        self.workspace.dumps.recover()
        db.subscribe(self._on_event)
        self.refresh()
        self.supervisor.start("upkeep", self._keep_up)
        self.supervisor.start("charts", ChartKeeper(self.engine).run)
        self.supervisor.start("market context", self._keep_context)
        self.supervisor.start("disk", self.disk.run)
        self.supervisor.start("reports", self._write_views)

    async def close(self) -> None:
        await self.supervisor.close()
        await self.deciders.close()
        await self._write_reports()

    def refresh(self) -> None:
        """Puts edits to agent.md files in force. It also happens by itself, every second."""
        if self.roster.refresh():
            for runner in self._runners.values():
                runner.wake()
        agents = self.roster.agents
        for name in [name for name, runner in self._runners.items() if agents.get(name) is not runner.agent]:
            self.supervisor.cancel(f"agent {name}")
            del self._runners[name]
        for name in agents.keys() - self._runners.keys():
            write_mcp_json(self.home, name)
            self._runners[name] = Runner(agents[name], partial(self._refresh_context, agents[name]))
            self.supervisor.start(f"agent {name}", self._runners[name].run)
        self.markets.watch(agent.definition.account() for agent in agents.values())
        followed = frozenset(
            reference for agent in agents.values() for reference in agent.definition.channels
        )
        if followed != self._followed:
            self._followed = followed
            self.workspace.posts.channels.forget_cursors_except(followed)
            for follow in self._followers:
                follow(followed)

    def add_feed(self, follow: Callable[[Collection[str]], None]) -> None:
        """`follow` is told the channels to read, now and whenever they change."""
        self._followers.append(follow)
        follow(self._followed or ())

    def agent(self, name: str) -> Agent:
        if name not in self.roster.agents:
            self.refresh()
        return self.roster.get(name)

    def agents(self) -> list[dict[str, Any]]:
        self.refresh()
        return agent_summaries(self.db, self.roster.names(), self.roster.problems)

    async def status(self) -> dict[str, Any]:
        stored = await self.read(lambda db: {one.id: one.as_trade() for one in each_trade(db)})
        priced = {one.id: self.engine.trade(one) for one in self.engine.ledger.active()}
        return {"agents": self.agents(), "positions": list((stored | priced).values())}

    async def read(self, query: Callable[[Database], Found]) -> Found:
        """For all that grows with history. `query` runs in a thread, so it must not touch the desk."""
        return await read_in_thread(self.home.database, self.db.clock, query)

    def risk(self, name: str) -> RiskState:
        return self.engine.guards.state(self.agent(name).definition.account())

    def price_health(self) -> list[PriceHealth]:
        now, found = self.db.clock.now(), []
        for (market, demo), stream in self.markets.streams.items():
            times = [quote.at for symbol in stream.listed() or () if (quote := stream.quote(symbol))]
            age = (now - max(times)).total_seconds() if times else None
            found.append(PriceHealth(f"demo {market}" if demo else market, age, stream.problem))
        return found

    async def start(
        self, name: str, *, new_session: bool = False, number: int | None = None, confirmed: bool = False
    ) -> Session:
        """Resumes the current session, or the one numbered, or begins a new one."""
        self.refresh()
        agent = self.roster.get(name)
        definition = agent.definition
        if problem := self.roster.problems.get(name):
            raise UserError(problem)
        if definition.config.decider == "claude" and not self.deciders.has_model:
            raise UserError(NO_MODEL_KEY)
        if definition.config.mode != "paper":
            halts = self._halts[name]
            findings = await self.markets.preflight(definition.account())
            if definition.config.mode == "live" and not confirmed:
                raise ConfirmationNeeded("\n".join([f"{name} will trade real money on Binance.", *findings]))
            if (agent.definition, self._halts[name]) != (definition, halts):
                raise UserError(f"{name} was changed or stopped during the checks. Start it again.")
        return agent.start(new_session=new_session, number=number)

    def pause(self, name: str) -> None:
        self._halts[name] += 1
        self.agent(name).pause()

    def stop(self, name: str) -> None:
        self._halts[name] += 1
        self.agent(name).stop()

    def inject_directive(self, name: str, text: str) -> Directive:
        return self.workspace.directives.add(self.agent(name).name, text)

    async def run_once(self, name: str) -> Tick | None:
        """One real tick, now."""
        agent = self.agent(name)
        if agent.state == "stopped" or agent.definition.config.decider == "external":
            raise UserError(f"{name} runs no ticks while it is stopped or `external`.")
        return await self._runners[name].tick_now()

    async def call_tool(self, name: str, tool: str, args: object) -> ToolResult:
        return await call_from_outside(self.agent(name), tool, args)

    def trade(self, trade_id: str) -> Executor:
        executor = self.engine.ledger.find(trade_id)
        if executor is None:
            raise UserError(f"There is no trade {trade_id[:40]!r}. `signaldesk status` lists them.")
        return executor

    def close_trade(self, trade_id: str, note: str = "Closed by the owner.") -> Executor:
        """Closes this trade and never a later one in its symbol, or cancels its entry."""
        return self.engine.request_close(self.trade(trade_id).id, note)

    def write_off(self, trade_id: str, price: Decimal | None = None) -> Executor:
        trade = self.trade(trade_id)
        return write_off(self.engine.ledger, trade, self.engine.prices(trade), price)

    def close_all(self) -> list[Executor]:
        """Pauses every running agent, and closes every position."""
        active = self.engine.ledger.active()
        self._halts.update(self.roster.agents.keys())
        with self.db.transaction():
            for agent in self.roster.agents.values():
                if agent.state == "running":
                    agent.pause()
            return [self.close_trade(executor.id, "The owner closed everything.") for executor in active]

    def approve(self, trade_id: str) -> Executor:
        entry = self.trade(trade_id)
        return self.engine.approve(self.agent(entry.agent).definition.account(), entry.id)

    def reset_drawdown(self, name: str) -> bool:
        return self.engine.guards.reset_drawdown(self.agent(name).definition.account())

    def confirm_settings(self, name: str, token: str) -> None:
        self.roster.confirm(name, token)
        self.refresh()

    def posts_behind_positions(self) -> list[tuple[int, int]]:
        sources = (executor.source for executor in self.engine.ledger.active())
        return [(one.channel_id, one.post_id) for one in sources if one and one.channel_id and one.post_id]

    def _on_event(self, event: Event) -> None:
        self._logged.set()
        if event.kind == "post" and not event.data["context"]:
            find = self.workspace.posts.channels.find
            references = {
                ref
                for ref in self._followed or ()
                if (found := find(ref)) and found.id == event.data["channel_id"]
            }
            for follower in self._runners.values():
                if references.intersection(follower.agent.definition.channels):
                    follower.wake(news=True)
        elif runner := self._runners.get(event.agent or ""):
            if event.kind in ("directive", "session", "settings_changed"):
                if runner.agent.state == "stopped":
                    runner.interrupt()
                runner.wake(news=True)
            elif event.kind.startswith(("trade_", "grid_")):
                self._stale_journals.add(runner.agent.name)
                runner.wake()
                if event.kind == "trade_closed":
                    self._mark_equity(runner.agent.name)

    async def _keep_up(self) -> None:
        for round_number in count():
            # Look often at first, so that bundled symbols are priced as soon as the markets are known.
            await asyncio.sleep(_UPKEEP_SECONDS / 10 if round_number < 30 else _UPKEEP_SECONDS)
            self.refresh()
            self.engine.expire_entries()
            with self.db.transaction():
                for name in {executor.agent for executor in self.engine.ledger.active()}:
                    self._mark_equity(name)

    def _mark_equity(self, name: str) -> None:
        if agent := self.roster.agents.get(name):
            self.engine.guards.observe(agent.definition.account())

    async def _keep_context(self) -> None:
        while True:
            for agent in list(self.roster.agents.values()):
                if agent.state != "stopped" or not agent.definition.channels:
                    await self._refresh_context(agent)
                    await asyncio.sleep(0)
            await asyncio.sleep(_UPKEEP_SECONDS * 2)

    async def _refresh_context(self, agent: Agent) -> None:
        account = agent.definition.account()
        prices = self.markets.prices(account.mode, account.market)
        await self.workspace.market_context.refresh(prices, self.engine.symbols(account))

    async def _write_reports(self) -> None:
        """In steps, since a restored home has them all to write. They wait while room is kept for exits."""
        while self.home.free_bytes() >= RESERVE_BYTES and self._reports.flush(_EVENTS_AT_ONCE):
            await asyncio.sleep(0)

    async def _write_views(self) -> None:
        while True:
            self._logged.clear()
            await self._write_reports()
            while self._stale_journals:
                if agent := self.roster.agents.get(self._stale_journals.pop()):
                    agent.write_views()
                await asyncio.sleep(0)
            await self._logged.wait()
            await asyncio.sleep(_VIEW_DELAY_SECONDS)
