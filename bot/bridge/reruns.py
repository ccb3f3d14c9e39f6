"""Reruns for another process: through the running desk, or else on the stored record."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from bot.bridge.agent_client import AgentClient
from bot.bridge.client import DeskDown
from bot.service.record.reruns import Choice, LocalReruns, stored_reruns
from bot.service.values import Changes, Estimate, Replayed
from bot.settings import Settings

_TICK_SECONDS = 3600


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
    agent = AgentClient(name, settings.home)
    try:
        await agent.call("agent")
    except DeskDown:
        async with stored_reruns(settings, name, changes) as reruns:
            yield reruns
    else:
        yield DeskReruns(agent, changes)
