"""Messages that are never a command or an answer: a forwarded post, and a login code."""

import logging

from aiogram.exceptions import AiogramError
from aiogram.types import Message

from bot.service.chat.login_codes import REMOVED
from bot.service.values import DeciderError
from bot.telegram.feature import Feature
from bot.telegram.features.hands.opening import trade_this_buttons
from bot.telegram.features.trials import agent_with_budget, rehearsal_screen
from bot.telegram.screens import Screen, back_home, in_rows, lines, paragraphs
from bot.telegram.taps import AgentTap, agent_button
from bot.telegram.turn import ChatTurn
from engine.errors import UserError
from engine.secrets import describe
from feeds.bot_content import picture_of, text_of

log = logging.getLogger(__name__)
feature = Feature("forwards")


@feature.message(lambda message: message.text == REMOVED)
async def warn_of_login_code(turn: ChatTurn, message: Message) -> Screen:
    try:
        await turn.bot.delete_message(turn.chat_id, message.message_id)
    except AiogramError as error:
        log.info("A message with a login code could not be deleted: %s", describe(error))
    text = paragraphs(
        "⚠️ That looks like a Telegram login code",
        "It was not stored, and I never ask for one. Telegram voids a code that is sent in any chat, so run "
        "`signaldesk login` in a terminal and scan the QR code or type a new code there.",
    )
    return Screen(text)


@feature.message(lambda message: message.forward_origin is not None)
async def take_forward(turn: ChatTurn, message: Message) -> Screen | None:
    album, picture = message.media_group_id, picture_of(message)
    earlier = turn.questions.forwarded(turn.chat_id)
    joins = bool(album and earlier and earlier["album"] == album)
    post = earlier if joins else {"id": message.message_id, "album": album, "text": "", "files": []}
    post["text"] = lines(post["text"], text_of(message))
    post["files"] += [picture.file_id] if picture else []
    turn.questions.keep_forwarded(turn.chat_id, post)
    if joins:
        return None
    if not (album or post["text"] or picture):
        raise UserError("That post has no text and no picture, so an agent has nothing to read in it.")
    turn.desk.refresh()
    agents = turn.desk.loaded_agents
    names = sorted(name for name in agents if agents[name].definition.config.decider != "external")
    trade_this = trade_this_buttons(turn, post["text"], message.message_id) if agents else []
    if not (names or trade_this):
        raise UserError("There is no agent to try it on. /new creates one.")
    # An album arrives in parts, and the tap gives them time.
    if len(names) == 1 and not album and not turn.late:
        try:
            tried = await _preview(turn, names[0], message.message_id)
        except (UserError, DeciderError) as error:
            if not trade_this:
                raise
            tried = Screen(f"⚠️ {error}")  # trading it by hand needs no model
        return Screen(tried.text, [*trade_this, *tried.buttons])
    buttons = in_rows([agent_button(name, "preview", name, message.message_id) for name in names])
    text = paragraphs(
        "Which agent should try this post? Nothing will be traded." if names else None,
        "To take it yourself, tap Trade this. The plan comes first." if trade_this else None,
    )
    return Screen(text, [*buttons, *trade_this, back_home()])


@feature.agent_tap("preview")
async def preview_with(turn: ChatTurn, name: str, tap: AgentTap) -> None:
    turn.refuse_if_late()
    await turn.send(await _preview(turn, name, int(tap.item)))


async def _preview(turn: ChatTurn, name: str, message_id: int) -> Screen:
    post, agent = turn.questions.forwarded(turn.chat_id), agent_with_budget(turn, name)
    if post is None or post["id"] != message_id:
        raise UserError("Only the last forwarded post is kept. Forward this one again.")
    async with turn.slow_work(f"A trial of a post on {name}", "Reading…"):
        photos = [await turn.download(file_id) for file_id in post["files"]]
        rehearsal = await turn.desk.rehearse(name, post["text"], photos)
    return rehearsal_screen(agent, f"If its channel posted this now, {name} would:", rehearsal)
