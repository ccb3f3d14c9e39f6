import pytest

from feeds.account import AccountFeed, close_client, make_client
from feeds.posts import CHANNEL_ID_OFFSET
from tests.bot.telegram.phone import open_phone
from tests.bot.telegram.rig import connected, running
from tests.rigs import CHANNEL, home, write_agent
from tests.standins.binance.exchange import KEY, SECRET
from tests.standins.mtproto import FakeTelegram
from tests.waiting import eventually


@pytest.fixture
async def telegram(clock):
    async with connected(clock) as api:
        yield api


@pytest.fixture
def owner(telegram):
    return telegram.user(7)


@pytest.fixture
def live_keys(monkeypatch):
    monkeypatch.setenv("BINANCE_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_API_SECRET", SECRET)
    monkeypatch.setenv("SIGNALDESK_ALLOW_LIVE", "true")


@pytest.fixture
async def phone(monkeypatch, clock):
    write_agent()
    async with open_phone(monkeypatch, clock) as phone:
        yield phone


@pytest.fixture
async def account(phone, clock):
    """The owner's account behind the real Telethon client. It reads `.calls` for the desk."""
    fake, desk = FakeTelegram(now=clock.now), phone.desk
    fake.calls = fake.add_channel("calls", title=CHANNEL.title, bare_id=-CHANNEL.id - CHANNEL_ID_OFFSET)
    client = fake.attach(make_client(home().telegram_session, fake.account.api_id, fake.account.api_hash))
    desk.account_feed = AccountFeed(
        client,
        desk.workspace.posts,
        desk.db,
        poll_seconds=0.05,
        pinned=desk.posts_behind_positions,
        authors=desk.named_authors,
    )
    desk.add_feed(desk.account_feed.follow)
    async with running(desk.account_feed):
        await eventually(lambda: desk.workspace.posts.channels.cursor(CHANNEL.id) is not None)
        yield fake
    await close_client(client)
    await fake.close()
