import subprocess
import sys
from decimal import Decimal

import pytest

from bot.settings import Settings
from engine.candles.cache import cache_folder
from engine.exchanges.registry import EXCHANGES
from engine.home import Home
from engine.symbols import normalise, resolve, same_coin, unbundle
from tests.rigs import ROOT


def test_the_registry_loads_no_client_library():
    code = "import sys, engine.exchanges.registry; sys.exit(bool({'ccxt', 'aiohttp'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)
def test_each_key_is_a_secret_setting(exchange):
    for name in (*exchange.key_names(demo=False), *exchange.key_names(demo=True)):
        assert "SecretStr" in str(Settings.model_fields[name.lower()].annotation)


@pytest.mark.parametrize("name", EXCHANGES)
def test_only_the_registry_imports_an_exchanges_package(name):
    packages = ("bot", "sessions", "feeds", "engine")
    sources = [path for top in packages for path in (ROOT / top).rglob("*.py") if path.parent.name != name]
    importers = [path.name for path in sources if f"engine.exchanges.{name}" in path.read_text("utf-8")]
    assert importers == ["registry.py"]


def test_symbols_are_spelt_in_any_quote_currency():
    assert normalise("btc", "USDC") == normalise("BTC/USDC:USDC", "USDC") == "BTCUSDC"
    assert unbundle("1000PEPEUSDC") == ("PEPEUSDC", Decimal(1000))
    assert resolve("1000PEPEUSDC", {"PEPEUSDC"}, "USDC") == "PEPEUSDC"
    assert same_coin("1MBABYDOGEUSDC", "BABYDOGEUSDC") and not same_coin("1INCHUSDC", "INCHUSDC")


def test_each_exchange_has_its_own_candles_and_an_earlier_cache_stays_in_use(tmp_path):
    home, candles = Home(tmp_path), tmp_path / "cache" / "candles"
    (candles / "spot").mkdir(parents=True)
    assert cache_folder(home, "binance", "spot") == candles / "spot"
    assert cache_folder(home, "binance", "futures") == candles / "binance" / "futures"
    assert cache_folder(home, "other", "spot") == candles / "other" / "spot"
