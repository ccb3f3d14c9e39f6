"""Serves an `Exchange` on loopback, over HTTP and websockets."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.standins.binance.exchange import LISTEN_KEY, Exchange
from tests.standins.binance.faults import Fault
from tests.standins.binance.wire import ApiError, Params


@dataclass(eq=False)
class Connection:
    market: str
    transport: asyncio.Transport
    streams: set = field(default_factory=set)
    hears_account: bool = False
    outbox: asyncio.Queue = field(default_factory=asyncio.Queue)


class BinanceSimulator:
    """Anything that it lacks, such as `set_price`, `spot` or `fail_next`, is read from `exchange`."""

    def __init__(self, clock=None, *, exchange=None, repeat_seconds=0.2):
        self.exchange = exchange or Exchange(clock)
        self.repeat_seconds = repeat_seconds
        self.connections = set()
        self.subscriptions = []  # every stream name ever subscribed to
        self._sockets_up = True
        self.exchange.price_listeners.append(self._push_price)
        for account in self.exchange.accounts.values():
            account.listeners.append(self._push_account_event)

    def __getattr__(self, name):
        return getattr(self.exchange, name)

    def __setattr__(self, name, value):
        exchange = self.__dict__.get("exchange")
        object.__setattr__(exchange if exchange and hasattr(exchange, name) else self, name, value)

    async def __aenter__(self):
        app = web.Application()
        self._add_routes(app)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._repeater = asyncio.create_task(self._repeat())
        return self

    async def __aexit__(self, *_):
        self._repeater.cancel()
        self.websockets_down()
        await self._runner.cleanup()

    def websockets_down(self):
        self._sockets_up = False
        for connection in self.connections:
            connection.transport.abort()

    def websockets_up(self):
        self._sockets_up = True

    def rest_down(self, status=503):
        self.exchange.outage = Fault.http(status)

    def rest_up(self):
        self.exchange.outage = None

    def _add_routes(self, app):
        for path, market in (("/ws/{n}", "spot"), ("/ws-api/v3", "spot"), ("/market/ws/{n}", "futures")):
            app.router.add_get(path, self._socket_route(market))
        app.router.add_get("/private/ws", self._socket_route("futures"))
        app.router.add_route("*", "/{path:.*}", self._rest)

    def _books_for(self, path):
        return self.exchange

    async def _rest(self, request):
        query = request.raw_path.partition("?")[2]
        reply = self._books_for(request.path).handle(
            request.method, request.path, query, await request.text(), request.headers
        )
        if reply is None:
            request.transport.abort()
            return web.Response()
        if isinstance(reply.body, str):
            return web.Response(text=reply.body, status=reply.status, content_type="text/html")
        return web.json_response(reply.body, status=reply.status, headers=reply.headers)

    def _socket_route(self, market):
        async def route(request):
            if not self._sockets_up:
                return web.Response(status=503)
            connection = Connection(market, request.transport)
            named = "ORDER_TRADE_UPDATE" in request.query.get("events", "").split("/")
            connection.hears_account = request.query.get("listenKey") == LISTEN_KEY and named
            socket = web.WebSocketResponse(compress=False)
            await socket.prepare(request)
            self.connections.add(connection)
            writer = asyncio.create_task(write(socket, connection.outbox))
            try:
                async for message in socket:
                    if message.type == WSMsgType.TEXT:
                        connection.outbox.put_nowait(self._answer(connection, json.loads(message.data)))
            finally:
                self.connections.discard(connection)
                writer.cancel()
            return socket

        return route

    def _answer(self, connection, message):
        method, params = message["method"], message["params"]
        if method == "userDataStream.subscribe.signature":
            payload = "&".join(f"{name}={params[name]}" for name in sorted(params) if name != "signature")
            try:
                self.exchange.authenticate(params.get("apiKey"), payload, Params(params))
            except ApiError as error:
                return {"id": message["id"], "status": error.reply.status, "error": error.reply.body}
            connection.hears_account = True
            return {"id": message["id"], "status": 200, "result": {"subscriptionId": 0}}
        if method == "SUBSCRIBE":
            connection.streams.update(params)
            self.subscriptions += params
        elif method == "UNSUBSCRIBE":
            connection.streams.difference_update(params)
        else:
            return {"id": message["id"], "error": {"code": 2, "msg": "Invalid request"}}
        return {"result": None, "id": message["id"]}

    def _push_price(self, market, symbol):
        for connection in self.connections:
            if connection.market == market and f"{symbol.lower()}@miniTicker" in connection.streams:
                connection.outbox.put_nowait(self.exchange.markets[market].mini_ticker(symbol))

    def _push_account_event(self, market, event):
        for connection in self.connections:
            if connection.market == market and connection.hears_account:
                connection.outbox.put_nowait(event)

    async def _repeat(self):
        while True:
            await asyncio.sleep(self.repeat_seconds)
            self._tick()

    def _tick(self):
        self.exchange.catch_up()
        for name, market in self.exchange.markets.items():
            for symbol, listing in market.listings.items():
                if listing.status == "TRADING":
                    self._push_price(name, symbol)


async def write(socket, outbox):
    with suppress(ConnectionError):
        while True:
            await socket.send_json(await outbox.get())
