"""The exchanges, by name. Nothing else imports an exchange's package."""

from engine.exchanges.binance import Binance
from engine.exchanges.bybit import Bybit
from engine.exchanges.exchange import Exchange
from engine.exchanges.hyperliquid import Hyperliquid
from engine.exchanges.okx import Okx

EXCHANGES: dict[str, Exchange] = {one.name: one for one in (Binance(), Bybit(), Okx(), Hyperliquid())}
