"""Opt-in: docs/models.md says how to start the server. It proves only the wire format."""

import json
import os

import pytest

from sessions.deciders import DeciderError
from tests.records import photo

URL = os.environ.get("LLAMA_SERVER_URL")
pytestmark = [pytest.mark.skipif(not URL, reason="LLAMA_SERVER_URL is not set"), pytest.mark.timeout(600)]
LOCAL = {"model_url": URL, "model_max_tokens": 150, "max_rounds": 2, "tick_timeout_seconds": 400}


async def test_a_real_tool_call_is_run_and_the_server_takes_its_result(desks, monkeypatch):
    # The desk's tools and status are the real ones. A model this small cannot follow its prompt.
    monkeypatch.setattr("sessions.ticks.tick.system_prompt", lambda *_: "Always answer with a <tool_call>.")
    bench = await desks.bench(desks.settings(), images=False, **LOCAL)
    bench.post("#BTC LONG now")
    for _ in range(4):  # it makes a call only most of the time
        try:
            await bench.tick()
        except DeciderError as error:
            print("A tick failed:", error)
        if bench.events("tool_call"):
            break
    made = bench.events("tool_call")[0].data
    first, second, *_ = bench.workspace.model_calls.of_tick(made["tick_id"])
    print("It called", made)
    said = json.loads(first.response)["choices"][0]["message"]
    assert json.loads(second.request)["messages"][2] == said
    assert (second.status, bench.workspace.model_calls.spend("alpha")) == (200, 0)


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
