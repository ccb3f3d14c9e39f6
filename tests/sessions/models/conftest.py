from contextlib import AsyncExitStack

import pytest

from bot.settings import Settings
from sessions.deciders.pool import DeciderPool
from sessions.models.providers import providers_in
from tests.bench import FREE, AgentBench
from tests.standins.chat_api import ChatApi
from tests.standins.messages_api import MessagesApi


class Desks:
    """Starts stand-ins, and agents whose desk has the given settings."""

    def __init__(self, stack, db, home):
        self.stack, self._db, self._home = stack, db, home

    async def server(self, kind="openai"):
        return await self.stack.enter_async_context(MessagesApi() if kind == "claude" else ChatApi(kind))

    def settings(self, *servers, **more):
        for api in servers:
            prefix = "anthropic" if isinstance(api, MessagesApi) else "openai"
            more = {f"{prefix}_api_key": api.key, f"{prefix}_base_url": api.url} | more
        return Settings(signaldesk_home=self._home, **more)

    async def bench(self, settings, db=None, **config):
        def pool(workspace):
            made = DeciderPool(workspace, providers=providers_in(settings), cache=cache)
            self.stack.push_async_callback(made.close)
            return made

        cache = config.pop("cache", None)
        bench = await self.stack.enter_async_context(AgentBench(db or self._db, FREE))
        bench.start(deciders=pool, **{"decider": "openai", "model": "some-model", **config})
        return bench

    async def on(self, kind, **config):
        api = await self.server(kind)
        return api, await self.bench(self.settings(api), **config)


@pytest.fixture
async def desks(db, tmp_path, monkeypatch):
    # Each client would spend 50 ms on certificates, and the stand-ins speak no TLS.
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *args, **kwargs: None)
    async with AsyncExitStack() as stack:
        yield Desks(stack, db, tmp_path)
