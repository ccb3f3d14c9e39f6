import json

import aiohttp
import pytest

import bot
from bot.bridge.client import address_file
from engine.errors import UserError
from tests.rigs import RunningDesk, home, stand_ins, write_agent


@pytest.fixture
async def running(monkeypatch):
    write_agent()
    async with stand_ins(monkeypatch), RunningDesk() as built:
        yield built


async def test_a_python_program_injects_a_directive(running):
    async with bot.connect("alpha") as engine:
        await engine.inject_directive("продай всё")
        with pytest.raises(UserError, match="empty"):
            await engine.inject_directive(" ")
    assert [one.text for one in running.desk.workspace.directives.pending("alpha")] == ["продай всё"]
    with pytest.raises(UserError, match=r"no agent 'beta'\. The agents are: alpha"):
        await bot.connect("beta").__aenter__()


async def test_connecting_with_no_desk_says_how_to_start_one():
    with pytest.raises(UserError, match="signaldesk run"):
        await bot.connect("alpha").__aenter__()


async def test_the_bridge_needs_its_token_and_a_sound_request(running):
    assert address_file(home()).stat().st_mode & 0o777 == 0o600
    address = json.loads(address_file(home()).read_text())
    order = '{"name": "alpha", "text": "buy"}'
    attempts = [("", order), ("wrong", order)]
    attempts += [(address["token"], body) for body in ("{", "[]", '{"name": "alpha"}')]
    statuses = []
    async with aiohttp.ClientSession(f"http://127.0.0.1:{address['port']}") as client:
        for token, body in attempts:
            async with client.post(
                "/directive", data=body, headers={"Authorization": f"Bearer {token}"}
            ) as reply:
                statuses.append(reply.status)
    assert (statuses, running.events("directive")) == ([401, 401, 400, 400, 400], [])
