"""A real agent and engine on the demo's candles, with a decider that says what the test tells it."""

import html
import re
from datetime import timedelta
from functools import cache

from bot.service.record.moment import open_record
from bot.web.replies import Ask
from feeds.posts import Channel, Message
from sessions.agents.config import AgentConfig, Definition
from sessions.deciders import Outcome
from sessions.replays.demo import demo_series
from sessions.replays.replay import History, Replay

CHANNEL = Channel(-1001234567890, "Calls", "calls")
CALL = "#BTC/USDT LONG\nBreakout above the range"
DOUBT = "The price is far from the posted entry, so this may be late."
series = cache(demo_series)


def page_of(home, clock, page, live=None, query=None, **path):
    with open_record(home, clock, live) as record:
        return page(record, Ask(path, query or {})).body.decode()


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


class Scene:
    def __init__(self, home=None, channel=CHANNEL, **settings):
        definition = Definition("alpha", AgentConfig(decider="rules", **settings), "")
        replay = Replay(definition, series(), History(channel, []), home=home, decider=lambda _: self)
        self.db, self.clock, self.engine = replay.db, replay.clock, replay.engine
        self.workspace, self.agent = replay.workspace, replay.agent
        self.broker = self.engine.brokers("paper", "spot")
        self._channel, self._posts = channel, 0
        self.workspace.posts.channels.save(channel)
        self.wait(hours=30)
        self.agent.start()

    def wait(self, **duration):
        self.broker.advance(self.clock.now() + timedelta(**duration))

    async def post(self, text, *, opens=None, closes=None, says="", **fields):
        self._posts += "number" not in fields
        message = Message(**{"number": self._posts, "posted_at": self.clock.now(), "text": text, **fields})
        self.workspace.posts.add(self._channel.id, message)
        await self.tick(opens=opens, closes=closes, says=says, post_id=message.number)

    async def tick(self, *, opens=None, closes=None, says="", **source):
        self._plan = opens, closes, says, source
        await self.agent.tick("post")
        self.wait(minutes=10)

    async def decide(self, briefing, tools):
        opens, closes, says, source = self._plan
        calls = self.workspace.model_calls
        calls.answered("alpha", calls.sent("alpha", briefing.tick_id, "test-model", b"{}"), 200, b"{}", None)
        if opens:
            args = dict(zip(("symbol", "position", "note"), opens, strict=True))
            assert not (result := await tools.call("open_position", args | source)).is_error, result.text
        if closes:
            await tools.call("close_position", dict(zip(("symbol", "note"), closes, strict=True)))
        return Outcome(says)
