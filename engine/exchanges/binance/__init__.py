"""Binance spot and USD-M futures, through ccxt."""
