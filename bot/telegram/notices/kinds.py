"""A notice, and the table of their writers."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.service.chat.buttons import ButtonRows
from bot.service.desk import Service
from bot.service.values import Event
from bot.telegram.feature import Handlers


@dataclass(frozen=True, slots=True)
class Notice:
    kind: str
    text: str
    buttons: ButtonRows = ()
    card: str | None = None  # the trade whose card shows this too. With no text, only the card tells it


Writer = Callable[[Service, Event], Notice | None]
Writers = Handlers[Writer]
