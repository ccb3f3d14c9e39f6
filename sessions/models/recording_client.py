"""The HTTP client under the model's SDK. It records and charges every attempt, the SDK's own retries too."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from decimal import Decimal
from json import JSONDecodeError
from typing import Any

import httpx2

from engine.errors import UserError
from engine.secrets import describe
from sessions.models.calls import MAY_BE_BILLED, ModelCalls
from sessions.models.prices import Usage
from sessions.models.providers import Conversation, ModelError, Provider
from sessions.models.reply_cache import ReplyCache

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_CUT_OFF = (httpx2.TransportError, JSONDecodeError)
_LONGEST_WAIT_IN_A_TICK_SECONDS = 5
_OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt is too long|input token count", re.IGNORECASE)

_asking: ContextVar[Conversation | None] = ContextVar("asking")  # whose call it is


class RecordingClient(httpx2.AsyncClient):
    """A cached reply is recorded like any other, so the agent's bill is as on the first run."""

    def __init__(self, calls: ModelCalls, cache: ReplyCache | None, provider: Provider) -> None:
        super().__init__()
        self._calls = calls
        self._replies = cache
        self._provider = provider

    def usage(self, body: Any) -> Usage:
        """Raises if the reply's JSON does not say."""
        raise NotImplementedError

    def stated_cost(self, body: Any) -> Decimal | None:
        """In USD, where the server gives it."""
        return None

    def is_whole(self, body: Any) -> bool:
        """A reply that was cut off is worth asking for again."""
        raise NotImplementedError

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        key = str(request.url).encode() + request.content
        cached = self._replies.find(key, self.is_whole) if self._replies else None
        asking = _asking.get()
        assert asking is not None
        agent, config = asking.definition.name, asking.definition.config
        price = self._provider.price(config)
        call_id = self._calls.sent(agent, asking.tick_id, config.model, request.content, price)
        try:
            if cached is None:
                response = await super().send(request, **options)
            else:
                headers = {"content-type": "application/json"}
                response = httpx2.Response(200, headers=headers, content=cached, request=request)
            body = await response.aread()
            self._calls.answered(
                agent, call_id, response.status_code, body, price, self.usage, self.stated_cost
            )
        except _NEVER_SENT:
            self._calls.never_left(call_id)
            raise
        finally:
            charge = self._calls.ended(call_id)
            if self._replies and cached is None:
                self._replies.spent += charge
        if self._replies and cached is None:
            self._replies.keep(key, response.content, self.is_whole)
        if response.is_error and _long_wait(response, asking):
            response.headers["x-should-retry"] = "false"  # the SDK would sleep until the tick timed out
        return response


@contextmanager
def sdk_call(sdk_error: type[Exception], asking: Conversation | None = None) -> Iterator[None]:
    """Says whose call is made inside it, and turns the SDK's errors into ModelError."""
    _asking.set(asking)
    try:
        yield
    except (sdk_error, ValueError) as error:
        cause = error.__cause__ or error  # it may be our own failure to store the request
        if isinstance(cause, UserError):
            raise cause from None
        if (response := getattr(error, "response", None)) is None:
            cut_off = isinstance(cause, _CUT_OFF) and not isinstance(cause, _NEVER_SENT)
            raise ModelError(describe(cause), billed=cut_off) from error
        # The service's own sentence, without the status and JSON that the SDK wraps it in.
        match getattr(error, "body", None):
            case {"error": {"message": str(said)} | str(said)} | {"message": str(said)} | str(said):
                pass
            case [{"error": {"message": str(said)}}, *_]:  # Gemini's
                pass
            case _:
                said = response.text
        said, status = said.strip() and describe(ValueError(said)), response.status_code
        overflow = status in (400, 413) and bool(_OVERFLOW.search(response.text))
        raise ModelError(
            said, status, status in MAY_BE_BILLED, _long_wait(response, asking), overflow
        ) from error


def timeout_of(conversation: Conversation) -> httpx2.Timeout:
    """The tick's deadline comes first."""
    return httpx2.Timeout(float(conversation.config.tick_timeout_seconds) + 1, connect=5)


def own_headers(provider: Provider, prefix: str, omit: Any) -> dict[str, Any]:
    """An SDK adds headers from the environment, which are meant for the desk's server and may hold keys."""
    if not provider.is_own:
        return {}
    ambient = re.findall(r"(?m)^\s*([^:\n]+?)\s*:", os.environ.get(f"{prefix}_CUSTOM_HEADERS", ""))
    omitted = dict.fromkeys((*ambient, "OpenAI-Organization", "OpenAI-Project"), omit)
    kept = {name: value for name, value in omitted.items() if name.lower() != "authorization"}
    return kept | {"Authorization": f"Bearer {provider.key or 'none'}"}


def _long_wait(response: httpx2.Response, asking: Conversation | None) -> timedelta:
    """The wait that the server asks for, if a tick should not sit it out."""
    try:
        seconds = min(float(response.headers.get("retry-after", "")), 10**7)
    except ValueError:
        return timedelta()
    half_a_tick = float(asking.definition.config.tick_timeout_seconds) / 2 if asking else 0
    return timedelta(seconds=seconds if seconds > min(_LONGEST_WAIT_IN_A_TICK_SECONDS, half_a_tick) else 0)
