import re
from decimal import Decimal
from pathlib import Path

import pytest

from bot.locations import find_home, read_env
from bot.settings import Settings, load_settings, revealed
from bot.setup.env_file import save_value
from engine.errors import UserError
from tests.bot.setup.rig import write_env
from tests.rigs import ROOT

SECRET = "s3cr3tvalue0123456789"
KEYS = {name.upper() for name in Settings.model_fields}


def test_the_environment_wins_then_the_working_folder_then_the_home(monkeypatch):
    write_env(CC_MCP_PORT=1, SIGNALDESK_WEB_PORT=1, SIGNALDESK_FEE_PCT=1)
    Path(".env").write_text("CC_MCP_PORT=2\nSIGNALDESK_WEB_PORT=2\nSIGNALDESK_FEE_PCT=\n")
    monkeypatch.setenv("CC_MCP_PORT", '"3"')
    settings = load_settings()
    assert (settings.cc_mcp_port, settings.signaldesk_web_port, settings.signaldesk_fee_pct) == (3, 2, 1)
    assert settings.signaldesk_allow_live is False


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCC_SYMBOL_LIST=BTC,ETH\r\n",
        "My settings\n\n  export cc_symbol_list = btc; eth/usdt  # two coins",
        "CC_SYMBOL_LIST=“BTC, ETH”",
        'CC_SYMBOL_LIST=["BTCUSDT", "ETHUSDT"]',
        'CC_SYMBOL_LIST="#BTC,\n #ETH"',
        "CC_SYMBOL_LIST=$BTC $ETH,",
        "CC_SYMBOL_LIST=BTC,ETH\nCC_SYMBOL_LIST=\n",
        "CC_SYMBOL_LIST=BTC,ETH\n;CC_SYMBOL_LIST=SOL\nDATABASE_URL=${OTHER}\n",
    ],
)
def test_a_list_reads_the_same_however_it_is_typed(text):
    write_env(text)
    assert load_settings().defaults.whitelist == ("BTCUSDT", "ETHUSDT")


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("SIGNALDESK_FEE_PCT", "0,075%", Decimal("0.075")),
        ("SIGNALDESK_ALLOW_LIVE", "TRUE", True),
        ("TELEGRAM_ADMIN_IDS", "11, 22;11", (11, 22)),
        ("CC_TELEGRAM_CHANNEL", "@Calls t.me/more, third", ("@calls", "@more", "@third")),
        ("ANTHROPIC_BASE_URL", "http://localhost:8080/v1/", "http://localhost:8080"),
        ("TELEGRAM_BOT_API_URL", "http://localhost:8081/bot", "http://localhost:8081"),
        ("TELEGRAM_BOT_API_URL", "http://bot", "http://bot"),
    ],
)
def test_a_value_reads_as_it_was_meant(key, typed, value):
    write_env(**{key: typed})
    assert getattr(load_settings(), key.lower()) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CC_SYMBOL_LIST=BTC,\nETH", "line 2: this is not KEY=value"),
        ("CC_SYMBOL_LIST=BTC, #ETH", "starts a comment"),
        ("CC_SYMBOL_LIST=,", "write coins"),
        ("CC_SYMBOL_LIST=BTC CC_MCP_PORT=1", "write coins"),
        ("SYMBOL_LIST=BTC", "Did you mean CC_SYMBOL_LIST"),
        ("SIGNALDESK_LIVE=true", "unknown key SIGNALDESK_LIVE"),
        (
            "SIGNALDESK_ALLOW_LIVE=false\n\nSIGNALDESK_ALLOW_LIVE=true",
            "line 3: SIGNALDESK_ALLOW_LIVE is set twice",
        ),
        ("SIGNALDESK_ALLOW_LIVE=maybe", "write true or false"),
        ("SIGNALDESK_WEB_HOST=0.0.0.0:80", "address alone"),
        ("SIGNALDESK_FEE_PCT=nan", "SIGNALDESK_FEE_PCT"),
        ("CC_TELEGRAM_CHANNEL=Crypto Calls", "not its title"),
        ("CC_TELEGRAM_API_ID=5", "Set both"),
        ("TELEGRAM_ADMIN_IDS=@ann", "numeric user ids"),
        ("ANTHROPIC_API_KEY=${KEY}", "none is expanded"),
        ('OTHER="open\nCC_SYMBOL_LIST=BTC\nMORE=shut"', "quote is not closed"),
        (f"ANTHROPIC_API_KEY=\n{SECRET}", "line 2"),
        (f"ANTHROPIC_API_KEY: {SECRET}", "line 1: write it as KEY=value"),
        (f"ANTHROPIC_API_KEY:{SECRET}==", "Did you mean ANTHROPIC_API_KEY"),
        (f'set ANTHROPIC_API_KEY="{SECRET}"', "KEY=value"),
        (f'export ANTHROPIC_API_KEY="{SECRET}', "quote closed"),
        (f"ANTHROPIC_API_KEY={SECRET} my key", "paste it alone"),
        (f"ANTHROPIC_API_KEY={SECRET}\u200b", "paste it alone"),
        (f"ANTROPIC_API_KEY={SECRET}", "Did you mean ANTHROPIC_API_KEY"),
        (f"TELEGRAM_BOT_TOKEN={SECRET}", "@BotFather"),
        (f"CC_TELEGRAM_CHANNEL=42:{SECRET}", "@name"),
        (f"CC_TELEGRAM_API_ID={SECRET}", "integer"),
        (f"EXCHANGE_URL=http://user:{SECRET}", "write a URL"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause_and_no_secret(text, message):
    write_env(text)
    with pytest.raises(UserError, match=re.escape(message)) as refusal:
        load_settings()
    assert SECRET not in str(refusal.value).lower()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A=1".encode("utf-16"), "UTF-8"),
        ("A=1".encode("utf-16-le"), "UTF-8"),
        (b"#" * 100_001, "over 100 kB"),
    ],
    ids=["utf-16", "utf-16 with no mark", "too large"],
)
def test_a_file_that_is_not_settings_text_is_refused(content, message):
    write_env().write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_settings()


def test_other_programs_keys_in_the_working_folder_are_left_alone():
    Path(".env").write_text("WEB_PORT=80\nOPENAI_API_KEY=x\nANTHROPIC_MODEL=y\nSIGNALDESK_DEBUG=1\n")
    assert load_settings().signaldesk_web_port == 60050


@pytest.mark.parametrize("written", ["~/desk", "$HOME/desk", '"${HOME}/desk"'])
def test_the_home_may_be_written_from_the_users_own_folder(written, monkeypatch, tmp_path):
    monkeypatch.delenv("SIGNALDESK_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(".env").write_text(f"SIGNALDESK_HOME={written}\n")
    assert find_home().root == load_settings().home.root == tmp_path / "desk"


def test_the_homes_own_file_cannot_move_the_home(monkeypatch, tmp_path):
    monkeypatch.setenv("SIGNALDESK_HOME", str(tmp_path / "signaldesk"))
    write_env(SIGNALDESK_HOME="/elsewhere")
    monkeypatch.delenv("SIGNALDESK_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UserError, match="cannot move the home"):
        load_settings()


def test_saving_a_value_keeps_the_other_lines_and_the_comments():
    path = write_env("# top\n\nexport cc_mcp_port=1  # why\nEXCHANGE_URL= # later\nOTHER='a # b'")
    for key, value in (("CC_MCP_PORT", "2"), ("EXCHANGE_URL", "http://x"), ("BINANCE_API_KEY", "a'b\\c")):
        save_value(path, key, value)
    assert path.read_text().startswith(
        "# top\n\nexport cc_mcp_port=2  # why\nEXCHANGE_URL= http://x # later\nOTHER='a # b'\n"
    )
    assert revealed(load_settings().binance_api_key) == "a'b\\c"


def test_the_example_sets_nothing_and_names_every_setting():
    example = (ROOT / ".env.example").read_text()
    assert read_env(write_env(example)) == {}
    assert load_settings().cc_mcp_port == 60051
    assert set(re.findall(r"^#? ?([A-Z_]+)=", example, re.MULTILINE)) == KEYS
