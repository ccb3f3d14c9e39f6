"""Downloads the candles, funding rates and lot sizes that a folder does not hold yet."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from engine.candles.series import CandleSeries
from engine.clock import DAY_MS, from_millis, to_millis
from engine.errors import UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.exchange import CandlesNotKept
from engine.exchanges.venue import SymbolRules
from engine.files import write_atomically
from engine.home import Home
from engine.prices import INTERVALS, FundingRate, Market, Prices, PriceStream

CHUNK_CANDLES = 1000  # what the exchange gives in one request
# Our clock may run ahead of the exchange's, so a chunk that has only just ended may still grow.
_SETTLING = timedelta(minutes=10)
_COLUMNS = 6
_FUNDING_CHUNK_MS = 160 * DAY_MS
_RULES: TypeAdapter[Mapping[str, SymbolRules]] = TypeAdapter(Mapping[str, SymbolRules])

Chunk = NDArray[np.float64]  # rows of time, open, high, low, close and volume, or of time and rate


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
    last_open = to_millis(now) - step
    store = _Store(folder / symbol / interval, step * CHUNK_CANDLES, _COLUMNS)
    download = partial(_download, prices, symbol, interval)
    rows = await store.rows(_starts(spans, store.length, last_open), download, now, progress, pace)
    times, *values = rows[rows[:, 0] <= last_open].T.copy()
    return CandleSeries(symbol, step, times.astype(np.int64), *values) if len(times) else None


async def with_exchange_costs(
    prices: PriceStream,
    series: Mapping[str, CandleSeries],
    folder: Path,
    now: datetime,
    pace: Pace | None = None,
) -> dict[str, CandleSeries]:
    """Adds the lot sizes, which are today's, and the funding rates of the candles' time."""
    path = folder / f"rules-{now:%Y-%m}.json"
    rules = _load_rules(path)
    if not series.keys() <= rules.keys():
        rules = await prices.symbol_rules()
        _write(path, _RULES.dump_json(rules))
    found = {}
    for symbol, one in series.items():
        store = _Store(folder / symbol / "funding", _FUNDING_CHUNK_MS, 2)
        starts = np.unique(one.times - one.times % store.length).tolist()
        rows = await store.rows(starts, partial(_download_funding, prices, symbol), now, None, pace)
        funding = [FundingRate(from_millis(int(at)), Decimal(repr(rate))) for at, rate in rows.tolist()]
        found[symbol] = replace(one, rules=rules.get(symbol), funding=funding)
    return found


@dataclass(frozen=True, slots=True)
class _Store:
    folder: Path
    length: int  # of a chunk, in ms
    columns: int

    async def rows(
        self,
        starts: Sequence[int],
        download: Callable[[datetime, datetime], Awaitable[Chunk]],
        now: datetime,
        progress: Callable[[int, int], None] | None,
        pace: Pace | None,
    ) -> Chunk:
        paths = {start: self.folder / f"{start}.npy" for start in starts}
        loaded = ((start, _load(path, self.columns)) for start, path in paths.items())
        chunks = {start: chunk for start, chunk in loaded if chunk is not None}
        missing = [start for start in paths if start not in chunks]
        if progress and missing:
            progress(0, len(missing))
        for done, start in enumerate(missing, 1):
            if pace:
                await pace.wait()
            end = from_millis(start + self.length)
            chunks[start] = await download(from_millis(start), min(end, now))
            if end + _SETTLING <= now:
                _save(paths[start], chunks[start])
            if progress:
                progress(done, len(missing))
        return np.concatenate([np.empty((0, self.columns)), *(chunks[start] for start in paths)])


def _starts(spans: Sequence[tuple[datetime, datetime]], length: int, last_open: int) -> list[int]:
    """Chunks lie on a fixed grid, so that any two runs agree on them."""
    starts: set[int] = set()
    for since, until in spans:
        first, last = to_millis(since), min(to_millis(until), last_open)
        if first <= last:
            starts.update(range(first - first % length, last + 1, length))
    return sorted(starts)


async def _download(prices: Prices, symbol: str, interval: str, start: datetime, end: datetime) -> Chunk:
    try:
        candles = await prices.candles(symbol, interval, start, end)
    except CandlesNotKept as dropped:  # a chunk begins before the span that needs it
        candles = await prices.candles(symbol, interval, dropped.oldest + INTERVALS[interval], end)
    rows = [
        (to_millis(candle.opens_at), candle.open, candle.high, candle.low, candle.close, candle.volume)
        for candle in candles
    ]
    return np.array(rows, dtype=np.float64).reshape(-1, _COLUMNS)


async def _download_funding(prices: PriceStream, symbol: str, start: datetime, end: datetime) -> Chunk:
    rates = await prices.funding_rates(symbol, start, end)
    return np.array([(to_millis(one.at), one.rate) for one in rates if one.at < end], np.float64).reshape(
        -1, 2
    )


def _load_rules(path: Path) -> Mapping[str, SymbolRules]:
    """Those that are absent or damaged are downloaded again."""
    try:
        return _RULES.validate_json(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _load(path: Path, columns: int) -> Chunk | None:
    """A chunk that is absent or damaged is downloaded again."""
    try:
        with path.open("rb") as file:
            chunk: Chunk = np.lib.format.read_array(file)
    except (OSError, ValueError, EOFError):
        return None
    return chunk if chunk.shape[1:] == (columns,) else None


def _save(path: Path, chunk: Chunk) -> None:
    content = BytesIO()
    np.save(content, chunk)
    _write(path, content.getvalue())


def _write(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise UserError(
            f"Candles cannot be saved in {path.parent}: {error.strerror}. "
            "Check its permissions and free space, then run again to resume."
        ) from error
