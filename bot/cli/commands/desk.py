"""Running the desk, and asking how it stands."""

from typing import Annotated, Any

import typer

from bot.bridge.client import DeskDown, call
from bot.cli.options import AgentName
from bot.cli.output import NO_AGENT, JsonFlag, print_json, print_table, print_trades, say
from bot.locations import find_home
from engine.errors import UserError

app = typer.Typer()
_CLOSED_SHOWN = 10


@app.command()
def run() -> None:
    """Run the desk, until you press Ctrl-C."""
    import asyncio

    from bot.logs import start_logging
    from bot.settings import load_settings

    settings = load_settings()
    start_logging()
    from bot.app import run_desk

    asyncio.run(run_desk(settings))


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Show the agents and their trades."""
    found = current_status()
    if as_json:
        return print_json(found)
    print_agents(found["agents"])
    _print_troubles()
    ended = [trade for trade in found["positions"] if trade["closed_at"]]
    if trades := ended[-_CLOSED_SHOWN:] + [trade for trade in found["positions"] if not trade["closed_at"]]:
        say("")
        print_trades(trades)
    return None


@app.command()
def directive(name: AgentName, text: Annotated[list[str], typer.Argument(help="The instruction.")]) -> None:
    """Give an agent an instruction for its next decision."""
    stored = call(find_home(), "directive", name=name, text=" ".join(text))
    waits = f" It waits until {name} is started." if stored["state"] == "stopped" else ""
    say(f"Directive {stored['id']} is stored.{waits}")


@app.command()
def write_off(
    trade: str,
    price: Annotated[
        str | None, typer.Option(metavar="PRICE", help="What it is worth. By default, the last price.")
    ] = None,
) -> None:
    """End a trade whose pair is delisted. Nothing is sold."""
    ended = call(find_home(), "write_off", trade_id=trade, price=price)
    say(f"{ended['detail']}.")
    print_trades([ended])


def print_agents(agents: list[dict[str, Any]]) -> None:
    if not agents:
        return say(NO_AGENT)
    rows = [
        [one["name"], one["state"], one["mode"] or "-", one["session"] or "-", one["tick"]] for one in agents
    ]
    print_table(["Agent", "State", "Mode", "Session", "Tick"], rows)
    for agent in agents:
        if agent["error"]:
            say(f"{agent['name']}: {agent['error']}")
    return None


def _print_troubles() -> None:
    """An agent is `running` also while its feed or its prices are down."""
    try:
        troubles = call(find_home(), "live")["troubles"]
    except DeskDown:
        return  # that has been said
    except UserError as error:
        say(f"Its health is unknown. {error}", aside=True)
        return
    for check in troubles:
        say(f"{check['subject']}: {check['finding']}; {check['problem']}", aside=True)


def current_status() -> dict[str, Any]:
    """From the running desk, or else as it was stored."""
    try:
        found: dict[str, Any] = call(find_home(), "status")
    except DeskDown as down:
        from bot.service.record.at_rest import stored_status

        found = stored_status()
        say(f"{down} This is how it was left." if found["agents"] else str(down), aside=True)
    return found
