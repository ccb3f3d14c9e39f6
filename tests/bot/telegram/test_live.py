"""Real orders, on the exchange's simulator, as the owner's phone tells of them."""

import pytest

from tests.rigs import signaldesk, write_agent
from tests.standins.binance import Fault
from tests.waiting import eventually


async def start_live(phone):
    write_agent(mode="live")
    await phone.do("/agent alpha", "New Session", "Confirm")
    await phone.priced()


async def test_a_live_fill_is_told_as_live_and_close_leaves_no_order(live_keys, phone):
    await start_live(phone)
    phone.channel.post("#ETH LONG now")
    card = await phone.owner.sees("LIVE · long ETHUSDT opened")
    assert "Loss at stop: -5." in card.text
    await phone.do("Close")
    assert "Note: Closed by the owner." in (await phone.owner.sees("LIVE · long ETHUSDT closed")).text
    assert not any(order.working for order in phone.rig.trades()[0].orders)


async def test_a_stop_that_cannot_be_placed_is_told_loudly_with_why_it_was_closed(live_keys, phone):
    await start_live(phone)
    phone.exchange.hook = lambda request: (
        Fault.error(-2010) if "orderList" in request.path and request.method == "POST" else None
    )
    phone.channel.post("#ETH LONG now")

    def told():
        phone.clock.advance(seconds=1)
        return phone.count("LIVE · long ETHUSDT closed")

    await eventually(told)
    await phone.settled()
    alert = await phone.owner.sees("🚨 LIVE · long ETHUSDT")
    assert (alert.silent, alert.text.count("ETHUSDT")) == (False, 1)
    assert "Note: No stop could be placed" in (await phone.owner.sees("ETHUSDT closed")).text
    assert phone.count("entries are blocked") == 1


@pytest.mark.parametrize("front_end", ["telegram", "terminal"])
async def test_a_delisted_pair_is_told_and_written_off(live_keys, phone, front_end):
    await start_live(phone)
    phone.channel.post("#ETH LONG now")
    await phone.owner.sees("LIVE · long ETHUSDT opened")
    trade_id = phone.rig.trades()[0].id
    await eventually(lambda: len(phone.exchange.spot.open_orders()) == 2)
    phone.exchange.delist("ETHUSDT", vanishes=True)

    def told():
        phone.clock.advance(seconds=1)
        return phone.count(f"/writeoff {trade_id}")

    await eventually(told)
    if front_end == "telegram":
        await phone.do(f"/writeoff {trade_id} 1500")
    else:
        assert "not a price" in (await signaldesk("write-off", trade_id, "--price", "1,5")).err
        assert "Nothing was sold" in (await signaldesk("write-off", trade_id, "--price", "1500")).out
    closed = await phone.owner.sees("LIVE · long ETHUSDT closed")
    assert "Written off by the owner at 1500" in closed.text
    assert (await signaldesk("audit", "verify")).code == 0


@pytest.mark.parametrize("stop", ["", "Stop: 92000"])
async def test_a_new_agent_can_ladder_into_btc_futures(live_keys, phone, stop):
    desk = phone.desk
    desk.create_agent("new", "channel_follower")
    for key, value in {"decider": "rules", "channels": "@calls", "mode": "live"}.items():
        desk.set_setting("new", key, value)
    await desk.start("new", confirmed=True)
    await eventually(lambda: not desk.markets.prices("live", "futures").stale("BTCUSDT"))
    phone.channel.post(f"#BTC LONG\nEntries: 99000, 98000, 97000\nTargets: 103000\n{stop}")
    await phone.owner.sees("LIVE · long BTCUSDT")
    await eventually(lambda: sum(order.status == "open" for order in phone.rig.trades()[0].orders) == 3)
