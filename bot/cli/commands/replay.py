"""Replaying history."""

import typer

from bot.cli import replaying
from bot.cli.output import JsonFlag, print_json, say
from bot.service.history import DEFAULT_DAYS

app = typer.Typer()


@app.command()
def replay(
    source: replaying.SourceArgument = None,
    candles: replaying.CandlesOption = None,
    agent: replaying.AgentOption = None,
    chat: replaying.ChatOption = None,
    timezone: replaying.TimezoneOption = None,
    days: replaying.DaysOption = DEFAULT_DAYS,
    delay: replaying.DelayOption = 5,
    out: replaying.OutOption = None,
    yes: replaying.YesFlag = False,
    as_json: JsonFlag = False,
    exchange: replaying.ExchangeOption = None,
) -> None:
    """Trade a channel's past calls, and list every trade.

    An agent that follows no channel is replayed with --agent and --candles alone.
    """
    import asyncio

    from bot.cli.studies import history_of, study_at_terminal
    from bot.service.history.study import agent_to_replay

    definition = agent_to_replay(agent)
    with study_at_terminal(candles, delay, yes, exchange) as study:
        history = history_of(study, definition, source, days, chat, timezone) if source else None
        home = replaying.own_home(out, "replay")
        result = asyncio.run(study.replay(definition, history, home))
    if as_json:
        return print_json(result.as_json() | {"home": str(home.root)})
    replaying.print_result(result, home, definition.name)
    if history:
        say("History holds no deleted post and only the last edit of each, so it flatters a channel.")
    return None
