"""The keys for following a call: as people type them, as the desk saves them, and which way is looser."""

from decimal import Decimal

import pytest

from engine.errors import UserError
from sessions.agents.config import AgentConfig, Defaults
from sessions.agents.edits import with_setting
from sessions.agents.file import parse_agent
from sessions.agents.loosening import loosened_keys

FIVE_MILLION = (
    "5000000",
    "5m",
    "5M",
    "5,000,000",
    "5 000 000",
    "5.000.000",
    "$5M",
    "5 million USDT",
    "5000k",
)
TYPED = [
    *(("min_daily_volume", typed, 5_000_000) for typed in FIVE_MILLION),
    *(("min_daily_volume", typed, 2_500_000) for typed in ("2.5m", "2,5M")),
    ("min_daily_volume", "500,000", 500_000),
    ("min_daily_volume", "1.5B", 1_500_000_000),
    ("min_daily_volume", "off", 0),
    *(("symbols", typed, "all") for typed in ("all", "ALL", "[all]")),
    ("exclude_symbols", "btc, 币安人生", ("BTCUSDT", "币安人生USDT")),
    ("exclude_symbols", "none", ()),
    *(("entry_shares", typed, (50, 30, 20)) for typed in ("50/30/20", "[50, 30, 20]", "50% 30% 20%")),
    ("target_shares", "33.3/66.7", (Decimal("33.3"), Decimal("66.7"))),
    ("target_shares", "equal", None),
    *(("leverage", typed, 5) for typed in ("5x", "x5", "5")),
    *(("risk_per_trade", typed, "1%") for typed in ("1 %", "1%", "1,0%")),
    *(("risk_per_trade", typed, "10") for typed in ("10", "$10", "10 USDT")),
    ("risk_per_trade", "off", None),
    ("stop_after_target", "off", "off"),
    ("stop_after_target", "Previous target", "previous_target"),
    ("entries", "Ladder", "ladder"),
    ("entry_expiry_hours", "1,5", Decimal("1.5")),
    ("entry_expiry_hours", "off", None),
    ("follow_updates", "on", True),
    ("require_stop", "yes", True),
    ("max_positions_per_symbol", "2", 2),
    ("opposite_call", "Reverse", "reverse"),
    ("costs", "exchange", "exchange"),
]


def agent(settings="", strategy="", defaults=None):
    return parse_agent(f"---\nmarket: futures\n{settings}\n---\n{strategy}", "alpha", defaults or Defaults())


@pytest.mark.parametrize(("key", "typed", "value"), TYPED)
def test_a_typed_value_is_read_saved_and_stored_as_it_was_meant(key, typed, value):
    config = agent(f"{key}: {typed}").config
    saved = parse_agent(with_setting("---\nmarket: futures\n---\n", key, typed), "alpha", Defaults()).config
    assert getattr(config, key) == value
    assert saved == config == AgentConfig.model_validate_json(config.model_dump_json())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("symbols: all except BTC", "exclude_symbols"),
        ("exclude_symbols: BTC #ETH", "# begins a comment"),
        ("min_daily_volume: 500.000", "ambiguous"),
        ("min_daily_volume: 1,500m", "ambiguous"),
        ("min_daily_volume: 5%", "not a percentage"),
        ("min_daily_volume: 50,00,000", "min_daily_volume"),
        ("min_daily_volume: -5m", "min_daily_volume"),
    ],
)
def test_what_could_be_misread_is_refused(line, message):
    with pytest.raises(UserError, match=message):
        agent(line)


@pytest.mark.parametrize(
    "line", ["Leverage: 10x", "leverage: 20", "Entries: 100, 98", "Costs: 0.2", "Symbols: all"]
)
def test_a_strategy_may_quote_a_posts_lines(line):
    assert agent(strategy=f"{line}\n").config == agent().config


@pytest.mark.parametrize("line", ["exclude_symbols: BTC", "min_daily_volume: 5m", "leverage: 2"])
def test_a_limit_in_the_strategy_is_refused(line):
    with pytest.raises(UserError, match="where it would not hold"):
        agent("leverage: 5", f"Be careful.\n{line}")


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        ("symbols: BTC", "symbols: all"),
        ("", "symbols: all"),
        ("exclude_symbols: BTC, ETH", "exclude_symbols: BTC"),
        ("min_daily_volume: 5m", "min_daily_volume: 1m"),
    ],
)
def test_only_widening_is_looser(tight, loose):
    assert loosened_keys(agent(tight), agent(loose)) == [loose.partition(":")[0]]
    assert loosened_keys(agent(loose), agent(tight)) == []


def test_all_is_no_looser_than_the_owners_whitelist():
    bound = Defaults(whitelist=("BTCUSDT",), is_whitelist_set=True)
    assert loosened_keys(agent(defaults=bound), agent("symbols: all", defaults=bound)) == []
