"""An agent's settings and strategy."""

from collections.abc import Callable
from decimal import Decimal
from typing import Literal, get_args, get_origin

from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.service.values import EXCHANGES, AgentConfig
from bot.telegram.feature import Feature
from bot.telegram.features.agents import agent_card
from bot.telegram.notices.desk import loosening_text, setting_text
from bot.telegram.screens import (
    Screen,
    agent_pages,
    back_to,
    excerpt,
    in_rows,
    lines,
    paged,
    paged_text,
    paragraphs,
)
from bot.telegram.setting_help import HELP
from bot.telegram.taps import AgentTap, agent_button
from bot.telegram.turn import ChatTurn

feature = Feature("settings")
_KEYS = [key for key in dict.fromkeys([*HELP, *AgentConfig.model_fields]) if key != "channels"]
_PAGE = 10
_SHORTCUTS = {"exchange": list(EXCHANGES), "symbols": ["all"], "exclude_symbols": ["none"]}


def save(turn: ChatTurn, name: str, change: Callable[[str], str]) -> str:
    turn.desk.edit_agent(name, change)
    return saved_text(turn, name)


def saved_text(turn: ChatTurn, name: str) -> str:
    """What came of the edit just made."""
    desk = turn.desk
    if problem := desk.problems.get(name):
        return f"⚠️ Saved, but not in force. {problem}"
    return "Saved. Looser limits wait for your Confirm." if name in desk.unconfirmed else "Saved."


def _value(turn: ChatTurn, name: str, key: str) -> str:
    definition = turn.desk.agent(name).definition
    if key == "symbols" and definition.config.symbols == "all":
        return f"all of CC_SYMBOL_LIST: {setting_text(definition.symbols)}" if definition.symbols else "all"
    value = getattr(definition if key in ("symbols", "require_source") else definition.config, key)
    return setting_text(value)


def _choices(key: str) -> list[str]:
    kind = AgentConfig.model_fields[key].annotation
    if kind is bool or bool in get_args(kind):
        return ["on", "off"]
    return list(get_args(kind)) if get_origin(kind) is Literal else []


def _listing(turn: ChatTurn, name: str, page: int = 0) -> Screen:
    keys, turning = paged(_KEYS, page, agent_pages("settings", name), _PAGE)
    text = lines(*(f"{key}: {excerpt(_value(turn, name, key), 120)}" for key in keys))
    waiting = name in turn.desk.unconfirmed
    buttons = [
        [agent_button("Review changes", "unconfirmed", name)] if waiting else [],
        *in_rows([agent_button(key, "setting", name, key) for key in keys]),
        turning,
        [
            agent_button("Channels", "channels", name),
            agent_button("Strategy", "strategy", name),
            agent_button("agent.md", "file", name),
        ],
        back_to(name),
    ]
    return Screen(paragraphs(f"Settings of {name}", text), buttons)


@feature.agent_tap("settings")
async def list_settings(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    return _listing(turn, name, tap.page)


@feature.agent_tap("setting")
async def open_setting(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    key, choices = tap.item, _choices(tap.item)
    config = turn.desk.agent(name).definition.config
    current = getattr(config, key)
    turn.ask(Question("setting", name, key, wants_number=not choices and isinstance(current, Decimal | int)))
    text = paragraphs(
        f"{key} of {name}: {_value(turn, name, key)}",
        HELP.get(key, "").format(quote=turn.desk.quote(name), exchange=turn.desk.exchange_title(name)),
        turn.desk.model_price(name) if "model" in key else None,
        "Choose one." if choices else "Send the new value.",
    )
    choices = choices or _SHORTCUTS.get(key, [])
    buttons = [turn.offers.button(choice, "set", name, key=key, value=choice) for choice in choices]
    return Screen(text, [buttons, [agent_button("Back", "settings", name, page=_KEYS.index(key) // _PAGE)]])


def _set(turn: ChatTurn, name: str, key: str, typed: str) -> Screen:
    turn.desk.set_setting(name, key, typed)
    waiting = turn.desk.unconfirmed.get(name)
    verb = "is still" if waiting and key in waiting.changes else "is"
    listing = _listing(turn, name, _KEYS.index(key) // _PAGE)
    return listing.under(f"{saved_text(turn, name)} {key} {verb} {_value(turn, name, key)}.")


@feature.answer("setting")
async def set_typed(turn: ChatTurn, question: Question, text: str) -> Screen:
    return _set(turn, question.subject, question.item, text)


@feature.offer("set")
async def set_chosen(turn: ChatTurn, offer: Offer) -> Screen:
    return _set(turn, offer.agent, offer.args["key"], offer.args["value"])


@feature.agent_tap("unconfirmed")
async def review(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    waiting = turn.desk.unconfirmed.get(name)
    if waiting is None:
        return agent_card(turn, name).under("No change waits for confirmation.")
    confirm = turn.offers.button("Confirm", "confirm_settings", name, token=waiting.token)
    return Screen(loosening_text(name, waiting.changes), [[confirm], back_to(name)])


@feature.offer("confirm_settings")
async def confirm(turn: ChatTurn, offer: Offer) -> Screen:
    turn.desk.confirm_settings(offer.agent, offer.args["token"])
    return agent_card(turn, offer.agent).under("The new limits are in force.")


@feature.agent_tap("strategy")
async def show_strategy(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    edits = [
        agent_button("Add to it", "write_strategy", name, "add"),
        agent_button("Replace it", "write_strategy", name, "replace"),
    ]
    strategy = turn.desk.agent(name).definition.strategy or "It has none of its own."
    buttons = [edits, back_to(name, "settings")]
    return paged_text(f"Strategy of {name}", strategy, tap.page, agent_pages("strategy", name), buttons)


@feature.agent_tap("write_strategy")
async def ask_for_strategy(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    turn.ask(Question("strategy", name, tap.item))
    what = "what to add to the strategy" if tap.item == "add" else "the whole new strategy"
    return Screen(f"Send {what} of {name}, as a message or a text file.", [back_to(name, "strategy")])


@feature.answer("strategy")
async def set_strategy(turn: ChatTurn, question: Question, text: str) -> Screen:
    name = question.subject
    turn.desk.set_strategy(name, text, add=question.item == "add")
    return _listing(turn, name).under(saved_text(turn, name))


@feature.agent_tap("file")
async def send_agent_file(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    content = turn.desk.agent_file(name)
    turn.ask(Question("agent_file", name))
    await turn.send_file("agent.md", content.encode() or b"\n")
    return Screen(f"To replace the agent.md of {name}, send the whole of it back.", [back_to(name)])


@feature.answer("agent_file")
async def replace_agent_file(turn: ChatTurn, question: Question, text: str) -> Screen:
    turn.desk.replace_agent_file(question.subject, text)
    return agent_card(turn, question.subject).under(saved_text(turn, question.subject))
