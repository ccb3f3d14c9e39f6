"""Values fees in the quote currency. One that cannot be priced at once follows, and holds up no stop."""

import asyncio
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from engine.clock import steady
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import Rejected, Venue, VenueError, VenueFill
from engine.live import exchange_of
from engine.money import ZERO, short
from engine.prices import STALE_PRICE_AFTER
from engine.storage import Row, kinds
from engine.trading.ledger import Ledger
from engine.trading.orders import Fill
from engine.trading.terms import on_exchange

_CREDITS = "BNFCR"  # they have no market, and stand for one dollar
_PRICED_WITHIN_SECONDS = 2
_BOOKED = (
    "SELECT fills.*, executor_id FROM executors JOIN orders ON executor_id = executors.id "
    "JOIN fills ON order_id = orders.id WHERE symbol = ? AND fills.id = ? AND market = ? AND exchange = ? "
    "AND mode != 'paper'"
)


class Fees:
    def __init__(self, ledger: Ledger, venue: Venue) -> None:
        self._ledger, self._db, self._venue = ledger, ledger.db, venue
        self._exchange = exchange_of(venue)
        self._quote = EXCHANGES[self._exchange].quote
        self._key = on_exchange(f"fees_unvalued:{venue.market}", self._exchange)
        # Failures are kept too, so that an entry of many fills waits only once.
        self._rates: dict[str, tuple[datetime, Decimal | None]] = {}

    async def valued(self, symbol: str, fill: VenueFill) -> Fill:
        """A fee in a third coin, such as BNB, takes that coin's price now, or waits for `book_owed`."""
        quote = self._quote
        in_base = fill.fee_asset + quote == symbol
        rate: Decimal | None = fill.price if in_base else Decimal(1)
        if fill.fee and not in_base and fill.fee_asset not in (quote, _CREDITS):
            rate = await self._rate(fill.fee_asset + quote)
        if rate is None:
            owed = {f"{symbol} {fill.trade_id}": [fill.fee_asset, fill.fee, fill.quantity]}
            self._db.remember(self._key, self._db.recall(self._key, {}) | owed)
        withheld = fill.fee if in_base and self._venue.market == "spot" else ZERO
        return Fill(fill.trade_id, fill.at, fill.price, fill.quantity, fill.fee * (rate or ZERO), withheld)

    async def book_owed(self) -> None:
        """A fill is never changed, so its fee follows as a fill of no quantity."""
        for name, (asset, amount, quantity) in self._db.recall(self._key, {}).items():
            if not (rows := self._db.rows(_BOOKED, *name.split(), self._venue.market, self._exchange)):
                continue
            try:
                rate = (await self._venue.ticker(asset + self._quote)).last
            except Rejected as refusal:
                if refusal.reason != "market_closed":
                    raise
                rate = ZERO
            with self._db.transaction():
                for row in rows:
                    part = Decimal(amount) * Decimal(row["quantity"]) / Decimal(quantity)
                    self._book(row, asset, part, rate)
                owed = self._db.recall(self._key, {})
                self._db.remember(self._key, {key: fee for key, fee in owed.items() if key != name})

    def _book(self, row: Row, asset: str, amount: Decimal, rate: Decimal) -> None:
        trade = self._ledger.get(row["executor_id"])
        if not rate:
            reason = (
                f"{trade.symbol} ({trade.mode}): a fee of {short(amount)} {asset} has no price, so"
                " the trade's result leaves it out."
            )
            self._db.announce(
                kinds.Trouble("alert", reason, trade_id=trade.id, symbol=trade.symbol), trade.agent
            )
        elif not Decimal(row["fee"]):
            at, price = datetime.fromisoformat(row["at"]), Decimal(row["price"])
            self._ledger.add_fill(
                trade.id, row["order_id"], Fill(f"{row['id']}fee", at, price, ZERO, amount * rate)
            )

    async def _rate(self, pair: str) -> Decimal | None:
        now = steady(self._db.clock)
        if pair not in self._rates or now - self._rates[pair][0] > STALE_PRICE_AFTER:
            rate = None
            with suppress(VenueError, TimeoutError):  # `book_owed` tries again, and reports
                async with asyncio.timeout(_PRICED_WITHIN_SECONDS):
                    rate = (await self._venue.ticker(pair)).last
            self._rates[pair] = (now, rate)
        return self._rates[pair][1]
