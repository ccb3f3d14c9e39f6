"""Judges each running agent's record once a day, and tells the owner when it turns to avoid."""

import asyncio
import importlib
import logging
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from engine.errors import MarketDataError, UserError
from engine.storage import kinds

if TYPE_CHECKING:
    from bot.service.runtime import Runtime

log = logging.getLogger(__name__)
_LOOK_SECONDS = 300
_EVERY, _AFTER_A_FAILURE = timedelta(days=1), timedelta(hours=1)
_LEAST_TRADES = 20  # as the verdict's, whose module is too heavy to load for agents that have fewer


class VerdictWatch:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime, self._db = runtime, runtime.db

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await self.look()

    async def look(self) -> None:
        for name, agent in list(self._runtime.roster.agents.items()):
            if agent.state == "running":
                await self._judge_if_due(name, agent.definition.config.mode)

    async def _judge_if_due(self, name: str, mode: str) -> None:
        key, now = f"verdict_watch:{name}:{mode}", self._db.clock.now()
        due, judged, answer = self._db.recall(key) or (now.isoformat(), 0, None)
        if now < datetime.fromisoformat(due):
            return
        sql = "SELECT count(*) FROM executors WHERE agent = ? AND mode = ? AND status = 'closed'"
        trades = await self._runtime.read(lambda db: db.value(sql, name, mode))
        if trades < _LEAST_TRADES or trades == judged:
            return
        in_desk = await asyncio.to_thread(importlib.import_module, "bot.service.history.in_desk")
        try:
            verdict = await in_desk.verdict_for(self._runtime, name, keep_if=("avoid",))
        except (UserError, MarketDataError) as error:
            log.warning("The daily verdict on %s will be tried again: %s", name, error)
            self._db.remember(key, [now + _AFTER_A_FAILURE, judged, answer])
            return
        with self._db.transaction():
            self._db.remember(key, [now + _EVERY, trades, verdict.verdict])
            if verdict.verdict == "avoid" != answer:
                self._db.announce(
                    kinds.Trouble("verdict_avoid", f"{verdict.reason} {verdict.next_step}"), name
                )
