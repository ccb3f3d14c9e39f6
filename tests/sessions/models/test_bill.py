import base64
import json
from decimal import Decimal

import pytest

from bot.service.history.model_bill import forecast
from bot.service.history.study import read_candles
from feeds.exports import read_export
from feeds.posts import WINDOW
from sessions.agents.file import parse_agent
from sessions.replays.replay import History
from tests.bench import BTC, FREE, AgentBench, entry
from tests.records import photo
from tests.standins.messages_api import call, reply, say

CLAUDE = {"decider": "claude", "model": "claude-sonnet-5-6"}


def pictures(blocks):
    return [base64.b64decode(block["source"]["data"]) for block in blocks if block["type"] == "image"]


@pytest.mark.parametrize("parent", [1, WINDOW])  # outside the window, and in it
async def test_a_tick_sends_the_pictures_of_new_posts_and_their_parents_and_get_status_all(desks, parent):
    api, bench = await desks.on("claude", **CLAUDE)
    for number in range(1, WINDOW + 2):
        bench.post("A chart", photo=photo(number * 10), photo_key=str(number))
    await bench.work()
    bench.post("Long this", photo=photo(250), photo_key="new", reply_to=parent)
    api.script(call("get_status"))
    await bench.tick()
    status, _, answer = (message["content"] for message in api.requests[-1]["messages"])
    assert pictures(status) == [photo(250), photo(parent * 10)]
    assert len(pictures(answer[0]["content"])) == WINDOW + (parent == 1)
    dump = bench.workspace.dumps.get(bench.workspace.ticks.last_done("alpha").dump_id).document
    assert [bench.db.blob(image) for _, image in dump.images] == pictures(status)
    assert dump.text.strip() == "".join(block.get("text", "") for block in status).strip()


async def test_the_prompt_stays_cached_between_posts_and_writing_it_costs_double(desks):
    api, bench = await desks.on("claude", **CLAUDE)
    api.now = lambda: bench.clock.now().timestamp()
    await bench.tick()
    await bench.wait(minutes=50)
    await bench.tick()
    written = api.usages[0]["cache_creation"]["ephemeral_1h_input_tokens"]
    assert api.usages[1]["cache_read_input_tokens"] == written > 1000
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 3000}
    api.script(reply(say("").blocks, usage=usage | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}))
    await bench.tick()
    assert bench.workspace.model_calls.usage(3)["cost"] == Decimal("0.009")  # 1000 x 4 + 2000 x 2.5


async def test_usage_that_an_earlier_release_stored_is_still_summed(desks):
    _, bench = await desks.on("claude", **CLAUDE)
    await bench.tick()
    then = dict.fromkeys(("input", "output", "cache_creation_input", "cache_read_input"), 7)
    bench.db.execute("UPDATE model_calls SET usage = ?", json.dumps({f"{name}_tokens": 7 for name in then}))
    assert bench.workspace.model_calls.usage(1)["output_tokens"] == 7


@pytest.fixture
async def holding(db):
    """Its model has seen its position."""
    async with AgentBench(db, FREE) as bench:
        bench.start()
        bench.post("BTC long")
        await bench.tick(entry())
        await bench.wait(hours=1)
        assert bench.agent.due() == "heartbeat"
        await bench.tick()
        yield bench


async def beats(bench, price):
    await bench.price(BTC, price)
    await bench.wait(hours=1)
    if due := bench.agent.due():
        await bench.tick()
    return due == "heartbeat"


async def test_a_heartbeat_waits_until_small_moves_add_up(holding):
    assert [await beats(holding, price) for price in (100, 101, 101.9, 102.5, 103, 100)] == [
        *(False, False, False, True, False, True)
    ]
    assert not await beats(holding, 100)
    await holding.price(BTC, 105)
    assert holding.agent.due() is None and holding.agent.next_heartbeat() > holding.clock.now()


@pytest.mark.parametrize("own_words", ["rule", "strategy"])
async def test_the_owners_own_words_are_read_at_once_and_then_at_every_move(holding, own_words):
    if own_words == "rule":
        holding.workspace.directives.add_rule("alpha", "Close before the weekend")
    else:
        holding.agent.redefine(holding.define(strategy="Close before the weekend"))
    assert [await beats(holding, price) for price in (100, 100, 100.01)] == [True, False, True]


def test_replaying_a_busy_channel_is_estimated_at_under_a_fifth_of_215_usd(real_data):
    folder = real_data / "replay" / "zh-btc-eth"
    export = read_export(folder / "result.json", timezone="UTC")
    case = History(export.channel, export.messages), read_candles(folder / "candles", lambda *_: None, print)
    agent = parse_agent("---\nchannels: [@calls]\n---\n", "alpha", None)
    assert 20 < forecast(agent, *case).cost < 43
    assert forecast(agent.with_settings(decider="openai", model="local"), *case, is_free=True).cost == 0
