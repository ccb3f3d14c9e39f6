"""One card a trade, edited in place, and the few moves that get a message of their own."""

import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import pytest
from markupsafe import Markup

from bot.app import warn_of_resting_entries
from bot.charts import trade_chart
from bot.service.chat.outbox import Outbox
from bot.service.record.moment import Live
from bot.telegram.trade_cards import trade_card
from bot.web.pages import trades
from tests.bot.telegram.phone import OWNER
from tests.bot.web.scenes import page_of
from tests.rigs import home, write_agent
from tests.standins.bybit import Bybit
from tests.waiting import eventually

AS_POSTED = {"levels": "posted", "entries": "ladder", "follow_updates": True, "stop_after_target": "entry"}
BY_RISK = {"market": "futures", "risk_per_trade": 20, "leverage": 5, "position_cost": 200}
LADDER = "#BTC LONG\nEntry: 97000-98000\nTargets: 103000, 105000\nStop: 95000"
AT_MARKET = "#BTC LONG now\nTargets: 103000, 105000\nStop: 95000"


@pytest.fixture
def bybit_keys(live_keys, monkeypatch):
    for name, key in zip(("BYBIT_API_KEY", "BYBIT_API_SECRET"), Bybit.keys, strict=True):
        monkeypatch.setenv(name, key)


async def called(phone, text, **settings):
    write_agent(**AS_POSTED | settings)
    await phone.desk.start("alpha", confirmed=True)
    prices = phone.desk.engine.prices(phone.desk.agent("alpha").definition.account())
    await eventually(lambda: not prices.stale("BTCUSDT"))
    post = phone.channel.post(text)
    card = await phone.owner.sees("long BTCUSDT")
    await phone.settled()
    return post, card


async def shows(phone, card, words):
    with suppress(AssertionError):  # the next line shows the card
        await eventually(lambda: words in card.text.replace("\xa0", " "), 8)
    assert words in card.text.replace("\xa0", " ")
    await phone.settled()


async def test_a_ladder_lives_on_one_card_and_only_its_fill_and_its_end_ring(phone):
    post, card = await called(phone, LADDER, **BY_RISK)
    await shows(phone, card, "Entries: ⏳ 98000 · ⏳ 97000\nTargets: 103000 · 105000\nStop: 95000")
    assert "at 5x" in card.text
    assert "Loss at stop: -20.00 USDT" in card.text
    assert "no stop until" not in card.text
    phone.exchange.set_price("BTCUSDT", "97900")
    await shows(phone, card, "Entries: ✅ 98000 · ⏳ 97000")
    assert "adds at 97000" in (await phone.do("/positions")).text
    phone.exchange.set_price("BTCUSDT", "103500")
    await shows(phone, card, "(was 95000)")
    await shows(phone, card, "✅ 98000 · ✖️ 97000")
    await shows(phone, card, "Targets: ✅ 103000 · 105000")
    (trade,) = phone.rig.trades()
    half = trade.quantity / 2
    banked = half * (103000 - trade.entry_price) - trade.exit_fills[0].fee - trade.entry_fills[0].fee / 2
    assert f"Banked: +{banked:.2f} USDT" in card.text
    phone.channel.reply(post, "Move stop loss to 101000")
    await shows(phone, card, "Follow-ups:\n✅ stop to 101000")
    locked, in_all = (
        Decimal(re.search(rf"{name}: (\S+)", card.text)[1]) for name in ("Locked in at stop", "if stopped")
    )
    assert 0 < locked == in_all - round(banked, 2)
    assert max(map(len, card.text.split("\n\n")[1].splitlines())) <= 40
    phone.exchange.set_price("BTCUSDT", "100900")
    await shows(phone, card, "closed: stop in profit")
    filled, ended = (message for message in phone.owner.messages if message.reply_to == card.id)
    assert [card.silent, filled.silent, ended.silent] == [True, False, False]
    assert ("has filled" in filled.text, "closed" in ended.text) == (True, True)
    assert (card.labels, phone.count("Targets:"), phone.telegram.refusals) == (["Why", "Chart"], 1, [])


async def test_each_admins_card_is_edited_after_a_restart_and_a_deleted_one_is_sent_anew(phone, monkeypatch):
    partner = phone.telegram.user(8)
    monkeypatch.setenv("TELEGRAM_ADMIN_IDS", "7,8")

    async def restart():
        await phone.disconnect()
        await phone.rig.restart()
        await phone.connect()

    await restart()
    post, card = await called(phone, AT_MARKET)
    await restart()
    await phone.priced()
    partner.messages.clear()
    for stop in ("96000", "97000"):
        phone.channel.reply(post, f"Move stop loss to {stop}")
        await shows(phone, card, f"Stop: {stop} (was 95000)")
    (anew,) = partner.messages
    assert (anew.text, anew.silent, anew.edits, phone.count("Targets:")) == (card.text, True, 1, 1)


async def test_a_trailing_stop_edits_seldom_and_its_last_move_outlasts_a_restart(phone):
    write_agent(breakeven_after_pct=3, trailing_stop_pct=4, take_profit_pct=50)
    _, card = await phone.fill()
    assert "At +3% the stop moves to the entry, then trails 4% behind." in card.text
    for moves, price in enumerate(("104000", "110000", "120000"), 1):
        phone.exchange.set_price("BTCUSDT", price)
        await eventually(lambda moves=moves: len(phone.rig.events("stop_moved")) >= moves)
    await phone.settled()
    assert card.edits == 0
    phone.clock.advance(seconds=21)
    await shows(phone, card, "Stop: 115200")
    phone.exchange.set_price("BTCUSDT", "125000")
    await eventually(lambda: phone.desk.trade("T1").stop_loss == 120000)
    await phone.settled()
    assert card.edits == 1
    await phone.disconnect()
    await phone.connect()
    await shows(phone, card, "Stop: 120000")
    phone.exchange.set_price("BTCUSDT", "115000")
    await shows(phone, card, "✅ PAPER · long BTCUSDT closed: trailing stop")


async def test_with_fills_and_exits_off_a_card_is_still_kept_true(phone):
    for kind in ("fills", "exits"):
        phone.desk.set_loudness(kind, "off")
    _, card = await called(phone, LADDER)
    for price, words in (("97900", "opened"), ("90000", "closed: stop loss")):
        phone.exchange.set_price("BTCUSDT", price)
        await shows(phone, card, words)
    assert phone.owner.messages == [card]


async def test_a_wider_stop_rings_and_an_old_button_never_approves_a_newer_one(phone):
    post, card = await called(phone, AT_MARKET)
    phone.channel.reply(post, "Move stop loss to 93000")
    await shows(phone, card, "The channel asks: stop to 93000")
    asked = phone.owner.last
    assert (asked.labels, asked.silent, asked.reply_to) == (["Approve", "Decline"], False, card.id)
    assert "At the stop: -5.38 → -7.38 USDT" in asked.text
    phone.channel.reply(post, "Move stop loss to 90000")
    await shows(phone, card, "The channel asks: stop to 90000")
    for stale in (phone.owner.button("Approve", asked), "/approve T1 1", "/approve T1", "/approve T1 x"):
        assert "Nothing was done" in (await phone.do(stale)).text
    assert phone.desk.trade("T1").stop_loss == 95000
    await phone.do(phone.owner.button("Decline", card))
    await shows(phone, card, "✖️ stop to 90000: not followed")
    phone.channel.reply(post, "Move stop loss to 94000")
    await shows(phone, card, "The channel asks: stop to 94000")
    await phone.do(phone.owner.button("Approve", card))
    await shows(phone, card, "Stop: 94000 (was 95000)")
    assert card.labels == ["Why", "Chart", "Manage", "Close"]


@pytest.mark.parametrize(
    ("settings", "call", "key"),
    [
        ({"levels": "fixed"}, "#{} LONG now, stop {stop}", "levels"),
        ({"entries": "first"}, "#{} LONG\nEntry: {low}-{high}\nStop: {stop}", "entries"),
        ({"max_posted_stop_pct": 2}, "#{} LONG now, stop {stop}", "max_posted_stop_pct"),
    ],
)
async def test_ignored_levels_are_told_once_with_their_key(phone, settings, call, key):
    text = call.format("BTC", low=97000, high=98000, stop=95000)
    _, card = await called(phone, text, max_positions_per_symbol=2, **settings)
    phone.channel.post(call.format("BTC", low=96000, high=97500, stop=94000))
    await phone.owner.sees("T2")
    await phone.settled()
    (hint,) = (line for text in phone.owner.texts for line in text.splitlines() if "💡" in line)
    assert (key in hint, hint in card.text) == (True, True)


async def test_an_ignored_follow_up_is_told_on_the_card_and_can_be_switched_on(phone):
    post, card = await called(phone, AT_MARKET, follow_updates=False)
    phone.channel.reply(post, "Move stop loss to 97000")
    await shows(phone, card, "turn follow_updates on")
    assert "follow_updates is on" in (await phone.do("Obey follow-ups", "on")).text


async def test_numbers_from_a_picture_are_flagged(phone):
    await called(phone, AT_MARKET)
    trade = phone.desk.trade("T1")
    unchecked = replace(trade, source=replace(trade.source, flagged=True, unchecked=True))
    assert "read from a picture" in trade_card(phone.desk, unchecked).text
    assert "picture" not in trade_card(phone.desk, trade).text


async def test_entries_that_rest_on_the_exchange_warn_of_downtime_also_as_the_desk_stops(live_keys, phone):
    _, card = await called(phone, LADDER, mode="live", **BY_RISK)
    assert "A fill while the desk is down has no stop until it is back." in card.text
    await warn_of_resting_entries(phone.desk)
    assert "The desk is stopping while entries rest on the exchange: BTCUSDT" in phone.owner.last.text
    assert not phone.owner.last.silent
    await phone.do(phone.owner.button("Cancel", card))
    await shows(phone, card, "entry cancelled")
    await warn_of_resting_entries(phone.desk)
    assert ("no stop until" in card.text, len(phone.rig.events("alert"))) == (False, 1)


async def test_the_card_says_so_once_the_entries_carry_their_stop(bybit_keys, phone):
    phone.exchange.of["bybit"].set_price("BTCUSDT", "100000")
    _, card = await called(phone, LADDER, mode="live", exchange="bybit", **BY_RISK)
    await shows(phone, card, "Waiting entries rest on Bybit, with the stop attached.")
    await warn_of_resting_entries(phone.desk)
    assert "that stop guards an entry that fills completely" in phone.owner.last.text


async def test_a_real_breakout_says_that_the_desk_sends_it(live_keys, phone):
    call = "#BTC LONG\nBuy above 102000\nTargets: 106000\nStop: 99000"
    _, card = await called(phone, call, mode="live", **BY_RISK)
    assert ("The desk sends a breakout's entry" in card.text, "rest on" in card.text) == (True, False)


async def test_why_the_viewer_and_the_journal_tell_what_the_card_tells(phone):
    post, card = await called(phone, LADDER, **BY_RISK)

    async def views():
        desk, trade = phone.desk, phone.desk.trade("T1")
        page = page_of(home(), phone.clock, trades.trade, Live({"T1": desk.price(trade)}, [], {}), id="T1")
        assert trade_chart(trade, await desk.candles(trade), "", "").startswith(b"\x89PNG")
        return await desk.story(trade), desk.journal_file(desk.agent("alpha").session, "running"), page

    phone.exchange.set_price("BTCUSDT", "97900")
    await shows(phone, card, "opened")
    why, journal, page = await views()
    assert all("98000 filled, 97000 waiting" in text for text in (why, journal))
    assert "Entry 2 97000 waiting" in Markup(page.replace("<", " <")).striptags()
    phone.channel.reply(post, "Close half")
    await shows(phone, card, "(50% left)")
    phone.channel.reply(post, "Move stop loss to 94000")
    await shows(phone, card, "The channel asks")
    why, journal, page = await views()
    assert all("98000 filled, 97000 withdrawn" in text and "banked" in text for text in (why, journal))
    for words in ("close 50%: obeyed", "stop to 94000: waits for Approve"):
        assert all(words in text for text in (why, journal, page))
    assert all(words in page for words in ("Withdrew the entries", "Took a part off", "Banked"))
    assert "Target 1 hit" not in page


async def test_a_real_entry_that_is_too_small_rings_and_leads_to_the_settings(live_keys, phone):
    _, card = await called(phone, AT_MARKET, mode="live", **BY_RISK | {"risk_per_trade": 1})
    await shows(phone, card, "Raise `risk_per_trade`")
    assert not card.silent
    assert "risk_per_trade" in (await phone.do(phone.owner.button("Settings", card))).labels


async def test_of_a_cards_versions_that_wait_only_the_newest_is_sent(phone):
    await phone.disconnect()
    outbox = phone.desk.store(Outbox)
    for text, key in (("first", "card:T1"), ("reply", "about:T1"), ("second", "card:T1")):
        outbox.put(OWNER, text, key=key, silent=text == "second")
    await phone.connect()
    await phone.settled()
    card, reply = phone.owner.messages
    assert (card.text, card.silent, card.edits, reply.reply_to) == ("second", False, 0, card.id)
