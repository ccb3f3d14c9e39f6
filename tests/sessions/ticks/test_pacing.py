import asyncio

from sessions.ticks.pacing import TickPacer


async def test_other_work_gets_the_loop_between_any_two_stretches_of_a_burst():
    take_turn, order = TickPacer(), []

    async def stretch():
        await take_turn()
        order.append("tick")

    async def prices():
        while True:
            order.append("price")
            await asyncio.sleep(0)

    listening = asyncio.create_task(prices())
    await asyncio.gather(*(stretch() for _ in range(20)))
    listening.cancel()
    assert order.count("tick") == 20
    assert "tick tick" not in " ".join(order)
