"""Manage, on a trade's card: close a part, and move the stop, the targets or the entries."""

from dataclasses import asdict
from typing import Any

from bot.service.chat.buttons import Button
from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.service.hands.trades import Move
from bot.service.values import Executor, progress_of
from bot.telegram.feature import Feature
from bot.telegram.notices.skips import anyway_buttons
from bot.telegram.screens import Screen, lines, paragraphs
from bot.telegram.taps import MenuTap, menu_button, trade_button
from bot.telegram.trade_cards import can_be_managed, position_text, signature, standing, title
from bot.telegram.turn import ChatTurn
from engine.errors import UserError
from engine.money import short

feature = Feature("managing")
_PARTS = ("25", "50", "100")
_AT_A_TAP: dict[str, dict[str, Any]] = {
    **{part: {"percent": part} for part in _PARTS},
    "entry": {"stop": "entry"},
    "withdraw": {"cancel_entries": True},
}
_ASKED = {
    "stop": "Send the new stop.",
    "targets": "Send the new targets, with spaces between them. They replace those still open.",
    "entries": "Send all its entries, with spaces between them. Give those that have filled too.",
}


def _menu(turn: ChatTurn, trade: Executor) -> Screen:
    def change(label: str, how: str) -> Button:
        return menu_button(label, "change", f"{trade.id} {how}")

    desk, back = turn.desk, [trade_button("Back", "card", trade.id)]
    if not can_be_managed(trade):
        return Screen(lines(title(trade), f"Nothing is left to change: {standing(desk, trade)}."), [back])
    is_open, version_id = trade.status == "open", trade.source and trade.source.version_id
    stop_to_entry = [change("Stop to entry", "entry")] if is_open else []
    entries = [change("Move entries", "entries"), change("Withdraw entries", "withdraw")]
    buttons = [
        [change(f"Close {part}%", part) for part in _PARTS] if is_open else [],
        [*stop_to_entry, change("Set stop", "stop"), change("Set targets", "targets")],
        entries if progress_of(trade).waiting else [],
        *([one] for one in (anyway_buttons(desk, trade.agent, version_id) if version_id else ())),
        back,
    ]
    heading = lines(f"Manage {title(trade)}", standing(desk, trade))
    return Screen(paragraphs(heading, position_text(desk, trade), signature(trade)), buttons)


@feature.trade_tap("manage")
async def manage(turn: ChatTurn, trade: Executor) -> Screen:
    return _menu(turn, trade)


@feature.menu("change")
async def choose(turn: ChatTurn, tap: MenuTap) -> Screen:
    trade_id, _, how = tap.item.partition(" ")
    trade = turn.desk.trade(trade_id)
    if not can_be_managed(trade):
        return _menu(turn, trade)
    if how in _AT_A_TAP:
        try:
            return await offer_move(turn, Move(trade.id, **_AT_A_TAP[how]))
        except UserError as error:
            return _menu(turn, turn.desk.trade(trade.id)).under(f"⚠️ {error}")
    turn.ask(Question("level", trade.id, how, wants_number=True))
    price = turn.desk.price(trade)
    text = paragraphs(
        title(trade) + (f", now at {short(price)}" if price else ""),
        position_text(turn.desk, trade),
        _ASKED[how],
    )
    return Screen(text, [[trade_button("Back", "manage", trade.id)]])


@feature.answer("level")
async def take_level(turn: ChatTurn, question: Question, text: str) -> Screen:
    if not can_be_managed(trade := turn.desk.trade(question.subject)):
        return _menu(turn, trade)
    typed: dict[str, Any] = {question.item: text}
    return await offer_move(turn, Move(trade.id, **typed))


async def offer_move(turn: ChatTurn, move: Move) -> Screen:
    turn.step_aside()  # the exchange is asked, and the next tap may be Stop
    preview = await turn.desk.hands.preview_move(move)
    shown = {"move": asdict(move), "seen": preview.seen, "raises_risk": preview.raises_risk}
    confirm = turn.offers.button("Confirm", "move", preview.trade.agent, **shown)
    text = paragraphs(preview.text, "⚠️ This raises the risk." if preview.raises_risk else None)
    return Screen(text, [[confirm, trade_button("Back", "manage", move.trade_id)]])


def _menu_of_offer(turn: ChatTurn, offer: Offer) -> Screen:
    return _menu(turn, turn.desk.trade(offer.args["move"]["trade_id"]))


@feature.offer("move", afresh=_menu_of_offer)
async def confirm(turn: ChatTurn, offer: Offer) -> Screen:
    # A stop can trail past the one that was shown as tighter, and the tap did not confirm a wider one.
    move, seen, raises_risk = (offer.args[key] for key in ("move", "seen", "raises_risk"))
    turn.step_aside()
    trade, done = await turn.desk.hands.move(Move(**move), confirmed=raises_risk, seen=seen)
    buttons = [[trade_button("Manage", "manage", trade.id)]] if can_be_managed(trade) else []
    return Screen(f"Confirmed: {done}", buttons)
