import json
from pathlib import Path

import pytest

from engine.errors import UserError
from sessions.audit.verify import verify
from sessions.rerun import Changes, Reruns
from tests.records import command, decided, photo, started_desk
from tests.rigs import home, write_agent
from tests.standins.messages_api import call, calls, failure, say

BTC = {"symbol": "BTCUSDT", "position": "long", "note": "The post says so."}


def reruns(rig, **changes):
    desk = rig.desk
    return Reruns(desk.workspace, desk.deciders, desk.agent("alpha").definition, Changes(**changes))


def replies(rig):
    return [block["content"] for block in rig.world.model.requests[-1]["messages"][-1]["content"]]


@pytest.fixture
async def rig(monkeypatch):
    """One tick, in which the model opened BTC."""
    async with started_desk(monkeypatch, decider="claude", strategy="Follow calls.", effort="low") as rig:
        rig.desk.workspace.directives.add_rule("alpha", "No weekends")
        rig.world.model.script(call("open_position", **BTC))
        await decided(rig, "BTC long, and ETH long 比特币", photo=photo(1), photo_key="a")
        await rig.trade("open")
        yield rig


async def test_with_no_change_the_requests_are_the_stored_ones_whatever_has_changed_since(rig):
    model, calls_made = rig.world.model, rig.desk.workspace.model_calls
    write_agent(decider="claude", strategy="Never trade.", model="claude-opus-5-6")
    rig.desk.refresh()
    spent, usage = calls_made.spend_today("alpha"), calls_made.usage(1)
    model.script(call("open_position", **BTC | {"symbol": "btc", "note": "In other words."}))
    report = await reruns(rig).run([1])
    assert model.raw_requests[2] == model.raw_requests[0] == calls_made.get(3).request
    assert replies(rig) == ["long queued: 100 USD at market, TP/SL engine-owned"]
    assert report.summary == "0 of 1 decisions change" and len(rig.trades()) == 1
    assert calls_made.spend_today("alpha") - spent == report.cost > 0 and calls_made.usage(1) == usage
    assert (await verify(home())).ok


async def test_new_calls_are_judged_by_the_ticks_state_and_not_by_todays(rig):
    await rig.desk.call_tool("alpha", "open_position", BTC | {"symbol": "ETH"})
    rig.desk.pause("alpha")
    opens = [call("open_position", **BTC | {"symbol": coin}) for coin in ("ETH", "ETH", "SOL", "XRP")]
    rig.world.model.script(calls(*opens, call("close_position", symbol="BTC", note="Out.")))
    trades = rig.desk.db.value("SELECT count(*) FROM executors")
    (changed,) = (await reruns(rig, rule="Prefer ETH").run([1])).changed
    assert replies(rig) == [
        "long queued: 100 USD at market, TP/SL engine-owned",
        "Pending signal already exists",
        "No fresh post or directive backs this entry",
        "Symbol is not live-enabled",
        "No open position for this symbol",
    ]
    assert changed.before == "Open long BTCUSDT" and changed.after.startswith("Open long ETHUSDT;")
    assert rig.world.model.requests[-1]["system"][0]["text"].endswith("\n\n- No weekends\n- Prefer ETH")
    assert len(rig.trades()) == trades and not rig.trades()[0].closing
    assert len(rig.desk.workspace.directives.standing("alpha")) == 1


async def test_a_recorded_entry_that_needed_a_close_first_is_not_granted_without_it(rig):
    short = call("open_position", **BTC | {"position": "short"})
    rig.world.model.script(calls(call("close_position", symbol="BTC", note="Flip."), short))
    await decided(rig, "Flip BTC to short")
    rig.world.model.script(short)
    assert (await reruns(rig).run([2])).changed
    assert replies(rig) == ["Duplicate open rejected"]


async def test_the_command_shows_the_cost_first_and_works_with_the_desk_up_or_down(rig, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *args: None)  # the command runs in a thread here
    model = rig.world.model
    await decided(rig, "Good morning")
    sent = len(model.requests)
    declined = await command("rerun", "alpha", "--last", "40", stdin="n\n")
    assert "2 ticks costs about" in declined.err and declined.code == 1 and len(model.requests) == sent
    Path("new.md").write_text("---\nmode: live\n---\r\nBe timid.", encoding="utf-8-sig")
    options = ("--model", "claude-haiku-5-5", "--strategy", "new.md")
    up = await command("rerun", "alpha", "--last", "40", *options, stdin="y\n")
    assert "1 of 2 decisions change" in up.out and "Then: Open long BTCUSDT\n  Now:  Hold" in up.out
    assert model.requests[-1]["model"] == "claude-haiku-5-5"
    prompt = model.requests[-1]["system"][0]["text"]
    assert prompt.endswith("## Strategy\n\nBe timid.\n\n## Standing rules\n\n- No weekends")
    await rig.__aexit__()
    down = await command("rerun", "alpha", "--tick", "1", "--session", "1", "--yes", "--json")
    assert json.loads(down.out)["changed"] == 1 and model.raw_requests[-1] == model.raw_requests[0]
    home().agent_file("alpha").unlink()  # as in a replay's home
    assert "has no tick 9" in (await command("rerun", "alpha", "--tick", "9")).err
    assert (await verify(home())).ok


async def test_a_failed_call_is_not_a_changed_decision_and_the_budget_binds(rig):
    rig.world.model.script(failure(400))
    report = await reruns(rig).run([1, 1])
    assert report.summary == "1 of 1 decisions change; 1 more could not be rerun"
    write_agent(decider="claude", daily_model_budget="0.001")
    rig.desk.refresh()
    with pytest.raises(UserError, match="raise daily_model_budget"):
        reruns(rig).estimate([1])


async def test_rules_ticks_rerun_for_nothing_on_their_own_positions_or_with_a_model(monkeypatch):
    async with started_desk(monkeypatch) as rig:
        await decided(rig, "#BTC LONG now")
        await rig.trade("open")
        await decided(rig, "Close BTC now", reply_to=1)
        await rig.trade("closed")
        await decided(rig, "Close BTC now please")
        rig.desk.inject_directive("alpha", "short ETH")
        await rig.trade("open")
        again = reruns(rig)
        estimate = again.estimate(again.last(40))
        report = await again.run(estimate.tick_ids)
        assert estimate.summary == "Rerunning 4 ticks costs nothing." and not report.changed
        decisions = ["Open long BTCUSDT", "Close BTCUSDT", "Hold", "Open short ETHUSDT"]
        assert [tick.after for tick in report.ticks] == decisions
        with pytest.raises(UserError, match="--model"):
            reruns(rig, rule="No shorts").estimate([1])
        rig.world.model.default = say("I would wait.")
        by_model = reruns(rig, model="claude-sonnet-5-6")
        assert by_model.estimate(estimate.tick_ids).cost > 0
        assert (await by_model.run(estimate.tick_ids)).summary == "3 of 4 decisions change"
