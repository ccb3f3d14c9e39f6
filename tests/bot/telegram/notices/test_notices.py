import sqlite3

import pytest

from bot.service.chat.outbox import Outbox
from bot.service.health_watch import HealthWatch
from bot.telegram.notices.notifier import Notifier
from engine.risk.guards import Block
from tests.rigs import CHANNEL, write_agent
from tests.standins.bot_chats import picture
from tests.waiting import eventually


async def test_what_happened_while_the_bot_was_down_is_told_once_and_as_it_was(phone, monkeypatch):
    await phone.disconnect()
    await phone.desk.start("alpha")
    phone.rig.post("#BTC LONG now")
    await phone.rig.trade("open")
    phone.exchange.set_price("BTCUSDT", "90000")
    await phone.rig.trade("closed")
    db, outbox = phone.desk.db, Outbox(phone.desk.db)
    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError):
        patch.setattr(db, "remember", lambda *_: db.execute("a write that is cut short"))
        await Notifier(phone.desk, outbox, 1).catch_up()
    assert not outbox.waiting()
    phone.clock.advance(minutes=5)
    for _ in range(2):
        await phone.connect()
        await phone.settled()
        await phone.disconnect()
    card, gap = phone.owner.messages
    assert "taps may have been lost" in gap.text
    assert "closed: stop loss\n-10.37 USDT" in card.text
    assert "alpha · T1 · 02 Mar 12:01 UTC" in card.text
    assert not card.silent


@pytest.mark.parametrize("had_a_bot", [False, True])
async def test_a_bot_added_to_an_old_home_tells_of_today_and_not_of_its_history(phone, had_a_bot):
    db = phone.desk.db
    await phone.disconnect()
    db.remember("notices_cursor", db.head()[0] if had_a_bot else None)
    for _ in range(60 if had_a_bot else 2):
        db.record("alert", reason="Long ago")
    phone.clock.advance(hours=3)
    db.record("alert", reason="Just now")
    await phone.connect()
    await phone.settled()
    assert [phone.count(words) for words in ("without the bot", "Long ago", "Just now")] == [1, 0, 1]


async def test_each_trouble_is_told_with_its_reason_and_a_pause_is_not(phone):
    await phone.fill()
    db, since = phone.desk.db, phone.clock.now()
    troubles = {
        "alert": {},
        "agent_failing": {},
        "agent_problem": {},
        "tick_warning": {},
        "bot_problem": {},
        "bot_update_failed": {},
        "task_failed": {"task": "prices"},
        "feed_down": {"channel": None},
        "downtime_unsettled": {"trade_id": "T1", "since": since},
    }
    for kind, data in troubles.items():
        db.record(kind, "alpha", reason=f"<b>{{because}} of {kind}", **data)
    db.record("desk_started")
    db.record("desk_started")
    db.record("disk_low", free_mb=3)
    db.record("posts_withheld", "alpha", links=["https://t.me/calls/9"])
    db.record("symbols_dropped", "alpha", market="spot", symbols=["HYPEUSDT"])
    db.record("trade_failed", "alpha", trade_id="T404", trade={})
    phone.desk.engine.guards.block("alpha", "", Block("daily_loss", "Daily loss", "tomorrow"))
    phone.desk.pause("alpha")
    await phone.settled()
    for kind in troubles:
        assert not (await phone.owner.sees(f"<b>{{because}} of {kind}")).silent
    for words in (
        "nearly full",
        "The desk is up",
        "calls/9",
        "HYPEUSDT",
        "alpha trade failed T404",
        "Daily loss, until tomorrow",
    ):
        assert phone.count(words) == 1
    assert (phone.count("could not be shown"), phone.count("The agent is paused")) == (1, 0)


async def test_a_grid_tells_of_its_start_and_its_fills_and_has_a_chart(phone):
    write_agent(decider="external", channels=[])
    await phone.desk.start("alpha")
    await phone.priced()
    await phone.desk.call_tool(
        "alpha", "create_executor", {"type": "grid", "symbol": "BTC", "note": "A range."}
    )
    card = await phone.owner.sees("grid BTCUSDT opened")
    assert "Budget: 200 USDT, in 10 levels\nRange: 95000 to 105000\nStop: 92150" in card.text
    phone.exchange.set_price("BTCUSDT", "98500")
    assert await phone.owner.sees("Buys: 1, sells: 0") is card
    assert (await phone.do("/positions", "BTCUSDT", "Chart")).photo
    await phone.do("Close")
    assert "Buys: 1, sells: 1" in (await phone.owner.sees("grid BTCUSDT closed")).text


async def test_a_kind_can_be_made_silent_and_off(phone):
    await phone.do("/notices", "🔔 Fills", "🔕 Skips")
    phone.channel.post("good morning")
    _, card = await phone.fill()
    phone.channel.post("good night")
    await eventually(lambda: phone.rig.events("skip"))
    await phone.settled()
    assert card.silent
    assert phone.count("Skipped by") == 0
    assert "No clear call" in (await phone.do("/agent alpha", "Skips")).text


async def test_a_late_picture_or_a_repost_is_no_change_but_a_lost_picture_and_a_deletion_are(phone):
    posts, text = phone.desk.workspace.posts, "#BTC LONG entry 100000 stop 95000"
    await phone.desk.start("alpha")
    phone.rig.post(text, photo_key="one")
    await phone.owner.sees("opened")

    async def looked():
        HealthWatch(phone.desk).look()
        await phone.settled()
        return phone.count("its post was")

    posts.add_photo(CHANNEL.id, 1, "one", picture())
    assert await looked() == 0
    phone.rig.post(text, number=1, photo_key="two", photo=picture(colour="red"), edited_at=phone.clock.now())
    assert await looked() == 1
    assert "A picture was removed" in (await phone.owner.offered("Keep")).text
    posts.mark_deleted(CHANNEL.id, 1)
    assert await looked() == 1
    repost = phone.rig.post(text)
    phone.clock.advance(seconds=21)
    assert await looked() == 1
    posts.mark_deleted(CHANNEL.id, repost.number)
    phone.clock.advance(seconds=21)
    assert await looked() == await looked() == 2
    assert (await phone.owner.sees("its post was deleted")).labels == ["Close", "Keep"]
    await phone.do("Close")
    await phone.rig.trade("closed")


async def test_a_protected_channel_is_linked_and_never_quoted(phone):
    phone.channel.protected = True
    post, card = await phone.fill("#BTC LONG now, says the secret oracle")
    phone.channel.edit(post, "#BTC SHORT now, says the secret oracle")
    await phone.owner.offered("Keep")
    phone.channel.post("Good night from the secret oracle")
    await phone.owner.sees("Skipped by")
    phone.channel.post("Close BTC now, says the secret oracle")
    assert "\nNote: " in (await phone.owner.sees("closed: at market")).text
    await phone.do("Why", "/feed", "/agent alpha", "Journal", "Send journal.md", "/agent alpha", "Snapshots")
    await phone.do("Tick 1", "Send as JSON", "/agent alpha", "Skips")
    assert "https://t.me/calls/1" in card.text
    assert not any("oracle" in str(call.form) for call in phone.telegram.calls)
    assert not phone.telegram.calls_to("sendDocument")


async def test_long_lost_prices_are_told_once(phone):
    await phone.fill()
    phone.exchange.rest_down()
    phone.exchange.websockets_down()

    def told():
        phone.clock.advance(seconds=61)
        return phone.count("No prices for BTCUSDT")

    await eventually(told)
    phone.clock.advance(minutes=5)
    HealthWatch(phone.desk).look()
    assert len(phone.rig.events("prices_down")) == 1
    phone.desk.engine.ledger.close("T1", "external", phone.clock.now())
    await phone.owner.sees("closed: outside the desk")
    await eventually(lambda: phone.rig.events("prices_back"))


async def test_the_digest_comes_once_a_day_with_the_head_of_the_chain(phone):
    await phone.fill()
    phone.exchange.set_price("BTCUSDT", "111000")
    await phone.rig.trade("closed")
    phone.clock.advance(hours=12)
    digest = await phone.owner.sees("Daily digest · Mon 02 Mar 2026")
    assert "PAPER: +9.79 USDT net\nClosed 1, won 1" in digest.text
    assert phone.desk.db.row("SELECT 1 FROM events WHERE hash = ?", digest.text.split()[-1])
    await phone.settled()
    await phone.disconnect()
    await phone.rig.restart()
    await phone.connect()
    await phone.settled()
    assert phone.count("Daily digest") == 1
