import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import pytest
import pytest_asyncio

from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.home import Home
from sessions.agents.config import AgentConfig, Definition
from sessions.choosing.results import Comparison, Echo, Ranked, Tuning
from sessions.replays.demo import demo_history
from sessions.replays.replay import Replay
from sessions.verdict.results import PerCall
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
def comparison():
    ranked = [
        Ranked("Good <b>", "@good", "follow", "posted", 80, PerCall(1.5, 0.4, 2.6)),
        Ranked("Silent", "@silent", "too_early", "fixed", 0, PerCall(0, 0, 0)),
    ]
    return Comparison(ranked, [Echo("Silent", "Good <b>", 9, 0.5, 30)], "Follow Good, on paper first.")


@pytest.fixture(scope="session")
def tuning(verdict):
    gain, loss, unknown = PerCall(0.3, -0.7, 1.4), PerCall(-0.6, -1.4, 0.2), PerCall(9, -100, 100)
    return Tuning(
        *(384, {"stop_loss_pct": 8, "trailing_stop_pct": None}, gain, loss, False, False),
        *("It loses on the later calls.", "Put no money on these settings.", loss, gain, unknown),
        *([], 198, 200, verdict.until, {}, "Tuned <b>"),
    )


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


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    from tests.bot.web.browsing import open_chromium  # the other tests need not load Playwright

    async with open_chromium() as chromium:
        yield chromium
