import asyncio
from contextlib import suppress

import pytest

from feeds.preview import PreviewFeed, Site
from feeds.preview.watcher import Watcher
from feeds.store import PostStore
from tests.standins.mtproto import FakeTelegram
from tests.standins.web_preview import WebPreview


@pytest.fixture
async def telegram(clock):
    fake = FakeTelegram(now=clock.now)
    yield fake
    await fake.close()


@pytest.fixture
def channel(telegram):
    built = telegram.add_channel("calls")
    built.service()
    return built


@pytest.fixture
async def web(telegram):
    async with WebPreview(telegram) as served:
        yield served


@pytest.fixture
async def site(web):
    async with Site(web.url, gap_seconds=0.001) as opened:
        yield opened


@pytest.fixture
def store(db):
    return PostStore(db)


@pytest.fixture
def pinned():
    return []


@pytest.fixture
def poll(site, store, pinned):
    watcher = Watcher(site, store, "@calls", lambda: pinned)

    async def times(count=1):
        for _ in range(count):
            await watcher.poll()

    return times


@pytest.fixture
def news(store, channel):
    return lambda: [(one.number, one.change, one.text) for one in store.arrived_after(channel.id, 0, 999)]


@pytest.fixture
async def run_feed(site, store, db):
    tasks = []

    def start(*references, **options):
        feed = PreviewFeed(site, store, db, poll_seconds=0.02, **options)
        feed.follow(references)
        tasks.append(asyncio.create_task(feed.run()))

    yield start
    for task in tasks:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
