"""Dry run, which trades nothing, and Run once, which is a real tick."""

from bot.service.confirm_tokens import Offer
from bot.service.protected_posts import unquoted_rehearsal
from bot.service.values import Agent, DeciderError, Rehearsal
from bot.telegram.feature import Feature
from bot.telegram.features.agents import agent_card
from bot.telegram.screens import Screen, back_to, excerpt, lines, paragraphs
from bot.telegram.taps import AgentTap
from bot.telegram.turn import ChatTurn
from engine.errors import UserError

feature = Feature("trials")


def agent_with_budget(turn: ChatTurn, name: str) -> Agent:
    return turn.desk.agent_with_budget(name)


def rehearsal_screen(agent: Agent, heading: str, rehearsal: Rehearsal) -> Screen:
    words = unquoted_rehearsal(agent, rehearsal.text)
    replies = (call.result for call in rehearsal.calls if call.tool != "get_status")
    text = paragraphs(
        lines(heading, rehearsal.decision),
        lines(*(f"Engine: {excerpt(reply, 200)}" for reply in replies)),
        rehearsal.text and f"In its words: {excerpt(words, 1500)}",
        "This was a rehearsal. Nothing was traded.",
    )
    return Screen(text, [back_to(agent.name)])


@feature.agent_tap("dry_run")
async def rehearse(turn: ChatTurn, name: str, _: AgentTap) -> None:
    turn.refuse_if_late()
    agent = agent_with_budget(turn, name)
    async with turn.slow_work(f"A dry run of {name}", "Thinking…"):
        rehearsal = await turn.desk.rehearse(name)
        await turn.send(rehearsal_screen(agent, f"In a tick now, {name} would:", rehearsal))


@feature.offer("run_once")
async def run_once(turn: ChatTurn, offer: Offer) -> None:
    agent_with_budget(turn, offer.agent)
    try:
        async with turn.slow_work(f"A tick of {offer.agent}", "Running a tick…"):
            tick = await turn.desk.run_once(offer.agent)
    except DeciderError as error:
        raise UserError(str(error)) from error
    outcome = f"Tick {tick.number}: {tick.decision}" if tick else "The tick was stopped."
    await turn.send(agent_card(turn, offer.agent).under(outcome))
