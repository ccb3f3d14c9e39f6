"""The command line. Each module in `commands` adds its own, and imports heavy things only when run."""

import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

from bot.cli import commands
from bot.cli.help import GroupedCommands
from bot.cli.output import printable, say
from engine.errors import UserError
from engine.secrets import describe, scrub
from feeds.errors import FeedError


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"signaldesk {version('signaldesk')}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A self-hosted trading desk that reads signal channels and is run from Telegram."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=GroupedCommands,
        callback=_top,
        epilog="New here? Start with `signaldesk demo`. `signaldesk COMMAND --help` says more about each.",
        context_settings={"help_option_names": ["--help", "-h"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    return app


def main() -> None:
    try:
        build_app()(prog_name="signaldesk")
    except (UserError, FeedError) as error:
        sys.exit(f"Error: {printable(scrub(str(error)))}")
    except Exception as error:
        if os.environ.get("SIGNALDESK_DEBUG"):
            raise
        cause = printable(describe(error))
        sys.exit(f"Error: {type(error).__name__}: {cause}. Set SIGNALDESK_DEBUG=1 to see where.")
