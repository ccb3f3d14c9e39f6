"""The rules decider follows a call from its first post to its last, and the record verifies."""

from decimal import Decimal

import pytest

from engine.home import Home
from engine.storage import Database
from engine.views.reports import Reports
from feeds.struck import strike
from sessions.audit.verify import verify
from tests.bench import FREE, SOL, AgentBench

CALL = "SOL long, stop 95, targets 110 120"
LADDER = "SOL long\nEntries: 99, 97\nStop: 92\nTargets: 110, 120"


class RulesBench(AgentBench):
    async def follow(self, text, **settings):
        usual = {"decider": "rules", "levels": "posted", "entries": "ladder", "follow_updates": True}
        self.start(home=self.folder, **usual | settings)
        await self.say(text)

    async def say(self, text, **fields):
        self.post(text, **fields)
        await self.work()
        await self.wait(seconds=1)

    @property
    def questions(self):
        return [event.data["reason"] for event in self.events("tick_warning")]


@pytest.fixture
async def bench(clock, tmp_path):
    home = Home(tmp_path / "home")
    home.create()
    db = Database(home.database, clock, durable=False)
    async with RulesBench(db, FREE) as built:
        built.folder = home
        yield built
        built.agent.write_views()
        Reports(db, home.reports).flush()
        verified = await verify(home)
    db.close()
    assert verified.ok, verified


@pytest.mark.parametrize(
    ("text", "reply_to", "stop"),
    [("Move stop to 101", 1, 101), ("SOL: move SL to 98", None, 98), ("Stop to entry", 1, 100)],
)
async def test_a_stop_is_moved(bench, text, reply_to, stop):
    await bench.follow(CALL)
    await bench.price(SOL, 104)
    await bench.say(text, reply_to=reply_to)
    await bench.price(SOL, stop)
    assert (bench.last.close_reason, bench.last.exit_price) == ("stop_loss", stop)


@pytest.mark.parametrize("text", ["If we reach 105 I will move the stop to 99", "TP1 hit, +40% 🚀"])
async def test_a_condition_and_a_boast_change_nothing(bench, text):
    await bench.follow(CALL)
    await bench.say(text, reply_to=1)
    assert (bench.last.stop_loss, bench.last.revisions, bench.last.status) == (95, (), "open")


async def test_without_follow_updates_a_follow_up_changes_nothing(bench):
    await bench.follow(CALL, follow_updates=False)
    await bench.say("Close half and move stop to 98", reply_to=1)
    await bench.say(CALL.replace("95", "97"), number=1)
    assert (bench.last.stop_loss, bench.last.held, len(bench.trades)) == (95, 1, 1)


async def test_a_wider_stop_waits_for_approve(bench):
    await bench.follow(CALL)
    await bench.say("Move stop to 90", reply_to=1)
    assert bench.last.stop_loss == 95
    assert bench.engine.answer_proposal(bench.last.id, approve=True).stop_loss == 90


async def test_half_is_closed_once_and_the_targets_divide_the_rest(bench):
    await bench.follow(CALL)
    await bench.say("Close half", reply_to=1)
    await bench.say("Close half here", reply_to=1, number=2)
    await bench.price(SOL, 110, 120)
    assert [fill.quantity for fill in bench.last.exit_fills] == list(map(Decimal, ("0.5", "0.25", "0.25")))


async def test_new_targets_take_the_place_of_the_old(bench):
    await bench.follow(CALL)
    await bench.say("New targets: 105, 108", reply_to=1)
    await bench.price(SOL, 105, 108)
    assert (bench.last.close_reason, bench.last.exit_price) == ("take_profit", Decimal("106.5"))


async def test_cancelled_entries_leave_what_has_filled(bench):
    await bench.follow(LADDER)
    await bench.price(SOL, 99)
    await bench.say("Cancel the remaining entries", reply_to=1)
    await bench.price(SOL, 96)
    assert (bench.last.status, len(bench.last.entry_fills), bench.last.sold) == ("open", 1, 0)


async def test_an_edit_to_the_calls_own_levels_is_followed(bench):
    await bench.follow(text := LADDER)
    await bench.say(text := text.replace("99, 97", "98, 96"), number=1)
    await bench.price(SOL, 99, 98)
    assert [fill.price for fill in bench.last.entry_fills] == [98]
    await bench.say(text := text.replace("92", "94"), number=1)
    await bench.say(text.replace("110, 120", "105, 115"), number=1)
    assert (bench.last.stop_loss, bench.last.targets, len(bench.trades)) == (94, (105, 115), 1)


async def test_an_edit_is_not_lost_behind_a_second_one(bench):
    await bench.follow(CALL)
    bench.post(CALL.replace("95", "97"), number=1)
    await bench.say(CALL.replace("95", "97") + " 🚀", number=1)
    assert bench.last.stop_loss == 97


async def test_an_edit_of_other_words_does_not_undo_a_follow_up(bench):
    await bench.follow(CALL)
    await bench.say("Move stop to 98", reply_to=1)
    await bench.say(f"{CALL} 🚀", number=1)
    assert (bench.last.stop_loss, bench.last.proposal) == (98, None)


@pytest.mark.parametrize("depth", [1, 12])
async def test_a_follow_up_finds_its_call_through_any_depth_of_replies(bench, depth):
    await bench.follow(CALL.replace("SOL", "ETH"))
    await bench.say(CALL)
    for number in range(2, 2 + depth):
        await bench.say("Going well, though #ETH is slow", reply_to=number)
    await bench.say("Move stop to 98", reply_to=2 + depth)
    assert [trade.stop_loss for trade in bench.trades] == [95, 98]


async def test_of_two_trades_in_a_coin_a_reply_picks_one_and_otherwise_the_owner_is_asked(bench):
    await bench.follow(CALL, max_positions_per_symbol=2)
    await bench.say("SOL long, stop 93, targets 115")
    await bench.say("Move stop to 96", reply_to=1)
    await bench.say("SOL: move stop to 97", reply_to=2)
    for text in ("SOL: move stop to 99", "Move stop to 99", "Close SOL"):
        await bench.say(text)
    assert [(one.status, one.stop_loss) for one in bench.trades] == [("open", 96), ("open", 97)]
    assert len(bench.questions) == 3
    await bench.say("Close it", reply_to=1)
    assert [one.status for one in bench.trades] == ["closed", "open"]


@pytest.mark.parametrize(
    ("opposite_call", "trades"),
    [
        ("skip", [("long", "open")]),
        ("close", [("long", "closed")]),
        ("reverse", [("long", "closed"), ("short", "open")]),
        ("both", [("long", "open"), ("short", "open")]),
    ],
)
async def test_an_opposite_call(bench, opposite_call, trades):
    await bench.follow(CALL, opposite_call=opposite_call)
    await bench.say("SOL short, stop 105, target 90")
    await bench.say("SOL short, stop 105, target 90 🔥", number=2)
    assert [(one.side, one.status) for one in bench.trades] == trades


async def test_a_follow_up_for_one_side_of_a_hedge_leaves_the_other(bench):
    await bench.follow(CALL, opposite_call="both")
    await bench.say("SOL short, stop 105, target 90")
    await bench.say("Move stop to 103", reply_to=2)
    await bench.say("Close the SOL long")
    assert [(one.status, one.stop_loss) for one in bench.trades] == [("closed", 95), ("open", 103)]


async def test_close_all_longs_leaves_the_short_of_a_hedge(bench):
    await bench.follow(CALL, opposite_call="both")
    await bench.say("SOL short, stop 105, target 90")
    await bench.say("Close all longs")
    assert [one.status for one in bench.trades] == ["closed", "open"]


async def test_the_owners_close_of_one_side_leaves_the_other(bench):
    await bench.follow(CALL, opposite_call="both")
    await bench.say("SOL short, stop 105, target 90")
    bench.direct("close the SOL short")
    await bench.work()
    assert [one.status for one in bench.trades] == ["open", "closed"]


@pytest.mark.parametrize("levels", ["fixed", "posted"])
async def test_a_call_with_no_stop_is_skipped_until_an_edit_gives_one(bench, levels):
    await bench.follow("SOL long, target 110", require_stop=True, levels=levels)
    assert not bench.trades and "`require_stop`" in bench.skips[1]
    await bench.say("SOL long, target 110, stop 96", number=1)
    assert bench.last.status == "open"


async def test_a_stop_can_be_sent_to_a_target_of_the_call(bench):
    await bench.follow(CALL)
    await bench.price(SOL, 112)
    await bench.say("Move stop to TP1", reply_to=1)
    assert bench.trades[0].stop_loss == 110


async def test_the_status_leaves_struck_text_out(bench):
    await bench.follow(f"SOL long, stop {strike('90')} 95")
    status = bench.workspace.dumps.get(1).document.text
    assert ("stop [struck out] 95" in status, bench.trades[0].stop_loss) == (True, 95)


@pytest.mark.parametrize(
    ("text", "trades"),
    [
        *((f"#SOL long now{tail}", 1) for tail in (", call 860", ". Number 16.", " (16)", "\nSignal 16")),
        *(
            (text, 0)
            for text in ("SOL long 16", "SOL long now at 16", "SOL long, zone 16-17", "SOL long\nEntry 16")
        ),
    ],
)
async def test_a_number_that_may_be_no_price_does_not_keep_a_fixed_agent_out(bench, text, trades):
    await bench.follow(text, levels="fixed")
    assert len(bench.trades) == trades
