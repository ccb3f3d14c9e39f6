"""Hears that the account changed. Polling is the truth: this only shortens the wait."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from engine.clock.waiting import set_within
from engine.exchanges.common.wire import Channel
from engine.exchanges.venue import VenueError

log = logging.getLogger(__name__)


class AccountStream:
    # In seconds.
    retry_after = 2.0
    longest_retry = 300.0
    renew_after = 1200.0
    echo_within = 3.0
    poll_while_deaf = 3.0

    def __init__(self, name: str, connect: Callable[[], Awaitable[Channel]], *, polls: bool = True) -> None:
        """The socket's receiver calls `hear` and `end`. Unless it `polls`, a deaf stream is only reopened."""
        self._name, self._connect, self._polls = name, connect, polls
        self._changed = asyncio.Event()
        self._symbols: set[str] = set()
        self._ended = asyncio.Event()
        self._failures = 0
        self._task: asyncio.Task[None] | None = None
        self.heard = 0  # how many events have come
        self._unechoed: set[str] = set()  # symbols of our orders that the stream kept quiet about

    def hear(self, symbols: Iterable[str]) -> None:
        self._failures = 0
        self.heard += 1
        self._unechoed.clear()
        for symbol in symbols:
            self._symbols.add(symbol)
            self._changed.set()

    def end(self, why: str) -> None:
        log.info("The %s account stream ended: %s", self._name, why)
        self._ended.set()

    def expect_echo(self, symbol: str, heard_before: int) -> None:
        """An order of ours was accepted. A stream that says nothing of it is deaf, however open it looks."""

        def check() -> None:
            if self.heard == heard_before:
                log.info("The %s account stream missed an order, and is opened again", self._name)
                self._unechoed.add(symbol)
                self._symbols.add(symbol)
                self._changed.set()
                self._ended.set()

        if self._task:
            asyncio.get_running_loop().call_later(self.echo_within, check)

    async def wait(self, seconds: float) -> set[str]:
        self._task = self._task or asyncio.create_task(self._listen())
        symbols = self._symbols
        deaf = bool(self._unechoed) and self._polls
        if not await set_within(self._changed, min(seconds, self.poll_while_deaf) if deaf else seconds):
            return set(self._unechoed) if deaf else set()
        if self._symbols is symbols:
            self._symbols = set()
            self._changed.clear()
        return symbols

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _renew(self) -> None:
        """Where the right to listen runs out."""

    async def _listen(self) -> None:
        while True:
            try:
                await self._listen_once()
            except VenueError as error:
                log.info("No %s account stream, so orders are only polled: %s", self._name, error)
            await asyncio.sleep(min(self.retry_after * 2**self._failures, self.longest_retry))
            self._failures = min(self._failures + 1, 10)

    async def _listen_once(self) -> None:
        socket = await self._connect()
        self._ended = ended = asyncio.Event()
        socket.lost.add_done_callback(lambda _: ended.set())
        try:
            while not await set_within(ended, self.renew_after):
                await self._renew()
        finally:
            await socket.close()
