"""Anthropic's Messages API on loopback: scripted replies, and the service's own refusals."""

import base64
import binascii
import hashlib
import inspect
import io
import itertools
import json
import math
import re
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web
from PIL import Image, UnidentifiedImageError

from tests.standins.serving import serve

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
MAX_REQUEST_BYTES = 32_000_000
MAX_IMAGES = 600
MAX_MARKERS = 4
SHORTEST_CACHED_TOKENS = 512
CACHE_LOOK_BACK_BLOCKS = 20
CACHE_SECONDS = {"5m": 300, "1h": 3600}
NO_CREDIT = (
    "Your credit balance is too low to access the Anthropic API. "
    "Please go to Plans & Billing to upgrade or purchase credits."
)
NO_ADAPTIVE_THINKING = re.compile(r"claude-\w+-4-[0-5]\b")
STRICT_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "const", "anyOf", "allOf"),
    *("$ref", "$defs", "description", "title", "default", "format"),
}


@dataclass
class Reply:
    blocks: list
    stop_reason: str | None
    fields: dict = field(default_factory=dict)


@dataclass
class Failure:
    status: int
    message: str
    headers: dict = field(default_factory=dict)


def reply(blocks, stop_reason="end_turn", **fields):
    """`fields` replace or add top-level keys of the message, such as `usage` or `stop_details`."""
    return Reply(list(blocks), stop_reason, fields)


def say(text):
    return reply([{"type": "text", "text": text}])


def call(name, /, **args):
    return reply([{"type": "tool_use", "name": name, "input": args}], "tool_use")


def calls(*parts, stop_reason="tool_use"):
    """Several `call`s and `say`s in one reply."""
    return reply([block for part in parts for block in part.blocks], stop_reason)


def failure(status, message="The stand-in was told to fail.", *, retry_after=None, should_retry=None):
    """The SDK retries 429 and 5xx by itself, unless `should_retry` is False."""
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    if should_retry is not None:
        headers["x-should-retry"] = str(should_retry).lower()
    return Failure(status, message, headers)


def do_as_asked(body):
    """Makes the one tool call that `init` and `doctor` ask for, and otherwise nothing."""
    last = json.dumps((body.get("messages") or body["input"])[-1])
    return call("get_status") if "Call the get_status tool now." in last else say("Nothing to do.")


class Refused(Exception):
    pass


class MessagesApi:
    """A reply is made by a builder above, is an aiohttp response, or is a function of the request body."""

    def __init__(self, key="sk-ant-stand-in-key"):
        self.key = key
        self.url = ""
        self.requests = []
        self.raw_requests = []
        self.headers = []
        self.refusals = []
        self.usages = []
        self.default = do_as_asked
        # Any other id that starts with "claude-" is active. None makes an id unknown.
        self.lifecycles = {}
        self.has_credit = True  # without it, models are still listed
        self.thought = ""  # shown only to a request that asks for it
        self._script = deque()
        self.now = lambda: 0  # in seconds, for the cache's expiry
        self._cached = {}  # until when
        self._ids = itertools.count(1)

    async def __aenter__(self):
        app = web.Application(client_max_size=2 * MAX_REQUEST_BYTES)
        app.add_routes([web.post("/v1/messages", self._messages), web.get("/v1/models/{id}", self._model)])
        self._runner, self.url = await serve(app)
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def script(self, *replies):
        self._script.extend(replies)

    def _access_failure(self, request, model):
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return failure(401, "invalid API key")
        if not str(model).startswith("claude-") or self.lifecycles.get(model, "active") is None:
            return failure(404, f"model: {model}")
        return None

    async def _model(self, request):
        model = request.match_info["id"]
        if denied := self._access_failure(request, model):
            return _error(denied)
        return web.json_response(
            {
                "type": "model",
                "id": model,
                "display_name": model,
                "created_at": "2026-01-01T00:00:00Z",
                "lifecycle": self.lifecycles.get(model, "active"),
                "max_input_tokens": 1_000_000,
                "max_tokens": 128_000,
                "capabilities": {"image_input": {"supported": True}},
            }
        )

    async def _messages(self, request):
        raw = await request.read()
        body = json.loads(raw)
        self.raw_requests.append(raw)
        self.requests.append(body)
        self.headers.append(dict(request.headers))
        if denied := self._access_failure(request, body.get("model")) or _request_failure(body, len(raw)):
            self.refusals.append(denied.message)
            return _error(denied)
        if not self.has_credit:
            return _error(failure(400, NO_CREDIT))
        answer = self._script.popleft() if self._script else self.default
        if callable(answer):
            answer = answer(body)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, web.StreamResponse):
            return answer
        if isinstance(answer, Failure):
            return _error(answer)
        return web.json_response(self._message(body, answer))

    def _message(self, body, answer):
        prefix = _prefix_hashes(body)
        shown = self.thought if body.get("thinking", {}).get("display") == "summarized" else ""
        content = [{"type": "thinking", "thinking": shown, "signature": prefix[-1]}]
        for block in answer.blocks:
            fresh_id = {"id": f"toolu_{next(self._ids):06}"} if block["type"] == "tool_use" else {}
            content.append(fresh_id | block)
        usage = self._input_usage(body, prefix) | {"output_tokens": sum(map(_tokens, content))}
        message = {
            "id": f"msg_{next(self._ids):06}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": answer.stop_reason,
            "stop_sequence": None,
            "usage": usage,
        } | answer.fields
        self.usages.append(message["usage"])
        return message

    def _input_usage(self, body, prefix):
        """Position n stands for the first n blocks."""
        totals = [0, *itertools.accumulate(_tokens(block) for _, block in _blocks(body))]
        markers = [(end, ttl) for end, ttl in _markers(body) if totals[end] >= SHORTEST_CACHED_TOKENS]
        reachable = (n for end, _ in markers for n in range(max(0, end - CACHE_LOOK_BACK_BLOCKS), end + 1))
        self._cached = {key: entry for key, entry in self._cached.items() if entry > self.now()}
        read = max((n for n in reachable if (body["model"], prefix[n]) in self._cached), default=0)
        written, covered = {"5m": 0, "1h": 0}, read
        for end, ttl in markers:
            self._cached[body["model"], prefix[end]] = self.now() + CACHE_SECONDS[ttl]
            if end > covered:
                written[ttl] += totals[end] - totals[covered]
                covered = end
        return {
            "input_tokens": totals[-1] - totals[covered],
            "cache_read_input_tokens": totals[read],
            "cache_creation_input_tokens": sum(written.values()),
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": count for ttl, count in written.items()},
        }


def _error(failed):
    error = {"type": ERROR_TYPES.get(failed.status, "api_error"), "message": failed.message}
    return web.json_response({"type": "error", "error": error}, status=failed.status, headers=failed.headers)


def _as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _blocks(body):
    """Every block with its owner, in the order that caching and signatures use."""
    blocks = [("tool", tool) for tool in body.get("tools", [])]
    blocks += [("system", block) for block in _as_blocks(body.get("system") or None)]
    for message in body["messages"]:
        blocks += [(message["role"], block) for block in _as_blocks(message["content"])]
    return blocks


def _with_inner(block):
    inner = block.get("content") if block.get("type") == "tool_result" else None
    return [block, *inner] if isinstance(inner, list) else [block]


def _unmarked(block):
    bare = {key: value for key, value in block.items() if key != "cache_control"}
    if inner := _with_inner(block)[1:]:
        bare["content"] = [_unmarked(part) for part in inner]
    return bare


def _prefix_hashes(body):
    hashes = [""]
    for owner, block in _blocks(body):
        link = json.dumps([hashes[-1], owner, _unmarked(block)], sort_keys=True)
        hashes.append(hashlib.sha256(link.encode()).hexdigest())
    return hashes


def _markers(body):
    parts = [(end, part) for end, (_, block) in enumerate(_blocks(body), 1) for part in _with_inner(block)]
    parts.append((parts[-1][0], body))
    return [(end, part["cache_control"].get("ttl", "5m")) for end, part in parts if part.get("cache_control")]


def tokens_of(body):
    return sum(_tokens(block) for _, block in _blocks(body))


def _tokens(block):
    if block.get("type") == "image":
        width, height = _image_size(block["source"])
        return min(4784, math.ceil(width / 28) * math.ceil(height / 28))
    if inner := _with_inner(block)[1:]:
        return sum(map(_tokens, inner))
    return math.ceil(len(json.dumps(_unmarked(block), ensure_ascii=False).encode()) / 4)


def _image_size(source):
    if len(source.get("data", "")) > 10_000_000:
        raise Refused("image exceeds 10 MB maximum")
    try:
        image = Image.open(io.BytesIO(base64.b64decode(source.get("data", ""), validate=True)))
    except (binascii.Error, UnidentifiedImageError):
        raise Refused("Could not process image") from None
    claimed, actual = source.get("media_type"), image.get_format_mimetype()
    if claimed != actual or image.format not in ("JPEG", "PNG", "GIF", "WEBP"):
        raise Refused(f"The image was specified as {claimed}, but it appears to be {actual}")
    return image.size


def _request_failure(body, size):
    if size > MAX_REQUEST_BYTES:
        return failure(413, "Request exceeds the maximum allowed number of bytes.")
    try:
        _check_options(body)
        _check_tools(body.get("tools", []))
        _check_turns(body["messages"])
        _check_blocks(body)
    except Refused as refusal:
        return failure(400, str(refusal))
    return None


def _check_options(body):
    for name in ("max_tokens", "messages"):
        if not body.get(name):
            raise Refused(f"{name}: Field required")
    for name in ("temperature", "top_p", "top_k"):
        if name in body:
            raise Refused(f"{name} is not supported for this model")
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        raise Refused("tool_choice: forced tool use is not supported for this model")
    if body.get("thinking", {}).get("type", "adaptive") != "adaptive":
        raise Refused("thinking: only adaptive thinking is supported for this model")
    if "thinking" in body and NO_ADAPTIVE_THINKING.match(body["model"]):
        raise Refused("adaptive thinking is not supported on this model")
    if body["max_tokens"] > (64_000 if NO_ADAPTIVE_THINKING.match(body["model"]) else 128_000):
        raise Refused("max_tokens: more than the maximum allowed number of output tokens for this model")
    if body.get("stream"):
        raise Refused("the stand-in does not stream")


def _check_tools(tools):
    if len({tool["name"] for tool in tools}) < len(tools):
        raise Refused("tools: Tool names must be unique")
    for tool in tools:
        if tool.get("input_schema", {}).get("type") != "object":
            raise Refused(f"tools.{tool['name']}.input_schema.type: must be 'object'")
        if tool.get("strict"):
            _check_strict(tool["input_schema"])


def _check_strict(schema):
    if unsupported := sorted(set(schema) - STRICT_KEYWORDS):
        raise Refused(f"tools: a strict schema does not support {', '.join(unsupported)}")
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        raise Refused("tools: in a strict schema, additionalProperties must be false on every object")
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    children += [*schema.get("anyOf", []), *schema.get("allOf", [])]
    for child in [*children, schema["items"]] if "items" in schema else children:
        _check_strict(child)


def _check_turns(messages):
    if messages[-1]["role"] == "assistant":
        raise Refused("This model does not support assistant prefill; end with a user message")
    unanswered = []
    for index, message in enumerate(messages):
        blocks = _as_blocks(message["content"])
        if not blocks:
            raise Refused(f"messages.{index}: all messages must have non-empty content")
        results = [block for block in blocks if block["type"] == "tool_result"]
        answered = [block["tool_use_id"] for block in results]
        if sorted(answered) != sorted(unanswered) or blocks[: len(results)] != results:
            raise Refused(
                f"messages.{index}: each tool_use needs one tool_result at the start of the next message; "
                f"expected {unanswered}, found {answered}"
            )
        if any("status" in block and "is_error" in block for block in results):
            raise Refused(f"messages.{index}: status cannot be combined with is_error")
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]


def _check_blocks(body):
    blocks = [block for _, block in _blocks(body)]
    for block, prefix in zip(blocks, _prefix_hashes(body), strict=False):
        if block.get("type") == "thinking" and block.get("signature") != prefix:
            raise Refused("Invalid signature in thinking block: it belongs to a different conversation")
    parts = [part for block in blocks for part in _with_inner(block)]
    if any(part.get("type") == "text" and not part["text"].strip() for part in parts):
        raise Refused("text content blocks must contain non-whitespace text")
    if len(_markers(body)) > MAX_MARKERS:
        raise Refused(f"A maximum of {MAX_MARKERS} blocks with cache_control may be provided")
    if [ttl for _, ttl in _markers(body)] != sorted(ttl for _, ttl in _markers(body)):
        raise Refused("a ttl='1h' cache_control block must not come after a ttl='5m' one")
    images = [part for part in parts if part.get("type") == "image"]
    if len(images) > MAX_IMAGES:
        raise Refused(f"too many images: the maximum is {MAX_IMAGES}")
    longest = 2000 if len(images) > 20 else 8000
    if any(max(_image_size(image["source"])) > longest for image in images):
        raise Refused(f"At least one of the image dimensions exceeds {longest} pixels")
