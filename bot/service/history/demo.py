"""A replay and a verdict on the made-up channel."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from bot.service.record.moment import open_record
from engine.clock import SystemClock
from engine.home import Home
from engine.trading.costs import DEFAULT_COSTS
from engine.trading.executors import Executor
from sessions.agents.config import Defaults
from sessions.agents.file import parse_agent
from sessions.replays.demo import demo_history, demo_series
from sessions.replays.replay import DEFAULT_DELAY, Replay, ReplayResult
from sessions.templates import template_text
from sessions.verdict.cases import history_case, replayed
from sessions.verdict.results import Verdict
from sessions.verdict.store import save_verdict
from sessions.verdict.trial import judge


def run_demo(home: Home, name: str, progress: Callable[[float], None]) -> tuple[ReplayResult, Verdict]:
    """With the agent that `init` writes, and kept in `home`. The verdict is on the posts as first written."""
    series = demo_series()
    history = demo_history(series)
    definition = parse_agent(template_text("channel_follower"), name, Defaults()).with_settings(
        decider="rules"
    )
    with closing(Replay(definition, series, history, home=home)) as run:
        result = asyncio.run(run.run(progress))
    first_written = [replace(one, photo=None) for one in history.messages if not one.edited_at]
    history = replace(history, messages=first_written)
    case = history_case(definition, history, SystemClock().now())
    case = asyncio.run(replayed(case, definition, history, series, DEFAULT_COSTS, DEFAULT_DELAY))
    verdict = judge(case, series, DEFAULT_COSTS, DEFAULT_DELAY)
    save_verdict(home, verdict)
    return result, verdict


def followed_calls(home: Home) -> list[Executor]:
    """The trades that a later post changed or cancelled."""
    with open_record(home, SystemClock(), None) as record:
        return [one for one in record.ledger.everything() if one.revisions or one.status == "cancelled"]
