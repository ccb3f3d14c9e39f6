"""Setting the desk up, logging in, and checking it."""

from collections.abc import Coroutine
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.output import JsonFlag, print_json, say, say_how_to_call
from bot.service.history import EXCHANGE_NAMES
from engine.errors import UserError

if TYPE_CHECKING:
    from bot.setup.findings import Finding

app = typer.Typer()


@app.command()
def init(
    pair: Annotated[bool, typer.Option("--pair", help="Pair one more Telegram account.")] = False,
    exchange: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"The first agent's: {EXCHANGE_NAMES}.")
    ] = None,
) -> None:
    """Set up your Telegram bot and a first agent, on paper. It is safe to run again."""
    from bot.setup.terminal import Terminal
    from bot.setup.wizard import Wizard

    _converse("init", Wizard(Terminal()).init(pair_again=pair, exchange=exchange))
    say_how_to_call()


@app.command()
def login(
    phone: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="Log in by a code sent to it, not by QR.")
    ] = None,
) -> None:
    """Log your Telegram account in, to read private channels."""
    from bot.setup.terminal import Terminal
    from bot.setup.wizard import LOGIN_WARNING, Wizard

    say(f"{LOGIN_WARNING}\n")
    _converse("login", Wizard(Terminal()).login(phone))


@app.command()
def doctor(
    as_json: JsonFlag = False,
    trade: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Instead, make one smallest round trip on the demo account of this agent or exchange.",
        ),
    ] = None,
) -> None:
    """Check the set-up, and say how to fix what is wrong."""
    import asyncio

    say("Checking...", aside=True)
    more = {}
    if trade is None:
        from bot.setup.doctor import examine

        findings = asyncio.run(examine())
        for finding in () if as_json else findings:
            _show(finding)
    else:
        from bot.setup.round_trip import round_trip

        done = asyncio.run(round_trip(trade, partial(_show, aside=as_json)))
        findings, more = done.findings, {"report": str(done.report)}
        say(f"\nThe report, which holds no secrets: {done.report}", aside=as_json)
    failed = sum(finding.status == "fail" for finding in findings)
    if as_json:
        print_json({"ok": not failed, "checks": findings, **more})
    else:
        say(f"\n{failed} of {len(findings)} checks failed." if failed else "\nNo check failed.")
    raise typer.Exit(1 if failed else 0)


def _show(finding: "Finding", *, aside: bool = False) -> None:
    status = finding.status.upper() if finding.status in ("warn", "fail") else finding.status
    say(f"{status:<5} {finding.name}: {finding.message}", aside=aside)


def _converse(command: str, steps: Coroutine[None, None, None]) -> None:
    import asyncio

    resume = f"What was accepted is saved. Run `signaldesk {command}` again to go on."
    try:
        asyncio.run(steps)
    except EOFError:
        raise UserError(f"The input ended before that was answered. {resume}") from None
    except KeyboardInterrupt:
        say(f"\nStopped. {resume}", aside=True)
        raise typer.Exit(130) from None
