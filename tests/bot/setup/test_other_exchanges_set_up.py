import pytest

from bot.settings import load_settings
from bot.setup.doctor import examine
from bot.setup.wizard import Wizard
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.secrets import scrub
from sessions.agents.file import agent_in_home
from tests.bot.setup.rig import OWNER, Person, write_env
from tests.rigs import home, set_keys, write_agent

OTHERS = ("bybit", "okx", "hyperliquid")


@pytest.fixture
def exchanges(services):
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER, SIGNALDESK_ALLOW_LIVE="true")
    return services.exchange


async def test_doctor_knows_each_exchange_and_never_speaks_of_another(exchanges, monkeypatch):
    for name in OTHERS:
        set_keys(monkeypatch, exchanges, name)
        write_agent(name, exchange=name, mode="live", market="futures", symbols=["SOL"], channels=[])
    write_agent("coins", exchange="okx", mode="demo", channels=[])
    bybit, okx, hyperliquid = map(exchanges.of.get, OTHERS)
    bybit.futures.set_margin_mode("REGULAR_MARGIN")
    okx.config["perm"] += ",withdraw"
    hyperliquid.drift = 95
    found = {one.name: f"{one.status}: {one.message}" for one in await examine()}
    for name, words in {
        "keys of bybit": "fail: The Bybit account is not on isolated margin",
        "keys of okx": "warn: OKX accepts the keys",
        "keys of hyperliquid": "ok: Hyperliquid accepts the keys. Free balance in the futures wallet",
        "agent coins": "fail: On OKX the desk sends orders to perpetual futures only",
        "exchange bybit futures": "ok: Bybit answers",
        "okx clock": "ok: It agrees with OKX's",
        "hyperliquid clock": "fail: It is 95 s behind Hyperliquid's",
    }.items():
        assert found[name].startswith(words)
    assert "USDT" not in found["keys of hyperliquid"]
    assert "Binance" not in " ".join(found.values()) and not exchanges.requests


async def test_where_binance_is_blocked_init_takes_an_exchange_that_answers(exchanges):
    exchanges.rest_down(451)
    for name in ("bybit", "okx"):
        exchanges.of[name].outage = exchanges.of[name].faults["region"]
    [blocked] = [one.message for one in await examine() if one.name == "exchange spot"]
    assert "Hyperliquid answers from here: set `exchange: hyperliquid`" in blocked
    await Wizard(Person()).init()
    assert agent_in_home(home(), "follower", load_settings().defaults).config.exchange == "hyperliquid"
    assert "USDT" not in home().agent_file("follower").read_text()
    with pytest.raises(UserError, match="write one of binance, bybit"):
        await Wizard(Person()).init(exchange="kraken")


def test_every_key_is_scrubbed_in_any_spelling_and_demo_never_takes_a_live_one(monkeypatch):
    names = [key for name in OTHERS for key in EXCHANGES[name].key_names(demo=False)]
    keys = {key: f"{key}-hush" for key in names}
    keys |= {"HYPERLIQUID_WALLET": "0x" + "Ab" * 20, "HYPERLIQUID_API_KEY": "0x" + "cD" * 32}
    keys |= {"OKX_API_PASSPHRASE": "#1 Pass phrase;"}
    for key, value in keys.items():
        monkeypatch.setenv(key, value)
    settings = load_settings()
    assert {scrub(one) for one in (*keys.values(), "ab" * 20, "cd" * 32)} == {"[hidden]"}
    assert not any(key for name in OTHERS for key in settings.exchange_keys("demo", name).values())
    monkeypatch.setenv("HYPERLIQUID_WALLET", keys["HYPERLIQUID_API_KEY"])
    with pytest.raises(UserError, match="HYPERLIQUID_WALLET in the environment: write the account's address"):
        load_settings()
