"""Keeps the model's replies by request, so that a replay is paid for once."""

import hashlib
import json
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

from engine.errors import UserError
from engine.files import write_atomically
from engine.money import ZERO

IsWhole = Callable[[Any], bool]  # of a reply's JSON


class ReplyCache:
    def __init__(self, folder: Path, limit: Decimal) -> None:
        """Once `limit` USD is spent, only cached replies are given."""
        self.spent = ZERO
        self._folder = folder
        self._limit = limit

    def find(self, request: bytes, is_whole: IsWhole = bool) -> bytes | None:
        """None means that the model may be asked. A damaged file counts as absent."""
        path = self._path(request)
        if path.is_file() and _usable(reply := path.read_bytes(), is_whole):
            return reply
        if self.spent >= self._limit:
            raise UserError(
                f"The next model reply is not cached, and this run may spend {self._limit:.2f} USD. "
                "Run it again with --yes to go on. What was paid for is cached."
            )
        return None

    def keep(self, request: bytes, reply: bytes, is_whole: IsWhole = bool) -> None:
        if not _usable(reply, is_whole):
            return
        try:
            write_atomically(self._path(request), reply)
        except OSError as error:
            raise UserError(f"{self._folder} cannot be written: {error.strerror}. Check it.") from error

    def _path(self, request: bytes) -> Path:
        return self._folder / f"{hashlib.sha256(request).hexdigest()}.json"


def _usable(reply: bytes, is_whole: IsWhole) -> bool:
    try:
        return is_whole(json.loads(reply))
    except (ValueError, LookupError, TypeError):
        return False
