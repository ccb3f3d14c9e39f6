"""What every exchange's client needs between ccxt and the desk: numbers, addresses, sockets and holds."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from engine.clock import Clock, steady
from engine.exchanges.venue import Rejected, Unknown
from engine.secrets import describe

Receiver = Callable[[Any], None]
_QUERY = re.compile(r"\?\S+")

# At DEBUG, ccxt logs the API key.
logging.getLogger("ccxt").setLevel(logging.INFO)


class Hold:
    """Keeps calls back for as long as the exchange has asked."""

    def __init__(self, clock: Clock, title: str) -> None:
        self._clock, self._title = clock, title
        self._until = steady(clock)

    @property
    def closed_until(self) -> datetime | None:
        left = self._until - steady(self._clock)
        return self._clock.now() + left if left > timedelta() else None

    def check(self) -> None:
        if until := self.closed_until:
            message = f"{self._title} asked for no calls until {until:%H:%M:%S} UTC"
            raise Rejected(message, "rate_limit", retry_at=until)

    def close_for(self, seconds: float) -> None:
        self._until = max(self._until, steady(self._clock) + timedelta(seconds=seconds))


class Channel:
    """One of ccxt's websockets, from its first message until it is lost."""

    def __init__(self, exchange: Any, url: str, receiver: Receiver) -> None:
        self._exchange, self._url = exchange, url
        exchange.receivers[url] = receiver
        self.lost: asyncio.Future[None] = exchange.watch(url, "lost", None, "open")

    def post(self, message: object) -> None:
        if not self.lost.done():
            self._exchange.watch(self._url, "lost", message, object())

    async def close(self) -> None:
        self._exchange.receivers.pop(self._url, None)
        if not self.lost.cancel() and not self.lost.cancelled():
            why = safe(self.lost.exception())
            logging.getLogger(__name__).info("%s stream lost: %s", self._exchange.name, why)
        if client := self._exchange.clients.pop(self._url, None):
            await client.close()


@contextmanager
def reading(title: str) -> Iterator[None]:
    """An answer that lacks what we need leaves the outcome unknown."""
    try:
        yield
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise Unknown(f"{title}'s answer could not be read ({type(error).__name__}: {error})") from error


def number(value: object) -> Decimal:
    parsed = Decimal(str(value))
    if not parsed.is_finite():
        raise ValueError(f"{value} is not a number")
    return parsed


def safe(error: BaseException | None) -> str:
    return _QUERY.sub("", describe(error)) if error else "closed"


def repointed(urls: dict[str, Any], exchange_url: str) -> dict[str, Any]:
    target = urlsplit(exchange_url)
    secure = "s" if target.scheme in ("https", "wss") else ""

    def moved(url: str) -> str:
        old = urlsplit(url)
        return f"{'ws' if old.scheme.startswith('ws') else 'http'}{secure}://{target.netloc}{old.path}"

    return {
        name: repointed(value, exchange_url) if isinstance(value, dict) else moved(value)
        for name, value in urls.items()
    }
