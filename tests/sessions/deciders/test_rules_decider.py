from datetime import timedelta

import pytest

from tests.bench import BTC, CHANNEL, ETH, FREE, AgentBench
from tests.standins.bot_chats import picture


@pytest.fixture
async def bench(db):
    async with AgentBench(db, FREE) as built:
        built.start(decider="rules")
        yield built


async def follow(bench, text, **fields):
    bench.post(text, **fields)
    await bench.work()


def states(bench):
    return [(trade.symbol, trade.side, trade.status) for trade in bench.trades]


@pytest.mark.parametrize("edit_first", [False, True])
async def test_a_call_that_an_edit_completes_opens_once(bench, edit_first):
    edit = {"text": "SOL long entry 100, stop 96", "edited_at": bench.clock.now() + timedelta(seconds=8)}
    for version in (edit, {"text": "SOL long"})[:: 1 if edit_first else -1]:
        await follow(bench, number=41, **version)
    assert states(bench) == [("SOLUSDT", "long", "open")]


async def test_a_reaction_wakes_nobody(bench):
    await follow(bench, "ETH long")
    await bench.price(ETH, 90)
    bench.post("ETH long", number=1, edited_at=bench.clock.now())
    assert bench.agent.due() is None


async def test_a_deleted_and_reposted_call_is_one_position(bench):
    await follow(bench, "Buy ETH")
    bench.workspace.posts.mark_deleted(CHANNEL.id, 1)
    await follow(bench, "Buy ETH")
    assert states(bench) == [(ETH, "long", "open")]


async def test_a_reply_closes_the_coin_of_a_post_from_forty_posts_ago(bench):
    await follow(bench, "ETH long")
    await follow(bench, "BTC long")
    for number in range(40):
        bench.post(f"good morning {number}")
    await follow(bench, "close this one")
    assert states(bench) == [(ETH, "long", "open"), (BTC, "long", "open")]
    await follow(bench, "close this one", reply_to=1)
    assert states(bench) == [(ETH, "long", "closed"), (BTC, "long", "open")]


async def test_an_album_in_pieces_is_one_order(bench):
    bench.post("", album="a", photo=picture(90, "red"))
    await follow(bench, "BTC long", album="a", photo=picture(90, "green"))
    await bench.price(BTC, 110)
    await follow(bench, "", album="a", photo=picture(90, "blue"))
    assert states(bench) == [(BTC, "long", "closed")]


async def test_after_a_restart_old_posts_open_nothing_and_a_late_exit_counts(bench):
    await follow(bench, "BTC long")
    await follow(bench, "ETH long")
    await bench.price(BTC, 110)
    await bench.restart()
    long_ago = bench.clock.now() - timedelta(hours=6)
    bench.post("BTC long", number=1)
    bench.post("long SOL", posted_at=long_ago)
    await follow(bench, "close ETH", posted_at=long_ago)
    assert states(bench) == [(BTC, "long", "closed"), (ETH, "long", "closed")]
    assert bench.skips == {3: "No fresh post or directive backs this entry"}


async def test_an_opposite_call_is_a_duplicate_and_an_exit_before_it_makes_a_reversal(bench):
    await follow(bench, "BTC long")
    await follow(bench, "BTC short")
    assert bench.skips == {2: "Duplicate open rejected"}
    bench.post("close BTC")
    await follow(bench, "Short BTC now")
    assert states(bench) == [(BTC, "long", "closed"), (BTC, "short", "open")]
    assert bench.agent.session.tick == 3


async def test_it_obeys_plain_directives_and_says_when_it_cannot(bench):
    bench.direct("long BTC")
    bench.direct("be careful today")
    await bench.work()
    assert states(bench) == [(BTC, "long", "open")]
    assert "not followed" in bench.events("directive_answered")[1].data["text"]


async def test_an_explicit_reversal_closes_first_and_its_edit_changes_nothing(bench):
    await follow(bench, "BTC long")
    await follow(bench, "Close BTC, open short")
    await follow(bench, "Close BTC, open short now", number=2, edited_at=bench.clock.now())
    assert states(bench) == [(BTC, "long", "closed"), (BTC, "short", "open")]


async def test_close_all_closes_what_follows_the_channel_and_spares_the_owners_trade(bench):
    await follow(bench, "BTC long")
    await follow(bench, "ETH short")
    bench.direct("long SOL")
    await bench.work()
    await follow(bench, "close all", reply_to=999)
    assert [status for *_, status in states(bench)] == ["open"] * 3
    await follow(bench, "close all shorts")
    assert [status for *_, status in states(bench)] == ["open", "closed", "open"]
    await follow(bench, "close all")
    assert [status for *_, status in states(bench)] == ["closed", "closed", "open"]


async def test_an_edit_of_close_all_and_open_spares_what_it_opened(bench):
    await follow(bench, "ETH long")
    await follow(bench, "Close all and open a short on BTC")
    await follow(bench, "Close all and open a short on BTC now", number=2, edited_at=bench.clock.now())
    assert states(bench) == [(ETH, "long", "closed"), (BTC, "short", "open")]


async def test_the_owner_may_reverse_a_trade_or_close_all(bench):
    await follow(bench, "BTC long")
    for order in ("close BTC and open a short", "close all"):
        bench.direct(order)
        await bench.work()
    assert states(bench) == [(BTC, "long", "closed"), (BTC, "short", "closed")]
