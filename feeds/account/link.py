"""Requests to Telegram: each with a time limit, flood waits honoured, and errors in the owner's words."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from telethon import TelegramClient, errors, functions

from engine.clock import duration_text
from feeds.account.budget import Budget
from feeds.errors import LOGGED_OUT, FeedError, NeedsOwner
from feeds.pacing import Pacer as Pacer

REQUEST_SECONDS = 20.0
_DEAD_KEY = (errors.AuthKeyDuplicatedError, errors.AuthKeyNotFound)
_CLOSED_CHANNEL = (
    errors.ChannelPrivateError,
    errors.ChannelInvalidError,
    errors.ChannelPublicGroupNaError,
    errors.ChatForbiddenError,
)
_BROKEN_LINE = (OSError, EOFError, BufferError, errors.SecurityError, errors.InvalidChecksumError)


class Unreachable(FeedError):
    """No answer came."""


class LoggedOut(FeedError):
    """Only a new login helps."""

    @property
    def key_is_dead(self) -> bool:
        return isinstance(self.__cause__, _DEAD_KEY)


class Unreadable(NeedsOwner):
    """Telegram answered that this account cannot have the channel."""


class FloodWait(FeedError):
    def __init__(self, seconds: float) -> None:
        wait = duration_text(timedelta(seconds=math.ceil(seconds)))
        super().__init__(f"Telegram asks this account to wait {wait} before it tries again.")
        self.seconds = seconds


class Link:
    def __init__(
        self, client: TelegramClient, request_seconds: float = REQUEST_SECONDS, budget: Budget | None = None
    ) -> None:
        self.client = client
        self._budget = budget
        self._request_seconds = request_seconds
        self._barred_until: dict[str, float] = {}
        self._in_doubt = False
        self._logged_out: str | None = None

    async def connect(self) -> None:
        try:
            await self.attempt("connect", self.client.connect)
        except BaseException:
            # Telethon counts a half-made connection as made, and would never start listening on it.
            await self.client.disconnect()
            raise

    async def open(self) -> None:
        self._logged_out = None
        await self.connect()
        self._in_doubt = True
        await self.check()

    async def check(self) -> None:
        """Raises when the whole account is cut off, as opposed to one channel."""
        if not self._in_doubt and self.client.is_connected():
            return
        try:
            # is_user_authorized() takes any error for a missing login, and remembers that.
            await self.call(functions.updates.GetStateRequest())
        except FloodWait:
            return  # an answer, so the line is up; the login stays in doubt until the wait is over
        self._in_doubt = False

    async def call(self, request: Any, *, patience: float = 0) -> Any:
        return await self.attempt(type(request).__name__, lambda: self.client(request), patience=patience)

    async def attempt(self, kind: str, action: Callable[[], Awaitable[Any]], *, patience: float = 0) -> Any:
        """A flood wait bars all actions of its `kind`. One within `patience` seconds is sat out."""
        while True:
            wait = self._barred_until.get(kind, 0) - time.monotonic()
            if wait > patience:
                raise FloodWait(wait)
            if wait > 0:
                patience -= wait
                await asyncio.sleep(wait)
            try:
                return await self._translated(action)
            except FloodWait as flood:
                self._barred_until[kind] = time.monotonic() + flood.seconds
                if self._budget and kind == functions.messages.GetHistoryRequest.__name__:
                    self._budget.flooded(flood.seconds)
            except (Unreachable, LoggedOut):
                self._in_doubt = True
                raise

    async def _translated(self, action: Callable[[], Awaitable[Any]]) -> Any:
        try:
            async with asyncio.timeout(self._request_seconds):
                return await action()
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            # Telethon cancels the requests in flight when it disconnects.
            raise self._unreachable("the connection closed") from None
        except TimeoutError as error:
            raise self._unreachable(f"no answer in {self._request_seconds:g} s") from error
        except _BROKEN_LINE as error:
            raise self._unreachable("no connection") from error
        except (errors.UnauthorizedError, *_DEAD_KEY) as error:
            self._logged_out = LOGGED_OUT
            raise LoggedOut(self._logged_out) from error
        except _CLOSED_CHANNEL as error:
            raise Unreadable(
                "The channel is private or gone, or this account was removed from it. Join it in Telegram."
            ) from error
        except errors.RPCError as error:
            if isinstance(error, errors.FloodError) and hasattr(error, "seconds"):
                raise FloodWait(max(1, error.seconds)) from error
            raise FeedError(f"Telegram refused the request: {error}") from error

    def _unreachable(self, cause: str) -> FeedError:
        if self._logged_out and not self.client.is_connected():
            return LoggedOut(self._logged_out)
        return Unreachable(f"Telegram cannot be reached ({cause}). Check this machine's network.")
