"""Downloads the candles that a folder does not hold yet."""

import asyncio
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.candles.series import CandleSeries
from engine.clock import from_millis, to_millis
from engine.errors import UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.files import write_atomically
from engine.home import Home
from engine.prices import INTERVALS, Market, Prices

CHUNK_CANDLES = 1000  # what the exchange gives in one request
# Our clock may run ahead of the exchange's, so a chunk that has only just ended may still grow.
_SETTLING = timedelta(minutes=10)
_COLUMNS = 6

Chunk = NDArray[np.float64]  # a row for each candle: time, open, high, low, close, volume


class Pace:
    """A long download keeps to half of the exchange's limit, which live orders from this address share."""

    _UNPACED = 60
    _SECONDS_APART = 0.25
    _asked = 0
    _began = 0.0

    async def wait(self) -> None:
        self._began = self._began or time.monotonic()
        self._asked += 1
        turn = self._began + (self._asked - self._UNPACED) * self._SECONDS_APART
        await asyncio.sleep(max(0, turn - time.monotonic()))


def cache_folder(home: Home, exchange: str, market: Market) -> Path:
    """The first release had one exchange, and left its name out. A cache of that time stays in use."""
    unnamed = home.cache / "candles" / market
    return (
        unnamed if exchange == DEFAULT_EXCHANGE and unnamed.is_dir() else unnamed.with_name(exchange) / market
    )


async def fetch_series(
    prices: Prices,
    symbol: str,
    interval: str,
    spans: Sequence[tuple[datetime, datetime]],
    folder: Path,
    now: datetime,
    progress: Callable[[int, int], None] | None = None,
    pace: Pace | None = None,
) -> CandleSeries | None:
    """The closed candles of every chunk that a span touches, or None if there are none.

    `folder` serves one market. `progress` hears how many downloads are done, and of how many.
    """
    if not symbol.isalnum():
        raise UserError(f"{symbol[:40]!r} is not a symbol. Write it as BTCUSDT.")
    step = INTERVALS[interval] // timedelta(milliseconds=1)
    length = step * CHUNK_CANDLES
    last_open = to_millis(now) - step
    paths = {
        start: folder / symbol / interval / f"{start}.npy" for start in _starts(spans, length, last_open)
    }
    chunks = {start: chunk for start, path in paths.items() if (chunk := _load(path)) is not None}
    missing = [start for start in paths if start not in chunks]
    if progress and missing:
        progress(0, len(missing))
    for done, start in enumerate(missing, 1):
        if pace:
            await pace.wait()
        end = from_millis(start + length)
        chunks[start] = await _download(prices, symbol, interval, from_millis(start), min(end, now))
        if end + _SETTLING <= now:
            _save(paths[start], chunks[start])
        if progress:
            progress(done, len(missing))
    rows = np.concatenate([np.empty((0, _COLUMNS)), *(chunks[start] for start in paths)])
    times, *values = rows[rows[:, 0] <= last_open].T.copy()
    return CandleSeries(symbol, step, times.astype(np.int64), *values) if len(times) else None


def _starts(spans: Sequence[tuple[datetime, datetime]], length: int, last_open: int) -> list[int]:
    """Chunks lie on a fixed grid, so that any two runs agree on them."""
    starts: set[int] = set()
    for since, until in spans:
        first, last = to_millis(since), min(to_millis(until), last_open)
        if first <= last:
            starts.update(range(first - first % length, last + 1, length))
    return sorted(starts)


async def _download(prices: Prices, symbol: str, interval: str, start: datetime, end: datetime) -> Chunk:
    rows = [
        (to_millis(candle.opens_at), candle.open, candle.high, candle.low, candle.close, candle.volume)
        for candle in await prices.candles(symbol, interval, start, end)
    ]
    return np.array(rows, dtype=np.float64).reshape(-1, _COLUMNS)


def _load(path: Path) -> Chunk | None:
    """A chunk that is absent or damaged is downloaded again."""
    try:
        with path.open("rb") as file:
            chunk: Chunk = np.lib.format.read_array(file)
    except (OSError, ValueError, EOFError):
        return None
    return chunk if chunk.shape[1:] == (_COLUMNS,) else None


def _save(path: Path, chunk: Chunk) -> None:
    content = BytesIO()
    np.save(content, chunk)
    try:
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise UserError(
            f"Candles cannot be saved in {path.parent}: {error.strerror}. "
            "Check its permissions and free space, then run again to resume."
        ) from error
