"""The HTTP client under the model's SDK. It records and charges every attempt, the SDK's own retries too."""

from contextvars import ContextVar
from typing import Any

import anthropic
import httpx2

from sessions.deciders import Briefing
from sessions.deciders.reply_cache import ReplyCache
from sessions.models.calls import ModelCalls
from sessions.models.prices import price_of

NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_LONGEST_WAIT_IN_A_TICK_SECONDS = 5

asking: ContextVar[Briefing] = ContextVar("asking")  # whose call it is


def long_wait_seconds(response: httpx2.Response, briefing: Briefing) -> float | None:
    """The wait that the server asks for, if a tick should not sit it out."""
    try:
        seconds = min(float(response.headers.get("retry-after", "")), 10**7)
    except ValueError:
        return None
    room = min(_LONGEST_WAIT_IN_A_TICK_SECONDS, float(briefing.definition.config.tick_timeout_seconds) / 2)
    return seconds if seconds > room else None


class RecordingClient(anthropic.DefaultAsyncHttpxClient):
    """A cached reply is recorded like any other, so the agent's bill is as on the first run."""

    def __init__(self, calls: ModelCalls, cache: ReplyCache | None) -> None:
        super().__init__()
        self._calls = calls
        self._replies = cache

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        key = str(request.url).encode() + request.content
        cached = self._replies.find(key) if self._replies else None
        briefing = asking.get()
        agent, config = briefing.definition.name, briefing.definition.config
        price = price_of(config)
        call_id = self._calls.sent(agent, briefing.tick_id, config.model, request.content, price)
        try:
            if cached is None:
                response = await super().send(request, **options)
            else:
                headers = {"content-type": "application/json"}
                response = httpx2.Response(200, headers=headers, content=cached, request=request)
            self._calls.answered(agent, call_id, response.status_code, await response.aread(), price)
        except NEVER_SENT:
            self._calls.never_left(call_id)
            raise
        finally:
            charge = self._calls.ended(call_id)
            if self._replies and cached is None:
                self._replies.spent += charge
        if self._replies and cached is None:
            self._replies.keep(key, response.content)
        if response.is_error and long_wait_seconds(response, briefing):
            response.headers["x-should-retry"] = "false"  # the SDK would sleep until the tick timed out
        return response
