"""Keeps a filling disk from costing a record: entries stop early, and a reserve makes room for exits."""

import asyncio
import os

from engine.home import Home
from engine.storage import Database

RESERVE_BYTES = 16 * 2**20
_RELEASED_AT_ONCE = 2**20
_NEEDED_TO_START = 2 * 2**20
_CHECK_SECONDS = 5


def make_room_to_start(home: Home) -> bool:
    """Opening the record is a write already. True when the disk was full."""
    full = home.free_bytes() < _NEEDED_TO_START
    while home.free_bytes() < _NEEDED_TO_START and _release(home):
        pass
    return full


def _reserved(home: Home) -> int:
    return home.reserve.stat().st_size if home.reserve.exists() else 0


def _release(home: Home) -> bool:
    if reserved := _reserved(home):
        os.truncate(home.reserve, max(0, reserved - _RELEASED_AT_ONCE))
    return bool(reserved)


class Disk:
    def __init__(self, db: Database, home: Home) -> None:
        self._db = db
        self._reserve = home.reserve
        self._home = home
        # Given up only when a write of ours has failed, or whatever fills the disk would take it all.
        db.on_rollback(self._make_room)

    async def run(self) -> None:
        while True:
            await self.check()
            await asyncio.sleep(_CHECK_SECONDS)

    async def check(self) -> None:
        low = self._home.low_on_disk()
        if not low and _reserved(self._home) < RESERVE_BYTES:
            # Random bytes, which a compressing file system cannot shrink.
            await asyncio.to_thread(self._reserve.write_bytes, os.urandom(2**20) * (RESERVE_BYTES // 2**20))
        if low != self._db.recall("disk_low", False):
            self._announce(low)

    def announce_full_start(self) -> None:
        """Also when the owner has been told that it was nearly full."""
        reason = (
            "The desk started on a full disk. It guards open positions on its reserve, of which "
            f"{_reserved(self._home) // 2**20} MB are left. Once that is gone, no exit can be recorded."
        )
        self._announce(True, reason=reason)

    def _announce(self, low: bool, **more: str) -> None:
        with self._db.transaction():
            self._db.remember("disk_low", low)
            free_mb = self._home.free_bytes() // 2**20
            self._db.record("disk_low" if low else "disk_freed", free_mb=free_mb, **more)

    def _make_room(self) -> None:
        if self._home.free_bytes() < _RELEASED_AT_ONCE:
            _release(self._home)
