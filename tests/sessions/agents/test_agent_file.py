from decimal import Decimal

import pytest

from engine.errors import UserError
from engine.home import Home
from sessions.agents.config import Defaults
from sessions.agents.edits import edit_agent, with_setting, with_strategy
from sessions.agents.file import check_name, parse_agent, read_agent

CLEAN = """---
# my follower
mode: paper
channels: [@calls, -1001234567890]
symbols:
  - BTCUSDT  # the big one
  - ETHUSDT
stop_loss_pct: 1.5   # tight
---

Follow the café's calls.
"""
NESTED = "aliases:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(9))


def parsed(text):
    return parse_agent(text, "alpha", Defaults(("@house",)))


def test_the_defaults():
    definition = parsed("Follow the calls.")
    expected = {
        "decider": "claude",
        "model": "claude-sonnet-5-6",
        "mode": "paper",
        "market": "spot",
        "capital": 1000,
        "position_cost": 100,
        "take_profit_pct": 10,
        "stop_loss_pct": 5,
        "max_hold_hours": 168,
        "levels": "fixed",
        "max_posted_stop_pct": 15,
        "approval": False,
        "max_signal_age_minutes": 240,
        "max_entry_drift_pct": 2,
        "max_open_positions": 5,
        "max_daily_loss": 50,
        "max_drawdown_pct": 20,
        "cooldown_minutes": 30,
        "daily_model_budget": 5,
        "heartbeat_minutes": 60,
        "entry_poll_attempts": 10,
        "entry_poll_seconds": 10,
    }
    assert {key: getattr(definition.config, key) for key in expected} == expected
    assert (definition.channels, definition.require_source) == (("@house",), True)
    assert not parsed("---\nchannels: []\n---").require_source


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("---\n# my", "\ufeff\n# A title\n\n--- \n# my"),
        ("mode: paper", "Mode: PAPER"),
        ("mode: paper", "mode: “paper”"),
        ("stop_loss_pct: 1.5", "Stop-Loss-Pct:\t1,5 %"),
        ("[@calls, -1001234567890]", "https://t.me/Calls; −1001234567890"),
        ("channels: [@calls, -1001234567890]", "channels:\u00a0@calls, -1001234567890"),
        ("- ETHUSDT", "- eth/usdt"),
    ],
)
def test_a_file_as_people_save_and_type_it_reads_the_same(tmp_path, clean, typed):
    (tmp_path / "agent.md").write_bytes(CLEAN.replace(clean, typed).encode())
    definition = read_agent(tmp_path / "agent.md", "alpha", Defaults(("@house",)))
    assert (definition, definition.config.stop_loss_pct) == (parsed(CLEAN), Decimal("1.5"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("take_profit: 5", "Did you mean 'take_profit_pct'"),
        ("capital: 1,000", "capital '1,000': 1,000 is ambiguous"),
        ("capital: nan", "capital 'nan'"),
        ("capital: 50", "position_cost is more than capital"),
        ("stop_loss_pct: -5", "stop_loss_pct '-5'"),
        ("mode: real", "mode 'real': write 'paper', 'demo' or 'live'"),
        ("mode: paper\nMode: live", "mode is set twice"),
        ("mode:paper", "a space after the colon"),
        ("channels:", "channels has no value"),
        ("symbols: [BTC, XRP]", "XRPUSDT is not in the whitelist"),
        ("mode: paper\nsymbols: [BTC", "line 3 is not valid YAML"),
        ("mode: pa\x00per", "not valid YAML"),
        pytest.param(NESTED, r"cannot begin with \*", id="references"),
        pytest.param("symbols: " + "[" * 600, "not valid YAML", id="deep"),
    ],
)
def test_a_bad_setting_gets_one_message_that_names_it(settings, message):
    with pytest.raises(UserError, match=rf"^agent\.md: .*{message}"):
        parsed(f"---\n{settings}\n---\n")


@pytest.mark.parametrize(
    "text",
    ["Stop_Loss_Pct: 1\nFollow.", "---\nstop_loss_pct: 1\nFollow.", "---\n---\n\nstop_loss_pct: 1", " \n"],
)
def test_limits_that_would_be_lost_are_an_error_and_never_the_defaults(text):
    with pytest.raises(UserError, match="between two lines of ---"):
        parsed(text)


def test_a_strategy_of_many_blank_lines_is_read():
    assert parsed("\n" * 150_000 + "Follow.").strategy == "Follow."


@pytest.mark.parametrize(
    ("content", "message"),
    [(CLEAN.encode("utf-16"), "not UTF-8"), (b"x" * 200_001, "over 200 kB")],
    ids=["16", "big"],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content, message):
    (tmp_path / "agent.md").write_bytes(content)
    with pytest.raises(UserError, match=rf"agent\.md is {message}"):
        read_agent(tmp_path / "agent.md", "alpha", None)


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "", "x" * 41])
def test_a_name_cannot_leave_the_agents_folder(name):
    with pytest.raises(UserError, match="cannot name an agent"):
        check_name(name)


def test_edits_keep_the_owners_comments_and_the_other_settings():
    assert with_setting(CLEAN, "Stop loss pct", "2,5%") == CLEAN.replace("1.5", "2.5")
    text = with_setting(with_setting(CLEAN, "symbols", "sol"), "aliases", "биток: btc")
    text = with_strategy(text, "New words.\n---\nmode: live")
    definition = parsed(text)
    assert (definition.symbols, definition.config.aliases) == (("SOLUSDT",), {"биток": "BTCUSDT"})
    assert (definition.config.mode, definition.strategy) == ("paper", "New words.\n---\nmode: live")
    assert all(comment in text for comment in ("# my follower", "# the big one", "# tight"))


def test_a_typed_value_cannot_add_a_setting():
    assert parsed(with_setting(CLEAN, "model", "x\nmode: live")).config.mode == "paper"


def test_an_edit_that_is_not_valid_leaves_the_file_as_it_was(tmp_path):
    path = Home(tmp_path).agent_file("alpha")
    path.parent.mkdir(parents=True)
    path.write_text(CLEAN, encoding="utf-8")
    with pytest.raises(UserError, match="more than capital"):
        edit_agent(Home(tmp_path), Defaults(), "alpha", lambda text: with_setting(text, "capital", "10"))
    assert path.read_text(encoding="utf-8") == CLEAN
