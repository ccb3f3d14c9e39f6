"""Looking at the record: the viewer, and the story of one trade."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.homes import recorded_home
from bot.cli.output import JsonFlag, print_json, say
from engine.errors import UserError
from engine.home import Home

app = typer.Typer()
_FOLDER_HELP = "A home, or a replay's folder. The default is the desk's home."
PortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The viewer's port. The default is SIGNALDESK_WEB_PORT.")
]


@app.command()
def view(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help=_FOLDER_HELP)] = None,
    port: PortOption = None,
) -> None:
    """Serve the viewer for a home or a replay."""
    from sessions.verdict.store import list_verdicts

    home = recorded_home(folder)
    serve_home(home if list_verdicts(home) else _recorded(home), port)


@app.command()
def why(
    trade: Annotated[str, typer.Argument(help="The trade's id, such as T3.")],
    home: Annotated[Path | None, typer.Option(metavar="DIR", help=_FOLDER_HELP)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say why a trade was made: the post, the portfolio, the other posts and the agent's doubts."""
    from engine.clock import SystemClock
    from engine.storage.reading import one_moment
    from sessions.views.story import trade_story
    from sessions.views.story_text import story_text

    with one_moment(_recorded(recorded_home(home)).database, SystemClock()) as db:
        story = trade_story(db, trade)
    return print_json(story.as_json()) if as_json else say(story_text(story))


def serve_home(home: Home, port: int | None) -> None:
    import asyncio

    from bot.settings import load_settings
    from bot.web.viewer import run_alone

    asyncio.run(run_alone(home, load_settings(), port, say))


def _recorded(home: Home) -> Home:
    if not home.database.is_file():
        raise UserError(
            f"{home.root} holds no record. Name the folder of a desk that has run, or of a replay: "
            "the one with `dump` in it."
        )
    return home
