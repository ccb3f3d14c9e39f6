"""The tool loop, for any provider. Each tick is a fresh conversation that is only ever appended to."""

import asyncio
import re
from dataclasses import replace
from datetime import datetime, timedelta

from engine.clock import duration_text, steady
from engine.storage import to_json
from engine.views.dumps import Document, Picture
from sessions.agents.config import AgentConfig
from sessions.deciders import Briefing, DeciderError, Outcome, Tools
from sessions.models.calls import IMAGE_TOKENS
from sessions.models.providers import (
    CLAUDE,
    Content,
    Conversation,
    ModelClient,
    ModelError,
    Provider,
    Providers,
    Reply,
    provider_of,
)
from sessions.models.reply_cache import ReplyCache
from sessions.views.status_posts import estimated_tokens
from sessions.workspace import Workspace

_LONGEST_HOLD = timedelta(minutes=5)  # a limit can be raised meanwhile, and an exit may be waiting
_FIXES = {
    401: "Check {0.key_name}.",
    402: "Add credit to the {0.company} account.",
    403: "Check the key's permissions.",
    404: "Check `model` in agent.md, and {0.url_name}.",
}
_OVERFLOW = (
    "The status does not fit the model's context, so nothing was done. Give the server a larger one "
    "(OLLAMA_CONTEXT_LENGTH, llama.cpp's -c, vLLM's --max-model-len), or follow fewer channels."
)
NO_PICTURES = re.compile(r"\b(image|vision|multimodal|mmproj)", re.IGNORECASE)


class ModelDown(DeciderError):
    """Its server gave no usable answer, which another model might."""


class ModelDecider:
    def __init__(
        self,
        workspace: Workspace,
        api_key: str | None = None,
        base_url: str | None = None,
        cache: ReplyCache | None = None,
        providers: Providers | None = None,
    ) -> None:
        """`providers` comes from `providers_in`. Without it there is Claude alone, with the key given."""
        self.providers = providers or {CLAUDE.name: replace(CLAUDE, key=api_key, url=base_url)}
        self.has_model = any(not provider.obstacle for provider in self.providers.values())
        self._workspace = workspace
        self._calls = workspace.model_calls
        self._cache = cache
        self._clients: dict[Provider, ModelClient] = {}
        self._connecting = asyncio.Lock()
        # Until when, in steady time, and why.
        self._held: dict[tuple[Provider, str], tuple[datetime, str]] = {}

    def provider(self, config: AgentConfig) -> Provider:
        return provider_of(self.providers, config)

    async def client(self, provider: Provider) -> ModelClient:
        if provider.obstacle:
            raise ModelDown(provider.obstacle)
        async with self._connecting:
            if provider not in self._clients:
                self._clients[provider] = await provider.connect(self._calls, self._cache)
        return self._clients[provider]

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome:
        definition, config = briefing.definition, briefing.definition.config
        provider = self.provider(config)
        await self.client(provider)  # before the deadline runs
        status, seconds = self._content(briefing.status), config.tick_timeout_seconds
        conversation = Conversation(definition, briefing.tick_id, briefing.system_prompt, tools.specs, status)
        try:
            async with asyncio.timeout(float(seconds)):
                warning = await self._converse(provider, conversation, tools)
        except TimeoutError as error:
            raise ModelDown(f"The model did not finish within {seconds} s", billed=True) from error
        said = "\n\n".join(text for reply in conversation.replies for text in reply.text if text)
        thought = "\n\n".join(text for reply in conversation.replies for text in reply.thinking if text)
        return Outcome(said, thought, warning=warning)

    async def _converse(self, provider: Provider, conversation: Conversation, tools: Tools) -> str | None:
        """Returns the limit that stopped the model, if one did."""
        name, config = conversation.definition.name, conversation.definition.config
        acted, limit = False, f"The model was stopped after {config.max_rounds} rounds of tool calls"
        for _ in range(config.max_rounds):
            if self._calls.spend_today(name) >= config.daily_model_budget:
                limit = "The day's model budget is spent"
                break
            reply = await self._ask(provider, conversation)
            if reply.problem:
                raise DeciderError(reply.problem, billed=True, refused=reply.refused)
            conversation.replies.append(reply)
            if not reply.requests:
                return None
            for request in reply.requests:
                result = await tools.call(request.name, request.args)
                request.result, request.is_error = self._content(result.document), result.is_error
                acted = acted or request.name != "get_status"
        if not acted:
            raise DeciderError(f"{limit}, with no decision made", billed=True)
        return limit

    async def _ask(self, provider: Provider, conversation: Conversation) -> Reply:
        model, clock = (provider, conversation.config.model), self._workspace.db.clock
        if (held := self._held.get(model)) and steady(clock) < held[0]:
            raise ModelDown(held[1])
        try:
            _check_size(conversation)
            return await self._clients[provider].ask(conversation)
        except ModelError as error:
            message = _explained(error, provider)
            if error.wait:
                self._held[model] = steady(clock) + min(error.wait, _LONGEST_HOLD), message
            raise ModelDown(message, billed=error.billed) from error

    def _content(self, document: Document) -> Content:
        parts = document.parts() if document.images else [document.text]
        return [self._workspace.db.blob(part.id) if isinstance(part, Picture) else part for part in parts]


def _check_size(conversation: Conversation) -> None:
    """For a server that would cut the request and not say so. The count errs high."""
    if (room := conversation.config.model_context_tokens) is None:
        return
    parts = [conversation.system_prompt, *conversation.status]
    parts += [spec.description + to_json(spec.input_schema) for spec in conversation.tools]
    for reply in conversation.replies:
        parts += [str(reply.message), *(part for one in reply.requests for part in one.result)]
    tokens = sum(estimated_tokens(part) if isinstance(part, str) else IMAGE_TOKENS for part in parts)
    if tokens > room:
        raise ModelError(
            f"It may take {tokens:,} tokens, and model_context_tokens is {room:,}.", overflow=True
        )


def _explained(error: ModelError, provider: Provider) -> str:
    if error.overflow:
        return f"{_OVERFLOW} {error.said}"
    if error.status is None:
        return f"The model could not be called: {error.said}"
    fix = _FIXES.get(error.status, "").format(provider)
    if not fix and NO_PICTURES.search(error.said):
        fix = "If this model reads no pictures, set `images: false` in agent.md."
    if error.wait:
        fix = f"It asks for a wait of {duration_text(error.wait)}."
    return " ".join(filter(None, (f"The model's API answered {error.status}.", fix, error.said)))
