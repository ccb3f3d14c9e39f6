"""One price stream a market and one broker a mode, each started when an agent first needs it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from bot.service.clock_watch import ClockWatch
from bot.service.supervisor import Supervisor
from bot.settings import Settings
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
from engine.symbols import resolve
from engine.trading.broker import Broker
from engine.trading.terms import Account, Mode


def _label(market: Market, exchange: str) -> str:
    return market if exchange == DEFAULT_EXCHANGE else f"{exchange} {market}"


class Markets:
    def __init__(self, settings: Settings, db: Database, supervisor: Supervisor) -> None:
        self.engine = Engine(db, self.broker, settings.home.low_on_disk, settings.costs)
        # By the market's label, and whether it is the demo one.
        self.streams: dict[tuple[str, bool], ExchangePrices] = {}
        self._settings = settings
        self._db = db
        self._supervisor = supervisor
        self._brokers: dict[tuple[Mode, str], Broker] = {}
        supervisor.start("clock", ClockWatch(db, self._exchange_time).run)

    async def _exchange_time(self) -> datetime:
        if not self.streams:
            raise MarketDataError("No market is in use")
        return await next(iter(self.streams.values())).server_time()

    def prices(self, mode: Mode, market: Market, exchange: str = DEFAULT_EXCHANGE) -> ExchangePrices:
        label, demo = _label(market, exchange), mode == "demo"
        if (label, demo) not in self.streams:
            stream = EXCHANGES[exchange].prices(
                market, self._db.clock, self._settings.exchange_url, demo=demo
            )
            self.streams[label, demo] = stream
            self._supervisor.start(f"{'demo ' if demo else ''}{label} prices", stream.run)
        return self.streams[label, demo]

    def broker(self, mode: Mode, market: Market, exchange: str = DEFAULT_EXCHANGE) -> Broker:
        label = _label(market, exchange)
        if (mode, label) not in self._brokers:
            prices = self.prices(mode, market, exchange)
            broker = (
                PaperBroker(self.engine.ledger, market, prices, self._settings.costs)
                if mode == "paper"
                else self._live_broker(mode, exchange, prices)
            )
            self._brokers[mode, label] = broker
            self._supervisor.start(f"{mode} {label} broker", broker.run)
        return self._brokers[mode, label]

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

    def _live_broker(self, mode: Mode, exchange: str, prices: ExchangePrices) -> LiveBroker:
        """Never raises: a broker that may not trade says why, and refuses entries."""
        keys = self._settings.exchange_keys(mode, exchange)
        needed = [] if all(keys.values()) else [" and ".join(keys)]
        if mode != "demo" and not self._settings.signaldesk_allow_live:
            needed.append("SIGNALDESK_ALLOW_LIVE=true")
        forbidden = f"`mode: {mode}` needs {', and '.join(needed)}. Add that to .env and restart the desk."
        return LiveBroker(
            self.engine.ledger,
            self.engine.guards,
            mode,
            EXCHANGES[exchange].venue(prices, list(keys.values())),
            prices,
            forbidden=forbidden if needed else None,
            has_keys=all(keys.values()),
            costs=self._settings.costs,
        )

    def watch(self, accounts: Iterable[Account]) -> None:
        """Prices every whitelist and every position, and says once which symbols a market lacks."""
        wanted: dict[ExchangePrices, set[str]] = defaultdict(set)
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
                    self._db.announce(
                        kinds.SymbolsDropped(market=account.market, symbols=missing), account.agent
                    )
