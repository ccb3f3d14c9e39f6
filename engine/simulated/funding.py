"""What a simulated futures position pays or gets at each funding time, under `costs: exchange`."""

import logging
from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import Decimal

from engine.clock import to_millis
from engine.errors import MarketDataError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.prices import FundingRate, PriceStream
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.terms import on_exchange

log = logging.getLogger(__name__)
# A rate shows a little after its time, so a trade is looked at once more this long after its close.
READ_EVERY = timedelta(minutes=10)


def pays_funding(trade: Executor) -> bool:
    return trade.terms.costs == "exchange" and trade.market == "futures"


def pay(ledger: Ledger, trade: Executor, held: Decimal, rate: FundingRate, price: Decimal) -> None:
    """Longs pay a rate above zero. Paying twice changes nothing."""
    if held:
        amount = (-trade.direction * held * price * rate.rate).quantize(Decimal("1e-8"))
        ledger.add_funding(trade.id, str(to_millis(rate.at)), amount, rate.at)


class PaperFunding:
    """Books the payments after the fact, so those that fell into a downtime are booked too."""

    def __init__(self, ledger: Ledger, prices: PriceStream, exchange: str = DEFAULT_EXCHANGE) -> None:
        self._key = on_exchange("paper_funding", exchange)
        self._ledger = ledger
        self._prices = prices

    def follow(self, trade: Executor) -> None:
        if pays_funding(trade):
            self._ledger.db.remember(self._key, {trade.id: trade.created_at} | self._booked_until())

    async def book(self, behind: Collection[str]) -> None:
        """In a symbol that is `behind` or has no price, what was held is not known yet."""
        for trade_id, since in self._booked_until().items():
            trade = self._ledger.get(trade_id)
            if trade.active and (trade.symbol in behind or self._prices.stale(trade.symbol)):
                continue
            try:
                await self._book(trade, datetime.fromisoformat(since))
            except MarketDataError as error:
                log.warning("The funding of %s will be read again: %s", trade_id, error)

    async def _book(self, trade: Executor, since: datetime) -> None:
        db, now = self._ledger.db, self._ledger.db.clock.now()
        if trade.quantity:
            for rate in await self._prices.funding_rates(trade.symbol, since, trade.closed_at or now):
                if rate.at > since:
                    price = await self._prices.price_at(trade.symbol, rate.at) or trade.entry_fills[0].price
                    pay(self._ledger, trade, _held_at(trade, rate.at), rate, price)
                    db.remember(self._key, self._booked_until() | {trade.id: rate.at})
        if trade.closed_at and now - trade.closed_at >= READ_EVERY:
            db.remember(self._key, {key: at for key, at in self._booked_until().items() if key != trade.id})

    def _booked_until(self) -> dict[str, str]:
        booked: dict[str, str] = self._ledger.db.recall(self._key, {})
        return booked


def _held_at(trade: Executor, moment: datetime) -> Decimal:
    bought, sold = (
        sum((fill.quantity for fill in fills if fill.at <= moment), Decimal(0))
        for fills in (trade.entry_fills, trade.exit_fills)
    )
    return bought - sold
