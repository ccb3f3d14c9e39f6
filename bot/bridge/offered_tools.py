"""An agent's tools, as they are listed to an outside client."""

from typing import Any

from sessions.agents.config import Definition
from sessions.toolbox.calls import tools_of


def offered_tools(definition: Definition) -> list[dict[str, Any]]:
    return [
        {"name": spec.name, "description": spec.description, "input_schema": spec.input_schema}
        for spec in tools_of(definition)
    ]
