"""Notices, stored with the change that they announce and kept until Telegram has taken them."""

import asyncio
import json
from dataclasses import dataclass

from bot.service.chat.buttons import Button, ButtonRows, with_typed_forms
from bot.service.chat.splitting import split_text
from bot.service.store import Store
from engine.secrets import scrub
from engine.storage import Database

_SENDING_BOT = "outbox_bot_id"
# Each is followed by a trade's id, and makes the key of its card or of a notice that replies to it.
CARD, ABOUT_CARD = "card:", "about:"


@dataclass(frozen=True, slots=True)
class Outgoing:
    """One Telegram message: a notice, or a part of a long one."""

    id: int
    chat_id: int
    text: str
    heading: bool
    buttons: ButtonRows
    silent: bool
    key: str | None
    edits: int | None = None  # the id of the message that it takes the place of
    replies_to: int | None = None


class Outbox(Store):
    def __init__(self, db: Database) -> None:
        self._db = self.db = db
        # A transaction holds no await, so whoever wakes on this runs after the commit.
        self.filled = asyncio.Event()

    def put(
        self,
        chat_id: int,
        text: str,
        *,
        buttons: ButtonRows = (),
        silent: bool = False,
        key: str | None = None,
        heading: bool = False,
    ) -> None:
        """Joins the caller's transaction, so no text is refused. `heading` makes the first line bold."""
        parts = split_text(with_typed_forms(text, buttons)) or ["(empty)"]
        rows = [[(scrub(button.label), button.data) for button in row] for row in buttons]
        with self._db.transaction():
            for number, part in enumerate(parts, 1):
                self._db.insert(
                    "outbox",
                    chat_id=chat_id,
                    text=part,
                    heading=heading and number == 1,
                    buttons=rows if number == len(parts) else [],
                    silent=silent or number > 1,
                    key=key,
                )
        self.filled.set()

    def key_of(self, chat_id: int, message_id: int) -> str | None:
        sql = "SELECT key FROM notice_keys WHERE chat_id = ? AND message_id = ?"
        key: str | None = self._db.value(sql, chat_id, message_id)
        return key

    def has_card(self, chat_id: int, trade_id: str) -> bool:
        """Sent, or on its way."""
        waits = self._db.row("SELECT 1 FROM outbox WHERE chat_id = ? AND key = ?", chat_id, CARD + trade_id)
        return bool(waits or self._card_id(chat_id, trade_id))

    def waiting(self) -> dict[int, int]:
        """The number of unsent messages of each chat that has any."""
        rows = self._db.rows("SELECT chat_id, count(*) FROM outbox GROUP BY chat_id")
        return {row[0]: row[1] for row in rows}

    def next_for(self, chat_id: int) -> Outgoing | None:
        """Of the versions of a card that wait, only the newest is sent, in the place of the first."""
        row = self._db.row("SELECT * FROM outbox WHERE chat_id = ? ORDER BY id LIMIT 1", chat_id)
        if row is None:
            return None
        key, silent, edits, replies_to = row["key"], bool(row["silent"]), None, None
        if key and key.startswith(CARD):
            sql = "SELECT * FROM outbox WHERE chat_id = ? AND key = ? ORDER BY id DESC LIMIT 1"
            row, edits = self._db.rows(sql, chat_id, key)[0], self._card_id(chat_id, key.removeprefix(CARD))
        elif key and key.startswith(ABOUT_CARD):
            replies_to = self._card_id(chat_id, key.removeprefix(ABOUT_CARD))
        buttons = [[Button(*button) for button in line] for line in json.loads(row["buttons"])]
        return Outgoing(
            row["id"], chat_id, row["text"], bool(row["heading"]), buttons, silent, key, edits, replies_to
        )

    def mark_sent(self, message: Outgoing, message_id: int) -> None:
        with self._db.transaction():
            self._remove(message)
            if message.key is not None:
                sql = "INSERT OR REPLACE INTO notice_keys (chat_id, message_id, key) VALUES (?, ?, ?)"
                self._db.execute(sql, message.chat_id, message_id, message.key)

    def mark_refused(self, message: Outgoing, reason: str) -> None:
        """Moves a message that Telegram will never take to the event log."""
        with self._db.transaction():
            self._remove(message)
            self._db.record("notice_refused", chat_id=message.chat_id, text=message.text, reason=reason)

    def note_delay(self, chat_id: int, reason: str) -> None:
        self._db.record("notice_delayed", chat_id=chat_id, reason=reason)

    def send_as(self, bot_id: int) -> None:
        """Each bot numbers its messages anew, so another bot's keys would point at the wrong ones."""
        if self._db.recall(_SENDING_BOT) != bot_id:
            with self._db.transaction():
                self._db.execute("DELETE FROM notice_keys")
                self._db.remember(_SENDING_BOT, bot_id)

    def _card_id(self, chat_id: int, trade_id: str) -> int | None:
        sql = "SELECT max(message_id) FROM notice_keys WHERE chat_id = ? AND key = ?"
        message_id: int | None = self._db.value(sql, chat_id, CARD + trade_id)
        return message_id

    def _remove(self, message: Outgoing) -> None:
        self._db.execute("DELETE FROM outbox WHERE id = ?", message.id)
        if message.key and message.key.startswith(CARD):
            sql = "DELETE FROM outbox WHERE chat_id = ? AND key = ? AND id < ?"
            self._db.execute(sql, message.chat_id, message.key, message.id)
