"""A replay and a verdict on the made-up channel."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from bot.service.history.study import agent_to_replay
from engine.clock import SystemClock
from engine.home import Home
from engine.trading.costs import DEFAULT_COSTS
from sessions.agents.config import AgentConfig, Definition
from sessions.replays.demo import demo_history, demo_series
from sessions.replays.replay import DEFAULT_DELAY, Replay, ReplayResult
from sessions.verdict.cases import history_case, replayed
from sessions.verdict.results import Verdict
from sessions.verdict.store import save_verdict
from sessions.verdict.trial import judge


def run_demo(home: Home, name: str, progress: Callable[[float], None]) -> tuple[ReplayResult, Verdict]:
    """Both are kept in `home`. The verdict is on the posts as first written, with the default agent."""
    series = demo_series()
    history = demo_history(series)
    with closing(
        Replay(Definition(name, AgentConfig(decider="rules"), ""), series, history, home=home)
    ) as run:
        result = asyncio.run(run.run(progress))
    first_written = [replace(one, photo=None) for one in history.messages if not one.edited_at]
    definition, history = agent_to_replay(None), replace(history, messages=first_written)
    case = history_case(definition, history, SystemClock().now())
    case = asyncio.run(replayed(case, definition, history, series, DEFAULT_COSTS, DEFAULT_DELAY))
    verdict = judge(case, series, DEFAULT_COSTS, DEFAULT_DELAY)
    save_verdict(home, verdict)
    return result, verdict
