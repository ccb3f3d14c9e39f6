import asyncio
import json
import re
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

from bot.bridge.client import address_file
from bot.bridge.client import call as ask_desk
from tests.rigs import MODEL_KEY, desk_process, home, signaldesk, stand_ins, write_agent
from tests.standins.bot_api import BotApi
from tests.standins.messages_api import call, say
from tests.standins.mtproto import FakeTelegram, picture
from tests.steady.forks import Forked
from tests.waiting import eventually

CALL = "#BTC long, here and now"
DIRECTIVE = "Hold *this* one,\nwhatever <they> say"


@pytest.fixture
async def world(monkeypatch):
    async with stand_ins(monkeypatch) as built:
        yield built


@pytest.fixture
async def api(monkeypatch):
    async with BotApi() as served:
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", served.token)
        monkeypatch.setenv("TELEGRAM_BOT_API_URL", served.url)
        monkeypatch.setenv("TELEGRAM_ADMIN_IDS", "7")
        yield served


@asynccontextmanager
async def forked_desk():
    """Spares the imports and Telegram's pace. The account's test has both, as an owner does."""
    address_file(home()).unlink(missing_ok=True)
    async with Forked("run") as desk:
        await eventually(lambda: address_file(home()).exists() or not desk.running, 90)
        assert desk.running, desk.output
        yield desk


async def exit_code_on_terminate(process):
    if isinstance(process, Forked):
        return await process.terminate()
    process.terminate()
    return await process.wait()


async def ask(method):
    return await asyncio.to_thread(ask_desk, home(), method)


async def channel_is_heard():
    return (await ask("health"))["feeds"]["@calls"]["problem"] is None


async def tap(owner, label):
    await owner.offered(label, 60)
    owner.tap(label)


def first_message(request):
    return request["messages"][0]["content"]


async def open_a_position(world, owner, post):
    owner.say("/agent")
    await tap(owner, "alpha")
    await tap(owner, "New Session")
    await owner.offered("Inject Directive")
    await eventually(channel_is_heard, 60)
    world.model.script(
        call("open_position", symbol="BTCUSDT", position="long", note="Post 1."), say("Bought.")
    )
    post()
    fill = await owner.sees("Entry: 60060", 60)
    assert "PAPER" in fill.text and CALL in fill.text

    dump = min(home().dumps.iterdir()).read_text("utf-8")
    blocks = first_message(world.model.requests[0])
    assert CALL in dump and dump.startswith(blocks[0]["text"]) and blocks[1]["type"] == "image"
    with Image.open(home().dumps / re.search(r"\((\.\./images/.*?)\)", dump)[1]) as image:
        assert (image.format, image.width) == ("PNG", 800)


async def inject_a_directive(world, owner):
    world.model.default = say("I will hold it.")
    await tap(owner, "Inject Directive")
    await owner.gets()
    owner.say(DIRECTIVE)
    await owner.sees("I will hold it.")
    assert DIRECTIVE in first_message(world.model.requests[-1])[0]["text"].partition("USER DIRECTIVES")[2]


async def trade_through_a_kill(world, api, start_desk, post, *secrets):
    write_agent(decider="claude")
    owner = api.user(7)
    async with start_desk():
        await open_a_position(world, owner, post)
        await inject_a_directive(world, owner)

    async with start_desk() as process:
        world.exchange.set_price("BTCUSDT", 57000)
        await owner.sees("stop loss", 60)
        status = await ask("status")
        journal = home().session("alpha", 1) / "journal.md"
        assert await exit_code_on_terminate(process) == 0

    (agent,), (trade,) = status["agents"], status["positions"]
    assert (agent["state"], agent["session"], agent["tick"]) == ("running", 1, 2)
    assert (trade["close_reason"], trade["note"]) == ("stop_loss", "Post 1.")
    assert trade["source"] == {"channel": "@calls", "post_id": 1}
    # At the stop if the missed candle settles it, and else at the first price past the stop.
    assert round(Decimal(trade["pnl"]), 2) in (Decimal("-5.29"), Decimal("-5.38"))
    assert (len(world.model.requests), world.model.refusals) == (3, [])
    assert "STOP_LOSS" in journal.read_text("utf-8")
    live = [json.loads(line) for line in (home().reports / "live.jsonl").read_text("utf-8").splitlines()]
    assert [line["seq"] for line in live] == list(range(1, len(live) + 1))
    assert [line for line in live if line["event"] == "task_failed"] == []

    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    everything = b"".join([*written, *world.model.raw_requests, *map(str.encode, owner.texts)])
    assert not [secret for secret in (MODEL_KEY, api.token, *secrets) if secret.encode() in everything]


async def test_a_call_that_arrives_through_the_bot(world, api):
    channel = api.channel(username="calls")
    await trade_through_a_kill(world, api, forked_desk, lambda: channel.post(CALL, photo=True))


async def test_a_call_that_arrives_through_the_owners_account(world, api):
    telegram = FakeTelegram()
    channel = telegram.add_channel("calls")
    start_desk = partial(desk_process, module="tests.standins.mtproto_launcher", env=await telegram.serve())
    try:
        await trade_through_a_kill(
            world, api, start_desk, lambda: channel.post(CALL, photo=picture()), telegram.account.api_hash
        )
    finally:
        await telegram.close()


async def test_a_command_that_fails_prints_one_line_and_exits_non_zero():
    finished = await signaldesk("directive", "alpha", "hello")
    assert (finished.code, finished.out, finished.err.count("\n")) == (1, "", 1)
    assert "signaldesk run" in finished.err
