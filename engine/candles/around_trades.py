"""The candles around each trade, kept so that its chart needs no exchange and no candle files."""

import json
from datetime import datetime, timedelta
from decimal import Decimal

from engine.money import exact
from engine.prices import INTERVALS, Candle, Prices
from engine.storage import Database
from engine.trading.executors import Executor

_MOST_CANDLES = 160
_LEAST_MARGIN = timedelta(minutes=45)


async def keep_candles(db: Database, prices: Prices, executor: Executor) -> list[Candle]:
    """Fetches, stores and returns them. Raises MarketDataError."""
    now = db.clock.now()
    began, ended = executor.created_at, executor.closed_at or now
    margin = max((ended - began) / 4, _LEAST_MARGIN)
    start, end = began - margin, min(ended + margin, now)
    interval = next((name for name, span in INTERVALS.items() if (end - start) / span <= _MOST_CANDLES), "1d")
    candles = await prices.candles(executor.symbol, interval, start, end)
    rows = [
        [one.opens_at, one.closes_at, *map(exact, (one.open, one.high, one.low, one.close, one.volume))]
        for one in candles
    ]
    if rows:
        db.execute("INSERT OR REPLACE INTO trade_candles VALUES (?, ?)", executor.id, rows)
    return candles


def kept_candles(db: Database, trade_id: str) -> list[Candle]:
    rows = json.loads(db.value("SELECT candles FROM trade_candles WHERE trade_id = ?", trade_id) or "[]")
    return [
        Candle(datetime.fromisoformat(opens), datetime.fromisoformat(closes), *map(Decimal, values))
        for opens, closes, *values in rows
    ]
