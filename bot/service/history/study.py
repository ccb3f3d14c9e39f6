"""One replay or verdict, from its inputs to its result."""

import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

from bot.service.history import Progress
from bot.service.history.candles import read_candles, spans_needed
from bot.service.history.model_bill import Forecast, forecast
from bot.settings import Settings
from engine.candles.series import CandleSeries, borrowed_note
from engine.clock import Clock, SystemClock
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.home import Home
from engine.money import ZERO
from engine.storage.reading import one_moment
from engine.symbols import resolve
from sessions.agents.config import AgentConfig, Definition
from sessions.agents.file import read_agent, validate_settings
from sessions.deciders import Decider
from sessions.deciders.pool import DeciderPool
from sessions.models.providers import provider_of, providers_in
from sessions.models.reply_cache import ReplyCache
from sessions.replays.replay import DEFAULT_DELAY, History, Replay, ReplayResult
from sessions.verdict.cases import history_case, record_case, replayed
from sessions.verdict.results import Verdict
from sessions.verdict.store import save_verdict
from sessions.verdict.trial import Case, judge
from sessions.workspace import Workspace

__all__ = ["History", "ReplayResult", "Study", "agent_to_replay"]
log = logging.getLogger(__name__)
AGENT_NAME = "replay"


def agent_to_replay(path: Path | None) -> Definition:
    if path is None:
        return Definition(AGENT_NAME, AgentConfig(decider="rules", market="futures"), "")
    return read_agent(path / "agent.md" if path.is_dir() else path, AGENT_NAME, None)


def _as_traded(case: Case, series: Mapping[str, CandleSeries]) -> dict[str, CandleSeries]:
    """A record's trades may be another exchange's, where a coin has another name."""
    names = {one.symbol: resolve(one.symbol, series) for one in case.trades}
    return {traded: series[name].named(traded) for traded, name in names.items() if name}


@dataclass
class Study:
    settings: Settings
    progress: Progress
    candles: Path | None = None  # with them, nothing is fetched
    delay: timedelta = DEFAULT_DELAY
    allowance: Callable[[Forecast], Decimal] = lambda expected: ZERO  # how many USD the model may cost
    clock: Clock = field(default_factory=SystemClock)
    warn: Callable[[str], None] = log.warning
    exchange: str | None = None  # in the place of the agent's own
    replies: ReplyCache | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.exchange is not None:
            self.exchange = validate_settings({"exchange": self.exchange}).exchange

    async def replay(
        self, definition: Definition, history: History | None, home: Home | None = None
    ) -> ReplayResult:
        definition = self.placed(definition)
        if self.candles:
            series = self._from_files(self.candles, definition.config)
        elif history:
            series = await self.series(self.case(definition, history), controls=False)
        else:
            raise UserError(
                "Give an export or a channel. A market agent needs --candles and --agent instead."
            )
        decider, costs = self._decider(definition, history, series), self.settings.costs
        run = Replay(definition, series, history, home=home, costs=costs, delay=self.delay, decider=decider)
        with closing(run):
            return await run.run(partial(self.progress, "Replaying"))

    async def verdict(
        self, definition: Definition, history: History, home: Home | None = None, *, both_ways: bool = False
    ) -> Verdict:
        """With a home, the agent's replay is kept there."""
        return self._judge(*await self.on_history(definition, history, home, both_ways=both_ways))

    async def verdict_on_record(self, name: str) -> Verdict:
        return self._judge(*await self.on_record(name))

    def case(self, definition: Definition, history: History, *, both_ways: bool = False) -> Case:
        progress = partial(self.progress, "Reading the calls")
        progress(0)
        return history_case(definition, history, self.clock.now(), both_ways=both_ways, progress=progress)

    async def on_history(
        self, definition: Definition, history: History, home: Home | None = None, *, both_ways: bool = False
    ) -> tuple[Case, dict[str, CandleSeries]]:
        definition = self.placed(definition)
        case = self.case(definition, history, both_ways=both_ways)
        series = await self.series(case, controls=True)
        if home or not series or definition.config.decider != "rules":
            case = await replayed(
                *(case, definition, history, series, self.settings.costs, self.delay),
                home=home,
                decider=self._decider(definition, history, series),
                progress=partial(self.progress, "Replaying"),
            )
        return case, series

    async def on_record(self, name: str) -> tuple[Case, dict[str, CandleSeries]]:
        """It reads through a connection of its own, whether or not the desk runs."""
        home = self.settings.home
        if not home.database.exists():
            raise UserError(f"No desk has run on {home.root} yet, so {name[:60]!r} has no record.")
        with one_moment(home.database, self.clock) as db:
            case = record_case(db, name)
        series = await self.series(case, controls=True)
        return case, series | _as_traded(case, series)

    def keep(self, verdict: Verdict, home: Home | None = None) -> Path:
        return save_verdict(home or self.settings.home, verdict)

    def placed(self, definition: Definition) -> Definition:
        return definition.with_settings(exchange=self.exchange) if self.exchange else definition

    def _judge(self, case: Case, series: Mapping[str, CandleSeries]) -> Verdict:
        progress = partial(self.progress, "Playing every call")
        return judge(case, series, self.settings.costs, self.delay, progress)

    async def series(self, case: Case, *, controls: bool) -> dict[str, CandleSeries]:
        if self.candles:
            return self._from_files(self.candles, case.config)
        wanted = spans_needed(case, self.settings.defaults, self.delay, controls=controls)
        if not wanted:
            return {}
        from bot.service.history.download import fetch_candles  # ccxt takes a second to load

        market, with_costs = case.config.market, case.config.costs == "exchange"
        exchange = self.exchange or case.config.exchange
        series = await fetch_candles(
            self.settings, market, wanted, case.now, self.progress, exchange, with_costs=with_costs
        )
        if exchange != case.config.exchange:  # a record, judged on the candles of another
            title = EXCHANGES[exchange].title
            series = {
                name: replace(one, borrowed_from=one.borrowed_from or title) for name, one in series.items()
            }
        if note := borrowed_note(series):
            self.warn(note)
        return series

    def _from_files(self, folder: Path, config: AgentConfig) -> dict[str, CandleSeries]:
        series = read_candles(folder, self.progress, self.warn, config.quote)
        if config.costs == "exchange":
            self.warn(
                "Lot sizes and funding were left out, since candle files hold neither. "
                "The exchange's fees still count. Leave out --candles to fetch them."
            )
        return series

    def _decider(
        self, definition: Definition, history: History | None, series: Mapping[str, CandleSeries]
    ) -> Callable[[Workspace], Decider]:
        providers = providers_in(self.settings)
        if definition.config.uses_model:
            provider = provider_of(providers, definition.config)
            provider.require_key()
            limit = self.allowance(forecast(definition, history, series, is_free=provider.is_free))
            self.replies = ReplyCache(self.settings.home.cache / "replies", limit)
        return partial(DeciderPool, cache=self.replies, providers=providers)
