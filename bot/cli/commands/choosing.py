"""Choosing among channels, and among the settings for one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import replaying
from bot.cli.output import JsonFlag, print_json, print_table, say
from bot.service.history import DEFAULT_DAYS
from engine.errors import UserError

if TYPE_CHECKING:
    from sessions.choosing.results import Comparison, Tuning

app = typer.Typer()


@app.command()
def compare(
    sources: Annotated[
        list[str], typer.Argument(metavar="CHANNEL", help="Two or more: @names, exports, or agents' names.")
    ],
    candles: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A folder of candle files for all, or one for each, in order."),
    ] = None,
    agent: replaying.AgentOption = None,
    timezone: replaying.TimezoneOption = None,
    days: replaying.DaysOption = DEFAULT_DAYS,
    delay: replaying.DelayOption = 5,
    yes: replaying.YesFlag = False,
    exchange: replaying.ExchangeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Rank several channels or agents, allowing for luck."""
    import asyncio

    from bot.cli.studies import history_of, study_at_terminal
    from bot.service.history import choosing
    from bot.service.history.study import agent_to_replay

    if len(sources) < 2 or len(set(sources)) < len(sources):
        raise UserError("Give two or more different exports, channels or agents. `verdict` judges one.")
    if candles and len(candles) not in (1, len(sources)):
        raise UserError(f"Give --candles once for all, or {len(sources)} times, in the same order.")
    rivals = []
    for place, source in enumerate(sources):
        with study_at_terminal(
            candles[place % len(candles)] if candles else None, delay, yes, exchange
        ) as study:
            say(f"Judging {source}", aside=True)
            definition, is_agent = agent_to_replay(agent), choosing.has_agent(study.settings, source)
            history = None if is_agent else history_of(study, definition, source, days, None, timezone)
            judged = choosing.rival_for(
                study, source, definition, history, rivals=len(sources), both_ways=not agent
            )
            rivals.append(asyncio.run(judged))
    found = choosing.compare(rivals)
    (print_json if as_json else _print_comparison)(found)
    say(f"Saved as {choosing.keep(study, found)}", aside=True)


@app.command()
def tune(
    source: Annotated[str, typer.Argument(metavar="CHANNEL", help="Its @name or link, or an export.")],
    candles: replaying.CandlesOption = None,
    agent: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An agent.md with the starting settings.")
    ] = None,
    chat: replaying.ChatOption = None,
    timezone: replaying.TimezoneOption = None,
    days: replaying.DaysOption = DEFAULT_DAYS,
    delay: replaying.DelayOption = 5,
    save_agent: replaying.SaveAgentOption = None,
    exchange: replaying.ExchangeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Look for better settings for a channel. They are tried on earlier calls, and checked on later ones."""
    import asyncio

    from bot.cli.studies import history_of, keep_agent, study_at_terminal
    from bot.service.history import choosing
    from bot.service.history.study import agent_to_replay

    with study_at_terminal(candles, delay, yes=False, exchange=exchange) as study:
        if save_agent is not None:
            choosing.check_new_agent(study.settings, save_agent)
        definition = agent_to_replay(agent)
        history = history_of(study, definition.with_settings(images=False), source, days, chat, timezone)
        found = asyncio.run(choosing.tuning(study, definition, history))
    (print_json if as_json else _print_tuning)(found)
    say(f"Saved as {choosing.keep(study, found)}", aside=True)
    if save_agent is not None:
        keep_agent(study, save_agent, found.agent_settings, definition.strategy)


def _print_comparison(found: "Comparison") -> None:
    from sessions.choosing.text import echo_lines
    from sessions.verdict.text import WAY_TITLES, answer_text, per_call_span, percent

    say(f"{found.next_step}\n")
    rows = [
        [
            *(place, one.name, answer_text(one.verdict), WAY_TITLES[one.way], one.calls),
            *((percent(one.per_call.mean), per_call_span(one.per_call)) if one.calls else "--"),
        ]
        for place, one in enumerate(found.channels, 1)
    ]
    print_table(["#", "Name", "Verdict", "Better way", "Traded", "A call", "Allowing for luck"], rows)
    say("")
    say("\n".join(echo_lines(found)))


def _print_tuning(found: "Tuning") -> None:
    from sessions.choosing.text import chosen_lines, method_line, tuning_figures
    from sessions.verdict.text import per_call_span, percent

    say(f"{found.reason}\n{found.next_step}\n")
    say(f"{method_line(found)}\n")
    rows = [[name, percent(one.mean), per_call_span(one)] for name, one in tuning_figures(found).items()]
    print_table(["", "A call", "Allowing for luck"], rows)
    say(f"\nThe choice{'' if found.held else ', which did not hold'}:")
    for line in chosen_lines(found):
        say(f"  {line}")
