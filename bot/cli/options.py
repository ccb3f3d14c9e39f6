"""Arguments and options that several groups of commands take."""

from typing import Annotated

import typer

from bot.locations import find_home


def agent_names() -> list[str]:
    """For Tab. It reads folder names only, so it needs no running desk."""
    return find_home().agent_names()


AgentName = Annotated[
    str, typer.Argument(help="The agent, as `signaldesk agent list` names it.", autocompletion=agent_names)
]
NewSession = Annotated[bool, typer.Option("--new-session", help="Begin a new session first.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Confirm without asking.")]
