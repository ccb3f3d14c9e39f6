"""The kinds of notice, how loud each is, and the table of their writers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from bot.service.desk import Desk
from bot.telegram.buttons import ButtonRows
from engine.storage import Database, Event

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


@dataclass(frozen=True, slots=True)
class Notice:
    kind: str
    text: str
    buttons: ButtonRows = ()


Writer = Callable[[Desk, Event], Notice | None]


class Writers(dict[str, Writer]):
    def of(self, *event_kinds: str) -> Callable[[Writer], Writer]:
        def add(writer: Writer) -> Writer:
            self.update(dict.fromkeys(event_kinds, writer))
            return writer

        return add


def loudness(db: Database, kind: str) -> Loudness:
    chosen: Loudness = db.recall(f"loudness:{kind}", KINDS[kind][1])
    return chosen


def set_loudness(db: Database, kind: str, chosen: Loudness) -> None:
    db.remember(f"loudness:{kind}", chosen)
