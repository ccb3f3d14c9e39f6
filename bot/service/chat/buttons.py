"""Inline buttons, described without aiogram."""

from collections.abc import Sequence
from dataclasses import dataclass

MAX_DATA_BYTES = 64


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    data: str
    typed: str | None = None  # the command that does the same

    def __post_init__(self) -> None:
        if not 1 <= len(self.data.encode()) <= MAX_DATA_BYTES:
            raise ValueError(f"A button's data must be 1 to {MAX_DATA_BYTES} bytes, unlike {self.data!r}")


ButtonRows = Sequence[Sequence[Button]]


def with_typed_forms(text: str, buttons: ButtonRows) -> str:
    """Telegram soon drops a tap that the desk does not fetch, but keeps a typed message for a day."""
    forms = [button.typed for row in buttons for button in row if button.typed]
    return f"{text}\n\nOr type {' or '.join(forms)}" if forms else text
