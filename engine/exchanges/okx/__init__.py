"""OKX, through ccxt."""

from decimal import Decimal
from types import MappingProxyType
from typing import TYPE_CHECKING

from engine.exchanges.common import PerpetualsExchange
from engine.exchanges.exchange import Fees

if TYPE_CHECKING:
    from engine.exchanges.common.perpetuals import Perpetuals


class Okx(PerpetualsExchange):
    name = "okx"
    title = "OKX"
    quote = "USDT"
    markets = MappingProxyType(
        {"futures": Fees(Decimal("0.02"), Decimal("0.05")), "spot": Fees(Decimal("0.08"), Decimal("0.1"))}
    )
    keys = ("API_KEY", "API_SECRET", "API_PASSPHRASE")
    attached_stop = "at the end"
    attaches_only_hedged = True  # it outlives its position, and the docs call it reduce-only in no other mode

    def venue_type(self) -> "type[Perpetuals]":
        from engine.exchanges.okx.venue import OkxVenue

        return OkxVenue
