import asyncio
from contextlib import suppress

import pytest

from sessions.deciders import DeciderError
from sessions.ticks.runner import Runner
from tests.bench import FREE, AgentBench


@pytest.fixture
async def bench(db):
    async with AgentBench(db, FREE) as built:
        built.runner = Runner(built.start())
        running = asyncio.create_task(built.runner.run())
        yield built
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


async def ticks_after(bench, *, news=False, **duration):
    """The runner waits in real time, so it is woken once the clock has moved."""
    await bench.wait(**duration)
    bench.runner.wake(news=news)
    for _ in range(50):
        await asyncio.sleep(0)
    return len(bench.script.briefings)


async def test_a_burst_shares_one_tick_and_an_idle_agent_runs_none(bench):
    for text in ("one", "two", "three"):
        bench.post(text)
    assert [await ticks_after(bench), await ticks_after(bench, hours=5)] == [1, 1]


async def test_an_agent_runs_one_tick_at_a_time(bench):
    released = asyncio.Event()
    bench.script.scripts.append([released.wait])
    bench.post("one")
    await ticks_after(bench)
    bench.post("two")
    by_hand = asyncio.create_task(bench.runner.tick_now())
    assert await ticks_after(bench, news=True) == 1
    released.set()
    assert (await by_hand).number == await ticks_after(bench) == 2


async def test_the_rest_of_an_album_is_waited_for(bench):
    bench.post("caption", album="a")
    assert [await ticks_after(bench), await ticks_after(bench, seconds=1)] == [0, 1]


async def test_failures_back_off_and_alert_once(bench):
    bench.script.scripts.extend([[DeciderError("down")], [RuntimeError("a bug")], [DeciderError("down")]])
    bench.post("one")
    counts = [await ticks_after(bench, seconds=seconds) for seconds in (0, 0.9, 0.1, 1.9, 0.1, 3.9, 0.1, 999)]
    assert counts == [1, 1, 2, 2, 3, 3, 4, 4]
    assert [len(bench.events(kind)) for kind in ("agent_failing", "agent_recovered")] == [1, 1]


async def test_retries_that_cost_money_are_few_and_the_post_stays(bench):
    bench.script.scripts.extend([[DeciderError("cut off", billed=True)]] * 9)
    bench.post("one")
    assert [await ticks_after(bench, minutes=5) for _ in range(5)] == [1, 2, 3, 3, 3]
    assert (bench.agent.due(), bench.events("agent_failing")[0].data["reason"]) == ("post", "cut off")
    assert await ticks_after(bench, news=True) == 4


async def test_news_that_arrives_during_a_failing_tick_does_not_wait_out_the_back_off(bench):
    async def directive_arrives():
        bench.direct("close BTC")
        bench.runner.wake(news=True)

    cut_off = DeciderError("cut off", billed=True)
    bench.script.scripts.extend([[cut_off], [cut_off], [directive_arrives, cut_off]])
    bench.post("one")
    for _ in range(4):
        await ticks_after(bench, seconds=5)
    assert len(bench.events("directive_answered")) == 1


async def test_a_post_that_the_model_will_not_read_cannot_silence_the_agent(bench):
    async def refuse_poison():
        if "poison" in bench.status:
            raise DeciderError("refused", billed=True, refused=True)

    bench.script.scripts.extend([[refuse_poison]] * 20)
    bench.post("poison")
    for _ in range(6):
        await ticks_after(bench, seconds=30)
    assert bench.agent.due() is None
    assert bench.events("posts_withheld")[0].data["links"] == ["https://t.me/calls/1"]
