"""What commands print: results on standard output, progress on standard error."""

import re
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from engine.money import short, signed

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
NO_AGENT = (
    "There is no agent yet. `signaldesk init` sets up your first, and `signaldesk agent new NAME` more."
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, *, aside: bool = False) -> None:
    """Control characters are shown, so that a post cannot drive the terminal."""
    typer.echo(printable(text), err=aside)


def say_how_to_call() -> None:
    """Advice names `signaldesk`, which is not on the PATH of someone who came through `make`."""
    activate = Path(sys.prefix, "bin", "activate")
    if not shutil.which("signaldesk") and activate.exists():
        say(f"For your shell to find `signaldesk`, first run: source {shlex.quote(str(activate))}")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def print_json(value: object) -> None:
    from engine.storage.encoding import to_json

    # JSON itself escapes only the first 32 control characters.
    typer.echo(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", to_json(value)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_trades(trades: Sequence[Mapping[str, Any]]) -> None:
    def amount(value: object, written: Callable[[Decimal], str] = short) -> str:
        return "-" if value is None else written(Decimal(str(value)))

    rows = [
        [
            *(trade["id"], trade["agent"], trade["mode"], trade["symbol"], trade["side"]),
            str(trade["opened_at"] or "-")[:16].replace("T", " "),
            amount(trade["entry_price"]),
            amount(trade["exit_price"]),
            trade["close_reason"] or trade["status"],
            amount(trade["pnl"], signed),
        ]
        for trade in trades
    ]
    print_table(
        ["ID", "Agent", "Mode", "Symbol", "Side", "Opened (UTC)", "Entry", "Avg exit", "State", "P&L"], rows
    )


@contextmanager
def interruptible() -> Iterator[None]:
    """Lets Ctrl-C end a question. asyncio's handler only cancels a task, which cannot happen meanwhile."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, auto_refresh=console.is_terminal, redirect_stdout=False) as progress:
        task = progress.add_task(escape(printable(label)), total=1.0)
        yield lambda share: progress.update(task, completed=share)
