"""Binance spot and USD-M futures, through ccxt."""

from collections.abc import Sequence
from decimal import Decimal
from types import MappingProxyType
from typing import TYPE_CHECKING, cast

from engine.clock import Clock
from engine.exchanges.exchange import Exchange, ExchangePrices, Fees
from engine.exchanges.venue import Venue
from engine.prices import Market

if TYPE_CHECKING:
    from engine.exchanges.binance.prices import BinancePrices


class Binance(Exchange):
    name = "binance"
    title = "Binance"
    quote = "USDT"
    markets = MappingProxyType(
        {"spot": Fees(Decimal("0.1"), Decimal("0.1")), "futures": Fees(Decimal("0.02"), Decimal("0.05"))}
    )

    def prices(self, market: Market, clock: Clock, url: str | None, *, demo: bool = False) -> ExchangePrices:
        from engine.exchanges.binance.prices import BinancePrices  # ccxt takes a second to load

        return BinancePrices(market, clock, exchange_url=url, demo=demo)

    def venue(self, prices: ExchangePrices, keys: Sequence[str | None]) -> Venue:
        from engine.exchanges.binance.venues import VENUES

        ours, (key, secret) = cast("BinancePrices", prices), keys
        return VENUES[ours.market](
            key or "", secret or "", ours.clock, exchange_url=ours.url, demo=ours.demo, gate=ours.gate
        )
