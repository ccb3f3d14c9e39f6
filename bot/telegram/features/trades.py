"""/positions, /trades, /closeall, and the buttons of a trade's card with their typed forms."""

from collections.abc import Sequence
from dataclasses import replace

from bot.service.chat.buttons import Button
from bot.service.chat.updates import TAP_KEPT
from bot.service.commands import awaits_approval
from bot.service.hands.trades import Move
from bot.service.values import Executor, typed_price
from bot.telegram.feature import Feature, TradeHandler
from bot.telegram.features.hands.managing import offer_move
from bot.telegram.screens import Screen, back_home, in_rows, lines, menu_pages, paged, paragraphs
from bot.telegram.taps import MenuTap, menu_button, trade_button
from bot.telegram.trade_cards import signature, standing, title, trade_card
from bot.telegram.turn import ChatTurn
from engine.errors import UserError

feature = Feature("trades")
_CONFIRMING_WORDS = ("now", "confirm", "yes")


@feature.menu("positions", "Open positions and waiting entries")
async def list_positions(turn: ChatTurn, tap: MenuTap) -> Screen:
    shown, turning = paged(turn.desk.active_trades(), tap.page, menu_pages("positions"))
    actions = [menu_button("Refresh", "positions", page=tap.page)]
    actions += [menu_button("Close all", "closeall")] if shown else []
    return _listing(turn, "Positions", shown, "None is open.", [turning, actions])


@feature.menu("trades", "Past trades, newest first")
async def list_trades(turn: ChatTurn, tap: MenuTap) -> Screen:
    shown, turning = paged(await turn.desk.past_trade_ids(), tap.page, menu_pages("trades"))
    export = [menu_button("Send as CSV", "csv")] if shown else []
    trades = [turn.desk.trade(trade_id) for trade_id in shown]
    return _listing(turn, "Trades, net of fees", trades, "None has ended yet.", [turning, export])


@feature.menu("csv")
async def send_csv(turn: ChatTurn, _: MenuTap) -> None:
    async with turn.slow_work("An export"):
        await turn.send_file("trades.csv", await turn.desk.trades_csv())


def _listing(
    turn: ChatTurn, heading: str, trades: Sequence[Executor], empty: str, more: list[list[Button]]
) -> Screen:
    entries = [
        lines(
            title(trade),
            standing(turn.desk, trade),
            signature(trade) + (f" · {trade.closed_at:%d %b %H:%M} UTC" if trade.closed_at else ""),
        )
        for trade in trades
    ]
    buttons = [trade_button(f"{trade.symbol} {trade.id}", "card", trade.id) for trade in trades]
    return Screen(paragraphs(heading, *(entries or [empty])), [*in_rows(buttons), *more, back_home()])


@feature.trade_tap("card")
async def open_card(turn: ChatTurn, trade: Executor) -> Screen:
    card = trade_card(turn.desk, trade)
    return Screen(
        card.text, [*card.buttons, [menu_button("Back", "positions" if trade.active else "trades")]]
    )


@feature.trade_tap("close")
async def close(turn: ChatTurn, trade: Executor) -> Screen:
    if trade.active:
        trade = turn.desk.close_trade(trade.id)
        outcome = "Closing at market. A notice follows." if trade.active else "The entry is cancelled."
    else:
        outcome = f"It has ended already: {standing(turn.desk, trade)}."
    return Screen(lines(title(trade), outcome), [[menu_button("Back", "positions")]])


@feature.trade_tap("keep")
async def keep(turn: ChatTurn, trade: Executor) -> None:
    kept = trade.active and not trade.closing
    await turn.toast("Kept. Its stop and target stay as they are." if kept else "It is closed or closing.")


@feature.trade_tap("approve")
async def approve(turn: ChatTurn, trade: Executor) -> Screen | None:
    turn.refuse_if_late()
    if not awaits_approval(trade):
        await turn.acknowledge(f"It no longer waits for approval: it is {trade.status}.")
        return None
    trade = turn.desk.approve(trade.id)
    return Screen(lines(title(trade), f"Approved: {standing(turn.desk, trade)}."), [back_home()])


@feature.trade_tap("skip")
async def skip(turn: ChatTurn, trade: Executor) -> Screen | None:
    if not turn.desk.reject(trade.id):
        return trade_card(turn.desk, trade).under("It no longer waits for approval.")
    await turn.acknowledge("Skipped.")
    return None


@feature.menu("close", "Close one trade: /close T1, or /close T1 30%")
async def close_typed(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    name, _, part = tap.item.partition(" ")
    if not part.strip().endswith("%"):
        return await close(turn, _named(turn, tap, turn.desk.active_trades()))
    trade = _named(turn, tap.model_copy(update={"item": name}), turn.desk.active_trades())
    screen = await offer_move(turn, Move(trade.id, percent=part.strip().removesuffix("%")))
    return screen.under("⚠️ Nothing was closed yet.") if turn.late else screen


@feature.menu("writeoff", "")
async def write_off(turn: ChatTurn, tap: MenuTap) -> Screen:
    name, _, price = tap.item.partition(" ")
    trade = _named(turn, tap.model_copy(update={"item": name}), turn.desk.active_trades())
    trade = turn.desk.write_off(trade.id, typed_price(price) if price else None)
    return Screen(lines(title(trade), f"{trade.detail}."), [back_home()])


@feature.menu("approve", "Approve an entry or a follow-up: /approve T1")
async def approve_typed(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    # A self-hosted Bot API server answers polls while it is cut off, and hands over old messages later.
    if turn.typed_at and turn.desk.clock.now() - turn.typed_at > TAP_KEPT:
        turn.late = True
    return await _answer(turn, tap, approve)


@feature.menu("decline", "")
@feature.menu("reject", "")
@feature.menu("skip", "Reject a waiting entry: /skip T1")
async def skip_typed(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    return await _answer(turn, tap, skip)


async def _answer(turn: ChatTurn, tap: MenuTap, answer_entry: TradeHandler) -> Screen | None:
    """`T1` answers an entry, and `T1 2` the follow-up of that number."""
    name, _, number = tap.item.partition(" ")
    waiting = [trade for trade in turn.desk.active_trades() if awaits_approval(trade) or trade.proposal]
    trade, approves = _named(turn, tap.model_copy(update={"item": name}), waiting), answer_entry is approve
    if not number and (awaits_approval(trade) or not trade.proposal):
        return await answer_entry(turn, trade)
    if approves:
        turn.refuse_if_late()
    if number.strip().isdecimal() and turn.desk.answer_proposal(trade.id, int(number), approve=approves):
        await turn.acknowledge("Approved." if approves else "Declined. The trade stays as it is.")
        return None
    why = "that follow-up no longer waits" if number else "use the buttons, or add the follow-up's number"
    return trade_card(turn.desk, trade).under(f"Nothing was done: {why}.")


def _named(turn: ChatTurn, tap: MenuTap, choices: Sequence[Executor]) -> Executor:
    """By its id, or by its coin where that leaves one choice."""
    word = tap.item.upper().strip("#$.")
    if trade := turn.desk.find_trade(word) or turn.desk.find_trade(word.lower()):
        return trade
    in_coin = [trade for trade in choices if trade.symbol in (word, word + trade.quote)]
    if turn.late and turn.typed_at:
        # The owner cannot have meant a trade that came later. Telegram dates in whole seconds.
        in_coin = [trade for trade in in_coin if trade.created_at.replace(microsecond=0) <= turn.typed_at]
    if len(in_coin) == 1:
        return in_coin[0]
    forms = lines(*(f"/{tap.do} {trade.id} for {title(trade)} of {trade.agent}" for trade in choices))
    raise UserError(
        paragraphs("Nothing was done. Name one trade:", forms) if forms else f"There is no trade to {tap.do}."
    )


@feature.menu("closeall", "Close every position and pause entries")
async def offer_close_all(turn: ChatTurn, tap: MenuTap) -> Screen:
    if tap.item.lower().strip(".!") in _CONFIRMING_WORDS:
        return _close_everything(turn)
    question = _close_all_question(turn)
    return question.under("⚠️ Nothing was closed yet.") if tap.item or turn.late else question


def _close_all_question(turn: ChatTurn) -> Screen:
    held = [f"{title(trade)}: {standing(turn.desk, trade)}" for trade in turn.desk.active_trades()]
    text = paragraphs(
        "Close everything?",
        lines(*held) or "No position is open.",
        "Every position closes at market, and every running agent is paused.",
    )
    token = turn.desk.tokens.issue_close_all()
    confirm = replace(menu_button("Confirm", "closeall_now", token), typed="/closeall now")
    return Screen(text, [[confirm], back_home()])


@feature.menu("closeall_now")
async def close_all(turn: ChatTurn, tap: MenuTap) -> Screen:
    if not turn.desk.tokens.allows_close_all(tap.item):
        turn.leave_menu()  # a new message makes a sound, and the owner may think that all is closed
        return _close_all_question(turn).under("⚠️ Nothing was closed: that Confirm was over an hour old.")
    return _close_everything(turn)


def _close_everything(turn: ChatTurn) -> Screen:
    closing = turn.desk.close_all()
    text = paragraphs(
        "Closing everything" if closing else "No position was open",
        lines(*map(title, closing)),
        "Entries are paused. Resume each agent from /agent.",
    )
    return Screen(text, [[menu_button("Positions", "positions")], back_home()])
