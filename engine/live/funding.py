"""Books a futures position's funding payments, the last of which can show only after its close.

The exchange pays for the whole position, so a payment is split between the trades that held it then.
"""

from datetime import timedelta
from decimal import Decimal

from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.venue import FundingPayment, Rejected
from engine.live.turn import TradeTurn
from engine.money import ZERO
from engine.storage import Database
from engine.trading.executors import Executor
from engine.trading.terms import Mode, on_exchange

_READ_EVERY = timedelta(minutes=10)
_PART_STEP = Decimal("1e-8")


async def book(turn: TradeTurn) -> None:
    position = turn.executor
    if position.market != "futures":
        return
    began = min(fill.at for fill in position.entry_fills)
    try:
        payments = await turn.venue.funding(position.symbol, began)
    except Rejected as refusal:
        if refusal.reason == "market_closed":
            return  # a symbol that is gone has no history left to read
        raise
    new = [one for one in payments if _held_for(position, one) and not _is_booked(turn, one)]
    for other in turn.neighbours if new else ():
        if other.id != position.id:
            await turn.orders.refresh(other.id)  # a split is final, so their fills come first
    holders = turn.contemporaries(began) if new else []
    with turn.ledger.db.transaction():
        for payment in new:
            for holder, part in _split(payment, holders).items():
                turn.ledger.add_funding(holder, payment.payment_id, part, payment.at)


def _held_for(position: Executor, payment: FundingPayment) -> Decimal:
    if payment.position not in (None, position.side):
        return ZERO
    bought, sold = (
        sum((fill.quantity for fill in fills if fill.at < payment.at), ZERO)
        for fills in (position.entry_fills, position.exit_fills)
    )
    return max(ZERO, bought - sold)


def _is_booked(turn: TradeTurn, payment: FundingPayment) -> bool:
    position = turn.executor
    sql = (
        "SELECT 1 FROM executors JOIN funding ON executor_id = executors.id "
        "WHERE agent = ? AND symbol = ? AND mode = ? AND exchange = ? AND funding.id = ?"
    )
    where = (position.agent, position.symbol, position.mode, position.exchange)
    return bool(turn.ledger.db.row(sql, *where, payment.payment_id))


def _split(payment: FundingPayment, holders: list[Executor]) -> dict[str, Decimal]:
    weights = {one.id: one.direction * held for one in holders if (held := _held_for(one, payment))}
    if not sum(weights.values()):  # a long and a short of one size, and no word of whose it is
        weights = {name: abs(weight) for name, weight in weights.items()}
    whole, (*names, last) = sum(weights.values()), weights
    parts = {name: (payment.amount * weights[name] / whole).quantize(_PART_STEP) for name in names}
    return parts | {last: payment.amount - sum(parts.values())}


async def book_when_due(turn: TradeTurn) -> None:
    if turn.waited("funding") >= _READ_EVERY:
        del turn.timers["funding"]
        await book(turn)


def _awaited_key(mode: Mode, exchange: str) -> str:
    return on_exchange(f"funding_awaited:{mode}", exchange)


def awaited(db: Database, mode: Mode, exchange: str = DEFAULT_EXCHANGE) -> list[str]:
    """The closed positions whose funding has yet to be read for the last time."""
    ids: list[str] = db.recall(_awaited_key(mode, exchange), [])
    return ids


def look_again(turn: TradeTurn) -> None:
    position, db = turn.executor, turn.ledger.db
    if position.market == "futures":
        account = (position.mode, position.exchange)
        db.remember(_awaited_key(*account), [*awaited(db, *account), position.id])


async def book_after_close(turn: TradeTurn) -> None:
    position, db = turn.executor, turn.ledger.db
    if position.closed_at and turn.since("closed", position.closed_at) >= turn.venue.settles_within:
        await book(turn)
        account = (position.mode, position.exchange)
        db.remember(_awaited_key(*account), [one for one in awaited(db, *account) if one != position.id])
