import asyncio
import base64
import json
import os
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from bot.bridge.agent_client import AgentClient
from bot.mcp.forwarder import Forwarder
from bot.mcp.launch import write_mcp_json
from bot.mcp.server import build_server
from feeds.posts import Channel, Message, marked_id
from sessions.audit.verify import verify
from sessions.toolbox.calls import tools_of
from sessions.toolbox.numbers import NOT_IN_POST
from tests.records import command, photo, priced, started_desk
from tests.rigs import RunningDesk, home, signaldesk, stand_ins, write_agent

LONG = {"symbol": "BTCUSDT", "position": "long", "note": "Because the owner said so."}


def attached(**options):
    return Client(build_server(Forwarder(AgentClient("alpha", home()), **options)))


def text(result):
    return "".join(block.text for block in result.content if block.type == "text")


def newest_dump():
    return max(home().dumps.iterdir()).read_text(encoding="utf-8")


def assert_fits_claude_code(result):
    words = text(result)
    wide = sum(not character.isascii() for character in words)
    images = sum(block.type == "image" for block in result.content)
    assert not result.is_error
    assert len(words) < 50_000
    assert wide * 1.25 + (len(words) - wide) / 3 + images * 1600 < 25_000


async def test_a_client_over_stdio_opens_a_position_that_the_owner_closes_in_the_same_session(monkeypatch):
    async with started_desk(monkeypatch, start=False, decider="external") as rig:
        write_mcp_json(home(), "alpha")
        folder = home().agent_file("alpha").parent
        entry = json.loads((folder / ".mcp.json").read_text())["mcpServers"]["signaldesk"]
        entry["args"].append("--new-session")
        async with Client(StdioServerParameters(**entry, cwd=folder)) as client:
            specs = tools_of(rig.desk.agent("alpha").definition)
            listed = (await client.list_tools()).tools
            assert {tool.name: tool.input_schema for tool in listed} == {
                s.name: s.input_schema for s in specs
            }
            assert "session" in text(await client.call_tool("get_status", {})).lower()
            post = rig.post("BTC long, see the chart", photo=photo(1), photo_key="a")
            status = await client.call_tool("get_status", {})
            (image,) = [block for block in status.content if block.type == "image"]
            assert base64.b64decode(image.data) == rig.desk.db.blob(post.images[0])
            assert text(status) == newest_dump()
            opened = await client.call_tool("open_position", LONG)
            assert text(opened) == "long queued: 100 USD at market, TP/SL engine-owned"
            trade = await rig.trade("open")
            again = await client.call_tool("open_position", LONG)
            assert (again.is_error, text(again)) == (True, "Duplicate open rejected")
            rig.desk.close_trade(trade.id)
            await rig.trade("closed")
            assert f"| {trade.id} | BTCUSDT | long |" in text(await client.call_tool("get_status", {}))
        assert rig.desk.agent("alpha").session.number == 1
        assert LONG["note"] in (home().session("alpha", 1) / "journal.md").read_text()
        assert (await verify(home())).ok


@pytest.mark.parametrize(("channels", "tools"), [(["@calls"], 3), ([], 7)])
async def test_with_the_desk_down_tools_are_listed_and_work_once_it_is_up(monkeypatch, channels, tools):
    write_agent(decider="external", channels=channels)
    async with stand_ins(monkeypatch), attached(new_session=True) as client:
        assert len((await client.list_tools()).tools) == tools
        down = await client.call_tool("get_status", {})
        assert down.is_error and "signaldesk run" in text(down)
        async with RunningDesk() as rig:
            await priced(rig)
            results = await asyncio.gather(*(client.call_tool("get_status", {}) for _ in range(2)))
            assert not any(result.is_error for result in results)
            assert rig.desk.agent("alpha").session.number == 1


async def test_an_agent_with_no_session_or_a_stopped_one_says_how_to_start_it(monkeypatch):
    async with started_desk(monkeypatch, start=False, decider="external") as rig, attached() as client:
        unstarted = await client.call_tool("open_position", LONG)
        assert unstarted.is_error and "signaldesk agent start alpha" in text(unstarted)
        await rig.desk.start("alpha")
        rig.desk.stop("alpha")
        rig.desk.inject_directive("alpha", "Buy ETH")
        status = text(await client.call_tool("get_status", {}))
        assert "signaldesk agent start alpha" in status and "Buy ETH" not in status
        assert status == newest_dump()
        assert text(await client.call_tool("open_position", LONG)).startswith("The agent is stopped")
        assert not rig.trades()


async def test_a_new_session_never_starts_a_live_agent_unconfirmed(monkeypatch):
    async def passes(account):
        return []

    async with started_desk(monkeypatch, start=False, decider="external") as rig:
        monkeypatch.setattr(rig.desk.markets, "preflight", passes)
        agent = rig.desk.agent("alpha")
        agent.definition = agent.definition.with_settings(mode="live")
        async with attached(new_session=True) as client:
            result = await client.call_tool("open_position", LONG)
        assert result.is_error and "must confirm" in text(result)
        assert (agent.state, agent.session, rig.trades()) == ("stopped", None, [])


async def test_racing_clients_open_once_and_one_of_them_gets_the_directive(monkeypatch):
    async with started_desk(monkeypatch, decider="external") as rig, attached() as one, attached() as other:
        rig.desk.inject_directive("alpha", "Go long on BTC")
        rig.post("A chart", photo=photo(2), photo_key="b")
        clients = [one, other] * 2  # more would take all the threads that the desk shares with them here
        statuses = await asyncio.gather(*(client.call_tool("get_status", {}) for client in clients))
        assert sum("USER DIRECTIVES" in text(status) for status in statuses) == 1
        opens = await asyncio.gather(*(client.call_tool("open_position", LONG) for client in clients))
        assert sum(not result.is_error for result in opens) == len(rig.trades()) == 1
        sized = await one.call_tool("open_position", {**LONG, "symbol": "ETH", "size": 5})
        assert sized.is_error and text(sized).startswith("Unknown argument 'size'")


@pytest.mark.parametrize("post_chars", [60, 4000])
async def test_a_huge_status_fits_says_what_it_left_out_and_loses_no_input(monkeypatch, post_chars):
    async with started_desk(monkeypatch, decider="external") as rig, attached() as client:
        for symbol in ("BTC", "ETH", "SOL"):
            await client.call_tool("open_position", {**LONG, "symbol": symbol, "note": "多" * 4000})
        rig.post("涨" * 4000)
        for number in range(2, 17):
            rig.post(
                f"{number}" + "跌" * post_chars, photo=photo(number * 9), photo_key=str(number), reply_to=1
            )
        orders = [character * 8000 for character in "买卖"]
        for order in orders:
            rig.desk.inject_directive("alpha", order)
        seen = []
        while rig.desk.agent("alpha").inbox.unread_versions():
            status = await client.call_tool("get_status", {})
            assert_fits_claude_code(status)
            seen.append(text(status))
            assert seen[-1] == newest_dump()
        assert "1 more directives" in seen[0] and "characters left out" in seen[0]
        everything = "".join(seen)
        assert [everything.count(order) for order in orders] == [1, 1]
        assert [everything.count(f"### Post {number} (NEW") for number in range(1, 17)] == [1] * 16


async def test_a_client_of_an_agent_that_decides_for_itself_sees_the_newest_posts_and_uses_none(monkeypatch):
    async with started_desk(monkeypatch) as rig, attached() as client:
        rig.desk.stop("alpha")
        for number in range(1, 41):
            rig.post(f"{number}" + "跌" * 3000, photo=photo(number * 6), photo_key=str(number))
        status = await client.call_tool("get_status", {})
        assert_fits_claude_code(status)
        assert "### Post 40 " in text(status) and "Left out for length: posts" in text(status)
        assert len(rig.desk.agent("alpha").inbox.unread_versions()) == 40


@pytest.mark.parametrize("decider", ["external", "rules"])
async def test_many_channels_of_short_replies_to_long_posts_fit(monkeypatch, decider):
    channels = [Channel(marked_id(number), "Calls", f"calls{number}") for number in range(1, 9)]
    names = [channel.label for channel in channels]
    async with started_desk(monkeypatch, decider=decider, channels=names) as rig, attached() as client:
        rig.desk.supervisor.cancel("agent alpha")  # its posts stay unread
        posts, now = rig.desk.workspace.posts, rig.desk.db.clock.now()
        with rig.desk.db.transaction():
            for channel in channels:
                posts.channels.save(channel)
                posts.add(channel.id, Message(1, now, "涨" * 4000), context=True)
                for number in range(2, 16):
                    posts.add(channel.id, Message(number, now, f"{number} 平仓", reply_to=1))
        status = await client.call_tool("get_status", {})
    assert_fits_claude_code(status)
    assert "平仓" in text(status)


async def test_an_unknown_agent_is_an_error_that_keeps_standard_output_clean():
    finished = await command("mcp", "nobody")
    assert (finished.code, finished.out) == (1, "") and "no agent 'nobody'" in finished.err


def test_mcp_json_keeps_the_owners_servers_and_is_not_rewritten_or_ruined():
    path = write_agent().with_name(".mcp.json")
    path.write_text('{"mcpServers": {"notes": {"command": "n"}}}', encoding="utf-8-sig")
    write_mcp_json(home(), "alpha")
    servers, inode = json.loads(path.read_text())["mcpServers"], path.stat().st_ino
    assert servers["notes"] == {"command": "n"} and Path(servers["signaldesk"]["command"]).is_absolute()
    write_mcp_json(home(), "alpha")
    assert path.stat().st_ino == inode
    for broken in ('{"mcpServers": {"notes": ', "[]"):
        path.write_text(broken)
        write_mcp_json(home(), "alpha")
        assert path.read_text() == broken


async def test_every_tool_says_whether_it_only_reads():
    write_agent(channels=[])
    async with attached() as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
    assert [name for name, hint in hints.items() if hint.read_only_hint] == ["get_status"]
    assert all(hint.destructive_hint is not hint.read_only_hint for hint in hints.values())
    assert {"open_position", "close_position", "create_executor"} <= hints.keys()


async def test_a_fake_claude_is_started_with_the_strategy_and_no_other_tool_or_key(monkeypatch, tmp_path):
    fake = tmp_path / "bin" / "claude"
    fake.parent.mkdir()
    report = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    fake.write_text(f"#!{sys.executable}\n{report}\n")
    monkeypatch.setenv("PATH", str(fake.parent))
    async with started_desk(monkeypatch, start=False, decider="external", strategy="Only BTC.") as rig:
        assert "npm install" in (await command("claude", "alpha", "--new-session")).err
        fake.chmod(0o755)
        assert "--new-session" in (await command("claude", "alpha")).err
        keys = {
            "BINANCE_API_SECRET": "hush-1",
            "TELEGRAM_BOT_TOKEN": "1:hush",
            "CC_TELEGRAM_API_HASH": "hush",
        }
        finished = await signaldesk("claude", "alpha", "--new-session", env=keys)
        assert rig.desk.agent("alpha").state == "running"
    arguments, environment = json.loads(finished.out)
    after = dict(pairwise(arguments))
    assert after["--tools"] == after["--setting-sources"] == "" and "--strict-mcp-config" in arguments
    assert (after["--permission-mode"], after["--allowedTools"]) == ("manual", "mcp__signaldesk__get_status")
    assert list(json.loads(after["--mcp-config"])["mcpServers"]) == ["signaldesk"]
    assert "Only BTC." in Path(after["--system-prompt-file"]).read_text()
    assert "hush" not in finished.out and environment["PATH"] == os.environ["PATH"]


async def test_a_client_gets_the_tools_for_posted_levels_and_follow_ups(monkeypatch):
    async with (
        started_desk(monkeypatch, decider="external", levels="posted", follow_updates=True) as rig,
        attached() as client,
    ):
        tools = {tool.name: tool.input_schema["properties"] for tool in (await client.list_tools()).tools}
        assert "entries" in tools["open_position"] and "close_percent" in tools["update_position"]
        rig.post("BTC long, stop 58k")
        assert text(await client.call_tool("open_position", LONG | {"stop": 57000})) == NOT_IN_POST
        await client.call_tool("open_position", LONG | {"stop": 58000})
        await rig.trade("open")
        rig.post("Stop 59k", reply_to=1)
        update = {"symbol": "BTC", "note": "As posted.", "post_id": 2, "stop": 59000}
        assert text(await client.call_tool("update_position", update)) == "BTCUSDT updated: stop to 59000"
