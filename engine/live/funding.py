"""Books a futures position's funding payments, the last of which can show only after its close."""

from datetime import timedelta

from engine.exchanges.venue import Rejected
from engine.live.turn import TradeTurn
from engine.storage import Database
from engine.trading.terms import Mode

_READ_EVERY = timedelta(minutes=10)


async def book(turn: TradeTurn) -> None:
    position = turn.executor
    if position.market != "futures":
        return
    began = min(fill.at for fill in position.entry_fills)
    ended = None if position.held else max(fill.at for fill in position.exit_fills)
    try:
        payments = await turn.venue.funding(position.symbol, began)
    except Rejected as refusal:
        if refusal.reason == "market_closed":
            return  # a symbol that is gone has no history left to read
        raise
    for payment in payments:
        if began < payment.at <= (ended or payment.at):
            turn.ledger.add_funding(position.id, payment.payment_id, payment.amount, payment.at)


async def book_when_due(turn: TradeTurn) -> None:
    if turn.waited("funding") >= _READ_EVERY:
        del turn.timers["funding"]
        await book(turn)


def awaited(db: Database, mode: Mode) -> list[str]:
    """The closed positions whose funding has yet to be read for the last time."""
    ids: list[str] = db.recall(f"funding_awaited:{mode}", [])
    return ids


def look_again(turn: TradeTurn) -> None:
    position, db = turn.executor, turn.ledger.db
    if position.market == "futures":
        db.remember(f"funding_awaited:{position.mode}", [*awaited(db, position.mode), position.id])


async def book_after_close(turn: TradeTurn) -> None:
    position, db = turn.executor, turn.ledger.db
    if position.closed_at and turn.since("closed", position.closed_at) >= turn.venue.settles_within:
        await book(turn)
        others = [one for one in awaited(db, position.mode) if one != position.id]
        db.remember(f"funding_awaited:{position.mode}", others)
