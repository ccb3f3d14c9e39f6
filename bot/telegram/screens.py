"""A message with its buttons, and the ways to lay one out for a phone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from bot.service.chat.buttons import Button, ButtonRows
from bot.service.chat.splitting import split_text
from bot.telegram.taps import agent_button, menu_button

Item = TypeVar("Item")
PageButton = Callable[[str, int], Button]  # from a label and a page number
_PAGE_UNITS = 3000


@dataclass(frozen=True, slots=True)
class Screen:
    """Plain text, whose first line is shown in bold."""

    text: str
    buttons: ButtonRows = ()

    def under(self, headline: str) -> "Screen":
        return replace(self, text=paragraphs(headline, self.text))


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def excerpt(text: str, length: int) -> str:
    """On one line, so that a stranger's words cannot pass for a line of the desk's."""
    flat = " ".join(text.split())
    return flat if len(flat) <= length else f"{flat[: length - 1].rstrip()}…"


def in_rows(buttons: Sequence[Button], width: int = 2) -> list[list[Button]]:
    return [list(buttons[start : start + width]) for start in range(0, len(buttons), width)]


def back_home() -> list[Button]:
    return [menu_button("Back", "home")]


def back_to(name: str, do: str = "card", item: str | int = "") -> list[Button]:
    return [agent_button("Back", do, name, item)]


def menu_pages(do: str, item: str = "") -> PageButton:
    return lambda label, page: menu_button(label, do, item, page)


def agent_pages(do: str, name: str, item: str | int = "") -> PageButton:
    return lambda label, page: agent_button(label, do, name, item, page)


def paged(
    items: Sequence[Item], page: int, button: PageButton, size: int = 8
) -> tuple[Sequence[Item], list[Button]]:
    """One page, and the row that turns it. A page that no longer exists gives the last one."""
    last = max(0, (len(items) - 1) // size)
    page = min(max(page, 0), last)
    row = [button(f"‹ {page}/{last + 1}", page - 1)] if page else []
    row += [button(f"{page + 2}/{last + 1} ›", page + 1)] if page < last else []
    return items[page * size : (page + 1) * size], row


def paged_text(title: str, body: str, page: int, button: PageButton, buttons: ButtonRows) -> Screen:
    shown, turning = paged(split_text(body, _PAGE_UNITS), page, button, 1)
    return Screen(paragraphs(title, *shown), [turning, *buttons])
