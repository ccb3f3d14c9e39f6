"""The home that a command reads."""

from pathlib import Path

from bot.locations import find_home
from engine.home import Home


def recorded_home(folder: Path | None = None) -> Home:
    """The one named, or the desk's. A lost record is refused, so that it never reads as an empty one."""
    from bot.lost_record import refuse_lost_record

    home = Home(folder.expanduser().resolve()) if folder else find_home()
    refuse_lost_record(home)
    return home
