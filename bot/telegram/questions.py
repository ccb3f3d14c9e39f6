"""The text that the bot is waiting for in a chat. It is stored, so it outlasts a restart."""

from dataclasses import dataclass
from datetime import timedelta

from bot.telegram.ages import age, note_made
from engine.clock import from_millis, to_millis
from engine.storage import Database

LIFETIME = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Question:
    kind: str
    subject: str  # usually an agent's name
    item: str = ""
    wants_number: bool = False


class Questions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def ask(self, chat_id: int, question: Question) -> None:
        self._db.remember(f"question:{chat_id}", [to_millis(self._db.clock.now() + LIFETIME), question])
        note_made(self._db, f"question:{chat_id}")

    def open_in(self, chat_id: int) -> Question | None:
        expires, fields = self._db.recall(f"question:{chat_id}") or (0, {})
        waited = age(self._db, f"question:{chat_id}", from_millis(expires) - LIFETIME)
        return Question(**fields) if fields and waited < LIFETIME else None

    def drop(self, chat_id: int) -> None:
        if self._db.recall(f"question:{chat_id}"):
            self._db.remember(f"question:{chat_id}", None)
