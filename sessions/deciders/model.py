"""The tool loop, for any provider. Each tick is a fresh conversation that is only ever appended to."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from engine.clock import duration_text, steady
from engine.views.dumps import Document, Picture
from sessions.deciders import Briefing, DeciderError, Outcome, Tools
from sessions.models.providers import CLAUDE, Content, Conversation, ModelClient, ModelError, Provider, Reply
from sessions.models.reply_cache import ReplyCache
from sessions.workspace import Workspace

_LONGEST_HOLD = timedelta(minutes=5)  # a limit can be raised meanwhile, and an exit may be waiting
_FIXES = {
    401: "Check {0.key_name}.",
    402: "Add credit to the {0.company} account.",
    403: "Check the key's permissions.",
    404: "Check `model` in agent.md, and that {0.url_name} does not end in /v1.",
}


class ModelDecider:
    def __init__(
        self,
        workspace: Workspace,
        api_key: str | None = None,
        base_url: str | None = None,
        cache: ReplyCache | None = None,
        providers: Mapping[str, Provider] | None = None,
    ) -> None:
        """`providers` comes from `providers_in`. Without it there is Claude alone, with the key given."""
        self.providers = providers or {CLAUDE.name: replace(CLAUDE, key=api_key, url=base_url)}
        self.has_model = any(provider.key for provider in self.providers.values())
        self._workspace = workspace
        self._calls = workspace.model_calls
        self._cache = cache
        self._clients: dict[str, ModelClient] = {}
        self._connecting = asyncio.Lock()
        self._held: dict[tuple[str, str], tuple[datetime, str]] = {}  # until when, in steady time, and why

    async def client(self, provider: Provider) -> ModelClient:
        if not provider.key:
            raise DeciderError(provider.no_key)
        async with self._connecting:
            if provider.name not in self._clients:
                self._clients[provider.name] = await provider.connect(self._calls, self._cache)
        return self._clients[provider.name]

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome:
        definition, config = briefing.definition, briefing.definition.config
        provider = self.providers[config.decider if config.uses_model else CLAUDE.name]
        await self.client(provider)  # before the deadline runs
        status, seconds = self._content(briefing.status), config.tick_timeout_seconds
        conversation = Conversation(definition, briefing.tick_id, briefing.system_prompt, tools.specs, status)
        try:
            async with asyncio.timeout(float(seconds)):
                warning = await self._converse(provider, conversation, tools)
        except TimeoutError as error:
            raise DeciderError(f"The model did not finish within {seconds} s", billed=True) from error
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
        model, clock = (provider.name, conversation.definition.config.model), self._workspace.db.clock
        if (held := self._held.get(model)) and steady(clock) < held[0]:
            raise DeciderError(held[1])
        try:
            return await self._clients[provider.name].ask(conversation)
        except ModelError as error:
            message = _explained(error, provider)
            if error.wait:
                self._held[model] = steady(clock) + min(error.wait, _LONGEST_HOLD), message
            raise DeciderError(message, billed=error.billed) from error

    def _content(self, document: Document) -> Content:
        parts = document.parts() if document.images else [document.text]
        return [self._workspace.db.blob(part.id) if isinstance(part, Picture) else part for part in parts]


def _explained(error: ModelError, provider: Provider) -> str:
    if error.status is None:
        return f"The model could not be called: {error.said}"
    fix = _FIXES.get(error.status, "").format(provider)
    if error.wait:
        fix = f"It asks for a wait of {duration_text(error.wait)}."
    return " ".join(filter(None, (f"The model's API answered {error.status}.", fix, error.said)))
