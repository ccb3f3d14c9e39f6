import asyncio
import base64
from decimal import Decimal

import pytest
from aiohttp import web

from engine.secrets import hide
from sessions.deciders import DeciderError
from sessions.deciders.model import ModelDecider
from sessions.models.calls import ModelCalls
from tests.bench import BTC, FREE, AgentBench
from tests.standins.bot_chats import picture
from tests.standins.messages_api import MessagesApi, call, calls, failure, reply, say

OPEN = call("open_position", symbol=BTC, position="long", note="post 1", post_id=1)


@pytest.fixture
async def api():
    async with MessagesApi() as served:
        yield served
        assert served.refusals == []


@pytest.fixture
async def bench(db, api):
    deciders = []

    def claude(workspace):
        deciders.append(ModelDecider(workspace, api.key, api.url))
        return deciders[-1]

    async with AgentBench(db, FREE) as built:
        built.start(deciders=claude)
        built.post("BTC long", photo=picture(320))
        yield built
    for decider in deciders:
        await decider.close()


def costing(answer, **usage):
    return reply(answer.blocks, answer.stop_reason, usage={"input_tokens": 0, "output_tokens": 0, **usage})


async def test_the_first_message_holds_the_status_and_every_exchange_is_stored_exactly(bench, api):
    api.script(calls(OPEN, OPEN, call("get_status")), say("Followed post 1."))
    await bench.tick()
    first, second = api.requests
    assert [tool["name"] for tool in first["tools"]] == ["get_status", "open_position", "close_position"]
    blocks = first["messages"][0]["content"]
    assert "BTC long" in blocks[0]["text"] and base64.b64decode(blocks[1]["source"]["data"]) == picture(320)
    results = second["messages"][-1]["content"]
    assert [(result["is_error"], result["content"]) for result in results[:2]] == [
        (False, "long queued: 100 USD at market, TP/SL engine-owned"),
        (True, "Pending signal already exists"),
    ]
    stored = bench.workspace.model_calls.of_tick(1)
    assert [one.request for one in stored] == api.raw_requests
    assert b"Followed post 1." in stored[1].response
    assert (len(bench.trades), len(bench.events("dump"))) == (1, 2)


async def test_each_tick_is_a_fresh_conversation_on_a_cached_prompt(bench, api):
    api.script(OPEN)
    await bench.tick()
    await bench.tick()
    assert [len(request["messages"]) for request in api.requests] == [1, 3, 1]
    cold, same_tick, next_tick = (usage["cache_read_input_tokens"] for usage in api.usages)
    assert cold == 0 < next_tick < same_tick


async def test_usage_and_cost_are_summed_over_the_tick(bench, api):
    api.script(
        costing(OPEN, input_tokens=1000, output_tokens=100, cache_creation_input_tokens=2000),
        costing(say("Done."), output_tokens=50, cache_read_input_tokens=3000),
    )
    await bench.tick()
    usage = bench.workspace.model_calls.usage(1)
    # 1000 x 2 + 2000 x 2.5 + 150 x 10 + 3000 x 0.1, per million
    assert (usage["calls"], usage["output_tokens"], usage["cost"]) == (2, 150, Decimal("0.0088"))


@pytest.mark.parametrize(
    "stop_reason", ["max_tokens", "refusal", "model_context_window_exceeded", "pause_turn", "novel", None]
)
async def test_a_reply_that_did_not_finish_orders_nothing_and_keeps_the_post(bench, api, stop_reason):
    api.script(calls(OPEN, stop_reason=stop_reason))
    with pytest.raises(DeciderError) as failed:
        await bench.tick()
    assert (failed.value.billed, bench.trades, bench.agent.due(), len(api.requests)) == (True, [], "post", 1)


@pytest.mark.parametrize("stop_reason", ["end_turn", "stop_sequence"])
async def test_tools_run_only_when_the_reply_stopped_for_them(bench, api, stop_reason):
    api.script(calls(OPEN, stop_reason=stop_reason))
    await bench.tick()
    assert (bench.trades, bench.agent.due()) == ([], None)


async def test_a_tick_has_a_deadline(bench, api):
    bench.agent.redefine(bench.define(tick_timeout_seconds="0.05"))
    released = asyncio.Event()

    async def slowly(body):
        await released.wait()
        return OPEN

    api.script(slowly)
    with pytest.raises(DeciderError, match="did not finish within"):
        await bench.tick()
    released.set()
    assert (bench.trades, bench.agent.due()) == ([], "post")


async def test_a_model_that_never_stops_calling_is_stopped_and_orders_once(bench, api):
    bench.agent.redefine(bench.define(max_rounds=3))
    api.default = OPEN
    await bench.tick()
    assert (len(api.requests), len(bench.trades), len(bench.events("tick_warning"))) == (3, 1, 1)


async def test_a_spent_budget_stops_model_calls_until_midnight_across_a_restart(bench, api):
    api.script(costing(say("Dear."), output_tokens=500_000))
    await bench.tick()
    bench.post("ETH long")
    await bench.restart()
    await bench.wait(hours=11)
    assert bench.agent.due() is None
    (told,) = bench.events("guard_blocked")
    assert told.data["block"]["reason"] == "Daily model budget of 5 USD reached"
    await bench.wait(hours=1)
    await bench.work()
    assert (len(api.requests), bench.guards.state(bench.account).is_blocked) == (2, False)


async def test_the_budget_also_binds_within_a_tick_and_on_an_unpriced_model(bench, api):
    bench.agent.redefine(bench.define(model="claude-unheard-of"))
    api.default = costing(call("get_status"), output_tokens=100_000)
    with pytest.raises(DeciderError, match="budget"):
        await bench.tick()
    assert len(api.requests) == 1


async def test_an_api_error_names_the_fix_and_never_the_key(bench, api):
    hide(api.key)
    api.script(failure(401, f"invalid key {api.key}"))
    with pytest.raises(DeciderError, match="Check ANTHROPIC_API_KEY") as failed:
        await bench.tick()
    (stored,) = bench.workspace.model_calls.of_tick(1)
    assert api.key not in f"{failed.value} {stored} {bench.db.events_after(0)}"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (failure(400, "Your credit balance is too low."), "400. Your credit balance is too low."),
        (lambda body: web.Response(status=400, text="Bad\nproxy"), "400. Bad proxy"),
        (lambda body: web.Response(status=400), "400."),
    ],
)
async def test_an_api_error_gives_its_status_once_and_the_service_s_own_words(bench, api, answer, said):
    api.script(answer)
    with pytest.raises(DeciderError) as failed:
        await bench.tick()
    assert str(failed.value) == f"The model's API answered {said}"


async def test_a_failure_after_an_order_is_retried_without_a_second_order(bench, api):
    api.script(OPEN, failure(529, should_retry=False), OPEN)
    with pytest.raises(DeciderError, match="529"):
        await bench.tick()
    await bench.price(BTC, 100, 110)
    await bench.work()
    assert ([trade.status for trade in bench.trades], bench.skips) == (["closed"], {})


async def test_calls_that_time_out_spend_the_budget_and_so_come_to_an_end(bench, api):
    bench.agent.redefine(bench.define(tick_timeout_seconds="0.3", daily_model_budget="0.3"))
    released = asyncio.Event()

    async def slowly(body):
        await released.wait()
        return OPEN

    api.default = slowly
    for _ in range(2):
        assert bench.agent.due() == "post"
        with pytest.raises(DeciderError, match="did not finish") as failed:
            await bench.tick()
    released.set()
    # 16,000 tokens at 10 USD a million, twice, and the prompts
    assert Decimal("0.32") < bench.workspace.model_calls.spend_today("alpha") < Decimal("0.36")
    assert (failed.value.billed, bench.agent.due()) == (True, None)


async def test_a_call_in_flight_trips_no_budget_but_counts_if_the_desk_dies(bench, api):
    seen = []

    def look(body):
        seen.extend(one.spend_today("alpha") for one in (bench.workspace.model_calls, ModelCalls(bench.db)))
        return costing(say("Done."), output_tokens=100)

    api.script(look)
    await bench.tick()
    assert seen[0] == 0 and seen[1] > Decimal("0.16")
    assert bench.workspace.model_calls.spend_today("alpha") == Decimal("0.001")


class Dropped(web.StreamResponse):
    async def prepare(self, request):
        request.transport.close()
        raise ConnectionResetError


@pytest.mark.parametrize(
    ("answer", "billed"),
    [
        (lambda body: Dropped(), True),
        (failure(504, retry_after=0.01), True),
        (failure(529, retry_after=0.01), False),
    ],
)
async def test_each_attempt_that_the_model_may_have_worked_on_is_charged(bench, api, answer, billed):
    api.default = answer
    with pytest.raises(DeciderError) as failed:
        await bench.tick()
    spent = bench.workspace.model_calls.spend_today("alpha")
    assert (len(api.requests), failed.value.billed) == (2, billed)
    assert spent > Decimal("0.32") if billed else spent == 0


@pytest.mark.parametrize(
    "usage",
    [
        None,
        "many",
        {},
        {"prompt_tokens": 3000, "completion_tokens": 100},
        {"input_tokens": 3000},
        {"input_tokens": 3000, "output_tokens": None},
        {"input_tokens": 3000, "output_tokens": -5},
        {"input_tokens": 0, "output_tokens": 0},
    ],
)
async def test_usage_that_cannot_be_read_is_unknown_and_charged_in_full(bench, api, usage):
    api.script(reply(say("Done.").blocks, usage=usage))
    tick = await bench.agent.tick("post")
    record = bench.workspace.model_calls
    assert (tick.text, record.usage(1)["cost"]) == ("Done.", None)
    # 16,000 tokens at 10 USD a million, and the prompt
    assert Decimal("0.16") < record.spend_today("alpha") < Decimal("0.18")


@pytest.mark.parametrize("kind", ["application/json", "text/html"])
async def test_a_reply_that_cannot_be_read_is_charged_and_so_is_seldom_retried(bench, api, kind):
    api.script(lambda body: web.Response(text='{"content": [', content_type=kind))
    with pytest.raises(DeciderError) as failed:
        await bench.tick()
    assert failed.value.billed and bench.workspace.model_calls.spend_today("alpha") > Decimal("0.16")


async def test_a_server_that_cannot_be_reached_costs_nothing(bench, api):
    await api.__aexit__()
    with pytest.raises(DeciderError, match="could not be called") as failed:
        await bench.tick()
    assert (failed.value.billed, bench.workspace.model_calls.spend_today("alpha")) == (False, 0)


@pytest.mark.parametrize("hours", [-2, 2])
async def test_a_long_retry_after_is_named_and_kept_whatever_the_clock_does(bench, api, hours):
    bench.agent.redefine(bench.define(tick_timeout_seconds=3))
    api.script(failure(429, "Rate limit reached.", retry_after=240))
    for _ in range(2):
        with pytest.raises(DeciderError, match=r"429\. It asks for a wait of 4m\. Rate limit") as failed:
            await bench.tick()
        bench.clock.step(hours=hours)
    assert (len(api.requests), failed.value.billed) == (1, False)
    await bench.wait(minutes=4)
    await bench.tick()
    assert (len(api.requests), bench.agent.due()) == (2, None)


async def test_thinking_is_recorded_beside_the_reply(bench, api):
    api.thought = "The chart is a day old."
    api.script(OPEN, say("Followed post 1."))
    await bench.tick()
    tick = bench.workspace.ticks.get(1)
    assert "The chart is a day old." in tick.reasoning and "Followed post 1." in tick.reasoning


@pytest.mark.parametrize(
    ("settings", "tokens", "asks_for_thinking"),
    [
        ({}, 16_000, True),
        ({"effort": "low"}, 8000, True),
        ({"effort": "max"}, 64_000, True),
        ({"model": "claude-haiku-4-5-20251001"}, 8000, False),
        ({"model": "claude-opus-4-8", "effort": "high"}, 32_000, False),
    ],
)
async def test_the_request_suits_the_model_and_its_effort(bench, api, settings, tokens, asks_for_thinking):
    bench.agent.redefine(bench.define(**settings))
    await bench.tick()
    (request,) = api.requests
    assert (request["max_tokens"], "thinking" in request) == (tokens, asks_for_thinking)
