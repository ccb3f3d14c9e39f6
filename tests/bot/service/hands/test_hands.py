"""The owner's own hands, through the command line and `bot.connect`, on a live desk. SOL is at 150."""

import json
from decimal import Decimal as D

import pytest

import bot
from bot.bridge.client import Unconfirmed
from bot.service.hands.trades import Move, Opening
from engine.errors import UserError
from tests.rigs import RunningDesk, signaldesk, stand_ins, write_agent
from tests.standins.binance import KEY, SECRET
from tests.waiting import eventually

SOL = "SOLUSDT"
CALL = "SOL long 150 sl 146 tp 155 160"


@pytest.fixture
async def exchange(monkeypatch):
    monkeypatch.setenv("BINANCE_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_API_SECRET", SECRET)
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    monkeypatch.setenv("CC_SYMBOL_LIST", "SOL,ETH")
    async with stand_ins(monkeypatch) as world:
        yield world.exchange


async def start(running, *names):
    for name in names or ["alpha"]:
        await running.desk.start(name, confirmed=True)
        prices = running.desk.engine.prices(running.desk.agent(name).definition.account())
        await eventually(lambda prices=prices: not prices.stale(SOL) and not prices.stale("ETHUSDT"))


async def opened(running, text=CALL, agent="alpha", cost="300"):
    trade, _ = await running.desk.hands.open(Opening(agent, text, cost), confirmed=True)
    await eventually(lambda: running.desk.trade(trade.id).status == "open")
    return running.desk.trade(trade.id)


def stops(books):
    return sorted((one.stop_price, one.remaining) for one in books.open_orders(SOL) if "STOP" in one.type)


async def test_the_owner_opens_trims_and_moves_a_live_trade_of_a_fixed_agent(exchange):
    write_agent(mode="live", market="futures")
    books = exchange.futures
    async with RunningDesk() as running:
        await start(running)
        declined = await signaldesk("open", "alpha", CALL, "--cost", "300", stdin="n\n")
        assert (declined.code, running.trades(), books.orders) == (1, [], [])
        # 2 SOL lose 4 each, and slippage and fees of 0.1% a side cost 1.18 more.
        assert all(words in declined.out for words in ("Size: 300.00 USDT", "Loss at the stop: 9.17 USDT"))
        assert (await signaldesk("open", "alpha", CALL, "--cost", "300", stdin="y\n")).code == 0
        await eventually(lambda: stops(books) == [(146, 1), (146, 1)])
        [trade] = running.trades()
        assert trade.targets == (155, 160)

        assert "Close 1 of 2" in (await signaldesk("close", trade.id, "--percent", "50")).out
        await eventually(lambda: stops(books) == [(146, D("0.5")), (146, D("0.5"))])
        wider = await signaldesk("move", trade.id, "--stop", "140", stdin="n\n")
        assert (wider.code, running.desk.trade(trade.id).stop_loss) == (1, 146)
        assert "a loss of 4.44 USDT → a loss of 10.43 USDT" in wider.out
        assert (await signaldesk("move", trade.id, "--stop", "140", "--targets", "158", "--yes")).code == 0
        await eventually(lambda: stops(books) == [(140, 1)])

        assert (await signaldesk("close", trade.id)).code == 0
        await running.trade("closed")
        assert (books.position(SOL).amount, books.open_orders()) == (0, [])
        assert (await signaldesk("audit", "verify")).code == 0


async def test_each_slip_gets_a_clear_answer_and_changes_nothing(exchange):
    write_agent(mode="live")
    async with RunningDesk() as running:
        await start(running)
        trade = await opened(running, cost="60")
        await eventually(lambda: len(stops(exchange.spot)) == 2)
        hands, sent = running.desk.hands, len(exchange.spot.orders)
        for move, answer in [
            (Move("T99", stop="149"), "There is no trade 'T99'"),
            (Move(trade.id, stop="151"), "stop 151 is on the wrong side"),
            (Move(trade.id, stop="146"), "already stands that way"),
            (Move(trade.id, stop="soon"), "write a number above 0"),
            (Move(trade.id, targets="149,160"), "target 149 is on the wrong side"),
            (Move(trade.id, targets="1,55,0,5"), "ambiguous"),
            (Move(trade.id, percent="2"), "the exchange's minimum order"),
            (Move(trade.id, percent="98"), "the exchange's minimum order"),
            (Move(trade.id, percent="120"), "at most 100%"),
            (Move(trade.id, cancel_entries=True), "still waits"),
            (Move(trade.id), "Say what to change"),
        ]:
            with pytest.raises(UserError, match=answer):
                await hands.move(move, confirmed=True)
        for text, cost, answer in [
            ("ETH long 3000 sl 3100 tp 3200", None, "3100 is on the wrong side"),
            ("ETH long sl 3%", None, "Write prices only"),
            ("ETH short", None, "Spot cannot be shorted"),
            ("ETH long", "2", "too little for ETHUSDT"),
            ("DOGE long", None, "not live-enabled"),
            ("good morning", None, "no call"),
            (CALL, None, "Duplicate open rejected"),
        ]:
            with pytest.raises(UserError, match=answer):
                await hands.open(Opening("alpha", text, cost), confirmed=True)
        assert (running.desk.trade(trade.id).revisions, len(running.trades())) == ((), 1)
        assert len(exchange.spot.orders) == sent


async def test_a_confirm_counts_only_for_what_was_shown(exchange):
    write_agent()
    async with RunningDesk() as running:
        await start(running)
        hands, opening = running.desk.hands, Opening("alpha", "SOL long sl 146")
        shown = await hands.preview_open(opening)
        exchange.set_price(SOL, 153)
        await eventually(lambda: running.desk.price(shown.trade) == 153)
        with pytest.raises(UserError, match="The price has moved"):
            await hands.open(opening, confirmed=True, seen=shown.seen)
        trade = await opened(running, opening.text)
        half = Move(trade.id, percent="50")
        seen = (await hands.preview_move(half)).seen
        await hands.move(half, seen=seen)
        await eventually(lambda: running.desk.trade(trade.id).sold)
        with pytest.raises(UserError, match="has changed since"):
            await hands.move(half, seen=seen)


async def test_a_skipped_call_is_traded_anyway_and_its_follow_ups_do_not_undo_the_owner(exchange):
    write_agent(follow_updates=True, require_stop=True)
    async with RunningDesk() as running:
        await start(running)
        post = running.post("#SOL long\nTP 160 170")
        await eventually(lambda: running.events("skip"))
        await running.desk.hands.open(Opening("alpha", version_id=post.version_id), confirmed=True)
        trade = await running.trade("open")
        assert (trade.targets, trade.source.post_id, trade.source.by_owner) == ((160, 170), post.number, True)
        await running.desk.hands.move(Move(trade.id, stop="147", targets="180"))
        running.post("#SOL move stop to 148")
        await eventually(lambda: running.desk.trade(trade.id).stop_loss == 148)
        running.post("#SOL new targets: 155, 158")
        await eventually(lambda: running.desk.trade(trade.id).proposal)
        assert running.desk.trade(trade.id).targets == (180,)
        status = await running.desk.call_tool("alpha", "get_status", {})
        assert "Changed by the owner: stop to 147, targets 180" in status.text
        assert (await signaldesk("audit", "verify")).code == 0


async def test_a_directive_with_levels_that_would_be_ignored_sends_no_order(exchange):
    write_agent(mode="live")
    async with RunningDesk() as running:
        await start(running)
        refused = await signaldesk("directive", "alpha", "long SOL, stop 146, target 160")
        assert (refused.code, running.desk.directives("alpha")) == (1, [])
        assert "signaldesk open alpha" in refused.err


async def test_the_balance_shows_the_wallet_and_what_is_not_the_desks(exchange):
    write_agent(mode="live", market="futures", leverage=3)
    write_agent("beta")
    exchange.futures.owner_order("ETHUSDT", "SELL", D("0.1"))
    async with RunningDesk() as running:
        await start(running)
        await opened(running, cost="100")
        live, paper = json.loads((await signaldesk("balance", "--json")).out)["accounts"]
        assert (D(live["wallet"]), D(live["margin_in_use"])) == (exchange.futures.wallet, 100)
        assert round(D(live["loss_at_stops"]), 2) == D("8.88")
        assert live["other_positions"] == [{"symbol": "ETHUSDT", "side": "short", "quantity": "0.1"}]
        assert (paper["mode"], paper["wallet"], paper["agents"]) == ("paper", "1000", ["beta"])
        exchange.exchange.key = "another"
        assert "the wallet could not be read" in (await signaldesk("balance")).out


async def test_the_open_risk_limit_binds_across_agents_and_loosens_only_with_confirm(exchange, monkeypatch):
    monkeypatch.setenv("SIGNALDESK_MAX_OPEN_RISK", "12")
    write_agent()
    write_agent("beta")
    async with RunningDesk() as running:
        await start(running, "alpha", "beta")
        trade = await opened(running)
        with pytest.raises(UserError, match="over the desk's open risk limit of 12"):
            await opened(running, agent="beta")
        with pytest.raises(UserError, match="open risk limit"):
            await running.desk.hands.move(Move(trade.id, stop="140"), confirmed=True)
        async with bot.connect("beta") as beta:
            with pytest.raises(Unconfirmed, match="from 12 USDT to 20 USDT"):
                await beta.set_limit("max_open_risk", 20)
            await beta.set_limit("max_open_risk", 20, confirmed=True)
        await running.restart()
        await start(running, "beta")
        async with bot.connect("beta") as beta:
            assert (await beta.open(CALL, cost=300, confirmed=True))["agent"] == "beta"
        monkeypatch.setenv("SIGNALDESK_MAX_OPEN_RISK", "5")
        await running.restart()
        assert (await running.desk.balance()).limits.max_open_risk == 5


@pytest.mark.parametrize("limit", ["12", "0.6%"])
async def test_the_daily_loss_of_all_agents_together_stops_each(exchange, monkeypatch, limit):
    monkeypatch.setenv("SIGNALDESK_MAX_DAILY_LOSS", limit)
    write_agent()
    write_agent("beta")
    write_agent("real", mode="live")
    async with RunningDesk() as running:
        await start(running, "alpha", "beta", "real")
        for name in ("alpha", "beta"):
            await opened(running, agent=name)
        exchange.set_price(SOL, 146)
        await eventually(lambda: len(running.trades("closed")) == 2)
        with pytest.raises(UserError, match="for all paper agents reached"):
            await opened(running, "ETH long", agent="beta")
        await running.desk.hands.preview_open(Opening("real", "ETH long"))
        running.desk.set_limit("max_daily_loss", "100", confirmed=True)
        assert (await opened(running, "ETH long", agent="beta")).status == "open"


async def test_a_percentage_is_of_the_real_wallet_where_that_is_less_than_the_capital(exchange, monkeypatch):
    monkeypatch.setenv("SIGNALDESK_MAX_DAILY_LOSS", "2%")
    exchange.futures.wallet = D(400)
    write_agent(mode="live", market="futures", max_daily_loss="3%")
    async with RunningDesk() as running:
        guards = running.desk.engine.guards
        await eventually(lambda: guards.desk.standing("live").max_daily_loss == 8)
        assert guards.leeway(running.desk.agent("alpha").definition.account())[0] == 30
