"""The application: settings, wiring and the front ends."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import engine.moved  # noqa: F401

if TYPE_CHECKING:
    from bot.bridge.agent_client import AgentClient


def connect(name: str, home: str | Path | None = None) -> "AbstractAsyncContextManager[AgentClient]":
    """An agent of the running desk: `async with bot.connect("name") as engine: …`."""
    from bot.bridge.agent_client import connect_to_agent

    return connect_to_agent(name, home)
