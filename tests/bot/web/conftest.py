import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import pytest

from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.home import Home
from sessions.agents.config import AgentConfig, Definition
from sessions.replays.demo import demo_history
from sessions.replays.replay import Replay
from sessions.verdict.store import save_verdict
from tests.bot.web.scenes import series
from tests.sessions.verdict.channels import verdict_on


def finished(work):
    # In a thread, since this one's event loop belongs to the tests.
    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, work).result()


@pytest.fixture(scope="session")
def verdict():
    return finished(verdict_on(demo_history(series()), series()))


@pytest.fixture(scope="session")
def verdict_path(demo_home, verdict):
    return f"/verdicts/{save_verdict(demo_home, verdict).stem}"


@pytest.fixture(scope="session")
def demo_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("demo"))

    async def replay():
        definition = Definition("demo", AgentConfig(decider="rules"), "")
        with closing(Replay(definition, series(), demo_history(series()), home=home)) as run:
            await run.run()

    finished(replay())
    return home


@pytest.fixture
async def client(demo_home):
    async with serve_viewer(demo_home, Access()) as url, aiohttp.ClientSession(url) as session:
        yield session
