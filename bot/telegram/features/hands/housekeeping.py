"""An agent's coins, and renaming, copying, promoting and archiving it."""

from bot.service.chat.questions import Question
from bot.service.commands import ConfirmationNeeded
from bot.service.confirm_tokens import Offer
from bot.telegram.feature import Feature
from bot.telegram.features.agents import agent_card
from bot.telegram.screens import Screen, back_to, excerpt, in_rows, lines, menu_pages, paged, paragraphs
from bot.telegram.taps import AgentTap, MenuTap, agent_button, handle, menu_button
from bot.telegram.turn import ChatTurn
from engine.errors import UserError

feature = Feature("housekeeping")
_NAMING = {
    "rename": "Send the new name of {name}. Its history and limits stay with it.",
    "copy": "Send a name for the copy of {name}. It is on paper, with the same settings, rules and lessons.",
    "promote": "Send a name for the live copy of {name}, such as “{name}-live”. It gets the same settings, "
    "rules and lessons, and trades nothing until you start it. {name} runs on.",
}


def _coins(turn: ChatTurn, name: str) -> Screen:
    coins = turn.desk.housekeeping.coins(name)
    text = paragraphs(
        f"Coins of {name}",
        lines(
            f"Trades: {excerpt(', '.join(coins.traded), 1500) or 'none'}"
            if coins.traded is not None
            else "Trades: every coin that its market lists",
            f"Never: {excerpt(', '.join(coins.excluded), 1500)}" if coins.excluded else None,
        ),
    )
    changes = [agent_button(f"{do.capitalize()} a coin", "coin", name, do) for do in ("add", "exclude")]
    return Screen(text, [changes, back_to(name)])


@feature.agent_tap("coins")
async def list_coins(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    return _coins(turn, name)


@feature.agent_tap("coin")
async def ask_for_coin(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    turn.ask(Question("coin", name, tap.item))
    what = "may trade too" if tap.item == "add" else "must not trade"
    return Screen(f"Send the coin that {name} {what}, such as PEPE.", [back_to(name, "coins")])


@feature.answer("coin")
async def change_coins(turn: ChatTurn, question: Question, text: str) -> Screen:
    name, housekeeping = question.subject, turn.desk.housekeeping
    try:
        done = (housekeeping.add_coin if question.item == "add" else housekeeping.exclude_coin)(name, text)
    except ConfirmationNeeded as needed:
        return _confirm_coin(turn, name, text, str(needed))
    return _coins(turn, name).under(done)


@feature.agent_tap("add_coin")
async def offer_coin(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    turn.leave_menu()
    return _confirm_coin(turn, name, tap.item, turn.desk.housekeeping.preview_coin(name, tap.item))


def _confirm_coin(turn: ChatTurn, name: str, coin: str, question: str) -> Screen:
    confirm = turn.offers.button("Confirm", "add_coin", name, coin=coin)
    return Screen(question, [[confirm, *back_to(name, "coins")]])


@feature.offer("add_coin")
async def add_coin(turn: ChatTurn, offer: Offer) -> Screen:
    done = turn.desk.housekeeping.add_coin(offer.agent, offer.args["coin"], confirmed=True)
    return _coins(turn, offer.agent).under(done)


@feature.agent_tap("more")
async def more(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    buttons = [agent_button(do.capitalize(), "naming", name, do) for do in ("rename", "copy")]
    buttons.append(agent_button("Archive", "archive", name))
    if turn.desk.agent(name).definition.config.mode == "paper":
        buttons.append(agent_button("Promote to live", "naming", name, "promote"))
    return Screen(f"More for {name}", [*in_rows(buttons), back_to(name)])


@feature.agent_tap("naming")
async def ask_for_name(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    turn.ask(Question("naming", name, tap.item))
    return Screen(_NAMING[tap.item].format(name=name), [back_to(name, "more")])


@feature.answer("naming")
async def take_name(turn: ChatTurn, question: Question, text: str) -> Screen:
    housekeeping, new = turn.desk.housekeeping, "-".join(text.split())
    do = {"rename": housekeeping.rename, "copy": housekeeping.copy, "promote": housekeeping.promote}[
        question.item
    ]
    done = do(question.subject, new)
    return agent_card(turn, new).under(done)


@feature.agent_tap("archive")
async def offer_archive(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    try:
        turn.desk.housekeeping.refuse_if_holding(name, "archived")
    except UserError as error:
        return Screen(f"⚠️ {error}", [[menu_button("Positions", "positions"), *back_to(name)]])
    text = paragraphs(
        f"Archive {name}?",
        "It stops and leaves the lists. Its trades stay in /trades and /profit, and you can restore it.",
    )
    return Screen(text, [[turn.offers.button("Confirm", "archive", name), *back_to(name)]])


@feature.offer("archive")
async def archive(turn: ChatTurn, offer: Offer) -> Screen:
    done = turn.desk.housekeeping.archive(offer.agent)
    return _archived(turn).under(done)


@feature.menu("archived")
async def list_archived(turn: ChatTurn, tap: MenuTap) -> Screen:
    return _archived(turn, tap.page)


def _archived(turn: ChatTurn, page: int = 0) -> Screen:
    names, turning = paged(turn.desk.housekeeping.archived(), page, menu_pages("archived"))
    buttons = [[menu_button(f"Restore {name}", "restore", handle(name))] for name in names]
    text = paragraphs("Archived agents", lines(*names) or "There is none.")
    return Screen(text, [*buttons, turning, [menu_button("Back", "agent")]])


@feature.menu("restore")
async def restore(turn: ChatTurn, tap: MenuTap) -> Screen:
    """It comes back stopped, so an old tap adds no risk."""
    name = next((one for one in turn.desk.housekeeping.archived() if handle(one) == tap.item), None)
    if name is None:
        raise UserError("That agent is not in the archive. /agent lists the others.")
    done = turn.desk.housekeeping.restore(name)
    return agent_card(turn, name).under(done)
