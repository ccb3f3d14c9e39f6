from datetime import timedelta

import pytest

from feeds.posts import Channel
from sessions.ticks.outside_calls import call_from_outside
from tests.bench import BTC, CHANNEL, ETH, FREE, SOL, AgentBench, entry, leave

NO_SOURCE = "No fresh post or directive backs this entry"
QUEUED = "long queued: 100 USD at market, TP/SL engine-owned"
OTHER = Channel(-1009999999999, "Other", "other")


@pytest.fixture
async def bench(db):
    async with AgentBench(db, FREE) as built:
        yield built


async def test_an_entry_needs_a_post_that_names_its_symbol_and_takes_the_newest(bench):
    bench.start()
    for text in ("BTC looks good", "buy $BTC now", "gm"):
        bench.post(text)
    assert await bench.tick(entry(ETH), entry("DOGE"), entry(BTC, "short")) == [
        NO_SOURCE,
        "Symbol is not live-enabled",
        "short queued: 100 USD at market, TP/SL engine-owned",
    ]
    (trade,) = (one.as_trade() for one in bench.trades)
    assert (trade["source"], trade["flagged"]) == ({"channel": "@calls", "post_id": 2}, False)


async def test_a_post_opens_a_symbol_and_side_once_also_when_reposted_or_after_a_restart(bench):
    bench.start()
    bench.post("long BTC and ETH")
    assert await bench.tick(entry(BTC), entry(ETH), leave(SOL)) == [
        QUEUED,
        QUEUED,
        "No open position for this symbol",
    ]
    await bench.price(BTC, 110)
    await bench.restart()
    bench.workspace.posts.mark_deleted(CHANNEL.id, 1)
    bench.post("long BTC and ETH")
    assert await bench.tick(entry(), entry(post_id=1), entry(post_id=2)) == [NO_SOURCE] * 3


@pytest.mark.parametrize(("seconds", "reply"), [(240 * 60, QUEUED), (240 * 60 + 1, NO_SOURCE)])
async def test_a_post_is_fresh_for_four_hours(bench, seconds, reply):
    bench.start()
    bench.post("long BTC", posted_at=bench.clock.now() - timedelta(seconds=seconds))
    assert await bench.tick(entry()) == [reply]


async def test_history_deleted_posts_other_channels_and_standing_rules_back_nothing(bench):
    bench.start(channels=[])
    bench.post("long BTC, from before it followed")
    bench.agent.redefine(bench.define())
    bench.post("long BTC, fetched as history", context=True)
    bench.workspace.posts.channels.save(OTHER)
    bench.post("long BTC elsewhere", channel=OTHER)
    bench.workspace.directives.add_rule("alpha", "always long BTC")
    assert bench.agent.due() is None
    bench.workspace.posts.mark_deleted(CHANNEL.id, bench.post("long BTC, soon deleted").number)
    attempts = [entry(), *(entry(post_id=number) for number in range(1, 6))]
    assert await bench.tick(*attempts) == [NO_SOURCE] * 6


async def test_a_post_that_names_nothing_backs_one_flagged_entry_by_its_id(bench):
    bench.start()
    bench.post("this one, now")
    replies = await bench.tick(entry(), entry(post_id=1), entry(ETH, post_id=1))
    assert (replies, bench.last.source.flagged) == ([NO_SOURCE, QUEUED, NO_SOURCE], True)


async def test_an_alias_names_its_coin(bench):
    bench.start(aliases={"дедушка": "BTC"})
    bench.post("дедушка идёт вверх")
    assert (await bench.tick(entry()), bench.last.source.flagged) == ([QUEUED], False)


async def test_a_number_that_two_channels_share_needs_its_channel(bench):
    bench.start(channels=["@calls", "@other"])
    bench.workspace.posts.channels.save(OTHER)
    bench.post("long BTC", number=7)
    bench.post("long BTC", number=7, channel=OTHER)
    unclear, clear = await bench.tick(entry(post_id=7), entry(post_id="other/7"))
    assert "@calls/7" in unclear and "@other/7" in unclear
    assert (clear, bench.last.source.channel) == (QUEUED, "@other")


async def test_a_directive_backs_what_it_names_in_its_own_tick(bench):
    bench.start()
    bench.direct("buy BTC and SOL")
    assert await bench.tick(entry(ETH), entry(BTC)) == [NO_SOURCE, QUEUED]
    assert bench.last.as_trade()["source"] is None
    assert await bench.tick(entry(SOL)) == [NO_SOURCE]


@pytest.mark.parametrize("settings", [{"channels": []}, {"require_source": False}])
async def test_no_source_is_needed_with_no_channels_or_when_switched_off(bench, settings):
    bench.start(**settings)
    assert await bench.tick(entry()) == [QUEUED]


@pytest.mark.parametrize(("mode", "reply"), [("paper", QUEUED), ("live", NO_SOURCE)])
async def test_an_outside_call_is_the_owners_order_on_paper_only(bench, mode, reply):
    assert (await call_from_outside(bench.start(mode=mode), *entry())).text == reply


@pytest.mark.parametrize(("minutes", "post_id"), [(1, 1), (30, None)])
async def test_an_outside_order_on_paper_takes_a_post_of_the_last_minutes_as_its_source(
    bench, minutes, post_id
):
    agent = bench.start()
    bench.post("BTC long")
    await bench.wait(minutes=minutes)
    await bench.price(BTC, 100)
    assert (await call_from_outside(agent, *entry())).text == QUEUED
    assert (bench.trades[0].source and bench.trades[0].source.post_id) == post_id


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (entry(size=500), "Unknown argument 'size'"),
        (leave(price=1), "Unknown argument 'price'"),
        (("get_status", {"verbose": True}), "Unknown argument 'verbose'"),
        (entry(position="buy"), "Invalid argument 'position'"),
        (entry(note="x" * 4001), "Invalid argument 'note'"),
        (entry(note=" "), "Missing argument 'note'"),
        (("open_position", ["BTC"]), "Invalid argument"),
        (("create_executor", {"type": "grid", "symbol": BTC, "note": "n"}), "Unknown tool"),
    ],
)
async def test_bad_arguments_are_refused_and_recorded(bench, call, message):
    bench.start()
    bench.post("long BTC")
    (reply,) = await bench.tick(call)
    assert reply.startswith(message) and bench.script.results[0].is_error
    assert (bench.trades, bench.events("tool_call")[0].data["result"]) == ([], reply)


async def test_the_engine_reads_posted_levels_from_the_source_post(bench):
    bench.start(levels="posted")
    bench.post("#BTC/USDT LONG\nEntry: 99 - 101\nTargets: 104, 108\nStop loss: 97")
    await bench.tick(entry())
    assert (bench.last.entry_price, bench.last.stop_loss, bench.last.targets) == (100, 97, (104, 108))
