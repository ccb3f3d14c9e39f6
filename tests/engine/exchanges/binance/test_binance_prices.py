import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.errors import MarketDataError
from engine.exchanges.binance.prices import BinancePrices
from engine.prices import Candle
from tests.standins.binance import BinanceSimulator, Fault
from tests.waiting import eventually

BTC = "BTCUSDT"
both_markets = pytest.mark.parametrize("market", ["spot", "futures"])


@pytest.fixture
async def sim(clock):
    async with BinanceSimulator(clock, repeat_seconds=60) as simulator:
        yield simulator


@pytest.fixture
async def idle(sim, clock):
    prices = BinancePrices("futures", clock, exchange_url=sim.url)
    yield prices
    await prices.close()


@asynccontextmanager
async def running(sim, symbols, market="spot", silent_after=60):
    prices = BinancePrices(market, sim.clock, exchange_url=sim.url)
    prices.silent_after, prices.retry_after, prices.message_gap = silent_after, 0.02, 0.01
    prices.watch(symbols)
    task = asyncio.create_task(prices.run())
    try:
        yield prices
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def shows(prices, symbol, price):
    await eventually(lambda: prices.quote(symbol) and prices.quote(symbol).price == Decimal(price))


def polls(sim):
    return [request for request in sim.requests if "ticker" in request.path]


@both_markets
async def test_two_hundred_symbols_that_move_together_all_arrive_on_the_socket(sim, market):
    symbols = [f"C{n}USDT" for n in range(200)]
    for symbol in symbols:
        sim.add_symbol(symbol, 1)
    async with running(sim, [*symbols, "NOSUCHUSDT"], market) as prices:
        await eventually(lambda: len(sim.subscriptions) == 200 and prices.quote("C0USDT"))
        seen = []
        prices.subscribe(seen.append)
        for price in ("0.7", "1.1"):
            for symbol in symbols:
                sim.set_price(symbol, price)
        await eventually(lambda: len(seen) == 400)
    assert [quote.price for quote in seen] == [Decimal("0.7")] * 200 + [Decimal("1.1")] * 200
    assert (seen[-1].change_24h_pct, seen[-1].volume_24h) == (10, 1100)
    assert len(polls(sim)) == 1


async def test_a_changed_watch_list_subscribes_only_to_the_difference(sim):
    async with running(sim, [BTC, "ETHUSDT"]) as prices:
        await eventually(lambda: sim.subscriptions)
        prices.watch([BTC, "SOLUSDT"])
        wanted = {"btcusdt@miniTicker", "solusdt@miniTicker"}
        await eventually(lambda: [each.streams for each in sim.connections] == [wanted])
    assert len(sim.subscriptions) == 3


@both_markets
async def test_rest_covers_a_dead_socket_and_the_socket_comes_back(sim, market):
    async with running(sim, [BTC, "ETHUSDT"], market, silent_after=0.05) as prices:
        await eventually(lambda: sim.subscriptions)
        sim.websockets_down()
        sim.set_price(BTC, 59000)
        await shows(prices, BTC, 59000)
        sim.rest_down()
        await eventually(lambda: prices.problem)
        sim.websockets_up()
        await eventually(lambda: len(sim.subscriptions) == 4)
        sim.set_price(BTC, 58000)
        await shows(prices, BTC, 58000)


async def test_requests_are_served_at_once_and_share_one_call(sim):
    async with running(sim, []) as prices:
        await eventually(prices.listed)
        for symbol in (BTC, "PEPEUSDT", BTC, "HYPEUSDT"):
            prices.request(symbol)
        await shows(prices, "PEPEUSDT", "0.00001")
        assert len(polls(sim)) == 1
        assert not prices.stale(BTC)
        sim.clock.advance(seconds=31)
        assert prices.stale(BTC)


async def test_a_failing_listener_does_not_starve_the_others(sim, caplog):
    async with running(sim, [BTC]) as prices:
        seen = []
        prices.subscribe(lambda quote: 1 / 0)
        prices.subscribe(seen.append)
        await eventually(lambda: seen)
    assert "ZeroDivisionError" in caplog.text


async def test_a_region_block_is_named_and_the_markets_load_once_it_lifts(sim):
    sim.rest_down(451)
    async with running(sim, [BTC]) as prices:
        assert "region" in await eventually(lambda: prices.problem)
        assert prices.listed() is None
        sim.rest_up()
        await shows(prices, BTC, 60000)
        assert prices.problem is None
        assert "PEPEUSDT" in prices.listed()
        assert "HYPEUSDT" not in prices.listed()


async def test_nothing_is_asked_until_retry_after_has_passed(sim):
    sim.fail_next(Fault.rate_limit(30), path="ticker/price")
    sim.websockets_down()
    async with running(sim, [BTC], silent_after=0.02) as prices:
        await eventually(lambda: "no calls until" in (prices.problem or ""))
        sim.clock.advance(seconds=30)
        await shows(prices, BTC, 60000)
    assert sim.ignored_retry_after == 0


async def test_a_proxy_without_the_price_route_still_gives_prices(sim):
    sim.hook = lambda request: Fault.http(404) if request.path.endswith("ticker/price") else None
    async with running(sim, [BTC], "futures") as prices:
        await shows(prices, BTC, 60000)


async def test_a_halted_symbol_leaves_the_list_when_it_is_loaded_again(sim, idle):
    await idle.load()
    before = idle.listed()
    sim.set_status("1000PEPEUSDT", "SETTLING")
    await idle.load()
    assert before - idle.listed() == {"1000PEPEUSDT"}


async def test_candles_page_through_a_long_span_and_leave_out_the_open_one(idle, clock):
    start = clock.now() - timedelta(minutes=2500)
    clock.advance(seconds=30)
    candles = await idle.candles(BTC, "1m", start, clock.now() + timedelta(days=1))
    assert [candle.opens_at for candle in candles] == [start + timedelta(minutes=n) for n in range(2500)]


async def test_candles_since_a_moment_run_from_its_minute_to_the_open_one(sim, idle, clock):
    moment = clock.now() - timedelta(seconds=90)
    sim.set_price(BTC, 50000)
    assert [candle.low for candle in await idle.candles_since(BTC, moment)] == [60000, 60000, 50000]


async def test_given_candles_come_back_digit_for_digit(sim, idle, clock):
    opens = clock.now() - timedelta(hours=3)
    candle = Candle(
        opens, opens + timedelta(hours=1), *map(Decimal, ["0.1", "0.3", "0.00000007", "0.2", "9"])
    )
    sim.set_candles(BTC, "1h", [candle])
    assert await idle.candles(BTC, "1h", opens - timedelta(days=90), clock.now()) == [candle]


async def test_the_price_at_a_moment_comes_from_its_minute_even_while_that_is_open(sim, idle, clock):
    sim.set_price(BTC, 61000, at=clock.now() - timedelta(minutes=5))
    clock.advance(seconds=20)
    assert await idle.price_at(BTC, clock.now() - timedelta(minutes=10)) == 60000
    assert await idle.price_at(BTC, clock.now()) == 61000
    assert await idle.price_at(BTC, clock.now() + timedelta(minutes=2)) is None


async def test_time_funding_and_depth_are_read_without_running(sim, idle, clock):
    sim.drift = 3
    assert await idle.server_time() == clock.now() + timedelta(seconds=3)
    assert await idle.funding_rate(BTC) == Decimal("0.0001")
    bids, asks = await idle.order_book(BTC, 3)
    assert (len(bids), bids[0], asks[0]) == (3, (Decimal("59999.9"), 1), (Decimal("60000.1"), 1))
    with pytest.raises(MarketDataError, match="Invalid symbol"):
        await idle.order_book("NOSUCHUSDT", 3)
