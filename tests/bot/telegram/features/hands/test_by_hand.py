"""Opening and managing a paper trade from the phone. ETH is at 3000."""

from decimal import Decimal as D

import pytest

from bot.service.hands.text import call_text
from feeds.reader import read
from tests.bot.telegram.phone import Typed
from tests.rigs import write_agent
from tests.waiting import eventually

CALL = "ETH long sl 2900 tp 3100 3200"
TWO_CALLS = "#ETH LONG\nTargets: 3100\nStop: 2900\n\n#BTC SHORT\nTargets: 95000\nStop: 103000"


async def start(phone, *names):
    for name in names or ["alpha"]:
        await phone.desk.start(name, confirmed=True)
        prices = phone.desk.engine.prices(phone.desk.agent(name).definition.account())
        await eventually(lambda prices=prices: not (prices.stale("ETHUSDT") or prices.stale("BTCUSDT")))


async def opened(phone, call=CALL):
    await start(phone)
    await phone.do(f"/open {call}", "Confirm")
    await phone.owner.sees("opened")
    return await phone.rig.trade("open")


async def test_the_agent_is_the_only_running_one_or_named_or_chosen(phone):
    assert "No agent is running" in (await phone.do(f"/open {CALL}")).text
    write_agent("eth")
    await start(phone)
    assert "long ETHUSDT · alpha" in (await phone.do("/open", Typed(CALL))).text
    for typed in ("long ETH sl 2900 tp 3100", "Buy eth 3000, sl 2900, tp 3100", "eth long sl 2900"):
        assert "long ETHUSDT · alpha" in (await phone.do(f"/open {typed}")).text
    await start(phone, "eth")
    assert (await phone.do(f"/open {CALL}")).labels == ["🟢 alpha · PAPER", "🟢 eth · PAPER", "Back"]
    assert "long ETHUSDT · eth" in (await phone.do("eth · PAPER")).text
    assert "long ETHUSDT · eth" in (await phone.do(f"/open ETH {CALL}")).text
    assert "There is no agent 'alpah'" in (await phone.do(f"/open alpah {CALL}")).text
    assert "There is no call" in (await phone.do("/open good morning")).text
    assert "3100 is on the wrong side" in (await phone.do("/open alpha ETH long 3000 sl 3100 tp 3200")).text
    await phone.do(f"/open alpha {CALL}")
    confirm = phone.owner.button("Confirm")
    assert "Nothing was opened" in (await phone.do("Cancel")).text
    await phone.do(confirm)
    assert not phone.rig.trades()


async def test_a_double_tap_a_redelivery_and_an_old_button_change_nothing(phone):
    trade = await opened(phone)
    await phone.do("Manage", "Close 25%")
    second = phone.owner.button("Confirm")
    await phone.do(f"/close {trade.id} 50%")
    first, pushed, push = phone.owner.button("Confirm"), [], phone.telegram.push
    phone.telegram.push = lambda **update: (pushed.append(update), push(**update))
    phone.owner.tap(first)
    assert "used already" in await phone.owner.tap(first).answered()
    push(**pushed[0])
    await eventually(lambda: phone.desk.trade(trade.id).sold)
    assert "has changed since that was shown" in (await phone.do(second)).text

    await phone.do("Set stop", Typed("2950"))
    old = phone.owner.button("Confirm")
    await phone.disconnect()
    phone.clock.advance(minutes=31)
    await phone.rig.restart()
    await phone.connect()
    again = await phone.do(old)
    assert again.text.startswith("That button is out of date") and "Set stop" in again.labels
    assert [one.close_percent for one in phone.desk.trade(trade.id).revisions] == [50]


async def test_a_slip_is_answered_and_a_wider_stop_is_marked(phone):
    trade = await opened(phone, "BTC long sl 95000")
    manage = phone.owner.button("Manage")
    assert "Name one trade" in (await phone.do("/close T99 50%")).text
    assert "wrong side" in (await phone.do("Manage", "Stop to entry")).text
    assert "wrong side" in (await phone.do("Set stop", Typed("101000"))).text
    wider = await phone.do(Typed("94000"))  # five digits, like a login code
    assert "Stop: 95000 → 94000" in wider.text and "This raises the risk" in wider.text
    assert phone.desk.trade(trade.id).revisions == ()
    await phone.do("Confirm", "Manage", "Close 100%")
    assert phone.desk.trade(trade.id).stop_loss == 94000
    await phone.do("Confirm")
    await phone.owner.sees("closed: at market")
    assert "Nothing is left to change" in (await phone.do(manage)).text


async def test_a_live_plan_tells_of_merged_targets_and_a_small_part_is_refused(live_keys, phone):
    write_agent(mode="live", market="futures", max_positions_per_symbol=11, position_cost=60)
    await start(phone)
    assert "room for 1 of these 2 targets" in (await phone.do(f"/open {CALL}")).text
    await phone.do("Confirm")
    trade = await phone.rig.trade("open")
    assert trade.targets == (3100,)
    assert "minimum order" in (await phone.do(f"/close {trade.id} 2%")).text
    assert phone.desk.trade(trade.id).revisions == ()


async def test_each_call_of_a_skipped_post_is_offered_once_and_as_it_was_shown(phone):
    write_agent(market="futures", max_signal_age_minutes=1)
    phone.desk.refresh()
    await start(phone)
    post = phone.channel.post(TWO_CALLS, date=phone.clock.now().replace(hour=11))
    notice = await phone.owner.offered("Trade anyway: short BTC")
    anyway = phone.owner.button("Trade anyway: long ETH", notice)
    await phone.do(anyway)
    confirm = phone.owner.button("Confirm")
    phone.channel.edit(post, TWO_CALLS.replace("3100", "3300"))
    await phone.settled()
    assert "The post has changed" in (await phone.do(confirm)).text
    assert (await phone.do(anyway, "Confirm")).labels == ["Trade anyway: short BTC · alpha"]
    assert "has traded that call" in (await phone.do(anyway)).text
    assert [(one.symbol, one.targets) for one in phone.rig.trades()] == [("ETHUSDT", (3300,))]


async def test_one_call_of_a_forwarded_post_is_traded_while_the_model_is_out_of_budget(phone):
    write_agent(market="futures", decider="claude", daily_model_budget=0)
    phone.desk.refresh()
    await start(phone)
    phone.owner.forward(TWO_CALLS)
    await phone.owner.offered("Trade this: long ETH")
    await phone.do("Trade this: short BTC", "Confirm")
    trade = await phone.rig.trade("open")
    assert (trade.symbol, trade.side, trade.stop_loss, trade.targets) == (
        "BTCUSDT",
        "short",
        103000,
        (95000,),
    )
    assert not phone.model.requests


@pytest.mark.parametrize(
    "text",
    [
        "#PEPE long\nEntries: 0.00001, 0.0000095, 0.000009\nTargets: 0.000012, 0.000013\nStop: 0.000008",
        "#SOL buy above 152.125, sl 146",
        "#SOL sell below 148, tp 140 135",
        "#BTC short now",
    ],
)
def test_a_call_that_is_written_out_reads_the_same(text):
    [call] = read(text).entries
    [again] = read(call_text(call)).entries
    assert (again, again.entries, again.breakout) == (call, call.entries, call.breakout)


async def test_a_directive_with_levels_offers_the_plan_before_any_order(phone):
    await start(phone)
    shown = await phone.do("/agent alpha", "Inject Directive", Typed("long ETH, stop 2900, target 3100"))
    assert "cannot take prices from a directive" in shown.text and "Stop: 2900" in shown.text
    assert (phone.rig.trades(), phone.desk.directives("alpha")) == ([], [])
    await phone.do("Confirm")
    assert (await phone.rig.trade("open")).targets == (3100,)
    await phone.do("Why")
    assert "the owner opened it by hand" in (await phone.owner.sees("Which post was the basis?")).text


async def test_a_looser_limit_needs_a_confirm_of_the_limit_that_was_shown(phone):
    await phone.do("/balance", "Open risk limit", Typed("25000"))
    assert "write an amount" in (await phone.do("Open risk limit", Typed("lots"))).text
    assert "from 25000 USDT to off" in (await phone.do(Typed("off"))).text
    stale = phone.owner.button("Confirm")
    await phone.do("/balance", "Open risk limit", Typed("10"))
    assert "has changed since" in (await phone.do(stale)).text
    assert (await phone.desk.balance()).limits.max_open_risk == 10
    assert "is 20 USDT" in (await phone.do("/balance", "Open risk limit", Typed("20"), "Confirm")).text


async def test_the_desks_limits_are_told_once_for_all_agents(phone):
    write_agent("beta")
    await start(phone, "alpha", "beta")
    phone.desk.set_limit("max_open_risk", "1")
    phone.channel.post("#BTC LONG now")
    await eventually(lambda: len(phone.rig.events("skip")) == 2)
    await phone.settled()
    assert "".join(phone.owner.texts).count("too much at risk") == 1
    phone.desk.set_limit("max_open_risk", "off", confirmed=True)
    phone.desk.set_limit("max_daily_loss", "2")
    await phone.do(f"/open alpha {CALL}", "Confirm")
    await phone.rig.trade("open")
    phone.exchange.set_price("ETHUSDT", D(2890))
    await eventually(lambda: phone.count("No paper agent enters"))
    await phone.settled()
    assert (phone.count("⛔"), (await phone.do("/status")).text.count("Daily loss")) == (1, 1)
