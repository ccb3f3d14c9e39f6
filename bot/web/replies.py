"""What a page is asked, and how it answers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bot.service.record.moment import Record
from bot.service.record.search import checked
from bot.web.filters import FILTERS
from engine.errors import UserError

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(FILTERS)


@dataclass(frozen=True, slots=True)
class Ask:
    path: Mapping[str, str]
    query: Mapping[str, str]

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    def number(self, name: str) -> int | None:
        if text := self.text(name):
            if not re.fullmatch(r"[0-9]{1,18}", text):
                raise UserError(f"`{name}` in the address must be a whole number.")
            return int(text)
        return None

    def day(self, name: str) -> date | None:
        try:
            return date.fromisoformat(self.text(name)) if self.text(name) else None
        except ValueError as error:
            raise UserError(f"Write `{name}` as year-month-day, such as 2026-03-27.") from error

    @property
    def searched(self) -> str:
        return checked(self.text("q"))

    def changed(self, **values: str) -> str:
        """The link to the first page, with these filters changed."""
        query = {**self.query, "before": "", **values}
        return "?" + urlencode({name: value for name, value in query.items() if value})

    def older(self, before: int | str | None, cursor: str = "before") -> str | None:
        """The link to another page, with the same filters."""
        return None if before is None else "?" + urlencode({**self.query, cursor: before})


@dataclass(frozen=True, slots=True)
class Reply:
    body: bytes
    content_type: str = "text/html"
    status: int = 200
    permanent: bool = False
    filename: str | None = None  # to be saved, not shown


Page = Callable[[Record, Ask], Reply]


def render(template: str, /, status: int = 200, **context: object) -> Reply:
    html = _TEMPLATES.get_template(template).render(context)
    return Reply(html.encode(errors="replace"), status=status)


def error_page(status: int, message: str) -> Reply:
    return render("error.html", status, message=message, missing=status == 404)
