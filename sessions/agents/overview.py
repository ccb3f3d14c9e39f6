"""Each agent in one line, read from the record, whether or not the desk runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from engine.storage import Database


def agent_summaries(db: Database, names: Iterable[str], problems: Mapping[str, str]) -> list[dict[str, Any]]:
    summaries = []
    for name in names:
        row = db.row(
            "SELECT state, session, coalesce(tick, 0) AS tick, json_extract(config, '$.mode') AS mode "
            "FROM agents LEFT JOIN sessions ON agent = id AND number = session WHERE id = ?",
            name,
        )
        never_run = {"state": "stopped", "session": None, "tick": 0, "mode": None}
        summaries.append({"name": name, **(row or never_run), "error": problems.get(name)})
    return summaries
