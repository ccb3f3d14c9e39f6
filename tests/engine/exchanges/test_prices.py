"""Bybit, OKX and Hyperliquid as the registry opens them, over loopback."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.clock import SimulatedClock
from engine.errors import MarketDataError
from engine.exchanges.exchange import CandlesNotKept, RegionBlocked
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import OrderRef, Rejected, VenueError
from tests.engine.live.rig import START
from tests.standins.exchanges import ExchangesSimulator
from tests.standins.matching.faults import Fault
from tests.waiting import eventually

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
each = pytest.mark.parametrize("name", ["bybit", "okx", "hyperliquid"])
both = pytest.mark.parametrize("market", ["futures", "spot"])


@pytest.fixture
async def sim(monkeypatch):
    monkeypatch.setattr("ssl.create_default_context", lambda **_: True)  # loading certificates is slow
    async with (
        ExchangesSimulator(SimulatedClock(START), repeat_seconds=0.02) as served,
        AsyncExitStack() as stack,
    ):
        served.opened = stack
        yield served


def prices_of(sim, name, market="futures", **options):
    prices = EXCHANGES[name].prices(market, sim.clock, sim.url, **options)
    sim.opened.push_async_callback(prices.close)
    return prices


def venue_of(sim, name, prices=None, keys=None):
    venue = EXCHANGES[name].venue(prices or prices_of(sim, name), keys or sim.of[name].keys)
    sim.opened.push_async_callback(venue.close)
    return venue


def sol(name):
    return f"SOL{EXCHANGES[name].quote}"


@each
@both
async def test_symbols_are_the_desks_and_sizes_are_coins(sim, name, market):
    prices, books = prices_of(sim, name, market), sim.of[name].markets[market]
    if market == "futures":
        sim.of[name].set_status(f"ETH{EXCHANGES[name].quote}", "SETTLING")
    await prices.load()
    assert prices.listed() == {one.symbol for one in books.listings.values() if one.status == "TRADING"}
    assert (await prices.symbol_rules())[sol(name)].step == D("0.01")
    bids, asks = await prices.order_book(sol(name), 2)
    assert (bids, asks) == ([(150, 10), (D("149.99"), 10)], [(150, 10), (D("150.01"), 10)])
    assert await prices.funding_rate(sol(name)) == (D("0.0001") if market == "futures" else None)
    assert await prices.server_time() == START
    with pytest.raises(MarketDataError, match="does not list"):
        await prices.candles("NONEUSDT", "1m", START - HOUR, START)


@each
@both
async def test_prices_are_streamed_and_polled_when_the_stream_is_down(sim, name, market):
    prices, symbol = prices_of(sim, name, market), sol(name)
    prices.watch([symbol])
    running = asyncio.create_task(prices.run())
    await eventually(lambda: any(one.streams for one in sim.other_connections) and prices.quote(symbol))
    sim.of[name].outage = Fault.http(503)
    sim.of[name].set_price(symbol, 165)
    await eventually(lambda: prices.quote(symbol).price == 165)
    assert (prices.quote(symbol).volume_24h, prices.quote(symbol).change_24h_pct) == (165_000, 10)
    sim.of[name].outage, prices.silent_after = None, 0.02
    sim.websockets_down()
    sim.of[name].set_price(symbol, 140)
    prices.request(symbol)
    await eventually(lambda: prices.quote(symbol).price == 140)
    assert prices.quote(symbol).volume_24h
    running.cancel()
    await asyncio.wait([running])


@each
async def test_candles_and_funding_are_paged_with_no_gap(sim, name):
    prices, symbol, start = prices_of(sim, name), sol(name), START - 1700 * MINUTE
    prices.client.history_burst = 100
    sim.of[name].set_price(symbol, 160, at=start + 1.5 * MINUTE)
    sim.clock.advance(seconds=30)
    candles = await prices.candles(symbol, "1m", start - MINUTE / 2, START + HOUR)
    assert [one.opens_at for one in candles] == [start + at * MINUTE for at in range(1700)]
    assert (candles[1].open, candles[1].high, candles[1].low, candles[1].volume) == (150, 160, 150, 1000)
    assert await prices.price_at(symbol, start + 2.5 * MINUTE) == 160
    assert [one.opens_at for one in await prices.candles_since(symbol, START - MINUTE / 2)] == [
        START - MINUTE,
        START,
    ]
    assert [one.opens_at.hour for one in await prices.candles(symbol, "1d", START - 3 * DAY, START)] == [0, 0]
    hours = [START - back * HOUR for back in range(600, 0, -1)]
    sim.of[name].futures.market.funding_rates = [
        (int(at.timestamp()) * 1000 + 31, D("0.0002")) for at in hours
    ]
    rates = await prices.funding_rates(symbol, hours[1], hours[-2])
    assert [(one.at, one.rate) for one in rates] == [(at, D("0.0002")) for at in hours[1:-1]]


async def test_candles_that_hyperliquid_has_dropped_are_no_silent_gap(sim):
    prices, symbol = prices_of(sim, "hyperliquid"), "SOLUSDC"
    prices.client.history_burst = 100
    with pytest.raises(CandlesNotKept, match="only its latest 5,000") as gone:
        await prices.candles(symbol, "1m", START - 4 * DAY, START)
    [first, *_] = await prices.candles(symbol, "1m", gone.value.oldest, gone.value.oldest + HOUR)
    assert first.opens_at == gone.value.oldest == START - 4998 * MINUTE
    missed = await prices.candles_since(symbol, START - 4 * DAY)
    assert [one.opens_at for one in missed[1:]] == [one.closes_at for one in missed[:-1]]
    assert (missed[0].opens_at, missed[-1].opens_at) == (START - 4 * DAY, START)


@pytest.mark.parametrize("name", EXCHANGES)
async def test_a_region_block_is_told_from_an_outage(sim, name):
    sim.of[name].fail_next(Fault.http(503))
    with pytest.raises(MarketDataError) as outage:
        await prices_of(sim, name).load()
    assert not isinstance(outage.value, RegionBlocked)
    sim.of[name].outage = sim.of[name].faults["region"]
    with pytest.raises(RegionBlocked, match=f"{EXCHANGES[name].title} does not serve this server's region"):
        await prices_of(sim, name).load()


async def test_a_ban_holds_that_exchanges_orders_and_no_others(sim):
    prices = prices_of(sim, "bybit")
    sim.of["bybit"].fail_next(sim.of["bybit"].faults["ban"])
    with pytest.raises(MarketDataError):
        await prices.load()
    with pytest.raises(VenueError, match="Bybit asked for no calls"):
        await venue_of(sim, "bybit", prices).place(OrderRef("SOLUSDT", "mine"), "buy", D(1))
    for name in ("binance", "okx", "hyperliquid"):
        assert (await venue_of(sim, name).place(OrderRef(sol(name), "mine"), "buy", D(1))).filled == 1
    assert len(sim.of["bybit"].requests) == 1


@each
async def test_a_demo_account_is_traded_and_its_fills_are_heard(sim, name):
    books, symbol = sim.of[name], sol(name)
    books.demo = True
    venue = venue_of(sim, name, prices_of(sim, name, demo=True))
    assert (await venue.account()).problem is None
    await venue.place(OrderRef(symbol, "mine"), "buy", D(1), D(140))
    await venue.wait(0)
    await eventually(
        lambda: any({"order", "orders", "userFills"} & one.streams for one in sim.other_connections)
    )
    books.futures.fill(books.futures.orders[0], "0.5")
    assert await venue.wait(5) == {symbol}


@each
async def test_a_dropped_connection_sends_no_second_order(sim, name):
    venue, books = venue_of(sim, name), sim.of[name]
    await venue.holding(sol(name))
    books.hook = lambda request: Fault.reply_lost() if request.is_write else None
    with pytest.raises(VenueError, match="did not answer"):
        await venue.place(OrderRef(sol(name), "mine"), "buy", D(1))
    assert books.futures.positions[sol(name)].amount == 1


@each
async def test_live_spot_and_missing_keys_are_refused_before_any_call(sim, name):
    spot = venue_of(sim, name, prices_of(sim, name, "spot"))
    assert "perpetual futures only" in (await spot.account()).problem
    keyless = venue_of(sim, name, keys=[None] * len(EXCHANGES[name].keys))
    for venue, words in ((spot, "Set `market: futures`"), (keyless, f"Set {name.upper()}_")):
        with pytest.raises(Rejected, match=words):
            await venue.place(OrderRef(sol(name), "mine"), "buy", D(1))
    assert sim.of[name].requests == []


@pytest.mark.parametrize(
    ("name", "host"), [("bybit", "api-demo"), ("okx", "wspap"), ("hyperliquid", "testnet")]
)
def test_demo_has_its_own_hosts_and_exchange_url_replaces_them_all(name, host):
    def urls(url, demo):
        return str(
            EXCHANGES[name].prices("futures", SimulatedClock(START), url, demo=demo).client.ccxt.urls["api"]
        )

    assert host in urls(None, True) and host not in urls(None, False)
    moved = urls("http://127.0.0.1:9", True)
    assert moved.count("://") == moved.count("'http://127.0.0.1:9") + moved.count("'ws://127.0.0.1:9") > 1
