"""A self-hosted Bot API server names files by their place on its disk."""

from types import SimpleNamespace

import pytest
from aiogram.client.telegram import PRODUCTION

from feeds.bot_files import download
from feeds.bot_source import BotFeed
from feeds.store import PostStore
from tests.bot.telegram.conftest import telegram as telegram
from tests.feeds.test_bot_source import deliver, following_calls, widths


async def test_a_picture_is_read_from_the_servers_disk(telegram, db, tmp_path):
    telegram.local_folder, store = tmp_path, PostStore(db)
    channel = telegram.channel(username="calls")
    channel.post("chart", photo=[1280])
    await deliver(telegram, following_calls(BotFeed(telegram.bot, store)))
    assert widths(db, store.get(channel.id, 1)) == [1280]


@pytest.mark.parametrize(
    ("self_hosted", "place", "content"),
    [
        (True, "{token}/note", b"on disk"),
        (False, "{token}/note", b"fetched"),
        (True, "{token}/absent", b"fetched"),
        (True, "note", b"fetched"),
        (True, "{token}/../note", b"fetched"),
    ],
)
async def test_only_a_self_hosted_servers_own_folder_is_read(telegram, tmp_path, self_hosted, place, content):
    (tmp_path / telegram.token).mkdir()
    for folder in (tmp_path, tmp_path / telegram.token):
        (folder / "note").write_bytes(b"on disk")

    async def get_file(_):
        return SimpleNamespace(file_path=str(tmp_path / place.format(token=telegram.token)))

    async def download_file(_, into, timeout):
        into.write(b"fetched")

    session = telegram.bot.session if self_hosted else SimpleNamespace(api=PRODUCTION)
    bot = SimpleNamespace(
        token=telegram.token, session=session, get_file=get_file, download_file=download_file
    )
    assert await download(bot, "file") == content
