import asyncio

from bot.telegram.transport.chat_queues import ChatQueues


async def test_a_job_that_steps_aside_is_overtaken_and_any_other_keeps_its_place():
    order, stopped = [], asyncio.Event()

    async def ordinary(_):
        await asyncio.sleep(0.01)
        order.append("ordinary")

    async def slow(step_aside):
        step_aside()
        await stopped.wait()
        order.append("slow")

    async def stop(_):
        order.append("stop")
        stopped.set()

    async with asyncio.timeout(20), asyncio.TaskGroup() as tasks:
        lanes = ChatQueues(tasks)
        for job in (ordinary, slow, stop):
            lanes.add(7, job, patience_seconds=None)
    assert order == ["ordinary", "stop", "slow"]
