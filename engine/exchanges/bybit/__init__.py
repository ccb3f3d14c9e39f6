"""Bybit's unified account, through ccxt."""

from decimal import Decimal
from types import MappingProxyType
from typing import TYPE_CHECKING

from engine.exchanges.common import PerpetualsExchange
from engine.exchanges.exchange import Fees

if TYPE_CHECKING:
    from engine.exchanges.common.perpetuals import Perpetuals


class Bybit(PerpetualsExchange):
    name = "bybit"
    title = "Bybit"
    quote = "USDT"
    markets = MappingProxyType(
        {"futures": Fees(Decimal("0.02"), Decimal("0.055")), "spot": Fees(Decimal("0.1"), Decimal("0.1"))}
    )
    attached_stop = "each fill"

    def venue_type(self) -> "type[Perpetuals]":
        from engine.exchanges.bybit.venue import BybitVenue

        return BybitVenue
