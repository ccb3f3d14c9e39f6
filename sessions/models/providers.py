"""What the desk asks of a model provider, and the providers that it has. No SDK is loaded here."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from importlib import import_module
from typing import Any, Protocol

from pydantic import BaseModel, SecretStr

from engine.errors import UserError
from sessions.agents.config import AgentConfig, Definition
from sessions.models.calls import ModelCalls
from sessions.models.prices import ModelPrice, price_of
from sessions.models.reply_cache import ReplyCache
from sessions.models.servers import OWNERS, is_local, is_loopback, is_model_key, same_server
from sessions.toolbox.specs import ToolSpec

Content = Sequence[str | bytes]  # text, and the bytes of pictures
CUT_OFF = "The model's reply was cut off at the token limit, so none of it was acted on"
REFUSED = "The model refused to read this status"
# Thinking counts toward the limit, and a reply that reaches it is paid for and lost.
_MAX_TOKENS = {"low": 8000, "medium": 16_000, "high": 32_000, "xhigh": 64_000, "max": 64_000}
_OF_ONE_MODEL = (
    "model_input_price",
    "model_output_price",
    "effort",
    "model_max_tokens",
    "model_context_tokens",
)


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
    prompt_tokens: int = 0  # as the server counted them, where the provider needs to know


@dataclass(frozen=True, slots=True)
class Conversation:
    definition: Definition
    tick_id: int | None
    system_prompt: str
    tools: Sequence[ToolSpec]
    status: Content
    replies: list[Reply] = field(default_factory=list)

    @property
    def config(self) -> AgentConfig:
        return self.definition.config

    def token_limit(self, *, thinks: bool) -> int:
        """Of one reply."""
        return (
            self.config.model_max_tokens or _MAX_TOKENS[self.config.effort or ("medium" if thinks else "low")]
        )


@dataclass(eq=False)
class ModelError(Exception):
    said: str
    status: int | None = None  # None when no usable answer came
    billed: bool = False
    wait: timedelta = timedelta()  # that the server asks for
    overflow: bool = False  # the request is more than the model's context holds


class ModelClient(Protocol):
    """Raises ModelError, and never its SDK's errors."""

    async def ask(self, conversation: Conversation) -> Reply: ...

    async def lifecycle(self, model: str) -> str | None:
        """`deprecated` or `retired`, if the server says so."""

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
    named_keys: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    may_be_keyless: bool = False  # on a local server
    is_own: bool = False  # the address is an agent's `model_url`
    problem: str | None = None  # why the key that an agent names is withheld

    @property
    def no_key(self) -> str:
        return f"{self.key_name} is not set. Put it in .env, or use `decider: rules` in agent.md."

    @property
    def is_free(self) -> bool:
        """A local server that wants a key may be a way through to a paid one."""
        return self.may_be_keyless and not self.key and self.url is not None and is_local(self.url)

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be called."""
        return self.problem or (None if self.key or self.is_free or self.is_own else self.no_key)

    def require_key(self) -> None:
        if self.obstacle:
            raise UserError(self.obstacle)

    def price(self, config: AgentConfig) -> ModelPrice | None:
        return price_of(config, is_free=self.is_free)

    def for_agent(self, config: AgentConfig) -> "Provider":
        """An agent's own server gets no key but the one that the agent names."""
        found = self
        if config.model_url:
            own: dict[str, Any] = {
                "url_name": "model_url",
                "key_name": "model_key_name",
                "company": "model's",
            }
            found = replace(self, url=config.model_url, key=None, is_own=True, **own)
        if name := config.model_key_name:
            found = replace(found, key_name=name, key=None, may_be_keyless=False)
            problem = self._withheld(name, found.url or OWNERS[self.key_name].url)
            key = None if problem else self.key if name == self.key_name else self.named_keys.get(name)
            found = replace(found, key=key, problem=problem or (None if key else found.no_key))
        return found

    def _withheld(self, name: str, url: str) -> str | None:
        """A provider's key goes to that provider, or to a program on this machine."""
        if name not in OWNERS:
            return None
        home = (self.url if name == self.key_name else None) or OWNERS[name].url
        is_anothers = any(name == other.key_name != self.key_name for other in PROVIDERS)
        if not is_anothers and (same_server(url, home) or is_loopback(url)):
            return None
        return (
            f"{name} is not this server's key, so it is not sent there. Put the server's own key "
            "in .env under a name that ends in _MODEL_KEY, and give that as model_key_name."
        )

    async def connect(self, calls: ModelCalls | None = None, cache: ReplyCache | None = None) -> ModelClient:
        """With no record of calls, the client is good for a trial alone."""
        # The import takes a second or two, and stops must keep firing meanwhile.
        module = await asyncio.to_thread(import_module, self.module)
        client: ModelClient = module.Client(self, calls, cache)
        return client


CLAUDE = Provider("claude", "Anthropic", "sessions.models.claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")
OPENAI = Provider(
    *("openai", "provider's", "sessions.models.openai_compatible", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    may_be_keyless=True,
)
PROVIDERS = (CLAUDE, OPENAI)
Providers = Mapping[str, Provider]


def providers_in(settings: BaseModel) -> dict[str, Provider]:
    """Each provider, with the key and the address that the desk's settings give it."""
    keys = {
        name.upper(): value.get_secret_value()
        for name, value in settings
        if isinstance(value, SecretStr) and is_model_key(name.upper())
    }
    return {
        one.name: replace(
            one, key=keys.get(one.key_name), url=getattr(settings, one.url_name.lower()), named_keys=keys
        )
        for one in PROVIDERS
    }


def provider_of(providers: Providers, config: AgentConfig) -> Provider:
    name = config.decider if config.uses_model else CLAUDE.name
    unset = next((one for one in PROVIDERS if one.name == name), CLAUDE)
    return providers.get(name, unset).for_agent(config)


def with_model(providers: Providers, config: AgentConfig, model: str) -> AgentConfig:
    """The agent's settings, for a model that may be another provider's.

    `claude:` or `openai:` before the name says whose. Without it, a `claude-` name is Anthropic's and any
    other is not, provided that the desk has that provider. The rest stay on the agent's own server.
    """
    own = config.decider if config.uses_model else CLAUDE.name
    changes: dict[str, Any] = {"decider": own, "fallback_model": None}
    if model == config.model:
        return config.model_copy(update=changes)
    changes |= dict.fromkeys(_OF_ONE_MODEL) | {"model": model}
    desks = dict.fromkeys(("model_url", "model_key_name"))
    prefix, _, name = model.partition(":")
    likely = CLAUDE.name if model.startswith("claude-") else OPENAI.name
    if name and prefix in (one.name for one in PROVIDERS):
        changes |= desks | {"decider": prefix, "model": name}
    elif likely != own and likely in providers and not providers[likely].obstacle:
        changes |= desks | {"decider": likely}
    return config.model_copy(update=changes)


def fallback_of(providers: Providers, config: AgentConfig) -> AgentConfig | None:
    if config.fallback_model == "rules":
        return config.model_copy(update={"decider": "rules"})
    return with_model(providers, config, config.fallback_model) if config.fallback_model else None
