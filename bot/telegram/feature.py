"""How a feature declares its commands, buttons and questions. A handler returns the screen to show."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from aiogram import F, Router
from aiogram.filters import Command, CommandObject
from aiogram.types import Message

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
Afresh = Callable[[ChatTurn, Offer], Screen]
AnswerHandler = Callable[[ChatTurn, Question, str], Shown]
MessageHandler = Callable[[ChatTurn, Message], Shown]
Handler = TypeVar("Handler")


class Handlers(dict[Any, Handler]):
    def of(self, *keys: object) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.update(dict.fromkeys(keys, handler))
            return handler

        return add


class Feature:
    def __init__(self, name: str) -> None:
        self.name = name
        self.commands: dict[str, str] = {}  # with their lines in the command menu
        self.menus = Handlers[MenuHandler]()
        self.agent_taps = Handlers[AgentHandler]()
        self.trade_taps = Handlers[TradeHandler]()
        self.offers = Handlers[OfferHandler]()
        self.afresh: dict[str, Afresh] = {}
        self.answers = Handlers[AnswerHandler]()
        self.messages = Handlers[MessageHandler]()

    def menu(self, do: str, command: str | None = None) -> Callable[[MenuHandler], MenuHandler]:
        """For `menu_button`. Described by `command`, it is /do as well, and `item` is what follows it."""
        if command is not None:
            self.commands[do] = command
        return self.menus.of(do)

    def agent_tap(self, do: str) -> Callable[[AgentHandler], AgentHandler]:
        """For `agent_button`. It can be tapped twice, late or a year on, so it must add no risk."""
        return self.agent_taps.of(do)

    def trade_tap(self, do: str) -> Callable[[TradeHandler], TradeHandler]:
        return self.trade_taps.of(do)

    def offer(self, action: str, afresh: Afresh | None = None) -> Callable[[OfferHandler], OfferHandler]:
        """For `turn.offers.button`. It runs at most once, and never late or out of date.

        When it cannot run, the owner gets the screen of `afresh`, or else the agent's card.
        """
        if afresh:
            self.afresh[action] = afresh
        return self.offers.of(action)

    def answer(self, kind: str) -> Callable[[AnswerHandler], AnswerHandler]:
        """For `turn.ask`. After a UserError the question stays open."""
        return self.answers.of(kind)

    def message(self, aiogram_filter: Callable[..., Any]) -> Callable[[MessageHandler], MessageHandler]:
        return self.messages.of(aiogram_filter)

    def router(self) -> Router:
        """A new one each time, since a router serves one dispatcher only."""
        router = Router(name=self.name)
        if self.commands:
            own_words = ~F.forward_origin
            router.message.register(self._on_command, own_words, Command(*self.commands, ignore_case=True))
        for aiogram_filter, handler in self.messages.items():
            router.message.register(partial(_on_message, handler), aiogram_filter)
        for kind, names in ((MenuTap, self.menus), (AgentTap, self.agent_taps), (TradeTap, self.trade_taps)):
            if names:
                router.callback_query.register(self._on_tap, kind.filter(F.do.in_(set(names))))
        return router

    async def _on_command(self, message: Message, turn: ChatTurn, command: CommandObject) -> None:
        tap = MenuTap(do=command.command.lower(), item=(command.args or "").strip())
        await self._on_tap(message, turn, tap)

    async def _on_tap(self, _: object, turn: ChatTurn, callback_data: MenuTap | AgentTap | TradeTap) -> None:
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


def _agent_name(turn: ChatTurn, tap: AgentTap) -> str:
    turn.desk.refresh()
    for name in turn.desk.agent_names():
        if handle(name) == tap.agent:
            return name
    raise UserError("That agent no longer exists. /agent lists those that do.")


async def _on_message(handler: MessageHandler, message: Message, turn: ChatTurn) -> None:
    await show(turn, handler(turn, message))
