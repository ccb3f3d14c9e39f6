"""What the engine asks of an exchange, and one package for each exchange."""

DEFAULT_EXCHANGE = "binance"
