import asyncio

import pytest

from engine.errors import UserError
from tests.bench import BTC
from tests.rigs import RunningDesk, home, stand_ins, write_agent
from tests.standins.messages_api import call, failure, reply, say
from tests.waiting import eventually


@pytest.fixture
async def world(monkeypatch, clock):
    async with stand_ins(monkeypatch, clock) as built:
        yield built


@pytest.fixture
async def running(world, clock):
    write_agent()
    async with RunningDesk(clock) as built:
        await built.desk.start("alpha")
        yield built


async def opened(running):
    running.post("BTC long")
    return await running.trade("open")


async def test_with_the_websocket_down_rest_prices_fill_an_entry_and_its_exit(world, running, clock):
    world.exchange.websockets_down()
    assert (await opened(running)).entry_price == 60060
    clock.advance(seconds=1)
    world.exchange.set_price(BTC, 61000)
    await eventually(lambda: running.desk.engine.price(running.trades()[0]) == 61000)
    running.desk.close_all()
    assert (await running.trade("closed")).exit_price == 60939
    assert running.desk.agent("alpha").state == "paused"
    assert running.events("symbols_dropped")[0].data["symbols"] == ["HYPEUSDT", "FARTCOINUSDT"]
    await eventually(lambda: "EARLY_STOP" in (home().session("alpha", 1) / "journal.md").read_text("utf-8"))


async def test_a_stop_that_was_hit_while_the_desk_was_down_is_settled(world, running, clock):
    await opened(running)
    await running.__aexit__()
    for price in (60000, 56000, 60000):
        clock.advance(minutes=2, seconds=10)
        world.exchange.set_price(BTC, price)
    await running.__aenter__()
    trade = await running.trade("closed")
    assert (trade.close_reason, trade.closed_at.minute) == ("stop_loss", 5)


async def test_the_loss_that_leaves_an_agent_flat_counts_on_its_own_day(world, running, clock):
    await opened(running)
    world.exchange.set_price(BTC, 24000)
    await running.trade("closed")
    clock.advance(days=1)
    assert running.desk.risk("alpha").daily_pnl == 0
    assert [event.data["block"]["guard"] for event in running.events("guard_blocked")] == ["daily_loss"]


async def test_broken_and_keyless_live_agents_stop_no_other_and_edits_apply_by_themselves(running):
    write_agent("broken", capitol=5)
    write_agent("real", mode="live")
    await running.restart()
    for name in ("broken", "real"):
        with pytest.raises(UserError):
            await running.desk.start(name, confirmed=True)
    write_agent(position_cost=40)
    await eventually(lambda: running.events("settings_changed"))
    assert ((await opened(running)).cost, running.events("task_failed")) == (40, [])


async def test_stop_ends_a_model_call_in_flight_and_the_post_is_kept(world, running):
    released = asyncio.Event()

    async def slowly(body):
        await released.wait()
        return call("open_position", symbol=BTC, position="long", note="late")

    write_agent(decider="claude")
    running.desk.refresh()
    world.model.script(slowly)
    running.post("BTC long")
    await eventually(lambda: world.model.requests)
    running.desk.stop("alpha")
    await eventually(lambda: running.events("tick_failed"))
    released.set()
    await running.desk.start("alpha")
    await eventually(lambda: running.events("tick"))
    assert (running.trades(), [skip.data["post_id"] for skip in running.events("skip")]) == ([], [1])


async def test_a_restart_retries_a_failed_tick_at_once(world, running):
    write_agent(decider="claude")
    running.desk.refresh()
    world.model.script(failure(500, should_retry=False))
    running.desk.inject_directive("alpha", "mind the gap")
    await eventually(lambda: running.events("agent_failing"))
    await running.restart()
    await eventually(lambda: running.events("directive_answered"))
    assert ["mind the gap" in str(request) for request in world.model.requests] == [True, True]


async def test_a_second_desk_on_the_same_home_is_refused(running):
    with pytest.raises(UserError, match="already running"):
        await RunningDesk().__aenter__()
    assert (home().data / "bridge.json").exists()
    assert home().data.stat().st_mode & 0o777 == 0o700


async def test_a_stop_during_the_preflight_outranks_the_start(monkeypatch):
    async with stand_ins(monkeypatch):
        write_agent(mode="demo")
        async with RunningDesk() as run:

            async def preflight(account):
                run.desk.stop("alpha")
                return []

            monkeypatch.setattr(run.desk.markets, "preflight", preflight)
            with pytest.raises(UserError, match="stopped during the checks"):
                await run.desk.start("alpha")
            assert run.desk.agent("alpha").state == "stopped"


@pytest.mark.parametrize("in_history", [False, True])
async def test_a_post_that_the_model_refuses_does_not_hide_the_exit_beside_it(monkeypatch, in_history):
    def answer(request):
        if "POISON" in str(request["messages"][0]):
            return reply([], stop_reason="refusal")
        if len(request["messages"]) == 1 and "close BTC now" in str(request["messages"][0]):
            return call("close_position", symbol=BTC, note="the exit")
        return say("Done.")

    monkeypatch.setattr("sessions.ticks.runner._FIRST_BACKOFF_SECONDS", 0.01)
    async with stand_ins(monkeypatch) as world:
        write_agent(decider="claude")
        world.model.default = answer
        async with RunningDesk() as run:
            if in_history:
                run.post("POISON")
            await run.desk.start("alpha")
            await eventually(lambda: run.desk.price_health()[0].age_seconds is not None)
            await run.desk.call_tool(
                "alpha", "open_position", {"symbol": BTC, "position": "long", "note": "n"}
            )
            await run.trade("open")
            if not in_history:
                run.post("POISON")
            run.post("close BTC now")
            assert (await run.trade("closed")).close_note == "the exit"
            withheld = [event.data["links"] for event in run.events("posts_withheld")]
            assert withheld == ([] if in_history else [["https://t.me/calls/1"]])
