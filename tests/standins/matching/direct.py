"""Carries real ccxt's requests to an `Exchange` with no socket, for tests that need thousands of runs."""

import json
from contextlib import asynccontextmanager
from functools import partialmethod
from types import SimpleNamespace

import aiohttp


class DirectSession:
    """Stands where ccxt expects an aiohttp session. It has no websockets."""

    def __init__(self, exchange):
        self.exchange = exchange
        self.headers = {}

    @asynccontextmanager
    async def request(self, method, url, *, data, headers, **_):
        reply = self.exchange.handle(method, url.path, url.raw_query_string, (data or b"").decode(), headers)
        if reply is None:
            raise aiohttp.ServerDisconnectedError

        async def text(**_):
            return reply.body if isinstance(reply.body, str) else json.dumps(reply.body)

        headers = {
            "Content-Type": "text/html" if isinstance(reply.body, str) else "application/json"
        } | reply.headers
        yield SimpleNamespace(status=reply.status, reason="", headers=headers, text=text, content=None)

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    delete = partialmethod(request, "DELETE")

    def ws_connect(self, *_, **__):
        raise aiohttp.ClientConnectionError
