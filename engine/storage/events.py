"""One entry of the ordered, hash-chained log."""

import hashlib
import json
import sqlite3
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Self, TypeVar, cast

from engine.storage.kinds import Facts

GENESIS = "0" * 64
Kind = TypeVar("Kind", bound=Facts)


@dataclass(frozen=True, slots=True)
class Event:
    seq: int
    at: datetime
    kind: str
    agent: str | None
    data: dict[str, Any]
    hash: str

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> Self:
        at = datetime.fromisoformat(row["at"])
        return cls(row["seq"], at, row["kind"], row["agent"], json.loads(row["data"]), row["hash"])

    def facts(self, kind: type[Kind]) -> Kind:
        found: Kind = _reader(cast(Any, kind)).validate_python({**self.data, "kind": self.kind})
        return found


@cache
def _reader(kind: type) -> Any:
    from pydantic import TypeAdapter  # slow to load, and quick commands read no event

    return TypeAdapter(kind)


def chain_hash(previous: str, seq: int, at: str, kind: str, agent: str | None, data: str) -> str:
    """Takes the columns as stored, so that a check needs no re-encoding."""
    return hashlib.sha256("\n".join((previous, str(seq), at, kind, agent or "", data)).encode()).hexdigest()
