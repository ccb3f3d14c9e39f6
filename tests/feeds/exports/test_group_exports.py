import json

import pytest

from feeds.errors import FeedError
from feeds.exports import read_export
from feeds.voices import Voices, author_reference, narrowed

GROUP = 1500


def said(number, sender, name="Bea", **fields):
    fields = {
        "type": "message",
        "text": f"text {number}",
        "date_unixtime": str(1735722000 + number),
        **fields,
    }
    return {"id": number, "from": name, "from_id": sender, **fields}


@pytest.fixture
def counted(tmp_path):
    def numbers(messages, *authors, topics=None, kind="private_supergroup"):
        path = tmp_path / "result.json"
        path.write_text(json.dumps({"name": "Club", "type": kind, "id": GROUP, "messages": messages}))
        export = read_export(path)
        voices = Voices(tuple(map(author_reference, authors or ["admins"])), {"@club": topics})
        return [(one.number, one.reply_to) for one in narrowed(export.channel, export.messages, voices)[1]]

    return numbers


def test_by_default_only_the_group_and_its_channel_count(counted):
    messages = [
        said(1, f"channel{GROUP}"),
        said(2, "channel7", forwarded_from="Calls", saved_from="Calls"),
        said(3, "channel8", "Club", forwarded_from="Calls"),
        said(4, "user5", "admins", forwarded_from="Calls", saved_from="Calls"),
    ]
    assert counted(messages) == [(1, None), (2, None)]
    assert counted(messages, "user5", "channel8") == [(3, None), (4, None)]
    assert len(counted(messages, kind="public_channel")) == 4


def test_an_export_that_cannot_tell_the_admins_lists_whom_to_name(counted):
    messages = [said(1, "user5"), said(2, "user5"), said(3, "user6", "Eve")]
    with pytest.raises(FeedError, match=r"(?s)who is an admin.*`authors`.*5  'Bea', messages: 2.*6  'Eve'"):
        counted(messages)
    assert counted(messages, 5) == counted(messages, "Bea") == [(1, None), (2, None)]
    with pytest.raises(FeedError, match="Several members are called 'Bea'"):
        counted([*messages, said(4, "user7")], "Bea")


@pytest.mark.parametrize("with_its_start", [True, False])
def test_a_topic_is_read_alone_and_its_messages_are_no_replies(counted, with_its_start):
    start = [said(2, "user5", type="service", action="topic_created", title="Calls")] * with_its_start
    messages = [
        *start,
        said(3, "user5", reply_to_message_id=2),
        said(4, "user5"),
        said(5, "user5", reply_to_message_id=3),
    ]
    assert counted(messages, 5, topics=(2,)) == [(3, None), (5, 3)]
    if with_its_start:
        assert counted(messages, 5) == [(3, None), (4, None), (5, 3)]
        assert counted(messages, 5, topics=(1,)) == [(4, None)]
        with pytest.raises(FeedError, match="no message in topic 9"):
            counted(messages, 5, topics=(9,))


def test_a_members_picture_in_the_same_second_joins_no_album(tmp_path):
    same = {"date_unixtime": "1735722000", "photo": "photos/1.jpg"}
    messages = [said(1, "user5", text="", **same), said(2, "user6", **same)]
    (tmp_path / "result.json").write_text(json.dumps({"type": "public_supergroup", "messages": messages}))
    assert [one.album for one in read_export(tmp_path).messages] == [None, None]


def test_an_html_export_goes_by_the_senders_name_and_not_by_a_forwards(tmp_path):
    def block(number, inner):
        date = '<div class="date" title="01.01.2025 09:00:00 UTC+00:00"></div>'
        return (
            f'<div class="message default" id="message{number}"><div class="body">{date}{inner}</div></div>'
        )

    bea, text = (
        '<div class="from_name">\nBea <span class="details">via @bot</span></div>',
        '<div class="text">a</div>',
    )
    in_topic = '<div class="reply_to details"><a href="#go_to_message1">this</a></div>'
    blocks = [
        '<div class="message service" id="message1"><div>Bea created topic «A»</div></div>',
        block(2, bea + in_topic + text),
        block(3, text),
        block(4, f'<div class="from_name">Eve</div><div class="forwarded body">{bea}{text}</div>'),
        block(5, f'<div class="forwarded body">{bea}{text}</div>'),
    ]
    (tmp_path / "messages.html").write_text(f'<div class="history">{"".join(blocks)}</div>', encoding="utf-8")
    export = read_export(tmp_path)
    _, kept = narrowed(export.channel, export.messages, Voices(("Bea",)))
    assert [(one.number, one.topic, one.reply_to) for one in kept] == [(2, 1, None), (3, 1, None)]
    with pytest.raises(FeedError, match="'Eve'"):
        narrowed(export.channel, export.messages, Voices())
