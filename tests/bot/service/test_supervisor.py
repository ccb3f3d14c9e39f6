import asyncio

import pytest

from bot.service.supervisor import Supervisor
from tests.bench import events
from tests.waiting import eventually


@pytest.mark.parametrize(
    "error", [OSError("gone"), ExceptionGroup("tasks", [OSError("gone")]), asyncio.CancelledError("gone")]
)
async def test_a_task_that_dies_is_started_again_and_reported_once(db, error):
    supervisor, starts = Supervisor(db, first_pause_seconds=0.001), []

    async def work():
        starts.append(1)
        if len(starts) < 4:
            raise error

    supervisor.start("prices", work)
    await eventually(lambda: len(starts) == 4)
    await supervisor.close()
    assert [event.data for event in events(db, "task_failed")] == [{"task": "prices", "reason": "gone"}]


async def test_closing_waits_for_each_task_to_clean_up(db):
    supervisor, steps = Supervisor(db), []

    async def work():
        try:
            steps.append("began")
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            steps.append("cleaned")

    supervisor.start("prices", work)
    await eventually(lambda: steps)
    await supervisor.close()
    assert (steps, events(db, "task_failed")) == (["began", "cleaned"], [])
