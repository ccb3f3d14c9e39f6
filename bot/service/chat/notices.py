"""The kinds of notice, how loud each is, and how far the event log has been told."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Literal

from bot.service.store import Store
from engine.storage import Database, Event

_CURSOR = "notices_cursor"
_BATCH = 200
_HISTORY_AFTER = timedelta(minutes=10)
_MOST_OLD_NOTICES = 50
Loudness = Literal["on", "silent", "off"]
LOUDNESSES: tuple[Loudness, ...] = ("on", "silent", "off")
KINDS: dict[str, tuple[str, Loudness]] = {
    "fills": ("Fills", "on"),
    "exits": ("Exits", "on"),
    "approvals": ("Approvals", "on"),
    "changes": ("Changed posts", "on"),
    "failures": ("Failures and alerts", "on"),
    "blocks": ("Blocks", "on"),
    "directives": ("Directive answers", "on"),
    "updates": ("Updates", "silent"),
    "skips": ("Skips", "silent"),
    "digest": ("Daily digest", "silent"),
}


class NoticeCursor(Store):
    def untold(self) -> list[Event]:
        return self._db.events_after(self._db.recall(_CURSOR, 0), _BATCH)

    @contextmanager
    def telling_up_to(self, seq: int | None) -> Iterator[None]:
        """The cursor and the block's outbox rows are one transaction."""
        with self._db.transaction():
            yield
            if seq:
                self._db.remember(_CURSOR, seq)

    def end_of_history(self, kinds: Iterable[str]) -> int | None:
        """The last of the old untold events of these kinds, if they are too many to tell."""
        cursor = self._db.recall(_CURSOR)
        ((count, last),) = self._db.rows(
            "SELECT count(*), max(seq) FROM events "
            "WHERE seq > ? AND at < ? AND kind IN (SELECT value FROM json_each(?))",
            *(cursor or 0, self._db.clock.now() - _HISTORY_AFTER, tuple(kinds)),
        )
        return last if count > (0 if cursor is None else _MOST_OLD_NOTICES) else None

    @property
    def stale_cards(self) -> list[str]:
        """The trades whose latest move is not on their card yet."""
        stale: list[str] = self._db.recall("stale_cards", [])
        return stale

    def leave_stale(self, trade_ids: list[str]) -> None:
        if trade_ids != self.stale_cards:
            self._db.remember("stale_cards", trade_ids)


def loudness(db: Database, kind: str) -> Loudness:
    chosen: Loudness = db.recall(f"loudness:{kind}", KINDS[kind][1])
    return chosen


def set_loudness(db: Database, kind: str, chosen: Loudness) -> None:
    db.remember(f"loudness:{kind}", chosen)
