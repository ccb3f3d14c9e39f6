"""What the desk asks of a model provider, and the providers that it has. No SDK is loaded here."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from importlib import import_module
from typing import Any, Protocol

from pydantic import BaseModel

from engine.errors import UserError
from sessions.agents.config import Definition
from sessions.models.calls import ModelCalls
from sessions.models.reply_cache import ReplyCache
from sessions.toolbox.specs import ToolSpec

Content = Sequence[str | bytes]  # text, and the bytes of pictures


@dataclass(slots=True)
class ToolRequest:
    id: str
    name: str
    args: object
    result: Content = ()  # once the desk has run it
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    message: Any = None  # in the provider's own form, to be sent back unchanged
    text: Sequence[str] = ()
    thinking: Sequence[str] = ()
    requests: Sequence[ToolRequest] = ()  # none when the model has finished
    problem: str | None = None  # why none of it may be acted on
    refused: bool = False  # the model will not read this input


@dataclass(frozen=True, slots=True)
class Conversation:
    definition: Definition
    tick_id: int | None
    system_prompt: str
    tools: Sequence[ToolSpec]
    status: Content
    replies: list[Reply] = field(default_factory=list)


@dataclass(eq=False)
class ModelError(Exception):
    said: str
    status: int | None = None  # None when no usable answer came
    billed: bool = False
    wait: timedelta = timedelta()  # that the server asks for


class ModelClient(Protocol):
    """Raises ModelError, and never its SDK's errors."""

    async def ask(self, conversation: Conversation) -> Reply: ...

    async def check(self, model: str) -> str | None:
        """Proves that the model answers. Returns `deprecated` or `retired` if the server says so."""

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Provider:
    name: str  # as `decider` in agent.md
    company: str
    module: str  # holds its `Client`
    key_name: str
    url_name: str
    key: str | None = field(default=None, repr=False)
    url: str | None = None

    @property
    def no_key(self) -> str:
        return f"{self.key_name} is not set. Put it in .env, or use `decider: rules` in agent.md."

    def require_key(self) -> None:
        if not self.key:
            raise UserError(self.no_key)

    async def connect(self, calls: ModelCalls | None = None, cache: ReplyCache | None = None) -> ModelClient:
        """With no record of calls, the client is good for `check` alone."""
        # The import takes a second or two, and stops must keep firing meanwhile.
        module = await asyncio.to_thread(import_module, self.module)
        client: ModelClient = module.Client(self, calls, cache)
        return client


CLAUDE = Provider("claude", "Anthropic", "sessions.models.claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")
PROVIDERS = (CLAUDE,)


def providers_in(settings: BaseModel) -> dict[str, Provider]:
    """Each provider, with the key and the address that the desk's settings give it."""
    found = {}
    for provider in PROVIDERS:
        key, url = (getattr(settings, one.lower()) for one in (provider.key_name, provider.url_name))
        found[provider.name] = replace(provider, key=key and key.get_secret_value(), url=url)
    return found
