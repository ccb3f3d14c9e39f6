"""A week with real money and two channels, from the phone alone. Run it with -s to read the chat."""

import sqlite3
from contextlib import closing
from decimal import Decimal as D

import pytest

from sessions.audit.verify import verify
from tests.bot.telegram.phone import Typed, open_phone
from tests.rigs import home
from tests.standins.binance import Fault
from tests.waiting import eventually

SOL, ETH, DOGE = "SOLUSDT", "ETHUSDT", "DOGEUSDT"


@pytest.fixture
async def phone(live_keys, monkeypatch, clock):
    async with open_phone(monkeypatch, clock, coins=None) as phone:
        yield phone


def stops(phone, symbol):
    """What the exchange holds at each stop price."""
    found = {}
    for order in phone.exchange.futures.open_orders(symbol):
        if "STOP" in order.type:
            found[order.stop_price] = found.get(order.stop_price, 0) + order.remaining
    return found


async def guarded(phone, symbol, stop):
    """The whole position, and no more, has its stop on the exchange."""
    position = phone.exchange.futures.position
    await until(phone, lambda: stops(phone, symbol) == {D(stop): abs(position(symbol).amount)})
    return abs(position(symbol).amount)


async def until(phone, check):
    def ticking():
        phone.clock.advance(seconds=0.25)
        return check()

    await eventually(ticking)
    await phone.settled()


async def price(phone, symbol, to):
    phone.exchange.set_price(symbol, to)
    prices = phone.desk.markets.prices("live", "futures")
    await eventually(lambda: (quote := prices.quote(symbol)) and quote.price == D(to))


async def manage(phone, symbol, *steps):
    [trade] = phone.desk.active_trades("real", symbol)
    return await phone.do("/positions", f"{symbol} {trade.id}", "Manage", *steps)


async def next_day(phone):
    phone.clock.advance(days=1)
    prices = phone.desk.markets.prices("live", "futures")
    await eventually(lambda: not prices.stale("BTCUSDT"))
    await phone.settled()


async def monday_a_paper_agent_is_promoted(phone, gems):
    gems.post("Welcome")
    await phone.settled()
    await phone.do("/new", "Channel follower", Typed("trial"), "▫️ Calls", "▫️ Gems")
    await phone.do("/agent trial", "Settings", "decider", "rules", "›", "min_daily_volume", Typed("0"))
    await phone.do("3/", "max_positions_per_symbol", Typed("1"), "/agent trial", "New Session")
    copy = await phone.do("More", "Promote to live", Typed("real"))
    assert "real · LIVE · stopped" in copy.text
    assert "will trade real money" in (await phone.do("New Session")).text
    assert phone.desk.agent("real").state == "stopped"
    await phone.do("Confirm")
    assert [agent.state for agent in phone.desk.loaded_agents.values()] == ["running", "running"]
    await phone.do("/balance", "Daily loss limit", Typed("3%"))
    limited = await phone.do("Open risk limit", Typed("50"))
    assert "At risk: 0.00 USDT, limit 50.00" in limited.text


async def tuesday_a_call_is_followed_by_both(phone):
    phone.channel.post("#ETH LONG now\nTargets: 3100\nStop: 2900")
    await phone.owner.sees("PAPER · long ETHUSDT opened")
    await guarded(phone, ETH, 2900)
    await price(phone, ETH, 3101)
    await until(phone, lambda: len(phone.rig.trades("closed")) == 2)


async def wednesday_the_owner_trades_and_a_kill_splits_a_trim(phone):
    plan = await phone.do("/open SOL long 150 148 sl 146 tp 155 160", "real · LIVE")
    assert "Stop: 146\nTargets: 155, 160" in plan.text
    assert not phone.exchange.futures.open_orders(SOL)
    await phone.do("Confirm")
    assert "✋ Opened by you" in (await phone.owner.sees("LIVE · long SOLUSDT opened")).text
    held = await guarded(phone, SOL, 146)
    assert "Waiting entries: 148 → 147" in (await manage(phone, SOL, "Move entries", Typed("150 147"))).text
    await phone.do("Confirm", "Manage", "Withdraw entries", "Confirm")
    await until(phone, lambda: all(one.side == "SELL" for one in phone.exchange.futures.open_orders(SOL)))
    await price(phone, SOL, 153)

    left_by_the_kill, books = sqlite3.connect(":memory:"), phone.exchange.futures
    killed = []

    def kill_once_the_part_is_sold(request):
        if not killed and books.position(SOL).amount < held and request.is_write:
            with closing(sqlite3.connect(home().database)) as record:
                record.backup(left_by_the_kill)
            killed.append(request)
        return Fault.request_lost() if killed else None

    phone.exchange.hook = kill_once_the_part_is_sold
    assert "At the stop: a loss of" in (await manage(phone, SOL, "Close 50%")).text
    phone.owner.tap(confirm := phone.owner.button("Confirm"))
    await eventually(lambda: killed)
    await phone.disconnect()
    await phone.rig.__aexit__()
    with closing(sqlite3.connect(home().database)) as record, closing(left_by_the_kill):
        left_by_the_kill.backup(record)
    left = books.position(SOL).amount
    assert sum(stops(phone, SOL).values()) != left
    phone.exchange.hook = None
    await phone.rig.__aenter__()
    await phone.connect()
    assert await guarded(phone, SOL, 146) == left
    assert abs(left - held / 2) <= D("0.01")
    assert "used already" in await phone.owner.tap(confirm).answered()

    assert "Stop: 146 → 150" in (await manage(phone, SOL, "Stop to entry")).text
    await phone.do("Confirm", "Manage", "Set targets", Typed("158"), "Confirm")
    assert await guarded(phone, SOL, 150) == left
    await price(phone, SOL, "158.1")
    await phone.owner.sees("LIVE · long SOLUSDT closed: take profit")


async def thursday_a_skip_is_traded_and_a_follow_up_waits(phone, gems):
    await phone.do("/agent real", "Coins", "Exclude a coin", Typed("doge"))
    call = gems.post("#DOGE SHORT now\nTargets: 0.18\nStop: 0.21")
    await phone.owner.sees("You have excluded DOGEUSDT")
    assert "with real money?" in (await phone.do("Add DOGE · real")).text
    await phone.do("Confirm", "Trade anyway: short DOGE · real", "Confirm")
    await guarded(phone, DOGE, "0.21")
    await manage(phone, DOGE, "Set targets", Typed("0,17"), "Confirm")
    gems.reply(call, "#DOGE new target: 0.19")
    asks = await phone.owner.sees("a follow-up waits for you")
    assert "It would change the targets that you set." in asks.text
    await phone.do("Decline")
    assert phone.desk.active_trades("real")[0].targets == (D("0.17"),)
    await phone.do("Why")
    story = (await phone.owner.sees("Which post was the basis?")).text
    assert "The owner chose to, by hand" in story
    assert "The owner, by hand: targets 0.17" in story


async def friday_the_limits_bind(phone):
    phone.exchange.futures.owner_order("BTCUSDT", "BUY", D("0.002"))
    balance = await phone.do("/balance", "Open risk limit", Typed("25"))
    assert "Not the desk's: long 0.002 BTCUSDT" in balance.text
    phone.owner.forward(phone.telegram.channel(-1009, "other", admin=False).post("#SOL long, SL 150, TP 170"))
    await phone.owner.offered("Trade this")
    assert "too much at risk" in (await phone.do("Trade this: long SOL", "real · LIVE")).text
    await phone.do("Balance and limits", "Daily loss limit", Typed("0.5%"))
    await price(phone, DOGE, "0.211")
    await until(phone, lambda: phone.count("No live agent") and phone.count("No paper agent"))


async def saturday_a_review_and_a_tidy_up(phone):
    await until(phone, lambda: not phone.desk.active_trades())
    results = {one.symbol: one.pnl() for one in phone.rig.trades() if one.mode == "live"}
    assert f"SOL: {results[SOL]:+.2f} USDT · won 1 of 1" in (await phone.do("/profit", "By coin")).text
    assert f"long: {results[SOL] + results[ETH]:+.2f} USDT" in (await phone.do("Back", "By side")).text
    twins = (await phone.do("Back", "Live vs paper")).text
    assert f"Calls that both have finished: 1\nLive {results[ETH]:+.2f}" in twins
    renamed = await phone.do("/agent real", "More", "Rename", Typed("main"))
    assert "main · LIVE · running" in renamed.text
    assert "You have excluded DOGEUSDT" in (await phone.do("Skips")).text
    assert (await phone.do("/profit", "Live vs paper")).text == twins.replace("real", "main")
    await phone.do("/agent trial", "More", "Archive", "Confirm")
    assert "trial" not in (await phone.do("/status")).text
    assert "trial · PAPER · stopped" in (await phone.do("/agent", "Archived", "Restore trial")).text


async def test_a_live_week_needs_no_terminal_and_no_visit_to_the_exchange(phone):
    gems = phone.telegram.channel(-1002, "gems", title="Gems")
    try:
        await monday_a_paper_agent_is_promoted(phone, gems)
        await next_day(phone)
        await tuesday_a_call_is_followed_by_both(phone)
        await next_day(phone)
        await wednesday_the_owner_trades_and_a_kill_splits_a_trim(phone)
        await next_day(phone)
        await thursday_a_skip_is_traded_and_a_follow_up_waits(phone, gems)
        await next_day(phone)
        await friday_the_limits_bind(phone)
        await next_day(phone)
        await saturday_a_review_and_a_tidy_up(phone)
    finally:
        print(*phone.chat, sep="\n\n")
    assert not phone.exchange.futures.open_orders()
    assert not (phone.rig.events("bot_update_failed") or phone.count("🚨"))
    assert all("not modified" in one for one in phone.telegram.refusals)  # a card, redrawn after the kill
    assert (await verify(home(), None)).problem is None
