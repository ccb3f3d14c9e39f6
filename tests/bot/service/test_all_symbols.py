"""`symbols: all` and what narrows it, on a real desk against the simulated exchange."""

import pytest

from bot.service.markets import PRICED_AFTER_A_CALL, RELISTS_A_MINUTE
from bot.settings import load_settings
from engine.errors import UserError
from sessions.audit.verify import verify
from sessions.rerun import Changes, Reruns
from tests.records import decided
from tests.rigs import RunningDesk, home, stand_ins, write_agent
from tests.standins.binance import KEY, SECRET
from tests.standins.messages_api import call, calls
from tests.waiting import eventually

BNB, HAN = "BNBUSDT", "币安人生USDT"
LONG = {"position": "long", "note": "A call."}


@pytest.fixture
async def world(monkeypatch, clock):
    monkeypatch.setenv("BINANCE_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_API_SECRET", SECRET)
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    async with stand_ins(monkeypatch, clock) as built:
        built.exchange.add_symbol(HAN, "0.2")
        yield built


@pytest.fixture
async def start(world, clock):
    running = RunningDesk(clock)

    async def started(**settings):
        write_agent(**{"symbols": "all", "market": "futures", **settings})
        await running.__aenter__()
        await running.desk.start("alpha", confirmed=True)
        await eventually(lambda: prices(running).listed())
        return running

    yield started
    await running.__aexit__()


def prices(running):
    return running.desk.engine.prices(running.desk.agent("alpha").definition.account())


def watched(running):
    running.desk.refresh()
    return prices(running)._watched


def refusals(running):
    return [(event.data["code"], event.data["reason"]) for event in running.events("refusal")]


def relists(world):
    return sum(request.path.endswith("exchangeInfo") for request in world.exchange.requests)


@pytest.mark.parametrize("market", ["spot", "futures"])
@pytest.mark.parametrize("mode", ["paper", "live"])
@pytest.mark.parametrize(("text", "symbol"), [("BNB long", BNB), ("币安人生 做多", HAN)])
async def test_the_first_call_in_a_coin_trades(start, mode, market, text, symbol):
    running = await start(mode=mode, market=market)
    assert prices(running).quote(symbol) is None
    running.post(text)
    assert ((await running.trade("open")).symbol, refusals(running)) == (symbol, [])


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_a_new_listing_needs_no_restart(world, start, mode):
    running = await start(mode=mode)
    running.post("BNB long")
    await running.trade("open")
    world.exchange.add_symbol("NEWCOINUSDT", 2)
    running.post("#NEWCOIN long")
    await eventually(lambda: len(running.trades("open")) == 2)
    assert running.trades()[-1].symbol == "NEWCOINUSDT"


async def test_calls_in_coins_that_do_not_exist_cannot_use_up_the_rate_limit(world, start, clock):
    running = await start()
    before = relists(world)
    for _ in range(RELISTS_A_MINUTE + 2):
        await decided(running, "#NOSUCH long")
    assert relists(world) - before == RELISTS_A_MINUTE
    assert {code for code, _ in refusals(running)} == {"symbol"}
    clock.advance(minutes=1)
    world.exchange.add_symbol("NOSUCHUSDT", 2)
    running.post("#NOSUCH long")
    assert (await running.trade("open")).symbol == "NOSUCHUSDT"


async def test_a_directive_and_an_outside_client_open_coins_that_nobody_had_priced(start):
    running = await start()
    running.desk.workspace.directives.add("alpha", "long BNB")
    await running.trade("open")
    reply = await running.desk.call_tool("alpha", "open_position", LONG | {"symbol": "pepe"})
    assert not reply.is_error
    await eventually(lambda: [trade.symbol for trade in running.trades("open")] == [BNB, "1000PEPEUSDT"])


async def test_a_coin_is_priced_while_it_is_held_and_dropped_later(start, clock):
    running = await start()
    assert watched(running) == {"BTCUSDT"}
    running.post("BNB long")
    trade = await running.trade("open")
    clock.advance(seconds=PRICED_AFTER_A_CALL.total_seconds())
    await running.restart()
    await eventually(lambda: watched(running) == {"BTCUSDT", BNB})
    running.desk.close_trade(trade.id)
    await running.trade("closed")
    await decided(running, "ZEC long, stop 0.001")
    assert "ZECUSDT" in watched(running)
    clock.advance(seconds=PRICED_AFTER_A_CALL.total_seconds())
    assert watched(running) == {"BTCUSDT"}
    running.post("ZEC long")
    assert (await running.trade("open")).symbol == "ZECUSDT"


async def test_the_status_lists_only_coins_that_are_held_or_named(start):
    running = await start(strategy="Never trade $TRX.")
    running.post("BNB long")
    await running.trade("open")
    await decided(running, "What a day for #DOGE, 币安人生 and #NOSUCH")
    status = (await running.desk.call_tool("alpha", "get_status", {})).text
    listed = {line.split()[1] for line in status.splitlines() if line.startswith("| ") and "USDT |" in line}
    assert listed == {BNB, HAN, "DOGEUSDT", "TRXUSDT"}
    assert "is_blocked: false" in status


async def test_the_owners_whitelist_binds_all(start, monkeypatch):
    monkeypatch.setenv("CC_SYMBOL_LIST", "ETH,SOL")
    running = await start()
    for text in ("BNB long", "BTC long", "SOL long"):
        await decided(running, text)
    assert (await running.trade("open")).symbol == "SOLUSDT"
    assert [code for code, _ in refusals(running)] == ["symbol", "symbol"]


def test_all_is_no_coin_of_the_whitelist(monkeypatch):
    monkeypatch.setenv("CC_SYMBOL_LIST", "all")
    with pytest.raises(UserError, match="symbols: all"):
        load_settings()


@pytest.mark.parametrize("stream", ["up", "down"])
@pytest.mark.parametrize("symbols", ["all", ["BTC", "DOGE", "SOL"]])
async def test_excluded_and_thin_coins_are_refused_by_the_key_that_does_it(world, start, symbols, stream):
    if stream == "down":
        world.exchange.websockets_down()
    running = await start(symbols=symbols, exclude_symbols="BTC", min_daily_volume="100k")
    for text in ("BTC long", "DOGE long", "SOL long"):
        await decided(running, text)
    assert (await running.trade("open")).symbol == "SOLUSDT"
    (excluded, why), (thin, how) = refusals(running)
    assert (excluded, thin) == ("excluded", "low_volume")
    assert (
        "`exclude_symbols`" in why and "200 USDT in 24 hours, under the `min_daily_volume` of 100,000" in how
    )
    assert "BTCUSDT" not in watched(running)


async def test_a_live_agent_with_every_coin_excluded_does_not_start(start):
    with pytest.raises(UserError, match="exclude_symbols"):
        await start(mode="live", symbols=["SOL"], exclude_symbols=["SOL"])


async def test_a_tick_on_all_symbols_is_rerun_and_verified(world, start):
    running = await start(decider="claude", exclude_symbols=["ZEC"])
    first = call("open_position", symbol="BNB", **LONG)
    world.model.script(first)
    await decided(running, "BNB long, and ZEC long")
    await running.trade("open")
    world.model.script(
        calls(first, *(call("open_position", symbol=one, **LONG) for one in ("ZEC", "NOSUCH")))
    )
    desk = running.desk
    await Reruns(desk.workspace, desk.deciders, desk.agent("alpha").definition, Changes()).run([1])
    same, excluded, unlisted = (one["content"] for one in world.model.requests[-1]["messages"][-1]["content"])
    assert "long queued" in same and "exclude_symbols" in excluded and "not live-enabled" in unlisted
    assert (await verify(home())).ok


async def test_a_model_is_shown_the_price_of_a_coin_at_its_first_call(world, start):
    running = await start(decider="claude")
    await decided(running, "BNB long")
    assert "| BNBUSDT | 600 |" in world.model.requests[0]["messages"][0]["content"][0]["text"]


async def test_a_live_agents_change_to_all_is_put_to_the_owner_as_all(start):
    running = await start(mode="live", symbols=["SOL"])
    write_agent(mode="live", market="futures", symbols="all")
    running.desk.refresh()
    assert running.desk.unconfirmed["alpha"].changes == {"symbols": (("SOLUSDT",), "all")}
