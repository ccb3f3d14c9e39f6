"""Reading, adding, editing and deleting an agent's lessons."""

from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.telegram.feature import Feature
from bot.telegram.screens import Screen, agent_pages, back_to, paged, paragraphs
from bot.telegram.taps import AgentTap, agent_button
from bot.telegram.turn import ChatTurn

feature = Feature("learnings")


def _listing(turn: ChatTurn, name: str, page: int = 0) -> Screen:
    lessons = list(enumerate(turn.desk.lessons(name), 1))
    shown, turning = paged(lessons, page, agent_pages("learnings", name), 4)
    entries = [f"{number}. {lesson}" for number, lesson in shown] or ["None yet."]
    changes = [
        [
            turn.offers.button(f"Edit {number}", "reword", name, lesson=text),
            turn.offers.button(f"Delete {number}", "forget", name, lesson=text),
        ]
        for number, text in shown
    ]
    buttons = [*changes, turning, [agent_button("Add a lesson", "teach", name)], back_to(name)]
    return Screen(paragraphs(f"Learnings of {name}", *entries), buttons)


@feature.agent_tap("learnings")
async def list_lessons(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    return _listing(turn, name, tap.page)


@feature.agent_tap("teach")
async def ask_for_lesson(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    turn.ask(Question("lesson", name))
    return Screen(f"Send the lesson. {name} keeps it across sessions.", [back_to(name, "learnings")])


@feature.offer("reword")
async def ask_for_new_words(turn: ChatTurn, offer: Offer) -> Screen:
    lesson = offer.args["lesson"]
    turn.ask(Question("lesson", offer.agent, lesson))
    return Screen(
        paragraphs("Send the lesson that replaces this one", lesson), [back_to(offer.agent, "learnings")]
    )


@feature.answer("lesson")
async def save_lesson(turn: ChatTurn, question: Question, text: str) -> Screen:
    if question.item:
        turn.desk.replace_lesson(question.subject, question.item, text)
    else:
        turn.desk.add_lesson(question.subject, text)
    return _listing(turn, question.subject).under("Saved.")


@feature.offer("forget")
async def delete(turn: ChatTurn, offer: Offer) -> Screen:
    turn.desk.replace_lesson(offer.agent, offer.args["lesson"], None)
    return _listing(turn, offer.agent).under("Deleted.")
