import html
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feeds.errors import FeedError
from feeds.exports import read_export
from feeds.exports.files import MAX_EXPORT_BYTES
from feeds.posts import Channel, Message

AT = datetime(2025, 7, 1, 9, tzinfo=UTC)
FOLDER = Path("export")


def write(name, text):
    path = FOLDER / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def record(number, text="", seconds=0, **more):
    stamp = str(int(AT.timestamp()) + seconds)
    local = "2025-07-01T12:00:00"
    return {"id": number, "type": "message", "date": local, "date_unixtime": stamp, "text": text} | more


def old_record(number, date, **more):
    return {"id": number, "type": "message", "date": date, "text": "hello"} | more


def chat(*records, name="Calls", kind="public_channel", number=77):
    return {"name": name, "type": kind, "id": number, "messages": list(records)}


def read_json(root, **options):
    return read_export(write("result.json", json.dumps(root)), **options)


def block(number, text="hello", date="01.07.2025 12:00:00 UTC+03:00", extra=""):
    return (
        f'<div class="message default clearfix" id="message{number}">\n <div class="body">\n'
        f'  <div class="pull_right date details" title="{date}">\n12:00\n  </div>\n'
        f'  <div class="from_name">\nCalls\n  </div>\n{extra}  <div class="text">\n{text}\n  </div>\n'
        '  <div class="signature details">\nAdmin\n  </div>\n </div>\n</div>\n'
    )


def page(*blocks, title="Calls"):
    return (
        f'<html><body><div class="page_header"><div class="text bold">\n{title} \n</div></div>\n'
        '<div class="history"><div class="message service" id="message-1"><div class="body details">\n'
        f"1 July 2025\n</div></div>{''.join(blocks)}</div></body></html>"
    )


def test_posts_come_oldest_first_without_service_messages():
    text = ["Long ", {"type": "bold", "text": "BTC"}, ""]
    edited = {"edited_unixtime": str(int(AT.timestamp()) + 90), "reply_to_message_id": 2}
    pin, unsupported = record(1, type="service", photo="a.jpg"), {"id": 4, "type": "unsupported"}
    export = read_json(chat(record(3, "Close", 60, **edited), pin, record(2, text), unsupported))
    assert export.channel == Channel(-1000000000077, "Calls")
    assert export.messages == [
        Message(2, AT, "Long BTC"),
        Message(3, AT + timedelta(minutes=1), "Close", reply_to=2, edited_at=AT + timedelta(seconds=90)),
    ]


@pytest.mark.parametrize("given_path", [FOLDER, FOLDER / "ChatExport", FOLDER / "ChatExport/result.json"])
def test_the_file_or_its_folder_is_read_even_with_a_bom_and_crlf(given_path):
    write(
        "ChatExport/result.json", "\ufeff" + json.dumps(chat(record(1, "é")), indent=1).replace("\n", "\r\n")
    )
    assert read_export(given_path).messages == [Message(1, AT, "é")]


def test_an_export_that_another_tool_saved_again_is_the_same():
    export = read_json(chat(record("1", "a", type="Message ", reply_to_message_id="0"), number=77.0))
    assert (export.channel.id, export.messages) == (-1000000000077, [Message(1, AT, "a")])


def test_half_a_character_in_a_title_is_replaced():
    assert read_json(chat(record(1), name="Calls \ud83d")).channel.title == "Calls ?"


def test_local_times_ask_for_a_zone():
    write("old/messages.html", page(block(1, date="01.07.2025 12:00:00")))
    write("result.json", json.dumps(chat(old_record(1, "2025-07-01T12:00:00"))))
    for path in (FOLDER, FOLDER / "old"):
        with pytest.raises(FeedError, match="--timezone"):
            read_export(path)
        assert read_export(path, timezone="+3").messages == [Message(1, AT, "hello")]


@pytest.mark.parametrize(
    ("zone", "local"),
    [
        ("europe/berlin", "11:00"),
        ("UTC", "09:00"),
        ("+05:30", "14:30"),
        ("GMT-4", "05:00"),
        ("-0330", "05:30"),
    ],
)
def test_a_zone_is_a_name_or_an_offset(zone, local):
    export = read_json(chat(old_record(1, f"2025-07-01T{local}:00")), timezone=zone)
    assert export.messages[0].posted_at == AT


@pytest.mark.parametrize("zone", ["Mars/Base", "+25", "Europe"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(FeedError, match="is not a time zone"):
        read_json(chat(record(1)), timezone=zone)


def test_exact_times_ignore_the_zone():
    assert read_json(chat(record(1)), timezone="Asia/Tokyo").messages[0].posted_at == AT


def test_the_order_of_posts_settles_the_hour_that_repeats():
    records = [old_record(n, f"2025-10-26T02:{minute}:00") for n, minute in enumerate((40, 10, 50), 1)]
    export = read_json(chat(*records), timezone="Europe/Berlin")
    assert [f"{each.posted_at:%H:%M}" for each in export.messages] == ["00:40", "01:10", "01:50"]


def test_an_old_export_has_its_true_id_and_no_edits_from_1970():
    old = old_record(1, "2025-07-01T09:00:00", edited="1970-01-01T03:00:00")
    export = read_json(chat(old, number=2**33 + 77), timezone="+3")
    assert (export.channel.id, export.messages[0].edited_at) == (-1000000000077, None)


def test_a_reply_to_another_chat_is_not_a_reply():
    replies = [record(n, reply_to_message_id=1, reply_to_peer_id=f"channel{n}") for n in (77, 78)]
    assert [each.reply_to for each in read_json(chat(*replies)).messages] == [1, None]


def test_a_rich_message_is_flattened():
    def plain(text):
        return {"type": "plain", "text": text}

    joined = {"type": "concat", "text": [plain("Long "), {"type": "bold", "text": plain("BTC")}]}
    blocks = [
        {"type": "heading", "text": joined},
        {"type": "photo", "photo": "a.jpg", "caption": {"text": plain("Chart"), "credit": {"type": "empty"}}},
        {"type": "list", "items": [{"content": "text", "text": plain("Target 110")}]},
        {"type": "table", "rows": [{"cells": [{"text": plain("Stop")}, {"text": plain("90")}]}]},
    ]
    (message,) = read_json(chat(record(1, None, rich_message={"blocks": blocks}))).messages
    assert (message.text, message.photo_key) == ("Long BTC\nChart\nTarget 110\nStop 90", "export-1")


def test_pictures_of_one_moment_with_one_caption_are_an_album():
    posts = [("a", 0), ("", 0), ("", 1), ("b", 2), ("c", 2)]
    records = [record(n, text, seconds, photo="a.jpg") for n, (text, seconds) in enumerate(posts, 1)]
    messages = read_json(chat(*records, record(6, "", 2))).messages
    assert [each.album for each in messages] == ["export-1", "export-1", None, None, None, None]


def test_a_picture_is_loaded_on_demand_and_only_from_inside_the_folder():
    outside = Path("outside.jpg")
    outside.write_bytes(b"private")
    write("photos/a.jpg", b"picture").with_name("link.jpg").symlink_to(outside.resolve())
    paths = [
        "../outside.jpg",
        str(outside.resolve()),
        "photos/link.jpg",
        "photos",
        "(File not included.)",
        "\0",
    ]
    records = [record(n, photo=path) for n, path in enumerate(["photos/a.jpg", *paths], 2)]
    export = read_json(chat(record(1, file="photos/a.jpg", mime_type="image/jpeg"), *records))
    assert all(each.photo is None and each.photo_key for each in export.messages)
    assert [export.photo(each) for each in export.messages] == [b"picture"] * 2 + [None] * len(paths)


FRIEND = chat(record(1, "private"), name="Friend", kind="personal_chat", number=5)
ACCOUNT = {
    "chats": {"list": [FRIEND, chat(record(1, "first"))]},
    "left_chats": {"list": [chat(record(1, "second"), name="🚀 Moon Calls", number=88)]},
}


@pytest.mark.parametrize(
    ("choice", "text"),
    [("calls", "first"), ("moon", "second"), ("88", "second"), ("-1000000000077", "first")],
)
def test_a_chat_of_an_account_is_picked_by_name_or_id(choice, text):
    assert read_json(ACCOUNT, chat=choice).messages[0].text == text


@pytest.mark.parametrize("choice", [None, "Sun"])
def test_an_account_lists_its_channels_but_not_its_private_chats(choice):
    with pytest.raises(FeedError, match=r"--chat ID:\n  77  'Calls'\n  88  '🚀 Moon Calls'$"):
        read_json(ACCOUNT, chat=choice)


def test_an_account_with_one_channel_needs_no_choice():
    assert read_json({"chats": ACCOUNT["chats"]}).channel.title == "Calls"


@pytest.mark.parametrize("given_path", [FOLDER, FOLDER / "messages2.html"])
def test_all_html_pages_are_read(given_path):
    reply = '<div class="reply_to details">In reply to <a href="{}">this message</a></div>'
    forwarded = (
        '<div class="from_name">Other <span class="date details" title="01.01.2020 00:00:00"></span></div>'
    )
    photo = '<div class="media_wrap"><a class="photo_wrap" href="photos/a.jpg"><img/></a></div>'
    write("photos/a.jpg", b"picture")
    write(
        "messages.html", page(block(1, "Long <strong>BTC</strong><br><br>a &lt; b", extra=forwarded + photo))
    )
    write("messages2.html", page(block(2, extra=reply.format("messages.html#go_to_message1"))))
    write("messages10.html", page(block(3, extra=reply.format("https://t.me/other/1"))))
    export = read_export(given_path)
    assert export.messages == [
        Message(1, AT, "Long BTC\n\na < b", photo_key="export-1"),
        Message(2, AT, "hello", reply_to=1),
        Message(3, AT, "hello"),
    ]
    assert (export.channel.title, export.photo(export.messages[0])) == ("Calls", b"picture")


@pytest.mark.parametrize(("zone", "hour"), [(None, 10), ("Asia/Tokyo", 10), ("Europe/Berlin", 9)])
def test_a_named_zone_corrects_a_winter_offset_on_a_summer_time(zone, hour):
    path = write("messages.html", page(block(1, date="01.07.2025 11:00:00 UTC+01:00")))
    assert read_export(path, timezone=zone).messages[0].posted_at.hour == hour


def test_a_chat_is_picked_from_an_account_in_html():
    write("export_results.html", "<html></html>")
    write("chats/chat_01/messages.html", page(block(1, "private"), title="Friend"))
    write("chats/chat_02/photos/a.jpg", b"picture")
    photo = '<a class="photo_wrap" href="../../chats/chat_02/photos/a.jpg"></a>'
    write("chats/chat_02/messages.html", page(block(1, extra=photo)))
    with pytest.raises(FeedError, match="chat_02  'Calls'"):
        read_export(FOLDER)
    export = read_export(FOLDER, chat="Calls")
    assert export.photo(export.messages[0]) == b"picture"


REFUSED = {
    "line 1: the JSON is damaged or cut short": ("result.json", json.dumps(chat(record(1)))[:-9]),
    "is not a Telegram Desktop export": ("result.json", "[" * 100_000),
    "no `messages` or `chats` list": ("result.json", "{}"),
    "has no posts": ("result.json", json.dumps(chat())),
    "entry 2 of `messages`: `id` is 'x'": ("result.json", json.dumps(chat(record(1), record("x")))),
    "`type` is 'post'": ("result.json", json.dumps(chat(record(1, type="post")))),
    "`date` is 'noon'": ("result.json", json.dumps(chat(old_record(1, "noon")))),
    "not laid out as a message": ("result.json", json.dumps(chat("text"))),
    "two different messages with id 1": ("result.json", json.dumps(chat(record(1, "a"), record(1, "b")))),
    "too large for a message id": ("result.json", json.dumps(chat(record(1, reply_to_message_id=10**30)))),
    "is not UTF-8": ("result.json", "{}".encode("utf-16")),
    "is cut short": ("messages.html", page(block(1))[:-30]),
    "is not a chat": ("messages.html", "<html><![x Hello</html>"),
    "message 1 is '01.01.0001": ("messages.html", page(block(1, date="01.01.0001 00:00:00 UTC+03:00"))),
    "the time of message 1 is '31.02.2025": ("messages.html", page(block(1, date="31.02.2025 12:00:00"))),
    "Unpack it": ("export.zip", b"PK"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_broken_export_is_refused_with_its_cause(message):
    path = write(*REFUSED[message])
    with pytest.raises(FeedError) as refusal:
        read_export(path)
    assert message in str(refusal.value)
    assert str(path) in str(refusal.value)


def test_a_path_without_an_export_is_explained():
    with pytest.raises(FeedError, match="export cannot be read"):
        read_export(FOLDER)
    write("notes.md", "")
    with pytest.raises(FeedError, match=r"has no result\.json or messages\.html"):
        read_export(FOLDER)


@pytest.mark.parametrize("name", ["result.json", "messages.html"])
def test_an_export_past_the_limit_is_refused(name):
    with write(name, "").open("wb") as file:
        file.truncate(MAX_EXPORT_BYTES + 1)
    with pytest.raises(FeedError, match="the limit is 200 MB"):
        read_export(FOLDER)


texts = st.lists(st.sampled_from([*"aЯ多🚀 \n<>&\"'\\", "</div>", "&amp;"])).map(
    lambda parts: "".join(parts).strip()
)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(texts, min_size=1, max_size=4), st.integers(-12, 14))
def test_json_and_html_give_back_the_posts_that_were_written(posts, offset):
    written = [Message(n, AT + timedelta(hours=n), text) for n, text in enumerate(posts, 1)]
    records = [record(each.number, list(each.text), each.number * 3600) for each in written]
    blocks = [
        block(
            each.number,
            html.escape(each.text).replace("\n", "<br>"),
            f"{each.posted_at + timedelta(hours=offset):%d.%m.%Y %H:%M:%S} UTC{offset:+03}:00",
        )
        for each in written
    ]
    assert read_json(chat(*records)).messages == written
    assert read_export(write("messages.html", page(*blocks))).messages == written


@pytest.mark.parametrize(
    ("name", "posts", "pictures", "replies"),
    [
        ("bitnada-crypto-pt-2021", 1619, 0, 0),
        ("fx-signals-2020", 812, 173, 410),
        ("public-channel-2024", 389, 2, 0),
        ("finance-channel-html-2025", 115, 107, 0),
    ],
)
def test_real_exports_are_read(real_data, name, posts, pictures, replies):
    messages = read_export(real_data / "exports" / name, timezone="UTC").messages
    assert len(messages) == posts
    assert sum(bool(each.photo_key) for each in messages) == pictures
    assert sum(bool(each.reply_to) for each in messages) == replies


@pytest.mark.parametrize(
    ("written", "text"),
    [(r"a\x0Cb\x00c\x1B", "a\x0cb\x00c\x1b"), (r"C:\\x0C", r"C:\x0C"), (r"a\\\x0Bb", "a\\\x0bb")],
)
def test_control_characters_are_read_as_telegram_writes_them(written, text):
    path = write("result.json", json.dumps(chat(record(1, "HERE"))).replace("HERE", written))
    assert read_export(path).messages[0].text == text
