"""The one door: only an admin, in a private chat, reaches any handler."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from aiogram import BaseMiddleware
from aiogram.types import TelegramObject, Update

from bot.service.chat.outbox import Outbox
from bot.service.desk import Service
from bot.telegram.screens import Screen
from bot.telegram.turn import ChatTurn
from engine.errors import UserError
from feeds.errors import FeedError

log = logging.getLogger(__name__)


class AdminsOnly(BaseMiddleware):
    """Gives handlers their `turn`, and shows the owner any error that is written for them."""

    def __init__(self, desk: Service, outbox: Outbox) -> None:
        self._desk = desk
        self._outbox = outbox
        self._under_way: set[str] = set()

    async def __call__(
        self,
        handler: Callable[[TelegramObject, dict[str, Any]], Awaitable[Any]],
        event: TelegramObject,
        data: dict[str, Any],
    ) -> None:
        act = (event.message or event.callback_query) if isinstance(event, Update) else None
        user, chat = data.get("event_from_user"), data.get("event_chat")
        if not (act and user and chat):
            return
        if chat.type != "private" or user.id not in self._desk.settings.telegram_admin_ids:
            log.info("Ignored user %s in chat %s: not an admin's private chat.", user.id, chat.id)
            return
        bot, late, step_aside = data["bot"], data["late"], data["step_aside"]
        turn = ChatTurn(self._desk, bot, self._outbox, act, chat.id, late, step_aside, self._under_way)
        try:
            await handler(event, data | {"turn": turn})
        except (UserError, FeedError) as error:
            await turn.send(Screen(f"⚠️ {error}"))
        finally:
            await turn.toast()
