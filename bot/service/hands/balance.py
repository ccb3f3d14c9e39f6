"""Each account's real wallet, what the desk uses of it, and the limits that bind all agents together."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from typing import TYPE_CHECKING, Literal

from pydantic import TypeAdapter, ValidationError

from bot.service.confirm_tokens import ConfirmationNeeded
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import VenueError, Wallet, Wallets
from engine.live.broker import LiveBroker
from engine.money import ZERO
from engine.prices import Market
from engine.risk.desk_limits import DESK_LOSS as DESK_LOSS
from engine.risk.desk_limits import DeskLimits, Standing, open_risk
from engine.secrets import describe
from engine.storage import Event
from engine.trading.executors import Executor
from engine.trading.terms import MODES, Account, Limit, Mode, Place, is_looser, limit_text
from engine.views.currencies import currency_of

if TYPE_CHECKING:
    from bot.service.runtime import Runtime

log = logging.getLogger(__name__)
LimitName = Literal["max_daily_loss", "max_open_risk"]
LIMIT_NAMES: tuple[LimitName, ...] = ("max_daily_loss", "max_open_risk")
LIMIT_WORDS = {"max_daily_loss": "daily loss limit", "max_open_risk": "open risk limit"}
_LIMIT: TypeAdapter[Decimal | str] = TypeAdapter(Limit)
_WALLETS_READ_EVERY_SECONDS = 300
_DUST = Decimal("0.01")  # of what the desk holds in a coin


@dataclass(frozen=True, slots=True)
class OtherPosition:
    symbol: str
    side: str
    quantity: Decimal


@dataclass(frozen=True, slots=True)
class AccountBalance:
    mode: Mode
    exchange: str
    market: Market
    quote: str
    agents: list[str]
    trades: int
    margin_in_use: Decimal  # entries that wait included
    loss_at_stops: Decimal
    wallet: Decimal | None = None  # on paper, the agents' capital and realised results
    free: Decimal | None = None
    other_positions: tuple[OtherPosition, ...] = ()  # on the exchange, and not the desk's
    problem: str | None = None  # why the wallet could not be read

    @property
    def title(self) -> str:
        return EXCHANGES[self.exchange].title


@dataclass(frozen=True, slots=True)
class Balance:
    accounts: list[AccountBalance]
    limits: DeskLimits
    modes: list[Standing]


class Balances:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime, self._db, self._engine = runtime, runtime.db, runtime.engine
        self._guards = runtime.engine.guards.desk
        self._worths: dict[Place, Decimal] = {}
        self._guards.accounts = lambda: [one.definition.account() for one in runtime.roster.agents.values()]
        self._guards.limits = DeskLimits(*map(self._in_force, LIMIT_NAMES))
        self._db.subscribe(self._on_event)

    async def balance(self) -> Balance:
        accounts = await self._accounts()
        modes = [self._guards.standing(mode) for mode in dict.fromkeys(one.mode for one in accounts)]
        return Balance(accounts, self._guards.limits, modes)

    def limit_shown(self, name: LimitName) -> str:
        return limit_text(getattr(self._guards.limits, name), currency_of(self._db))

    def set_limit(
        self, name: LimitName, typed: str, *, confirmed: bool = False, seen: str | None = None
    ) -> DeskLimits:
        """It holds until it is set again, here or by a change to its variable."""
        try:
            value = None if typed.strip().lower() in ("off", "none") else _LIMIT.validate_python(typed)
        except ValidationError as error:
            raise UserError(
                f"The {LIMIT_WORDS[name]} {typed[:40]!r}: write an amount as 50, a percentage as 2%, or off."
            ) from error
        was = getattr(self._guards.limits, name)
        if seen is not None and seen != str(was):
            raise UserError(f"The {LIMIT_WORDS[name]} has changed since that was shown. Set it again.")
        if (looser := is_looser(was, value)) and not confirmed:
            change = f"from {self.limit_shown(name)} to {limit_text(value, currency_of(self._db))}"
            raise ConfirmationNeeded(
                f"This loosens the desk's {LIMIT_WORDS[name]} {change}, for real money too.", str(was)
            )
        with self._db.transaction():
            self._db.remember(f"desk_limit:{name}", {"value": value, "variable": self._variable(name)})
            self._db.record("desk_limit_changed", name=name, before=was, after=value)
            if looser and name == "max_daily_loss":
                self._guards.lift()
        self._guards.limits = replace(self._guards.limits, **{name: value})
        return self._guards.limits

    async def keep_wallets_known(self) -> None:
        """A percentage is of the real wallet, where that holds less than the agents' `capital`."""
        read_for = None
        for second in count():
            limits = self._guards.limits
            is_due = limits != read_for or second % _WALLETS_READ_EVERY_SECONDS == 0
            if is_due and any(isinstance(getattr(limits, name), str) for name in LIMIT_NAMES):
                read_for = limits
                for problem in filter(None, (one.problem for one in await self._accounts())):
                    log.info("A wallet could not be read: %s", problem)
            await asyncio.sleep(1)

    def _on_event(self, event: Event) -> None:
        """The loss of a mode's last trade is told at once, and not with the next entry."""
        if event.kind == "trade_closed":
            self._guards.observe(event.data["trade"]["mode"])

    def _variable(self, name: LimitName) -> str | None:
        value = getattr(self._runtime.settings, f"signaldesk_{name}")
        return None if value is None else str(value)

    def _in_force(self, name: LimitName) -> Decimal | str | None:
        stored, value = self._db.recall(f"desk_limit:{name}"), self._variable(name)
        if stored and stored["variable"] == value:
            value = stored["value"]
        elif stored:
            self._db.remember(f"desk_limit:{name}", None)
        return None if value is None else _LIMIT.validate_python(value)

    async def _accounts(self) -> list[AccountBalance]:
        agents: dict[tuple[Mode, str, Market], set[str]] = defaultdict(set)
        holders: list[Account | Executor] = [*self._guards.accounts(), *self._engine.ledger.active()]
        for one in holders:
            agents[one.mode, one.exchange, one.market].add(one.agent)
        places = sorted(agents, key=lambda place: (MODES.index(place[0]), place))
        found = await asyncio.gather(*(self._account(*place, sorted(agents[place])) for place in places))
        for mode in {one.mode for one in found} - {"paper"}:
            wallets = [self._last_worth(one) for one in found if one.mode == mode]
            if None not in wallets:
                self._db.remember(f"wallet:{mode}", sum(filter(None, wallets), ZERO))
        return found

    def _last_worth(self, account: AccountBalance) -> Decimal | None:
        """While one exchange is down, its last wallet stands in, so that the others' still count."""
        place = Place(account.mode, account.market, account.exchange)
        if (worth := _worth(account)) is not None:
            self._worths[place] = worth
        return self._worths.get(place)

    async def _account(self, mode: Mode, exchange: str, market: Market, agents: list[str]) -> AccountBalance:
        wallet, problem = None, None
        broker = self._runtime.markets.broker(mode, market, exchange)
        if isinstance(broker, LiveBroker):
            try:
                if not broker.has_keys or not isinstance(broker.venue, Wallets):
                    raise VenueError(broker.forbidden or "This exchange does not show its wallet")
                wallet = await broker.venue.wallet()
            except VenueError as error:
                problem = describe(error)
        ledger = self._engine.ledger
        trades = [one for one in ledger.active() if one.place == (mode, market, exchange)]
        margin, risk = sum((one.margin for one in trades), ZERO), open_risk(trades, self._engine.costs)
        found = AccountBalance(
            mode, exchange, market, EXCHANGES[exchange].quote, agents, len(trades), margin, risk
        )
        if mode == "paper":
            capital = sum(one.terms.capital for one in self._guards.accounts() if one.agent in agents)
            total = capital + sum((ledger.realised(agent, mode) for agent in agents), ZERO)
            return replace(found, wallet=total, free=total - margin)
        if wallet is None:
            return replace(found, problem=problem)
        return replace(
            found, wallet=wallet.total, free=wallet.free, other_positions=_not_ours(wallet, trades)
        )


def _worth(account: AccountBalance) -> Decimal | None:
    """On spot, what the desk has spent on coins is no longer in the wallet."""
    if account.wallet is None or account.free is None or account.market == "futures":
        return account.wallet
    return max(account.wallet, account.free + account.margin_in_use)


def _not_ours(wallet: Wallet, trades: list[Executor]) -> tuple[OtherPosition, ...]:
    others = []
    for (symbol, side), quantity in sorted(wallet.positions.items()):
        ours = sum((one.held for one in trades if (one.symbol, one.side) == (symbol, side)), ZERO)
        if quantity - ours > ours * _DUST:
            others.append(OtherPosition(symbol, side, quantity - ours))
    return tuple(others)
