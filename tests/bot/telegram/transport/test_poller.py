import asyncio
import contextlib

import pytest
from aiogram import Dispatcher
from aiogram.exceptions import TelegramConflictError

from bot.service.chat.updates import StoredUpdates
from bot.telegram.transport.poller import Poller
from feeds.bot_content import UNREADABLE
from feeds.bot_source import BotFeed
from feeds.store import PostStore
from tests.bot.telegram.rig import running
from tests.waiting import eventually


class Desk:
    """A poller whose handlers note what they finished. "slow" waits for `release`."""

    def __init__(self, telegram, db):
        self.telegram, self.db, self.store = telegram, db, PostStore(db)
        self.started, self.handled = [], []
        self.release = asyncio.Event()
        self.dispatcher = Dispatcher()
        self.dispatcher.message.register(self.on_message)
        self.dispatcher.callback_query.register(self.on_tap)

    async def on_message(self, message, late):
        self.started.append(message.text)
        if message.text == "slow":
            await self.release.wait()
        if message.text == "brief":
            await asyncio.sleep(0.03)
        if message.text == "fault":
            raise RuntimeError(f"no luck with {self.telegram.token}")
        if message.text == "cancelled":
            raise asyncio.CancelledError
        self.handled.append((message.text, late))

    async def on_tap(self, query):
        await query.answer(query.data)

    @contextlib.asynccontextmanager
    async def polling(self, **options):
        feed = BotFeed(self.telegram.bot, self.store, download_seconds=600)
        feed.follow(["@calls"])
        options = {"retry_seconds": 0.005, "patience_seconds": 600, "calm_seconds": 0} | options
        async with running(Poller(self.telegram.bot, self.dispatcher, feed, self.db, **options)) as poller:
            await eventually(lambda: poller.caught_up)
            yield poller

    def events(self, kind):
        return [event.data.get("reason") for event in self.db.latest_events(None, kind, 99)]


@pytest.fixture
def desk(telegram, db):
    return Desk(telegram, db)


async def test_a_chat_keeps_its_order_and_handlers_learn_what_waited(telegram, owner, desk):
    owner.say("queued")
    async with desk.polling() as poller:
        owner.say("brief")
        owner.say("next")
        await eventually(lambda: len(desk.handled) == 3)
        with telegram.outage():
            await eventually(lambda: poller.problem)
            owner.say("during the outage")
        await eventually(lambda: len(desk.handled) == 4)

    assert desk.handled == [("queued", True), ("brief", False), ("next", False), ("during the outage", True)]


async def test_a_tap_reaches_its_handler(telegram, owner, desk):
    markup = {"inline_keyboard": [[{"text": "⏹ Stop", "callback_data": "stop:1"}]]}
    await telegram.bot.send_message(owner.id, "Agent", reply_markup=markup)
    async with desk.polling():
        assert await owner.tap("Stop").answered() == "stop:1"


async def test_stop_is_heard_behind_a_hung_download_and_pages_of_posts(telegram, owner, desk):
    channel = telegram.channel(username="calls")
    telegram.downloads_flow.clear()
    channel.post("chart", photo=[90])
    for number in range(110):
        channel.post(f"post {number}")
    owner.say("Stop")
    async with desk.polling() as poller:
        await eventually(lambda: desk.handled)
        assert desk.handled == [("Stop", True)]
        assert desk.store.window(channel.id) == []
        telegram.downloads_flow.set()
        await eventually(lambda: poller.idle)

    assert [post.number for post in desk.store.arrived_after(channel.id, 0, 999)] == list(range(1, 112))


async def test_stop_overtakes_a_slow_handler_of_the_same_chat(owner, desk):
    async with desk.polling(patience_seconds=0.02):
        owner.say("slow")
        owner.say("Stop")
        await eventually(lambda: desk.handled)
        desk.release.set()
        await eventually(lambda: len(desk.handled) == 2)

    assert desk.handled == [("Stop", False), ("slow", False)]


async def test_a_restart_finishes_what_was_cut_short_and_repeats_nothing_else(telegram, owner, desk):
    async with desk.polling():
        for text in ("done", "slow", "behind"):
            owner.say(text)
        offered = list(telegram.unconfirmed)
        await eventually(lambda: "slow" in desk.started and not telegram.unconfirmed)
    # As if the confirmation had not reached Telegram either.
    telegram.unconfirmed = offered
    desk.release.set()
    async with desk.polling() as poller:
        await eventually(lambda: poller.idle)

    assert desk.handled == [("done", False), ("slow", True), ("behind", True)]


async def test_nothing_is_confirmed_that_could_not_be_stored(telegram, db, owner, desk):
    async with desk.polling() as poller:
        db.execute("PRAGMA query_only = ON")
        owner.say("Stop")
        await eventually(lambda: "cannot be stored" in (poller.problem or ""))
        assert len(telegram.unconfirmed) == 1
        db.execute("PRAGMA query_only = OFF")
        await eventually(lambda: poller.idle)

    assert desk.handled == [("Stop", True)]


async def test_ids_that_start_again_are_not_taken_for_repeats(telegram, owner, desk):
    async with desk.polling():
        for count, update_id in enumerate((1000, 1000, 5), 1):
            telegram.next_update_id = update_id
            owner.say("Stop")
            await eventually(lambda: telegram.polling and not telegram.unconfirmed)
            await eventually(lambda count=count: len(desk.handled) == count)

    assert desk.started == ["Stop"] * 3


def test_the_inbox_forgets_old_handled_updates_only(db, clock):
    inbox = StoredUpdates(db)
    first, second = inbox.add(1, [{"update_id": 1}, {"update_id": 2}], late=False)
    inbox.mark_handled(first)
    clock.advance(days=3)
    inbox.add(1, [], late=False)

    assert [row["id"] for row in db.rows("SELECT id FROM inbox")] == [second.id]


async def test_faulty_handlers_and_unreadable_updates_are_recorded_and_passed(telegram, owner, desk, caplog):
    channel = telegram.channel(username="calls")
    owner.say("fault")
    owner.say("cancelled")
    owner.say("odd", forward_origin={"type": "not invented yet"})
    channel.post(rich_message={"blocks": [{"type": "not invented yet"}]})
    owner.say("Stop")
    async with desk.polling() as poller:
        await eventually(lambda: poller.idle)

    assert desk.handled == [("Stop", True)]
    assert sorted(reason.replace("4242:", "") for reason in desk.events("bot_update_failed")) == [
        "CancelledError",
        "its message.forward_origin cannot be read",
        "no luck with [hidden]",
    ]
    assert telegram.token not in caplog.text
    assert desk.store.get(channel.id, 1).text == UNREADABLE


@pytest.mark.parametrize(
    ("switch", "fix"), [("revoked", "@BotFather"), ("webhook", "deleteWebhook"), ("down", "not working")]
)
async def test_a_lasting_problem_is_reported_once_and_so_is_its_end(
    telegram, owner, desk, caplog, switch, fix
):
    telegram.channel(username="calls")
    async with desk.polling() as poller:
        setattr(telegram, switch, True)
        owner.say("wakes the poll")
        await eventually(lambda: sum(bool(call.refusal) for call in telegram.calls_to("getUpdates")) >= 4)
        problem = poller.problem
        assert desk.store.channels.health("@calls").problem == problem
        setattr(telegram, switch, False)
        await eventually(lambda: poller.problem is None)

    assert fix in problem
    assert desk.events("bot_problem") == [problem]
    assert caplog.text.count(problem) == 1
    assert len(desk.events("bot_recovered")) == 1


async def test_a_second_poller_is_one_problem_however_often_the_two_take_turns(telegram, desk):
    async with desk.polling(calm_seconds=600) as poller:
        await eventually(lambda: telegram.polling)
        for _ in range(3):
            with pytest.raises(TelegramConflictError):
                await telegram.bot.get_updates(timeout=20)
            await eventually(lambda: telegram.polling)

        assert "Another program" in poller.problem

    assert len(desk.events("bot_problem")) == 1
    assert desk.events("bot_recovered") == []


async def test_one_dropped_poll_is_not_announced(telegram, desk):
    telegram.fail("getUpdates", 500, "Internal Server Error")
    async with desk.polling() as poller:
        assert poller.problem is None

    assert desk.events("bot_problem") == desk.events("bot_recovered") == []
