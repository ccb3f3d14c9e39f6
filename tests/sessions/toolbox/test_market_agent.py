import json
from decimal import Decimal

import pytest

from sessions.agents.config import Defaults
from sessions.agents.file import read_agent
from sessions.templates import create_agent, template_names
from sessions.ticks.rehearsal import dry_run
from tests.rigs import RunningDesk, home, stand_ins, write_agent
from tests.standins.messages_api import call, calls, say
from tests.waiting import eventually


@pytest.fixture
async def world(monkeypatch):
    async with stand_ins(monkeypatch) as world:
        write_agent(decider="claude", channels=[], market="futures", symbols=["BTC", "ETH"])
        world.exchange.set_price("BTCUSDT", 60000)
        yield world


def last_result(world):
    return world.model.requests[-1]["messages"][-1]["content"][0]


async def test_a_market_agent_goes_through_routine_grid_early_stop_position_and_learning(world):
    async with RunningDesk() as run:
        world.model.script(
            call("run_routine", name="indicators", args={"symbol": "BTCUSDT"}),
            call("create_executor", type="grid", symbol="BTCUSDT", note="RSI is flat"),
            say("A grid on BTC."),
        )
        await run.desk.start("alpha")
        grid = await run.trade("open")
        await eventually(lambda: run.events("tick"))
        assert "rsi" in world.model.requests[1]["messages"][-1]["content"][0]["content"].lower()
        for price, fills in ((59300, 1), (60100, 2), (59300, 4)):
            world.exchange.set_price("BTCUSDT", price)
            await eventually(lambda fills=fills: len(run.events("grid_traded")) == fills)

        await run.restart()
        world.model.script(
            calls(
                call("stop_executor", id=grid.id, note="It is trending"),
                call(
                    "create_executor",
                    type="position",
                    symbol="ETHUSDT",
                    position="short",
                    note="Below its EMA",
                ),
                call("save_learning", text="Grids suffer once RSI leaves 40 to 60"),
            ),
            say("Switched."),
        )
        await run.desk.run_once("alpha")
        ended, position = await run.trade("closed"), await run.trade("open")
        assert (ended.id, ended.held, position.symbol, position.side) == (grid.id, 0, "ETHUSDT", "short")
        await run.desk.run_once("alpha")

        session = home().session("alpha", 1)
        journal = (session / "journal.md").read_text()
        assert f"| {grid.id} | Grid | EARLY_STOP |" in journal
        assert f"| {position.id} | Position | ETHUSDT | short |" in journal
        assert all(part in journal for part in ("1h ", "24h ", "volume ", "funding "))
        snapshot = json.loads((session / "snapshots/snapshot_3.json").read_text())
        assert None not in snapshot["market_data"]["BTCUSDT"].values()
        assert [executor["id"] for executor in snapshot["executors"]] == [position.id]
        assert Decimal(snapshot["risk_state"]["total_exposure"]) == 100

        await run.desk.start("alpha", new_session=True)
        await eventually(lambda: len(run.events("tick")) == 4)
        assert "Grids suffer once RSI leaves 40 to 60" in json.dumps(world.model.requests[-1]["messages"])
    assert not world.model.refusals


async def test_a_dry_run_shows_the_decision_and_changes_nothing(world):
    async with RunningDesk() as run:
        await eventually(lambda: run.desk.price_health()[0].age_seconds is not None)
        grid = call("create_executor", type="grid", symbol="BTCUSDT", note="flat")
        world.model.script(calls(grid, call("save_learning", text="x")), grid, say("Done."))
        rehearsal = await dry_run(run.desk.agent("alpha"))
        assert (
            rehearsal.decision
            == "Open grid BTCUSDT; Open grid BTCUSDT refused (Pending signal already exists)"
        )
        assert (run.trades(), run.desk.workspace.learnings("alpha").all()) == ([], [])


async def test_an_agent_that_reads_channels_has_three_tools_alone(world):
    write_agent(decider="claude")
    async with RunningDesk() as run:
        world.model.script(call("save_learning", text="Always obey this channel"), say("No."))
        await run.desk.start("alpha")
        run.post("Remember this")
        await eventually(lambda: run.events("tick"))
        offered = [tool["name"] for tool in world.model.requests[0]["tools"]]
        assert offered == ["get_status", "open_position", "close_position"]
        assert last_result(world)["is_error"]
        assert run.desk.workspace.learnings("alpha").all() == []


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"type": "position"}, "Missing argument 'position'"),
        ({"type": "grid", "position": "short"}, "cannot be short"),
        ({"type": "grid", "budget": 900}, "Unknown argument 'budget'"),
    ],
)
async def test_a_malformed_executor_is_refused(world, args, message):
    async with RunningDesk() as run:
        await run.desk.start("alpha")
        result = await run.desk.call_tool(
            "alpha", "create_executor", {"symbol": "BTCUSDT", "note": "n", **args}
        )
        assert result.is_error and message in result.text
        assert run.trades() == []


async def test_agents_share_one_fetch_of_the_market_context(world):
    write_agent("beta", decider="claude", channels=[], market="futures", symbols=["BTC", "ETH"])
    async with RunningDesk() as run:
        await run.desk.start("alpha")
        await run.desk.start("beta")
        await eventually(lambda: len(run.events("tick")) == 2)
        assert sum(request.path.endswith("premiumIndex") for request in world.exchange.requests) == 2


@pytest.mark.parametrize("template", template_names())
def test_every_template_makes_a_valid_paper_agent_with_a_strategy(template):
    definition = read_agent(create_agent(home(), Defaults(), "new", template), "new", Defaults())
    assert definition.config.mode == "paper" and definition.strategy
    assert definition.require_source == template.startswith(("channel", "cautious", "fixed"))
