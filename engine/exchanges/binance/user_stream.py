"""Binance's stream of account events."""

from typing import Any

from engine.exchanges.binance.client import BinanceClient
from engine.exchanges.common.account_stream import AccountStream
from engine.prices import Market

_ENDINGS = ("listenKeyExpired", "eventStreamTerminated", "serverShutdown")


class UserStream(AccountStream):
    def __init__(self, client: BinanceClient, market: Market) -> None:
        # Spot's reads weigh too much to be polled while the stream is deaf.
        super().__init__(market, lambda: client.user_socket(self._on_message), polls=market == "futures")
        self._client, self._market = client, market

    async def _renew(self) -> None:
        """A futures listen key lasts an hour."""
        if self._market == "futures":
            await self._client.renew_listen_key()

    def _on_message(self, message: dict[str, Any]) -> None:
        event = message.get("event", message)
        kind = event.get("e")
        if "error" in message or kind in _ENDINGS:
            self.end(kind or "Binance refused it")
        elif kind:
            # Futures nests the order under "o", where spot has the order's type.
            order = event["o"] if isinstance(event.get("o"), dict) else event
            self.hear([order["s"]] if "s" in order else [])
