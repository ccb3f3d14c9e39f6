"""What every front end gets from the service, with no bot running."""

import pytest

from engine.errors import UserError
from tests.rigs import RunningDesk, stand_ins, write_agent
from tests.waiting import eventually


@pytest.fixture
async def running(monkeypatch, clock):
    async with stand_ins(monkeypatch, clock):
        write_agent()
        async with RunningDesk(clock) as built:
            yield built


async def test_the_health_watcher_runs_with_no_bot(running, clock):
    await eventually(lambda: running.desk.db.recall("lookout:day"))
    clock.advance(days=1)
    assert len(await eventually(lambda: running.events("day_ended"))) == 1


@pytest.mark.parametrize(
    "halt",
    [
        lambda desk: desk.stop("alpha"),
        lambda desk: desk.pause_unless_stopped("alpha"),
        lambda desk: desk.close_all(),
    ],
)
async def test_a_halt_from_any_front_end_outranks_a_waiting_confirm(running, halt):
    tokens = running.desk.tokens
    untouched, waiting = tokens.issue("start", "alpha"), tokens.issue("start", "alpha")
    assert tokens.take(untouched).current
    halt(running.desk)
    assert not tokens.take(waiting).current


async def test_edits_are_saved_and_in_force_at_once(running):
    desk = running.desk
    desk.set_setting("alpha", "stop_loss_pct", "3")
    desk.set_channels("alpha", [])
    desk.set_strategy("alpha", "Only BTC.")
    desk.set_strategy("alpha", "No shorts.", add=True)
    definition = desk.agent("alpha").definition
    assert (definition.config.stop_loss_pct, definition.require_source) == (3, True)
    assert (list(definition.channels), definition.strategy) == ([], "Only BTC.\n\nNo shorts.")
    assert "stop_loss_pct: 3" in desk.agent_file("alpha")


async def test_an_open_position_is_neither_moved_to_another_mode_nor_rejected(running):
    desk = running.desk
    await desk.start("alpha")
    running.post("BTC long")
    trade, before = await running.trade("open"), desk.agent_file("alpha")
    with pytest.raises(UserError, match="mode cannot change while positions are open"):
        desk.set_setting("alpha", "mode", "live")
    assert desk.agent_file("alpha") == before
    assert not desk.reject(trade.id)
    assert not desk.trade(trade.id).closing
