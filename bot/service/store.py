"""A small piece of stored state that a front end needs. `Service.store` hands each one out."""

from datetime import datetime, timedelta
from weakref import WeakKeyDictionary

from engine.clock import steady
from engine.storage import Database

_REMEMBERED = timedelta(days=7)
_made: WeakKeyDictionary[Database, dict[str, datetime]] = WeakKeyDictionary()


class Store:
    def __init__(self, db: Database) -> None:
        self._db = db

    def _note_made(self, key: str) -> None:
        now, made = steady(self._db.clock), _made.get(self._db, {})
        _made[self._db] = {other: at for other, at in made.items() if now - at < _REMEMBERED} | {key: now}

    def _age(self, key: str, made_at: datetime) -> timedelta:
        """In steady time. What an earlier run made has only the clock, and is old if that was set back."""
        if noted := _made.get(self._db, {}).get(key):
            return steady(self._db.clock) - noted
        now = self._db.clock.now()
        return now - made_at if made_at <= now else timedelta.max
