"""Keeps Telegram login codes out of the database. Telegram voids a code that was sent in any chat."""

import re
from typing import Any

from bot.service.chat.questions import Questions

REMOVED = "[a login code was removed]"
_BARE = re.compile(r"\s*\d(?:[ -]?\d){4,5}\s*")
_LABELLED = re.compile(
    r"(?:(?:login|telegram|verification|confirmation) code|код (?:для входа|подтверждения)|^\W*(?:my )?code)"
    r"\D{0,20}\d{5,6}\b",
    re.IGNORECASE,
)


def without_login_code(update: dict[str, Any], questions: Questions) -> dict[str, Any]:
    message = update.get("message")
    if not isinstance(message, dict):
        return update
    # A capital of 25000 looks like a code, so a bare number passes while one is being asked for.
    question = questions.open_in(message.get("chat", {}).get("id", 0))
    wanted = question is not None and question.wants_number and "forward_origin" not in message
    return update | {"message": _cleaned(message, bare_number_allowed=wanted)}


def _cleaned(message: dict[str, Any], *, bare_number_allowed: bool) -> dict[str, Any]:
    text = message.get("text", "")
    if _LABELLED.search(text) or (_BARE.fullmatch(text) and not bare_number_allowed):
        message = message | {"text": REMOVED, "entities": []}
    if parent := message.get("reply_to_message"):
        message = message | {"reply_to_message": _cleaned(parent, bare_number_allowed=False)}
    return message
