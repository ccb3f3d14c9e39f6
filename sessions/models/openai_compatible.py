"""OpenAI, and every server that speaks as it does. Replies stay plain JSON, so that no field is lost."""

import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import openai

from engine.secrets import describe
from sessions.models import chat_completions, responses
from sessions.models.calls import ModelCalls
from sessions.models.prices import Usage
from sessions.models.providers import Conversation, ModelClient, ModelError, Provider, Reply
from sessions.models.recording_client import RecordingClient, own_headers, sdk_call, timeout_of
from sessions.models.reply_cache import ReplyCache
from sessions.models.servers import SERVICES, is_local, same_server

_OPENAIS_OWN = re.compile(r"gpt-\d|o\d")
_REASONS = re.compile(r"gpt-([5-9]|\d\d)|o\d")
_NOT_OF_THE_FORM = (LookupError, TypeError, AttributeError, ValueError, OverflowError)
_CONTEXT_STEP, _CONTEXT_SLACK = 1024, 4
_PADDING = "Say OK. " * 20


class _Http(RecordingClient, openai.DefaultAsyncHttpxClient):
    def usage(self, body: Any) -> Usage:
        return _form_of(body).usage(body)  # type: ignore[no-any-return]

    def stated_cost(self, body: Any) -> Decimal | None:
        """OpenRouter's. With the owner's own key behind it, that is only its fee."""
        stated = body["usage"]
        return None if stated.get("is_byok") or stated.get("cost") is None else Decimal(str(stated["cost"]))

    def is_whole(self, body: Any) -> bool:
        with suppress(ModelError):
            reply = _read(body)
            return reply.refused or not reply.problem
        return False


class Client(ModelClient):
    def __init__(self, provider: Provider, calls: ModelCalls | None, cache: ReplyCache | None) -> None:
        http, retries = (_Http(calls, cache, provider), 1) if calls else (None, 0)
        self._url = provider.url or SERVICES["openai"].url
        self._sdk = openai.AsyncOpenAI(
            api_key=provider.key or "none",  # given nothing, the SDK would send the environment's key
            base_url=self._url,
            max_retries=retries,
            http_client=http,
            default_headers=own_headers(provider, "OPENAI", openai.omit),
        )
        # The models for which this server has asked for each.
        self._wants_responses: set[str] = set()
        self._wants_new_limit: set[str] = set()

    async def ask(self, conversation: Conversation) -> Reply:
        model = conversation.config.model
        while True:
            form = self._uses_responses(model), self._uses_new_limit(model)
            try:
                body = await self._post(conversation)
                break
            except ModelError as error:
                if error.status in (400, 404) and "v1/responses" in error.said:
                    self._wants_responses.add(model)
                elif error.status == 400 and "max_completion_tokens" in error.said:
                    self._wants_new_limit.add(model)
                if form == (self._uses_responses(model), self._uses_new_limit(model)):
                    raise
        reply = replace(_read(body), prompt_tokens=_prompt_tokens(body))
        if is_local(self._url) and await self._was_cut(conversation, reply.prompt_tokens):
            raise ModelError(f"The server read only {reply.prompt_tokens:,} tokens of it.", overflow=True)
        return reply

    async def lifecycle(self, model: str) -> str | None:
        return None

    async def close(self) -> None:
        await self._sdk.close()

    def _uses_responses(self, model: str) -> bool:
        is_openai = same_server(self._url, SERVICES["openai"].url)
        return model in self._wants_responses or (is_openai and bool(_REASONS.match(model)))

    def _uses_new_limit(self, model: str) -> bool:
        """OpenAI refuses `max_tokens`, and most others ignore its new name."""
        return model in self._wants_new_limit or bool(_OPENAIS_OWN.match(model))

    async def _post(self, conversation: Conversation, limit: int | None = None) -> Any:
        model = conversation.config.model
        limit = limit or conversation.token_limit(thinks=bool(_REASONS.match(model)))
        if self._uses_responses(model):
            path, body = responses.PATH, responses.request(conversation, limit)
        else:
            name = "max_completion_tokens" if self._uses_new_limit(model) else "max_tokens"
            path, body = chat_completions.PATH, chat_completions.request(conversation, {name: limit})
        with sdk_call(openai.APIError, conversation):
            options: openai.RequestOptions = {"timeout": timeout_of(conversation)}
            return await self._sdk.post(path, body=body, cast_to=object, options=options)

    async def _was_cut(self, conversation: Conversation, tokens: int) -> bool:
        """Ollama drops what its context cannot hold, and says nothing. Its count of the prompt shows it."""
        if conversation.replies and 0 < tokens < conversation.replies[-1].prompt_tokens:
            return True
        if tokens < _CONTEXT_SLACK * 2 or (tokens + _CONTEXT_SLACK) % _CONTEXT_STEP > _CONTEXT_SLACK * 2:
            return False
        # A count that is a context's size may be chance. Then a longer prompt counts as more.
        longer = replace(conversation, status=[*conversation.status, _PADDING])
        return 0 < _prompt_tokens(await self._post(longer, limit=16)) <= tokens


def _form_of(body: Any) -> Any:
    return responses if "output" in body else chat_completions


def _prompt_tokens(body: Any) -> int:
    """0 if the server does not say."""
    try:
        return int(_form_of(body).usage(body).prompt_tokens)
    except _NOT_OF_THE_FORM:
        return 0


def _read(body: Any) -> Reply:
    match body:
        # OpenRouter has sent its 200 by the time that the model behind it fails.
        case {"error": {"message": said} as error} | {"choices": [{"error": {"message": said} as error}]}:
            code = error.get("code")
            raise ModelError(describe(ValueError(said)), code if isinstance(code, int) else None, billed=True)
        case {"choices": [{"finish_reason": "error"}]}:
            raise ModelError("It failed in the middle of its reply", billed=True)
    try:
        return _form_of(body).read(body)  # type: ignore[no-any-return]
    except _NOT_OF_THE_FORM as error:
        said = "Its reply is not a Chat Completions reply. Check the server's address"
        raise ModelError(said, billed=True) from error
