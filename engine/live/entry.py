"""From a waiting or queued entry to an open position: a limit priced to fill, then one top-up."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from decimal import Decimal

from engine.clock import duration_text, minute_text
from engine.errors import MarketDataError
from engine.exchanges.venue import Rejected, SymbolRules
from engine.live import outside, recovery, sizing
from engine.live.orders import CANCEL_ASKED, SOUGHT_FOR, unsent
from engine.live.turn import PROTECTION_GUARD, SOON, TradeTurn
from engine.money import ZERO, short
from engine.prices import STALE_PRICE_AFTER, Candle
from engine.secrets import describe
from engine.trading.executors import Executor, Status
from engine.trading.levels import passed_level
from engine.trading.orders import Order
from engine.trading.plan import step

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
    if turn.executor.waiting_for == "zone":
        await _watch_zone(turn)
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


async def _watch_zone(turn: TradeTurn) -> None:
    entry = turn.executor
    quote = turn.prices.quote(entry.symbol)
    if quote is None or turn.prices.stale(entry.symbol):
        return
    unwatched = turn.waited("zone") if "zone" in turn.timers else turn.since("created", entry.created_at)
    if unwatched > STALE_PRICE_AFTER:
        if ended := await _ended_unseen(turn):
            _give_up(turn, "cancelled", ended)
        turn.timers["zone"] = turn.steady
        turn.again_in(0)
        return
    turn.timers["zone"] = turn.steady
    if turn.ledger.behind_a_close(entry) or (entry.expires_at and entry.expires_at <= turn.now):
        return
    outcome = step(entry, Candle.flat(quote.price, quote.at))
    if outcome.dropped:
        _give_up(turn, "cancelled", outcome.dropped)
    elif outcome.enter_at is not None:
        turn.ledger.amend(
            entry.id, "zone_reached", status="queued", waiting_for=None, expires_at=None, queued_at=turn.now
        )
    elif outcome.approach != entry.approach:
        turn.ledger.amend(entry.id, "zone_awaited", approach=outcome.approach)


async def _ended_unseen(turn: TradeTurn) -> str | None:
    """The call's stop or target may have come while no price was seen."""
    entry = turn.executor
    try:
        candles = await turn.prices.candles(entry.symbol, "1m", entry.created_at, turn.now)
    except MarketDataError as error:
        return f"The prices that were missed while it waited could not be checked. {describe(error)}"
    if not candles or entry.posted is None:
        return None
    low, high = min(candle.low for candle in candles), max(candle.high for candle in candles)
    return passed_level(entry.side, entry.posted, low, high)


def _nothing_arrived(entry: Executor) -> bool:
    return all(map(unsent, entry.orders))


def _wanted(turn: TradeTurn) -> bool:
    entry = turn.executor
    return entry.status == "queued" and not _is_cancelled(entry) and not _barred(turn)


def _is_cancelled(entry: Executor) -> bool:
    """A queued entry has an end to its wait only once it is withdrawn. What has filled is then kept."""
    return bool(entry.closing or entry.expires_at)


def _barred(turn: TradeTurn) -> str | None:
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
    return (
        _nothing_arrived(entry)
        and _wanted(turn)
        and turn.may_enter
        and not _too_late(turn)
        and not turn.ledger.behind_a_close(entry)
        and not any(turn.orders.in_doubt(other) for other in turn.neighbours)
    )


async def _begin(turn: TradeTurn, start: Start) -> None:
    try:
        rules = await turn.venue.rules(turn.executor.symbol, fresh=True)
        if not await outside.others_covered(turn, rules):
            return
        problem = await _prepare(turn, rules) or await start(turn, rules)
    except Rejected as refusal:
        if refusal.passing or not _nothing_arrived(turn.executor):
            raise
        problem = str(refusal)
    if problem:
        _give_up(turn, "failed", problem)


async def send_limit(turn: TradeTurn, rules: SymbolRules) -> str | None:
    entry = turn.executor
    ticker = await turn.venue.ticker(entry.symbol)
    best = sizing.touch(ticker, entry.entry_side)
    price = rules.round_price(best * (1 + entry.direction * PRICED_THROUGH), up=entry.side == "short")
    quantity = rules.round_quantity(entry.size / max(price, best))
    if entry.posted and (passed := passed_level(entry.side, entry.posted, best, best)):
        _give_up(turn, "cancelled", passed)
    elif problem := sizing.entry_problem(entry, rules, ticker, quantity, price):
        return problem
    elif may_start(turn):
        await turn.orders.place(entry.id, "entry", entry.entry_side, quantity, price)
    return None


async def _prepare(turn: TradeTurn, rules: SymbolRules) -> str | None:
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
        if (await turn.venue.holding(symbol)).total:
            return f"The account has a {symbol} position of its own, which this one would merge with"
        await turn.venue.prepare(symbol)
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
    ran_away = not entry.beyond(cap, best)
    call_is_over = entry.posted and passed_level(entry.side, entry.posted, best, best)
    if ran_away or call_is_over or not rules.tradable(quantity, min(best, cap)):
        why = call_is_over or f"The price ran more than {SLIPPAGE_CAP:.0%} past the entry's limit"
        if not entry.quantity:
            _give_up(turn, "cancelled", why if ran_away or call_is_over else "Too little was left to order")
    elif _may_top_up(turn):
        await turn.orders.place(entry.id, "entry", entry.entry_side, quantity, cap, immediate=True)


async def _conclude(turn: TradeTurn) -> None:
    entry = turn.executor
    if entry.quantity:
        turn.again_in(SOON)
        if not turn.working or turn.waited("partial") >= _PARTIAL_WAITS:
            await _open(turn)
    elif turn.working:
        # A limit that was priced to fill has often filled before its trades show.
        if turn.working[0].type == "market" or turn.age(turn.working[0]) < _PARTIAL_WAITS:
            turn.again_in(SOON)
    elif turn.unseen_entries:
        turn.alert_once(
            "unseen",
            "the exchange does not show its entry, which is not sent again. The desk looks for it for "
            f"{duration_text(SOUGHT_FOR)}, and protects it if it filled.",
        )
    elif _is_cancelled(entry):
        _give_up(turn, "cancelled", "Cancelled before it filled")
    elif barred := _barred(turn):
        _give_up(turn, "failed", barred)
    elif (_nothing_arrived(entry) and not _too_late(turn)) or _may_top_up(turn):
        turn.again_in(_RETRY_SECONDS)
    elif _nothing_arrived(entry):
        cause = f" {turn.failure}" if turn.failure else ""
        _give_up(turn, "failed", f"The entry could not be sent promptly, so it was dropped.{cause}")
    else:
        last = entry.orders[-1]
        status: Status = "cancelled" if last.status == "cancelled" else "failed"
        _give_up(turn, status, f"The entry did not fill. {last.detail}")


async def _open(turn: TradeTurn) -> None:
    entry = turn.executor
    rules = await turn.rules()
    stop, targets = sizing.levels(entry, rules, entry.entry_price or ZERO)
    recovered = (order.price for order in entry.orders if order.type == "stop" and order.price)
    stop = max([stop, *recovered], key=lambda level: entry.direction * level)
    room = 1
    if len(targets) > 1:
        with turn.carrying_on():
            # A futures stop moves by placing the new one first, which takes room.
            room = await turn.room(rules) - (entry.market == "futures")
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


def _give_up(turn: TradeTurn, status: Status, why: str) -> None:
    if turn.executor.active:
        turn.ledger.abandon(turn.executor_id, status, why)
