"""A decider reads a briefing and acts only through the tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from engine.views.dumps import Document
from feeds.posts import Post
from sessions.agents.config import Definition
from sessions.agents.directives import Directive
from sessions.ticks.inbox import Batch
from sessions.toolbox.calls import ToolResult
from sessions.toolbox.specs import ToolSpec


class Tools(Protocol):
    @property
    def specs(self) -> Sequence[ToolSpec]: ...

    @property
    def aliases(self) -> Mapping[str, str]:
        """The names by which the reader is to know coins."""

    async def call(self, name: str, args: object, about: Post | None = None) -> ToolResult: ...


@dataclass(frozen=True, slots=True)
class Briefing:
    definition: Definition
    tick_id: int | None
    system_prompt: str
    status: Document
    batch: Batch
    directives: Sequence[Directive]


@dataclass(frozen=True, slots=True)
class Outcome:
    text: str = ""
    thinking: str = ""
    skips: Mapping[int, str] = field(default_factory=dict)  # why nothing was done, by post version
    warning: str | None = None  # the tick stands, but the owner should know


class DeciderError(Exception):
    """The tick failed. It uses nothing up, and is tried again."""

    def __init__(self, message: str, *, billed: bool = False, refused: bool = False) -> None:
        super().__init__(message)
        self.billed = billed  # a retry costs money, so retries are few
        self.refused = refused  # the model will not read this input


class Decider(Protocol):
    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome: ...
