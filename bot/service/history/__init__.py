"""Loads a channel's past and its candles, for replays and verdicts."""

from collections.abc import Callable

from engine.exchanges import DEFAULT_EXCHANGE

# Hears the name of a stage, and the share of it that is done.
Progress = Callable[[str, float], None]
DEFAULT_DAYS = 90
MOST_DAYS = 3650
# For --help. Loading the exchanges for their titles would slow the start of every command.
CANDLE_SOURCE = DEFAULT_EXCHANGE.title()
EXCHANGE_NAMES = "binance, bybit, okx or hyperliquid"
