"""Watches for what no single event tells, and records each finding once, also across restarts."""

import asyncio
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from engine.clock import start_of_day
from engine.exchanges.registry import EXCHANGES
from engine.storage import kinds
from engine.symbols import same_coin
from engine.trading.executors import Executor
from engine.trading.terms import on_exchange
from feeds.posts import Post
from feeds.reader import read

if TYPE_CHECKING:
    from bot.service.runtime import Runtime

# Channels often delete a post only to send it again.
REPOST_GRACE = timedelta(seconds=20)
PRICES_DOWN_AFTER = timedelta(minutes=2)


class HealthWatch:
    def __init__(self, desk: "Runtime") -> None:
        self._desk = desk
        self._db = desk.db
        self._posts = desk.workspace.posts
        self._unpriced_since: dict[str, datetime] = {}  # by exchange

    async def run(self, every_seconds: float) -> None:
        while True:
            self.look()
            await asyncio.sleep(every_seconds)

    def look(self) -> None:
        with self._db.transaction():
            for trade in self._desk.engine.ledger.active():
                self._look_at_source(trade)
            for exchange in EXCHANGES:
                self._look_at_prices(exchange)
            self._look_at_date()
            self._look_at_groups()

    def _prices_turned(self, exchange: str, *, down: bool) -> bool:
        key = on_exchange("lookout:prices_down", exchange)
        if self._db.recall(key, False) == down:
            return False
        self._db.remember(key, down)
        return True

    def _look_at_groups(self) -> None:
        for name, agent in self._desk.roster.agents.items():
            for reference in () if agent.definition.config.authors else agent.definition.channels:
                group = self._posts.channels.find(reference)
                if group and group.group and not self._db.recall(key := f"lookout:group:{name}:{group.id}"):
                    self._db.remember(key, True)
                    self._db.record("group_followed", name, channel=reference)

    def _look_at_date(self) -> None:
        today, known = start_of_day(self._db.clock.now()), self._db.recall("lookout:day")
        if known is None or datetime.fromisoformat(known) < today:
            self._db.remember("lookout:day", today)
            if known:
                self._db.record("day_ended", day=known)

    def _look_at_prices(self, exchange: str) -> None:
        engine, now = self._desk.engine, self._db.clock.now()
        held = (one for one in engine.ledger.active() if one.status == "open" and one.exchange == exchange)
        unpriced = sorted({trade.symbol for trade in held if engine.prices(trade).stale(trade.symbol)})
        if not unpriced:
            self._unpriced_since.pop(exchange, None)
            if self._prices_turned(exchange, down=False):
                self._db.announce(kinds.Happened("prices_back"))
            return
        since = self._unpriced_since.setdefault(exchange, now)
        if now - since >= PRICES_DOWN_AFTER and self._prices_turned(exchange, down=True):
            self._db.announce(kinds.Gap("prices_down", since, symbols=unpriced))

    def _look_at_source(self, trade: Executor) -> None:
        if trade.closing or trade.source is None or not trade.source.version_id:
            return
        key = f"lookout:source:{trade.id}"
        before = self._posts.version(self._db.recall(key, trade.source.version_id))
        after = self._successor(before)
        if after is None or after.version_id == before.version_id:
            return
        self._db.remember(key, after.version_id)
        # A repost carries its own copy of the picture, and the same words.
        image_gone = after.number == before.number and not set(before.images) <= set(after.images)
        if after.change == "deleted" or image_gone or before.text.split() != after.text.split():
            self._db.announce(
                kinds.SourceChanged(
                    trade_id=trade.id,
                    change="deleted" if after.change == "deleted" else "edited",
                    before=before.version_id,
                    after=after.version_id,
                    image_gone=image_gone,
                    flipped_to=self._flipped_to(trade, after),
                ),
                trade.agent,
            )

    def _successor(self, post: Post) -> Post | None:
        """What the post has become. None while it is deleted and may yet be reposted."""
        latest = self._posts.get(post.channel.id, post.number)
        if latest is None or latest.change != "deleted":
            return latest
        copies = [
            *self._posts.reposts(post.channel.id, post.original_number),
            self._posts.get(post.channel.id, post.original_number),
        ]
        if standing := next((copy for copy in copies if copy and copy.change != "deleted"), None):
            return standing
        return latest if self._db.clock.now() - latest.seen_at >= REPOST_GRACE else None

    def _flipped_to(self, trade: Executor, post: Post) -> str | None:
        agent = self._desk.roster.agents.get(trade.agent)
        reading = read(post.text, aliases=agent.definition.config.aliases if agent else {})
        sides = {call.side for call in reading.calls if same_coin(call.symbol, trade.symbol)}
        return None if reading.kind != "entry" or trade.side in sides else next(iter(sides), None)
