import pytest

from engine.errors import Refusal, UserError
from engine.home import Home
from sessions.agents.config import AgentConfig, Defaults, Definition
from sessions.agents.loosening import RULES, loosened_keys
from sessions.agents.roster import Roster
from sessions.workspace import Workspace
from tests.bench import BTC, ETH, WHITELIST, Bench, ScriptedDecider, agent_text


class Office:
    def __init__(self, bench, home):
        self.bench, self.home = bench, home
        self.restart()

    def restart(self):
        workspace = Workspace(self.bench.engine, self.home)
        self.roster = Roster(workspace, self.home, Defaults(("@calls",), WHITELIST), ScriptedDecider())
        self.roster.refresh()

    def write(self, name="alpha", **settings):
        path = self.home.agent_file(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        # A new file, so that the change shows however coarse the disk's clock is.
        path.with_suffix(".new").write_text(agent_text(**settings), encoding="utf-8")
        path.with_suffix(".new").replace(path)
        self.roster.refresh()

    @property
    def alpha(self):
        return self.roster.get("alpha")

    @property
    def config(self):
        return self.alpha.definition.config


@pytest.fixture
async def office(db, tmp_path):
    async with Bench(db) as bench:
        yield Office(bench, Home(tmp_path))


async def test_a_broken_agent_is_reported_once_and_stops_no_other(office):
    office.write("broken", stop_los_pct=3)
    office.write()
    office.restart()
    assert office.alpha.start().number == 1
    with pytest.raises(
        UserError, match=r"broken/agent\.md: unknown key 'stop_los_pct'. Did you mean 'stop_loss_pct'"
    ):
        office.roster.get("broken")
    assert (len(office.bench.events("agent_problem")), office.roster.refresh()) == (1, False)


async def test_an_edit_applies_at_once_and_a_bad_one_leaves_the_last_good_in_force(office):
    office.write()
    office.alpha.start()
    office.write(position_cost=40)
    office.write(position_cost="lots")
    office.restart()
    assert (office.config.position_cost, office.alpha.state) == (40, "running")
    assert "position_cost" in office.roster.problems["alpha"]


async def test_settings_come_back_from_the_database_as_they_were(office):
    aliases = {"биток": "BTC", "ETH": ["эфир", "ether"]}
    office.write(
        aliases=aliases, channels=["https://t.me/+AbC", -100123], capital="1e3", trailing_stop_pct="1,5"
    )
    before = office.alpha.start() and office.config
    office.home.agent_file("alpha").unlink()
    office.restart()
    assert office.config == before


async def test_a_removed_agent_stays_until_it_is_stopped_and_flat(office):
    office.write()
    await office.bench.open()
    office.home.agent_file("alpha").unlink()
    office.restart()
    assert "alpha" in office.roster.agents
    await office.bench.price(BTC, 90)
    office.roster.refresh()
    assert office.roster.names() == []


async def test_an_edit_alone_never_starts_live_trading(office):
    office.write()
    office.alpha.start()
    await office.bench.open()
    office.write(mode="live")
    assert (office.config.mode, office.alpha.state) == ("paper", "running")
    await office.bench.price(BTC, 90)
    office.roster.refresh()
    assert (office.config.mode, office.alpha.state) == ("live", "stopped")


TIGHT = {
    "mode": "live",
    "approval": True,
    "symbols": ["BTC"],
    "breakeven_after_pct": 2,
    "trailing_stop_pct": 2,
    "model_input_price": 1,
    "model_output_price": 1,
    "market": "futures",
    "exclude_symbols": ["SOL"],
    "min_daily_volume": "5m",
    "require_stop": True,
    "risk_per_trade": "1%",
    "stop_after_target": "entry",
}
LOOSER = {
    "capital": 1001,
    "position_cost": 101,
    "max_open_positions": 6,
    "daily_model_budget": 6,
    "stop_loss_pct": 6,
    "max_posted_stop_pct": 16,
    "trailing_stop_pct": "off",
    "breakeven_after_pct": 3,
    "max_daily_loss": 51,
    "max_drawdown_pct": 21,
    "max_hold_hours": 169,
    "cooldown_minutes": 29,
    "max_signal_age_minutes": 241,
    "max_entry_drift_pct": 3,
    "approval": False,
    "approval_minutes": 16,
    "entry_poll_attempts": 11,
    "entry_poll_seconds": 11,
    "levels": "posted",
    "require_source": False,
    "grid_budget": 201,
    "grid_range_pct": 6,
    "grid_stop_pct": 4,
    "grid_levels": 9,
    "model_input_price": 0,
    "model_output_price": 0,
    "model": "claude-fable-5-1",
    "decider": "rules",
    "channels": ["@calls", "@more"],
    "symbols": ["BTC", "ETH"],
    "aliases": {"moon": "BTC"},
    "extra_symbols": ["BNB"],
    "exclude_symbols": [],
    "min_daily_volume": "4m",
    "require_stop": False,
    "risk_per_trade": "2%",
    "stop_after_target": "off",
    "leverage": 2,
    "follow_updates": True,
    "opposite_call": "both",
    "max_positions_per_symbol": 2,
}
# Either way, a change to one of these is a trade that the owner has not seen.
EITHER_WAY = {
    "authors": ["@eve"],
    "entries": "ladder",
    "entry_shares": [1, 2],
    "entry_expiry_hours": 9,
    "model_url": "http://localhost:1/v1",
    "model_key_name": "OTHER_MODEL_KEY",
    "fallback_model": "claude-haiku-4-5",
}
HARMLESS = {
    "take_profit_pct": 11,
    "heartbeat_minutes": 5,
    "images": False,
    "effort": "max",
    "max_rounds": 9,
    "model_max_tokens": 900,
    "model_context_tokens": 9000,
    "tick_timeout_seconds": 121,
    "mode": "paper",
    "market": "futures",
    "exchange": "bybit",
    "target_shares": (1, 2),
    "costs": "exchange",
}


def test_every_key_is_classed_and_tested():
    assert set(AgentConfig.model_fields) == set(RULES) == {*LOOSER, *EITHER_WAY, *HARMLESS}


def test_a_key_with_no_rule_counts_as_looser():
    class Later(AgentConfig):
        leverage: int = 1

    before, after = (Definition("alpha", Later(leverage=leverage), "") for leverage in (1, 2))
    assert (loosened_keys(before, after), loosened_keys(before, before)) == (["leverage"], [])


@pytest.mark.parametrize(
    ("key", "value"), [*LOOSER.items(), *EITHER_WAY.items(), ("channels", []), ("symbols", "all")]
)
async def test_a_live_agents_looser_limit_waits_for_confirm(office, key, value):
    office.write(**TIGHT)
    before = getattr(office.config, key)
    office.write(**TIGHT | {key: value, "take_profit_pct": 7})
    office.restart()
    assert (getattr(office.config, key), office.config.take_profit_pct) == (before, 7)
    (asked,) = office.bench.events("unconfirmed")
    office.roster.confirm("alpha", asked.data["token"])
    office.restart()
    assert getattr(office.config, key) != before


@pytest.mark.parametrize("key", sorted({*LOOSER} - {"model", "decider"}))
async def test_a_tighter_limit_holds_at_once(office, key):
    office.write(**TIGHT | {key: LOOSER[key]})
    before = getattr(office.config, key)
    office.write(**TIGHT)
    assert getattr(office.config, key) != before and not office.roster.unconfirmed


@pytest.mark.parametrize("key", HARMLESS)
async def test_a_change_that_risks_no_more_needs_no_confirm(office, key):
    office.write(**TIGHT)
    office.write(**TIGHT | {key: HARMLESS[key]})
    assert getattr(office.config, key) == HARMLESS[key]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"model_input_price": 0, "model_output_price": 0}),
        ({"trailing_stop_pct": 2}, {"breakeven_after_pct": 9}),
    ],
)
async def test_setting_a_key_for_the_first_time_can_be_looser(office, old, new):
    office.write(mode="live", **old)
    office.write(mode="live", **old, **new)
    assert office.roster.unconfirmed["alpha"].changes.keys() == new.keys()


async def test_a_refused_file_cancels_waiting_entries_and_blocks_new_ones_until_it_is_corrected(office):
    office.write()
    office.alpha.start()
    await office.bench.open()
    office.bench.queue(ETH)
    office.write(position_cost="5%")
    await office.bench.wait(seconds=1)
    assert [trade.status for trade in office.bench.trades] == ["open", "cancelled"]
    with pytest.raises(Refusal, match="not in force"):
        office.bench.queue(ETH)
    office.write(position_cost=50)
    assert (await office.bench.open(ETH)).status == "open"


async def test_misread_channels_back_no_entry_while_their_correction_waits_for_confirm(office):
    office.write(mode="live", channels=["@whale", "@calls"])
    office.alpha.start()
    office.write(mode="live", channels="Whale Calls")
    office.write(mode="live", channels="@whalecalls")
    with pytest.raises(Refusal, match="not in force"):
        office.bench.queue()
    office.roster.confirm("alpha", office.roster.unconfirmed["alpha"].token)
    assert (await office.bench.open()).status == "open"


async def test_an_old_confirm_does_not_cover_a_later_edit(office):
    for cost in (100, 110, 900):
        office.write(mode="live", position_cost=cost)
    with pytest.raises(UserError, match="no longer waits"):
        office.roster.confirm("alpha", office.bench.events("unconfirmed")[0].data["token"])
    assert office.config.position_cost == 100
