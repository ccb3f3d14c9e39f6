"""One client, price stream and venue over ccxt. An exchange's package fills in what differs."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from engine.clock import Clock
from engine.exchanges.exchange import Exchange, ExchangePrices
from engine.exchanges.venue import Venue
from engine.prices import Market

if TYPE_CHECKING:
    from engine.exchanges.common.perpetuals import Perpetuals
    from engine.exchanges.common.prices import ClientPrices


class PerpetualsExchange(Exchange):
    live_markets = ("futures",)

    @abstractmethod
    def venue_type(self) -> "type[Perpetuals]":
        """Imported on demand, since ccxt takes a second to load."""

    def prices(self, market: Market, clock: Clock, url: str | None, *, demo: bool = False) -> ExchangePrices:
        from engine.exchanges.common.prices import ClientPrices

        return ClientPrices(self.venue_type().client_type(self, market, clock, url=url, demo=demo))

    def venue(self, prices: ExchangePrices, keys: Sequence[str | None]) -> Venue:
        return self.venue_type()(cast("ClientPrices", prices).client.with_keys(keys))
