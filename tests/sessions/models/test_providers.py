import subprocess
import sys
from dataclasses import replace
from typing import get_args

import pytest

from bot.settings import Settings
from sessions.agents.config import AgentConfig
from sessions.deciders import DeciderError
from sessions.deciders.pool import DeciderPool
from sessions.models.providers import PROVIDERS, ModelError, Provider, Reply, ToolRequest, providers_in
from tests.bench import BTC, FREE, AgentBench
from tests.standins.bot_chats import picture

OTHER = Provider("other", "Other", __name__, "OTHER_KEY", "OTHER_URL", key="a key")


class Client:
    """A provider with no wire format. It buys, and then says what it was shown and told."""

    def __init__(self, provider, calls, cache):
        self.key = provider.key

    async def ask(self, conversation):
        if self.key != OTHER.key:
            raise ModelError("Who is this?", 401)
        if not conversation.replies:
            args = {"symbol": BTC, "position": "long", "note": "post 1", "post_id": 1}
            return Reply(requests=[ToolRequest("1", "open_position", args)])
        (answered,) = conversation.replies[0].requests
        return Reply(text=[f"Picture: {picture(320) in conversation.status}", *answered.result])


async def tick_through(db, provider):
    async with AgentBench(db, FREE) as bench:
        bench.start(deciders=lambda workspace: DeciderPool(workspace, providers={"other": provider}))
        bench.post("BTC long", photo=picture(320))
        bench.agent.definition = bench.agent.definition.with_settings(decider="other")
        return await bench.agent.tick("post")


async def test_the_tool_loop_serves_a_provider_that_it_has_never_heard_of(db):
    tick = await tick_through(db, OTHER)
    assert tick.text == "Picture: True\n\nlong queued: 100 USD at market, TP/SL engine-owned"


@pytest.mark.parametrize(
    ("key", "said"), [(None, "OTHER_KEY is not set"), ("x", "401. Check OTHER_KEY. Who")]
)
async def test_an_error_names_that_provider_s_own_key(db, key, said):
    with pytest.raises(DeciderError, match=said):
        await tick_through(db, replace(OTHER, key=key))


def test_every_decider_that_uses_a_model_is_a_provider_with_its_settings(tmp_path):
    deciders = get_args(AgentConfig.model_fields["decider"].annotation)
    keys = {provider.key_name.lower(): f"key-of-{provider.name}" for provider in PROVIDERS}
    found = providers_in(Settings(signaldesk_home=tmp_path, **keys))
    assert {name: provider.key for name, provider in found.items()} == {
        name: f"key-of-{name}" for name in deciders if AgentConfig(decider=name).uses_model
    }
    assert "key-of" not in repr(found)


def test_no_sdk_is_loaded_until_a_model_is_needed():
    loaded = "bool({'anthropic', 'openai'} & set(sys.modules))"
    program = f"import sys, sessions.deciders.pool, bot.setup.model_step; sys.exit({loaded})"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
