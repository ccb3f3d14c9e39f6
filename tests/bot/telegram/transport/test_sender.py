import itertools
import time

import pytest

from bot.service.chat.buttons import Button
from bot.service.chat.outbox import Outbox
from bot.telegram.transport.client import make_bot
from bot.telegram.transport.retrying import pauses
from bot.telegram.transport.sender import Sender
from engine.errors import UserError
from tests.bot.telegram.rig import running
from tests.waiting import eventually

CLOSE = [[Button("Close", "close:1")]]


@pytest.fixture
def outbox(db):
    return Outbox(db)


@pytest.fixture
def sending(telegram, outbox):
    quick = {"gap_seconds": 0, "retry_seconds": 0.005}
    return lambda **options: running(Sender(telegram.bot, outbox, **quick | options))


async def test_markup_secrets_and_broken_characters_arrive_as_plain_text(telegram, owner, outbox, sending):
    async with sending():
        note = "#BTC_USDT *x10 <3 [vip <b>"
        outbox.put(owner.id, f"😀 Filled\n{note} \ud83d {telegram.token}", heading=True, silent=True)
        message = await owner.sees("Filled")

    assert message.text.replace("4242:", "") == f"😀 Filled\n{note} ? [hidden]"
    assert message.entities == [{"type": "bold", "offset": 0, "length": 9}]
    assert message.silent and not message.previews
    assert "parse_mode" not in telegram.calls_to("sendMessage")[0].form


async def test_a_long_notice_rings_once_and_ends_in_its_buttons(telegram, owner, outbox, sending):
    journal = "\n".join(f"Tick {n} 📈 nothing to do" for n in range(300))
    outbox.put(owner.id, journal, buttons=CLOSE, key="trade:1")
    async with sending():
        await eventually(lambda: not outbox.waiting())

    assert "\n".join(owner.texts) == journal
    assert [(part.labels, part.silent) for part in owner.messages] == [([], False), (["Close"], True)]
    assert [outbox.key_of(owner.id, number) for number in (1, 2, 3)] == ["trade:1", "trade:1", None]
    assert telegram.refusals == []

    outbox.send_as(telegram.bot.id)
    assert outbox.key_of(owner.id, 1) == "trade:1"
    outbox.send_as(999)
    assert outbox.key_of(owner.id, 1) is None


async def test_a_notice_stands_or_falls_with_its_transaction(db, owner, outbox, sending):
    async with sending():
        with pytest.raises(ZeroDivisionError), db.transaction():
            outbox.put(owner.id, "never happened")
            raise ZeroDivisionError
        outbox.put(owner.id, " \n")
        await owner.sees("(empty)")

    assert owner.texts == ["(empty)"]


async def test_notices_outlast_an_outage_in_order_and_it_is_recorded_once(
    telegram, db, owner, outbox, sending
):
    async with sending() as sender:
        with telegram.outage():
            for text in "abc":
                outbox.put(owner.id, text)
            await eventually(lambda: len(telegram.refusals) >= 3)
        await eventually(lambda: not outbox.waiting())

    assert owner.texts == ["a", "b", "c"]
    assert len(db.latest_events(None, "notice_delayed", 9)) == 1
    assert sender.problems == {}


async def test_a_restart_retries_at_once(telegram, owner, outbox, sending):
    outbox.put(owner.id, "Filled")
    with telegram.outage():
        async with sending(retry_seconds=600) as sender:
            await eventually(lambda: sender.problems)
    async with sending(retry_seconds=600):
        await owner.sees("Filled")

    assert owner.texts == ["Filled"]


async def test_retry_after_is_obeyed(telegram, owner, outbox, sending):
    telegram.flood(retry_after=1)
    outbox.put(owner.id, "Filled")
    async with sending():
        await owner.sees("Filled")

    refused, accepted = telegram.calls_to("sendMessage")
    assert accepted.at - refused.at >= 1


async def test_a_chat_is_paced_after_a_short_burst(telegram, owner, outbox, sending):
    for number in range(8):
        outbox.put(owner.id, str(number))
    started = time.monotonic()
    async with sending(gap_seconds=0.05):
        await owner.sees("7")

    assert telegram.calls_to("sendMessage")[-1].at - started >= 5 * 0.05


async def test_blocked_and_unknown_chats_keep_their_notices_and_hold_up_nobody(
    telegram, owner, outbox, sending
):
    partner = telegram.user(8)
    partner.blocked = True
    for chat_id in (partner.id, 9, owner.id):
        outbox.put(chat_id, "Filled", buttons=CLOSE)
    async with sending() as sender:
        await owner.sees("Filled")
        await eventually(lambda: len(sender.problems) == 2)
        assert "blocked" in sender.problems[partner.id]
        partner.blocked = False
        await eventually(lambda: outbox.waiting() == {9: 1})

    assert partner.texts == ["Filled"]


async def test_refused_buttons_do_not_cost_the_notice(owner, outbox, sending, caplog):
    outbox.put(owner.id, "Filled", buttons=CLOSE * 101)
    async with sending():
        await eventually(lambda: not outbox.waiting())

    assert (owner.last.text, owner.last.labels) == ("Filled", [])
    assert "without its buttons" in caplog.text


async def test_text_that_telegram_will_never_take_goes_to_the_record(telegram, db, owner, outbox, sending):
    telegram.fail("sendMessage", 400, "Bad Request: text must be non-empty")
    outbox.put(owner.id, "\u200b")
    outbox.put(owner.id, "Filled")
    async with sending():
        await owner.sees("Filled")

    assert [event.data["text"] for event in db.latest_events(None, "notice_refused", 9)] == ["\u200b"]


async def test_a_disk_that_cannot_be_written_does_not_repeat_a_notice(db, owner, outbox, sending, caplog):
    outbox.send_as(4242)
    outbox.put(owner.id, "Filled")
    db.execute("PRAGMA query_only = ON")
    async with sending():
        await eventually(lambda: "cannot be written" in caplog.text)
        db.execute("PRAGMA query_only = OFF")
        await eventually(lambda: not outbox.waiting())

    assert owner.texts == ["Filled"]


def test_pauses_double_up_to_a_ceiling():
    assert list(itertools.islice(pauses(1), 6)) == [1, 2, 4, 8, 16, 16]


def test_a_malformed_token_is_named_but_not_shown():
    with pytest.raises(UserError, match="TELEGRAM_BOT_TOKEN") as refusal:
        make_bot("half-of-a-token")

    assert "half-of" not in str(refusal.value)
