"""Entries at a call's own prices. They rest on the exchange. A breakout's is sent when its price comes."""

from dataclasses import replace
from decimal import Decimal
from itertools import takewhile

from engine.errors import MarketDataError
from engine.exchanges.venue import Rejected, SymbolRules
from engine.live import attached, entry, outside, sizing
from engine.live.order_details import CANCEL_ASKED, ENDED_OUTSIDE, stop_refused, unsent
from engine.live.turn import SOON, TradeTurn
from engine.prices import STALE_PRICE_AFTER, Candle
from engine.risk.size import within_risk
from engine.secrets import describe
from engine.trading.entries import Entry, is_breakout, orders_of, waiting_entries, worst_fill
from engine.trading.executors import Executor
from engine.trading.levels import expiry_reason, passed_level
from engine.trading.orders import Order
from engine.trading.plan import FIRST_TARGET_CAME, step, targets_hit

_ATTEMPTS = 3
_SIZE_MARGIN = Decimal("1.002")


async def advance(turn: TradeTurn) -> None:
    """For a trade that holds nothing yet. Its first fill opens it, and the rest go on waiting."""
    if turn.executor.waiting_for == "approval":
        return
    if not turn.executor.quantity:
        with turn.carrying_on():
            await tend(turn)
    trade = turn.executor
    if not trade.active:
        return
    if trade.quantity:
        await entry.open_filled(turn)
    elif turn.unseen_entries:
        entry.warn_unseen(turn)
    elif (trade.closing or not trade.waiting_for) and not turn.working and not turn.behind:
        refused = any(order.status == "rejected" and not stop_refused(order) for order in trade.orders)
        turn.ledger.abandon(
            trade.id, "failed" if refused else "cancelled", trade.detail or "Cancelled before it filled"
        )


async def tend(turn: TradeTurn) -> None:
    """Makes the entry orders on the exchange those that the plan still wants."""
    await withdraw_unwanted(turn)
    _note_approach(turn)
    if waiting_entries(turn.executor):
        with turn.carrying_on():
            await attached.look_for_owner(turn)
    for waiting in waiting_entries(turn.executor):
        had = turn.executor.quantity
        for order in _tries(turn.executor, waiting)[-1:]:
            await attached.renew(turn, order, can_send=_can_send(turn))
        if turn.executor.quantity == had:
            await _place(turn, waiting.index)
        if turn.executor.quantity != had:
            turn.again_in(0)  # the fill is guarded before anything else is sent
            return
    await withdraw_unwanted(turn)
    attached.announce(turn)


def _note_approach(turn: TradeTurn) -> None:
    """An older record lacks the price at the time of the post, which tells a breakout from a limit."""
    trade, quote = turn.executor, turn.prices.quote(turn.executor.symbol)
    is_unknown = trade.waiting_for == "zone" and not trade.approach and trade.posted and not trade.posted.then
    if is_unknown and trade.posted and quote and not turn.prices.stale(trade.symbol):
        turn.ledger.amend(trade.id, "zone_awaited", posted=replace(trade.posted, then=quote.price))


async def withdraw_unwanted(turn: TradeTurn) -> None:
    if turn.executor.waiting_for == "zone" and (why := await _reason_to_withdraw(turn)):
        turn.ledger.withdraw(turn.executor_id, why)
    elif turn.executor.status == "open" and turn.executor.waiting_for and not waiting_entries(turn.executor):
        turn.ledger.withdraw(turn.executor_id, "Every entry has filled")
    await turn.cancel(_unwanted(turn.executor))


def _unwanted(trade: Executor) -> list[Order]:
    wanted = {one.name for one in waiting_entries(trade)}
    return [one for one in trade.orders if one.role == "entry" and one.working and one.tranche not in wanted]


async def _reason_to_withdraw(turn: TradeTurn) -> str | None:
    trade = turn.executor
    if trade.expires_at and trade.expires_at <= turn.now:
        return expiry_reason(trade)
    if targets_hit(trade):
        return FIRST_TARGET_CAME
    for waiting in waiting_entries(trade):
        tries = _tries(trade, waiting)
        is_refused = tries and tries[-1].status == "rejected" and not stop_refused(tries[-1])
        if is_refused or (tries and tries[-1].detail == ENDED_OUTSIDE):
            return _told(turn, f"The entry did not fill. {tries[-1].detail}")
        lost = list(takewhile(lambda one: one.status == "lost", reversed(tries)))
        if lost and (len(lost) >= _ATTEMPTS or not unsent(lost[0])):
            return _told(turn, f"The entry could not be placed. {tries[-1].detail}")
    if barred := entry.barred(turn):
        return None if turn.forbidden and turn.working else barred
    with turn.carrying_on():
        if not (rules := await turn.rules()).trading or rules.delisted_at:
            return _told(turn, f"{trade.symbol} is halted or being delisted on the exchange")
    trade, quote = turn.executor, turn.prices.quote(trade.symbol)
    if not trade.waiting_for or trade.quantity or quote is None or turn.prices.stale(trade.symbol):
        return None
    unwatched = turn.waited("zone") if "zone" in turn.timers else turn.since("created", trade.created_at)
    turn.timers["zone"] = turn.steady
    ended = await _ended_unseen(turn) if unwatched > STALE_PRICE_AFTER else None
    return ended or step(trade, Candle.flat(quote.price, quote.at)).dropped


def _told(turn: TradeTurn, why: str) -> str:
    """A trade that holds nothing tells it as it ends."""
    if turn.executor.quantity:
        turn.alert_once("entries", f"its other entries are withdrawn. {why}")
    return why


async def _ended_unseen(turn: TradeTurn) -> str | None:
    """The call's stop or target may have come while no price was seen."""
    trade = turn.executor
    try:
        candles = await turn.prices.candles(trade.symbol, "1m", trade.created_at, turn.now)
    except MarketDataError as error:
        return f"The prices that were missed while it waited could not be checked. {describe(error)}"
    if not candles or trade.posted is None:
        return None
    low, high = min(candle.low for candle in candles), max(candle.high for candle in candles)
    return passed_level(trade.side, trade.posted, low, high)


def _tries(trade: Executor, waiting: Entry) -> list[Order]:
    return [order for order in trade.orders if order.tranche == waiting.name]


def _can_send(turn: TradeTurn) -> bool:
    is_held_up = _unwanted(turn.executor) or turn.unseen_entries or turn.prices.stale(turn.executor.symbol)
    return not is_held_up and entry.is_clear(turn)


def _gave_way(order: Order) -> bool:
    """Whether another order may be sent for its entry."""
    return unsent(order) or order.renewed or stop_refused(order) or order.detail == CANCEL_ASKED


def _due(turn: TradeTurn, index: int) -> Entry | None:
    """The entry, if it may be sent now. Nothing is awaited between this and the order's record."""
    trade = turn.executor
    waiting = next((one for one in waiting_entries(trade) if one.index == index), None)
    quote = turn.prices.quote(trade.symbol)
    if waiting is None or quote is None or not _can_send(turn):
        return None
    tries = _tries(trade, waiting)
    if any(one.working for one in tries) or not all(map(_gave_way, tries[-1:])):
        return None
    reached = step(trade, Candle.flat(quote.price, quote.at)).entries
    return waiting if not is_breakout(trade) or any(one.index == index for one, _ in reached) else None


async def _place(turn: TradeTurn, index: int) -> None:
    if not _due(turn, index):
        return
    is_first = not any(order.working or order.fills or order.renewed for order in turn.executor.orders)
    try:
        rules = await turn.venue.rules(turn.executor.symbol, fresh=is_first)
        if is_first and not await outside.others_covered(turn, rules):
            return
        problem = (is_first and await entry.prepare(turn, rules)) or await _send(turn, rules, index)
    except Rejected as refusal:
        if refusal.passing or not is_first:
            raise
        problem = str(refusal)
    if problem and is_first and not turn.executor.orders:
        entry.give_up(turn, "failed", problem)
    elif problem:
        turn.ledger.withdraw(turn.executor_id, _told(turn, problem))


async def _send(turn: TradeTurn, rules: SymbolRules, index: int) -> str | None:
    ticker, attaches = await turn.venue.ticker(turn.executor.symbol), await attached.is_offered(turn)
    trade, waiting = turn.executor, _due(turn, index)
    if waiting is None:
        return None
    best = sizing.touch(ticker, trade.entry_side)
    if trade.posted and not trade.quantity and (passed := passed_level(trade.side, trade.posted, best, best)):
        turn.ledger.withdraw(trade.id, passed)
        return None
    if is_breakout(trade) and not trade.beyond(worst_fill(trade, waiting), best):
        return None  # it has jumped since the last price that was heard
    # An entry that the price is already past is priced to fill, inside the exchange's band.
    through = best * (1 + trade.direction * entry.PRICED_THROUGH)
    limit = through if is_breakout(trade) or trade.beyond(waiting.price, through) else waiting.price
    price = rules.round_price(limit, up=trade.side == "short")
    quantity = rules.round_quantity(within_risk(trade, waiting, price, turn.costs) / price)
    begun = [one for one in orders_of(trade, waiting) if one.fills]
    if begun:  # the order that filled in part may have been cut to the trade's risk, so the rest is no more
        was = begun[-1].price if begun[-1].tranche == waiting.name else None
        price = was if was and trade.beyond(price, was) else price
        quantity = min(quantity, begun[-1].quantity - begun[-1].filled)
    if begun and not rules.tradable(quantity, price):  # too little is left of it, so it ends as it is
        turn.ledger.update_order(trade.id, begun[-1].id, begun[-1].status, detail=CANCEL_ASKED)
        return None
    # A restored record can have more entries than the plan that its recovered orders were sized for.
    bids = (one for one in trade.orders if one.role == "entry" and one.price)
    spent = sum((one.price or 0) * (one.quantity if one.working else one.filled) for one in bids)
    if spent and spent + quantity * price > trade.size * _SIZE_MARGIN:
        quantity = rules.round_quantity((trade.size - spent) / price)
        if not rules.tradable(quantity, price):
            return "Its earlier entries have used up its size"
    if not trade.orders:
        smallest = min(rules.round_quantity(one.amount / one.price) for one in waiting_entries(trade))
        at_fill = replace(ticker, reference=price)  # the band follows the price
        if problem := sizing.entry_problem(trade, rules, at_fill, min(smallest, quantity), price):
            return problem
    stop = attached.level(turn, rules, waiting.name, price) if attaches else None
    await turn.orders.place(
        trade.id, "entry", trade.entry_side, quantity, price, tranche=waiting.name, stop=stop
    )
    if stop_refused(turn.executor.orders[-1]):
        turn.again_in(0)
    if price != waiting.price:
        turn.again_in(SOON)
    return None
