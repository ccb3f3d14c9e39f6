"""Opt-in: docs/contributing/tests.md says how to start the server. It proves only the wire format."""

import json
import os

import pytest

from sessions.deciders import DeciderError
from sessions.models.providers import Conversation
from sessions.toolbox.specs import GET_STATUS
from tests.records import photo

URL = os.environ.get("LLAMA_SERVER_URL")
pytestmark = [pytest.mark.skipif(not URL, reason="LLAMA_SERVER_URL is not set"), pytest.mark.timeout(600)]
LOCAL = {"model_url": URL, "model_max_tokens": 40, "tick_timeout_seconds": 400}
# A model this small makes no call from the desk's own prompt and status. It can copy one.
ASK = (
    'Use the tool get_status. Write only:\n<tool_call>\n{"name": "get_status", "arguments": {}}\n</tool_call>'
)


async def test_a_real_tool_call_is_read_and_the_server_takes_it_back_with_its_result(desks):
    bench = await desks.bench(desks.settings(), **LOCAL)
    pool, definition = bench.agent.decider, bench.agent.definition
    client = await pool.client(pool.provider(definition.config))
    conversation = Conversation(definition, None, "You answer with a tool call.", [GET_STATUS], [ASK])
    reply = await client.ask(conversation)
    assert [request.name for request in reply.requests] == ["get_status"], reply
    reply.requests[0].result = ["All is well."]
    conversation.replies.append(reply)
    await client.ask(conversation)
    first, second = map(bench.workspace.model_calls.get, (1, 2))
    assert json.loads(second.request)["messages"][2] == json.loads(first.response)["choices"][0]["message"]
    assert (second.status, second.cost) == (200, 0) and reply.prompt_tokens > 100


async def test_its_refusal_of_a_long_status_names_the_fix(desks):
    bench = await desks.bench(desks.settings(), images=False, **LOCAL)
    for number in range(10):
        bench.post(f"{number} 比特币做多 " * 400)
    with pytest.raises(DeciderError, match="does not fit the model's context"):
        await bench.tick()


async def test_its_refusal_of_a_picture_names_the_fix(desks):
    bench = await desks.bench(desks.settings(), **LOCAL)
    bench.post("A chart", photo=photo(1))
    with pytest.raises(DeciderError, match="set `images: false`"):
        await bench.tick()
