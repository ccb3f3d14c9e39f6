"""Trades as CSV that a spreadsheet opens as data, never as formulas."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from engine.money import exact

COLUMNS = (
    *("id", "agent", "type", "mode", "market", "symbol", "side", "status", "opened_at", "closed_at"),
    *("quantity", "entry_price", "exit_price", "take_profit", "stop_loss", "close_reason"),
    *("fees", "funding", "pnl", "channel", "post_id", "note", "close_note", "detail"),
    *("exchange", "quote"),
)
# A spreadsheet that expects semicolons ignores our quotes, and begins a cell after each one and each line.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[=+\-@＝＋－＠])|^(?=\s)")


def trades_csv(trades: Iterable[Mapping[str, Any]]) -> bytes:
    """With a byte order mark, without which Excel misreads non-Latin text."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for trade in trades:
        fields = {**trade, **(trade["source"] or {})}
        writer.writerow(_cell(fields.get(column)) for column in COLUMNS)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return exact(value)
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
