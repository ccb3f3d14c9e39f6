"""The exchanges, by name. Nothing else imports an exchange's package."""

from engine.exchanges.binance import Binance
from engine.exchanges.exchange import Exchange

EXCHANGES: dict[str, Exchange] = {exchange.name: exchange for exchange in (Binance(),)}
