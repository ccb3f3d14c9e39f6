"""Binance's raw routes and sockets through ccxt, so that every number stays the string that Binance sent."""

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import aiohttp
import ccxt.pro

from engine.clock import Clock, from_millis, steady, to_millis
from engine.exchanges.binance.failures import CLOCK_DRIFT, HttpFailure, NoSuchRoute, RateGate, outcome
from engine.exchanges.common.wire import Channel, reading, repointed, safe
from engine.exchanges.common.wire import number as number
from engine.exchanges.venue import Rejected, Unknown, VenueError
from engine.money import exact
from engine.prices import Market
from engine.secrets import hide

RECV_WINDOW = timedelta(seconds=5)
_RESYNC_AFTER = timedelta(minutes=30)
# Longer than Binance's own ten seconds, so that its verdict arrives.
_TIMEOUT_MILLIS = 15_000
_DEMO_FUTURES_SOCKET = "wss://demo-fstream.binance.com/ws"  # ccxt still names the old testnet's
_FUTURES_EVENTS = "ORDER_TRADE_UPDATE/ALGO_UPDATE/ACCOUNT_UPDATE/listenKeyExpired"


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """On these two errors aiohttp would resend a DELETE, and report only the second answer."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


class _Ccxt(ccxt.pro.binance):  # type: ignore[misc]
    session: Any
    timestamp: Callable[[], int]
    receivers: dict[str, Callable[[Any], None]]

    def nonce(self) -> int:
        return self.timestamp()

    def open(self, lazy: bool = False) -> None:
        fresh = self.session is None
        super().open(lazy)
        if fresh and self.apiKey:
            self.session.detach()
            self.session = aiohttp.ClientSession(connector=self.tcp_connector, middlewares=[_send_once])

    def handle_errors(
        self, status: int, reason: str, url: str, method: str, headers: Any, text: str, body: Any, *_: Any
    ) -> None:
        if status >= 400:
            raise HttpFailure(status, body, headers)

    def handle_message(self, client: Any, message: Any) -> None:
        # ccxt's own watchers yield one symbol per await, and drop those that arrive with it.
        if isinstance(message, dict) and (receiver := self.receivers.get(client.url)):
            receiver(message)


class Socket(Channel):
    def __init__(self, exchange: _Ccxt, url: str, receiver: Callable[[Any], None]) -> None:
        super().__init__(exchange, url, receiver)
        self._ids = itertools.count(1)

    def send(self, method: str, params: object) -> None:
        self.post({"method": method, "params": params, "id": next(self._ids)})


class BinanceClient:
    def __init__(
        self,
        market: Market,
        clock: Clock,
        *,
        key: str = "",
        secret: str = "",
        exchange_url: str | None = None,
        demo: bool = False,
        gate: RateGate | None = None,
        session: aiohttp.ClientSession | None = None,
    ) -> None:
        hide(key)
        hide(secret)
        self.gate = gate or RateGate(clock)
        self._clock = clock
        self._spot = market == "spot"
        self._offset = clock.now() - steady(clock)
        self._synced_at: datetime | None = None
        self._exchange = _Ccxt(
            {
                "apiKey": key,
                "secret": secret,
                "timeout": _TIMEOUT_MILLIS,
                "timeout_on_exit": 0,
                # ccxt's limiter would queue an exit behind reads, and it ignores Retry-After.
                "enableRateLimit": False,
                "options": {"recvWindow": RECV_WINDOW // timedelta(milliseconds=1)},
                # A given session has its own TLS settings, so ccxt need not load certificates.
                **({"session": session, "ssl_context": True} if session else {}),
            }
        )
        self._exchange.timestamp = lambda: to_millis(self.now())
        self._exchange.receivers = {}
        if demo:
            self._exchange.enable_demo_trading(True)
            self._exchange.urls["api"]["ws"]["linear"] = _DEMO_FUTURES_SOCKET
        if exchange_url:
            self._exchange.urls["api"] = repointed(self._exchange.urls["api"], exchange_url)

    def now(self) -> datetime:
        """Binance's time, as last measured."""
        return steady(self._clock) + self._offset

    async def sync_time(self) -> datetime:
        reply = await self.public("time")
        with readable():
            server_time = from_millis(int(reply["serverTime"]))
        # Measured on arrival, so our stamps err late: Binance allows 5 s behind and only 1 s ahead.
        self._synced_at = steady(self._clock)
        self._offset = server_time - self._synced_at
        return server_time

    async def public(self, path: str, *, version: str = "", **params: object) -> Any:
        return await self._send("public" if self._spot else f"fapiPublic{version}", "GET", path, params)

    async def last_prices(self, **params: Any) -> dict[str, Decimal]:
        try:
            reply, field = await self.public("ticker/price", version="V2", **params), "price"
        except NoSuchRoute:
            reply, field = await self.public("ticker/24hr", **params), "lastPrice"
        with readable():
            return {row["symbol"]: number(row[field]) for row in rows(reply)}

    async def signed(self, method: str, path: str, *, api: str | None = None, **params: object) -> Any:
        api = api or ("private" if self._spot else "fapiPrivate")
        if self._synced_at is None or steady(self._clock) - self._synced_at > _RESYNC_AFTER:
            await self._sync_before_sending()
        try:
            return await self._send(api, method, path, params)
        except Rejected as refusal:
            if refusal.code != CLOCK_DRIFT:
                raise
        await self._sync_before_sending()
        return await self._send(api, method, path, params)

    def market_socket(self, receiver: Callable[[Any], None]) -> Socket:
        url = self._exchange.get_ws_url("spot" if self._spot else "linear", "market")
        return Socket(self._exchange, f"{url}/0", receiver)

    async def user_socket(self, receiver: Callable[[Any], None]) -> Socket:
        if not self._spot:
            url = self._exchange.get_private_ws_url("linear", await self.renew_listen_key())
            return Socket(self._exchange, f"{url}&events={_FUTURES_EVENTS}", receiver)
        await self.sync_time()
        params = self._exchange.sign_params({})
        socket = Socket(self._exchange, self._exchange.urls["api"]["ws"]["ws-api"]["spot"], receiver)
        socket.send("userDataStream.subscribe.signature", params)
        return socket

    async def renew_listen_key(self) -> str:
        """Futures only. While a key is alive, Binance extends it and returns it again."""
        reply = await self._send("fapiPrivate", "POST", "listenKey", {})
        with readable():
            key = str(reply["listenKey"])
        hide(key)
        return key

    async def close(self) -> None:
        await self._exchange.close()

    async def _sync_before_sending(self) -> None:
        try:
            await self.sync_time()
        except Unknown as error:
            raise Rejected(f"Not sent. {error}", "unreachable", retry_at=error.retry_at) from None

    async def _send(self, api: str, method: str, path: str, params: dict[str, object]) -> Any:
        self.gate.check()
        sent = {
            name: exact(v) if isinstance(v, Decimal) else v for name, v in params.items() if v is not None
        }
        # Raised outside the handlers, so that no chained error carries the signed URL into a traceback.
        error: VenueError
        try:
            reply = await self._exchange.request(path, [api], method, sent)
        except HttpFailure as failure:
            self.gate.note(failure)
            error = outcome(failure, self.gate.closed_until, spot=self._spot)
        except ccxt.AuthenticationError:
            error = Rejected("Set BINANCE_API_KEY and BINANCE_API_SECRET", "key")
        except Exception as failure:
            error = Unknown(f"Binance did not answer ({type(failure).__name__}: {safe(failure)})")
        else:
            if isinstance(reply, dict | list):
                return reply
            error = Unknown("Binance's answer was not JSON")
        raise error


def readable() -> AbstractContextManager[None]:
    return reading("Binance")


def rows(reply: Any) -> list[Any]:
    """Ticker routes answer with one object or with a list of them."""
    return reply if isinstance(reply, list) else [reply]
