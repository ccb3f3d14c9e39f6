"""Claude, through Anthropic's Messages API."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import anthropic

from feeds.photos import media_type
from sessions.models.calls import ModelCalls
from sessions.models.prices import Usage
from sessions.models.providers import (
    CUT_OFF,
    REFUSED,
    Content,
    Conversation,
    ModelClient,
    ModelError,
    Provider,
    Reply,
    ToolRequest,
)
from sessions.models.recording_client import RecordingClient, own_headers, sdk_call, timeout_of
from sessions.models.reply_cache import ReplyCache

# These think unasked, and show it only on request. Older ones would begin to think, or refuse the request.
_THINKS = re.compile(r"claude-[a-z]+-(?:[5-9]|[1-9]\d)\b")
_SHOWN_THINKING: Any = {"type": "adaptive", "display": "summarized"}
_CACHED: Any = {"type": "ephemeral"}
# The tools and the prompt are the same in every tick, and posts are seldom under five minutes apart.
_CACHED_FOR_AN_HOUR: Any = {"type": "ephemeral", "ttl": "1h"}
_STOPS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": "The status does not fit the model's context. Follow fewer channels",
    "refusal": REFUSED,
}


class _Http(RecordingClient, anthropic.DefaultAsyncHttpxClient):
    def usage(self, body: Any) -> Usage:
        return Usage.stated_in(body)

    def is_whole(self, body: Any) -> bool:
        return body["stop_reason"] in ("end_turn", "stop_sequence", "tool_use", "refusal")


class Client(ModelClient):
    def __init__(self, provider: Provider, calls: ModelCalls | None, cache: ReplyCache | None) -> None:
        http, retries = (_Http(calls, cache, provider), 1) if calls else (None, 0)
        self._sdk = anthropic.AsyncAnthropic(
            api_key=provider.key or "none",  # given nothing, the SDK would send the environment's key
            base_url=provider.url and provider.url.removesuffix("/v1"),
            max_retries=retries,
            http_client=http,
            default_headers=own_headers(provider, "ANTHROPIC", anthropic.omit),
        )

    async def ask(self, conversation: Conversation) -> Reply:
        config = conversation.definition.config
        thinks = _THINKS.search(config.model)
        with sdk_call(anthropic.APIError, conversation):
            reply = await self._sdk.messages.create(
                model=config.model,
                max_tokens=conversation.token_limit(thinks=bool(thinks)),
                system=[
                    {"type": "text", "text": conversation.system_prompt, "cache_control": _CACHED_FOR_AN_HOUR}
                ],
                tools=[
                    {"name": spec.name, "description": spec.description, "input_schema": spec.input_schema}
                    for spec in conversation.tools
                ],
                messages=list(_messages(conversation)),
                cache_control=_CACHED,
                output_config={"effort": config.effort} if config.effort else anthropic.omit,
                thinking=_SHOWN_THINKING if thinks else anthropic.omit,
                timeout=timeout_of(conversation),  # with none, the SDK refuses a high max_tokens
            )
        if not isinstance(reply, anthropic.types.Message) or not isinstance(reply.content, list):
            raise ModelError("Its reply is not a Messages API reply. Check the server's address", billed=True)
        return _read(reply)

    async def lifecycle(self, model: str) -> str | None:
        # Many servers speak /v1/messages alone.
        with sdk_call(anthropic.APIError), suppress(anthropic.APIStatusError, ValueError):
            return getattr(await self._sdk.models.retrieve(model), "lifecycle", None)
        return None

    async def close(self) -> None:
        await self._sdk.close()


def _read(reply: anthropic.types.Message) -> Reply:
    blocks, stop = reply.content, reply.stop_reason
    text = [block.text for block in blocks if block.type == "text"]
    thinking = [block.thinking for block in blocks if block.type == "thinking"]
    requests = [ToolRequest(one.id, str(one.name), one.input) for one in blocks if one.type == "tool_use"]
    if stop in ("end_turn", "stop_sequence"):
        return Reply(None, text, thinking)
    if stop == "tool_use" and requests:
        return Reply(reply.to_param(), text, thinking, requests)
    problem = _STOPS.get(stop or "", f"The model's reply ended with {stop!r}")
    return Reply(problem=problem, refused=stop == "refusal")


def _messages(conversation: Conversation) -> Iterator[Any]:
    yield {"role": "user", "content": _blocks(conversation.status)}
    for reply in conversation.replies:
        yield reply.message
        yield {"role": "user", "content": [_result(request) for request in reply.requests]}


def _result(request: ToolRequest) -> dict[str, Any]:
    parts = request.result
    body = parts[0] if len(parts) == 1 and isinstance(parts[0], str) else _blocks(parts)
    return {"type": "tool_result", "tool_use_id": request.id, "content": body, "is_error": request.is_error}


def _blocks(content: Content) -> list[dict[str, Any]]:
    return [{"type": "text", "text": part} if isinstance(part, str) else _image(part) for part in content]


def _image(picture: bytes) -> dict[str, Any]:
    source = {"type": "base64", "media_type": media_type(picture), "data": base64.b64encode(picture).decode()}
    return {"type": "image", "source": source}
