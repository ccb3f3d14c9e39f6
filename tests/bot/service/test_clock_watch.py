from bot.service.clock_watch import ClockWatch
from engine.errors import MarketDataError


def told(db):
    return [event.data.get("reason", event.kind) for event in db.events_after(0, -1)]


async def test_a_clock_that_is_off_is_told_once_and_again_when_it_is_right(db, clock):
    async def true_time():
        return clock.steady()

    watch = ClockWatch(db, true_time)
    await watch.look()
    assert told(db) == []
    clock.step(hours=-2)
    await watch.look()
    await ClockWatch(db, true_time).look()
    [reason] = told(db)
    assert "clock is 2h slow" in reason
    clock.step(hours=2)
    await watch.look()
    assert told(db)[1:] == ["clock_right"]


async def test_a_step_is_told_also_when_the_exchange_cannot_be_asked(db, clock):
    async def unreachable():
        raise MarketDataError("down")

    watch = ClockWatch(db, unreachable)
    await watch.look()
    clock.step(minutes=5)
    await watch.look()
    assert "clock is 5m fast" in told(db)[0]
