"""The options and the output that `replay`, `verdict` and `demo` share."""

import shlex
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.output import print_table, print_trades, say
from bot.service.history import CANDLE_SOURCE, EXCHANGE_NAMES, MOST_DAYS
from engine.home import Home
from engine.money import signed

if TYPE_CHECKING:
    from bot.service.history.study import ReplayResult

_REASONS_SHOWN = 12
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="An empty folder for the run's journal and record.")
]
SourceArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="CHANNEL", help="Its @name or link, or the result.json of a Telegram Desktop export."
    ),
]
CandlesOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A folder of candle files. Without it, candles come from the exchange."),
]
ExchangeOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"{EXCHANGE_NAMES}. The default is the agent's, or {CANDLE_SOURCE}."),
]
AgentOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="An agent.md to trade by. Without it, built-in rules read the calls."),
]
ChatOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which chat of an export that has several.")
]
TimezoneOption = Annotated[
    str | None, typer.Option(metavar="ZONE", help="The zone of an old export, such as Europe/Berlin.")
]
DaysOption = Annotated[
    int, typer.Option(min=1, max=MOST_DAYS, metavar="N", help="How far back to read a channel.")
]
DelayOption = Annotated[
    int, typer.Option(min=0, max=86_400, metavar="SECONDS", help="From a post to the decision.")
]
SaveAgentOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Write a paper agent that follows as chosen.")
]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Accept the model's estimated cost.")]


def own_home(out: Path | None, kind: str) -> Home:
    return Home((out or Path(tempfile.mkdtemp(prefix=f"signaldesk-{kind}-"))).resolve())


def print_result(result: "ReplayResult", home: Home, agent: str) -> None:
    if result.trades:
        print_trades([trade.as_trade() for trade in result.trades])
    if result.skipped:
        reasons = Counter(reason.partition(", until ")[0][:90] for reason in result.skipped.values())
        rows = [(count, reason) for reason, count in reasons.most_common(_REASONS_SHOWN)]
        if others := len(result.skipped) - sum(count for count, _ in rows):
            rows.append((others, "Other reasons, which --json lists"))
        say("")
        print_table(["Skipped", "Why"], rows)
    bill = f", before {result.model_cost:.2f} USD of model calls" if result.model_cost else ""
    net = f"{signed(result.pnl)} {result.quote}"
    say(f"\n{result.posts} posts, {len(result.trades)} trades, net P&L {net}{bill}.\n")
    say(f"Journal:            {home.session(agent, 1) / 'journal.md'}")
    say(f"What the agent saw: {home.dumps}")
    say(f"Reports:            {home.reports}")
    folder = shlex.quote(str(home.root))
    if result.trades:
        say(f"One trade's story:  signaldesk why {result.trades[0].id} --home {folder}")
    say(f"In a browser:       signaldesk view {folder}")
