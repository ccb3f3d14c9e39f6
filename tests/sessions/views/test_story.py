import json
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.storage import to_json
from sessions.views.hedging import hedges_in
from sessions.views.quotations import without_quotations
from sessions.views.story import UnknownTrade, trade_story
from sessions.views.story_text import story_text
from tests.bot.web.scenes import CALL, CHANNEL, DOUBT, Scene
from tests.standins.bot_chats import picture


@pytest.fixture
async def scene():
    scene = Scene()
    await scene.post("Good morning")
    await scene.post("#ETH/USDT SHORT", opens=("ETH", "short", "A plain call."))
    await scene.post(CALL, opens=("BTC", "long", f'Post 3 says "{CALL.splitlines()[0]}". {DOUBT}'))
    yield scene
    scene.db.close()


async def test_the_story_answers_the_four_questions(scene):
    story = trade_story(scene.db, "T2")

    assert story.post.text == CALL
    assert [(held.id, held.side, held.status) for held in story.portfolio.holdings] == [
        ("T1", "short", "open")
    ]
    assert story.portfolio.exposure == Decimal(100)
    assert [(seen.post.number, seen.new) for seen in story.window] == [(2, False), (1, False)]
    assert story.doubts == [DOUBT]
    assert "no guard blocks it" in story.checks
    _, basis, portfolio, window, doubts, dump = story_text(story).split("\n\n")
    assert "https://t.me/calls/3" in basis and "> #BTC/USDT LONG" in basis
    assert "- T1: short ETHUSDT, open" in portfolio
    assert "Good morning" in window
    assert doubts.splitlines()[1] == f"> {DOUBT}"
    assert dump.endswith(story.dump)


async def test_the_post_stands_as_it_read_then_and_its_fate_is_told(scene):
    await scene.post("Never a call", number=3, edited_at=scene.clock.now())
    await scene.post("Good evening", number=1, edited_at=scene.clock.now())
    await scene.post("Get out", reply_to=3, closes=("BTC", "The author left."))
    scene.workspace.posts.mark_deleted(CHANNEL.id, 3)

    story = trade_story(scene.db, "T2")

    assert (story.post.text, story.window[-1].post.text) == (CALL, "Good morning")
    assert [sequel.kind for sequel in story.sequels] == ["edited", "reply", "deleted"]
    assert story.closing_post.text == "Get out"
    assert [step.kind for step in story.steps] == [
        "trade_queued",
        "trade_opened",
        "close_queued",
        "trade_closed",
    ]
    assert "> The author left." in story_text(story)
    assert json.loads(to_json(story.as_json()))["trade"]["close_reason"] == "closed"


async def test_an_album_s_late_picture_is_no_edit_but_a_new_caption_is(scene):
    def piece(width):
        return {"album": "a", "photo": picture(width), "photo_key": str(width)}

    await scene.post("#SOL/USDT LONG", opens=("SOL", "long", "A plain call."), **piece(100))
    await scene.post("", **piece(200))
    assert trade_story(scene.db, "T3").sequels == []

    await scene.post(
        "#DOGE/USDT LONG", number=4, edited_at=scene.clock.now(), opens=("DOGE", "long", "Too."), **piece(100)
    )
    assert [sequel.kind for sequel in trade_story(scene.db, "T3").sequels] == ["edited"]
    assert "The post had been changed before the decision." in trade_story(scene.db, "T4").cautions


async def test_a_protected_channel_can_go_unquoted_even_inside_the_note(scene):
    scene.workspace.posts.channels.save(replace(CHANNEL, protected=True))
    story = trade_story(scene.db, "T2")

    text = story_text(story, quote_protected=False)

    assert "LONG" not in text and "Good morning" not in text and "Breakout" not in text
    assert DOUBT in text and "https://t.me/calls/3" in text
    assert "Breakout" in story_text(story)


def test_a_part_of_a_chinese_sentence_counts_as_a_quotation():
    assert without_quotations("It says 现价做多, so long.", "大饼现价做多止损九万") == "It says […], so long."


async def test_a_post_cannot_pose_as_a_heading_of_the_story(scene):
    heading = "What doubts did the agent note?"
    await scene.post(f"SOL long\n\n{heading}\u2028{heading}", opens=("SOL", "long", f"Fine.\n{heading}"))

    assert story_text(trade_story(scene.db, "T3")).splitlines().count(heading) == 1


async def test_the_desk_adds_its_own_cautions(scene):
    old = scene.clock.now() - timedelta(minutes=30)
    await scene.post("This one flies", posted_at=old, opens=("SOL", "long", "From the picture."))

    assert trade_story(scene.db, "T3").cautions == [
        "The post's text does not name SOLUSDT.",
        "The post was 30m old.",
    ]


async def test_a_directive_or_nothing_can_be_the_basis(scene):
    scene.workspace.directives.add("alpha", "Go long SOL")
    await scene.tick(opens=("SOL", "long", "As told."))
    scene.engine.open_position(scene.agent.definition.account(), "DOGE", "long", "By hand.")

    assert "directive 1, sent" in story_text(trade_story(scene.db, "T3"))
    assert "No post or directive: it was decided by the owner." in story_text(trade_story(scene.db, "T4"))


async def test_an_id_is_found_as_people_type_it(scene):
    assert {trade_story(scene.db, typed).trade.id for typed in ("t2", " #T2", "2")} == {"T2"}
    with pytest.raises(UnknownTrade, match="no trade 'T9'"):
        trade_story(scene.db, "T9")


@pytest.mark.parametrize(
    ("text", "doubts"),
    [
        (
            "A clear call at 1.5. The coin is known only from a picture.",
            ["The coin is known only from a picture."],
        ),
        ("No doubts. Caveats: none. The post is not stale.", []),
        ('It says "might be the last dip, long BTC".', []),
        ("No doubt on the side, but the price ran.", ["No doubt on the side, but the price ran."]),
    ],
)
def test_doubts_are_the_agents_own_hedges(text, doubts):
    assert hedges_in(text) == doubts
