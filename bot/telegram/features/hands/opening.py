"""/open, Trade this and Trade anyway. Each shows the plan, and one Confirm opens it."""

from dataclasses import asdict, replace

from bot.service.chat.buttons import Button
from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.service.hands.trades import EXAMPLE, Opening
from bot.service.refusals import worded
from bot.telegram.feature import Feature
from bot.telegram.features.agents import agent_line
from bot.telegram.notices.skips import anyway_buttons, fix_buttons
from bot.telegram.screens import Screen, back_home, excerpt, lines, paragraphs
from bot.telegram.taps import AgentTap, MenuTap, agent_button, menu_button
from bot.telegram.trade_cards import call_label, signature, title
from bot.telegram.turn import ChatTurn
from engine.errors import Refusal, UserError

feature = Feature("opening")
_MOST_CALLS = 6


@feature.menu("open", f"Your own trade: /open {EXAMPLE}")
async def open_typed(turn: ChatTurn, tap: MenuTap) -> Screen:
    if tap.item:
        return await _typed(turn, tap.item)
    turn.ask(Question("open", ""))
    advice = f"Send a coin, a side and any prices, as “{EXAMPLE}”. You see the plan before any order."
    return Screen(paragraphs("Your own trade", advice), [back_home()])


@feature.answer("open")
async def open_answered(turn: ChatTurn, _: Question, text: str) -> Screen:
    return await _typed(turn, text)


async def _typed(turn: ChatTurn, text: str) -> Screen:
    turn.refuse_if_late()
    return await _choose_agent(turn, turn.desk.hands.addressed(text))


def trade_this_buttons(turn: ChatTurn, text: str, message_id: int) -> list[list[Button]]:
    calls = turn.desk.hands.calls_in(text)[:_MOST_CALLS]
    return [
        [menu_button(f"Trade this: {call_label(call)}", "forwarded", str(message_id), number)]
        for number, call in enumerate(calls)
    ]


@feature.menu("forwarded")
async def trade_forwarded(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.refuse_if_late()
    turn.leave_menu()  # the post's other calls stay at hand
    post = turn.questions.forwarded(turn.chat_id)
    if post is None or str(post["id"]) != tap.item:
        raise UserError("Only the last forwarded post is kept. Forward this one again.")
    calls = turn.desk.hands.calls_in(post["text"])
    if tap.page >= len(calls):
        raise UserError(f"That call can no longer be read. Type it, as /open {EXAMPLE}")
    return await _choose_agent(turn, Opening("", post["text"], quoted=True, symbol=calls[tap.page].symbol))


@feature.agent_tap("anyway")
async def trade_anyway(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    turn.refuse_if_late()
    turn.leave_menu()
    call = turn.desk.hands.untraded_calls(name, int(tap.item)).get(tap.page)
    if call is None:
        raise UserError(f"Nothing was opened: {name} has traded that call, or the post no longer holds it.")
    return await plan(turn, Opening(name, version_id=int(tap.item), symbol=call.symbol))


async def _choose_agent(turn: ChatTurn, opening: Opening) -> Screen:
    desk = turn.desk
    running = sorted(name for name, agent in desk.loaded_agents.items() if agent.state == "running")
    if opening.agent or len(running) == 1:
        return await plan(turn, replace(opening, agent=opening.agent or running[0]))
    if not running:
        text = "⚠️ No agent is running. Your trade goes by an agent's account and limits, so start one first."
        return Screen(text, [[menu_button("Agents", "agent")]])
    buttons = [
        [turn.offers.button(agent_line(desk, name).rpartition(" · ")[0], "plan", name, **_args(opening))]
        for name in running
    ]
    text = paragraphs("Which agent's account?", "Its size and limits apply. The plan comes next.")
    return Screen(text, [*buttons, back_home()])


def _args(opening: Opening) -> dict[str, object]:
    return {key: value for key, value in asdict(opening).items() if key != "agent"}


async def plan(turn: ChatTurn, opening: Opening) -> Screen:
    name = opening.agent
    turn.step_aside()  # the exchange is asked, and the next tap may be Stop
    try:
        preview = await turn.desk.hands.preview_open(opening)
    except Refusal as refusal:
        return _refused(turn, opening, refusal)
    confirm = turn.offers.button("Confirm", "open", name, opening=_args(opening), seen=preview.seen)
    text = paragraphs(preview.text, "Nothing is ordered until you confirm.")
    return Screen(text, [[confirm, menu_button("Cancel", "unopened", confirm.data.partition(":")[2])]])


def _refused(turn: ChatTurn, opening: Opening, refusal: Refusal) -> Screen:
    name, symbol = (
        opening.agent,
        opening.symbol or turn.desk.hands.calls_in(opening.text, opening.agent)[0].symbol,
    )
    text = lines(f"⚠️ {name} cannot open this", excerpt(worded(refusal.code, symbol, str(refusal)), 400))
    again = turn.offers.button("Try again", "plan", name, **_args(opening))
    fixes = fix_buttons(name, refusal.code, symbol) or [agent_button("Open agent", "card", name)]
    # A changed setting ends an offer, so Try again is only of use where no setting is the cause.
    return Screen(text, [[again] if refusal.code == "stale_price" else fixes])


def _ask_again(_: ChatTurn, __: Offer) -> Screen:
    return Screen(
        "Nothing was opened. Ask again for a fresh plan.", [[menu_button("Positions", "positions")]]
    )


@feature.offer("plan", afresh=_ask_again)
async def plan_offered(turn: ChatTurn, offer: Offer) -> Screen:
    return await plan(turn, Opening(offer.agent, **offer.args))


@feature.menu("unopened")
async def cancel(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    offer = turn.offers.take(tap.item)
    if offer and offer.used:
        await turn.toast("That plan was answered already. /positions shows what is open.")
        return None
    return Screen("Cancelled. Nothing was opened.")


@feature.offer("open", afresh=_ask_again)
async def confirm(turn: ChatTurn, offer: Offer) -> Screen:
    opening = Opening(offer.agent, **offer.args["opening"])
    turn.step_aside()
    trade, _ = await turn.desk.hands.open(opening, confirmed=True, seen=offer.args["seen"])
    others = anyway_buttons(turn.desk, trade.agent, opening.version_id) if opening.version_id else []
    text = lines(f"{title(trade)}: confirmed", "Its card follows.", signature(trade))
    return Screen(text, [[button] for button in others])
