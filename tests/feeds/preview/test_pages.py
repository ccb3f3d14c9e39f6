import json
from datetime import datetime

import pytest

from feeds.errors import FeedError
from feeds.preview.page import read_page
from feeds.struck import strike


@pytest.fixture
def saved(real_data):
    return lambda name: (real_data / "web_preview" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name", ["durov", "aurum_eng", "aurum_eng_before", "infoscape_test", "ztb_qaz_truncated"]
)
def test_real_pages_read_as_labelled(saved, name):
    html, expected = saved(f"{name}.html"), json.loads(saved("expected.json"))[f"{name}.html"]
    if name.endswith("truncated"):
        with pytest.raises(FeedError, match="cut short"):
            read_page(html, name)
        html = html[: html.rindex('<div class="tgme_widget_message_wrap')] + "</html>"
        expected.pop()
    assert [
        (b.number, b.posted_at, b.text[:40], b.reply_to, b.edited, sum(bool(p.picture_url) for p in b.parts))
        for b in read_page(html, name).blocks
    ] == [
        (e["id"], datetime.fromisoformat(e["date"]), e["text"], e["reply_to"], e["edited"], e["photos"])
        for e in expected
    ]


def test_a_real_page_gives_the_channels_id_and_its_albums_numbers(saved):
    page = read_page(saved("aurum_eng.html"), "aurum_eng")
    assert (page.channel.id, page.channel.label) == (-1002206852301, "@aurum_eng")
    assert [part.number for part in page.blocks[4].parts] == [3586, 3587, 3588]
    assert (len(page.numbers), page.has_older, page.has_newer) == (20, True, False)
    assert not read_page(saved("infoscape_test.html"), "x").blocks[0].readable


@pytest.mark.parametrize(("name", "said"), [("group", "is a group"), ("unknown_name", "no public channel")])
def test_real_landing_pages_are_told_apart(saved, name, said):
    with pytest.raises(FeedError, match=said):
        read_page(saved(f"landing_{name}.html"), "name")


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("a &lt;b&gt; &#036;5<br/>c", "a <b> $5\nc"),
        ("SL <s>1<b>2</b></s> 3", f"SL {strike('12')} 3"),
        ("a<blockquote>b<br/><i>c</i></blockquote>d", "a\nb\nc\nd"),
        ("<tg-spoiler>long</tg-spoiler><!-- no --> BTC", "long BTC"),
        ('<a href="https://t.me/calls/9?single">see</a>', "see"),
    ],
)
def test_markup_becomes_the_text_that_an_account_gets(web, channel, markup, text):
    channel.post("WORDS")
    page = read_page(web.page(channel).replace("WORDS", markup), "calls")
    assert (page.blocks[-1].text, page.numbers) == (text, {1, 2})


def test_a_reply_to_another_channel_and_a_signature_mislead_nothing(web, channel):
    channel.post("close", reply_to=77)
    html = web.page(channel).replace("calls/77", "other/77")
    html = html.replace('_meta">', '_meta"><span class="tgme_widget_message_from_author">edited</span>')
    block = read_page(html, "calls").blocks[-1]
    assert (block.reply_to, block.edited, block.signature) == (None, False, "edited")
