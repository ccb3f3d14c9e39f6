"""Whether a channel is worth following."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import replaying
from bot.cli.options import agent_names
from bot.cli.output import JsonFlag, print_json, print_table, say
from bot.service.history import DEFAULT_DAYS
from engine.errors import UserError
from engine.money import signed

if TYPE_CHECKING:
    from sessions.verdict.results import Verdict

app = typer.Typer()


@app.command()
def verdict(
    source: replaying.SourceArgument = None,
    live: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Judge this agent's own record.", autocompletion=agent_names),
    ] = None,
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
    save_agent: replaying.SaveAgentOption = None,
    calls: Annotated[bool, typer.Option("--calls", help="List every call, and how it ended.")] = False,
) -> None:
    """Say whether a channel is worth following. The answer is follow, avoid or too early."""
    import asyncio

    from bot.cli.studies import history_of, keep_agent, study_at_terminal
    from bot.service.history.choosing import check_new_agent
    from bot.service.history.study import agent_to_replay

    if bool(source) == bool(live) or (live and agent):
        raise UserError(
            "Give an export or a channel, as in `signaldesk verdict @name`. Or give --live NAME alone."
        )
    if live and save_agent is not None:
        raise UserError("--save-agent needs an export or a channel. With --live, the agent exists already.")
    definition = agent_to_replay(agent)
    home = replaying.own_home(out, "verdict") if out else None
    with study_at_terminal(candles, delay, yes, exchange) as study:
        if save_agent is not None:
            check_new_agent(study.settings, save_agent)
        if source:
            history = history_of(study, definition, source, days, chat, timezone)
            found = asyncio.run(study.verdict(definition, history, home, both_ways=agent is None))
        else:
            found = asyncio.run(study.verdict_on_record(live or ""))
    (print_json if as_json else _print_verdict)(found)
    if calls and not as_json:
        _print_calls(found)
    say(f"Saved as {study.keep(found, home)}", aside=True)
    if save_agent is not None and found.agent_settings:
        keep_agent(study, save_agent, found.agent_settings, definition.strategy)
    elif found.agent_settings and found.verdict != "avoid":
        say("To follow it on paper, run this again with --save-agent NAME.", aside=True)
    if found.calls and not (calls or as_json):
        say("--calls lists every call, and so does `signaldesk view`.", aside=True)


def _print_verdict(found: "Verdict") -> None:
    from sessions.verdict.text import book_span, book_title, details, headline, own_result, way_line

    say(f"{headline(found)}\n")
    if own := own_result(found):
        say(f"{own}\n")
    say("".join(f"{way_line(name, way)}\n" for name, way in found.ways.items()))
    rows = [
        [
            *(book_title(found, name), book.trades, signed(book.pnl), book_span(book)),
            "-" if book.win_rate is None else f"{book.win_rate:.0%}",
            *(book.max_drawdown, signed(book.pnl_without_best)),
        ]
        for name, book in found.books.items()
    ]
    print_table(
        ["Way of trading", "Trades", "Net P&L", "Allowing for luck", "Wins", "Drawdown", "Without best"], rows
    )
    say("\n" + "\n\n".join(details(found)))


def _print_calls(found: "Verdict") -> None:
    from sessions.verdict.text import WAY_TITLES, ending_text

    rows = [
        [
            *(one.post_id, f"{one.posted_at:%Y-%m-%d %H:%M}", one.symbol, one.side, one.trade_id or "-"),
            *map(ending_text, one.ways.values()),
        ]
        for one in found.calls
    ]
    say("")
    print_table(
        [
            "Post",
            "Posted (UTC)",
            "Symbol",
            "Side",
            "Trade",
            *(WAY_TITLES[name].capitalize() for name in found.ways),
        ],
        rows,
    )
