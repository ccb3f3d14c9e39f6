"""Chat Completions and Responses on loopback, with each server's own fields and refusals.

It is scripted with the builders of `messages_api`, so that one script serves both.
"""

import base64
import inspect
import io
import itertools
import json
import re
from collections import deque

from aiohttp import web
from PIL import Image

from tests.standins.messages_api import Failure, Refused, do_as_asked, failure
from tests.standins.serving import serve

SERVERS = ("openai", "openrouter", "deepseek", "gemini", "ollama", "llama.cpp", "vllm")
LOCAL = ("ollama", "llama.cpp", "vllm")
_FINISHES = {
    "end_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}
_THOUGHT_FIELD = {"deepseek": "reasoning_content", "llama.cpp": "reasoning_content"}
_CHAT_FIELDS = {"model", "messages", "tools", "max_tokens", "max_completion_tokens", "reasoning_effort"}
_RESPONSES_FIELDS = {
    "model",
    "input",
    "instructions",
    "tools",
    "max_output_tokens",
    "reasoning",
    "store",
    "include",
}
_DATA_URL = re.compile(r"data:(image/\w+);base64,([\w+/=]+)")
_PICTURE_TOKENS = 800


class ChatApi:
    def __init__(self, server="openai", key="sk-chat-stand-in-key"):
        self.server = server
        self.key = None if server in LOCAL else key
        self.url = ""
        self.requests, self.raw_requests, self.headers, self.paths = [], [], [], []
        self.refusals = []
        self.default = do_as_asked
        self.thought = "Let me see."
        self.context = 10**6
        self.reads_pictures = True
        self._script = deque()
        self._sent = []  # what must come back as it went
        self._ids = itertools.count(1)

    async def __aenter__(self):
        app = web.Application(client_max_size=2**26)
        paths = ["/v1/chat/completions", *(["/v1/responses"] if self.server == "openai" else [])]
        app.add_routes([web.post(path, self._handle) for path in paths])
        self._runner, root = await serve(app)
        self.url = f"{root}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def script(self, *replies):
        self._script.extend(replies)

    async def _handle(self, request):
        raw = await request.read()
        body, is_chat = json.loads(raw), request.path.endswith("completions")
        self.raw_requests.append(raw)
        self.requests.append(body)
        self.headers.append(dict(request.headers))
        self.paths.append(request.path)
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return self._error(failure(401, "Incorrect API key provided."))
        try:
            (self._check_chat if is_chat else self._check_responses)(body)
            tokens = self._prompt_tokens(raw)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return self._error(failure(400, str(refusal)))
        answer = self._script.popleft() if self._script else self.default
        if callable(answer):
            answer = answer(body)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, web.StreamResponse):
            return answer
        if isinstance(answer, Failure):
            return self._error(answer)
        write = self._completion if is_chat else self._response
        return web.json_response(write(answer, tokens) | answer.fields)

    def _error(self, failed):
        body = {"error": {"message": failed.message, "type": "invalid_request_error", "code": failed.status}}
        body = [body] if self.server == "gemini" else body
        return web.json_response(body, status=failed.status, headers=failed.headers)

    def _prompt_tokens(self, raw):
        for claimed, data in _DATA_URL.findall(raw.decode()):
            if not self.reads_pictures:
                raise Refused("image input is not supported")
            if Image.open(io.BytesIO(base64.b64decode(data, validate=True))).get_format_mimetype() != claimed:
                raise Refused("Invalid image")
        text, pictures = _DATA_URL.subn("", raw.decode())
        tokens = len(text) // 4 + pictures * _PICTURE_TOKENS
        if tokens > self.context and self.server != "ollama":  # which cuts it and says nothing
            raise Refused(
                f"request ({tokens} tokens) exceeds the available context size ({self.context} tokens)"
            )
        return min(tokens, self.context)

    def _check_chat(self, body):
        _check_fields(body, _CHAT_FIELDS)
        if self.server == "openai":
            if re.match(r"gpt-(5\.[4-9]|6)", body["model"]):
                raise Refused(
                    f"Function tools with reasoning_effort are not supported for {body['model']} in "
                    "/v1/chat/completions. To use function tools, use /v1/responses or set it to 'none'."
                )
            if "max_tokens" in body:
                raise Refused("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        elif self.server in ("deepseek", "ollama") and "max_tokens" not in body:
            raise Refused("the reply would have no limit")
        if any(tool["function"]["parameters"]["type"] != "object" for tool in body["tools"]):
            raise Refused("Invalid schema for function")
        unanswered = []
        for place, message in enumerate(body["messages"]):
            role = message["role"]
            if (role == "system") != (place == 0):
                raise Refused("System message must be at the beginning")
            if role == "tool":
                if not isinstance(message["content"], str):
                    raise Refused("Image URLs are only allowed for messages with role 'user'")
                if message["tool_call_id"] not in unanswered:
                    raise Refused("A message with role 'tool' must answer a message with 'tool_calls'")
                unanswered.remove(message["tool_call_id"])
            elif unanswered:
                break
            elif role == "assistant":
                if message not in self._sent:
                    raise Refused(
                        "The assistant's message, with its reasoning, must be passed back unchanged"
                    )
                unanswered = [one["id"] for one in message["tool_calls"]]
        if unanswered:
            raise Refused("'tool_calls' must be followed by a tool message for each")

    def _check_responses(self, body):
        _check_fields(body, _RESPONSES_FIELDS)
        for tool in body["tools"]:
            schema = tool["parameters"]
            if tool.get("strict", True) and set(schema["required"]) != set(schema["properties"]):
                raise Refused(
                    f"Invalid schema for function {tool['name']!r}: every property must be required"
                )
        items = body["input"]
        own = [item for item in items if "id" in item]
        if own != [item for output in self._sent if output[-1] in own for item in output]:
            raise Refused("An item was changed, or provided without its required 'reasoning' item")
        if (
            own
            and not body.get("store", True)
            and "reasoning.encrypted_content" not in body.get("include", ())
        ):
            raise Refused("Items are not persisted when `store` is set to false")
        asked, answered = (
            sorted(item["call_id"] for item in items if item.get("type") == kind)
            for kind in ("function_call", "function_call_output")
        )
        if asked != answered:
            raise Refused("No tool output found for a function call")

    def _tool_calls(self, answer):
        for block in answer.blocks:
            if block["type"] == "tool_use":
                written = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
                yield f"call_{next(self._ids)}", {"name": block["name"], "arguments": written}

    def _completion(self, answer, tokens):
        text = "".join(block.get("text", "") for block in answer.blocks)
        message = {"role": "assistant", "content": text or None, "refusal": None}
        signed = (
            {"extra_content": {"google": {"thought_signature": "c2ln"}}} if self.server == "gemini" else {}
        )
        if calls := [
            {"id": id, "type": "function", "function": one} | signed for id, one in self._tool_calls(answer)
        ]:
            message["tool_calls"] = calls
        finish = _FINISHES.get(answer.stop_reason, answer.stop_reason)
        usage = {"prompt_tokens": tokens, "completion_tokens": 50, "total_tokens": tokens + 50}
        if self.server == "gemini":
            finish = "stop" if finish == "tool_calls" else finish
        elif self.server != "openai":
            message[_THOUGHT_FIELD.get(self.server, "reasoning")] = self.thought
        if self.server == "openrouter":
            message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": "c2ln" * 100}]
            usage["cost"] = 0.00125
        self._sent.append(message)
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {"object": "chat.completion", "choices": [choice], "usage": usage}

    def _response(self, answer, tokens):
        summary = [{"type": "summary_text", "text": self.thought}]
        output = [{"type": "reasoning", "summary": summary, "encrypted_content": "c2ln"}]
        if text := [{"type": "output_text", "text": one["text"]} for one in answer.blocks if "text" in one]:
            output.append({"type": "message", "role": "assistant", "content": text})
        output += [{"type": "function_call", "call_id": id} | one for id, one in self._tool_calls(answer)]
        output = [{"id": f"item_{next(self._ids)}"} | item for item in output]
        self._sent.append(output)
        reasons = {
            "end_turn": None,
            "tool_use": None,
            "max_tokens": "max_output_tokens",
            "refusal": "content_filter",
        }
        reason = reasons.get(answer.stop_reason, "other")
        return {
            "object": "response",
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": {
                "input_tokens": tokens,
                "output_tokens": 50,
                "input_tokens_details": {"cached_tokens": 0},
            },
        }


def _check_fields(body, known):
    if unknown := sorted(set(body) - known):
        raise Refused(f"Unrecognized request argument supplied: {unknown[0]}")
