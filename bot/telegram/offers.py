"""Buttons that can add risk. Telegram does not say when a button was tapped, so each one is stored."""

import json
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from bot.telegram.ages import age, note_made
from bot.telegram.buttons import Button
from bot.telegram.taps import OfferTap
from engine.storage import Database

LIFETIME = timedelta(minutes=30)
_REMEMBERED = timedelta(days=7)
_CHANGES = ("session", "settings_changed", "unconfirmed", "guard_lifted")


@dataclass(frozen=True, slots=True)
class Offer:
    token: str
    action: str
    agent: str
    args: dict[str, Any]
    used: bool
    current: bool


class Offers:
    def __init__(self, db: Database) -> None:
        self._db = db

    def button(self, label: str, action: str, agent: str, /, **args: object) -> Button:
        token, now = secrets.token_hex(8), self._db.clock.now()
        with self._db.transaction():
            self._db.execute("DELETE FROM offers WHERE made_at < ?", now - _REMEMBERED)
            version = self._version(agent)
            self._db.insert(
                "offers", id=token, action=action, agent=agent, args=args, version=version, made_at=now
            )
        note_made(self._db, token)
        return Button(label, OfferTap(token=token).pack())

    def take(self, token: str) -> Offer | None:
        """The offer as it stood, which is used up from now on."""
        row = self._db.row("SELECT * FROM offers WHERE id = ?", token)
        if row is None:
            return None
        self._db.update("offers", token, used=True)
        made_at = datetime.fromisoformat(row["made_at"])
        # Steady time stands still while a laptop sleeps, so the clock can end an offer too.
        fresh = max(age(self._db, token, made_at), self._db.clock.now() - made_at) < LIFETIME
        current = fresh and row["version"] == self._version(row["agent"])
        return Offer(token, row["action"], row["agent"], json.loads(row["args"]), bool(row["used"]), current)

    def withdraw(self, agent: str | None = None) -> None:
        """A Stop outranks a Confirm that is still on screen, also when the agent was stopped already."""
        self._db.execute("UPDATE offers SET version = -1 WHERE ?1 IS NULL OR agent = ?1", agent)

    def withdrawn(self, offer: Offer) -> bool:
        return bool(self._db.value("SELECT version = -1 FROM offers WHERE id = ?", offer.token))

    def _version(self, agent: str) -> int:
        events = (event for kind in _CHANGES for event in self._db.latest_events(agent, kind, 1))
        return max((event.seq for event in events), default=0)
