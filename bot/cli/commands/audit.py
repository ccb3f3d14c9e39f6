"""Checking the record, and deciding its ticks again."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import AgentName
from bot.cli.output import JsonFlag, interruptible, print_json, progress_bar, say
from engine.clock import minute_text
from engine.errors import UserError

if TYPE_CHECKING:
    from bot.service.record.reruns import Choice
    from bot.service.values import Changes, Report

app = typer.Typer()
audit = typer.Typer(help="Check that nothing in the record was altered.", no_args_is_help=True)
app.add_typer(audit, name="audit")
_LARGEST = 10**9


@audit.command()
def verify(
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="Another home, or a replay.")] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="A head kept from a digest.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the first altered, missing or unknown part of the record."""
    from bot.service.record.homes import verify_record

    found = verify_record(folder, head)
    if as_json:
        print_json({"ok": found.ok, **asdict(found)})
    elif found.problem:
        say(f"The record does not verify. {found.problem}.")
    else:
        say(f"The record verifies: {found.events:,} events, and all that they cover.\nHead: {found.head}")
        if found.kept_head_at:
            say(f"Your hash is that of event {found.kept_head_at:,}, so nothing up to it has changed.")
    raise typer.Exit(0 if found.ok else 1)


@app.command()
def rerun(
    name: AgentName,
    tick: Annotated[
        int | None, typer.Option(min=1, max=_LARGEST, metavar="N", help="One tick, by its number.")
    ] = None,
    session: Annotated[
        int | None, typer.Option(min=1, max=_LARGEST, metavar="N", help="That tick's session.")
    ] = None,
    last: Annotated[int | None, typer.Option(metavar="N", help="The last N ticks. [default: 1]")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Another model.")] = None,
    strategy: Annotated[Path | None, typer.Option(metavar="FILE", help="Another strategy.")] = None,
    rule: Annotated[str | None, typer.Option(metavar="TEXT", help="One more standing rule.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept the cost without asking.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Try another model or rule on past decisions. A tick is one decision. It never trades."""
    if tick is not None and last is not None:
        raise UserError("Give --tick or --last, not both.")
    if tick is None and session is not None:
        raise UserError("--session says which session --tick is in. Add --tick N.")
    import asyncio

    from bot.service.record.reruns import Choice
    from bot.service.values import Changes, read_strategy

    changes = Changes(model, read_strategy(strategy) if strategy else None, rule)
    report = asyncio.run(_rerun(name, Choice(1 if last is None else last, tick, session), changes, yes))
    if as_json:
        counts = {"changed": len(report.changed), "failed": len(report.failed), "cost": report.cost}
        print_json({"summary": report.summary, **counts, "ticks": report.ticks})
    else:
        _print_report(report)
    raise typer.Exit(1 if report.failed else 0)


async def _rerun(name: str, choice: "Choice", changes: "Changes", accepted: bool) -> "Report":
    from bot.bridge.reruns import open_reruns
    from bot.service.values import Report
    from bot.settings import load_settings

    async with open_reruns(load_settings(), name, changes) as reruns:
        estimate = await reruns.estimate(choice)
        say(estimate.summary, aside=True)
        if estimate.cost and not accepted:
            with interruptible():
                typer.confirm("Run it", abort=True, err=True)
        replayed = []
        with progress_bar("Rerunning") as progress:
            for tick_id in estimate.tick_ids:
                replayed.append(await reruns.replay(tick_id))
                progress(len(replayed) / len(estimate.tick_ids))
    return Report(replayed)


def _print_report(report: "Report") -> None:
    from bot.service.values import usd

    for one in report.ticks:
        if one.changed or one.error or len(report.ticks) == 1:
            say(f"Session {one.session}, tick {one.tick}, {minute_text(one.at)}\n  Then: {one.before}")
            say(f"  Failed: {one.error}" if one.error else f"  Now:  {one.after}")
            say(f"  Said: {' '.join(one.text.split())}\n" if one.text else "")
    say(f"{report.summary}. Nothing was traded." + (f" It cost {usd(report.cost)}." if report.cost else ""))
