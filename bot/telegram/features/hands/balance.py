"""/balance: each wallet, what the desk has at stake, and the two limits that bind all agents."""

from decimal import Decimal

from bot.service.chat.questions import Question
from bot.service.commands import ConfirmationNeeded
from bot.service.confirm_tokens import Offer
from bot.service.hands.balance import LIMIT_NAMES, LIMIT_WORDS, AccountBalance, Balance, LimitName
from bot.telegram.feature import Feature
from bot.telegram.screens import Screen, back_home, excerpt, lines, paragraphs
from bot.telegram.taps import MenuTap, menu_button
from bot.telegram.turn import ChatTurn
from engine.money import short, signed

feature = Feature("balance")
_MOST_OTHERS = 8
_HELP = {
    "max_daily_loss": "Once all agents together have lost this much in a day, entries stop until 00:00 UTC.",
    "max_open_risk": "No entry or wider stop may take the loss at all stops together past this.",
}


@feature.menu("balance", "Wallets, what is at risk, and the desk's limits")
async def show_balance(turn: ChatTurn, _: MenuTap) -> Screen:
    return await _screen(turn)


async def _screen(turn: ChatTurn) -> Screen:
    turn.step_aside()  # the exchange is asked, and the next tap may be Stop
    balance = await turn.desk.balance()
    sections = [
        section
        for mode in dict.fromkeys(one.mode for one in balance.accounts)
        for section in (
            *(_account(one) for one in balance.accounts if one.mode == mode),
            _together(balance, mode),
        )
    ]
    heading = f"Balance · {turn.desk.clock.now():%H:%M:%S} UTC"
    limits = [menu_button(LIMIT_WORDS[name].capitalize(), "limit", name) for name in LIMIT_NAMES]
    text = paragraphs(heading, *(sections or ["There is no agent yet. /new creates one."]))
    return Screen(text, [limits, [menu_button("Refresh", "balance"), *back_home()]])


def _account(account: AccountBalance) -> str:
    quote, others = account.quote, account.other_positions
    named = [f"{one.side} {short(one.quantity)} {one.symbol}" for one in others[:_MOST_OTHERS]]
    named += [f"and {len(others) - _MOST_OTHERS} more"] if len(others) > _MOST_OTHERS else []
    return lines(
        f"{account.mode.upper()} · {account.title} {account.market} · {', '.join(account.agents)}",
        f"⚠️ The wallet could not be read. {excerpt(account.problem or '', 300)}"
        if account.wallet is None
        else f"Wallet: {account.wallet:,.2f} {quote}, {account.free:,.2f} free",
        f"Trades: {account.trades} · margin in use: {account.margin_in_use:,.2f} {quote}"
        if account.trades
        else "No trade",
        f"If every stop is hit: {signed(-account.loss_at_stops)} {quote}" if account.trades else None,
        f"Not the desk's: {', '.join(named)}" if named else None,
    )


def _together(balance: Balance, mode: str) -> str:
    def limit(name: LimitName, amount: Decimal | None) -> str:
        share = getattr(balance.limits, name)
        return (
            "no limit" if amount is None else f"limit {amount:,.2f}" + f" ({share})" * isinstance(share, str)
        )

    now = next(one for one in balance.modes if one.mode == mode)
    return lines(
        f"All {mode} agents",
        f"Today: {signed(now.daily_pnl)} {now.currency}, {limit('max_daily_loss', now.max_daily_loss)}",
        f"At risk: {now.open_risk:,.2f} {now.currency}, {limit('max_open_risk', now.max_open_risk)}",
    )


def _name(typed: str) -> LimitName:
    return next(name for name in LIMIT_NAMES if name == typed)


@feature.menu("limit")
async def ask_for_limit(turn: ChatTurn, tap: MenuTap) -> Screen:
    name = _name(tap.item)
    turn.ask(Question("limit", name, wants_number=True))
    text = paragraphs(
        f"{LIMIT_WORDS[name].capitalize()} of the desk: {turn.desk.limit_shown(name)}",
        f"{_HELP[name]} Live, demo and paper agents are each counted by themselves.",
        "Send an amount as 50, a share of equity as 2%, or off.",
    )
    return Screen(text, [[menu_button("Back", "balance")]])


@feature.answer("limit")
async def set_typed(turn: ChatTurn, question: Question, text: str) -> Screen:
    name = _name(question.subject)
    try:
        turn.desk.set_limit(name, text)
    except ConfirmationNeeded as needed:
        confirm = turn.offers.button("Confirm", "limit", "", name=name, value=text, seen=needed.seen)
        return Screen(str(needed), [[confirm, menu_button("Back", "balance")]])
    return await _now_set(turn, name)


def _way_back(_: ChatTurn, __: Offer) -> Screen:
    return Screen("The limit stays as it is.", [[menu_button("Balance", "balance")]])


@feature.offer("limit", afresh=_way_back)
async def loosen(turn: ChatTurn, offer: Offer) -> Screen:
    name = _name(offer.args["name"])
    turn.desk.set_limit(name, offer.args["value"], confirmed=True, seen=offer.args["seen"])
    return await _now_set(turn, name)


async def _now_set(turn: ChatTurn, name: LimitName) -> Screen:
    return (await _screen(turn)).under(f"The {LIMIT_WORDS[name]} is {turn.desk.limit_shown(name)}.")
