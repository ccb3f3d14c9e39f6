"""Paper trading: simulated fills on a real market's prices."""

import asyncio
from dataclasses import replace
from datetime import datetime, timedelta

from engine.clock import steady
from engine.errors import MarketDataError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.venue import SymbolRules
from engine.prices import STALE_PRICE_AFTER, Candle, Market, PriceStream, Quote
from engine.secrets import describe
from engine.simulated.fills import Simulation
from engine.simulated.funding import READ_EVERY, PaperFunding
from engine.simulated.lots import Lots, has_lots
from engine.storage import Event, kinds
from engine.trading.broker import COMMAND_EVENTS
from engine.trading.costs import Costs
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.levels import bracket
from engine.trading.terms import Place, on_exchange
from engine.trading.write_off import advice

_SAVE_PROGRESS_EVERY = timedelta(seconds=10)
_CATCH_UP_ATTEMPTS = 4


class PaperBroker:
    def __init__(
        self,
        ledger: Ledger,
        market: Market,
        prices: PriceStream,
        costs: Costs,
        exchange: str = DEFAULT_EXCHANGE,
    ) -> None:
        self.prices = prices
        self._ledger = ledger
        self._db = ledger.db
        self._place = Place("paper", market, exchange)
        self._rules: dict[str, SymbolRules | None] = {}  # read when the first trade needs them
        self._lots = Lots(self._rules.get)
        self._simulation = Simulation(ledger, costs, lots=self._lots)
        self._funding = PaperFunding(ledger, prices, exchange)
        self._funded_at: datetime | None = None
        self._key = on_exchange(f"paper_checked:{market}", exchange)
        stored = self._db.recall(self._key, {})
        self._checked = {symbol: datetime.fromisoformat(at) for symbol, at in stored.items()}
        self._saved_at = steady(self._db.clock)
        # Symbols whose missed candles must be settled before any new price counts.
        self._behind = {executor.symbol for executor in self._executors()}
        self._settling: set[str] = set()
        self._to_settle: asyncio.Queue[str] = asyncio.Queue()
        prices.subscribe(self._on_quote)
        self._db.subscribe(self._on_event)

    def check_entry(self, executor: Executor) -> None:
        """Paper takes both sides on both markets."""
        self._lots.check_entry(executor, self.prices.quote(executor.symbol))

    def is_behind(self, symbol: str) -> bool:
        return symbol in self._behind and symbol in (self.prices.listed() or (symbol,))

    async def run(self) -> None:
        self._settling.clear()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_house())
            if self._place.market == "futures":
                tasks.create_task(self._keep_funded())
            while True:
                tasks.create_task(self._settle(await self._to_settle.get()))

    def _executors(self, symbol: str | None = None) -> list[Executor]:
        found = self._ledger.active(symbol=symbol)
        return [executor for executor in found if executor.place == self._place]

    def _on_event(self, event: Event) -> None:
        if event.kind in COMMAND_EVENTS:
            executor = self._ledger.get(event.facts(kinds.TradeNews).trade_id)
            if executor.active and executor.place == self._place:
                self.prices.request(executor.symbol)
                if event.kind == "trade_queued":
                    self._funding.follow(executor)
                    if self._rules.get(executor.symbol) is None:
                        self._rules.pop(executor.symbol, None)  # they may be readable by now

    def _on_quote(self, quote: Quote) -> None:
        symbol = quote.symbol
        executors = self._executors(symbol)
        is_late = quote.at - self._checked.get(symbol, quote.at) > STALE_PRICE_AFTER
        if (executors and is_late) or self._lacking_rules(symbol):
            self._behind.add(symbol)
        if symbol in self._behind:
            if symbol not in self._settling:
                self._settling.add(symbol)
                self._to_settle.put_nowait(symbol)
            return
        for executor in executors:
            if self._overdue(executor):
                self._drop(executor)
            else:
                self._apply(executor, Candle.flat(quote.price, quote.at))
        self._checked[symbol] = quote.at

    def _apply(self, executor: Executor, candle: Candle) -> None:
        executor = self._simulation.at_open(executor, candle.open, candle.opens_at)
        if executor.active:
            self._simulation.over_range(executor, candle)

    async def _settle(self, symbol: str) -> None:
        """Plays the candles that were missed against the stops, targets and time limits."""
        if lacking := self._lacking_rules(symbol):
            await self._read_rules(lacking[0])
        positions = [executor for executor in self._executors(symbol) if executor.status != "queued"]
        if positions:
            oldest = min(executor.opened_at or executor.created_at for executor in positions)
            candles = await self._missed_candles(
                symbol, max(oldest, self._checked.get(symbol, oldest)), positions
            )
            with self._db.transaction():
                for executor in positions:
                    self._play(executor.id, candles)
        self._checked[symbol] = self._db.clock.now()
        self._save_progress()
        self._behind.discard(symbol)
        self._settling.discard(symbol)
        self._funded_at = None
        self.prices.request(symbol)

    def _lacking_rules(self, symbol: str) -> list[Executor]:
        return [] if symbol in self._rules else list(filter(has_lots, self._executors(symbol)))

    async def _read_rules(self, trade: Executor) -> None:
        try:
            self._rules.update(await self.prices.symbol_rules())
        except MarketDataError as error:
            reason = f"{trade.symbol} (paper) goes on without lot sizes. {describe(error)}"
            self._db.announce(kinds.Trouble("alert", reason, trade_id=trade.id), trade.agent)
        self._rules.setdefault(trade.symbol, None)

    async def _missed_candles(self, symbol: str, since: datetime, positions: list[Executor]) -> list[Candle]:
        for attempt in range(_CATCH_UP_ATTEMPTS):
            try:
                return await self.prices.candles_since(symbol, since)
            except MarketDataError as error:
                reason = describe(error)
                await asyncio.sleep(0.5 * attempt)
        # Current prices must guard the position again, so the gap is reported and left.
        for executor in positions:
            gap = kinds.Gap("downtime_unsettled", since, trade_id=executor.id, symbol=symbol, reason=reason)
            self._db.announce(gap, executor.agent)
        return []

    def _play(self, executor_id: str, candles: list[Candle]) -> None:
        now = self._db.clock.now()
        for candle in candles:
            executor = self._ledger.get(executor_id)
            if not executor.active:
                return
            candle = replace(candle, closes_at=min(candle.closes_at, now))
            began = executor.opened_at or executor.created_at
            if candle.opens_at < began:
                if candle.closes_at > began and (start := executor.grid_centre or executor.entry_price):
                    # Its wicks may have come before the entry. Only its close is sure to have come after.
                    low, high = sorted((start, candle.close))
                    self._play_seen(executor, replace(candle, open=start, low=low, high=high))
            elif candle.opens_at == candles[0].opens_at:
                self._play_seen(executor, candle)
            elif executor.closing or executor.to_trim:
                # It may have been asked for after this candle, so it waits for a current price.
                self._simulation.over_range(executor, candle)
            else:
                self._apply(executor, candle)

    def _play_seen(self, executor: Executor, candle: Candle) -> None:
        if _untouched_at_open(executor, candle):
            self._simulation.over_range(executor, candle)

    async def _keep_house(self) -> None:
        while True:
            await asyncio.sleep(1)
            for executor in filter(self._overdue, self._executors()):
                self._drop(executor)
            if steady(self._db.clock) - self._saved_at >= _SAVE_PROGRESS_EVERY and self._executors():
                self._save_progress()
                self._announce_delisted()

    async def _keep_funded(self) -> None:
        while True:
            await asyncio.sleep(1)
            now = steady(self._db.clock)
            if self._funded_at is None or now - self._funded_at >= READ_EVERY:
                self._funded_at = now
                await self._funding.book(self._behind)

    def _announce_delisted(self) -> None:
        listed = self.prices.listed()
        for trade in self._executors():
            key = f"announced:{trade.id}:delisted"
            if listed and trade.symbol not in listed and trade.status == "open" and not self._db.recall(key):
                reason = f"{trade.symbol} (paper): its market is halted or delisted. {advice(trade.id)}"
                with self._db.transaction():
                    self._db.remember(key, True)
                    self._db.announce(kinds.Trouble("alert", reason, trade_id=trade.id), trade.agent)

    def _overdue(self, executor: Executor) -> bool:
        queued_at = executor.queued_at if executor.status == "queued" else None
        return queued_at is not None and abs(self._db.clock.now() - queued_at) > STALE_PRICE_AFTER

    def _drop(self, executor: Executor) -> None:
        self._ledger.abandon(executor.id, "failed", "No fresh price came within 30 s of the decision")

    def _save_progress(self) -> None:
        held = {executor.symbol for executor in self._executors()}
        self._db.remember(self._key, {symbol: at for symbol, at in self._checked.items() if symbol in held})
        self._saved_at = steady(self._db.clock)


def _untouched_at_open(executor: Executor, candle: Candle) -> bool:
    """Part of this candle was seen already. Its range counts unless that shows."""
    stop, entry = executor.stop_loss, executor.entry_price
    if executor.type == "grid":
        return stop is not None and candle.low <= stop < candle.open  # only its stop is sure to be new
    if stop is None or entry is None:
        return not executor.expires_at or candle.closes_at <= executor.expires_at  # it still waits
    if stop != (executor.initial_stop or bracket(executor, entry)[0]):
        return False  # a moved stop may be newer than the candle's worst price
    return not executor.beyond(stop, candle.open) and not executor.beyond(candle.open, executor.targets[-1])
