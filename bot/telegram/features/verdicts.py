"""/verdict: whether an agent's record, or a channel's history, is worth following."""

import re
from dataclasses import replace

from aiogram.types import Document, Message, MessageOriginChannel

from bot.charts import books_chart, drawn
from bot.service.chat.buttons import ButtonRows
from bot.service.chat.questions import Question
from bot.service.chat.verdicts import Asked, AskedVerdicts
from bot.service.history import DEFAULT_DAYS, MOST_DAYS
from bot.service.values import verdict_id
from bot.telegram.feature import Feature
from bot.telegram.features.agents import agent_card
from bot.telegram.features.channels import channels_on_offer
from bot.telegram.progress import showing_progress
from bot.telegram.screens import Screen, back_home, excerpt, menu_pages, paged, paragraphs
from bot.telegram.taps import AgentTap, MenuTap, agent_button, menu_button
from bot.telegram.turn import ChatTurn
from engine.errors import UserError
from feeds.errors import FeedError
from sessions.verdict.results import Verdict
from sessions.verdict.text import book_title, phone_details, phone_text

feature = Feature("verdicts")
_BACK = [menu_button("Back", "verdict")]
_PERIODS = (30, DEFAULT_DAYS, 365)
_MOST_UPLOADED = 20 * 2**20  # what Telegram lets a bot download
_EXPORT = re.compile(r"(?i).+\.(json|html?)")
_DAYS = re.compile(r"(?i)([0-9]{1,5})d?")


@feature.menu("verdict", "Is a channel or an agent worth following?")
async def choose_subject(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    if isinstance(turn.event, Message) and turn.event.document:
        await _judge(turn, _uploaded(turn.event.document, tap.item.split()))
        return None
    if tap.item:
        await _judge(turn, _typed(tap.item))
        return None
    desk = turn.desk
    turn.ask(Question("verdict", ""))
    turn.step_aside()  # listing the account's channels can be slow
    await turn.toast()
    desk.refresh()
    ran = sorted(name for name, agent in desk.loaded_agents.items() if agent.session)
    choices, typing = [agent_button(f"🤖 {name}", "verdict", name) for name in ran], []
    if not desk.has_account and not desk.settings.telegram_web_url:
        remark: str | None = "To judge a channel, run `signaldesk login`: a bot cannot read past posts."
    else:
        channels, remark = await channels_on_offer(desk)
        choices += [menu_button(f"📣 {excerpt(one.title, 40)}", "verdict", one.label) for one in channels]
        typing = [menu_button("Type a name or link", "type_subject")]
    shown, turning = paged(choices, tap.page, menu_pages("verdict"))
    text = paragraphs(
        "Verdict",
        "Tap one, forward a post of a channel, or send an export's result.json.",
        f"An agent is judged on its own trades, once it has run. A channel is judged on its last "
        f"{DEFAULT_DAYS} days, as the built-in rules read them. Neither calls the model, so it is free.",
        remark,
    )
    return Screen(text, [*([choice] for choice in shown), turning, typing, back_home()])


@feature.menu("type_subject")
async def ask_for_subject(turn: ChatTurn, _: MenuTap) -> Screen:
    turn.ask(Question("verdict", ""))
    return Screen("Send the channel's @name or t.me link.", [_BACK])


@feature.answer("verdict")
async def judge_typed(turn: ChatTurn, _: Question, text: str) -> None:
    await _judge(turn, _typed(text))


async def _is_subject(message: Message, turn: ChatTurn) -> bool:
    """A forwarded post is one only when asked for, since it is otherwise tried on an agent."""
    question = turn.questions.open_in(turn.chat_id)
    if question:
        return question.kind == "verdict" and bool(message.forward_origin or message.document)
    is_export = message.document and _EXPORT.fullmatch(message.document.file_name or "")
    return bool(is_export and not message.forward_origin)


@feature.message(_is_subject)
async def judge_sent(turn: ChatTurn, message: Message) -> None:
    if isinstance(origin := message.forward_origin, MessageOriginChannel):
        asked = Asked(f"@{origin.chat.username}" if origin.chat.username else str(origin.chat.id))
    elif message.document:
        asked = _uploaded(message.document, [])
    else:
        raise UserError("That post does not come from a channel. Forward one that does, or /cancel.")
    turn.questions.drop(turn.chat_id)
    await _judge(turn, asked)


@feature.agent_tap("verdict")
async def judge_agent(turn: ChatTurn, name: str, _: AgentTap) -> None:
    turn.leave_menu()  # the card stays, so that Stop is still at hand
    await _judge(turn, Asked(name))


@feature.menu("verdict_more")
async def show_details(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.leave_menu()
    return Screen(paragraphs("The figures", phone_details(await turn.desk.stored_verdict(tap.item))))


@feature.menu("verdict_days")
async def judge_period(turn: ChatTurn, tap: MenuTap) -> None:
    turn.leave_menu()
    await _judge(turn, replace(_behind(turn, tap.item), days=tap.page))


@feature.menu("verdict_setups")
async def choose_setup(turn: ChatTurn, tap: MenuTap) -> Screen:
    if not tap.page:
        turn.leave_menu()
    turn.desk.refresh()
    choices = [
        agent_button(f"🤖 {name}", "verdict_as", name, tap.item) for name in sorted(turn.desk.loaded_agents)
    ]
    shown, turning = paged(choices, tap.page, lambda label, page: menu_button(label, tap.do, tap.item, page))
    text = "Whose size, levels and limits? The built-in rules read the posts, so it is free."
    return Screen(text, [*([choice] for choice in shown), turning, _BACK])


@feature.agent_tap("verdict_as")
async def judge_with_setup(turn: ChatTurn, name: str, tap: AgentTap) -> None:
    await _judge(turn, replace(_behind(turn, tap.item), setup=name))


@feature.menu("verdict_paper")
async def start_on_paper(turn: ChatTurn, tap: MenuTap) -> Screen:
    """A second tap only shows the agent, which its owner may have stopped or changed since."""
    turn.refuse_if_late()
    turn.leave_menu()
    desk = turn.desk
    verdict, asked = await desk.stored_verdict(tap.item), _behind(turn, tap.item)
    desk.refresh()
    if asked.follower and asked.follower in desk.agent_names():
        return agent_card(turn, asked.follower).under("This verdict has its agent already.")
    name = desk.create_follower(verdict).name
    desk.store(AskedVerdicts).keep(tap.item, replace(asked, follower=name))
    await desk.start(name)
    return agent_card(turn, name).under(f"{name} follows it on paper. No money is at risk.")


def _typed(text: str) -> Asked:
    subject, *words = text.split() or [""]
    return _with_options(Asked(subject), words)


def _uploaded(document: Document, words: list[str]) -> Asked:
    if not _EXPORT.fullmatch(name := document.file_name or ""):
        raise UserError("That is not an export. Send its result.json or messages.html, and not an archive.")
    if (document.file_size or 0) > _MOST_UPLOADED:
        raise UserError(
            "A bot cannot load a file over 20 MB. Export a shorter period, or use `signaldesk verdict`."
        )
    return _with_options(Asked(name, document.file_id), words)


def _with_options(asked: Asked, words: list[str]) -> Asked:
    for word in words:
        if days := _DAYS.fullmatch(word):
            if not 1 <= int(days[1]) <= MOST_DAYS:
                raise UserError(f"A period is 1 to {MOST_DAYS} days.")
            asked = replace(asked, days=int(days[1]))
        elif word.lower() not in ("day", "days"):
            if asked.setup:
                raise UserError(
                    "Write it as /verdict @channel, and then a number of days or an agent's name."
                )
            asked = replace(asked, setup=word)
    return asked


def _behind(turn: ChatTurn, stored: str) -> Asked:
    if (asked := turn.desk.store(AskedVerdicts).behind(stored)) is None:
        raise UserError("That verdict is no longer kept. /verdict makes a new one.")
    return asked


async def _judge(turn: ChatTurn, asked: Asked) -> None:
    turn.refuse_if_late()
    async with turn.slow_work("A verdict"):
        try:
            async with showing_progress(turn, "Working out the verdict") as progress:
                export = await turn.download(asked.file_id) if asked.file_id else None
                verdict = await turn.desk.verdict(
                    asked.subject, progress, days=asked.days, setup=asked.setup, export=export
                )
        except (UserError, FeedError) as error:
            await turn.show(
                Screen(paragraphs(f"⚠️ No verdict on {excerpt(asked.subject, 60)}", str(error)), [_BACK])
            )
            return
        stored = verdict_id(verdict)
        turn.desk.store(AskedVerdicts).keep(stored, replace(asked, follower=None))
        await turn.show(Screen(phone_text(verdict), _buttons(verdict, stored, asked)))
        await _send_chart(turn, verdict)


def _buttons(verdict: Verdict, stored: str, asked: Asked) -> ButtonRows:
    details = menu_button("The figures", "verdict_more", stored)
    if verdict.agent_settings is None:
        return [[details, agent_button("Open agent", "card", verdict.subject)], _BACK]
    now = asked.days or (None if asked.file_id else DEFAULT_DAYS)
    periods = [menu_button(f"{days} days", "verdict_days", stored, days) for days in _PERIODS if days != now]
    label = "Try it on paper anyway" if verdict.verdict == "avoid" else "Start a paper agent"
    start = [menu_button(label, "verdict_paper", stored)] if verdict.agent_settings["channels"] else []
    return [[details, menu_button("As an agent", "verdict_setups", stored)], periods, start, _BACK]


async def _send_chart(turn: ChatTurn, verdict: Verdict) -> None:
    curves = {book_title(verdict, name): book.curve for name, book in verdict.books.items() if book.curve}
    if not verdict.channel.calls and not verdict.books[verdict.deciding_book].trades:
        return
    heading = f"Verdict: {verdict.verdict.replace('_', ' ')}"
    facts = f"{verdict.since:%d %b %Y} to {verdict.until:%d %b %Y} · after fees and slippage"
    deciding = book_title(verdict, verdict.deciding_book)
    png = await drawn(books_chart, curves, verdict.since, deciding, heading, facts, verdict.quote)
    await turn.send_file("verdict.png", png, f"{heading} · {verdict.subject}")
