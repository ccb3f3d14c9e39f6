import asyncio
import json
from contextlib import closing

import pytest

from bot.service.chat.updates import StoredUpdates
from bot.settings import load_settings
from bot.setup.wizard import Wizard
from bot.telegram import app as bot_app
from engine.clock import SystemClock
from engine.errors import UserError
from engine.storage import Database
from tests.bot.setup.rig import OWNER, Person, init_and_pair, write_env
from tests.rigs import CHANNEL, RunningDesk, home
from tests.waiting import eventually


@pytest.fixture(autouse=True)
def token(services):
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token)


def kept_for_the_desk():
    with closing(Database(home().database, SystemClock())) as db:
        return [json.loads(incoming.payload) for incoming in StoredUpdates(db).left_over()]


async def test_only_the_first_to_send_the_code_in_private_is_paired_and_others_hear_nothing(services):
    person, bot = Person(), services.bot
    running = asyncio.create_task(Wizard(person).init())
    code = await person.code()
    others = [bot.user(1), bot.user(2), bot.group(-500, 3), bot.user(4)]
    others[0].say("/start")
    others[0].say(f"/start {code[:-1]}")
    others[1].forward(f"/start {code}")
    others[2].say(f"/start {code}")
    bot.channel().post(code)
    bot.user(OWNER).say(f" {code.lower()} ")
    others[3].say(f"/start {code}")
    await running
    assert load_settings().telegram_admin_ids == (OWNER,)
    assert [other.texts for other in others] == [[], [], [], []]
    assert "paired" in bot.user(OWNER).last.text
    assert person.qr_codes == [f"https://t.me/desk_bot?start={code}"]


async def test_an_expired_code_pairs_nobody_in_the_next_run(services):
    first = Person()
    with pytest.raises(UserError, match="expired"):
        await Wizard(first, pairing_seconds=0.05).init()
    services.bot.user(1).say(await first.code())
    await init_and_pair(services, Person())
    assert load_settings().telegram_admin_ids == (OWNER,)


async def test_posts_that_wait_at_telegram_are_kept_for_the_desk_even_past_one_page(services):
    channel = services.bot.channel(username="calls")
    texts = [channel.post(f"post {number}")["text"] for number in range(130)]
    await init_and_pair(services, Person())
    assert [update["channel_post"]["text"] for update in kept_for_the_desk()] == texts
    assert services.bot.unconfirmed == []


async def test_the_desk_stores_a_post_that_pairing_took_and_answers_the_new_owner(services):
    services.bot.channel(CHANNEL.id, "calls").post("BTC long")
    await init_and_pair(services, Person("", "", "@calls"))
    async with RunningDesk() as running, asyncio.TaskGroup() as tasks:
        bot = tasks.create_task(bot_app.run(running.desk, pace_seconds=0.01))
        await eventually(lambda: running.events("post"))
        services.bot.user(OWNER).say("/agent")
        await services.bot.user(OWNER).offered("follower")
        bot.cancel()


async def test_pairing_outlasts_an_outage(services):
    services.bot.fail("getUpdates", 502, "Bad Gateway")
    await init_and_pair(services, person := Person())
    assert "Still trying" in person.screen
    assert load_settings().telegram_admin_ids == (OWNER,)


async def test_another_poller_is_named(services):
    services.bot.fail("getUpdates", 409, "Conflict: terminated by other getUpdates request")
    with pytest.raises(UserError, match="Another program is polling"):
        await Wizard(Person()).init()


async def test_pairing_again_adds_an_account(services):
    await init_and_pair(services, Person())
    await init_and_pair(services, Person(), owner=8002, pair_again=True)
    assert load_settings().telegram_admin_ids == (OWNER, 8002)
