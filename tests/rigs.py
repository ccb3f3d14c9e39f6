"""A desk against stand-ins: in this process, or as a real `signaldesk run`."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.app import open_desk
from bot.settings import load_settings
from engine.exchanges.registry import EXCHANGES
from engine.home import Home
from feeds.posts import Message
from tests.bench import CHANNEL, agent_text, events
from tests.standins.binance import KEY, SECRET
from tests.standins.exchanges import ExchangesSimulator
from tests.standins.messages_api import MessagesApi
from tests.waiting import eventually

ROOT = Path(__file__).parent.parent
MODEL_KEY = "sk-ant-test-0123456789"


def home():
    return Home(Path(os.environ["SIGNALDESK_HOME"]))


def write_agent(name="alpha", strategy="", **settings):
    settings = {"decider": "rules", "channels": ["@calls"], **settings}
    path = home().agent_file(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(agent_text(strategy, **settings), encoding="utf-8")
    return path


@dataclass
class World:
    exchange: ExchangesSimulator
    model: MessagesApi


@asynccontextmanager
async def stand_ins(monkeypatch, clock=None):
    """Starts the exchanges and the model, and points the settings at them."""
    async with ExchangesSimulator(clock) as exchange, MessagesApi(key=MODEL_KEY) as model:
        monkeypatch.setenv("EXCHANGE_URL", exchange.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", MODEL_KEY)
        monkeypatch.setenv("CC_MCP_PORT", "0")
        monkeypatch.setenv("SIGNALDESK_WEB_PORT", "0")
        yield World(exchange, model)


def set_keys(monkeypatch, exchanges, name, *, demo=False):
    books = exchanges.of[name]
    books.demo = demo
    keys = getattr(books, "keys", (KEY, SECRET))
    for variable, key in zip(EXCHANGES[name].key_names(demo=demo), keys, strict=True):
        monkeypatch.setenv(variable, key)
    return keys


class RunningDesk:
    """The real desk in this process, with no feed: `post` stores a post as a feed would."""

    def __init__(self, clock=None):
        self._clock = clock
        self._stack = AsyncExitStack()
        self._posts = 0

    async def __aenter__(self):
        self.desk = await self._stack.enter_async_context(open_desk(load_settings(), self._clock))
        self.desk.workspace.posts.channels.save(CHANNEL)
        return self

    async def __aexit__(self, *error):
        await self._stack.aclose()

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    def post(self, text, **fields):
        self._posts += 1
        message = Message(
            **{"number": self._posts, "posted_at": self.desk.db.clock.now(), "text": text, **fields}
        )
        return self.desk.workspace.posts.add(CHANNEL.id, message)

    def trades(self, status=None):
        return [trade for trade in self.desk.engine.ledger.everything() if status in (None, trade.status)]

    def events(self, kind):
        return events(self.desk.db, kind)

    async def trade(self, status):
        """Waits for a trade in this status, and returns the newest."""
        return (await eventually(lambda: self.trades(status)))[-1]


@dataclass
class Finished:
    code: int
    out: str
    err: str


async def spawn(*args, module="bot", env=None, **streams):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    return await asyncio.create_subprocess_exec(
        sys.executable, "-m", module, *map(str, args), env=environment, **streams
    )


async def signaldesk(*args, stdin="", **options):
    """Runs a command to its end, in a process of its own."""
    pipe = asyncio.subprocess.PIPE
    process = await spawn(*args, stdin=pipe, stdout=pipe, stderr=pipe, **options)
    out, err = await process.communicate(stdin.encode())
    return Finished(process.returncode, out.decode(), err.decode())


@asynccontextmanager
async def desk_process(**options):
    """`signaldesk run`, ended with kill -9. Its output is added to desk.log in the working folder."""
    address = home().data / "bridge.json"
    address.unlink(missing_ok=True)
    with open("desk.log", "ab") as log:
        process = await spawn("run", stdout=log, stderr=log, **options)
    try:
        await eventually(lambda: address.exists() or process.returncode is not None, 90)
        assert process.returncode is None, Path("desk.log").read_text()
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
