"""Updates, stored before Telegram is told that they arrived and kept until they are handled.

Telegram shows only the 100 oldest unconfirmed updates. Holding the confirmation back until a handler
ends would hide the owner's Stop behind a backlog of posts.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from aiogram import Bot
from aiogram.types import Update
from pydantic import ValidationError

from bot.service.chat.login_codes import without_login_code
from bot.service.chat.questions import Questions
from bot.service.store import Store
from engine.clock import from_millis, steady, to_millis
from engine.secrets import describe, scrub
from engine.storage import Database, kinds

log = logging.getLogger(__name__)
TAP_KEPT = timedelta(seconds=150)
_NOTED_EVERY = timedelta(seconds=20)
_HEARD = "bot_heard_at"
# Telegram offers an unconfirmed update for a day.
_REMEMBERED = timedelta(days=2)


@dataclass(frozen=True, slots=True)
class Incoming:
    id: int
    payload: str
    late: bool

    def parse(self, bot: Bot) -> Update:
        try:
            return Update.model_validate(json.loads(self.payload), context={"bot": bot})
        except ValidationError:
            # One kind of block that is newer than aiogram must not cost the whole post.
            plain = json.loads(self.payload, object_hook=_without_rich_blocks)
            return Update.model_validate(plain, context={"bot": bot})


class StoredUpdates(Store):
    def __init__(self, db: Database) -> None:
        self._db = db
        self._started = db.clock.now(), steady(db.clock)

    def add(self, bot_id: int, updates: Iterable[dict[str, Any]], *, late: bool) -> list[Incoming]:
        """Returns those that were not seen before."""
        now = self._db.clock.now()
        # A clock that jumps ahead must not make a handled update, which Telegram may repeat, look old.
        unmoved = self._started[0] + (steady(self._db.clock) - self._started[1])
        old = min(now, unmoved) - _REMEMBERED
        added = []
        with self._db.transaction():
            self._db.execute("DELETE FROM inbox WHERE received_at < ? AND payload IS NULL", old)
            for update in updates:
                payload = scrub(json.dumps(without_login_code(update, Questions(self._db)), sort_keys=True))
                # The id alone will not do: ids start again after a silent week, and with another bot.
                fingerprint = hashlib.sha256(f"{bot_id} {payload}".encode()).hexdigest()
                if not self._db.row("SELECT 1 FROM inbox WHERE fingerprint = ?", fingerprint):
                    row_id = self._db.insert(
                        "inbox", fingerprint=fingerprint, received_at=max(now, unmoved), payload=payload
                    )
                    added.append(Incoming(row_id, payload, late))
        return added

    def left_over(self) -> list[Incoming]:
        """What an earlier run took and did not finish."""
        rows = self._db.rows("SELECT id, payload FROM inbox WHERE payload IS NOT NULL ORDER BY id")
        return [Incoming(row["id"], row["payload"], late=True) for row in rows]

    def mark_handled(self, incoming: Incoming, failure: str | None = None) -> None:
        with self._db.transaction():
            self._db.update("inbox", incoming.id, payload=None)
            if failure:
                self._db.announce(kinds.Trouble("bot_update_failed", failure))

    def note_heard(self, *, after_a_break: bool) -> None:
        """Telegram has answered a poll. A break in which it may have dropped a tap is recorded."""
        now, last = self._db.clock.now(), self._db.recall(_HEARD)
        since = from_millis(last) if last else now
        # Steady time stands still while a laptop sleeps, so the clock has a say too.
        away = max(self._age(_HEARD, since), now - since)
        if last and away < _NOTED_EVERY:
            return
        try:
            with self._db.transaction():
                self._db.remember(_HEARD, to_millis(now))
                if last and after_a_break and away > TAP_KEPT:
                    self._db.announce(kinds.Gap("bot_gap", since))
        except sqlite3.OperationalError as error:
            log.warning(
                "The time of the last poll was not stored; the next one tries again: %s", describe(error)
            )
        else:
            self._note_made(_HEARD)

    def note_problem(self, reason: str) -> None:
        self._db.announce(kinds.Trouble("bot_problem", reason))

    def note_recovery(self) -> None:
        self._db.announce(kinds.Happened("bot_recovered"))


def _without_rich_blocks(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"rich_message": {"blocks": []}} if "rich_message" in fields else fields
