"""Tokens for actions that can add risk. Each is good once, for a while, and until its agent changes."""

import json
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from bot.service.store import Store
from engine.clock import from_millis, to_millis
from engine.errors import UserError

LIFETIME = timedelta(minutes=30)
_CLOSE_ALL_LIFETIME = timedelta(hours=1)
_REMEMBERED = timedelta(days=7)
_CHANGES = ("session", "settings_changed", "unconfirmed", "guard_lifted")


class ConfirmationNeeded(UserError):
    """Call again with `confirmed=True` once the owner has read the message, and with `seen` if it is set."""

    def __init__(self, message: str = "", seen: str | None = None) -> None:
        super().__init__(message)
        self.seen = seen


@dataclass(frozen=True, slots=True)
class Offer:
    """What a token stands for."""

    token: str
    action: str
    agent: str
    args: dict[str, Any]
    used: bool
    current: bool


class ConfirmTokens(Store):
    def issue(self, action: str, agent: str, /, **args: object) -> str:
        token, now = secrets.token_hex(8), self._db.clock.now()
        with self._db.transaction():
            self._db.execute("DELETE FROM offers WHERE made_at < ?", now - _REMEMBERED)
            version = self._version(agent)
            self._db.insert(
                "offers", id=token, action=action, agent=agent, args=args, version=version, made_at=now
            )
        self._note_made(token)
        return token

    def take(self, token: str) -> Offer | None:
        """The offer as it stood, which is used up from now on."""
        row = self._db.row("SELECT * FROM offers WHERE id = ?", token)
        if row is None:
            return None
        self._db.update("offers", token, used=True)
        made_at = datetime.fromisoformat(row["made_at"])
        # Steady time stands still while a laptop sleeps, so the clock can end an offer too.
        fresh = max(self._age(token, made_at), self._db.clock.now() - made_at) < LIFETIME
        current = fresh and row["version"] == self._version(row["agent"])
        return Offer(token, row["action"], row["agent"], json.loads(row["args"]), bool(row["used"]), current)

    def withdraw(self, agent: str | None = None) -> None:
        """A Stop outranks a Confirm that is still on screen, also when the agent was stopped already."""
        self._db.execute("UPDATE offers SET version = -1 WHERE ?1 IS NULL OR agent = ?1", agent)

    def withdrawn(self, offer: Offer) -> bool:
        return bool(self._db.value("SELECT version = -1 FROM offers WHERE id = ?", offer.token))

    def issue_close_all(self) -> str:
        """Closing adds no risk, so this token only has to be recent."""
        token = str(to_millis(self._db.clock.now() + _CLOSE_ALL_LIFETIME))
        self._note_made(f"closeall:{token}")
        return token

    def allows_close_all(self, token: str) -> bool:
        asked_at = from_millis(int(token or 0)) - _CLOSE_ALL_LIFETIME
        return self._age(f"closeall:{token}", asked_at) <= _CLOSE_ALL_LIFETIME

    def _version(self, agent: str) -> int:
        events = (event for kind in _CHANGES for event in self._db.latest_events(agent, kind, 1))
        return max((event.seq for event in events), default=0)
