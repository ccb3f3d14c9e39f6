"""What `compare` and `tune` say."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sessions.verdict.results import Answer, PerCall


@dataclass(frozen=True, slots=True)
class Ranked:
    name: str  # a channel's title is a stranger's text
    source: str  # as it was asked for
    verdict: Answer
    way: str  # its better one
    calls: int  # traded in that way
    per_call: PerCall


@dataclass(frozen=True, slots=True)
class Echo:
    """The calls of `name` that came within an hour after the same call of `repeats`."""

    name: str
    repeats: str
    calls: int
    share: float
    median_seconds: int


@dataclass(frozen=True, slots=True)
class Comparison:
    channels: list[Ranked]  # best first
    echoes: list[Echo]
    next_step: str


@dataclass(frozen=True, slots=True)
class AtDelay:
    """The best setting for a follower who is this late."""

    seconds: int
    in_sample: PerCall
    out_of_sample: PerCall


@dataclass(frozen=True, slots=True)
class Tuning:
    """Its figures are for each call that a setting traded."""

    tried: int
    chosen: dict[str, Any]  # keys of agent.md
    in_sample: PerCall  # on the earlier calls, which chose it
    out_of_sample: PerCall
    better: bool  # on the later calls it beat the starting settings by more than chance
    held: bool  # and it gained there by more than chance
    reason: str
    next_step: str
    starting: PerCall  # on the later calls
    gain: PerCall  # over the starting settings, on the later calls
    walking_forward: PerCall  # on the later calls, choosing anew before each part of them
    delays: list[AtDelay]
    earlier_calls: int
    later_calls: int
    later_since: datetime
    agent_settings: dict[str, Any]
    subject: str  # a channel's title is a stranger's text
