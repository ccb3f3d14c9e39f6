"""Attaching Claude Code, or another MCP client, to an agent."""

import gc

import typer

from bot.bridge.client import call
from bot.cli.commands.agent import start_agent
from bot.cli.options import AgentName, NewSession
from bot.cli.output import say
from bot.locations import find_home
from engine.errors import UserError

app = typer.Typer()


@app.command()
def mcp(name: AgentName, new_session: NewSession = False) -> None:
    """Serve an agent's tools to an MCP client, over stdio."""
    home = find_home()
    if name not in home.agent_names():
        raise UserError(f"{home.root} has no agent {name[:60]!r}. `signaldesk agent list` names them.")
    gc.disable()  # clients wait only a moment for the handshake, and imports leave nothing to collect
    import asyncio

    from bot.bridge.agent_client import AgentClient
    from bot.mcp.forwarder import Forwarder
    from bot.mcp.server import serve_stdio

    gc.freeze()
    gc.enable()
    asyncio.run(serve_stdio(Forwarder(AgentClient(name, home), new_session=new_session)))


@app.command()
def claude(name: AgentName, new_session: NewSession = False) -> None:
    """Let Claude Code decide for an agent. It gets the agent's strategy and tools, and no others."""
    from bot.mcp.claude_code import become_claude, find_claude

    home, program = find_home(), find_claude()
    agent = start_agent(name, new_session=True) if new_session else call(home, "agent", name=name)
    if agent["session"] is None:
        raise UserError(f"{name} has no session. Start one with `signaldesk claude {name} --new-session`.")
    if agent["state"] != "running":
        say(
            f"{name} is {agent['state']}, so entries are refused until `signaldesk agent start {name}`.",
            aside=True,
        )
    become_claude(program, home, name, call(home, "briefing", name=name)["system_prompt"])
