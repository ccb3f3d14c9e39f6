"""Exits and cancels, under the rules decider and under a model that closes whatever it is shown."""

import pytest

from feeds.posts import Channel
from sessions.ticks.outside_calls import call_from_outside
from tests.bench import BTC, ETH, FREE, PEPE, SOL, AgentBench, entry, leave

WAITS = "SOL long 97-98, tp 110, sl 90"


@pytest.fixture
async def bench(db):
    async with AgentBench(db, FREE) as built:
        yield built


@pytest.fixture(params=["rules", "the post's id", "no id"])
def say(request, bench):
    """Posts, and has the decider act. `does` is what a model makes of it."""
    bench.start(levels="posted", **({"decider": "rules"} if request.param == "rules" else {}))

    async def post(text, *does, **fields):
        number = bench.post(text, **fields).number
        cited = {} if request.param == "no id" else {"post_id": number}
        await bench.tick(*((tool, args | cited) for tool, args in does))

    return post


def statuses(bench):
    return [trade.status for trade in bench.trades]


def questions(bench):
    return [event.data["reason"] for event in bench.events("tick_warning")]


@pytest.mark.parametrize(
    ("text", "reply_to"), [("Cancel unfilled SOL orders", None), ("cancel entry 2, keep holding", 1)]
)
@pytest.mark.parametrize(("call", "status"), [("SOL long", "open"), (WAITS, "cancelled")])
async def test_a_cancel_withdraws_a_waiting_entry_and_sells_nothing(bench, say, text, reply_to, call, status):
    await say(call, entry(SOL))
    await say(text, leave(SOL), reply_to=reply_to)
    assert (statuses(bench), bench.last.exit_fills) == ([status], [])


async def test_cancel_all_orders_spares_what_has_filled(bench, say):
    await say("BTC long", entry(BTC))
    await say(WAITS, entry(SOL))
    await say("Cancel all orders", leave(BTC), leave(SOL))
    assert statuses(bench) == ["open", "cancelled"]


async def test_a_cancel_that_says_to_leave_closes(bench, say):
    await say("SOL long", entry(SOL))
    await say("Cancel the SOL orders and close the position", leave(SOL))
    assert statuses(bench) == ["closed"]


@pytest.mark.parametrize("first", ["SOL long", WAITS])
@pytest.mark.parametrize("text", ["cancel", "close", "close SOL"])
async def test_a_follow_up_to_a_refused_call_touches_nothing(bench, say, first, text):
    await say(first, entry(SOL))
    before = statuses(bench)
    await say("SOL long 99-101, tp 120, sl 92", entry(SOL))
    await say("looking fine", reply_to=2)
    await say(text, leave(SOL), reply_to=3)
    assert statuses(bench) == before
    assert "not being traded" in bench.skips[4]


async def test_an_exit_under_a_call_that_has_ended_spares_the_next_one(bench, say):
    await say("SOL long", entry(SOL))
    await bench.price(SOL, 110, 100)
    await say("Long SOL again", entry(SOL))
    await say("closed", leave(SOL), reply_to=1)
    assert statuses(bench) == ["closed", "open"]


@pytest.mark.parametrize("depth", [1, 2, 20])
async def test_an_exit_finds_its_call_through_any_depth_of_replies(bench, say, depth):
    await say("ETH long", entry(ETH))
    await say("SOL long", entry(SOL))
    for number in range(2, 2 + depth):
        await say("Going well, though #ETH is slow", reply_to=number)
    await say("Close position", leave(SOL), reply_to=2 + depth)
    assert statuses(bench) == ["open", "closed"]


async def test_an_exit_closes_every_coin_of_its_heading(bench, say):
    await say("BTC long", entry(BTC))
    await say("ETH long", entry(ETH))
    await say("BTC and ETH\n\nFull close", leave(BTC), leave(ETH))
    assert statuses(bench) == ["closed", "closed"]


async def test_an_exit_that_names_no_trade_is_put_to_the_owner(bench):
    bench.start(decider="rules")
    for text in ("Close it now", "SOL long", "Close it now"):
        bench.post(text)
        await bench.work()
    (asked,) = questions(bench)
    assert statuses(bench) == ["open"]
    assert "Post 3 of @calls" in asked and "SOLUSDT long" in asked


@pytest.mark.parametrize("reply_to", [None, 999])
async def test_a_model_that_guesses_the_trade_is_refused_and_the_owner_is_asked(bench, reply_to):
    bench.start()
    bench.post("SOL long")
    await bench.tick(entry(SOL))
    bench.post("Close it now", reply_to=reply_to)
    await bench.tick(leave(SOL, post_id=2))
    assert (statuses(bench), len(questions(bench))) == (["open"], 1)


async def test_a_model_may_name_the_call_itself_or_say_that_it_is_a_cancel(bench):
    bench.start()
    bench.post("SOL long")
    await bench.tick(entry(SOL))
    bench.post("SOL long 100, tp 110")
    bench.post("ETH long")
    bench.post("never mind", reply_to=3)
    wrong = [leave(SOL, post_id=number) for number in (2, 4, 77, "x", 10**30)]
    await bench.tick(*wrong, leave(SOL, only_unfilled=True), leave(SOL, post_id=1, only_unfilled=True))
    assert all(result.is_error for result in bench.script.results)
    bench.post("cancel", reply_to=1)
    await bench.tick(leave(SOL, post_id=1))
    assert statuses(bench) == ["open"]
    await bench.tick(leave(SOL, post_id="@calls/1"))
    assert statuses(bench) == ["closed"]


async def test_a_refused_call_that_only_a_model_could_read_is_still_a_call(bench):
    bench.start()
    for number in (1, 2):
        bench.post(f"see the chart, part {number}")
        await bench.tick(entry(SOL, post_id=number))
    bench.post("close SOL", reply_to=2)
    await bench.tick(leave(SOL, post_id=3))
    assert statuses(bench) == ["open"]
    bench.post("enough of that", reply_to=1)
    bench.post("done here", reply_to=4)
    await bench.tick(leave(SOL, post_id=5))
    assert statuses(bench) == ["closed"]
    assert "That thread begins with post 1" in bench.status


async def test_a_model_reverses_on_an_opposite_call_and_no_other_channel_closes_it(bench):
    other = Channel(-1009999999999, "Other", "other")
    bench.start(channels=["@calls", "@other"])
    bench.workspace.posts.channels.save(other)
    bench.post("SOL long")
    await bench.tick(entry(SOL))
    bench.post("SOL short")
    await bench.tick(leave(SOL, post_id=2), entry(SOL, "short", post_id=2))
    bench.post("close SOL", channel=other)
    assert await bench.tick(leave(SOL, post_id=3)) == ["An exit, but the position follows another channel"]
    assert statuses(bench) == ["closed", "open"]


async def test_an_outside_client_is_held_to_the_post_that_it_cites(bench):
    agent = bench.start(decider="external")
    bench.post("SOL long")
    await call_from_outside(agent, *entry(SOL))
    await bench.wait(seconds=1)
    bench.post("cancel", reply_to=1)
    await call_from_outside(agent, "get_status", {})
    assert (await call_from_outside(agent, *leave(SOL, post_id=2))).text.startswith("Nothing waits")


async def test_a_channel_does_not_close_the_owners_trade_and_the_owners_cancel_sells_nothing(bench):
    bench.start(decider="rules")
    for step in (
        lambda: bench.direct("long SOL"),
        lambda: bench.direct("cancel SOL"),
        lambda: bench.post("close SOL"),
    ):
        step()
        await bench.work()
    assert (statuses(bench), len(questions(bench))) == (["open"], 1)


@pytest.mark.parametrize("text", ["SOL is moving", "SOL short 2570-2600"])
async def test_an_entry_on_a_directive_is_not_credited_to_a_post(bench, text):
    bench.start(decider="rules")
    bench.post(text)
    directive = bench.direct("long SOL")
    await bench.work()
    assert (bench.last.source.directive_id, bench.last.source.post_id) == (directive.id, None)
    assert "queued" not in bench.skips[1]


@pytest.mark.parametrize("levels", ["fixed", "posted"])
@pytest.mark.parametrize("decider", ["rules", "claude"])
@pytest.mark.parametrize(
    ("symbol", "price", "text", "is_traded"),
    [
        (BTC, 100_000, "BTC short 2570-2600", False),
        (BTC, 100_000, "BTC short, sl 2650", False),
        (BTC, 100_000, "BTC short, tp 2400", False),
        (ETH, 2600, "ETH short 100k", False),
        (SOL, "2.58", "SOL short 2570-2600", False),
        (SOL, 100, "SOL short 100000", False),
        (BTC, 100_000, "BTC short", True),
        (BTC, 100_000, "BTC short 100-101k", True),
        (BTC, 100_000, "BTC short 100.5, sl 103", True),
        (BTC, 100_000, "BTC short 100,500", True),
        (BTC, 100_000, "BTC short 112000", True),
        (PEPE, "0.01", "PEPE short 0.0000101", True),
        (PEPE, "0.01", "1000PEPE short 0.0101", True),
    ],
)
async def test_a_call_is_traded_only_if_its_prices_can_be_the_coins(
    bench, levels, decider, symbol, price, text, is_traded
):
    bench.start(decider=decider, levels=levels)
    await bench.price(symbol, price)
    bench.post(text)
    await bench.tick(entry(symbol, "short"))
    assert bool(bench.trades) == is_traded
    assert is_traded or "does not fit the market" in bench.skips[1]


@pytest.mark.parametrize(
    "text", ["BTC short 2570-2600", "the old man, entry 2570, stop 2650", "BTC\nلا تفوت\nEntry 2570\nSL 2500"]
)
async def test_a_model_is_held_to_the_prices_of_a_post_that_it_reads_its_own_way(bench, text):
    bench.start()
    await bench.price(BTC, 100_000)
    bench.post(text)
    assert await bench.tick(entry(BTC, post_id=1)) == [
        "The posted entry 2570 does not fit the market at 100000"
    ]
