"""The text that the bot is waiting for in a chat. It is stored, so it outlasts a restart."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from bot.service.store import Store
from engine.clock import from_millis, to_millis

LIFETIME = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Question:
    kind: str
    subject: str  # usually an agent's name
    item: str = ""
    wants_number: bool = False


class Questions(Store):
    def ask(self, chat_id: int, question: Question) -> None:
        self._db.remember(f"question:{chat_id}", [to_millis(self._db.clock.now() + LIFETIME), question])
        self._note_made(f"question:{chat_id}")

    def open_in(self, chat_id: int) -> Question | None:
        expires, fields = self._db.recall(f"question:{chat_id}") or (0, {})
        waited = self._age(f"question:{chat_id}", from_millis(expires) - LIFETIME)
        return Question(**fields) if fields and waited < LIFETIME else None

    def drop(self, chat_id: int) -> None:
        if self._db.recall(f"question:{chat_id}"):
            self._db.remember(f"question:{chat_id}", None)

    def forwarded(self, chat_id: int) -> Any:
        """The post last forwarded, which waits for the owner to choose an agent for it."""
        return self._db.recall(f"forwarded:{chat_id}")

    def keep_forwarded(self, chat_id: int, post: dict[str, Any]) -> None:
        self._db.remember(f"forwarded:{chat_id}", post)
