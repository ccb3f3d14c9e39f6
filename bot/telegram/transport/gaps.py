"""Records the times in which the bot was away for longer than Telegram keeps a tap."""

import logging
import sqlite3
from datetime import timedelta

from bot.telegram.ages import age, note_made
from engine.clock import from_millis, to_millis
from engine.secrets import describe
from engine.storage import Database

log = logging.getLogger(__name__)
TAP_KEPT = timedelta(seconds=150)
_NOTED_EVERY = timedelta(seconds=20)
_HEARD = "bot_heard_at"


def note_heard(db: Database, *, after_a_break: bool) -> None:
    """Telegram has answered a poll."""
    now, last = db.clock.now(), db.recall(_HEARD)
    since = from_millis(last) if last else now
    # Steady time stands still while a laptop sleeps, so the clock has a say too.
    away = max(age(db, _HEARD, since), now - since)
    if last and away < _NOTED_EVERY:
        return
    try:
        with db.transaction():
            db.remember(_HEARD, to_millis(now))
            if last and after_a_break and away > TAP_KEPT:
                db.record("bot_gap", since=since)
    except sqlite3.OperationalError as error:
        log.warning("The time of the last poll was not stored; the next one tries again: %s", describe(error))
    else:
        note_made(db, _HEARD)
