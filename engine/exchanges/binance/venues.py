"""Chooses the venue for a market."""

from engine.exchanges.binance.futures import BinanceFutures
from engine.exchanges.binance.spot import BinanceSpot
from engine.prices import Market

VENUES: dict[Market, type[BinanceSpot | BinanceFutures]] = {"spot": BinanceSpot, "futures": BinanceFutures}
