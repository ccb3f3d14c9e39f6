"""A notice, and the table of their writers."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.service.chat.buttons import ButtonRows
from bot.service.desk import Service
from bot.service.values import Event


@dataclass(frozen=True, slots=True)
class Notice:
    kind: str
    text: str
    buttons: ButtonRows = ()


Writer = Callable[[Service, Event], Notice | None]


class Writers(dict[str, Writer]):
    def of(self, *event_kinds: str) -> Callable[[Writer], Writer]:
        def add(writer: Writer) -> Writer:
            self.update(dict.fromkeys(event_kinds, writer))
            return writer

        return add
