"""Deciding stored ticks again. Only the model calls are added to the record."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from bot.lost_record import refuse_lost_record
from bot.settings import Settings
from engine.clock import SystemClock
from engine.errors import UserError
from engine.risk.gate import Engine
from engine.storage import Database
from engine.trading.broker import no_broker
from sessions.agents.config import AgentConfig, Definition
from sessions.agents.file import read_agent
from sessions.audit.record import require_record
from sessions.deciders.pool import DeciderPool
from sessions.models.providers import providers_in
from sessions.rerun import Changes, Estimate, Replayed, Reruns
from sessions.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Choice:
    """The tick with this number, or else the last ones."""

    last: int = 1
    tick: int | None = None
    session: int | None = None


@dataclass(frozen=True, slots=True)
class LocalReruns:
    reruns: Reruns

    async def estimate(self, choice: Choice) -> Estimate:
        if choice.tick is None:
            return self.reruns.estimate(self.reruns.last(choice.last))
        return self.reruns.estimate(self.reruns.numbered(choice.tick, choice.session))

    async def replay(self, tick_id: int) -> Replayed:
        return await self.reruns.replay(tick_id)


@asynccontextmanager
async def stored_reruns(settings: Settings, name: str, changes: Changes) -> AsyncIterator[LocalReruns]:
    """For a home on which no desk runs."""
    refuse_lost_record(settings.home)
    require_record(settings.home)
    with closing(Database(settings.home.database, SystemClock())) as db:
        definition = _definition(settings, db, name)
        workspace = Workspace(Engine(db, no_broker), None)
        deciders = DeciderPool(workspace, providers=providers_in(settings))
        try:
            yield LocalReruns(Reruns(workspace, deciders, definition, changes))
        finally:
            await deciders.close()


def _definition(settings: Settings, db: Database, name: str) -> Definition:
    """A replay's home has no agent.md, only the settings that were in force."""
    if name in settings.home.agent_names():
        return read_agent(settings.home.agent_file(name), name, settings.defaults)
    row = db.row("SELECT config, strategy FROM agents WHERE id = ?", name)
    if row is None:
        raise UserError(f"There is no agent {name[:60]!r}. `signaldesk agent list` names them.")
    return Definition(
        name, AgentConfig.model_validate_json(row["config"]), row["strategy"], settings.defaults
    )
