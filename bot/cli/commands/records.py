"""The owner's data: exporting, copying and packing it."""

import re
import sys
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import agent_names
from bot.cli.output import printable, say
from bot.locations import writing
from engine.clock import SystemClock
from engine.errors import UserError

app = typer.Typer()


@app.command()
def export(
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this agent's trades.", autocompletion=agent_names)
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Instead of standard output.")] = None,
) -> None:
    """Write your trades as CSV, for a spreadsheet."""
    from bot.service.record.homes import recorded_home, stored_trades
    from bot.service.values import trades_csv

    trades = stored_trades(home := recorded_home(), agent)
    if out is None and sys.stdout.isatty():
        return say(trades_csv(trades).decode("utf-8-sig").replace("\r\n", "\n").rstrip())
    if out is None:
        # A pipe often ends on a terminal too. Row ends and NULs drive nothing there.
        text = re.sub("[^\r\0]+|\r(?!\n)", lambda part: printable(part[0]), trades_csv(trades).decode())
        return typer.echo(text.encode(), nl=False)
    if out.resolve().is_relative_to(home.data.parent):
        raise UserError(f"{out} is inside the desk's own record. Write it somewhere else.")
    with writing(out, fix=""):
        out.write_bytes(trades_csv(trades))
    return say(f"Wrote {out}. Trades: {len(trades):,}.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The .tar.gz to write, or a folder for it.")] = Path(),
    with_keys: Annotated[
        bool, typer.Option("--with-keys", help="Add the home's .env and the Telegram login.")
    ] = False,
) -> None:
    """Copy your agents and records to one file. The desk may be running."""
    from bot.service.record.homes import back_up_home

    if file.is_dir():
        file /= f"signaldesk-backup-{SystemClock().now():%Y%m%d-%H%M%S}.tar.gz"
    secrets = back_up_home(file, with_keys=with_keys)
    say(f"Wrote {file} ({_size(file.stat().st_size)}).")
    if secrets:
        say(f"It holds {' and '.join(secrets)}: whoever has it can use those accounts.")
    else:
        why = "the home has none" if with_keys else "--with-keys adds them"
        say(f"It holds no keys and no Telegram login; {why}.")
    say("To restore it, unpack it into an empty folder and point SIGNALDESK_HOME there.")


@app.command()
def archive(
    before: Annotated[str, typer.Option(metavar="DATE", help="The first UTC day to leave, as 2026-03-01.")],
) -> None:
    """Pack old files to save disk space. What the agents saw, with its pictures, goes into a zip a month."""
    from bot.service.record.homes import archive_dumps

    day = _day(before)
    months = archive_dumps(day)
    for month in months:
        archive_size, loose_size = _size(month.archive.stat().st_size), _size(month.bytes_loose)
        say(f"{month.archive} ({archive_size}): {month.files:,} files packed, which took {loose_size}.")
    if not months:
        say(f"No dump file from before {day} is left to pack.")


def _day(typed: str) -> date:
    match = re.fullmatch(r"(\d{4})[-./](\d\d?)(?:[-./](\d\d?))?", typed.strip())
    if match is None:
        raise UserError(f"--before {typed[:40]!r}: write the year first, as 2026-03-01.")
    try:
        return date(int(match[1]), int(match[2]), int(match[3] or 1))
    except ValueError as error:
        raise UserError(f"--before {typed!r}: {error}.") from error


def _size(size: int) -> str:
    return f"{size / 10**6:,.1f} MB" if size >= 10**6 else f"{size / 1000:.1f} kB"
