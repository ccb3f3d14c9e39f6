"""`compare` and `tune`, and saving what a study chose as an agent."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bot.service.history.study import History, Study
from bot.settings import Settings
from sessions.agents.config import Definition
from sessions.choosing.compare import Rival, compare, rival
from sessions.choosing.results import Comparison, Tuning
from sessions.choosing.settings import LONGEST
from sessions.choosing.store import COMPARISONS, TUNINGS
from sessions.choosing.tune import tune
from sessions.templates import create_from_settings, free_path
from sessions.verdict.ways import try_ways

__all__ = ["check_new_agent", "compare", "has_agent", "keep", "rival_for", "save_agent", "tuning"]


def has_agent(settings: Settings, name: str) -> bool:
    return name in settings.home.agent_names()


async def rival_for(
    study: Study,
    source: str,
    definition: Definition,
    history: History | None,
    *,
    rivals: int,
    both_ways: bool,
) -> Rival:
    """With no history, `source` names an agent, whose record is judged."""
    case, series = await (
        study.on_history(definition, history, both_ways=both_ways) if history else study.on_record(source)
    )
    progress = partial(study.progress, "Playing every call")
    return rival(
        source, case, try_ways(case, series, study.settings.costs, study.delay, progress, rivals=rivals)
    )


async def tuning(study: Study, definition: Definition, history: History) -> Tuning:
    if definition.config.decider != "rules":
        study.warn("The calls are read by the built-in rules, whatever the agent's decider.")
    case = study.case(study.placed(definition).with_settings(decider="rules"), history)
    longest = {key: max(hours, getattr(case.config, key) or 0) for key, hours in LONGEST.items()}
    series = await study.series(replace(case, config=case.config.model_copy(update=longest)), controls=True)
    return tune(case, series, study.settings.costs, study.delay, partial(study.progress, "Trying settings"))


def keep(study: Study, found: Comparison | Tuning) -> Path:
    """In the home, for the viewer."""
    home, now = study.settings.home, study.clock.now()
    return TUNINGS.save(home, found, now) if isinstance(found, Tuning) else COMPARISONS.save(home, found, now)


def check_new_agent(settings: Settings, name: str) -> None:
    """So that a name which cannot be used is refused before the long work."""
    free_path(settings.home, name)


def save_agent(settings: Settings, name: str, keys: Mapping[str, Any], strategy: str = "") -> Path:
    return create_from_settings(settings.home, settings.defaults, name, keys, strategy)
