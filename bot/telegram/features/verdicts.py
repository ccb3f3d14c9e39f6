"""/verdict: whether an agent's record, or a channel's history, is worth following."""

from bot.charts import books_chart, drawn
from bot.service.chat.questions import Question
from bot.service.history import DEFAULT_DAYS
from bot.telegram.feature import Feature
from bot.telegram.features.channels import channels_on_offer
from bot.telegram.progress import showing_progress
from bot.telegram.screens import Screen, back_home, excerpt, menu_pages, paged, paragraphs
from bot.telegram.taps import AgentTap, MenuTap, agent_button, menu_button
from bot.telegram.turn import ChatTurn
from engine.errors import UserError
from feeds.errors import FeedError
from sessions.verdict.results import Verdict
from sessions.verdict.text import BOOK_TITLES, phone_text

feature = Feature("verdicts")
_BACK = [menu_button("Back", "verdict")]


@feature.menu("verdict", "Is a channel or an agent worth following?")
async def choose_subject(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    if tap.item:
        await _judge(turn, tap.item)
        return None
    desk = turn.desk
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
    await _judge(turn, text)


@feature.agent_tap("verdict")
async def judge_agent(turn: ChatTurn, name: str, _: AgentTap) -> None:
    turn.leave_menu()  # the card stays, so that Stop is still at hand
    await _judge(turn, name)


async def _judge(turn: ChatTurn, subject: str) -> None:
    turn.refuse_if_late()
    async with turn.slow_work("A verdict"):
        try:
            async with showing_progress(turn, "Working out the verdict") as progress:
                verdict = await turn.desk.verdict(subject, progress)
        except (UserError, FeedError) as error:
            await turn.show(
                Screen(paragraphs(f"⚠️ No verdict on {excerpt(subject, 60)}", str(error)), [_BACK])
            )
            return
        await turn.show(Screen(phone_text(verdict), [_BACK]))
        await _send_chart(turn, verdict)


async def _send_chart(turn: ChatTurn, verdict: Verdict) -> None:
    curves = {BOOK_TITLES[name]: book.curve for name, book in verdict.books.items() if book.curve}
    if not verdict.channel.calls and not verdict.books[verdict.deciding_book].trades:
        return
    heading = f"Verdict: {verdict.verdict.replace('_', ' ')}"
    facts = f"{verdict.since:%d %b %Y} to {verdict.until:%d %b %Y} · after fees and slippage"
    deciding = BOOK_TITLES[verdict.deciding_book]
    png = await drawn(books_chart, curves, verdict.since, deciding, heading, facts, verdict.quote)
    await turn.send_file("verdict.png", png, f"{heading} · {verdict.subject}")
