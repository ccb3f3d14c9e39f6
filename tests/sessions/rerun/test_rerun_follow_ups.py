"""Ticks that used a call's numbers and `update_position`, rerun after the trade has ended."""

import pytest

from sessions.audit.verify import verify
from sessions.rerun import Changes, Reruns
from sessions.toolbox.numbers import NOT_IN_POST
from tests.records import decided, started_desk
from tests.rigs import home
from tests.sessions.deciders.test_obedient_model import closes, opens, updates
from tests.standins.messages_api import calls
from tests.waiting import eventually

FOLLOWING = {"levels": "posted", "entries": "ladder", "follow_updates": True}
LADDER = "SOL long\nEntries: 151, 146\nStop: 140\nTargets: 160, 170"
OPEN = opens(post_id=1, entries=[151, 146], stop=140, targets=[160, 170])


async def rerun(rig, tick, *orders):
    """Whether the decision changed, and what each order was told."""
    desk, model = rig.desk, rig.world.model
    model.script(calls(*orders))
    report = await Reruns(desk.workspace, desk.deciders, desk.agent("alpha").definition, Changes()).run(
        [tick]
    )
    return bool(report.changed), [block["content"] for block in model.requests[-1]["messages"][-1]["content"]]


async def end_the_trade(rig):
    rig.desk.close_trade(rig.trades()[0].id)
    await rig.trade("closed")


@pytest.fixture
async def rig(monkeypatch):
    async with started_desk(monkeypatch, decider="claude", heartbeat_minutes=0, **FOLLOWING) as rig:
        rig.world.model.script(OPEN)
        await decided(rig, LADDER)
        await rig.trade("open")
        rig.world.model.script(updates(2, stop=144))
        await decided(rig, "Stop 144 now; 135 was the other idea", reply_to=1)
        await end_the_trade(rig)
        yield rig
        assert len(rig.trades()) == 1 and (await verify(home())).ok


async def test_the_same_orders_change_nothing(rig):
    assert not (await rerun(rig, 1, OPEN))[0]
    assert await rerun(rig, 2, updates(2, stop=144.0)) == (False, ["SOLUSDT updated: stop to 144"])


async def test_other_orders_are_judged_by_the_trade_as_it_then_stood(rig):
    assert await rerun(rig, 1, opens(post_id=1, stop=141)) == (True, [NOT_IN_POST])
    assert await rerun(rig, 2, updates(2, close_percent=50)) == (True, ["SOLUSDT updated: close 50%"])
    changed, (wider,) = await rerun(rig, 2, updates(2, stop=135))
    assert changed and wider.startswith("waits for the owner's Approve")
    _, (_, twice) = await rerun(rig, 2, updates(2, stop=144), updates(2, close_percent=50))
    assert twice == "This post has been obeyed already"
    _, (cancel, again) = await rerun(rig, 2, *[closes(only_unfilled=True)] * 2)
    assert cancel.startswith("entry withdrawn") and again.startswith("Nothing waits")


async def test_the_rules_deciders_ticks_come_out_the_same(monkeypatch):
    async with started_desk(monkeypatch, heartbeat_minutes=0, opposite_call="reverse", **FOLLOWING) as rig:
        await decided(rig, LADDER)
        await rig.trade("open")
        await decided(rig, LADDER.replace("140", "142").replace("146", "147"), number=1)
        await decided(rig, "Cancel the SOL orders")
        await decided(rig, "SOL short")
        await eventually(lambda: [trade.status for trade in rig.trades()] == ["closed", "open"])
        assert rig.trades()[0].stop_loss == 142
        desk = rig.desk
        reruns = Reruns(desk.workspace, desk.deciders, desk.agent("alpha").definition, Changes())
        assert (await reruns.run(reruns.last(9))).summary == "0 of 4 decisions change"
