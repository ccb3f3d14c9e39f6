"""Serves all four exchanges at one loopback address, as `EXCHANGE_URL` needs. Their paths do not overlap."""

import asyncio
import json
from dataclasses import dataclass, field
from functools import partial

from aiohttp import WSMsgType, web

from tests.standins.binance import BinanceSimulator, Exchange
from tests.standins.binance.server import write
from tests.standins.bybit import Bybit
from tests.standins.hyperliquid import Hyperliquid
from tests.standins.okx import Okx

STAND_INS = {"binance": Exchange, "bybit": Bybit, "okx": Okx, "hyperliquid": Hyperliquid}
_PATHS = {"bybit": ("/v5/",), "okx": ("/api/v5/",), "hyperliquid": ("/info", "/exchange")}


@dataclass(eq=False)
class Connection:
    exchange: object
    path: str
    transport: asyncio.Transport
    logged_in: bool = False
    streams: set = field(default_factory=set)
    sent: dict = field(default_factory=dict)
    outbox: asyncio.Queue = field(default_factory=asyncio.Queue)


class ExchangesSimulator(BinanceSimulator):
    """It is Binance's simulator, and `of["okx"]` is another exchange's books."""

    def __init__(self, clock=None, **options):
        super().__init__(clock, **options)
        self.of = {"binance": self.exchange} | {name: STAND_INS[name](clock) for name in _PATHS}
        self.other_connections = set()
        for exchange in map(self.of.get, _PATHS):
            exchange.price_listeners.append(partial(self._push_other_price, exchange))
            exchange.futures.listeners.append(partial(self._push_other_event, exchange))

    def websockets_down(self):
        super().websockets_down()
        for connection in self.other_connections:
            connection.transport.abort()

    def _add_routes(self, app):
        for exchange in map(self.of.get, _PATHS):
            for path in exchange.socket_paths:
                app.router.add_get(path, partial(self._other_socket, exchange))
        super()._add_routes(app)

    def _books_for(self, path):
        return self.of[next((name for name, starts in _PATHS.items() if path.startswith(starts)), "binance")]

    async def _other_socket(self, exchange, request):
        if not self._sockets_up:
            return web.Response(status=503)
        connection, socket = Connection(exchange, request.path, request.transport), web.WebSocketResponse()
        await socket.prepare(request)
        self.other_connections.add(connection)
        writer = asyncio.create_task(write(socket, connection.outbox))
        try:
            async for message in socket:
                if message.data == "ping":
                    await socket.send_str("pong")
                elif message.type == WSMsgType.TEXT:
                    connection.outbox.put_nowait(exchange.answer(connection, json.loads(message.data)))
        finally:
            self.other_connections.discard(connection)
            writer.cancel()
        return socket

    def _push(self, exchange, messages):
        for connection in self.other_connections:
            for message in messages(connection) if connection.exchange is exchange else ():
                connection.outbox.put_nowait(message)

    def _push_other_price(self, exchange, name, symbol):
        market = exchange.markets[name]
        self._push(exchange, lambda one: exchange.price_messages(one, market, market.listings[symbol]))

    def _push_other_event(self, exchange, _, event):
        self._push(exchange, lambda one: exchange.account_messages(one, event))

    def _tick(self):
        super()._tick()
        for exchange in {connection.exchange for connection in self.other_connections}:
            exchange.catch_up()
            for name, market in exchange.markets.items():
                for symbol in (symbol for symbol, one in market.listings.items() if one.status == "TRADING"):
                    self._push_other_price(exchange, name, symbol)
