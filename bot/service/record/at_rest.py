"""A home's agents while no desk runs. It imports little, because `status` must start at once."""

from pathlib import Path
from typing import Any

from bot.lost_record import refuse_lost_record
from bot.settings import load_settings
from engine.clock import SystemClock
from engine.storage.reading import each_trade, one_moment
from sessions.agents.file import check_agent_files
from sessions.agents.overview import agent_summaries
from sessions.templates import create_agent


def stored_status() -> dict[str, Any]:
    settings = load_settings()
    home = settings.home
    files = check_agent_files(home, settings.defaults)
    problems = {name: problem for name, problem in files.items() if problem}
    refuse_lost_record(home)
    begun = home.database.exists() and home.database.stat().st_size
    with one_moment(home.database if begun else None, SystemClock()) as db:
        trades = [trade.as_trade() for trade in each_trade(db)]
        return {"agents": agent_summaries(db, files, problems), "positions": trades}


def new_agent(name: str, template: str, channels: list[str] | None, decider: str | None) -> Path:
    """A running desk finds the file by itself."""
    settings = load_settings()
    return create_agent(settings.home, settings.defaults, name, template, channels=channels, decider=decider)
