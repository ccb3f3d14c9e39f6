"""Trades written straight into a ledger, for the pages that list and add them."""

from dataclasses import replace
from decimal import Decimal

from engine.trading.orders import Fill, Order


def book(ledger, blank, trade_id, at, exit_price, reason="closed", price=100, **fields):
    """One coin, in at `price` and out with no fee. With no exit price it stays open."""
    trade = replace(blank, id=trade_id, orders=(), status="open", created_at=at, opened_at=at, **fields)
    ledger.create(trade, [])
    for side, value in ((trade.entry_side, price), (trade.exit_side, exit_price)):
        if value is not None:
            role = "entry" if side == trade.entry_side else "exit"
            ledger.add_order(trade_id, Order(trade_id + side, role, side, "market", Decimal(1), at))
            ledger.add_fill(trade_id, trade_id + side, Fill("1", at, Decimal(value), Decimal(1), Decimal(0)))
    return ledger.get(trade_id) if exit_price is None else ledger.close(trade_id, reason, at)
