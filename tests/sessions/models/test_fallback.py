import asyncio
from decimal import Decimal

import pytest

from sessions.agents.config import AgentConfig
from sessions.deciders import DeciderError
from sessions.models.providers import fallback_of, providers_in
from tests.bench import BTC, ETH
from tests.standins.messages_api import call, calls, failure, say
from tests.steady.scripted_model import follow_every_call

DOWN = failure(503, "Overloaded.", should_retry=False)


@pytest.fixture
async def rig(desks):
    first, second = await desks.server("claude"), await desks.server("ollama")
    first.default = second.default = follow_every_call
    config = {"decider": "claude", "model": "claude-sonnet-5-6", "fallback_model": "qwen3:8b"}
    return first, second, await desks.bench(desks.settings(first, second), cooldown_minutes=0, **config)


async def test_an_exit_is_followed_while_the_model_is_down_and_the_owner_is_told_once_each_way(rig):
    first, second, bench = rig
    bench.post("#BTC LONG now")
    await bench.work()
    first.default = DOWN
    for text in ("#BTC close now", "Good night"):
        bench.post(text)
        await bench.work()
    (told,) = bench.events("model_down")
    assert bench.last.close_reason == "closed" and "so qwen3:8b decides" in told.data["reason"]
    assert "Overloaded" in told.data["reason"] and bench.workspace.model_calls.usage(2)["model"] == "qwen3:8b"
    first.default, asked = follow_every_call, len(second.requests)
    await bench.restart()
    await bench.tick()
    await bench.tick()
    assert (len(bench.events("model_back")), len(second.requests)) == (1, asked)


async def test_a_failover_in_the_middle_of_a_tick_finishes_its_work_and_repeats_no_order(rig):
    first, second, bench = rig
    bench.post("#BTC LONG now")
    bench.post("#ETH LONG now")
    first.script(call("open_position", symbol=BTC, position="long", note="My words", post_id=1), DOWN)
    with pytest.raises(DeciderError, match="503"):
        await bench.tick()
    await bench.price(BTC, 100, 110)  # it has ended, so only the record stands in a repeat's way
    unnamed = call("open_position", symbol=BTC, position="long", note="Other words")
    second.script(lambda body: calls(unnamed, follow_every_call(body)))
    await bench.work()
    assert [(trade.symbol, trade.status) for trade in bench.trades] == [(BTC, "closed"), (ETH, "open")]
    assert len(first.requests) == 2 and len(bench.events("model_down")) == 1


async def test_a_model_that_hangs_is_left_alone_for_five_minutes_unless_the_fallback_fails_too(rig):
    first, second, bench = rig
    await bench.agent.decider.client(bench.agent.decider.providers["openai"])
    bench.agent.redefine(bench.agent.definition.with_settings(tick_timeout_seconds=Decimal(1)))
    first.script(lambda body: asyncio.Event().wait())
    await bench.tick()
    await bench.tick()
    assert (len(first.requests), len(second.requests)) == (1, 2)
    second.script(DOWN)
    await bench.tick()
    assert (len(first.requests), len(bench.events("model_back"))) == (2, 1)


async def test_with_both_down_the_post_is_kept_and_both_are_named(rig):
    first, second, bench = rig
    first.default = second.default = DOWN
    bench.post("#BTC LONG now")
    with pytest.raises(DeciderError, match=r"claude-sonnet-5-6: .*503.* qwen3:8b: .*503"):
        await bench.tick()
    assert (bench.agent.due(), bench.events("model_down")) == ("post", [])


async def test_a_post_that_the_model_refuses_is_not_taken_to_another(rig):
    first, second, bench = rig
    first.script(calls(say("No."), stop_reason="refusal"))
    with pytest.raises(DeciderError, match="refused"):
        await bench.tick()
    assert second.requests == []


async def test_the_rules_can_be_the_fallback(desks):
    api, bench = await desks.on("ollama", fallback_model="rules")
    api.default = DOWN
    bench.post("#BTC LONG now")
    await bench.work()
    assert bench.last.status == "open"


@pytest.mark.parametrize(
    ("name", "has_claude", "goes_to"),
    [
        ("small", True, ("openai", "small", "http://localhost:1")),
        ("claude-haiku-4-5", True, ("claude", "claude-haiku-4-5", None)),
        ("claude-haiku-4-5", False, ("openai", "claude-haiku-4-5", "http://localhost:1")),
        ("openai:gpt-5.4", False, ("openai", "gpt-5.4", None)),
    ],
)
async def test_a_fallback_goes_to_its_own_provider_and_never_at_the_first_models_prices(
    desks, name, has_claude, goes_to
):
    providers = providers_in(desks.settings(anthropic_api_key="a-key" if has_claude else None))
    own = {
        "decider": "openai",
        "model_url": "http://localhost:1",
        "model_input_price": 0,
        "model_output_price": 0,
    }
    config = fallback_of(providers, AgentConfig(**own, model="large", fallback_model=name))
    assert (config.decider, config.model, config.model_url, config.model_input_price) == (*goes_to, None)
