"""Keeps each trade's candles up to date while the desk runs."""

import asyncio
import logging

from engine.candles.around_trades import keep_candles
from engine.clock.waiting import set_within
from engine.errors import MarketDataError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.risk.gate import Engine
from engine.storage import Event, kinds

log = logging.getLogger(__name__)
_REFRESH_SECONDS = 300


class ChartKeeper:
    def __init__(self, engine: Engine, exchange: str = DEFAULT_EXCHANGE) -> None:
        self._engine = engine
        self._exchange = exchange
        self._due: set[str] = set()
        self._changed = asyncio.Event()
        engine.db.subscribe(self._on_event)

    async def run(self) -> None:
        engine = self._engine
        while True:
            self._changed.clear()
            for trade_id in list(self._due):
                executor = engine.ledger.get(trade_id)
                try:
                    await keep_candles(engine.db, engine.prices(executor), executor)
                except MarketDataError as error:
                    log.info("The chart of %s will be fetched later: %s", trade_id, error)
                    break
                if engine.ledger.get(trade_id).status == executor.status:
                    self._due.discard(trade_id)
            if not await set_within(self._changed, _REFRESH_SECONDS):
                self._due.update(one.id for one in engine.ledger.active() if one.exchange == self._exchange)

    def _on_event(self, event: Event) -> None:
        if event.kind in ("trade_opened", "trade_closed"):
            trade = self._engine.ledger.get(event.facts(kinds.TradeNews).trade_id)
            if trade.exchange == self._exchange:
                self._due.add(trade.id)
                self._changed.set()
