"""Whether a channel is worth following."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import replaying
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
    live: Annotated[str | None, typer.Option(metavar="NAME", help="Judge this agent's own record.")] = None,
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
    """Judge a channel against control books: follow, avoid or too early."""
    import asyncio

    from bot.cli.studies import history_of, study_at_terminal
    from bot.service.history.study import agent_to_replay

    if bool(source) == bool(live) or (live and agent):
        raise UserError("Give an export or a channel, with or without --agent. Or give --live NAME alone.")
    home = replaying.own_home(out, "verdict") if out else None
    with study_at_terminal(candles, delay, yes, exchange) as study:
        if source:
            definition = agent_to_replay(agent)
            history = history_of(study, definition, source, days, chat, timezone)
            found = asyncio.run(study.verdict(definition, history, home))
        else:
            found = asyncio.run(study.verdict_on_record(live or ""))
    (print_json if as_json else _print_verdict)(found)
    say(f"Saved as {study.keep(found, home)}", aside=True)


def _print_verdict(found: "Verdict") -> None:
    from sessions.verdict.text import book_span, details, headline

    say(f"{headline(found)}\n")
    rows = [
        [
            *(name, book.trades, signed(book.pnl), book_span(book)),
            "-" if book.win_rate is None else f"{book.win_rate:.0%}",
            *(book.max_drawdown, signed(book.pnl_without_best)),
        ]
        for name, book in found.books.items()
    ]
    print_table(["Book", "Trades", "Net P&L", "95% interval", "Wins", "Drawdown", "Without best"], rows)
    say("\n" + "\n\n".join(details(found)))
