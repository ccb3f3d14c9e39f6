"""The exact request and reply of every model call, and what it cost."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from decimal import Decimal
from typing import Any

from engine.clock import start_of_day
from engine.money import ZERO
from engine.secrets import scrub
from engine.storage import Database
from sessions.models.prices import DEAREST, FREE, ModelPrice, Usage

# Quotes inside a JSON string are escaped, so nobody's text can match these.
_BEFORE_IMAGE = rb'(?:(?<="data":")|(?<=url":"data:image/png;base64,)|(?<=url":"data:image/jpeg;base64,))'
_IMAGE = re.compile(_BEFORE_IMAGE + rb'[A-Za-z0-9+/]{200,}={0,2}(?=")')
_IMAGE_REFERENCE = re.compile(rb"\x00([0-9a-f]{64})")
_MAX_TOKENS = re.compile(rb'"max_(?:completion_|output_)?tokens":(\d+)')
_BYTES_A_TOKEN = 3
IMAGE_TOKENS = 1600
_DEAREST_CALL = 10**6
MAY_BE_BILLED = (504, 524)  # a gateway gave up, and the model may have gone on


@dataclass(frozen=True, slots=True)
class ModelCall:
    id: int
    at: datetime
    model: str
    status: int | None  # None when no reply came
    request: bytes
    response: bytes | None
    cost: Decimal | None


class ModelCalls:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._in_flight: set[int] = set()

    def sent(
        self, agent: str, tick_id: int | None, model: str, request: bytes, price: ModelPrice | None = None
    ) -> int:
        """Stored before it is sent. Each image is kept once, and put back on reading.

        Until a reply says what was used, it is charged as if the reply had run to its limit.
        """
        charge = (price or DEAREST).cost(_most_usage(request))
        with self._db.transaction():
            stored = zlib.compress(_IMAGE.sub(self._set_image_aside, request), 1)
            now = self._db.clock.now()
            call_id = self._db.insert(
                "model_calls",
                agent=agent,
                tick_id=tick_id,
                at=now,
                model=model,
                request=stored,
                charge=charge,
            )
            digest = hashlib.sha256(request).hexdigest()
            self._db.record(
                "model_request", agent, call_id=call_id, tick_id=tick_id, model=model, sha256=digest
            )
        self._in_flight.add(call_id)
        return call_id

    def never_left(self, call_id: int) -> None:
        self._db.update("model_calls", call_id, charge=ZERO)

    def ended(self, call_id: int) -> Decimal:
        """Nobody waits for its reply any more. Returns its charge, which the budget counts from now."""
        self._in_flight.discard(call_id)
        return Decimal(self._db.value("SELECT charge FROM model_calls WHERE id = ?", call_id))

    def answered(
        self,
        agent: str,
        call_id: int,
        status: int,
        response: bytes,
        price: ModelPrice | None,
        read_usage: Callable[[Any], Usage] = Usage.stated_in,
        read_cost: Callable[[Any], Decimal | None] = lambda body: None,
    ) -> None:
        """A reply that does not say what it used keeps the charge that it was sent with."""
        # A server may echo the key in an error.
        response = scrub(response.decode("latin-1")).encode("latin-1")
        usage = _usage(response, read_usage)
        # An error reply is not billed.
        known = price is FREE or (status not in MAY_BE_BILLED and (usage != Usage() or status >= 300))
        cost = _stated_cost(response, read_cost) if known and status < 300 else None
        if cost is None and known and (price or status >= 300):
            cost = (price or DEAREST).cost(usage)
        facts = {"status": status, "usage": usage, "cost": cost}
        charge = {"charge": DEAREST.cost(usage) if cost is None else cost} if known else {}
        self._in_flight.discard(call_id)
        with self._db.transaction():
            self._db.update("model_calls", call_id, **facts, **charge, response=response)
            digest = hashlib.sha256(response).hexdigest()
            self._db.record("model_reply", agent, call_id=call_id, **facts, sha256=digest)

    def get(self, call_id: int) -> ModelCall:
        row = self._db.row("SELECT * FROM model_calls WHERE id = ?", call_id)
        if row is None:
            raise KeyError(call_id)
        request = _IMAGE_REFERENCE.sub(self._put_image_back, zlib.decompress(row["request"]))
        at, cost = datetime.fromisoformat(row["at"]), row["cost"] and Decimal(row["cost"])
        return ModelCall(call_id, at, row["model"], row["status"], request, row["response"], cost)

    def of_tick(self, tick_id: int) -> list[ModelCall]:
        rows = self._db.rows("SELECT id FROM model_calls WHERE tick_id = ? ORDER BY id", tick_id)
        return [self.get(row["id"]) for row in rows]

    def usage(self, tick_id: int) -> dict[str, Any] | None:
        rows = self._db.rows(
            "SELECT model, usage, cost FROM model_calls WHERE tick_id = ? AND usage NOT NULL ORDER BY id",
            tick_id,
        )
        if not rows:
            return None
        tokens = {
            field.name: sum(json.loads(row["usage"]).get(field.name, 0) for row in rows)
            for field in fields(Usage)
        }
        known = all(row["cost"] is not None for row in rows)
        cost = sum((Decimal(row["cost"]) for row in rows), ZERO) if known else None
        return {"model": rows[-1]["model"], "calls": len(rows), **tokens, "cost": cost}

    def spend(self, agent: str, since: datetime | None = None) -> Decimal:
        sql = "SELECT id, charge FROM model_calls WHERE agent = ? AND at >= ?"
        rows = self._db.rows(sql, agent, since or "")
        return sum((Decimal(row["charge"]) for row in rows if row["id"] not in self._in_flight), ZERO)

    def spend_today(self, agent: str) -> Decimal:
        return self.spend(agent, start_of_day(self._db.clock.now()))

    def _set_image_aside(self, match: re.Match[bytes]) -> bytes:
        content = base64.b64decode(match[0] + b"==") if len(match[0]) % 4 == 0 else b""
        if base64.b64encode(content) != match[0]:
            return match[0]
        return b"\x00" + self._db.put_blob(content).encode()

    def _put_image_back(self, match: re.Match[bytes]) -> bytes:
        return base64.b64encode(self._db.blob(match[1].decode()))


def _most_usage(request: bytes) -> Usage:
    text, images = _IMAGE.subn(b"", request)
    limit = _MAX_TOKENS.search(text)
    prompt = len(text) // _BYTES_A_TOKEN + images * IMAGE_TOKENS
    return Usage(output_tokens=int(limit[1]) if limit else 0, cache_creation_input_tokens=prompt)


def _stated_cost(response: bytes, read: Callable[[Any], Decimal | None]) -> Decimal | None:
    try:
        cost = read(json.loads(response))
        return cost if cost is not None and 0 <= cost < _DEAREST_CALL else None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        return None


def _usage(response: bytes, read: Callable[[Any], Usage]) -> Usage:
    """Empty if it cannot be read."""
    try:
        usage = read(json.loads(response))
        return usage if min(astuple(usage)) >= 0 else Usage()
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        return Usage()
