"""For each exchange, one price stream a market and one broker a mode, each started when first needed."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import filterfalse

from bot.regions import is_region_block, naming_another, way_round
from bot.service.clock_watch import ClockWatch
from bot.service.supervisor import Supervisor
from bot.settings import Settings
from engine.clock import steady
from engine.errors import MarketDataError, UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.exchange import ExchangePrices
from engine.exchanges.registry import EXCHANGES
from engine.live.broker import LiveBroker
from engine.live.preflight import preflight
from engine.prices import Market
from engine.risk.gate import Engine
from engine.simulated.paper import PaperBroker
from engine.storage import Database, kinds
from engine.symbols import normalise, resolve, same_coin
from engine.trading.broker import Broker
from engine.trading.terms import Account, Mode, on_exchange

log = logging.getLogger(__name__)
PRICED_AFTER_A_CALL = timedelta(minutes=15)
RELISTS_A_MINUTE = 3
_LOOK_UP_SECONDS = 5.0
_FIRST_PRICES_SECONDS = 0.5


class _OnCallEngine(Engine):
    """Under `symbols: all`, a coin is priced from its call until a while after, and while it is held."""

    def __init__(self, markets: "Markets", settings: Settings, db: Database) -> None:
        super().__init__(db, markets.broker, settings.home.low_on_disk, settings.costs)
        self._markets = markets
        self._called: dict[str, dict[str, datetime]] = defaultdict(dict)  # by agent and symbol
        self._relisted: dict[ExchangePrices, deque[datetime]] = defaultdict(
            lambda: deque(maxlen=RELISTS_A_MINUTE)
        )

    def symbols(self, account: Account) -> list[str]:
        listed = self.listed_symbols(account)
        if not account.all_symbols or not listed:
            return list(listed)
        since, called = steady(self.clock) - PRICED_AFTER_A_CALL, self._called[account.agent]
        called = self._called[account.agent] = {name: at for name, at in called.items() if at > since}
        # One coin is always priced, to keep the stream open and to show whether prices are up.
        allowed = (one for one in (f"BTC{account.quote}", *listed) if not account.excludes(one))
        steady_coin = next((one for one in allowed if one in listed), None)
        in_play = {steady_coin, *called, *(one.symbol for one in self.ledger.active(account.agent))}
        return [symbol for symbol in listed if symbol in in_play]

    async def look_up(self, account: Account, symbols: Sequence[str], *, to_enter: bool = True) -> None:
        """It gives up in the end, and the gate then says what is missing."""
        prices = self._markets.prices(*account.place)
        names = [normalise(symbol, account.quote) for symbol in symbols]
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                if to_enter and any(_is_unlisted(account, prices, name) for name in names):
                    await self._relist(prices)
                listed = self.listed_symbols(account)
                found = [one for name in names if (one := resolve(name, listed))]
                self._called[account.agent].update(dict.fromkeys(found, steady(self.clock)))
                wanted = [one for one in found if not account.excludes(one)]
                if account.all_symbols:
                    await _ask_until(prices, wanted, lambda one: not prices.stale(one))
                else:  # only a new listing has had no price
                    await _ask_until(prices, wanted, lambda one: prices.quote(one) is not None)
                if to_enter and account.min_daily_volume:
                    await _ask_until(prices, wanted, partial(_has_volume, prices))

    async def _relist(self, prices: ExchangePrices) -> None:
        now, earlier = steady(self.clock), self._relisted[prices]
        if len(earlier) < RELISTS_A_MINUTE or now - earlier[0] >= timedelta(minutes=1):
            earlier.append(now)
            try:
                await prices.load()
            except MarketDataError as error:
                log.warning("The listings could not be read again: %s", error)


def _is_unlisted(account: Account, prices: ExchangePrices, symbol: str) -> bool:
    is_allowed = any(same_coin(symbol, one) for one in account.whitelist([symbol]))
    return is_allowed and not resolve(symbol, prices.listed() or ())


def _has_volume(prices: ExchangePrices, symbol: str) -> bool:
    quote = prices.quote(symbol)
    return quote is not None and quote.volume_24h is not None


async def _ask_until(prices: ExchangePrices, symbols: Sequence[str], has_come: Callable[[str], bool]) -> None:
    for symbol in filterfalse(has_come, symbols):
        prices.request(symbol)
    # With prices down, a wait would only hold up the exits behind it.
    while not (prices.problem or all(map(has_come, symbols))):
        await asyncio.sleep(0.002)


class Markets:
    def __init__(self, settings: Settings, db: Database, supervisor: Supervisor) -> None:
        self.engine: Engine = _OnCallEngine(self, settings, db)
        # By the market's label, and whether it is the demo one.
        self.streams: dict[tuple[str, bool], ExchangePrices] = {}
        self.in_use: set[ExchangePrices] = set()  # one that every agent has left is no longer a concern
        self._settings = settings
        self._db = db
        self._supervisor = supervisor
        self._brokers: dict[tuple[Mode, str], Broker] = {}
        supervisor.start("clock", ClockWatch(db, self._exchange_time).run)

    async def _exchange_time(self) -> datetime:
        """From the first exchange that answers."""
        failure = MarketDataError("No market is in use")
        for stream in sorted(self.streams.values(), key=lambda one: bool(one.problem)):
            try:
                return await stream.server_time()
            except MarketDataError as error:
                failure = error
        raise failure

    def prices(self, mode: Mode, market: Market, exchange: str = DEFAULT_EXCHANGE) -> ExchangePrices:
        label, demo = on_exchange(market, exchange), mode == "demo"
        if (label, demo) not in self.streams:
            stream = EXCHANGES[exchange].prices(
                market, self._db.clock, self._settings.exchange_url, demo=demo
            )
            self.streams[label, demo] = stream
            name = f"{'demo ' if demo else ''}{label}"
            self._supervisor.start(f"{name} prices", stream.run)
            self._supervisor.start(f"{name} region", partial(self._tell_if_blocked, name, exchange, stream))
        return self.streams[label, demo]

    async def _tell_if_blocked(self, name: str, exchange: str, prices: ExchangePrices) -> None:
        """Once, and not again at each start."""
        while prices.listed() is None and not prices.problem:
            await asyncio.sleep(_FIRST_PRICES_SECONDS)
        key = f"region_blocked:{name}"
        try:
            if prices.listed() is None:
                await prices.load()
        except MarketDataError as error:  # /health shows any other failure
            if is_region_block(error) and not self._db.recall(key):
                reason = f"{str(error).rstrip('.')}. {await way_round(self._settings, exchange)}"
                with self._db.transaction():
                    self._db.remember(key, True)
                    self._db.announce(kinds.Trouble("alert", reason))
        else:
            if self._db.recall(key):
                self._db.remember(key, False)

    def broker(self, mode: Mode, market: Market, exchange: str = DEFAULT_EXCHANGE) -> Broker:
        label = on_exchange(market, exchange)
        if (mode, label) not in self._brokers:
            prices = self.prices(mode, market, exchange)
            broker = (
                PaperBroker(self.engine.ledger, market, prices, self._settings.costs, exchange)
                if mode == "paper"
                else self._live_broker(mode, market, exchange, prices)
            )
            self._brokers[mode, label] = broker
            self._supervisor.start(f"{mode} {label} broker", broker.run)
        return self._brokers[mode, label]

    async def preflight(self, account: Account) -> list[str]:
        """Raises UserError when the account cannot trade, and returns what the owner should know first."""
        broker = self.broker(*account.place)
        if not isinstance(broker, LiveBroker):
            return []
        if broker.forbidden:
            raise UserError(broker.forbidden)
        prices = self.prices(*account.place)
        if prices.listed() is None:
            async with naming_another(self._settings, account.exchange):
                await prices.load()
        holding = bool(self.engine.ledger.active(account.agent))
        return await preflight(broker.venue, account, prices.listed() or (), holding=holding)

    def _live_broker(self, mode: Mode, market: Market, exchange: str, prices: ExchangePrices) -> LiveBroker:
        """Never raises: a broker that may not trade says why, and refuses entries."""
        keys = self._settings.exchange_keys(mode, exchange)
        needed = [] if all(keys.values()) else [" and ".join(keys)]
        if mode != "demo" and not self._settings.signaldesk_allow_live:
            needed.append("SIGNALDESK_ALLOW_LIVE=true")
        forbidden = f"`mode: {mode}` needs {', and '.join(needed)}. Add that to .env and restart the desk."
        unsupported = EXCHANGES[exchange].live_problem(market)
        return LiveBroker(
            self.engine.ledger,
            self.engine.guards,
            mode,
            EXCHANGES[exchange].venue(prices, list(keys.values())),
            prices,
            forbidden=unsupported or (forbidden if needed else None),
            has_keys=all(keys.values()) and not unsupported,
            costs=self._settings.costs,
        )

    def watch(self, accounts: Iterable[Account]) -> None:
        """Prices every agent's symbols and every position, and says once which symbols a market lacks."""
        wanted: dict[ExchangePrices, set[str]] = defaultdict(set)
        for executor in self.engine.ledger.active():
            self.broker(*executor.place)
            wanted[self.prices(*executor.place)].add(executor.symbol)
        for account in accounts:
            stream = self.prices(*account.place)
            wanted[stream].update(one for one in self.engine.symbols(account) if not account.excludes(one))
            if (listed := stream.listed()) is not None:
                named = (name for name in account.symbols if not account.excludes(name))
                self._announce_missing(account, [name for name in named if not resolve(name, listed)])
        self.in_use = set(wanted)
        for stream in self.streams.values():
            stream.watch(wanted[stream])

    def _announce_missing(self, account: Account, missing: list[str]) -> None:
        key = on_exchange(f"missing_symbols:{account.agent}:{account.market}", account.exchange)
        if missing != self._db.recall(key, []):
            with self._db.transaction():
                self._db.remember(key, missing)
                if missing:
                    self._db.announce(
                        kinds.SymbolsDropped(market=account.market, symbols=missing), account.agent
                    )
