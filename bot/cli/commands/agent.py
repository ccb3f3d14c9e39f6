"""Creating, starting and stopping agents."""

from typing import Annotated, Any

import typer

from bot.bridge.client import DeskDown, Unconfirmed, call
from bot.cli.commands.desk import current_status, print_agents
from bot.cli.commands.hands import confirmed_call
from bot.cli.options import AgentName, NewSession, Yes
from bot.cli.output import JsonFlag, print_json, say
from bot.locations import find_home

app = typer.Typer()
agent = typer.Typer(help="Create, start, stop and change agents, which trade for you.", no_args_is_help=True)
app.add_typer(agent, name="agent")


@agent.command()
def new(
    name: Annotated[str, typer.Argument(help="What to call it.")],
    template: Annotated[str, typer.Option(metavar="NAME", help="What to start from.")] = "channel_follower",
    channel: Annotated[
        list[str] | None, typer.Option(metavar="CHANNEL", help="An @name, link or id. Repeat it for more.")
    ] = None,
    decider: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Who decides: claude, openai, rules (no model) or external."),
    ] = None,
) -> None:
    """Create a paper agent."""
    from bot.mcp.launch import write_mcp_json
    from bot.service.record.at_rest import new_agent

    path = new_agent(name, template, channel, decider)
    write_mcp_json(find_home(), name)
    say(f"Wrote {path}\nWith the desk running, start it from /agent or with `signaldesk agent start {name}`.")


@agent.command("list")
def list_agents(as_json: JsonFlag = False) -> None:
    """List the agents."""
    try:
        agents = call(find_home(), "agents")  # spares a running desk the listing of every trade
    except DeskDown:
        agents = current_status()["agents"]
    (print_json if as_json else print_agents)(agents)


@agent.command()
def start(
    name: AgentName,
    new_session: NewSession = False,
    confirm: Annotated[bool, typer.Option("--confirm", help="Confirm a live start without asking.")] = False,
) -> None:
    """Start an agent, or resume its session."""
    _report(start_agent(name, new_session=new_session, confirm=confirm))


@agent.command()
def pause(name: AgentName) -> None:
    """Open no more trades, but go on closing them."""
    _report(call(find_home(), "pause", name=name))


@agent.command()
def stop(name: AgentName) -> None:
    """Stop deciding; stops still guard open positions."""
    _report(call(find_home(), "stop", name=name))


@agent.command()
def add_coin(name: AgentName, coin: str, yes: Yes = False) -> None:
    """Let it trade one more coin. A live agent needs your Confirm."""
    say(confirmed_call("add_coin", yes, name=name, coin=coin))


@agent.command()
def exclude_coin(name: AgentName, coin: str) -> None:
    """Keep it out of a coin. What it holds stays."""
    say(call(find_home(), "exclude_coin", name=name, coin=coin))


@agent.command()
def rename(name: AgentName, new: str) -> None:
    """Give it a new name. Its history and limits stay with it."""
    say(call(find_home(), "rename", name=name, new=new))


@agent.command()
def copy(name: AgentName, new: str) -> None:
    """Make a paper agent with its settings, rules and lessons."""
    say(call(find_home(), "copy", name=name, new=new))


@agent.command()
def promote(
    name: AgentName, new: Annotated[str | None, typer.Argument(help="By default, NAME-live.")] = None
) -> None:
    """Copy a paper agent to trade real money. The copy waits for its start; the paper one runs on."""
    say(call(find_home(), "promote", name=name, new=new or f"{name}-live"))


@agent.command()
def archive(name: AgentName) -> None:
    """Stop it and take it off the lists. Its record stays."""
    say(f"{call(find_home(), 'archive', name=name)} `signaldesk agent restore {name}` brings it back.")


@agent.command()
def restore(
    name: Annotated[str | None, typer.Argument(help="Without it, the archive is listed.")] = None,
) -> None:
    """Bring an agent back from the archive, stopped."""
    if name is None:
        return say("\n".join(call(find_home(), "archived")) or "The archive is empty.")
    return say(call(find_home(), "restore", name=name))


def start_agent(name: str, *, new_session: bool, confirm: bool = False) -> Any:
    try:
        return call(find_home(), "start", name=name, new_session=new_session, confirmed=confirm)
    except Unconfirmed as question:
        say(str(question))
        typer.confirm("Confirm", abort=True)
        return start_agent(name, new_session=new_session, confirm=True)


def _report(summary: dict[str, Any]) -> None:
    session = f", session {summary['session']}" if summary["session"] else ""
    say(f"{summary['name']} is {summary['state']} ({summary['mode']}{session}).")
