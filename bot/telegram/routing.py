"""Builds the dispatcher: the door, every feature, and then offers, answers and whatever is left."""

from aiogram import Dispatcher, Router
from aiogram.types import CallbackQuery, Message

from bot.service.chat.outbox import Outbox
from bot.service.confirm_tokens import Offer
from bot.service.desk import Service
from bot.service.values import MAX_AGENT_FILE_BYTES
from bot.telegram.access import AdminsOnly
from bot.telegram.feature import Afresh, show
from bot.telegram.features import FEATURES
from bot.telegram.features.agents import agent_card
from bot.telegram.screens import Screen
from bot.telegram.taps import OfferTap, menu_button
from bot.telegram.turn import LATE, ChatTurn, refuse_if_cut
from engine.errors import UserError
from feeds.errors import FeedError

_OFFERS = {action: handler for feature in FEATURES for action, handler in feature.offers.items()}
_AFRESH: dict[str, Afresh] = {
    action: screen for feature in FEATURES for action, screen in feature.afresh.items()
}
_ANSWERS = {kind: handler for feature in FEATURES for kind, handler in feature.answers.items()}
_OUT_OF_DATE = "That button is out of date, so nothing was done."


def make_dispatcher(desk: Service, outbox: Outbox) -> Dispatcher:
    dispatcher = Dispatcher(disable_fsm=True)
    dispatcher.update.outer_middleware(AdminsOnly(desk, outbox))
    rest = Router(name="rest")
    rest.callback_query.register(_on_offer, OfferTap.filter())
    rest.callback_query.register(_on_unknown_button)
    rest.message.register(_on_other_message)
    dispatcher.include_routers(*(feature.router() for feature in FEATURES), rest)
    return dispatcher


async def _on_offer(query: CallbackQuery, turn: ChatTurn, callback_data: OfferTap) -> None:
    turn.questions.drop(turn.chat_id)
    turn.desk.refresh()
    offer = turn.offers.take(callback_data.token)
    if offer is None or offer.action not in _OFFERS:
        await _on_unknown_button(query, turn)
    elif offer.used:
        await turn.toast("That button was used already, so nothing more was done.")
    elif turn.late or not offer.current:
        await turn.show(_afresh(turn, offer).under(LATE if turn.late else _OUT_OF_DATE))
    else:
        try:
            await show(turn, _OFFERS[offer.action](turn, offer))
        except UserError as error:
            # The button is spent, so the owner needs a fresh one to try again.
            await turn.show(_afresh(turn, offer).under(f"⚠️ {error}"))


def _afresh(turn: ChatTurn, offer: Offer) -> Screen:
    if offer.action in _AFRESH:
        return _AFRESH[offer.action](turn, offer)
    if offer.agent not in turn.desk.agent_names():
        return Screen(f"There is no agent {offer.agent} any more.", [[menu_button("Agents", "agent")]])
    return agent_card(turn, offer.agent)


async def _on_unknown_button(_: CallbackQuery, turn: ChatTurn) -> None:
    await turn.send(Screen(_OUT_OF_DATE, [[menu_button("Agents", "agent")]]))


async def _on_other_message(message: Message, turn: ChatTurn) -> None:
    question = turn.questions.open_in(turn.chat_id)
    if (message.text or message.caption or "").lstrip().startswith("/"):
        turn.questions.drop(turn.chat_id)
        raise UserError("There is no such command. /help lists them.")
    if question is None:
        text = (
            "I was not waiting for a message, so nothing was done. To instruct an agent, open it and tap "
            "Inject Directive. To trade yourself, use /open. To try a post, forward it here. "
            "To correct a trade, reply to its card."
        )
        await turn.send(Screen(text, [[menu_button("Agents", "agent")]]))
        return
    turn.refuse_if_late()
    turn.questions.drop(turn.chat_id)
    # The question is closed by now, or the next part of a long text would answer it.
    refuse_if_cut(message, "Tap again, and send it as a text file.")
    try:
        await show(turn, _ANSWERS[question.kind](turn, question, await _text_of(turn, message)))
    except (UserError, FeedError) as error:
        turn.ask(question)
        await turn.send(Screen(f"⚠️ {error}\n\nSend it again, or /cancel."))


async def _text_of(turn: ChatTurn, message: Message) -> str:
    if message.text:
        return message.text
    if message.document is None:
        raise UserError("That is not text.")
    if (message.document.file_size or 0) > MAX_AGENT_FILE_BYTES:
        raise UserError(f"That file is over {MAX_AGENT_FILE_BYTES // 1000} kB. Shorten it.")
    try:
        return (await turn.download(message.document.file_id)).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UserError("That file is not UTF-8 text. Save it as UTF-8.") from None
