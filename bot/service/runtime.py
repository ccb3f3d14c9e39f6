"""The parts of a running desk, and the tasks that keep them in step."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from bot.mcp.launch import write_mcp_json
from bot.service.chart_keeper import ChartKeeper
from bot.service.hands.balance import Balances
from bot.service.hands.renaming import finish_renaming
from bot.service.health_watch import HealthWatch
from bot.service.history.watch import VerdictWatch
from bot.service.markets import Markets
from bot.service.supervisor import Supervisor
from bot.settings import Settings
from engine.exchanges.registry import EXCHANGES
from engine.storage import Database, Event, kinds
from engine.storage.disk import RESERVE_BYTES, Disk
from engine.storage.reading import Found, read_in_thread
from engine.trading.terms import on_exchange
from engine.views.reports import Reports
from sessions.agents.agent import Agent
from sessions.agents.roster import Roster
from sessions.deciders.pool import DeciderPool
from sessions.models.providers import providers_in
from sessions.ticks.pacing import TickPacer
from sessions.ticks.runner import Runner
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


class Runtime:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.home = settings.home
        self.db = db
        self.supervisor = Supervisor(db)
        self.markets = Markets(settings, db, self.supervisor)
        self.engine = self.markets.engine
        self.workspace = Workspace(self.engine, self.home, take_turn=TickPacer())
        self.deciders = DeciderPool(self.workspace, providers=providers_in(settings))
        finish_renaming(db, self.home)
        self.roster = Roster(self.workspace, self.home, settings.defaults, self.deciders)
        self.balances = Balances(self)
        self.account_feed: AccountFeed | None = None
        self.connections: dict[str, Callable[[], str | None]] = {}  # each gives its present problem
        self.runners: dict[str, Runner] = {}
        self._followers: list[Callable[[Collection[str]], None]] = []
        self._followed: frozenset[str] | None = None
        self._reports = Reports(db, self.home.reports)
        self._stale_journals: set[str] = set()
        self._logged = asyncio.Event()
        self._health_watch = HealthWatch(self)
        self.disk = Disk(db, self.home)
        self.workspace.dumps.recover()
        db.subscribe(self._on_event)
        self.refresh()
        self.supervisor.start("upkeep", self._keep_up)
        for exchange in EXCHANGES:  # a task for each, so that one that hangs holds up no other
            self.supervisor.start(on_exchange("charts", exchange), ChartKeeper(self.engine, exchange).run)
            self.supervisor.start(
                on_exchange("market context", exchange), partial(self._keep_context, exchange)
            )
        self.supervisor.start("wallets", self.balances.keep_wallets_known)
        self.supervisor.start("disk", self.disk.run)
        self.supervisor.start("reports", self._keep_views)
        self.supervisor.start("verdicts", VerdictWatch(self).run)
        self.watch_health(_UPKEEP_SECONDS)

    def watch_health(self, every_seconds: float) -> None:
        self.supervisor.start("lookout", partial(self._health_watch.run, every_seconds))

    async def close(self) -> None:
        await self.supervisor.close()
        await self.deciders.close()
        await self._write_views()

    def refresh(self) -> None:
        """Puts edits to agent.md files in force. It also happens by itself, every second."""
        if self.roster.refresh():
            for runner in self.runners.values():
                runner.wake()
        agents = self.roster.agents
        for name in [name for name, runner in self.runners.items() if agents.get(name) is not runner.agent]:
            self.supervisor.cancel(f"agent {name}")
            del self.runners[name]
        for name in agents.keys() - self.runners.keys():
            write_mcp_json(self.home, name)
            self.runners[name] = Runner(agents[name], partial(self._refresh_context, agents[name]))
            self.supervisor.start(f"agent {name}", self.runners[name].run)
        self.markets.watch(agent.definition.account() for agent in agents.values())
        followed = frozenset(one for agent in agents.values() for one in agent.definition.channels)
        if followed != self._followed:
            self._followed = followed
            self.workspace.posts.channels.forget_cursors_except(followed)
            for follow in self._followers:
                follow(followed)

    def add_feed(self, follow: Callable[[Collection[str]], None]) -> None:
        """`follow` is told the channels to read, now and whenever they change."""
        self._followers.append(follow)
        follow(self._followed or ())

    async def read(self, query: Callable[[Database], Found]) -> Found:
        """For all that grows with history. `query` runs in a thread, so it must not touch the desk."""
        return await read_in_thread(self.home.database, self.db.clock, query)

    def price_health(self) -> list[PriceHealth]:
        now, found = self.db.clock.now(), []
        for (market, demo), stream in self.markets.streams.items():
            if stream not in self.markets.in_use:
                continue
            times = [quote.at for symbol in stream.listed() or () if (quote := stream.quote(symbol))]
            age = (now - max(times)).total_seconds() if times else None
            found.append(PriceHealth(f"demo {market}" if demo else market, age, stream.problem))
        return found

    def posts_behind_positions(self) -> list[tuple[int, int]]:
        sources = (executor.source for executor in self.engine.ledger.active())
        return [(one.channel_id, one.post_id) for one in sources if one and one.channel_id and one.post_id]

    def named_authors(self) -> set[str]:
        return {one for agent in self.roster.agents.values() for one in agent.definition.voices.authors}

    def _on_event(self, event: Event) -> None:
        self._logged.set()
        if event.kind == "post" and not (post := event.facts(kinds.PostStored)).context:
            find = self.workspace.posts.channels.find
            references = {
                ref for ref in self._followed or () if (found := find(ref)) and found.id == post.channel_id
            }
            for follower in self.runners.values():
                if references.intersection(follower.agent.definition.channels):
                    follower.wake(news=True)
        elif runner := self.runners.get(event.agent or ""):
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
                for mode in {executor.mode for executor in self.engine.ledger.active()}:
                    self.engine.guards.desk.observe(mode)

    def _mark_equity(self, name: str) -> None:
        if agent := self.roster.agents.get(name):
            self.engine.guards.observe(agent.definition.account())

    async def _keep_context(self, exchange: str) -> None:
        while True:
            for agent in list(self.roster.agents.values()):
                is_wanted = agent.state != "stopped" or not agent.definition.channels
                if is_wanted and agent.definition.config.exchange == exchange:
                    await self._refresh_context(agent)
                    await asyncio.sleep(0)
            await asyncio.sleep(_UPKEEP_SECONDS * 2)

    async def _refresh_context(self, agent: Agent) -> None:
        account = agent.definition.account()
        prices = self.markets.prices(*account.place)
        await self.workspace.market_context.refresh(prices, self.engine.symbols(account))

    async def _write_views(self) -> None:
        """In steps, since a restored home has them all to write. They wait while room is kept for exits."""
        while self.home.free_bytes() >= RESERVE_BYTES and self._reports.flush(_EVENTS_AT_ONCE):
            await asyncio.sleep(0)
        while self._stale_journals:
            if agent := self.roster.agents.get(self._stale_journals.pop()):
                agent.write_views()
            await asyncio.sleep(0)

    async def _keep_views(self) -> None:
        while True:
            self._logged.clear()
            await self._write_views()
            await self._logged.wait()
            await asyncio.sleep(_VIEW_DELAY_SECONDS)
