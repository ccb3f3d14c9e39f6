from decimal import Decimal

import pytest

from engine.errors import UserError
from sessions.agents.config import AgentConfig, Defaults
from sessions.agents.edits import with_setting
from sessions.agents.file import parse_agent
from tests.bot.telegram.phone import open_phone
from tests.rigs import write_agent
from tests.standins.binance.exchange import KEY, SECRET
from tests.waiting import eventually


def config(settings, strategy=""):
    return parse_agent(f"---\n{settings}\n---\n{strategy}", "alpha", Defaults()).config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("position_cost: 3%", "position_cost '3%': this key takes USDT, not a percentage"),
        ("position_cost: 2,5 %", "position_cost .*takes USDT"),
        ("daily_model_budget: 1%", "takes USD,"),
        ("cooldown_minutes: 5%", "takes minutes"),
        ("max_open_positions: $3", "takes whole numbers"),
        ("stop_loss_pct: $15", "takes percent, not an amount of money"),
        ("max_drawdown_pct: 50 USDT", "takes percent"),
        ("trailing_stop_pct: 5$", "takes percent"),
        ("capital: 25.000", "25.000 is ambiguous: write 25000 or 25$"),
        ("max_daily_loss: $1.500", "write 1500 or 1.5$"),
        ("grid_budget: 1,125", "write 1125 or 1.1250$"),
        ("max_signal_age_minutes: 1.440", "ambiguous"),
        ("channels: Whale Calls", "'Whale Calls' is not a channel's @name"),
        ("channels: [@calls, whale calls]", "'whale calls' is not"),
        ('channels:\n  - "@Whale Calls"', "not its title"),
        ("channels: @calls and @more", "not its title"),
        ("channels: @signals 2026", "not its title"),
        ("channels: all", "'all' is not"),
        ("symbols: SOL #DOGE", "#DOGE would be left out"),
        ("symbols: sol, #eth #btc", "#eth would be left out"),
        ("symbols:\n  - SOL\n  - #ETH\nmode: paper", "#ETH would be left out"),
        ("aliases:\n  биток: #BTC", "#BTC would be left out"),
        ("aliases:\n  биток:", "has no value"),
        ("aliases:\n  ETH: ethereum", "as `ethereum: ETH`"),
        ("aliases:\n  moon: [SOL]", "as `moon: SOL`"),
        ('aliases: {"ETH": "ETHEREUMUSDT"}', "as `ethereum: ETH`"),
        ("aliases:\n  moon: BTC\n  moon: ETH", "'moon' is set twice"),
        ("aliases:\n  BTC: [moon]\n  ETH: [moon]", "stands for two coins"),
        ("aliases:\n  moon: BTC\n  max_daily_loss: 10", "max_daily_loss stands under aliases"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(settings, message):
    with pytest.raises(UserError, match=message):
        config(settings)


@pytest.mark.parametrize(
    ("settings", "key", "value"),
    [
        ("capital: $2 000", "capital", 2000),
        ("max_daily_loss: 12.50 USDT", "max_daily_loss", Decimal("12.5")),
        ("max_daily_loss: 0.125", "max_daily_loss", Decimal("0.125")),
        ("max_daily_loss: 1.1250", "max_daily_loss", Decimal("1.125")),
        ("stop_loss_pct: 1.125%", "stop_loss_pct", Decimal("1.125")),
        ("model_input_price: $1.250\nmodel_output_price: 5", "model_input_price", Decimal("1.25")),
        ("channels: @calls @more -100123", "channels", ("@calls", "@more", "-100123")),
        ("channels: calls, more", "channels", ("@calls", "@more")),
        ("channels: whale_calls more_calls", "channels", ("@whale_calls", "@more_calls")),
        ("channels: @https://t.me/calls #@old", "channels", ("@calls",)),
        ("symbols: BTC # ETH", "symbols", ("BTCUSDT",)),
        ("symbols: BTC #majors only", "symbols", ("BTCUSDT",)),
        ("symbols: BTC #SOL is off for now", "symbols", ("BTCUSDT",)),
        ("symbols: [BTC] #ETH later", "symbols", ("BTCUSDT",)),
        ("symbols:\n  - BTC\n  #- ETH\n  #SOL\nmode: paper #BTC", "symbols", ("BTCUSDT",)),
        ('symbols: "#BTC #ETH"', "symbols", ("BTCUSDT", "ETHUSDT")),
        ("aliases:\n  MATIC: POL\n  @ripple: XRP", "aliases", {"MATIC": "POLUSDT", "ripple": "XRPUSDT"}),
        ("aliases:\n  POL: MATIC", "aliases", {"POL": "MATICUSDT"}),
    ],
)
def test_what_is_plain_is_still_read(settings, key, value):
    assert getattr(config(settings), key) == value


@pytest.mark.parametrize(
    "line",
    [
        "max_daily_loss: 20",
        "## max_daily_loss: 20",
        "max_daily_loss 20",
        "Max daily loss: 20 USDT at most",
        "- **Stop loss pct:** 2",
        "2. `position_cost` = 10 USDT",
        "| max_open_positions | 2 |",
        "max_daily_loss: 2% of the capital",
        "Capital: 5k",
        "approval: yes",
        "mode: paper",
        "symbols: BTC, ETH",
        "symbols:\n  - BTC",
        "channels: @other",
    ],
)
def test_a_setting_in_the_strategy_is_refused_with_its_line(line):
    with pytest.raises(UserError, match=r"line 6 sets \w+ in the strategy"):
        config("mode: live", f"Follow the calls.\n---\n{line}\n---")


def test_a_list_of_limits_with_no_front_matter_is_refused():
    with pytest.raises(UserError, match="line 2 sets position_cost"):
        parse_agent("Follow.\n* position_cost: 20", "alpha", None)


def test_prose_and_a_repeated_setting_stay_strategy():
    strategy = (
        "Follow.\nMarket: avoid a thin one.\nSymbols: only majors\nChannels: trusted\nModel: think twice\n"
        "Mode: careful\nLevels: 100 and 200 are examples\n- stop_loss_pct: 2%\nStop loss: 58000\n"
        "Max daily loss: 50 USDT, by the desk.\nSymbols: SOL, BTC\nMarket: Futures\n> Capital: 2%"
    )
    assert config("stop_loss_pct: 2\nsymbols: BTC, SOL", strategy).stop_loss_pct == 2


@pytest.mark.parametrize(
    ("key", "typed"), [("capital", "5.000"), ("capital", "5%"), ("channels", "Big Calls")]
)
def test_a_typed_setting_is_checked_as_the_file_is(key, typed):
    with pytest.raises(UserError, match=key):
        with_setting("Follow.", key, typed)


def test_stored_settings_load_whatever_their_spelling():
    stored = '{"capital": "10.000", "channels": ["@all"], "aliases": {"BTC": "BITCOINUSDT"}}'
    assert AgentConfig.model_validate_json(stored).capital == 10


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_a_desk_that_starts_on_a_refused_file_guards_its_position_and_opens_nothing(
    monkeypatch, clock, mode
):
    for name, value in {"BINANCE_API_KEY": KEY, "BINANCE_API_SECRET": SECRET}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")
    path = write_agent(mode=mode, max_daily_loss=20, symbols=["BTC", "ETH"])
    async with open_phone(monkeypatch, clock) as phone:
        rig = phone.rig
        await rig.desk.start("alpha", confirmed=True)
        await phone.priced()
        phone.channel.post("#BTC LONG now")
        await phone.owner.sees("opened")
        await phone.disconnect()
        await rig.__aexit__()
        # The database now holds what this line was once read as.
        path.write_text(path.read_text().replace("max_daily_loss: 20", "max_daily_loss: 20,000"))
        await rig.__aenter__()
        await phone.connect()
        assert "max_daily_loss '20,000'" in (await phone.owner.sees("cannot be used")).text
        await phone.priced("ETHUSDT")
        phone.channel.post("#ETH LONG now")
        await phone.owner.sees("→ Its agent.md is not in force")
        phone.exchange.set_price("BTCUSDT", "94000")

        def stopped_out():
            clock.advance(seconds=1)
            return rig.trades("closed")

        await eventually(stopped_out)
        assert [(trade.symbol, trade.close_reason) for trade in rig.trades()] == [("BTCUSDT", "stop_loss")]
