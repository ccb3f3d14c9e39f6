import json
from datetime import UTC, datetime, timedelta

import pytest
from aiogram.types import Message as BotMessage
from telethon import types

from feeds.account.messages import to_message
from feeds.bot_content import text_of
from feeds.exports import read_export
from feeds.posts import Channel, Message
from feeds.reader import numbers_in, read
from feeds.store import PostStore
from feeds.struck import standing, strike

AT = datetime(2026, 3, 2, 12, tzinfo=UTC)
HEAD, OLD, TAIL = "🚀 SOL long 150, SL ", "146 now", " 148"
PLAIN, STRUCK = HEAD + OLD + TAIL, HEAD + strike(OLD) + TAIL
SPAN = {"offset": len(HEAD) + 1, "length": len(OLD)}  # the rocket is two UTF-16 units
RUNS = [HEAD, {"type": "strikethrough", "text": OLD}, TAIL]


def from_bot(**content):
    message = {"message_id": 1, "date": AT, "chat": {"id": -1001, "type": "channel"}}
    return text_of(BotMessage.model_validate(message | content))


def from_account(text, **content):
    return to_message(types.Message(1, types.PeerChannel(1), AT, text, **content)).text


def test_the_bot_keeps_strike_through():
    entities = [{"type": "bold", "offset": 3, "length": 3}, {"type": "strikethrough", **SPAN}]
    assert from_bot(text=PLAIN, entities=entities) == STRUCK
    assert from_bot(caption=PLAIN, caption_entities=entities) == STRUCK
    assert from_bot(rich_message={"blocks": [{"type": "paragraph", "text": RUNS}]}) == STRUCK


def test_the_account_keeps_strike_through():
    entities = [types.MessageEntityBold(3, 3), types.MessageEntityStrike(**SPAN)]
    assert from_account(PLAIN, entities=entities) == STRUCK
    runs = [types.TextPlain(HEAD), types.TextStrike(types.TextPlain(OLD)), types.TextPlain(TAIL)]
    rich = types.RichMessage([types.PageBlockParagraph(types.TextConcat(runs))], [], [])
    assert from_account("", rich_message=rich) == STRUCK


def test_exports_keep_strike_through(tmp_path):
    record = {"id": 1, "date": "2026-03-02T12:00:00", "date_unixtime": "1772452800", "text": RUNS}
    (tmp_path / "result.json").write_text(json.dumps({"id": 1, "messages": [record]}))
    assert read_export(tmp_path / "result.json").messages[0].text == STRUCK

    texts = (f"{HEAD}<s><b>146</b> now</s>{TAIL}", "<s>never closed", "next")
    blocks = (
        f'<div class="message" id="message{number}"><div class="date" title="02.03.2026 12:00:00 UTC+00:00">'
        f'</div><div class="text">{text}</div></div>'
        for number, text in enumerate(texts, 1)
    )
    (tmp_path / "messages.html").write_text(f'<div class="history">{"".join(blocks)}</div>', encoding="utf-8")
    messages = read_export(tmp_path / "messages.html").messages
    assert [message.text for message in messages] == [STRUCK, strike("never closed"), "next"]


def test_struck_text_is_not_read():
    assert standing(STRUCK).split() == (HEAD + TAIL).split()
    assert read(STRUCK).calls[0].stop == 148
    assert numbers_in(STRUCK) == {150, 148}
    assert read(strike("SOL long 150, SL 146")).kind == "noise"


def test_a_struck_call_still_tells_which_trade_a_cancel_means():
    call = strike("SOL long 150, SL 146")
    assert read(f"{call}\nCancelled").cancels == read("Cancelled", call).cancels == ("SOLUSDT",)


@pytest.mark.parametrize(
    ("again", "is_an_edit"),
    [
        ({}, False),
        ({"edited_at": AT + timedelta(hours=1), "edit_hidden": True}, False),
        ({"edited_at": AT + timedelta(hours=1)}, True),
    ],
)
def test_strike_through_is_an_edit_only_when_the_author_has_just_made_it(db, again, is_an_edit):
    store, channel = PostStore(db), Channel(-1001500000001, "Signals")
    store.channels.save(channel)
    store.add(channel.id, Message(1, AT, PLAIN))

    store.add(channel.id, Message(1, AT, STRUCK, **again))
    store.add(channel.id, Message(1, AT, STRUCK, edited_at=AT + timedelta(hours=2)))

    assert [post.text for post in store.versions(channel.id, 1)] == [PLAIN, *[STRUCK] * is_an_edit]
