"""One price stream a market and one broker a mode, each started when an agent first needs it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from bot.service.clock_watch import ClockWatch
from bot.service.supervisor import Supervisor
from bot.settings import Settings
from engine.errors import MarketDataError, UserError
from engine.exchanges.binance.prices import BinancePrices
from engine.exchanges.binance.venues import VENUES
from engine.live.broker import LiveBroker
from engine.live.preflight import preflight
from engine.prices import Market
from engine.risk.gate import Engine
from engine.simulated.paper import PaperBroker
from engine.storage import Database
from engine.symbols import resolve
from engine.trading.broker import Broker
from engine.trading.terms import Account, Mode


class Markets:
    def __init__(self, settings: Settings, db: Database, supervisor: Supervisor) -> None:
        self.engine = Engine(db, self.broker, settings.home.low_on_disk)
        # By market, and whether it is the demo one.
        self.streams: dict[tuple[Market, bool], BinancePrices] = {}
        self._settings = settings
        self._db = db
        self._supervisor = supervisor
        self._brokers: dict[tuple[Mode, Market], Broker] = {}
        supervisor.start("clock", ClockWatch(db, self._exchange_time).run)

    async def _exchange_time(self) -> datetime:
        if not self.streams:
            raise MarketDataError("No market is in use")
        return await next(iter(self.streams.values())).server_time()

    def prices(self, mode: Mode, market: Market) -> BinancePrices:
        key = (market, mode == "demo")
        if key not in self.streams:
            stream = BinancePrices(
                market, self._db.clock, exchange_url=self._settings.exchange_url, demo=key[1]
            )
            self.streams[key] = stream
            self._supervisor.start(f"{'demo ' if key[1] else ''}{market} prices", stream.run)
        return self.streams[key]

    def broker(self, mode: Mode, market: Market) -> Broker:
        if (mode, market) not in self._brokers:
            prices = self.prices(mode, market)
            broker = (
                PaperBroker(self.engine.ledger, market, prices, self._settings.costs)
                if mode == "paper"
                else self._live_broker(mode, prices)
            )
            self._brokers[mode, market] = broker
            self._supervisor.start(f"{mode} {market} broker", broker.run)
        return self._brokers[mode, market]

    async def preflight(self, account: Account) -> list[str]:
        """Raises UserError when the account cannot trade, and returns what the owner should know first."""
        broker = self.broker(account.mode, account.market)
        if not isinstance(broker, LiveBroker):
            return []
        if broker.forbidden:
            raise UserError(broker.forbidden)
        prices = self.prices(account.mode, account.market)
        if prices.listed() is None:
            await prices.load()
        holding = bool(self.engine.ledger.active(account.agent))
        return await preflight(broker.venue, account, prices.listed() or (), holding=holding)

    def _live_broker(self, mode: Mode, prices: BinancePrices) -> LiveBroker:
        """Never raises: a broker that may not trade says why, and refuses entries."""
        settings, demo = self._settings, mode == "demo"
        keys = settings.exchange_keys(mode)
        key, secret = keys.values()
        needed = [] if key and secret else [" and ".join(keys)]
        if not demo and not settings.signaldesk_allow_live:
            needed.append("SIGNALDESK_ALLOW_LIVE=true")
        forbidden = f"`mode: {mode}` needs {', and '.join(needed)}. Add that to .env and restart the desk."
        venue = VENUES[prices.market](
            key or "",
            secret or "",
            self._db.clock,
            exchange_url=settings.exchange_url,
            demo=demo,
            gate=prices.gate,
        )
        return LiveBroker(
            self.engine.ledger,
            self.engine.guards,
            mode,
            venue,
            prices,
            forbidden=forbidden if needed else None,
            has_keys=bool(key and secret),
        )

    def watch(self, accounts: Iterable[Account]) -> None:
        """Prices every whitelist and every position, and says once which symbols a market lacks."""
        wanted: dict[BinancePrices, set[str]] = defaultdict(set)
        for executor in self.engine.ledger.active():
            self.broker(executor.mode, executor.market)
            wanted[self.prices(executor.mode, executor.market)].add(executor.symbol)
        for account in accounts:
            stream = self.prices(account.mode, account.market)
            wanted[stream].update(self.engine.symbols(account))
            if (listed := stream.listed()) is not None:
                self._announce_missing(
                    account, [name for name in account.symbols if not resolve(name, listed)]
                )
        for stream in self.streams.values():
            stream.watch(wanted[stream])

    def _announce_missing(self, account: Account, missing: list[str]) -> None:
        key = f"missing_symbols:{account.agent}:{account.market}"
        if missing != self._db.recall(key, []):
            with self._db.transaction():
                self._db.remember(key, missing)
                if missing:
                    self._db.record("symbols_dropped", account.agent, market=account.market, symbols=missing)
