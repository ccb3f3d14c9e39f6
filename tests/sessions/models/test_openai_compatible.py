import json
import zlib
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from aiohttp import web

from bot.telegram.notices.desk import writers
from engine.clock import SimulatedClock
from engine.storage import Database
from sessions.audit.verify import verify
from sessions.deciders import DeciderError
from sessions.models.reply_cache import ReplyCache
from sessions.rerun import Changes, Reruns
from tests.bench import BTC, ETH, SOL
from tests.records import decided, photo, started_desk
from tests.rigs import home
from tests.standins.chat_api import SERVERS, ChatApi
from tests.standins.messages_api import call, calls, failure, reply, say
from tests.steady.scripted_model import follow_every_call

OPEN = call("open_position", symbol=BTC, position="long", note="post 1", post_id=1)
REASONING = "gpt-6-sol"  # takes tools only through Responses
both_forms = pytest.mark.parametrize("model", ["gpt-4.1", REASONING])


def new_db():
    return Database(None, SimulatedClock(datetime(2026, 3, 2, 12, tzinfo=UTC)))


async def scripted_day(desks, kind, model, **config):
    api = await desks.server(kind)
    api.default = follow_every_call
    decider = "claude" if kind == "claude" else "openai"
    bench = await desks.bench(desks.settings(api), new_db(), decider=decider, model=model, **config)
    day = [
        ("#BTC LONG now", BTC, 104),
        ("Join our VIP group!", BTC, 103),
        ("#ETH SHORT now", ETH, 106),
        ("#BTC close now", SOL, 100),
        ("#SOL LONG now", SOL, 111),
    ]
    for shade, (text, symbol, price) in enumerate(day):
        bench.post(text, photo=photo(shade * 40), photo_key=str(shade))
        await bench.work()
        await bench.price(symbol, price)
        await bench.wait(hours=2)
    return api, [trade.as_trade() | {"id": None, "close_note": None} for trade in bench.trades]


async def test_the_same_day_gives_the_same_trades_through_every_server(desks):
    _, by_claude = await scripted_day(desks, "claude", "claude-sonnet-5-6")
    assert [trade["close_reason"] for trade in by_claude] == ["closed", "stop_loss", "take_profit"]
    for kind, model in [*((kind, "a-model") for kind in SERVERS), ("openai", REASONING)]:
        api, trades = await scripted_day(desks, kind, model)
        assert trades == by_claude, kind
        assert len(api.refusals) == (kind == "openai")  # once, which shows the form that it wants
    assert set(api.paths[1:]) == {"/v1/responses"}


@both_forms
async def test_each_request_is_stored_exactly_and_each_picture_once(desks, model):
    api, bench = await desks.on("openai", model=model)
    bench.post("An old chart", photo=photo(1), photo_key="old")
    await bench.tick()
    bench.post("BTC long", photo=photo(200), photo_key="new")
    api.script(calls(call("get_status"), call("get_status")), say("Seen."))
    await bench.tick()
    stored = [one.request for tick in (1, 2) for one in bench.workspace.model_calls.of_tick(tick)]
    assert stored == api.raw_requests
    assert [request.count(b"data:image/jpeg") for request in stored[-2:]] == [1, 5]
    assert b"/9j/" not in zlib.decompress(bench.db.value("SELECT request FROM model_calls ORDER BY id DESC"))


@both_forms
@pytest.mark.parametrize("stop", ["max_tokens", "refusal", "novel", None])
async def test_a_reply_that_did_not_finish_orders_nothing_and_is_not_cached(desks, tmp_path, model, stop):
    api, bench = await desks.on("openai", model=model, cache=ReplyCache(tmp_path / "replies", Decimal(9)))
    bench.post("BTC long")
    api.script(calls(OPEN, stop_reason=stop))
    with pytest.raises(DeciderError) as failed:
        await bench.tick()
    assert (bench.trades, bench.agent.due(), failed.value.billed) == ([], "post", True)
    assert failed.value.refused == (stop == "refusal") == (tmp_path / "replies").exists()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"error": {"code": 502, "message": "Upstream failed"}, "choices": None}, "502. Upstream failed"),
        ({"choices": [{"finish_reason": "error", "message": {}}]}, "in the middle of its reply"),
        ({"choices": []}, "not a Chat Completions reply"),
        ([], "not a Chat Completions reply"),
        ({"choices": [{"finish_reason": "stop", "message": {"tool_calls": [1]}}]}, "not a Chat Completions"),
        ({"choices": [{"finish_reason": "stop", "message": {"content": "<tool_call>{}"}}]}, "--jinja"),
    ],
)
async def test_a_failure_under_status_200_keeps_the_post(desks, body, said):
    api, bench = await desks.on("openrouter")
    bench.post("BTC long")
    api.script(lambda _: web.json_response(body))
    with pytest.raises(DeciderError, match=said):
        await bench.tick()
    assert bench.agent.due() == "post"


async def test_geminis_error_is_read_from_its_list(desks):
    api, bench = await desks.on("gemini")
    api.script(failure(404, "No such model."))
    with pytest.raises(DeciderError, match=r"OPENAI_BASE_URL\. No such model\.$"):
        await bench.tick()


@pytest.mark.parametrize("written", ['{"symbol": "BTC', "[]", '{"symbol": NaN}'])
async def test_arguments_that_cannot_be_read_are_refused_and_the_model_may_try_again(desks, written):
    api, bench = await desks.on("deepseek")
    bench.post("BTC long")
    api.script(reply([{"type": "tool_use", "name": "open_position", "input": written}], "tool_use"), OPEN)
    await bench.tick()
    assert " argument " in api.requests[1]["messages"][-1]["content"]
    assert len(bench.trades) == 1 and api.thought in bench.workspace.ticks.get(1).reasoning


@pytest.mark.parametrize(
    ("kind", "context", "config"),
    [("llama.cpp", 2048, {}), ("ollama", 2048, {}), ("ollama", 2500, {"model_context_tokens": 2500})],
)
async def test_a_context_that_is_too_small_is_an_error_that_names_the_fix(desks, kind, context, config):
    api, bench = await desks.on(kind, **config)
    api.context, api.default = context, OPEN
    bench.post("BTC long. " + "Mind your risk. " * 100)
    with pytest.raises(DeciderError, match=r"does not fit.*OLLAMA_CONTEXT_LENGTH"):
        await bench.tick()
    assert (bench.trades, bench.agent.due()) == ([], "post")


async def test_a_count_that_only_happens_to_be_a_contexts_size_passes_and_one_that_falls_does_not(desks):
    def counted(answer, tokens):
        return reply(
            answer.blocks, answer.stop_reason, usage={"prompt_tokens": tokens, "completion_tokens": 9}
        )

    api, bench = await desks.on("ollama")
    bench.post("BTC long")
    api.script(counted(OPEN, 4096), counted(say("OK"), 4150), counted(say("Done."), 1900))
    with pytest.raises(DeciderError, match="read only 1,900 tokens"):
        await bench.tick()
    assert len(bench.trades) == 1


async def test_a_server_that_reads_no_pictures_gets_plain_text_once_it_is_set_so(desks):
    api, bench = await desks.on("llama.cpp")
    api.reads_pictures = False
    bench.post("BTC long", photo=photo(1))
    with pytest.raises(DeciderError, match="set `images: false`"):
        await bench.tick()
    bench.agent.redefine(bench.agent.definition.with_settings(images=False))
    await bench.tick()
    assert api.requests[-1]["messages"][1]["content"] == bench.workspace.dumps.get(2).document.text


PRICED = {"model_input_price": 1, "model_output_price": 4}
CACHED = {"prompt_tokens": 3000, "completion_tokens": 100}


@pytest.mark.parametrize(
    ("kind", "config", "usage", "cost", "charge"),
    [
        ("ollama", {}, CACHED, "0", "0"),
        ("ollama", {}, None, "0", "0"),
        ("ollama", PRICED, CACHED, "0.0034", "0.0034"),
        ("deepseek", {}, CACHED, None, "0.035"),  # on this machine too, since it wants a key
        ("deepseek", PRICED, CACHED | {"prompt_cache_hit_tokens": 2000}, "0.0016", "0.0016"),
        ("vllm", PRICED, CACHED | {"prompt_tokens_details": {"cached_tokens": 2000}}, "0.0016", "0.0016"),
        ("gemini", PRICED, CACHED | {"total_tokens": 4000}, "0.007", "0.007"),
        ("openrouter", {}, CACHED | {"cost": 0.002}, "0.002", "0.002"),
        ("openrouter", {}, CACHED | {"cost": 0, "is_byok": True}, None, "0.035"),
        ("openrouter", {}, CACHED | {"cost": -1}, None, "0.035"),
        ("openrouter", {}, CACHED | {"cost": "NaN"}, None, "0.035"),
    ],
)
async def test_a_local_model_is_free_and_an_unknown_price_never_is(desks, kind, config, usage, cost, charge):
    api, bench = await desks.on(kind, **config)
    api.script(reply(say("Done.").blocks, usage=usage))
    await bench.tick()
    record = bench.workspace.model_calls
    assert (record.usage(1)["cost"], record.spend("alpha")) == (cost and Decimal(cost), Decimal(charge))


@both_forms
async def test_a_reply_without_usage_is_charged_to_its_limit_and_the_budget_binds(desks, model):
    api, bench = await desks.on("openai", model=model, daily_model_budget="0.3")
    bench.post("BTC long")
    api.default = reply(call("get_status").blocks, "tool_use", usage=None)
    with pytest.raises(DeciderError, match="budget"):
        await bench.tick()
    assert bench.workspace.model_calls.spend("alpha") > Decimal("0.4") and bench.agent.due() is None


@both_forms
async def test_a_rerun_sends_the_stored_request_again(desks, model):
    api, bench = await desks.on("openai", model=model, effort="high", levels="posted")
    bench.post("BTC long", photo=photo(1))
    api.script(OPEN, say("Done."), OPEN)
    await bench.tick()
    today = bench.agent.definition.with_settings(effort=None, levels="fixed")
    report = await Reruns(bench.workspace, bench.agent.decider, today, Changes()).run([1])
    assert report.summary == "0 of 1 decisions change" and api.raw_requests[-2] == api.raw_requests[-4]


async def test_a_rerun_can_ask_another_providers_model_which_can_fetch_older_pictures(desks):
    claude, other = await desks.server("claude"), await desks.server("ollama")
    bench = await desks.bench(desks.settings(claude, other), decider="claude", model="claude-sonnet-5-6")
    for shade in (1, 200):
        bench.post("A chart", photo=photo(shade), photo_key=str(shade))
        await bench.tick()
    other.script(call("get_status"))
    reruns = Reruns(bench.workspace, bench.agent.decider, bench.agent.definition, Changes(model="qwen3:8b"))
    assert reruns.estimate([2]).cost == 0 and not (await reruns.run([2])).failed
    assert [json.dumps(one).count("data:image") for one in other.requests] == [1, 3]


async def test_a_day_that_was_paid_for_is_read_from_the_cache(desks, tmp_path):
    api = await desks.server("deepseek")
    for limit in (9, 0):
        cache = ReplyCache(tmp_path / "replies", Decimal(limit))
        bench = await desks.bench(desks.settings(api), new_db(), cache=cache)
        bench.post("BTC long")
        api.script(OPEN)
        await bench.tick()
        assert (len(bench.trades), len(api.requests)) == (1, 2)


async def test_a_whole_desk_trades_through_it_and_its_record_verifies(monkeypatch):
    async with ChatApi("openrouter") as api:
        monkeypatch.setenv("ROUTER_MODEL_KEY", api.key)
        own = {
            "model_url": api.url,
            "model_key_name": "ROUTER_MODEL_KEY",
            "fallback_model": "claude-haiku-4-5",
        }
        async with started_desk(monkeypatch, decider="openai", model="a/b", **own) as rig:
            api.script(OPEN, say("Done."), failure(402))
            await decided(rig, "BTC long", photo=photo(1), photo_key="a")
            await rig.trade("open")
            rig.world.model.script(call("close_position", symbol=BTC, note="post 2"))
            await decided(rig, "BTC close")
            await rig.trade("closed")
            notice = writers["model_down"](rig.desk, rig.events("model_down")[0])
            assert "fallback" in notice.text and "Add credit" in notice.text
            assert (await verify(home())).ok
