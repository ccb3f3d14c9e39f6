"""What happened to a post, where it was said, and what an agent did: through the pages."""

import html
import re
from dataclasses import replace
from datetime import timedelta
from urllib.parse import parse_qsl

import pytest

from bot.service.record import journal, posts
from bot.service.record.moment import Record
from bot.web.filters import changes
from bot.web.pages import agents, channels, dumps, sessions, trades
from bot.web.replies import Ask
from bot.web.viewer import live_view
from engine.errors import UserError
from engine.home import Home
from feeds.posts import Author, Channel, Message
from feeds.struck import strike
from sessions.agents.agent import Agent
from sessions.deciders import DeciderError, Outcome
from sessions.ticks.skips import latest_skips
from sessions.ticks.tick import TickRun
from tests.bench import CHANNEL, AgentBench
from tests.bot.web.scenes import text_of
from tests.rigs import RunningDesk, stand_ins, write_agent

CALL = "#BTC/USDT LONG now"


@pytest.fixture
async def bench(db):
    async with AgentBench(db) as built:
        yield built


@pytest.fixture
def page(db, tmp_path):
    def build(function, query=None, **path):
        return function(Record(db, Home(tmp_path), None), Ask(path, query or {})).body.decode()

    return build


@pytest.fixture
def fate(page):
    def read(number, channel=CHANNEL):
        whole = page(channels.post, id=channel.id, number=number)
        return text_of(re.search('id="fates".*?</h3>(.*?)</section>', whole, re.DOTALL)[1])

    return read


def every_page(page, function, query=None, cursor="before", **path):
    found = [page(function, query, **path)]
    while links := [
        one for one in re.findall(r'rel="next" href="\?([^"#]+)', found[-1]) if is_new(one, query, cursor)
    ]:
        found.append(page(function, query := dict(parse_qsl(html.unescape(links[0]))), **path))
    return found


def is_new(link, query, cursor):
    return dict(parse_qsl(html.unescape(link))).get(cursor) != (query or {}).get(cursor)


def numbers(*pages):
    return [int(number) for one in pages for number in re.findall(r'id="post-(\d+)', one)]


async def test_a_traded_post_stays_traded_once_it_is_edited_and_deleted(bench, page, fate):
    bench.start(decider="rules")
    bench.post(CALL), bench.post("Good morning")
    await bench.work()
    bench.post(f"{CALL}!", number=1, edited_at=bench.clock.now())
    await bench.work()
    for number in (1, 2):
        bench.workspace.posts.mark_deleted(CHANNEL.id, number)
    await bench.work()

    assert fate(1).startswith("alpha Traded T1 BTCUSDT long") and "Skipped" not in fate(1)
    assert "Once edited: Nothing more" in fate(1) and "Once deleted: Nothing more" in fate(1)
    skips = text_of(page(agents.agent, agent="alpha").partition('id="skips"')[2])
    assert re.findall(r"Post \d+", skips) == ["Post 2"] and "No clear call" in skips
    assert {one.data["post_id"] for one in latest_skips(bench.db, "alpha", 9)} == {2}
    for sort, wanted in {"traded": [1], "not traded": [2], "edited": [1], "deleted": [2, 1]}.items():
        assert numbers(page(channels.channel, {"show": sort}, id=CHANNEL.id)) == wanted


async def test_a_call_that_never_filled_is_not_counted_as_traded(bench, page):
    bench.start(decider="rules", levels="posted")
    bench.post("#BTC/USDT LONG\nEntry: 97\nTarget: 110\nStop: 94")
    await bench.work()
    await bench.wait(days=1)
    bench.post("#ETH/USDT LONG now")
    await bench.work()

    for kind, wanted in {"traded": [2], "not traded": [1]}.items():
        assert numbers(page(channels.channel, {"show": kind}, id=CHANNEL.id)) == wanted
    assert "2 trades 1 never entered" in text_of(page(trades.trades))


async def test_a_post_that_no_tick_read_has_a_reason_too(bench, fate):
    agent = bench.start(decider="rules")
    bench.post("From before", context=True)
    agent.stop()
    bench.post(CALL)
    assert fate(2) == "alpha Waiting Not read yet: the agent is stopped."

    await bench.wait(days=2)
    agent.start()
    bench.post("#ETH/USDT LONG now", posted_at=bench.clock.now() - timedelta(days=1))
    await bench.work()

    assert "came before the agent followed" in fate(1)
    assert fate(2).startswith("alpha Too old Passed over when the agent started, at 2026-03-04 12:00")
    assert fate(3) == "alpha Too old The ETHUSDT call was too old when it was read. Its tick"


async def test_every_agent_answers_also_under_a_new_name(bench, fate):
    bench.start(decider="rules")
    definition = replace(bench.define(decider="rules", symbols=["ETHUSDT"]), name="beta")
    other = Agent(bench.workspace, definition, bench.agent.decider)
    other.start()
    bench.post(CALL)
    await bench.work()
    await other.tick("post")
    bench.post("Close BTC", reply_to=1)
    await bench.work()
    bench.db.pass_name_on("beta", "gamma")
    bench.db.execute("UPDATE agents SET id = 'gamma' WHERE id = 'beta'")

    assert re.match("alpha Traded T1 .* gamma Skipped BTCUSDT is not among this agent's coins", fate(1))
    assert fate(2).startswith("alpha Followed up T1 BTCUSDT")


async def test_a_failed_tick_an_mcp_client_and_a_groups_member_are_each_named_as_the_cause(bench, fate):
    agent = bench.start()
    bench.post(CALL)
    with pytest.raises(DeciderError):
        await bench.tick(DeciderError("No credit"))
    assert re.search("Waiting Its tick failed, so it is still unread: .*No credit Its tick", fate(1))

    reading = TickRun(agent, agent.begin_tick("mcp"), agent.inbox.batch(max_chars=999), ())
    await reading.dump((), None)
    reading.finish(Outcome())
    assert fate(1) == "alpha Skipped The MCP client read it, and placed no order on it. Its tick"

    bench.workspace.posts.channels.save(replace(CHANNEL, group=True))
    bench.post(CALL, author=Author(5, "member", "A member"))
    assert "author or topic is not one that this agent listens to" in fate(2)


async def test_a_channel_pages_through_each_post_once_and_finds_any_version(bench, page, monkeypatch):
    monkeypatch.setattr(posts, "PAGE", 3)
    bench.start()
    for number in range(1, 9):
        bench.post(f"Ещё\u00a0раз\n{number}" if number % 2 else f"{strike('Stop')} {number}")
        bench.clock.advance(days=number % 3 == 0)
    bench.post("Reworded", number=3, edited_at=bench.clock.now())

    def found(**query):
        return numbers(*every_page(page, channels.channel, query, id=CHANNEL.id))

    assert found() == [8, 7, 6, 5, 4, 3, 2, 1]
    assert (found(q="еще раз"), found(q="STOP"), found(until="2026-03-02")) == (
        [7, 5, 3, 1],
        [8, 6, 4, 2],
        [3, 2, 1],
    )
    hit = page(channels.channels, {"q": "еще раз 3"})
    assert "<mark>Ещё\u00a0раз\n3</mark>" in hit and "As it read before an edit" in hit
    for query in ({"show": "x"}, {"until": "soon"}, {"q": "x" * 201}):
        with pytest.raises(UserError):
            found(**query)


async def test_a_search_finds_words_as_they_look_in_any_script(bench, page):
    bench.start()
    for text in ("附近多\n目標3780\n止損：3870", "Е\u0308лка", "İstanbul", "100% of a_b", "1000 of axb"):
        bench.post(text)
    wanted = {"多目標 3780": 1, "止損: 3870": 1, "елка": 2, "istanbul": 3, "100%": 4, "a_b": 4}

    for typed, number in wanted.items():
        found = page(channels.channel, {"q": typed}, id=CHANNEL.id)
        assert numbers(found) == [number] and "<mark>" in found, typed
    assert numbers(page(channels.channel, {"q": "ofa"}, id=CHANNEL.id)) == []


async def test_a_search_begins_with_the_tick_in_which_the_words_were_new(bench, page):
    bench.start(decider="rules")
    for text in ("Good morning", "Рынок ещё\nрастёт", "One", "Two"):
        bench.post(text)
        await bench.work()
    bench.post("Good evening", number=1, edited_at=bench.clock.now())
    await bench.work()

    def found(**query):
        return [int(one) for one in re.findall(r'href="/dumps/(\d+)', page(dumps.dumps, query))]

    assert found(q="ЕЩЕ растет") == [2, 5, 4, 3, 2]
    assert (found(q="evening")[0], found(q="morning")[0], found(q="morning", agent="beta")) == (5, 1, [])
    assert "<mark>ещё\nрастёт</mark>" in page(dumps.dump, {"q": "еще растет"}, id=2)


async def test_a_channel_with_no_name_to_follow_it_by_shows_as_its_title(bench, page):
    private = Channel(-1000000000000, "Private <calls>")
    agent = bench.start(decider="rules", channels=[str(private.id)])
    bench.workspace.posts.channels.save(private)
    bench.workspace.posts.add(private.id, Message(1, bench.clock.now(), CALL))
    await agent.tick("post")

    for whole in (
        page(sessions.tick, id=1),
        page(trades.trade, id="T1"),
        page(trades.trades),
        page(dumps.dump, id=1),
        page(dumps.dumps, {"q": "channel"}),
        page(sessions.session, agent="alpha", number=1),
        page(channels.channel, id=private.id),
    ):
        assert "Private &lt;calls&gt;" in whole and str(private.id) not in text_of(whole)
    assert f"## Channel {private.id}" in page(dumps.dump_text, id=1)


async def test_the_journal_pages_through_every_tick_and_trade_of_every_session(bench, page, monkeypatch):
    monkeypatch.setattr(journal, "PAGE", 3)
    agent = bench.start(decider="rules")
    for number in range(1, 6):
        for text in (f"{CALL} ({'!' * number})", "Close BTC"):
            bench.post(text)
            await bench.work()
        await bench.wait(days=10)
        agent.start(new_session=number == 3)

    def found(kind, function=sessions.journal, query=None, **path):
        cursor = "before" if kind == "ticks" else "trades_before"
        pages = every_page(page, function, query, cursor, agent="alpha", **path)
        return [int(one) for each in pages for one in re.findall(rf'href="/{kind}/T?(\d+)', each)]

    assert (found("ticks"), found("trades")) == (list(range(10, 0, -1)), [5, 4, 3, 2, 1])
    assert found("ticks", sessions.session, number=1) == [6, 5, 4, 3, 2, 1]
    assert found("trades", sessions.session, number=2) == [5, 4]
    bench.post("#ETH/USDT LONG now")
    await bench.work()
    assert [found("trades", sessions.session, number=one) for one in (1, 2)] == [[3, 2, 1], [6, 5, 4]]
    march = {"from": "2026-03-01", "to": "2026-03-31"}
    assert (found("trades", query=march), found("ticks", query=march | {"q": "CLOSE btc"})) == (
        [3, 2, 1],
        [6, 4, 2],
    )
    text = text_of(page(sessions.journal, march, agent="alpha"))
    assert "Apr 2026 -0.80 Mar 2026 -1.20" in text and "3 closed trades, in USDT after fees Net -1.20" in text
    with pytest.raises(UserError, match="after the last"):
        page(sessions.journal, {"from": "2026-04-01", "to": "2026-03-01"}, agent="alpha")


@pytest.mark.parametrize("gap", [" ", "\n", ". "])
def test_an_edit_to_a_long_post_marks_just_what_changed(gap):
    middle = gap.join(f"word{number}" for number in range(3000))

    marked = changes(f"Stop 96 {middle} Target 112", f"Stop 95 {middle} Target 110")

    assert re.findall("<(?:del|ins)>([^<]*)", marked) == ["95", "96", "110", "112"]


def test_an_edit_is_marked_in_a_script_with_no_spaces_and_in_a_text_of_any_length():
    assert changes("止损放在2950附近", "止损放在2960附近") == "止损放在<del>2960</del><ins>2950</ins>附近"
    assert changes("a " * 20_000 + "c", "a " * 20_000 + "b").endswith("a <del>b</del><ins>c</ins>")


async def test_a_feed_that_is_down_is_named_by_its_title_and_not_its_number(monkeypatch):
    write_agent(channels=[str(CHANNEL.id)])
    async with stand_ins(monkeypatch), RunningDesk() as rig:
        await rig.desk.start("alpha")
        assert "Feed Calls" in [check.subject for check in live_view(rig.desk).troubles]
