"""Trades, their plans, orders and fills, and the ledger that keeps them."""
