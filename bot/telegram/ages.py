"""The age of a button or a question, which outlasts a restart and so is stored in the clock's time."""

from datetime import datetime, timedelta
from weakref import WeakKeyDictionary

from engine.clock import steady
from engine.storage import Database

_REMEMBERED = timedelta(days=7)
_made: WeakKeyDictionary[Database, dict[str, datetime]] = WeakKeyDictionary()


def note_made(db: Database, key: str) -> None:
    now = steady(db.clock)
    _made[db] = {other: at for other, at in _made.get(db, {}).items() if now - at < _REMEMBERED} | {key: now}


def age(db: Database, key: str, made_at: datetime) -> timedelta:
    """In steady time. What an earlier run made has only the clock, and is old if that was set back."""
    if noted := _made.get(db, {}).get(key):
        return steady(db.clock) - noted
    now = db.clock.now()
    return now - made_at if made_at <= now else timedelta.max
