"""Ends a trade that can no longer be sold, because its market is gone. No order is sent."""

from decimal import Decimal, InvalidOperation

from engine.errors import UserError
from engine.money import ZERO, short
from engine.prices import Prices
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.orders import Fill, Order


def stranded_key(trade_id: str) -> str:
    """Set while a live trade has no stop, in a market that takes no order."""
    return f"stranded:{trade_id}"


def advice(trade_id: str) -> str:
    return (
        "The desk carries on if trading resumes. If the pair is gone for good, write the trade off, which "
        f"frees its slot: /writeoff {trade_id} or `signaldesk write-off {trade_id}`."
    )


def typed_price(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise UserError(f"{text[:40]!r} is not a price. Write it as 0.25.") from None


def write_off(ledger: Ledger, trade: Executor, prices: Prices, price: Decimal | None = None) -> Executor:
    """Booked at `price`, or else at the last one seen, or else at its stop."""
    if trade.status != "open":
        raise UserError(f"{trade.id} is {trade.status}, so there is nothing to write off.")
    if price is not None and not (price.is_finite() and 0 <= price < 10**9):
        raise UserError("The price must be a number, 0 or more.")
    if trade.mode == "paper":
        stranded = trade.symbol not in (prices.listed() or (trade.symbol,))
    else:
        stranded = ledger.db.recall(stranded_key(trade.id)) and not any(one.working for one in trade.orders)
    if not stranded:
        raise UserError(
            f"{trade.symbol} still trades, or {trade.id} still has orders on the exchange. Close it instead."
        )
    if price is None:
        quote = prices.quote(trade.symbol)
        price = quote.price if quote else trade.stop_loss or ZERO
    now, order_id = ledger.db.clock.now(), f"{trade.id}off"
    with ledger.db.transaction():
        for order in trade.orders:
            if order.working:
                ledger.update_order(trade.id, order.id, "cancelled")
        if trade.held > 0:
            sale = Order(order_id, "external", trade.exit_side, "market", trade.held, now, status="filled")
            ledger.add_order(trade.id, sale)
            ledger.add_fill(trade.id, order_id, Fill("written off", now, price, trade.held, ZERO))
        detail = f"Written off by the owner at {short(price)}. Nothing was sold"
        return ledger.close(trade.id, "external", now, detail)
