"""Hands one agent's tool calls to the running desk. It holds no trading state."""

import asyncio
import logging
from typing import Any

from bot.bridge.agent_client import AgentClient
from bot.bridge.client import DeskDown, Unconfirmed
from engine.errors import UserError

log = logging.getLogger(__name__)
_LISTING_SECONDS = 1.0


class Forwarder:
    def __init__(self, agent: AgentClient, *, new_session: bool = False) -> None:
        self._agent = agent
        self._owes_session = new_session
        self._start_failure: UserError | None = None
        self._starting = asyncio.Lock()

    async def tools(self) -> list[dict[str, Any]]:
        try:
            briefing = await self._agent.call("briefing", wait_seconds=_LISTING_SECONDS)
        except UserError as error:
            log.warning("%s", error)
            return await asyncio.to_thread(_tools_on_file, self._agent)
        tools: list[dict[str, Any]] = briefing["tools"]
        return tools

    async def call(self, tool: str, args: object) -> dict[str, Any]:
        """A call that was meant for a new session is not made in the old one."""
        try:
            await self.start_session()
            if failure := self._start_failure:
                self._start_failure = None
                raise failure
            if self._owes_session:
                raise DeskDown(self._agent.home)
            result: dict[str, Any] = await self._agent.call("call_tool", tool=tool, args=args)
        except UserError as error:
            return {"is_error": True, "content": [{"type": "text", "text": str(error)}]}
        return result

    async def start_session(self) -> None:
        """Starts the session that was asked for, once, as soon as there is a desk to ask."""
        async with self._starting:
            if not self._owes_session:
                return
            name = self._agent.name
            try:
                await self._agent.call("start", new_session=True)
            except DeskDown:
                return
            except Unconfirmed:
                self._start_failure = UserError(
                    f"No new session was started: {name} trades real money, so its owner must confirm, "
                    f"from /agent in Telegram or with `signaldesk agent start {name} --new-session`."
                )
            except UserError as error:
                self._start_failure = UserError(f"No new session was started: {error}")
            self._owes_session = False


def _tools_on_file(agent: AgentClient) -> list[dict[str, Any]]:
    from bot.service.offered_tools import tools_on_file

    return tools_on_file(agent.home, agent.name)
