"""Looking at the record: the viewer, and the story of one trade."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import JsonFlag, print_json, say
from engine.home import Home

app = typer.Typer()
_FOLDER_HELP = "A home, or a replay's folder. The default is the desk's home."
PortOption = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, metavar="N", help="The viewer's port. The default is SIGNALDESK_WEB_PORT."
    ),
]


@app.command()
def view(
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help=_FOLDER_HELP)] = None,
    port: PortOption = None,
) -> None:
    """Look through trades, posts and decisions in a browser."""
    from bot.service.record.homes import home_to_view

    serve_home(home_to_view(folder), port)


@app.command()
def why(
    trade: Annotated[str, typer.Argument(help="The trade's id, such as T3.")],
    home: Annotated[Path | None, typer.Option(metavar="DIR", help=_FOLDER_HELP)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say why a trade was made. It shows the post, the portfolio, the other posts and the agent's doubts."""
    from bot.service.record.homes import stored_story
    from sessions.views.story_text import story_text

    story = stored_story(home, trade)
    return print_json(story.as_json()) if as_json else say(story_text(story))


def serve_home(home: Home, port: int | None) -> None:
    import asyncio

    from bot.settings import load_settings
    from bot.web.viewer import run_alone

    asyncio.run(run_alone(home, load_settings(), port, say))
