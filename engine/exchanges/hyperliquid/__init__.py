"""Hyperliquid's own markets, through ccxt."""

from decimal import Decimal
from types import MappingProxyType
from typing import TYPE_CHECKING

from engine.exchanges.common import PerpetualsExchange
from engine.exchanges.exchange import Fees

if TYPE_CHECKING:
    from engine.exchanges.common.perpetuals import Perpetuals


class Hyperliquid(PerpetualsExchange):
    name = "hyperliquid"
    title = "Hyperliquid"
    quote = "USDC"
    markets = MappingProxyType(
        {"futures": Fees(Decimal("0.015"), Decimal("0.045")), "spot": Fees(Decimal("0.04"), Decimal("0.07"))}
    )
    keys = ("WALLET", "API_KEY")
    demo_title = "testnet"
    candles_kept = 5000
    attached_stop = "at the end"

    def venue_type(self) -> "type[Perpetuals]":
        from engine.exchanges.hyperliquid.venue import HyperliquidVenue

        return HyperliquidVenue
