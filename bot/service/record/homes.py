"""What is done to a whole home, each in one call: find, export, check, copy and pack its record."""

import asyncio
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from bot.locations import find_home
from bot.lost_record import refuse_lost_record
from engine.clock import SystemClock
from engine.errors import UserError
from engine.home import Home
from engine.storage.reading import one_moment
from engine.trading.ledger import Ledger
from sessions.audit.archive import Packed, archive
from sessions.audit.backup import back_up
from sessions.audit.record import require_record
from sessions.audit.verify import Audit, verify
from sessions.views.story import Story, trade_story


def recorded_home(folder: Path | None = None) -> Home:
    """The one named, or the desk's. A lost record is refused, so that it never reads as an empty one."""
    home = Home(folder.expanduser().resolve()) if folder else find_home()
    refuse_lost_record(home)
    return home


def home_to_view(folder: Path | None) -> Home:
    from bot.service.record.studies import study_ids  # only the viewer needs all that this imports

    home = recorded_home(folder)
    return home if study_ids(home) else _recorded(home)


def stored_story(folder: Path | None, trade_id: str) -> Story:
    with one_moment(_recorded(recorded_home(folder)).database, SystemClock()) as db:
        return trade_story(db, trade_id)


def stored_trades(home: Home, agent: str | None) -> list[dict[str, Any]]:
    require_record(home)
    with one_moment(home.database, SystemClock()) as db:
        trades = [executor.as_trade() for executor in Ledger(db).everything(agent)]
    if agent is not None and not trades and agent not in home.agent_names():
        raise UserError(f"There is no agent {agent[:60]!r}. `signaldesk agent list` names them.")
    return trades


def verify_record(folder: Path | None, kept_head: str | None) -> Audit:
    return asyncio.run(verify(recorded_home(folder), kept_head))


def back_up_home(target: Path, *, with_keys: bool) -> Sequence[str]:
    return asyncio.run(back_up(recorded_home(), target, with_keys=with_keys))


def archive_dumps(before: date) -> list[Packed]:
    return asyncio.run(archive(recorded_home(), before))


def _recorded(home: Home) -> Home:
    if not home.database.is_file():
        raise UserError(
            f"{home.root} holds no record. Name the folder of a desk that has run, or of a replay: "
            "the one with `dump` in it."
        )
    return home
