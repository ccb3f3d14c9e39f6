"""The whole flow on made-up data."""

from typing import Annotated

import typer

from bot.cli.commands.view import PortOption, serve_home
from bot.cli.output import progress_bar, say
from bot.cli.replaying import OutOption, own_home, print_result

app = typer.Typer()


@app.command()
def demo(
    serve: Annotated[bool, typer.Option(help="Serve the viewer afterwards.")] = True,
    out: OutOption = None,
    port: PortOption = None,
) -> None:
    """See the whole flow on a made-up channel, with no keys and no network."""
    from bot.service.history.demo import run_demo
    from sessions.verdict.text import headline

    say("Demo: the channel and the prices are made up. The engine and its records are real.\n")
    home = own_home(out, "demo")
    with progress_bar("Replaying") as progress:
        result, verdict = run_demo(home, "demo", progress)
    print_result(result, home, "demo")
    say(f"\nIs it worth following? {headline(verdict)}")
    say("\nNext: `signaldesk init` sets up your own paper desk, and `signaldesk run` starts it.")
    if serve:
        serve_home(home, port)
