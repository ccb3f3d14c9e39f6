"""Reads executors, with their orders and fills, back from their rows."""

import json
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from engine.money import ZERO
from engine.storage import Database, Row
from engine.trading.executors import Executor
from engine.trading.terms import Terms

_EXECUTOR = TypeAdapter(Executor)


def load_executor(db: Database, row: Row) -> Executor:
    fields: dict[str, Any] = dict(row)
    for name in ("source", "posted", "targets", "revisions"):
        fields[name] = fields[name] and json.loads(fields[name])
    orders = db.rows("SELECT * FROM orders WHERE executor_id = ? ORDER BY seq", row["id"])
    fields["orders"] = [{**order, "fills": _fills(db, order["id"])} for order in orders]
    payments = db.rows("SELECT amount FROM funding WHERE executor_id = ?", row["id"])
    fields["funding"] = sum((Decimal(payment["amount"]) for payment in payments), ZERO)
    fields["terms"] = _terms(row["terms"])
    return _EXECUTOR.validate_python(fields)


def _fills(db: Database, order_id: str) -> list[dict[str, Any]]:
    return [dict(fill) for fill in db.rows("SELECT * FROM fills WHERE order_id = ? ORDER BY seq", order_id)]


@lru_cache(maxsize=256)
def _terms(stored: str) -> Terms:
    return Terms.model_validate_json(stored)
