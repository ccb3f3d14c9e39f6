"""Giving, listing and withdrawing directives, and making one a standing rule."""

from bot.service.chat.buttons import Button
from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.service.hands.trades import Opening, OwnLevels
from bot.service.values import Directive
from bot.telegram.feature import Feature
from bot.telegram.features.hands.opening import plan
from bot.telegram.screens import Screen, agent_pages, back_to, excerpt, in_rows, lines, paged, paragraphs
from bot.telegram.taps import AgentTap, agent_button
from bot.telegram.turn import ChatTurn
from engine.errors import UserError

feature = Feature("directives")


@feature.agent_tap("inject")
async def ask_for_directive(turn: ChatTurn, name: str, _: AgentTap) -> None:
    turn.ask(Question("directive", name))
    text = paragraphs(
        f"Send the directive for {name}",
        "Your next message goes to the agent word for word, such as “close ETH” or “no memecoins”. "
        "It cannot change a size, a stop or a limit.",
    )
    # The card stays, so that Stop is still at hand.
    await turn.send(Screen(text, [back_to(name)]))


@feature.answer("directive")
async def inject(turn: ChatTurn, question: Question, text: str) -> Screen:
    try:
        directive = turn.desk.inject_directive(question.subject, text)
    except OwnLevels:
        why = f"{question.subject} cannot take prices from a directive, so it was not sent."
        try:
            shown = await plan(turn, Opening(question.subject, text))
        except UserError as error:
            raise UserError(f"{why} Nor will it do as your own trade. {error}") from error
        return shown.under(f"{why} As your own trade:")
    agent = turn.desk.agent(question.subject)
    if agent.state == "stopped":
        outlook = f"It waits until {agent.name} is started."
    elif agent.definition.config.decider == "external":
        outlook = "It waits until an MCP client reads the status."
    elif not agent.within_budget():
        outlook = "It waits, because today's model budget is spent."
    else:
        outlook = f"{agent.name} reads it now, and you will hear what it did."
    text = paragraphs(f"Directive {directive.id} received", f"“{excerpt(directive.text, 500)}”", outlook)
    return Screen(text, [_actions(turn, directive), back_to(agent.name)])


@feature.agent_tap("directives")
async def list_directives(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    return _listing(turn, name, tap.page)


@feature.agent_tap("directive")
async def open_directive(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    directive = turn.desk.directive(int(tap.item))
    answer = directive.tick_id and f"Answer: {turn.desk.tick(directive.tick_id).decision}"
    text = paragraphs(f"Directive {directive.id} · {_state(directive)}", directive.text, answer or None)
    return Screen(text, [_actions(turn, directive), back_to(name, "directives")])


@feature.offer("rule")
async def make_standing(turn: ChatTurn, offer: Offer) -> Screen:
    turn.desk.make_standing(offer.args["id"])
    return _listing(turn, offer.agent).under("It is a standing rule now: every tick sees it.")


@feature.agent_tap("withdraw")
async def withdraw_waiting(turn: ChatTurn, name: str, tap: AgentTap) -> Screen | None:
    if turn.desk.directive(int(tap.item)).standing:
        return await open_directive(turn, name, tap)
    done = turn.desk.withdraw_directive(int(tap.item))
    return _listing(turn, name).under("Withdrawn." if done else "It no longer waits, so nothing changed.")


@feature.offer("withdraw_rule")
async def withdraw_rule(turn: ChatTurn, offer: Offer) -> Screen:
    turn.desk.withdraw_directive(offer.args["id"])
    return _listing(turn, offer.agent).under("Withdrawn.")


def _listing(turn: ChatTurn, name: str, page: int = 0) -> Screen:
    shown, turning = paged(turn.desk.directives(name), page, agent_pages("directives", name))
    entries = [lines(f"#{one.id} · {_state(one)}", excerpt(one.text, 200)) for one in shown]
    buttons = in_rows([agent_button(f"#{one.id}", "directive", name, one.id) for one in shown], 4)
    text = paragraphs(f"Directives of {name}", *(entries or ["None yet."]))
    return Screen(text, [*buttons, turning, back_to(name)])


def _state(directive: Directive) -> str:
    return "standing rule" if directive.standing else directive.state.replace("pending", "waiting")


def _actions(turn: ChatTurn, directive: Directive) -> list[Button]:
    if directive.standing:
        # A rule may be what holds the agent back, so dropping it can add risk.
        return [turn.offers.button("Withdraw", "withdraw_rule", directive.agent, id=directive.id)]
    if directive.state == "withdrawn":
        return []
    buttons = [turn.offers.button("Make it a rule", "rule", directive.agent, id=directive.id)]
    if directive.state == "pending":
        buttons.append(agent_button("Withdraw", "withdraw", directive.agent, directive.id))
    return buttons
