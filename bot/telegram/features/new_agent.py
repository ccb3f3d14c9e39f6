"""/new: a template, a name, and then its channels."""

from bot.service.chat.questions import Question
from bot.telegram.feature import Feature
from bot.telegram.features.agents import agent_card
from bot.telegram.features.channels import channel_picker
from bot.telegram.screens import Screen, in_rows, paragraphs
from bot.telegram.taps import MenuTap, menu_button
from bot.telegram.turn import ChatTurn

feature = Feature("new agent")
_PURPOSES = {
    "channel_follower": "follows your channels' calls as posted, on futures, and risks 1% on each.",
    "cautious_follower": "does so with half the risk, and asks you before each entry.",
    "fixed_follower": "takes only a call's coin and side, on spot, with your own size, stop and target.",
    "trend_follower": "reads no channel, and follows trends on futures with a trailing stop.",
    "range_grid": "reads no channel, and buys low and sells high inside a range.",
}


@feature.menu("new", "Create an agent from a template")
async def choose_template(turn: ChatTurn, _: MenuTap) -> Screen:
    labels = {name: name.replace("_", " ").capitalize() for name in _PURPOSES}
    buttons = [menu_button(label, "template", name) for name, label in labels.items()]
    text = paragraphs(
        "Create an agent",
        *(f"{labels[name]} {purpose}" for name, purpose in _PURPOSES.items()),
        "Each begins on paper, and waits until you start it.",
    )
    return Screen(text, [*in_rows(buttons), [menu_button("Back", "agent")]])


@feature.menu("template")
async def ask_for_name(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.ask(Question("agent_name", tap.item))
    return Screen("Send a short name for it, such as “alpha”.", [[menu_button("Back", "new")]])


@feature.answer("agent_name")
async def create(turn: ChatTurn, question: Question, text: str) -> Screen:
    desk, name = turn.desk, "-".join(text.split())
    config = desk.create_agent(name, question.subject).definition.config
    headline = f"{name} is created."
    if desk.lacks_model(name):
        headline += " The desk has no model key, so set its decider to rules in Settings."
    screen = agent_card(turn, name) if config.channels == () else await channel_picker(turn, name)
    return screen.under(headline)
