"""An agent's tools, as they are listed to an outside client."""

from typing import Any

from bot.settings import load_settings
from engine.home import Home
from sessions.agents.config import Definition
from sessions.agents.file import read_agent
from sessions.toolbox.calls import tools_of


def offered_tools(definition: Definition) -> list[dict[str, Any]]:
    return [
        {"name": spec.name, "description": spec.description, "input_schema": spec.input_schema}
        for spec in tools_of(definition)
    ]


def tools_on_file(home: Home, name: str) -> list[dict[str, Any]]:
    return offered_tools(read_agent(home.agent_file(name), name, load_settings().defaults))
