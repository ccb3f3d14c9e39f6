"""From an entry at market to an open position: a limit priced to fill, then one top-up."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from decimal import Decimal

from engine.clock import duration_text, minute_text
from engine.exchanges.venue import Rejected, SymbolRules
from engine.live import attached, outside, recovery, sizing
from engine.live.order_details import CANCEL_ASKED, is_attached, unsent
from engine.live.tracking import SOUGHT_FOR
from engine.live.turn import PROTECTION_GUARD, SOON, TradeTurn
from engine.money import ZERO, short
from engine.risk.size import within_risk
from engine.trading.executors import Executor, Status
from engine.trading.levels import passed_level
from engine.trading.orders import Order, average_price

# How far past the best quote the limit is set, and how far past that limit a top-up may fill.
PRICED_THROUGH = Decimal("0.001")
SLIPPAGE_CAP = Decimal("0.01")
START_WITHIN = timedelta(minutes=1)
_START_BEHIND_A_CLOSE_WITHIN = timedelta(minutes=5)
_ATTEMPTS = 3
_RETRY_SECONDS = 2.0
# How long a part that has filled waits for the rest to be settled, before it is protected alone.
_PARTIAL_WAITS = timedelta(seconds=3)


# Begins a queued executor, or returns why it cannot be begun.
Start = Callable[[TradeTurn, SymbolRules], Awaitable[str | None]]


async def advance(turn: TradeTurn, start: Start) -> None:
    if turn.executor.status != "queued":
        return
    with turn.carrying_on():
        if may_start(turn):
            await _begin(turn, start)
    with turn.carrying_on():
        await _end_resting_limit(turn)
        if _may_top_up(turn):
            await _top_up(turn)
    if turn.executor.status == "queued":
        await _conclude(turn)


def _nothing_arrived(entry: Executor) -> bool:
    return all(map(unsent, entry.orders))


def _wanted(turn: TradeTurn) -> bool:
    entry = turn.executor
    return entry.status == "queued" and not _is_cancelled(entry) and not barred(turn)


def _is_cancelled(entry: Executor) -> bool:
    """A queued entry has an end to its wait only once it is withdrawn. What has filled is then kept."""
    return bool(entry.closing or entry.expires_at)


def barred(turn: TradeTurn) -> str | None:
    entry = turn.executor
    sql = "SELECT reason FROM blocks WHERE agent = ? AND mode = ? AND guard = ?"
    blocked: str | None = turn.ledger.db.value(sql, entry.agent, entry.mode, PROTECTION_GUARD)
    return turn.forbidden or blocked


def _too_late(turn: TradeTurn) -> bool:
    entry = turn.executor
    queued_at = entry.queued_at or entry.created_at
    followed_a_close = turn.ledger.behind_a_close(entry) or any(
        other.symbol == entry.symbol for other in turn.ledger.ended(entry.agent, since=queued_at)
    )
    limit = _START_BEHIND_A_CLOSE_WITHIN if followed_a_close else START_WITHIN
    return len(entry.orders) >= _ATTEMPTS or turn.since("queued", queued_at) > limit


def may_start(turn: TradeTurn) -> bool:
    entry = turn.executor
    return _nothing_arrived(entry) and _wanted(turn) and not _too_late(turn) and is_clear(turn)


def is_clear(turn: TradeTurn) -> bool:
    """Whether anything may be bought in the symbol now."""
    return (
        turn.may_enter
        and not barred(turn)
        and not turn.ledger.behind_a_close(turn.executor)
        and not any(turn.orders.in_doubt(other) for other in turn.neighbours)
        and not attached.in_the_way(turn)
    )


async def _begin(turn: TradeTurn, start: Start) -> None:
    try:
        rules = await turn.venue.rules(turn.executor.symbol, fresh=True)
        if not await outside.others_covered(turn, rules):
            return
        problem = await prepare(turn, rules) or await start(turn, rules)
    except Rejected as refusal:
        if refusal.passing or not _nothing_arrived(turn.executor):
            raise
        problem = str(refusal)
    if problem:
        give_up(turn, "failed", problem)


async def send_limit(turn: TradeTurn, rules: SymbolRules) -> str | None:
    entry = turn.executor
    ticker = await turn.venue.ticker(entry.symbol)
    best = sizing.touch(ticker, entry.entry_side)
    price = rules.round_price(best * (1 + entry.direction * PRICED_THROUGH), up=entry.side == "short")
    quantity = rules.round_quantity(within_risk(entry, None, price, turn.costs) / max(price, best))
    if entry.posted and (passed := passed_level(entry.side, entry.posted, best, best)):
        give_up(turn, "cancelled", passed)
    elif problem := sizing.entry_problem(entry, rules, ticker, quantity, price):
        return problem
    elif may_start(turn):
        await turn.orders.place(entry.id, "entry", entry.entry_side, quantity, price)
    return None


async def prepare(turn: TradeTurn, rules: SymbolRules) -> str | None:
    symbol = turn.executor.symbol
    if rules.delisted_at:
        return f"The exchange delists {symbol} at {minute_text(rules.delisted_at)}"
    if await recovery.strays(turn.ledger, turn.venue, symbol):
        return (
            f"The exchange has orders on {symbol} of a trade that is not in the record, as after a restored "
            "backup. Let them run, or end that trade in the exchange's app"
        )
    if await turn.room(rules) < 1:
        return f"The exchange has no room for another stop and target on {symbol}"
    if turn.executor.market == "futures":
        return await _prepare_futures(turn)
    return None


async def _prepare_futures(turn: TradeTurn) -> str | None:
    entry, symbol = turn.executor, turn.executor.symbol
    holding = await turn.venue.holding(symbol)
    others = [one for one in turn.neighbours if one.id != entry.id and one.orders]
    if not holding.hedged and any(one.side != entry.side for one in others):
        return (
            "A long and a short in one coin need Hedge Mode on the futures account. Or change `opposite_call`"
        )
    # An order of ours that rests may have filled a moment ago.
    ours = sum(one.held + sizing.resting(one) for one in others if one.side == entry.side)
    if not 0 <= holding.of(entry.side).total <= ours:
        return f"The account has a {symbol} position of its own, which this one would merge with"
    await (turn.venue.prepare(symbol) if entry.leverage == 1 else turn.venue.prepare(symbol, entry.leverage))
    return None


def _patience(entry: Executor) -> timedelta:
    return timedelta(seconds=float(entry.terms.entry_poll_attempts * entry.terms.entry_poll_seconds))


async def _end_resting_limit(turn: TradeTurn) -> None:
    entry = turn.executor
    for order in turn.working:
        if (order.role, order.type, order.status) == ("entry", "limit", "open"):
            left = _patience(entry) - turn.age(order)
            if order.filled or order.detail or left <= timedelta() or not _wanted(turn):
                await turn.orders.cancel(entry.id, order.id)
            else:
                turn.again_in(min(float(entry.terms.entry_poll_seconds), left.total_seconds()))


def _limit(entry: Executor) -> Order | None:
    return next((order for order in entry.orders if order.type == "limit" and order.status != "lost"), None)


def _may_top_up(turn: TradeTurn) -> bool:
    entry = turn.executor
    limit = _limit(entry)
    if limit is None or limit.status != "cancelled" or limit.detail != CANCEL_ASKED or not _wanted(turn):
        return False
    top_ups = [order for order in entry.orders if order.type == "market"]
    if top_ups and (entry.quantity or len(top_ups) >= _ATTEMPTS or not unsent(top_ups[-1])):
        return False
    return turn.age(limit) <= _patience(entry) + START_WITHIN


async def _top_up(turn: TradeTurn) -> None:
    entry = turn.executor
    limit = _limit(entry)
    assert limit is not None and limit.price is not None
    rules = await turn.venue.rules(entry.symbol)
    best = sizing.touch(await turn.venue.ticker(entry.symbol), entry.entry_side)
    unspent = entry.size - entry.quantity * (entry.entry_price or ZERO)
    quantity = rules.round_quantity(min(limit.quantity - limit.filled, unspent / best))
    cap = rules.round_price(limit.price * (1 + entry.direction * SLIPPAGE_CAP), up=entry.side == "short")
    if (allowed := within_risk(entry, None, cap, turn.costs)) < entry.size:
        quantity = min(quantity, rules.round_quantity(allowed / cap * (1 - limit.filled / limit.quantity)))
    ran_away = not entry.beyond(cap, best)
    call_is_over = entry.posted and passed_level(entry.side, entry.posted, best, best)
    if ran_away or call_is_over or not rules.tradable(quantity, min(best, cap)):
        why = call_is_over or f"The price ran more than {SLIPPAGE_CAP:.0%} past the entry's limit"
        if not entry.quantity:
            give_up(turn, "cancelled", why if ran_away or call_is_over else "Too little was left to order")
    elif _may_top_up(turn):
        await turn.orders.place(entry.id, "entry", entry.entry_side, quantity, cap, immediate=True)


async def _conclude(turn: TradeTurn) -> None:
    entry = turn.executor
    if entry.quantity:
        turn.again_in(SOON)
        if not turn.working or turn.waited("partial") >= _PARTIAL_WAITS:
            await open_filled(turn)
    elif turn.working:
        # A limit that was priced to fill has often filled before its trades show.
        if turn.working[0].type == "market" or turn.age(turn.working[0]) < _PARTIAL_WAITS:
            turn.again_in(SOON)
    elif turn.unseen_entries:
        warn_unseen(turn)
    elif _is_cancelled(entry):
        give_up(turn, "cancelled", "Cancelled before it filled")
    elif why := barred(turn):
        give_up(turn, "failed", why)
    elif (_nothing_arrived(entry) and not _too_late(turn)) or _may_top_up(turn):
        turn.again_in(_RETRY_SECONDS)
    elif _nothing_arrived(entry):
        cause = f" {turn.failure}" if turn.failure else ""
        give_up(turn, "failed", f"The entry could not be sent promptly, so it was dropped.{cause}")
    else:
        last = entry.orders[-1]
        status: Status = "cancelled" if last.status == "cancelled" else "failed"
        give_up(turn, status, f"The entry did not fill. {last.detail}")


def warn_unseen(turn: TradeTurn) -> None:
    turn.alert_once(
        "unseen",
        "the exchange does not show its entry, which is not sent again. The desk looks for it for "
        f"{duration_text(SOUGHT_FOR)}, and protects it if it filled.",
    )


async def open_filled(turn: TradeTurn) -> None:
    entry = turn.executor
    rules = await turn.rules()
    first = next(order for order in entry.orders if order.fills and order.role == "entry")
    price = average_price(first.fills) if first.tranche else entry.entry_price
    stop, targets = sizing.levels(entry, rules, price or ZERO)
    recovered = (
        one.price for one in entry.orders if one.type == "stop" and one.price and not is_attached(one)
    )
    stop = max([stop, *recovered], key=lambda level: entry.direction * level)
    room = await room_for_targets(turn, rules) if len(targets) > 1 else 1
    opened_at = min(turn.now, max(entry.orders[0].created_at, entry.entry_fills[0].at))
    kept = sizing.merged(entry, rules, stop, targets, room)
    with turn.ledger.db.transaction():
        turn.ledger.open(entry.id, opened_at, stop, kept)
        if len(kept) < len(targets):
            cause = (
                "The exchange has room for no more" if len(kept) == room else "Each part would be too small"
            )
            levels = ", ".join(map(short, kept))
            turn.alert_once("merged", f"its {len(targets)} targets are merged into {levels}. {cause}.")


async def room_for_targets(turn: TradeTurn, rules: SymbolRules) -> int:
    trade, room = turn.executor, 1
    with turn.carrying_on():
        free = await turn.room(rules) - (trade.market == "futures")
        to_come = max(trade.terms.max_positions_per_symbol - len(turn.sharers), 0)
        room = min(free - to_come, sizing.most_targets(trade, rules))
    return max(room, 1)


def give_up(turn: TradeTurn, status: Status, why: str) -> None:
    if turn.executor.active:
        turn.ledger.abandon(turn.executor_id, status, why)
