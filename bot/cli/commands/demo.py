"""The whole flow on made-up data."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.commands.view import PortOption, serve_home
from bot.cli.output import progress_bar, say
from bot.cli.replaying import OutOption, own_home, print_result

if TYPE_CHECKING:
    from engine.candles.series import CandleSeries
    from sessions.replays.replay import History, Replay, ReplayResult
    from sessions.verdict.results import Verdict

app = typer.Typer()


@app.command()
def demo(
    serve: Annotated[bool, typer.Option(help="Serve the viewer afterwards.")] = True,
    out: OutOption = None,
    port: PortOption = None,
) -> None:
    """See the whole flow on a made-up channel, with no keys and no network."""
    from sessions.agents.config import AgentConfig, Definition
    from sessions.replays.demo import demo_history, demo_series
    from sessions.replays.replay import Replay
    from sessions.verdict.store import save_verdict
    from sessions.verdict.text import headline

    say("Demo: the channel and the prices are made up. The engine and its records are real.\n")
    series, home = demo_series(), own_home(out, "demo")
    definition = Definition("demo", AgentConfig(decider="rules"), "")
    history = demo_history(series)
    print_result(_run(Replay(definition, series, history, home=home)), home, definition.name)
    verdict = _verdict_on(history, series)
    save_verdict(home, verdict)
    say(f"\nIs it worth following? {headline(verdict)}")
    say("\nNext: `signaldesk init` sets up your own paper desk, and `signaldesk run` starts it.")
    if serve:
        serve_home(home, port)


def _run(run: "Replay") -> "ReplayResult":
    import asyncio
    from contextlib import closing

    with closing(run), progress_bar("Replaying") as progress:
        return asyncio.run(run.run(progress))


def _verdict_on(history: "History", series: "dict[str, CandleSeries]") -> "Verdict":
    """On the posts as first written, with the default agent and costs."""
    import asyncio
    from dataclasses import replace

    from bot.history.study import agent_to_replay
    from engine.clock import SystemClock
    from engine.simulated.fills import DEFAULT_COSTS
    from sessions.replays.replay import DEFAULT_DELAY
    from sessions.verdict.cases import history_case, replayed
    from sessions.verdict.trial import judge

    first_written = [replace(one, photo=None) for one in history.messages if not one.edited_at]
    definition, history = agent_to_replay(None), replace(history, messages=first_written)
    case = history_case(definition, history, SystemClock().now())
    case = asyncio.run(replayed(case, definition, history, series, DEFAULT_COSTS, DEFAULT_DELAY))
    return judge(case, series, DEFAULT_COSTS, DEFAULT_DELAY)
