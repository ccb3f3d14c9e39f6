"""How a feature declares its commands, buttons and questions. A handler returns the screen to show."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from aiogram import F, Router
from aiogram.filters import Command, CommandObject
from aiogram.filters.callback_data import CallbackData
from aiogram.types import CallbackQuery, Message

from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.service.values import Executor
from bot.telegram.screens import Screen
from bot.telegram.taps import AgentTap, MenuTap, TradeTap, handle
from bot.telegram.turn import ChatTurn
from engine.errors import UserError

Shown = Awaitable[Screen | None]
MenuHandler = Callable[[ChatTurn, MenuTap], Shown]
AgentHandler = Callable[[ChatTurn, str, AgentTap], Shown]
TradeHandler = Callable[[ChatTurn, Executor], Shown]
OfferHandler = Callable[[ChatTurn, Offer], Shown]
AnswerHandler = Callable[[ChatTurn, Question, str], Shown]
MessageHandler = Callable[[ChatTurn, Message], Shown]
Handler = TypeVar("Handler")


class Feature:
    def __init__(self, name: str) -> None:
        self.name = name
        self.commands: dict[str, str] = {}  # with their lines in the command menu
        self.menus: dict[str, MenuHandler] = {}
        self.agent_taps: dict[str, AgentHandler] = {}
        self.trade_taps: dict[str, TradeHandler] = {}
        self.offers: dict[str, OfferHandler] = {}
        self.answers: dict[str, AnswerHandler] = {}
        self.messages: dict[Any, MessageHandler] = {}

    def menu(self, do: str, command: str | None = None) -> Callable[[MenuHandler], MenuHandler]:
        """For `menu_button`. Described by `command`, it is /do as well, and `item` is what follows it."""
        if command is not None:
            self.commands[do] = command
        return _adder(self.menus, do)

    def agent_tap(self, do: str) -> Callable[[AgentHandler], AgentHandler]:
        """For `agent_button`. It can be tapped twice, late or a year on, so it must add no risk."""
        return _adder(self.agent_taps, do)

    def trade_tap(self, do: str) -> Callable[[TradeHandler], TradeHandler]:
        return _adder(self.trade_taps, do)

    def offer(self, action: str) -> Callable[[OfferHandler], OfferHandler]:
        """For `turn.offers.button`. It runs at most once, and never late or out of date."""
        return _adder(self.offers, action)

    def answer(self, kind: str) -> Callable[[AnswerHandler], AnswerHandler]:
        """For `turn.ask`. After a UserError the question stays open."""
        return _adder(self.answers, kind)

    def message(self, aiogram_filter: Callable[..., Any]) -> Callable[[MessageHandler], MessageHandler]:
        return _adder(self.messages, aiogram_filter)

    def router(self) -> Router:
        """A new one each time, since a router serves one dispatcher only."""
        router = Router(name=self.name)
        if self.commands:
            own_words = ~F.forward_origin
            router.message.register(self._on_command, own_words, Command(*self.commands, ignore_case=True))
        for aiogram_filter, handler in self.messages.items():
            router.message.register(_on_message(handler), aiogram_filter)
        kinds: list[tuple[type[CallbackData], dict[str, Any]]] = [
            (MenuTap, self.menus),
            (AgentTap, self.agent_taps),
            (TradeTap, self.trade_taps),
        ]
        for kind, handlers in kinds:
            if handlers:
                router.callback_query.register(self._on_tap, kind.filter(F.do.in_(set(handlers))))
        return router

    async def _on_command(self, _: Message, turn: ChatTurn, command: CommandObject) -> None:
        turn.questions.drop(turn.chat_id)
        tap = MenuTap(do=command.command.lower(), item=(command.args or "").strip())
        await show(turn, self.menus[tap.do](turn, tap))

    async def _on_tap(
        self, _: CallbackQuery, turn: ChatTurn, callback_data: MenuTap | AgentTap | TradeTap
    ) -> None:
        turn.questions.drop(turn.chat_id)
        tap = callback_data
        if isinstance(tap, MenuTap):
            await show(turn, self.menus[tap.do](turn, tap))
        elif isinstance(tap, AgentTap):
            await show(turn, self.agent_taps[tap.do](turn, _agent_name(turn, tap), tap))
        else:
            await show(turn, self.trade_taps[tap.do](turn, turn.desk.trade(tap.trade)))


async def show(turn: ChatTurn, handling: Shown) -> None:
    if screen := await handling:
        await turn.show(screen)


def _adder(table: dict[Any, Handler], key: object) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        table[key] = handler
        return handler

    return add


def _on_message(handler: MessageHandler) -> Callable[[Message, ChatTurn], Awaitable[None]]:
    async def on_message(message: Message, turn: ChatTurn) -> None:
        await show(turn, handler(turn, message))

    return on_message


def _agent_name(turn: ChatTurn, tap: AgentTap) -> str:
    turn.desk.refresh()
    for name in turn.desk.agent_names():
        if handle(name) == tap.agent:
            return name
    raise UserError("That agent no longer exists. /agent lists those that do.")
