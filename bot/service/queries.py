"""What a front end can ask of a running desk."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from bot.service import protected_posts as protected
from bot.service.channel_profit import ChannelRow, channel_rows
from bot.service.chat.notices import loudness
from bot.service.hands.results import Share, Split, report, shares
from bot.service.hands.twins import Twins, twins
from bot.service.health import followed_channels, health, hindrance_of, troubles
from bot.service.offered_tools import offered_tools
from bot.service.profit import DAY, ModeProfit, books, open_result, risk_of
from bot.service.record.moment import Live
from bot.service.runtime import Runtime
from bot.service.store import Store
from engine.candles.around_trades import keep_candles, kept_candles
from engine.errors import MarketDataError, UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.exchange import Exchange
from engine.exchanges.registry import EXCHANGES
from engine.prices import Candle
from engine.risk.guards import RiskState
from engine.secrets import scrub
from engine.storage import Event, kinds, to_json
from engine.storage.reading import Found, each_trade
from engine.trading.executors import Executor
from engine.views.currencies import currency_of
from engine.views.dumps import Dump
from engine.views.open_positions import open_result_of
from feeds.posts import Channel, Post
from sessions.agents.agent import Agent
from sessions.agents.directives import Directive
from sessions.agents.file import read_agent_text
from sessions.agents.overview import agent_summaries
from sessions.agents.roster import Unconfirmed
from sessions.agents.session_log import Session
from sessions.audit.trades_csv import trades_csv
from sessions.models.prices import price_text
from sessions.prompts import system_prompt
from sessions.ticks import skips
from sessions.ticks.log import Tick
from sessions.views.journal import JOURNAL_LENGTH, render_journal, summary
from sessions.views.snapshots import snapshot
from sessions.views.story import trade_story
from sessions.views.story_text import story_text

if TYPE_CHECKING:
    from feeds.account import AccountFeed

_Kind = TypeVar("_Kind", bound=Store)


class Queries:
    def __init__(self, runtime: Runtime) -> None:
        """A query that a part already answers is that part's own method, under the service's name for it."""
        self._runtime, self._db, self._engine = runtime, runtime.db, runtime.engine
        self._roster, self._workspace = roster, workspace = runtime.roster, runtime.workspace
        self.settings, self.home, self.clock = runtime.settings, runtime.home, runtime.db.clock
        self.refresh = runtime.refresh
        self.health, self.hindrance = partial(health, runtime), partial(hindrance_of, runtime)
        self.price_health = runtime.price_health
        self.latest_events, self.subscribe = runtime.db.latest_events, runtime.db.subscribe
        self.chain_head, self.picture = runtime.db.head, runtime.db.blob
        self.loudness = partial(loudness, runtime.db)

        self.agent_names = roster.names  # also of those whose agent.md never loaded
        self.loaded_agents: Mapping[str, Agent] = roster.agents
        self.problems: Mapping[str, str] = roster.problems
        self.unconfirmed: Mapping[str, Unconfirmed] = roster.unconfirmed
        self.directive, self.standing_rules = workspace.directives.get, workspace.directives.standing

        self.active_trades, self.find_trade = runtime.engine.ledger.active, runtime.engine.ledger.find
        self.price, self.price_is_stale = runtime.engine.price, runtime.engine.price_is_stale
        self.loss_at_stop = partial(risk_of, runtime.engine)
        self.open_result = partial(open_result, runtime.engine)

        self.session, self.sessions = workspace.sessions.get, workspace.sessions.of
        self.session_trades, self.session_result = workspace.sessions.completed, workspace.sessions.realised
        self.session_ticks, self.session_summary = workspace.ticks.of_session, partial(summary, workspace)
        self.tick, self.find_tick = workspace.ticks.get, workspace.ticks.find
        self.tool_calls, self.model_usage = workspace.ticks.calls, workspace.model_calls.usage

        self.followed_channels = partial(followed_channels, runtime)
        self.find_channel, self.feed_health = workspace.posts.channels.find, workspace.posts.channels.health
        self.post = workspace.posts.version
        self.protected_posts = partial(protected.protected_posts, workspace)
        self.protected_posts_of_trade = partial(protected.protected_posts_of_trade, workspace)
        self.unquoted = partial(protected.unquoted, workspace)

    def store(self, kind: type[_Kind]) -> _Kind:
        return kind(self._db)

    @property
    def has_account(self) -> bool:
        return self._runtime.account_feed is not None

    def account(self) -> "AccountFeed":
        if self._runtime.account_feed is None:
            raise UserError("Reading history needs the Telegram account. Run `signaldesk login`.")
        return self._runtime.account_feed

    def agent(self, name: str) -> Agent:
        if name not in self._roster.agents:
            self.refresh()
        return self._roster.get(name)

    def agents(self) -> list[dict[str, Any]]:
        self.refresh()
        return agent_summaries(self._db, self._roster.names(), self._roster.problems)

    async def status(self) -> dict[str, Any]:
        stored = await self._runtime.read(lambda db: {one.id: one.as_trade() for one in each_trade(db)})
        priced = {one.id: self._engine.trade(one) for one in self._engine.ledger.active()}
        return {"agents": self.agents(), "positions": list((stored | priced).values())}

    def briefing(self, name: str) -> dict[str, Any]:
        """What an outside client needs to decide for the agent."""
        definition, rules = self.agent(name).definition, self.standing_rules(name)
        return {"system_prompt": system_prompt(definition, rules), "tools": offered_tools(definition)}

    def risk(self, name: str) -> RiskState:
        return self._engine.guards.state(self.agent(name).definition.account())

    def quote(self, name: str) -> str:
        return self._exchange(name).quote

    def currency(self, name: str) -> str:
        """The unit of the agent's equity and results, which can span exchanges."""
        return currency_of(self._db, self.agent(name).definition.config.mode, name)

    def exchange_title(self, name: str) -> str:
        return self._exchange(name).title

    def _exchange(self, name: str) -> Exchange:
        """A late notice can be about an agent that is gone."""
        agent = self.loaded_agents.get(name)
        return EXCHANGES[agent.definition.account().exchange if agent else DEFAULT_EXCHANGE]

    def lacks_model(self, name: str) -> bool:
        config = self.agent(name).definition.config
        return config.uses_model and bool(self._runtime.deciders.provider(config).obstacle)

    def model_price(self, name: str) -> str:
        config = self.agent(name).definition.config
        return price_text(config, is_free=self._runtime.deciders.provider(config).is_free)

    def agent_file(self, name: str) -> str:
        return scrub(read_agent_text(self.home.agent_file(name)))

    def channels_asked_for(self, name: str) -> Sequence[str]:
        """With those that still wait for Confirm, which the next edit must not drop."""
        waiting = self.unconfirmed.get(name)
        return (waiting.definition if waiting else self.agent(name).definition).chosen

    def directives(self, name: str) -> list[Directive]:
        store = self._workspace.directives
        found = (*store.pending(name), *store.standing(name), *store.recent(name))
        return list({one.id: one for one in found}.values())

    def lessons(self, name: str) -> Sequence[str]:
        return self._workspace.learnings(name).all()

    def trade(self, trade_id: str) -> Executor:
        executor = self._engine.ledger.find(trade_id)
        if executor is None:
            raise UserError(f"There is no trade {trade_id[:40]!r}. `signaldesk status` lists them.")
        return executor

    def is_fully_priced(self, name: str) -> bool:
        return not open_result_of(self._engine, self.active_trades(name)).stale

    def live(self) -> Live:
        fresh = (trade for trade in self.active_trades() if not self.price_is_stale(trade))
        prices = {trade.id: price for trade in fresh if (price := self.price(trade))}
        problems = dict(self.problems)
        return Live(prices, self.agent_names(), problems, troubles(self._runtime), self._engine.costs)

    async def past_trade_ids(self) -> list[str]:
        sql = "SELECT id FROM executors WHERE closed_at NOT NULL ORDER BY closed_at DESC, seq DESC"
        return await self._runtime.read(lambda db: [row["id"] for row in db.rows(sql)])

    async def trades_csv(self) -> bytes:
        return await self._runtime.read(lambda db: trades_csv(protected.unquoted_trades(db)))

    async def story(self, trade: Executor) -> str:
        return await self._runtime.read(
            lambda db: story_text(trade_story(db, trade.id), quote_protected=False)
        )

    def status_behind(self, trade: Executor) -> Dump | None:
        """None also if it holds protected posts."""
        dump_id = self.tick(trade.tick_id).dump_id if trade.tick_id else None
        if not dump_id or self.protected_posts(trade.tick_id):
            return None
        return self._workspace.dumps.get(dump_id)

    async def candles(self, trade: Executor) -> Sequence[Candle]:
        candles = kept_candles(self._db, trade.id)
        try:
            candles = await keep_candles(self._db, self._engine.prices(trade), trade) or candles
        except MarketDataError:
            if not candles:
                raise
        if not candles:
            raise UserError(f"The exchange has no candles of {trade.symbol} for that time.")
        return candles

    async def profit(self, shape: Callable[[list[ModeProfit]], Found]) -> Found:
        """Sums grow with history as the reading does, so `shape` runs in its thread too."""
        return await self._runtime.read(lambda db: shape(books(db)))

    async def profit_by_channel(self, shape: Callable[[list[ChannelRow]], Found]) -> Found:
        return await self._runtime.read(lambda db: shape(channel_rows(db)))

    async def profit_shares(self, split: Split) -> list[Share]:
        return await self._runtime.read(lambda db: shares(db, split))

    async def twins(self) -> list[Twins]:
        return await self._runtime.read(twins)

    async def profit_report(self) -> dict[str, Any]:
        return await self._runtime.read(report)

    def profit_of_day(self, start: datetime) -> list[ModeProfit]:
        return [book.during(start, DAY) for book in books(self._db, since=start)]

    def count_in_day(self, kind: str, start: datetime, day_ended: Event) -> int:
        # The log is read from the end of the day before, so that this takes no longer in a year.
        earlier = next(
            (one.seq for one in self.latest_events(None, "day_ended", 9) if one.seq < day_ended.seq), 0
        )
        sql = "SELECT * FROM events WHERE seq > ? AND kind = ? AND at >= ? AND at < ?"
        events = [*map(Event.from_row, self._db.rows(sql, earlier, kind, start, start + DAY))]
        return len(skips.standing(self._db, events) if kind == "skip" else events)

    def latest_skips(self, name: str, limit: int) -> list[Event]:
        return skips.latest_skips(self._db, name, limit)

    def skip_stands(self, skip: Event) -> bool:
        return bool(skips.standing(self._db, [skip]))

    def journal_file(self, session: Session, state: str) -> str:
        ticks = self.session_ticks(session.agent, session.number, JOURNAL_LENGTH)
        if any(self.protected_posts(tick.id) for tick in ticks):
            raise UserError(protected.WITHHELD)
        return scrub(render_journal(self._workspace, session, state))

    def snapshot_file(self, tick: Tick) -> str:
        if self.protected_posts(tick.id):
            raise UserError(protected.WITHHELD)
        return scrub(to_json(snapshot(self._workspace, tick), indent=1))

    def channels(self, joined: Sequence[Channel] = ()) -> list[Channel]:
        """Those that the desk has seen, and these."""
        channels = {channel.id: channel for channel in (*self._workspace.posts.channels.known(), *joined)}
        return sorted(channels.values(), key=lambda channel: channel.title.casefold())

    def reference(self, channel: Channel) -> str:
        """Its name, unless that name is pinned to a channel that had it earlier."""
        pinned = self.find_channel(channel.label.lower())
        return channel.label.lower() if pinned is None or pinned.id == channel.id else str(channel.id)

    def latest_posts(self, references: Sequence[str]) -> list[Post]:
        channels = dict.fromkeys(filter(None, map(self.find_channel, references)))
        posts = [post for channel in channels for post in self._workspace.posts.window(channel.id)]
        return sorted(posts, key=lambda post: (post.posted_at, post.number), reverse=True)

    def outcome(self, name: str, post: Post) -> tuple[list[str], str | None]:
        """What an agent made of the post: the results of its trades, and its last reason to skip it."""
        versions = {one.version_id for one in self._workspace.posts.versions(post.channel.id, post.number)}
        calls = self._workspace.ticks.recent_commands(name, 200)
        skipped = (event.facts(kinds.Skip) for event in self.latest_events(name, "skip", 200))
        reasons = (self.unquoted(one.tick_id, one.reason) for one in skipped if one.version_id in versions)
        results = [call.result for call in calls if call.trade_id and call.version_id in versions]
        return results, next(reasons, None)
