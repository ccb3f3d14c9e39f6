"""Reruns for another process: through the running desk, or else on the stored record."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from bot.bridge.agent_client import AgentClient
from bot.bridge.client import DeskDown
from bot.lost_record import refuse_lost_record
from bot.settings import Settings, revealed
from engine.clock import SystemClock
from engine.errors import UserError
from engine.risk.gate import Engine
from engine.storage import Database
from engine.trading.broker import no_broker
from sessions.agents.config import AgentConfig, Definition
from sessions.agents.file import read_agent
from sessions.audit.record import require_record
from sessions.deciders.pool import DeciderPool
from sessions.rerun import Changes, Estimate, Replayed, Reruns
from sessions.workspace import Workspace

_TICK_SECONDS = 3600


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


@dataclass(frozen=True, slots=True)
class DeskReruns:
    """A tick a call, so that the desk spends nothing more once the caller has gone."""

    agent: AgentClient
    changes: Changes

    async def estimate(self, choice: Choice) -> Estimate:
        return TypeAdapter(Estimate).validate_python(
            await self._call("rerun_estimate", choice=asdict(choice))
        )

    async def replay(self, tick_id: int) -> Replayed:
        return TypeAdapter(Replayed).validate_python(await self._call("rerun_tick", tick_id=tick_id))

    async def _call(self, method: str, **params: Any) -> Any:
        return await self.agent.call(
            method, wait_seconds=_TICK_SECONDS, changes=asdict(self.changes), **params
        )


@asynccontextmanager
async def open_reruns(
    settings: Settings, name: str, changes: Changes
) -> AsyncIterator[LocalReruns | DeskReruns]:
    agent, home = AgentClient(name, settings.home), settings.home
    if await _desk_is_up(agent):
        yield DeskReruns(agent, changes)
        return
    refuse_lost_record(home)
    require_record(home)
    with closing(Database(home.database, SystemClock())) as db:
        definition = _definition(settings, db, name)
        workspace = Workspace(Engine(db, no_broker), None)
        deciders = DeciderPool(workspace, revealed(settings.anthropic_api_key), settings.anthropic_base_url)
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


async def _desk_is_up(agent: AgentClient) -> bool:
    try:
        await agent.call("agent")
    except DeskDown:
        return False
    return True
