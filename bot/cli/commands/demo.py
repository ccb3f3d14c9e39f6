"""The whole flow on made-up data."""

from typing import Annotated

import typer

from bot.cli.commands.view import PortOption, serve_home
from bot.cli.output import progress_bar, say, say_how_to_call
from bot.cli.replaying import OutOption, own_home, print_result
from engine.money import signed

app = typer.Typer()


@app.command()
def demo(
    serve: Annotated[bool, typer.Option(help="Serve the viewer afterwards.")] = True,
    out: OutOption = None,
    port: PortOption = None,
) -> None:
    """Watch it trade a made-up channel, with no keys and no network."""
    from bot.service.history.demo import followed_calls, run_demo
    from sessions.verdict.text import headline
    from sessions.views.story_text import follow_up_text, outcome, plan_lines

    say("Demo: the channel and the prices are made up. The engine and its records are real.\n")
    home = own_home(out, "demo")
    with progress_bar("Replaying") as progress:
        result, verdict = run_demo(home, "demo", progress)
    print_result(result, home, "demo")
    for trade in followed_calls(home):
        say(f"\n{trade.id}, {trade.label} {trade.symbol}, from its first post to its last:")
        steps = [f"Follow-up, {follow_up_text(trade, one)}." for one in trade.revisions]
        end = trade.detail or f"{outcome(trade)}: {signed(trade.pnl())} {trade.quote}"
        for line in (*plan_lines(trade), *steps, f"{end}."):
            say(f"  {line}")
    say(f"\nIs it worth following? {headline(verdict)}")
    say("\nNext: `signaldesk init` sets up your own paper desk, and `signaldesk run` starts it.")
    say_how_to_call()
    if serve:
        serve_home(home, port)
