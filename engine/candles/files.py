"""Candle files as people have them: plain CSV, and Binance's own downloads."""

import gzip
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from engine.candles.joining import Warn, join
from engine.candles.names import coin_in, is_other_data, pair_in
from engine.candles.series import CandleSeries
from engine.candles.table import read_table
from engine.errors import UserError
from engine.symbols import QUOTE

log = logging.getLogger(__name__)
MAX_FILE_BYTES = 256 * 2**20  # unpacked
_TEXT = (".csv", ".tsv")
_READABLE = (*_TEXT, ".csv.gz", ".tsv.gz", ".zip")
# Listed so that loading one explains itself, where leaving it out would look like missing candles.
_UNREADABLE = (".xlsx", ".xls", ".ods", ".feather", ".parquet")
_NAMING = "Name each file after its symbol, as in BTCUSDT.csv or BTCUSDT-5m-2025-01.zip."


def find_candles(folder: Path, warn: Warn = log.warning, quote: str = QUOTE) -> dict[str, list[Path]]:
    """Each symbol's files, at any depth. Only names are looked at."""
    if not folder.exists():
        raise UserError(f"{folder} does not exist. Give the folder that holds the candle files.")
    root = folder if folder.is_dir() else folder.parent
    readable: dict[str, list[Path]] = {}
    unreadable: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")) if folder.is_dir() else [folder]:
        name, inside = path.name.lower(), path.relative_to(root)
        if is_other_data(inside) or path.is_dir():
            continue
        if name.endswith(_READABLE):
            readable.setdefault(_symbol(path, [*reversed(inside.parts), root.resolve().name]), []).append(
                path
            )
        elif name.endswith((".txt", *_UNREADABLE)) and (symbol := pair_in(path.name)):
            unreadable.setdefault(symbol, []).append(path)
    if not readable and not unreadable:
        raise UserError(f"{folder} has no candle files (.csv, .csv.gz or .zip). {_NAMING}")
    return dict(sorted(_in_quote(unreadable | readable, warn, quote).items()))


def _in_quote(files: dict[str, list[Path]], warn: Warn, quote: str) -> dict[str, list[Path]]:
    """Calls trade pairs in `quote`. Other dollar prices stand in for those where there are no others."""
    for symbol in sorted(name for name in files if not name.endswith(quote)):
        pair, path = re.sub(r"USD[CT]?$", quote, symbol), files[symbol][0]
        if pair in files:
            warn(f"{path} backs no call: it is {symbol}, and calls trade {quote} pairs.")
        else:
            warn(f"{path} is {symbol}. Its prices are used for {pair}.")
            files[pair] = files.pop(symbol)
    return files


def load_series(symbol: str, paths: Sequence[Path], warn: Warn = log.warning) -> CandleSeries:
    tables = [read_table(name, text) for path in paths for name, text in _texts(symbol, path)]
    if filled := [table for table in tables if len(table.times)]:
        return join(symbol, filled, warn)
    files = ", ".join(map(str, paths[:3]))
    raise UserError(f"There are no candles of {symbol} in {files}. Download them again or remove the file.")


def _symbol(path: Path, names: Sequence[str]) -> str:
    """`names` are the file's own, then those of its folders from the nearest outwards."""
    coins = [(name, coin) for name in names[:-1] if (coin := coin_in(name))]
    # In capitals a bare word is surely a coin. `january.csv` is not, so there a folder's pair comes first.
    certain = {name: coin for name, coin in coins if name.startswith(coin.removesuffix(QUOTE))}
    candidates = [*(pair_in(name) or certain.get(name) for name in names), *(coin for _, coin in coins)]
    symbol = next(filter(None, candidates), None)
    if symbol is None:
        unpack = " Unpack an archive of several symbols." if path.suffix.lower() == ".zip" else ""
        raise UserError(f"Neither the name of {path} nor its folder gives a symbol. {_NAMING}{unpack}")
    return symbol


def _texts(symbol: str, path: Path) -> Iterator[tuple[str, str]]:
    ending = path.suffix.lower()
    if ending in _UNREADABLE:
        raise UserError(f"{path}: {ending} files are not read. Save it as CSV.")
    try:
        if ending == ".zip":
            yield from _zipped_texts(symbol, path)
        elif ending == ".gz":
            with gzip.open(path) as unpacked:
                yield str(path), _decode(path, unpacked.read(MAX_FILE_BYTES + 1))
        else:
            _check_size(path, path.stat().st_size)
            yield str(path), _decode(path, path.read_bytes())
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{path} cannot be unpacked: {error}. Download it again.") from error
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check the file.") from error


def _zipped_texts(symbol: str, path: Path) -> Iterator[tuple[str, str]]:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.lower().endswith(_TEXT) and not is_other_data(PurePath(member.filename))
        ]
        _check_size(path, sum(member.file_size for member in members))
        if not members:
            raise UserError(f"{path} holds no CSV file. Unpack it or remove it.")
        for member in members:
            if pair_in(PurePath(member.filename).name) not in (None, symbol):
                raise UserError(f"{path} holds {member.filename!r}, which is not {symbol}. Unpack it.")
            yield f"{path}/{member.filename}", _decode(path, archive.read(member))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(
            f"{path} holds over {MAX_FILE_BYTES // 2**20} MB. Split it into a file for each year."
        )


def _decode(path: Path, content: bytes) -> str:
    _check_size(path, len(content))
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
