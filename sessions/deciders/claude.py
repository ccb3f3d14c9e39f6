"""Claude, through the Messages API. Each tick is a fresh conversation that is only ever appended to."""

import asyncio
import base64
import re
from datetime import datetime, timedelta
from typing import Any

import anthropic
import httpx2

from engine.clock import duration_text, steady
from engine.errors import UserError
from engine.secrets import describe
from engine.views.dumps import Document, Picture
from feeds.photos import media_type
from sessions.agents.config import AgentConfig
from sessions.deciders import Briefing, DeciderError, Outcome, Tools
from sessions.deciders.recording_client import NEVER_SENT, RecordingClient, asking, long_wait_seconds
from sessions.deciders.reply_cache import ReplyCache
from sessions.models.calls import MAY_BE_BILLED
from sessions.workspace import Workspace

# Thinking counts toward the limit, and a reply that reaches it is paid for and lost.
_MAX_TOKENS = {"low": 8000, "medium": 16_000, "high": 32_000, "xhigh": 64_000, "max": 64_000}
# These think unasked, and show it only on request. Older ones would begin to think, or refuse the request.
_THINKS = re.compile(r"claude-[a-z]+-(?:[5-9]|[1-9]\d)\b")
_SHOWN_THINKING: Any = {"type": "adaptive", "display": "summarized"}
_LONGEST_HOLD = timedelta(minutes=5)  # a limit can be raised meanwhile, and an exit may be waiting
_CACHED: Any = {"type": "ephemeral"}
_STOPS = {
    "max_tokens": "The model's reply was cut off at the token limit, so none of it was acted on",
    "model_context_window_exceeded": "The status does not fit the model's context. Follow fewer channels",
    "refusal": "The model refused to read this status",
}
_FIXES = {
    401: "Check ANTHROPIC_API_KEY.",
    402: "Add credit to the Anthropic account.",
    403: "Check the key's permissions.",
    404: "Check `model` in agent.md, and that ANTHROPIC_BASE_URL does not end in /v1.",
}


def _max_tokens(config: AgentConfig) -> int:
    return _MAX_TOKENS[config.effort or ("medium" if _THINKS.search(config.model) else "low")]


def refusal_words(error: anthropic.APIStatusError) -> str:
    """The service's own sentence, without the status and JSON that the SDK wraps it in."""
    match error.body:
        case {"error": {"message": str(message)} | str(message)} | {"message": str(message)} | str(message):
            said = message
        case _:
            said = error.response.text
    return said.strip() and describe(ValueError(said))


class ClaudeDecider:
    def __init__(
        self, workspace: Workspace, api_key: str, base_url: str | None = None, cache: ReplyCache | None = None
    ) -> None:
        self._workspace = workspace
        self._held: dict[str, tuple[datetime, str]] = {}  # by model: until when, in steady time, and why
        self._client = anthropic.AsyncAnthropic(
            api_key=api_key,
            base_url=base_url,
            max_retries=1,
            http_client=RecordingClient(workspace.model_calls, cache),
        )

    async def close(self) -> None:
        await self._client.close()

    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome:
        seconds = briefing.definition.config.tick_timeout_seconds
        try:
            async with asyncio.timeout(float(seconds)):
                return await self._converse(briefing, tools)
        except TimeoutError as error:
            raise DeciderError(f"The model did not finish within {seconds} s", billed=True) from error

    async def _converse(self, briefing: Briefing, tools: Tools) -> Outcome:
        config = briefing.definition.config
        messages: list[Any] = [{"role": "user", "content": self._blocks(briefing.status)}]
        said: list[str] = []
        thought: list[str] = []
        acted, limit = False, f"The model was stopped after {config.max_rounds} rounds of tool calls"
        for _ in range(config.max_rounds):
            if self._workspace.model_calls.spend_today(briefing.definition.name) >= config.daily_model_budget:
                limit = "The day's model budget is spent"
                break
            reply = await self._ask(briefing, tools, messages)
            said += [block.text for block in reply.content if block.type == "text" and block.text]
            thought += [
                block.thinking for block in reply.content if block.type == "thinking" and block.thinking
            ]
            requests = [block for block in reply.content if block.type == "tool_use"]
            if reply.stop_reason in ("end_turn", "stop_sequence"):
                return Outcome("\n\n".join(said), "\n\n".join(thought))
            if reply.stop_reason != "tool_use" or not requests:
                message = _STOPS.get(
                    reply.stop_reason or "", f"The model's reply ended with {reply.stop_reason!r}"
                )
                raise DeciderError(message, billed=True, refused=reply.stop_reason == "refusal")
            messages.append(reply.to_param())
            messages.append(
                {"role": "user", "content": [await self._run(tools, block) for block in requests]}
            )
            acted = acted or any(block.name != "get_status" for block in requests)
        if not acted:
            raise DeciderError(f"{limit}, with no decision made", billed=True)
        return Outcome("\n\n".join(said), "\n\n".join(thought), warning=limit)

    async def _run(self, tools: Tools, request: anthropic.types.ToolUseBlock) -> dict[str, Any]:
        result = await tools.call(str(request.name), request.input)
        content = self._blocks(result.document) if result.document.images else result.text
        return {
            "type": "tool_result",
            "tool_use_id": request.id,
            "content": content,
            "is_error": result.is_error,
        }

    async def _ask(self, briefing: Briefing, tools: Tools, messages: list[Any]) -> anthropic.types.Message:
        config = briefing.definition.config
        offered: list[Any] = [
            {"name": spec.name, "description": spec.description, "input_schema": spec.input_schema}
            for spec in tools.specs
        ]
        if (held := self._held.get(config.model)) and steady(self._workspace.db.clock) < held[0]:
            raise DeciderError(held[1])
        asking.set(briefing)
        try:
            reply = await self._client.messages.create(
                model=config.model,
                max_tokens=_max_tokens(config),
                system=[{"type": "text", "text": briefing.system_prompt, "cache_control": _CACHED}],
                tools=offered,
                messages=messages,
                cache_control=_CACHED,
                output_config={"effort": config.effort} if config.effort else anthropic.omit,
                thinking=_SHOWN_THINKING if _THINKS.search(config.model) else anthropic.omit,
                # The tick's deadline comes first. With no timeout, the SDK refuses a high max_tokens.
                timeout=httpx2.Timeout(float(config.tick_timeout_seconds) + 1, connect=5),
            )
        except anthropic.APIStatusError as error:
            raise self._refusal(briefing, error) from error
        except (anthropic.APIError, ValueError) as error:
            if isinstance(error.__cause__, UserError):
                raise error.__cause__ from None
            # The cause may be our own failure to store the request.
            cause = error.__cause__ or error
            cut_off = isinstance(cause, httpx2.TransportError) and not isinstance(cause, NEVER_SENT)
            raise DeciderError(f"The model could not be called: {describe(cause)}", billed=cut_off) from error
        if not isinstance(reply, anthropic.types.Message) or not isinstance(reply.content, list):
            raise DeciderError("The model's reply is not a Messages API reply. Check ANTHROPIC_BASE_URL")
        return reply

    def _refusal(self, briefing: Briefing, error: anthropic.APIStatusError) -> DeciderError:
        status, seconds = error.status_code, long_wait_seconds(error.response, briefing)
        wait = timedelta(seconds=seconds or 0)
        fix = f"It asks for a wait of {duration_text(wait)}." if wait else _FIXES.get(status)
        message = " ".join(filter(None, (f"The model's API answered {status}.", fix, refusal_words(error))))
        until = steady(self._workspace.db.clock) + min(wait, _LONGEST_HOLD)
        self._held[briefing.definition.config.model] = until, message
        return DeciderError(message, billed=status in MAY_BE_BILLED)

    def _blocks(self, document: Document) -> list[dict[str, Any]]:
        return [
            self._image(part) if isinstance(part, Picture) else {"type": "text", "text": part}
            for part in document.parts()
        ]

    def _image(self, picture: Picture) -> dict[str, Any]:
        content = self._workspace.db.blob(picture.id)
        source = {
            "type": "base64",
            "media_type": media_type(content),
            "data": base64.b64encode(content).decode(),
        }
        return {"type": "image", "source": source}
