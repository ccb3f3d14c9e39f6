"""Reading the record beside whoever writes it."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from engine.clock import Clock
from engine.storage import Database
from engine.trading.executors import Executor
from engine.trading.ledger_rows import load_executor

Found = TypeVar("Found")
# Not the loop's own threads, which look up the exchange's address.
_READERS = ThreadPoolExecutor(3, "reader")
_LONGEST_TURN_SECONDS = 0.0005


def keep_thread_turns_short() -> None:
    """The loop gives up the interpreter at every query, and a busy thread would then keep it for 5 ms."""
    sys.setswitchinterval(_LONGEST_TURN_SECONDS)


def each_trade(db: Database) -> Iterator[Executor]:
    """Oldest first, and one at a time: collecting the garbage of them all would hold up every thread."""
    return (load_executor(db, row) for row in db.execute("SELECT * FROM executors ORDER BY seq"))


@contextmanager
def one_moment(path: Path | None, clock: Clock) -> Iterator[Database]:
    """A read-only connection whose queries all see the same moment. With no path, the record is empty."""
    with closing(Database(path, clock, read_only=True)) as db:
        db.execute("BEGIN")
        yield db


async def read_in_thread(path: Path, clock: Clock, query: Callable[[Database], Found]) -> Found:
    """Years of record take a while to read, and stops must not wait for it."""

    def read() -> Found:
        with one_moment(path, clock) as db:
            return query(db)

    return await asyncio.get_running_loop().run_in_executor(_READERS, read)
