"""A whole desk with real ccxt, against the four simulators at one loopback address."""

from decimal import Decimal as D

import pytest

from bot.service.commands import ConfirmationNeeded
from bot.service.profit import books
from bot.web.pages import agents
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.live.broker import LiveBroker
from engine.trading.broker import broker_at
from engine.trading.terms import Place
from sessions.routines.library import Routines
from tests.bot.web.scenes import page_of
from tests.rigs import RunningDesk, home, set_keys, stand_ins, write_agent
from tests.standins.matching.faults import Fault
from tests.waiting import eventually

PEPE = {"bybit": "1000PEPEUSDT", "okx": "PEPEUSDT", "hyperliquid": "1000PEPEUSDC"}


@pytest.fixture
async def exchanges(monkeypatch):
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    monkeypatch.setenv("CC_SYMBOL_LIST", "SOL,PEPEUSDT")
    monkeypatch.setattr(LiveBroker, "shortest_pause", 0.02)
    async with stand_ins(monkeypatch) as world:
        yield world.exchange


async def started(running, *names):
    for name in names:
        await running.desk.start(name, confirmed=True)
        account, engine = running.desk.agent(name).definition.account(), running.desk.engine
        prices = engine.prices(account)
        await eventually(lambda: prices.listed() and not any(map(prices.stale, engine.symbols(account))))  # noqa: B023


def stops(books):
    return [one.stop_price for one in books.futures.open_orders() if one.type.startswith("STOP")]


@pytest.mark.parametrize("name", PEPE)
async def test_a_call_is_followed_live_through_a_follow_up_and_a_restart_to_its_stop(
    exchanges, monkeypatch, name
):
    set_keys(monkeypatch, exchanges, name)
    exchange, symbol, quote = exchanges.of[name], PEPE[name], EXCHANGES[name].quote
    bundle = 1000 if symbol.startswith("1000") else 1
    write_agent(
        exchange=name,
        mode="live",
        market="futures",
        levels="posted",
        leverage=3,
        follow_updates=True,
        aliases={"frog": "PEPE"},
    )
    async with RunningDesk() as running:
        with pytest.raises(ConfirmationNeeded, match=rf"(?s)on {EXCHANGES[name].title}\..*300 {quote}"):
            await running.desk.start("alpha")
        await started(running, "alpha")
        running.post("#PEPE/USDT LONG\nStop: 0.0000095\nTarget: 0.000011")
        await eventually(lambda: stops(exchange) == [D("0.0000095") * bundle])
        trade = await running.trade("open")
        assert (trade.symbol, trade.exchange, trade.quote) == (symbol, name, quote)
        assert trade.held == exchange.futures.position(symbol).amount
        assert 285 < trade.held * trade.entry_price <= 300

        running.post("frog: move the stop to 0.0000098", reply_to=1)
        await eventually(lambda: stops(exchange) == [D("0.0000098") * bundle])
        status = (await running.desk.call_tool("alpha", "get_status", {})).text
        assert f" {quote}, " in status and " USDT" not in status.replace(f" {quote}", "")
        write_agent(mode="live", market="futures")
        running.desk.refresh()
        assert "exchange cannot change while positions are open" in running.desk.problems["alpha"]
        with pytest.raises(UserError, match="exchange cannot change"):
            running.desk.set_setting("alpha", "exchange", "binance")

        await running.restart()
        exchange.set_price(symbol, D("0.0000097") * bundle)
        assert (await running.trade("closed")).close_reason == "stop_loss"
        await eventually(lambda: not exchange.futures.open_orders())
        assert not exchange.futures.held() and not exchange.limited
        await eventually(lambda: running.desk.agent("alpha").definition.config.exchange == "binance")
        assert running.desk.agent("alpha").state == "stopped"
        assert running.desk.currency("alpha") == ("USDT" if quote == "USDT" else "USDT+USDC at 1:1")


async def test_two_exchanges_hold_one_coin_and_one_that_is_down_holds_up_nothing(exchanges, monkeypatch):
    binance, bybit = exchanges.of["binance"], exchanges.of["bybit"]
    for name in ("binance", "bybit"):
        set_keys(monkeypatch, exchanges, name)
        write_agent(name, exchange=name, mode="live", market="futures", symbols=["SOL"], cooldown_minutes=0)
    async with RunningDesk() as running:
        ledger = running.desk.engine.ledger
        await started(running, "binance", "bybit")
        running.post("SOL long")
        await eventually(lambda: stops(binance) and stops(bybit))
        [stuck] = ledger.active("binance")
        binance.outage = Fault.http(503)
        running.desk.close_trade(stuck.id)

        bybit.set_price("SOLUSDT", 166)
        closed = await running.trade("closed")
        assert (closed.exchange, closed.close_reason) == ("bybit", "take_profit")
        running.post("SOL short")
        await eventually(lambda: bybit.futures.position("SOLUSDT").amount < 0 and stops(bybit))
        balance = {one.exchange: one for one in (await running.desk.balance()).accounts}
        assert balance["binance"].problem and balance["bybit"].wallet and not balance["bybit"].other_positions
        assert ledger.get(stuck.id).held == binance.futures.position("SOLUSDT").amount > 0

        binance.outage = None
        await eventually(lambda: not ledger.get(stuck.id).active, 30)
        assert ledger.get(stuck.id).exit_price == 150 and ledger.active("bybit")[0].side == "short"


async def test_paper_needs_no_keys_keeps_to_its_own_prices_and_marks_a_sum_of_currencies(exchanges):
    for name in PEPE:
        write_agent(name, exchange=name, market="futures", symbols=["SOLUSDT"], costs="exchange")
    async with RunningDesk() as running:
        desk = running.desk
        await started(running, *PEPE)
        running.post("SOL long")
        await eventually(lambda: len(running.trades("open")) == 3)
        for name in PEPE:
            account = desk.agent(name).definition.account()
            market = (desk.engine.prices(account), desk.db.clock, desk.engine.symbols(account))
            assert "150" in await Routines(None).run("order_book", {"symbol": "SOLUSDT"}, *market)
        exchanges.of["okx"].set_price("SOLUSDT", 140)
        exchanges.of["hyperliquid"].set_price("SOLUSDC", 166)
        await eventually(lambda: len(running.trades("closed")) == 2)
        assert {(one.exchange, one.symbol, one.close_reason) for one in running.trades()} == {
            ("bybit", "SOLUSDT", None),
            ("okx", "SOLUSDT", "stop_loss"),
            ("hyperliquid", "SOLUSDC", "take_profit"),
        }
        [paper], [standing] = books(desk.db), (await desk.balance()).modes
        assert paper.currency == standing.currency == "USDT+USDC at 1:1"
        overview = page_of(home(), desk.db.clock, agents.overview, None, None)
        assert (overview.count("quity, USDT"), overview.count("quity, USDC")) == (2, 1)
        journal = home().session("hyperliquid", 1) / "journal.md"
        text = await eventually(lambda: "TAKE_PROFIT" in (text := journal.read_text()) and text)
        assert "Open long SOLUSDC" in text and "Session P&L: +9.85 USDC" in text and " USDT" not in text
        assert not exchanges.requests


async def test_live_spot_is_refused_before_anything_is_signed(exchanges, monkeypatch):
    set_keys(monkeypatch, exchanges, "okx")
    write_agent(exchange="okx", mode="live")
    async with RunningDesk() as running:
        with pytest.raises(UserError, match="On OKX the desk sends orders to perpetual futures only"):
            await running.desk.start("alpha", confirmed=True)
    assert not any("account" in one.path or "trade/" in one.path for one in exchanges.of["okx"].requests)


async def test_a_blocked_desk_names_the_exchanges_that_answer(exchanges):
    exchanges.rest_down(451)
    exchanges.of["bybit"].outage = exchanges.of["bybit"].faults["region"]
    write_agent()
    async with RunningDesk() as running:
        [alert] = await eventually(lambda: running.events("alert"))
        running.desk.set_setting("alpha", "exchange", "okx")
        assert [one.market for one in running.desk.price_health()] == ["okx spot"]
    assert "OKX and Hyperliquid answer from here: set `exchange: okx`" in alert.data["reason"]


def test_a_callback_of_two_arguments_serves_binance_and_never_another_exchange():
    assert broker_at(lambda mode, market: (mode, market), Place("live", "spot")) == ("live", "spot")
    with pytest.raises(TypeError):
        broker_at(lambda mode, market: (mode, market), Place("live", "futures", "okx"))
