"""What a round trip leaves to read, and to pass on: it holds no key and no address."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from bot.locations import writing
from bot.settings import Settings
from bot.setup.findings import Finding
from engine.clock import SystemClock, minute_text
from engine.exchanges.registry import EXCHANGES
from engine.files import write_atomically
from engine.money import short
from engine.secrets import scrub
from engine.storage import Database
from engine.trading.ledger import Ledger
from engine.trading.terms import Account
from sessions.views.markdown import fenced

_TROUBLE = "SELECT json_extract(data, '$.reason') FROM events WHERE kind IN ('alert', 'task_failed')"


def order_log(db: Database) -> list[str]:
    """Every order as the broker booked it, and what it would have told the owner."""
    orders = [
        f"{order.id} {order.role}: {order.type} {order.side} {short(order.quantity)}"
        + (f" at {short(order.price)}" if order.price else "")
        + f", {order.status}, filled {short(order.filled)}"
        + (f". {order.detail}" if order.detail else "")
        for trade in Ledger(db).everything()
        for order in trade.orders
    ]
    return [*orders, *(f"Alert: {row[0]}" for row in db.rows(_TROUBLE))]


def write_report(
    settings: Settings, account: Account, findings: Sequence[Finding], orders: Sequence[str]
) -> Path:
    now, exchange = SystemClock().now(), EXCHANGES[account.exchange]
    outcome = "It FAILED" if any(one.status == "fail" for one in findings) else "Every step passed"
    sections = [
        f"# Round trip on {exchange.title}'s {exchange.demo_title}, {account.market}",
        f"{outcome}. {minute_text(now)}, with ccxt {version('ccxt')}.",
        "## Steps",
        fenced("\n".join(f"{one.status:<5} {one.name}: {one.message}" for one in findings)),
        "## Orders",
        fenced("\n".join(orders) or "None was sent."),
    ]
    path = settings.home.reports / f"round-trip-{exchange.name}-{now:%Y%m%d-%H%M%S}.md"
    with writing(path.parent):
        write_atomically(path, scrub("\n\n".join(sections)) + "\n")
    return path
