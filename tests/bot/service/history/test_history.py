import asyncio
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from bot.cli import build_app
from bot.service.history.channel import load_history
from bot.service.history.in_desk import verdict_for
from bot.service.history.study import Study
from bot.settings import load_settings
from engine.errors import UserError
from feeds.account import AccountFeed, close_client, make_client
from feeds.errors import FeedError
from sessions.verdict.store import list_verdicts, load_verdict
from tests.rigs import CHANNEL, RunningDesk, home, stand_ins, write_agent
from tests.sessions.verdict.channels import HOUR, START, agent, channel, hourly, write_candles, write_export
from tests.standins.messages_api import call, failure, say
from tests.standins.mtproto import FakeTelegram
from tests.standins.mtproto_channel import picture
from tests.waiting import eventually


async def command(*args):
    runner = CliRunner()
    return await asyncio.to_thread(runner.invoke, build_app(), list(map(str, args)), catch_exceptions=False)


def quiet(stage, share):
    pass


def downloads(exchange):
    return sum(request.path.endswith("klines") for request in exchange.requests)


@pytest.fixture
async def world(monkeypatch):
    async with stand_ins(monkeypatch) as started:
        yield started


@pytest.fixture
def files(tmp_path):
    export = write_export(tmp_path / "result.json", channel((2, "long PEPE"), (3, "hello")))
    return (
        export,
        "--candles",
        write_candles(tmp_path / "candles", hourly("1000PEPEUSDT", [1] * 5 + [1.2] * 3)),
    )


@pytest.fixture
def claude(tmp_path):
    def written(settings=""):
        path = tmp_path / "agent.md"
        path.write_text(f"---\ndecider: claude\n{settings}\n---\n")
        return "--agent", path

    return written


async def test_with_candles_nothing_is_fetched_and_json_stands_alone(world, files, tmp_path):
    replayed = json.loads((await command("replay", *files, "--json", "--out", tmp_path / "out")).stdout)
    judged = json.loads((await command("verdict", *files, "--json")).stdout)
    assert [(trade["symbol"], trade["pnl"]) for trade in replayed["trades"]] == [("1000PEPEUSDT", "9.79")]
    assert (judged["verdict"], judged["books"]["agent"]["pnl"]) == ("too_early", replayed["pnl"])
    assert "TOO EARLY: Calls" in (await command("verdict", *files)).stdout
    assert list_verdicts(home())
    assert not world.exchange.requests


async def test_a_replay_says_how_to_read_on(files, tmp_path):
    shown = (await command("replay", *files, "--out", tmp_path / "my out")).stdout
    assert f"signaldesk view '{tmp_path / 'my out'}'" in shown
    assert f"signaldesk why T1 --home '{tmp_path / 'my out'}'" in shown


async def test_the_table_of_skips_counts_every_one(tmp_path):
    coins = [
        "BTC",
        "ETH",
        "SOL",
        "XRP",
        "ADA",
        "LTC",
        "DOGE",
        "TRX",
        "ZEC",
        "AVAX",
        "HBAR",
        "PENGU",
        "BNB",
        "XMR",
    ]
    export = write_export(tmp_path / "result.json", channel(*((9, f"long {coin}") for coin in coins)))
    series = {f"{coin}USDT": hourly(f"{coin}USDT", [1] * 3)[f"{coin}USDT"] for coin in coins}
    shown = (await command("replay", export, "--candles", write_candles(tmp_path / "candles", series))).stdout
    assert "2        Other reasons" in shown


async def test_a_longer_delay_moves_the_fill(files, tmp_path):
    done = await command("replay", *files, "--json", "--delay", 61, "--out", tmp_path / "out")
    assert json.loads(done.stdout)["trades"][0]["opened_at"] == (START + 3 * HOUR).isoformat()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["replay", "exports/june"], "no export at exports/june"),
        (["replay", "reslt.json"], "no export at reslt.json"),
        (["replay", "@calls"], "signaldesk login"),
        (["replay"], "Give an export or a channel"),
        (["replay", "--candles", "candles"], "nothing would wake this agent"),
        (["replay", "result.json", "--candles", "candles", "--agent", "agent.md"], "ANTHROPIC_API_KEY"),
        (["verdict"], "--live NAME"),
        (["verdict", "--live", "alpha"], "has no record"),
    ],
)
async def test_a_wrong_command_names_its_fix(args, message, files, claude, tmp_path):
    claude()
    with pytest.raises(UserError, match=message):
        await command(*args, "--out", tmp_path / "out")


async def test_missing_candles_are_fetched_once_and_an_outage_is_resumed(world):
    history, exchange = (
        channel((30, "long ETH"), (24 * 60, "long NOSUCH"), (24 * 60, "short ETH")),
        world.exchange,
    )
    definition = agent(max_hold_hours=24)

    def break_down(stage, share):
        if downloads(exchange) == 1:
            exchange.rest_down(400)

    with pytest.raises(UserError, match="resume"):
        await Study(load_settings(), break_down).replay(definition, history)
    exchange.rest_up()
    assert len(list(home().root.glob("cache/candles/binance/futures/ETHUSDT/5m/*.npy"))) == 1
    first = await Study(load_settings(), quiet).replay(definition, history)
    asked = downloads(exchange)
    again = await Study(load_settings(), quiet).replay(definition, history)
    assert [trade.closed_at - trade.opened_at for trade in first.trades] == [24 * HOUR] * 2
    assert (again.as_json(), downloads(exchange)) == (first.as_json(), asked)


async def test_fetched_candles_cover_the_random_times_too(world):
    verdict = await Study(load_settings(), quiet).verdict(agent(max_hold_hours=24), channel((30, "long ETH")))
    assert [book.trades for book in verdict.books.values()] == [1] * 6
    assert verdict.books["random_times"].curve[-1][0] > START + timedelta(days=14)
    assert verdict.books["random_times"].pnl == verdict.books["agent"].pnl


async def test_a_second_run_with_claude_costs_nothing_and_the_bill_is_the_agent_s(world, files, claude):
    world.model.script(call("open_position", symbol="PEPE", position="long", note="Called."), say("Done."))
    first = await command("verdict", *files, *claude(), "--json")
    asked = len(world.model.requests)
    second = await command("verdict", *files, *claude(), "--json")
    verdict = json.loads(first.stdout)
    assert "Estimated model cost" in first.stderr
    assert "spent 0.00 USD" in second.stderr
    assert len(world.model.requests) == asked > 1
    assert json.loads(second.stdout)["books"] == verdict["books"]
    assert (
        Decimal(verdict["books"]["agent"]["pnl"]) == Decimal("9.79") - Decimal(verdict["model_cost"]) < 9.79
    )


async def test_a_dear_run_needs_yes_unless_its_replies_are_cached(world, files, claude, tmp_path):
    dear = (*files, *claude("model_input_price: 300\nmodel_output_price: 300\ndaily_model_budget: 99"))
    with pytest.raises(UserError, match="--yes"):
        await command("replay", *dear, "--out", tmp_path / "refused")
    assert not world.model.requests
    await command("replay", *dear, "--yes", "--out", tmp_path / "paid")
    await command("replay", *dear, "--out", tmp_path / "cached")
    assert len(world.model.requests) == 2


async def test_a_failing_model_stops_the_replay_and_its_errors_are_not_cached(world, files, claude, tmp_path):
    world.model.default = failure(402)
    with pytest.raises(UserError, match="Add credit"):
        await command("replay", *files, *claude(), "--out", tmp_path / "out")
    assert not list(home().root.glob("cache/replies/*"))
    assert list(tmp_path.glob("out/trading_agents/*/*/*/journal.md"))


async def test_a_market_agent_is_replayed_on_candles_alone(world, files, claude, tmp_path):
    world.model.script(call("open_position", symbol="PEPE", position="long", note="Trend."), say("Done."))
    done = await command("replay", *files[1:], *claude("channels: []"), "--json", "--out", tmp_path / "out")
    result = json.loads(done.stdout)
    assert (result["posts"], result["pnl"], result["trades"][0]["source"]) == (0, "9.79", None)


@pytest.fixture
async def telegram():
    fake = FakeTelegram()
    calls, now = fake.add_channel("tips"), datetime.now(UTC)
    calls.post("long SOL", at=now - timedelta(days=100), push=False)
    calls.post("long BTC", at=now - timedelta(hours=3), photo=picture(), push=False)
    yield fake
    await fake.close()


async def test_a_channel_is_read_with_the_login_when_no_desk_holds_it(world, telegram, monkeypatch):
    account = telegram.account
    await close_client(make_client(home().telegram_session, account.api_id, account.api_hash))
    monkeypatch.setenv("CC_TELEGRAM_API_ID", str(account.api_id))
    monkeypatch.setenv("CC_TELEGRAM_API_HASH", account.api_hash)
    monkeypatch.setattr("feeds.account.make_client", lambda *args: telegram.attach(make_client(*args)))
    history = await load_history(load_settings(), "t.me/tips", quiet, days=90, photos=False)
    assert [(one.text, one.photo) for one in history.messages] == [("long BTC", None)]
    async with RunningDesk():
        assert await load_history(load_settings(), "@tips", quiet, days=90, photos=False) == history
    with pytest.raises(FeedError, match="no channel"):
        await load_history(load_settings(), "@nosuch", quiet, days=90, photos=False)


async def test_a_running_desk_lends_its_login_and_judges_a_channel(world, telegram):
    account, stages = telegram.account, []
    client = telegram.attach(make_client(home().telegram_session, account.api_id, account.api_hash))
    async with RunningDesk() as running:
        desk = running.desk
        with pytest.raises(UserError, match="signaldesk login"):
            await verdict_for(desk, "@tips")
        async with AccountFeed(client, desk.workspace.posts, desk.db).connected() as desk.account_feed:
            history = await load_history(desk.settings, "@tips", quiet, days=200, photos=True)
            verdict = await verdict_for(desk, "@tips", lambda stage, share: stages.append(stage))
    await close_client(client)
    assert [(one.text, bool(one.photo)) for one in history.messages] == [
        ("long SOL", False),
        ("long BTC", True),
    ]
    assert (verdict.basis, verdict.books["agent"].trades, len(list_verdicts(home()))) == ("history", 1, 1)
    assert {"Reading the channel", "Fetching candles", "Playing every call"} <= set(stages)


async def test_a_cancelled_verdict_saves_nothing_and_the_next_one_runs(world):
    write_agent(symbols=["BTC"])
    async with RunningDesk() as running:
        desk = running.desk
        await desk.start("alpha")
        running.post("long BTC")
        await running.trade("open")
        # The stand-in exchange shares this loop, so the download cannot end before the cancellation.
        first = asyncio.create_task(verdict_for(desk, "alpha", lambda stage, share: first.cancel()))
        with pytest.raises(asyncio.CancelledError):
            await first
        second = await verdict_for(desk, "alpha")
    assert [load_verdict(home(), one).made_at for one in list_verdicts(home())] == [second.made_at]


async def test_an_agent_with_no_channel_is_told_what_its_verdict_cannot_judge(world):
    write_agent(decider="claude", channels=[], symbols=["ETH"])
    world.model.script(call("create_executor", type="grid", symbol="ETHUSDT", note="sideways"))
    async with RunningDesk() as running:
        await running.desk.start("alpha")
        grid = (await eventually(running.trades))[0]
        await eventually(lambda: running.desk.engine.ledger.get(grid.id).orders)
        world.exchange.set_price("ETHUSDT", world.exchange.markets["spot"].last("ETHUSDT") * Decimal("0.97"))
        await eventually(lambda: running.trades()[0].quantity)
        shown = (await command("verdict", "--live", "alpha")).stdout
    assert "only its own trades are judged" in shown
    assert "a grid is repeated as one plain long" in shown
    assert "Wins claimed" not in shown


async def test_an_agent_s_record_keeps_what_the_channel_changed(monkeypatch, clock):
    write_agent(symbols=["BTC", "ETH", "SOL", "DOGE"], market="futures")
    async with stand_ins(monkeypatch, clock) as world, RunningDesk(clock) as running:
        desk, posts = running.desk, running.desk.workspace.posts
        running.post("long DOGE")
        await desk.start("alpha")
        for count, text in enumerate(("long BTC", "long ETH", "long SOL"), 1):
            running.post(text)
            await eventually(lambda count=count: len(running.trades("open")) == count)
        desk.stop("alpha")
        posts.mark_deleted(CHANNEL.id, 2)
        running.post("long BTC")
        posts.mark_deleted(CHANNEL.id, 3)
        running.post("short SOL", number=4, edited_at=clock.now())
        clock.advance(minutes=20)
        for symbol in ("ETHUSDT", "SOLUSDT"):
            world.exchange.set_price(symbol, world.exchange.markets["futures"].last(symbol) * Decimal("0.9"))
        await eventually(lambda: len(running.trades("closed")) == 2)
        clock.advance(hours=2)
        verdict = await verdict_for(desk, "alpha")
        real = sum(trade.pnl(desk.engine.price(trade)) for trade in running.trades())
    conduct = verdict.channel
    assert (conduct.calls, conduct.reposts, conduct.edited_calls) == (3, 1, 1)
    assert (conduct.deleted_calls, conduct.deleted_losers) == (1, 1)
    assert (verdict.basis, verdict.books["agent"].trades, verdict.books["agent"].pnl) == ("record", 3, real)
    assert verdict.books["copy_all"].win_rate == 0  # the edit to a short came too late to count


async def test_dollar_candles_give_trades_and_a_word_on_standard_error(files):
    (path,) = files[2].iterdir()
    path.rename(path.with_name("1000PEPE-USD.csv"))
    result = await command("replay", *files, "--json")
    assert [trade["pnl"] for trade in json.loads(result.stdout)["trades"]] == ["9.79"]
    assert "Its prices are used for 1000PEPEUSDT" in result.stderr


async def test_a_verdict_on_all_symbols_fetches_the_coins_that_posts_name(world, claude, tmp_path):
    world.exchange.add_symbol("币安人生USDT", 2)
    export = write_export(
        tmp_path / "result.json", channel((2, "#币安人生 做多"), (3, "I like the look of $BNB"))
    )
    world.model.script(call("open_position", symbol="币安人生", position="long", note="Post 1.", post_id=1))
    agent_file = claude("symbols: all\nmarket: futures\nheartbeat_minutes: 0")
    judged = json.loads((await command("verdict", export, *agent_file, "--json", "--yes")).stdout)
    fetched = {one.params["symbol"] for one in world.exchange.requests if one.path.endswith("klines")}
    assert (judged["books"]["agent"]["trades"], fetched) == (1, {"币安人生USDT", "BNBUSDT", "BTCUSDT"})


def test_reading_the_calls_shows_progress_post_by_post():
    shown = []
    Study(load_settings(), lambda *news: shown.append(news)).case(
        agent(), channel((2, "long SOL"), (3, "hi"))
    )
    assert shown == [("Reading the calls", share) for share in (0, 0.5, 1)]
