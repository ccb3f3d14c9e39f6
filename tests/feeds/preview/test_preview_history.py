from datetime import timedelta
from itertools import pairwise

import pytest

from feeds.errors import FeedError
from feeds.preview import Site, read_history
from tests.standins.mtproto import picture

DAY = timedelta(days=1)


@pytest.fixture
def read(site, clock, tmp_path):
    async def messages(name="calls", *, days=400, site=site, **options):
        options = {"limit": 999, "photos": False, "now": clock.now(), **options}
        return (await read_history(site, name, tmp_path, since=clock.now() - days * DAY, **options))[1]

    return messages


@pytest.fixture
def daily(channel, clock):
    return [channel.post(f"post {age}", at=clock.now() - age * DAY) for age in range(69, -1, -1)]


async def test_it_pages_back_to_the_day_asked_for_and_shows_progress(read, web, daily):
    shares = []
    assert [one.number for one in await read(days=30, progress=shares.append)] == daily[-31:]
    assert web.paths == ["/s/calls", "/s/calls?before=52"]
    assert shares == [pytest.approx(19 / 30)]


async def test_pages_are_kept_apart_and_a_wait_is_sat_out(read, web, daily):
    web.answers = [None, 503, 429]
    async with Site(web.url, gap_seconds=0.05) as site:
        assert len(await read(site=site)) == 70
    gaps = [later - earlier for (_, earlier), (_, later) in pairwise(web.requests)]
    assert min(gaps) > 0.03 and gaps[2] >= 1


async def test_a_broken_reading_resumes_though_new_posts_have_moved_the_pages(read, web, channel, daily):
    web.answers = [None, None, 403]
    with pytest.raises(FeedError, match=r"status 403.*goes on from there"):
        await read()
    daily.append(channel.post("newer"))
    web.requests.clear()
    assert [one.number for one in await read()] == daily
    assert web.paths == ["/s/calls", "/s/calls?before=53", "/s/calls?before=32", "/s/calls?before=12"]
    web.requests.clear()
    assert [one.number for one in await read()] == daily
    assert web.paths == ["/s/calls"]


async def test_old_and_damaged_pages_of_the_cache_are_read_afresh(read, channel, clock, daily, tmp_path):
    await read()
    next(tmp_path.glob("*/1-*.json")).write_text("{")
    channel.edit(40, "changed")
    found = await read(now=clock.now() + 21 * DAY)
    assert (len(found), found[38].text) == (70, "changed")


async def test_history_goes_on_where_the_link_to_it_has_vanished(read, web, daily):
    web.distort = lambda page: page.replace("data-before", "data-x")
    assert len(await read()) == 70


async def test_an_album_across_two_pages_is_one_post_with_its_pictures(read, channel):
    album = channel.album([picture("red"), picture("blue"), picture("green")], "long BTC")
    for _ in range(18):
        channel.post("filler")
    assert [one.photo for one in (await read())[:3]] == [None] * 3
    found = (await read(photos=True))[:3]
    assert [(one.number, one.album, one.text) for one in found] == [
        (number, "web-2", text) for number, text in zip(album, ["long BTC", "", ""], strict=True)
    ]
    assert len({one.photo for one in found} - {None}) == 3


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1:1/x", "https://cdn4.telesco.pe/x", "file:///x", "http://["]
)
async def test_a_mirrors_page_leads_to_no_other_host(site, address):
    assert await site.picture(address) is None


async def test_a_name_that_cannot_be_read_is_explained(read, web, channel):
    web.withheld.add("calls")
    with pytest.raises(FeedError, match="@calls is a channel with no web preview"):
        await read()
    with pytest.raises(FeedError, match="no public channel named @nobody"):
        await read("nobody")
