import json
from decimal import Decimal

from benchmarks.model_accuracy import read_cases, score
from sessions.agents.file import parse_agent
from sessions.models.providers import providers_in
from tests.standins.messages_api import call, say

POSTS = [
    {"text": "Buy RUNE at 1.3", "kind": "entry", "calls": [{"symbol": "RUNEUSDT", "side": "long"}]},
    {"text": "SOL stop to 140", "kind": "move_stop", "symbol": "SOL", "stop": 140},
    {"text": "Out of ETH", "kind": "exit", "calls": [{"symbol": "ETHUSDT", "side": "short"}]},
    {"text": "Join VIP", "kind": "promo", "calls": []},
    {"text": "Who knows", "kind": "promo", "calls": [], "ambiguous": True},
]


async def test_a_model_is_scored_on_its_orders_and_stopped_by_the_budget(desks, tmp_path):
    path = tmp_path / "posts.jsonl"
    path.write_text("\n".join(json.dumps({"id": number} | post) for number, post in enumerate(POSTS)))
    api = await desks.server("openrouter")
    api.script(
        *(call("open_position", symbol="RUNE", position="long", note="x"), say("Done.")),
        *(call("update_position", symbol="SOLUSDT", stop=140.0, post_id=2, note="x"), say("Done.")),
        say("I see no exit."),
        *(call("close_position", symbol="BTC", note="x"), say("Done.")),
    )
    agent = parse_agent("---\ndecider: openai\nmodel: some\n---\n", "mine", None)
    setup = agent, providers_in(desks.settings(api)), read_cases(path)
    assert str(await score(*setup, Decimal(1))).startswith(
        "some: calls 1/1, follow-ups 1/2, others 0/1, false actions 1, failed 0, 0.22 USD a 100 posts"
    )
    assert "ETHUSDT active_position: short" in api.requests[4]["messages"][1]["content"].replace(
        "SHORT", "short"
    )
    assert (await score(*setup, Decimal("0.002"))).asked.total() == 2
