"""The filters that several pages take, and links that keep them."""

from datetime import date
from urllib.parse import urlencode

from bot.service.record.search import checked
from bot.web.replies import Ask
from engine.errors import UserError


def searched(ask: Ask) -> str:
    return checked(ask.text("q"))


def day_in(ask: Ask, name: str) -> date | None:
    try:
        return date.fromisoformat(ask.text(name)) if ask.text(name) else None
    except ValueError as error:
        raise UserError("Write the day as year-month-day, such as 2026-03-27.") from error


def relinked(ask: Ask, **changes: object) -> str:
    """The same page with these parts of its query changed. None takes one away."""
    return "?" + urlencode({name: value for name, value in {**ask.query, **changes}.items() if value})
