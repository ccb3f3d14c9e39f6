"""A lost record must not pass for a new home: its positions are still open on the exchange."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from bot.mcp.launch import SERVER_NAME
from engine.errors import UserError
from engine.home import Home
from engine.storage import Database, kinds
from engine.storage.faults import is_damage
from engine.storage.read_only import connect_read_only
from engine.storage.reading import read_in_thread

_ADVICE = """\
Live positions may still be open, with no desk to manage them: look at the exchange now.
To recover, restore a backup: unpack it into an empty folder and point SIGNALDESK_HOME there. \
dump/report/live.jsonl lists what the desk did up to the loss.
To start afresh on purpose, close those positions and cancel their orders on the exchange. Then move \
`dump` and each agent's `trading_sessions` out of the home; your settings and agents stay."""


def refuse_lost_record(home: Home) -> None:
    """Changes nothing. A home on which no desk has run passes."""
    if home.database.exists() and home.database.stat().st_size:
        if _has_events(home):
            return
        companions = []
    else:
        companions = [home.database.with_name(f"{home.database.name}-wal"), home.reserve]
    if sign := next(chain(_views(home), filter(Path.exists, companions)), None):
        state = "is empty" if home.database.exists() else "is missing"
        raise UserError(
            f"The record {home.database} {state}, but a desk has run here: "
            f"it left {sign.relative_to(home.root)}.\n{_ADVICE}"
        )


def damaged_record(home: Home, error: BaseException) -> UserError:
    return UserError(f"The record {home.database} is damaged: {error}.\n{_ADVICE}")


async def report_damage(home: Home, db: Database) -> None:
    """Reads every page, which takes too long to do before positions are guarded."""
    if fault := await read_in_thread(home.database, db.clock, _first_fault):
        reason = (
            f"The database is damaged ({fault}). The desk goes on, but may fail to record an exit. "
            "Watch open positions on the exchange, and restore a backup."
        )
        db.announce(kinds.Trouble("alert", reason))


def _first_fault(db: Database) -> str | None:
    try:
        finding: str = db.value("PRAGMA quick_check(1)")
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return str(error)
    return None if finding == "ok" else finding.splitlines()[-1]


def _has_events(home: Home) -> bool:
    try:
        with closing(connect_read_only(home.database)) as record:
            (version,) = record.execute("PRAGMA user_version").fetchone()
            return bool(version and record.execute("SELECT max(seq) FROM events").fetchone()[0])
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            raise damaged_record(home, error) from error
        raise UserError(f"{home.database} cannot be opened: {error}") from error


def _views(home: Home) -> Iterator[Path]:
    """Files that are written only after an event."""
    yield from (report for report in home.reports.glob("*.jsonl") if report.stat().st_size)
    yield from home.dumps.glob("*.md")
    for agent in home.agents.glob("*/"):
        if not _copied_in(home, agent):
            yield from agent.glob("trading_sessions/*/journal.md")


def _copied_in(home: Home, agent: Path) -> bool:
    """An agent's folder from another home brings its journals, and names that home."""
    try:
        server = json.loads((agent / ".mcp.json").read_bytes())["mcpServers"][SERVER_NAME]
        return Path(server["env"]["SIGNALDESK_HOME"]).resolve() != home.root.resolve()
    except (OSError, ValueError, LookupError, TypeError):
        return False
